"""What the loaders share: epochs, ranks, and threads that make batches ahead."""

import functools
import hashlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import torch.distributed
from numpy.typing import NDArray

from .._errors import DataError, InvalidError
from .._graph import Graph
from .._native import call, call_out, encode, lib
from .._options import EdgeChoice, Fanouts, Names, fanouts_text, joined, native_options
from .._results import Blocks
from .._shares import Share
from ._convert import Converter
from ._hops import RelationSampler
from ._relations import Relation, counts_by_relation, empty_relations

EPOCH_OPTIONS = ("batch_size", "shuffle", "drop_last", "seed", "rank", "world_size", "threads", "transform")
FILTER_OPTIONS = (
    "edge_types",
    "edge_splits",
    "edge_where",
    "neighbor_where",
    "parameters",
    "after",
    "window",
)
SAMPLE_OPTIONS = (*FILTER_OPTIONS, "weighted", "replace", "order")
WAY_OUT = "or let examples see their future with temporal=False"


class Options(EdgeChoice, total=False):
    """docs/reference/python-api.md describes them."""

    batch_size: int
    shuffle: bool
    drop_last: bool
    seed: int
    rank: int
    world_size: int
    threads: int
    neighbor_where: str | None
    window: int | str | timedelta | np.timedelta64 | None
    weighted: bool
    replace: bool
    order: Literal["stored", "weight", "recent"]
    features: str | Sequence[str] | Mapping[str, str | Sequence[str]]
    edge_features: str | Sequence[str]
    fill: float
    with_ids: bool
    with_weights: bool
    with_times: bool
    hetero: bool
    relations: Sequence[Relation]
    temporal: bool | None
    # PyG's own, which _keywords.py translates, with some more that have no effect or are refused.
    num_neighbors: Any
    transform: Callable[[Any], Any] | None
    num_workers: int
    time_attr: str | None
    weight_attr: str | None
    temporal_strategy: Literal["uniform", "last"]
    disjoint: bool


def _rank_and_world_size(options: dict[str, Any]) -> tuple[int, int]:
    if "world_size" in options or "rank" in options:
        if "world_size" not in options or (options["world_size"] > 1 and "rank" not in options):
            raise InvalidError("give rank and world_size together, or world_size=1 for every seed")
        return options.get("rank", 0), options["world_size"]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def needs_cutoffs(graph: Graph, entity: int, types: Names, fanouts: Fanouts = (), **sampling: Any) -> bool:
    names = None if types is None else encode(joined(types, ","))
    with graph._session as pointer, native_options(graph, sampling) as options:
        hops = fanouts_text(fanouts) or None
        return bool(call_out(lib.pontis_needs_cutoffs, pointer, entity, names, hops, options))


def require_edge_times(graph: Graph) -> None:
    try:
        with graph._session as pointer:
            call(lib.pontis_check_edge_times, pointer)
    except DataError as error:
        raise DataError(f"{error}, {WAY_OUT}") from None


class EpochLoader:
    """Each iteration is the next epoch. A batch depends only on the seed, epoch, rank and step.

    Its `graph` stays at the version that it was given: a model's sizes, and what the caller has indexed by
    handle, may not fit another.
    """

    temporal: bool
    _AS_PYG = False
    """Whether it has PyG's name, and so gives what PyG would where our own loaders differ."""

    def __init__(
        self,
        graph: Graph,
        fanouts: Fanouts | None,
        total: int,
        options: dict[str, Any],
        labels: bool = True,
        edge_label: str | None = None,
    ) -> None:
        if unknown := sorted(set(options) - set(Options.__annotations__)):
            raise TypeError(f"{type(self).__name__} takes no option {unknown[0]!r}")
        num_neighbors = options.pop("num_neighbors", None)
        if (fanouts is None) == (num_neighbors is None):
            raise InvalidError("give either fanouts or num_neighbors")
        if isinstance(fanouts, Mapping):
            fanouts, num_neighbors = None, fanouts
        if isinstance(getattr(num_neighbors, "values", None), list):  # PyG's NumNeighbors
            num_neighbors = num_neighbors.values
        by_type = isinstance(num_neighbors, Mapping) or hasattr(num_neighbors, "default")
        if by_type:
            options.setdefault("hetero", True)
        if self._AS_PYG:  # whose scripts name a type if they have HeteroData
            options.setdefault("hetero", graph.schema.typed_ids and len(graph.schema.node_types) > 1)
        self.graph, self.epoch, self._seed = graph, 0, options.get("seed", 0)
        self.batch_size: int = options.get("batch_size", 512)
        self.dataset = range(total)
        """As in a DataLoader, its length is the number of examples."""
        self.transform = options.get("transform")
        self._order: tuple[int, Any] = (-1, None)
        self._threads = options.get("threads", 2)
        if self._threads < 0:
            raise InvalidError(f"threads must be 0 or more, and is {self._threads}")
        rank, ranks = _rank_and_world_size(options)
        if ranks > 1 and graph.version and not graph._snapshot._is_named:
            raise InvalidError(
                f"{ranks} ranks share an epoch of a graph that has updates, and may each have found another "
                f"version the newest (this one {graph.version}): give all the same, with "
                "Graph(..., graph_version=N) or graph.at(N)"
            )
        self._share = Share(total, self.batch_size, rank, ranks, options.get("drop_last", False))
        self._pass: dict[str, Any] = {
            "shuffle": options.get("shuffle", True),
            "worker": rank,
            "workers": ranks,
        }
        contents = {k: value for k, value in options.items() if k not in EPOCH_OPTIONS + SAMPLE_OPTIONS}
        self._converter = Converter(
            graph, options.get("edge_types"), self._AS_PYG, labels, edge_label, **contents
        )
        self._fanouts: Fanouts = num_neighbors if fanouts is None else fanouts
        self._sampler: RelationSampler | None = None
        if fanouts is None and (relations := self._converter.relations):
            if empty := empty_relations(num_neighbors, self.metadata()[1]):
                self._converter.empty = empty
                num_neighbors = {key: counts for key, counts in num_neighbors.items() if key not in empty}
            sampler = RelationSampler(graph, counts_by_relation(num_neighbors, graph.schema, relations))
            self._fanouts, self._sampler = sampler.fanouts, sampler if sampler.is_needed else None
        elif by_type:
            raise InvalidError("num_neighbors by edge type needs HeteroData: leave hetero out")
        self._sampling = {name: options[name] for name in SAMPLE_OPTIONS if name in options}
        self._sampling["where"] = self._sampling.pop("neighbor_where", None)
        self._sampling.update(self._converter.details)
        self._sample((), 0)  # so that a wrong option is refused here

    def metadata(self) -> tuple[list[str], list[Relation]]:
        """The node and edge types of every HeteroData, as to_hetero() and HGTConv take them."""
        return self._converter.metadata()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iteration's epoch, as when resuming."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self._share.steps

    def __iter__(self) -> Iterator[Any]:
        self.epoch += 1
        batches = self._batches(self.epoch - 1)
        # In the caller's thread, so that a random transform draws in the batches' order.
        return (self.transform(batch) for batch in batches) if self.transform else batches

    def _batches(self, epoch: int) -> Iterator[Any]:
        steps, make = iter(range(len(self))), functools.partial(self._make, epoch, temporal=self.temporal)
        if not self._threads:
            yield from map(make, steps)
            return
        pool = ThreadPoolExecutor(self._threads, "pontis")
        try:
            ahead = deque(pool.submit(make, s) for s in itertools.islice(steps, self._threads))
            while ahead:
                self.graph._session.check()  # a forked child lacks the threads that it would wait for
                wait([ahead[0]])  # first, so that the next can reuse the memory of the caller's last batch
                ahead.extend(pool.submit(make, step) for step in itertools.islice(steps, 1))
                yield ahead.popleft().result()
        finally:
            if not self.graph._session.inherited:
                pool.shutdown(wait=False, cancel_futures=True)

    def _key(self, *use: object) -> int:
        text = " ".join(map(str, [self._seed, *use]))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")

    def _positions(self, epoch: int, step: int) -> NDArray[np.int64]:
        """Of a batch's examples, among those that the caller gave."""
        rows, share = self._share.batch(step), self._share
        positions = np.arange(rows.start, rows.stop, dtype=np.int64) * share.ranks + share.rank
        if not self._pass["shuffle"]:
            return positions
        made_for, order = self._order
        if made_for != epoch:
            order = np.random.default_rng(self._key("order", epoch)).permutation(len(self.dataset))
            self._order = epoch, order
        shuffled: NDArray[np.int64] = order[positions]
        return shuffled

    def _sample(self, seeds: Any, seed: int, **more: Any) -> Blocks:
        options = self._sampling | more
        if more.get("cutoffs", ()) is None and self.temporal:  # to see what the cut-offs hide
            options["window"] = None
        if self._sampler:
            return self._sampler.sample(seeds, seed, **options)
        return self.graph.sample(seeds, self._fanouts, seed=seed, expand_once=True, **options)

    def _require_visible_edges(self) -> None:
        """It ends at the first batch with an edge, so only a refusal costs a whole epoch."""
        if any(self._make(0, step, True).num_edges for step in range(len(self))):
            return
        if any(self._make(0, step, False).num_edges for step in range(len(self))):
            raise InvalidError(f"the cut-offs hide every edge: check that all times have one unit, {WAY_OUT}")

    def _make(self, epoch: int, step: int, temporal: bool) -> Any:
        raise NotImplementedError
