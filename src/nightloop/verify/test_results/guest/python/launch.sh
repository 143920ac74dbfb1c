# Read by the scripts in ../bin. Puts the hooks back into a PYTHONPATH that the check has replaced,
# and runs the real program.

# The scripts come off the PATH, since pyenv's shims would look there and find this one again.
nightloop_rest="$PATH:"
nightloop_path=
while [ -n "$nightloop_rest" ]; do
    nightloop_entry=${nightloop_rest%%:*}
    nightloop_rest=${nightloop_rest#*:}
    if [ "$nightloop_entry/${0##*/}" -ef "$0" ]; then
        export NIGHTLOOP_TESTS_SCRIPTS="$nightloop_entry"
    else
        nightloop_path="$nightloop_path$nightloop_entry:"
    fi
done
PATH=${nightloop_path%:}

if [ -n "$NIGHTLOOP_TESTS_OUTPUT" ]; then
    export PYTHONPATH="${NIGHTLOOP_TESTS_OUTPUT%/*}/guest/python${PYTHONPATH:+:$PYTHONPATH}"
fi
exec "${0##*/}" "$@"
