#!/usr/bin/env bash
# Runs the real executors under shuttle's schedules, and the hand-written atomic protocols under loom.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each set of flags gets its own build, so that neither evicts the ordinary one.
RUSTFLAGS="--cfg shuttle" cargo test --locked --target-dir target/shuttle \
    --package inorder-executors --test executors schedules::
RUSTFLAGS="--cfg loom" LOOM_MAX_PREEMPTIONS=3 cargo test --locked --target-dir target/loom \
    --package inorder-stm --package inorder-executors --lib models::
