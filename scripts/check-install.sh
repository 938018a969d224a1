#!/usr/bin/env bash
# Installs the committed code in two ways, from git and from `cargo package`, and checks that each
# binary runs `run thesis --quick` in an empty folder with no system fonts.
#
# Both builds use CARGO_TARGET_DIR (target/ by default), so dependencies are compiled once.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

without_fonts() {
    if unshare --map-root-user --mount true 2>/dev/null; then
        # shellcheck disable=SC2016 # The inner shell expands these.
        unshare --map-root-user --mount sh -ec \
            'for fonts in /usr/share/fonts /usr/local/share/fonts; do
                 [ ! -d "$fonts" ] || mount -t tmpfs none "$fonts"
             done
             exec "$@"' sh "$@"
    else
        echo "note: there are no mount namespaces here, so system fonts were not hidden" >&2
        "$@"
    fi
}

check() {
    local root=$scratch/$1
    mkdir "$root/empty"
    (cd "$root/empty" && without_fonts env HOME="$PWD" "$root/bin/inorder" run thesis --quick)
    # A figure that has lost its text embeds no font.
    for figure in "$root"/empty/results/latest/*/*.pdf; do
        grep -aq DejaVuSans "$figure" || { echo "$figure has no text" >&2 && exit 1; }
    done
    "$root/bin/inorder" replica --help >/dev/null
    "$root/bin/inorder" serve --help >/dev/null
    echo "The install from $1 works."
}

cargo install --locked --features full --git "file://$repository" --root "$scratch/git" inorder
check git

git clone --quiet "$repository" "$scratch/source"
cd "$scratch/source"
cargo package --workspace --locked --no-verify
version=$(cargo pkgid inorder | sed 's/.*[#@]//')
# The packages name each other as they would on crates.io, so the unpacked ones stand in for those.
mkdir -p "$scratch/crates/.cargo"
cd "$scratch/crates"
for name in inorder{,-stm,-stages,-replication,-server,-executors,-nats,-trace,-workloads}; do
    tar -xzmf "$CARGO_TARGET_DIR/package/$name-$version.crate"
    [[ $name == inorder ]] || echo "patch.crates-io.$name.path = '$name-$version'" >>.cargo/config.toml
done
cd "inorder-$version"
cargo update --workspace
cargo install --locked --features full --path . --root "$scratch/package"
check package
