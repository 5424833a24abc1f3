"""What build() or update() was given, as a list of tables and paths with their types."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._errors import InvalidError

TABLE_FILE = re.compile(r"\.(csv|tsv|txt|parquet|arrow|feather|jsonl|mtx)(\.\w+)?$")


@dataclass
class Source:
    of: str
    """"nodes" or "edges", or either after "remove_"."""
    types: tuple[str, ...]
    """None, one, or those of an edge's source, the edge and its target."""
    table: Any
    name: str
    """In messages."""
    may_number: Callable[[int], bool] | None = None
    """In an update: whether the numbers of so many rows may be the ids of nodes."""
    columns: tuple[str, ...] = ()
    """Of a table in memory, once it is written."""
    is_matrix: bool = False
    """Its ids are the numbers of a matrix's rows and columns."""

    def __post_init__(self) -> None:
        named = all(isinstance(part, str) and part and not set(part) & set(":=/") for part in self.types)
        if not named or len(self.types) not in ((0, 1, 3) if self.of.endswith("edges") else (0, 1)):
            raise InvalidError(
                f'{self.name}: write types as "user" or ("user", "buys", "item"), without : = or /'
            )


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_matrix(value: object) -> bool:
    return hasattr(type(value), "tocsr")


def is_table(value: Any) -> bool:
    """As opposed to a column. The class is asked, since a frame's columns are attributes too."""
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], str | Mapping) and is_table(value[0])
    is_column = hasattr(type(value), "dtype") or hasattr(type(value), "type")
    is_stream = hasattr(value, "__arrow_c_stream__") and not is_column
    is_frame = is_stream or hasattr(type(value), "columns") or hasattr(type(value), "scanner")
    return is_frame or is_path(value) or (isinstance(value, Mapping) and not _is_matrix(value))


def _is_by_type(given: Mapping[Any, Any], of: str, node_types: set[str]) -> bool:
    """Whether a dict has a table for each type, and not an array for each column."""
    if any(isinstance(key, tuple) or key in node_types or is_table(value) for key, value in given.items()):
        return True
    if not given or {"id", "src", "source"} & set(given):
        return False
    return all(
        (of.endswith("edges") and _is_matrix(value))
        or (isinstance(value, list) and value and all(TABLE_FILE.search(str(item)) for item in value))
        for value in given.values()
    )


def _listed(given: Any, of: str, node_types: set[str]) -> Iterator[Source]:
    by_type = isinstance(given, Mapping) and not _is_matrix(given) and _is_by_type(given, of, node_types)
    for key, value in given.items() if by_type else [] if given is None else [((), given)]:
        types, name = key if isinstance(key, tuple) else (key,), f"{of}[{key!r}]" if by_type else of
        if isinstance(value, list | tuple):
            yield from (Source(of, types, part, f"{name}[{i}]") for i, part in enumerate(value))
        else:
            yield Source(of, types, value, name)


def _read_adjacency(source: Source, counts: dict[tuple[str, ...], int]) -> None:
    """As of a Matrix Market file. `counts` gets the number of nodes of each type."""
    matrix = source.table.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    entries = matrix.tocoo(copy=False)
    kept = slice(None) if entries.data.all() else entries.data != 0
    source.table = {"src": entries.row[kept], "dst": entries.col[kept]}
    source.is_matrix = True
    if entries.dtype != bool:
        source.table["weight"] = entries.data[kept]
    if len(source.types) < 3 and matrix.shape[0] != matrix.shape[1]:
        source.types = ("row", *(source.types or ["edge"]), "column")
    ends = [source.types[:1], source.types[2:]] if len(source.types) == 3 else [(), ()]
    for end, count in zip(ends, matrix.shape, strict=True):
        counts[end] = max(count, counts.get(end, 0))


def find_sources(nodes: Any, edges: Any, prefix: str = "") -> list[Source]:
    """With the `prefix` "remove_", a matrix implies no nodes."""
    edge_tables = list(_listed(edges, f"{prefix}edges", set()))
    node_types = {type for each in edge_tables if len(each.types) == 3 for type in each.types[::2]}
    node_tables = list(_listed(nodes, f"{prefix}nodes", node_types))
    counts: dict[tuple[str, ...], int] = {}
    for source in edge_tables:
        if _is_matrix(source.table):
            _read_adjacency(source, counts)
    listed = {each.types for each in node_tables} | ({()} if node_tables else set())
    implied = [
        Source("nodes", types, {"id": np.arange(count)}, "the matrix's nodes")
        for types, count in counts.items()
        if types not in listed and not prefix
    ]
    return [*node_tables, *implied, *edge_tables]


def placement_source(table: Any) -> Source:
    if isinstance(table, list | tuple) or not is_table(table):
        raise InvalidError('placement is "hash", "locality", a path, or a table of id and partition')
    return Source("nodes", (), table, "the table")
