#!/usr/bin/env python3
"""Generates a graph of a billion edges, imports it, serves it from two shards and trains on it.

It prints each stage's figures as JSON, and to standard error as the stage ends. The exit status is 1 if the
importer's peak memory passes --cap. Run it with a Python that has NumPy, such as that of build/venv.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from runners import BENCH, CPUS, ROOT, Figures, Pontis, parse_arguments

SURPLUS = 1.01  # of the edges drawn, since the import merges repeats: 0.3% at the default size


def report(stage: str, figures: Figures) -> Figures:
    print(stage, json.dumps(figures), file=sys.stderr)
    return {stage: figures}


def measure(*command: object) -> Figures:
    """The JSON that it prints, with its time and its peak memory. Its log goes to standard error."""
    words, started = [str(word) for word in command], time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed with status {process.returncode}")
    seconds = round(time.perf_counter() - started, 1)
    return {**json.loads(output.splitlines()[-1]), "seconds": seconds, "peak_bytes": used.ru_maxrss * 1024}


def only(figures: Figures, *keys: str) -> Figures:
    return {key: figures[key] for key in ("seconds", "peak_bytes", *keys)}


def peak_bytes(pid: int) -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024


def serve_and_train(pontis: Pontis, model_dir: Path, steps: int) -> Figures:
    started = time.perf_counter()
    with pontis.two_shards() as cluster:
        seconds = round(time.perf_counter() - started, 1)
        trained = measure(
            *(pontis.bin / "graph_trainer", *cluster.options, "--model_dir", model_dir),
            *("--conf", ROOT / "conf" / "benchmark_graphsage.conf", "--max_steps", steps),
            *("--num_epochs", steps),  # a small graph has fewer steps in an epoch
        )
        served = {"seconds": seconds, "peak_bytes": [peak_bytes(pid) for pid in cluster.server_pids]}
    keys = "steps", "train_seconds", "sampled_edges", "test_examples", "test_accuracy"
    return report("serve", served) | report("train", only(trained, *keys))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a new folder, which keeps the graph as G")
    parser.add_argument("--memory_limit", default="3G", help="of the import; default: %(default)s")
    parser.add_argument("more", nargs="*", metavar="-- OPTION", help="more options for graph_partition")
    args = parse_arguments(parser, nodes=40_000_000, edges=10**9, dim=32, steps=200, cap=4 * 10**9, seed=1)
    if args.work.exists() and any(args.work.iterdir()):
        parser.error(f"{args.work} is not empty")
    arrays, pontis = args.work / "arrays", Pontis(args.bin, args.work / "G", len(CPUS))

    sizes = "--nodes", args.nodes, "--edges", round(args.edges * SURPLUS), "--dim", args.dim
    made = measure(sys.executable, BENCH / "make_large_graph.py", arrays, *sizes, "--seed", args.seed)
    stages = report("generate", only(made, "bytes"))
    imported = measure(
        *(args.bin / "graph_partition", "--numpy", arrays, "--undirected", "--output", pontis.graph),
        *("--float_type", "float16", "--memory_limit", args.memory_limit, "--json", *args.more),
    )
    stages |= report("import", only(imported, "nodes", "edges", "bytes", "spilled_bytes"))
    shutil.rmtree(arrays)
    stages |= serve_and_train(pontis, args.work / "model", args.steps)
    print(json.dumps(stages))
    if imported["peak_bytes"] > args.cap:
        sys.exit(f"the import took {imported['peak_bytes']} bytes of memory, which is more than --cap")


if __name__ == "__main__":
    main()
