#!/usr/bin/env bash
# Checks that `inorder` compiles with each optional feature alone and with none, and that without
# them it depends on no async runtime, TLS, NATS client or HTTP parser.
set -euo pipefail
cd "$(dirname "$0")/.."

crates=$(cargo tree --locked --package inorder --no-default-features --edges normal,build --prefix none)
if grep -E '^(tokio|rustls|ring|async-nats|httparse)' <<<"$crates"; then
    echo "the build without features must not depend on these" >&2
    exit 1
fi
for features in "" server nats; do
    cargo clippy --locked --package inorder --no-default-features --features "$features" -- -D warnings
done
