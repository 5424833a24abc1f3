"""Runs one workload of graph_bench on a peer, on the CPU, and prints one line of JSON."""

import argparse
import importlib
import json
import os
import resource
from pathlib import Path

WALKS = ["walk", "node2vec"]
ONE_MACHINE = ["sample", "sample_weighted", "load", "train", *WALKS]
PEERS = {  # their workloads, and their interfaces with the fastest first
    "dgl": (ONE_MACHINE, ["classic", "fused", "graphbolt"]),
    "pyg": ([*ONE_MACHINE, "node_loader", "requests", "sample_temporal", "sample_recent"], ["pyg_lib"]),
    "distdgl": (["partition", "sample", "load"], ["classic", "graphbolt"]),
}


def parse_arguments(cpus: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    peers = parser.add_subparsers(dest="peer", required=True)
    for name, (workloads, apis) in PEERS.items():
        add = peers.add_parser(name).add_argument
        add("workload", choices=workloads)
        add("arrays", type=Path, help="the folder that make_graph.py or make_events.py wrote")
        add("--threads", type=int, default=1, help="CPUs for the run, with its workers and servers")
        add("--batches", type=int, help="timed batches (default: an epoch)")
        add("--seconds", type=float, default=4, help="for which requests is timed")
        add("--test_batches", type=int, help="default: the whole test set; 0 skips it")
        add("--workers", type=int, help="loader processes (default: the fastest found)")
        add("--api", choices=apis, default=apis[0], help="how to sample neighbours")
    args = parser.parse_args()
    if not 1 <= args.threads <= cpus or (args.batches is not None and args.batches < 1):
        parser.error("--batches must be at least 1, and --threads from 1 to the number of usable CPUs")
    if args.peer == "distdgl" or args.workload in (*WALKS, "requests"):
        args.workers = 0
    elif args.workers is None:  # sampling scales by processes, and training by threads
        args.workers = 0 if args.workload == "train" or args.threads == 1 else args.threads
    return args


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    args = parse_arguments(len(cpus))
    # The peers read all this when they are imported.
    os.sched_setaffinity(0, cpus[-args.threads :])
    os.environ.update({f"{name}_NUM_THREADS": str(args.threads) for name in ("OMP", "MKL", "OPENBLAS")})
    os.environ["DGLBACKEND"] = "pytorch"
    if args.peer == "distdgl":
        os.environ.update(DGL_DIST_MODE="distributed", DGL_NUM_SAMPLER="0")
    peer, torch = importlib.import_module(f"{args.peer}_cpu"), importlib.import_module("torch")
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)

    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # DistDGL and its servers log to standard output
    line = {
        **{name: getattr(args, name) for name in ("workload", "peer", "api", "threads", "workers")},
        "version": f"{peer.VERSION} (torch {torch.__version__})",
        **peer.run(args),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "load_average": round(os.getloadavg()[0], 2),
    }
    print(json.dumps(line), file=output, flush=True)


if __name__ == "__main__":
    main()
