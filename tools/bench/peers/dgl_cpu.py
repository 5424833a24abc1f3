"""The workloads in DGL."""

import argparse
from collections.abc import Iterable
from typing import Any

import dgl
import dgl.graphbolt as gb
import numpy as np
import torch
from dgl.nn import SAGEConv
from torch import Tensor

import workloads
from workloads import BATCH_SIZE, NODE2VEC_P, NODE2VEC_Q, WALK_LENGTH, Batch, Figures, Ids, Loader

VERSION = dgl.__version__
FANOUTS = list(reversed(workloads.FANOUTS))  # DGL lists the outermost hop first


def as_batch(nodes: Tensor, _seeds: Tensor, blocks: list[Any]) -> Batch:
    return Batch(nodes, sum(block.num_edges() for block in blocks), blocks)


def classic_loader(args: argparse.Namespace, weights: str | None) -> Loader:
    """dgl.dataloading, which takes the fused path only when it has more than one thread."""
    fused = args.api == "fused"
    dtype = np.int64 if fused else np.int32  # with int32, DGL 2.3's fused sampler gives too few nodes
    offsets, neighbors = workloads.load_adjacency(args.arrays, dtype)
    graph = dgl.graph(("csc", (offsets, neighbors, neighbors[:0]))).formats("csc")
    if weights:
        graph.edata[weights] = workloads.load(args.arrays, weights)

    def batches(seeds: Ids) -> Iterable[Batch]:
        sampler = dgl.dataloading.NeighborSampler(FANOUTS, prob=weights, fused=fused)
        ids = torch.from_numpy(seeds.astype(dtype))
        loader = dgl.dataloading.DataLoader(
            graph, ids, sampler, batch_size=BATCH_SIZE, num_workers=args.workers
        )
        return (as_batch(*batch) for batch in loader)

    return batches


def graphbolt_loader(args: argparse.Namespace, weights: str | None) -> Loader:
    attributes = {weights: workloads.load(args.arrays, weights)} if weights else None
    adjacency = workloads.load_adjacency(args.arrays, np.int32)
    graph = gb.fused_csc_sampling_graph(*adjacency, edge_attributes=attributes)

    def batches(seeds: Ids) -> Iterable[Batch]:
        pipe = gb.ItemSampler(gb.ItemSet(torch.from_numpy(seeds).int(), names="seeds"), BATCH_SIZE)
        pipe = pipe.sample_neighbor(graph, FANOUTS, prob_name=weights)
        if args.workers:  # gb.DataLoader starts them only for the stages before a feature fetcher
            pipe = pipe.fetch_feature(gb.BasicFeatureStore({}))
            pipe = gb.DataLoader(pipe, num_workers=args.workers, persistent_workers=False)
        for batch in pipe:
            edge_count = sum(len(hop.sampled_csc.indices) for hop in batch.sampled_subgraphs)
            # It makes the blocks on demand, and only training needs them.
            yield Batch(batch.input_nodes, edge_count, batch.blocks if args.workload == "train" else None)

    return batches


def forward(layers: Any, blocks: list[Any], h: Tensor) -> Tensor:
    for layer, block in zip(layers, blocks, strict=True):
        h = layer(block, h) if layer is layers[-1] else layer(block, h).relu_()
    return h


def walk(args: argparse.Namespace) -> Figures:
    offsets, neighbors = workloads.load_adjacency(args.arrays, np.int32)
    edges = torch.repeat_interleave(offsets.diff()).int(), neighbors
    # Declaring the edges sorted lets node2vec test adjacency by binary search.
    graph = dgl.graph(edges, num_nodes=len(offsets) - 1, row_sorted=True, col_sorted=True).formats("csr")

    def walks(starts: Tensor) -> Tensor:
        if args.workload == "walk":
            return dgl.sampling.random_walk(graph, starts.int(), length=WALK_LENGTH)[0]
        return dgl.sampling.node2vec_random_walk(graph, starts.int(), NODE2VEC_P, NODE2VEC_Q, WALK_LENGTH)

    return workloads.time_walks(args.arrays, walks)


def run(args: argparse.Namespace) -> Figures:
    dgl.seed(0)
    if args.workload in ("walk", "node2vec"):
        return walk(args)
    weights = "edge_weight" if args.workload == "sample_weighted" else None
    loader = (graphbolt_loader if args.api == "graphbolt" else classic_loader)(args, weights)
    if args.workload == "train":
        return workloads.train(args, loader, SAGEConv, forward)
    return workloads.sample(args, loader)
