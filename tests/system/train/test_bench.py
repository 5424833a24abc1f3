"""graph_bench does the stated work and reports it in the peers' form. Nothing here depends on speed."""

import json

import pytest

from communities import DEGREE, community_graph, community_nodes
from harness import run

KEYS = [
    *("workload", "peer", "version", "api", "threads", "workers", "seconds", "items", "items_per_second"),
    *("batches", "edges_per_second", "edges_per_batch", "nodes_per_batch", "peak_rss_mb", "load_average"),
]
NODES, TRAIN_NODES = 2560, 1536


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return community_graph(tmp_path_factory.mktemp("bench"), community_nodes(NODES))


def bench(*args):
    (line,) = run("graph_bench", *args, "--threads", 1).stdout.splitlines()
    return json.loads(line)


@pytest.mark.parametrize("workload", ["sample", "sample_weighted", "load"])
def test_an_epoch_of_batches(graph, workload):
    line = bench(workload, "--data_dir", graph)
    assert list(line) == KEYS
    assert (line["workload"], line["threads"], line["batches"]) == (workload, 1, 2)
    full_batches = TRAIN_NODES / 1024
    assert line["items_per_second"] * line["seconds"] == pytest.approx(full_batches, rel=0.01)
    # Each hop samples afresh for all the nodes so far, and two hops reach nearly every node.
    most_edges = TRAIN_NODES * DEGREE + 2 * NODES * (DEGREE + 5)
    assert 0.9 * most_edges < line["edges_per_batch"] * full_batches <= most_edges
    assert line["nodes_per_batch"] * full_batches == pytest.approx(2 * NODES, rel=0.01)


def test_a_condition_leaves_its_share_of_the_edges(graph):
    plain, half = (bench("sample", "--data_dir", graph, *more) for more in ([], ["--edge_where=weight <= 2"]))
    assert 0.3 < half["edges_per_batch"] / plain["edges_per_batch"] < 0.6


def test_each_call_draws_among_other_matches(tmp_path):
    graph = community_graph(tmp_path, [node | {"code": n % 8} for n, node in enumerate(community_nodes())])
    assert bench("matches", "--data_dir", graph, "--batches=5")["call_us"] > 0
    assert (
        "nothing to draw"
        in run("graph_bench", "matches", "--data_dir", graph, "--batches=6", status=1).stderr
    )


def test_train_learns(graph):
    line = bench("train", "--data_dir", graph, "--batches", 4)
    assert list(line) == [*KEYS[:-2], "seconds_per_epoch", "accuracy", "device", *KEYS[-2:]]
    assert line["device"] == "cpu"
    assert line["seconds_per_epoch"] == pytest.approx(line["seconds"] / 2, abs=1e-3)
    assert line["accuracy"] > 0.9
    assert "accuracy" not in bench("train", "--data_dir", graph, "--test_batches", 0)


def test_the_machine_s_limits(graph):
    line = bench("limits", "--data_dir", graph)
    assert min(line[key] for key in ("random_reads_per_second", "bytes_per_second", "flops")) > 0


def test_servers_give_the_same_batches(graph, start_server):
    servers = [start_server(graph, shard, 2) for shard in range(2)]
    remote = bench("load", "--servers", ",".join(server.address for server in servers), "--batches", 5)
    embedded = bench("load", "--data_dir", graph, "--batches", 5)
    assert (remote["api"], remote["batches"]) == ("remote", 5)
    assert remote["edges_per_batch"] == embedded["edges_per_batch"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "name one workload"),
        (["fly"], 'no workload "fly"'),
        (["sample", "--threads=1024"], "CPUs are usable"),
    ],
)
def test_a_wrong_call_is_refused(graph, args, words):
    assert words in run("graph_bench", *args, "--data_dir", graph, status=2).stderr


def test_a_graph_without_train_nodes_is_refused(tmp_path):
    graph = community_graph(tmp_path, [{"id": node["id"]} for node in community_nodes()])
    assert "no train nodes" in run("graph_bench", "sample", "--data_dir", graph, status=1).stderr


@pytest.mark.parametrize("workload", ["walk", "node2vec"])
def test_a_walk_from_every_node(graph, workload):
    line = bench(workload, "--data_dir", graph)
    assert (line["items"], line["steps"]) == ("steps", NODES * 80)
    assert line["items_per_second"] * line["seconds"] == pytest.approx(line["steps"], rel=0.01)
