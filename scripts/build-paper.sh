#!/usr/bin/env bash
# Builds paper/inorder.pdf from results/reference. It needs Typst 0.15.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v typst >/dev/null; then
    echo "typst was not found: install it from conda-forge, or with cargo install typst-cli" >&2
    exit 2
fi
# With only its own fonts, the pages are the same on every machine.
typst compile --root . --ignore-system-fonts paper/inorder.typ paper/inorder.pdf
