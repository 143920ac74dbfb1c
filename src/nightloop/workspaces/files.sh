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
stocked) # FOLDER..., with the stamps on stdin
    for folder; do find "./$folder" -type f \( -name .env -o -name .env.local \) -exec rm -f {} +; done
    cat >"$store/stamps"
    ;;
changed) # PATTERN FILE...: what has happened since `show`, to package folders and to files that were copied in
    git -c core.quotePath=false ls-files --others --ignored --exclude-standard --directory | grep -E "$1" >"$store/now" || true
    shift
    for file; do [ -z "$(find "./$file" -cnewer "$store/shown" 2>&1)" ] || printf 'copied %s\n' "$file"; done
    : >"$store/changed"
    while IFS= read -r folder; do
        find "./${folder%/}" \( -name __pycache__ -o -name .cache -o -name '.vite*' -o -name .tmp \) -prune -o \
            -cnewer "$store/shown" \( ! -type d -print -o \( -name site-packages -o -path "./${folder%/}" \) -exec sh -c 'echo removed >&3' \; \) \
            3>&1 >>"$store/changed"
    done <"$store/now"
    if [ -s "$store/before" ] && grep -vqxFf "$store/now" "$store/before"; then echo removed; fi
    cp "$store/now" "$store/before"
    sed 's/^/file /' "$store/changed"
    ;;
pack)
    tr '\n' '\0' <"$store/changed" | tar -cf - --null -T -
    ;;
unpack)
    tar -xof -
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
    touch "$store/shown"
    [ ! -e "$store/known" ] || echo "$1 $2" >"$store/known"
    ;;
adopt) # TREE COMMIT PATTERN: whatever set-up made counts as a dependency from now on
    git ls-files -z --others --directory --no-empty-directory -X "$store/git/info/exclude" | tr '\0' '\n' | keep
    grep '/$' "$store/keep" | sed 's|^/||' | grep -E "$3" >"$store/before" || true
    echo "$1 $2" >"$store/known"
    ;;
collect) # BASE TIDY: prints the tree, what git could not add or else the ignored files removed, an empty line, a pack
    complaint=$(git add -A --ignore-errors 2>&1) && complaint=
    case $complaint in *"No space left"*) echo "$complaint" >&2 && exit 1 ;; esac
    tree=$(git write-tree)
    echo "$tree"
    if [ -n "$complaint" ]; then echo "$complaint" | sed 's/^/! /'; elif [ -n "$2" ]; then tidy; fi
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
