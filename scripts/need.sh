#!/bin/sh
# Usage: need.sh PROGRAM:PACKAGE...   Installs the Debian package of each program that is missing.
# With :PACKAGE alone, the caller has found that it is missing.
set -eu
missing=
for pair; do
    program=${pair%:*}
    if [ -z "$program" ] || ! PATH=$PATH:/usr/sbin command -v "$program" >/dev/null; then
        missing="$missing ${pair#*:}"
    fi
done
[ -n "$missing" ] || exit 0
command -v apt-get >/dev/null || { echo "Please install:$missing" >&2; exit 1; }

may_sudo() {
    command -v sudo >/dev/null || return
    sudo -n true 2>/dev/null && return
    # A password is asked for only where someone can type it, and where it is likely to help.
    [ -t 0 ] && id -Gn | grep -qwE 'sudo|admin|wheel' || return
    sudo -v -p "To install$missing, %p's password: "
}
sudo=
if [ "$(id -u)" != 0 ]; then
    may_sudo || { echo "Missing. As root, run: apt-get install$missing" >&2; exit 1; }
    sudo="sudo -n"
fi

echo "Installing$missing"
$sudo apt-get update -qq >/dev/null 2>&1 || true # one broken source need not stop the others
failed=
for package in $missing; do # singly, so that one which cannot be had does not hold back the rest
    said=$($sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$package" 2>&1 </dev/null) && continue
    echo "Could not install $package: $(echo "$said" | tail -n 1)" >&2
    failed=yes
done
[ -z "$failed" ]
