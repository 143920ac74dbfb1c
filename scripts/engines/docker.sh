#!/bin/bash
# Debian's dockerd, as with.sh starts it inside new namespaces.
set -euo pipefail
ip link set lo up
# dockerd and containerd write to these whatever their flags say.
mkdir -p /etc/docker "$state"/opt/{up,work}
for dir in /run /etc/docker; do mount -t tmpfs -o mode=755 tmpfs "$dir"; done
mount -t overlay overlay -o "lowerdir=/opt,upperdir=$state/opt/up,workdir=$state/opt/work" /opt
listen=(--host "unix://$sockets/docker.sock")
if [ "$engine" = docker-remote ]; then
    mount -t tmpfs tmpfs /tmp # like another machine, it cannot see the tests' files
    listen+=(--host tcp://127.0.0.1:2375 --tls=false) # on this namespace's own loopback
fi
(
    until docker --host "unix://$sockets/docker.sock" version >/dev/null 2>&1; do sleep 0.1; done
    touch "$state/ready"
) &
exec dockerd "${listen[@]}" --data-root "$state/data" --cgroup-parent "/$cgroup" --shutdown-timeout 1
