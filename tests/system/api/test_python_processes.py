"""The Python package among threads, forks and servers that fail."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import harness
import pontis

pytestmark = pytest.mark.plain
PRELOAD = os.environ.get("LD_PRELOAD", "")  # a sanitizer's runtime, which a fixture hides later

FORK = """
import contextlib, multiprocessing, os, pathlib, sys, time
import pontis

folder, server = sys.argv[1:]
graph = pontis.Graph(servers=server)
kept, loader = graph.neighbors([5]), graph.batches([2], batch_size=8)
next(loader)
# ASan's malloc can hang in a child if another thread was in it at the fork, so there only this one may run.
while os.environ["LD_PRELOAD"]:
    time.sleep(0.01)
    with contextlib.suppress(OSError):  # a thread has ended
        if sum(") R " in stat.read_text() for stat in pathlib.Path("/proc/self/task").glob("*/stat")) <= 1:
            break
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(pontis.Graph.degrees, (graph, [5])), graph.degrees([5]), len(list(loader)))
        pool.close()
        pool.join()
    sys.exit()
for call in lambda: graph.degrees([5]), lambda: next(loader), lambda: pontis.Graph(servers=server):
    try:
        call()
    except pontis.InvalidError as error:
        print(error)
del kept
loader.close()
graph.close()
print(pontis.Graph(folder).degrees([5]))
"""


def python(*args, **how):
    env = {
        "PYTHONPATH": harness.ROOT / "client" / "python",
        "PONTIS_BUILD": harness.BUILD,
        "LD_PRELOAD": PRELOAD,
    }
    env["ASAN_OPTIONS"] = f"{os.environ['ASAN_OPTIONS']}:detect_leaks=0"  # Python leaks by design
    return harness.run(Path(sys.executable), *args, env=env, **how)


def unread_bytes(address):
    """What waits in the receive queues of a server's connections."""
    port = f":{int(address.rpartition(':')[2]):04X}"
    lines = [line for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return sum(int(cells[4].split(":")[1], 16) for cells in map(str.split, lines) if cells[1].endswith(port))


def test_a_forked_child_gets_errors_and_a_spawned_one_a_graph(ring_graph, start_server):
    *errors, own, parent = python(
        "-c", FORK, ring_graph, start_server(ring_graph).address
    ).stdout.splitlines()
    assert len(errors) == 3 and all("fork()" in error and "spawn" in error for error in errors)
    assert (own, parent) == ("[2]", "[2] [2] 7")


def test_python_runs_while_a_call_waits_and_close_lets_it_finish(ring_graph, start_server):
    server = start_server(ring_graph)
    graph = pontis.Graph(servers=server.address)
    nodes = graph.nodes([5] * 8000)  # a byte each
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED | os.WNOWAIT)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(graph.degrees, nodes)
        harness.wait_until(lambda: unread_bytes(server.address) >= 8000, "the call to reach the server")
        graph.close()
        server.process.send_signal(signal.SIGCONT)
        assert call.result().tolist() == [2] * 8000
    with pytest.raises(pontis.ClosedError):
        graph.degrees(nodes)


def test_threads_share_a_graph(ring_graph):
    with pontis.Graph(ring_graph) as graph, ThreadPoolExecutor(4) as pool:

        def walk(seed):
            return graph.walk(range(60), 9, seed=seed).tolist()

        assert list(pool.map(walk, range(100))) == list(map(walk, range(100)))


def test_closing_a_graph_ends_its_loaders(ring_graph):
    with pontis.Graph(ring_graph) as graph:
        loader = graph.batches([2], batch_size=4, features="x")
        batch = next(loader)
    with pytest.raises(pontis.ClosedError):
        next(loader)
    loader.close()
    assert set(batch.features["x"].sum(1)) == {1}


def test_a_lost_server_raises(ring_graph, start_server):
    server = start_server(ring_graph)
    with pontis.Graph(servers=server.address, connect_timeout=2) as graph:
        server.kill()
        with pytest.raises(ConnectionError, match="shard 0"):
            graph.degrees([5])


def test_the_benchmark_gives_python_and_graph_bench_the_same_work(ring_graph):
    script = harness.ROOT / "tools" / "bench" / "python_sample.py"
    options = [
        f"--data_dir={ring_graph}",
        f"--bin={harness.BUILD}/bin",
        "--threads=1",
        "--batches=2",
        "--rounds=2",
    ]
    done = python(script, *options, "--least=1e9", status=1)
    result = json.loads(done.stdout)
    assert len(set(result["edges_per_batch"].values())) == 1 and "keeps less than" in done.stderr
    assert [len(rates) for rates in result["batches_per_second"].values()] == [2, 2, 2]


def test_the_library_is_loaded_before_numpy_can_start_openssl():
    modules = python("-c", "import sys, pontis; print(*sys.modules)").stdout.split()
    assert modules.index("pontis._native") < modules.index("numpy")
