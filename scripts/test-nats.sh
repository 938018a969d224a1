#!/bin/sh
# Tests replicas and graphs on NATS JetStream. Each test starts its own servers on loopback, and stops
# them. It needs nats-server 2.9 or later, and openssl. Arguments go to the test program.
set -eu
cd "$(dirname "$0")/.."

# Debian installs the server outside a user's PATH.
if ! INORDER_NATS_SERVER=$(PATH="$PATH:/usr/sbin" && command -v "${INORDER_NATS_SERVER:-nats-server}"); then
    echo "nats-server was not found: install it, or name it in INORDER_NATS_SERVER" >&2
    exit 2
fi
export INORDER_NATS_SERVER
cargo test --workspace --test cli -- nats:: "$@"
# One at a time: their leases are short, and a busy machine would depose every primary.
cargo test --workspace --test cli -- graphs::processes --test-threads 1 "$@"
