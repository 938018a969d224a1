#!/usr/bin/env bash
# Compiles the examples, benchmarks and integration tests of each release, unchanged, against
# today's crates, as an outside crate would. With the argument `test` it runs the tests too.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
releases=(1a2b354)

for release in "${releases[@]}"; do
    crate=$repository/target/release-$release
    rm -rf "$crate"
    mkdir -p "$crate"
    git archive "$release" | tar -x -C "$crate"
    rm "$crate"/*/Cargo.toml
    cp Cargo.lock "$crate"
    {
        cat <<TOML
[workspace]
[package]
name = "released-programs"
edition = "2024"

[dependencies]
inorder = { path = "$repository/experiments" }
inorder-executors = { path = "$repository/executors" }
inorder-stm = { path = "$repository/stm" }
inorder-workloads = { path = "$repository/workloads" }
criterion = { version = "0.8", default-features = false, features = ["cargo_bench_support"] }
csv = "1"
flate2 = "1"
foldhash = "0.2"
jiff = { version = "0.2", default-features = false, features = ["std"] }
libtest-mimic = "0.8"
parking_lot = "0.13"
proptest = { version = "1", default-features = false, features = ["std"] }
rand = { version = "0.10", default-features = false, features = ["std"] }
rand_xoshiro = "0.8"
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tempfile = "3"
xxhash-rust = { version = "0.8", features = ["xxh3"] }

[lints.rust]
unexpected_cfgs = "allow"

[[bin]]
name = "inorder"
path = "experiments/src/main.rs"
TOML
        cd "$crate"
        for file in */examples/*.rs */benches/*.rs */tests/*.rs */tests/*/main.rs; do
            name=${file%.rs}
            name=${name%/main}
            kind=$(cut -d/ -f2 <<<"$file")
            kind=${kind/benches/benchs}
            printf '\n[[%s]]\nname = "%s"\npath = "%s"\n' "${kind%s}" "${name##*/}" "$file"
            [[ $kind != benchs && $name != */cli ]] || echo "harness = false"
        done
        sed -n '/^\[profile/,$p' "$repository/Cargo.toml"
    } >"$crate/Cargo.toml"
    if [[ ${1:-} == test ]]; then
        cargo test --target-dir "$repository/target" --tests --no-fail-fast
    else
        cargo check --target-dir "$repository/target" --all-targets
    fi
    cd "$repository"
done
