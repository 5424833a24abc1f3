"""Feature rows that are read in place: in an embedded or hosted shard, in the cache, or in a reply."""

import json
import signal

import numpy as np
import pytest

import capi
import harness
import jobs
from communities import community_graph, community_nodes
from traffic import connect, host

COUNT, WIDTH = 900, 20


def row_of(i, name):
    return None if name == "gappy" and i % 7 == 0 else [i + j / 4 + len(name) for j in range(WIDTH)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    nodes = community_nodes(COUNT)
    for i, node in enumerate(nodes):
        node |= {name: " ".join(map(str, row_of(i, name) or [])) for name in ("wide", "gappy")}
        node["note"] = "a" * (1 + i % 5)
    return community_graph(tmp_path_factory.mktemp("wide"), nodes, "--num_partitions", 4)


@pytest.fixture
def servers(folder, zk_args, start_server):
    started = [start_server(folder, shard, 2, *zk_args) for shard in range(2)]
    assert all(server.address for server in started)
    return started


@pytest.fixture(scope="module")
def embedded(folder):
    with capi.Graph(data_dir=folder) as graph:
        yield graph


@pytest.fixture(scope="module")
def handles(embedded):
    return embedded.find_nodes([f"n{i}" for i in range(COUNT)])["nodes"]


def check_rounds(graph, embedded, handles):
    """Later rounds mix cached rows with fetched ones. Sorted handles are gathered as their pages arrive."""
    for seed in range(6):
        some = np.random.default_rng(seed).integers(COUNT, size=500)
        for stretch in (some[:200], some[200:]) if seed % 2 else ():
            stretch[:] = stretch[np.argsort(handles[stretch])]
        for name in ("wide", "gappy"):
            assert graph.locate_features(name, handles[some], WIDTH) == [row_of(i, name) for i in some]
        for name in ("wide", "gappy", "x", "note", "label"):
            answers = [each.features(capi.NODES, name, handles[some]) for each in (graph, embedded)]
            assert capi.same_bytes(*answers)


def test_embedded_rows(embedded, handles):
    check_rounds(embedded, embedded, handles)
    assert embedded.locate_features("wide", [], WIDTH) == []
    with pytest.raises(capi.Error, match=r'EINVAL.*"note" differ in length'):
        embedded.locate_features("note", handles, 1)
    with pytest.raises(capi.Error, match="ERANGE"):
        embedded.locate_features("wide", [COUNT], WIDTH)


def test_without_edge_weights_only_what_needs_them_is_refused(tmp_path):
    folder = community_graph(tmp_path, community_nodes(3000), "--num_partitions", 1)  # pages of weights
    nodes = np.arange(3000)
    with capi.Graph(data_dir=folder) as whole, capi.Graph(data_dir=folder) as shed:
        capi.get("graph_shed_edge_weights", shed.pointer)
        both = capi.Everywhere({"whole": whole, "shed": shed})
        both.sample_blocks(nodes, "3,2", 1)
        both.walk(nodes, 5, 1, p=0.1)
        both.features(capi.NODES, "x", nodes)
        for ask in (
            lambda graph: graph.sample_blocks(nodes, "3", 1, weighted=True),
            lambda graph: graph.neighbors(nodes, with_weights=True),
            lambda graph: graph.neighbors(nodes, 2, order="weight"),
            lambda graph: graph.walk(nodes, 5, 1, weighted=True),
            lambda graph: graph.sample_edges(9, 1, weighted=True),
            lambda graph: graph.describe_edges([0]),
        ):
            ask(whole)
            with pytest.raises(capi.Error, match="weights, which this process has freed"):
                ask(shed)


@pytest.mark.parametrize(("cap", "chunk"), [("0", "1K"), ("1", "4M"), ("20K", "2K"), ("1M", "4M")])
def test_the_cache_changes_no_answer(folder, zk_args, servers, embedded, handles, cap, chunk):
    with connect(zk_args, feature_cache=cap, chunk_bytes=chunk) as client:
        check_rounds(client, embedded, handles)
    with host(folder, zk_args, 1, 2, feature_cache=cap, chunk_bytes=chunk) as client:
        check_rounds(client, embedded, handles)


def test_it_keeps_rows_fetched_twice_up_to_its_cap(zk_args, servers, handles):
    """Without servers, only what it kept can be answered."""

    def knows(graph, nodes):
        try:
            return graph.features(capi.NODES, "wide", nodes)["values"].size == len(nodes) * WIDTH
        except capi.Error as error:
            assert "has no server" in str(error)
            return False

    with (
        connect(zk_args, feature_cache="20K", connect_timeout=2) as small,
        connect(zk_args, connect_timeout=2) as large,
    ):
        for graph in (small, large):
            for nodes in (handles[:100], handles[:400], handles):
                assert knows(graph, nodes)
        for server in servers:
            server.stop()
        assert knows(large, handles[:400]) and not knows(large, handles[400:410])
        assert knows(small, handles[:100]) and not knows(small, handles[:260])  # 260 rows are over 20K


@pytest.mark.parametrize("features", ["wide", "gappy", "x,wide"])
@pytest.mark.parametrize("model", ["graphsage", "scalable_gcn"])
def test_training_is_the_same_wherever_the_rows_are(folder, zk_args, servers, tmp_path, model, features):
    def train(name, *graph):
        options = ["--model", model, "--features", features, "--batch_size", 64, "--num_epochs", 2]
        done = harness.run("graph_trainer", *graph, *options, "--dropout", 0, "--model_dir", tmp_path / name)
        return json.loads(done.stdout) | {"train_seconds": None}

    assert train("embedded", "--data_dir", folder) == train("remote", *zk_args, "--feature_cache", "40K")


def test_a_trainer_that_waits_for_a_lost_shard_heeds_an_interrupt(zk_args, servers, tmp_path, start):
    options = [
        "--model_dir",
        tmp_path,
        "--num_epochs",
        10**6,
        "--connect_timeout",
        1000,
        "--checkpoint_steps",
        10,
    ]
    trainer = start("graph_trainer", *zk_args, *options)
    trainer.wait_for(lambda: jobs.saved_steps(tmp_path) > 0, "a checkpoint")
    servers[1].kill()
    trainer.wait_for(lambda: "waiting: " in trainer.log(), "it to miss the shard")
    trainer.stop(signal.SIGINT, status=1)
    assert "interrupted by SIGINT" in trainer.log()
