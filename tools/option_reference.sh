#!/usr/bin/env bash
# Usage: tools/option_reference.sh > docs/reference/options.md
# Prints the option reference: the --help of each program in $PONTIS_BUILD, or else in build/.
set -euo pipefail
bin=${PONTIS_BUILD:-$(dirname "${BASH_SOURCE[0]}")/../build}/bin
programs=(graph_{partition,update,query,trainer,predictor,cluster,server,ps,bench})

cat <<'TEXT'
# Options

<!-- Do not edit. Change the program's option table, build, and run tools/option_reference.sh > docs/reference/options.md -->

This page lists every option of every program. `PROGRAM --help` prints the same text, and so does `man PROGRAM` once Pontis is installed.

Write an option as `--batch_size 64` or `--batch_size=64`. In its name, `-` and `_` are alike.
An option that is shown without a value is a flag: `--shuffle` turns it on, and `--shuffle=false` turns it off.
A size may end in `K`, `M`, `G` or `T`, which are powers of 1024.

TEXT
for program in "${programs[@]}"; do echo "- [$program](#$program)"; done
for program in "${programs[@]}"; do
    printf '\n## %s\n\n%s\n' "$program" '```text'
    "$bin/$program" --help | sed 's/ *$//'
    echo '```'
done
