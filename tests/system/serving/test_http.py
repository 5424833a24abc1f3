"""graph_predictor as its operator sees it: credentials, limits, draining, metrics and graph_cluster."""

import concurrent.futures
import contextlib
import http.client
import json
import os
import signal
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest

import harness
import monitoring
from certificates import Authority, as_args, as_env
from monitoring import HTTP, Metrics, await_metric
from serving import Predictor

BODY = b'{"ids": ["17"]}'
TOKEN = "9f2c-the.token_of~these+tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Client(contextlib.closing):
    """One connection."""

    def __init__(self, address, tls=None):
        kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
        super().__init__(kind(address, timeout=harness.TIME_LIMIT, **({"context": tls} if tls else {})))

    def __enter__(self):
        return self

    def send(self, path="/v1/embed", body=BODY, headers=None, method=None):
        self.thing.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        return self

    def reply(self):
        return read(self.thing.getresponse())

    def ask(self, *args, **named):
        return self.send(*args, **named).reply()


def read(response):
    response.text = response.read().decode()
    if response.status != 200 and response.text:
        assert response.headers["Content-Type"] == "application/json"
        (response.error,) = json.loads(response.text).values()
        assert json.loads(response.text) == {"error": response.error}
    return response


def ask(address, *args, tls=None, **named):
    with Client(address, tls) as client:
        return client.ask(*args, **named)


def reply_on(peer):
    response = http.client.HTTPResponse(peer)
    response.begin()
    return read(response)


def is_hung_up(peer):
    with contextlib.suppress(ConnectionResetError):
        return peer.recv(1) == b""
    return True


def trusting(authority, identity=None):
    context = ssl.create_default_context(cafile=authority.cert)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


@pytest.fixture(scope="module")
def trained(ring_graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    harness.trainer(ring_graph, folder, "--model=graphsage", "--num_epochs=1", "--threads=1")
    return folder


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    made = Authority(tmp_path_factory.mktemp("pontis"))
    made.member = made.issue("member")
    return made


@pytest.fixture(scope="module")
def applications(tmp_path_factory):
    made = Authority(tmp_path_factory.mktemp("applications"))
    made.member = made.issue("member")
    return made


@pytest.fixture
def serve(cleanup, ring_graph, trained):
    def started(*args, graph=ring_graph, **how):
        return cleanup.enter_context(Predictor(graph, trained, HTTP, *args, **how))

    return started


@pytest.fixture
def dial(cleanup):
    """A bare socket that has sent these bytes."""

    def dialled(address, sent=b""):
        host, port = address.split(":")
        peer = cleanup.enter_context(socket.create_connection((host, port), harness.TIME_LIMIT))
        peer.sendall(sent)
        return peer

    return dialled


def head(*headers):
    return "\r\n".join(["POST /v1/embed HTTP/1.1", "Host: pontis", *headers, "", ""]).encode()


@pytest.fixture
def stuck(serve, start_server, ring_graph, cleanup):
    """A predictor whose only thread waits with a request for a frozen graph server, until `thaw()`."""

    def started(*args):
        server = start_server(ring_graph)
        predictor = serve("--workers=1", *args, graph=["--servers", server.address])
        predictor.thaw = lambda: server.process.send_signal(signal.SIGCONT)
        predictor.send = lambda **named: cleanup.enter_context(Client(predictor.address)).send(**named)
        cleanup.callback(predictor.thaw)
        assert predictor.address
        server.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, server.process.pid, os.WSTOPPED | os.WNOWAIT)
        predictor.first = predictor.send()
        await_metric(predictor, "pontis_calls_open", 1)
        await_metric(predictor, "pontis_http_queue_length", 0)
        return predictor

    return started


def test_wrong_requests_get_json_on_a_connection_that_stays_open(serve):
    with Client(serve().address) as client:
        answer = client.ask()
        assert answer.status == 200 and answer.headers["Content-Type"] == "application/json"
        first_socket = client.thing.sock
        missing = client.ask("/v1/%22%3Cb%3E%ff%0a")
        assert missing.status == 404 and "<b>" in missing.error and "/v1/embed" in missing.error
        for path, body, allowed in [("/v1/embed", None, "POST"), ("/ready", BODY, "GET, HEAD")]:
            wrong = client.ask(path, body)
            assert (wrong.status, wrong.headers["Allow"]) == (405, allowed) and path in wrong.error
        assert client.ask(headers={"Content-Encoding": "gzip"}).status == 415
        assert client.ask(body=b"").status == 400
        assert client.ask("/ready", None, method="HEAD").status == 200
        form = {"Content-Type": "application/x-www-form-urlencoded"}  # what curl -d says
        assert client.ask("/v1/embed?x=1", headers=form).text == answer.text
        assert client.ask(body=iter([BODY[:4], BODY[4:]])).text == answer.text
        assert client.thing.sock is first_socket


def test_pipelined_requests_are_answered_in_order(serve, dial):
    bodies = [BODY, b"{", BODY]
    peer = dial(serve().address, b"".join(head(f"Content-Length: {len(b)}") + b for b in bodies))
    with peer.makefile("rb") as replies:
        for status in (200, 400, 200):
            assert replies.readline().split()[1] == b"%d" % status
            assert json.loads(replies.read(int(http.client.parse_headers(replies)["Content-Length"])))


def test_a_request_past_the_limit_gets_413_before_it_has_all_been_sent(serve, dial):
    predictor = serve("--max_request_bytes=100K")
    address, limit = predictor.address, 100 << 10
    assert ask(address, body=BODY.ljust(limit)).status == 200
    refusals = [
        ask(address, body=BODY.ljust(limit + 1)),
        ask(address, body=BODY.ljust(30 << 20)),  # this client reads nothing until it has sent it all
        ask(address, body=iter([b" " * 4096] * 4096)),
        reply_on(dial(address, head(f"Content-Length: {1 << 40}"))),
        reply_on(dial(address, head(f"Content-Length: {limit + 1}", "Expect: 100-continue"))),
        reply_on(dial(address, head("Transfer-Encoding: chunked") + b"fffff\r\n" + b" " * (limit + 1))),
    ]
    for refusal in refusals:
        assert refusal.status == 413 and "--max_request_bytes, which is 102,400 bytes" in refusal.error
    assert Metrics(predictor)("pontis_calls_refused_total", limit="max_request_bytes") == len(refusals)
    await_metric(predictor, "pontis_memory_in_flight_bytes", 0)


@pytest.mark.parametrize("source", ["file", "environment"])
def test_a_token_opens_all_but_the_probes(source, serve, tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    args, env = (
        (["--token_file", tmp_path / "token"], {}) if source == "file" else ([], {"PONTIS_TOKEN": TOKEN})
    )
    predictor = serve(*args, "--log_level=debug", env=env)
    address = predictor.address
    for wrong in [
        None,
        "Bearer",
        "Bearer ",
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN[:-1]}x",
        f"Bearer {TOKEN}x",
        TOKEN,
    ]:
        refusal = ask(address, headers=wrong and {"Authorization": wrong})
        assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert TOKEN[:-1] not in refusal.text
    assert ask(address, body=BODY.ljust(3 << 20)).status == 401
    assert ask(address, headers=BEARER).status == 200
    assert ask(address, headers={"authorization": f"bearer {TOKEN}"}).status == 200
    paths = ["/ready", "/readyz", "/healthz", "/metrics", "/other"]
    assert [ask(address, path, None).status for path in paths] == [200, 200, 200, 401, 401]
    assert "pontis_ready 1" in ask(address, "/metrics", None, BEARER).text
    assert Metrics(predictor)("pontis_http_calls_total", route="/v1/embed", code="401") == 8
    predictor.stop()
    assert TOKEN[:-1] not in predictor.log() + predictor.output()


def test_tls_and_client_certificates(serve, authority, applications):
    address = serve(*as_args(authority.mutual(authority.member))).address
    assert ask(address, tls=trusting(authority, authority.member)).status == 200
    assert ask(address, body=BODY.ljust(5 << 20), tls=trusting(authority, authority.member)).status == 413
    expired = authority.issue("expired", "-startdate", "20200101000000Z", "-enddate", "20200102000000Z")
    for identity, words in [
        (None, "no client certificate"),
        (applications.member, "authority"),
        (expired, "expired"),
    ]:
        with Client(address, trusting(authority, identity)) as client:
            for refusal in [client.ask(), client.ask(), client.ask("/metrics", None)]:
                assert refusal.status == 401 and words in refusal.error
            assert client.ask("/ready", None).status == 200
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        ask(address)


def test_applications_can_have_other_credentials_than_the_graph_servers(
    serve, start_server, ring_graph, authority, applications
):
    env = as_env(authority.mutual(authority.member))
    graph = ["--servers", start_server(ring_graph, env=env).address]
    own = [f"--listen_cert={applications.member.cert}", f"--listen_key={applications.member.key}"]
    started = [
        serve(graph=graph, env=env | {"PONTIS_TOKEN": TOKEN}),
        serve("--listen_tls=off", graph=graph, env=env | {"PONTIS_TOKEN": TOKEN}),
        serve("--listen_tls=server", graph=graph, env=env),
        serve(*own, graph=graph, env=env),
        serve(*own, graph=graph, env=env | {"PONTIS_LISTEN_CA": applications.cert.read_text()}),
    ]
    either, plain, for_all, own_name, own_authority = (one.address for one in started)
    for address, tls, headers, status in [
        (either, trusting(authority), BEARER, 200),
        (either, trusting(authority, authority.member), None, 200),
        (either, trusting(authority), None, 401),
        (plain, None, BEARER, 200),
        (plain, None, None, 401),
        (for_all, trusting(authority), None, 200),
        (own_name, trusting(applications, authority.member), None, 200),
        (own_name, trusting(applications), None, 401),
        (own_authority, trusting(applications, applications.member), None, 200),
        (own_authority, trusting(applications, authority.member), None, 401),
    ]:
        assert ask(address, tls=tls, headers=headers).status == status


def test_credentials_that_cannot_protect_it_are_refused(ring_graph, trained, authority, applications):
    cert, key = f"--listen_cert={authority.member.cert}", f"--listen_key={authority.member.key}"
    for args, env, words in [
        ([], {"PONTIS_TOKEN": ""}, "PONTIS_TOKEN must hold one line"),
        ([], {"PONTIS_TOKEN": f"{TOKEN}\n{TOKEN}"}, "PONTIS_TOKEN must hold one line"),
        ([f"--token_file={TOKEN}"], {}, "cannot open the file that token_file names"),
        ([f"--token={TOKEN}"], {}, 'unknown option "token"'),
        ([cert], {}, "listen_cert and listen_key go together"),
        ([cert, f"--listen_key={applications.member.key}"], {}, "listen_key does not match"),
        ([f"--listen_ca={authority.cert}"], {}, "needs listen_cert"),
        ([f"--tls_ca={authority.cert}"], {}, "--listen_tls off"),
        (["--listen_tls=server"], {}, "needs listen_cert"),
        (["--listen_tls=off", cert, key], {}, "takes no listen_cert"),
        (["--listen_tls=server", cert, key, f"--listen_ca={authority.cert}"], {}, "needs --listen_tls auto"),
    ]:
        model = ["--data_dir", ring_graph, "--model_dir", trained, "--listen=127.0.0.1:0"]
        done = harness.run("graph_predictor", *model, *args, env=env, status=None)
        assert done.returncode in (1, 2) and words in done.stderr and TOKEN not in done.stderr


@pytest.mark.parametrize(
    ("env", "words"), [({}, "anyone who can reach it is served"), ({"PONTIS_TOKEN": TOKEN}, "in the clear")]
)
def test_it_warns_of_what_it_leaves_open_beyond_loopback(env, words, serve):
    if reason := harness.why_no_namespace():
        pytest.skip(reason)
    everywhere = serve("--listen=0.0.0.0:0", env=env, within=harness.ON_LOOPBACK)
    local = serve(env=env)
    assert everywhere.address and words in everywhere.log()
    assert local.address and "listening on" not in local.log()


def test_while_it_loads_it_lives_and_is_not_ready(serve, start_server, ring_graph, cleanup):
    server = start_server(ring_graph)
    graph, address = ["--servers", server.address], f"127.0.0.1:{harness.free_port()}"
    server.process.send_signal(signal.SIGSTOP)
    predictor = serve("--listen", address, graph=graph)
    assert monitoring.fetch(predictor, "/ready").status == 503
    assert ask(address, "/healthz", None).status == 200
    for refusal in [ask(address), ask(address, "/ready", None)]:
        assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1") and "loading" in refusal.error
    server.process.send_signal(signal.SIGCONT)
    assert predictor.address == address
    assert ask(address).status == ask(address, "/ready", None).status == 200


@pytest.mark.parametrize(("limit", "value"), [("max_queue", 3), ("max_memory_in_flight", "35K")])
def test_overload_gets_429_at_once(limit, value, stuck):
    predictor = stuck(f"--{limit}={value}")
    body = BODY.ljust(10 << 10)
    waiting = [predictor.send(body=body) for _ in range(3)]
    await_metric(predictor, "pontis_http_queue_length", 3)
    with Client(predictor.address) as client:
        for _ in range(2):
            refusal = client.ask(body=body)
            assert (refusal.status, refusal.headers["Retry-After"]) == (429, "1")
            assert f"--{limit}" in refusal.error and not refusal.will_close
        assert client.ask("/ready", None).status == 200
        predictor.thaw()
        assert [one.reply().status for one in [predictor.first, *waiting]] == [200] * 4
        assert client.ask(body=body).status == 200
    assert Metrics(predictor)("pontis_calls_refused_total", limit=limit) == 2


def test_a_deadline_holds_while_every_thread_is_stuck(stuck):
    predictor = stuck("--request_timeout=0.5")
    sent = time.monotonic()
    queued, taken = predictor.send().reply(), predictor.first.reply()
    assert 0.5 <= time.monotonic() - sent < 5
    for refusal, words in [(queued, "waited in the queue"), (taken, "went unanswered")]:
        assert refusal.status == 503 and words in refusal.error and "--request_timeout" in refusal.error
    predictor.thaw()
    assert monitoring.await_idle(predictor)("pontis_calls_refused_total", limit="request_timeout") == 2
    other = b'{"ids": ["3", "4"]}'  # the late answer must not pass for this one's
    assert len(json.loads(predictor.first.ask(body=other).text)["embeddings"]) == 2


def test_slow_and_idle_clients_are_hung_up_on(serve, dial):
    predictor = serve("--request_timeout=0.5", "--idle_timeout=0.5")
    address = predictor.address
    idle = dial(address)
    dripping = [dial(address, head()[:-2] + b"X: "), dial(address, head("Content-Length: 1000000"))]
    assert ask(address).status == 200

    def drip():
        for peer in dripping:
            with contextlib.suppress(OSError):
                peer.send(b" ")
        return Metrics(predictor)("pontis_http_connections") == 0

    harness.wait_until(drip, "the connections to be closed", timeout=20, pause=0.05)
    assert all(map(is_hung_up, [idle, *dripping]))
    assert Metrics(predictor)("pontis_memory_in_flight_bytes") == 0


def test_idle_connections_make_room_for_a_new_one(serve, dial):
    predictor = serve("--max_connections=16", "--idle_timeout=1000")
    idle = [dial(predictor.address) for _ in range(16)]
    await_metric(predictor, "pontis_http_connections", 16)
    assert ask(predictor.address).status == 200
    assert is_hung_up(idle[0])
    idle[-1].sendall(head(f"Content-Length: {len(BODY)}") + BODY)
    assert reply_on(idle[-1]).status == 200


@pytest.mark.plain
def test_draining_under_load_loses_no_request(serve):
    predictor = serve("--drain_delay=1")
    address, is_unready = predictor.address, threading.Event()

    def call():
        """As a load balancer does, it opens no connection once it has seen the probe fail."""
        with Client(address) as client:
            answered = 0
            while True:
                reply = client.ask()
                assert reply.status == 200
                answered += 1
                if reply.will_close and is_unready.is_set():
                    return answered

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(call) for _ in range(8)]
        predictor.wait_for(lambda: Metrics(predictor)("pontis_http_calls_total") > 100, "some load")
        predictor.process.terminate()
        harness.wait_until(lambda: ask(address, "/ready", None).status == 503, "the probe to fail")
        is_unready.set()
        assert ask(address).status == 200 and "draining" in ask(address, "/ready", None).error
        assert sum(caller.result() for caller in callers) > 100
    predictor.wait()


def has_stopped_listening(predictor):
    try:
        ask(predictor.address, "/healthz", None)
    except ConnectionError as failure:
        return isinstance(failure, ConnectionRefusedError)
    return False


def test_draining_finishes_what_is_under_way(stuck, dial):
    predictor = stuck("--drain_timeout=100")
    queued = predictor.send()
    half_sent = dial(predictor.address, head(f"Content-Length: {len(BODY)}") + BODY[:5])
    idle = dial(predictor.address)
    await_metric(predictor, "pontis_http_connections", 4)
    predictor.process.terminate()
    predictor.wait_for(lambda: has_stopped_listening(predictor), "the port to close")
    assert is_hung_up(idle)
    half_sent.sendall(BODY[5:])
    predictor.thaw()
    for reply in [predictor.first.reply(), queued.reply(), reply_on(half_sent)]:
        assert reply.status == 200 and reply.will_close
    predictor.wait()


def test_requests_that_outlast_the_drain_timeout_get_503(stuck):
    predictor = stuck("--drain_timeout=0.2")
    queued = predictor.send()
    await_metric(predictor, "pontis_http_queue_length", 1)
    predictor.process.terminate()
    for refusal in [predictor.first.reply(), queued.reply()]:
        assert refusal.status == 503 and "--drain_timeout" in refusal.error
    predictor.thaw()
    predictor.wait()


def test_metrics_count_by_route_and_status(serve):
    predictor = serve()
    with Client(predictor.address) as client:
        sent = sum(len(client.ask(body=body).text) for body in [BODY, BODY, b"{"])
        client.ask("/other"), client.ask("/ready", None)
        page = client.ask("/metrics", None)
        metrics = monitoring.await_idle(predictor)
    assert page.headers["Content-Type"].startswith("text/plain")
    assert {
        (labels["route"], labels["code"]): count
        for labels, count in metrics.series("pontis_http_calls_total")
        if count
    } == {
        ("/v1/embed", "200"): 2,
        ("/v1/embed", "400"): 1,
        ("unknown", "404"): 1,
    }
    assert metrics("pontis_http_call_duration_seconds_bucket", route="/v1/embed", le="+Inf") == 3
    assert metrics("pontis_http_received_bytes_total", route="/v1/embed") == 2 * len(BODY) + 1
    assert metrics("pontis_http_sent_bytes_total", route="/v1/embed") == sent
    assert metrics("pontis_http_connections") == metrics("pontis_ready") == 1
    assert metrics("pontis_memory_in_flight_bytes") == 0 < metrics("process_resident_memory_bytes")
    harness.run(monitoring.tool("promtool"), "check", "metrics", input=page.text)


def test_graph_cluster_starts_predictors_and_restarts_them_at_their_address(start, ring_graph, trained):
    shape = ["--shards=2", "--predictors=2", "--json"]
    cluster = start("graph_cluster", "--data_dir", ring_graph, *shape, "--", "--model_dir", trained)
    first, second = json.loads(cluster.first_line())["predictors"]
    answer = ask(first["address"])
    assert answer.status == 200 and ask(second["address"]).text == answer.text
    os.kill(first["pid"], signal.SIGKILL)
    cluster.wait_for(
        lambda: Path(first["log"]).read_text().count(f"serving {first['address']}\n") == 2, "a restart"
    )
    assert ask(first["address"]).text == answer.text
    cluster.stop()
    assert "predictor-0 was ended by signal 9" in cluster.log()
    assert not Path(f"/proc/{second['pid']}").exists()


@pytest.mark.plain
def test_graph_clusters_predictors_take_the_ports_from_the_given_one(start, ring_graph, trained):
    def two_free_ports():
        port = harness.free_port()
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port + 1)):
            return port

    port = harness.wait_until(two_free_ports, "two free ports")
    options = ["--model_dir", trained, "--listen", f"127.0.0.1:{port}"]
    cluster = start("graph_cluster", "--data_dir", ring_graph, "--predictors=2", "--", *options)
    cluster.wait_for(lambda: cluster.output().count("\n") == 3, "three lines")
    assert cluster.output().splitlines()[1:] == [f"serving 127.0.0.1:{port + i}" for i in range(2)]
    assert ask(f"127.0.0.1:{port + 1}").status == 200


@pytest.mark.parametrize(
    ("args", "words"), [([], "--model_dir"), (["--ps=1", "--", "--model_dir=M"], "no --ps")]
)
def test_graph_cluster_refuses_predictors_without_a_model_or_with_a_job(args, words, ring_graph):
    assert (
        words
        in harness.run("graph_cluster", "--data_dir", ring_graph, "--predictors=1", *args, status=2).stderr
    )
