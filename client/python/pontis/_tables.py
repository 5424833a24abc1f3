"""Data frames and dicts of arrays as Arrow files, which graph_partition reads.

It knows what the columns mean. This adds only what a file would not have: an index, row numbers as ids, and
splits from masks.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ._columns import as_column, byte_count, texts, to_arrow
from ._errors import InvalidError

BATCH_BYTES = 4 << 20
COLUMN_BYTES = 32 << 10  # in a batch of a wide table, since each column of a batch takes some time
MASKS = {"trainmask": "train", "valmask": "valid", "validmask": "valid", "testmask": "test"}
ID_HEADING = re.compile(r"(id|nodeid|vertexid|node|vertex)(:int64)?|~id|.*:id(\(.*\))?")


def _plain(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def has_ids(names: Collection[str], kinds: Mapping[str, str]) -> bool:
    """Whether graph_partition finds the ids of nodes under these headings. `kinds` has lower-case names."""
    return (
        "id" in names
        or "id" in [kinds.get(name.lower()) for name in ["", *names]]
        or any(
            ID_HEADING.fullmatch(_plain(name)) and kinds.get(name.lower()) in (None, "src", "dst")
            for name in names
        )
    )


def _with_index(table: Any, of_nodes: bool, kinds: Mapping[str, str]) -> list[tuple[str, Any]]:
    """The columns of a dict or a pandas frame. Named levels of its index count, as in to_parquet()."""
    columns = [(str(name), values) for name, values in table.items()]
    holders = table.values() if isinstance(table, Mapping) else [table]
    indexes = [each.index for each in holders if hasattr(each, "iloc")]
    if not indexes:
        return columns
    index, names = indexes[0], [name for name, _ in columns]
    if not all(index.equals(other) for other in indexes):
        raise InvalidError("the series differ in their index: align them in one data frame")
    levels = {
        str(name): index.get_level_values(level)
        for level, name in enumerate(index.names)
        if name is not None and str(name) not in names
    }
    if not of_nodes or has_ids([*names, *levels], kinds):
        return [*levels.items(), *columns]
    if index.nlevels == 1 and (index.name is not None or np.asarray(index).dtype.kind not in "iuf"):
        return [("id", index), *columns]
    if index.nlevels > 1 or not np.array_equal(index, np.arange(len(index))):
        raise InvalidError(
            'there is no column "id", and the index is not 0, 1, 2 and on: if it holds the ids, name it with '
            'rename_axis("id"), and if the row numbers are the ids, call reset_index(drop=True)'
        )
    return columns


def _chunks(table: Any, of_nodes: bool, kinds: Mapping[str, str]) -> Iterator[list[tuple[str, Any]]]:
    """The named columns of each run of rows."""
    if isinstance(table, Mapping) or hasattr(type(table), "itertuples"):
        yield _with_index(table, of_nodes, kinds)
    elif hasattr(table, "get_columns"):  # as a stream, Polars would give the addresses of Python's objects
        yield [(column.name, column) for column in table.get_columns()]
    elif hasattr(table, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(table)
        yield [(field.name, pa.nulls(0, field.type)) for field in reader.schema]  # it may have no batch
        for batch in reader:
            yield list(zip(batch.schema.names, batch.columns, strict=True))
    else:
        raise InvalidError(
            f"a table must be a dict of arrays, a data frame or a path, not a {type(table).__name__}"
        )


def _splits(masks: Mapping[str, Any], first_row: int) -> Any:
    splits: Any = None
    for name, column in masks.items():
        mask = np.asarray(column.to_pylist() if hasattr(column, "to_pylist") else column)
        if mask.ndim != 1 or not np.isin(mask, (0, 1)).all():
            raise InvalidError(f'"{name}" must have one boolean a row: of several masks, take mask[:, 0]')
        splits = np.full(len(mask), "", "U5") if splits is None else splits
        if len(twice := np.flatnonzero((mask == 1) & (splits != ""))):
            raise InvalidError(f'row {first_row + twice[0]} is in "{name}" and in another mask')
        splits[mask == 1] = MASKS[_plain(name)]
    return texts(splits.tolist())


def _batches(table: Any, of_nodes: bool, kinds: Mapping[str, str]) -> Iterator[Any]:
    done = 0
    for chunk in _chunks(table, of_nodes, kinds):
        columns = {}
        for name, values in chunk:
            if name in columns:
                raise InvalidError(f'two columns are named "{name}"')
            try:
                columns[name] = as_column(values)
            except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
                raise InvalidError(f'the column "{name}": {error}') from error
        lengths = {name: c.shape[0] if hasattr(c, "shape") else len(c) for name, c in columns.items()}
        if len(set(lengths.values())) != 1:
            raise InvalidError(f"the columns differ in length: {lengths}" if columns else "it has no columns")
        rows = max(lengths.values())
        if masks := [name for name in columns if _plain(name) in MASKS and name.lower() not in kinds]:
            if "split" in columns:
                raise InvalidError(f'there are both "split" and "{masks[0]}": leave one out')
            columns["split"] = _splits({name: columns.pop(name) for name in masks}, done)
        # What Arrow kept of a pandas index may be the ids, so graph_partition has to ask.
        if of_nodes and not has_ids(columns, kinds) and "__index_level_0__" not in columns:
            columns["id"] = np.arange(done, done + rows)
        step = (
            max(BATCH_BYTES, COLUMN_BYTES * len(columns))
            * rows
            // (sum(map(byte_count, columns.values())) + 1)
            + 1
        )
        for first in range(0, rows or 1, step):
            arrays = [to_arrow(column[first : first + step]) for column in columns.values()]
            yield pa.RecordBatch.from_arrays(arrays, names=list(columns))
        done += rows


def write_table(table: Any, path: Path, of_nodes: bool, kinds: Mapping[str, str]) -> bool:
    """Writes Arrow's format for streams, since that for files cannot change a dictionary between batches.

    Tells whether the ids are known to be exact: under their usual names, and not floats.
    """
    batches = _batches(table, of_nodes, kinds)
    try:
        first = next(batches)
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)
    except pa.ArrowException as error:
        raise InvalidError(f"Arrow cannot read it: {error}") from error
    exact = {field.name for field in first.schema if not re.search("float|double", str(field.type))}
    return exact >= ({"id"} if of_nodes else {"src", "dst"}) and not {"id", "src", "dst"} & {*kinds.values()}
