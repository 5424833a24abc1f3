"""Conditions on neighbours, for which each shard must be sent the matches of the others."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import capi
import harness
from capi import NODES
from traffic import host

COUNT = 20000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("thirds")
    nodes = "".join(f"{i},{i},{i % 3}\n" for i in range(COUNT))
    edges = "".join(f"{i},{(7 * i + step) % COUNT}\n" for i in range(200) for step in range(6))
    (home / "nodes.csv").write_text("id,n:int64,third\n" + nodes)
    (home / "edges.csv").write_text("src,dst\n" + edges)
    tables = ["--nodes", home / "nodes.csv", "--edges", home / "edges.csv"]
    return harness.partition(home / "G", *tables, "--num_partitions=16", "--index=n")


def ask(graph, where="third = 0"):
    """Two of each node's six neighbours are a multiple of three."""
    seeds = graph.find_nodes(list(map(str, range(200))))["nodes"]
    found = graph.neighbors(seeds, where=where)
    return graph.features(NODES, "n", found["nodes"])["values"].tolist()


def expected(rest=0):
    return sorted(n for i in range(200) for n in range(7 * i, 7 * i + 6) if n % 3 == rest)


def test_matches_come_in_pieces_that_a_server_takes(folder, start_server):
    """A partition's take about 330 bytes."""
    servers = [start_server(folder, shard, 2, "--max_request_bytes=2K") for shard in range(2)]
    with capi.Graph(servers=",".join(server.address for server in servers)) as graph:
        assert sorted(ask(graph)) == expected()
        with pytest.raises(capi.Error, match=r"ELIMIT.*max_request_bytes"):
            graph.pass_length(NODES, where=f"n in {tuple(range(0, 400, 2))}")
        assert graph.pass_length(NODES, where="n < 9") == 9


def test_a_restarted_server_is_sent_the_matches_again(folder, start_server):
    listen = ["--listen", f"127.0.0.1:{harness.free_port()}"]
    first, second = start_server(folder, 0, 2, *listen), start_server(folder, 1, 2)
    with capi.Graph(servers=f"{first.address},{second.address}") as graph:
        assert sorted(ask(graph)) == expected()
        first.kill()
        assert start_server(folder, 0, 2, *listen, "--max_request_bytes=2K").address
        assert sorted(ask(graph)) == expected()


def test_a_host_and_a_server_get_each_other_s_matches(folder, zk_args, start_server):
    assert start_server(folder, 1, 2, *zk_args).address
    with host(folder, zk_args, 0, 2) as graph, ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda rest: sorted(ask(graph, f"third = {rest}")), [0, 1, 2] * 2)
        assert list(found) == list(map(expected, [0, 1, 2] * 2))


def test_a_condition_outlasts_more_others_than_are_kept(folder):
    with capi.Graph(data_dir=folder) as graph:
        for n in [*range(70), 0]:
            assert ask(graph, f"n = {7 * n}") == [7 * n]
