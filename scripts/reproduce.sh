#!/usr/bin/env bash
# Makes results/reference again from one full run of every built-in experiment.
#
#   scripts/reproduce.sh [--pin] [--fresh]   measures; run it again to resume
#   scripts/reproduce.sh --links             only chooses again which files git keeps
#
# The old reference stays until every run has gone well.
set -euo pipefail
cd "$(dirname "$0")/.."
reference=results/reference
draft=results/latest/.reference

# Git keeps the record, the summaries, the PDFs and whatever a page links to.
# `inorder plot results/reference` makes the rest again.
write_gitignore() {
    printf '%s\n' '# Written by scripts/reproduce.sh.' '*.png' '*.svg' '*.tex' 'runs.csv' '/.replaced'
    { grep -rhoIsE 'reference/[[:alnum:]_-]+/([[:alnum:]_-]+\.(png|svg|tex)|runs\.csv)' README.md docs paper || true; } |
        sort -u | sed 's|^reference|!|'
} >"$reference/.gitignore"

if [[ $* == --links ]]; then
    write_gitignore
    exit
fi
for flag in "$@"; do
    if [[ $flag != --pin && $flag != --fresh ]]; then
        echo "usage: $0 [--pin] [--fresh] | --links" >&2
        exit 2
    fi
done

if ! cargo run --release --locked -- run all --out "$draft" "$@"; then
    echo "$reference is unchanged. What has run is in $draft." >&2
    exit 1
fi
rm -rf "$reference" "$draft/.replaced"
mv "$draft" "$reference"
write_gitignore
echo "The report is now $reference/index.html" >&2
