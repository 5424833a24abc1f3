#!/usr/bin/env python3
"""Trains three layers of GraphSAGE on batches of one hop, with historical embeddings, and prints JSON.

With --without_history the same model gets batches of three hops. Both are scored on those, with no history.
"""

import argparse
import json
from itertools import pairwise
from typing import Any

import torch
from torch_geometric.nn import SAGEConv

import pontis
from pontis.torch import History, NodeLoader

HIDDEN, FANOUT = 64, 10


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.input = torch.nn.Linear(features, HIDDEN)
        self.layers = torch.nn.ModuleList(SAGEConv(*pair) for pair in pairwise([HIDDEN] * 3 + [classes]))
        self.histories = torch.nn.ModuleList(History(HIDDEN, keys="ids") for _ in range(2))

    def forward(self, batch: Any, with_history: bool) -> Any:
        h = self.input(batch.x)
        for layer, history in zip(self.layers[:-1], self.histories, strict=True):
            # Without the norm, stored rows soon have another scale than fresh ones.
            h = torch.nn.functional.layer_norm(layer(h, batch.edge_index), [HIDDEN]).relu()
            if with_history:
                h = history(h, batch.n_id, batch.batch_size)
            h = torch.nn.functional.dropout(h, 0.2, self.training)
        return self.layers[-1](h, batch.edge_index)[: batch.batch_size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", help="the graph")
    parser.add_argument("--without_history", action="store_true")
    for name, usual in {"num_epochs": 10, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=usual, help="default: %(default)s")
    args = parser.parse_args()
    graph, with_history = pontis.Graph(args.data_dir), not args.without_history

    fanouts = [FANOUT] * (1 if with_history else 3)
    train = NodeLoader(graph, fanouts, split="train", with_ids=True, seed=args.seed)
    everyone = NodeLoader(graph, [FANOUT], labels=False, with_ids=True, seed=args.seed)
    torch.manual_seed(args.seed)
    model = Model(next(iter(train)).x.shape[1], len(graph.schema.feature("label").classes))
    optimizer, sizes = torch.optim.Adam(model.parameters(), lr=0.003), []
    for _ in range(args.num_epochs):
        if with_history:  # only seeds are stored, and a neighbour need not be a train node
            model.eval()
            with torch.no_grad():
                for batch in everyone:
                    model(batch, with_history)
        model.train()
        for batch in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(batch, with_history), batch.y).backward()
            optimizer.step()
            sizes.append(batch.num_nodes)

    model.eval()
    with torch.no_grad():
        test = NodeLoader(graph, [FANOUT] * 3, split="test")
        right = torch.cat([model(batch, with_history=False).argmax(1) == batch.y for batch in test])
    print(
        json.dumps(
            {"accuracy": round(float(right.float().mean()), 4), "nodes_per_batch": sum(sizes) // len(sizes)}
        )
    )


if __name__ == "__main__":
    main()
