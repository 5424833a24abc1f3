#!/usr/bin/env python3
"""Times the workload `sample` in graph_bench and from Python in turn, and prints the rates as JSON.

Python does it twice: by Graph.sample() on its own threads, and by Graph.batches(). The exit status is 1 if
either keeps less than --least of graph_bench's rate. Needs the package: pip install . in the checkout.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeAlias

import pontis
from runners import CPUS, Figures, Pontis, parse_arguments

FANOUTS, BATCH_SIZE, WARM_UP = "15,10,5", 1024, 3  # as in bench.h
Sizes: TypeAlias = Iterator[tuple[int, int]]
Sampler: TypeAlias = Callable[[pontis.Graph, range, int], Sizes]


def size(blocks: pontis.Blocks) -> tuple[int, int]:
    """Its seeds and its edges."""
    return blocks.hops[0].rows, sum(len(hop.neighbors) for hop in blocks.hops)


def batches_per_epoch(graph: pontis.Graph) -> int:
    return -(-graph.count_nodes(split="train") // BATCH_SIZE)


def by_sample(graph: pontis.Graph, numbers: range, threads: int) -> Sizes:
    per_epoch = batches_per_epoch(graph)

    def sample(number: int) -> tuple[int, int]:
        epoch, step = divmod(number, per_epoch)
        seeds = graph.pass_nodes(step * BATCH_SIZE, BATCH_SIZE, seed=epoch, node_splits="train")
        return size(graph.sample(seeds, FANOUTS, seed=number))

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(sample, numbers)


def by_batches(graph: pontis.Graph, numbers: range, threads: int) -> Sizes:
    with graph.batches(
        FANOUTS,
        seed=0,
        node_splits="train",
        batch_size=BATCH_SIZE,
        first_batch=numbers.start,
        epochs=-(-numbers.stop // batches_per_epoch(graph)),
        prefetch=threads,
    ) as loader:
        yield from (size(batch.blocks) for batch in islice(loader, len(numbers)))


def time_python(sampler: Sampler, graph: pontis.Graph, count: int, threads: int) -> Figures:
    list(sampler(graph, range(WARM_UP), threads))
    started = time.perf_counter()
    seeds, edges = map(sum, zip(*sampler(graph, range(WARM_UP, WARM_UP + count), threads), strict=True))
    full = seeds / BATCH_SIZE  # an epoch ends with a short batch
    return {"items_per_second": full / (time.perf_counter() - started), "edges_per_batch": edges / full}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True, help="a graph with train nodes")
    parser.add_argument("--least", type=float, default=0.8, help="default: %(default)s")
    args = parse_arguments(parser, threads=len(CPUS), batches=300, rounds=5)
    os.sched_setaffinity(0, CPUS[-args.threads :])  # those that graph_bench takes

    programs = Pontis(args.bin, args.data_dir, args.threads)
    samplers: dict[str, Sampler] = {"sample": by_sample, "batches": by_batches}
    runs: dict[str, list[Figures]] = {name: [] for name in ["graph_bench", *samplers]}
    with pontis.Graph(args.data_dir, threads=args.threads) as graph:
        for _ in range(args.rounds):
            runs["graph_bench"].append(programs.bench("sample", "--batches", args.batches))
            for name, sampler in samplers.items():
                runs[name].append(time_python(sampler, graph, args.batches, args.threads))
    rates = {name: [round(run["items_per_second"], 1) for run in done] for name, done in runs.items()}
    ratios = {
        name: statistics.median(rates[name]) / statistics.median(rates["graph_bench"]) for name in samplers
    }
    result = {
        "threads": args.threads,
        "edges_per_batch": {name: round(done[0]["edges_per_batch"]) for name, done in runs.items()},
        "batches_per_second": rates,
        "ratio": {name: round(ratio, 3) for name, ratio in ratios.items()},
    }
    print(json.dumps(result))
    if min(ratios.values()) < args.least:
        sys.exit(f"Python keeps less than {args.least:.0%} of graph_bench's rate")


if __name__ == "__main__":
    main()
