"""Past a limit a server refuses by its name, and Pontis's own clients get their answers all the same."""

import contextlib
import functools
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

import capi
import harness
import jobs
import monitoring
import traffic
from monitoring import HTTP, Metrics, ask, await_idle, await_metric, dial, refusal
from wire import CHOICE, CUTOFFS, GROUPS, HOP, KEYS, NARROW_KEYS, REPLY_BYTES, field, narrow

LEAVES = 20_000
TAKE_HEAVIEST = 4
NO_WORK_LIMIT = "--max_work_seconds=3600"
PS = "pontis.ps.Variables"


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    """A hub with a ring of leaves. Taking its heaviest edge makes a server scan the hub's whole row."""
    folder = tmp_path_factory.mktemp("star")
    spokes = [f"hub,{i},{1 + i % 7},{i * 7919 % 1000}\n" for i in range(LEAVES)]
    rim = [f"{i},{(i + 1) % LEAVES},1,{i % 1000}\n" for i in range(LEAVES)]
    (folder / "edges.csv").write_text("src,dst,weight,time\n" + "".join(spokes + rim))
    edges = ["--edges", folder / "edges.csv", "--undirected", "--num_partitions", 2]
    built = harness.partition(folder / "G", *edges)
    with capi.Graph(data_dir=built) as graph:
        yield SimpleNamespace(folder=built, embedded=graph, hub=int(graph.find_nodes(["hub"])["nodes"][0]))


@pytest.fixture
def serve(star, start_server):
    return lambda *args: start_server(star.folder, 0, 1, HTTP, *args)


@pytest.fixture
def beside_embedded(star, cleanup):
    """Opens servers as a graph whose every answer is compared with the embedded one's."""

    def connect(*servers, **settings):
        remote = capi.Graph(servers=",".join(server.address for server in servers), **settings)
        return capi.Everywhere({"embedded": star.embedded, "remote": cleanup.enter_context(remote)})

    return connect


def scans(star, rows):
    """A Neighbors request with a small reply, which takes as long as wanted."""
    keys, cutoffs = (np.full(rows, value, "<u8").tobytes() for value in (star.hub, 500))
    return (
        field(KEYS, keys)
        + field(CUTOFFS, cutoffs)
        + field(CHOICE, TAKE_HEAVIEST)
        + field(GROUPS, field(1, 1))
    )


@contextlib.contextmanager
def occupied(server, star):
    """Keeps a call of a minute or more running, and then leaves it."""
    with dial(server) as channel:
        before = Metrics(server)("process_cpu_seconds_total")
        call = channel.unary_unary("/pontis.Graph/Neighbors").future(scans(star, 2_000_000))

        def is_running():
            assert not call.done(), call
            return Metrics(server)("process_cpu_seconds_total") > before + 0.5

        harness.wait_until(is_running, "the long call to run")
        yield call
        call.cancel()


def padded(size):
    """A sound request of just this size, by a field that servers do not know."""
    framing = len(field(99, bytes(size))) - size
    return HOP + field(99, bytes(size - len(HOP) - framing))


def refused(server, limit):
    return Metrics(server)("pontis_calls_refused_total", limit=limit)


def assert_names(error, code, limit):
    assert (error.code().name, limit in error.details()) == (code, True), error


@pytest.mark.parametrize("size", [4097, 100_000, 20_000_000])
def test_a_large_request_is_refused_by_name(serve, size):
    server = serve("--max_request_bytes=4K")

    with dial(server) as channel:
        assert_names(refusal(channel, "Neighbors", padded(size)), "RESOURCE_EXHAUSTED", "max_request_bytes")
        assert ask(channel, "Neighbors", padded(4096)) == ask(channel, "Neighbors", HOP)
    assert await_idle(server)("pontis_calls_refused_total", limit="max_request_bytes") == 1


def test_a_narrow_request_counts_as_wide(serve):
    with dial(serve("--max_request_bytes=4K")) as channel:
        assert ask(channel, "Nodes", field(NARROW_KEYS, narrow(1, [0] * 512)))
        error = refusal(channel, "Nodes", field(NARROW_KEYS, narrow(1, [0] * 513)))
    assert_names(error, "RESOURCE_EXHAUSTED", "max_request_bytes")
    assert dict(error.trailing_metadata())["pontis-max-request-bytes"] == "4096"


def test_libpontis_sends_pieces_that_fit(star, serve, beside_embedded):
    """The replicas differ, as they do while a new limit is rolled out."""
    servers = [serve("--max_request_bytes=4K"), serve()]
    graph, nodes = beside_embedded(*servers), range(3000)
    for seed in range(2):
        graph.sample_neighbors(nodes, 2, seed, cutoffs=[900] * len(nodes))
        graph.find_nodes([str(node) for node in nodes])
        graph.walk(nodes, 4, seed, q=2)
        graph.sample_blocks(nodes, "2,2", seed)
        graph.sample_edges(3000, seed, weighted=True)
        graph.find_edges([star.hub] * 300, nodes[:300])
    small = await_idle(servers[0])
    assert small("pontis_calls_total", code="OK", method="Neighbors") > 0
    assert small("pontis_calls_refused_total") == 0


def test_what_cannot_be_sent_in_pieces_names_the_limit(serve):
    with (
        capi.Graph(servers=serve("--max_request_bytes=4K").address) as graph,
        pytest.raises(capi.Error, match=r"ELIMIT: .*max_request_bytes"),
    ):
        graph.find_nodes(["long" * 2000])


def test_replies_are_paged_to_the_limit(star, serve, beside_embedded):
    server = serve("--max_reply_bytes=4K")
    everything = field(KEYS, [star.hub]) + field(GROUPS, field(1, capi.ALL))
    with dial(server) as channel:
        for wish in (b"", field(REPLY_BYTES, 1 << 30)):
            reply = ask(channel, "Neighbors", everything + wish)
            assert 2048 < len(reply) <= 4096 + 64 and reply.startswith(field(1, 1))  # `more`
    graph = beside_embedded(server)
    assert len(graph.neighbors([0, star.hub, 1], with_weights=True, with_times=True)["nodes"]) > LEAVES
    graph.sample_neighbors([star.hub] * 3, 1000, 1, weighted=True)
    graph.walk(range(100), 40, 1, p=0.5, q=2)
    graph.walk(range(2), 2000, 1, p=0.5, q=2)
    graph.node_ids(range(3000))


def test_too_much_work_is_refused_or_cut_short(star, serve):
    server = serve("--max_work_seconds=0.02")
    rows = 1_000_000
    with dial(server) as channel:
        before = Metrics(server)("process_cpu_seconds_total")
        error = refusal(channel, "Neighbors", scans(star, rows))
        assert_names(error, "RESOURCE_EXHAUSTED", "max_work_seconds")
        page = ask(channel, "Neighbors", scans(star, rows) + field(REPLY_BYTES, 1 << 30))
        assert 8 < len(page) < rows
        assert Metrics(server)("process_cpu_seconds_total") - before < 10
    assert refused(server, "max_work_seconds") == 1


def draw_around_a_leaf(graph, hub):
    """By weight and with an excluded edge, a draw reads all edges from before its cut-off."""
    (leaf,) = graph.neighbors([hub], 1, cutoffs=[1])["nodes"].tolist()
    graph.sample_neighbors([hub] * 1000, 2, 1, cutoffs=range(1000), weighted=True, excluded=([hub], [leaf]))


@pytest.mark.parametrize(
    ("method", "query"),
    [
        ("Neighbors", lambda g, hub: draw_around_a_leaf(g, hub)),
        ("Neighbors", lambda g, hub: g.neighbors([hub, 0] * 1000, 3, order="weight", cutoffs=[500] * 2000)),
        ("Walk", lambda g, hub: g.walk(range(400), 4000, 1, p=0.25, q=4)),
        ("Walk", lambda g, hub: g.walk(range(400), 1000, 1, q=0.5, weighted=True, excluded=([hub], [0]))),
    ],
    ids=["draws before a cut-off", "heaviest before a cut-off", "long node2vec", "filtered node2vec"],
)
def test_libpontis_gets_its_answer_in_short_turns(star, serve, beside_embedded, method, query):
    server = serve("--max_work_seconds=0.01")
    query(beside_embedded(server, threads=1), star.hub)
    assert await_idle(server)("pontis_calls_total", method=method, code="OK") > 2


@pytest.mark.plain
@pytest.mark.parametrize("chunk_bytes", [1024, 16384])
@pytest.mark.parametrize(("walks", "length"), [(5, 70_000), (40, 10_000), (300, 400)])
def test_walks_that_a_page_cuts_short_leave_the_next_ones_alone(
    serve, beside_embedded, walks, length, chunk_bytes
):
    graph = beside_embedded(serve(NO_WORK_LIMIT), threads=1, chunk_bytes=chunk_bytes)
    graph.walk(range(walks), length, 1, p=0.25, q=4)


def test_a_full_server_refuses_at_once_and_still_tells_its_health(star, serve):
    server = serve("--max_memory_in_flight=1M", "--threads=1", NO_WORK_LIMIT)
    with dial(server) as channel:
        with occupied(server, star):  # which is let in because it is alone
            assert Metrics(server)("pontis_memory_in_flight_bytes") > 1 << 20
            error = refusal(channel, "Neighbors", HOP)
            assert_names(error, "UNAVAILABLE", "max_memory_in_flight")
            assert int(dict(error.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
            assert refused(server, "max_memory_in_flight") == 1
            assert monitoring.check_health(channel) == monitoring.SERVING
            (status,) = harness.query(["--servers", server.address], "status")
            assert status["state"] == "serving" and status["calls_open"] >= 1
        await_metric(server, "pontis_memory_in_flight_bytes", 0)
        assert harness.query(["--servers", server.address], "status")[0]["busy"] > 0
        assert ask(channel, "Neighbors", HOP)


def test_libpontis_backs_off_until_there_is_room_or_its_time_is_up(star, serve, beside_embedded):
    server = serve("--max_memory_in_flight=1M", NO_WORK_LIMIT)
    patient = beside_embedded(server)
    with capi.Graph(servers=server.address, call_timeout=1) as hasty, ThreadPoolExecutor(1) as pool:
        with occupied(server, star):
            began = time.monotonic()
            with pytest.raises(capi.Error, match=r"EBUSY: .*max_memory_in_flight"):
                hasty.degrees([0])
            assert time.monotonic() - began > 0.5
            tries = refused(server, "max_memory_in_flight")
            assert 1 < tries < 200
            waiting = pool.submit(patient.degrees, [0])
            harness.wait_until(lambda: refused(server, "max_memory_in_flight") > tries, "another try")
        assert waiting.result()["degrees"] == hasty.degrees([0])["degrees"]


def test_a_full_replica_is_passed_over(star, serve, beside_embedded):
    full, free = (serve("--max_memory_in_flight=1M", NO_WORK_LIMIT) for _ in range(2))
    graph = beside_embedded(full, free)
    with occupied(full, star):
        for seed in range(20):
            graph.sample_neighbors(range(9), 2, seed)
        assert refused(full, "max_memory_in_flight") > 0


def test_many_threads_share_a_little_memory(star, serve, beside_embedded):
    server = serve("--max_memory_in_flight=128K")
    graph = beside_embedded(server)

    def sample(seed):
        return len(graph.sample_neighbors([star.hub] * 20, 200, seed, cutoffs=[900] * 20)["nodes"])

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(sample, range(160))) == {4000}
    assert refused(server, "max_memory_in_flight") > 0
    await_metric(server, "pontis_memory_in_flight_bytes", 0)


def test_work_for_a_caller_that_left_is_dropped(star, serve):
    server = serve("--threads=1", NO_WORK_LIMIT)
    with dial(server) as channel:
        with occupied(server, star):
            queued = [channel.unary_unary("/pontis.Graph/Neighbors").future(HOP) for _ in range(3)]
            await_metric(server, "pontis_calls_open", 4)
            for call in queued:
                assert call.cancel()
            # Answered after the cancellations, which share its connection.
            monitoring.check_health(channel)
            before = Metrics(server)("process_cpu_seconds_total")
        after = await_idle(server)
        assert after("pontis_calls_dropped_total") == 4 and after("process_cpu_seconds_total") - before < 5
        assert after("pontis_calls_total", method="Neighbors", code="OK") == 0
        assert ask(channel, "Neighbors", HOP)


def test_work_past_its_deadline_is_dropped(star, serve):
    server = serve(NO_WORK_LIMIT)
    with dial(server) as channel:
        call = channel.unary_unary("/pontis.Graph/Neighbors").future(scans(star, 1_000_000), timeout=2)
        assert call.code().name == "DEADLINE_EXCEEDED"
    await_metric(server, "pontis_calls_dropped_total", 1)
    assert await_idle(server)("pontis_calls_total", method="Neighbors", code="OK") == 0


TRAINING = ["--model=graphsage", "--dim=64", "--batch_size=4", "--num_epochs=99", "--max_steps=30"]


def test_a_parameter_server_refuses_a_large_request_by_name(start, zk_args, tmp_path):
    server = monitoring.start_idle_ps(start, zk_args, tmp_path, "--max_request_bytes=4K")
    with dial(server) as channel:
        error = refusal(channel, "Push", field(99, bytes(5000)), PS)
    assert_names(error, "RESOURCE_EXHAUSTED", "max_request_bytes")


@pytest.mark.parametrize("limit", ["max_request_bytes", "max_reply_bytes"])
def test_a_job_that_does_not_fit_its_server_names_the_limit(ring_graph, start, zk_args, tmp_path, limit):
    job = jobs.Job(start, zk_args, ring_graph, tmp_path, *TRAINING, workers=1, servers=1, patience=600)
    job.start("ps 0", f"--{limit}=4K")
    job.start("worker 0").wait(status=1)
    assert limit in job["worker 0"].log()


def test_a_job_on_a_server_with_little_memory_learns_the_same(ring_graph, start, zk_args, tmp_path):
    alone = ["--data_dir", ring_graph, "--model_dir", tmp_path / "alone", "--threads=1", *TRAINING]
    harness.run("graph_trainer", *alone, "--accumulate_steps=3")
    job = jobs.Job(start, zk_args, ring_graph, tmp_path / "M", *TRAINING, "--sync", workers=3, servers=1)
    server = job.start("ps 0", "--max_memory_in_flight=64K", HTTP)
    for name in job.names[1:]:
        job.start(name)
    server.wait_for(lambda: refused(server, "max_memory_in_flight"), "a refusal")
    assert job.finish()["steps"] == 30
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", 2e-5)


def test_a_walk_may_be_both_paged_and_cut_short(star, serve, beside_embedded):
    graph = beside_embedded(serve("--max_work_seconds=0.001"), chunk_bytes="64K")
    for seed in range(5):
        assert len(graph.walk([star.hub], 60_000, seed, p=4, q=0.3)["nodes"]) == 60_001


def test_a_limit_that_was_lowered_in_a_restart_is_learnt(serve, beside_embedded):
    first = serve()
    graph = beside_embedded(first)
    first.stop()
    assert serve("--listen", first.address, "--max_request_bytes=4K").address
    assert len(graph.degrees(range(LEAVES))["degrees"]) == LEAVES


def test_a_lowered_limit_is_learnt_whatever_the_refusal_says(serve, beside_embedded, cleanup):
    upstream = cleanup.enter_context(traffic.channel_to(serve().address))
    refused = []

    def relay(method, request, context):
        if len(request) > 4096:
            refused.append(len(request))
            context.set_trailing_metadata([("pontis-max-request-bytes", "4096")])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "in other words")
        return upstream.unary_unary(method)(request, timeout=60)

    class Relay(grpc.GenericRpcHandler):
        def service(self, call):
            return grpc.unary_unary_rpc_method_handler(functools.partial(relay, call.method))

    server = grpc.server(cleanup.enter_context(ThreadPoolExecutor(2)), [Relay()])
    server.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    cleanup.callback(lambda: server.stop(0).wait())
    assert len(beside_embedded(server).degrees(range(LEAVES))["degrees"]) == LEAVES and len(refused) == 1
