"""Ids, rows and pairs of any library as the JSON of a request to graph_predictor."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from ._columns import is_missing
from ._errors import InvalidError
from ._ids import id_array, id_text
from ._tables import chunks


def json_ids(ids: Any) -> list[str]:
    if isinstance(ids, Mapping):
        return [f"{type}:{one}" for type, group in ids.items() for one in json_ids(group)]
    return [*map(id_text, id_array(ids))]


def json_cell(value: Any) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating | Decimal):
        if not math.isfinite(value):
            raise InvalidError(f"{value} is not a finite number")
        # pandas makes floats of whole numbers beside a gap. Those that it may have rounded stay floats.
        is_exact = isinstance(value, Decimal) or np.spacing(np.abs(value)) <= 1
        return int(value) if is_exact and value == int(value) else float(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if hasattr(type(value), "detach") or (isinstance(value, np.ndarray) and not value.ndim):
        return json_cell(value[()] if isinstance(value, np.ndarray) else value.tolist())
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return [*map(json_cell, value)]
    hint = ": give a whole number in the graph's unit" if isinstance(value, date | np.datetime64) else ""
    raise InvalidError(f"a request cannot hold a {type(value).__name__}{hint}")


def _cells(column: Any) -> Any:
    """NumPy's scalars stay as they are, since tolist() would make plain numbers of some dates."""
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    if hasattr(column, "iloc") and isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    return column


def _rows(given: Any, name: str) -> Iterable[Any]:
    if isinstance(given, list | tuple | np.ndarray):
        yield from given
        return
    for chunk in chunks(given, name == "nodes", {}):
        columns = {heading: _cells(column) for heading, column in chunk}
        if len(columns) < len(chunk):
            raise InvalidError("two columns have the same name")
        if any(isinstance(cells, str | bytes) or not hasattr(cells, "__len__") for cells in columns.values()):
            raise InvalidError("a dict holds columns: put a single row in a list")
        if len({*map(len, columns.values())}) > 1:
            raise InvalidError("the columns differ in length")
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _json_row(row: Any, name: str) -> Any:
    if not isinstance(row, Mapping):
        if name != "pairs":
            raise InvalidError(f"a row is a dict, and not a {type(row).__name__}")
        return json_ids(row)
    cells = {}
    for heading, value in row.items():
        try:
            cells[str(heading)] = json_cell(value)
        except InvalidError as error:
            raise InvalidError(f'"{heading}": {error}') from None
    # As in Graph.update(), an empty cell leaves a stored value alone. Only a pair must name its columns.
    return {heading: cell for heading, cell in cells.items() if cell is not None or name == "pairs"}


def json_rows(given: Any, name: str) -> list[Any]:
    """`name` is nodes, edges or pairs."""
    try:
        return [_json_row(row, name) for row in _rows(given, name)]
    except InvalidError as error:
        raise InvalidError(f"{name}: {error}") from None
