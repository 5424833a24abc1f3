#!/usr/bin/env python3
"""Times the workload `train` in PyTorch Geometric on one GPU: a JSON line for each set-up and precision.

  loader       pyg-lib's (else torch-sparse's) sampler in DataLoader workers; SAGEConv on edge_index
  gpu_edges    a sampler in plain torch on the GPU; SAGEConv on edge_index
  gpu_csr      the same sampler; SAGEConv on torch.sparse CSR
  gpu_padded   fixed shapes, so the host never waits; SAGEConv's weights, but a hand-written aggregation
  gpu_graphed  gpu_padded with the whole step, sampling included, replayed as one CUDA graph

All of them expand only new nodes at each hop, as PyG does, and compute only the rows the next layer reads.
The last two go beyond what PyG offers, and are reported apart. The exit status is 1 if a set-up failed.
"""

import argparse
import gc
import importlib
import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch_geometric
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import SAGEConv

from workloads import BATCH_SIZE, FANOUTS, HIDDEN, LEARNING_RATE, WARM_UP, Ids

PRECISIONS = ("float32", "tf32", "bfloat16")
NO_LABEL = -100  # what cross_entropy ignores


class Graph:
    """The arrays, with one more node, `blank`, to pad with: it has no edges, features or label."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        x, y, edges = (np.load(folder / f"{name}.npy") for name in ("x", "y", "edge_index"))
        self.train: Ids = np.load(folder / "train_idx.npy")
        self.test: Ids = np.load(folder / "test_idx.npy")
        self.device, self.blank, self.classes = device, len(y), int(y.max()) + 1
        self.x = functional.pad(torch.from_numpy(x).to(device), (0, 0, 0, 1))
        self.y = torch.from_numpy(np.append(y, NO_LABEL)).to(device)
        # The edges are sorted and symmetric, so this is both CSR and CSC.
        self.host_starts = torch.from_numpy(np.searchsorted(edges[0], np.arange(self.blank + 2)))
        self.host_neighbors = torch.from_numpy(edges[1])
        self.starts, self.neighbors = self.host_starts.to(device), self.host_neighbors.to(device)
        self.degrees = self.starts.diff()
        self.counting = torch.arange(self.blank + max(BATCH_SIZE, *FANOUTS) + 2, device=device)

    def draw(self, nodes: Tensor, fanout: int) -> tuple[Tensor, Tensor]:
        """Positions in `neighbors`, uniform without replacement, and which are real: [nodes, fanout] each."""
        degrees = self.degrees[nodes].unsqueeze(1)
        # Floyd's algorithm for all nodes at once: a pick that repeats an earlier one becomes its own upper
        # bound. Its cost does not depend on the degree, and a short row comes out as 0, 1, 2, ...
        bounds = (degrees - fanout).clamp_(min=0) + self.counting[:fanout]
        picks = torch.randint(2**62, bounds.shape, device=self.device).remainder_(bounds + 1)
        for done in range(1, fanout):
            rest = picks[:, done:]
            torch.where(rest == picks[:, done - 1 : done], bounds[:, done:], rest, out=rest)
        return picks + self.starts[nodes].unsqueeze(1), picks < degrees

    def unseen(self, found: Tensor, seen: Tensor) -> Tensor:
        """A mask over all nodes, which is cheaper than the sort in torch.unique at this size."""
        mask = torch.zeros(self.blank + 1, dtype=torch.bool, device=self.device)
        return mask.index_fill_(0, found, True).index_fill_(0, seen, False)[: self.blank]

    def relabel(self, ids: Tensor, nodes: Tensor) -> Tensor:
        """Where each of `ids` is in `nodes`."""
        return torch.zeros_like(self.degrees).scatter_(0, nodes, self.counting[: len(nodes)])[ids]


class Batch(NamedTuple):
    nodes: Tensor  # hop by hop, seeds first
    edges: Tensor  # [source, target] as positions in `nodes`, sorted by target
    sizes: list[tuple[int, int]]  # (targets, edges) up to and including each hop


def sample_on_device(graph: Graph, seeds: Tensor) -> Batch:
    nodes, frontier, sources, targets, sizes, edges = seeds, seeds, [], [], [], 0
    for fanout in FANOUTS:
        positions, real = graph.draw(frontier, fanout)
        row, column = real.nonzero(as_tuple=True)
        sources.append(graph.neighbors[positions[row, column]])
        targets.append(row + (len(nodes) - len(frontier)))
        edges += len(row)
        sizes.append((len(nodes), edges))
        frontier = graph.unseen(sources[-1], nodes).nonzero().squeeze(1)
        nodes = torch.cat([nodes, frontier])
    return Batch(nodes, torch.stack([graph.relabel(torch.cat(sources), nodes), torch.cat(targets)]), sizes)


def host_library() -> str | None:
    if torch_geometric.typing.WITH_PYG_LIB:
        return "pyg_lib"
    return "torch_sparse" if torch_geometric.typing.WITH_TORCH_SPARSE else None


class HostSampler:
    """A data set indexed by seeds. It calls the operator under NeighborLoader, which is faster bare."""

    def __init__(self, graph: Graph) -> None:
        dtype = torch.int32 if host_library() == "pyg_lib" else torch.int64
        self.starts, self.neighbors = graph.host_starts.to(dtype), graph.host_neighbors.to(dtype)

    def __getitem__(self, seeds: Ids) -> Batch:
        arguments = self.starts, self.neighbors, torch.tensor(seeds, dtype=self.starts.dtype), list(FANOUTS)
        if host_library() == "pyg_lib":
            sample = importlib.import_module("pyg_lib").sampler.neighbor_sample
            sources, targets, nodes, _, rows, counts = sample(*arguments, csc=True, return_edge_id=False)
            sizes = list(zip(accumulate(rows[:-1]), accumulate(counts), strict=True))
        else:
            nodes, sources, targets, _ = torch.ops.torch_sparse.neighbor_sample(*arguments, False, True)
            # It does not say where the hops end, but it numbers the nodes in the order it finds them.
            sizes, known = [], len(seeds)
            for _ in FANOUTS:
                edges = int(torch.searchsorted(targets, known))
                sizes.append((known, edges))
                known = max(known, int(sources[:edges].max()) + 1 if edges else 0)
        # 32 bits halve what crosses shared memory and the bus.
        return Batch(nodes.int(), torch.stack([sources, targets]).int(), sizes)


class Setup:
    """A fresh model, and a way to feed it."""

    def __init__(self, graph: Graph, precision: str, workers: int) -> None:
        torch.manual_seed(0)
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        self.graph, self.workers, self.cuda = graph, workers, graph.device.type == "cuda"
        self.x = graph.x
        if precision == "bfloat16":  # zero columns align the rows to 16 bytes, for the fast tensor kernels
            self.x = functional.pad(graph.x.bfloat16(), (0, -graph.x.shape[1] % 8))
        widths = self.x.shape[1], HIDDEN, HIDDEN, graph.classes
        self.layers = torch.nn.ModuleList(SAGEConv(a, b, "mean") for a, b in pairwise(widths))
        self.layers.to(graph.device)
        self.optimizer = torch.optim.Adam(
            self.layers.parameters(), lr=LEARNING_RATE, fused=True, capturable=self.cuda
        )
        self.edges: Any = 0  # sampled so far: a tensor where only the device knows
        self.prepare()

    def prepare(self) -> None:
        """Untimed work of its own."""

    def batches(self, seeds: Ids) -> Iterable[Any]:
        raise NotImplementedError

    def adjacency(self, edges: Tensor, rows: int, h: Tensor) -> Tensor:
        return edges

    def predict(self, batch: Any) -> tuple[Tensor, Tensor]:
        """Logits and labels."""
        self.edges += batch.edges.shape[1]
        h = self.x.index_select(0, batch.nodes)
        for layer, (rows, edges) in zip(self.layers, reversed(batch.sizes), strict=True):
            h = layer((h, h[:rows]), self.adjacency(batch.edges[:, :edges], rows, h), (len(h), rows))
            if layer is not self.layers[-1]:
                h = h.relu_()
        return h, self.graph.y.index_select(0, batch.nodes[: len(h)])

    def autocast(self) -> AbstractContextManager[None]:
        on = self.x.dtype == torch.bfloat16
        context: AbstractContextManager[None]
        context = torch.autocast(self.graph.device.type, torch.bfloat16, enabled=on, cache_enabled=False)
        return context

    def step(self, batch: Any) -> None:
        self.optimizer.zero_grad()
        with self.autocast():
            loss = functional.cross_entropy(*self.predict(batch))
        loss.backward()
        self.optimizer.step()

    def accuracy(self) -> float:
        with torch.no_grad(), self.autocast():
            pairs = map(self.predict, self.batches(self.graph.test))
            correct = sum((logits.argmax(1) == labels).sum() for logits, labels in pairs)
        return int(correct) / len(self.graph.test)

    def clock(self) -> float:
        if self.cuda:
            torch.cuda.synchronize()
        return time.perf_counter()

    def check(self) -> None:
        """Raises if the results are not to be trusted."""


class Loader(Setup):
    def prepare(self) -> None:
        self.pending: list[Ids] = []  # refilled for each pass, so that the workers can stay
        self.loader = torch.utils.data.DataLoader(
            HostSampler(self.graph),
            sampler=self.pending,
            batch_size=None,
            num_workers=self.workers,
            persistent_workers=True,
            pin_memory=self.cuda,
            multiprocessing_context="fork",
            timeout=60,
        )

    def batches(self, seeds: Ids) -> Iterator[Batch]:
        self.pending[:] = np.split(seeds, range(BATCH_SIZE, len(seeds), BATCH_SIZE))
        for nodes, edges, sizes in self.loader:
            nodes, edges = (ids.to(self.graph.device, non_blocking=True) for ids in (nodes, edges))
            yield Batch(nodes, edges.long(), sizes)


class GpuEdges(Setup):
    def prepare(self) -> None:
        # The sampler must read sizes back. On a stream of its own it does not wait for the previous step.
        self.stream = torch.cuda.Stream(priority=-1) if self.cuda else None

    def batches(self, seeds: Ids) -> Iterator[Batch]:
        for ids in torch.from_numpy(seeds).to(self.graph.device).split(BATCH_SIZE):
            if self.stream is None:
                yield sample_on_device(self.graph, ids)
                continue
            with torch.cuda.stream(self.stream):
                batch = sample_on_device(self.graph, ids)
            training = torch.cuda.current_stream()
            training.wait_stream(self.stream)
            batch.nodes.record_stream(training)
            batch.edges.record_stream(training)
            yield batch


class GpuCsr(GpuEdges):
    def adjacency(self, edges: Tensor, rows: int, h: Tensor) -> Tensor:
        starts = torch.searchsorted(edges[1], self.graph.counting[: rows + 1])
        ones = h.new_ones(edges.shape[1])
        return torch.sparse_csr_tensor(starts, edges[0], ones, (rows, len(h)), check_invariants=False)


class WeightedSum(torch.autograd.Function):  # type: ignore[misc]
    """embedding_bag, which gathers and sums in one kernel, with a backward pass that needs no sort."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, sources: Tensor, targets: Tensor, starts: Tensor, weights: Tensor
    ) -> Tensor:
        ctx.save_for_backward(sources, targets, weights)
        ctx.shape = h.shape
        return functional.embedding_bag(sources, h, starts, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sources, targets, weights = ctx.saved_tensors
        messages = gradient.index_select(0, targets).mul_(weights.unsqueeze(1))
        return gradient.new_zeros(ctx.shape).index_add_(0, sources, messages), None, None, None, None


class GpuPadded(Setup):
    """Each hop has a fixed number of rows, and each row `fanout` edges, the unused ones of weight zero."""

    def prepare(self) -> None:
        # Room for the worst case would waste much of the work, so trial batches set it, and check() tells.
        graph, rng = self.graph, np.random.default_rng(1)
        trials = (torch.from_numpy(rng.permutation(graph.train)[:BATCH_SIZE]) for _ in range(4))
        ends = [[rows for rows, _ in sample_on_device(graph, ids.to(graph.device)).sizes] for ids in trials]
        room = (min(int(most * 1.06) + 64, graph.blank) for most in np.diff(ends).max(axis=0))
        self.rows = [BATCH_SIZE, *room]
        widths = np.repeat(FANOUTS, self.rows)
        self.targets = torch.from_numpy(np.repeat(np.arange(len(widths)), widths)).to(graph.device)
        self.starts = torch.from_numpy(widths.cumsum() - widths).to(graph.device)
        self.sizes = [(rows, int(widths[:rows].sum())) for rows in accumulate(self.rows)]
        self.edges = torch.zeros((), dtype=torch.int64, device=graph.device)
        self.overflow = torch.zeros((), dtype=torch.bool, device=graph.device)

    def batches(self, seeds: Ids) -> Iterable[Any]:
        padded = np.pad(seeds, (0, -len(seeds) % BATCH_SIZE), constant_values=self.graph.blank)
        return list(torch.from_numpy(padded).to(self.graph.device).split(BATCH_SIZE))

    def sample(self, seeds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The nodes to compute, and each edge's source (an id in the graph) and weight."""
        graph, nodes, frontier, sources, weights = self.graph, seeds, seeds, [], []
        for hop, fanout in enumerate(FANOUTS, 1):
            positions, real = graph.draw(frontier, fanout)
            # An unused edge is a loop: it finds no new node, and spreads the backward pass's atomic adds.
            sources.append(torch.where(real, graph.neighbors[positions * real], frontier[:, None]).flatten())
            counts = real.sum(1, keepdim=True)
            weights.append((real / counts.clamp(min=1)).flatten())
            self.edges.add_(counts.sum())
            if hop < len(FANOUTS):  # the last hop's features are read in place, so it needs no numbering
                ranks = graph.unseen(sources[-1], nodes).cumsum(0)
                self.overflow.logical_or_(ranks[-1] > self.rows[hop])
                frontier = torch.searchsorted(ranks, graph.counting[1 : self.rows[hop] + 1])  # or `blank`
                nodes = torch.cat([nodes, frontier])
        return nodes, torch.cat(sources), torch.cat(weights).to(self.x.dtype)

    def predict(self, batch: Any) -> tuple[Tensor, Tensor]:
        nodes, sources, weights = self.sample(batch)
        # Unused edges of unused rows would land on any `blank` row, perhaps one that a later layer lacks.
        inner = self.sizes[-2][1]
        local = self.graph.relabel(sources[:inner], nodes)
        local = torch.where(sources[:inner] == self.graph.blank, self.targets[:inner], local)
        h = self.x
        for layer, (rows, edges) in zip(self.layers, reversed(self.sizes), strict=True):
            ids, own = (sources, h.index_select(0, nodes)) if h is self.x else (local[:edges], h[:rows])
            mean = WeightedSum.apply(h, ids, self.targets[:edges], self.starts[:rows], weights[:edges])
            # SAGEConv's sum, with the second product added by the matrix kernel itself.
            h = layer.lin_l(mean).addmm_(own, layer.lin_r.weight.to(own.dtype).t())
            if layer is not self.layers[-1]:
                h = h.relu_()
        return h, self.graph.y.index_select(0, batch)

    def check(self) -> None:
        if self.overflow:
            raise RuntimeError(f"a batch did not fit in {self.rows} rows")


class GpuGraphed(GpuPadded):
    def prepare(self) -> None:
        super().prepare()
        self.stream, self.recording, self.steps = torch.cuda.Stream(), torch.cuda.CUDAGraph(), 0
        self.seeds = torch.zeros(BATCH_SIZE, dtype=torch.int64, device=self.graph.device)

    def step(self, batch: Any) -> None:
        self.seeds.copy_(batch)
        self.steps += 1
        if self.steps > WARM_UP:
            self.recording.replay()
            return
        # The warm-up batches double as the eager steps that must precede a capture, which runs nothing.
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            super().step(self.seeds)
        torch.cuda.synchronize()
        if self.steps == WARM_UP:
            self.optimizer.zero_grad()
            with torch.cuda.graph(self.recording, stream=self.stream, capture_error_mode="thread_local"):
                super().step(self.seeds)


SETUPS: dict[str, type[Setup]] = {
    "loader": Loader,
    "gpu_edges": GpuEdges,
    "gpu_csr": GpuCsr,
    "gpu_padded": GpuPadded,
    "gpu_graphed": GpuGraphed,
}


def epoch(setup: Setup, seeds: Ids, warm_up: int) -> tuple[float, int]:
    """Seconds, scaled from the timed seeds to all of them, and edges per timed batch."""
    batches = iter(setup.batches(seeds))
    for batch in islice(batches, warm_up):
        setup.step(batch)
    edges, start = int(setup.edges), setup.clock()
    for batch in batches:
        setup.step(batch)
    seconds, timed = setup.clock() - start, len(seeds) - warm_up * BATCH_SIZE
    return seconds * len(seeds) / timed, round((int(setup.edges) - edges) / -(-timed // BATCH_SIZE))


def measure(name: str, graph: Graph, precision: str, epochs: int, workers: int) -> dict[str, Any]:
    if name == "loader" and host_library() is None:
        return {"skipped": "neither pyg-lib nor torch-sparse can be imported"}
    if name == "gpu_graphed" and graph.device.type != "cuda":
        return {"skipped": "needs a CUDA device"}
    setup, rng = SETUPS[name](graph, precision, workers), np.random.default_rng(0)
    seconds, edges = epoch(setup, rng.permutation(graph.train), WARM_UP)
    result: dict[str, Any] = {"seconds_per_epoch": round(seconds, 4), "edges_per_batch": edges}
    result["accuracy"] = round(setup.accuracy(), 4)
    # Later epochs are timed whole: in the first, loader workers get ahead during the warm-up.
    if later := [epoch(setup, rng.permutation(graph.train), 0)[0] for _ in range(epochs - 1)]:
        result["later_seconds_per_epoch"] = round(statistics.median(later), 4)
    setup.check()
    return result | ({"sampler": host_library(), "workers": workers} if name == "loader" else {})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("arrays", type=Path, help="the folder that make_graph.py wrote")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--precision", nargs="+", choices=PRECISIONS, default=["float32"])
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--workers", type=int, default=max(1, len(os.sched_getaffinity(0)) - 2))
    args = parser.parse_args()
    if min(args.epochs, args.workers) < 1:
        parser.error("--epochs and --workers must be positive")
    if args.device.type == "cuda":
        torch.cuda.set_device(args.device.index or 0)
        torch.set_num_threads(1)  # idle OpenMP threads would spin on the workers' cores
    graph = Graph(args.arrays, args.device)
    if len(graph.train) <= WARM_UP * BATCH_SIZE:
        parser.error(f"the graph needs more than {WARM_UP * BATCH_SIZE} train nodes")

    failed = False
    version = f"{torch_geometric.__version__} (torch {torch.__version__})"
    for name in args.setups:
        for precision in args.precision:
            try:
                result = measure(name, graph, precision, args.epochs, args.workers)
            except Exception as error:
                traceback.print_exc()
                result, failed = {"error": repr(error)[:300]}, True
            line = {"peer": "pyg", "version": version, "setup": name, "precision": precision, **result}
            print(json.dumps(line), flush=True)
            gc.collect()  # ends the workers, and leaves no CUDA garbage for the next ones to inherit
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
