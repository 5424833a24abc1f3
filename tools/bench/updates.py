#!/usr/bin/env python3
"""Measures a live graph on the benchmark's graph, in alternating rounds, and prints a table.

The exit status is 1 if a row misses its goal.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from runners import CPUS, Figures, Pontis, Row, make_graph, parse_arguments, print_rows, run

EDGE_BYTES = 6.2  # of the benchmark's graph, with the rows' offsets and heaviest weights
HUB_DEGREES = (50_000, 5_000_000)


def write_csv(path: Path, **columns: object) -> None:
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_tables(arrays: Path, work: Path) -> int:
    """Gives the count of edges. New ones have their ends where the old ones do, so hubs gain the most."""
    targets, sources = np.load(arrays / "edge_index.npy")  # an import of arrays turns the edges round
    weights, rng = np.load(arrays / "edge_weight.npy"), np.random.default_rng(0)
    order, tenth = rng.permutation(len(weights)), len(weights) // 10
    write_csv(work / "all.csv", src=sources[order], dst=targets[order], weight=weights[order])
    for name, count in {"tenth": tenth, "added": tenth // 2}.items():
        ends = {end: rng.choice(ids, count) for end, ids in {"src": sources, "dst": targets}.items()}
        write_csv(work / f"{name}.csv", **ends, weight=rng.choice(weights, count))
    write_csv(work / "removed.csv", src=sources[order[: tenth // 2]], dst=targets[order[: tenth // 2]])
    return len(weights)


def seconds_of(*command: object) -> float:
    started = time.perf_counter()
    run(*command)
    return time.perf_counter() - started


def medians(rounds: int, key: str, *sides: Callable[[], Figures]) -> list[float]:
    runs = [[side()[key] for side in sides] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*runs, strict=True)]


def apply_rate(args: argparse.Namespace, built: Pontis) -> list[Row]:
    def importing() -> Figures:
        output = ["--output", args.work / "imported", "--overwrite", "--json"]
        return {
            "rate": args.edges
            / seconds_of(args.bin / "graph_partition", "--edges", args.work / "all.csv", *output)
        }

    def updating() -> Figures:
        graph = ["--data_dir", built.copy("updated").graph]
        return {
            "rate": args.edges
            // 10
            / seconds_of(args.bin / "graph_update", *graph, "--edges", args.work / "tenth.csv")
        }

    imported, updated = medians(args.rounds, "rate", importing, updating)
    title = f"graph_update over the importer: {updated:,.0f} and {imported:,.0f} edges a second"
    return [(title, updated / imported, "at least 0.1", updated >= imported / 10)]


def sampling(args: argparse.Namespace, built: Pontis) -> list[Row]:
    changed = built.copy("changed")
    tables = [
        "--remove_edges",
        args.work / "removed.csv",
        "--edges",
        args.work / "added.csv",
        "--batch_rows=10000",
    ]
    run(args.bin / "graph_update", "--data_dir", changed.graph, *tables)
    sides = [built, changed, *([Pontis(args.before, built.graph, built.threads)] if args.before else [])]
    runs = [[side.bench("sample", "--batches=300") for side in sides] for _ in range(args.rounds)]
    rates, memory = (
        [statistics.median(each[key] for each in side) for side in zip(*runs, strict=True)]
        for key in ("items_per_second", "peak_rss_mb")
    )
    topology = args.edges * EDGE_BYTES / 2**20
    share, growth = rates[1] / rates[0], 1 + (memory[1] - memory[0]) / topology
    rows = [
        (
            f"sample with a tenth of the edges changed: {rates[1]:.0f} and {rates[0]:.0f} batches a second",
            share,
            "at least 0.667",
            share >= 2 / 3,
        ),
        (
            f"the topology's memory then: {memory[1] - memory[0]:.0f} MiB more than {topology:.0f}",
            growth,
            "at most 2",
            growth <= 2,
        ),
    ]
    if args.before:
        rows.append(
            (
                "sample with no updates, over --before",
                rates[0] / rates[2],
                "at least 0.97",
                rates[0] >= 0.97 * rates[2],
            )
        )
    return rows


def visibility(args: argparse.Namespace, built: Pontis) -> list[Row]:
    served = built.copy("served")
    with served.two_shards(
        "--replicas=2", *([f"--update_log={args.update_log}"] if args.update_log else [])
    ) as cluster:
        seen = run(args.bin / "graph_bench", "stream", *cluster.options)
    rate, late = seen["edges_per_second"], seen["visible_after_acknowledged_p99_ms"]
    return [
        (
            f"ms from acknowledged to visible, 99th percentile, at {rate:,.0f} edges a second",
            late,
            "at most 100",
            late <= 100 and rate >= 9900,
        ),
        ("the same from when the batch was due to be sent", seen["visible_after_due_p99_ms"], "", True),
    ]


def hubs(args: argparse.Namespace, built: Pontis) -> list[Row]:
    def grow(hub: Pontis) -> Figures:
        return hub.copy("grown").bench("grow_hub")

    graphs = []
    for degree in HUB_DEGREES:
        write_csv(
            args.work / "hub.csv",
            src=np.zeros(degree, int),
            dst=np.arange(1, degree + 1),
            time=np.zeros(degree, int),
        )
        graphs.append(Pontis(built.bin, args.work / f"hub-{degree}", threads=1))
        graphs[-1].partition("--edges", args.work / "hub.csv", "--undirected")
    small, large = medians(args.rounds, "edge_ns", *(partial(grow, hub) for hub in graphs))
    return [
        (
            f"adding to a hub of 5 million over one of 50,000: {large:.0f} and {small:.0f} ns an edge",
            large / small,
            "at most 2",
            large <= 2 * small,
        )
    ]


def main() -> None:
    parts = {part.__name__: part for part in (apply_rate, sampling, visibility, hubs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the graphs and tables")
    parser.add_argument("--arrays", type=Path, help="what make_graph.py wrote; default: WORK/arrays")
    parser.add_argument(
        "--before", type=Path, help="the programs of an earlier Pontis, to set sample against"
    )
    parser.add_argument("--update_log", help="a new Kafka topic for the servers, instead of their folder")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parse_arguments(parser, rounds=5)
    arrays = args.arrays or args.work / "arrays"
    make_graph(sys.executable, arrays)
    args.work.mkdir(parents=True, exist_ok=True)
    built = Pontis(args.bin, args.work / "G", len(CPUS))
    built.partition("--numpy", arrays)
    with ProcessPoolExecutor(1) as apart:  # our children would start with this process's peak of memory
        args.edges = apart.submit(write_tables, arrays, args.work).result()
    print_rows([row for name in args.only for row in parts[name](args, built)])


if __name__ == "__main__":
    main()
