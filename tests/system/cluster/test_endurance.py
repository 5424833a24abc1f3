"""What servers and clients cost in memory, over time and beside the graph, and many callers at once."""

import functools
import mmap
import re
import signal
import statistics
import sys
from pathlib import Path

import pytest

import capi
import harness
import traffic

pytestmark = pytest.mark.plain
MB = 10**6
FLAT = 4 * MB  # less than the smallest allocation for each of a million requests


@pytest.fixture(scope="module")
def small_graph(tmp_path_factory):
    return traffic.random_graph(tmp_path_factory.mktemp("small"), 2000)


@pytest.fixture(scope="module")
def large_graph(tmp_path_factory):
    return traffic.random_graph(tmp_path_factory.mktemp("large"), 500_000, degree=10, width=128)


def memory(background, name="VmRSS"):
    status = Path(f"/proc/{background.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s+(\d+) kB", status)[1]) * 1024


def partition_bytes(graph):
    return sum(path.stat().st_size for path in graph.glob("part-*"))


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("requests", "rounds"), [(30_000, 10), pytest.param(1_000_000, 50, marks=pytest.mark.slow)]
)
def test_memory_stays_flat(small_graph, zk_args, start, start_server, report, requests, rounds):
    """Servers see clients come and go, and the lasting client sees a third server do so."""
    servers = [start_server(small_graph, shard, 2, *zk_args) for shard in range(2)]
    client = start(Path(sys.executable), traffic.__file__, small_graph, *zk_args)
    watched = {"shard 0": servers[0], "shard 1": servers[1], "client": client}
    sizes = {name: [] for name in watched}

    def served():
        assert client.process.poll() is None, client.log()
        return sum(traffic.queries_served(server.address) for server in servers)

    for number in range(1, rounds + 1):
        passing = start_server(small_graph, number % 2, 2, *zk_args)
        goal = requests * number // rounds
        harness.wait_until(
            lambda goal=goal, passing=passing: served() >= goal and traffic.queries_served(passing.address),
            f"{goal} requests",
            timeout=5 * harness.TIME_LIMIT,
            pause=0.2,
        )
        (passing.kill if number % 4 < 2 else passing.stop)()
        for name, process in watched.items():
            sizes[name].append(memory(process))

    # The first rounds are for buffers and caches to fill.
    ends = {
        name: (statistics.median(each[2:5]), statistics.median(each[-3:])) for name, each in sizes.items()
    }
    connections = client.output().count("closed")
    report(
        f"{served()} requests, {connections} clients and {rounds} servers came and went; "
        + ", ".join(f"{name} {early / MB:.1f} to {late / MB:.1f} MB" for name, (early, late) in ends.items())
    )
    assert connections >= rounds
    assert all(late - early < FLAT for early, late in ends.values()), sizes


def test_a_replica_that_was_frozen_is_left_no_idle_connections(small_graph, start_server):
    def open_files():
        return len(list(Path(f"/proc/{frozen.process.pid}/fd").iterdir()))

    frozen, other = start_server(small_graph), start_server(small_graph)
    with (
        capi.Graph(data_dir=small_graph) as embedded,
        capi.Graph(servers=f"{frozen.address},{other.address}") as remote,
        traffic.Traffic(remote, embedded, 1, traffic.one_request) as load,
    ):
        load.run_for(20)
        before = open_files()
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            load.run_for(seconds=6)  # long enough for several probes to go unanswered
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        load.wait_for_use(frozen.address)
        load.wait_until(lambda: open_files() <= before, "the probes' connections to close", timeout=25)


@pytest.mark.parametrize("clients", [1, 64])
def test_64_threads_at_once_are_all_served(small_graph, zk_args, start_server, cleanup, report, clients):
    for shard in range(2):
        assert start_server(small_graph, shard, 2, *zk_args).address
    embedded = cleanup.enter_context(capi.Graph(data_dir=small_graph))
    graphs = [cleanup.enter_context(traffic.connect(zk_args, threads=2)) for _ in range(clients)]
    loads = [
        cleanup.enter_context(traffic.Traffic(graph, embedded, 64 // clients, seed=seed))
        for seed, graph in enumerate(graphs)
    ]
    # No thread stops before the last has had its turns, so one that is starved stays so.
    for load, goal in [(load, max(load.calls) + 10) for load in loads]:
        load.wait_until(lambda load=load, goal=goal: min(load.calls) >= goal, "every thread to be served")
    for load in loads:
        load.finish()
    calls = [count for load in loads for count in load.calls]
    longest, _ = max(load.longest for load in loads)
    report(f"{min(calls)} to {max(calls)} calls a thread, the longest {longest:.2f} s")


def work_hard(graph, servers):
    """Every feature from each server, and then large queries of each kind from four threads."""
    for server in servers:
        with capi.Graph(data_dir=graph) as embedded, capi.Graph(servers=server.address) as remote:
            both = capi.Everywhere({"embedded": embedded, "remote": remote})
            nodes = range(embedded.count(capi.NODES))
            for first in nodes[::100_000]:
                both.features(capi.NODES, "x", nodes[first : first + 100_000])
            query = functools.partial(traffic.mixed_query, sizes=(1000, 20_000))
            with traffic.Traffic(remote, embedded, 4, query) as load:
                load.run_for(80)


@pytest.mark.no_sanitizer
def test_a_server_is_little_larger_than_its_files(large_graph, start_server, report):
    server, files = start_server(large_graph), partition_bytes(large_graph)
    assert server.address and files > 250 * MB
    loaded = memory(server)
    work_hard(large_graph, [server])
    after, limit = memory(server), 1.15 * files + 64 * MB
    report(
        f"files {files / MB:.0f} MB; RSS {loaded / MB:.0f} loaded, {after / MB:.0f} after work, "
        f"{memory(server, 'VmHWM') / MB:.0f} at the peak; limit {limit / MB:.0f}"
    )
    assert after <= limit


def page_faults(background):
    return int(Path(f"/proc/{background.process.pid}/stat").read_text().rpartition(")")[2].split()[7])


@pytest.mark.no_sanitizer
def test_large_replies_reuse_their_pages(large_graph, start_server, report):
    server, nodes, calls = start_server(large_graph), range(100_000), 20
    with capi.Graph(servers=server.address, threads=1, feature_cache=0) as graph:
        graph.features(capi.NODES, "x", nodes)
        before = page_faults(server)
        for _ in range(calls):
            graph.features(capi.NODES, "x", nodes)
    fresh = (page_faults(server) - before) * mmap.PAGESIZE / (calls * len(nodes) * 128 * 4)
    report(f"{fresh:.1%} of the replies' pages were faulted in")
    assert fresh < 0.25


def mapped(server, folder):
    """The Rss and Pss of its mappings of files in a folder. Pss divides a page among those who share it."""
    smaps = Path(f"/proc/{server.process.pid}/smaps").read_text()
    pattern = rf" {re.escape(str(folder.resolve()))}/.*?^Rss: +(\d+) kB.*?^Pss: +(\d+) kB"
    found = re.findall(pattern, smaps, re.MULTILINE | re.DOTALL)
    return [sum(int(sizes[column]) for sizes in found) * 1024 for column in range(2)]


@pytest.mark.no_sanitizer
def test_mapped_replicas_share_their_pages(large_graph, start_server, report):
    servers, files = (
        [start_server(large_graph, 0, 1, "--mmap") for _ in range(2)],
        partition_bytes(large_graph),
    )
    work_hard(large_graph, servers)
    for server in servers:
        (resident, share), own = mapped(server, large_graph), memory(server, "RssAnon")
        report(
            f"files {files / MB:.0f} MB; Rss {resident / MB:.0f}, Pss {share / MB:.0f}, own {own / MB:.0f}"
        )
        assert resident > 0.7 * files and share < 0.55 * resident
        assert own <= 0.15 * files + 64 * MB
