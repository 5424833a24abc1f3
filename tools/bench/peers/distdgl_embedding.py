"""DGL's side of embedding.py: DistEmbedding with its distributed optimizers, on loopback.

As in a real deployment, a trainer has one server's rows in shared memory, and reaches the others by RPC.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

os.environ.update(DGLBACKEND="pytorch", DGL_DIST_MODE="distributed", DGL_NUM_SAMPLER="0")

import dgl
import torch
from dgl.distributed import kvstore, rpc

from distdgl_cpu import NAME, connect, serving
from embedding_work import LEARNING_RATE, measure, on_trainers, parse_arguments
from workloads import Figures


def zeros(shape: tuple[int, ...], dtype: object) -> object:
    return torch.zeros(shape, dtype=dtype)


def stand_in_for_other_trainers(book: Any) -> None:
    """DGL leaves it to the trainer beside each server to make that server's part of a tensor."""
    client = kvstore.get_kvstore()
    make_own_part = client.init_data

    def make_all_parts(name: str, shape: tuple[int, ...], dtype: Any, policy: Any, *rest: object) -> None:
        for part in range(1, book.num_partitions()):
            size = (len(book.partid2nids(part)), *shape[1:])
            rpc.send_request(part, kvstore.InitDataRequest(name, size, "float32", policy.policy_str, zeros))
            rpc.recv_response()
        make_own_part(name, shape, dtype, policy, *rest)

    client.init_data = make_all_parts


def work(args: argparse.Namespace, folder: str, ip_config: str, rank: int) -> Figures:
    connect(ip_config, rank)
    book = dgl.distributed.load_partition_book(f"{folder}/{NAME}.json", rank)[0]
    if args.trainers < args.servers:
        stand_in_for_other_trainers(book)
    policy = dgl.distributed.graph_partition_book.NodePartitionPolicy(book)
    embedding = dgl.distributed.DistEmbedding(args.rows, args.width, "rows", zeros, policy)
    optimizers = {"adagrad": dgl.distributed.optim.SparseAdagrad, "adam": dgl.distributed.optim.SparseAdam}
    figures = measure(args, embedding, optimizers[args.optimizer]([embedding], LEARNING_RATE))
    dgl.distributed.exit_client()
    return figures


def main() -> None:
    args = parse_arguments(argparse.ArgumentParser(description=__doc__))
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # DistDGL and its servers log to standard output
    with tempfile.TemporaryDirectory() as folder:
        graph = dgl.graph(
            (torch.arange(args.rows), torch.arange(args.rows))
        )  # tables are split as its nodes are
        dgl.distributed.partition_graph(graph, NAME, args.servers, folder, part_method="random")
        with serving(Path(folder), "classic", args.servers, args.trainers) as ip_config:
            figures = on_trainers(args.trainers, partial(work, args, folder, ip_config))
    print(json.dumps(figures), file=output, flush=True)


if __name__ == "__main__":
    main()
