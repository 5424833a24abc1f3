"""What link prediction may not learn or see, by the rules of graph_trainer --task link."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._items import Edges
from ._native import ANY_TYPE

if TYPE_CHECKING:
    from ._graph import Graph

NO_TIME = -(2**63)


class EdgeKeys(NamedTuple):
    """A value for the option `exclude`: contiguous arrays of handles and type numbers."""

    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    types: NDArray[np.uint32]


def _keys(edges: Edges) -> EdgeKeys:
    return EdgeKeys(edges.sources.handles, edges.targets.handles, edges.type_numbers.astype(np.uint32))


class LeakFilter:
    def __init__(self, graph: "Graph") -> None:
        self._graph = graph
        overlaps = Edges(graph, graph._session.ask("find_overlaps", 0).per_item("edges", np.int64))
        self._overlaps, self._overlap_keys = overlaps.handles, _keys(overlaps)
        names, reverse = graph.schema.edge_types, graph.schema.reverse
        self._has_reverse = np.array([name in reverse for name in names], bool)
        self._is_added = np.array(
            [name in reverse and name == f"rev_{reverse[name]}" for name in names], bool
        )

    def held_out_types(self) -> list[str]:
        """Those that have valid or test edges, without the reverses that the import added."""
        length, names = self._graph.edge_pass_length, self._graph.schema.edge_types
        given = [name for name, is_added in zip(names, self._is_added, strict=True) if not is_added]
        return [name for name in given if length(edge_types=name, edge_splits=["valid", "test"])]

    def examples(self, edges: Edges) -> Edges:
        """Without the train edges that would give a held-out one away."""
        return edges[~np.isin(edges.handles, self._overlaps)] if len(self._overlaps) else edges

    def hidden(self, examples: Edges, temporal: bool) -> EdgeKeys:
        """What may carry no messages in a batch of these examples."""
        parts = [self._overlap_keys]
        if temporal:  # a cut-off hides the example and leaves the pair's past, but also what has no time
            cutoffs = np.full(len(examples), NO_TIME + 1)
            untimed = self._graph.find_edges(examples.targets, examples.sources, cutoffs=cutoffs).items
            parts.append(_keys(untimed[~self._is_added[untimed.type_numbers]]))
            examples = examples[examples.times == NO_TIME]
        own = _keys(examples)
        own.types[~self._has_reverse[own.types]] = ANY_TYPE  # any other type may be the reverse
        return EdgeKeys(*map(np.concatenate, zip(own, *parts, strict=True)))
