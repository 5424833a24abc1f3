"""The processes of a job, and their command lines."""

from __future__ import annotations

from dataclasses import dataclass

from .options import Options

CHIEF = "worker-0"


@dataclass(frozen=True)
class Role:
    name: str
    program: str
    arguments: list[str]
    listens: bool


def is_graph_server(name: str) -> bool:
    return name.startswith("shard-")


def graph_server(options: Options, common: list[str], shard: int) -> Role:
    place = [f"--data_dir={options.data_dir}", f"--shard_idx={shard}", f"--shard_num={options.shards}"]
    return Role(f"shard-{shard}", "graph_server", common + place, listens=True)


def parameter_server(options: Options, common: list[str], index: int) -> Role:
    shared = [
        f"--{name}={value}"
        for name in ("model_dir", "peer_timeout")
        if (value := options.trainer_option(name))
    ]
    place = [f"--task_index={index}", f"--ps_num={options.ps}"]
    return Role(f"ps-{index}", "graph_ps", common + shared + place, listens=True)


def trainer(options: Options, common: list[str], job_name: str, index: int) -> Role:
    """Its place comes last, so that no option file or environment can say otherwise."""
    place = [
        f"--job_name={job_name}",
        f"--task_index={index}",
        f"--ps_num={options.ps}",
        f"--worker_num={options.workers}",
        f"--evaluator={str(options.evaluator).lower()}",
    ]
    if options.host_shard:
        place += ["--host_shard", f"--data_dir={options.data_dir}", f"--shard_num={options.shards}"]
    name = f"worker-{index}" if job_name == "worker" else job_name
    return Role(name, "graph_trainer", common + options.trainer + place, listens=options.host_shard)


def count_roles(options: Options) -> int:
    return len(plan_roles(options, []))


def plan_roles(options: Options, common: list[str]) -> list[Role]:
    """`common` is options for every program, which the user's own for the trainer override."""
    return [
        *(trainer(options, common, "worker", index) for index in range(options.workers)),
        *(trainer(options, common, "evaluator", 0) for _ in range(options.evaluator)),
        *(parameter_server(options, common, index) for index in range(options.ps)),
        *(graph_server(options, common, shard) for shard in range(options.shards) if not options.host_shard),
    ]
