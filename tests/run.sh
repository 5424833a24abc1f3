#!/usr/bin/env bash
# Usage: tests/run.sh [--sanitize | --tsan | --engines] [PYTEST ARGUMENTS]
# Builds, then runs the unit tests and the system tests. --sanitize does so under ASan and UBSan. --tsan does
# so under ThreadSanitizer, and without arguments takes only the system tests that exercise threads.
# --engines instead installs and tests against MinIO, Hadoop, Spark, Slurm, Kubernetes and PyTorch.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

units_with_grpc='^fuzz_.*_calls$|_test_overlay$'
threaded_alone=(
    tests/system/import/test_partition{,_cells}.py
    tests/system/train/test_train{,_triples}.py
    'tests/system/updates/test_records.py::test_readers_see_whole_versions_beside_a_writer[embedded]'
)
threaded_with_grpc=(
    tests/system/api/test_api_{blocks,futures,hosting,walks}.py
    tests/system/cluster/test_{faults,jobs,limits,monitoring,ps_replicas,query_status,replicas,rollout,tls,zookeeper_auth}.py
    tests/system/train/test_{bench,train_skip_gram}.py
    tests/system/train/test_train_triples.py::test_parameter_servers_learn_it_too
    'tests/system/updates/test_records.py::test_readers_see_whole_versions_beside_a_writer[served]'
)

export PONTIS_BUILD=$PWD/build
mode=plain
setup=(--tests)
if [[ ${1-} == --sanitize || ${1-} == --tsan ]]; then
    mode=${1#--}
    PONTIS_BUILD+=/$mode
    setup+=("$1")
    shift
elif [[ ${1-} == --engines ]]; then
    mode=engines
    shift
fi
tools/setup.sh "${setup[@]}"

status=0
python_env=()

unit_tests() {
    ctest --test-dir "$PONTIS_BUILD" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@" || status=1
}

# More workers than a small machine has cores, since many tests mostly wait.
system_tests() {
    env "${python_env[@]}" build/venv/bin/python -m pytest --numprocesses 3 --dist worksteal "$@" || status=1
}

# Tests load libpontis into Python, which needs the sanitizer's runtime to be there first.
preload() {
    python_env+=("LD_PRELOAD=$(cc -print-file-name="$1") libstdc++.so.6")
}

under_tsan() {
    # Reports go to files, so that those of processes whose end no test checks are seen too.
    local reports=$PONTIS_BUILD/reports
    rm -rf "$reports" && mkdir "$reports"
    export TSAN_OPTIONS="exitcode=86:log_path='$reports/report':suppressions='$PWD/tests/tsan.supp':${TSAN_OPTIONS-}"
    preload libtsan.so
    python_env+=(GRPC_ENABLE_FORK_SUPPORT=0) # grpcio would start threads in a forked child, which TSan forbids
    unit_tests --exclude-regex "$units_with_grpc"
    (($#)) || system_tests "${threaded_alone[@]}" "${threaded_with_grpc[@]/#/--deselect=}"
    # gRPC's own locks are invisible to TSan. This silences it, but also hides races in memcpy and its like.
    TSAN_OPTIONS+=:ignore_noninstrumented_modules=1
    unit_tests --tests-regex "$units_with_grpc"
    (($#)) || set -- "${threaded_with_grpc[@]}"
    system_tests "$@"
    if grep -rq ThreadSanitizer "$reports"; then
        grep -rh -e '^SUMMARY' -e '^FATAL' "$reports" | sort | uniq -c || true
        echo "ThreadSanitizer's reports are in $reports" >&2
        status=1
    fi
}

if [[ $mode == tsan ]]; then
    under_tsan "$@"
elif [[ $mode == engines ]]; then
    # One at a time, since each engine fills the machine.
    build/venv/bin/python -m pytest --override-ini testpaths=tests/engines "$@" || status=1
else
    if [[ $mode == sanitize ]]; then
        preload libasan.so
        # Python leaks by design. The tests' processes are small, and a tenth faster with a short quarantine.
        python_env+=(ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=32:malloc_context_size=10)
    fi
    unit_tests
    system_tests "$@"
fi
exit "$status"
