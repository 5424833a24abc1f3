"""Batches around edges to predict."""

from typing import Any, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError
from .._graph import Graph
from .._items import Edges
from .._leaks import NO_TIME, LeakFilter
from .._native import EDGES
from .._options import Fanouts
from ._convert import Converted, infer_relations
from ._epochs import WAY_OUT, EpochLoader, Options, needs_cutoffs

SPLITS = ["train", "valid", "test"]


class LinkLoader(EpochLoader):
    """Like PyG's LinkNeighborLoader, over the edges of `split` and `type`.

    `edge_label_index` has them, and then `negatives` pairs for each: its source, and a node of its target's
    type that is not the source's neighbour. `edge_label` is 1 and 0 for them. `edge_index` has neither the
    edges to predict nor their repeats and reverses. With `temporal`, a pair sees only edges before its time,
    its own earlier ones too; that is the default where the edges are split by time. Train edges that would
    give a held-out edge away are in neither.
    """

    def __init__(
        self,
        graph: Graph,
        fanouts: Fanouts,
        *,
        split: str = "train",
        type: str | None = None,
        negatives: int = 1,
        temporal: bool | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._leaks = LeakFilter(graph)
        held_out = type or self._leaks.held_out_types() or None
        self.temporal = (
            bool(held_out and needs_cutoffs(graph, EDGES, held_out)) if temporal is None else temporal
        )
        # With cut-offs, only types that are split are examples: another may go on into the held-out period.
        self._selection: dict[str, Any] = {
            "edge_splits": split,
            "edge_types": held_out if self.temporal else type,
        }
        super().__init__(graph, fanouts, graph.edge_pass_length(**self._selection), options)
        if negatives < 0:
            raise InvalidError(f"negatives must be 0 or more, and is {negatives}")
        if temporal and not graph.schema.edge_times:
            raise InvalidError("temporal needs edges with times")
        if self._converter.hetero and type is None and len(graph.schema.edge_types) > 1:
            raise InvalidError(f"name the type of the edges to predict: {', '.join(graph.schema.edge_types)}")
        self._type, self._negatives = type, negatives
        self._type_name = type or graph.schema.edge_types[0]
        # Avoiding held-out edges in training would tell the model about them.
        self._known_splits = SPLITS[:1] if split == "train" else SPLITS
        # Every batch has pairs of these node types, even none, so that a model can always read them.
        relations = infer_relations(graph, [self._type_name]) if self._converter.hetero else []
        number = graph.schema.node_types.index
        self._end_types = {(number(source), number(target)) for source, _, target in relations} or {(0, 0)}
        if self.temporal and split == "train":
            self._require_visible_edges()

    def _pairs(self, edges: Edges, *use: object) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each pair, true ones first: the edge whose source it has, and its target's handle."""
        origins, targets = [np.arange(len(edges))], [edges.targets.handles]
        for number in np.unique(edges.targets.type_numbers).tolist() if self._negatives else ():
            own = np.flatnonzero(edges.targets.type_numbers == number)
            drawn = self.graph.sample_negatives(
                edges.sources[own],
                self._negatives,
                seed=self._key("negatives", number, *use),
                allow_empty=True,
                strict=True,
                node_types=self.graph.schema.node_types[number],
                edge_types=self._type,
                edge_splits=self._known_splits,
            )
            origins.append(np.repeat(own, drawn.counts))
            targets.append(drawn.items.handles)
        return np.concatenate(origins), np.concatenate(targets)

    def _make(self, epoch: int, step: int, temporal: bool) -> Any:
        graph, rows, use = self.graph, self._share.batch(step), (epoch, self._share.rank, step)
        order = self._key("order", epoch)
        edges = graph.pass_edges(rows.start, len(rows), seed=order, **self._selection, **self._pass)
        edges = self._leaks.examples(edges)
        if temporal and len(untimed := edges[edges.times == NO_TIME]):
            raise InvalidError(f"the edge {untimed[:1].tolist()[0]!r} has no time: give it one, {WAY_OUT}")
        origins, targets = self._pairs(edges, *use)
        ends = np.concatenate([edges.sources.handles[origins], targets])
        if temporal:  # each end then has a neighbourhood of its own
            seeds, index, cutoffs = ends, np.arange(len(ends)), np.tile(edges.times[origins], 2)
        else:
            (seeds, index), cutoffs = np.unique(ends, return_inverse=True), None
        hidden = self._leaks.hidden(edges, temporal)
        blocks = self._sample(
            graph.nodes(handles=seeds), self._key("sample", *use), exclude=hidden, cutoffs=cutoffs
        )
        batch = self._converter.convert(blocks)
        self._add_pairs(batch, edges, origins, index.reshape(2, -1))
        return batch.data

    def _add_pairs(self, batch: Converted, edges: Edges, origins: NDArray[Any], index: NDArray[Any]) -> None:
        """`index` has both ends of each pair, as positions among the blocks' nodes."""
        graph = self.graph
        fields = {"edge_label": (np.arange(len(origins)) < len(edges)).astype(np.float32)}
        if self.temporal:
            fields["edge_label_time"] = edges.times[origins]
        if not self._converter.hetero and len(graph.schema.edge_types) > 1:
            fields["edge_label_type"] = edges.type_numbers[origins].astype(np.int64)
        names, types = graph.schema.node_types, batch.types[index]
        for source, target in sorted(self._end_types.union(map(tuple, np.unique(types, axis=1).T.tolist()))):
            own = (types[0] == source) & (types[1] == target)
            relation = names[source], self._type_name, names[target]
            store = batch.data[relation] if self._converter.hetero else batch.data
            store.edge_label_index = torch.from_numpy(np.ascontiguousarray(batch.places[index[:, own]]))
            for name, values in fields.items():
                store[name] = torch.from_numpy(values[own])
