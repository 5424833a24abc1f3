"""Checkpoints of one process: resuming, keeping, and refusing."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

import jobs
from communities import community_graph, community_nodes
from harness import trainer

SMALL = ["--dim=8", "--fanouts=3,3", "--batch_size=16", "--threads=1"]


def train(graph, model_dir, *options, status=0):
    return trainer(graph, model_dir, *SMALL, *options, status=status)


@pytest.mark.parametrize(
    "model", [["--model=graphsage"], ["--model=scalable_sage", "--id_embedding"]], ids=str
)
def test_a_run_that_is_stopped_and_resumed_ends_as_one_that_was_not(community, tmp_path, start, model):
    options = [*model, "--num_epochs=60", "--checkpoint_steps=7"]
    whole = json.loads(train(community, tmp_path / "whole", *options).stdout)
    broken, steps = tmp_path / "broken", 0
    for blow, status in [
        (signal.SIGKILL, -signal.SIGKILL),
        (signal.SIGINT, 1),
        (signal.SIGKILL, -signal.SIGKILL),
    ]:
        process = start("graph_trainer", "--data_dir", community, "--model_dir", broken, *SMALL, *options)
        process.wait_for(lambda: jobs.saved_steps(broken) > steps + 10, "a later checkpoint")  # noqa: B023
        process.stop(blow, status)
        steps = jobs.saved_steps(broken)
    resumed = train(community, broken, *options)
    assert f"resuming from the checkpoint of step {steps}" in resumed.stderr and steps < whole["steps"]
    jobs.assert_same_state(broken, tmp_path / "whole")
    assert (broken / "model.bin").read_bytes() == (tmp_path / "whole" / "model.bin").read_bytes()
    assert all(json.loads(resumed.stdout)[key] == whole[key] for key in ("test_loss", "steps", "best_epoch"))


def test_a_kill_during_a_checkpoint_leaves_the_previous_one(community, tmp_path, start):
    """The model is large and is saved at every step, so nearly all of the time goes on checkpoints."""
    options = [
        "--dim=512",
        "--fanouts=1,1,1",
        "--batch_size=4",
        "--checkpoint_steps=1",
        "--keep_checkpoints=1",
    ]
    folder = tmp_path / "M"
    for _ in range(4):
        before = jobs.saved_steps(folder)
        process = start(
            "graph_trainer", "--data_dir", community, "--model_dir", folder, *options, "--max_steps=9999"
        )
        process.wait_for(lambda: jobs.saved_steps(folder) > max(before, 0), "a checkpoint")  # noqa: B023
        process.wait_for(lambda: is_writing(process.process.pid, folder), "a file being written")  # noqa: B023
        process.kill()
    last = jobs.saved_steps(folder) + 2
    train(community, folder, *options, f"--max_steps={last}")
    train(community, tmp_path / "whole", *options[:3], f"--max_steps={last}")
    jobs.assert_same_state(folder, tmp_path / "whole")
    assert len(list((folder / "checkpoints").glob("*.rows"))) == len(jobs.checkpoints(folder))


def is_writing(pid, folder):
    with contextlib.suppress(OSError):
        return any(
            str(fd.readlink()).startswith(f"{folder}/checkpoints/")
            for fd in Path(f"/proc/{pid}/fd").iterdir()
        )
    return False


def test_the_last_few_and_the_best_are_kept(community, tmp_path):
    options = ["--num_epochs=30", "--learning_rate=0.05", "--checkpoint_steps=100", "--keep_checkpoints=2"]
    options.append("--seed=1")  # with which the best epoch is an early one
    result = json.loads(train(community, tmp_path, *options).stdout)
    kept = [checkpoint["steps"] for checkpoint in jobs.checkpoints(tmp_path)]
    assert result["best_epoch"] < 25 and kept == [12 * result["best_epoch"], 300, 360]
    assert len(list((tmp_path / "checkpoints").iterdir())) == 4


def test_checkpoints_by_time_and_more_epochs_for_a_finished_run(community, tmp_path):
    train(
        community, tmp_path, "--num_epochs=1", "--checkpoint_secs=0.001", "--keep_checkpoints=99", "--dim=256"
    )
    assert len(jobs.checkpoints(tmp_path)) > 1
    assert "has finished" in train(community, tmp_path, "--num_epochs=1", "--dim=256", status=2).stderr
    assert json.loads(train(community, tmp_path, "--num_epochs=2", "--dim=256").stdout)["steps"] == 24


@pytest.fixture
def begun(community, tmp_path):
    train(community, tmp_path / "M", "--max_steps=3")
    return tmp_path / "M"


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--dim=4", "--dim is 4, but the model was trained with 8"),
        ("--model=gcn", "--model is gcn, but"),
        ("--seed=1", "--seed is 1, but"),
        ("--optimizer=sgd", "--optimizer is sgd, but"),
    ],
)
def test_changed_options_are_refused_by_name(community, begun, option, words):
    assert words in train(community, begun, option, status=2).stderr


def test_another_build_is_refused_by_name(begun, tmp_path):
    other = community_graph(tmp_path, community_nodes(303))
    assert "is on build" in train(other, begun, status=1).stderr


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("*.rows", lambda data: bytes([data[0] ^ 1]) + data[1:], "the table dense fails its checksum"),
        ("*.rows", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "its directory fails its checksum"),
        ("*.rows", lambda data: data[:-8], "truncated"),
        ("index.json", lambda data: data.replace(b'"steps":3', b'"steps":4'), "its checksum is wrong"),
        ("index.json", lambda data: data[:-9], "not valid JSON"),
    ],
)
def test_a_damaged_checkpoint_is_refused_by_name(community, begun, name, damage, words):
    [path] = (begun / "checkpoints").glob(name)
    path.write_bytes(damage(path.read_bytes()))
    log = train(community, begun, status=1).stderr
    assert path.name in log and words in log


def test_scalars_and_the_log_say_where_the_time_went(community, tmp_path):
    log = train(community, tmp_path, "--num_epochs=2", "--log_steps=10").stderr
    assert all(word in log for word in ("in arithmetic", "in push/pull", "s sampling", "s fetching"))
    lines = [json.loads(line) for line in (tmp_path / "logs/worker-0/scalars.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines if "train/loss" in line] == [10, 20, 24]
    assert [line["step"] for line in lines if "valid/accuracy" in line] == [12, 24]
    assert lines[0]["seconds_per_step/arithmetic"] > 0
