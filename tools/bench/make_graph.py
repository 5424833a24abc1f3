"""Write a seeded power-law graph with planted communities as .npy files.

The model is a degree-corrected block model. Every node gets a class, a
power-law propensity to form edges, and a loyalty: the part of that propensity
it spends inside its class. Nodes of low loyalty keep a GNN's accuracy away
from 100%. Node ids are shuffled, so they carry no locality. The result is
symmetric, without self loops or duplicates, and sorted by (source, destination).
"""

import argparse
import json
from pathlib import Path

import numpy as np

EXPONENT = 2.6  # of the degree distribution's tail
HUB_OFFSET = 1.5  # flattens the very top ranks, which bounds the maximum degree
INSIDE = 0.75  # share of edges drawn inside one class
CONCENTRATION = 1.2  # of that share from node to node; lower makes more nodes hard
SIGNAL = 2.3  # length of a class mean; the noise has variance 1 per column
SPLITS = {"train": 0.10, "valid": 0.02, "test": 0.05}


def draw_pairs(
    rng: np.random.Generator, propensity: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Draw [2, count] nodes by propensity, each pair from one group (`groups` is sorted)."""
    cumulative = np.concatenate([[0.0], np.cumsum(propensity)])
    bounds = cumulative[np.searchsorted(groups, np.arange(groups[-1] + 2))]

    def locate(points: np.ndarray) -> np.ndarray:
        return np.searchsorted(cumulative[:-1], points, side="right") - 1

    first = locate(np.sort(rng.random(count)) * cumulative[-1])
    low, high = bounds[groups[first]], bounds[groups[first] + 1]
    return np.stack([first, locate(low + rng.random(count) * (high - low))])


def make_edges(rng: np.random.Generator, labels: np.ndarray, new_id: np.ndarray, pairs: int) -> np.ndarray:
    """Return `pairs` distinct undirected edges as keys `low * nodes + high`."""
    nodes = len(labels)
    propensity = (rng.permutation(nodes) + HUB_OFFSET) ** (-1.0 / (EXPONENT - 1.0))
    loyalty = rng.beta(INSIDE * CONCENTRATION, (1.0 - INSIDE) * CONCENTRATION, nodes)
    keys = np.empty(0, np.int64)
    while len(keys) < pairs:
        count = (pairs - len(keys)) * 1.1 + 1000
        inside = draw_pairs(rng, propensity * loyalty, labels, int(count * INSIDE))
        anywhere = draw_pairs(
            rng, propensity * (1.0 - loyalty), np.zeros_like(labels), int(count * (1.0 - INSIDE))
        )
        a, b = np.concatenate([inside, anywhere], axis=1)
        a, b = new_id[a[a != b]], new_id[b[a != b]]
        keys = np.sort(np.concatenate([keys, np.minimum(a, b) * nodes + np.maximum(a, b)]))
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    return np.delete(keys, rng.choice(len(keys), len(keys) - pairs, replace=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--edges", type=int, default=25_000_000, help="directed edges")
    parser.add_argument("--dim", type=int, default=100)
    parser.add_argument("--classes", type=int, default=47)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    nodes: int = args.nodes
    if min(nodes, args.edges, args.dim, args.classes) < 1:
        parser.error("sizes must be positive")
    if args.edges > nodes * (nodes - 1) // 8:
        parser.error("too many edges for this many nodes")

    rng = np.random.default_rng(args.seed)
    labels = np.sort(rng.integers(args.classes, size=nodes))
    new_id = rng.permutation(nodes)
    y = np.empty(nodes, np.int64)
    y[new_id] = labels

    keys = make_edges(rng, labels, new_id, args.edges // 2)
    low, high = np.divmod(keys, nodes)
    keys = np.concatenate([keys, high * nodes + low])
    order = np.argsort(keys)
    edge_index = np.stack(np.divmod(keys[order], nodes))
    weight = np.tile(rng.uniform(0.1, 1.0, len(low)).astype(np.float32), 2)[order]

    means = rng.standard_normal((args.classes, args.dim), dtype=np.float32)
    means *= SIGNAL / np.linalg.norm(means, axis=1, keepdims=True)
    x = rng.standard_normal((nodes, args.dim), dtype=np.float32)
    x += means[y]

    arrays = {"edge_index": edge_index, "edge_weight": weight, "x": x, "y": y}
    shuffled, start = rng.permutation(nodes), 0
    for name, share in SPLITS.items():
        end = start + int(nodes * share)
        arrays[f"{name}_idx"] = np.sort(shuffled[start:end])
        start = end
    args.out.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(args.out / f"{name}.npy", array)

    degree = np.bincount(edge_index[0], minlength=nodes)
    summary = {
        "nodes": nodes,
        "edges": edge_index.shape[1],
        "max_degree": int(degree.max()),
        "median_degree": int(np.median(degree)),
        "isolated": int((degree == 0).sum()),
        "inside_class": round(float((y[low] == y[high]).mean()), 4),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
