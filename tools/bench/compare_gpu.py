#!/usr/bin/env python3
"""The workload `train` on one GPU, against peers/pyg_cuda.py. Exits with 1 if a goal is missed."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from runners import BENCH, CPUS, Figures, Pontis, make_graph, parse_arguments, three_digits

PRECISIONS = ("float32", "tf32", "bfloat16")
PYG_SETUPS = ("loader", "gpu_edges", "gpu_csr")  # the others replace PyG's layers by hand
MAX_SECONDS, MIN_RATIO, ACCURACY_MARGIN = 0.5, 3, 0.005


def run_peer(arrays: Path, *options: str) -> list[Figures]:
    """A set-up that cannot run here says why, and is left out."""
    script = BENCH / "peers" / "pyg_cuda.py"
    command = [sys.executable, str(script), str(arrays), "--epochs=3", "--precision", *PRECISIONS, *options]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout.splitlines()
    print(*lines, sep="\n", file=sys.stderr)
    return [figures for figures in map(json.loads, lines) if "seconds_per_epoch" in figures]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the graph, which is kept")
    args = parse_arguments(parser, rounds=3)
    arrays, pontis = args.work / "arrays", Pontis(args.bin, args.work / "G", len(CPUS))
    make_graph(sys.executable, arrays)
    pontis.partition("--numpy", arrays)
    on_cpu = pontis.bench("train")

    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    accuracies: dict[tuple[str, str], float] = {}
    for number in range(args.rounds):
        results = [
            {
                **pontis.bench("train", "--device=cuda", "--precision", precision),
                "setup": "pontis",
                "precision": precision,
            }
            for precision in PRECISIONS
        ]
        print(*map(json.dumps, results), sep="\n", file=sys.stderr)
        # Sampling on the CPU is far behind, and slow to measure.
        results += run_peer(arrays, "--setups", "gpu_edges", "gpu_csr", "gpu_padded", "gpu_graphed")
        if not number:
            results += run_peer(arrays, "--setups", "loader", "--precision", "tf32", "--epochs=1")
        for figures in results:
            key = figures["setup"], figures["precision"]
            # Ours is always a first epoch. The peer's is the better of that and its later ones.
            seconds[key].append(min(figures[name] for name in figures if name.endswith("seconds_per_epoch")))
            accuracies[key] = figures["accuracy"]

    epoch = {key: median(values) for key, values in seconds.items()}
    print("| set-up | precision | seconds an epoch | correct | times ours |\n| --- | --- | --- | --- | --- |")
    for (setup, precision), value in epoch.items():
        ratio, correct = three_digits(value / epoch["pontis", precision]), accuracies[setup, precision]
        print(f"| {setup} | {precision} | {three_digits(value)} | {correct:.2%} | {ratio} |")
    ours = epoch["pontis", "float32"]
    best = min((value for (setup, _), value in epoch.items() if setup in PYG_SETUPS), default=0)
    print(f"In float32 an epoch takes {three_digits(ours)} s (goal: {MAX_SECONDS}).", end=" ")
    lead = three_digits(best / ours)
    print(f"PyG's best, in any precision, takes {lead} times as long (goal: {MIN_RATIO}).")
    print(f"On the CPU it takes {on_cpu['seconds_per_epoch']} s, and {on_cpu['accuracy']:.2%} are correct.")
    is_worse = accuracies["pontis", "float32"] < on_cpu["accuracy"] - ACCURACY_MARGIN
    return int(ours > MAX_SECONDS or best < MIN_RATIO * ours or is_worse)


if __name__ == "__main__":
    sys.exit(main())
