"""Neighbours and weights take as few bits as they need, and lose nothing."""

import random

import pytest

import harness
from importing import table
from partition_files import float32

NEIGHBOURS, WEIGHTS = 13, 16
WEIGHT_SETS = {
    "all equal": ([2.5], 1),
    "ratings": ([0.5 * stars for stars in range(1, 11)], 5),
    "counts from zero": ([0, 1, 2, 3, 40], 10),
    "a tenth to one": ([0.1, 0.3, 0.7, 0.999], 25),
    "the whole range": ([-0.0, 1e-45, 0.1, 3.4e38], 31),
}


@pytest.mark.parametrize("name", WEIGHT_SETS)
def test_weights_come_back_exactly(load, name):
    weights, bits = WEIGHT_SETS[name]
    rng = random.Random(1)
    edges = [[src, dst, rng.choice(weights)] for src in range(20) for dst in range(20, 40)]
    graph = load("--num_partitions", 1, edges=table([["src", "dst", "weight"], *edges]))
    assert graph.files[0].packed_bits == {NEIGHBOURS: 6, WEIGHTS: bits}
    assert {(e.src, e.dst): e.weight for e in graph.edges} == {
        (str(src), str(dst)): float32(weight) for src, dst, weight in edges
    }
    [row] = harness.query(load.output, "neighbors", "--with_weights", 7)
    assert {id: float32(weight) for id, weight in zip(row["neighbors"], row["weights"], strict=True)} == {
        str(dst): float32(weight) for src, dst, weight in edges if src == 7
    }
    harness.run("graph_partition", "--verify", load.output)
