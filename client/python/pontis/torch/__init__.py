"""Loaders whose batches PyTorch Geometric's layers consume directly."""

import importlib.util

if not all(map(importlib.util.find_spec, ["torch", "torch_geometric"])):
    raise ImportError("pontis.torch needs PyTorch and PyG: pip install torch torch-geometric")

from ._links import LinkLoader
from ._nodes import NodeLoader
from ._pyg import LinkNeighborLoader, NeighborLoader

__all__ = ["LinkLoader", "LinkNeighborLoader", "NeighborLoader", "NodeLoader"]
