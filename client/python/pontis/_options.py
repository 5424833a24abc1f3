"""Turns keyword arguments into a pontis_options. Their names are the C API's, and the library checks them.

The TypedDicts only tell type checkers and editors which query takes which.
"""

import operator
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ._conditions import bind, duration_text, value_text
from ._errors import InvalidError
from ._ids import integers
from ._items import Edges, Ids
from ._leaks import EdgeKeys
from ._native import ALL, Pointer, call, call_out, encode, lib

if TYPE_CHECKING:
    from ._graph import Graph

Names: TypeAlias = str | Sequence[str] | None
Fanout: TypeAlias = int | Literal["all"]
Fanouts: TypeAlias = str | Sequence[Fanout | Mapping[Any, Fanout]]


class Parameters(TypedDict, total=False):
    parameters: Mapping[str, Any] | None


class NodeCondition(Parameters, total=False):
    where: str | None


class EdgeCondition(Parameters, total=False):
    edge_where: str | None


class EdgeChoice(EdgeCondition, total=False):
    edge_types: Names
    edge_splits: Names
    after: int | str | date | np.datetime64 | None


class NodeChoice(NodeCondition, total=False):
    node_types: Names
    node_splits: Names


class MatchOptions(NodeCondition, EdgeCondition, total=False):
    pass


class Exclusion(EdgeChoice, NodeCondition, total=False):
    exclude: "Edges | tuple[Ids, Ids] | None"


class Cutoffs(TypedDict, total=False):
    cutoffs: ArrayLike | None
    window: int | str | timedelta | np.timedelta64 | None


class EdgeFilters(Exclusion, Cutoffs, total=False):
    pass


class Details(TypedDict, total=False):
    with_edges: bool
    with_types: bool
    with_weights: bool
    with_times: bool


class Draws(TypedDict, total=False):
    weighted: bool
    first_position: int


class SubgraphOptions(Exclusion, Details, total=False):
    pass


class NeighborOptions(EdgeFilters, Details, total=False):
    order: Literal["stored", "weight", "recent", "id"] | None


class SampleNeighborOptions(EdgeFilters, Details, Draws, total=False):
    replace: bool


class SampleNodeOptions(NodeChoice, Draws, total=False):
    by_degree: bool


class SampleEdgeOptions(EdgeChoice, Draws, total=False):
    pass


class NegativeOptions(SampleNodeOptions, EdgeChoice, total=False):
    strict: bool


class WalkOptions(Exclusion, Draws, total=False):
    metapath: Sequence[str | Sequence[str]] | None
    p: float
    q: float
    restart: float


class Share(TypedDict, total=False):
    shuffle: bool
    worker: int
    workers: int


class NodePassOptions(NodeChoice, Share, total=False):
    pass


class EdgePassOptions(EdgeChoice, Share, total=False):
    pass


class HopOptions(SubgraphOptions, total=False):
    weighted: bool
    replace: bool
    order: Literal["stored", "weight", "recent"] | None
    coefficients: Literal["none", "mean", "gcn"] | None
    layerwise: bool
    expand_once: bool


class SampleOptions(HopOptions, Cutoffs, total=False):
    seeds_inclusive: bool


class LoaderOptions(HopOptions, NodePassOptions, total=False):
    neighbor_where: str | None
    batch_size: int
    epochs: int
    prefetch: int
    first_batch: int


def unsigned(value: int, what: str) -> int:
    number = operator.index(value)
    if not 0 <= number <= ALL:
        raise InvalidError(f"{what} must be from 0 to 2**64 - 1, and is {number}")
    return number


def seed_or_random(seed: int | None) -> int:
    return secrets.randbits(64) if seed is None else unsigned(seed, "seed")


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def joined(names: str | Iterable[str], separator: str) -> str:
    return separator.join(re.sub(r"[,+|\\ ]", r"\\\g<0>", name) for name in listed(names))


def fanouts_text(fanouts: Fanouts) -> bytes:
    def count(fanout: Fanout) -> str:
        return "all" if fanout == -1 else str(fanout)  # as PyG and DGL write it

    def hop(entry: Fanout | Mapping[Any, Fanout]) -> str:
        if not isinstance(entry, Mapping):
            return count(entry)
        return "+".join(f"{joined(types, '|')}:{count(fanout)}" for types, fanout in entry.items()) or "0"

    return encode(fanouts if isinstance(fanouts, str) else ",".join(map(hop, fanouts)))


def _exclude(graph: "Graph", options: Pointer, edges: "Edges | tuple[Ids, Ids] | EdgeKeys") -> None:
    types: ArrayLike | None = None
    if isinstance(edges, EdgeKeys):
        sources, targets, types = edges
    elif isinstance(edges, Edges):
        edges = graph.edges(edges)
        sources, targets = graph._pairs(edges.sources, edges.targets)
        types = np.ascontiguousarray(edges.type_numbers)
    else:
        sources, targets = graph._pairs(*edges)
    call(lib.pontis_options_exclude_edges, options, sources, targets, types, len(sources))


def _set(graph: "Graph", options: Pointer, name: str, value: Any) -> None:
    if name == "exclude":
        _exclude(graph, options, value)
    elif name == "cutoffs":
        times = integers(value, "cutoffs")
        call(lib.pontis_options_set_cutoffs, options, times, len(times))
    elif name == "parameters":
        bind(options, value)
    else:
        if name == "after":
            value = value_text(value)
        elif name == "window":
            value = duration_text(value)
        elif name == "metapath":
            value = ",".join(joined(step, "|") for step in listed(value))
        elif name in ("node_types", "node_splits", "edge_types", "edge_splits", "features"):
            value = joined(value, ",")
        call(lib.pontis_options_set, options, encode(name), encode(value))


@contextmanager
def native_options(graph: "Graph", values: Mapping[str, Any]) -> Iterator[Pointer]:
    options = call_out(lib.pontis_options_new)
    try:
        for name, value in values.items():
            if value is not None:
                _set(graph, options, name, value)
        yield options
    finally:
        lib.pontis_options_free(options)
