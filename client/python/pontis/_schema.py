"""What a graph has: its types and features."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ._errors import InvalidError, NotFoundError
from ._native import ANY_TYPE, EDGES, NODES, Pointer, decode, lib

# These are in the order of pontis_feature_kind, pontis_label_kind and pontis_float_type.
DTYPES: dict[str, Any] = {
    "dense": np.float32,
    "int64": np.int64,
    "category": np.int32,
    "ids": np.uint64,
    "floats": np.float32,
    "bytes": np.uint8,
    "categories": np.uint64,
}
LABEL_KINDS = (None, "class", "multihot", "set", "value")
FLOAT_TYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Feature:
    """A named column of one node or edge type. Its `width` is 0 for lists and bytes.

    The values of a category, of categories and of a set of labels are positions in `classes`.
    """

    name: str
    of: Literal["node", "edge"]
    type: str
    kind: str
    width: int
    label_kind: str | None
    classes: tuple[str, ...] = field(repr=False)
    float_type: str = field(default="float32", repr=False)
    """How its floats are stored, if it has any. Queries give float32 in any case."""


@dataclass(frozen=True)
class Schema:
    fingerprint: str
    partitions: int
    node_types: tuple[str, ...]
    edge_types: tuple[str, ...]
    reverse: Mapping[str, str]
    """The edge type that holds a type's edges the other way round, for those that have one."""
    features: tuple[Feature, ...]
    typed_ids: bool
    node_weights: bool
    edge_weights: bool
    edge_times: bool

    @classmethod
    def read(cls, graph: Pointer, other: "Schema | None" = None) -> "Schema":
        """`other` is that of another version. Within a build, versions only add classes."""
        fingerprint = f"{lib.pontis_graph_fingerprint(graph):016x}"
        if other and other.fingerprint == fingerprint:
            features = tuple(_with_classes(graph, f, feature) for f, feature in enumerate(other.features))
            return other if features == other.features else replace(other, features=features)
        types = [
            tuple(decode(lib.pontis_type_name(graph, of, t)) for t in range(lib.pontis_type_count(graph, of)))
            for of in (NODES, EDGES)
        ]
        reverses = {name: lib.pontis_type_reverse(graph, t) for t, name in enumerate(types[EDGES])}
        return cls(
            fingerprint=fingerprint,
            partitions=lib.pontis_graph_partitions(graph),
            node_types=types[NODES],
            edge_types=types[EDGES],
            reverse={name: types[EDGES][t] for name, t in reverses.items() if t != ANY_TYPE},
            features=tuple(_read_feature(graph, f, types) for f in range(lib.pontis_feature_count(graph))),
            typed_ids=bool(lib.pontis_graph_has_typed_ids(graph)),
            node_weights=bool(lib.pontis_graph_has_weights(graph, NODES)),
            edge_weights=bool(lib.pontis_graph_has_weights(graph, EDGES)),
            edge_times=bool(lib.pontis_graph_has_edge_times(graph)),
        )

    @functools.cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Feature]]:
        found: dict[tuple[str, str], list[Feature]] = {}
        for feature in self.features:
            found.setdefault((feature.of, feature.name), []).append(feature)
        return found

    def columns(self, name: str, of: Literal["node", "edge"] = "node") -> list[Feature]:
        """The features of that name: one for each type that has it."""
        if (of, name) not in self._by_name:
            known = ", ".join(other for entity, other in self._by_name if entity == of) or "none"
            raise NotFoundError(f'unknown {of} feature "{name}" (the graph has: {known})')
        return self._by_name[of, name]

    def feature(self, name: str, type: str | None = None, of: Literal["node", "edge"] = "node") -> Feature:
        """`type` is needed if several have the feature, since each has its own width and classes."""
        columns = self.columns(name, of)
        found = [column for column in columns if type in (None, column.type)]
        if len(found) != 1:
            owners = ", ".join(column.type for column in columns)
            raise (InvalidError if found else NotFoundError)(f'name a type that has "{name}": {owners}')
        return found[0]


def _read_feature(graph: Pointer, f: int, types: list[tuple[str, ...]]) -> Feature:
    entity = lib.pontis_feature_entity(graph, f)
    feature = Feature(
        name=decode(lib.pontis_feature_name(graph, f)),
        of="node" if entity == NODES else "edge",
        type=types[entity][lib.pontis_feature_type(graph, f)],
        kind=list(DTYPES)[lib.pontis_feature_storage(graph, f)],
        width=lib.pontis_feature_width(graph, f),
        label_kind=LABEL_KINDS[lib.pontis_feature_label_kind(graph, f)],
        classes=(),
        float_type=FLOAT_TYPES[lib.pontis_feature_float_type(graph, f)],
    )
    return _with_classes(graph, f, feature)


def _with_classes(graph: Pointer, f: int, feature: Feature) -> Feature:
    """Reads only those that `feature` lacks, since a column may have millions."""
    known, count = feature.classes, lib.pontis_feature_class_count(graph, f)
    added = tuple(decode(lib.pontis_feature_class_name(graph, f, c)) for c in range(len(known), count))
    return feature if count == len(known) else replace(feature, classes=known[:count] + added)
