"""The work that embedding.py gives to each side, and how it is timed."""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from workloads import WARM_UP, Figures, keep_freed_memory

LEARNING_RATE, FILL_ROWS = 0.01, 50_000


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    for name in ("rows", "width", "batch", "batches", "servers", "trainers"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--optimizer", choices=["adagrad", "adam"], required=True)
    return parser.parse_args()


def _as_trainer(rank: int, count: int, rendezvous: str, work: Callable[[int], Figures]) -> Figures:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(max(len(os.sched_getaffinity(0)) // count, 1))
    dist.init_process_group("gloo", rendezvous, rank=rank, world_size=count)
    figures = work(rank)
    dist.destroy_process_group()
    return figures


def on_trainers(count: int, work: Callable[[int], Figures]) -> Figures:
    """This process is rank 0, and its figures count."""
    with tempfile.TemporaryDirectory() as folder:
        job = count, f"file://{folder}/rendezvous", work
        spawn = multiprocessing.get_context("spawn").Process
        others = [spawn(target=_as_trainer, args=(rank, *job), daemon=True) for rank in range(1, count)]
        for other in others:
            other.start()
        figures = _as_trainer(0, *job)
        for other in others:
            other.join()
        return figures


def measure(args: argparse.Namespace, embedding: Callable[[Any], Any], optimizer: Any) -> Figures:
    """Rows a second of all trainers. A push is backward() and step(), and a step is a lookup and a push."""
    torch.manual_seed(0)
    keep_freed_memory()

    def when_all_are_here() -> float:
        if args.trainers > 1:
            dist.barrier()
        return time.perf_counter()

    def learn(keys: Any, gradients: Any) -> float:
        optimizer.zero_grad()
        rows = embedding(keys)
        started = when_all_are_here()
        rows.backward(gradients)
        optimizer.step()
        return time.perf_counter() - started

    # Every row exists before the clock starts. A first step moves each number by the learning rate.
    for chunk in torch.randperm(args.rows).split(FILL_ROWS):
        keys = chunk.tensor_split(args.trainers)[dist.get_rank()]
        signs = (keys % 2 * 2 - 1.0)[:, None].expand(-1, args.width).contiguous()
        learn(keys, signs)
        with torch.no_grad():
            if not torch.equal(embedding(keys).sign(), -signs):
                raise SystemExit("the servers returned wrong rows")

    # As the nodes of a sampled batch, a batch's keys are distinct.
    torch.manual_seed(1 + dist.get_rank())
    order = torch.randperm(args.rows)
    batches = [
        order[first : first + args.batch]
        for first in torch.randint(args.rows - args.batch + 1, [args.batches])
    ]
    batches = [keys[torch.randperm(args.batch)] for keys in batches]
    gradients, count = torch.randn(args.batch, args.width), args.trainers * args.batch * args.batches
    for keys in batches[:WARM_UP]:
        learn(keys, gradients)
    started = when_all_are_here()
    with torch.no_grad():
        for keys in batches:
            embedding(keys)
    pulled = when_all_are_here()
    pushing = sum(learn(keys, gradients) for keys in batches)
    return {
        "pull": count / (pulled - started),
        "push": count / pushing,
        "step": count / (time.perf_counter() - pulled),
    }
