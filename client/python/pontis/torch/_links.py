"""Batches around edges to predict."""

import dataclasses
import functools
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import InvalidError, NotFoundError
from .._graph import Graph
from .._ids import integers
from .._items import Edges
from .._leaks import NO_TIME, EdgeKeys, LeakFilter
from .._native import ANY_TYPE, EDGES
from .._options import Fanouts, Names, listed
from ._columns import Labels, fetch
from ._convert import Converted
from ._edge_columns import example_columns, read_columns, require_links, with_label
from ._epochs import WAY_OUT, EpochLoader, Options, needs_cutoffs, require_edge_times
from ._keywords import for_examples, translate, translate_temporal
from ._negatives import RandomPairs
from ._numbers import NodeNumbers, as_array
from ._relations import Relation, find_relation, infer_relations, is_triple, turned

SPLITS = ["train", "valid", "test"]


class Examples(NamedTuple):
    """A batch's pairs, before any negatives."""

    ends: NDArray[Any]
    """Two rows of handles, as edge_label_index has them."""
    hidden: EdgeKeys
    times: NDArray[Any] | None
    edges: Edges | None = None
    """If they are the graph's own."""
    positions: NDArray[Any] | None = None
    """Of given pairs."""


def _relation_and_index(type: Any, edge_label_index: Any) -> tuple[Any, Any]:
    if is_triple(edge_label_index):
        edge_label_index = edge_label_index, None
    if not isinstance(edge_label_index, tuple | list) or not is_triple(next(iter(edge_label_index), None)):
        return type, edge_label_index
    if type is not None:
        raise InvalidError("name the edge type in type or in edge_label_index, not both")
    return edge_label_index[0], edge_label_index[1]


def _one_each(values: Any, count: int, what: str) -> NDArray[Any] | None:
    array = None if values is None else as_array(values)
    if array is not None and array.shape[:1] != (count,):
        raise InvalidError(
            f"{what} must have an entry for each of {count} pairs, and has the shape {array.shape}"
        )
    return array


class LinkLoader(EpochLoader):
    """Like PyG's LinkNeighborLoader, over the edges of `split` and `type`, or else `edge_label_index`.

    A batch's `edge_label_index` has them, and then `negatives` pairs for each: its source, and a node of its
    target's type that is not the source's neighbour. `edge_label` is 1 and 0 for them. `edge_index` has
    neither the edges to predict nor their repeats and reverses. With `temporal`, a pair sees only edges
    before its time, its own earlier ones too; that is the default where the edges are split by time. Train
    edges that would give a held-out edge away are in neither.

    `edge_label="label"` classifies the edges that have that column: `edge_label` has it, there are no
    negatives, and edges with times see all that came before them. `example_features` are the columns that an
    edge to predict shows of itself.

    The graph's own edges to predict meet `target_where`, or without it `edge_where`, as in graph_trainer.
    """

    def __init__(
        self,
        graph: Graph,
        fanouts: Fanouts | None = None,
        *,
        split: str | None = None,
        type: str | Relation | None = None,
        target_where: str | None = None,
        negatives: int | None = None,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        example_features: Names = None,
        labels: bool = True,
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.graph = graph = graph._snapshot
        self._leaks, chosen = LeakFilter(graph), translate(graph.schema, options)
        named, index = _relation_and_index(type, edge_label_index)
        self._choose_type(named, index is not None, chosen)
        target = edge_label if isinstance(edge_label, str) else None
        if "where" in chosen:
            raise InvalidError("where chooses seed nodes: for links, give target_where or neighbor_where")
        own = chosen.get("edge_where") if target_where is None else target_where
        condition = for_examples(chosen, "edge_where", own)
        if index is not None and (target or example_features or target_where is not None):
            raise InvalidError(
                "only the graph's own edges have columns for edge_label, example_features and target_where "
                "to name: choose them with split and type, and not with edge_label_index"
            )
        labelled = self._labelled_types(target) if target else None
        self._predicts_column = bool(target)
        held_out = self._type or self._leaks.held_out_types() or None
        is_timed = edge_label_time is not None or (target and graph.schema.edge_times)
        asked = chosen.pop("temporal", True if is_timed else None)
        if asked and not graph.schema.edge_times:
            raise InvalidError("temporal and edge_label_time need edges with times")
        self.temporal = bool(held_out and needs_cutoffs(graph, EDGES, held_out)) if asked is None else asked
        translate_temporal(chosen, self.temporal)
        if self.temporal:
            require_edge_times(graph)
        # With cut-offs, only types that are split are examples: another may go on into the held-out period.
        self._selection: dict[str, Any] = {
            "edge_splits": split or "train",
            "edge_types": labelled or (held_out if self.temporal else self._type),
            **condition,
        }
        if target and self.temporal and split in SPLITS:  # earlier events are history, as in service
            chosen.setdefault("edge_splits", SPLITS[: SPLITS.index(split) + 1])
        # Avoiding held-out edges in training would tell the model about them.
        self._known_splits = SPLITS[:1] if split in (None, "train") else SPLITS
        self._ends: NDArray[Any] | None = None
        self._labels: NDArray[Any] | None = None
        if index is not None:
            if split is not None:
                raise InvalidError("choose the pairs by split or by edge_label_index, not both")
            self._take_pairs(as_array(index), edge_label, edge_label_time)
        elif (edge_label is not None and not target) or edge_label_time is not None:
            raise InvalidError(
                "edge_label and edge_label_time need the pairs in edge_label_index, "
                "since the graph keeps its edges in another order. "
                'For a column of its edges, give the name, as in edge_label="label"'
            )
        self._edges = None if index is not None else self._edges_of_relation()
        self._choose_columns(target, example_features, chosen.get("fill"), labels and index is None)
        if self._ends is not None:
            total = self._ends.shape[1]
        else:
            total = graph.edge_pass_length(**self._selection) if self._edges is None else len(self._edges)
        if condition and not total and index is None:
            raise InvalidError(f"no edge to predict meets {'target' if target_where else 'edge'}_where")
        super().__init__(graph, fanouts, total, chosen, labels, target)
        self._choose_stores()
        ratio = {"mode": "binary", "amount": neg_sampling_ratio} if neg_sampling_ratio else None
        self._choose_negatives(negatives, ratio or neg_sampling, neg_sampling_ratio == 0)
        if self.temporal and split in (None, "train") and index is None and target_where is None:
            self._require_visible_edges()

    def _choose_type(self, named: Any, has_pairs: bool, options: dict[str, Any]) -> None:
        """`_type` is the stored one. If `_turned`, it has the pairs the other way round."""
        schema = self.graph.schema
        self._relation: Relation | None = None
        # A Data has a batch's direction. Pontis's own spelling, a type's name, has the stored one.
        self._type, self._turned = named, self._AS_PYG and named is None
        if is_triple(named):
            self._relation = source, name, target = named[0], named[1], named[2]
            options.setdefault("hetero", True)
            self._type, self._turned = find_relation(self.graph, self._relation)
            # As in PyG, given pairs may be of a relation that carries no messages.
            if self._type is None and not (has_pairs and {source, target} <= set(schema.node_types)):
                known = infer_relations(self.graph, schema.edge_types)
                raise NotFoundError(f"unknown edge type {source, name, target} (the graph has: {known})")
        elif named is not None:
            self.graph.count_edges(named)  # refuses an unknown one
            if has_pairs and len(relations := infer_relations(self.graph, [named])) == 1:
                self._relation = relations[0]

    def _labelled_types(self, target: str) -> list[str]:
        """Those to go through. The only one need not be named."""
        owners = {column.type for column in self.graph.schema.columns(target, "edge")}
        types = [self._type] if self._type else [t for t in self._leaks.given_types() if t in owners]
        self._type = types[0] if len(types) == 1 else None
        return types

    def _choose_columns(self, target: str | None, shown: Names, fill: float | None, checks: bool) -> None:
        graph, types = self.graph, listed(self._selection["edge_types"] or self.graph.schema.edge_types)
        self._shown, self._fill = example_columns(graph.schema, shown, types), fill
        for column in self._shown:
            if column.label_kind or column.name == target:
                raise InvalidError(f'example_features would show an edge its own label, "{column.name}"')
        self._target = example_columns(graph.schema, target, types)[0] if target else None
        if target:
            self._edges = with_label(graph, target, self._selection, self._edges)
        elif checks:
            require_links(graph, types)

    def _edges_of_relation(self) -> NDArray[Any] | None:
        """Their handles, if a pass cannot select them because their type has other relations too."""
        graph = self.graph
        if not self._relation or not self._type or len(infer_relations(graph, [self._type])) == 1:
            return None
        source, target = map(graph.schema.node_types.index, self._relation[:: -2 if self._turned else 2])
        edges = graph.pass_edges(shuffle=False, **self._selection)
        return edges[(edges.sources.type_numbers == source) & (edges.targets.type_numbers == target)].handles

    def _take_pairs(self, index: NDArray[Any], labels: Any, times: Any) -> None:
        if index.ndim != 2 or len(index) != 2:
            raise InvalidError(f"edge_label_index must have two rows, and has the shape {index.shape}")
        types = self._relation[::2] if self._relation else (None, None)
        way_out = "build the graph with such ids, or go through its own edges with split and type"
        numbers = [NodeNumbers(self.graph, type, "edge_label_index", way_out) for type in types]
        self._ends = np.stack([own.handles(row) for own, row in zip(numbers, index, strict=True)])
        self._labels = _one_each(labels, index.shape[1], "edge_label")
        times = _one_each(times, index.shape[1], "edge_label_time")
        if self.temporal and times is None:
            raise InvalidError(
                f"the edges are cut off by time, so give each pair its edge_label_time, {WAY_OUT}"
            )
        if times is not None and not self.temporal:
            raise InvalidError("edge_label_time contradicts temporal=False: give one of them")
        self._times = None if times is None else integers(times, "edge_label_time")

    def _choose_stores(self) -> None:
        """Every batch has pairs of these relations, even none, so that a model can always read them."""
        schema = self.graph.schema
        if self._relation or not self._converter.hetero:
            self._relations = [self._relation] if self._relation else []
            return
        if self._type is None and len(schema.edge_types) > 1:
            raise InvalidError(f"name the type of the edges to predict: {', '.join(schema.edge_types)}")
        stored = infer_relations(self.graph, [self._type or schema.edge_types[0]])
        self._relations = [turned(schema, relation) if self._turned else relation for relation in stored]

    def _choose_negatives(self, negatives: int | None, neg_sampling: Any, wants_none: bool) -> None:
        if negatives is not None and (neg_sampling is not None or wants_none):
            raise InvalidError("give negatives or neg_sampling, not both")
        if self._target and (negatives or neg_sampling is not None):
            raise InvalidError(
                f'a negative has no "{self._target.name}": leave out the negatives or edge_label'
            )
        has_labels = self._target or self._labels is not None
        by_default = not (self._AS_PYG or wants_none or neg_sampling or has_labels)
        self._negatives = int(by_default) if negatives is None else negatives
        if self._negatives < 0:
            raise InvalidError(f"negatives must be 0 or more, and is {negatives}")
        # The library can avoid only the neighbours in a source's own row.
        keep_sources = bool(self._negatives) and (self._turned or self._ends is not None)
        how = {"mode": "binary", "amount": self._negatives} if keep_sources else neg_sampling
        self._random, self._given_keys = None, None
        if how is None:
            return
        if len(self._relations) > 1:
            raise InvalidError(f"these negatives need one edge type: name one of {self._relations}")
        source, _, target = self._relations[0] if self._relations else (None, None, None)
        self._random = RandomPairs(self.graph, how, source, target, keep_sources)
        if self._ends is not None:
            self._given_keys = np.sort(self._pair_keys(self._ends))
        if self._labels is not None:
            if self._random.triplets:
                raise InvalidError("edge_label does not go with neg_sampling of the mode triplet")
            if not self._labels.min():  # as in PyG, 0 is kept for the negatives
                self._labels = self._labels + 1

    def _pair_keys(self, ends: NDArray[Any]) -> NDArray[Any]:
        keys: NDArray[Any] = ends[0] * self.graph.node_limit + ends[1]
        return keys

    def _given_pairs(self, ends: NDArray[Any], epoch: int, step: int, temporal: bool) -> Examples:
        positions, names = self._positions(epoch, step), self.graph.schema.edge_types
        ends = ends.take(positions, axis=1)
        types = np.full(len(positions), names.index(self._type) if self._type else ANY_TYPE, np.uint32)
        sources, targets = ends[::-1] if self._turned else ends
        hidden = self._leaks.hidden_for_pairs(EdgeKeys(sources, targets, types), temporal)
        return Examples(
            ends, hidden, None if self._times is None else self._times[positions], None, positions
        )

    def _own_edges(self, epoch: int, step: int, temporal: bool) -> Examples:
        if self._edges is None:
            rows, order = self._share.batch(step), self._key("order", epoch)
            edges = self.graph.pass_edges(rows.start, len(rows), seed=order, **self._selection, **self._pass)
        else:
            edges = self.graph.edges(self._edges[self._positions(epoch, step)])
        edges = self._leaks.examples(edges)
        if temporal and len(untimed := edges[edges.times == NO_TIME]):
            raise InvalidError(f"the edge {untimed[:1].tolist()[0]!r} has no time: give it one, {WAY_OUT}")
        ends = np.stack([edges.sources.handles, edges.targets.handles])
        hidden = self._leaks.hidden(edges, temporal, self._predicts_column)
        times = edges.times if self.temporal else None
        return Examples(ends[::-1] if self._turned else ends, hidden, times, edges)

    def _is_edge(self, ends: NDArray[Any]) -> NDArray[Any]:
        def is_stored(pairs: NDArray[Any]) -> NDArray[Any]:
            nodes = [self.graph.nodes(handles=row) for row in pairs]
            kept: dict[str, Any] = {"edge_types": self._type, "edge_splits": self._known_splits}
            return self.graph.find_edges(nodes[0], nodes[1], **kept).counts > 0

        if (given := self._given_keys) is None:
            return is_stored(ends[::-1] if self._turned else ends)
        # Given pairs may be in no graph, or in this one either way round.
        keys = self._pair_keys(ends)
        found: NDArray[Any] = given.take(given.searchsorted(keys), mode="clip") == keys
        found |= is_stored(ends) | is_stored(ends[::-1])
        return found

    def _with_negatives(self, true: NDArray[Any], *use: object) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each pair, true ones first: the example that it goes with, and in two rows its ends."""
        graph, origins, ends = self.graph, [np.arange(true.shape[1])], [true]
        if self._random:
            own, drawn = self._random.draw(true[0], self._is_edge, functools.partial(self._key, *use))
            return np.concatenate([*origins, own]), np.hstack([true, drawn])
        types = graph.nodes(handles=true[1]).type_numbers if self._negatives else np.empty(0)
        for number in np.unique(types).tolist():
            own = np.flatnonzero(types == number)
            rows = graph.sample_negatives(
                graph.nodes(handles=true[0, own]),
                self._negatives,
                seed=self._key("negatives", number, *use),
                allow_empty=True,
                strict=True,
                node_types=graph.schema.node_types[number],
                edge_types=self._type,
                edge_splits=self._known_splits,
            )
            origins.append(np.repeat(own, rows.counts))
            ends.append(np.stack([true[0, origins[-1]], rows.items.handles]))
        return np.concatenate(origins), np.hstack(ends)

    def _make(self, epoch: int, step: int, temporal: bool) -> Any:
        use = epoch, self._share.rank, step
        if self._ends is None:
            examples = self._own_edges(epoch, step, temporal)
        else:
            examples = self._given_pairs(self._ends, epoch, step, temporal)
        origins, ends = self._with_negatives(examples.ends, *use)
        if temporal and examples.times is not None:  # each end then has a neighbourhood of its own
            seeds, index, cutoffs = ends.ravel(), np.arange(ends.size), np.tile(examples.times[origins], 2)
        else:
            (seeds, index), cutoffs = np.unique(ends.ravel(), return_inverse=True), None
        blocks = self._sample(
            self.graph.nodes(handles=seeds),
            self._key("sample", *use),
            exclude=examples.hidden,
            cutoffs=cutoffs,
        )
        if self._AS_PYG and blocks.node_seeds is not None:  # whose `batch` names the example
            blocks = dataclasses.replace(blocks, node_seeds=np.tile(origins, 2)[blocks.node_seeds])
            cutoffs = examples.times
        batch = self._converter.convert(blocks, cutoffs)
        if self._random and self._random.triplets:
            self._add_triplets(batch, examples, batch.places[index.reshape(2, -1)], int(self._random.amount))
        else:
            self._add_pairs(batch, examples, origins, index.reshape(2, -1))
        if examples.positions is not None:
            store = batch.data[self._relations[0]] if self._converter.hetero else batch.data
            store.input_id = torch.from_numpy(examples.positions)
        return batch.data

    def _add_triplets(self, batch: Converted, examples: Examples, places: NDArray[Any], amount: int) -> None:
        count, data = examples.ends.shape[1], batch.data
        source, target = (
            [data[end] for end in self._relations[0][::2]] if self._converter.hetero else [data] * 2
        )
        source.src_index, target.dst_pos_index = torch.from_numpy(places[:, :count])
        target.dst_neg_index = torch.from_numpy(places[1, count:].reshape(amount, count).T.copy()).squeeze(-1)
        if examples.times is not None:
            source.seed_time = target.seed_time = torch.from_numpy(examples.times)
        store = data[self._relations[0]] if self._converter.hetero else data
        for field, values in self._edge_fields(examples.edges, np.arange(count)).items():
            store[field] = torch.from_numpy(values)

    def _edge_fields(self, edges: Edges | None, origins: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """A negative shows the columns of the edge that it goes with, or their lack would give it away."""
        if edges is None:
            return {}
        shown = read_columns(self.graph, self._shown, edges, "edge_label_attr", self._fill, {})
        fields = {name: values[origins] for name, values in shown.items()}
        fields["edge_label_handle"] = np.concatenate([edges.handles, np.full(len(origins) - len(edges), -1)])
        if self._target and self._AS_PYG:
            fields["edge_label"] = Labels(self._target).read(self.graph, edges)
        elif self._target:
            fields["edge_label"] = fetch(self.graph, self._target, edges, None)
        return fields

    def _add_pairs(
        self, batch: Converted, examples: Examples, origins: NDArray[Any], index: NDArray[Any]
    ) -> None:
        """`index` has both ends of each pair, as positions among the blocks' nodes."""
        schema, count = self.graph.schema, examples.ends.shape[1]
        true = np.ones(count, np.float32) if self._labels is None else self._labels[examples.positions]
        fields = {"edge_label": np.concatenate([true, np.zeros_like(true[origins[count:]])])}
        fields |= self._edge_fields(examples.edges, origins)
        if examples.times is not None:
            fields["edge_label_time"] = examples.times[origins]
        if not self._converter.hetero and len(schema.edge_types) > 1 and examples.edges is not None:
            numbers = examples.edges.type_numbers[origins]
            fields["edge_label_type"] = self._converter.type_tensor(EDGES, numbers).numpy()
        types, number = batch.types[index], schema.node_types.index
        stores = {(0, 0): batch.data}
        if self._converter.hetero:
            names, name = schema.node_types, self._relations[0][1]
            present = [(names[s], name, names[t]) for s, t in np.unique(types, axis=1).T.tolist()]
            stores = {(number(r[0]), number(r[2])): batch.data[r] for r in self._relations + present}
        for (source, target), store in stores.items():
            own = (types[0] == source) & (types[1] == target)
            store.edge_label_index = torch.from_numpy(np.ascontiguousarray(batch.places[index[:, own]]))
            for field, values in fields.items():
                store[field] = torch.from_numpy(values[own])
