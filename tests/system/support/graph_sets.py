"""Sets of small graphs whose labels can be learned, as tables."""

import random

from communities import write_table
from harness import partition


def molecules(count=120):
    """The rows of graphs, nodes and edges. A graph is "active" if it has a double bond, and its nodes' ids
    start again at 0."""
    draw = random.Random(0)
    graphs, nodes, edges = [], [], []
    for number in range(count):
        name, size, is_active = f"m{number}", draw.randint(3, 8), draw.random() < 0.5
        split = ["train", "train", "train", "valid", "test"][number % 5]
        graphs.append({"graph": name, "label": "active" if is_active else "inert", "split": split})
        nodes += [{"graph": name, "id": i, "element": draw.choice("CNO")} for i in range(size)]
        for i in range(1, size):
            bond = "double" if is_active and i == 1 else "single"
            edges.append({"graph": name, "src": i, "dst": draw.randrange(i), "bond": bond})
    return graphs, nodes, edges


def graph_set(folder, graphs, nodes, edges, options=("--undirected",)):
    folder.mkdir(exist_ok=True)
    for name, rows in {"graphs": graphs, "nodes": nodes, "edges": edges}.items():
        write_table(folder / f"{name}.csv", rows)
        options = [*options, f"--{name}", folder / f"{name}.csv"]
    return partition(folder / "G", "--num_partitions=4", *options)
