"""docs/reference/openapi.yaml against the real server, in both directions."""

import contextlib
import functools
import http.client
import json
import os
import re
import signal

import pytest
import yaml
from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest, MockResponse
from openapi_core.validation.request.exceptions import RequestBodyValidationError
from openapi_spec_validator import OpenAPIV31SpecValidator

from communities import community_graph, community_nodes
from harness import ROOT, TIME_LIMIT
from monitoring import HTTP, await_metric
from serving import Predictor
from shop import NOW, shop_graph, train

SPEC = yaml.safe_load((ROOT / "docs/reference/openapi.yaml").read_text())
SCHEMAS = SPEC["components"]["schemas"]
POSTS = {path: item["post"] for path, item in SPEC["paths"].items() if "post" in item}
MODELS = {
    "node": ["--fanouts=2,2"],
    "link": ["--task=link", "--fanouts=2,2"],
    "edge": [
        "--task=edge",
        "--model=temporal_sage",
        "--fanouts=2",
        "--temporal",
        "--example_features=amount",
    ],
    "distmult": ["--model=distmult"],
}
PAIRS = [["user:1", "item:2"]]
USES = {  # a value of each member, and a model that takes it
    "ids": (["user:1"], "node"),
    "pairs": (PAIRS, "link"),
    "nodes": ([{"id": "user:new", "type": "user", "split": "test", "weight": None, "x": [1, 2, 3]}], "link"),
    "edges": ([{"src": "user:1", "dst": "item:2", "type": "buys", "weight": 2, "time": NOW}], "link"),
    "fanouts": ("3,3", "link"),
    "time": (NOW, "link"),
    "edge_type": ("buys", "distmult"),
    "node_type": ("item", "link"),
    "count": (2, "link"),
    "exclude": (["item:1", "item:7"], "link"),
    "include_known": (True, "link"),
    "where": ("brand = 'acme'", "link"),
    "parameters": ({}, "link"),
    "heads": (True, "distmult"),
}


@functools.cache
def api():
    return OpenAPI.from_dict(SPEC, Config(spec_validator_cls=None))


def as_request(path, body=None):
    method, data = "post" if path in POSTS else "get", None if body is None else json.dumps(body).encode()
    return MockRequest(SPEC["servers"][0]["url"], method, path, data=data)


def fits(path, body):
    errors = list(api().request_validator.iter_errors(as_request(path, body)))
    assert all(isinstance(error, RequestBodyValidationError) for error in errors), errors
    return not errors


def send(server, path, body=None, headers=None, method=None):
    connection = http.client.HTTPConnection(server.address, timeout=2 * TIME_LIMIT)
    text = None if body is None else json.dumps(body)
    connection.request(method or ("GET" if body is None else "POST"), path, text, headers or {})
    return connection


def receive(connection, path):
    """The status and the body of a reply, which must fit the file."""
    with contextlib.closing(connection):
        reply = connection.getresponse()
        data = reply.read()
    response = MockResponse(data, reply.status, dict(reply.headers), reply.headers["Content-Type"])
    api().validate_response(as_request(path), response)
    return reply.status, json.loads(data) if data.startswith(b"{") else data


def ask(server, path, *request, **how):
    return receive(send(server, path, *request, **how), path)


def members_of(path):
    reference = POSTS[path]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
    return SCHEMAS[reference.split("/")[-1]]["properties"]


def least_request(path, model):
    return {"pairs": PAIRS} if path == "/v1/predict" and model != "node" else {"ids": ["user:1"]}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def servers(graph):
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(Predictor(graph, train(graph, graph.parent / name, *options)))
            for name, options in MODELS.items()
        }


def test_the_file_is_valid():
    OpenAPIV31SpecValidator(SPEC).validate()


def test_it_has_the_paths_of_the_server(servers):
    status, body = servers["link"].send("GET", "/nowhere")
    assert status == 404 and {*re.findall(r"/[\w/]+", body.decode())} ^ {*SPEC["paths"]} == {
        "/nowhere",
        "/readyz",
    }
    assert {ask(servers["link"], path)[0] for path in SPEC["paths"].keys() - POSTS.keys()} == {200}


@pytest.mark.parametrize("path", POSTS)
def test_its_examples_are_answered(path, servers):
    for name, example in POSTS[path]["requestBody"]["content"]["application/json"]["examples"].items():
        assert fits(path, example["value"]), name
        status, reply = ask(servers.get(name, servers["link"]), path, example["value"])
        assert status == 200, reply


@pytest.mark.parametrize("path", POSTS)
def test_it_has_the_members_that_the_server_takes(path, servers):
    _, refusal = ask(servers["link"], path, {"other": 1})
    assert {*re.search(r"it takes: (.*)\)", refusal["error"])[1].split(", ")} == members_of(path).keys()
    for member, (value, model) in USES.items():
        request = least_request(path, model) | {member: value}
        status, reply = ask(servers[model], path, request)
        assert (status, fits(path, request)) == (
            (200, True) if member in members_of(path) else (400, False)
        ), reply
    assert members_of(path).keys() <= USES.keys()


@pytest.mark.parametrize("path", POSTS)
def test_both_agree_on_which_values_are_well_formed(path, servers):
    values = [
        None,
        True,
        0,
        3,
        1.5,
        "",
        "x",
        {},
        [],
        [""],
        [1.5],
        [7],
        [[1]],
        [[1, "a"]],
        [{"src": 1}],
        [1] * 4097,
    ]
    for member in members_of(path):
        # A row's cells are read against the graph, so a wrong row gets 422.
        refusals = (400, 413, 422) if member in ("nodes", "edges") else (400, 413)
        for value in values:
            request = least_request(path, "link") | {member: value}
            status, reply = ask(servers["link"], path, request)
            assert fits(path, request) == (status not in refusals), (member, str(value)[:20], reply)
    assert not fits(path, {}) and ask(servers["link"], path, {})[0] == 400


def test_the_replies_of_every_kind_of_model_fit(servers, tmp_path, start_predictor):
    asked = [(server, "user:1", least_request("/v1/predict", name)) for name, server in servers.items()]
    asked[2] = (servers["edge"], "user:1", {"pairs": [{"src": "user:1", "dst": "item:2", "amount": None}]})
    for number, (kind, label) in enumerate([("value", "{}"), ("value", "{} 1"), ("multihot", "{} 1 0")]):
        nodes = [row | {"label": label.format(n % 2)} for n, row in enumerate(community_nodes(60))]
        graph = community_graph(tmp_path / str(number), nodes, f"--label_kind={kind}")
        asked.append(
            (start_predictor(graph, train(graph, graph.parent / "M", "--fanouts=2")), "n1", {"ids": ["n1"]})
        )
    seen = set()
    for server, node, request in asked:
        assert ask(server, "/v1/embed", {"ids": [node]})[1]["embeddings"][0]
        assert ask(server, "/v1/recommend", {"ids": [node]})[1]["recommendations"][0]["ids"]
        assert ask(server, "/v1/embed", {"ids": ["unknown"]})[0] == 404
        seen |= ask(server, "/v1/predict", request)[1]["predictions"][0].keys()
    assert seen == SCHEMAS["Prediction"]["properties"].keys()


def test_every_refusal_fits(servers, graph, start_server, start_predictor, cleanup):
    shard, bearer = start_server(graph), {"Authorization": "Bearer word"}
    limits = [HTTP, "--workers=1", "--max_queue=1", "--max_request_bytes=1K", "--drain_delay=600"]
    server = start_predictor(
        ["--servers", shard.address], graph.parent / "link", *limits, env={"PONTIS_TOKEN": "word"}
    )
    seen = {}
    for path in POSTS:
        good = least_request(path, "link")
        requests = [
            (good, bearer),
            (good, {}),
            ([], bearer),
            (good | {"fanouts": "likes:1,1"}, bearer),
            (good, bearer, "PUT"),
            (good | {"fanouts": "1" * 1024}, bearer),
            (good, bearer | {"Content-Encoding": "gzip"}),
            (good | {"fanouts": "1"}, bearer),
        ]
        seen[path] = {ask(server, path, *request)[0] for request in requests}
    for path in SPEC["paths"].keys() - POSTS.keys():
        assert ask(server, path)[0] == (200 if SPEC["paths"][path]["get"].get("security") == [] else 401)

    cleanup.callback(shard.process.send_signal, signal.SIGCONT)
    shard.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, shard.process.pid, os.WSTOPPED | os.WNOWAIT)
    waiting = []
    for queued in (0, 1):
        waiting.append(send(server, "/v1/embed", {"ids": ["user:1"]}, bearer))
        await_metric(server, "pontis_calls_open", queued + 1)
        await_metric(server, "pontis_http_queue_length", queued)
    for path in POSTS:
        seen[path].add(ask(server, path, least_request(path, "link"), bearer)[0])
    shard.process.send_signal(signal.SIGCONT)
    assert [receive(connection, "/v1/embed")[0] for connection in waiting] == [200, 200]

    server.process.send_signal(signal.SIGTERM)
    server.wait_for(lambda: ask(server, "/ready")[0] == ask(server, "/readyz")[0] == 503, "draining")
    server.stop(signal.SIGKILL, status=None)
    late = start_predictor(["--servers", shard.address], graph.parent / "link", "--request_timeout=0.5")
    assert late.address
    shard.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, shard.process.pid, os.WSTOPPED | os.WNOWAIT)
    overdue = {path: send(late, path, least_request(path, "link")) for path in POSTS}
    for path, operation in POSTS.items():
        seen[path].add(receive(overdue[path], path)[0])
        assert seen[path] == {*map(int, operation["responses"])} - {500}  # no request brings that one about
    shard.process.send_signal(signal.SIGCONT)
