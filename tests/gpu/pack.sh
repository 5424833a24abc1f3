#!/usr/bin/env bash
# Usage: tests/gpu/pack.sh
# Builds, and packs into build/gpu-kit.tar.gz all that tests/gpu/run.sh needs on a machine that has a GPU and
# CUDA's libraries, but no network and none of ours. Copy the checkout and that file there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

tools/setup.sh --tests --cuda
kit=$(mktemp -d)
trap 'rm -rf "$kit"' EXIT
mkdir "$kit"/{bin,unit,libexec,lib,openmpi,data}
git ls-files -z '*.c' '*.h' '*.cu' | xargs -0 sha256sum >"$kit/sources"
cp build/lib/libpontis_cuda.so "$kit/lib"
cp build/CMakeCache.txt "$kit"
cp "$(ompi_info --parsable --path pkglibdir | cut -d: -f3)"/*.so "$kit/openmpi"
cora=${PONTIS_DATA:-../shared/data}/cora
if [[ -d $cora ]]; then cp -r --no-preserve=mode "$cora" "$kit/data"; fi

# Only these programs get the kit's libraries: the other machine's Python may need newer ones.
for program in bin/graph_{trainer,partition,server,bench} unit/compare_ops; do
    cp "build/$program" "$kit/libexec"
    cat >"$kit/$program" <<'TEXT'
#!/bin/sh
kit=${0%/*}/..
export LD_LIBRARY_PATH="$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export OMPI_MCA_mca_base_component_path="$kit/openmpi" OMPI_MCA_mca_base_component_show_load_errors=0
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self
exec "$kit/libexec/${0##*/}" "$@"
TEXT
    chmod +x "$kit/$program"
done

# The C and C++ runtimes must be the other machine's own, which its driver needs.
ldd "$kit"/libexec/* | awk '$2 == "=>" && $1 !~ /^lib(c|m|resolv|stdc\+\+|gcc_s)\.so/ { print $3 }' | sort -u |
    xargs cp --dereference --target-directory "$kit/lib"
tar --create --gzip --file build/gpu-kit.tar.gz --directory "$kit" .
du -h build/gpu-kit.tar.gz
