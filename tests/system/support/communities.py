"""A small labelled graph for the tests of graph_trainer and graph_bench."""

import csv
import random

from harness import partition

CLASSES = ["red", "green", "blue"]
DEGREE = 8


def community_nodes(count=300):
    """Rows of a node table. A node's own features tell little of its class, and its neighbours' much."""
    rng = random.Random(0)
    return [
        {
            "id": f"n{i}",
            "label": CLASSES[i % 3],
            "split": ["train", "train", "train", "valid", "test"][i % 5],
            "x": " ".join(f"{rng.gauss(j == i % 3, 1):.3f}" for j in range(3)),
        }
        for i in range(count)
    ]


def write_table(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def community_graph(folder, nodes, *options):
    """Partitions `nodes`, each with edges to DEGREE others of its community."""
    rng = random.Random(1)
    edges = [
        {"src": node["id"], "dst": other["id"], "weight": rng.randint(1, 4)}
        for i, node in enumerate(nodes)
        for other in rng.sample(nodes[i % 3 :: 3], DEGREE)
    ]
    return graph_of(folder, nodes, edges, *options)


def graph_of(folder, nodes, edges, *options):
    folder.mkdir(exist_ok=True)
    tables = [
        "--nodes",
        write_table(folder / "n.csv", nodes),
        "--edges",
        write_table(folder / "e.csv", edges),
    ]
    return partition(folder / "G", *tables, "--num_partitions", 4, *options)
