"""pontis.Predictor, against graph_predictor and against a server that misbehaves on cue."""

import concurrent.futures
import contextlib
import datetime
import http.server
import json
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pontis
from certificates import Authority
from communities import community_graph, community_nodes
from harness import ROOT, TIME_LIMIT, run, wait_until
from serving import Predictor
from shop import IDS, ITEM_IDS, NOW, bought_by, shop_graph, train

pytestmark = pytest.mark.plain

NODES = [
    {"id": "user:new", "x": [0.5, -1, 2]},
    {"id": "item:new", "x": [1, 0, 0.25], "brand": "acme"},
    {"id": "item:3", "brand": "bolt"},
]
EDGES = [
    {"src": "user:new", "dst": "item:3", "time": NOW + 1, "amount": 2.5},
    {"src": "user:new", "dst": "item:new"},
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def server(graph):
    with Predictor(graph, train(graph, graph.parent / "M", "--task=link", "--fanouts=3,2")) as started:
        yield started


@pytest.fixture
def client(server):
    with pontis.Predictor(server.address, timeout=TIME_LIMIT) as opened:
        yield opened


def assert_same(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, np.array(expected, np.float32), strict=True)


def test_it_gives_the_servers_answers_as_arrays(client, server, graph):
    reply, found = (
        server.ask("embed", ids=IDS[:3], fanouts="5,4", time=NOW - 9000),
        client.embed(IDS[:3], fanouts=[5, 4], time=np.int64(NOW - 9000)),
    )
    assert_same(found.vectors, reply["embeddings"])
    assert (found.model, found.graph_version) == (reply["model"], 0) and client.ready()
    with pontis.Graph(graph) as opened:
        for ids in [np.array(IDS[:2]), pd.Series(IDS[:2]), {"user": np.arange(2)}, opened.nodes(IDS[:2])]:
            assert_same(client.embed(ids).vectors, server.embed(IDS[:2]))
    assert client.embed("user:1").vectors.shape == (1, 8) and not len(client.embed([]).vectors)

    pairs = [["user:1", "item:2"], ["user:2", "item:2"]]
    for given in [pairs, np.array(pairs), [*map(tuple, pairs)], pd.DataFrame(pairs, columns=["src", "dst"])]:
        assert_same(client.predict(pairs=given).scores, [row["score"] for row in server.predict(pairs=pairs)])

    lists = client.recommend(
        ["user:1", "user:2"], np.int32(1000), node_type="item", exclude=np.array(["item:0"])
    )
    expected = server.recommend("user:2", count=1000, exclude=["item:0"])
    assert {*lists.ids[0]} == {*ITEM_IDS} - bought_by("user:1") - {"item:0"} and [*lists.ids[1]] == [
        *expected
    ]
    assert lists.scores[1] == pytest.approx([*expected.values()], abs=1e-5) and lists.items_version == 0
    assert len(client.recommend("user:1", 1000, include_known=np.True_).ids[0]) == len(ITEM_IDS)


@pytest.mark.parametrize(
    ("kind", "label", "member"),
    [
        ("class", "c{}", "label"),
        ("multihot", "{} 1 0", "labels"),
        ("value", "{}", "value"),
        ("value", "{} 1", "values"),
    ],
)
def test_each_kind_of_prediction(kind, label, member, tmp_path, start_predictor):
    nodes = [row | {"id": n, "label": label.format(n % 2)} for n, row in enumerate(community_nodes(60))]
    graph = community_graph(tmp_path, nodes, f"--label_kind={kind}")
    server = start_predictor(graph, train(graph, tmp_path / "M", "--fanouts=2"))
    rows, found = server.predict(ids=[*range(9)]), pontis.Predictor(server.address).predict(np.arange(9))
    expected = [row[member] for row in rows]
    if kind == "value":
        assert_same(found.values, expected)
        assert found.labels is found.probabilities is found.scores is None
        return
    assert_same(found.probabilities, [[row["probabilities"][name] for name in found.classes] for row in rows])
    names = found.labels if kind == "class" else [[*np.array(found.classes)[row]] for row in found.labels]
    assert [*names] == expected and found.values is None


def with_numpy_cells(rows):
    blank = (
        {"x": pd.NA, "brand": np.nan} if "id" in rows[0] else {"time": pd.NaT, "amount": np.float32("nan")}
    )
    return [blank | {name: np.array(cell)[()] for name, cell in row.items()} for row in rows]


@pytest.mark.parametrize(
    "table",
    [
        list,
        with_numpy_cells,
        pd.DataFrame,  # which makes floats of the times
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).set_index(next(iter(rows[0]))),
        lambda rows: pd.DataFrame(rows).to_dict("list"),
        lambda rows: pa.Table.from_pandas(pd.DataFrame(rows)),
        lambda rows: pl.from_pandas(pd.DataFrame(rows)),
    ],
)
def test_rows_may_be_any_table(table, client, server):
    ids = [node["id"] for node in NODES]
    found = client.embed(ids, nodes=table(NODES), edges=table(EDGES), fanouts="all")
    assert_same(found.vectors, server.embed(ids, nodes=NODES, edges=EDGES, fanouts="all"))


def test_a_pair_keeps_its_empty_cells(graph, tmp_path, start_predictor):
    options = ["--task=edge", "--model=temporal_sage", "--fanouts=2", "--example_features=amount"]
    server = start_predictor(graph, train(graph, tmp_path / "M", *options))
    pairs = [EDGES[0] | {"src": "user:1"}, {"src": "user:1", "dst": "item:3", "amount": None}]
    found = pontis.Predictor(server.address).predict(pairs=pd.DataFrame(pairs), edge_type="buys")
    assert_same(
        found.probabilities, [[*row["probabilities"].values()] for row in server.predict(pairs=pairs)]
    )


@pytest.mark.parametrize(
    ("members", "kind", "status", "words"),
    [
        ({"ids": ["user:zed"]}, pontis.NotFoundError, 404, "user:zed"),
        ({"ids": IDS * 40}, pontis.LimitError, 413, "4096"),
        ({"fanout": 3}, pontis.InvalidError, 400, "fanout"),
        ({"fanouts": 3}, pontis.InvalidError, 422, "2 layers"),
        ({"ids": [1.5]}, pontis.InvalidError, None, "an id is"),
        ({"time": datetime.datetime(2024, 1, 1)}, pontis.InvalidError, None, "graph's unit"),
        ({"edges": {"time": np.array([NOW], "M8[ns]")}}, pontis.InvalidError, None, "graph's unit"),
        ({"edges": [{"amount": np.inf}]}, pontis.InvalidError, None, 'edges: "amount": inf'),
        ({"edges": {"src": IDS, "dst": IDS[:2]}}, pontis.InvalidError, None, "differ in length"),
        (
            {"edges": pd.DataFrame(EDGES).astype({"time": "f4"}), "nodes": NODES},
            pontis.InvalidError,
            422,
            "whole",
        ),
        ({"nodes": NODES[0]}, pontis.InvalidError, None, "in a list"),
        ({"nodes": ["user:new"]}, pontis.InvalidError, None, "is a dict"),
    ],
)
def test_errors_name_their_cause(members, kind, status, words, client):
    with pytest.raises(kind, match=words) as caught:
        client.embed(**{"ids": ["user:1"]} | members)
    assert caught.value.status == status


def test_a_token_or_a_certificate_lets_it_in(graph, server, tmp_path, start_predictor):
    authority = Authority(tmp_path)
    member = authority.issue("member")
    tls = ["--listen_cert", member.cert, "--listen_key", member.key, "--listen_ca", authority.cert]
    address = start_predictor(graph, graph.parent / "M", *tls, env={"PONTIS_TOKEN": "word"}).address
    for settings in [{"token": "word\n"}, {"cert": member.cert, "key": member.key}]:
        assert_same(
            pontis.Predictor(address, ca=authority.cert, **settings).embed(IDS).vectors, server.embed(IDS)
        )
    for settings, status in [({"ca": authority.cert, "token": "wrong"}, 401), ({"token": "word"}, None)]:
        with pytest.raises(pontis.AccessError) as caught:
            pontis.Predictor(f"https://{address}", retries=0, **settings).embed(IDS)
        assert caught.value.status == status
    for url, settings in [
        (f"http://{address}", {"ca": authority.cert}),
        (address, {"ca": tmp_path / "none"}),
        (address, {"token": ""}),
    ]:
        with pytest.raises(pontis.InvalidError):
            pontis.Predictor(url, **settings)


def test_threads_share_it(client, server):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = [each.vectors[0] for each in pool.map(client.embed, IDS)]
    np.testing.assert_allclose(found, server.embed(IDS), atol=1e-6)
    client.close()
    with pytest.raises(pontis.ClosedError):
        client.embed(IDS)


class Scripted(http.server.BaseHTTPRequestHandler):
    """Each request gets the next of the server's `steps`: a status, "close", "cut" or "stall"."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.ports.append(self.client_address[1])
        step = self.server.steps.pop(0)
        self.close_connection = isinstance(step, str)
        if step == "stall":
            self.rfile.read(1)  # until the client hangs up
        elif step != "close":
            reply = {"model": "m", "graph_version": 1, "embeddings": [[2]]}
            body = (
                b"<html>" if step == 502 else json.dumps(reply if step == 200 else {"error": "why"}).encode()
            )
            self.send_response(200 if step == "cut" else step)
            self.send_header("Content-Length", len(body) + (step == "cut"))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST


@contextlib.contextmanager
def scripted(*steps, **settings):
    """A client, and the port that each of its requests came from."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as mock:
        mock.steps, mock.ports = [*steps], []
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        try:
            with pontis.Predictor(f"127.0.0.1:{mock.server_port}", **settings) as client:
                yield client, mock.ports
            wait_until(lambda: not mock.steps, "a request for each step")
        finally:
            mock.shutdown()


@pytest.mark.parametrize("step", [429, 503, "close", "cut"])
def test_it_sends_again(step):
    with scripted(200, step, 200) as (client, ports):
        assert client.embed(1).vectors == client.embed(1).vectors == [[2]]
    assert len({*ports}) == 1 + isinstance(step, str)


@pytest.mark.parametrize(
    ("steps", "kind", "status"),
    [
        ([429, 429], pontis.BusyError, 429),
        ([429, 503], pontis.UnavailableError, 503),
        (["close", "close"], pontis.UnavailableError, None),
        ([502], pontis.UnavailableError, 502),
        ([500], pontis.Error, 500),
        (["stall"], pontis.DeadlineError, None),
    ],
)
def test_it_gives_up(steps, kind, status):
    timeout = 0.1 if "stall" in steps else TIME_LIMIT
    with scripted(*steps, retries=1, timeout=timeout) as (client, _), pytest.raises(kind) as caught:
        client.embed(1)
    assert (type(caught.value), caught.value.status) == (kind, status)


def test_ready_asks_once():
    with scripted(503, "close", 200) as (client, _):
        assert [client.ready() for _ in range(3)] == [False, False, True]
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = pontis.Predictor(f"127.0.0.1:{unheard.getsockname()[1]}", retries=1)
        assert not client.ready()
        with pytest.raises(pontis.UnavailableError, match="refused"):
            client.embed(1)


def test_a_forked_child_has_connections_of_its_own():
    script = """if True:
        import os, sys, pontis
        assert "urllib3" not in sys.modules
        client = pontis.Predictor(sys.argv[1])
        client.embed(1)
        if not os.fork():
            client.embed(1)
            os._exit(0)
        os.wait()
        client.embed(1)"""
    with scripted(200, 200, 200) as (client, ports):
        run(Path(sys.executable), "-c", script, client._url, env={"PYTHONPATH": ROOT / "client/python"})
    assert ports[0] == ports[2] != ports[1]
