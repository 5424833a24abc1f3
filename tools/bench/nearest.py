#!/usr/bin/env python3
"""Times graph_query nearest and Faiss on the same learned embeddings, and prints the figures as JSON.

Each side searches for one query at a time, on one CPU. Pontis runs with its defaults, and its time is its
whole process: opening the graph and the index, looking up the ids, searching and printing. Faiss's is its
calls alone. It gets the fastest of several indexes, each with the cheapest setting that reaches a recall@10
of 0.95 on these very queries. If none does within 2 ms a query, it is timed at the highest recall that it has
reached by then, so its rate at 0.95 is lower still. Run it with Faiss's Python.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import faiss
import numpy as np
from numpy.typing import NDArray

from runners import CPUS, Figures, output_lines, parse_arguments

Array: TypeAlias = NDArray[Any]

COUNT = 10
RECALL = 0.95
JUDGED = 1000  # queries whose recall is measured
TRAINING = ["--task=link", "--dim=64", "--fanouts=5,5", "--max_steps=1000"]
# "L2:" is the usual reduction of dot products to distances: one more value makes all rows equally long.
INDEXES = ["HNSW32", "L2:HNSW32", "IVF2048,Flat", "IVF2048,PQ32x4fs,RFlat"]
LADDER = sorted({round(1.19**step) for step in range(43)})


def make_export(args: argparse.Namespace) -> Path:
    model = args.work / "model"
    if not (model / "export/export.json").exists():
        for options in (TRAINING, ["--mode=export"]):
            output_lines(
                args.bin / "graph_trainer", "--data_dir", args.data_dir, "--model_dir", model, *options
            )
    return Path(model / "export")


def exact_matches(rows: Array, asked: Array) -> list[set[int]]:
    _, found = faiss.knn(rows[asked], rows, COUNT + 1, metric=faiss.METRIC_INNER_PRODUCT)
    return [set(matches) for matches in without_self(found, asked)]


def without_self(found: Array, asked: Array) -> list[list[int]]:
    return [
        [row for row in rows if row != own][:COUNT] for rows, own in zip(found.tolist(), asked, strict=True)
    ]


def recall_of(found: list[list[int]], exact: list[set[int]]) -> float:
    return statistics.mean(
        len(best.intersection(rows)) / COUNT for rows, best in zip(found, exact, strict=True)
    )


def faiss_index(name: str, rows: Array, path: Path) -> Any:
    if not path.exists():
        if name.startswith("L2:"):
            squares = np.square(rows).sum(axis=1)
            rows = np.column_stack([rows, np.sqrt(squares.max() - squares)])
        metric = faiss.METRIC_L2 if name.startswith("L2:") else faiss.METRIC_INNER_PRODUCT
        index = faiss.index_factory(rows.shape[1], name.removeprefix("L2:"), metric)
        index.train(rows[:: max(1, len(rows) // 100_000)])
        index.add(rows)
        faiss.write_index(index, f"{path}.draft")
        Path(f"{path}.draft").rename(path)
    return faiss.read_index(str(path))


def ladders_of(name: str) -> Iterator[list[str]]:
    """Each rises in cost."""
    for factor in (2, 4, 8, 16) if "RFlat" in name else (0,):
        refined = f",k_factor_rf={factor}" if factor else ""
        yield [f"{'efSearch' if 'HNSW' in name else 'nprobe'}={value}{refined}" for value in LADDER]


def queries_for(index: Any, rows: Array, asked: Array) -> Array:
    return np.pad(rows[asked], ((0, 0), (0, index.d - rows.shape[1])))


def time_faiss(index: Any, setting: str, queries: Array) -> float:
    faiss.ParameterSpace().set_index_parameters(index, setting)
    singles = list(queries[:, None])
    started = time.perf_counter()
    for query in singles:
        index.search(query, COUNT + 1)
    return len(singles) / (time.perf_counter() - started)


def tune(name: str, index: Any, rows: Array, asked: Array, exact: list[set[int]]) -> Iterator[Figures]:
    """The first setting of each ladder that reaches the recall, or that takes milliseconds a search."""
    queries = queries_for(index, rows, asked)
    for ladder in ladders_of(name):
        for setting in ladder:
            faiss.ParameterSpace().set_index_parameters(index, setting)
            started = time.perf_counter()
            recall = recall_of(without_self(index.search(queries, COUNT + 1)[1], asked), exact)
            if recall >= RECALL or time.perf_counter() - started > 0.002 * len(asked):
                break
        yield {"index": name, "setting": setting, "recall": round(recall, 4)}


def ask_pontis(args: argparse.Namespace, ids: list[str], *options: str) -> tuple[list[str], float]:
    call = [
        args.bin / "graph_query",
        "--data_dir",
        args.data_dir,
        "--mmap",
        "--json",
        "nearest",
        "--export",
        args.export,
    ]
    started = time.perf_counter()
    lines = output_lines(*call, f"--similarity={args.similarity}", *options, "--", *ids)
    return lines, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="keeps the model and Faiss's indexes")
    parser.add_argument("--export", type=Path, help="one part, as npy; without it a model is trained")
    parser.add_argument("--similarity", choices=["dot", "cosine"], default="dot")
    parser.add_argument("--indexes", nargs="+", default=INDEXES, help="as for faiss.index_factory")
    parser.add_argument("--prepare", action="store_true", help="only build and tune, which takes minutes")
    args = parse_arguments(parser, queries=50_000, rounds=3)
    args.work.mkdir(parents=True, exist_ok=True)
    args.export = args.export or make_export(args)
    rows, ids = np.load(args.export / "embedding.npy"), (args.export / "id.txt").read_text().split("\n")[:-1]
    if args.similarity == "cosine":
        faiss.normalize_L2(rows)
    asked = np.random.default_rng(0).permutation(len(rows))[: args.queries]
    exact = exact_matches(rows, asked[:JUDGED])
    ask_pontis(args, ids[:1])

    stamp = json.loads((args.export / "export.json").read_text())["parts"][0]["embedding"]["xxh3"]
    stamp += "-cosine" if args.similarity == "cosine" else ""
    indexes, tuned = {}, []
    for name in args.indexes:
        index = indexes[name] = faiss_index(name, rows, args.work / f"{stamp}-{name}.faiss")
        kept = args.work / f"{stamp}-{name}.json"
        if not kept.exists():
            kept.write_text(json.dumps(list(tune(name, index, rows, asked[:JUDGED], exact))))
        tuned += json.loads(kept.read_text())
    if args.prepare:
        return

    os.sched_setaffinity(0, CPUS[-1:])
    faiss.omp_set_num_threads(1)
    for entry in tuned:
        index = indexes[entry["index"]]
        entry["rate"] = round(time_faiss(index, entry["setting"], queries_for(index, rows, asked[:500])))
    best = max(tuned, key=lambda entry: (min(entry["recall"], RECALL), entry["rate"]))
    index, ours, theirs = indexes[best["index"]], [], []
    for _ in range(args.rounds):
        lines, seconds = ask_pontis(args, [ids[row] for row in asked])
        ours.append(len(asked) / seconds)
        theirs.append(time_faiss(index, best["setting"], queries_for(index, rows, asked[:2000])))
    row_of = {name: row for row, name in enumerate(ids)}
    found = [[row_of[name] for name in json.loads(line)["nearest"]] for line in lines[:JUDGED]]
    pontis = {
        "recall": round(recall_of(found, exact), 4),
        "rate": round(statistics.median(ours)),
        "call_for_one_id_seconds": round(ask_pontis(args, ids[:1])[1], 3),
        "exact_call_seconds": round(ask_pontis(args, ids[:1], "--exact")[1], 3),
    }
    peer = {**best, "rate": round(statistics.median(theirs)), "version": faiss.__version__}
    ratio = round(pontis["rate"] / peer["rate"], 2)
    print(json.dumps({"shape": rows.shape, "pontis": pontis, "faiss": peer, "ratio": ratio, "tried": tuned}))


if __name__ == "__main__":
    main()
