#!/usr/bin/env python3
"""Runs the same work on a graph and on a larger one in turn, and prints how each cost grows."""

import argparse
import statistics
from pathlib import Path

from runners import Pontis, parse_arguments, three_digits

BATCHES = ("--batches", 98)  # an epoch of the benchmark's graph


def costs(pontis: Pontis) -> dict[str, float]:
    sampled = pontis.bench("sample", *BATCHES)
    worker = pontis.bench_remote("train", "--batches", 20, "--test_batches", 0)
    return {
        "nanoseconds for each sampled edge": 1e9 / sampled["edges_per_second"],
        "seconds to load": pontis.load_seconds(),
        "MiB, embedded": sampled["peak_rss_mb"],
        "nodes in a batch": worker["nodes_per_batch"],
        "MiB of a remote worker": worker["peak_rss_mb"],
        "KiB of that for each node in a batch": 1024 * worker["peak_rss_mb"] / worker["nodes_per_batch"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", type=Path, help="a folder that graph_partition wrote")
    parser.add_argument("large", type=Path)
    args = parse_arguments(parser, rounds=3, threads=2)
    graphs = [Pontis(args.bin, folder, args.threads) for folder in (args.small, args.large)]
    rounds = [[costs(graph) for graph in graphs] for _ in range(args.rounds)]
    print("| cost | small | large | growth |", "| --- | --- | --- | --- |", sep="\n")
    for name in rounds[0][0]:
        small, large = (statistics.median(pair[side][name] for pair in rounds) for side in range(2))
        print(f"| {name} | {three_digits(small)} | {three_digits(large)} | {large / small:#.3g} |")


if __name__ == "__main__":
    main()
