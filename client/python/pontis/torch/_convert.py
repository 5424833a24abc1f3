"""Blocks as PyG's Data or HeteroData.

Pontis aggregates from the targets of a node's out-edges, and PyG along its in-edges, so edges are reversed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch_geometric.data import Data, HeteroData

from .._errors import InvalidError, NotFoundError
from .._graph import Graph
from .._ids import type_number
from .._items import Nodes
from .._native import EDGES, NODES, SPLITS
from .._options import Names, listed
from .._results import Blocks
from ._columns import Labels, choose_columns, own_numbers, shared_by_types
from ._edge_columns import edge_columns, known_labels, read_columns
from ._relations import Relation, infer_relations, turned

MASKS = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}


def _joined(arrays: Sequence[Any], dtype: Any) -> NDArray[Any]:
    return np.concatenate([np.empty(0, dtype), *arrays])


@dataclass
class Converted:
    data: Any
    types: NDArray[Any]
    """The type number of each of the blocks' nodes in a HeteroData; else 0."""
    places: NDArray[Any]
    """The row of each in its store."""


class Converter:
    def __init__(
        self,
        graph: Graph,
        edge_types: Names,
        as_pyg: bool,
        labels: bool = True,
        edge_label: str | None = None,
        features: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
        edge_features: str | Sequence[str] = (),
        fill: float | None = None,
        with_ids: bool = False,
        with_weights: bool = False,
        with_times: bool = False,
        hetero: bool | None = None,
        relations: Sequence[Relation] | None = None,
    ) -> None:
        schema = graph.schema
        self._graph, self._fill, self._with_ids = graph, fill, with_ids
        self._typed = len(schema.node_types) > 1 or len(schema.edge_types) > 1
        self.hetero = self._typed if hetero is None else hetero
        self._type_numbers = [
            own_numbers(t) if as_pyg else None for t in (schema.node_types, schema.edge_types)
        ]
        self._typed |= any(numbers is not None for numbers in self._type_numbers)
        stores = {type: [type] for type in schema.edge_types} if self.hetero else {"": [*schema.edge_types]}
        self._edge_columns = {key: edge_columns(schema, edge_features, own) for key, own in stores.items()}
        self._edge_labels = {
            column.name
            for columns in self._edge_columns.values()
            for column in columns
            if column.label_kind or column.name == edge_label
        }
        self.details = {
            "with_types": self._typed or self.hetero,
            "with_edges": any(self._edge_columns.values()),
            "with_weights": with_weights,
            "with_times": with_times,
        }
        self._columns = choose_columns(schema, features, self.hetero, as_pyg)
        # PyG's `time` is of the nodes or of the edges, and a Data has room for one.
        has_time = any((f.of, f.name) == ("node", "time") for f in schema.features)
        self._edges_have_time = as_pyg and with_times and (self.hetero or not has_time)
        self._labels: dict[int, Labels] = {}
        self._is_split = [False] * len(self._columns)
        if as_pyg:
            self._add_labels_and_masks(labels)
        self.relations: list[Relation] = []
        self.empty: list[Relation] = []
        """A batch's relations that have no edge in the graph."""
        if self.hetero:
            sampled = schema.edge_types if edge_types is None else listed(edge_types)
            self.relations = infer_relations(graph, sampled) if relations is None else list(relations)
        self._keys = [self._key_of(relation) for relation in self.relations]

    def _add_labels_and_masks(self, labels: bool) -> None:
        """PyG's batches have them for every node, and not only for the seeds."""
        graph = self._graph
        columns = [f for f in graph.schema.features if labels and f.of == "node" and f.label_kind]
        for store, type in enumerate(graph.schema.node_types if self.hetero else [None]):
            for column in shared_by_types([column for column in columns if type in (None, column.type)]):
                self._labels[store] = Labels(column)
            self._is_split[store] = any(graph.count_nodes(type, split) for split in ("valid", "test")) or (
                0 < graph.count_nodes(type, "train") < graph.count_nodes(type)
            )

    def _key_of(self, relation: Relation) -> int:
        named = zip((NODES, EDGES, NODES), relation, strict=True)
        return int(self._relation_keys(*(type_number(self._graph._session, *name) for name in named)))

    def metadata(self) -> tuple[list[str], list[Relation]]:
        if not self.hetero:
            raise InvalidError("only HeteroData has metadata: pass hetero=True")
        schema = self._graph.schema
        return list(schema.node_types), [turned(schema, relation) for relation in self.relations] + self.empty

    def type_tensor(self, entity: int, positions: NDArray[Any]) -> Any:
        numbers = self._type_numbers[entity]
        return torch.from_numpy(positions.astype(np.int64) if numbers is None else numbers[positions])

    def convert(self, blocks: Blocks, cutoffs: NDArray[Any] | None) -> Converted:
        """`cutoffs` are those of the blocks' node_seeds."""
        nodes, hops = blocks.nodes, blocks.hops
        node_bounds = np.array([0, *(hop.rows for hop in hops), len(nodes)])
        edge_bounds = np.cumsum([0, *(len(hop.neighbors) for hop in hops)])
        ends = np.empty((2, edge_bounds[-1]), np.int64)
        for hop, (begin, end) in zip(hops, pairwise(edge_bounds), strict=True):
            ends[0, begin:end] = hop.neighbors
            ends[1, begin:end] = hop.sources
        details = self._edge_details(blocks)
        if self._edge_labels:
            own = (
                None if cutoffs is None or blocks.node_seeds is None else cutoffs[blocks.node_seeds[ends[1]]]
            )
            details["is_known"] = known_labels(self._graph.edges(details["handle"]), own)
        if self.hetero:
            batch = self._nodes_by_type(blocks, node_bounds)
            self._add_edges_by_relation(batch, ends, details, edge_bounds)
            return batch
        data = Data()
        self._fill_nodes(data, nodes, 0, node_bounds, blocks.node_seeds)
        self._fill_edges(data, ends, details, edge_bounds, "")
        if self._typed:
            data.node_type = self.type_tensor(NODES, nodes.type_numbers)
            data.edge_type = self.type_tensor(EDGES, details["type"])
        return Converted(data, np.zeros(len(nodes), np.int32), np.arange(len(nodes)))

    def _nodes_by_type(self, blocks: Blocks, bounds: NDArray[Any]) -> Converted:
        nodes = blocks.nodes
        data, types, places = HeteroData(), nodes.type_numbers, np.empty(len(nodes), np.int64)
        for number, name in enumerate(self._graph.schema.node_types):
            own = np.flatnonzero(types == number)
            places[own] = np.arange(len(own))
            seeds = None if blocks.node_seeds is None else blocks.node_seeds[own]
            self._fill_nodes(data[name], nodes[own], number, own.searchsorted(bounds), seeds)
        return Converted(data, types, places)

    def _add_edges_by_relation(
        self, batch: Converted, ends: NDArray[Any], details: dict[str, NDArray[Any]], bounds: NDArray[Any]
    ) -> None:
        schema, types = self._graph.schema, batch.types
        keys = self._relation_keys(types[ends[1]], details["type"], types[ends[0]])
        order = np.argsort(keys, kind="stable")
        keys, placed = keys[order], np.zeros(len(keys), np.bool_)
        for relation, key in zip(self.relations, self._keys, strict=True):
            own = order[keys.searchsorted(key) : keys.searchsorted(key, "right")]
            placed[own] = True
            store, part = batch.data[turned(schema, relation)], {k: v[own] for k, v in details.items()}
            self._fill_edges(store, batch.places[ends[:, own]], part, own.searchsorted(bounds), relation[1])
        for relation in self.empty:
            none = {name: values[:0] for name, values in details.items()}
            self._fill_edges(batch.data[relation], ends[:, :0], none, bounds * 0, "")
        if not placed.all():
            edge = int(placed.argmin())
            target, source = (schema.node_types[number] for number in types[ends[:, edge]])
            stray = source, schema.edge_types[details["type"][edge]], target
            raise NotFoundError(
                f"a batch has an edge {stray}: pass relations=[...] with it and {self.relations}"
            )

    def _relation_keys(self, sources: Any, types: Any, targets: Any) -> Any:
        count = len(self._graph.schema.node_types)
        return (types * count + sources) * count + targets

    def _edge_details(self, blocks: Blocks) -> dict[str, NDArray[Any]]:
        hops, details = blocks.hops, {}
        if self.details["with_types"]:
            details["type"] = _joined([hop.type_numbers for hop in hops], np.int64)
        if self.details["with_edges"]:
            details["handle"] = _joined(
                [hop.edges.handles for hop in hops if hop.edges is not None], np.int64
            )
        if self.details["with_weights"]:
            details["edge_weight"] = _joined([hop.weights for hop in hops], np.float32)
        if self.details["with_times"]:
            details["edge_time"] = _joined([hop.times for hop in hops], np.int64)
        return details

    def _fill_nodes(
        self,
        store: Any,
        nodes: Nodes,
        number: int,
        bounds: NDArray[Any],
        seeds: NDArray[Any] | None,
    ) -> None:
        store.num_nodes = len(nodes)
        store.num_sampled_nodes = np.diff(bounds).tolist()
        store.handle = torch.from_numpy(nodes.handles)
        if self._is_split[number]:
            for name, split in MASKS.items():
                store[name] = torch.from_numpy(nodes._split_numbers == SPLITS.index(split))
        for name, array in self._columns[number].read(self._graph, nodes, self._fill).items():
            store[name] = torch.from_numpy(array)
        if number in self._labels:
            store.y = torch.from_numpy(self._labels[number].read(self._graph, nodes))
        if seeds is not None:
            store.batch = torch.from_numpy(seeds.astype(np.int64))
        if self._with_ids:
            ids = nodes.bare_ids if self.hetero else nodes.ids
            store.n_id = torch.from_numpy(ids) if ids.dtype == np.int64 else ids.tolist()

    def _fill_edges(
        self,
        store: Any,
        ends: NDArray[Any],
        details: dict[str, NDArray[Any]],
        bounds: NDArray[Any],
        type: str,
    ) -> None:
        store.edge_index = torch.from_numpy(np.ascontiguousarray(ends))
        store.num_sampled_edges = np.diff(bounds).tolist()
        for name in ("edge_weight", "edge_time"):
            if name in details:
                store[name] = torch.from_numpy(details[name])
        if self._edges_have_time:
            store.time = store.edge_time
        if columns := self._edge_columns.get(type):
            edges = self._graph.edges(details["handle"])
            known = dict.fromkeys(self._edge_labels, details["is_known"]) if self._edge_labels else {}
            arrays = read_columns(self._graph, columns, edges, "edge_attr", self._fill, known)
            for name, array in arrays.items():
                store[name] = torch.from_numpy(array)
