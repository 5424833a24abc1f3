"""A small shop of users, items and tags, whose columns differ."""

import json
import random

from communities import CLASSES, write_table
from harness import partition, trainer

QUICK = ["--dim=8", "--embedding_dim=4", "--num_epochs=8", "--batch_size=64", "--learning_rate=0.03"]
WORDS = 70


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, *options).stdout)


def evaluate(graph, model_dir):
    return json.loads(trainer(graph, model_dir, "--mode=evaluate").stdout)


def shop(users=150):
    """Node and edge tables by name. A user's class shows in the words of its items, and in its tag."""
    rng = random.Random(0)
    nodes = {
        "user": [
            {
                "id": i,
                "label": CLASSES[i % 3],
                "split": ["train", "train", "train", "valid", "test"][i % 5],
                "x": f"{rng.gauss(0, 1):.3f} {rng.gauss(3, 2):.3f}",
                "town": rng.choice(["north", "south"]),
            }
            for i in range(users)
        ],
        "item": [
            {"id": i, "x": " ".join(str(2 * (j == i % 3) + (j == WORDS - 1 - i)) for j in range(WORDS))}
            for i in range(30)
        ],
        "tag": [{"id": i} for i in range(6)],
    }
    edges = {
        "user:buys:item": [{"src": i, "dst": (i + 3 * k) % 30} for i in range(users) for k in range(2)],
        "user:has:tag": [{"src": i, "dst": i % 6} for i in range(users)],
    }
    return nodes, edges


def typed_graph(folder, nodes, edges, *options):
    folder.mkdir(exist_ok=True)
    tables = [
        f"--{kind}={name}={write_table(folder / f'{kind}{number}.csv', rows)}"
        for kind, named in (("nodes", nodes), ("edges", edges))
        for number, (name, rows) in enumerate(named.items())
    ]
    category = ["--column=town:category"] * any("town" in rows[0] for rows in nodes.values())
    return partition(folder / "G", *tables, *category, "--num_partitions=2", *options)
