"""How a client shares its requests among the replicas of a shard, by the servers' own counts."""

import contextlib
import random
import signal
import statistics
import threading
import time

import pytest

import capi
import network
import traffic

pytestmark = pytest.mark.plain
EVEN = pytest.approx(0.5, abs=0.05)
POLLS_TO_BE_USED = 40  # of traffic.polls_until(): two seconds on an idle machine
with_threads = pytest.mark.parametrize("threads", [1, 4])


@pytest.fixture
def pair(ring_graph, zk_args, start_server):
    servers = [start_server(ring_graph, 0, 1, *zk_args) for _ in range(2)]
    assert all(server.address for server in servers)
    return servers


@pytest.fixture
def keep_busy(cleanup, ring_graph):
    embedded = cleanup.enter_context(capi.Graph(data_dir=ring_graph))

    def keep_busy(graph, threads):
        cleanup.enter_context(graph)
        return cleanup.enter_context(traffic.Traffic(graph, embedded, threads, traffic.one_request))

    return keep_busy


def share_of_first(servers, load, calls=500, seconds=1):
    before = [traffic.queries_served(server.address) for server in servers]
    load.run_for(calls, seconds)
    served = [traffic.queries_served(s.address) - count for s, count in zip(servers, before, strict=True)]
    return served[0] / sum(served)


def calls_until_even(servers, load):
    began = sum(load.calls)
    load.wait_until(lambda: share_of_first(servers, load, 200, 0.5) == EVEN, "an even share")
    return sum(load.calls) - began


@with_threads
def test_equal_replicas_get_equal_shares(pair, zk_args, keep_busy, report, threads):
    load = keep_busy(traffic.connect(zk_args), threads)
    for server in pair:
        load.wait_for_use(server.address)
    share = share_of_first(pair, load, 3000, 2)
    report(f"{share:.1%} and {1 - share:.1%}")
    assert share == EVEN


def usual_seconds(address):
    rng, times = random.Random(0), []
    with capi.Graph(servers=address) as graph:
        for _ in range(30):
            method, args, _ = traffic.one_request(rng, graph.count(capi.NODES))
            began = time.monotonic()
            getattr(graph, method)(*args)
            times.append(time.monotonic() - began)
    return statistics.median(times)


@with_threads
def test_a_replica_ten_times_as_far_gets_little(pair, cleanup, keep_busy, report, threads):
    relays = [cleanup.enter_context(network.Relay(server.address)) for server in pair]
    near = relays[0].delay = relays[1].delay = 0.005  # so that noise is the smaller part of a call
    load = keep_busy(capi.Graph(servers=",".join(relay.address for relay in relays)), threads)
    load.run_for(50)
    usual = usual_seconds(relays[0].address)  # beside the load, which slows every call
    relays[0].delay = near + 9 * usual
    share = share_of_first(pair, load, 500, 2)
    assert share < 0.2
    relays[0].delay = near
    report(f"{share:.1%} at ten times {usual * 1000:.1f} ms; even after {calls_until_even(pair, load)} calls")


@contextlib.contextmanager
def running_a_tenth_of_the_time(process):
    done = threading.Event()

    def throttle():
        while not done.wait(0.005):
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.045)
            process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@with_threads
def test_a_replica_that_runs_a_tenth_of_the_time_gets_little(pair, zk_args, keep_busy, report, threads):
    load = keep_busy(traffic.connect(zk_args), threads)
    load.wait_for_use(pair[0].address)
    with running_a_tenth_of_the_time(pair[0].process):
        share = share_of_first(pair, load, 500, 2)
    assert share < 0.2
    report(f"{share:.1%}; even after {calls_until_even(pair, load)} calls")


def test_a_new_replica_is_soon_used(ring_graph, pair, zk_args, start_server, keep_busy, report):
    load = keep_busy(traffic.connect(zk_args), 2)
    load.run_for(100)
    polls = load.wait_for_use(start_server(ring_graph, 0, 1, *zk_args).address)
    report(f"{polls} polls")
    assert polls <= POLLS_TO_BE_USED


@pytest.mark.parametrize("through", ["zookeeper", "servers"])
def test_a_restarted_replica_is_soon_used(
    ring_graph, pair, zk_args, start_server, keep_busy, report, through
):
    listed = ",".join(server.address for server in pair)
    load = keep_busy(capi.Graph(servers=listed) if through == "servers" else traffic.connect(zk_args), 2)
    load.wait_for_use(pair[0].address)
    pair[0].kill()
    load.run_for(seconds=2)  # long enough for any back-off to grow
    polls = load.wait_for_use(start_server(ring_graph, 0, 1, *zk_args, "--listen", pair[0].address).address)
    report(f"{polls} polls")
    assert polls <= POLLS_TO_BE_USED


def test_a_thawed_replica_is_soon_used(pair, zk_args, keep_busy, report):
    load = keep_busy(traffic.connect(zk_args), 2)
    load.wait_for_use(pair[0].address)
    pair[0].process.send_signal(signal.SIGSTOP)
    try:
        load.run_for(100, seconds=2)
    finally:
        pair[0].process.send_signal(signal.SIGCONT)
    polls = load.wait_for_use(pair[0].address)
    report(f"{polls} polls")
    assert polls <= POLLS_TO_BE_USED
