"""PyG's num_neighbors, which counts for each relation, where the library counts for each edge type.

The two differ if a type has several relations, as "to" has in many of PyG's data sets. A hop then asks for
all edges of that type and draws among them here, so the hops go one at a time.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError
from .._graph import Graph
from .._results import Blocks, Hop
from ._relations import Relation

ALL = -1


def _ranks(groups: NDArray[Any], priorities: NDArray[Any]) -> NDArray[Any]:
    """How many of its group have a lower priority than each."""
    order, ranks = np.lexsort((priorities, groups)), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


def _priorities(hop: Hop, random: np.random.Generator, options: Mapping[str, Any]) -> Any:
    """The lowest are taken."""
    if options.get("order"):  # a row comes in that order
        return np.arange(len(hop.neighbors))
    draws = random.exponential(size=len(hop.neighbors))
    return draws / hop.weights if options.get("weighted") and hop.weights is not None else draws


class RelationSampler:
    def __init__(self, graph: Graph, counts: Mapping[Relation, list[int]]) -> None:
        """`counts` has an entry for each hop, by stored relation."""
        self._graph, self._counts = graph, counts
        self.fanouts: list[dict[str, int]] = [{} for _ in next(iter(counts.values()))]
        self.is_needed = False
        """If not, the library's sample with `fanouts` is the same."""
        for name in dict.fromkeys(relation[1] for relation in counts):
            own = [relation for relation in counts if relation[1] == name]
            for hop, fanouts in enumerate(self.fanouts):
                count, *others = {counts[relation][hop] for relation in own}
                fits = not others and (
                    count in (0, ALL) or len({relation[0] for relation in own}) == len(own)
                )
                fanouts[name] = count if fits else ALL
                self.is_needed |= not fits

    def _kept(self, part: Blocks, number: int, priorities: NDArray[Any]) -> NDArray[Any]:
        """The positions of the edges that stay."""
        schema, (hop,), types = self._graph.schema, part.hops, part.nodes.type_numbers
        nodes, edges, sources = schema.node_types, schema.edge_types, hop.sources
        limits = np.full((len(nodes), len(edges), len(nodes)), ALL)
        for (source, name, target), counts in self._counts.items():
            limits[nodes.index(source), edges.index(name), nodes.index(target)] = counts[number]
        triples: Any = types[sources], hop.type_numbers, types[hop.neighbors]
        relations = np.ravel_multi_index(triples, limits.shape)
        limit = limits.take(relations)
        groups = sources * limits.size + relations
        return np.flatnonzero((limit == ALL) | ((_ranks(groups, priorities) < limit) & (priorities < np.inf)))

    def sample(
        self, seeds: Any, seed: int, cutoffs: Any = None, seeds_inclusive: bool = False, **options: Any
    ) -> Blocks:
        """As Graph.sample() with expand_once."""
        if options.get("replace"):
            raise InvalidError("replace=True needs a name of its own for each triple in num_neighbors")
        graph, random, total = self._graph, np.random.default_rng(seed), self._graph.node_limit
        options["with_weights"] |= bool(options.get("weighted")) and graph.schema.edge_weights
        # A key is a handle, and with cut-offs also the seed whose copy of the node it is.
        keys, first, hops = graph.nodes(seeds).handles, 0, []
        keys = keys if cutoffs is None else keys + np.arange(len(keys)) * total
        for number, fanouts in enumerate(self.fanouts):
            owners, handles = np.divmod(keys[first:], total)
            if cutoffs is not None:
                options |= {"cutoffs": cutoffs[owners], "seeds_inclusive": seeds_inclusive and not number}
            part = graph.sample(
                graph.nodes(handles=handles), [fanouts], seed=int(random.integers(2**63)), **options
            )
            (hop,) = part.hops
            with np.errstate(divide="ignore"):  # an edge of weight 0 is never drawn
                kept = self._kept(part, number, _priorities(hop, random, options))
            rows = hop.sources[kept]
            reached = owners[rows] * total + part.nodes.handles[hop.neighbors[kept]]
            offsets = (rows + first).searchsorted(np.arange(len(keys) + 1))
            first, keys = len(keys), np.concatenate([keys, np.setdiff1d(reached, keys)])
            order = keys.argsort(kind="stable")
            neighbors = order[keys.searchsorted(reached, sorter=order)].astype(np.int32)
            details: list[Any] = [hop.edges, hop.type_numbers, hop.weights, hop.times, None, None]
            hops.append(Hop(offsets, neighbors, *(None if each is None else each[kept] for each in details)))
        node_seeds = None if cutoffs is None else (keys // total).astype(np.int32)
        return Blocks(graph.nodes(handles=keys % total), tuple(hops), node_seeds)
