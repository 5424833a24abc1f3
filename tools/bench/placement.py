#!/usr/bin/env python3
"""What locality and float16 save a job whose workers host the shards: bytes a batch, and the accuracy.

Each job is synchronous, and trains conf/benchmark_graphsage.conf. It has a network namespace of its own,
whose loopback interface counts its bytes. Those are all that pass until the last batch, the weights too.
Options after -- go to the trainers. Prints a line of JSON for each job.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from runners import ROOT, Figures, make_graph, parse_arguments, run

OWN_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
POLL_SECONDS = 0.05


def loopback_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/net/dev").read_text().split(" lo:")[1].split()[0])


def batches_learned(model_dir: Path) -> int:
    return sum(log.read_text().count('"train/loss"') for log in model_dir.glob("logs/worker-*/*.jsonl"))


def follow(job: subprocess.Popen[bytes], model_dir: Path) -> dict[int, int]:
    """The bytes so far, by the batches that had been learned."""
    bytes_at: dict[int, int] = {}
    while job.poll() is None:
        with suppress(OSError):  # the job has just ended
            if learned := batches_learned(model_dir):
                bytes_at.setdefault(learned, loopback_bytes(job.pid))
        time.sleep(POLL_SECONDS)
    return bytes_at


def train(args: argparse.Namespace, graph: Path, seed: int) -> Figures:
    with tempfile.TemporaryDirectory(dir=args.work) as folder, tempfile.TemporaryFile("w+") as log:
        model_dir = Path(folder, "M")
        cluster = [f"--data_dir={graph}", f"--shards={args.shards}", f"--workers={args.shards}", "--ps=1"]
        command = [*OWN_NETWORK, str(args.bin / "graph_cluster"), *cluster, "--host_shard", "--"]
        command += [f"--conf={ROOT}/conf/benchmark_graphsage.conf", f"--model_dir={model_dir}"]
        command += ["--sync", "--log_steps=1", f"--seed={seed}", *args.trainer]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as job:
            bytes_at = follow(job, model_dir)
            output = job.communicate()[0]
        if job.returncode:
            log.seek(0)
            sys.exit(f"the job failed with status {job.returncode}:\n{log.read()[-2000:]}")
        batches = batches_learned(model_dir)
    # Batches are fetched ahead, and scoring waits for the very last.
    counts = [count for learned, count in bytes_at.items() if learned < batches]
    if not counts:
        sys.exit("the job was too short to measure")
    accuracy = json.loads(output)["test_accuracy"]
    return {"batches": batches, "bytes_per_batch": max(counts) // batches, "test_accuracy": accuracy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="keeps the graphs")
    parser.add_argument("--arrays", type=Path, help="what make_graph.py wrote; default: WORK/arrays")
    parser.add_argument(
        "--storage",
        action="append",
        metavar="PLACEMENT,FLOAT_TYPE",
        help="may be repeated; default: hash,float32 and locality,float16",
    )
    parser.add_argument("trainer", nargs="*", help=argparse.SUPPRESS)
    args = parse_arguments(parser, shards=8, seeds=1)
    arrays = args.arrays or args.work / "arrays"
    make_graph(sys.executable, arrays)
    for storage in args.storage or ["hash,float32", "locality,float16"]:
        placement, _, float_type = storage.partition(",")
        graph = args.work / f"{placement}-{float_type}-{args.shards}"
        if not (graph / "manifest.json").exists():
            how = [
                f"--placement={placement}",
                f"--float_type={float_type}",
                f"--num_partitions={args.shards}",
            ]
            run(args.bin / "graph_partition", "--numpy", arrays, *how, "--output", graph, "--json")
        for seed in range(args.seeds):
            print(json.dumps({"storage": storage, "seed": seed, **train(args, graph, seed)}), flush=True)


if __name__ == "__main__":
    main()
