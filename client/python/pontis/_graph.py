"""A graph and its queries. Each translates ids to handles, calls the C API, and wraps the result."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _options as opt
from ._errors import Error, HandleError, ImpossibleError, InvalidError, NotFoundError
from ._ids import NO_HANDLE, find, integers, type_number
from ._items import Edges, Ids, Nodes
from ._loader import Loader
from ._memory import BLOCKS, Result
from ._native import ALL, ANY_TYPE, EDGES, NODES, SPLITS, call_out, encode, lib
from ._options import fanouts_text, native_options, seed_or_random, unsigned
from ._results import Blocks, Neighbors, Rows, Values, as_matrix, read_blocks, read_neighbors, read_values
from ._schema import Feature, Schema
from ._session import Session
from ._update import write_update

HOST_SETTINGS = ("host_shard", "data_dir", "mmap", "shard_idx", "shard_num", "listen", "advertise")
PATH_SETTINGS = ("data_dir", "update_log", "kafka_config")

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def _setting(name: str, value: Any) -> object:
    """Paths become absolute, since a log is opened later, and a pickled graph elsewhere."""
    if name in PATH_SETTINGS:
        path = os.fspath(value)
        return path if "://" in path else os.path.join(os.getcwd(), path)
    return ",".join(value) if isinstance(value, list | tuple) else value


def _at_one_version(
    method: Callable[Concatenate["Graph", Arguments], Answer],
) -> Callable[Concatenate["Graph", Arguments], Answer]:
    """Its `self` is the snapshot, so a move by another thread reaches neither the call nor its result."""

    @wraps(method)
    def pinned(self: "Graph", /, *args: Arguments.args, **options: Arguments.kwargs) -> Answer:
        return method(self._snapshot, *args, **options)

    return pinned


class Graph:
    """A graph in this process or on a cluster. Any number of threads may share it.

        Graph("G")
        Graph(zk_addr="HOST:2181", zk_path="/demo")
        Graph(servers=["HOST:9000", "HOST:9001"])

    `settings` are those of docs/reference/c-api.md. A query without a `seed` draws a fresh one.

    It reads one version, the newest or `graph_version`, until refresh() or update() moves it.
    """

    def __init__(self, data_dir: str | os.PathLike[str] | None = None, **settings: object) -> None:
        given = {
            name: _setting(name, value)
            for name, value in (settings | {"data_dir": data_dir}).items()
            if value is not None
        }
        self._start(_Snapshot(Session.open(given), given, "graph_version" in given))

    def _start(self, snapshot: "_Snapshot") -> None:
        self._current = snapshot
        self._moving = threading.RLock()

    @property
    def _snapshot(self) -> "_Snapshot":
        """The version that it reads now, which results and loaders keep."""
        return self._current

    @property
    def _session(self) -> Session:
        return self._snapshot._own_session

    @property
    def schema(self) -> Schema:
        return self._session.schema

    @property
    def version(self) -> int:
        """How many batches of updates it includes."""
        return self._session.version

    @property
    def node_limit(self) -> int:
        """Every node's handle is below it. It counts the nodes that updates have removed too."""
        return self._session.node_limit

    def at(self, version: int) -> "Graph":
        """Another Graph, over the same memory and connections. Close both, in any order."""
        old, other = self._snapshot, Graph.__new__(Graph)
        other._start(_Snapshot(old._session.at(unsigned(version, "version"), False), old._settings, True))
        return other

    def refresh(self) -> int:
        """Moves to the newest version, and gives it. Running calls, results and loaders keep theirs."""
        self._move(None)
        return self.version

    def update(
        self,
        *,
        nodes: Any = None,
        edges: Any = None,
        remove_nodes: Any = None,
        remove_edges: Any = None,
        batch_id: str | None = None,
        kinds: Mapping[str, str] | None = None,
        **options: Any,
    ) -> int:
        """Applies a batch wholly or not at all, moves to the first version that has it, and gives that.

        Each table is as build() takes it, or a list of rows as dicts. `remove_nodes` may also be ids.
        With a `batch_id`, a retry changes nothing. `options` are those of graph_update.
        """
        tables = {"nodes": nodes, "edges": edges, "remove_nodes": remove_nodes, "remove_edges": remove_edges}
        version = write_update(self._snapshot, tables, kinds, options | {"batch_id": batch_id})
        try:
            if version > self.version:
                self._move(version)
        except Error as error:
            error.add_note(f"The batch was applied as version {version}, but the graph could not move there.")
            raise
        return version

    def _move(self, version: int | None) -> None:
        """Never back: another thread may have gone further, or a server that lags may have answered."""
        new = self._snapshot._sibling(lib.PONTIS_NEWEST)  # only this follows a compaction
        if version is not None and version < new.version:
            with contextlib.suppress(NotFoundError):  # it is before the new build
                new = new._sibling(version)
        with self._moving:
            if self.closed:
                new._session.close()
            elif new.version >= self.version:
                self._current = new
            self._session.check()

    def close(self) -> None:
        """Calls that are running finish, and later ones raise ClosedError. Arrays stay valid."""
        siblings = self._session.siblings
        # A version that another thread is opening either finds the graph closed, or is listed by then.
        while still_open := [session for session in siblings.copy() if not session.closed]:
            for session in still_open:
                session.close()

    @property
    @_at_one_version
    def closed(self) -> bool:
        return self._session.closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @_at_one_version
    def __reduce__(self) -> tuple[Any, ...]:
        """The receiver opens the same build and version anew. That of a host is a plain client."""
        given = self._snapshot._settings
        dropped = HOST_SETTINGS if given.get("host_shard") else ()
        settings = {key: value for key, value in given.items() if key not in dropped}
        return _reopen, (settings | {"graph_version": self.version}, self.schema.fingerprint)

    @_at_one_version
    def __repr__(self) -> str:
        usable = not self.closed and not self._session.inherited
        state = f"{self.count_nodes()} nodes, {self.count_edges()} edges" if usable else "closed"
        version = f" at version {self.version}" if self.version else ""
        return f"<pontis.Graph {self.schema.fingerprint}{version}: {state}>"

    @property
    @_at_one_version
    def shards(self) -> int:
        with self._session as graph:
            return int(lib.pontis_graph_shards(graph))

    @_at_one_version
    def count_nodes(
        self, type: str | None = None, split: str | None = None, **condition: Unpack[opt.NodeCondition]
    ) -> int:
        if any(value is not None for value in condition.values()):
            return self._pass_length(NODES, {"node_types": type, "node_splits": split, **condition})
        return self._count(NODES, type, split)

    @_at_one_version
    def count_edges(
        self, type: str | None = None, split: str | None = None, **condition: Unpack[opt.EdgeCondition]
    ) -> int:
        """An undirected edge counts twice."""
        if any(value is not None for value in condition.values()):
            return self._pass_length(
                EDGES, {"edge_types": type, "edge_splits": split or SPLITS[1:], **condition}
            )
        return self._count(EDGES, type, split)

    @_at_one_version
    def nodes(self, ids: Ids = (), *, handles: ArrayLike | None = None) -> Nodes:
        """The nodes with these ids, or else these handles. Raises UnknownIdError."""
        if handles is None:
            return Nodes(self, self._handles(ids))
        if not isinstance(ids, tuple) or ids:
            raise InvalidError("give ids or handles, not both")
        return Nodes(self, self._checked(handles, self.node_limit))

    @_at_one_version
    def edges(self, handles: Edges | ArrayLike) -> Edges:
        if not isinstance(handles, Edges):
            # Updates leave gaps that only the shards know, so then the first use refuses a wrong handle.
            return Edges(self, self._checked(handles, 2**63 if self.version else self.count_edges()))
        return handles if handles._owner is self else Edges(self, handles._handles_in(self))

    @_at_one_version
    def has_nodes(self, ids: Ids) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = find(self._session, ids, required=False) != NO_HANDLE
        return found

    @_at_one_version
    def matches(self, of: "Ids | Edges", **condition: Unpack[opt.MatchOptions]) -> NDArray[np.bool_]:
        """Whether each node meets `where`, or each edge `edge_where`."""
        entity, handles = self._entity_and_handles(of)
        result = self._ask("matches", len(handles), condition, entity, handles, len(handles))
        return result.per_item("values", np.bool_)

    @_at_one_version
    def find_edges(self, sources: Ids, targets: Ids, **options: Unpack[opt.EdgeFilters]) -> Rows[Edges]:
        """The edges from sources[i] to targets[i]. A row is empty where there is none."""
        begins, ends = self._pairs(sources, targets)
        result = self._ask("find_edges", len(ends), options, begins, ends, None, len(ends))
        return Rows(result.offsets(), Edges(self, result.per_item("edges", np.int64)))

    @_at_one_version
    def features(self, name: str, of: "Ids | Edges", *, fill: float | None = None) -> NDArray[Any]:
        """A dense feature as a float32 matrix; an int64, or a category's class numbers, as a vector.

        A node or edge without the value raises MissingValueError, unless there is a `fill`.
        """
        owners = self.edges(of) if isinstance(of, Edges) else self.nodes(of)
        return as_matrix(self.values(name, owners), self._columns(name, owners), owners, fill)

    @_at_one_version
    def values(self, name: str, of: "Ids | Edges") -> Values:
        """A feature of any kind, lists and bytes too, in which a missing value is None."""
        entity, handles = self._entity_and_handles(of)
        count = len(handles)
        result = self._session.ask("features", count, entity, encode(name), handles, count, key=name)
        return read_values(self._columns(name, of), result)

    @_at_one_version
    def degrees(self, nodes: Ids, **options: Unpack[opt.EdgeFilters]) -> NDArray[np.int64]:
        handles = self._handles(nodes)
        return self._ask("degrees", len(handles), options, handles, len(handles)).per_row("degrees", np.int64)

    @_at_one_version
    def neighbors(
        self, nodes: Ids, limit: int | None = None, **options: Unpack[opt.NeighborOptions]
    ) -> Neighbors:
        """The targets of each node's out-edges: all, or the first `limit` in the `order`."""
        handles, limit = self._handles(nodes), ALL if limit is None else unsigned(limit, "limit")
        size = len(handles) * limit
        return read_neighbors(self, self._ask("neighbors", size, options, handles, len(handles), limit))

    @_at_one_version
    def sample_neighbors(
        self,
        nodes: Ids,
        fanout: int,
        *,
        seed: int | None = None,
        **options: Unpack[opt.SampleNeighborOptions],
    ) -> Neighbors:
        """Up to `fanout` for each node; exactly that many with `replace`, unless it has none."""
        result = self._draw("sample_neighbors", nodes, unsigned(fanout, "fanout"), seed, options)
        return read_neighbors(self, result)

    @_at_one_version
    def walk(
        self, starts: Ids, length: int, *, seed: int | None = None, **options: Unpack[opt.WalkOptions]
    ) -> Rows[Nodes]:
        """Each row is its start and up to `length` steps. A dead end stops the walk."""
        result = self._draw("walk", starts, unsigned(length, "length"), seed, options)
        return Rows(result.offsets(), Nodes(self, result.per_item("nodes", np.int64)))

    @_at_one_version
    def sample_negatives(
        self,
        sources: Ids,
        count: int = 1,
        *,
        seed: int | None = None,
        allow_empty: bool = False,
        **options: Unpack[opt.NegativeOptions],
    ) -> Rows[Nodes]:
        """`count` nodes for each source. With `strict`, none is the source or its neighbour, and a source
        that leaves nothing to draw raises ImpossibleError, or with `allow_empty` gets an empty row."""
        nodes = self.nodes(sources)
        result = self._draw("sample_negatives", nodes, unsigned(count, "count"), seed, options)
        if not allow_empty and len(stuck := np.flatnonzero(result.unanswered())):
            first = f"{nodes[stuck[:1]][0]!r} (position {stuck[0]})"
            raise ImpossibleError(
                f"every node that could be drawn for {first} is itself or its neighbour", stuck
            )
        return Rows(result.offsets(), Nodes(self, result.per_item("nodes", np.int64)))

    @_at_one_version
    def sample_nodes(
        self, count: int, *, seed: int | None = None, **options: Unpack[opt.SampleNodeOptions]
    ) -> Nodes:
        """Independent draws from the whole graph."""
        count = unsigned(count, "count")
        result = self._ask("sample_nodes", count, options, count, seed_or_random(seed))
        return Nodes(self, result.per_item("nodes", np.int64))

    @_at_one_version
    def sample_edges(
        self, count: int, *, seed: int | None = None, **options: Unpack[opt.SampleEdgeOptions]
    ) -> Edges:
        count = unsigned(count, "count")
        result = self._ask("sample_edges", count, options, count, seed_or_random(seed))
        return Edges(self, result.per_item("edges", np.int64), result)

    @_at_one_version
    def pass_nodes(
        self,
        first: int = 0,
        count: int | None = None,
        *,
        seed: int = 0,
        **options: Unpack[opt.NodePassOptions],
    ) -> Nodes:
        """A pass has each selected node once, shuffled by the seed. This is all of it, or a piece."""
        return Nodes(self, self._read_pass(NODES, first, count, seed, options).per_item("nodes", np.int64))

    @_at_one_version
    def pass_edges(
        self,
        first: int = 0,
        count: int | None = None,
        *,
        seed: int = 0,
        **options: Unpack[opt.EdgePassOptions],
    ) -> Edges:
        result = self._read_pass(EDGES, first, count, seed, options)
        return Edges(self, result.per_item("edges", np.int64), result)

    @_at_one_version
    def node_pass_length(self, **options: Unpack[opt.NodePassOptions]) -> int:
        return self._pass_length(NODES, options)

    @_at_one_version
    def edge_pass_length(self, **options: Unpack[opt.EdgePassOptions]) -> int:
        return self._pass_length(EDGES, options)

    @_at_one_version
    def sample(
        self,
        seeds: Ids,
        fanouts: opt.Fanouts,
        *,
        seed: int | None = None,
        **options: Unpack[opt.SampleOptions],
    ) -> Blocks:
        """Several hops, the seeds' first: [15, 10], ["all", "all"] or [{"buys": 10, "views": 3}, 5]."""
        handles, hops = self._handles(seeds), fanouts_text(fanouts)
        with native_options(self, options) as native:
            arguments = handles, len(handles), hops, seed_or_random(seed), native
            lease = self._session.fill(BLOCKS, "sample_blocks", len(handles), *arguments, key=hops)
        return read_blocks(self, lease)

    @_at_one_version
    def subgraph(self, nodes: Ids, **options: Unpack[opt.SubgraphOptions]) -> Blocks:
        """One hop that holds every edge among the nodes."""
        handles = self._handles(nodes)
        with native_options(self, options) as native:
            count = len(handles)
            return read_blocks(self, self._session.fill(BLOCKS, "subgraph", count, handles, count, native))

    @_at_one_version
    def batches(
        self,
        fanouts: opt.Fanouts,
        *,
        features: str | Iterable[str] = (),
        labels: bool = False,
        fill: float | None = None,
        seed: int | None = None,
        **options: Unpack[opt.LoaderOptions],
    ) -> Loader:
        """Mini-batches of seed nodes with their blocks, features and labels, made ahead, in order."""
        if seed is None and (options.get("workers", 1) > 1 or options.get("first_batch")):
            raise InvalidError(
                "workers and first_batch take part of one sequence of batches, so they need a seed"
            )
        hops, names = fanouts_text(fanouts), opt.listed(features)
        return Loader(self, hops, seed_or_random(seed), names, bool(labels), fill, options)

    def _handles(self, ids: Ids) -> NDArray[np.int64]:
        if not isinstance(ids, Nodes):
            return find(self._session, ids, required=True)
        has_moved = ids._owner is not None and ids._owner._session.siblings is self._session.siblings
        if has_moved and ids._fingerprint != self.schema.fingerprint:  # to a compacted build
            return find(self._session, ids.ids, required=True)
        return ids._handles_in(self)

    def _entity_and_handles(self, of: "Ids | Edges") -> tuple[int, NDArray[np.int64]]:
        return (EDGES, of._handles_in(self)) if isinstance(of, Edges) else (NODES, self._handles(of))

    def _pairs(self, sources: Ids, targets: Ids) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        begins, ends = self._handles(sources), self._handles(targets)
        if len(begins) != len(ends):
            raise InvalidError(f"there are {len(begins)} sources and {len(ends)} targets")
        return begins, ends

    @staticmethod
    def _checked(handles: ArrayLike, count: int) -> NDArray[np.int64]:
        array = integers(handles, "handles")
        if len(wrong := np.flatnonzero(array.view(np.uint64) >= count)):
            raise HandleError(
                f"the handle {array[wrong[0]]} (position {wrong[0]}) is not from 0 to {count - 1}"
            )
        return array

    def _columns(self, name: str, of: object) -> list[Feature]:
        return self.schema.columns(name, "edge" if isinstance(of, Edges) else "node")

    def _count(self, entity: int, type: str | None, split: str | None) -> int:
        if split is not None and split not in SPLITS:
            raise InvalidError(f'unknown split "{split}" (there are: {", ".join(SPLITS)})')
        number = ANY_TYPE if type is None else type_number(self._session, entity, type)
        split_number = SPLITS.index(split) if split else lib.PONTIS_SPLIT_ANY
        with self._session as graph:
            return int(lib.pontis_graph_count(graph, entity, number, split_number))

    def _ask(self, query: str, size: int, options: Mapping[str, Any], *arguments: object) -> Result:
        with native_options(self, options) as native:
            return self._session.ask(query, size, *arguments, native)

    def _draw(
        self, query: str, nodes: Ids, each: int, seed: int | None, options: Mapping[str, Any]
    ) -> Result:
        handles = self._handles(nodes)
        return self._ask(
            query, len(handles) * each, options, handles, len(handles), each, seed_or_random(seed)
        )

    def _pass_length(self, entity: int, options: Mapping[str, Any]) -> int:
        with self._session as graph, native_options(self, options) as native:
            return int(call_out(lib.pontis_pass_length, graph, entity, native))

    def _read_pass(
        self, entity: int, first: int, count: int | None, seed: int, options: Mapping[str, Any]
    ) -> Result:
        count = self._pass_length(entity, options) if count is None else unsigned(count, "count")
        return self._ask(
            "pass_read", count, options, entity, unsigned(first, "first"), count, unsigned(seed, "seed")
        )


class _Snapshot(Graph):
    """A Graph that stays at its version. That is freed once no Graph, result or loader refers to it."""

    def __init__(self, session: Session, settings: Mapping[str, object], is_named: bool) -> None:
        self._own_session, self._settings = session, settings
        self._is_named = is_named
        """Whether the caller gave its number, and did not just get the newest."""
        weakref.finalize(self, session.close)

    @property
    def _snapshot(self) -> "_Snapshot":
        return self

    def _sibling(self, version: int) -> "_Snapshot":
        return _Snapshot(self._session.at(version, True), self._settings, False)

    def refresh(self) -> NoReturn:
        raise InvalidError(
            f"a loader's graph stays at version {self.version}: "
            "refresh or update the graph that you opened, and make a new loader"
        )

    def update(self, **_: Any) -> NoReturn:
        self.refresh()


def _reopen(settings: dict[str, Any], fingerprint: str) -> Graph:
    """It insists on the build only if it must, since that keeps refresh() from following a compaction."""
    with contextlib.suppress(NotFoundError):
        graph = Graph(**settings)
        if graph.schema.fingerprint == fingerprint:
            return graph
        graph.close()
    return Graph(**settings | {"fingerprint": fingerprint})
