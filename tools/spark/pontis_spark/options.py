"""The launcher's command line."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence

USAGE = (
    "spark-submit --py-files pontis.zip submit.py --data_dir G [OPTIONS] -- --model_dir M [TRAINER OPTIONS]"
)


class Options(argparse.Namespace):
    data_dir: str
    shards: int
    ps: int
    workers: int
    evaluator: bool
    host_shard: bool
    zk_addr: str | None
    zk_path: str | None
    env_file: str | None
    max_restarts: int
    start_timeout: int
    trainer: list[str]

    def trainer_option(self, name: str) -> str | None:
        """An option that follows `--`, as text: the trainer validates it."""
        found = None
        for at, word in enumerate(self.trainer):
            key, equals, value = word.partition("=")
            if key.startswith("--") and key[2:].replace("-", "_") == name:
                found = value if equals else "".join(self.trainer[at + 1 : at + 2])
        return found

    @property
    def mode(self) -> str:
        return self.trainer_option("mode") or "train"


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return count


def usage_error(options: Options) -> str | None:
    model_dir = options.trainer_option("model_dir")
    if not model_dir:
        return "a job needs the trainer's options after --, with --model_dir"
    for name in ("model_dir", "output"):
        path = options.trainer_option(name)
        if path and not path.startswith("/") and "://" not in path:
            return f"--{name} {path} would vanish with its executor: give a URL, or a shared absolute path"
    if options.mode != "train" and (options.ps or options.evaluator):
        return f"--mode {options.mode} has only workers: it takes no --ps or --evaluator"
    if options.mode == "train" and not options.ps:
        return "training needs a parameter server: --ps must be at least 1"
    if options.host_shard and options.shards > options.workers:
        return (
            "with --host_shard each shard needs a worker: "
            f"there are {options.shards} shards and {options.workers} workers"
        )
    if bool(options.zk_addr) != bool(options.zk_path):
        return "--zk_addr and --zk_path go together"
    return None


def parse_options(words: Sequence[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="pontis_spark",
        usage=USAGE,
        description="Runs a job as one barrier stage, with a task for each of its processes.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--data_dir", required=True, metavar="DIR", help="The graph, where every executor can read it.")
    add("--shards", type=at_least(1), default=1, metavar="N", help="Graph servers. (default 1)")
    add("--ps", type=at_least(0), metavar="K", help="Parameter servers. (default 1 when training)")
    add("--workers", type=at_least(1), default=1, metavar="N", help="Workers, with the chief. (default 1)")
    add("--evaluator", action="store_true", help="Add a process that scores each checkpoint.")
    add("--host_shard", action="store_true", help="The workers serve the shards, and no graph_server runs.")
    add("--zk_addr", metavar="HOST:PORT,...", help="Use this ZooKeeper, not a private one beside the driver.")
    add("--zk_path", metavar="/PATH", help="Where in it this job registers.")
    add("--env_file", metavar="FILE", help="NAME=VALUE lines for the environment of every process.")
    add("--max_restarts", type=at_least(0), default=3, metavar="R", help="Retries after a loss. (default 3)")
    add(
        "--start_timeout",
        type=at_least(1),
        default=300,
        metavar="SECONDS",
        help="How long the executors may take to come. (default 300)",
    )
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split], Options(trainer=list(words[split + 1 :])))
    if options.ps is None:
        options.ps = int(options.mode == "train")
    if message := usage_error(options):
        parser.error(message)
    return options
