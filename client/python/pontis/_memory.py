"""NumPy arrays over the memory of a pontis_result or pontis_blocks, and the pool that reuses those.

Each array keeps its Lease alive, and the object goes back to the pool only when the lease is collected. So
the library never writes into memory that an array still shows.
"""

import os
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._native import Pointer, call_out, ffi, lib

MAX_IDLE = 64
MAX_IDLE_BYTES = 1 << 30

RESULT, BLOCKS = "result", "blocks"  # the kinds, as the C API's functions name them


class Lease:
    """A pontis_result or pontis_blocks, filled once and kept alive by its arrays."""

    def __init__(self, pool: "Pool", kind: str, key: Hashable, pointer: Pointer, size: int) -> None:
        self.pool, self.kind, self.key, self.pointer = pool, kind, key, pointer
        self._earlier_size, self._size = size, 0

    def array(self, data: Pointer, dtype: DTypeLike, count: int) -> NDArray[Any]:
        if not count:
            return np.empty(0, dtype)
        size = count * np.dtype(dtype).itemsize
        self._size += size
        # The array holds the buffer, which holds the pointer, whose destructor holds this lease.
        return np.frombuffer(ffi.buffer(ffi.gc(data, lambda _: self), size), dtype)

    def optional(self, data: Pointer, dtype: DTypeLike, count: int) -> NDArray[Any] | None:
        return self.array(data, dtype, count) if data else None

    def __del__(self) -> None:
        self.pool.release(self, max(self._size, self._earlier_size))


class Pool:
    """Faulting in fresh memory costs as much as sampling. It has no lock, since the garbage collector may
    call it from anywhere: whoever pops an entry owns it."""

    def __init__(self) -> None:
        self._idle: dict[Pointer, tuple[str, Hashable, int]] = {}  # with its size in bytes, oldest first
        self._max_idle = MAX_IDLE
        self._process = os.getpid()

    def lease(self, kind: str, key: Hashable) -> Lease:
        """Requests of like size share a `key`, so that a small answer does not hold a large one's memory."""
        for pointer, entry in self._idle.copy().items():
            if entry[1] == key and (taken := self._idle.pop(pointer, None)):
                if taken is entry:
                    return Lease(self, kind, key, pointer, entry[2])
                self._idle[pointer] = taken  # freed and made anew meanwhile
        return Lease(self, kind, key, call_out(getattr(lib, f"pontis_{kind}_new")), 0)

    def release(self, lease: Lease, size: int) -> None:
        if self._process == os.getpid():  # freeing it would call gRPC, which a forked child must not
            self._idle[lease.pointer] = (lease.kind, lease.key, size)
            self._trim()

    def close(self) -> None:
        self._max_idle = 0
        self._trim()

    def _trim(self) -> None:
        size = 0
        for count, (pointer, entry) in enumerate(reversed(self._idle.copy().items())):
            size += entry[2]
            is_surplus = count >= self._max_idle or size > MAX_IDLE_BYTES
            if is_surplus and (taken := self._idle.pop(pointer, None)):
                getattr(lib, f"pontis_{taken[0]}_free")(pointer)


class Result:
    """The arrays of a filled pontis_result."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.rows: int = lib.pontis_result_rows(lease.pointer)
        self.items: int = lib.pontis_result_items(lease.pointer)

    def _data(self, name: str) -> Pointer:
        return getattr(lib, f"pontis_result_{name}")(self.lease.pointer)

    def per_row(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        return self.lease.array(self._data(name), dtype, self.rows)

    def per_item(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        return self.lease.array(self._data(name), dtype, self.items)

    def optional(self, name: str, dtype: DTypeLike) -> NDArray[Any] | None:
        return self.lease.optional(self._data(name), dtype, self.items)

    def offsets(self) -> NDArray[np.int64]:
        if not self.rows:
            return np.zeros(1, np.int64)  # the library's is a constant
        return self.lease.array(self._data("offsets"), np.int64, self.rows + 1)

    def unanswered(self) -> NDArray[np.bool_]:
        """Each query has one status besides PONTIS_ROW_OK."""
        return self.per_row("status", np.uint8).astype(np.bool_)
