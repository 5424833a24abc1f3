#!/usr/bin/env python3
"""Classifies nodes that have no features, with GraphSAGE over a learned row for each id. Prints JSON.

The rows are keyed by ids, so --load goes on with a rebuilt graph. Under torchrun, the ranks share each epoch.
"""

import argparse
import json
import os
from typing import Any

import torch
import torch.distributed as dist
from torch_geometric.nn import GraphSAGE

import pontis
from pontis.torch import Embedding, EmbeddingOptimizer, NodeLoader


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, store: pontis.TableStore, classes: int) -> None:
        super().__init__()
        self.embedding = Embedding(None, 32, store=store, name="nodes", keys="ids", init_scale=0.01)
        # A node's own row could memorise its label, which says nothing about other nodes.
        self.sage = GraphSAGE(32, 32, num_layers=2, out_channels=classes, root_weight=False)

    def forward(self, batch: Any) -> Any:
        return self.sage(self.embedding(batch.n_id), batch.edge_index)[: batch.batch_size]


def accuracy(model: Model, loader: NodeLoader) -> float:
    counts = torch.zeros(2, dtype=torch.int64)
    with torch.no_grad():
        for batch in loader:
            counts += torch.tensor([(model(batch).argmax(1) == batch.y).sum(), batch.batch_size])
    if dist.is_initialized():
        dist.all_reduce(counts)
    return round(int(counts[0]) / int(counts[1]), 4)


def train(graph: pontis.Graph, store: pontis.TableStore, args: argparse.Namespace) -> None:
    batches = NodeLoader(graph, [10, 10], split="train", batch_size=256, with_ids=True, seed=args.seed)
    test = NodeLoader(graph, [25, 25], split="test", with_ids=True)
    torch.manual_seed(args.seed)
    model = Model(store, len(graph.schema.feature("label").classes))
    dense = torch.optim.Adam(model.parameters(), lr=0.01)
    rows = EmbeddingOptimizer(model, lr=0.01)
    if args.load:
        saved = torch.load(args.load)
        model.load_state_dict(saved["model"])  # with the rows, and their Adam
        dense.load_state_dict(saved["dense"])
    shared = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    nodes = graph.pass_nodes(0, graph.count_nodes())
    result = {"nodes": len(nodes), "known": int(model.embedding.table.has(nodes).sum())}
    before = accuracy(model, test)
    for _ in range(args.num_epochs):
        for batch in batches:
            dense.zero_grad()
            rows.zero_grad()
            torch.nn.functional.cross_entropy(shared(batch), batch.y).backward()
            dense.step()
            rows.step()
    after = accuracy(model, test)

    if os.environ.get("RANK", "0") == "0":
        if args.save:
            torch.save({"model": model.state_dict(), "dense": dense.state_dict()}, args.save)
        print(json.dumps({**result, "accuracy_before": before, "accuracy": after}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", help="the graph")
    for name in ("load", "save"):
        parser.add_argument(f"--{name}", help="a file for the model")
    for name in ("zk_addr", "zk_path"):
        parser.add_argument(f"--{name}", help="where the parameter servers are, if there are any")
    for name, usual in {"num_epochs": 5, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=usual, help="default: %(default)s")
    args = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    with (
        pontis.Graph(args.data_dir) as graph,
        pontis.TableStore(zk_addr=args.zk_addr, zk_path=args.zk_path) as store,
    ):
        train(graph, store, args)
    if dist.is_initialized():
        dist.barrier()  # or gloo can deadlock, if it is ended while it frees the last reduction
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
