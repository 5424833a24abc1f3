"""Batches around seed nodes."""

from typing import Any, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError
from .._graph import Graph
from .._ids import integers
from .._items import Ids, Nodes
from .._native import NODES
from .._options import Fanouts, Names, listed
from ._columns import fetch
from ._epochs import WAY_OUT, EpochLoader, Options, needs_cutoffs, require_edge_times
from ._keywords import for_examples, translate, translate_temporal
from ._numbers import NodeNumbers, as_array

NEVER = 2**63 - 1


def _type_and_index(type: Names, input_nodes: Any) -> tuple[Names, Any]:
    if isinstance(input_nodes, str):
        input_nodes = input_nodes, None
    if not isinstance(input_nodes, tuple | list) or not isinstance(next(iter(input_nodes), None), str):
        return type, input_nodes
    if type is not None or len(input_nodes) != 2:
        raise InvalidError(
            "input_nodes is a mask, an index, a type or (type, mask or index); ids go in nodes"
        )
    return input_nodes[0], input_nodes[1]


class NodeLoader(EpochLoader):
    """Like PyG's NeighborLoader. The seeds are the nodes of `split` and `type`, `nodes` or `input_nodes`.

    They are the first `batch_size` rows of a batch, and `y` has their labels. With `temporal`, a seed sees
    only edges from before its own "time", and its own edges of that time. That is the default where the
    nodes are split by time. `where` keeps only the seeds that meet it, and `neighbor_where` the neighbours.
    """

    def __init__(
        self,
        graph: Graph,
        fanouts: Fanouts | None = None,
        *,
        split: Names = None,
        type: Names = None,
        where: str | None = None,
        nodes: "Ids | None" = None,
        input_nodes: Any = None,
        input_time: Any = None,
        labels: bool = True,
        **options: Unpack[Options],
    ) -> None:
        graph = graph._snapshot
        chosen = translate(graph.schema, options)
        self._chosen: NDArray[Any] | None = None
        if nodes is not None:
            if split is not None or type is not None or input_nodes is not None:
                raise InvalidError("choose the seeds by split, type and input_nodes, or by nodes, not both")
            self._chosen = graph.nodes(nodes).handles.copy()
            self._input_ids = np.arange(len(self._chosen))
        # PyG goes through all nodes by number, and scripts join the outputs in that order.
        elif input_nodes is not None or (self._AS_PYG and split is None):
            if split is not None:
                raise InvalidError("choose the seeds by split or by input_nodes, not both")
            named, index = _type_and_index(type, input_nodes)
            if not isinstance(named, str | None):
                raise InvalidError("input_nodes are of one type")
            if named and type is None:
                chosen.setdefault("hetero", True)
            way_out = "build the graph with such ids, or choose the seeds with split= or nodes=[ids]"
            self._chosen, self._input_ids = NodeNumbers(graph, named, "input_nodes", way_out).select(index)
            type = named
        condition = for_examples(chosen, "where", where)
        self._selection: dict[str, Any] = {"node_splits": split, "node_types": type, **condition}
        total = graph.node_pass_length(**self._selection) if self._chosen is None else len(self._chosen)
        self._times = None if input_time is None else integers(as_array(input_time), "input_time")
        temporal = chosen.pop("temporal", None if input_time is None else True)
        if self._times is not None and (self._chosen is None or len(self._times) != total or not temporal):
            raise InvalidError(
                "input_time needs input_nodes, an entry for each of them, and temporal left on"
            )
        if condition and self._chosen is not None:
            kept = graph.matches(graph.nodes(handles=self._chosen), **condition)
            self._chosen, self._input_ids, total = self._chosen[kept], self._input_ids[kept], int(kept.sum())
            self._times = None if self._times is None else self._times[kept]
        if condition and not total:
            raise InvalidError("no seed meets where")
        later: dict[str, Any] = {
            name: chosen.pop(name) for name in ("disjoint", "temporal_strategy") if name in chosen
        }
        super().__init__(graph, fanouts, total, chosen, labels)
        self.temporal = (
            needs_cutoffs(graph, NODES, type, self._fanouts, **self._sampling)
            if temporal is None
            else temporal
        )
        self._sampling |= later
        translate_temporal(self._sampling, self.temporal)
        if self.temporal:
            require_edge_times(graph)
        if temporal and self._times is None:
            graph.schema.columns("time")
        if self._chosen is None:
            allowed = graph.schema.node_types if type is None else listed(type)
            self._seed_types = [
                t for t in allowed if graph.node_pass_length(node_splits=split, node_types=t, **condition)
            ]
        else:
            numbers = np.unique(graph.nodes(handles=self._chosen).type_numbers)
            self._seed_types = [graph.schema.node_types[number] for number in numbers]
        self._labels = {
            feature.type: feature
            for feature in graph.schema.features
            if labels and feature.of == "node" and feature.label_kind and feature.type in self._seed_types
        }
        if not self._converter.hetero and len({(f.classes, f.width) for f in self._labels.values()}) > 1:
            raise InvalidError("the seeds' types differ in their labels, so they need HeteroData")
        has_train = split is None or "train" in listed(split)
        if self._chosen is not None:  # a few early nodes may rightly see nothing
            has_train = (
                nodes is None and 0 < graph.node_pass_length(node_splits="train", node_types=type) <= total
            )
        if self.temporal and has_train and not condition:
            self._require_visible_edges()

    def _seeds(self, epoch: int, step: int) -> tuple[Nodes, NDArray[Any] | None]:
        """With their positions, if the caller gave them."""
        if self._chosen is not None:
            positions = self._positions(epoch, step)
            return self.graph.nodes(handles=self._chosen[positions]), positions
        rows, key = self._share.batch(step), self._key("order", epoch)
        return self.graph.pass_nodes(rows.start, len(rows), seed=key, **self._selection, **self._pass), None

    def _cutoffs(self, seeds: Nodes) -> Any:
        """A seed without a time sees every edge, unless it is an example or has a window."""
        times = self.graph.features("time", seeds, fill=NEVER)
        if (self._labels or "window" in self._sampling) and len(untimed := seeds[times == NEVER]):
            raise InvalidError(f"the seed {untimed[:1].tolist()[0]!r} has no time: give it one, {WAY_OUT}")
        return times

    def _make(self, epoch: int, step: int, temporal: bool) -> Any:
        graph, (seeds, positions), cutoffs = self.graph, self._seeds(epoch, step), None
        if temporal:
            cutoffs = self._cutoffs(seeds) if self._times is None else self._times[positions]
        key = self._key("sample", epoch, self._share.rank, step)
        blocks = self._sample(seeds, key, cutoffs=cutoffs, seeds_inclusive=temporal)
        batch = self._converter.convert(blocks, cutoffs)
        if self._converter.hetero:
            types, number = batch.types[: len(seeds)], graph.schema.node_types.index
            stores = [(batch.data[t], types == number(t), self._labels.get(t)) for t in self._seed_types]
        else:
            stores = [(batch.data, np.ones(len(seeds), bool), next(iter(self._labels.values()), None))]
        for store, own, label in stores:
            store.batch_size = int(own.sum())
            if label and not self._AS_PYG:
                store.y = torch.from_numpy(fetch(graph, label, seeds[own], None))
            if positions is not None:
                store.input_id = torch.from_numpy(self._input_ids[positions[own]])
            if cutoffs is not None:
                store.seed_time = torch.from_numpy(cutoffs[own])
        return batch.data
