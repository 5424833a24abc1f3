"""Graphs made from the public data sets."""

import csv
import gzip

from harness import partition, shared_data

SPLIT_BY_LAST_DIGIT = ["train"] * 6 + ["valid"] * 2 + ["test"] * 2


def amazon_graph(folder, partitions=4):
    """Amazon Computers, split by `id % 10`. Writes the node table and the graph into `folder`."""
    data = shared_data("amazon-computers")
    folder.mkdir(parents=True, exist_ok=True)
    nodes = folder / "nodes.csv"
    with gzip.open(data / "nodes.csv.gz", "rt", newline="") as source, nodes.open("w", newline="") as target:
        reader = csv.DictReader(source)
        writer = csv.DictWriter(target, reader.fieldnames)
        writer.writeheader()
        writer.writerows({**row, "split": SPLIT_BY_LAST_DIGIT[int(row["id"]) % 10]} for row in reader)
    edges = data / "edges.csv"
    return partition(
        folder / "G", "--nodes", nodes, "--edges", edges, "--undirected", "--num_partitions", partitions
    )


def cora_graph(folder, *options):
    data = shared_data("cora")
    tables = ["--nodes", data / "nodes.csv.gz", "--edges", data / "edges.csv"]
    return partition(folder / "G", *tables, "--undirected", *options)


def imdb_graph(folder):
    data = shared_data("imdb")
    relations = {"director": "directed_by", "actor": "stars", "keyword": "about"}
    nodes = [f"--nodes={name}={data / name}.csv.gz" for name in ["movie", *relations]]
    edges = [f"--edges=movie:{verb}:{name}={data}/movie_{name}.csv" for name, verb in relations.items()]
    return partition(folder / "G", *nodes, *edges, "--reverse")
