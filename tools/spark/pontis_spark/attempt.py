"""One run of the barrier stage, as the driver watches it."""

from __future__ import annotations

import re
import threading
import time
from typing import Any

from . import wire
from .environment import Environment
from .log import LaunchError, log, show
from .roles import CHIEF, Role, is_graph_server
from .task import Task
from .task_server import GONE, TaskServer

POLL_SECONDS = 0.2
SECONDS_TO_LEAVE = 5  # after the chief, or a failure, the rest of a job ends by itself
SECONDS_TO_STOP = 20
WARNING_OR_ERROR = re.compile(r"\S+ graph_\w+: (warning|error): (.*)")
INTERRUPTED = re.compile(r"(stopped|interrupted) by SIG\w+$")  # as when YARN takes a container back
RUN_HAS_BEGUN = re.compile(r" graph_ps: ps \d+ of \d+ has its slices ")


class ProcessLost(LaunchError):
    """A process or an executor has vanished. Unlike a process that decides to exit, it may not again."""


def first_cause(failure: Exception) -> str:
    """The line that matters of Spark's report, which holds Java's stack and perhaps Python's."""
    text = str(getattr(failure, "java_exception", failure))
    raised = re.search(r"^Traceback .*?^(\w[^\n]*)", text, re.MULTILINE | re.DOTALL)
    return raised[1] if raised else " ".join(text.split("\n\tat ")[0].split())


class Attempt:
    def __init__(self, spark: Any, roles: list[Role], start_timeout: int) -> None:
        self._spark, self._roles, self._start_timeout = spark, roles, start_timeout
        self._statuses: dict[str, int] = {}  # in the order of the exits
        self._errors: dict[str, str] = {}
        self._last_lines: dict[str, str] = {}
        self._interrupted: set[str] = set()
        self._stage_failure = ""
        self._has_tasks = False
        self.has_begun_run = False
        self.output: list[str] = []

    def run(self, bind_host: str, host: str, environment: Environment) -> None:
        """Returns if the chief succeeds. No process is left either way."""
        server = TaskServer(bind_host)
        task = Task((host.strip("[]"), server.port), server.token, environment, self._start_timeout)
        stage = threading.Thread(target=self._run_stage, args=[task], daemon=True)
        stage.start()
        try:
            self._await_tasks(server, stage)
            server.start_all()
            self._watch(server, stage)
        finally:
            server.stop_all(SECONDS_TO_STOP)
            # Until Spark has noticed a lost executor, it would give it the next attempt's tasks.
            stage.join(SECONDS_TO_STOP if self._has_tasks else 0)
            if stage.is_alive():
                self._spark.cancelAllJobs()

    def _run_stage(self, task: Task) -> None:
        try:
            self._spark.parallelize(self._roles, len(self._roles)).barrier().mapPartitions(task).collect()
        except Exception as failure:  # py4j's, or whatever a dead JVM causes
            self._stage_failure = first_cause(failure)

    def _await_tasks(self, server: TaskServer, stage: threading.Thread) -> None:
        """Spark alone would wait for ever for the slots of an executor that is not replaced."""
        deadline = time.monotonic() + self._start_timeout
        while len(server.tasks) < len(self._roles):
            self._take_messages(server, stage)
            if time.monotonic() > deadline:
                raise LaunchError(
                    f"the job's {len(self._roles)} processes need a task slot each, all at once, and Spark "
                    f"had not that many within {self._start_timeout} s (--start_timeout): ask for more "
                    "executors or cores, or for fewer processes"
                )

    def _watch(self, server: TaskServer, stage: threading.Thread) -> None:
        """The processes have their own deadlines for each other, and Spark has one for a silent executor."""
        while CHIEF not in self._statuses and not any(self._statuses.values()):
            self._take_messages(server, stage)
        deadline = time.monotonic() + SECONDS_TO_LEAVE
        members = {role.name for role in self._roles if not is_graph_server(role.name)}
        while members & server.tasks.keys() and time.monotonic() < deadline:
            for message in server.receive(POLL_SECONDS):
                self._handle(*message)
        if self._statuses.get(CHIEF) == 0:
            return
        failed = next(name for name, status in self._statuses.items() if status)
        # Another trainer's failure may be only the echo of the chief's.
        if not is_graph_server(failed) and self._statuses.get(CHIEF, 0) > 0:
            failed = CHIEF
        status = self._statuses[failed]
        reason = self._errors.get(failed) or self._last_lines.get(failed, "it logged nothing")
        raise LaunchError(f"{failed} exited with status {status}: {reason}", status)

    def _take_messages(self, server: TaskServer, stage: threading.Thread) -> None:
        was_alive = stage.is_alive()
        messages = list(server.receive(POLL_SECONDS))
        losses = [loss for message in messages if (loss := self._handle(*message))]
        if self._statuses.get(CHIEF) == 0:
            return
        if losses:
            raise ProcessLost(losses[0])
        if not was_alive and not messages:
            raise ProcessLost(f"Spark ended the stage: {self._stage_failure}")

    def _handle(self, name: str, kind: str, value: str) -> str | None:
        """Gives the loss that this message means, if any."""
        if kind == wire.HELLO:
            self._has_tasks = True
            log(f"{name} is on {value}")
        elif kind == wire.LOG:
            self._handle_log(name, value)
        elif kind == wire.OUTPUT and name == CHIEF:
            self.output.append(value)
        elif kind == wire.EXIT:
            self._statuses[name] = int(value)
            if int(value) < 0:
                return f"{name} was ended by signal {-int(value)}"
            if name in self._interrupted or (is_graph_server(name) and value == "0"):
                return f"{name} was told to stop"
        elif kind == GONE and name not in self._statuses:
            return f"{name} was lost with its task"
        return None

    def _handle_log(self, name: str, line: str) -> None:
        problem = WARNING_OR_ERROR.match(line)
        self.has_begun_run |= bool(RUN_HAS_BEGUN.search(line))
        if INTERRUPTED.search(line):
            self._interrupted.add(name)
        if problem and problem[1] == "error":
            self._errors[name] = problem[2]
        self._last_lines[name] = line
        if name == CHIEF:
            show(line)
        elif problem:
            show(f"[{name}] {line}")
