"""Columns of arrays as the files that graph_partition reads."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError
from ._frames import index_columns, masks_to_split, reserved_names

Columns: TypeAlias = dict[str, NDArray[Any]]
ID_COLUMNS = ("id", "src", "dst")
RESERVED = (*ID_COLUMNS, "type", "weight", "split", "time", "label")
CELLS_AT_ONCE = 1 << 18
EXACT_IN_FLOAT32 = 1 << 24


def _array(values: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        if values.ndim != 1:
            raise InvalidError("a masked array must be flat: fill a matrix with filled()")
        cells = zip(np.asarray(values), np.ma.getmaskarray(values), strict=True)
        return np.fromiter((None if masked else value for value, masked in cells), object, len(values))
    if hasattr(values, "toarray"):  # SciPy's sparse matrices
        values = values.toarray()
    if hasattr(values, "__array__"):
        return np.asarray(values)
    # NumPy alone would refuse lists of lists, and round large and small ints together.
    items = list(values)
    try:
        array = np.array(items)
    except ValueError:
        return np.fromiter(items, object, len(items))
    inexact = array.dtype.kind == "f" and all(isinstance(item, int) for item in items)
    return np.array(items, object) if inexact or array.dtype.kind in "US" else array


@dataclass
class Table:
    columns: Columns
    kinds: dict[str, str]
    """Of the features whose kind their array does not show."""


def read_table(table: Any, what: str, of_edges: bool, is_typed: bool, kinds: Mapping[str, str]) -> Table:
    """`table` is a mapping from names to arrays, or a data frame."""
    if not hasattr(table, "items"):
        raise InvalidError(
            f"{what} must be a mapping from column names to arrays, not a {type(table).__name__}"
        )
    given = index_columns(table, what, of_edges) | {str(name): values for name, values in table.items()}
    meant = reserved_names(given, of_edges, is_typed, kinds)
    columns = {meant.get(name, name): _array(values) for name, values in given.items()}
    if "label" in columns and columns["label"].shape[1:] == (1,):
        columns["label"] = columns["label"][:, 0]  # as OGB has them
    for name in ("src", "dst") if of_edges else ():
        if name not in columns:
            raise InvalidError(f'{what} lack the column "{name}" (they have: {", ".join(columns) or "none"})')
    if not columns:
        raise InvalidError(f"{what} have no columns")
    for name, array in columns.items():
        if array.ndim not in (1, 2) or (name in ID_COLUMNS and array.ndim != 1):
            raise InvalidError(f'the column "{name}" of {what} has the shape {array.shape}')
        if name in ID_COLUMNS and (held := _not_ids(array)):
            raise InvalidError(f'the column "{name}" of {what} holds {held}, and an id is an int or a str')
    lengths = {name: len(array) for name, array in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InvalidError(f"the columns of {what} differ in length: {lengths}")
    masks_to_split(columns, what, kinds)
    categories = [name for name, values in given.items() if str(getattr(values, "dtype", "")) == "category"]
    return Table(columns, dict.fromkeys(categories, "category") | dict(kinds))


def _not_ids(array: NDArray[Any]) -> str:
    """What the array holds that is no id. A missing one is left to graph_partition, which names its row."""
    if array.dtype.kind == "O":
        has_floats = any(isinstance(value, float | np.floating) and _cell(value) for value in array)
        return "floats" if has_floats else ""
    return str(array.dtype) if array.size and array.dtype.kind in "fb" else ""


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _fit_float32(integers: Any) -> bool:
    return all(-EXACT_IN_FLOAT32 <= integer <= EXACT_IN_FLOAT32 for integer in integers)


def _kind(array: NDArray[Any]) -> str:
    """Numbers are dense, as in a file, unless they are integers that a float32 would round."""
    if array.dtype.kind in "iu" and array.ndim == 1:
        return "dense" if _fit_float32([array.min(initial=0), array.max(initial=0)]) else "int64"
    if array.dtype.kind != "O":
        is_date = array.dtype.kind == "M" and array.ndim == 1
        return "int64" if is_date else "bytes" if array.dtype.kind in "USVT" else "dense"
    present = [value for value in array.flat if _is_list(value) or _cell(value)]
    if any(map(_is_list, present)):
        lengths = {len(row) if _is_list(row) else 0 for row in present}
        items = [item for row in present if _is_list(row) for item in row]
        whole = all(isinstance(item, int | np.integer) for item in items)
        if len(lengths) == 1 and 0 not in lengths and (not whole or _fit_float32(items)):
            return "dense"
        return "ids" if whole else "floats"
    if all(isinstance(value, int | np.integer) for value in present):
        return "dense" if array.ndim > 1 or _fit_float32(present) else "int64"
    numbers = int | float | Decimal | np.number | np.bool_
    return "dense" if all(isinstance(value, numbers) for value in present) else "bytes"


def _cell(value: Any) -> str:
    if _is_list(value):
        return f"[{', '.join(repr(str(item)) if isinstance(item, str) else str(item) for item in value)}]"
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    text = str(value)
    absent = value is None or (not isinstance(value, str) and text in ("nan", "NaT", "<NA>"))
    return "" if absent else text


def _formatter(name: str, array: NDArray[Any]) -> Callable[[NDArray[Any]], list[str]]:
    kind = array.dtype.kind
    if kind == "M":
        is_coarse = np.datetime_data(array.dtype)[0] in ("Y", "M", "W", "D", "h", "m")
        return lambda rows: [*map(_cell, rows.astype("datetime64[s]" if is_coarse else rows.dtype))]
    if kind not in "fiub":
        return lambda rows: [*map(_cell, rows.tolist())]
    if kind == "f" and name == "time":  # in the fewest digits, since those of 6.386 go on as 6.3859999
        return lambda rows: [
            "" if time != time else np.format_float_positional(time, trim="-") for time in rows
        ]
    # Nine digits give a float32 back exactly.
    form = "%d" if kind != "f" else "%.17g" if array.itemsize > 4 else "%.9g"
    if array.ndim == 2:
        form = " ".join([form] * array.shape[1])
        return lambda rows: [form % tuple(row) for row in rows.tolist()]
    return lambda rows: ["" if value != value else form % value for value in rows.tolist()]


def write_csv(columns: Columns, path: Path, kinds: Mapping[str, str]) -> None:
    """Headings state each feature's kind, so that none is guessed from its text."""
    formats = [_formatter(name, array) for name, array in columns.items()]
    count = len(next(iter(columns.values())))
    step = max(1, CELLS_AT_ONCE * count // max(1, sum(array.size for array in columns.values())))
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(
            name if name in RESERVED else f"{name}:{kinds.get(name) or _kind(array)}"
            for name, array in columns.items()
        )
        for first in range(0, count, step):
            pieces = zip(formats, columns.values(), strict=True)
            writer.writerows(zip(*(form(array[first : first + step]) for form, array in pieces), strict=True))


def fit_numpy(nodes: Columns, edges: Columns) -> bool:
    """Whether --numpy, which is many times as fast as text, makes the same graph of them."""
    numeric = [array for name, array in [*nodes.items(), *edges.items()] if name != "split"]
    return (
        set(edges) <= {"src", "dst", "weight"}
        and set(nodes) <= {"x", "label", "split"}
        and all(array.dtype.kind in "fiub" and array.size for array in numeric)
        and ("x" not in nodes or _kind(nodes["x"]) == "dense")
        and ("split" not in nodes or {*map(_cell, nodes["split"].tolist())} <= {"train", "valid", "test", ""})
    )


def write_numpy(nodes: Columns, edges: Columns, folder: Path, both_ways: bool) -> None:
    """--numpy turns each edge unless it stores both directions, so they are turned here first."""
    ends = ("src", "dst") if both_ways else ("dst", "src")
    arrays = {"edge_weight": edges.get("weight"), "x": nodes.get("x"), "y": nodes.get("label")}
    arrays["edge_index"] = np.stack([edges[end] for end in ends], dtype=np.int64, casting="unsafe")
    if "split" in nodes:
        splits = np.array([*map(_cell, nodes["split"].tolist())])
        arrays |= {f"{split}_mask": splits == split for split in ("train", "valid", "test")}
    for name, array in arrays.items():
        if array is not None:
            np.save(folder / f"{name}.npy", array)
