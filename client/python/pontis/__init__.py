"""Pontis from Python: one graph, in this process or on a cluster. docs/guides/python.md is the manual."""

# Before NumPy: NumPy 1 starts OpenSSL, after which the library cannot turn off OpenSSL's exit handler.
from . import _native

# isort: split
from typing import TYPE_CHECKING

from ._build import build
from ._errors import (
    AccessError,
    BuildError,
    BusyError,
    ClosedError,
    DataError,
    DeadlineError,
    Error,
    HandleError,
    ImpossibleError,
    InvalidError,
    LimitError,
    MismatchError,
    MissingValueError,
    NotFoundError,
    OutOfMemoryError,
    StorageError,
    UnavailableError,
    UnknownIdError,
    UnsupportedError,
)
from ._graph import Graph
from ._items import Edges, Id, Ids, Nodes
from ._loader import Batch, Loader
from ._results import Blocks, Hop, Neighbors, Rows, Values
from ._schema import Feature, Schema
from ._table_store import Table, TableStore

if TYPE_CHECKING:
    from ._predictor import Embeddings, Predictions, Predictor, Recommendations
else:

    def __getattr__(name: str) -> object:
        """Only those who use the predictor's client need urllib3."""
        if name not in __all__:
            raise AttributeError(f"module 'pontis' has no attribute {name!r}")
        from . import _predictor

        return getattr(_predictor, name)


__version__: str = _native.decode(_native.lib.pontis_version())

__all__ = [
    "AccessError",
    "Batch",
    "Blocks",
    "BuildError",
    "BusyError",
    "ClosedError",
    "DataError",
    "DeadlineError",
    "Edges",
    "Embeddings",
    "Error",
    "Feature",
    "Graph",
    "HandleError",
    "Hop",
    "Id",
    "Ids",
    "ImpossibleError",
    "InvalidError",
    "LimitError",
    "Loader",
    "MismatchError",
    "MissingValueError",
    "Neighbors",
    "Nodes",
    "NotFoundError",
    "OutOfMemoryError",
    "Predictions",
    "Predictor",
    "Recommendations",
    "Rows",
    "Schema",
    "StorageError",
    "Table",
    "TableStore",
    "UnavailableError",
    "UnknownIdError",
    "UnsupportedError",
    "Values",
    "build",
]
