#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS] [NAME...]
# Runs the named targets, or all, under libFuzzer, ASan and UBSan, for SECONDS each (60).
# It needs what tools/setup.sh --fuzz installs. Inputs that it finds, and those that fail, stay in the build folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

build=${PONTIS_FUZZ_BUILD:-build/fuzzing}
seconds=60
if [[ ${1-} =~ ^[0-9]+$ ]]; then
    seconds=$1
    shift
fi
names=("$@")
if ((!${#names[@]})); then
    for corpus in tests/fuzz/corpus/*; do names+=("${corpus##*/}"); done
fi

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
    -DPONTIS_FUZZ=ON
cmake --build "$build" --target "${names[@]/#/fuzz_}"

status=0
for name in "${names[@]}"; do
    mkdir -p "$build/found/$name"
    log=$build/found/$name.log
    if "$build/fuzz/fuzz_$name" -max_total_time="$seconds" -timeout=20 -len_control=0 \
        -artifact_prefix="$build/found/$name-" \
        "$build/found/$name" "tests/fuzz/corpus/$name" 2>"$log"; then
        echo "$name: $(tail -n 1 "$log")"
    else
        grep -av '^#[0-9]' "$log" | tail -n 60
        echo "$name: FAILED; see $log"
        status=1
    fi
done
exit "$status"
