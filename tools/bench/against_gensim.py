#!/usr/bin/env python3
"""Times deepwalk and gensim's Word2Vec in turn, and prints their speeds as JSON. Needs `pip install gensim`.

Both learn skip-gram from as many walks of Pontis's sampler, with the same settings and no subsampling.
Pontis's time is its whole process: loading the graph, walking, learning and saving. gensim's is train()
alone, in its fastest mode, on a file of walks that was written beforehand.
"""

import argparse
import importlib
import json
import os
import shlex
import statistics
import tempfile
import time
from pathlib import Path

from runners import CPUS, output_lines, parse_arguments

LEARNING_RATE = 0.025
SETTINGS = {"walks_per_node": 5, "walk_length": 40, "window": 10, "negatives": 5, "dim": 128}
STARTS_PER_LINE = 1000


def run(args: argparse.Namespace, program: str, *options: object, script: str = "") -> list[str]:
    return output_lines(args.bin / program, "--data_dir", args.data_dir, *options, stdin=script)


def write_walks(args: argparse.Namespace, path: Path) -> None:
    """Nodes are written as numbers, since an id may hold spaces."""
    numbers: dict[str, str] = {}
    with path.open("w") as file:
        for number in range(args.walks_per_node):
            shuffled = run(args, "graph_query", "--json", "pass", "nodes", "--seed", number)
            ids = [json.loads(line)["id"] for line in shuffled]
            script = "".join(
                f"walk --length {args.walk_length - 1} --seed {number * len(ids) + at} -- "
                f"{shlex.join(ids[at : at + STARTS_PER_LINE])}\n"
                for at in range(0, len(ids), STARTS_PER_LINE)
            )
            for line in run(args, "graph_query", "--json", script=script):
                words = [numbers.setdefault(node, str(len(numbers))) for node in json.loads(line)["walk"]]
                file.write(" ".join(words) + "\n")


def time_pontis(args: argparse.Namespace, model_dir: Path) -> float:
    options = [f"--{name}={getattr(args, name)}" for name in [*SETTINGS, "threads"]]
    options += ["--model=deepwalk", f"--learning_rate={LEARNING_RATE}", f"--model_dir={model_dir}"]
    started = time.perf_counter()
    run(args, "graph_trainer", *options)
    return time.perf_counter() - started


def time_gensim(args: argparse.Namespace, walks: Path) -> tuple[float, int]:
    """Gives the seconds, and the words of all walks."""
    model = importlib.import_module("gensim.models").Word2Vec(
        vector_size=args.dim,
        window=args.window,
        negative=args.negatives,
        workers=args.threads,
        alpha=LEARNING_RATE,
        sg=1,
        sample=0,
        min_count=1,
    )
    model.build_vocab(corpus_file=str(walks))
    started = time.perf_counter()
    model.train(corpus_file=str(walks), total_words=model.corpus_total_words, epochs=1)
    return time.perf_counter() - started, model.corpus_total_words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="a graph from graph_partition")
    args = parse_arguments(parser, **SETTINGS, threads=len(CPUS), rounds=3)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # gensim's workers each call the BLAS on single rows
    gensim = importlib.import_module("gensim")

    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        walks = Path(folder) / "walks.txt"
        write_walks(args, walks)
        for number in range(args.rounds):
            ours.append(time_pontis(args, Path(folder) / str(number)))
            seconds, words = time_gensim(args, walks)
            theirs.append(seconds)
    result = {
        "gensim_version": gensim.__version__,
        "threads": args.threads,
        "words": words,
        "pontis_seconds": [round(seconds, 3) for seconds in ours],
        "gensim_seconds": [round(seconds, 3) for seconds in theirs],
        "pontis_words_per_second": round(words / statistics.median(ours)),
        "gensim_words_per_second": round(words / statistics.median(theirs)),
        "speedup": round(statistics.median(theirs) / statistics.median(ours), 2),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
