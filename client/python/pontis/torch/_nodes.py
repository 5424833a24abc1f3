"""Batches around seed nodes."""

from typing import Any, Unpack

import numpy as np
import torch

from .._errors import InvalidError
from .._graph import Graph
from .._items import Ids, Nodes
from .._native import NODES
from .._options import Fanouts, Names, listed
from ._convert import fetch
from ._epochs import WAY_OUT, EpochLoader, Options, needs_cutoffs

NEVER = 2**63 - 1


class NodeLoader(EpochLoader):
    """Like PyG's NeighborLoader. The seeds are the nodes of `split` and `type`, or else `nodes`.

    They are the first `batch_size` rows of a batch, and `y` has their labels. With `temporal`, a seed sees
    only edges from before its own "time", and its own edges of that time. That is the default where the
    nodes are split by time.
    """

    def __init__(
        self,
        graph: Graph,
        fanouts: Fanouts,
        *,
        split: Names = None,
        type: Names = None,
        nodes: "Ids | None" = None,
        labels: bool = True,
        temporal: bool | None = None,
        **options: Unpack[Options],
    ) -> None:
        if nodes is not None and (split is not None or type is not None):
            raise InvalidError("choose the seeds by split and type, or by nodes, not both")
        self._chosen = None if nodes is None else graph.nodes(nodes).handles.copy()
        self._order: tuple[int, Any] = (-1, None)
        self._selection: dict[str, Any] = {"node_splits": split, "node_types": type}
        total = graph.node_pass_length(**self._selection) if self._chosen is None else len(self._chosen)
        super().__init__(graph, fanouts, total, options)
        self.temporal = (
            needs_cutoffs(graph, NODES, type, fanouts, **self._sampling) if temporal is None else temporal
        )
        if temporal:
            graph.schema.columns("time")
        if self._chosen is None:
            allowed = graph.schema.node_types if type is None else listed(type)
            self._seed_types = [t for t in allowed if graph.node_pass_length(node_splits=split, node_types=t)]
        else:
            self._seed_types = sorted(set(graph.nodes(handles=self._chosen).types))
        self._labels = {
            feature.type: feature
            for feature in graph.schema.features
            if labels and feature.of == "node" and feature.label_kind and feature.type in self._seed_types
        }
        if not self._converter.hetero and len({(f.classes, f.width) for f in self._labels.values()}) > 1:
            raise InvalidError("the seeds' types differ in their labels, so they need HeteroData")
        if self.temporal and nodes is None and (split is None or "train" in listed(split)):
            self._require_visible_edges()

    def _seeds(self, epoch: int, step: int) -> Nodes:
        rows, share, key = self._share.batch(step), self._share, self._key("order", epoch)
        if self._chosen is None:
            return self.graph.pass_nodes(rows.start, len(rows), seed=key, **self._selection, **self._pass)
        made_for, order = self._order
        if made_for != key:
            order = (
                np.random.default_rng(key).permutation(self._chosen)
                if self._pass["shuffle"]
                else self._chosen
            )
            self._order = key, order
        return self.graph.nodes(handles=order[share.rank :: share.ranks][rows.start : rows.stop])

    def _cutoffs(self, seeds: Nodes) -> Any:
        """A seed without a time sees every edge, unless it is an example."""
        times = self.graph.features("time", seeds, fill=NEVER)
        if self._labels and len(untimed := seeds[times == NEVER]):
            raise InvalidError(f"the seed {untimed[:1].tolist()[0]!r} has no time: give it one, {WAY_OUT}")
        return times

    def _make(self, epoch: int, step: int, temporal: bool) -> Any:
        graph, seeds = self.graph, self._seeds(epoch, step)
        cutoffs = self._cutoffs(seeds) if temporal else None
        key = self._key("sample", epoch, self._share.rank, step)
        blocks = self._sample(seeds, key, cutoffs=cutoffs, seeds_inclusive=temporal)
        batch = self._converter.convert(blocks)
        if self._converter.hetero:
            types, number = batch.types[: len(seeds)], graph.schema.node_types.index
            stores = [
                (batch.data[t], seeds[types == number(t)], self._labels.get(t)) for t in self._seed_types
            ]
        else:
            stores = [(batch.data, seeds, next(iter(self._labels.values()), None))]
        for store, own, label in stores:
            store.batch_size = len(own)
            if label:
                store.y = torch.from_numpy(fetch(graph, label, own, None))
        return batch.data
