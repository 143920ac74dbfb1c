# Becomes the real program at once, unless this may be a test run that is to be recorded.
# It sets no variable, since the user may have exported one of the same name.

# Prefers what follows this script on the PATH, or two such scripts would call each other for ever.
real_program() {
    first= next= IFS=:
    set -f
    for folder in $PATH; do
        program=${folder:-.}/${0##*/}
        if [ "$program" -ef "$0" ]; then
            next=
        elif [ -f "$program" ] && [ -x "$program" ]; then
            first=${first:-$program}
            next=${next:-$program}
        fi
    done
    [ -n "$first" ] && printf %s "${next:-$first}"
}

may_be_recorded() {
    [ -d "${NIGHTLOOP_TESTS_OUTPUT-}" ] && [ -x "${NIGHTLOOP_TESTS_PYTHON-}" ] || return 1
    # ctest gives its tests one of these, also when it was called by its path and not through here.
    [ -z "${CTEST_INTERACTIVE_DEBUG_MODE-}${DASHBOARD_TEST_FROM_CTEST-}" ] || return 1
    case "${0##*/} $* " in
        "ctest "* | *" test "* | *" t "*) return 0 ;;
        *) return 1 ;;
    esac
}

set -- "$(real_program)" "$@"
if [ -z "$1" ]; then
    echo "${0##*/}: command not found" >&2
    exit 127
fi
may_be_recorded "$@" || exec "$@"
exec "$NIGHTLOOP_TESTS_PYTHON" -I -S -B -c '
import sys
sys.path.append(sys.argv[1])
from wrappers.main import main
main(sys.argv[2], sys.argv[3], sys.argv[4:])
' "${0%/*}/../guest" "${LC_CTYPE-}" "$@"
