#!/usr/bin/env python3
"""Imports the benchmark's graph from CSV and from Parquet in turn, and prints the time and memory of each."""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from runners import parse_arguments, three_digits


def tables(arrays: Path, copy: int) -> dict[str, pa.Table]:
    """Each copy of the graph has ids of its own. The edges are in random order."""
    x, y, ends, weight = (np.load(arrays / f"{name}.npy") for name in ("x", "y", "edge_index", "edge_weight"))
    split = np.full(len(x), None)
    for name in ("train", "valid", "test"):
        split[np.load(arrays / f"{name}_idx.npy")] = name
    first, order = copy * len(x), np.random.default_rng(copy).permutation(len(weight))
    vectors = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
    return {
        "nodes": pa.table({"id": first + np.arange(len(x)), "label": y, "split": split, "x": vectors}),
        "edges": pa.table(
            {"src": first + ends[0, order], "dst": first + ends[1, order], "weight": weight[order]}
        ),
    }


def write(table: pa.Table, form: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if form == "parquet":
        pyarrow.parquet.write_table(table, path)
        return
    if "x" in table.column_names:
        texts = pc.binary_join(table["x"].cast(pa.list_(pa.string())), " ")
        table = table.drop_columns("x").append_column("x", texts)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def timed_import(args: argparse.Namespace, form: str, parts: list[str]) -> tuple[float, float, str]:
    """Seconds, MiB at the peak, and the fingerprint. GNU time is there because a child of this large process
    would start with its peak."""
    command = ["/usr/bin/time", "-f", "%M", args.bin / "graph_partition", "--json", "--log_level=error"]
    command += ["--output", args.work / "G", "--overwrite", "--memory_limit", args.memory_limit]
    command += [f"--{part}={args.work / form / part}" for part in parts]
    os.sync()
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - started, int(done.stderr) / 1024, json.loads(done.stdout)["fingerprint"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrays", type=Path, help="a folder that make_graph.py wrote")
    parser.add_argument("work", type=Path, help="where the tables go; those that are there are kept")
    parser.add_argument("--formats", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    parser.add_argument("--memory_limit", default="2G")
    args = parse_arguments(parser, rounds=3, copies=1)
    for copy in range(args.copies):
        for form in args.formats:
            if not (args.work / form / "edges" / f"{copy}.{form}").exists():
                for part, table in tables(args.arrays, copy).items():
                    write(table, form, args.work / form / part / f"{copy}.{form}")
    print("| tables | format | seconds | peak MiB | fingerprint |", "| --- " * 5 + "|", sep="\n")
    for parts in (["edges"], ["nodes", "edges"]):
        rounds = [[timed_import(args, form, parts) for form in args.formats] for _ in range(args.rounds)]
        for form, runs in zip(args.formats, zip(*rounds, strict=True), strict=True):
            seconds, memory = (statistics.median(run[i] for run in runs) for i in range(2))
            print(
                f"| {' and '.join(parts)} | {form} | {three_digits(seconds)} | {memory:.0f} | {runs[0][2]} |"
            )


if __name__ == "__main__":
    main()
