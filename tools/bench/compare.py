#!/usr/bin/env python3
"""Times Pontis and its peers in turn, and prints the table of docs/reference/performance.md.

Each figure is a median of rounds. Every run's own figures go to standard error. The exit status is 1 if a
row misses its goal. Run it on an idle machine, after peers/make_envs.sh.
"""

import argparse
import json
import math
import os
import statistics
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from chart import bar_chart
from runners import CPUS, ROOT, Figures, Peers, Pontis, make_events, make_graph, parse_arguments, three_digits


@dataclass(frozen=True)
class Row:
    title: str
    ours: str  # the name of a run
    theirs: str  # the same; a peer's is "PEER WORKLOAD"
    goal: float
    unit: str = "batches/s"
    key: str = "items_per_second"  # in a run's figures
    their_key: str = ""  # if it is another
    label: str = ""  # of the peer, if it is not the first word of its run
    min_accuracy: float = 0
    on_request: bool = False  # by --only or --all

    @property
    def peer(self) -> str:
        return self.label or self.theirs.split()[0]


epoch_row = partial(Row, unit="s", key="seconds_per_epoch", min_accuracy=0.927)
job_row = partial(epoch_row, key="train_seconds")  # a whole run of graph_trainer
SEED = 4099  # of the graph; tune on another
WORK_TOLERANCE = 0.02  # by which the two sides' batches may differ in size
TEMPORAL = ("sample_temporal", "sample_recent")  # these run on a copy of the graph with times
ROWS = [
    Row("`sample`", "sample", "DGL sample", goal=9),
    Row("`sample_weighted`", "sample_weighted", "DGL sample_weighted", goal=14),
    Row("`sample_temporal`", "sample_temporal", "PyG sample_temporal", goal=5, on_request=True),
    Row("`sample_recent`", "sample_recent", "PyG sample_recent", goal=5, on_request=True),
    Row("`load`", "load", "DGL load", goal=3.5),
    Row("`NodeLoader` in Python", "node_loader", "PyG node_loader", goal=4),
    Row("`walk`", "walk", "PyG walk", goal=15, unit="M steps/s"),
    Row("`node2vec`", "node2vec", "DGL node2vec", goal=9, unit="M steps/s"),
    Row("`sample`, 2 shards over gRPC", "remote_sample", "DistDGL sample", goal=9),
    Row("`load`, one of 2 shards in process, no cache", "uncached_load", "DistDGL load", goal=5),
    Row("the same with the feature cache", "hosted_load", "DistDGL load", goal=2, on_request=True),
    epoch_row("`train`, an epoch", "train", "DGL train", goal=2),
    Row("`train`, peak memory", "train", "DGL train", goal=2, unit="MiB", key="peak_rss_mb"),
    job_row(
        "`scalable_sage` to 92%",
        "scalable_sage",
        "DGL train",
        goal=10,
        their_key="seconds_per_epoch",
        label="DGL's epoch",
        min_accuracy=0.92,
    ),
    job_row(
        "`train`, 2 shards and 1 parameter server", "remote_train", "embedded", goal=0.65, on_request=True
    ),
]


def measure(name: str, pontis: Pontis, peers: Peers) -> Figures:
    special = {
        "node_loader": lambda: pontis.bench_node_loader(peers.pyg_python),
        "remote_sample": lambda: pontis.bench_remote("sample"),
        "hosted_load": lambda: pontis.bench_hosting("load"),
        "uncached_load": lambda: pontis.bench_hosting("load", "--feature_cache=0"),
        "scalable_sage": lambda: pontis.train("scalable_sage"),
        "remote_train": lambda: pontis.train_remote("graphsage"),
        "embedded": lambda: pontis.train("graphsage"),
    }
    if name in special:
        return special[name]()
    return peers.bench(*name.lower().split()) if " " in name else pontis.bench(name)


def require_equal_work(row: Row, results: dict[str, list[Figures]]) -> None:
    ours, theirs = results[row.ours][-1], results[row.theirs][-1]
    for key in {"edges_per_batch", "nodes_per_batch", "steps"} & ours.keys() & theirs.keys():
        if not math.isclose(ours[key], theirs[key], rel_tol=WORK_TOLERANCE):
            sys.exit(f"{row.ours} and {row.theirs} differ in their {key}: {ours[key]} and {theirs[key]}")


def table_row(row: Row, results: dict[str, list[Figures]]) -> tuple[float, bool, str]:
    """Its ratio, whether it meets its goal, and its line of the table."""

    def median(run: str, key: str) -> float:
        return float(statistics.median(figures[key] for figures in results[run]))

    def text(value: float) -> str:
        return three_digits(value / 1e6 if row.unit.startswith("M ") else value)

    ours, theirs = median(row.ours, row.key), median(row.theirs, row.their_key or row.key)
    ratio = ours / theirs if row.unit.endswith("/s") else theirs / ours
    is_met, ours_text = ratio >= row.goal, f"{text(ours)} {row.unit}"
    if row.min_accuracy:
        accuracy = median(row.ours, "accuracy" if row.ours == "train" else "test_accuracy")
        is_met &= accuracy >= row.min_accuracy
        ours_text += f", {accuracy:.2%} correct"
    goal = f"{row.goal:g}" if is_met else f"{row.goal:g}, missed"
    line = f"| {row.title} | {ours_text} | {row.peer}, {text(theirs)} | {ratio:#.3g} | {goal} |"
    return ratio, is_met, line


def main() -> None:
    names = list(dict.fromkeys(row.ours for row in ROWS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder that keeps the graph of each seed")
    parser.add_argument("--seed", type=int, default=SEED, help="of the graph; default: %(default)s")
    for peer in ("dgl", "pyg"):
        python = ROOT / "build" / "peers" / peer / "bin" / "python"
        parser.add_argument(f"--{peer}", type=Path, default=python, help="its Python; default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=names, metavar="ROW", help="%(choices)s")
    parser.add_argument("--all", action="store_const", const=names, dest="only", help="all of those")
    parser.set_defaults(only=[row.ours for row in ROWS if not row.on_request])
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this SVG file")
    args = parse_arguments(parser, rounds=5, threads=2)
    if args.threads > len(CPUS):
        parser.error(f"--threads is more than the {len(CPUS)} usable CPUs")
    os.sched_setaffinity(0, CPUS[-args.threads :])  # servers inherit it
    work = args.work / f"seed-{args.seed}"
    pontis = Pontis(args.bin, work / "G", args.threads)
    peers = Peers(args.dgl, args.pyg, work / "graph", args.threads)
    make_graph(args.pyg, peers.arrays, args.seed)
    events = work / "events"
    timed = replace(pontis, graph=work / "T"), replace(peers, arrays=events)
    if set(args.only) - set(TEMPORAL):
        pontis.partition("--numpy", peers.arrays)
    if set(args.only) & set(TEMPORAL):
        make_events(args.pyg, peers.arrays, events)
        timed[0].partition("--nodes", events / "nodes.parquet", "--edges", events / "edges.parquet")
    rows = [row for row in ROWS if row.ours in args.only]
    results: dict[str, list[Figures]] = {name: [] for row in rows for name in (row.ours, row.theirs)}
    for _ in range(args.rounds):
        for name, figures in results.items():
            figures.append(measure(name, *(timed if name.endswith(TEMPORAL) else (pontis, peers))))
            print(name, json.dumps(figures[-1]), file=sys.stderr)
        for row in rows:
            require_equal_work(row, results)
    ratios, met, lines = zip(*(table_row(row, results) for row in rows), strict=True)
    print("| workload | Pontis | peer | ratio | goal |", "| --- | --- | --- | --- | --- |", *lines, sep="\n")
    if args.chart:
        labels = [f"{row.title} ({row.peer})".replace("`", "") for row in rows]
        bars = list(zip(labels, ratios, strict=True))
        args.chart.write_text(bar_chart("Pontis over its peer; the line is a tie", bars))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
