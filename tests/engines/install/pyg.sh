#!/usr/bin/env bash
# Usage: pyg.sh FOLDER
# Installs conda-forge's PyTorch for the CPU, PyTorch Geometric, cffi, pandas, pyarrow and pytest.
# PyG's own loaders, which ours are compared with, need pyg-lib.
exec bash "$(dirname "$0")/conda_forge.sh" "$1" python=3.11 pytorch_geometric=2.7.0 pyg-lib=0.4.0 \
    'pytorch=2.7.1=cpu_mkl*' cffi pandas pyarrow pytest
