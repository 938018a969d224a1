#!/usr/bin/env bash
# Checks the build with no optional feature: that it depends on nothing that only those need, and
# that each command which it lacks says how to get it.
set -euo pipefail
cd "$(dirname "$0")/.."

crates=$(cargo tree --locked --package inorder --edges normal,build --prefix none)
if grep -E '^(tokio|rustls|ring|async-nats|httparse|mio|proptest|parquet) ' <<<"$crates"; then
    echo "the build without features must not depend on these" >&2
    exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
lacks() {
    local status=0 said
    said=$(cargo run --quiet --release -- "${@:2}" 2>&1) || status=$?
    if ((status != 2)) || [[ $said != *"cargo add inorder --features $1"* ]]; then
        echo "inorder ${*:2} ended with status $status, and said: $said" >&2
        exit 1
    fi
}
lacks server serve --help
lacks server run web --quick --out "$scratch"
lacks nats replica run --job bars
lacks nats graph up trades.csv --operator trading
