"""Jobs whose parameter servers have replicas, and checkpoints that are taken beside pushes."""

import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import harness
import jobs
import monitoring
from ps_calls import ADD, DENSE, KEY, NOT_YET, Worker, rows

ENDLESS = ["--dim=400", "--fanouts=2,2", "--batch_size=2", "--num_epochs=9999999", "--checkpoint_steps=20"]
WITH_ROWS = ["--dim=40", "--model=scalable_gcn", "--id_embedding", "--history_gradients"]


class ReplicatedJob(jobs.Job):
    def __init__(self, *args, server_options=(), **shape):
        super().__init__(*args, "--ps_replicas=2", **shape)
        self.servers = [name for name in self.names if name.startswith("ps")]
        self.server_options = [monitoring.HTTP, *server_options]

    def start(self, name, *more):
        return super().start(name, *(self.server_options if name in self.servers else []), *more)

    def unprotected(self, names):
        return sum(monitoring.Metrics(self[name])("pontis_ps_groups_without_backup") for name in names)

    def await_backups(self):
        def all_have_one():
            pages = [monitoring.Metrics(self[name]) for name in self.servers]
            kinds = ["primary_groups", "backup_groups", "groups_without_backup"]
            counts = [sum(page(f"pontis_ps_{kind}") for page in pages) for kind in kinds]
            return counts == [len(pages), len(pages), 0]

        self["worker 0"].wait_for(all_have_one, "a backup of every group")

    def go_on(self, steps=20):
        self.wait_for_step(jobs.saved_steps(self.model_dir) + steps)

    def await_calm(self):
        """Steps that follow show that no failover is still to come."""
        self.await_backups()
        self.go_on(40)
        self.await_backups()

    def strike(self, rng):
        """Kills or freezes one server, and waits until the job is whole again."""
        victim, is_fatal = rng.choice(self.servers), rng.random() < 0.5
        if is_fatal:
            self[victim].kill()
        else:
            self[victim].process.send_signal(signal.SIGSTOP)
        if not is_fatal or rng.random() < 0.5:
            others = set(self.servers) - {victim}
            harness.wait_until(lambda: self.unprotected(others) == 2, "the others to go on alone")
            self.go_on()
        if is_fatal:
            self.start(victim)
        else:
            self[victim].process.send_signal(signal.SIGCONT)
        self.await_calm()
        return is_fatal

    def stop(self):
        """Gives the index, whose last checkpoint is that of the stop."""
        self["worker 0"].stop(status=1)
        for name in set(self.names) - {"worker 0"}:
            self[name].stop(status=None)
        return jobs.read_json(self.model_dir / "checkpoints/index.json")


@pytest.fixture
def new_job(start, zookeeper, community, tmp_path):
    def new_job(*options, kind=ReplicatedJob, model_dir=tmp_path / "M", **shape):
        return kind(start, zookeeper.new_args(), community, model_dir, *options, **shape)

    return new_job


def assert_each_batch_is_learned_once(model_dir, checkpoint):
    """A dense row's stamp counts its updates, and there are such rows on every server."""
    parts = [jobs.read_part(model_dir, part, checkpoint)["dense"] for part in range(len(checkpoint["parts"]))]
    assert {int(stamp) for part in parts for stamp in part["stamp"]} == {checkpoint["steps"]}
    assert all(len(part) for part in parts)
    assert checkpoint["batches"] + len(jobs.batches_ahead(model_dir, checkpoint)) == checkpoint["steps"]


@pytest.mark.parametrize(
    ("faults", "servers", "timeout"), [(3, 2, 2), pytest.param(100, 3, 0.5, marks=pytest.mark.slow)]
)
def test_a_synchronous_job_loses_no_step_to_faults(new_job, tmp_path, faults, servers, timeout):
    options, rng = [*ENDLESS, *WITH_ROWS, "--sync"], random.Random(faults + 1)
    job = new_job(*options, servers=servers, server_options=[f"--failover_timeout={timeout}"]).launch()
    job.await_calm()
    run = job.run_file()["run"]
    kills = sum(job.strike(rng) for _ in range(faults))
    index = job.stop()
    steps = index["checkpoints"][-1]["steps"]
    print(f"{kills} kills and {faults - kills} freezes in {steps} steps")
    assert 0 < kills < faults and job.run_file()["run"] == run
    assert [restart["steps_lost"] for restart in index["restarts"]] == [0] * kills
    assert not any("rewound_to_step" in restart for restart in index["restarts"])
    unbroken = new_job(
        *options, f"--max_steps={steps}", "--checkpoint_steps=999999", kind=jobs.Job, model_dir=tmp_path / "U"
    )
    unbroken.launch()
    harness.wait_until(lambda: unbroken["worker 0"].process.poll() is not None, "its end", 60 * faults)
    unbroken.finish()
    jobs.assert_same_state(job.model_dir, tmp_path / "U")


def test_an_asynchronous_job_learns_each_batch_once_through_faults(new_job):
    job = new_job(*ENDLESS, "--keep_checkpoints=9999", workers=3).launch()
    job.await_calm()
    rng = random.Random(4)
    for _ in range(2):
        job.strike(rng)
    job["worker 2"].kill()
    job.start("worker 2")
    job.go_on(200)
    index = job.stop()
    assert not any("rewound_to_step" in restart for restart in index["restarts"])
    assert_each_batch_is_learned_once(job.model_dir, index["checkpoints"][-1])


def test_asynchronous_checkpoints_are_cuts_and_resume_with_no_batch_twice(new_job):
    job = new_job(*ENDLESS, "--max_steps=600", "--keep_checkpoints=9999", kind=jobs.Job, workers=3)
    job.launch().finish()
    taken = jobs.checkpoints(job.model_dir)
    for checkpoint in taken:
        assert_each_batch_is_learned_once(job.model_dir, checkpoint)
    assert any(jobs.batches_ahead(job.model_dir, checkpoint) for checkpoint in taken)


def test_a_job_ends_well_without_a_server_that_never_comes_back(new_job):
    job = new_job(*ENDLESS, "--max_steps=1500", "--sync", patience=3).launch()
    job.await_backups()
    job["ps 0"].kill()
    assert jobs.saved_steps(job.model_dir) < 1500
    result = job.finish()
    assert (result["steps"], result["restarts"]) == (1500, [])
    assert "takes over group 0" in job["ps 1"].log()


def test_losing_both_copies_rewinds_and_says_so(new_job):
    job = new_job(*ENDLESS, "--max_steps=1000").launch()
    job.wait_for_step(20)
    for name in job.servers:
        job[name].kill()
    for name in job.servers:
        job.start(name)
    result = job.finish()
    assert sum(restart.get("rewound_to_step", 0) >= 20 for restart in result["restarts"]) == 1
    assert result["steps"] == 1000
    assert_each_batch_is_learned_once(job.model_dir, jobs.checkpoints(job.model_dir)[-1])


@pytest.mark.plain
def test_losing_the_only_copy_for_good_rewinds_on_the_other_server(new_job):
    job = new_job(*ENDLESS, "--sync", server_options=["--failover_timeout=1"]).launch()
    job.await_calm()
    job["ps 0"].process.send_signal(signal.SIGSTOP)
    harness.wait_until(lambda: job.unprotected(["ps 1"]) == 2, "the failover")
    job["ps 1"].kill()
    job["ps 0"].process.send_signal(signal.SIGCONT)
    run = job.run_file()["run"]
    job["worker 0"].wait_for(lambda: job.run_file()["run"] != run, "the next run")
    job.go_on()
    run = job.run_file()["run"]
    job["worker 1"].kill()
    job.start("worker 1")
    job["worker 0"].wait_for(lambda: job.run_file()["run"] != run, "a run for the new worker")
    job.go_on()
    assert [(restart["process"], "rewound_to_step" in restart) for restart in job.stop()["restarts"]] == [
        ("ps 1", True),
        ("worker 1", True),
    ]
    assert "waiting up to" not in job["worker 0"].log().partition("has lost its rows")[2]


def test_a_frozen_primary_that_wakes_is_refused(new_job):
    job = new_job(*ENDLESS, "--optimizer=sgd", server_options=["--failover_timeout=1"])
    for name in [*job.servers, "worker 0"]:
        job.start(name, "--peer_timeout=5" if name == "worker 0" else "--peer_timeout=60")
    job.await_calm()
    group = jobs.slice_of(KEY) % 2
    with monitoring.dial(job[f"ps {group}"]) as first, monitoring.dial(job[f"ps {1 - group}"]) as second:
        old, new = (
            Worker(first, job.run_file(), group, group),
            Worker(second, job.run_file(), 1 - group, group),
        )
        add = rows(DENSE, [KEY], [1], ADD)
        harness.wait_until(lambda: old.call("Push", add, f6=1) == b"", "a push")
        assert new.call("Pull", rows(DENSE, [KEY])) == NOT_YET
        job[f"ps {group}"].process.send_signal(signal.SIGSTOP)
        for sequence in (1, 2):  # the backup knows the first for a repeat
            harness.wait_until(
                lambda sequence=sequence: new.call("Push", add, f6=sequence) == b"", "the backup"
            )
        assert new.pull(DENSE)[0] == 2
        harness.wait_until(lambda: job.unprotected([f"ps {1 - group}"]) == 2, "both failovers")
        with ThreadPoolExecutor() as pool:
            late = [
                pool.submit(old.call, "Pull", rows(DENSE, [KEY])),
                pool.submit(old.call, "Push", add, f6=3),
            ]
            harness.wait_until(lambda: all(call.running() for call in late), "the calls")
            job[f"ps {group}"].process.send_signal(signal.SIGCONT)
            assert [call.result() for call in late] == [NOT_YET, NOT_YET]
        job.await_backups()
        job[f"ps {1 - group}"].kill()
        harness.wait_until(lambda: old.call("Pull", rows(DENSE, [KEY])) != NOT_YET, "its turn again")
        assert old.pull(DENSE)[0] == 2
        with pytest.raises(grpc.RpcError, match="out of date"):
            old.call("Push", add, f6=1)


def test_a_server_at_its_memory_limit_says_so(new_job):
    job = new_job(*ENDLESS, *WITH_ROWS, server_options=["--memory_limit=150K"]).launch()
    job.finish(status=1)
    assert re.search("error: .*the memory limit is reached.*--memory_limit", job["worker 0"].log())


@pytest.mark.plain
def test_replicas_need_two_servers_and_agreement(new_job):
    alone = new_job(*ENDLESS, servers=1).start("worker 0")
    alone.wait(2)
    assert "needs at least two parameter servers" in alone.log()
    job = new_job(*ENDLESS)
    odd = job.start("ps 1", "--ps_replicas=1")
    odd.first_line()
    for name in set(job.names) - {"ps 1"}:
        job.start(name)
    odd.wait(2)
    assert "--ps_replicas is 1, and the chief's is 2" in odd.log()
