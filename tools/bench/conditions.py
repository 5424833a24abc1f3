#!/usr/bin/env python3
"""Times draws under a rare condition with and without an index, and `sample` under a condition on edges.

The exit status is 1 if a ratio misses its goal.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from runners import Figures, Pontis, parse_arguments, print_rows, run

CODES = 10_000
HALF = "weight < 0.55"  # make_graph.py draws them from 0.1 to 1


def make_graphs(programs: Path, folder: Path, nodes: int) -> list[Pontis]:
    """Without an index, and with one."""
    tables = {
        "nodes": {"id": np.arange(nodes), "code": np.random.default_rng(0).permutation(nodes) % CODES},
        "edges": {"src": [0], "dst": [1]},
    }
    options: list[object] = ["--column=code:int64", "--json"]
    for name, columns in tables.items():
        pyarrow.parquet.write_table(pa.table(columns), folder / f"{name}.parquet")
        options += [f"--{name}", folder / f"{name}.parquet"]
    run(programs / "graph_partition", *options, "--output", folder / "plain")
    run(programs / "graph_partition", *options, "--output", folder / "indexed", "--index=code")
    return [Pontis(programs, folder / name, threads=1) for name in ("plain", "indexed")]


def medians(rounds: list[list[Figures]], key: str) -> list[float]:
    return [statistics.median(each[key] for each in runs) for runs in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="the benchmark graph, as compare.py imports it")
    args = parse_arguments(parser, rounds=5, nodes=10_000_000, threads=2)
    with tempfile.TemporaryDirectory() as folder:
        graphs = make_graphs(args.bin, Path(folder), args.nodes)
        scan, index = medians([[g.bench("matches") for g in graphs] for _ in range(args.rounds)], "call_us")
    bench = Pontis(args.bin, args.graph, args.threads).bench
    rounds = [[bench("sample"), bench("sample", "--edge_where", HALF)] for _ in range(args.rounds)]
    plain, half = medians(rounds, "items_per_second")
    edges = medians(rounds, "edges_per_batch")
    print_rows(
        [
            ("1,000 draws without an index, microseconds", scan, "", True),
            ("the same with one", index, "", True),
            ("their ratio", scan / index, "at least 100", scan >= 100 * index),
            ("`sample`, batches a second", plain, "", True),
            ("the same where half the edges meet a condition", half, "", True),
            ("their ratio", half / plain, "at least 0.5", half >= plain / 2),
            ("the ratio of their edges to a batch", edges[1] / edges[0], "", True),
        ]
    )


if __name__ == "__main__":
    main()
