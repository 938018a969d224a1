#!/usr/bin/env bash
# Makes results/reference again from a full run of every built-in experiment, on one build.
#
#   scripts/reproduce.sh [--pin] [--fresh]   measures; run it again to resume
#   scripts/reproduce.sh --links             only chooses again which files git keeps
#
# The host of a virtual machine can take its cores away, and two threads then measure as one. An experiment
# that lost over $STEAL_LIMIT per cent of its time is run again, up to $ATTEMPTS times. The attempt that lost
# least is kept, whatever its verdicts, and NAME/steal.txt has its loss.
# $TRACE names the file of Ethereum transactions that paper/trace.toml describes.
# The old reference stays until every run has gone well.
set -euo pipefail
cd "$(dirname "$0")/.."
reference=results/reference
draft=results/latest/.reference
attempt=results/latest/.attempt
steal_limit=${STEAL_LIMIT:-3}

# Git keeps the record, the summaries, the PDFs and whatever a page links to.
# `inorder plot results/reference` makes the rest again.
write_gitignore() {
    printf '%s\n' '# Written by scripts/reproduce.sh.' '*.png' '*.svg' '*.tex' 'runs.csv' '/.replaced'
    { grep -rhoIsE 'reference/[[:alnum:]_-]+/([[:alnum:]_-]+\.(png|svg|tex)|runs\.csv)' README.md docs paper || true; } |
        sort -u | sed 's|^reference|!|'
} >"$reference/.gitignore"

# The clock ticks that the host has taken, and all ticks. See proc_stat(5).
ticks() {
    awk '$1 == "cpu" { print $9, $2 + $3 + $4 + $5 + $6 + $7 + $8 + $9 }' /proc/stat
}

# Whether the draft has experiment $1, and it lost at most $2 per cent.
is_within() {
    [[ -f $draft/$1/steal.txt ]] && awk -v limit="$2" '{ exit !($1 <= limit) }' "$draft/$1/steal.txt"
}

# The per cent of the time that the host took since `ticks` printed $1.
stolen_since() {
    echo "$1 $(ticks)" | awk '{ printf "%.1f", 100 * ($3 - $1) / ($4 - $2) }'
}

measure() {
    local name=$1 before steal
    rm -rf "$attempt"
    before=$(ticks)
    if ! "$inorder" run "${@:2}" --out "$attempt" "${flags[@]}"; then
        echo "$reference is unchanged. The failed runs are in $attempt." >&2
        exit 1
    fi
    steal=$(stolen_since "$before")
    echo "$name: the host took $steal% of the time" >&2
    if ! is_within "$name" "$steal"; then
        echo "$steal" >"$attempt/$name/steal.txt"
        rm -rf "${draft:?}/$name"
        mv "$attempt/$name" "$draft/"
    fi
}

if [[ $* == --links ]]; then
    write_gitignore
    exit
fi
flags=()
for flag in "$@"; do
    case $flag in
    --pin) flags+=("$flag") ;;
    --fresh) rm -rf "$draft" ;;
    *)
        echo "usage: $0 [--pin] [--fresh] | --links" >&2
        exit 2
        ;;
    esac
done

[[ -f ${TRACE:-} ]] || {
    echo "set TRACE to the file that paper/trace.toml describes" >&2
    exit 2
}

# The draft has its own copy of the program, so that a resumed run never mixes builds.
inorder=$draft/.build/bin/inorder
[[ -x $inorder ]] || cargo install --locked --path experiments --features full --target-dir target --root "$draft/.build"
timely=$draft/.build/bin/inorder-beside-timely
[[ -x $timely ]] || cargo install --path executors/benches/timely --target-dir target --root "$draft/.build"

# The repeats of `stage-fusion` are spread among the other experiments, so that its interval covers how the
# machine drifts between sittings. One that lost over $1 per cent is dropped.
sittings=10
pause=150
next_sitting=0
fusion=$draft/stage-fusion
losses=$draft/.build/losses
touch "$losses"
add_sitting() {
    local kept before steal
    kept=$(wc -l <"$losses")
    ((kept < sittings)) || return 0
    [[ ! -f $fusion/runs.jsonl ]] || sed -i "/\"repeat\":$kept,/d" "$fusion/runs.jsonl"
    before=$(ticks)
    "$inorder" run stage-fusion --repeats $((kept + 1)) --out "$draft" "${flags[@]}"
    steal=$(stolen_since "$before")
    echo "stage-fusion: the host took $steal% of the time" >&2
    awk -v limit="$1" '$1 <= limit' <<<"$steal" >>"$losses"
    next_sitting=$((SECONDS + pause))
}

# A link, so that the stored path names no folder of this machine.
trace=results/latest/ethereum.csv
ln -sf "$(realpath "$TRACE")" "$trace"

# The first round measures only what is missing.
limit=100
for _ in $(seq "${ATTEMPTS:-3}"); do
    for file in experiments/builtin/{thesis,seda,graphs,engine}/*.toml; do
        name=$(basename "$file" .toml)
        [[ $name == stage-fusion ]] || is_within "$name" "$limit" || measure "$name" "$file"
        ((SECONDS < next_sitting)) || add_sitting "$steal_limit"
    done
    is_within trace "$limit" || measure trace paper/trace.toml --set trace="$trace"
    limit=$steal_limit
done
while (($(wc -l <"$losses") < sittings)); do
    ((SECONDS >= next_sitting)) || sleep $((next_sitting - SECONDS))
    add_sitting 100
done
sort -n "$losses" | tail -n 1 >"$fusion/steal.txt"
"$timely" >"$draft/timely.txt"
"$inorder" plot "$draft"
rm -rf "$reference" "$attempt" "$draft/.build" "$trace"
mv "$draft" "$reference"
write_gitignore
echo "The report is now $reference/index.html" >&2
! command -v typst >/dev/null || scripts/build-paper.sh
