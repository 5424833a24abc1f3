"""Replicas, failover and discovery, with a real ZooKeeper and real server processes."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import capi
import harness
from traffic import connect, sample, stop_and_count


@pytest.fixture
def servers(ring_graph, zk_args, start_server):
    """Two shards, two replicas of each."""
    started = [[start_server(ring_graph, shard, 2, *zk_args) for _ in range(2)] for shard in range(2)]
    assert all(server.address for replicas in started for server in replicas)
    return started


def test_replicas_share_the_requests(servers, zk_args):
    with connect(zk_args) as graph:
        for seed in range(100):
            sample(graph, seed)
    for replicas in servers:
        served = [stop_and_count(server) for server in replicas]
        assert sum(served) == 400 and min(served) >= 180


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_losing_a_replica_mid_run_costs_the_caller_nothing(servers, zk_args, embedded, blow):
    answered, finish = [], threading.Event()

    def keep_sampling(graph, first_seed):
        for seed in itertools.count(first_seed, 3):
            assert capi.same_bytes(sample(graph, seed), sample(embedded, seed))
            answered.append(seed)
            if finish.is_set():
                return

    def let_run(jobs):
        goal = len(answered) + 40
        harness.wait_until(lambda: len(answered) >= goal or any(job.done() for job in jobs), "more samples")

    with connect(zk_args, chunk_bytes=256) as graph, ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(keep_sampling, graph, first_seed) for first_seed in range(3)]
        try:
            for victim in (servers[0][0], servers[1][1]):
                let_run(jobs)
                victim.stop(blow, -blow if blow == signal.SIGKILL else 0)
            let_run(jobs)
        finally:
            finish.set()
        for job in jobs:
            job.result()
    assert len(answered) >= 120


def test_a_frozen_replica_is_passed_over(servers, zk_args, embedded):
    with connect(zk_args, call_timeout=1) as graph:
        servers[1][0].process.send_signal(signal.SIGSTOP)
        assert all(capi.same_bytes(sample(graph, seed), sample(embedded, seed)) for seed in range(10))


def test_time_lost_on_frozen_replicas_does_not_rule_out_a_healthy_one(ring_graph, start_server, embedded):
    servers = [start_server(ring_graph, 0, 1) for _ in range(4)]
    addresses = ",".join(server.address for server in servers)
    with capi.Graph(servers=addresses, call_timeout=1, connect_timeout=1.5) as graph:
        for server in servers[1:]:
            server.process.send_signal(signal.SIGSTOP)
        assert all(capi.same_bytes(sample(graph, seed), sample(embedded, seed)) for seed in range(3))


def test_a_shard_that_is_lost_is_named_and_then_found_again(
    ring_graph, servers, zk_args, start_server, embedded
):
    with connect(zk_args, connect_timeout=1) as graph:
        for server in servers[1]:
            server.kill()
        with pytest.raises(capi.Error, match=r"EUNAVAILABLE: .*shard 1 of 2 has no server under /"):
            sample(graph, 0)
        assert start_server(ring_graph, 1, 2, *zk_args).address
        assert capi.same_bytes(sample(graph, 0), sample(embedded, 0))


def test_a_client_may_start_before_its_servers(ring_graph, zk_args, start, start_server):
    client = start("graph_query", *zk_args, "--json", "info")
    client.wait_for(lambda: "waiting: there is no server" in client.log(), "a word on what it waits for")
    for shard in range(2):
        start_server(ring_graph, shard, 2, *zk_args)
    client.wait()
    assert '"nodes":60' in client.output().replace(" ", "")


def test_clients_carry_on_while_zookeeper_is_away(servers, zookeeper, zk_args, embedded):
    with connect(zk_args) as graph:
        zookeeper.stop()
        servers[0][0].kill()
        assert all(capi.same_bytes(sample(graph, seed), sample(embedded, seed)) for seed in range(10))


def test_two_builds_are_never_mixed(ring_graph, tmp_path, start_server):
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n2,3\n")
    other = harness.partition(tmp_path / "other", "--edges", tmp_path / "edges.csv")
    ours, theirs = start_server(ring_graph, 0, 2), start_server(other, 1, 2)
    with pytest.raises(
        capi.Error, match=r"ETIMEOUT: .*shard \d of 2 has no server.* serves shard \d of 2 of build"
    ):
        capi.Graph(servers=f"{ours.address},{theirs.address}", connect_timeout=1)

    # Nor when another build takes over an address that a client is using.
    partner = start_server(ring_graph, 1, 2)
    with capi.Graph(servers=f"{ours.address},{partner.address}", connect_timeout=1) as graph:
        partner.kill()
        assert start_server(other, 1, 2, "--listen", partner.address).address
        with pytest.raises(capi.Error, match=r"EUNAVAILABLE: .*shard 1 of 2 has no server"):
            sample(graph, 0)


def test_a_choice_between_complete_builds_is_never_silent(ring_graph, tmp_path, zk_args, start_server):
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")
    newer = harness.partition(tmp_path / "newer", "--edges", tmp_path / "edges.csv")
    servers = [start_server(folder, 0, 1, *zk_args) for folder in (newer, ring_graph)]
    listed = harness.run("graph_query", "--servers", ",".join(s.address for s in servers), "info", status=1)
    assert "the servers given have different graphs" in listed.stderr
    found = harness.run("graph_query", *zk_args, "--json", "info")
    assert '"nodes":2,' in found.stdout and "the newest that is complete" in found.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--shard_num", 2], "--shard_idx must say"),
        *(
            (["--zk_addr=127.0.0.1:1", "--zk_path", path], "zk_path must")
            for path in ("a", "/a//b", "/a/../b", "/.")
        ),
    ],
)
def test_a_wrong_place_is_refused_at_once(ring_graph, args, words):
    assert words in harness.run("graph_server", "--data_dir", ring_graph, *args, status=2).stderr


def test_a_server_loads_only_its_own_partitions(ring_graph, tmp_path, start_server):
    for path in ring_graph.iterdir():
        if not path.name.startswith(("part-00000", "part-00002")):
            (tmp_path / path.name).write_bytes(path.read_bytes())
    assert start_server(tmp_path, 1, 2).address


def test_rows_larger_than_a_chunk_travel_in_pieces(model, graph):
    with capi.Graph(servers=",".join(server.address for server in model.servers[2]), chunk_bytes=256) as tiny:
        both = capi.Everywhere({"embedded": graph.graphs["embedded"], "in small chunks": tiny})
        assert both.neighbors(model.handles, with_weights=True, with_edges=True)["degrees"].max() > 256
        both.sample_neighbors([model.hub.handle] * 3, 300, 1, weighted=True, with_times=True)
        both.find_nodes([node.id for node in model.nodes] + ["long" * 200])
        for name in ("x", "series", "note"):
            both.features(capi.NODES, name, model.handles)
