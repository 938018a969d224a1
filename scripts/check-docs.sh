#!/usr/bin/env bash
# Compiles and runs the programs that the manual shows. It follows each page in an empty folder:
# it writes the page's files, and runs its commands.
#
#   scripts/check-docs.sh          links them to this workspace's debug build, in seconds
#   scripts/check-docs.sh --full   lets cargo build the pages' projects from nothing, as a reader's would
#
# A comment above each block in a page says what to do with it. LaTeX runs only where it is installed.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# With a test among the targets, dependencies get the features that `cargo test` has built.
artifacts=$(cd "$repository" && cargo build --quiet --workspace --lib --examples --test cli --message-format json-render-diagnostics)
built=${CARGO_TARGET_DIR:-$repository/target}/debug
serde=$(grep -o -m 1 '[^"]*/libserde-[0-9a-f]*\.rlib' <<<"$artifacts")
compile() {
    rustc --edition 2024 -D warnings -L "$built/deps" --extern serde="$serde" \
        --extern inorder="$built/libinorder.rlib" --extern inorder_stm="$built/libinorder_stm.rlib" "$@"
}
if [[ ${1:-} != --full ]]; then
    # shellcheck disable=SC2317 # The pages call it.
    cargo() {
        case $1 in
        new) mkdir -p "$2/src" ;;
        add) [[ $2 == serde ]] || grep -qx "name = \"$2\"" "$4/Cargo.toml" ;;
        test) compile src/main.rs --test -A dead_code -o tests && ./tests ;;
        run)
            # A debug build's timings would decide nothing.
            [[ ${4:-} != run ]] || ! grep -q '^mode = "simulated"' "$5" || set -- "$@" --set simulator=fixed --set costs=near
            { [[ program -nt src/main.rs ]] || compile src/main.rs -o program; } && ./program "${@:4}"
            ;;
        *) return 1 ;;
        esac
    }
fi
# shellcheck disable=SC2317
command -v pdflatex >/dev/null || pdflatex() { echo "note: there is no pdflatex here, so $1 was not typeset" >&2; }

follow() {
    cd "$scratch"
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
        # Either executor may be the slower.
        open && / -- compare / { print $0 " || (($? == 1))"; next }
        open
    ' "$repository/docs/$1" >steps
    # shellcheck source=/dev/null
    source ./steps
}

expect() {
    grep -aq "$1" "$2" || { echo "$2 lacks: $1" >&2 && exit 1; }
}

ln -s "$repository" "$scratch/inorder"

follow tutorial.md
expect '^4,1714557600,ada,110.5$' alerts.csv
cd ../auction
expect 'ordered-locks,.*,unsupported,' results/latest/.replaced/contention-1/runs.csv
expect 'ordered-locks,.*,ok,' results/latest/contention/runs.csv
expect 'mix 2 builds' results/latest/index.html
expect '^contention,scales,holds' results/latest/claims.csv
expect '#B2182B' results/latest/contention/speedup.svg
sed -n 's/.*includegraphics{\(.*\)}.*/\1/p' paper.tex | while read -r figure; do expect '^%PDF' "$figure"; done
expect '^Sequential & 10[0-9]\|^Sequential & 9[0-9]' results/latest/load/sustained.tex

follow extending.md
expect '^12,66$' sums.csv
expect '^24,210$' sums.csv

follow operators.md

follow ../README.md
compile bids.rs --crate-type lib -A dead_code

"$built/examples/own_workload" conform in-turn
"$built/examples/market_monitor" >/dev/null
"$built/examples/embedded" >/dev/null
echo "The manual's programs work."
