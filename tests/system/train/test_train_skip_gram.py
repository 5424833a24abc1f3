"""deepwalk, node2vec, metapath2vec and line, on graphs with a planted structure."""

import fcntl
import json
import os
import random
import subprocess

import numpy as np
import pytest

import jobs
from communities import community_graph, community_nodes, graph_of
from exports import export, read_embeddings
from harness import program_path, trainer, wait_until

WALKS = ["--walk_length", 12, "--window", 3, "--walks_per_node", 20]
DEEPWALK = ["--model", "deepwalk", *WALKS]
LINE = ["--model", "line", "--num_epochs", 5, "--learning_rate", 0.1, "--batch_size", 256]
USERS = ["--model", "metapath2vec", "--metapath", "buys,rev_buys", *WALKS]


def train(graph, model_dir, *options, status=0):
    return trainer(graph, model_dir, "--dim", 12, "--threads", 1, *options, status=status)


def embeddings(graph, model_dir, *options):
    """Trains if there are options. Ids read "n17", and the rows come in the order of those numbers."""
    if options:
        train(graph, model_dir, *options)
    export(graph, model_dir, model_dir / "export")
    ids, rows = read_embeddings(model_dir / "export")
    return rows[np.argsort([int(name[1:]) for name in ids])]


def purity(rows, groups):
    """The share of rows whose nearest other is of their own group."""
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return np.mean(groups[np.argmax(unit @ unit.T - 2 * np.eye(len(rows)), axis=1)] == groups)


def row_counts(model_dir):
    return {name: len(rows) for name, rows in jobs.final_state(model_dir).items() if name != "dense"}


def assert_same_rows(first, second, tolerance=0):
    a, b = jobs.final_state(first), jobs.final_state(second)
    for name in ("nodes", "nodes/context"):
        np.testing.assert_equal(a[name]["key"], b[name]["key"])
        np.testing.assert_allclose(a[name]["values"], b[name]["values"], rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def communities(tmp_path_factory):
    return community_graph(tmp_path_factory.mktemp("communities"), community_nodes(90), "--undirected")


def shop_graph(folder, *options):
    """Users 0 to 59 buy items 60 to 89 by id % 3, and tag tags 90 to 99 by id % 2."""
    rng = random.Random(2)
    nodes = [{"id": f"n{i}", "type": "user" if i < 60 else "item" if i < 90 else "tag"} for i in range(100)]
    edges = [
        {"src": f"n{user}", "dst": f"n{other}", "type": kind, "weight": weight}
        for user in range(60)
        for kind, others, weight in [
            ("buys", range(60 + user % 3, 90, 3), 1),
            ("tags", range(90 + user % 2, 100, 2), 0),
        ]
        for other in rng.sample(others, 5)
    ]
    return graph_of(folder, nodes, edges, *options)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("shop"), "--reverse")


@pytest.mark.parametrize(
    "options",
    [
        [*DEEPWALK, "--threads", 3, "--batch_size", 100],
        ["--model", "node2vec", "--p", 0.5, "--q", 2, *WALKS, "--negatives", 8],
        [*LINE, "--order", 1],
        [*LINE, "--order", 2, "--num_epochs", 10],
    ],
    ids=["deepwalk", "node2vec", "line 1", "line 2"],
)
def test_communities_come_apart(communities, tmp_path, options):
    assert purity(embeddings(communities, tmp_path, *options), np.arange(90) % 3) >= 0.95


def test_line_exports_both_orders_side_by_side_each_of_length_one(communities, tmp_path):
    for half in np.hsplit(embeddings(communities, tmp_path, *LINE, "--num_epochs", 10), 2):
        np.testing.assert_allclose(np.linalg.norm(half, axis=1), 1, rtol=1e-5)
        assert purity(half, np.arange(90) % 3) >= 0.95


def test_an_epoch_walks_from_every_node_whatever_its_split(communities, tmp_path):
    result = json.loads(train(communities, tmp_path, *DEEPWALK, "--batch_size", 200).stdout)
    assert (result["steps"], result["sampled_edges"]) == (9, 90 * 20 * 11)
    assert result["train_loss"] < 0.7 * 6 * np.log(2)


def test_one_thread_repeats_itself_and_p_and_q_steer(communities, tmp_path):
    train(communities, tmp_path / "deepwalk", *DEEPWALK)
    train(communities, tmp_path / "neutral", "--model", "node2vec", *WALKS)
    assert_same_rows(tmp_path / "deepwalk", tmp_path / "neutral")
    train(communities, tmp_path / "back", "--model", "node2vec", *WALKS, "--p", 0.001)
    loss = {
        name: jobs.read_json(tmp_path / name / "result.json")["train_loss"] for name in ("neutral", "back")
    }
    assert loss["back"] < 0.95 * loss["neutral"]  # a walk along one edge is easy to predict


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        (USERS, 3),
        ([*USERS, "--metapath", "tags,rev_tags"], 2),
        ([*DEEPWALK, "--edge_types", "tags,rev_tags"], 2),
        ([*DEEPWALK, "--weighted"], 3),
        ([*LINE, "--edge_types", "tags"], 2),
        ([*LINE, "--weighted", "--num_epochs", 10], 3),
    ],
)
def test_only_the_chosen_edges_count(shop, tmp_path, options, groups):
    users = embeddings(shop, tmp_path, *options)[:60]
    assert purity(users, np.arange(60) % groups) >= 0.95
    assert purity(users, np.arange(60) % (5 - groups)) <= 0.7
    learned = 90 if groups == 3 else 70  # the third type is not even a negative
    assert row_counts(tmp_path)["nodes"] == learned


def test_walks_start_only_where_they_can_or_are_told_to(shop, tmp_path):
    for name, options, starts in [("path", USERS, 60), ("told", [*DEEPWALK, "--node_types", "tag"], 10)]:
        assert json.loads(train(shop, tmp_path / name, *options).stdout)["sampled_edges"] == starts * 20 * 11


def test_sinks_are_negatives_too(tmp_path):
    """Were they only ever attracted, every source would score every sink high."""
    nodes = [{"id": f"n{i}"} for i in range(60)]
    edges = [{"src": f"n{i}", "dst": f"n{j}"} for i in range(30) for j in range(30 + i % 3, 60, 3)]
    graph = graph_of(tmp_path, nodes, edges)
    train(graph, tmp_path / "M", *LINE, "--order", 2, "--num_epochs", 30)
    state = jobs.final_state(tmp_path / "M")
    scores = state["nodes"]["values"] @ state["nodes/context"]["values"].T
    assert np.sum(scores > -1.5) - 30 * 60 == pytest.approx(len(edges), abs=10)  # the sinks' own rows score 0
    assert "dead end, the longest after 2 of 12" in train(graph, tmp_path / "W", *DEEPWALK).stderr


def test_an_interrupted_run_resumes_to_the_same_rows(communities, tmp_path, cleanup):
    options = [*DEEPWALK, "--walks_per_node", 1, "--batch_size", 20, "--num_epochs", 60]
    train(communities, tmp_path / "whole", *options)
    cut = tmp_path / "cut"
    # Its log goes to a pipe that has no room for a line an epoch, so it cannot end before it is killed.
    unread, log = os.pipe()
    cleanup.callback(os.close, unread)
    cleanup.callback(os.close, log)
    os.write(log, bytes(fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096) - 2000))
    command = [program_path("graph_trainer"), "--data_dir", communities, "--model_dir", cut, *options]
    command += ["--dim", 12, "--threads", 1, "--checkpoint_steps", 2, "--log_level", "debug"]
    with subprocess.Popen(list(map(str, command)), stderr=log) as process:
        try:
            wait_until(lambda: jobs.saved_steps(cut) > 0, "a checkpoint")
        finally:
            process.kill()
    assert not (cut / "result.json").exists()
    assert "resuming" in train(communities, cut, *options).stderr
    assert_same_rows(tmp_path / "whole", cut)


@pytest.mark.parametrize("options", [[*USERS, "--walks_per_node", 5], LINE], ids=["metapath2vec", "line"])
def test_one_worker_on_parameter_servers_learns_the_same(shop, tmp_path, start, zk_args, options):
    train(shop, tmp_path / "alone", *options)
    jobs.Job(start, zk_args, shop, tmp_path / "job", "--dim", 12, *options, workers=1).launch().finish()
    assert_same_rows(tmp_path / "alone", tmp_path / "job", 1e-3)


def test_batches_from_the_same_values_do_not_overshoot(communities, tmp_path, start, zk_args):
    """Every node is a hub here, and eight batches at a time start from one pull."""
    options = [*DEEPWALK, "--dim", 12, "--batch_size", 50, "--walks_per_node", 60, "--learning_rate", 0.1]
    alone = json.loads(train(communities, tmp_path / "alone", *options).stdout)
    job = jobs.Job(start, zk_args, communities, tmp_path / "job", *options, "--sync", "--accumulate_steps", 4)
    assert job.launch().finish()["train_loss"] < 1.2 * alone["train_loss"]
    assert purity(embeddings(communities, tmp_path / "job"), np.arange(90) % 3) >= 0.95


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([*DEEPWALK, "--optimizer", "adam"], 2, "only by --optimizer sgd"),
        ([*DEEPWALK, "--weight_decay", 0.1], 2, "--weight_decay has no effect"),
        ([*DEEPWALK, "--p", 2], 2, "--p has no effect"),
        (["--model", "node2vec", "--q", 0], 2, "q must be from 1e-09 to 1000000000, not 0"),
        (["--model", "metapath2vec"], 2, "needs a --metapath"),
        ([*USERS, "--metapath", "sells"], 1, "sells"),
        ([*USERS, "--edge_types", "buys"], 2, "not both"),
        ([*LINE, "--order", 3], 2, "1, 2 or both"),
        ([*LINE, "--dim", 7], 2, "must be even"),
        ([*LINE, "--node_types", "user"], 2, "--node_types has no effect"),
        ([*USERS, "--node_types", "item"], 1, "nothing to learn from"),
        ([*DEEPWALK, "--learning_rate", 1000], 1, "lower --learning_rate"),
    ],
)
def test_mistakes_are_named(shop, tmp_path, options, status, words):
    assert words in train(shop, tmp_path, *options, status=status).stderr
    assert not (tmp_path / "model.bin").exists()
