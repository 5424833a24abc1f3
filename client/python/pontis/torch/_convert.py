"""Blocks as PyG's Data or HeteroData.

Pontis aggregates from the targets of a node's out-edges, and PyG along its in-edges, so edges are reversed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch_geometric.data import Data, HeteroData

from .._errors import InvalidError, NotFoundError
from .._graph import Graph
from .._ids import type_number
from .._items import Edges, Nodes
from .._native import EDGES, NODES
from .._options import Names, listed
from .._results import Blocks, as_matrix, require_present
from .._schema import Feature

Relation: TypeAlias = tuple[str, str, str]
EDGES_TO_INSPECT = 1 << 14


def infer_relations(graph: Graph, edge_types: Sequence[str]) -> list[Relation]:
    """The schema does not say which node types an edge type joins, so this looks at some of its edges."""
    names = graph.schema.node_types
    if len(names) == 1:
        return [(names[0], name, names[0]) for name in edge_types]
    found = []
    for name in edge_types:
        edges = graph.pass_edges(0, EDGES_TO_INSPECT, edge_types=name, edge_splits=["train", "valid", "test"])
        ends = zip(edges.sources.types, edges.targets.types, strict=True)
        found += [(source, name, target) for source, target in sorted(set(ends))]
    return found


def fetch(graph: Graph, column: Feature, owners: Nodes | Edges, fill: float | None) -> NDArray[Any]:
    """A row for each owner: class numbers as int64, and a set of labels as a multi-hot vector."""
    values = graph.values(column.name, owners)
    if column.label_kind != "set":
        matrix = as_matrix(values, [column], owners, fill)
        return matrix.astype(np.int64) if column.kind == "category" else matrix
    require_present(values, owners)
    matrix = np.zeros((len(owners), len(column.classes)), np.float32)
    matrix[np.repeat(np.arange(len(owners)), np.diff(values.offsets)), values.flat] = 1
    return matrix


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
        self._edge_columns = [schema.columns(name, "edge") for name in listed(edge_features)]
        if any(column.kind != "dense" for columns in self._edge_columns for column in columns):
            raise InvalidError("edge_features must be dense")
        self.details = {
            "with_types": self._typed or self.hetero,
            "with_edges": bool(self._edge_columns),
            "with_weights": with_weights,
            "with_times": with_times,
        }
        self._columns = self._choose_columns(features)
        self._relations: list[Relation] = []
        if self.hetero:
            sampled = schema.edge_types if edge_types is None else listed(edge_types)
            self._relations = infer_relations(graph, sampled) if relations is None else list(relations)
        self._keys = [self._key_of(relation) for relation in self._relations]

    def _choose_columns(self, features: Any) -> list[list[Feature]]:
        """Those of each node store."""
        schema = self._graph.schema
        if features is None:
            chosen = [f for f in schema.features if (f.of, f.kind, f.label_kind) == ("node", "dense", None)]
        elif isinstance(features, Mapping):
            chosen = [
                schema.feature(name, type) for type, names in features.items() for name in listed(names)
            ]
        else:
            chosen = [column for name in listed(features) for column in schema.columns(name)]
        for column in chosen:
            if not column.width:
                raise InvalidError(f'"{column.name}" holds {column.kind}, which make no tensor')
        if self.hetero:
            return [[column for column in chosen if column.type == type] for type in schema.node_types]
        shared = {column.name: column for column in chosen}
        for column in chosen:
            if column.width != shared[column.name].width:
                raise InvalidError(
                    f'the node types differ in the width of "{column.name}", so they need HeteroData'
                )
        return [list(shared.values())]

    def _key_of(self, relation: Relation) -> int:
        named = zip((NODES, EDGES, NODES), relation, strict=True)
        return int(self._relation_keys(*(type_number(self._graph._session, *name) for name in named)))

    def _reversed(self, relation: Relation) -> Relation:
        source, name, target = relation
        opposite = name.removeprefix("rev_") if name.startswith("rev_") else f"rev_{name}"
        return target, self._graph.schema.reverse.get(name, opposite), source

    def metadata(self) -> tuple[list[str], list[Relation]]:
        if not self.hetero:
            raise InvalidError("only HeteroData has metadata: pass hetero=True")
        return list(self._graph.schema.node_types), [*map(self._reversed, self._relations)]

    def convert(self, blocks: Blocks) -> Converted:
        nodes, hops = blocks.nodes, blocks.hops
        ends = np.stack(
            [
                _joined([hop.neighbors for hop in hops], np.int64),
                _joined([hop.sources for hop in hops], np.int64),
            ]
        )
        node_bounds = np.array([0, *(hop.rows for hop in hops), len(nodes)])
        edge_bounds = np.cumsum([0, *(len(hop.neighbors) for hop in hops)])
        details = self._edge_details(blocks)
        if self.hetero:
            batch = self._nodes_by_type(blocks, node_bounds)
            self._add_edges_by_relation(batch, ends, details, edge_bounds)
            return batch
        data = Data()
        self._fill_nodes(data, nodes, self._columns[0], node_bounds, blocks.node_seeds)
        self._fill_edges(data, ends, details, edge_bounds, None)
        if self._typed:
            data.node_type = torch.from_numpy(nodes.type_numbers.astype(np.int64))
            data.edge_type = torch.from_numpy(details["type"])
        return Converted(data, np.zeros(len(nodes), np.int32), np.arange(len(nodes)))

    def _nodes_by_type(self, blocks: Blocks, bounds: NDArray[Any]) -> Converted:
        nodes = blocks.nodes
        data, types, places = HeteroData(), nodes.type_numbers, np.empty(len(nodes), np.int64)
        for number, name in enumerate(self._graph.schema.node_types):
            own = np.flatnonzero(types == number)
            places[own] = np.arange(len(own))
            seeds = None if blocks.node_seeds is None else blocks.node_seeds[own]
            self._fill_nodes(data[name], nodes[own], self._columns[number], own.searchsorted(bounds), seeds)
        return Converted(data, types, places)

    def _add_edges_by_relation(
        self, batch: Converted, ends: NDArray[Any], details: dict[str, NDArray[Any]], bounds: NDArray[Any]
    ) -> None:
        schema, types = self._graph.schema, batch.types
        keys = self._relation_keys(types[ends[1]], details["type"], types[ends[0]])
        order = np.argsort(keys, kind="stable")
        keys, placed = keys[order], np.zeros(len(keys), np.bool_)
        for relation, key in zip(self._relations, self._keys, strict=True):
            own = order[keys.searchsorted(key) : keys.searchsorted(key, "right")]
            placed[own] = True
            store, part = batch.data[self._reversed(relation)], {k: v[own] for k, v in details.items()}
            self._fill_edges(store, batch.places[ends[:, own]], part, own.searchsorted(bounds), relation[1])
        if not placed.all():
            edge = int(placed.argmin())
            target, source = (schema.node_types[number] for number in types[ends[:, edge]])
            stray = source, schema.edge_types[details["type"][edge]], target
            raise NotFoundError(
                f"a batch has an edge {stray}: pass relations=[...] with it and {self._relations}"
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

    def _side_by_side(self, columns: list[Feature], owners: Nodes | Edges) -> Any:
        parts = [fetch(self._graph, column, owners, self._fill) for column in columns]
        return torch.from_numpy(parts[0] if len(parts) == 1 else np.hstack(parts))

    def _fill_nodes(
        self,
        store: Any,
        nodes: Nodes,
        columns: list[Feature],
        bounds: NDArray[Any],
        seeds: NDArray[Any] | None,
    ) -> None:
        store.num_nodes = len(nodes)
        store.num_sampled_nodes = np.diff(bounds).tolist()
        store.handle = torch.from_numpy(nodes.handles)
        if dense := [column for column in columns if column.kind == "dense"]:
            store.x = self._side_by_side(dense, nodes)
        for column in columns:
            if column.kind != "dense":
                store[column.name] = self._side_by_side([column], nodes)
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
        type: str | None,
    ) -> None:
        store.edge_index = torch.from_numpy(np.ascontiguousarray(ends))
        store.num_sampled_edges = np.diff(bounds).tolist()
        for name in ("edge_weight", "edge_time"):
            if name in details:
                store[name] = torch.from_numpy(details[name])
        owned = [
            [column for column in columns if type in (None, column.type)] for columns in self._edge_columns
        ]
        if chosen := [columns[0] for columns in owned if columns]:
            store.edge_attr = self._side_by_side(chosen, self._graph.edges(details["handle"]))
