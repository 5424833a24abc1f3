"""Gives the edges of make_graph.py random times, and writes them as Parquet tables and as arrays for PyG.

The arrays list each node's edges by time, as pyg-lib needs. The tables hold the same edges.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

TIME_BITS = 30  # as in graph_bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrays", type=Path, help="the folder that make_graph.py wrote")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    edges, labels = np.load(args.arrays / "edge_index.npy"), np.load(args.arrays / "y.npy")
    times = np.random.default_rng(0).integers(1 << TIME_BITS, size=edges.shape[1])
    order = np.argsort(edges[0] << TIME_BITS | times)
    edges, times = np.stack([ends[order] for ends in edges]), times[order]
    split = np.full(len(labels), "test", object)
    split[np.load(args.arrays / "train_idx.npy")] = "train"

    args.out.mkdir(parents=True, exist_ok=True)
    for name in ("y.npy", "train_idx.npy"):
        shutil.copyfile(args.arrays / name, args.out / name)
    tables = {
        "nodes": {"id": np.arange(len(labels)), "split": split},
        "edges": {"src": edges[0], "dst": edges[1], "time": times},
    }
    for name, columns in tables.items():
        pyarrow.parquet.write_table(pa.table(columns), args.out / f"{name}.parquet", use_dictionary=False)
    np.save(args.out / "edge_index.npy", edges)
    np.save(args.out / "edge_time.npy", times)
    print(json.dumps({"nodes": len(labels), "edges": len(times)}))


if __name__ == "__main__":
    main()
