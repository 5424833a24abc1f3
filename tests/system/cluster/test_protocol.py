"""graph_server as another gRPC client sees it: it answers sound requests, and refuses the rest by name."""

import struct

import grpc
import pytest

import capi
from wire import (
    CHOICE,
    EXCLUDED,
    GROUPS,
    HOP,
    KEYS,
    NODE_0,
    OTHERS,
    PROTOCOL,
    SHARD_NUM,
    SKIP,
    TEXT_LENGTHS,
    WALKERS,
    field,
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
        assert field(6, graph.neighbors([0])["nodes"].tolist()) in ask("Neighbors", HOP)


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
