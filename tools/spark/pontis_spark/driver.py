"""The Spark application: it runs the job's stage, and runs it again after a loss."""

from __future__ import annotations

import contextlib
import secrets
import warnings
from collections.abc import Sequence
from typing import Any

from pyspark import SparkConf, SparkContext, SparkFiles  # type: ignore[import-not-found, unused-ignore]

from . import wire
from .attempt import Attempt, ProcessLost
from .environment import Environment, gather_environment
from .log import LaunchError, log
from .options import Options, parse_options
from .roles import count_roles, plan_roles
from .slots import ask_for_slots, task_cpus
from .zookeeper import private_zookeeper

KEEP_THE_RUN = "--overwrite=false"


def open_spark(options: Options) -> Any:
    SparkContext._ensure_initialized()  # only then does a SparkConf hold what spark-submit was given
    conf = SparkConf()
    ask_for_slots(conf, count_roles(options), options.start_timeout)
    conf.setIfMissing("spark.log.level", "WARN")  # or the chief's progress would drown
    # In cluster mode PySpark looks for --py-files where the client had them, though YARN has brought them.
    warnings.filterwarnings("ignore", "Failed to add file", RuntimeWarning)
    return SparkContext(conf=conf)


def keep_earlier_drivers_run(spark: Any, options: Options) -> None:
    """In cluster mode YARN starts a failed driver again, which knows nothing of the last one."""
    attempt = spark._jsc.sc().applicationAttemptId()
    if not attempt.isDefined() or attempt.get() == "1":
        return
    if options.trainer_option("overwrite") not in (None, "false"):
        raise LaunchError(
            "YARN has started the driver again, and --overwrite would now discard the first one's work. "
            "Its log says why it ended; to resume, submit the job without --overwrite"
        )
    options.trainer.append(KEEP_THE_RUN)


def run_job(spark: Any, options: Options, environment: Environment) -> list[str]:
    """Gives the lines of the chief's output."""
    conf = spark.getConf()
    host = conf.get("spark.driver.host")
    bind_host = conf.get("spark.driver.bindAddress", host)
    restarts = 0 if options.mode == "export" else options.max_restarts  # an export has no checkpoint
    with contextlib.ExitStack() as stack:
        if not options.zk_addr:
            port = stack.enter_context(private_zookeeper(spark, bind_host, SparkFiles.getRootDirectory()))
            options.zk_addr, options.zk_path = wire.join_address(host, port), "/pontis"
            environment.variables.setdefault("PONTIS_ZK_AUTH", f"pontis:{secrets.token_hex(16)}")
        number = 1
        while True:
            # Under a path of its own, an attempt need not wait for the last one's sessions to expire.
            path = f"{str(options.zk_path).rstrip('/')}/attempt-{number}"
            count = count_roles(options)
            log(f"starting {count} processes, with --zk_addr {options.zk_addr} --zk_path {path}")
            common = [f"--zk_addr={options.zk_addr}", f"--zk_path={path}", f"--threads={task_cpus(conf)}"]
            attempt = Attempt(spark, plan_roles(options, common), options.start_timeout)
            try:
                attempt.run(bind_host, host, environment)
                return attempt.output
            except ProcessLost as loss:
                if number > restarts:
                    raise LaunchError(f"{loss}, and no restart is left ({restarts} allowed)") from None
                log(f"warning: {loss}: restart {number} of {restarts}")
            # Once the run has begun, the user's --overwrite has done its work, and would discard this run's.
            if attempt.has_begun_run:
                options.trainer.append(KEEP_THE_RUN)
            number += 1


def main(words: Sequence[str]) -> int:
    options = parse_options(words)
    try:
        environment = gather_environment(options.env_file)
        with open_spark(options) as spark:
            keep_earlier_drivers_run(spark, options)
            environment.add_hadoop(spark, words)
            output = run_job(spark, options, environment)
    except LaunchError as error:
        log(f"error: {error}")
        return error.status
    for line in output:
        print(line, flush=True)
    return 0
