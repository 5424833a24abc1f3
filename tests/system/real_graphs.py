"""Tables made from the public data sets."""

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
