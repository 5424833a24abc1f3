"""Times the first epoch of a pontis.torch.NodeLoader, with no warm-up, and prints one line of JSON.

Run it with a Python that has PyG and pontis. `peers/run.py pyg node_loader` is PyG's side.
"""

import argparse
import json
import resource
import time

import pontis
import pontis.torch

FANOUTS, BATCH_SIZE = [15, 10, 5], 1024  # as in bench.h


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", help="a graph with features, labels and train nodes")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    args = parser.parse_args()
    graph = pontis.Graph(args.data_dir, threads=args.threads)
    seeds = edges = nodes = 0
    start = time.perf_counter()
    loader = pontis.torch.NodeLoader(
        graph, FANOUTS, split="train", batch_size=BATCH_SIZE, threads=args.threads
    )
    for batch in loader:
        seeds, edges, nodes = seeds + len(batch.y), edges + batch.edge_index.shape[1], nodes + len(batch.x)
    seconds = time.perf_counter() - start
    full = seeds / BATCH_SIZE  # an epoch ends with a short batch
    line = {
        "workload": "node_loader",
        "peer": "pontis",
        "threads": args.threads,
        "seconds": round(seconds, 3),
        "items": "batches",
        "items_per_second": round(full / seconds, 3),
        "batches": len(loader),
        "edges_per_batch": round(edges / full),
        "nodes_per_batch": round(nodes / full),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    print(json.dumps(line))


if __name__ == "__main__":
    main()
