"""What an operator can see of the servers: health, metrics, and quiet logs."""

import json
import os
import re
import signal
import socket
import time
from pathlib import Path

import grpc
import numpy as np
import pytest

import capi
import harness
import jobs
import monitoring
from certificates import Authority, as_args
from monitoring import HTTP, NOT_SERVING, SERVING, Metrics, ask, check_health, dial, fetch, watch_health
from wire import HOP, KEYS, field

TRAINING = ["--model=graphsage", "--dim=8", "--batch_size=10"]


def page(server, path):
    response = fetch(server, path)
    return response.status, response.text.strip()


def first_hop_seed(seed):
    """What libpontis sends for a caller's seed: pt_subkey(seed, 0) of sampler/random.h."""

    def mix(x):
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
            x = (x ^ x >> shift) * factor % 2**64
        return x

    return mix(mix((seed + 0x9E3779B97F4A7C15) % 2**64) ^ 0xD1342543DE82EF95)


def assert_promtool_passes(server):
    done = harness.run(monitoring.tool("promtool"), "check", "metrics", input=Metrics(server).text)
    assert done.stdout + done.stderr == ""


@pytest.fixture
def server(ring_graph, start_server):
    started = start_server(ring_graph, 0, 1, HTTP)
    assert started.address
    return started


@pytest.fixture
def job(ring_graph, zk_args, start, tmp_path):
    """One that would run for ever. Nothing of it is started."""
    return jobs.Job(start, zk_args, ring_graph, tmp_path / "M", *TRAINING, "--num_epochs=9999999", workers=1)


def test_health_is_known_for_the_server_and_for_its_service(server):
    with dial(server) as channel:
        assert check_health(channel) == check_health(channel, "pontis.Graph") == SERVING
        with pytest.raises(grpc.RpcError) as refused:
            check_health(channel, "pontis.ps.Variables")
        assert refused.value.code().name == "NOT_FOUND"
        assert next(watch_health(channel, "nothing")) == monitoring.SERVICE_UNKNOWN
        unsound = monitoring.refusal(channel, "Check", b"\xff\xff", "grpc.health.v1.Health")
        assert unsound.code().name == "INVALID_ARGUMENT"


def test_watchers_hear_of_a_stop_and_do_not_delay_it(ring_graph, start_server):
    server = start_server(ring_graph, 0, 1, "--drain_timeout=600")
    with dial(server) as channel:
        left, *watches = (watch_health(channel, service) for service in ("", "", "pontis.Graph"))
        assert [next(watch) for watch in (left, *watches)] == [SERVING] * 3
        left.cancel()
        server.stop()
        assert [next(watch) for watch in watches] == [NOT_SERVING] * 2


def test_a_starting_server_is_alive_but_not_ready(ring_graph, zookeeper, zk_args, start_server):
    """A frozen ZooKeeper holds it up."""
    address = f"127.0.0.1:{harness.free_port()}"
    zookeeper.process.send_signal(signal.SIGSTOP)
    server = start_server(ring_graph, 0, 1, *zk_args, HTTP, "--listen", address, "--connect_timeout=600")
    assert page(server, "/healthz")[0] == 200 and page(server, "/readyz") == (503, "loading")
    assert Metrics(server)("pontis_ready") == 0
    assert [row["state"] for row in harness.query(["--servers", address], "status", status=1)] == ["loading"]
    with grpc.insecure_channel(address, monitoring.CHANNEL) as channel:
        watch = watch_health(channel)
        assert next(watch) == check_health(channel) == NOT_SERVING
        zookeeper.process.send_signal(signal.SIGCONT)
        assert next(watch) == SERVING and server.address == address
    assert page(server, "/readyz")[0] == 200 and Metrics(server)("pontis_ready") == 1


def test_a_parameter_server_is_ready_once_it_holds_a_run(job):
    server = job.start("ps 0", HTTP)
    with dial(server) as channel:
        watch = watch_health(channel, "pontis.ps.Variables")
        assert next(watch) == check_health(channel) == NOT_SERVING
        assert (page(server, "/healthz")[0], page(server, "/readyz")[0]) == (200, 503)
        job.start("ps 1")
        job.start("worker 0")
        assert next(watch) == SERVING and page(server, "/readyz")[0] == 200
        server.wait_for(lambda: Metrics(server)("pontis_calls_total", method="Push", code="OK"), "a push")
        metrics = Metrics(server)
        assert metrics("pontis_ready") == metrics("pontis_zookeeper_connected") == 1
        assert metrics("pontis_sent_bytes_total", method="Pull") > 0
        server.stop()
        assert next(watch) == NOT_SERVING


def test_metrics_count_what_was_sent(server):
    beyond = HOP + field(KEYS, [60])
    began = time.monotonic()
    with dial(server) as channel:
        replies = [ask(channel, "Neighbors", HOP) for _ in range(7)]
        ask(channel, "NodeIds", field(KEYS, [0]))
        for method, request in [("Neighbors", beyond)] * 3 + [("Nothing", b""), ('Nor"this', b"")]:
            monitoring.refusal(channel, method, request)
    metrics = monitoring.await_idle(server)
    elapsed = time.monotonic() - began

    calls = {(at["method"], at["code"]): count for at, count in metrics.series("pontis_calls_total") if count}
    assert calls == {
        ("Neighbors", "OK"): 7,
        ("Neighbors", "OUT_OF_RANGE"): 3,
        ("NodeIds", "OK"): 1,
        ("unknown", "UNIMPLEMENTED"): 2,
    }
    assert metrics("pontis_received_bytes_total", method="Neighbors") == 7 * len(HOP) + 3 * len(beyond)
    assert metrics("pontis_sent_bytes_total", method="Neighbors") == sum(map(len, replies))
    for name in ("pontis_memory_in_flight_bytes", "pontis_calls_refused_total", "pontis_calls_dropped_total"):
        assert metrics(name) == 0, name

    count, seconds = (
        metrics(f"pontis_call_duration_seconds_{x}", method="Neighbors") for x in ("count", "sum")
    )
    buckets = metrics.series("pontis_call_duration_seconds_bucket", method="Neighbors")
    bounds, counts = [float(labels["le"]) for labels, _ in buckets], [count for _, count in buckets]
    assert count == counts[-1] == 10 and 0 < seconds < elapsed
    assert bounds == sorted(bounds) and counts == sorted(counts) and bounds[-1] == np.inf
    in_each = np.diff([0, *counts])
    assert in_each @ [0, *bounds[:-1]] <= seconds <= in_each @ np.minimum(bounds, elapsed)


@pytest.mark.plain
def test_metrics_describe_the_process_and_its_graph(ring_graph, start_server):
    began = time.time()
    server = start_server(ring_graph, 1, 2, HTTP)
    assert server.address
    metrics = Metrics(server)
    place = {"fingerprint": harness.fingerprint(ring_graph), "shard_idx": "1", "shard_num": "2"}
    assert metrics.series("pontis_graph_info") == [(place, 1)]
    files = [path for p in (1, 3) for path in ring_graph.glob(f"part-{p:05}*")]
    assert metrics("pontis_graph_bytes") == pytest.approx(sum(f.stat().st_size for f in files), rel=0.2)
    pages = Path(f"/proc/{server.process.pid}/statm").read_text().split()
    address_space, resident = (int(count) * os.sysconf("SC_PAGESIZE") for count in pages[:2])
    assert metrics("process_resident_memory_bytes") == pytest.approx(resident, rel=0.2)
    assert began - 2 < metrics("process_start_time_seconds") < time.time() + 2
    assert 0 < metrics("process_cpu_seconds_total") < (time.time() - began) * os.cpu_count()
    if harness.sanitized():
        assert "jemalloc" not in metrics.text
    else:
        allocated, active, mapped = (
            metrics(f"jemalloc_{x}_bytes") for x in ("allocated", "active", "mapped")
        )
        assert 0 < allocated <= active <= min(metrics("jemalloc_resident_bytes"), mapped)
        assert 0 < metrics("jemalloc_retained_bytes") <= address_space - mapped
        thrifty = start_server(ring_graph, 1, 2, HTTP, env={"MALLOC_CONF": "retain:false"})
        assert thrifty.address and Metrics(thrifty)("jemalloc_retained_bytes") == 0


def test_metrics_follow_zookeeper(ring_graph, zookeeper, zk_args, start_server):
    server = start_server(ring_graph, 0, 1, *zk_args, HTTP)
    assert server.address and Metrics(server)("pontis_zookeeper_connected") == 1
    zookeeper.process.send_signal(signal.SIGSTOP)
    monitoring.await_metric(server, "pontis_zookeeper_connected", 0)
    assert page(server, "/readyz")[0] == 200
    zookeeper.process.send_signal(signal.SIGCONT)
    monitoring.await_metric(server, "pontis_zookeeper_connected", 1)


def test_the_pages_are_plain_http(server):
    assert fetch(server, "/metrics").getheader("Content-Type").startswith("text/plain; version=0.0.4")
    assert [fetch(server, path).status for path in ("/healthz", "/readyz?x=1", "/nothing")] == [200, 200, 404]
    assert [fetch(server, "/healthz", method).status for method in ("HEAD", "POST")] == [200, 405]


def test_a_silent_visitor_holds_up_neither_the_pages_nor_the_exit(server):
    port = int(re.search(r"monitoring at http://127.0.0.1:(\d+)", server.log())[1])
    with socket.create_connection(("127.0.0.1", port)) as visitor:
        visitor.sendall(b"GET /metr")
        assert fetch(server, "/healthz").status == 200
        server.stop()


def test_pages_are_off_unless_asked_for_and_a_taken_port_is_an_error(ring_graph, server, start_server):
    plain = start_server(ring_graph)
    assert plain.address and "monitoring at" not in plain.log()
    taken = re.search(r"monitoring at http://(\S+)", server.log())[1]
    refused = harness.run("graph_server", "--data_dir", ring_graph, "--http_listen", taken, status=1)
    assert taken in refused.stderr and not refused.stdout


def test_promtool_passes_a_graph_servers_metrics(server):
    assert_promtool_passes(server)
    with dial(server) as channel:
        ask(channel, "Neighbors", HOP)
        monitoring.refusal(channel, "Nothing", b"")
    assert monitoring.await_idle(server)("pontis_calls_total") == 2
    assert_promtool_passes(server)


def test_promtool_passes_a_parameter_servers_metrics(job):
    server = job.start("ps 0", HTTP)
    assert_promtool_passes(server)
    job.start("ps 1")
    job.start("worker 0")
    server.wait_for(lambda: Metrics(server)("pontis_calls_total", method="Push"), "a push")
    assert_promtool_passes(server)


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "mutual TLS"])
def test_grpcurl_samples_with_our_proto(ring_graph, start_server, tmp_path, tls):
    grpcurl, security, settings = monitoring.tool("grpcurl"), ["-plaintext"], {}
    if tls:
        authority = Authority(tmp_path)
        client = authority.issue("client")
        security = ["-cacert", authority.cert, "-cert", client.cert, "-key", client.key]
        settings = authority.mutual(authority.issue("server"))
    server = start_server(ring_graph, 0, 1, *as_args(settings))

    def call(proto, method, request):
        source = ["-import-path", harness.ROOT, "-proto", proto]
        done = harness.run(grpcurl, *security, *source, "-d", json.dumps(request), server.address, method)
        return json.loads(done.stdout)

    request = {"keys": list(range(60)), "seed": str(first_hop_seed(7)), "groups": [{"fanout": 1}]}
    reply = call("graph_engine/server/pontis.proto", "pontis.Graph/Neighbors", request)
    with capi.Graph(data_dir=ring_graph) as graph:
        assert list(map(int, reply["nodes"])) == graph.sample_neighbors(range(60), 1, 7)["nodes"].tolist()
    assert call("common/net/rpc/health.proto", "grpc.health.v1.Health/Check", {}) == {"status": "SERVING"}


def complaints(log):
    """Our warnings and errors, and any line of a library's."""
    return [line for line in log.splitlines() if re.search(r"\b(warning|error):|^[EWI]\d{4} |ZOO_", line)]


def test_healthy_servers_and_clients_log_no_warning(ring_graph, zk_args, start_server):
    servers = [start_server(ring_graph, shard, 2, *zk_args, HTTP) for shard in (0, 0, 1, 1)]
    assert all(server.address and fetch(server, "/metrics").status == 200 for server in servers)
    logs = [harness.run("graph_query", *zk_args, *command).stderr for command in (["status"], ["info"])]
    logs.append(harness.run("graph_bench", "load", *zk_args, "--threads=1", "--batches=200").stderr)
    for server in servers:
        server.stop()
        assert re.search(r"served [1-9]\d* queries", server.log())
    assert complaints("".join(logs + [server.log() for server in servers])) == []


def test_a_healthy_job_logs_no_warning(ring_graph, tmp_path):
    shape = ["--shards=2", "--replicas=2", "--ps=2", "--workers=2", "--evaluator", "--threads=1"]
    own = ["--data_dir", ring_graph, *shape, "--log_dir", tmp_path / "logs"]
    done = harness.run(
        "graph_cluster", *own, "--", *TRAINING, "--num_epochs=20", "--model_dir", tmp_path / "M"
    )
    logs = [path.read_text() for path in (tmp_path / "logs").iterdir() if path.stem != "zookeeper"]
    assert len(logs) == 9 and all(logs)
    assert complaints("".join([done.stderr, *logs])) == []
