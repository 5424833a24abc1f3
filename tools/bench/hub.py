#!/usr/bin/env python3
"""Times draws under cut-offs from a hub of 50,000 edges and from one of 5 million, in alternating rounds.

The exit status is 1 if a draw from the larger takes over twice as long.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from make_events import TIME_BITS
from runners import Pontis, parse_arguments, run

DEGREES, NEIGHBORS, GOAL = (50_000, 5_000_000), 1_000_000, 2
ROWS = {
    "uniform_alone_ns": "uniform, one row a call",
    "recent_alone_ns": "the latest, one row a call",
    "uniform_ns": "uniform, 1,024 rows a call",
    "recent_ns": "the latest, 1,024 rows a call",
}


def make_hub(programs: Path, folder: Path, degree: int) -> Pontis:
    rng, table, graph = np.random.default_rng(0), folder / "edges.parquet", folder / str(degree)
    targets, times = rng.integers(1, NEIGHBORS, degree), rng.integers(1 << TIME_BITS, size=degree)
    pyarrow.parquet.write_table(pa.table({"src": targets * 0, "dst": targets, "time": times}), table)
    run(programs / "graph_partition", "--edges", table, "--output", graph, "--json")
    return Pontis(programs, graph, threads=1)


def main() -> None:
    args = parse_arguments(argparse.ArgumentParser(description=__doc__), rounds=5)
    with tempfile.TemporaryDirectory() as folder:
        hubs = [make_hub(args.bin, Path(folder), degree) for degree in DEGREES]
        rounds = [[hub.bench("hub") for hub in hubs] for _ in range(args.rounds)]
    print("| ten neighbours | hub of 50,000 | hub of 5 million | ratio |", "| --- " * 4 + "|", sep="\n")
    is_met = True
    for key, title in ROWS.items():
        small, large = (statistics.median(each[key] for each in runs) for runs in zip(*rounds, strict=True))
        print(f"| {title} | {small:.0f} ns | {large:.0f} ns | {large / small:.2f} |")
        is_met &= large <= GOAL * small
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    main()
