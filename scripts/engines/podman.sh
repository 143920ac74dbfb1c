#!/bin/bash
# Sets up the namespaces in which with.sh runs Podman: as root, or as an account that exists only here.
set -euo pipefail
uid=$([ "$engine" = podman ] && echo 0 || echo 2000)
ip link set lo up
rm -rf "${state:?}/etc"
mkdir -p "$state"/{lib,home,etc/up,etc/work}
for dir in /run /dev/shm /var/tmp; do mount -t tmpfs tmpfs "$dir"; done
mount --bind "$state/lib" /var/lib
mount --bind --mkdir "$state/home" /run/home
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$state/etc/up,workdir=$state/etc/work" /etc
install -d -m 700 -o "$uid" -g "$uid" "/run/user/$uid" /run/home
cat >/etc/containers/containers.conf <<END
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc" # crun 1.8 refuses hybrid cgroups
END

if [ "$uid" != 0 ]; then
    useradd --no-log-init --uid "$uid" --user-group --home-dir /run/home tester
    # Podman 4.3 would pick vfs, which copies the whole image for every container.
    printf '[storage]\ndriver = "overlay"\nrunroot = "/run/user/2000/containers"\ngraphroot = "/run/home/data/containers/storage"\n' >/etc/containers/rootless.conf
    # The checkout and its Python may be in root's home. In here, an open folder that holds only them covers it.
    checkout=$(dirname "$tools")
    needed=("$checkout" "$("$checkout/.venv/bin/python" -c 'import sys; print(sys.base_prefix)')")
    mkdir /run/root
    for dir in "${needed[@]}"; do [[ $dir != /root/* ]] || mount --rbind --mkdir "$dir" "/run$dir"; done
    mount --rbind /run/root /root
fi
mount --make-rshared /
touch "$state/ready"
exec sleep infinity
