#!/usr/bin/env bash
# Usage: tests/run.sh [--sanitize] [PYTEST ARGUMENTS]
# Builds, then runs the unit tests and the system tests. --sanitize does so under ASan and UBSan.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export PONTIS_BUILD=$PWD/build
setup=(--tests)
if [[ ${1-} == --sanitize ]]; then
    PONTIS_BUILD+=/sanitize
    setup+=(--sanitize)
    shift
fi
tools/setup.sh "${setup[@]}"

status=0
ctest --test-dir "$PONTIS_BUILD" --parallel "$(nproc)" --output-on-failure --no-tests=error || status=1
build/venv/bin/python -m pytest "$@" || status=1
exit "$status"
