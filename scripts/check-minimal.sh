#!/usr/bin/env bash
# Checks that `inorder` compiles without its optional features, and that it then
# depends on no async runtime, TLS, NATS client or HTTP parser.
set -euo pipefail
cd "$(dirname "$0")/.."

crates=$(cargo tree --locked --package inorder --no-default-features --edges normal,build --prefix none)
if grep -E '^(tokio|rustls|ring|async-nats|httparse)' <<<"$crates"; then
    echo "the build without features must not depend on these" >&2
    exit 1
fi
cargo clippy --locked --package inorder --no-default-features -- -D warnings
