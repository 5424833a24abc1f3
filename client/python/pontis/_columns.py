"""Arrays of any library as Arrow's, a slice at a time, so that no large one is copied whole.

They are made from buffers, because pyarrow.array() imports pandas, which takes as long as a small build.
"""

import contextlib
import datetime
import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

LISTS = (list, tuple, set, range)


def as_column(values: Any) -> Any:
    """A NumPy array, a CSR matrix or an Arrow array. Every slice of it gets the same type from to_arrow()."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    if hasattr(type(values), "tocsr") and values.ndim == 2:
        return values.tocsr()
    if hasattr(type(values), "detach"):  # a tensor
        tensor = values.detach().cpu()
        return as_column((tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy())
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(type(values), "isna"):  # of pandas
        if isinstance(values.dtype, np.dtype):
            return as_column(values.to_numpy())
        if re.search(r"\b(period|interval)\[", repr(values.dtype)):  # Arrow would take their inner numbers
            values = values.map(str, na_action="ignore")
        if not hasattr(values.dtype, "fill_value"):
            return pa.array(values)
    elif hasattr(values, "__arrow_c_stream__") and str(getattr(values, "dtype", "")) != "Object":
        return pa.chunked_array(values)
    if isinstance(values, str | bytes):
        raise TypeError("it must be an array, and is one text")
    if not hasattr(values, "__array__"):
        return _from_rows(list(values))
    array = np.asanyarray(values)
    if array.dtype.kind in "OUST":
        return _from_rows(array.tolist())
    if array.ndim not in (1, 2) or 0 in array.shape[1:] or array.dtype.kind not in "biufMm":
        raise TypeError(f"{array.dtype} of the shape {array.shape} is neither a value nor a vector a row")
    if array.ndim == 2 and np.ma.is_masked(array):
        raise TypeError("a masked array must be flat: fill a matrix with filled()")
    return array


def _from_rows(rows: list[Any]) -> Any:
    layouts = {(row.dtype.str, row.ndim) for row in rows} if {*map(type, rows)} == {np.ndarray} else ()
    if len(layouts) == 1 and rows[0].ndim == 1 and rows[0].dtype.kind in "biuf":
        return np.fromiter(rows, object, len(rows))
    if rows and isinstance(rows[0], int | float | list):
        with contextlib.suppress(ValueError):  # for lists of unequal length
            array = np.array(rows)  # which is fast, but may turn large ints into floats
            is_exact = array.dtype.kind in "biu" or (array.dtype == float and not (abs(array) >= 2**24).any())
            if is_exact and array.size:
                return as_column(array)
    return _from_objects(rows)


def byte_count(column: Any) -> int:
    if hasattr(column, "tocsr"):
        return int(column.shape[0] * column.shape[1] * column.dtype.itemsize)
    is_vectors = isinstance(column, np.ndarray) and column.dtype == object
    return int(sum(row.nbytes for row in column) if is_vectors else column.nbytes)


def to_arrow(piece: Any) -> Any:
    if isinstance(piece, pa.Array | pa.ChunkedArray):
        chunks = [piece] if isinstance(piece, pa.Array) else piece.chunks or [pa.nulls(0, piece.type)]
        array = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
        plain = _without_views(array.type)
        return array if plain == array.type else array.cast(plain)
    piece = piece.toarray() if hasattr(piece, "tocsr") else piece
    if piece.dtype == object:
        return _lists(piece, to_arrow(np.concatenate(list(piece))), None)
    if piece.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(to_arrow(np.asarray(piece).ravel()), piece.shape[1])
    return _numbers(np.asarray(piece), np.ma.getmaskarray(piece) if np.ma.isMaskedArray(piece) else None)


def _without_views(type: Any) -> Any:
    """Each slice of Polars' texts would be written with the bytes of them all."""
    if pa.types.is_string_view(type) or pa.types.is_binary_view(type):
        return pa.large_binary()
    if pa.types.is_dictionary(type):
        return pa.dictionary(type.index_type, _without_views(type.value_type), type.ordered)
    is_list = pa.types.is_large_list(type) or pa.types.is_list(type) or pa.types.is_fixed_size_list(type)
    if is_list and (item := _without_views(type.value_type)) != type.value_type:
        return pa.large_list(item)
    return type


def _bits(flags: Any) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _validity(missing: Any) -> Any:
    return None if missing is None else _bits(~missing)


def _offsets(rows: Any) -> Any:
    return pa.py_buffer(np.cumsum([0, *map(len, rows)], dtype=np.int64))


def _numbers(array: Any, missing: Any) -> Any:
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind in "Mm":
        missing = np.isnat(array) | (False if missing is None else missing)
        unit = np.datetime_data(dtype)[0]
        dtype = np.dtype(f"{dtype.kind}8[{unit if unit in ('ms', 'us', 'ns') else 's'}]")
    elif dtype.kind == "f":
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    data = _bits(array) if dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(array, dtype).view("u1"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(array), [_validity(missing), data])


def _lists(rows: Any, items: Any, missing: Any) -> Any:
    buffers = [_validity(missing), _offsets(rows)]
    return pa.Array.from_buffers(pa.large_list(items.type), len(rows), buffers, children=[items])


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64 | Decimal):
        return bool(value != value)
    return type(value).__name__ in ("NoneType", "NaTType", "NAType", "MaskedConstant")


def _from_objects(values: list[Any]) -> Any:
    """Values that share no type, such as ids of ints and texts, or ints beyond 64 bits, become texts."""
    missing = np.fromiter(map(is_missing, values), bool, len(values))
    types = {type(value) for value, absent in zip(values, missing.tolist(), strict=True) if not absent}

    def all_are(*bases: type) -> bool:
        return all(issubclass(each, bases) for each in types)

    def filled(filler: object) -> list[Any]:
        return [filler if absent else value for value, absent in zip(values, missing.tolist(), strict=True)]

    if not types:
        return pa.nulls(len(values))
    if any(hasattr(each, "tolist") and not issubclass(each, np.generic) for each in types):
        return _from_objects(
            [value.tolist() if hasattr(value, "tolist") else value for value in filled(None)]
        )
    if types in ({np.datetime64}, {np.timedelta64}):
        return _numbers(np.array(filled(types.pop()("NaT"))), missing)
    if all_are(bool, np.bool_):
        return _numbers(np.array(filled(False)), missing)
    if all_are(int, np.integer, np.bool_):
        whole = [*map(int, filled(0))]
        low, high = min(whole, default=0), max(whole, default=0)
        if high < 2**64 and low >= (-(2**63) if high < 2**63 else 0):
            return _numbers(np.array(whole, np.int64 if high < 2**63 else np.uint64), missing)
    elif all_are(Decimal) or all_are(datetime.date) or all_are(datetime.timedelta) or all_are(dict):
        return pa.array(filled(None))
    elif all_are(int, float, Decimal, np.integer, np.floating, np.bool_):
        return _numbers(np.array(filled(0), np.float32 if all_are(np.float32) else np.float64), missing)
    elif all_are(*LISTS):
        rows = filled(())
        return _lists(rows, _from_objects([item for row in rows for item in row]), missing)
    elif any(issubclass(each, LISTS) for each in types):
        raise TypeError("it has both lists and single values: put each of those in a list")
    elif any(issubclass(each, float | np.floating | Decimal) for each in types):
        return texts([*map(_without_fraction, filled(b""))], missing)
    return texts(filled(b""), missing)


def _without_fraction(value: Any) -> Any:
    """Among texts, 2.0 must not become another text than 2."""
    if isinstance(value, float | np.floating) and np.spacing(np.abs(value)) > 1:
        raise TypeError(f"it has texts beside the float {value}, which may be rounded: give it one type")
    is_number = isinstance(value, float | np.floating | Decimal) and math.isfinite(value)
    return int(value) if is_number and value == int(value) else value


def texts(values: list[Any], missing: Any = None) -> Any:
    rows = [v if isinstance(v, bytes) else str(v).encode(errors="surrogateescape") for v in values]
    buffers = [_validity(missing), _offsets(rows), pa.py_buffer(b"".join(rows))]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)
