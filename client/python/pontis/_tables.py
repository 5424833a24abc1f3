"""Data frames and dicts of arrays as Arrow files, which graph_partition reads.

It knows what the columns mean. This adds only what a file would not have: an index, row numbers as ids, and
splits from masks.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ._columns import as_column, byte_count, texts, to_arrow
from ._errors import InvalidError
from ._sources import Source

BATCH_BYTES = 4 << 20
COLUMN_BYTES = 64 << 10  # in a batch of a wide table, since each column of a batch takes some time
WRITE_BYTES = 1 << 20  # else each column of a batch is a write, which leaves the file in small pages
GLANCE_ROWS = 1024
MASKS = {"trainmask": "train", "valmask": "valid", "validmask": "valid", "testmask": "test"}
ID_HEADING = re.compile(r"(id|nodeid|vertexid|node|vertex)(:int64)?|~id|.*:id(\(.*\))?")
ID_SUFFIX = re.compile(r"([-_ .][Ii][Dd]|Id|ID)$")
EXACT_TYPE = re.compile(r"(dictionary<values=)?(u?int\d|(large_)?(string|binary)|null)")
Columns = list[tuple[str, Any]]


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")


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


def _with_index(
    columns: Columns, levels: list[tuple[Any, Any]], first_row: int, of_nodes: bool, kinds: Mapping[str, str]
) -> Columns:
    """`levels` are those of a pandas index. The named ones count as columns, as in to_parquet()."""
    names = [name for name, _ in columns]
    named = {str(name): values for name, values in levels if name is not None and str(name) not in names}
    if not levels or not of_nodes or has_ids([*names, *named], kinds):
        return [*named.items(), *columns]
    (name, index), *others = levels
    if not others and (name is not None or np.asarray(index).dtype.kind not in "iuf"):
        return [("id", index), *columns]
    if others or not np.array_equal(index, first_row + np.arange(len(index))):
        raise InvalidError(
            'there is no column "id", and the pandas index is not 0, 1, 2 and on: if it holds the ids, name '
            'it with rename_axis("id"), and if the row numbers are the ids, call reset_index(drop=True)'
        )
    return columns


def _frame_levels(table: Any) -> list[tuple[Any, Any]]:
    holders = table.values() if isinstance(table, Mapping) else [table]
    indexes = [each.index for each in holders if hasattr(each, "iloc")]
    if not all(indexes[0].equals(other) for other in indexes):
        raise InvalidError("the series differ in their index: align them in one data frame")
    return [(name, index.get_level_values(i)) for index in indexes[:1] for i, name in enumerate(index.names)]


def _stream_chunks(reader: Any, of_nodes: bool, kinds: Mapping[str, str]) -> Iterator[Columns]:
    """Arrow has a pandas index as columns, but a RangeIndex only in its metadata."""
    index = (reader.schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [(i["name"], range(i["start"], i["stop"], i["step"])) for i in index if isinstance(i, dict)]
    stored = {name: None if name.startswith("__index_level_") else name for name in index if not ranges}
    if kinds.get("") == "id":  # by which graph_partition takes an unnamed one
        stored = {}
    empty = pa.record_batch([pa.nulls(0, field.type) for field in reader.schema], schema=reader.schema)
    done = 0
    for batch in itertools.chain([empty], reader):  # it may have no batch
        columns = list(zip(batch.schema.names, batch.columns, strict=True))
        levels = [(stored[name], values) for name, values in columns if name in stored]
        levels += [(name, ids.start + ids.step * np.arange(done, done + len(batch))) for name, ids in ranges]
        yield _with_index([each for each in columns if each[0] not in stored], levels, done, of_nodes, kinds)
        done += len(batch)
    for name, ids in ranges:
        if name is not None and name not in reader.schema.names and len(ids) != done:
            raise InvalidError(
                f'it has {done} rows, but its pandas index "{name}" is for {len(ids)}: make that a column '
                "with reset_index() before you choose rows, or drop it with replace_schema_metadata()"
            )


def _values(table: Any) -> Iterable[Any]:
    if isinstance(table, Mapping):
        return table.values()
    numbered = table.copy(deep=False)
    numbered.columns = range(table.shape[1])  # pandas takes twice as long for a column that has a name
    return [values for _, values in numbered.items()]


def chunks(table: Any, of_nodes: bool, kinds: Mapping[str, str]) -> Iterator[Columns]:
    """The named columns of each run of rows."""
    table = table.collect() if type(table).__name__ == "LazyFrame" else table
    table = table.scanner().to_reader() if hasattr(type(table), "scanner") else table  # a dataset of Arrow
    if isinstance(table, Mapping) or hasattr(type(table), "itertuples"):
        columns = [*zip(map(str, table), _values(table), strict=True)]
        yield _with_index(columns, _frame_levels(table), 0, of_nodes, kinds)
    elif hasattr(table, "get_columns"):  # as a stream, Polars would give the addresses of Python's objects
        yield [(column.name, column) for column in table.get_columns()]
    elif hasattr(table, "__arrow_c_stream__"):
        yield from _stream_chunks(pa.RecordBatchReader.from_stream(table), of_nodes, kinds)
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


def _ids(columns: dict[str, Any], rows: Any, type: str, kinds: Mapping[str, str], repeated: set[str]) -> Any:
    """For nodes without a column of ids: one that the edges name as this type's end, or else `rows`.

    `repeated` collects the columns that cannot be the ids, over a table's batches.
    """
    ends = [name for name in columns if kinds.get(name.lower()) in ("src", "dst")]
    own = [name for name in columns if type and _plain(name) in (_plain(type), _plain(type) + "id")]
    if len(certain := {*ends} & {*own}) == 1:
        return columns.pop(certain.pop())
    undeclared = [name for name in columns if name.lower() not in kinds]
    for name in ends + [name for name in undeclared if name in own or ID_SUFFIX.search(name)]:
        if name in repeated or getattr(columns[name], "ndim", 1) > 1:
            continue
        values = to_arrow(columns[name])
        if pa.types.is_nested(values.type) or len(values.unique()) < len(values):
            repeated.add(name)
        elif not np.array_equal(values, rows):
            raise InvalidError(
                f'there is no column "id", and "{name}" may hold the ids: if it does, rename it "id", '
                'and if the row numbers are the ids, add them as a column "id"'
            )
    return rows


def _batches(source: Source, of_nodes: bool, kinds: Mapping[str, str]) -> Iterator[Any]:
    done, repeated, is_numbered = 0, set[str](), False
    for chunk in chunks(source.table, of_nodes, kinds):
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
            numbers = np.arange(done, done + rows)
            columns["id"] = _ids(columns, numbers, "".join(source.types), kinds, repeated)
            is_numbered = columns["id"] is numbers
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
    if is_numbered and done and source.may_number and not source.may_number(done):
        raise InvalidError(
            f'there is no column "id", so its rows would stand for the nodes 0 to {done - 1}: '
            'add the ids as a column "id"'
        )


def write_table(source: Source, path: Path, kinds: Mapping[str, str]) -> bool:
    """Writes Arrow's format for streams, since that for files cannot change a dictionary between batches.

    Tells whether the ids are known to be exact: under their usual names, and integers or texts.
    """
    of_nodes = source.of.endswith("nodes")
    batches = _batches(source, of_nodes, kinds)
    try:
        first = next(batches)
        with (
            pa.output_stream(path, compression=None, buffer_size=WRITE_BYTES) as file,
            pa.ipc.new_stream(file, first.schema) as writer,
        ):
            # graph_partition glances at the first batch alone, and then shares them all among its threads.
            writer.write_batch(first[:GLANCE_ROWS])
            for batch in itertools.chain([first[GLANCE_ROWS:]], batches):
                writer.write_table(pa.Table.from_batches([batch]), max_chunksize=len(batch) // 2 + 1)
    except pa.ArrowException as error:
        raise InvalidError(f"Arrow cannot read it: {error}") from error
    source.columns = tuple(first.schema.names)
    exact = {field.name for field in first.schema if EXACT_TYPE.match(str(field.type))}
    return exact >= ({"id"} if of_nodes else {"src", "dst"}) and not {"id", "src", "dst"} & {*kinds.values()}
