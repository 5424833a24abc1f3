#!/usr/bin/env bash
# Usage: tests/gpu/run.sh [ops] [memory] [training] [benchmark]
# Checks the CUDA back end on a real GPU; without arguments, in all four ways. It needs no network. It takes
# build/gpu-kit.tar.gz if that is there (see pack.sh), and else the build of tools/setup.sh --tests --cuda.
# python3, or $PYTHON, must have NumPy, SciPy, pytest and pytest-xdist, and for the benchmark PyTorch and PyG.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

python=${PYTHON:-python3}
work=${PONTIS_WORK:-$(mktemp -d)}
[[ -n ${PONTIS_WORK-} ]] || trap 'rm -rf "$work"' EXIT
export PONTIS_GPU=1 PONTIS_BUILD=$PWD/build

if [[ -f build/gpu-kit.tar.gz ]]; then
    PONTIS_BUILD=$work/kit
    mkdir -p "$PONTIS_BUILD"
    tar --extract --file build/gpu-kit.tar.gz --directory "$PONTIS_BUILD"
    if ! sha256sum --check --quiet "$PONTIS_BUILD/sources"; then
        echo "build/gpu-kit.tar.gz is of other sources: run tests/gpu/pack.sh again, or remove it" >&2
        exit 1
    fi
    # cuBLAS and NCCL come with PyTorch, if not with the machine.
    nvidia=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia
    export LD_LIBRARY_PATH=$nvidia/cu13/lib:$nvidia/nccl/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export PONTIS_DATA=$PONTIS_BUILD/data
fi

ops() {
    timeout 90 "$PONTIS_BUILD/unit/compare_ops" large
}

# Races are looked for in our own kernels, and not in those of NVIDIA's libraries.
memory() {
    local check=(timeout 150 compute-sanitizer --target-processes all --error-exitcode 1 --print-limit 5) status=0
    "${check[@]}" --tool racecheck --kernel-name kns=_entry "$PONTIS_BUILD/unit/compare_ops" &
    "${check[@]}" --tool memcheck "$PONTIS_BUILD/unit/compare_ops" || status=1
    wait $! && return "$status"
}

# Every model against the CPU, Cora, graph servers and one NCCL rank.
training() {
    timeout 150 "$python" -m pytest --quiet --tb=short --numprocesses 6 -p no:cacheprovider \
        tests/system/train/test_device*.py
}

benchmark() {
    timeout 300 "$python" tools/bench/compare_gpu.py --work "$work" --bin "$PONTIS_BUILD/bin"
}

(($#)) || set -- ops memory training benchmark
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
failed=()
for part in "$@"; do
    case $part in ops | memory | training | benchmark) ;; *) echo "there is no part \"$part\"" >&2 && exit 2 ;; esac
    started=$SECONDS
    echo "=== $part"
    "$part" || failed+=("$part")
    echo "=== $part took $((SECONDS - started)) s"
done
if ((${#failed[@]})); then
    printf 'FAILED: %s\n' "${failed[@]}"
    exit 1
fi
echo "All passed in $SECONDS s."
