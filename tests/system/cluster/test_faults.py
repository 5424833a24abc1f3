"""While each shard has a live replica, no fault costs a client an error, a wrong byte or a stall.

PONTIS_FAULT_SEED picks other faults.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import capi
import faults
import harness
import network
import traffic

SEED = int(os.environ.get("PONTIS_FAULT_SEED", 1))


@pytest.fixture
def torment(cleanup, tmp_path, report):
    def torment(seconds=0, **shape):
        graph = traffic.random_graph(tmp_path, 2000)
        counts, summary = faults.Cluster(cleanup, graph, tmp_path, **shape).torment(SEED, seconds)
        report(summary)
        return counts

    return torment


def test_each_kind_of_fault(torment):
    assert len(torment()) == 10


@pytest.mark.slow
def test_ten_minutes_of_faults(torment):
    assert torment(600).total() >= 100


@pytest.mark.slow
def test_an_ensemble_that_loses_its_leader(torment):
    counts = torment(150, ensemble=True)
    assert counts["leader killed"] >= 3 and counts["leader frozen"] >= 3


@pytest.mark.plain
@pytest.mark.parametrize("seconds", [0, pytest.param(120, marks=pytest.mark.slow)], ids=["short", "long"])
def test_links_that_are_cut(request, torment, report, seconds):
    if network.is_private():
        assert {"link cut", "replies lost", "link cut until expiry"} <= torment(seconds, links=True).keys()
    else:
        for figures in network.rerun_privately(request, seconds + 3 * harness.TIME_LIMIT):
            report(figures)


def test_a_request_stuck_in_a_full_socket_holds_nobody_up(ring_graph, start_server):
    servers = [start_server(ring_graph) for _ in range(2)]
    nodes = np.arange(900_000) % 60
    with capi.Graph(servers=",".join(s.address for s in servers)) as graph, ThreadPoolExecutor(1) as pool:
        expected = [graph.degrees(nodes) for _ in servers]
        servers[0].process.send_signal(signal.SIGSTOP)
        for degrees in expected:
            call = pool.submit(graph.degrees, nodes)
            polls = traffic.polls_until(lambda _, c=call: c.done(), servers[1].address, "the answer")
            assert capi.same_bytes(call.result(), degrees)
            assert polls <= 60  # pings would end it after 100 to 200
