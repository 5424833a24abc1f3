"""What the scripts share: their options, and runs of Pontis or a peer, each giving a line of JSON."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parents[1]
CPUS = sorted(os.sched_getaffinity(0))
Figures: TypeAlias = dict[str, Any]
Row: TypeAlias = tuple[str, float, str, bool]  # its title, figure and goal, and whether that is met


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def print_rows(rows: list[Row]) -> None:
    """Ends the script, with status 1 if a row misses its goal."""
    print("| what | figure | goal |", "| --- | --- | --- |", sep="\n")
    for title, figure, goal, is_met in rows:
        print(f"| {title} | {three_digits(figure) if figure else 0} | {goal}{'' if is_met else ', missed'} |")
    sys.exit(0 if all(row[3] for row in rows) else 1)


def output_lines(*command: object, stdin: str = "") -> list[str]:
    """Ends the script if the command fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {words[0]}: {error.strerror}")
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout.split("\n")[:-1]


def run(*command: object) -> Figures:
    return dict(json.loads(output_lines(*command)[-1]))


def make_graph(python: object, arrays: Path, seed: int = 0) -> None:
    if not (arrays / "test_idx.npy").exists():  # the last that it writes
        run(python, BENCH / "make_graph.py", arrays, "--seed", seed)


def make_events(python: object, arrays: Path, events: Path) -> None:
    if not (events / "edge_time.npy").exists():  # the last that it writes
        run(python, BENCH / "make_events.py", arrays, events)


def parse_arguments(parser: argparse.ArgumentParser, **counts: int) -> argparse.Namespace:
    """Adds --bin, and an option for each of `counts`, which must be positive and has that default."""
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin", help="Pontis's programs")
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    args = parser.parse_args()
    for name in counts:
        if getattr(args, name) < 1:
            parser.error(f"--{name} must be at least 1")
    return args


@dataclass(frozen=True)
class Cluster:
    options: list[str]  # that connect to it
    server_pids: list[int]


@contextmanager
def local_cluster(bin: Path, *options: str) -> Iterator[Cluster]:
    command = [str(bin / "graph_cluster"), "--json"]
    with subprocess.Popen([*command, *options, "--log_level=warning"], stdout=subprocess.PIPE) as cluster:
        try:
            line = cluster.stdout.readline() if cluster.stdout else b""
            if not line:
                sys.exit("graph_cluster did not start")
            place = json.loads(line)
            found_by = ["--zk_addr", place["zk_addr"], "--zk_path", place["zk_path"]]
            yield Cluster(found_by, [server["pid"] for server in place["servers"]])
        finally:
            cluster.terminate()


@dataclass(frozen=True)
class Pontis:
    bin: Path
    graph: Path
    threads: int

    def partition(self, *inputs: object) -> None:
        if not (self.graph / "manifest.json").exists():
            run(self.bin / "graph_partition", *inputs, "--output", self.graph, "--json")

    def copy(self, name: str) -> "Pontis":
        """Its files are links, and its log is its own."""
        folder = self.graph.with_name(name)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.graph, folder, copy_function=lambda source, link: Path(link).hardlink_to(source))
        return Pontis(self.bin, folder, self.threads)

    def bench(self, workload: str, *options: object) -> Figures:
        return self._bench(workload, "--data_dir", self.graph, *options)

    def bench_remote(self, workload: str, *options: object) -> Figures:
        with self.two_shards() as cluster:
            return self._bench(workload, *cluster.options, *options)

    def bench_hosting(self, workload: str, *options: object) -> Figures:
        """Shard 0 is in the client's process, so its server stays idle."""
        with self.two_shards() as cluster:
            hosting = "--host_shard", "--shard_idx=0", "--shard_num=2"
            return self.bench(workload, *cluster.options, *hosting, *options)

    def bench_node_loader(self, python: Path) -> Figures:
        """`python` has PyG. It gets the package from the checkout, and the library from beside `bin`."""
        places = f"PYTHONPATH={ROOT / 'client' / 'python'}", f"PONTIS_BUILD={self.bin.parent}"
        return run("env", *places, python, BENCH / "node_loader.py", self.graph, "--threads", self.threads)

    def load_seconds(self) -> float:
        started = time.perf_counter()
        run(self.bin / "graph_query", "--data_dir", self.graph, "--threads", self.threads, "--json", "info")
        return time.perf_counter() - started

    def train(self, model: str) -> Figures:
        return self._train(model, self.bin / "graph_trainer", "--data_dir", self.graph)

    def train_remote(self, model: str) -> Figures:
        cluster = [self.bin / "graph_cluster", "--data_dir", self.graph, "--shards=2", "--ps=1", "--"]
        return self._train(model, *cluster)

    def _bench(self, workload: str, *options: object) -> Figures:
        return run(self.bin / "graph_bench", workload, "--threads", self.threads, *options)

    def _train(self, model: str, *program: object) -> Figures:
        with tempfile.TemporaryDirectory(dir=self.graph.parent) as folder:
            return run(*program, "--conf", ROOT / "conf" / f"benchmark_{model}.conf", "--model_dir", folder)

    def two_shards(self, *options: str) -> AbstractContextManager[Cluster]:
        return local_cluster(self.bin, f"--data_dir={self.graph}", "--shards=2", *options)


@dataclass(frozen=True)
class Peers:
    dgl_python: Path
    pyg_python: Path
    arrays: Path
    threads: int

    def bench(self, peer: str, workload: str) -> Figures:
        python = self.pyg_python if peer == "pyg" else self.dgl_python
        script = (python, BENCH / "peers" / "run.py", peer)
        if peer == "distdgl" and not (self.arrays / "distdgl-classic" / "old_ids.npy").exists():
            run(*script, "partition", self.arrays, "--threads", self.threads)
        # No row needs a peer's accuracy, and scoring takes it many seconds.
        return run(*script, workload, self.arrays, "--threads", self.threads, "--test_batches=0")
