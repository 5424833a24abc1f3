"""What link prediction may not learn or see, by the rules of graph_trainer --task link."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._items import Edges, Nodes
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


def _joined(*parts: EdgeKeys) -> EdgeKeys:
    return EdgeKeys(*map(np.concatenate, zip(*parts, strict=True)))


class LeakFilter:
    def __init__(self, graph: "Graph") -> None:
        self._graph = graph
        overlaps = Edges(graph, graph._session.ask("find_overlaps", 0).per_item("edges", np.int64))
        self._overlaps, self._overlap_keys = overlaps.handles, _keys(overlaps)
        names, reverse = graph.schema.edge_types, graph.schema.reverse
        self._with_reverse = np.flatnonzero([name in reverse for name in names])
        self._is_added = np.array(
            [name in reverse and name == f"rev_{reverse[name]}" for name in names], bool
        )

    def given_types(self) -> list[str]:
        """Without the reverses that the import added."""
        names = self._graph.schema.edge_types
        return [name for name, is_added in zip(names, self._is_added, strict=True) if not is_added]

    def held_out_types(self) -> list[str]:
        """The given ones that have valid or test edges."""
        length = self._graph.edge_pass_length
        return [name for name in self.given_types() if length(edge_types=name, edge_splits=["valid", "test"])]

    def examples(self, edges: Edges) -> Edges:
        """Without the train edges that would give a held-out one away."""
        return edges[~np.isin(edges.handles, self._overlaps)] if len(self._overlaps) else edges

    def hidden(self, examples: Edges, temporal: bool, are_labelled: bool) -> EdgeKeys:
        """What may carry no messages in a batch of these examples. A mirror of any type may have a label."""
        parts = [self._overlap_keys]
        if temporal:  # a cut-off hides the example and leaves the pair's past, but also what has no time
            parts.append(self._untimed(examples.targets.handles, examples.sources.handles))
            examples = examples[examples.times == NO_TIME]
        keys = _keys(examples)
        if are_labelled:
            keys = keys._replace(types=np.full_like(keys.types, ANY_TYPE))
        return _joined(self._with_any_reverse(keys), *parts)

    def hidden_for_pairs(self, pairs: EdgeKeys, temporal: bool) -> EdgeKeys:
        """The same for pairs that the graph may or may not have, whose type may be ANY_TYPE."""
        if not temporal:
            return _joined(self._with_any_reverse(pairs), self._overlap_keys)
        sources, targets, _ = pairs
        return _joined(self._untimed(sources, targets), self._untimed(targets, sources), self._overlap_keys)

    def _untimed(self, sources: NDArray[np.int64], targets: NDArray[np.int64]) -> EdgeKeys:
        graph, cutoffs = self._graph, np.full(len(sources), NO_TIME + 1)
        found = graph.find_edges(Nodes(graph, sources), Nodes(graph, targets), cutoffs=cutoffs).items
        return _keys(found[~self._is_added[found.type_numbers]])

    def _with_any_reverse(self, keys: EdgeKeys) -> EdgeKeys:
        """If the graph does not say which type is the reverse, any may be."""
        types = np.where(np.isin(keys.types, self._with_reverse), keys.types, np.uint32(ANY_TYPE))
        return keys._replace(types=types)
