"""Jobs whose processes learn their places from TF_CONFIG alone."""

import json

import pytest

import jobs

CLUSTER = {"chief": ["a:1"], "ps": {"0": "b:1"}}


@pytest.fixture
def play(ring_graph, zk_args, start, tmp_path):
    def play(role, *options):
        env = {"TF_CONFIG": json.dumps({"cluster": CLUSTER, "task": {"type": role, "index": 0}})}
        own = ["graph_ps"] if role == "ps" else ["graph_trainer", "--data_dir", ring_graph, "--dim=8"]
        return start(*own, *zk_args, "--model_dir", tmp_path / "M", "--threads=1", *options, env=env)

    return play


def test_nobody_waits_for_an_evaluator_that_is_not_listed(play):
    for process in (play("ps"), play("chief", "--num_epochs=8", "--peer_timeout=600")):
        process.wait()
        assert "evaluator" not in process.log()


@pytest.mark.parametrize("options", [[], ["--sync"]])
def test_an_evaluator_that_is_not_listed_scores_once_it_comes(play, tmp_path, options):
    _, chief = play("ps"), play("chief", "--num_epochs=9999999", *options)
    chief.wait_for(lambda: jobs.saved_steps(tmp_path / "M") > 0, "a checkpoint")
    evaluator = play("evaluator")
    evaluator.wait_for(lambda: ": valid " in evaluator.log(), "a score")
    assert "warning" not in chief.log()
    chief.stop(status=1)
