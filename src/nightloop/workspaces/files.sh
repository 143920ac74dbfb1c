# Runs inside the sandbox: STORE PROJECT VERB [ARGUMENT...]
# It tracks the project's files in a git folder of its own, so the agent may do anything to .git.
set -eu
store=$1 project=$2 verb=$3
shift 3
cd "$project" 2>/dev/null || { mkdir -p "$project" && cd "$project"; }
export GIT_DIR="$store/git" GIT_WORK_TREE="$project" GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 LC_ALL=C

# Removes what is neither tracked nor a dependency.
tidy() {
    set --
    while IFS= read -r pattern; do set -- "$@" -e "$pattern"; done <"$store/keep"
    git clean -qffdx "$@"
}

# The paths on stdin are never committed or tidied away.
keep() {
    sed 's/[][*?\\]/\\&/g; s|^|/|' | tee -a "$store/git/info/exclude" "$store/agent.git/info/exclude" >>"$store/keep"
}

ignored_folders() {
    git -c core.quotePath=false ls-files --others --ignored --exclude-standard --directory
}

# Lists the package folders, all that is in them, and what of that was written since `show`, which find prints twice.
list_packages() {
    ignored_folders | grep -E "$PACKAGE_FOLDERS" | sort >"$store/folders"
    while IFS= read -r folder; do
        find "./${folder%/}" \( -name __pycache__ -o -name .cache -o -name '.vite*' -o -name .tmp \) -prune -o \
            -print ! -type d -cnewer "$store/shown" -print
    done <"$store/folders" >"$store/found"
    uniq -d "$store/found" >"$store/written"
    sort -u "$store/found" >"$store/packages"
}

# COMMIT: gives the project a fresh .git, with that as its HEAD.
reset_git() {
    rm -rf .git
    cp -R "$store/agent.git" .git
    if [ -n "$1" ]; then
        echo "$1" >.git/refs/heads/nightloop
        cp -p "$store/git/index" .git/index # for its cached file times
        GIT_DIR=.git git read-tree --reset "$1"
    fi
}

# TREE PARENT: prints a commit of that tree.
commit_of() {
    if [ -n "$2" ] && [ "$(git rev-parse "$2^{tree}")" = "$1" ]; then
        echo "$2"
    else
        git commit-tree -m "The work being checked" ${2:+-p "$2"} "$1"
    fi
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
    : >"$store/opened"
    [ ! -e "$store/known" ] || list_packages
    ;;
changed) # FILE...: what has happened since `show`, to the packages and to these files that were copied in
    for file; do
        shift
        if [ -e "$file" ]; then set -- "$@" "./$file"; else printf 'copied ./%s\n' "$file"; fi
    done
    [ $# = 0 ] || find "$@" -cnewer "$store/shown" | sed 's/^/copied /'
    cp "$store/packages" "$store/packages.before"
    cp "$store/folders" "$store/folders.before"
    list_packages
    comm -23 "$store/packages.before" "$store/packages" >"$store/removed"
    comm -13 "$store/packages.before" "$store/packages" | grep -E '/(METADATA|package\.json)$' >>"$store/new-packages" || true
    # A folder that has gone whole was not an uninstall, and is not for the other workers to copy.
    if [ -n "$(comm -23 "$store/folders.before" "$store/folders")" ]; then echo wrecked && : >"$store/removed"; fi
    [ ! -s "$store/removed" ] || echo removed
    sed 's/^/written /' "$store/written"
    ;;
begin-setup)
    list_packages
    echo >"$store/shown"
    sleep 0.02 # file times move in steps
    ;;
note-installed)
    git ls-files -z --others -X "$store/git/info/exclude" >"$store/installed"
    ;;
pack) # a parcel: the paths to remove, an empty line, and a tar of the files to write
    cat "$store/removed"
    echo
    tr '\n' '\0' <"$store/written" >>"$store/installed"
    [ ! -s "$store/installed" ] || tar -cf - --null -T - <"$store/installed"
    rm "$store/installed"
    ;;
pack-build) # PATTERN: a parcel of the ignored folders that match, unless they are huge
    echo
    ignored_folders | grep -E "$1" | sed 's|^|./|' | tr '\n' '\0' >"$store/build"
    [ -s "$store/build" ] || exit 0
    [ "$(xargs -0 du -sck <"$store/build" | tail -n 1 | cut -f 1)" -lt 4000000 ] || exit 0
    tar -cf - --null -T - <"$store/build"
    ;;
unpack) # NAME, with a parcel on stdin
    while IFS= read -r path && [ -n "$path" ]; do printf './%s\0' "$path"; done | xargs -0 rm -rf
    cat >"$store/parcel"
    [ ! -s "$store/parcel" ] || tar -xof "$store/parcel"
    rm "$store/parcel"
    echo "$1" >>"$store/opened"
    [ ! -e "$store/known" ] || list_packages
    ;;
opened) # [NAME...]: the parcels that are here already
    echo "$@" >>"$store/opened"
    cat "$store/opened"
    ;;
receive) # a pack on stdin
    git index-pack --stdin >/dev/null
    ;;
show) # TREE COMMIT FOLDER COMMITTED, with a pack on stdin
    git unpack-objects -q
    git read-tree --reset -u "$1"
    tidy
    head=$2
    [ -z "$4" ] || head=$(commit_of "$1" "$2")
    reset_git "$head"
    [ -d "$3" ] || mkdir -p "$3"
    echo >"$store/shown"
    [ ! -e "$store/known" ] || echo "$1 $2" >"$store/known"
    ;;
commit) # TREE COMMIT: as `show`, when the files are that tree already
    head=$(commit_of "$1" "$2")
    reset_git "$head"
    ;;
rewritten) # TREE: prints it with what has been written over its files and, if anything has, with the new files
    git add --update --ignore-errors 2>/dev/null || true
    [ "$(git write-tree)" = "$1" ] || git add --all --ignore-errors 2>/dev/null || true
    git write-tree
    ;;
send) # TREE BASE: a pack
    printf '%s\n^%s\n' "$1" "$2" | git pack-objects -q --revs --stdout --window=0
    ;;
adopt) # TREE COMMIT: whatever set-up made counts as a dependency from now on
    git ls-files -z --others --directory --no-empty-directory -X "$store/git/info/exclude" | tr '\0' '\n' >"$store/built"
    keep <"$store/built"
    list_packages
    : >"$store/new-packages"
    echo "$1 $2" >"$store/known"
    ;;
built) # what set-up made
    cat "$store/built" 2>/dev/null || true
    ;;
collect) # BASE TIDY: prints the tree, what git could not add or else the ignored files removed, an empty line, a pack
    complaint=$(git add -A --ignore-errors 2>&1) && complaint=
    case $complaint in *"No space left"*) echo "$complaint" >&2 && exit 1 ;; esac
    tree=$(git write-tree)
    echo "$tree"
    if [ -n "$complaint" ]; then
        echo "$complaint" | sed 's/^/! /'
    elif [ -n "$2" ]; then
        git -c core.quotePath=false ls-files --others --directory --no-empty-directory -X "$store/keep" | sed 's/^/- /'
        tidy
    fi
    echo
    printf '%s\n^%s\n' "$tree" "$1" | git pack-objects -q --revs --stdout --window=0
    ;;
end-task) # PATH: what that untracked file has gained since the last call
    : >"$store/new-packages"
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
blob) # ID
    git cat-file blob "$1"
    ;;
patch) # BASE TREE OPTION...
    base=$1 tree=$2
    shift 2
    if git cat-file -e "$base" 2>/dev/null; then git diff-tree "$@" "$base" "$tree"; fi
    ;;
esac
