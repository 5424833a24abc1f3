"""A table's keys, checked and laid out for C. Nothing is rounded or wrapped into another key."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._ids import id_text
from ._items import Nodes
from ._native import Pointer, ffi

KeyKind: TypeAlias = Literal["integers", "ids"]
_BYTES = ffi.typeof("char[]")


def _array(keys: Any) -> NDArray[Any]:
    """Objects, unless they are an array already: NumPy would make floats or texts of mixed keys."""
    if np.ma.is_masked(keys):
        raise InvalidError("some keys are masked")
    if hasattr(keys, "__array__"):
        return np.asarray(keys)
    return np.array(
        list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str | bytes) else keys, object
    )


def _plain(key: Any) -> Any:
    """A scalar of NumPy or PyTorch as Python's own."""
    return key.item() if getattr(key, "ndim", None) == 0 else key


def _integer(key: Any) -> int:
    key = _plain(key)
    if isinstance(key, bool) or not isinstance(key, int):
        hint = ': for ids, create the table with keys="ids"' if isinstance(key, str) else ""
        raise InvalidError(f"a key is an int, and {key!r} is a {type(key).__name__}{hint}")
    return key


def checked_keys(keys: Any, kind: KeyKind) -> NDArray[Any]:
    """Of the same shape: uint64, or for ids each as a str. It may share memory with `keys`."""
    if kind == "ids" and isinstance(keys, Nodes):
        return keys.texts
    if kind == "ids" and isinstance(keys, Mapping):
        return np.array(
            [f"{t}:{one}" for t, ids in keys.items() for one in checked_keys(ids, kind).flat], object
        )
    if isinstance(keys, Mapping):
        raise InvalidError('keys by type are ids: create the table with keys="ids"')
    array = _array(keys)
    if array.size and array.dtype.kind not in "iuOUT":
        raise InvalidError(f"these keys are {array.dtype}, and the table takes {kind}")
    is_numeric = array.dtype.kind in "iu"
    if kind == "ids":
        given = array.ravel().tolist()
        texts = (
            map(str, given) if is_numeric else (k if type(k) is str else id_text(_plain(k)) for k in given)
        )
        return np.fromiter(texts, object, array.size).reshape(array.shape)
    if not is_numeric:
        array = np.fromiter(map(_integer, array.flat), object, array.size).reshape(array.shape)
    if array.dtype.kind != "u" and array.size:
        for key in (int(array.min()), *([] if is_numeric else [array.max()])):
            if not 0 <= key < 2**64:
                raise InvalidError(f"a key must be from 0 to 2**64 - 1, and one is {key}")
    return array.view(np.uint64) if array.dtype == np.int64 else array.astype(np.uint64, copy=False)


def native_keys(keys: NDArray[Any]) -> Pointer:
    """Checked keys as C takes them. The pointer keeps their memory alive."""
    if keys.dtype != object:
        return ffi.from_buffer(_BYTES, keys.ravel())
    try:
        joined = "\0".join([*keys.ravel().tolist(), ""]).encode(errors="surrogateescape")
    except UnicodeError as cause:
        raise InvalidError(f"an id is no text: {cause}") from None
    text = np.frombuffer(joined, np.uint8)
    ends = np.flatnonzero(text == 0)
    if len(ends) != keys.size:
        raise InvalidError("an id holds a NUL character")
    addresses = np.full(keys.size, text.ctypes.data, np.uintp)
    addresses[1:] += ends[:-1].astype(np.uintp) + 1
    return ffi.gc(ffi.from_buffer(_BYTES, addresses), lambda _: text)
