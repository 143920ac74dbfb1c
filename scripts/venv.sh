#!/bin/sh
# Usage: venv.sh [PYTHON]   Makes .venv, with that Python or the first one that is new enough.
set -eu
new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

[ $# != 0 ] || set -- python3 python3.15 python3.14 python3.13 python3.12 python3.11
for python; do
    new_enough "$python" || continue
    # Debian ships this part of Python apart.
    "$python" -c 'import ensurepip' 2>/dev/null || scripts/need.sh ":${python##*/}-venv"
    exec "$python" -m venv --clear .venv
done
echo "nightloop needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python" >&2
exit 1
