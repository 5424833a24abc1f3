"""Updates from the tables that build() takes, by way of libpontis_tables."""

import functools
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._build import column_options, in_python, option_words, write_sources
from ._errors import Error, InvalidError
from ._ids import id_array
from ._native import call_out, encode, ffi, load_tables
from ._sources import Source, find_sources, is_table

if TYPE_CHECKING:
    from ._graph import Graph


def _is_row(value: object) -> bool:
    """Unlike a dict of columns, it has a single value: at least its id."""
    return isinstance(value, Mapping) and any(
        isinstance(cell, str | bytes) or not hasattr(cell, "__len__") or getattr(cell, "ndim", 1) == 0
        for cell in value.values()
    )


def _as_table(given: Any, name: str, clears: bool) -> Any:
    """Rows and ids become dicts of columns. What build() takes stays as it is."""
    first = given[0] if isinstance(given, list | tuple) and given else None
    if _is_row(first):
        if stray := [at for at, row in enumerate(given) if not isinstance(row, Mapping)]:
            raise InvalidError(f"{name}[{stray[0]}] is not a dict, unlike the first row")
        columns = dict.fromkeys(column for row in given for column in row)
        if clears and any(len(row) < len(columns) for row in given):
            raise InvalidError(f"{name}: with clear_empty_cells, all rows must have the same keys")
        return {column: [row.get(column) for row in given] for column in columns}
    if isinstance(given, list | tuple) and not given:
        return {"id": []} if name.endswith("nodes") else {"src": [], "dst": []}
    if name == "remove_nodes" and not (given is None or is_table(given) or isinstance(first, Mapping)):
        return {"id": id_array(given)}
    return given


def _sources(graph: "Graph", tables: Mapping[str, Any], clears: bool) -> list[Source]:
    plain = {}
    for name, given in tables.items():
        types = graph.schema.node_types if name.endswith("nodes") else graph.schema.edge_types
        convert = functools.partial(_as_table, name=name, clears=clears and name == "nodes")
        by_type = isinstance(given, dict) and all(isinstance(key, tuple) or key in types for key in given)
        plain[name] = {key: convert(table) for key, table in given.items()} if by_type else convert(given)
    sources = find_sources(plain["nodes"], plain["edges"])
    sources += find_sources(plain["remove_nodes"], plain["remove_edges"], "remove_")
    # Row numbers are no ids for a part of the nodes: a few new rows would overwrite the first ones.
    for source in sources:
        if source.of.endswith("nodes"):
            source.least_numbered = graph.count_nodes(*source.types) if source.of == "nodes" else math.inf
    return sources


def write_update(
    graph: "Graph", tables: Mapping[str, Any], kinds: Mapping[str, str] | None, options: Mapping[str, Any]
) -> int:
    """Gives the first version that has the update."""
    function = load_tables().pontis_update_tables
    words, kinds = column_options(kinds, [*option_words(options)])
    words += [f"--{name}=false" for name, value in options.items() if value is False]  # or as in the import
    sources = _sources(graph, tables, bool(options.get("clear_empty_cells")))
    with tempfile.TemporaryDirectory(prefix="pontis-", dir=options.get("temp_dir") or None) as folder:
        files, names = write_sources(sources, Path(folder), kinds, options)
        pairs = [(word if "=" in word else f"{word}=true")[2:].split("=", 1) for word in words + files]
        texts = [encode(text) for pair in pairs for text in pair]
        try:
            with graph._session as pointer:
                return int(call_out(function, pointer, [*texts, ffi.NULL]))
        except Error as error:
            raise type(error)(in_python(str(error), "graph_update", names)) from None
