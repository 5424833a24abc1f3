"""Updates from the tables that build() takes, by way of libpontis_tables."""

import functools
import re
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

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


def _has_numbered_nodes(graph: "Graph", types: tuple[str, ...]) -> bool:
    """Whether the ids of all nodes, or of those of one type, are 0, 1, 2 and on."""
    numbers, schema = np.arange(graph.count_nodes(*types)), graph.schema
    if schema.typed_ids:
        return bool(graph.has_nodes({(types or schema.node_types)[0]: numbers}).all())
    if not graph.has_nodes(numbers).all():
        return False
    return not types or bool((graph.nodes(numbers).types == types[0]).all())


def _may_number(graph: "Graph", source: Source, rows: int) -> bool:
    """Row numbers are no ids for a part of the nodes: a few new rows would overwrite the first ones."""
    is_whole = source.of == "nodes" and rows >= graph.count_nodes(*source.types)
    return is_whole and _has_numbered_nodes(graph, source.types)


def _sources(graph: "Graph", tables: Mapping[str, Any], clears: bool) -> list[Source]:
    plain = {}
    for name, given in tables.items():
        types = graph.schema.node_types if name.endswith("nodes") else graph.schema.edge_types
        convert = functools.partial(_as_table, name=name, clears=clears and name == "nodes")
        by_type = isinstance(given, dict) and all(isinstance(key, tuple) or key in types for key in given)
        plain[name] = {key: convert(table) for key, table in given.items()} if by_type else convert(given)
    sources = find_sources(plain["nodes"], plain["edges"])
    sources += find_sources(plain["remove_nodes"], plain["remove_edges"], "remove_")
    for source in sources:
        source.may_number = functools.partial(_may_number, graph, source)
        ends = {(end,) for end in source.types[::2]} if len(source.types) == 3 else {()}
        if (
            source.is_matrix
            and source.of == "edges"
            and not all(_has_numbered_nodes(graph, end) for end in ends)
        ):
            raise InvalidError(
                f"{source.name}: a matrix numbers the nodes, and the graph's ids are not 0, 1, 2 and on: "
                'give a table with the columns "src" and "dst"'
            )
    return sources


def _warn_of_ignored_keys(sources: list[Source], kinds: Mapping[str, str], words: list[str]) -> None:
    """The library has no log in which to say it."""
    used = [name for word in words if word.startswith("--remove_by=") for name in re.split("[=,]", word)]
    for source in (each for each in sources if each.of == "remove_edges"):
        roles = {kinds.get(name.lower(), name.lower()) for name in source.columns}
        for role in sorted(roles & {"time", "split"} - {*used}):
            warnings.warn(
                f"{source.name}: its column {role} is ignored, so a row removes its pair's edges of every "
                f'{role}; to remove only those that match, add remove_by="{role}"',
                stacklevel=4,
            )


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
        _warn_of_ignored_keys(sources, kinds, words)
        pairs = [(word if "=" in word else f"{word}=true")[2:].split("=", 1) for word in words + files]
        texts = [encode(text) for pair in pairs for text in pair]
        try:
            with graph._session as pointer:
                return int(call_out(function, pointer, [*texts, ffi.NULL]))
        except Error as error:
            raise type(error)(in_python(str(error), "graph_update", names)) from None
