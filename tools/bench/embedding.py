#!/usr/bin/env python3
"""Times pontis.torch.Embedding against DGL's DistEmbedding in alternating rounds, and pushes beside a save.

It prints a table. The exit status is 1 if a row misses its goal.
"""

import argparse
import statistics
import sys
from pathlib import Path

from runners import BENCH, ROOT, Figures, Row, local_cluster, parse_arguments, print_rows, run

SIZES = {"rows": 1_000_000, "width": 64, "batch": 8192, "batches": 100, "servers": 2, "trainers": 2}


def ours(args: argparse.Namespace, *options: object) -> Figures:
    """On new servers."""
    package = f"PYTHONPATH={ROOT / 'client/python'}:{BENCH / 'peers'}", f"PONTIS_BUILD={args.bin.parent}"
    with local_cluster(args.bin, f"--ps={args.servers}", f"--ps_replicas={args.ps_replicas}") as cluster:
        return run("env", *package, args.pyg, BENCH / "embedding_client.py", *cluster.options, *options)


def against_dgl(args: argparse.Namespace, work: list[str]) -> list[Row]:
    rounds = []
    for _ in range(args.rounds):
        pair = (
            ours(args, *work),
            run(args.dgl, BENCH / "peers/distdgl_embedding.py", *work),
        )
        print(*pair, file=sys.stderr)
        rounds.append(pair)
    rows: list[Row] = []
    for key, title in {"pull": "pulled", "push": "pushed", "step": "pulled and then pushed"}.items():
        own, peer = (
            statistics.median(figures[key] for figures in side) for side in zip(*rounds, strict=True)
        )
        rows += [(f"rows {title} a second", own, "", True), ("the same, by DGL", peer, "", True)]
        rows.append(("times DGL", own / peer, "" if key == "step" else "3", key == "step" or own >= 3 * peer))
    return rows


def beside_a_save(args: argparse.Namespace, work: list[str]) -> list[Row]:
    figures = ours(
        args,
        *work,
        f"--rows={args.saved_rows}",
        f"--width={args.saved_width}",
        "--trainers=1",
        "--save",
    )
    print(figures, file=sys.stderr)
    usual, saving = figures["longest_ms"], figures["longest_saving_ms"]
    return [
        (f"seconds to save {args.saved_rows:,} rows", figures["seconds"], "", True),
        ("longest push in as long a time without a save, in ms", usual, "", True),
        ("longest push during the save, in ms", saving, "at most 100 more", saving <= usual + 100),
    ]


def main() -> None:
    parts = {"against_dgl": against_dgl, "save": beside_a_save}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("dgl", "pyg"):
        parser.add_argument(
            f"--{name}", type=Path, default=ROOT / "build/peers" / name / "bin/python", help="its Python"
        )
    parser.add_argument("--optimizer", choices=["adagrad", "adam"], default="adagrad")
    parser.add_argument("--only", choices=list(parts))
    args = parse_arguments(parser, rounds=3, ps_replicas=1, saved_rows=10_000_000, saved_width=16, **SIZES)
    if args.batch > min(args.rows, args.saved_rows):
        parser.error("--batch must not be more than the rows")
    if args.trainers not in (1, args.servers):
        parser.error("--trainers must be 1, or as many as the servers")
    work = [f"--{name}={getattr(args, name)}" for name in (*SIZES, "optimizer")]
    rows = [row for name, part in parts.items() if args.only in (None, name) for row in part(args, work)]
    print_rows(rows)


if __name__ == "__main__":
    main()
