#!/usr/bin/env python3
"""Measures graph_predictor on the benchmark's graph against PyG in process, and prints a table.

Each figure is a median of rounds. Every run's own figures go to standard error. The exit status is 1 if a
row misses its goal.
"""

import argparse
import http.client
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runners import BENCH, CPUS, ROOT, Figures, Pontis, Row, make_graph, parse_arguments, print_rows, run

EDGES_PER_VERSION = 200  # of graph_bench stream
CONNECTIONS = 256


def logged(name: str, figures: Figures) -> Figures:
    print(name, json.dumps(figures), file=sys.stderr)
    return figures


def median(runs: list[Figures], key: str = "items_per_second") -> float:
    return float(statistics.median(figures[key] for figures in runs))


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@dataclass(frozen=True)
class Served:
    args: argparse.Namespace
    address: str

    def load(self, rate: float = 0, seconds: float = 0) -> Figures:
        """Without a rate, as fast as it answers."""
        pace = [f"--rate={rate}", f"--connections={CONNECTIONS}"]
        where = [f"--predictor={self.address}", f"--nodes={self.args.nodes}"]
        return run(
            self.args.bin / "graph_bench",
            "requests",
            *where,
            *pace,
            "--seconds",
            seconds or self.args.seconds,
        )

    def version(self) -> int:
        with closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request("POST", "/v1/embed", '{"ids": []}')
            return int(json.load(connection.getresponse())["graph_version"])

    def load_under_updates(self, graph: list[str], rate: float = 0) -> Figures:
        """Each run has a stream of its own, since one that has fallen behind would catch up in the next."""
        idle = self.version()
        with running(self.args.bin / "graph_bench", "stream", *graph, "--batches=1000000") as stream:
            while (first := self.version()) < idle + 3:
                if stream.poll() is not None:
                    sys.exit("graph_bench stream failed")
                time.sleep(0.01)
            started = time.perf_counter()
            figures = self.load(rate)
            edges = (self.version() - first) * EDGES_PER_VERSION
            return figures | {"edges_per_second": round(edges / (time.perf_counter() - started))}


@contextmanager
def serving(args: argparse.Namespace, *graph: object) -> Iterator[Served]:
    options = ["--model_dir", args.work / "M", "--listen=127.0.0.1:0", "--log_level=warning"]
    with running(args.bin / "graph_predictor", *graph, *options, *args.predictor_options) as predictor:
        line = predictor.stdout.readline() if predictor.stdout else ""
        if not line:
            sys.exit("graph_predictor did not start")
        served = Served(args, line.split()[1])
        served.load(seconds=2 * args.seconds)  # until the feature cache is full
        yield served


def pyg_rate(args: argparse.Namespace) -> Figures:
    script = args.pyg, BENCH / "peers" / "run.py", "pyg", "requests", args.arrays
    return logged("PyG", run(*script, "--threads", len(CPUS), "--seconds", args.seconds))


def latency_row(title: str, runs: list[Figures]) -> Row:
    slowest = median(runs, "latency_p99_ms")
    title = f"{title}: ms at the 99th percentile; the median is {median(runs, 'latency_p50_ms'):.2f}"
    return title, slowest, "under 10", slowest < 10


def failure_row(where: str, runs: list[Figures]) -> Row:
    failed, total = (sum(figures[key] for figures in runs) for key in ("failed", "requests"))
    return f"{where}: failed requests of {total:,}", failed, "0", not failed


def embedded(args: argparse.Namespace, built: Pontis) -> list[Row]:
    """It leaves its highest rate in `args`."""
    with serving(args, "--data_dir", built.graph) as served:
        saturated = [logged("embedded", served.load()) for _ in range(args.rounds)]
        args.embedded_rate = median(saturated)
        paced = [logged("embedded, half", served.load(args.embedded_rate / 2)) for _ in range(args.rounds)]
    return [
        latency_row(f"embedded, at half of its highest rate ({args.embedded_rate / 2:,.0f})", paced),
        failure_row("embedded", saturated + paced),
    ]


def against_pyg(args: argparse.Namespace, built: Pontis) -> list[Row]:
    """It comes last: for a while after PyG has freed its gigabytes, a virtual machine stalls now and then."""
    with serving(args, "--data_dir", built.graph) as served:
        runs = [(logged("beside PyG", served.load()), pyg_rate(args)) for _ in range(args.rounds)]
    ours, theirs = (median(list(side)) for side in zip(*runs, strict=True))
    title = f"embedded over PyG: {ours:,.0f} and {theirs:,.0f} requests a second"
    return [(title, ours / theirs, "at least 4", ours >= 4 * theirs)]


def shards(args: argparse.Namespace, built: Pontis) -> list[Row]:
    live = built.copy("served")
    with live.two_shards() as cluster, serving(args, *cluster.options) as served:

        def rounds(name: str, rate: float = 0) -> list[Figures]:
            return [
                logged(name, served.load_under_updates(cluster.options, rate)) for _ in range(args.rounds)
            ]

        saturated = rounds("shards")
        rates = {
            "half of that rate": median(saturated) / 2,
            "an eighth of that rate": median(saturated) / 8,
            "half of the embedded rate": args.embedded_rate / 2,
        }
        paced = {name: rounds(f"shards, {name}", rate) for name, rate in rates.items() if rate}
    shutil.rmtree(live.graph)
    title = (
        f"two shards, under {median(saturated, 'edges_per_second'):,.0f} edges a second: requests a second"
    )
    updates = min(median(runs, "edges_per_second") for runs in paced.values())
    return [
        (title, median(saturated), "", True),
        *(latency_row(f"two shards, at {name} ({rates[name]:,.0f})", runs) for name, runs in paced.items()),
        (
            "two shards: edges a second at the worst of those rates",
            updates,
            "at least 9,800",
            updates >= 9800,
        ),
        failure_row("two shards", [figures for runs in (saturated, *paced.values()) for figures in runs]),
    ]


def train(args: argparse.Namespace, built: Pontis) -> None:
    """A few steps will do, since the speed does not depend on the weights."""
    if not (args.work / "M" / "model.bin").exists():
        model = ["--conf", ROOT / "conf" / "benchmark_graphsage.conf", "--fanouts=15,10", "--max_steps=20"]
        run(args.bin / "graph_trainer", "--data_dir", built.graph, *model, "--model_dir", args.work / "M")


def main() -> None:
    parts = {part.__name__: part for part in (embedded, shards, against_pyg)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, required=True, help="keeps the graph in G and the model in M")
    add("--arrays", type=Path, help="what make_graph.py wrote; default: WORK/arrays")
    add(
        "--pyg",
        type=Path,
        default=ROOT / "build/peers/pyg/bin/python",
        help="its Python; default: %(default)s",
    )
    add("--only", nargs="+", choices=parts, default=list(parts))
    add("--seconds", type=float, default=4, help="of each run; default: %(default)s")
    add("--embedded_rate", type=float, default=0, help="take this for ours, with --only shards")
    add("predictor_options", nargs="*", help="after --, options for graph_predictor")
    args = parse_arguments(parser, rounds=3)
    args.arrays = args.arrays or args.work / "arrays"
    make_graph(sys.executable, args.arrays)
    args.work.mkdir(parents=True, exist_ok=True)
    built = Pontis(args.bin, args.work / "G", len(CPUS))
    built.partition("--numpy", args.arrays)
    args.nodes = len(np.load(args.arrays / "y.npy", mmap_mode="r"))
    train(args, built)
    print_rows([row for name, part in parts.items() if name in args.only for row in part(args, built)])


if __name__ == "__main__":
    main()
