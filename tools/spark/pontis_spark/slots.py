"""What Spark is asked for: a task slot for each process, all at once."""

from __future__ import annotations

import math
import re
from typing import Any

from .log import LaunchError

CHECK_SECONDS = 2


def task_cpus(conf: Any) -> int:
    return int(conf.get("spark.task.cpus", "1"))


def slots_per_executor(conf: Any) -> int:
    return int(conf.get("spark.executor.cores", "1")) // task_cpus(conf)


def max_slots(conf: Any) -> int | None:
    """None if the settings leave it to the cluster."""
    master = conf.get("spark.master", "")
    if master == "yarn":
        return int(conf.get("spark.executor.instances")) * slots_per_executor(conf)
    if local := re.fullmatch(r"local(?:\[(\d+)(?:,\s*\d+)?\])?", master):
        return int(local[1] or 1) // task_cpus(conf)
    if local := re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", master):
        return int(local[1]) * (int(local[2]) // task_cpus(conf))
    if master.startswith("spark://") and conf.contains("spark.cores.max"):
        return int(conf.get("spark.cores.max")) // task_cpus(conf)
    return None


def ask_for_slots(conf: Any, needed: int, start_timeout: int) -> None:
    conf.set("spark.dynamicAllocation.enabled", "false")  # Spark refuses a barrier stage with it
    # Spark must wait for the slots longer than we do.
    check = "spark.scheduler.barrier.maxConcurrentTasksCheck"
    conf.set(f"{check}.interval", f"{CHECK_SECONDS}s")
    conf.set(f"{check}.maxFailures", str(min(start_timeout // CHECK_SECONDS + 10, 2**31 - 1)))
    if conf.get("spark.master", "") == "yarn":
        conf.setIfMissing(
            "spark.executor.instances", str(math.ceil(needed / max(slots_per_executor(conf), 1)))
        )
    most = max_slots(conf)
    if most is not None and most < needed:
        raise LaunchError(
            f"the job's {needed} processes need a task slot each, all at once, and Spark's settings allow "
            f"{most}: ask for more executors or cores, or for fewer processes",
            2,
        )
