#!/usr/bin/env bash
# Usage: tests/run.sh [--sanitize] [PYTEST ARGUMENTS]
# Builds, then runs the unit tests and the system tests. --sanitize does so under ASan and UBSan.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export PONTIS_BUILD=$PWD/build
setup=(--tests)
python=(build/venv/bin/python)
if [[ ${1-} == --sanitize ]]; then
    PONTIS_BUILD+=/sanitize
    setup+=(--sanitize)
    shift
fi
tools/setup.sh "${setup[@]}"

if [[ $PONTIS_BUILD == */sanitize ]]; then
    # Tests load libpontis into Python, which needs ASan to be there first, and leaks by design.
    runtime="$(cc -print-file-name=libasan.so) libstdc++.so.6"
    python=(env "LD_PRELOAD=$runtime" ASAN_OPTIONS=detect_leaks=0 "${python[@]}")
fi

status=0
ctest --test-dir "$PONTIS_BUILD" --parallel "$(nproc)" --output-on-failure --no-tests=error || status=1
"${python[@]}" -m pytest --numprocesses 2 --dist worksteal "$@" || status=1
exit "$status"
