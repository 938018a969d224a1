#!/usr/bin/env bash
# Checks random operators under random executors and schedules against the sequential run.
# Usage: scripts/soak.sh [EVENTS [SEED]]. A failure prints its seed; `soak.sh 1 SEED` runs it again.
set -euo pipefail
cd "$(dirname "$0")/.."

export SOAK_EVENTS=${1:-100000000} SOAK_SEED=${2:-$(date +%s)000000}
cargo test --release --package inorder-executors --test executors -- --ignored --nocapture soak
