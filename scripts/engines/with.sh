#!/bin/bash
# Usage: with.sh docker|docker-remote|podman|podman-rootless|k8s COMMAND...
# Runs one command against a real engine that holds the test image, and names it to the tests in SANDBOXES.
# The engine has network, mount and PID namespaces of its own, so it changes nothing on this machine, and
# ends with this script. Its data is kept in ENGINES for the next time. UPLINK=1 gives it a route out, for builds.
set -euo pipefail
engine=${1:?usage: with.sh ENGINE COMMAND...}; shift
[ "$(id -u)" = 0 ] || { echo "Starting $engine needs root. For bubblewrap alone: make test WITH_DOCKER=" >&2; exit 1; }
here=$(dirname "$(realpath "$0")")
tools=$(realpath "$here/../../.tools")
state=${ENGINES:-$tools/engines}/$engine
mkdir -p "$state"
exec {lock}>"$state/lock"
flock -n "$lock" || { echo "Waiting for another user of $state" >&2; flock "$lock"; }
rm -f "$state/ready"

# Socket paths are short, and a checkout's path may not be.
sockets=$(mktemp -d /var/tmp/engine.XXXXXX)
cgroup=nightloop-test-${sockets##*.}
stop() {
    set +e
    # When the first process of a PID namespace ends, so do all the others.
    for signal in TERM KILL; do
        pkill "-$signal" -P "$pid"
        timeout 15 tail --pid "$pid" -s 0.05 -f /dev/null && break
    done
    [ -z "${uplink:-}" ] || kill "$uplink"
    find /sys/fs/cgroup/{,*/}{"$cgroup",libpod_parent} -depth -type d -exec rmdir {} + 2>/dev/null # only empty ones go
    rm -rf "$sockets"
}
env -i PATH="$tools/kubernetes/bin:/usr/sbin:/usr/bin" engine="$engine" state="$state" tools="$tools" sockets="$sockets" \
    cgroup="$cgroup" setsid setpriv --pdeathsig KILL unshare --net --mount --uts --pid --fork --kill-child --mount-proc \
    tini -- "$here/${engine%-*}.sh" </dev/null >"$state/log" 2>&1 {lock}>&- &
pid=$!
trap stop EXIT
until [ -e "$state/ready" ]; do
    kill -0 "$pid" 2>/dev/null || { tail "$state/log" >&2; echo "$engine did not start: see $state" >&2; exit 1; }
    sleep 0.1
done

if [ -n "${UPLINK:-}" ]; then
    exec {up}< <(exec setpriv --pdeathsig KILL slirp4netns --configure --mtu 65520 --disable-host-loopback \
        --ready-fd 3 "$pid" uplink0 3>&1 >"$state/uplink.log" 2>&1 {lock}>&-)
    uplink=$!
    read -r -n1 -t10 -u "$up" _ || { cat "$state/uplink.log" >&2; exit 1; }
fi

export SANDBOXES=${SANDBOXES:-$engine}
unset "${!DOCKER_@}" "${!CONTAINER_@}" # the user's own engine is left alone
[[ $engine != docker* ]] || export DOCKER_CONFIG=$sockets/client
ns=/proc/$pid/ns
enter=(nsenter --net="$ns/net")
case $engine in
docker)
    enter=()
    export DOCKER_HOST=unix://$sockets/docker.sock
    ;;
docker-remote)
    docker context create remote --docker host=tcp://127.0.0.1:2375 >/dev/null 2>&1
    docker context use remote >/dev/null 2>&1
    ;;
podman*)
    uid=0
    [ "$engine" = podman ] || { uid=2000; export USER=tester CONTAINERS_STORAGE_CONF=/etc/containers/rootless.conf; }
    enter+=(--mount="$ns/mnt" --pid="$ns/pid_for_children" setpriv --reuid "$uid" --regid "$uid" --clear-groups)
    enter+=(env -C "$PWD" HOME=/run/home XDG_DATA_HOME=/run/home/data XDG_RUNTIME_DIR="/run/user/$uid" TMPDIR=/var/tmp)
    ;;
k8s)
    export KUBECONFIG=$state/cluster/admin.conf KUBECACHEDIR=$state/cluster/cache PATH=$tools/kubernetes/bin:$PATH
    ;;
esac
if [ "$engine" != k8s ] && ! [ "$state/loaded" -nt "$tools/test-image.tar" ]; then
    "${enter[@]}" "${engine%-*}" import -c 'ENV PATH=/usr/local/bin:/usr/bin:/bin' "$tools/test-image.tar" \
        localhost/nightloop-test:1 >"$state/import.log" 2>&1 || { cat "$state/import.log" >&2; exit 1; }
    touch "$state/loaded"
fi
"${enter[@]}" "$@" {lock}>&-
