"""Records through the C API: bad ones, the versions that good ones make, and readers beside a writer."""

import ctypes
import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import capi
import harness

NODES = """id,type,label,x:dense,year:int64,seen:ids,note:bytes
a,user,yes,1 1,2030,1 2,first
b,user,no,2 2,2031,3,second
c,user,no,3 3,2032,4,third
"""
EDGES = "src,dst,type\na,b,likes\nb,c,likes\nc,a,knows\na,shop,knows\n"
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64


def import_graph(home):
    tables = {"users": NODES, "shops": "id,type\nshop,shop\n", "edges": EDGES}
    for name, text in tables.items():
        (home / f"{name}.csv").write_text(text)
    nodes = ["--nodes", home / "users.csv", "--nodes", home / "shops.csv"]
    return harness.partition(home / "G", *nodes, "--edges", home / "edges.csv", "--num_partitions=2")


@pytest.fixture
def folder(tmp_path):
    return import_graph(tmp_path)


@pytest.fixture
def serve(folder, start_server, cleanup):
    """Starts two shards, and gives a client of theirs and the options that reach them."""

    def start(*options):
        servers = [start_server(folder, shard, 2, *options) for shard in range(2)]
        listed = ",".join(server.address for server in servers)
        return cleanup.enter_context(capi.Graph(servers=listed)), ["--servers", listed]

    return start


@pytest.fixture(params=["embedded", "served"])
def graph(request, folder, serve, cleanup):
    return serve()[0] if request.param == "served" else cleanup.enter_context(capi.Graph(data_dir=folder))


def dump(*graph):
    return [harness.run("graph_query", *graph, "dump", table).stdout for table in ("nodes", "edges")]


def newest(graph):
    with graph.at() as latest:
        return latest.version()


def handles(graph, *ids):
    return graph.find_nodes(ids)["nodes"].tolist()


def x_of(graph, nodes):
    return graph.features(capi.NODES, "x", nodes)["values"][::2].tolist()


def node(**cells):
    """Its first row is good, and must not be applied either."""
    return {"nodes": [{"id": "new", "type": "user", "label": "maybe"}, {"id": "a", **cells}]}


def edge(**cells):
    return {"remove_nodes": [{"id": "c"}], "edges": [{"src": "a", "dst": "b", "type": "likes", **cells}]}


BAD_RECORDS = [
    (b'{"pontis": 1, "nodes": [', "the record is not JSON"),
    (b'{"pontis": 1} {}', "the record is not JSON"),
    (b'{"pontis": 1, "nodes": [{"id": "\xff"}]}', "the record is not JSON"),
    (b"[]", "a record is a JSON object"),
    (b'{"nodes": []}', 'it lacks "pontis": 1'),
    ({"pontis": 2}, '"2" is not a format of records that this Pontis reads'),
    ({"dry_run": True}, '"dry_run": a record has no such setting'),
    ({"vertices": []}, '"vertices": a record has no such table'),
    ({"nodes": {}}, "a table is a list of rows"),
    ({"nodes": ["a"]}, "nodes, row 1: a row is an object"),
    ({"batch_id": "b" * 257}, "is not a name of at most 256 bytes"),
    ({"merge_edges": 1}, '"1" is not true or false'),
    ({"merge_edges": True}, "merge_edges sums weights, and the graph's edges have none"),
    ({"add_missing_nodes": ["robot"]}, '"robot"'),
    ({"nodes": [{"year": 1}]}, 'nodes, row 1: it has no "id"'),
    ({"nodes": [{"id": "z"}]}, 'the node "z" is new, so it needs a row with its type'),
    ({"nodes": [{"id": "shop", "year": 1}]}, '"year": the type "shop" has no such column'),
    (node(id=1.5), 'nodes, row 2: "id": "1.5" is not an id'),
    (node(id=""), "is not an id of 1 byte to 1 MiB"),
    (node(id=["a"]), "this takes one value"),
    (node(type="shop"), 'the node "a" has the type "user", not "shop"'),
    (node(type="robot"), '"robot"'),
    (node(split="dev"), '"dev" is not train, valid, test or none'),
    (node(weight=2), "imported without weights of nodes"),
    (node(age=3), '"age": the graph\'s nodes have no such column'),
    (node(x=[1, 2, 3]), "it has 3 values, and the column's width is 2"),
    (node(x=[1, "2"]), '"2" is not a number that fits in a float32'),
    (node(x=[1, 1e39]), "is not a number that fits in a float32"),
    (node(x=[1, None]), "null is not a number"),
    (node(x=[[1, 2]]), "neither an object nor a list of lists"),
    (node(year=2**63), "is not a whole number of 64 bits"),
    (node(seen=[-1]), '"-1" is not a whole number from 0 to 2^64 - 1'),
    (node(note=[256]), '"256" is not a byte'),
    (node(label=""), "is not a name"),
    ({"edges": [{"src": "a"}]}, 'edges, row 1: it needs "src" and "dst"'),
    (edge(type=None), "the graph has 2 types of edges, so the row needs a type"),
    (edge(dst="z"), 'edges, row 1: the graph has no node "z"'),
    (edge(dst="c"), 'edges, row 1: the graph has no node "c"'),
    (edge(weight=-1), "it is negative"),
    (edge(weight=2), "imported without weights of edges"),
    (edge(time=5), "imported without times of edges"),
    (edge(split="test"), "imported without held-out edges"),
    ({"remove_nodes": [{"id": "z"}]}, 'remove_nodes, row 1: the graph has no node "z"'),
    ({"remove_edges": [{"src": "a", "dst": "z"}]}, 'remove_edges, row 1: the graph has no node "z"'),
    ({"remove_edges": [{"src": "a", "dst": "b", "weight": 1}]}, "a removal takes only ids and a type"),
]


def encoded(record):
    return record if isinstance(record, bytes) else json.dumps({"pontis": 1, **record}).encode()


def test_a_bad_record_is_named_and_changes_nothing(graph, folder):
    assert graph.update(nodes=[{"id": "a", "year": 1}]) == 1
    before = dump("--data_dir", folder)
    for record, message in BAD_RECORDS:
        with pytest.raises(capi.Error, match=r"^EDATA: ") as refused:
            graph.update(encoded(record))
        assert message in str(refused.value), record
    assert newest(graph) == 1 and dump("--data_dir", folder) == before


def append_unjudged(folder, record):
    """Adds a frame to a log that has one, as docs/internals/format.md lays it out."""
    (path,) = (folder / "updates").glob("*.log")
    with path.open("r+b", buffering=0) as log:
        version, offset, *_, checksum = struct.unpack("<8Q", log.read(80)[16:])
        fields = version + 1, log.seek(0, 2), offset, checksum, XXH3(record, len(record), 0), 0
        header = struct.pack("<6Q2I", *fields, len(record), 1)
        header += struct.pack("<Q", XXH3(header, len(header), int(path.name[:16], 16)))
        log.write(header + record)
        log.seek(16)
        log.write(header)


def test_every_shard_rejects_what_an_outside_writer_appended(serve, folder):
    graph, servers = serve()
    assert graph.update(nodes=[{"id": "a", "year": 1}]) == 1
    before = dump(*servers)
    for record, _ in BAD_RECORDS:
        append_unjudged(folder, encoded(record))
    last = 1 + len(BAD_RECORDS)
    assert newest(graph) == last and dump(*servers) == dump("--data_dir", folder) == before
    assert [(row["version"], row["rejected"]) for row in harness.query(servers, "status")] == [
        (last, last - 1)
    ] * 2
    assert graph.update(nodes=[{"id": "next", "type": "user"}]) == last + 1
    with graph.at() as latest:
        assert handles(latest, "new", "next") == [capi.NO_HANDLE, 4]


def test_the_handle_of_what_was_removed_is_out_of_range(graph):
    added = {"src": "new", "dst": "a", "type": "likes"}
    graph.update(nodes=[{"id": "new", "type": "user", "x": [4, 4]}], edges=[added])
    graph.update(remove_nodes=[{"id": "c"}, {"id": "new"}], remove_edges=[{"src": "a", "dst": "b"}])
    graph.update(nodes=[{"id": "c", "type": "user"}])
    with graph.at(1) as before, graph.at(3) as after:
        a, b, c, new = handles(before, "a", "b", "c", "new")
        assert handles(after, "c") == [new + 1]
        for gone in c, new:
            for ask in "node_ids", "describe_nodes", "degrees", "neighbors":
                getattr(before, ask)([a, gone])
                with pytest.raises(capi.Error, match=r"^ERANGE: "):
                    getattr(after, ask)([a, gone])
            with pytest.raises(capi.Error, match=r"^ERANGE: "):
                x_of(after, [gone])
        edges = before.find_edges([a, b, c, new], [b, c, a, a])["edges"].tolist()
        assert before.describe_edges(edges)["sources"].tolist() == [a, b, c, new]
        for gone in edges:
            with pytest.raises(capi.Error, match=r"^ERANGE: "):
                after.describe_edges([gone])


def test_a_version_is_not_found_until_it_is_written(graph):
    for version in 1, 2:
        with pytest.raises(
            capi.Error, match=f"ENOTFOUND: .*no version {version}: its newest is {version - 1}"
        ):
            graph.at(version)
        assert graph.update(nodes=[{"id": "a", "x": [-version, 0]}]) == version
        with graph.at(version) as written:
            assert x_of(written, handles(written, "a")) == [-version]


def test_a_cache_gives_no_row_of_another_version(serve, cleanup):
    """A row is kept once it has been read twice. A version opened from another may share its cache."""
    first, _ = serve()
    nodes = [*handles(first, "a", "b"), 4]
    versions = [(first, [1, 2])]
    for batch, rows in [
        ({"nodes": [{"id": "new", "type": "user", "x": [4, 4]}]}, [1, 2, 4]),
        ({"nodes": [{"id": "a", "x": [5, 5]}]}, [5, 2, 4]),
        ({"nodes": [{"id": "new", "x": [6, 6]}]}, [5, 2, 6]),
        ({"remove_nodes": [{"id": "new"}]}, [5, 2]),
    ]:
        for graph, wanted in versions * 3:
            assert x_of(graph, nodes[: len(wanted)]) == wanted
        versions.append((cleanup.enter_context(graph.at(graph.update(**batch))), rows))
    backwards = [
        (cleanup.enter_context(later.at(v)), versions[v][1]) for v, (later, _) in enumerate(versions[1:])
    ]
    for graph, wanted in (versions + backwards) * 3:
        assert x_of(graph, nodes[: len(wanted)]) == wanted
        if len(wanted) < len(nodes):
            with pytest.raises(capi.Error, match=r"^ERANGE: "):
                x_of(graph, nodes)


@pytest.mark.parametrize("served", [False, True])
def test_writers_are_refused_before_the_memory_is_spent(served, folder, serve, cleanup):
    if served:
        graph, _ = serve("--update_memory=4M")
    else:
        graph = cleanup.enter_context(capi.Graph(data_dir=folder, update_memory="4M"))
    written = 0
    with pytest.raises(capi.Error, match=r"^ELIMIT: shard \d has no room .*update_memory is 4.*--compact"):
        while written < 100:
            written = graph.update(nodes=[{"id": "a", "note": str(written % 2) * 100_000}])
    assert newest(graph) == written > 10
    with graph.at() as latest:
        assert latest.features(capi.NODES, "note", handles(latest, "a"))["values"].size == 100_000
    assert x_of(graph, handles(graph, "a")) == [1]


def test_readers_see_whole_versions_beside_a_writer(graph):
    """In version v, b has the x v, and its only new neighbours are the 40 nodes of that version."""
    done, fanout = threading.Event(), 40

    def check(version):
        number, (b,) = version.version(), handles(version, "b")
        found = version.neighbors([b], edge_types="knows")["nodes"]
        drawn = version.sample_neighbors([b], 5, number, edge_types="knows")["nodes"]
        assert x_of(version, [b, *found]) == [number] * (1 + fanout) and set(drawn) <= set(found)
        assert len(version.pass_read(capi.EDGES, 0, 99, 0)["edges"]) == 4 + fanout

    def write(v):
        nodes = [{"id": f"{v}.{i}", "type": "user", "x": [v, v]} for i in range(fanout)]
        graph.update(
            remove_nodes=[{"id": f"{v - 1}.{i}"} for i in range(fanout * (v > 1))],
            nodes=[*nodes, {"id": "b", "x": [v, v]}],
            edges=[{"src": "b", "dst": row["id"], "type": "knows"} for row in nodes],
        )

    def read(oldest):
        seen = []
        while not done.is_set() or not seen:
            with graph.at() as latest:
                check(latest)
                seen.append(latest.version())
            check(oldest)
        return seen

    write(1)
    with graph.at(1) as oldest, ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read, oldest) for _ in range(3)]
        try:
            for v in range(2, 30):
                write(v)
        finally:
            done.set()
        assert all(seen == sorted(seen) for seen in (reader.result() for reader in readers))


def test_compaction_is_due_once_removed_edges_crowd_a_row(tmp_path, start_server):
    (tmp_path / "edges.csv").write_text("src,dst\na,b\na,c\n")
    server = start_server(
        harness.partition(tmp_path / "G", "--edges", tmp_path / "edges.csv", "--merge_edges"), 0, 1
    )
    with capi.Graph(servers=server.address) as graph:
        graph.update(merge_edges=True, edges=[{"src": "a", "dst": "b"}] * 5000)
        assert "compaction is due" not in server.log()
        graph.update(merge_edges=True, edges=[{"src": "a", "dst": "b"}] * 5000)
        assert "compaction is due" in server.log()
        with graph.at() as newest:
            weights = newest.neighbors(newest.find_nodes(["a"])["nodes"], order="id", with_weights=True)[
                "weights"
            ]
    assert weights.tolist() == [10001, 1]
