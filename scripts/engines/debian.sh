#!/bin/bash
# Usage: debian.sh TAR SUITE MMDEBSTRAP-OPTION...
# Makes a Debian root file system from the mirror that apt uses here, so that no image registry is needed.
set -euo pipefail
tar=$1 suite=$2; shift 2
mirror() { apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p; }
[ -n "$(mirror)" ] || apt-get update -qq
echo "Making $tar"
unshare --mount mmdebstrap --quiet --format=tar --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' "$@" \
    "$suite" "$tar.part" "$(mirror)"
mv "$tar.part" "$tar"
