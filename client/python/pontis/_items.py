"""Nodes and edges as queries give them: handles, whose ids and details are fetched when first read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import ClosedError, MismatchError
from ._memory import Result
from ._native import SPLITS

if TYPE_CHECKING:
    from ._graph import Graph

Id: TypeAlias = int | str
Ids: TypeAlias = "Nodes | Id | ArrayLike | Iterable[Id] | Mapping[str, ArrayLike | Iterable[Id]]"
Selection: TypeAlias = slice | Sequence[int] | NDArray[Any]
SHOWN = 8


def _named(names: Sequence[str], numbers: NDArray[Any]) -> NDArray[np.object_]:
    return np.array(names, object).take(numbers)


class _Items:
    _DESCRIBE = ""
    _PICKLED: tuple[str, ...] = ()

    def __init__(self, graph: "Graph", handles: NDArray[np.int64], described: Result | None = None) -> None:
        self._owner: Graph | None = graph
        self._fingerprint = graph.schema.fingerprint
        self.handles = handles
        """Numbers from 0, valid in every version of one build. They are dense until it is updated."""
        if described:
            self._described = described

    @property
    def _graph(self) -> "Graph":
        if self._owner is None:
            raise ClosedError("these were pickled without their graph: pass them to its nodes() or edges()")
        return self._owner

    def _ask(self, query: str) -> Result:
        return self._graph._session.ask(query, len(self), np.ascontiguousarray(self.handles), len(self))

    def _handles_in(self, graph: "Graph") -> NDArray[np.int64]:
        if self._fingerprint != graph.schema.fingerprint:
            raise MismatchError(
                f"these handles are of the build {self._fingerprint}, "
                f"and the graph is {graph.schema.fingerprint}: pass ids instead"
            )
        return np.ascontiguousarray(self.handles)

    @cached_property
    def _described(self) -> Result:
        return self._ask(self._DESCRIBE)

    @cached_property
    def type_numbers(self) -> NDArray[np.int32]:
        """Positions in the schema's node_types or edge_types."""
        return self._described.per_item("types", np.int32)

    @cached_property
    def _split_numbers(self) -> NDArray[np.uint8]:
        return self._described.per_item("splits", np.uint8)

    @cached_property
    def splits(self) -> NDArray[np.object_]:
        return _named(SPLITS, self._split_numbers)

    @cached_property
    def weights(self) -> NDArray[np.float32]:
        return self._described.per_item("weights", np.float32)

    def __len__(self) -> int:
        return len(self.handles)

    def _select(self, which: Selection) -> Self:
        part = object.__new__(type(self))
        part._owner, part._fingerprint, part.handles = self._owner, self._fingerprint, self.handles[which]
        vars(part).update({name: vars(self)[name][which] for name in self._PICKLED if name in vars(self)})
        return part

    def __getstate__(self) -> dict[str, Any]:
        """Without the graph, which the receiver would have to load."""
        kept = {name: getattr(self, name) for name in ("handles", "_fingerprint", *self._PICKLED)}
        return {**kept, "_owner": None}


class Nodes(_Items):
    """Reads as a sequence of ids. Passed back to a query, it needs no translation."""

    _DESCRIBE = "describe_nodes"
    _PICKLED = ("ids",)

    @cached_property
    def ids(self) -> NDArray[Any]:
        """As bare_ids; but where each type has its own ids, texts such as "user:17"."""
        return self.texts if self._graph.schema.typed_ids else self.bare_ids

    @cached_property
    def bare_ids(self) -> NDArray[Any]:
        """Without their types. int64 (uint64 if one needs it), or if one is a text, ints and strs."""
        result = self._ask("numbered_node_ids")
        numbers, textual = result.per_item("values", np.uint64), result.unanswered()
        if not textual.any():
            return numbers if numbers.max(initial=0) >= 2**63 else numbers.view(np.int64)
        ids, texts = numbers.astype(object), self.texts[textual]
        ids[textual] = [text.partition(":")[2] for text in texts] if self._graph.schema.typed_ids else texts
        return ids

    @cached_property
    def texts(self) -> NDArray[np.object_]:
        """Every id as a str, numbers too."""
        joined = self._ask("node_ids").per_item("values", np.uint8).tobytes()
        return np.array(joined.decode(errors="surrogateescape").split("\0")[:-1], object)

    @cached_property
    def types(self) -> NDArray[np.object_]:
        return _named(self._graph.schema.node_types, self.type_numbers)

    def tolist(self) -> list[Id]:
        ids: list[Id] = self.ids.tolist()
        return ids

    def __iter__(self) -> Iterator[Id]:
        return iter(self.tolist())

    @overload
    def __getitem__(self, which: int) -> Id: ...
    @overload
    def __getitem__(self, which: Selection) -> "Nodes": ...
    def __getitem__(self, which: int | Selection) -> "Id | Nodes":
        if isinstance(which, int | np.integer):
            one: Id = self.ids.item(range(len(self))[which])
            return one
        return self._select(which)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.ids, dtype) if copy else np.asarray(self.ids, dtype)

    def __eq__(self, other: object) -> bool:
        """As lists of ids compare."""
        return self.tolist() == list(other) if isinstance(other, Nodes | list | tuple) else NotImplemented

    def __repr__(self) -> str:
        try:
            shown = ", ".join(map(repr, self[:SHOWN]))
        except ClosedError:
            return f"<{len(self)} nodes of a closed graph>"
        return f"Nodes([{shown}{f', ... {len(self)} in all' if len(self) > SHOWN else ''}])"


class Edges(_Items):
    """Edges, with an array for each of their properties."""

    _DESCRIBE = "describe_edges"
    _PICKLED = ("sources", "targets", "types")

    @cached_property
    def sources(self) -> Nodes:
        return Nodes(self._graph, self._described.per_item("sources", np.int64))

    @cached_property
    def targets(self) -> Nodes:
        return Nodes(self._graph, self._described.per_item("nodes", np.int64))

    @cached_property
    def types(self) -> NDArray[np.object_]:
        return _named(self._graph.schema.edge_types, self.type_numbers)

    @cached_property
    def times(self) -> NDArray[np.int64]:
        """The least int64 for an edge without one."""
        return self._described.per_item("times", np.int64)

    def tolist(self) -> list[tuple[Id, Id]]:
        return list(zip(self.sources, self.targets, strict=True))

    def __iter__(self) -> Iterator[tuple[Id, Id]]:
        return iter(self.tolist())

    def __getitem__(self, which: Selection) -> "Edges":
        if isinstance(which, int | np.integer):
            raise TypeError("edges take a slice, a mask or a list of positions: for one, write edges[[i]]")
        return self._select(which)

    def __repr__(self) -> str:
        return f"<{len(self)} edges>"
