#!/usr/bin/env bash
# Follows docs/tutorial.md in an empty folder: writes its files, and runs its commands.
#
#   scripts/check-tutorial.sh          links its program to this workspace's debug build, in seconds
#   scripts/check-tutorial.sh --full   lets cargo build it from nothing, as a reader's would
#
# A comment above each block in the page says what to do with it. LaTeX runs only where it is installed.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ ${1:-} != --full ]]; then
    # With a test among the targets, dependencies get the features that `cargo test` has built.
    (cd "$repository" && cargo build --quiet --workspace --lib --test cli)
    built=${CARGO_TARGET_DIR:-$repository/target}/debug
    compile() {
        rustc --edition 2024 -D warnings src/main.rs --extern inorder="$built/libinorder.rlib" -L "$built/deps" "$@"
    }
    cargo() {
        case $1 in
        new) mkdir -p "$2/src" ;;
        add) grep -qx "name = \"$2\"" "$4/Cargo.toml" ;;
        test) compile --test -A dead_code -o tests && ./tests ;;
        run) { [[ program -nt src/main.rs ]] || compile -o program; } && ./program "${@:4}" ;;
        *) return 1 ;;
        esac
    }
fi
command -v pdflatex >/dev/null || pdflatex() { echo "note: there is no pdflatex here, so $1 was not typeset" >&2; }

awk '
    /^<!-- (run|write|append|insert)/ { verb = $2; file = $3; marker = $0; sub(/.* after /, "", marker); sub(/ -->/, "", marker); next }
    verb && /^```/ && !open {
        open = 1
        if (verb == "write") print "cat >" file " <<\\BLOCK"
        if (verb == "append") print "cat >>" file " <<\\BLOCK"
        if (verb == "insert") print "sed -i \"/" marker "/r /dev/stdin\" " file " <<\\BLOCK"
        next
    }
    open && /^```/ { if (verb != "run") print "BLOCK"; verb = open = ""; next }
    open
' "$repository/docs/tutorial.md" >"$scratch/steps"

cd "$scratch"
ln -s "$repository" inorder
# shellcheck source=/dev/null
source ./steps

expect() {
    grep -aq "$1" "$2" || { echo "$2 lacks: $1" >&2 && exit 1; }
}
expect 'ordered-locks,.*,unsupported,' results/latest/.replaced/contention-1/runs.csv
expect 'ordered-locks,.*,ok,' results/latest/contention/runs.csv
expect 'mix 2 builds' results/latest/index.html
expect '^contention,scales,holds' results/latest/claims.csv
expect '#B2182B' results/latest/contention/speedup.svg
expect '^%PDF' "$(sed -n 's/.*includegraphics{\(.*\)}.*/\1/p' paper.tex)"
echo "The tutorial works."
