"""Random graphs with every awkward feature, and a model of them that is too simple to be wrong."""

import collections
import csv
import itertools
import random
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

import capi
import harness

SPLITS = ["none", "train", "valid", "test"]
ODD_IDS = [
    "007",
    "+7",
    "-1",
    str(2**64 - 1),
    str(2**64 - 2),
    str(2**64),
    "a,b",
    'say "hi"',
    "日本",
    "x:y",
    "1.0",
]
NODE_KINDS = ["tags:ids", "series:floats", "note:bytes", "stamp:int64", "colour:category"]
EDGE_KINDS = ["serial:int64", "marks:ids", "memo:bytes"]
HUB_DEGREE = 700  # long enough for every way of drawing by weight


@dataclass
class Node:
    id: str
    type: str
    split: str
    weight: float
    features: dict
    handle: int = -1
    out: list = field(default_factory=list)


@dataclass(eq=False)
class Edge:
    src: Node
    dst: Node
    type: str
    split: str
    weight: float
    time: int
    features: dict
    handle: int = -1


def _weight(rng):
    """Exact in float32, often zero, and now and then far above the rest."""
    return rng.choice([0, 0.25, 0.5, 1, 1, 2, 3, 64])


def _sometimes(rng, value):
    return value if rng.random() < 0.8 else None


def _cell(value):
    return " ".join(map(str, value)) if isinstance(value, list) else value


class Model:
    """With `typed` false there is one type and no edge is held out, which takes the samplers' fast paths."""

    def __init__(self, seed, typed):
        rng = random.Random(seed)
        self.typed = typed
        self.node_types = ["item", "shop", "user"] if typed else ["node"]
        self.edge_types = ["buys", "likes", "views"] if typed else ["edge"]
        self.nodes = [self._node(rng, name) for name in ODD_IDS + [str(n) for n in range(70)]]
        rng.shuffle(self.nodes)
        self.isolated, _dead_end, self.hub, self.weightless, *ordinary = self.nodes
        pairs = [(self.hub, rng.choice(ordinary)) for _ in range(HUB_DEGREE)]
        pairs += [(self.weightless, rng.choice(ordinary)) for _ in range(4)]
        for node in ordinary:
            pairs += [(node, rng.choice(self.nodes[1:])) for _ in range(rng.choice([1, 2, 4, 6, 9, 25, 90]))]
        pairs += [(node, node) for node in ordinary[:6]] + rng.sample(pairs, 40)
        self.edges = [self._edge(rng, serial, *pair) for serial, pair in enumerate(pairs)]
        self.hub.out[0].weight = 2.0**14

    def _node(self, rng, name):
        features = {
            "x": _sometimes(rng, [rng.randrange(-8, 8) / 4 for _ in range(3)]),
            "tags": _sometimes(rng, [rng.getrandbits(64) for _ in range(rng.randrange(1, 5))]),
            "series": _sometimes(rng, [rng.randrange(99) / 8 for _ in range(rng.choice([1, 2, 400]))]),
            "note": _sometimes(rng, f"né {name}"),
            "stamp": _sometimes(rng, rng.getrandbits(63) - 2**62),
            "colour": _sometimes(rng, rng.choice(["blue", "green", "red"])),
            "label": rng.choice(["no", "yes"]),
        }
        return Node(name, rng.choice(self.node_types), rng.choice(SPLITS), _weight(rng), features)

    def _edge(self, rng, serial, src, dst):
        features = {
            "serial": serial,
            "y": _sometimes(rng, [serial / 2, 1.0]),
            "marks": _sometimes(rng, [serial] * rng.randrange(1, 4)),
            "memo": _sometimes(rng, f"edge {serial}"),
        }
        split = (
            rng.choice(["train"] * 6 + ["valid", "test"]) if self.typed and src is not self.hub else "train"
        )
        weight = 0 if src is self.weightless else _weight(rng)
        edge = Edge(src, dst, rng.choice(self.edge_types), split, weight, rng.randrange(-20, 80), features)
        # The import would drop a repeat of a held-out edge.
        twins = (e for e in src.out if e.dst is dst and (e.type, e.time) == (edge.type, edge.time))
        edge.split = next(twins, edge).split
        src.out.append(edge)
        return edge

    def write(self, folder, *args):
        """Writes the tables, and returns the graph that graph_partition makes of them."""
        nodes = [
            {"id": n.id, "type": n.type, "split": n.split.replace("none", ""), "weight": n.weight}
            | n.features
            for n in self.nodes
        ]
        edges = [
            {
                "src": e.src.id,
                "dst": e.dst.id,
                "type": e.type,
                "split": e.split,
                "weight": e.weight,
                "time": e.time,
            }
            | e.features
            for e in self.edges
        ]
        for name, records in {"nodes": nodes, "edges": edges}.items():
            with open(folder / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file)
                writer.writerow(records[0])
                writer.writerows([_cell(value) for value in record.values()] for record in records)
        kinds = [word for kind in NODE_KINDS + EDGE_KINDS for word in ("--column", kind)]
        tables = ["--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"]
        return harness.partition(
            folder / "graph", *tables, *kinds, "--ids=text", "--num_partitions", 7, *args
        )

    def bind(self, graph):
        """Learns the handles: nodes by id, and edges by the serial number that each carries."""
        handles = graph.find_nodes([node.id for node in self.nodes])["nodes"].tolist()
        for node, handle in zip(self.nodes, handles, strict=True):
            node.handle = handle
        for handle, serial in enumerate(
            graph.features(capi.EDGES, "serial", range(len(self.edges)))["values"]
        ):
            self.edges[serial].handle = handle
        self.nodes.sort(key=lambda node: node.handle)
        self.edges.sort(key=lambda edge: edge.handle)
        assert [node.handle for node in self.nodes] == list(range(len(self.nodes)))
        assert [edge.handle for edge in self.edges] == list(range(len(self.edges)))
        self.handles = range(len(self.nodes))

    def visible(self, node, edge_types=None, edge_splits="train", cutoff=None, excluded=None, **_):
        """The out-edges of a node that these options let through, as stored."""
        hidden = set()
        for src, dst, *of_type in zip(*excluded, strict=True) if excluded else []:
            for name in [self.edge_types[t] for t in of_type] or self.edge_types:
                hidden |= {(src, dst, name), (dst, src, name)}
        return [
            edge
            for edge in sorted(node.out, key=lambda edge: edge.handle)
            if (edge_types is None or edge.type in edge_types.split(","))
            and edge.split in edge_splits.split(",")
            and (cutoff is None or edge.time < cutoff)
            and (edge.src.handle, edge.dst.handle, edge.type) not in hidden
        ]

    def selected(self, things, types=None, splits=None):
        return [
            thing
            for thing in things
            if (not types or thing.type in types.split(","))
            and (not splits or thing.split in splits.split(","))
        ]


def subsets(weights, count):
    """The chance of each set of `count` keys, drawn one after another by weight among those left."""
    weights = {key: weight for key, weight in weights.items() if weight}
    chances = collections.Counter()
    for order in itertools.permutations(weights, min(count, len(weights))):
        left, chance = sum(weights.values()), 1.0
        for key in order:
            chance *= weights[key] / left
            left -= weights[key]
        chances[frozenset(order)] += chance
    return chances


def p_value(draws, weights):
    """Pearson's chi-square test of independent draws against weights. An impossible draw gives 0."""
    counts = collections.Counter(draws.tolist() if isinstance(draws, np.ndarray) else draws)
    if any(not weights.get(key) for key in counts):
        return 0.0
    scale = counts.total() / sum(weights.values())
    bins, seen, expected = [], 0, 0.0
    for key in sorted(weights, key=weights.get):  # rare outcomes are pooled, so that the test holds
        seen, expected = seen + counts[key], expected + weights[key] * scale
        if expected >= 10:
            bins.append((seen, expected))
            seen, expected = 0, 0.0
    assert len(bins) > 1, "there is nothing to compare"
    return stats.chi2.sf(sum((seen - expected) ** 2 / expected for seen, expected in bins), len(bins) - 1)


def assert_drawn_by(draws, weights):
    """Seeds are fixed, so this never flickers. With hundreds of such tests, a stricter level would."""
    assert p_value(draws, weights) > 1e-5
