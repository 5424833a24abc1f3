"""Edge types as triples. A batch has each stored edge turned round, under the reverse type."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .._errors import InvalidError, NotFoundError
from .._graph import Graph
from .._native import SPLITS
from .._schema import Schema

Relation: TypeAlias = tuple[str, str, str]
EDGES_TO_INSPECT = 1 << 14


def is_triple(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 3 and all(isinstance(v, str) for v in value)


def infer_relations(graph: Graph, edge_types: Sequence[str]) -> list[Relation]:
    """The schema does not say which node types an edge type joins, so this looks at some of its edges."""
    names = graph.schema.node_types
    if len(names) == 1:
        return [(names[0], name, names[0]) for name in edge_types]
    found = []
    for name in edge_types:
        edges = graph.pass_edges(0, EDGES_TO_INSPECT, edge_types=name, edge_splits=SPLITS[1:])
        ends = zip(edges.sources.types, edges.targets.types, strict=True)
        found += [(source, name, target) for source, target in sorted(set(ends))]
    return found


def turned(schema: Schema, relation: Relation) -> Relation:
    """What a batch calls a stored relation, and the other way round."""
    source, name, target = relation
    opposite = name.removeprefix("rev_") if name.startswith("rev_") else f"rev_{name}"
    return target, schema.reverse.get(name, opposite), source


def find_relation(graph: Graph, relation: Relation) -> tuple[str | None, bool]:
    """The stored type that has the relation's edges, if any, and whether it has them turned round."""
    for stored, is_turned in (relation, False), (turned(graph.schema, relation), True):
        if stored[1] in graph.schema.edge_types and stored in infer_relations(graph, [stored[1]]):
            return stored[1], is_turned
    return None, False


def empty_relations(num_neighbors: Any, known: Sequence[Relation]) -> list[Relation]:
    """The graph keeps no relation without edges. Beside all that it has, another triple is no misspelling."""
    if not isinstance(num_neighbors, Mapping) or not all(key in num_neighbors for key in known):
        return []
    return [key for key in num_neighbors if is_triple(key) and key not in known]


def counts_by_relation(
    num_neighbors: Any, schema: Schema, relations: Sequence[Relation]
) -> dict[Relation, list[int]]:
    """Its keys are a batch's relations, and those of the result the stored `relations`."""
    given: Mapping[Any, Any] = {}
    default = num_neighbors
    if hasattr(num_neighbors, "default"):  # PyG's NumNeighbors
        given, default = num_neighbors.values, num_neighbors.default
    elif isinstance(num_neighbors, Mapping):
        given, default = num_neighbors, None
    stored = {turned(schema, relation): relation for relation in relations}
    given = {key: counts for name, counts in given.items() for key in _meant(name, list(stored))}
    found = {}
    for key, relation in stored.items():
        if (counts := given.get(key, default)) is None:
            raise InvalidError(f"num_neighbors lacks the edge type {key}: give it zeros to leave it out")
        found[relation] = [-1 if count == "all" else operator.index(count) for count in counts]
        if min(found[relation], default=0) < -1:
            raise InvalidError(f"num_neighbors must be counts, or -1 for all, and has {counts}")
    if len({len(counts) for counts in found.values()}) > 1:
        raise InvalidError("num_neighbors must have as many hops for every edge type")
    return found


def _meant(name: Any, known: list[Relation]) -> list[Relation]:
    """PyG also writes a triple as its middle name, as its two ends, or joined by "__"."""
    found = [key for key in known if name in (key, key[1], key[::2], "__".join(key))]
    if not found:
        raise NotFoundError(f"num_neighbors names the edge type {name!r}, and a batch has: {known}")
    return found
