"""Loaders whose batches PyTorch Geometric's layers consume directly, and tables as PyTorch's modules."""

import importlib.util
from typing import TYPE_CHECKING

if not importlib.util.find_spec("torch"):
    raise ImportError("pontis.torch needs PyTorch, and its loaders PyG: pip install torch torch-geometric")

from ._embedding import Embedding
from ._history import History
from ._optimizer import EmbeddingOptimizer

if TYPE_CHECKING:
    from ._links import LinkLoader
    from ._nodes import NodeLoader
    from ._pyg import LinkNeighborLoader, NeighborLoader
else:

    def __getattr__(name: str) -> object:
        """Only those who use a loader need PyG."""
        if name not in __all__:
            raise AttributeError(f"module 'pontis.torch' has no attribute {name!r}")
        if not importlib.util.find_spec("torch_geometric"):
            raise ImportError(f"{name} needs PyG: pip install torch-geometric")
        module = {"LinkLoader": "._links", "NodeLoader": "._nodes"}.get(name, "._pyg")
        return getattr(importlib.import_module(module, __name__), name)


__all__ = [
    "Embedding",
    "EmbeddingOptimizer",
    "History",
    "LinkLoader",
    "LinkNeighborLoader",
    "NeighborLoader",
    "NodeLoader",
]
