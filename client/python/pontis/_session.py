"""Owns a pontis_graph and counts the calls that use it.

C requires that a graph is closed after its loaders, with no call running, and not in a forked child.
"""

import os
import threading
from collections.abc import Hashable, Mapping

from ._errors import ClosedError, InvalidError
from ._memory import RESULT, Lease, Pool, Result
from ._native import Pointer, call, call_out, lib, native_settings
from ._schema import Schema


class Session:
    """One version. `with session as pointer` keeps it open. After close(), the last to leave frees it."""

    def __init__(self, pointer: Pointer, earlier: "Session | None" = None, joins: bool = False) -> None:
        """If it `joins` the `earlier` one that it was opened from, they are versions of one Graph."""
        self._pointer = pointer
        self._process = os.getpid()
        self._lock = threading.RLock()  # a finalizer or signal handler may interrupt its holder
        self._users = 0
        self.closed = False
        self.loaders: set[Pointer] = set()
        self.version: int = lib.pontis_graph_version(pointer)
        self.node_limit: int = lib.pontis_graph_node_limit(pointer)
        self.schema: Schema = Schema.read(pointer, earlier.schema if earlier else None)
        self.pool: Pool = earlier.pool if earlier and joins else Pool()
        self.siblings: set[Session] = earlier.siblings if earlier and joins else set()
        """Those that share the pool and are not freed yet, with this one."""
        self.siblings.add(self)

    @classmethod
    def open(cls, settings: Mapping[str, object]) -> "Session":
        with native_settings("conf", settings) as conf:
            return cls(call_out(lib.pontis_graph_open, conf))

    def at(self, version: int, joins: bool) -> "Session":
        with self as graph:
            return Session(call_out(lib.pontis_graph_at, graph, version), self, joins)

    @property
    def inherited(self) -> bool:
        return self._process != os.getpid()

    def check(self) -> None:
        """Comes before any lock: at fork(), one may have been held by a thread that the child lacks."""
        if self.inherited:
            raise InvalidError(
                "the graph was opened before fork(): "
                'start the child with the method "spawn", which opens it anew'
            )
        if self.closed:
            raise ClosedError("the graph is closed")

    def __enter__(self) -> Pointer:
        self.check()
        with self._lock:
            self._users += 1
        if self.closed:
            self.__exit__()
            self.check()
        return self._pointer

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
        if self.closed:
            self._free_if_unused()

    def close(self) -> None:
        self.closed = True
        if not self.inherited:
            self._free_if_unused()

    def _free_if_unused(self) -> None:
        with self._lock:
            if self._users:
                return
            pointer, self._pointer = self._pointer, None
        if pointer:
            while self.loaders:
                lib.pontis_loader_free(self.loaders.pop())
            lib.pontis_graph_close(pointer)
            self.siblings.discard(self)
            if not self.siblings:
                self.pool.close()

    def ask(self, query: str, size: int, *arguments: object, key: Hashable = None) -> Result:
        return Result(self.fill(RESULT, query, size, *arguments, key=key))

    def fill(self, kind: str, query: str, size: int, *arguments: object, key: Hashable = None) -> Lease:
        """Runs pontis_QUERY into a result or blocks. `size`, about its items, and `key` choose the memory."""
        with self as graph:
            lease = self.pool.lease(kind, (query, key, size.bit_length()))
            call(getattr(lib, f"pontis_{query}"), graph, *arguments, lease.pointer)
        return lease
