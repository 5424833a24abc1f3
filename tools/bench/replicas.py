#!/usr/bin/env python3
"""Measures what replicas and checkpoints cost a synchronous job on two parameter servers, and prints a table.

The exit status is 1 if a row misses its goal.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from runners import BENCH, CPUS, ROOT, Pontis, Row, make_graph, output_lines, parse_arguments, print_rows

MODELS: dict[str, list[object]] = {
    "graphsage": ["--conf", ROOT / "conf/benchmark_graphsage.conf"],
    "scalable_sage": ["--conf", ROOT / "conf/benchmark_scalable_sage.conf"],
    "deepwalk": ["--model=deepwalk"],
}
LARGE_NODES = 5_800_000  # most get a row in each of two tables
LARGE_MODEL = ["--model=line", "--order=2", "--dim=32", "--batch_size=1024"]
WARM_UP_STEPS = 3


def step_times(model_dir: Path) -> list[float]:
    path = model_dir / "logs/worker-0/scalars.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line)["wall_time"] for line in lines]


def step_seconds(
    built: Pontis, model_dir: Path, seconds: float, replicas: int, *options: object
) -> list[float]:
    """Of each step of a job, for so long. It is stopped before it comes to score anything."""
    shape = ["--ps=2", f"--ps_replicas={replicas}", "--workers=2", "--host_shard", "--log_level=error"]
    trainer = [*options, "--sync", "--num_epochs=99", "--log_steps=1", "--model_dir", model_dir]
    command = [built.bin / "graph_cluster", "--data_dir", built.graph, *shape, "--", *trainer]
    shutil.rmtree(model_dir / "logs", ignore_errors=True)
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True) as job:
        try:
            while len(step_times(model_dir)) <= WARM_UP_STEPS:
                if job.poll() is not None:
                    sys.exit(f"the job failed:\n{job.communicate()[1]}")
                time.sleep(0.1)
            time.sleep(seconds)
            return list(np.diff(step_times(model_dir)[WARM_UP_STEPS:]))
        finally:
            job.terminate()
            job.communicate()


def replicas(args: argparse.Namespace) -> list[Row]:
    arrays = args.arrays or args.work / "arrays"
    make_graph(sys.executable, arrays)
    built = Pontis(args.bin, args.work / "G", len(CPUS))
    built.partition("--numpy", arrays)

    def rate(model: str, count: int) -> float:
        shutil.rmtree(args.work / "M", ignore_errors=True)
        return 1 / statistics.mean(step_seconds(built, args.work / "M", args.seconds, count, *MODELS[model]))

    rows = []
    for model in args.models:
        runs = [(rate(model, 1), rate(model, 2)) for _ in range(args.rounds)]
        alone, replicated = (statistics.median(side) for side in zip(*runs, strict=True))
        title = f"{model} with replicas over without: {replicated:.2f} and {alone:.2f} steps a second"
        rows.append((title, replicated / alone, "at least 0.75", replicated >= 0.75 * alone))
    return rows


def checkpoints(args: argparse.Namespace) -> list[Row]:
    """A lone trainer makes the rows, and the job resumes its run. A step has one push of each worker."""
    built, trained = Pontis(args.bin, args.work / "large", len(CPUS)), args.work / "trained"
    if not (trained / "result.json").exists():
        size = ["--nodes", LARGE_NODES, "--edges", 4 * LARGE_NODES, "--dim=1"]
        output_lines(sys.executable, BENCH / "make_large_graph.py", args.work / "large-arrays", *size)
        built.partition("--numpy", args.work / "large-arrays", "--undirected")
        output_lines(
            args.bin / "graph_trainer",
            "--data_dir",
            built.graph,
            *LARGE_MODEL,
            "--num_epochs=1",
            "--model_dir",
            trained,
        )

    def longest_ms(*options: str) -> float:
        model_dir = args.work / "M"
        shutil.rmtree(model_dir, ignore_errors=True)
        shutil.copytree(trained, model_dir, copy_function=lambda source, link: Path(link).hardlink_to(source))
        steps = step_seconds(
            built, model_dir, 3 * args.seconds, 1, *LARGE_MODEL, "--keep_checkpoints=1", *options
        )
        return 1e3 * max(steps)

    runs = [(longest_ms(), longest_ms("--checkpoint_secs=2")) for _ in range(args.rounds)]
    calm, saving = (statistics.median(side) for side in zip(*runs, strict=True))
    count = sum(path.stat().st_size for path in trained.glob("checkpoints/*.rows")) // (16 + 4 * 32)
    title = f"ms that checkpoints of {count:,} rows add to the longest step: {saving:.0f} and {calm:.0f}"
    return [(title, saving - calm, "at most 100", saving - calm <= 100)]


def main() -> None:
    parts = {part.__name__: part for part in (replicas, checkpoints)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the graphs")
    parser.add_argument("--arrays", type=Path, help="what make_graph.py wrote; default: WORK/arrays")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parse_arguments(parser, rounds=3, seconds=6)
    args.work.mkdir(parents=True, exist_ok=True)
    print_rows([row for name in args.only for row in parts[name](args)])


if __name__ == "__main__":
    main()
