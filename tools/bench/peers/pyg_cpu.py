"""The workloads in PyTorch Geometric. All but `node_loader` call the operators under PyG's loaders, which are
faster bare."""

import argparse
from functools import partial
from typing import Any

import numpy as np
import pyg_lib
import torch
import torch_cluster  # noqa: F401 (registers its operator)
import torch_geometric
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv
from torch_geometric.typing import SparseTensor

import workloads
from workloads import BATCH_SIZE, FANOUTS, NODE2VEC_P, NODE2VEC_Q, TIME_SPAN, WALK_LENGTH, Batch, Figures, Ids

VERSION = f"{torch_geometric.__version__}, pyg-lib {pyg_lib.__version__}"
STRATEGIES = {"sample_temporal": "uniform", "sample_recent": "last"}


def forward(layers: Any, graph: tuple[Tensor, Tensor, list[int], list[int]], h: Tensor) -> Tensor:
    """Each layer computes only the rows that the next one reads, which is a hop fewer than trim_to_layer."""
    sources, targets, nodes_per_hop, edges_per_hop = graph
    sources, targets = sources.long(), targets.long()
    for hops, layer in zip(range(len(layers), 0, -1), layers, strict=True):
        rows, edges = sum(nodes_per_hop[:hops]), sum(edges_per_hop[:hops])
        adjacency = SparseTensor(
            targets[:edges], col=sources[:edges], sparse_sizes=(rows, len(h)), is_sorted=True, trust_data=True
        )
        h = layer((h, h[:rows]), adjacency)
        h = h.relu_() if hops > 1 else h
    return h


def forward_on_edges(layers: Any, graph: tuple[Tensor, Tensor, list[int], list[int]], h: Tensor) -> Tensor:
    """The same on an edge_index, which takes less setting up."""
    sources, targets, nodes_per_hop, edges_per_hop = graph
    edges = torch.stack((sources, targets)).long()
    for hops, layer in zip(range(len(layers), 0, -1), layers, strict=True):
        h = layer((h, h[: sum(nodes_per_hop[:hops])]), edges[:, : sum(edges_per_hop[:hops])])
        h = h.relu_() if hops > 1 else h
    return h


def requests(args: argparse.Namespace) -> Figures:
    """The probabilities of one node a call, from two layers."""
    csr, x = workloads.load_adjacency(args.arrays, np.int32), workloads.load(args.arrays, "x")
    classes = int(np.load(args.arrays / "y.npy").max()) + 1
    layers = torch.nn.ModuleList(
        [SAGEConv(x.shape[1], workloads.HIDDEN), SAGEConv(workloads.HIDDEN, classes)]
    ).eval()
    fanouts = list(FANOUTS[:2])

    def predict(run_layers: Any, seed: Tensor) -> Tensor:
        sources, targets, nodes, _, *per_hop = pyg_lib.sampler.neighbor_sample(
            *csr, seed, fanouts, csc=True, return_edge_id=False
        )
        logits: Tensor = run_layers(layers, (sources, targets, *per_hop), x.index_select(0, nodes))
        return logits.softmax(1)

    ways = {"sparse_tensor": partial(predict, forward), "edge_index": partial(predict, forward_on_edges)}
    return workloads.time_requests(args, ways)


def node_loader(args: argparse.Namespace) -> Figures:
    """As in a NodeLoader's batch, all nodes get features and only the seeds get labels."""
    edges = workloads.load(args.arrays, "edge_index").flip(0)  # the same edges, but sorted by target
    data, y = Data(x=workloads.load(args.arrays, "x"), edge_index=edges), workloads.load(args.arrays, "y")
    workloads.keep_freed_memory()
    loader = NeighborLoader(
        data,
        list(FANOUTS),
        input_nodes=torch.from_numpy(workloads.train_seeds(args)),
        batch_size=BATCH_SIZE,
        num_workers=args.workers,
        is_sorted=True,
        filter_per_worker=False,  # by default the features go through shared memory, which is slower
    )
    batches = (Batch(batch.n_id, batch.num_edges, batch) for batch in loader)
    return workloads.time_batches(batches, lambda batch: y[batch.nodes[:BATCH_SIZE]])


def run(args: argparse.Namespace) -> Figures:
    if args.workload == "node_loader":
        return node_loader(args)
    if args.workload == "requests":
        return requests(args)
    csr = workloads.load_adjacency(args.arrays, np.int64 if args.workload == "node2vec" else np.int32)
    weights = workloads.load(args.arrays, "edge_weight") if args.workload == "sample_weighted" else None
    temporal: dict[str, Any] = {}
    if args.workload in STRATEGIES:
        times = workloads.load(args.arrays, "edge_time")
        temporal = {"edge_time": times, "disjoint": True, "temporal_strategy": STRATEGIES[args.workload]}

    def walks(starts: Tensor) -> Tensor:
        if args.workload == "walk":
            return pyg_lib.sampler.random_walk(*csr, starts.int(), WALK_LENGTH)
        return torch.ops.torch_cluster.random_walk(*csr, starts, WALK_LENGTH, NODE2VEC_P, NODE2VEC_Q)[0]

    def sample(seeds: Tensor) -> Batch:
        cutoffs = torch.randint(TIME_SPAN, seeds.shape) if temporal else None
        sources, targets, nodes, _, nodes_per_hop, edges_per_hop = pyg_lib.sampler.neighbor_sample(
            *csr,
            seeds,
            list(FANOUTS),
            edge_weight=weights,
            csc=True,
            return_edge_id=False,
            seed_time=cutoffs,
            **temporal,
        )
        return Batch(nodes, len(sources), (sources, targets, nodes_per_hop, edges_per_hop))

    def loader(seeds: Ids) -> Any:
        pieces = torch.from_numpy(seeds).int().split(BATCH_SIZE)
        return torch.utils.data.DataLoader(
            pieces, batch_size=None, collate_fn=sample, num_workers=args.workers
        )

    if args.workload in ("walk", "node2vec"):
        return workloads.time_walks(args.arrays, walks)
    if args.workload == "train":
        return workloads.train(args, loader, SAGEConv, forward)
    return workloads.sample(args, loader)
