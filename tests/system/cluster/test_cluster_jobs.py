"""Whole jobs through graph_cluster: their logs and status, restarts and their bound."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import run
from test_cluster import FOR_EVER, site  # noqa: F401 (a fixture, which also checks that nothing is left)

TRAINING = ["--model", "graphsage", "--dim", 16, "--batch_size", 30, "--learning_rate", 0.01]
JOB = ["--shards", 2, "--ps", 2, "--workers", 2]


class Job:
    def __init__(self, cluster, model, logs):
        self.cluster, self.model, self.logs = cluster, model, logs

    def pids(self, name):
        return [int(pid) for pid in re.findall(rf"started {name} \(pid (\d+)\)", self.cluster.log())]

    def pid(self, name, start=0):
        return self.cluster.wait_for(lambda: self.pids(name)[start:], f"start {start} of {name}")[0]

    def command(self, name, start=0):
        words = Path(f"/proc/{self.pid(name, start)}/cmdline")
        return self.cluster.wait_for(words.read_text, f"the command of {name}").split("\0")[:-1]

    def kill(self, name, start=0):
        os.kill(self.pid(name, start), signal.SIGKILL)

    def await_training(self):
        scalars = self.model / "logs" / "worker-0" / "scalars.jsonl"
        self.cluster.wait_for(lambda: scalars.exists() and scalars.stat().st_size, "the first steps")

    def finish(self):
        """Waits for a success in which every process left by itself."""
        self.cluster.wait()
        assert "still there" not in self.cluster.log()
        result = json.loads((self.model / "result.json").read_text())
        assert result["test_accuracy"] > 0.8
        return result


@pytest.fixture
def launch(site, start, community, tmp_path):  # noqa: F811
    def launch(shape, *options):
        model, logs = tmp_path / "the model", tmp_path / "the logs"
        conf = tmp_path / "trainer.conf"  # the parameter servers must be told what is only in here
        conf.write_text(f"log_steps = 5\nmodel_dir = {model}\n")
        own = ["--data_dir", community, "--log_dir", logs, *shape]
        cluster = start("graph_cluster", *own, "--", *TRAINING, "--conf", conf, *options, env=site.env)
        return Job(cluster, model, logs)

    return launch


def test_a_whole_job_runs_and_ends_by_itself(launch):
    job = launch([*JOB, "--evaluator"], "--num_epochs", 10)
    job.finish()
    members = ["ps-0", "ps-1", "worker-0", "worker-1", "evaluator", "shard-0-replica-0", "shard-1-replica-0"]
    assert {path.stem for path in job.logs.iterdir()} == {*members, "zookeeper"}
    assert all(len(job.pids(name)) == 1 for name in members)
    assert "graph_cluster: warning" not in job.cluster.log()
    chief = (job.logs / "worker-0.log").read_text().splitlines()
    assert chief and set(chief) <= set(job.cluster.log().splitlines())
    assert job.cluster.output().count("test_accuracy") == 1


def test_workers_can_host_the_shards(launch):
    job = launch([*JOB, "--host_shard", "--evaluator"], "--num_epochs", 10)
    job.finish()
    assert not list(job.logs.glob("shard-*"))


@pytest.mark.plain
@pytest.mark.parametrize(
    ("hosting", "victims"),
    [
        ([], ["shard-1-replica-0", "ps-1", "worker-1", "worker-0"]),
        (["--host_shard"], ["worker-1", "worker-0"]),
    ],
    ids=["servers", "hosts"],
)
def test_a_job_finishes_after_its_processes_are_killed(launch, hosting, victims):
    job = launch([*JOB, *hosting], "--num_epochs", 100, "--checkpoint_steps", 100, "--overwrite")
    job.await_training()
    first = job.command("worker-0")
    for name in victims:
        job.kill(name)
    assert job.command("worker-0", 1) == [*first, "--overwrite=false"]
    job.finish()
    assert [len(job.pids(name)) for name in [*victims, "ps-0"]] == [2] * len(victims) + [1]


def test_overwrite_stands_until_the_run_has_begun(launch, tmp_path):
    (tmp_path / "the model").mkdir()
    (tmp_path / "the model" / "job.json").write_text("{}")
    # No build has this fingerprint, so the chief only waits.
    job = launch(
        ["--ps", 1],
        "--overwrite",
        "--fingerprint",
        "0" * 16,
        "--threads",
        3,
        "--peer_timeout=77",
    )
    first = job.command("worker-0")
    job.kill("worker-0")
    assert job.command("worker-0", 1) == first
    assert not any(word.startswith("--threads=") for word in first)
    assert "--peer_timeout=77" in job.command("ps-0")
    job.cluster.stop(status=1)


@pytest.mark.plain
def test_the_chief_is_restarted_only_so_often(launch):
    job = launch([*JOB, "--max_restarts", 2], *FOR_EVER)
    job.await_training()
    assert f"--threads={max(len(os.sched_getaffinity(0)) // 2, 1)}" in job.command("worker-0")
    for start in range(3):
        job.kill("worker-0", start)
    job.cluster.wait(status=1)
    assert len(job.pids("worker-0")) == 3
    assert "worker-0 has no restart left (--max_restarts 2)" in job.cluster.log()
    assert "error: worker-0 was ended by signal 9" in job.cluster.log()


def test_a_failed_job_names_the_process_that_failed_first(launch):
    job = launch([*JOB, "--max_restarts", 0], *FOR_EVER, "--peer_timeout", 5)
    job.await_training()
    job.kill("ps-1")
    job.cluster.wait(status=1)
    assert "error: the first to fail: ps-1 was ended by signal 9" in job.cluster.log()
    assert len(job.pids("ps-1")) == len(job.pids("worker-0")) == 1


def test_a_wrong_call_is_not_repeated(launch):
    job = launch(["--workers", 1], "--nonsense")
    job.cluster.wait(status=2)
    assert len(job.pids("worker-0")) == 1
    assert job.cluster.log().count('unknown option "nonsense"') == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--workers", 2, "--", "--model_dir", "M"], "give --ps"),
        (["--ps", 1, "--", "--dim", 8], "with --model_dir"),
        (["--host_shard", "--shards", 2, "--", "--model_dir", "M"], "each shard needs a worker"),
        (["--host_shard", "--replicas", 2, "--", "--model_dir", "M"], "takes no --replicas"),
    ],
)
def test_an_impossible_job_is_refused(community, tmp_path, args, words):
    assert words in run("graph_cluster", "--data_dir", community, *args, status=2, cwd=tmp_path).stderr
