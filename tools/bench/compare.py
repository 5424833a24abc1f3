#!/usr/bin/env python3
"""Times Pontis and its peers in turn, and prints the table of docs/reference/performance.md.

Each figure is a median of rounds. Every run's own figures go to standard error. The exit status is 1 if a
row misses its goal. Run it on an idle machine, after peers/make_envs.sh.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from chart import bar_chart
from runners import CPUS, ROOT, Figures, Peers, Pontis, make_graph, parse_arguments, three_digits

Runs: TypeAlias = dict[str, Callable[[], Figures]]


@dataclass(frozen=True)
class Figure:
    run: str
    key: str = "items_per_second"


@dataclass(frozen=True)
class Row:
    title: str
    ours: Figure
    peer: str
    theirs: Figure
    unit: str
    goal: float
    accuracy: tuple[str, float] | None = None  # its key, and the least that counts

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")


def rate(title: str, run: str, peer: str, unit: str, goal: float) -> Row:
    return Row(title, Figure(run), peer, Figure(f"{peer} {run}"), unit, goal)


DGL_EPOCH = Figure("DGL train", "seconds_per_epoch")
ROWS = [
    rate("`sample`", "sample", "DGL", "batches/s", 8),
    rate("`sample_weighted`", "sample_weighted", "DGL", "batches/s", 10),
    rate("`load`", "load", "DGL", "batches/s", 2.4),
    rate("`walk`", "walk", "PyG", "M steps/s", 15),
    rate("`node2vec`", "node2vec", "DGL", "M steps/s", 6),
    rate("`sample`, 2 shards over gRPC", "remote_sample", "DistDGL", "batches/s", 6),
    rate("`load`, 2 shards, one in process", "hosted_load", "DistDGL", "batches/s", 2),
    Row(
        "the same with no feature cache",
        Figure("uncached_load"),
        "DistDGL",
        Figure("DistDGL hosted_load"),
        "batches/s",
        2,
    ),
    Row(
        "`train`, an epoch",
        Figure("train", "seconds_per_epoch"),
        "DGL",
        DGL_EPOCH,
        "s",
        1.6,
        ("accuracy", 0.927),
    ),
    Row(
        "`train`, peak memory",
        Figure("train", "peak_rss_mb"),
        "DGL",
        Figure("DGL train", "peak_rss_mb"),
        "MiB",
        2,
    ),
    Row(
        "`scalable_sage` to 92%",
        Figure("scalable_sage", "train_seconds"),
        "DGL's epoch",
        DGL_EPOCH,
        "s",
        4,
        ("test_accuracy", 0.92),
    ),
    Row(
        "`train`, 2 shards and 1 parameter server",
        Figure("remote_train", "train_seconds"),
        "embedded",
        Figure("embedded_train", "train_seconds"),
        "s",
        0.65,
        ("test_accuracy", 0.927),
    ),
]


def all_runs(pontis: Pontis, peers: Peers) -> Runs:
    return {
        "sample": lambda: pontis.bench("sample"),
        "DGL sample": lambda: peers.bench("dgl", "sample"),
        "sample_weighted": lambda: pontis.bench("sample_weighted"),
        "DGL sample_weighted": lambda: peers.bench("dgl", "sample_weighted"),
        "load": lambda: pontis.bench("load"),
        "DGL load": lambda: peers.bench("dgl", "load"),
        "walk": lambda: pontis.bench("walk"),
        "PyG walk": lambda: peers.bench("pyg", "walk"),
        "node2vec": lambda: pontis.bench("node2vec"),
        "DGL node2vec": lambda: peers.bench("dgl", "node2vec"),
        "remote_sample": lambda: pontis.bench_remote("sample"),
        "DistDGL remote_sample": lambda: peers.bench("distdgl", "sample"),
        "hosted_load": lambda: pontis.bench_hosting("load"),
        "uncached_load": lambda: pontis.bench_hosting("load", "--feature_cache=0"),
        "DistDGL hosted_load": lambda: peers.bench("distdgl", "load"),
        "train": lambda: pontis.bench("train"),
        "DGL train": lambda: peers.bench("dgl", "train"),
        "scalable_sage": lambda: pontis.train("scalable_sage"),
        "remote_train": lambda: pontis.train_remote("graphsage"),
        "embedded_train": lambda: pontis.train("graphsage"),
    }


def measure(runs: Runs, rounds: int) -> dict[str, list[Figures]]:
    results: dict[str, list[Figures]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            results[name].append(run())
            print(name, json.dumps(results[name][-1]), file=sys.stderr)
    return results


def table_row(row: Row, results: dict[str, list[Figures]]) -> tuple[float, bool, str]:
    """Its ratio, whether it meets its goal, and its line of the table."""

    def median(figure: Figure) -> float:
        return float(statistics.median(figures[figure.key] for figures in results[figure.run]))

    def text(value: float) -> str:
        return three_digits(value / 1e6 if row.unit.startswith("M ") else value)

    ours, theirs = median(row.ours), median(row.theirs)
    ratio = ours / theirs if row.is_rate else theirs / ours
    is_met, ours_text = ratio >= row.goal, f"{text(ours)} {row.unit}"
    if row.accuracy:
        accuracy = median(Figure(row.ours.run, row.accuracy[0]))
        is_met &= accuracy >= row.accuracy[1]
        ours_text += f", {accuracy:.2%} correct"
    goal = f"{row.goal:g}" if is_met else f"{row.goal:g}, missed"
    return (
        ratio,
        is_met,
        f"| {row.title} | {ours_text} | {row.peer}, {text(theirs)} | {ratio:#.3g} | {goal} |",
    )


def main() -> None:
    names = list(dict.fromkeys(row.ours.run for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the graph, which is kept")
    for peer in ("dgl", "pyg"):
        python = ROOT / "build" / "peers" / peer / "bin" / "python"
        parser.add_argument(f"--{peer}", type=Path, default=python, help="its Python; default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="ROW", help="%(choices)s")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    args = parse_arguments(parser, rounds=3, threads=2)
    if args.threads > len(CPUS):
        parser.error(f"--threads is more than the {len(CPUS)} usable CPUs")
    os.sched_setaffinity(0, CPUS[-args.threads :])  # servers inherit it
    pontis = Pontis(args.bin, args.work / "G", args.threads)
    peers = Peers(args.dgl, args.pyg, args.work / "graph", args.threads)
    make_graph(args.pyg, peers.arrays)
    pontis.partition(peers.arrays)
    rows = [row for row in ROWS if row.ours.run in args.only]
    needed = {figure.run for row in rows for figure in (row.ours, row.theirs)}
    results = measure(
        {name: run for name, run in all_runs(pontis, peers).items() if name in needed}, args.rounds
    )
    ratios, met, lines = zip(*(table_row(row, results) for row in rows), strict=True)
    print("| workload | Pontis | peer | ratio | goal |", "| --- | --- | --- | --- | --- |", *lines, sep="\n")
    if args.chart:
        labels = [f"{row.title.replace('`', '')} ({row.peer})" for row in rows]
        bars = list(zip(labels, ratios, strict=True))
        args.chart.write_text(bar_chart("Pontis over its peer; the line is a tie", bars))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
