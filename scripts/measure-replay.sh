#!/usr/bin/env bash
# Measures replay on a generated ledger of 10,000 accounts, and exits with 1 if a target is missed.
#
#     scripts/measure-replay.sh [speed] [memory]
#
# speed   5 million rows: speculative on 2 threads against sequential; median of 5, at least 1.3
# memory  the peak over 20 million rows against that over 2 million; at most 1.2 (Linux only)
#
# It needs 600 MB of temporary space. INORDER names a built binary; without it, the release build is
# made and used.
set -euo pipefail
export LC_ALL=C

root=$(cd "$(dirname "$0")/.." && pwd)
if [[ -z ${INORDER:-} ]]; then
    cargo build --release --quiet --manifest-path "$root/Cargo.toml" --bin inorder
    INORDER=${CARGO_TARGET_DIR:-$root/target}/release/inorder
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
missed=0

# A million random transfers, which longer traces repeat. Lehmer's generator is the same in every awk.
awk 'function draw(below) { seed = seed * 48271 % 2147483647; return seed % below }
     BEGIN {
         seed = 1
         for (row = 0; row < 1000000; row++) {
             from = draw(10000); to = draw(10000)
             printf "acct-%05d,acct-%05d,%d\n", from, to, 1 + draw(999)
         }
     }' >"$scratch/million"

generate() {
    local million
    echo from,to,amount
    for ((million = 0; million < $1; million++)); do cat "$scratch/million"; done
} >"$scratch/trace.csv"

replay() {
    "$INORDER" replay "$scratch/trace.csv" --operator ledger --set initial=100000 \
        --executor "$1" --threads 2 --stats "$scratch/stats.json" >/dev/null
}

field() {
    sed -E "s/.*\"$1\":([^,}]*).*/\1/" "$scratch/stats.json"
}

# judge NAME A B CONDITION, on the ratio of A to B.
judge() {
    awk -v name="$1" -v a="$2" -v b="$3" -v target="$4" "BEGIN {
        met = a / b $4
        printf \"%s: %.2f (target %s): %s\n\", name, a / b, target, met ? \"met\" : \"MISSED\"
        exit !met
    }" || missed=1
}

speed() {
    local executor sequential speculative
    generate 5
    for _ in 1 2 3 4 5; do
        for executor in sequential speculative; do
            replay $executor
            field seconds >>"$scratch/$executor"
            field output_digest >>"$scratch/digests"
        done
    done
    if (($(sort -u "$scratch/digests" | wc -l) != 1)); then
        echo "the runs' outputs differ" >&2
        exit 1
    fi
    sequential=$(sort -g "$scratch/sequential" | sed -n 3p)
    speculative=$(sort -g "$scratch/speculative" | sed -n 3p)
    printf '5 million rows: sequential %.3f s, speculative %.3f s\n' "$sequential" "$speculative"
    judge speed-up "$sequential" "$speculative" ">= 1.3"
}

memory() {
    local short long
    generate 2
    replay speculative
    short=$(field peak_memory_bytes)
    generate 20
    replay speculative
    long=$(field peak_memory_bytes)
    echo "peak memory: $((short / 1024)) KiB over 2 million rows, $((long / 1024)) KiB over 20 million"
    judge growth "$long" "$short" "<= 1.2"
}

(($# > 0)) || set -- speed memory
for measure in "$@"; do
    case $measure in
    speed) speed ;;
    memory) memory ;;
    *) echo "usage: $0 [speed] [memory]" >&2 && exit 2 ;;
    esac
done
exit $missed
