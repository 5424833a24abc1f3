"""The library's loader, which makes mini-batches ahead on the graph's threads.

Each batch is moved into leased memory without a copy, so that it stays valid after the next one.
"""

import contextlib
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray

from ._errors import ClosedError, InvalidError
from ._items import Nodes
from ._memory import BLOCKS, RESULT, Lease, Result
from ._native import Pointer, call, call_out, lib
from ._options import native_options
from ._results import Blocks, Values, as_matrix, read_blocks, read_values
from ._session import Session

if TYPE_CHECKING:
    from ._graph import Graph


@dataclass(frozen=True, eq=False)
class Batch:
    """Features have a row for each of blocks.nodes, and labels for each seed. Those of one width are as
    Graph.features() gives them, and others as Graph.values() does."""

    number: int
    blocks: Blocks
    features: dict[str, NDArray[Any] | Values]
    labels: NDArray[Any] | Values | None


def _free(session: Session, pointer: Pointer) -> None:
    # A closed graph frees its loaders itself, and a forked child must leave them alone.
    with contextlib.suppress(ClosedError, InvalidError), session:
        session.loaders.remove(pointer)
        lib.pontis_loader_free(pointer)


class Loader:
    """An iterator over batches, from Graph.batches(). Each batch is the caller's to keep."""

    def __init__(
        self,
        graph: "Graph",
        fanouts: bytes,
        seed: int,
        features: list[str],
        labels: bool,
        fill: float | None,
        options: Mapping[str, Any],
    ) -> None:
        self._graph, self._features, self._labels, self._fill = graph, features, labels, fill
        self._lock = threading.RLock()
        session = graph._session
        values = {**options, "features": features, "labels": labels}
        with session as pointer, native_options(graph, values) as native:
            self._pointer = call_out(lib.pontis_loader_new, pointer, fanouts, seed, native)
            session.loaders.add(self._pointer)
            self._finalizer = weakref.finalize(self, _free, session, self._pointer)
            self._finalizer.atexit = False  # a daemon thread may be using it, so the session frees it
            self.batches_per_epoch: int = lib.pontis_loader_batches_per_epoch(self._pointer)
            """Of all workers together."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        session = self._graph._session
        names = self._features + ["label"] * self._labels
        with session, self._lock:
            if not self._finalizer.alive:
                raise ClosedError("the loader is closed")
            batch = call_out(lib.pontis_loader_next, self._pointer)
            if not batch:
                raise StopIteration
            number = lib.pontis_batch_number(batch)
            lease = session.pool.lease(BLOCKS, self._pointer)
            results = [session.pool.lease(RESULT, (self._pointer, i)) for i in range(len(names))]
            pointers = [result.pointer for result in results]
            call(lib.pontis_loader_take, self._pointer, lease.pointer, pointers, len(results))
        blocks = read_blocks(self._graph, lease)
        labels = self._read("label", results.pop(), blocks.seeds, None) if self._labels else None
        fetched = zip(self._features, results, strict=True)
        features = {name: self._read(name, at, blocks.nodes, self._fill) for name, at in fetched}
        return Batch(number, blocks, features, labels)

    def _read(self, name: str, lease: Lease, owners: Nodes, fill: float | None) -> NDArray[Any] | Values:
        columns = self._graph.schema.columns(name)
        values = read_values(columns, Result(lease))
        even = all(column.width and column.width == columns[0].width for column in columns)
        return as_matrix(values, columns, owners, fill) if even else values

    def close(self) -> None:
        """Stops making batches. Dropping the loader, or closing its graph, does so too."""
        if not self._graph._session.inherited:
            with self._lock:
                self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
