"""graph_cluster: what it starts, what it reports, and that it leaves nothing behind."""

import contextlib
import json
import os
import signal
import uuid
from pathlib import Path

import pytest

from harness import query, run, wait_until

TRAINING = ["--model", "graphsage", "--threads", 1]
FOR_EVER = ["--num_epochs", 1000000]


class Site:
    """An environment that marks the processes and temporary files of one cluster."""

    def __init__(self, folder):
        self.folder = folder / "temporary \\ files"
        self.folder.mkdir()
        self.env = {"TMPDIR": self.folder, "PONTIS_TEST_MARK": uuid.uuid4().hex}

    def processes(self):
        """Their names, by process id."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.env["PONTIS_TEST_MARK"].encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "comm").read_text().strip()
        return found

    def pid_of(self, name):
        return next((pid for pid, found in self.processes().items() if found == name), None)

    def leftovers(self):
        return [*self.processes().values(), *self.folder.iterdir()]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    assert not site.leftovers()


@pytest.fixture
def start_cluster(site, start, ring_graph):
    return lambda *args: start("graph_cluster", "--data_dir", ring_graph, *args, env=site.env)


@pytest.fixture
def run_cluster(site, ring_graph):
    return lambda *args, **how: run("graph_cluster", "--data_dir", ring_graph, *args, env=site.env, **how)


def test_it_serves_until_interrupted(start_cluster, ring_graph):
    cluster = start_cluster("--shards", 2)
    graph = cluster.first_line().split()
    assert query(graph, "info")[0]["shards"] == 2
    assert query(graph, "neighbors", *range(60)) == query(ring_graph, "neighbors", *range(60))
    cluster.stop(signal.SIGINT)


def test_it_outlives_a_replica_but_not_a_shard(start_cluster, tmp_path):
    logs = tmp_path / "new" / "logs"
    cluster = start_cluster("--shards", 2, "--replicas", 2, "--mmap", "--json", "--log_dir", logs)
    about = json.loads(cluster.first_line())
    servers = about["servers"]
    assert [(server["shard"], server["replica"]) for server in servers] == [(0, 0), (0, 1), (1, 0), (1, 1)]

    os.kill(servers[2]["pid"], signal.SIGKILL)
    cluster.wait_for(lambda: "since shard-1-replica-0 was ended by signal 9" in cluster.log(), "a warning")
    graph = ["--zk_addr", about["zk_addr"], "--zk_path", about["zk_path"]]
    assert len(query(graph, "neighbors", *range(60))) == 60

    os.kill(servers[3]["pid"], signal.SIGKILL)
    cluster.wait(status=1)
    assert "error: shard-1-replica-1 was ended by signal 9" in cluster.log()
    assert len(list(logs.iterdir())) == 5
    assert "served" in Path(servers[0]["log"]).read_text()


def test_it_runs_the_trainer_and_gives_its_status(run_cluster, tmp_path):
    model = tmp_path / "the model"
    run_cluster("--shards", 2, "--replicas", 2, "--", *TRAINING, "--model_dir", model, "--num_epochs", 2)
    assert json.loads((model / "result.json").read_text())["steps"] > 0
    assert (
        'graph_trainer: error: unknown option "nonsense"' in run_cluster("--", "--nonsense", status=2).stderr
    )


@pytest.mark.parametrize(
    ("victim", "signal_number", "words"),
    [
        ("graph_cluster", signal.SIGTERM, "interrupted by SIGTERM"),
        ("graph_trainer", signal.SIGKILL, "graph_trainer was ended by signal 9"),
    ],
)
def test_unfinished_training_is_a_failure(start_cluster, site, tmp_path, victim, signal_number, words):
    cluster = start_cluster("--", *TRAINING, *FOR_EVER, "--model_dir", tmp_path / "model")
    trainer = cluster.wait_for(lambda: site.pid_of("graph_trainer"), "a trainer")
    os.kill(trainer if victim == "graph_trainer" else cluster.process.pid, signal_number)
    cluster.wait(status=1)
    assert words in cluster.log()


def test_nothing_survives_its_own_sigkill(start_cluster, site, tmp_path):
    cluster = start_cluster("--replicas", 2, "--", *TRAINING, *FOR_EVER, "--model_dir", tmp_path / "model")
    cluster.wait_for(lambda: site.pid_of("graph_trainer"), "a trainer")
    assert {"java", "graph_server"} < set(site.processes().values())
    assert any(site.folder.iterdir())
    cluster.kill()
    wait_until(lambda: not site.leftovers(), "its processes and files to go")


def test_a_server_that_cannot_start_is_quoted(run_cluster, tmp_path):
    result = run_cluster("--data_dir", tmp_path / "absent", status=1)
    assert "shard-0-replica-0 ended with status 1" in result.stderr
    assert "graph_server: error: " in result.stderr
    assert str(tmp_path / "absent") in result.stderr
    assert not result.stdout


def test_a_slow_start_has_a_deadline(run_cluster):
    assert "zookeeper did not serve within" in run_cluster("--start_timeout", 0.001, status=1).stderr


def test_trainer_options_belong_after_the_dashes(run_cluster):
    assert "go after --" in run_cluster("graphsage", status=2).stderr
