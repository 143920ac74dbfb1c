#!/bin/sh
# Usage: system.sh   Sees to what nightloop needs of this system: git, and some sandbox.
# Whether that sandbox works is left to nightloop, which knows the remedy for each cause.
set -eu
has_engine() { command -v docker >/dev/null || command -v podman >/dev/null; }

scripts/need.sh git:git
if [ "$(uname -s)" = Linux ]; then
    scripts/need.sh bwrap:bubblewrap || has_engine
elif ! has_engine; then
    echo "On this system nightloop needs Docker or Podman. Install and start one of them." >&2
    exit 1
fi
