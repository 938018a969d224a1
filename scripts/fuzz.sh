#!/usr/bin/env bash
# Fuzzes the parsers with coverage guidance, one after another, and exits with 1 if any fails.
#
#     scripts/fuzz.sh [cutter] [decimals] [times] [durations] [frames] [reader]
#
# A failure is a panic, a result that differs from the oracle's, an input that takes a minute, or 1 GiB
# of memory. FUZZ_SECONDS (600) is the time for each. Inputs that reached new code, logs and failing
# inputs stay in fuzz/target. It needs a C++ compiler, for libFuzzer.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
out=$root/fuzz/target
host=$(rustc -vV | sed -n 's/^host: //p')
coverage=(--cfg fuzzing -C passes=sancov-module)
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage+=(-C "llvm-args=-sanitizer-coverage-$option")
done

# The workspace's versions of the dependencies. With a named target, build scripts get no flags.
cp "$root/Cargo.lock" "$root/fuzz/Cargo.lock"
RUSTFLAGS=${coverage[*]} cargo build --quiet --manifest-path "$root/fuzz/Cargo.toml" \
    --target "$host" --target-dir "$out"

(($# > 0)) || set -- cutter decimals times durations frames reader
# A log is read from a file, which is written anew for each input: in memory, where the system offers that.
[[ -w /dev/shm ]] && export TMPDIR=/dev/shm
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=0
TIMEFORMAT='%U %S'
for parser in "$@"; do
    case $parser in
    decimals | times | durations) longest=128 ;;
    cutter | frames | reader) longest=2048 ;;
    *) echo "there is no parser named $parser" >&2 && exit 2 ;;
    esac
    mkdir -p "$out/corpus/$parser"
    log=$out/$parser.log
    if { time INORDER_PARSER=$parser TMPDIR=$scratch "$out/$host/debug/inorder-fuzz" "$out/corpus/$parser" \
        -dict="$root/fuzz/words" -max_len="$longest" -max_total_time="${FUZZ_SECONDS:-600}" -timeout=60 \
        -rss_limit_mb=1024 -print_final_stats=1 -artifact_prefix="$out/$parser-" >"$log" 2>&1; } 2>"$out/$parser.cpu"; then
        awk -v parser="$parser" '
            NR == FNR { cpu = $1 + $2; next }
            / cov: / { for (at = 1; at < NF; at++) if ($at == "cov:") edges = $(at + 1) }
            /number_of_executed_units/ { inputs = $2 }
            /peak_rss_mb/ { peak = $2 }
            END { printf "%-10s ok: %d inputs in %d CPU seconds, %d edges, %d MB at most\n", parser, inputs, cpu, edges, peak }
        ' "$out/$parser.cpu" "$log"
    else
        echo "$parser FAILED: see $log"
        failed=1
    fi
done
exit $failed
