"""The columns and labels of edges as tensors: of those that carry messages, and of those to predict."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError, MissingValueError, NotFoundError
from .._graph import Graph
from .._items import Edges
from .._leaks import NO_TIME
from .._native import SPLITS
from .._options import Names, listed
from .._schema import Feature, Schema
from ._columns import NO_INTEGER, fetch, require_tensor

EDGES_AT_ONCE = 1 << 20
LABELS_TO_INSPECT = 4096
NO = ("0", "-1", "false", "f", "no", "n", "neg", "negative")


def edge_columns(schema: Schema, names: Names, types: Collection[str]) -> list[Feature]:
    """One column for each name that any of these edge types has."""
    chosen = []
    for name in listed(names or ()):
        own = [column for column in schema.columns(name, "edge") if column.type in types]
        if len({column.classes for column in own}) > 1:
            raise InvalidError(
                f'the edge types differ in the classes of "{name}": use HeteroData, and one type'
            )
        chosen += [require_tensor(column) for column in own[:1]]
    return chosen


def example_columns(schema: Schema, names: Names, types: Collection[str]) -> list[Feature]:
    """Likewise, but they must have each."""
    chosen = edge_columns(schema, names, types)
    if lacking := set(listed(names or ())) - {column.name for column in chosen}:
        raise NotFoundError(f'the edges to predict ({", ".join(types)}) have no "{min(lacking)}"')
    return chosen


def known_labels(edges: Edges, cutoffs: NDArray[Any] | None) -> NDArray[np.bool_]:
    """Whose labels may be inputs: with a cut-off for each the earlier edges', or else the train edges'."""
    is_train: NDArray[np.bool_] = edges._split_numbers == SPLITS.index("train")
    return is_train if cutoffs is None else np.where(edges.times == NO_TIME, is_train, edges.times < cutoffs)


def _labels(graph: Graph, column: Feature, edges: Edges, known: NDArray[Any], fill: float | None) -> Any:
    """A class that is not known is -1 whatever `fill` is, which might pass for a class."""
    none = {"category": -1, "int64": NO_INTEGER}.get(column.kind, np.nan if fill is None else fill)
    labels = fetch(graph, column, edges, none)
    labels[~known] = none
    return labels


def read_columns(
    graph: Graph,
    columns: Sequence[Feature],
    edges: Edges,
    attribute: str,
    fill: float | None,
    known: dict[str, NDArray[Any]],
) -> dict[str, NDArray[Any]]:
    """The dense ones are side by side in `attribute`. `known` has a mask for each that is a label."""
    try:
        got = {
            c.name: _labels(graph, c, edges, known[c.name], fill)
            if c.name in known
            else fetch(graph, c, edges, fill)
            for c in columns
        }
    except MissingValueError as error:
        raise MissingValueError(f"{error}: give a value with fill=", error.positions) from None
    arrays = {f"{attribute}_{c.name}": got[c.name] for c in columns if c.kind != "dense"}
    if dense := [got[c.name] for c in columns if c.kind == "dense"]:
        arrays[attribute] = dense[0] if len(dense) == 1 else np.hstack(dense)
    return arrays


def with_label(graph: Graph, name: str, selection: dict[str, Any], among: NDArray[Any] | None) -> Any:
    """The handles of the edges that have the column: of those `among`, or else of all that are selected."""
    parts = [np.empty(0, np.int64)]
    for first in range(
        0, graph.edge_pass_length(**selection) if among is None else len(among), EDGES_AT_ONCE
    ):
        if among is None:
            edges = graph.pass_edges(first, EDGES_AT_ONCE, shuffle=False, **selection)
        else:
            edges = graph.edges(among[first : first + EDGES_AT_ONCE])
        parts.append(edges.handles[~graph.values(name, edges).missing])
    return np.concatenate(parts)


def _is_yes_or_no(graph: Graph, label: Feature) -> bool:
    """Labels of more than two values, such as ratings, describe links."""
    if label.classes or label.width != 1:
        return len(label.classes) <= 2 and any(name.lower() in NO for name in label.classes)
    values = graph.values(label.name, graph.pass_edges(0, LABELS_TO_INSPECT, edge_types=label.type))
    seen = set(values.flat[~np.isnan(values.flat)].tolist())
    return seen <= {1, 0, -1} and bool(seen - {1})


def require_links(graph: Graph, types: Collection[str]) -> None:
    """By the rule of graph_trainer --task link."""
    for label in graph.schema.features:
        if label.of == "edge" and label.label_kind and label.type in types and _is_yes_or_no(graph, label):
            raise InvalidError(
                f'the "{label.type}" edges have a yes-or-no label, and every one would be learned as a link: '
                'pass edge_label="label" to predict it, or labels=False if all are links'
            )
