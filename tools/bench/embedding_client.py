"""Our side of embedding.py. It prints one line of JSON."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import pontis
from embedding_work import FILL_ROWS, LEARNING_RATE, measure, on_trainers, parse_arguments
from pontis.torch import Embedding, EmbeddingOptimizer
from workloads import Figures


def pushes_beside_a_save(args: argparse.Namespace, table: pontis.Table) -> Figures:
    rng = np.random.default_rng(0)
    gradients = rng.standard_normal((max(FILL_ROWS, args.batch), args.width), np.float32)
    for first in range(0, args.rows, FILL_ROWS):
        keys = np.arange(first, min(first + FILL_ROWS, args.rows))
        table.push(keys, gradients[: len(keys)])

    def longest_push_ms(is_over: Callable[[], bool]) -> float:
        seconds: list[float] = []
        while not (seconds and is_over()):
            keys, started = rng.integers(args.rows, size=args.batch), time.perf_counter()
            table.push(keys, gradients[: args.batch])
            seconds.append(time.perf_counter() - started)
        return 1000 * max(seconds)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        started, save = time.perf_counter(), thread.submit(table.save, Path(folder, "table"))
        saving = longest_push_ms(save.done)
        seconds = time.perf_counter() - started
        save.result()
    end = time.perf_counter() + seconds
    usual = longest_push_ms(lambda: time.perf_counter() > end)
    return {"seconds": seconds, "longest_saving_ms": saving, "longest_ms": usual}


def work(args: argparse.Namespace, _rank: int) -> Figures:
    with pontis.TableStore(zk_addr=args.zk_addr, zk_path=args.zk_path) as store:
        embedding = Embedding(
            args.rows, args.width, store=store, name="rows", optimizer=args.optimizer, init="zero"
        )
        optimizer = EmbeddingOptimizer(embedding, LEARNING_RATE)
        return (
            pushes_beside_a_save(args, embedding.table) if args.save else measure(args, embedding, optimizer)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--zk_addr", required=True)
    parser.add_argument("--zk_path", required=True)
    parser.add_argument("--save", action="store_true")
    args = parse_arguments(parser)
    print(json.dumps(on_trainers(args.trainers, partial(work, args))))


if __name__ == "__main__":
    main()
