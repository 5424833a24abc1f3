"""Changing the servers under running clients: new builds, other shard counts, drains and lost entries."""

import json
import signal
import threading
import time

import grpc
import pytest

import capi
import harness
import jobs
import traffic
import znodes
from traffic import Traffic, connect

OLD_NODES, NEW_NODES = 300, 400
FOREVER = 5 * harness.TIME_LIMIT  # seconds: a process that waited this long would fail its test
NEIGHBORS_OF_0 = b"\x42\x08" + bytes(8) + b"\xca\x01\x02\x08\x05"  # keys: [0], groups: [{fanout: 5}]


def manifest(graph):
    return json.loads((graph / "manifest.json").read_text())


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return traffic.random_graph(tmp_path_factory.mktemp("old"), OLD_NODES)


@pytest.fixture(scope="module")
def new(old, tmp_path_factory):
    return traffic.random_graph(tmp_path_factory.mktemp("new"), NEW_NODES)


@pytest.fixture
def serve(zk_args, start_server):
    def serve(graph, shard_num, shards=None, *args):
        servers = [
            start_server(graph, shard, shard_num, *zk_args, *args) for shard in shards or range(shard_num)
        ]
        assert all(server.address for server in servers)
        return servers

    return serve


@pytest.fixture
def embedded(old):
    with capi.Graph(data_dir=old) as graph:
        yield graph


@pytest.fixture
def place(zk_args):
    return zk_args[1], zk_args[3]


def nodes_for_a_new_client(zk_args):
    with connect(zk_args) as graph:
        return graph.count(capi.NODES)


def served(servers):
    return [traffic.queries_served(server.address) for server in servers]


def test_a_new_build_is_rolled_out_beside_the_old(old, new, serve, zk_args, embedded):
    old_servers = serve(old, 2)
    with connect(zk_args, connect_timeout=2) as early:
        with Traffic(early, embedded, 2) as load:
            new_servers = serve(new, 2, [0])
            assert nodes_for_a_new_client(zk_args) == OLD_NODES
            new_servers += serve(new, 2, [1])
            assert nodes_for_a_new_client(zk_args) == NEW_NODES
            load.run_for(100, seconds=0.5)
        assert served(new_servers) == [0, 0]

        with capi.Graph(data_dir=new) as truth, connect(zk_args) as late, Traffic(late, truth, 1) as load:
            for server in old_servers:
                server.stop()
            load.run_for(50)
        with pytest.raises(capi.Error, match=r"EUNAVAILABLE: .*is no longer served") as gone:
            early.degrees(range(OLD_NODES))
        assert manifest(new)["fingerprint"] in str(gone.value)


def test_the_newest_build_is_the_one_built_last(old, new, serve, zk_args):
    serve(new, 2)
    serve(old, 1)
    assert nodes_for_a_new_client(zk_args) == NEW_NODES
    with connect(zk_args, fingerprint=manifest(old)["fingerprint"]) as pinned:
        assert pinned.count(capi.NODES) == OLD_NODES


def assert_no_way_back(zk_args, old, new, shard):
    """`shard` is such as "shard 1 of 2"."""
    with pytest.raises(capi.Error, match=f"gave up after .*{shard} has no server.*to go back") as failure:
        connect(zk_args, connect_timeout=0.5)
    status = harness.run("graph_query", *zk_args, "status", status=1).stderr
    assert f"{shard} of build {manifest(new)['fingerprint']}" in status
    chosen = manifest(old)["fingerprint"]
    assert chosen in status and chosen in str(failure.value)
    assert harness.query(zk_args, "--fingerprint", chosen, "info")[0]["nodes"] == OLD_NODES
    assert harness.query(zk_args, "--fingerprint", chosen, "status")


@pytest.mark.parametrize("blow", ["kill", "stop"])
def test_losing_a_shard_does_not_undo_a_roll_out(old, new, serve, zk_args, blow):
    serve(old, 1)
    servers = serve(new, 2)
    with connect(zk_args, connect_timeout=0.5) as client:
        getattr(servers[1], blow)()
        with pytest.raises(capi.Error, match="shard 1 of 2 has no server") as failure:
            client.degrees(range(NEW_NODES))
        assert "open the graph again" not in str(failure.value)
    serve(old, 1)  # nor does the restart of an old server
    assert_no_way_back(zk_args, old, new, "shard 1 of 2")
    serve(new, 2, [1])
    assert nodes_for_a_new_client(zk_args) == NEW_NODES and harness.query(zk_args, "status")


def test_a_roll_out_outlives_all_its_servers_and_zookeepers_data(old, new, serve, zookeeper, zk_args, place):
    [earlier], [only] = serve(old, 1), serve(new, 1)
    zookeeper.stop()
    zookeeper.start(forget=True)
    for server in (earlier, only):
        server.wait_for(lambda s=server: "is back" in s.log(), "its registration")
    only.kill()
    for node, entry in znodes.entries(*place).items():
        if entry["address"] == only.address:
            znodes.delete(zk_args[1], node)  # as its session's end would
    assert_no_way_back(zk_args, old, new, "shard 0 of 1")
    earlier.stop()
    serve(old, 1)
    assert nodes_for_a_new_client(zk_args) == OLD_NODES and harness.query(zk_args, "status")


def test_stopping_the_new_servers_goes_back(old, new, serve, zk_args):
    serve(old, 1)
    servers = serve(new, 2, [0, 1, 0, 1])
    for server in servers:
        server.process.terminate()
    for server in servers:
        server.wait()
    assert nodes_for_a_new_client(zk_args) == OLD_NODES and harness.query(zk_args, "status")
    serve(new, 2, [0])  # a second try is a roll-out like the first
    assert nodes_for_a_new_client(zk_args) == OLD_NODES


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 2)])
def test_a_new_shard_count_is_rolled_out_beside_the_old(old, serve, zk_args, embedded, before, after):
    def a_new_client_uses(servers):
        counts = served(servers)
        with connect(zk_args) as graph:
            assert capi.same_bytes(graph.degrees(range(OLD_NODES)), embedded.degrees(range(OLD_NODES)))
        return all(now > count for now, count in zip(served(servers), counts, strict=True))

    old_servers = serve(old, before)
    with connect(zk_args, connect_timeout=2) as early:
        new_servers = serve(old, after, range(1, after))
        assert a_new_client_uses(old_servers)
        new_servers += serve(old, after, [0])
        with Traffic(early, embedded, 2) as load:
            load.run_for(100, seconds=0.5)
        assert not any(served(new_servers))
        assert a_new_client_uses(new_servers)

        for server in old_servers:
            server.stop()
        with pytest.raises(capi.Error, match=r"EUNAVAILABLE: .*is no longer served") as gone:
            early.degrees(range(OLD_NODES))
        assert manifest(old)["fingerprint"] in str(gone.value)


@pytest.fixture
def open_call(cleanup):
    """open_call(address) gives a call that stays open until its event is set, and the reply that is due."""

    def open_call(address):
        channel, go_on = cleanup.enter_context(traffic.channel_to(address)), threading.Event()
        cleanup.callback(go_on.set)

        def request():
            go_on.wait()
            yield NEIGHBORS_OF_0

        method = "/pontis.Graph/Neighbors"
        channel.unary_unary(method)(NEIGHBORS_OF_0, timeout=60)
        call = channel.stream_unary(method).future(request(), timeout=60)
        # It follows on the same connection, so once it is answered the server has seen the open one.
        return call, go_on, channel.unary_unary(method)(NEIGHBORS_OF_0, timeout=60)

    return open_call


@pytest.fixture
def patient_zookeeper(tmp_path, cleanup):
    """No session expires: an entry that goes was removed, and a process that ends did not wait for that."""
    server = harness.ZooKeeper(tmp_path, f"minSessionTimeout={FOREVER}000\nmaxSessionTimeout={FOREVER}000\n")
    cleanup.callback(server.stop)
    server.start()
    return server


def test_sigterm_deregisters_at_once_and_finishes_open_calls(old, start_server, patient_zookeeper, open_call):
    zk_args = patient_zookeeper.new_args()
    server, place = start_server(old, 0, 1, *zk_args, "--drain_timeout", FOREVER), zk_args[1::2]
    call, go_on, reply = open_call(server.address)
    assert znodes.addresses(*place) == [server.address]
    server.process.terminate()
    harness.wait_until(lambda: not znodes.addresses(*place), "the entry to go")
    with pytest.raises(grpc.FutureTimeoutError):
        call.result(timeout=1)
    assert server.process.poll() is None
    go_on.set()
    assert call.result() == reply
    server.wait(0)
    assert "warning" not in server.log()


def test_a_call_that_never_ends_holds_a_drain_only_for_its_timeout(old, serve, open_call):
    [server] = serve(old, 1, [0], "--drain_timeout", 6)
    call, _, _ = open_call(server.address)
    began = time.monotonic()
    server.stop()
    assert time.monotonic() - began >= 6  # longer than the default; a slow machine only adds to it
    # Had the server waited for the call, that would have ended at its own deadline.
    assert call.exception().code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def test_a_rolling_restart_costs_a_client_not_even_a_warning(ring_graph, serve, zk_args, start):
    def wait_for_use(server):
        client.wait_for(lambda: traffic.queries_served(server.address) > 20, f"calls to {server.address}")

    servers = serve(ring_graph, 2, [0, 1, 0, 1])
    client = start("graph_bench", "load", *zk_args, "--batches", 10**9)
    for server in servers:
        wait_for_use(server)
    for number, server in enumerate(servers):
        server.stop()
        assert "warning" not in server.log()
        [successor] = serve(ring_graph, 2, [number % 2])
        wait_for_use(successor)
    assert "warning" not in client.log()
    successor.kill()
    client.wait_for(lambda: "warning" in client.log(), "the warning that a crash does deserve")
    client.kill()


@pytest.mark.parametrize("program", ["graph_server", "graph_ps"])
def test_sigterm_ends_the_wait_for_zookeeper(old, start, tmp_path, program):
    own = {
        "graph_server": ["--data_dir", old, "--connect_timeout", FOREVER],
        "graph_ps": ["--model_dir", tmp_path, "--ps_num", 1, "--task_index", 0, "--peer_timeout", FOREVER],
    }
    with harness.dead_address() as address:
        server = start(program, "--zk_addr", address, "--zk_path", "/graph", *own[program])
        server.wait_for(lambda: "waiting" in server.log(), "a word on what it waits for")
        server.stop()
    assert "error" not in server.log()


def test_sigterm_does_not_wait_for_a_frozen_zookeeper(old, start_server, patient_zookeeper):
    server = start_server(old, 0, 1, *patient_zookeeper.new_args())
    assert server.address
    received = [0]

    def is_idle():
        received.append(int(patient_zookeeper.statistic("Received") or 0))
        return received[-1] == received[-2] + 1

    # A call that is under way when ZooKeeper freezes does last until the connection times out.
    harness.wait_until(is_idle, "the server's last call to ZooKeeper", pause=0.5)
    patient_zookeeper.process.send_signal(signal.SIGSTOP)
    server.stop(status=0)


def test_a_deleted_entry_comes_back(old, serve, zk_args, place, embedded):
    [server] = serve(old, 1)
    with connect(zk_args) as graph, Traffic(graph, embedded, 1) as load:
        for _ in range(3):
            [node] = znodes.entries(*place)
            znodes.delete(zk_args[1], node)
            load.wait_until(lambda: znodes.addresses(*place) == [server.address], "the entry")
            load.run_for(10)
    assert nodes_for_a_new_client(zk_args) == OLD_NODES


@pytest.mark.plain
def test_a_job_survives_a_zookeeper_that_comes_back_empty(
    community, start, zookeeper, zk_args, place, tmp_path
):
    endless = ["--dim=8", "--fanouts=2,2", "--batch_size=2", "--num_epochs=99999", "--checkpoint_steps=25"]
    job = jobs.Job(start, zk_args, community, tmp_path / "M", *endless).launch()

    def make_progress():
        job.wait_for_step(jobs.saved_steps(job.model_dir) + 50)

    def wait_for_everyone():
        count = len(job.names) + 2  # the servers are in the slice map too
        job["worker 0"].wait_for(lambda: len(znodes.entries(*place)) == count, "every registration")

    wait_for_everyone()
    make_progress()
    members = job.run_file()["members"]
    zookeeper.stop()
    make_progress()
    zookeeper.start(forget=True)
    wait_for_everyone()
    make_progress()
    assert job.run_file()["members"] == members
    assert all(process.process.poll() is None for process in job.processes.values())

    # Only through the new ZooKeeper can the others find this one.
    job["ps 1"].kill()
    job.start("ps 1").wait_for(lambda: job.run_file()["members"] != members, "the chief to notice")
    make_progress()
    assert job.run_file()["status"] == "running"
    job["worker 0"].stop(status=1)


def test_a_crash_beside_an_incomplete_roll_out_is_no_retirement(ring_graph, zk_args, start_server):
    old, half = start_server(ring_graph, 0, 1, *zk_args), start_server(ring_graph, 0, 2, *zk_args)
    assert old.address and half.address
    with capi.Graph(zk_addr=zk_args[1], zk_path=zk_args[3], connect_timeout=1) as graph:
        old.stop()
        with pytest.raises(capi.Error, match="shard 0 of 1 has no server") as failure:
            graph.degrees([0])
    assert "no longer served" not in str(failure.value)
