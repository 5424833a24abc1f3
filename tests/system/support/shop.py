"""A small shop for the tests of serving: users who buy items of their own taste, at times and for amounts."""

import json
import random

import capi
from communities import write_table
from harness import partition, trainer

TASTES, USERS, ITEMS, START = 3, 45, 60, 1_700_000_000
QUICK = ["--dim=8", "--max_steps=6", "--learning_rate=0.03", "--threads=1"]


def _node(rng, kind, number):
    taste = number % TASTES
    row = {"id": f"{kind}:{number}", "x": [round(rng.gauss(j == taste, 0.5), 2) for j in range(TASTES)]}
    if kind == "item":
        return row | {"brand": rng.choice(["acme", "bolt", "7"])}
    return row | {"label": f"taste{taste}", "split": ["train", "train", "valid", "test"][number % 4]}


def _tables():
    rng = random.Random(0)
    nodes = [_node(rng, "user", n) for n in range(USERS)] + [_node(rng, "item", n) for n in range(ITEMS)]
    pairs = [(u, i) for u in range(USERS) for i in rng.sample(range(u % TASTES, ITEMS, TASTES), 8)]
    rng.shuffle(pairs)
    edges = [
        {"src": f"user:{u}", "dst": f"item:{i}", "time": START + 60 * n, "weight": rng.randint(1, 5)}
        | {"amount": rng.randrange(400) / 4, "label": rng.choice(["kept", "returned"])}
        for n, (u, i) in enumerate(pairs)
    ]
    return nodes, edges


NODES, EDGES = _tables()
IDS = [node["id"] for node in NODES]
ITEM_IDS = IDS[USERS:]
NOW = EDGES[-1]["time"]


def bought_by(user, edges=EDGES):
    return {edge["dst"] for edge in edges if edge["src"] == user}


def _cells(row):
    return {
        name: " ".join(map(str, cell))
        if name == "x"
        else cell.split(":")[1]
        if name in ("id", "src", "dst")
        else cell
        for name, cell in row.items()
    }


def shop_graph(folder, *options, nodes=NODES, edges=EDGES):
    """The rows are written as requests and updates have them."""
    folder.mkdir(exist_ok=True)
    tables = [f"--edges=user:buys:item={write_table(folder / 'buys.csv', list(map(_cells, edges)))}"]
    for kind in ("user", "item"):
        rows = [_cells(node) for node in nodes if node["id"].startswith(kind)]
        tables.append(f"--nodes={kind}={write_table(folder / f'{kind}.csv', rows)}")
    return partition(folder / "G", *tables, "--reverse", "--num_partitions=4", "--threads=1", *options)


def train(graph, model_dir, *options):
    trainer(graph, model_dir, *QUICK, *options)
    return model_dir


def update(graph, **batch):
    """Gives the version."""
    record = json.dumps({"pontis": 1} | batch).encode()
    with capi.Graph(data_dir=graph) as opened:
        return capi.call_out("update", opened.pointer, record, len(record))
