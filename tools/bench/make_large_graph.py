"""Writes a graph like that of make_graph.py, of any size, in memory that grows only with the nodes.

The model is the same, but each edge is drawn by itself and written once, without a weight. So a few are
repeats or loops, and the import needs --undirected. The files depend only on the sizes and the seed.
"""

import argparse
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from make_graph import CONCENTRATION, EXPONENT, HUB_OFFSET, INSIDE, SIGNAL, SPLITS
from runners import CPUS

SLOTS_PER_NODE = 8  # of all tables of ends together
VALUES_AT_ONCE = 1 << 22


def write_rows(
    path: Path,
    shape: tuple[int, int],
    dtype: DTypeLike,
    rng: np.random.Generator,
    make: Callable[[np.random.Generator, range], NDArray[Any]],
) -> None:
    """Writes a .npy file in pieces, on all CPUs. `make` gives the rows of a piece."""
    rows, step = range(shape[0]), max(1, VALUES_AT_ONCE // shape[1])
    pieces = [rows[first : first + step] for first in rows[::step]]
    with path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()

    def write(own: np.random.Generator, piece: range) -> None:
        array = make(own, piece).astype(dtype, copy=False)
        with path.open("r+b") as file:
            file.seek(start + piece.start * array[0].nbytes)
            file.write(array.data)

    with ThreadPoolExecutor(len(CPUS)) as pool:
        list(pool.map(write, rng.spawn(len(pieces)), pieces))


def tables_of_ends(rng: np.random.Generator, labels: NDArray[Any], classes: int) -> list[NDArray[np.int32]]:
    """One for each class, and one for the edges that go anywhere. A table lists each node as often as its
    propensity says, so that drawing an end is one read."""
    propensity = (rng.permutation(len(labels)) + HUB_OFFSET) ** (-1.0 / (EXPONENT - 1.0))
    propensity *= SLOTS_PER_NODE / propensity.mean()
    inside = propensity * rng.beta(INSIDE * CONCENTRATION, (1.0 - INSIDE) * CONCENTRATION, len(labels))

    def table(nodes: NDArray[Any], slots: NDArray[Any]) -> NDArray[np.int32]:
        return np.repeat(nodes.astype(np.int32), (slots + rng.random(len(nodes))).astype(np.int64))

    members = (np.flatnonzero(labels == label) for label in range(classes))
    anywhere = table(np.arange(len(labels)), propensity - inside)
    return [*(table(nodes, inside[nodes]) for nodes in members), anywhere]


def write_edges(path: Path, pairs: int, tables: list[NDArray[np.int32]], rng: np.random.Generator) -> None:
    sizes = np.array([len(table) for table in tables])

    def draw(own: np.random.Generator, piece: range) -> NDArray[np.int32]:
        counts = zip(tables, own.multinomial(len(piece), sizes / sizes.sum()), strict=True)
        return np.concatenate([table.take(own.integers(len(table), size=(n, 2))) for table, n in counts if n])

    write_rows(path, (pairs, 2), np.int32, rng, draw)


def write_features(path: Path, labels: NDArray[Any], means: NDArray[Any], rng: np.random.Generator) -> None:
    def draw(own: np.random.Generator, piece: range) -> NDArray[np.float32]:
        x = own.standard_normal((len(piece), means.shape[1]), dtype=np.float32)
        x += means[labels[piece.start : piece.stop]]
        return x

    write_rows(path, (len(labels), means.shape[1]), np.float16, rng, draw)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--nodes", type=int, required=True)
    parser.add_argument("--edges", type=int, required=True, help="directed edges: twice the rows")
    parser.add_argument("--dim", type=int, default=32)
    parser.add_argument("--classes", type=int, default=47)
    parser.add_argument("--scored", type=int, default=10_000, help="the most nodes in valid, and in test")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    nodes: int = args.nodes
    if min(args.dim, args.classes, args.scored) < 1 or args.edges < 6 or not 100 <= nodes < 2**31:
        parser.error("sizes must be positive, with at least 6 edges and from 100 to 2^31 - 1 nodes")

    rng = np.random.default_rng(args.seed)
    labels = rng.integers(args.classes, size=nodes, dtype=np.min_scalar_type(args.classes))
    args.out.mkdir(parents=True, exist_ok=True)
    np.save(args.out / "y.npy", labels)
    write_edges(args.out / "edge_index.npy", args.edges // 2, tables_of_ends(rng, labels, args.classes), rng)

    means = rng.standard_normal((args.classes, args.dim), dtype=np.float32)
    means *= SIGNAL / np.linalg.norm(means, axis=1, keepdims=True)
    write_features(args.out / "x.npy", labels, means, rng)

    start = 0  # a node's number says nothing about it, so a split may be a range
    for name, share in SPLITS.items():
        end = start + min(int(nodes * share), nodes if name == "train" else args.scored)
        np.save(args.out / f"{name}_idx.npy", np.arange(start, end))
        start = end
    print(json.dumps({"bytes": sum(path.stat().st_size for path in args.out.glob("*.npy"))}))


if __name__ == "__main__":
    main()
