#!/usr/bin/env python3
"""Times pontis.torch.Embedding against DGL's DistEmbedding in alternating rounds, and pushes beside a save.

It prints a table. The exit status is 1 if a row misses its goal.
"""

import argparse
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from runners import BENCH, ROOT, Figures, Row, parse_arguments, print_rows, run

JARS = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"
SIZES = {"rows": 1_000_000, "width": 64, "batch": 8192, "batches": 100, "servers": 2, "trainers": 2}


@contextmanager
def running(*command: object) -> Iterator[None]:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def zookeeper() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        conf = Path(folder, "zoo.cfg")  # of two lines for one setting, the later wins
        conf.write_text(f"{(ROOT / 'conf/zoo.cfg').read_text()}dataDir={folder}\nclientPort={port}\n")
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
        with running("java", quiet, "-cp", JARS, "org.apache.zookeeper.server.ZooKeeperServerMain", conf):
            yield f"127.0.0.1:{port}"


def ours(args: argparse.Namespace, zk_addr: str, name: str, *options: object) -> Figures:
    """On new servers."""
    place = f"--zk_addr={zk_addr}", f"--zk_path=/{name}"
    sizes = f"--ps_num={args.servers}", f"--ps_replicas={args.ps_replicas}"
    with ExitStack() as servers:
        for index in range(args.servers):
            servers.enter_context(
                running(args.bin / "graph_ps", *place, *sizes, f"--task_index={index}", "--log_level=error")
            )
        package = f"PYTHONPATH={ROOT / 'client/python'}:{BENCH / 'peers'}", f"PONTIS_BUILD={args.bin.parent}"
        return run("env", *package, args.pyg, BENCH / "embedding_client.py", *place, *options)


def against_dgl(args: argparse.Namespace, zk_addr: str, work: list[str]) -> list[Row]:
    rounds = []
    for number in range(args.rounds):
        pair = (
            ours(args, zk_addr, f"round{number}", *work),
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


def beside_a_save(args: argparse.Namespace, zk_addr: str, work: list[str]) -> list[Row]:
    figures = ours(
        args,
        zk_addr,
        "save",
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
    with zookeeper() as zk_addr:
        rows = [
            row
            for name, part in parts.items()
            if args.only in (None, name)
            for row in part(args, zk_addr, work)
        ]
    print_rows(rows)


if __name__ == "__main__":
    main()
