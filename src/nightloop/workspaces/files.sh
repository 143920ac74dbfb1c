# Runs inside the sandbox: STORE PROJECT VERB [ARGUMENT...]
# It tracks the project's files in a git folder of its own, so the agent may do anything to .git.
set -eu
store=$1 project=$2 verb=$3
shift 3
mkdir -p "$project"
cd "$project"
export GIT_DIR="$store/git" GIT_WORK_TREE="$project" GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 LC_ALL=C

# Removes what is neither tracked nor a dependency.
tidy() {
    set --
    while IFS= read -r pattern; do set -- "$@" -e "$pattern"; done <"$store/keep"
    git -c core.quotePath=false clean -ffdx "$@"
}

# The paths on stdin are never committed or tidied away.
keep() {
    sed 's/[][*?\\]/\\&/g; s|^|/|' | tee -a "$store/git/info/exclude" "$store/agent.git/info/exclude" >>"$store/keep"
}

case $verb in
known) # what the host has sent
    cat "$store/known" 2>/dev/null || true
    ;;
stale) # "STAMP PATH"...: removes and prints the dependencies that are missing, or have changed on the host
    for stamped; do
        path=${stamped#* }
        if ! { [ -e "./$path" ] || [ -L "./$path" ]; } || ! grep -sqxF -e "$stamped" "$store/stamps"; then
            rm -rf "./$path"
            printf '%s\n' "$path" | keep
            printf '%s\n' "$path"
        fi
    done
    ;;
receive) # a pack on stdin
    git index-pack --stdin >/dev/null
    ;;
show) # TREE COMMIT FOLDER, with a pack on stdin
    git unpack-objects -q
    git read-tree --reset -u "$1"
    tidy >/dev/null
    rm -rf .git
    cp -R "$store/agent.git" .git
    if [ -n "$2" ]; then
        echo "$2" >.git/refs/heads/nightloop
        cp -p "$store/git/index" .git/index # for its cached file times
        GIT_DIR=.git git read-tree --reset "$2"
    fi
    mkdir -p "$3"
    [ ! -e "$store/known" ] || echo "$1 $2" >"$store/known"
    ;;
adopt) # TREE COMMIT: whatever set-up made counts as a dependency from now on
    git ls-files -z --others --directory | tr '\0' '\n' | keep
    echo "$1 $2" >"$store/known"
    ;;
collect) # BASE TIDY: prints the tree, the ignored files that it removed, an empty line, and a pack
    git add -A
    tree=$(git write-tree)
    echo "$tree"
    [ -z "$2" ] || tidy
    echo
    printf '%s\n^%s\n' "$tree" "$1" | git pack-objects -q --revs --stdout --window=0
    ;;
appended) # PATH: what an untracked file has gained since the last call
    [ -f "$1" ] && [ -z "$(git ls-files -- "$1")" ] || exit 0
    tail -c "+$(($(cat "$store/delivered") + 1))" "$1"
    wc -c <"$1" >"$store/delivered"
    ;;
ignore-large)
    find . -name .git -prune -o -name node_modules -prune -o -type f -size +5000k -print 2>/dev/null |
        sed 's/[][*?\\]/\\&/g; s/^\.//' >>"$store/git/info/exclude"
    ;;
snapshot)
    git add -A --ignore-errors 2>/dev/null || true
    git write-tree
    ;;
patch) # BASE TREE OPTION...
    base=$1 tree=$2
    shift 2
    if git cat-file -e "$base" 2>/dev/null; then git diff-tree "$@" "$base" "$tree"; fi
    ;;
esac
