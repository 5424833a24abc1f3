"""Negatives as PyG's neg_sampling draws them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_geometric.sampler import NegativeSampling

from .._errors import InvalidError
from .._graph import Graph
from ._numbers import NodeNumbers, as_array

REDRAWS = 8


class RandomNodes:
    """Draws nodes of one type, uniformly or by a weight for each node number."""

    def __init__(self, graph: Graph, type: str | None, weights: Any, what: str) -> None:
        self._graph, self._type, self._cumulative = graph, type, None
        if weights is not None:
            numbers, weights = NodeNumbers(graph, type, what, "leave it out"), as_array(weights)
            if weights.shape != (numbers.count,) or not (weights >= 0).all() or not weights.any():
                raise InvalidError(f"{what} must be {numbers.count} numbers, none negative and not all 0")
            self._handles, self._cumulative = numbers.select(None)[0], np.cumsum(weights, dtype=np.float64)

    def draw(self, count: int, seed: int) -> NDArray[np.int64]:
        if self._cumulative is None:
            return self._graph.sample_nodes(count, seed=seed, node_types=self._type).handles
        at = np.random.default_rng(seed).random(count) * self._cumulative[-1]
        drawn: NDArray[np.int64] = self._handles[self._cumulative.searchsorted(at, "right")]
        return drawn


class RandomPairs:
    """Two random ends, or a true source with a random target."""

    def __init__(
        self, graph: Graph, how: Any, source_type: str | None, target_type: str | None, keep_sources: bool
    ) -> None:
        how = NegativeSampling.cast(how)
        self.amount: float = how.amount
        self.triplets: bool = how.is_triplet()
        self._keep_sources = keep_sources or self.triplets
        self._sources = RandomNodes(graph, source_type, how.src_weight, "src_weight")
        self._targets = RandomNodes(graph, target_type, how.dst_weight, "dst_weight")

    def draw(
        self, sources: NDArray[Any], is_edge: Callable[[NDArray[Any]], NDArray[Any]], key: Callable[..., int]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each negative: the example that it goes with, and in two rows its ends."""
        origins = np.resize(np.arange(len(sources)), int(np.ceil(len(sources) * self.amount)))
        ends, wrong = np.stack([sources[origins]] * 2), np.arange(len(origins))
        # The count is fixed, so in an almost full graph a few stay edges, as any number may in PyG.
        for attempt in range(REDRAWS):
            if not len(wrong):
                break
            if not self._keep_sources:
                ends[0, wrong] = self._sources.draw(len(wrong), key("sources", attempt))
            ends[1, wrong] = self._targets.draw(len(wrong), key("targets", attempt))
            wrong = wrong[is_edge(ends[:, wrong]) | (ends[0, wrong] == ends[1, wrong])]
        return origins, ends
