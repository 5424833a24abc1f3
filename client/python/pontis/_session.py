"""Owns a pontis_graph and counts the calls that use it.

C requires that a graph is closed after its loaders, with no call running, and not in a forked child.
"""

import os
import threading
from collections.abc import Hashable, Mapping

from ._errors import ClosedError, InvalidError
from ._memory import RESULT, Lease, Pool, Result
from ._native import Pointer, call, call_out, encode, lib
from ._schema import Schema


class Session:
    """`with session as pointer` keeps the graph open. After close(), the last to leave frees it."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        conf = call_out(lib.pontis_conf_new)
        try:
            for name, value in settings.items():
                call(lib.pontis_conf_set, conf, encode(name), encode(value))
            self._pointer = call_out(lib.pontis_graph_open, conf)
        finally:
            lib.pontis_conf_free(conf)
        self._process = os.getpid()
        self._lock = threading.RLock()  # a finalizer or signal handler may interrupt its holder
        self._users = 0
        self.closed = False
        self.loaders: set[Pointer] = set()
        self.pool = Pool()
        self.schema = Schema.read(self._pointer)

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
            self.pool.close()

    def ask(self, query: str, size: int, *arguments: object, key: Hashable = None) -> Result:
        return Result(self.fill(RESULT, query, size, *arguments, key=key))

    def fill(self, kind: str, query: str, size: int, *arguments: object, key: Hashable = None) -> Lease:
        """Runs pontis_QUERY into a result or blocks. `size`, about its items, and `key` choose the memory."""
        with self as graph:
            lease = self.pool.lease(kind, (query, key, size.bit_length()))
            call(getattr(lib, f"pontis_{query}"), graph, *arguments, lease.pointer)
        return lease
