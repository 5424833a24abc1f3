"""A process freezes in the very call that changes a file, is replaced, and wakes. It changes nothing."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

import harness
import jobs
from bucket import Bucket

SMALL = ["--dim=4", "--fanouts=2", "--batch_size=8", "--id_embedding", "--log_steps=1", "--num_epochs=2"]
REFUSED = "another process has taken this one's place|another run is writing"


@pytest.fixture(scope="module")
def freezing(tmp_path_factory):
    """freezing(change) is the environment of a process that freezes there."""
    library = tmp_path_factory.mktemp("freeze") / "freeze.so"
    source = Path(harness.__file__).with_name("freeze.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return lambda change: {
        "LD_PRELOAD": library,
        "FREEZE_AT": change,
        "ASAN_OPTIONS": f"{os.environ['ASAN_OPTIONS']}:verify_asan_link_order=0",
    }


def files_in(folder):
    """With their inodes, since a file may be replaced by its like."""
    return {name: (data, (folder / name).stat().st_ino) for name, data in harness.contents(folder).items()}


def wake(process):
    process.process.send_signal(signal.SIGCONT)
    process.wait(1)


def assert_wakes_in_vain(process, folder):
    left = files_in(folder)
    wake(process)
    assert files_in(folder) == left
    assert not [name for name in left if re.search(r"(^|/)\.|lease", name)]


def lone_run(graph, folder, seed):
    return [
        "graph_trainer",
        "--data_dir",
        graph,
        "--model_dir",
        folder,
        *SMALL,
        "--threads=1",
        "--overwrite",
        "--seed",
        seed,
    ]


@pytest.mark.parametrize(
    "change",
    [
        "write */lease.json",
        "write *.ids",
        "write *.rows",
        "write */index.json",
        "write */model.bin",
        "write */result.json",
        "write */scalars.jsonl",
        "remove */result.json",
        "remove */scalars.jsonl",
    ],
)
def test_a_lone_run_whose_lease_was_taken(ring_graph, start, freezing, tmp_path, change):
    folder = tmp_path / "M"
    harness.run(*lone_run(ring_graph, folder, 1))
    old = start(*lone_run(ring_graph, folder, 2), env=freezing(change))
    old.wait_for(old.is_frozen, "that change")
    (folder / "lease.json").unlink(missing_ok=True)  # or it would take ten seconds to expire
    harness.run(*lone_run(ring_graph, folder, 3))
    assert_wakes_in_vain(old, folder)
    assert re.search(REFUSED, old.log())


def test_a_run_adds_nothing_to_the_logs_of_the_one_that_resumes_it(ring_graph, start, freezing, tmp_path):
    call = ["graph_trainer", "--data_dir", ring_graph, "--model_dir", tmp_path, *SMALL, "--threads=1"]
    harness.run(*call)
    old = start(*call, "--num_epochs=3", env=freezing("log"))
    old.wait_for(old.is_frozen, "a line of its log")
    (tmp_path / "lease.json").unlink()
    assert "resuming" in harness.run(*call, "--num_epochs=3").stderr
    assert_wakes_in_vain(old, tmp_path)


def test_checkpoints_may_be_on_another_file_system(ring_graph, tmp_path, cleanup):
    other = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
    if other.stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("needs a second file system")
    (tmp_path / "checkpoints").symlink_to(other)
    harness.run(*lone_run(ring_graph, tmp_path, 1), "--checkpoint_steps=1", "--keep_checkpoints=1")
    assert len(list(other.glob("*.rows"))) == len(jobs.checkpoints(tmp_path))


@pytest.mark.parametrize("change", ["write */job.json", "write */model.bin"])
def test_a_chief_that_was_replaced(ring_graph, start, zk_args, freezing, tmp_path, change):
    job = jobs.Job(start, zk_args, ring_graph, tmp_path, *SMALL, workers=1, servers=1)
    job.start("ps 0")
    old = job.start("worker 0", env=freezing(change))
    old.wait_for(old.is_frozen, "that change")
    job.start("worker 0")
    job.finish()
    assert_wakes_in_vain(old, tmp_path)


@pytest.mark.plain
def test_a_worker_that_was_about_to_fail_the_job(ring_graph, start, zk_args, freezing, tmp_path):
    options = [*SMALL, "--sync", "--num_epochs=99999"]
    job = jobs.Job(start, zk_args, ring_graph, tmp_path, *options, servers=1)
    job.start("ps 0")
    job.start("worker 0")
    old = job.start("worker 1", "--peer_timeout=2", env=freezing("write */job.json"))
    job.wait_for_step(1)
    first = job.run_file()["run"]
    job["ps 0"].kill()
    old.wait_for(old.is_frozen, "it to give up on the server")
    job.start("worker 1")
    job.start("ps 0")
    job["worker 0"].wait_for(lambda: job.run_file()["run"] != first, "the next run")
    wake(old)
    assert job.run_file()["status"] == "running" and not list(tmp_path.glob(".staging-member*"))
    job["worker 0"].stop(status=1)


@pytest.mark.parametrize(
    ("method", "name", "finishes"),
    [
        ("PUT", "lease.json", True),
        ("PUT", "checkpoints/index.json", True),
        ("PUT", "model.bin", True),
        ("PUT", "result.json", False),  # there was none, and there still is none
        ("PUT", "logs/worker-0/scalars.jsonl", True),
        ("DELETE", "result.json", True),
    ],
)
def test_a_request_that_reaches_s3_late(ring_graph, start, tmp_path, method, name, finishes):
    held, released = threading.Event(), threading.Event()

    def hold_once(*request):
        if request == (method, f"/b/M/{name}") and not held.is_set():
            held.set()
            released.wait(harness.TIME_LIMIT)

    with Bucket(tmp_path) as bucket:
        harness.run(*lone_run(ring_graph, "s3://b/M", 1), env=bucket.environment)
        bucket.on_request = hold_once
        old = start(*lone_run(ring_graph, "s3://b/M", 2), env=bucket.environment)
        try:
            old.wait_for(held.is_set, "that request")
            old.process.send_signal(signal.SIGSTOP)
            bucket.objects.pop("/b/M/lease.json", None)
            model = bucket.objects.get("/b/M/model.bin")
            epochs = f"--num_epochs={2 if finishes else 99999}"
            new = start(*lone_run(ring_graph, "s3://b/M", 3), epochs, env=bucket.environment)
            new.wait_for(lambda: bucket.objects.get("/b/M/model.bin") not in (None, model), "its model")
            new.wait() if finishes else new.stop(status=1)
            left = dict(bucket.objects)
        finally:
            released.set()
        wake(old)
        assert bucket.objects == left and re.search(REFUSED, old.log())
        assert not bucket.uploads and not [key for key in left if "/." in key]


def test_a_store_may_lack_conditional_removals(ring_graph, tmp_path):
    with Bucket(tmp_path) as bucket:
        bucket.has_conditional_deletes = False
        harness.run(*lone_run(ring_graph, "s3://b/M", 1), env=bucket.environment)
        assert "/b/M/result.json" in bucket.objects and "/b/M/lease.json" not in bucket.objects
