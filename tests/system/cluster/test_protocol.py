"""graph_server as another gRPC client sees it: it answers sound requests, and refuses the rest by name."""

import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import capi
import harness
import traffic
from wire import (
    CHOICE,
    EXCLUDED,
    GROUPS,
    HOP,
    KEYS,
    NARROW_KEYS,
    NARROW_OTHERS,
    NODE_0,
    OTHERS,
    PROTOCOL,
    SHARD_NUM,
    SKIP,
    TEXT_LENGTHS,
    WALKERS,
    field,
    narrow,
    varint,
)

OTHER_BUILD = varint(3 << 3 | 1) + bytes(range(8))
WALK = (
    HOP
    + field(OTHERS, [0])
    + field(28, 5)
    + b"".join(varint(n << 3 | 1) + struct.pack("<d", 1) for n in (29, 30))
)


@pytest.fixture
def ask(ring_graph, start_server):
    server = start_server(ring_graph, 0, 2)
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield lambda method, request: channel.unary_unary(f"/pontis.Graph/{method}")(request, timeout=60)


def test_a_plain_client_gets_the_neighbours(ring_graph, ask):
    with capi.Graph(data_dir=ring_graph) as graph:
        nodes = graph.neighbors([0])["nodes"].tolist()
    assert field(6, nodes) in ask("Neighbors", HOP)
    assert ask("Neighbors", HOP + field(PROTOCOL, 1)) == ask("Neighbors", HOP)


def test_a_reply_is_narrow_for_protocol_2_whatever_the_form_of_the_request(ring_graph, ask):
    with capi.Graph(data_dir=ring_graph) as graph:
        nodes = graph.neighbors([0])["nodes"].tolist()
    counts = narrow(1, [len(nodes)])
    expected = field(14, counts) + field(15, counts) + field(16, narrow(1, nodes))
    for keys in (NODE_0, field(NARROW_KEYS, narrow(1, [0])), field(NARROW_KEYS, narrow(8, [0]))):
        request = keys + field(GROUPS, field(1, 5))
        assert ask("Neighbors", request + field(PROTOCOL, 2)) == expected
        assert ask("Neighbors", request) == ask("Neighbors", HOP)


def test_libpontis_refuses_a_server_of_protocol_1_by_name(ring_graph, start_server, cleanup):
    upstream = cleanup.enter_context(traffic.channel_to(start_server(ring_graph, 0, 1).address))

    def describe(request, _context):
        return upstream.unary_unary("/pontis.Graph/Describe")(request, timeout=60) + field(PROTOCOL, 1)

    handlers = {"Describe": grpc.unary_unary_rpc_method_handler(describe)}
    service = grpc.method_handlers_generic_handler("pontis.Graph", handlers)
    old = grpc.server(cleanup.enter_context(ThreadPoolExecutor(2)), [service])
    address = f"127.0.0.1:{old.add_insecure_port('127.0.0.1:0')}"
    old.start()
    cleanup.callback(lambda: old.stop(0).wait())

    def is_refused():
        with pytest.raises(capi.Error, match="there is no server") as refusal:
            capi.Graph(servers=address, connect_timeout=0.5)
        return "speaks protocol 1 and this client needs 2: upgrade the servers first" in str(refusal.value)

    harness.wait_until(is_refused, "the client to hear from the server")


def test_unsound_requests_are_refused_by_name(ask):
    for method, request, code, words in [
        ("Nothing", b"", "UNIMPLEMENTED", "no method"),
        ("Neighbors", b"\xff\xff", "INVALID_ARGUMENT", "not a valid pontis.Request"),
        ("Neighbors", HOP + field(PROTOCOL, 99), "FAILED_PRECONDITION", "needs protocol 99"),
        ("Neighbors", HOP + OTHER_BUILD, "FAILED_PRECONDITION", "is for build"),
        ("Neighbors", HOP + field(SHARD_NUM, 3), "FAILED_PRECONDITION", "this is shard 0 of 2"),
        ("Neighbors", HOP + field(KEYS, [60]), "OUT_OF_RANGE", "handle 60 at position 1"),
        ("Neighbors", HOP + field(KEYS, [59]), "OUT_OF_RANGE", "belongs to shard 1"),
        ("Neighbors", NODE_0, "INVALID_ARGUMENT", "needs a group"),
        ("Neighbors", HOP + field(OTHERS, [1, 2]), "INVALID_ARGUMENT", "one entry for each key"),
        (
            "Neighbors",
            HOP + field(NARROW_OTHERS, narrow(1, [1, 2])),
            "INVALID_ARGUMENT",
            "one entry for each key",
        ),
        ("Neighbors", HOP + field(NARROW_OTHERS, narrow(9, [1])), "INVALID_ARGUMENT", "impossible width"),
        ("Neighbors", HOP + field(NARROW_OTHERS, b"\2\0"), "INVALID_ARGUMENT", "impossible width"),
        ("Neighbors", HOP + field(NARROW_KEYS, narrow(1, [0])), "INVALID_ARGUMENT", "with its plain form"),
        ("Nodes", field(NARROW_KEYS, narrow(2, [0, 300])), "OUT_OF_RANGE", "handle 300 at position 1"),
        ("Neighbors", HOP + field(GROUPS, field(2, 7)), "INVALID_ARGUMENT", "edge type 7"),
        ("Neighbors", HOP + field(CHOICE, 17), "INVALID_ARGUMENT", "choice"),
        ("Neighbors", HOP + field(EXCLUDED, [5, 1, 0, 4, 1, 0]), "INVALID_ARGUMENT", "not ordered"),
        ("Neighbors", HOP + field(SKIP, 3), "INVALID_ARGUMENT", "beyond the first row"),
        ("FindNodes", NODE_0 + field(TEXT_LENGTHS, b"\x09\0\0\0"), "INVALID_ARGUMENT", "text_lengths"),
        ("DrawNodes", NODE_0 + field(CHOICE, 2), "INVALID_ARGUMENT", "lacks one of its arrays"),
        (
            "DrawNodes",
            NODE_0 + field(CHOICE, 2) + field(OTHERS, [60]),
            "OUT_OF_RANGE",
            "leaves its partition",
        ),
        ("DrawEdges", NODE_0 + field(OTHERS, [1]), "INVALID_ARGUMENT", "needs edges with weights"),
        ("NodeFeatures", NODE_0, "NOT_FOUND", "unknown node feature"),
        ("Walk", WALK + field(WALKERS, [99, 0, 0, 0]), "INVALID_ARGUMENT", "no state to go on"),
    ]:
        with pytest.raises(grpc.RpcError) as refusal:
            ask(method, request)
        assert (refusal.value.code().name, words in refusal.value.details()) == (code, True), refusal.value
    assert ask("Walk", WALK)
