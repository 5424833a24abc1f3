"""Which columns a batch has, and their tensors."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError, MissingValueError
from .._graph import Graph
from .._items import Edges, Nodes
from .._options import listed
from .._results import as_matrix, require_present
from .._schema import Feature, Schema

NO_INTEGER = -(2**63)
MASK = re.compile(r"(.*_|(train|val|valid|test)[- ]?)?mask", re.IGNORECASE)
# A batch has other uses for these names.
TAKEN = re.compile(r"x|y|batch|batch_size|handle|n_id|input_id|node_type|num_\w*(nodes|edges)|edge_\w+")


def _is_multihot(column: Feature) -> bool:
    return column.kind == "categories" or column.label_kind == "set"


def require_tensor(column: Feature) -> Feature:
    if not column.width and not _is_multihot(column):
        advice = f": import it with --column {column.name}:category" * (column.kind == "bytes")
        raise InvalidError(f'"{column.name}" holds {column.kind}, which make no tensor{advice}')
    return column


def fetch(graph: Graph, column: Feature, owners: Nodes | Edges, fill: float | None) -> NDArray[Any]:
    """A row for each owner: class numbers as int64, and a list of them as a multi-hot vector."""
    values = graph.values(column.name, owners)
    if not _is_multihot(column):
        is_absent = fill is not None and column.kind != "dense" and not float(fill).is_integer()
        none = -1 if column.kind == "category" else NO_INTEGER
        matrix = as_matrix(values, [column], owners, none if is_absent else fill)
        return matrix.astype(np.int64, copy=False) if column.kind == "category" else matrix
    if fill is None:
        require_present(values, owners)
    matrix = np.zeros((len(owners), len(column.classes)), np.float32)
    matrix[np.repeat(np.arange(len(owners)), np.diff(values.offsets)), values.flat] = 1
    matrix[values.missing] = fill
    return matrix


def _flat(column: Feature, rows: NDArray[Any]) -> NDArray[Any]:
    return rows.reshape(-1) if column.width == 1 else rows


def _as_floats(name: str, integers: NDArray[Any], fill: float | None) -> NDArray[Any]:
    floats, missing = integers.astype(np.float32), integers == NO_INTEGER
    with np.errstate(invalid="ignore"):  # the largest integers round to beyond int64
        is_rounded = (floats.astype(np.int64) != integers).any()
    if is_rounded:
        warnings.warn(
            f'x has "{name}" as float32, which rounds it. The batch has it exactly under its own name. '
            "If it is no quantity, leave it out of x with features=[...]",
            stacklevel=1,
        )
    if fill is not None:
        floats[missing] = fill
    return floats[:, None]


@dataclass
class NodeColumns:
    """Those of one node store. An int64 column may be both in `x` and `apart`."""

    x: list[Feature] = field(default_factory=list)
    apart: list[Feature] = field(default_factory=list)
    masks: list[Feature] = field(default_factory=list)
    times: list[Feature] = field(default_factory=list)

    def read(self, graph: Graph, nodes: Nodes, fill: float | None) -> dict[str, NDArray[Any]]:
        wanted = {column.name: column for column in self.x + self.apart}
        try:
            got = {name: fetch(graph, column, nodes, fill) for name, column in wanted.items()}
        except MissingValueError as error:
            advice = "give a value with fill=, or choose the columns with features="
            raise MissingValueError(f"{error}: {advice}", error.positions) from None
        arrays = {column.name: _flat(column, got[column.name]) for column in self.apart}
        for column in self.masks:
            arrays[column.name] = _flat(column, fetch(graph, column, nodes, 0) != 0)
        for column in self.times:
            arrays[column.name] = _flat(column, fetch(graph, column, nodes, np.nan))
        parts = [got[c.name] if c.kind == "dense" else _as_floats(c.name, got[c.name], fill) for c in self.x]
        if parts:
            arrays["x"] = parts[0] if len(parts) == 1 else np.hstack(parts)
        return arrays


def _by_default(columns: list[Feature], as_pyg: bool, only_x: bool) -> NodeColumns:
    chosen = NodeColumns()
    for column in columns:
        if MASK.fullmatch(column.name):
            chosen.masks.append(column)
            continue
        if (column.name, column.kind) == ("time", "int64"):
            chosen.times += [column] if as_pyg else []
            continue
        is_input = column.name == "x" or not only_x
        if is_input:
            chosen.x.append(column)
        if (column.kind == "int64" or (as_pyg and column.name != "x")) and not TAKEN.fullmatch(column.name):
            chosen.apart.append(column)
    return chosen


def _by_name(columns: list[Feature]) -> NodeColumns:
    columns = [*map(require_tensor, columns)]
    return NodeColumns([c for c in columns if c.kind == "dense"], [c for c in columns if c.kind != "dense"])


def shared_by_types(columns: list[Feature]) -> list[Feature]:
    """One column of each name, for a Data that has all node types."""
    shared = {column.name: column for column in columns}
    for column in columns:
        if (column.width, column.classes) != (shared[column.name].width, shared[column.name].classes):
            raise InvalidError(
                f'the node types differ in the width or classes of "{column.name}", so they need HeteroData'
            )
    return list(shared.values())


def choose_columns(schema: Schema, features: Any, hetero: bool, as_pyg: bool) -> list[NodeColumns]:
    """For each node store. `as_pyg` gives each column by its name too, and adds none to a column x."""
    if features is None:
        numeric = [f for f in schema.features if f.of == "node" and f.kind in ("dense", "int64")]
        chosen = [f for f in numeric if not f.label_kind]
    elif isinstance(features, Mapping):
        chosen = [schema.feature(name, type) for type, names in features.items() for name in listed(names)]
    else:
        chosen = [column for name in listed(features) for column in schema.columns(name)]
    by_type = [[column for column in chosen if column.type == type] for type in schema.node_types]
    only_x = as_pyg and any(column.name == "x" for column in chosen)
    return [
        _by_default(columns, as_pyg, only_x) if features is None else _by_name(columns)
        for columns in (by_type if hetero else [shared_by_types(chosen)])
    ]


def own_numbers(names: Sequence[str]) -> NDArray[np.int64] | None:
    """Those of classes or types whose names are all integers."""
    is_numbered = names and all(re.fullmatch(r"-?\d{1,18}", name) for name in names)
    return np.array([*map(int, names)], np.int64) if is_numbered else None


class Labels:
    """`y` as PyG's data sets have it: a row for every node, and classes by their own numbers."""

    def __init__(self, column: Feature) -> None:
        self._column = column
        self._numbers = own_numbers([*column.classes, "-1"]) if column.kind == "category" else None

    def read(self, graph: Graph, owners: Nodes | Edges) -> NDArray[Any]:
        """An unknown class is -1, and any other unknown label NaN."""
        labels = fetch(graph, self._column, owners, np.nan)
        if self._numbers is not None:
            return self._numbers.take(labels)
        return _flat(self._column, labels)
