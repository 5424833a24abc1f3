#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'TEXT'
Usage: tools/setup.sh [--cuda] [--tests] [--lint] [--fuzz] [--werror] [--sanitize | --tsan]

Installs the Debian or Ubuntu packages that are missing, and builds a release into build/bin and build/lib.
Apache Arrow's libraries, for Parquet, come from PyPI and go into build/venv.

  --cuda       Also the module for --device cuda. NVIDIA's compiler and libraries (1.1 GB) go into build/venv.
  --tests      Also the unit tests, the system tests' Python packages in build/venv, and if they can be had,
               promtool and grpcurl in build/tools/bin, and Apache Kafka in build/venv/kafka.
  --lint       Also the linters.
  --fuzz       Also clang and libFuzzer, for tests/fuzz/run.sh.
  --werror     Treat compiler warnings as errors, in this build folder from now on.
  --sanitize   Build with ASan and UBSan, into build/sanitize.
  --tsan       Build with ThreadSanitizer, into build/tsan.
TEXT
}

packages=(
    gcc g++ libc6-dev cmake ninja-build pkg-config help2man python3-venv
    libgrpc-dev libprotobuf-c-dev protobuf-c-compiler libzookeeper-mt-dev
    libjemalloc-dev libxxhash-dev libyajl-dev zlib1g-dev libarchive-dev libutf8proc-dev libedit-dev
    libmicrohttpd-dev libgnutls28-dev libssl-dev libcurl4-openssl-dev libexpat1-dev libmetis-dev
    librdkafka-dev libhnswlib-dev
    zookeeper libslf4j-java # the server's jars: this starts no service
)
requirements=()
build=build
settings=()
tests=OFF
cuda=OFF

install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "setup: this is not Debian or Ubuntu, so install the likes of: ${packages[*]}" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "${packages[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null; then
            echo "setup: there is no sudo, so run this as root: apt-get install ${missing[*]}" >&2
            exit 1
        fi
    fi
    echo "setup: installing ${missing[*]}" >&2
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update || echo "setup: going on with the package lists that are there" >&2
    "${apt[@]}" install --no-install-recommends "${missing[@]}"
}

# A copy of each list records that it was installed.
install_python_packages() {
    local list record
    for list in "$@"; do
        record=build/venv/installed-${list//\//-}
        cmp -s "$list" "$record" && continue
        echo "setup: installing the Python packages of $list into build/venv" >&2
        [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
        build/venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement "$list"
        cp "$list" "$record"
    done
}

# Each fetch_TOOL runs in an empty folder, and leaves its program at bin/TOOL.
fetch_promtool() {
    # Older releases have it only in the server's package, whose installation would start a service.
    { timeout 300 apt-get -qq download promtool || timeout 300 apt-get -qq download prometheus; } &&
        dpkg -x ./*.deb . && mv usr/bin bin
}

fetch_grpcurl() {
    if command -v micromamba >/dev/null &&
        timeout 300 micromamba create --quiet --yes --prefix "$PWD/env" \
            --override-channels --channel conda-forge grpcurl=1.9; then
        mv env/bin bin
    elif command -v go >/dev/null; then
        GOBIN=$PWD/bin timeout 600 go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.3
    else
        echo "neither micromamba nor go could provide it"
        return 1
    fi
}

# The tests that need one of these are skipped without it, so failing to get it is no error.
install_test_tools() {
    local tool scratch
    for tool in promtool grpcurl; do
        if [[ -x build/tools/bin/$tool ]] || command -v "$tool" >/dev/null; then continue; fi
        echo "setup: fetching $tool into build/tools/bin" >&2
        mkdir -p build/tools/bin
        scratch=$(mktemp -d "$PWD/build/tools/fetch.XXXXXX")
        if ! (cd "$scratch" && "fetch_$tool" && cp "bin/$tool" ../bin) >"build/tools/$tool.log" 2>&1; then
            echo "setup: going on without $tool, whose tests will be skipped: see build/tools/$tool.log" >&2
        fi
        rm -rf "$scratch"
    done
    if ! timeout 600 tools/fetch_jars.sh build/venv/kafka org.apache.kafka:kafka_2.13:3.9.1 \
        org.slf4j:slf4j-simple:1.7.36 >build/kafka.log 2>&1; then
        echo "setup: going on without Kafka, whose tests will be skipped: see build/kafka.log" >&2
    fi
}

compile() {
    # Only --tests changes whether tests are built, so that a demo between two test runs undoes nothing.
    if [[ $tests == ON || ! -f $build/build.ninja ]]; then settings+=("-DPONTIS_TESTS=$tests"); fi
    if [[ $cuda == ON ]]; then
        local nvidia
        nvidia=$(build/venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia
        settings+=("-DPONTIS_CUDA=$nvidia/cu13;$nvidia/nccl")
    fi
    cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release "${settings[@]}"
    cmake --build "$build"
}

for option in "$@"; do
    case $option in
    --cuda) cuda=ON ;;
    --tests)
        tests=ON
        packages+=(libcmocka-dev libopenmpi-dev openmpi-bin iproute2 zstd lz4 openssl curl kcat maven)
        requirements+=(tests/requirements.txt)
        ;;
    --lint)
        packages+=(clang-format clang-tidy shellcheck git)
        requirements+=(.ci/requirements.txt)
        ;;
    --fuzz) packages+=(clang libclang-rt-dev libcmocka-dev) ;;
    --werror) settings+=(-DPONTIS_WERROR=ON) ;;
    --sanitize)
        build=build/sanitize
        settings+=("-DPONTIS_SANITIZE=address,undefined")
        ;;
    --tsan)
        build=build/tsan
        settings+=(-DPONTIS_SANITIZE=thread)
        ;;
    -h | --help) usage && exit 0 ;;
    *) usage >&2 && exit 2 ;;
    esac
done

cd "$(dirname "${BASH_SOURCE[0]}")/.."
exec >&2 # none of this is a result
install_packages
mkdir -p build
grep -o 'pyarrow==[0-9.]*' pyproject.toml >build/arrow-requirements.txt
install_python_packages build/arrow-requirements.txt
if [[ $cuda == ON ]]; then install_python_packages tools/cuda-requirements.txt; fi
# The build needs none of these, and installing them keeps only one core busy.
{
    install_python_packages "${requirements[@]}"
    if [[ $tests == ON ]]; then install_test_tools; fi
} &
trap wait EXIT # so that a failed build leaves no installer behind
compile
wait $!
