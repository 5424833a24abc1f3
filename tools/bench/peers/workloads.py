"""The workloads of graph_bench in PyTorch, and how they are timed. A peer brings the sampler and the layers.

The constants must be those of graph_bench.
"""

import argparse
import ctypes
import multiprocessing
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

FANOUTS, BATCH_SIZE, WARM_UP, HIDDEN, LEARNING_RATE = (15, 10, 5), 1024, 3, 256, 0.003
WALKS, WALK_LENGTH, NODE2VEC_P, NODE2VEC_Q = 100_000, 80, 0.5, 2.0
TIME_SPAN = 1 << 30
Ids: TypeAlias = NDArray[np.int64]
Figures: TypeAlias = dict[str, Any]


class Batch(NamedTuple):
    nodes: Tensor  # seeds first
    edge_count: int
    graph: Any  # in the peer's own form


Loader: TypeAlias = Callable[[Ids], Iterable[Batch]]


def load(arrays: Path, name: str) -> Tensor:
    return torch.from_numpy(np.load(arrays / f"{name}.npy"))


def node_count(arrays: Path) -> int:
    return len(np.load(arrays / "y.npy", mmap_mode="r"))


def load_adjacency(arrays: Path, dtype: DTypeLike) -> tuple[Tensor, Tensor]:
    """Offsets and neighbours. The edges are sorted and symmetric, so this is both CSR and CSC."""
    edges = np.load(arrays / "edge_index.npy", mmap_mode="r")
    offsets = np.searchsorted(edges[0], np.arange(node_count(arrays) + 1)).astype(dtype)
    edges = np.load(arrays / "edge_index.npy", mmap_mode="r")  # unmaps the first row's pages
    return torch.from_numpy(offsets), torch.from_numpy(np.array(edges[1], dtype))


def keep_freed_memory() -> None:
    """Makes glibc reuse large blocks, and not fault in new pages for each batch. Both peers advise a caching
    allocator on the CPU, and this needs no LD_PRELOAD."""
    m_trim_threshold, m_mmap_max, libc = -1, -4, ctypes.CDLL(None)
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, 2**31 - 1)


def train_seeds(args: argparse.Namespace) -> Ids:
    """Train nodes for the warm-up and then an epoch. In `train`, the warm-up is part of the epoch."""
    nodes = np.load(args.arrays / "train_idx.npy")
    count = (WARM_UP + (args.batches or -(-len(nodes) // BATCH_SIZE))) * BATCH_SIZE
    if args.workload == "train" and not args.batches:
        count = max(len(nodes), (WARM_UP + 1) * BATCH_SIZE)
    rng = np.random.default_rng(0)
    return np.concatenate([rng.permutation(nodes) for _ in range(-(-count // len(nodes)))])[:count]


def rate(count: int, items: str, seconds: float) -> Figures:
    return {"seconds": round(seconds, 3), "items": items, "items_per_second": round(count / seconds, 3)}


def time_batches(batches: Iterable[Batch], step: Callable[[Batch], object]) -> Figures:
    stream = iter(batches)
    for batch in islice(stream, WARM_UP):
        step(batch)
    count = edges = nodes = 0
    start = end = time.perf_counter()
    for batch in stream:
        step(batch)
        count, edges, nodes = count + 1, edges + batch.edge_count, nodes + len(batch.nodes)
        end = time.perf_counter()  # leaves out the workers' shutdown
    return rate(count, "batches", end - start) | {
        "batches": count,
        "edges_per_second": round(edges / (end - start)),
        "edges_per_batch": round(edges / count),
        "nodes_per_batch": round(nodes / count),
    }


def sample(args: argparse.Namespace, loader: Loader) -> Figures:
    x = load(args.arrays, "x") if args.workload == "load" else None
    keep_freed_memory()
    return time_batches(loader(train_seeds(args)), lambda batch: x is None or x.index_select(0, batch.nodes))


def train(
    args: argparse.Namespace, loader: Loader, sage_conv: Any, forward: Callable[..., Tensor]
) -> Figures:
    """forward(layers, batch.graph, features) gives the logits of the batch's seeds."""
    x, y = load(args.arrays, "x"), load(args.arrays, "y")
    widths = x.shape[1], HIDDEN, HIDDEN, int(y.max()) + 1
    layers = torch.nn.ModuleList(sage_conv(a, b, "mean") for a, b in pairwise(widths))
    optimizer = torch.optim.Adam(layers.parameters(), lr=LEARNING_RATE)
    keep_freed_memory()

    def predict(batch: Batch) -> tuple[Tensor, Tensor]:
        logits = forward(layers, batch.graph, x.index_select(0, batch.nodes))
        return logits, y[batch.nodes[: len(logits)]]

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(*predict(batch)).backward()
        optimizer.step()

    seeds = train_seeds(args)
    figures = time_batches(loader(seeds), step)
    epochs = (len(seeds) - WARM_UP * BATCH_SIZE) / len(load(args.arrays, "train_idx"))
    figures["seconds_per_epoch"] = round(figures["seconds"] / epochs, 2)
    test = np.load(args.arrays / "test_idx.npy")[: args.test_batches and args.test_batches * BATCH_SIZE]
    if len(test):
        with torch.no_grad():
            pairs = map(predict, loader(test))
            correct = sum(int((logits.argmax(1) == labels).sum()) for logits, labels in pairs)
        figures["accuracy"] = round(correct / len(test), 4)
    return figures


def time_walks(arrays: Path, walk: Callable[[Tensor], Tensor]) -> Figures:
    """`walk` maps start nodes to a matrix with a walk in each row, padded with -1."""
    starts = torch.from_numpy(np.random.default_rng(0).permutation(node_count(arrays))[:WALKS])
    walk(starts[:1000])
    start = time.perf_counter()
    walks = walk(starts)
    seconds = time.perf_counter() - start
    steps = int((walks[:, 1:] >= 0).sum())
    return rate(steps, "steps", seconds) | {"steps": steps}


def requests_per_second(
    predict: Callable[[Tensor], Tensor], nodes: int, processes: int, threads: int, seconds: float
) -> float:
    """Of that many forked processes together."""
    context = multiprocessing.get_context("fork")
    warmed_up, rates = context.Barrier(processes), context.Array("d", processes)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def serve(number: int) -> None:
        torch.set_num_threads(threads)
        seeds, count = (
            torch.from_numpy(np.random.default_rng().integers(nodes, size=(1 << 18, 1), dtype=np.int32)),
            0,
        )
        for seed in seeds[-200:]:
            predict(seed)
        warmed_up.wait(timeout=60)
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            predict(seeds[count % len(seeds)])
            count += 1
        rates[number] = count / elapsed

    servers = [context.Process(target=serve, args=(number,)) for number in range(processes)]
    for server in servers:
        server.start()
    for server in servers:
        server.join()
    if any(server.exitcode for server in servers):
        raise RuntimeError("a process failed")
    return float(sum(rates[:]))


def time_requests(args: argparse.Namespace, ways: Mapping[str, Callable[[Tensor], Tensor]]) -> Figures:
    """Tries each way in one process with all threads, and in a process for each. It times the best."""
    keep_freed_memory()
    nodes = node_count(args.arrays)
    setups = {
        f"{name}, {processes} x {threads} threads": (predict, nodes, processes, threads)
        for name, predict in ways.items()
        for processes, threads in {(1, args.threads), (args.threads, 1)}
    }
    trials = {name: round(requests_per_second(*setup, args.seconds / 8)) for name, setup in setups.items()}
    best = max(trials, key=trials.__getitem__)
    rate = round(requests_per_second(*setups[best], args.seconds), 3)
    return {"items": "requests", "items_per_second": rate, "setup": best, "trials": trials}
