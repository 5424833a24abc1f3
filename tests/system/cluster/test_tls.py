"""TLS and mutual TLS: who is let in, who is refused and why, and that no key reaches a log."""

import functools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

import capi
import harness
import monitoring
from certificates import Authority, Identity, as_args, as_env, openssl
from traffic import sample
from wire import HOP

DEBUG = "--log_level=debug"
SEED = 5


@pytest.fixture(scope="module")
def expected(ring_graph):
    with capi.Graph(data_dir=ring_graph) as graph:
        return sample(graph, SEED)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    ours, theirs = (Authority(tmp_path_factory.mktemp(name)) for name in ("ours", "theirs"))
    return SimpleNamespace(
        ours=ours,
        theirs=theirs,
        server=ours.issue("server"),
        client=ours.issue("client"),
        named=ours.issue("named", hosts="DNS:graph.test"),
        old=ours.issue("old", "-startdate", "20200101000000Z", "-enddate", "20200201000000Z"),
        stranger=theirs.issue("stranger"),
    )


@pytest.fixture
def serve(ring_graph, start_server):
    return lambda settings, *args: start_server(ring_graph, 0, 1, *as_args(settings), *args)


def assert_secret(identity, *logs):
    lines = identity.secret_lines()
    assert lines and all(logs)
    # In part too, as when a message is cut short.
    pieces = [line[at : at + 16] for line in lines for at in range(0, 64, 16)]
    assert not [log for log in logs if any(piece in log for piece in pieces)]


@pytest.mark.parametrize("mutual", [False, True], ids=["tls", "mutual"])
def test_clients_get_the_embedded_answers(ring_graph, zk_args, start_server, pki, expected, mutual):
    theirs = pki.ours.mutual(pki.server) if mutual else pki.server.settings
    own = pki.ours.mutual(pki.client) if mutual else {"tls_ca": pki.ours.cert}
    servers = [start_server(ring_graph, shard, 2, *zk_args, *as_args(theirs)) for shard in range(2)]
    with capi.Graph(zk_addr=zk_args[1], zk_path=zk_args[3], **own) as graph:
        assert capi.same_bytes(sample(graph, SEED), expected)
    command = ["neighbors", *range(60)]
    assert harness.query([*zk_args, *as_args(own)], *command) == harness.query(ring_graph, *command)
    assert [row["state"] for row in harness.query([*zk_args, *as_args(own)], "status")] == ["serving"] * 2
    with monitoring.dial(servers[0], pki.ours.credentials(pki.client if mutual else None)) as channel:
        assert monitoring.check_health(channel) == monitoring.SERVING
    assert not any("warning" in server.log() for server in servers)


def test_hosts_serve_each_other_and_nobody_else(ring_graph, zk_args, pki, expected):
    place = {"zk_addr": zk_args[1], "zk_path": zk_args[3]}

    def host(shard):
        hosting = {"host_shard": True, "data_dir": ring_graph, "shard_idx": shard, "shard_num": 2}
        return capi.Graph(**place, **hosting, threads=1, **pki.ours.mutual(pki.server))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(host, range(2))
    with first, second, capi.Graph(**place, **pki.ours.mutual(pki.client)) as client:
        assert all(capi.same_bytes(sample(graph, SEED), expected) for graph in (first, second, client))
        for lacking in ({}, {"tls_ca": pki.ours.cert}):
            with pytest.raises(capi.Error, match=r"tls_c"):
                capi.Graph(**place, **lacking, connect_timeout=0.5)


def test_a_whole_job_takes_its_keys_from_the_environment(ring_graph, pki, tmp_path):
    texts = {name: path.read_text() for name, path in pki.ours.mutual(pki.server).items()}
    model, logs = tmp_path / "model", tmp_path / "logs"
    shape = ["--shards=2", "--ps=2", "--workers=2", "--evaluator", "--threads=1", "--log_dir", logs, DEBUG]
    training = ["--model=graphsage", "--dim=8", "--num_epochs=5", "--model_dir", model, DEBUG]
    done = harness.run("graph_cluster", "--data_dir", ring_graph, *shape, "--", *training, env=as_env(texts))
    assert json.loads((model / "result.json").read_text())["steps"] == 5
    files = [path for path in [*logs.iterdir(), *model.rglob("*")] if path.is_file() and path.stat().st_size]
    assert_secret(pki.server, done.stdout, done.stderr, *(path.read_text("latin-1") for path in files))


def test_a_clusters_servers_demand_what_its_environment_says(ring_graph, start, pki):
    env = as_env(pki.ours.mutual(pki.server))
    place = start("graph_cluster", "--data_dir", ring_graph, env=env).first_line().split()
    assert harness.query([*place, *as_args(pki.ours.mutual(pki.client))], "info")[0]["nodes"] == 60
    harness.run("graph_query", *place, "--tls_ca", pki.ours.cert, "--connect_timeout=0.5", "info", status=1)


@pytest.mark.parametrize("program", ["graph_server", "graph_ps"])
def test_only_the_authoritys_own_clients_are_let_in(serve, start, zk_args, pki, tmp_path, program):
    settings = pki.ours.mutual(pki.server)
    if program == "graph_server":
        server = serve(settings)
    else:
        server = monitoring.start_idle_ps(start, zk_args, tmp_path, *as_args(settings))
    for credentials in (None, *map(pki.ours.credentials, (None, pki.stranger, pki.old))):
        with monitoring.dial(server, credentials) as channel, pytest.raises(grpc.RpcError) as refused:
            monitoring.check_health(channel)
        assert refused.value.code().name == "UNAVAILABLE"
    with monitoring.dial(server, pki.ours.credentials(pki.client)) as channel:
        assert monitoring.check_health(channel) in (monitoring.SERVING, monitoring.NOT_SERVING)


@pytest.mark.parametrize(
    ("server", "client", "advice"),
    [
        (lambda p: p.server.settings, lambda p: {}, "tls_ca"),
        (lambda p: {}, lambda p: {"tls_ca": p.ours.cert}, "TLS"),
        (lambda p: p.ours.mutual(p.server), lambda p: {"tls_ca": p.ours.cert}, "tls_cert"),
        (lambda p: p.ours.mutual(p.server), lambda p: p.ours.mutual(p.stranger), "tls_cert"),
        (lambda p: p.stranger.settings, lambda p: {"tls_ca": p.ours.cert}, "tls_ca"),
        (lambda p: p.named.settings, lambda p: {"tls_ca": p.ours.cert}, "tls_server_name"),
        (
            lambda p: p.named.settings,
            lambda p: {"tls_ca": p.ours.cert, "tls_server_name": "other.test"},
            "tls_server_name",
        ),
    ],
    ids=[
        "plain client",
        "plain server",
        "no certificate",
        "another authority's certificate",
        "untrusted server",
        "address not in the certificate",
        "wrong server name",
    ],
)
def test_a_refused_client_is_told_what_to_look_at(serve, pki, server, client, advice):
    running = serve(server(pki))
    graph = ["--servers", running.address, "--connect_timeout=1", *as_args(client(pki))]
    refused = harness.run("graph_query", *graph, "neighbors", 0, status=1)
    error = re.search(r"graph_query: error: .*", refused.stderr, re.DOTALL)[0]
    assert not refused.stdout and running.address in error and advice in error
    running.stop()
    assert "served 0 queries" in running.log()


def test_a_server_name_stands_in_for_the_address(serve, pki, expected, monkeypatch):
    graph = {"servers": serve(pki.named.settings).address, "tls_ca": pki.ours.cert}
    monkeypatch.setenv("PONTIS_TLS_SERVER_NAME", "graph.test")
    with capi.Graph(**graph) as by_environment:
        assert capi.same_bytes(sample(by_environment, SEED), expected)
    monkeypatch.setenv("PONTIS_TLS_SERVER_NAME", "other.test")
    with capi.Graph(**graph, tls_server_name="graph.test") as by_option:
        assert capi.same_bytes(sample(by_option, SEED), expected)


def test_a_bundle_trusts_each_of_its_authorities(serve, pki, tmp_path):
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(pki.theirs.cert.read_text() + pki.ours.cert.read_text())
    server = serve(pki.server.settings | {"tls_ca": bundle})
    for identity in (pki.client, pki.stranger):
        with monitoring.dial(server, pki.ours.credentials(identity)) as channel:
            assert monitoring.ask(channel, "Neighbors", HOP)


@pytest.mark.parametrize("form", [str, Path.read_text], ids=["paths", "text"])
def test_the_environment_stands_in_for_absent_options(ring_graph, start, pki, expected, monkeypatch, form):
    def env(identity):
        return as_env({name: form(path) for name, path in pki.ours.mutual(identity).items()})

    server = start("graph_server", "--data_dir", ring_graph, DEBUG, env=env(pki.server))
    address = monitoring.address_of(server)
    client = harness.run("graph_query", "--servers", address, DEBUG, "info", env=env(pki.client))
    for name, value in env(pki.client).items():
        monkeypatch.setenv(name, value)
    with capi.Graph(servers=address) as graph:
        assert capi.same_bytes(sample(graph, SEED), expected)
    with pytest.raises(capi.Error, match="tls_cert"):
        capi.Graph(servers=address, connect_timeout=0.5, **pki.stranger.settings)
    server.stop()
    assert_secret(pki.server, server.log())
    assert_secret(pki.client, client.stdout + client.stderr)


@pytest.fixture(scope="module")
def unusable(pki, tmp_path_factory):
    """By name: changes that spoil a sound process's settings, and what its error must match."""
    folder = tmp_path_factory.mktemp("unusable")
    (folder / "words").write_text("not PEM\n")
    (folder / "nothing").touch()
    (folder / "cut").write_text(pki.server.cert.read_text()[:300])
    openssl("pkey", "-in", pki.server.key, "-aes128", "-passout", "pass:secret", "-out", folder / "locked")
    return {
        "absent certificate": ({"tls_cert": folder / "absent"}, "tls_cert.*No such file"),
        "absent key": ({"tls_key": folder / "absent"}, "tls_key.*No such file"),
        "absent authority": ({"tls_ca": folder / "absent"}, "tls_ca.*No such file"),
        "folder": ({"tls_ca": folder}, "tls_ca"),
        "bad certificate": ({"tls_cert": folder / "cut"}, "tls_cert.*certificate"),
        "bad key": ({"tls_key": folder / "words"}, "tls_key.*key"),
        "bad authority": ({"tls_ca": folder / "words"}, "tls_ca.*certificate"),
        "empty authority": ({"tls_ca": folder / "nothing"}, "tls_ca"),
        "swapped": (Identity(pki.server.key, pki.server.cert).settings, "tls_(cert|key)"),
        "another's key": ({"tls_key": pki.client.key}, "tls_key.*tls_cert"),
        "encrypted key": ({"tls_key": folder / "locked"}, "tls_key.*encrypted"),
        "expired": (pki.old.settings, "tls_cert.*expired"),
        "no key": ({"tls_key": None}, "tls_key"),
        "no certificate": ({"tls_cert": None}, "tls_cert"),
    }


@pytest.mark.parametrize("program", ["graph_server", "graph_ps", "graph_query", "libpontis"])
def test_unusable_files_are_refused_at_the_start_by_cause(ring_graph, pki, unusable, tmp_path, program):
    def error_of(settings, nobody):
        if program == "libpontis":
            with pytest.raises(capi.Error) as refused:
                capi.Graph(servers=nobody, connect_timeout=1, **settings)
            return str(refused.value)
        own = {
            "graph_server": ["--data_dir", ring_graph],
            "graph_ps": ["--zk_addr", nobody, "--zk_path=/a", "--model_dir", tmp_path, "--ps_num=1"],
            "graph_query": ["--servers", nobody, "--connect_timeout=1", "info"],
        }
        done = harness.run(program, *as_args(settings), DEBUG, *own[program], status=None)
        assert done.returncode in (1, 2) and not done.stdout
        return done.stderr

    with harness.dead_address() as nobody:
        for name, (changes, cause) in unusable.items():
            settings = pki.ours.mutual(pki.server) | changes
            error = error_of({option: path for option, path in settings.items() if path}, nobody)
            assert re.search(cause, error) and nobody not in error, name
            assert_secret(pki.server, error)


def test_half_a_configuration_never_means_no_tls(ring_graph, serve, pki):
    server = harness.run("graph_server", "--data_dir", ring_graph, "--tls_ca", pki.ours.cert, status=None)
    assert server.returncode in (1, 2) and "tls_cert" in server.stderr
    graph = ["--servers", serve({}).address, "--connect_timeout=1"]
    client = harness.run("graph_query", *graph, *as_args(pki.client.settings), "info", status=None)
    assert client.returncode in (1, 2) and "tls_ca" in client.stderr


def test_a_key_in_the_wrong_place_is_not_echoed(ring_graph, pki, tmp_path):
    key = pki.server.key.read_text()
    bare = "".join(key.splitlines()[1:-1])
    sound = {"tls_cert": pki.server.cert}
    (tmp_path / "conf").write_text(f"tls_key = {key}")
    for args, env in [
        ([f"--tls_key={key}"], {}),
        (["--tls_key", key], {}),
        ([f"--tls_key={bare}"], {}),
        (["--conf", tmp_path / "conf"], {}),
        ([], {"tls_key": bare}),
        ([], {"tls_key": key.replace("\n", "\\n")}),
        ([], {"tls_key": key[:-40]}),
        ([], {"tls_key": key, "tls_ca": key}),
    ]:
        command = ["graph_server", "--data_dir", ring_graph, DEBUG, *args]
        done = harness.run(*command, env=as_env(sound | env), status=None)
        assert done.returncode in (1, 2)
        assert_secret(pki.server, done.stdout + done.stderr)
    with harness.dead_address() as nobody, pytest.raises(capi.Error) as refused:
        capi.Graph(servers=nobody, connect_timeout=0.1, tls_ca=pki.ours.cert, tls_key=key, **sound)
    assert_secret(pki.server, str(refused.value))


@pytest.fixture
def start_apart(start):
    """Starts a program where even 0.0.0.0 reaches no other machine."""
    if reason := harness.why_no_namespace():
        pytest.skip(reason)
    return functools.partial(start, within=harness.ON_LOOPBACK)


@pytest.mark.parametrize(
    ("host", "tls", "warnings"),
    [("0.0.0.0", False, 1), ("0.0.0.0", True, 0), ("127.0.0.2", False, 0), ("localhost", False, 0)],
)
def test_listening_beyond_loopback_without_tls_is_warned_of(
    ring_graph, start_apart, pki, host, tls, warnings
):
    settings = as_args(pki.server.settings) if tls else []
    server = start_apart("graph_server", "--data_dir", ring_graph, f"--listen={host}:0", *settings)
    assert monitoring.address_of(server)
    server.stop()
    assert len(re.findall(r"warning: .*without TLS", server.log())) == warnings


def test_a_parameter_server_warns_too(start_apart, tmp_path):
    nowhere = ["--zk_addr=127.0.0.1:2181", "--zk_path=/a"]
    server = monitoring.start_idle_ps(start_apart, nowhere, tmp_path, "--listen=0.0.0.0:0")
    server.wait_for(lambda: re.search(r"warning: .*without TLS", server.log()), "a warning")
