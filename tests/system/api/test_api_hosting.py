"""A client that hosts a shard, and one that pins a build. worlds.py has a host answer every kind of query."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import capi
import harness
from traffic import connect, host, sample, stop_and_count


def build_of(graph):
    return f"{capi.get('graph_fingerprint', graph.pointer):016x}"


def test_hosts_serve_each_other_and_plain_clients_until_closed(ring_graph, zk_args, embedded):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda shard: host(ring_graph, zk_args, shard, 2), range(2))
    with first, connect(zk_args, connect_timeout=3) as client:
        with second:
            for graph in (first, second, client):
                assert capi.same_bytes(sample(graph, 1), sample(embedded, 1))
        with pytest.raises(capi.Error, match=r"EUNAVAILABLE.*shard 1 of 2 has no server"):
            sample(client, 1)


def test_a_host_asks_no_server_about_its_own_shard(ring_graph, zk_args, embedded, start_server):
    """Over gRPC, replicas would share the calls, so the idle one shows that there were none."""
    replica, other = (start_server(ring_graph, shard, 2, *zk_args) for shard in range(2))
    assert replica.address and other.address
    with host(ring_graph, zk_args, 0, 2) as graph:
        for seed in range(20):
            assert capi.same_bytes(sample(graph, seed), sample(embedded, seed))
    assert (stop_and_count(replica), stop_and_count(other)) == (0, 80)


def test_a_host_listens_where_it_is_told(ring_graph, zk_args, embedded):
    address = f"127.0.0.1:{harness.free_port()}"
    with host(ring_graph, zk_args, 0, 1, listen=address) as graph, capi.Graph(servers=address) as client:
        assert capi.same_bytes(sample(graph, 1), sample(embedded, 1))
        assert capi.same_bytes(sample(client, 1), sample(embedded, 1))


def test_a_host_takes_no_other_build_or_shard_count(ring_graph, newer_graph, zk_args, start_server):
    others = [start_server(newer_graph, shard, 2, *zk_args) for shard in range(2)]
    assert all(server.address for server in [*others, start_server(ring_graph, 0, 1, *zk_args)])
    with pytest.raises(
        capi.Error, match=f"shard 1 of 2 has no server of build {harness.fingerprint(ring_graph)}"
    ):
        host(ring_graph, zk_args, 0, 2, connect_timeout=2)


def test_a_folder_with_another_build_is_refused(ring_graph, newer_graph, zk_args):
    own, other = harness.fingerprint(ring_graph), harness.fingerprint(newer_graph)
    with capi.Graph(data_dir=ring_graph, fingerprint=own) as graph:
        assert build_of(graph) == own
    refusal = f"EMISMATCH.*has build {own} of the graph, and {other} is wanted"
    with pytest.raises(capi.Error, match=refusal):
        capi.Graph(data_dir=ring_graph, fingerprint=other)
    with pytest.raises(capi.Error, match=refusal):
        host(ring_graph, zk_args, 0, 1, fingerprint=other)


def test_a_pinned_build_is_awaited_beside_a_newer_one(ring_graph, newer_graph, zk_args, start_server):
    wanted = harness.fingerprint(ring_graph)
    assert start_server(newer_graph, 0, 1, *zk_args).address
    with pytest.raises(capi.Error, match=f"ETIMEOUT.*there is no server of build {wanted}"):
        connect(zk_args, fingerprint=wanted, connect_timeout=0.3)
    start_server(ring_graph, 0, 1, *zk_args)
    with connect(zk_args, fingerprint=wanted) as graph:
        assert build_of(graph) == wanted


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"host_shard": True}, "host_shard needs data_dir, zk_addr and zk_path"),
        ({"shard_num": 2}, "shard_num goes with host_shard"),
        ({"fingerprint": "12ab"}, "16 hex digits"),
    ],
)
def test_wrong_settings_are_refused(ring_graph, settings, words):
    with pytest.raises(capi.Error, match=f"EINVAL.*{words}"):
        capi.Graph(data_dir=ring_graph, **settings)
