#!/usr/bin/env bash
# Usage: tools/bench/peers/make_envs.sh [FOLDER]
# Installs PyG into FOLDER/pyg and DGL into FOLDER/dgl, from conda-forge with micromamba, and Faiss into FOLDER/faiss, from PyPI.
# FOLDER is build/peers by default.
set -euo pipefail
folder=$(realpath -m "${1:-$(dirname "$0")/../../../build/peers}")

create() {
    micromamba create --yes --override-channels --channel conda-forge --prefix "$folder/$1" python=3.11 "${@:2}"
}

create pyg pytorch_geometric=2.7.0 pyg-lib=0.4.0 'pytorch=2.7.1=cpu_mkl*' pytorch_sparse pytorch_scatter pytorch_cluster scikit-learn pyarrow cffi
create dgl dgl=2.3.0 'pytorch=2.3.1=cpu_mkl*' torchdata=0.7.1 # DGL 2.3 does not import with a newer torchdata
create faiss pip
"$folder/faiss/bin/pip" install faiss-cpu==1.16.1
