"""What queries give: rows of nodes or edges, feature values and blocks, all over the library's memory."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError, MissingValueError
from ._items import Edges, Nodes
from ._memory import Lease, Result
from ._native import lib
from ._schema import DTYPES, Feature

if TYPE_CHECKING:
    from ._graph import Graph

Items = TypeVar("Items", Nodes, Edges)


@dataclass(frozen=True, eq=False)
class Rows(Generic[Items]):
    """A row for each position of the request: row i is items[offsets[i] : offsets[i + 1]]."""

    offsets: NDArray[np.int64]
    items: Items

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Items:
        row = range(len(self))[row]
        return self.items[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Items]:
        return (self[row] for row in range(len(self)))

    def tolist(self) -> list[list[Any]]:
        """The ids of all rows, translated in one call."""
        flat = self.items.tolist()
        return [list(flat[begin:end]) for begin, end in itertools.pairwise(self.offsets.tolist())]


@dataclass(frozen=True, eq=False)
class Neighbors(Rows[Nodes]):
    """`degrees` has an entry a row. The rest have one an item, if an option asked for them; else None."""

    degrees: NDArray[np.int64]
    edges: Edges | None
    type_numbers: NDArray[np.int32] | None
    weights: NDArray[np.float32] | None
    times: NDArray[np.int64] | None


def _edges(graph: "Graph", handles: NDArray[Any] | None) -> Edges | None:
    return None if handles is None else Edges(graph, handles)


def read_neighbors(graph: "Graph", result: Result) -> Neighbors:
    return Neighbors(
        result.offsets(),
        Nodes(graph, result.per_item("nodes", np.int64)),
        result.per_row("degrees", np.int64),
        _edges(graph, result.optional("edges", np.int64)),
        result.optional("types", np.int32),
        result.optional("weights", np.float32),
        result.optional("times", np.int64),
    )


@dataclass(frozen=True, eq=False)
class Values:
    """A feature of any kind. Row i is flat[offsets[i] : offsets[i + 1]], unless missing[i]."""

    name: str
    kind: str
    offsets: NDArray[np.int64]
    flat: NDArray[Any]
    missing: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.missing)

    def __getitem__(self, row: int) -> Any:
        """None if it is missing; else bytes, an int or an array."""
        row = range(len(self))[row]
        if self.missing[row]:
            return None
        values = self.flat[self.offsets[row] : self.offsets[row + 1]]
        if self.kind == "bytes":
            return values.tobytes()
        return values.item() if self.kind in ("int64", "category") else values

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))


def read_values(columns: list[Feature], result: Result) -> Values:
    name, kind = columns[0].name, columns[0].kind
    return Values(name, kind, result.offsets(), result.per_item("values", DTYPES[kind]), result.unanswered())


def require_present(values: Values, owners: Nodes | Edges) -> None:
    if len(missing := np.flatnonzero(values.missing)):
        first = f"the {'node' if isinstance(owners, Nodes) else 'edge'} {owners[missing[:1]].tolist()[0]!r}"
        more = f", nor have {len(missing) - 1} more" if len(missing) > 1 else ""
        raise MissingValueError(f'{first} (position {missing[0]}) has no "{values.name}"{more}', missing)


def as_matrix(
    values: Values, columns: list[Feature], owners: Nodes | Edges, fill: float | None
) -> NDArray[Any]:
    """Writes `fill` into `values`. `columns` are those that the owners may have."""
    widths = {column.width for column in columns}
    if 0 in widths:
        raise InvalidError(
            f'"{values.name}" holds {values.kind}, which make no matrix: read it with values()'
        )
    if fill is None:
        require_present(values, owners)
    if len(widths) > 1:
        widths = set(np.diff(values.offsets)[~values.missing].tolist()) or widths
    if len(widths) > 1:
        raise InvalidError(
            f'"{values.name}" has the widths {sorted(widths)}: ask for nodes or edges of one type'
        )
    width = widths.pop()
    if len(values.flat) == len(values) * width:
        matrix = values.flat.reshape(len(values), width)
    else:  # where types differ in width, a missing row has no items
        matrix = np.empty((len(values), width), values.flat.dtype)
        matrix[~values.missing] = values.flat.reshape(-1, width)
    if fill is not None and values.missing.any():
        if values.kind != "dense" and not float(fill).is_integer():
            raise InvalidError(f'"{values.name}" holds integers, so {fill} cannot fill it')
        matrix[values.missing] = fill
    return matrix if values.kind == "dense" else matrix[:, 0]


@dataclass(frozen=True, eq=False)
class Hop:
    """Row i is the node blocks.nodes[i]. Its edges lead to neighbors[offsets[i] : offsets[i + 1]], which are
    positions in blocks.nodes too. The rest is None unless an option asked for it."""

    offsets: NDArray[np.int64]
    neighbors: NDArray[np.int32]
    edges: Edges | None
    type_numbers: NDArray[np.int32] | None
    weights: NDArray[np.float32] | None
    times: NDArray[np.int64] | None
    coefficients: NDArray[np.float32] | None
    self_coefficients: NDArray[np.float32] | None

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def sources(self) -> NDArray[np.int64]:
        """The row of each edge."""
        return np.repeat(np.arange(self.rows), np.diff(self.offsets))


@dataclass(frozen=True, eq=False)
class Blocks:
    """A multi-hop sample. `nodes` has the seeds first, then what each hop added; hops[0] is the seeds'."""

    nodes: Nodes
    hops: tuple[Hop, ...]
    node_seeds: NDArray[np.int32] | None
    """With cut-offs, a node is listed once for each seed that reaches it, and this says which."""

    @property
    def seeds(self) -> Nodes:
        return self.nodes[: self.hops[0].rows] if self.hops else self.nodes


def _read_hop(graph: "Graph", lease: Lease, hop: int) -> Hop:
    blocks = lease.pointer
    rows = lib.pontis_blocks_rows(blocks, hop)
    offsets = lease.array(lib.pontis_blocks_offsets(blocks, hop), np.int64, rows + 1)
    count = int(offsets[-1])
    return Hop(
        offsets,
        lease.array(lib.pontis_blocks_neighbors(blocks, hop), np.int32, count),
        _edges(graph, lease.optional(lib.pontis_blocks_edges(blocks, hop), np.int64, count)),
        lease.optional(lib.pontis_blocks_types(blocks, hop), np.int32, count),
        lease.optional(lib.pontis_blocks_weights(blocks, hop), np.float32, count),
        lease.optional(lib.pontis_blocks_times(blocks, hop), np.int64, count),
        lease.optional(lib.pontis_blocks_coefficients(blocks, hop), np.float32, count),
        lease.optional(lib.pontis_blocks_self_coefficients(blocks, hop), np.float32, rows),
    )


def read_blocks(graph: "Graph", lease: Lease) -> Blocks:
    hops = lib.pontis_blocks_hops(lease.pointer)
    count = lib.pontis_blocks_rows(lease.pointer, hops)
    return Blocks(
        Nodes(graph, lease.array(lib.pontis_blocks_nodes(lease.pointer), np.int64, count)),
        tuple(_read_hop(graph, lease, hop) for hop in range(hops)),
        lease.optional(lib.pontis_blocks_node_seeds(lease.pointer), np.int32, count),
    )
