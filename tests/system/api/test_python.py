"""The Python package's queries, against the naive model and the C API."""

import gc
import pickle
import re
import runpy
import subprocess

import numpy as np
import pytest

import capi
import harness
import pontis
import python_example
from pontis import _errors, _native, _schema
from pontis._shares import Share

LIBRARY = harness.BUILD / "lib" / "libpontis.so"


@pytest.fixture(params=["embedded", "remote"])
def opened(request, model):
    servers = [server.address for server in model.servers[2]]
    with (
        pontis.Graph(model.folder) if request.param == "embedded" else pontis.Graph(servers=servers) as graph
    ):
        yield graph


@pytest.fixture
def ring(ring_graph):
    with pontis.Graph(ring_graph) as graph:
        yield graph


def ids(nodes):
    return [node.id for node in nodes]


def test_the_documented_program_prints_what_the_page_says(tmp_path, capsys):
    (tmp_path / "example.py").write_text(python_example.PROGRAM)
    runpy.run_path(str(tmp_path / "example.py"))
    assert capsys.readouterr().out == python_example.OUTPUT


def test_the_binding_has_every_function_of_the_library():
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    exported = set(re.findall(r" T (pontis_\w+)", listing))
    assert {name for name, value in vars(_native.lib).items() if not isinstance(value, int)} == exported


def test_a_library_that_lacks_a_function_of_the_header_is_refused():
    with pytest.raises(ImportError, match=r"libpontis cannot be loaded: .*pontis_newer"):
        _native.load(LIBRARY, "PONTIS_API int pontis_newer(void);")


def test_the_names_of_numbers_agree_with_the_header():
    def names(enum, prefix):
        elements = _native.ffi.typeof(enum).elements
        return {number: name.removeprefix(prefix).lower() for number, name in elements.items()}

    assert names("pontis_split", "PONTIS_SPLIT_") == {**dict(enumerate(_native.SPLITS)), 255: "any"}
    labels = dict(enumerate(kind or "pontis_not_a_label" for kind in _schema.LABEL_KINDS))
    assert names("pontis_label_kind", "PONTIS_LABEL_") == labels
    kinds = dict(enumerate({"ids": "id_list", "floats": "float_list"}.get(k, k) for k in _schema.DTYPES))
    assert names("pontis_feature_kind", "PONTIS_") == kinds
    assert set(_native.CODE_NAMES.values()) == {*_errors.BY_CODE, "PONTIS_OK", "PONTIS_ECANCELLED"}


def test_ids_and_details_come_back_as_written(model, opened):
    nodes = opened.nodes(ids(model.nodes))
    assert nodes.handles.tolist() == list(model.handles)
    assert nodes.texts.tolist() == [str(one) for one in nodes] == ids(model.nodes)
    assert nodes.types.tolist() == [node.type for node in model.nodes]
    assert nodes.splits.tolist() == [node.split for node in model.nodes]
    for given, dtype in [([3, 7], np.int64), ([3, 2**64 - 1], np.uint64), ([7, "007", -1], object)]:
        found = opened.nodes(given).ids
        assert found.dtype == dtype and list(map(str, found)) == list(map(str, given))
    edges = opened.edges(range(len(model.edges)))
    found = zip(
        edges.sources.texts, edges.targets.texts, edges.types, edges.weights, edges.times, strict=True
    )
    assert list(found) == [(e.src.id, e.dst.id, e.type, e.weight, e.time) for e in model.edges]


def test_features_of_every_kind(model, opened):
    for name in ("x", "tags", "series", "note", "stamp", "colour"):
        for node, value in zip(model.nodes, opened.values(name, ids(model.nodes)), strict=True):
            if name == "colour" and value is not None:
                value = opened.schema.feature(name, node.type).classes[value]
            value = value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()
            assert value == node.features[name]
    wanted = [node.features["x"] for node in model.nodes]
    assert opened.features("x", ids(model.nodes), fill=9).tolist() == [x or [9] * 3 for x in wanted]
    with pytest.raises(pontis.MissingValueError, match='has no "x"') as raised:
        opened.features("x", ids(model.nodes))
    assert raised.value.positions.tolist() == [i for i, x in enumerate(wanted) if x is None]
    with pytest.raises(pontis.InvalidError, match="holds integers"):
        opened.features("stamp", ids(model.nodes), fill=0.5)
    assert opened.features("serial", opened.edges([5])).tolist() == [model.edges[5].features["serial"]]


def test_neighbors_under_filters(model, opened):
    hidden, kind = model.hub.out[1], model.edge_types[0]
    cutoffs = np.arange(len(model.nodes))
    found = opened.neighbors(
        ids(model.nodes),
        edge_types=[kind],
        cutoffs=cutoffs,
        exclude=(hidden.src.id, hidden.dst.id),
        with_times=True,
    )
    excluded = [hidden.src.handle], [hidden.dst.handle]
    wanted = [model.visible(node, kind, cutoff=node.handle, excluded=excluded) for node in model.nodes]
    assert [row.texts.tolist() for row in found] == [[edge.dst.id for edge in row] for row in wanted]
    assert found.times.tolist() == [edge.time for row in wanted for edge in row] and found.weights is None
    assert opened.degrees(ids(model.nodes)).tolist() == [len(model.visible(node)) for node in model.nodes]
    between = opened.find_edges([hidden.src.id] * 2, [hidden.dst.id, model.isolated.id])
    assert hidden.handle in between[0].handles and not len(between[1])


def test_a_seed_gives_the_c_apis_sample(model, graph, opened):
    c, given, handles = graph.graphs["embedded"], ids(model.nodes[:30]), range(30)
    for ours, theirs in [
        (
            opened.sample_neighbors(given, 3, seed=1, weighted=True),
            c.sample_neighbors(handles, 3, 1, weighted=True),
        ),
        (opened.walk(given, 5, seed=2, p=0.5), c.walk(handles, 5, 2, p=0.5)),
        (opened.sample_negatives(given, 2, seed=3), c.sample_negatives(handles, 2, 3)),
    ]:
        assert [row.handles.tolist() for row in ours] == capi.rows(theirs)
    np.testing.assert_equal(opened.sample_nodes(9, seed=4).handles, c.sample_nodes(9, 4)["nodes"])
    np.testing.assert_equal(opened.sample_edges(9, seed=5).handles, c.sample_edges(9, 5)["edges"])
    np.testing.assert_equal(opened.pass_nodes(seed=6).handles, c.pass_read(capi.NODES, 0, 999, 6)["nodes"])
    kind = model.edge_types[0]
    for ours, theirs in [
        (opened.sample(given, [{kind: 2}, -1], seed=7), c.sample_blocks(handles, f"{kind}:2,all", 7)),
        (opened.subgraph(given), c.subgraph(handles)),
    ]:
        np.testing.assert_equal(ours.nodes.handles, theirs["nodes"])
        for number, hop in enumerate(ours.hops):
            np.testing.assert_equal(hop.offsets, theirs[f"offsets{number}"])
            np.testing.assert_equal(hop.neighbors, theirs[f"neighbors{number}"])
    assert opened.sample_nodes(40) != opened.sample_nodes(40)


def test_batches_are_the_c_loaders_and_can_be_kept(graph, opened):
    named = {"batch_size": 16, "epochs": 2, "labels": True}
    wanted = graph.graphs["embedded"].load("3,2", 1, features="x,tags", **named)
    batches = list(opened.batches([3, 2], seed=1, features=["x", "tags"], fill=np.nan, **named))
    opened.close()
    for batch, theirs in zip(batches, wanted, strict=True):
        np.testing.assert_equal(batch.blocks.nodes.handles, theirs["nodes"])
        np.testing.assert_equal(batch.blocks.hops[1].neighbors, theirs["neighbors1"])
        np.testing.assert_equal(batch.features["x"].ravel(), theirs["x"])
        np.testing.assert_equal(batch.features["tags"].flat, theirs["tags"])
        np.testing.assert_equal(batch.labels, theirs["label"])


def test_empty_requests_give_empty_answers(opened):
    assert opened.neighbors([]).tolist() == opened.walk([], 3).tolist() == opened.nodes([]).tolist() == []
    assert opened.features("x", []).shape == (0, 3)
    assert [hop.rows for hop in opened.sample([], [2, 2]).hops] == [0, 0]


def test_arrays_are_the_librarys_memory_until_the_last_has_gone(ring):
    first = ring.features("x", [0, 59])
    address, row = first.ctypes.data, first[1]
    assert not first.flags.owndata
    del first
    other = ring.features("x", [59, 0])
    assert other.ctypes.data != address and row.tolist() == [1, 0]
    del row
    gc.collect()
    assert ring.features("x", [1, 2]).ctypes.data == address


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda g: g.degrees([1, 60, "x"]), KeyError, "no node 60 (position 1), nor 1 more"),
        (lambda g: g.degrees([1.5]), ValueError, "1.5 is a float"),
        (lambda g: g.degrees(np.ones((2, 2), int)), ValueError, "flat sequence"),
        (lambda g: g.degrees(["1\0"]), ValueError, "NUL"),
        (lambda g: g.degrees({"node": [1]}), ValueError, "one id space"),
        (lambda g: g.degrees([1], weighted=True), ValueError, "weighted"),
        (lambda g: g.degrees([1], edge_types="knows"), LookupError, "knows"),
        (lambda g: g.features("z", [1]), LookupError, 'unknown node feature "z"'),
        (lambda g: g.sample_neighbors([1], -2), ValueError, "fanout must be from 0"),
        (lambda g: g.sample([1], [2, "some"]), ValueError, "some"),
        (lambda g: g.nodes(handles=[0, -1]), IndexError, "handle -1 (position 1)"),
        (lambda g: g.find_edges([1, 2], [3]), ValueError, "2 sources and 1 targets"),
        (lambda g: g.batches([2], workers=2), ValueError, "need a seed"),
        (lambda g: pontis.Graph("/nonexistent/G"), LookupError, "/nonexistent/G"),
    ],
)
def test_a_wrong_call_raises_what_python_expects(ring, call, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as raised:
        call(ring)
    assert isinstance(raised.value, pontis.Error)


def test_a_fill_never_makes_up_a_label(tmp_path):
    pontis.build(tmp_path, nodes={"label": ["a", None]}, edges={"src": [0], "dst": [1]})
    with pontis.Graph(tmp_path) as graph, pytest.raises(pontis.MissingValueError, match="the node 1 "):
        next(graph.batches([1], labels=True, fill=0))


def test_an_impossible_negative_is_not_padded(tmp_path):
    pontis.build(tmp_path, edges={"src": [0], "dst": [1]})
    with pontis.Graph(tmp_path) as graph:
        with pytest.raises(pontis.ImpossibleError, match=r"for 0 \(position 1\)"):
            graph.sample_negatives([1, 0], strict=True)
        assert graph.sample_negatives([1, 0], strict=True, allow_empty=True).tolist() == [[0], []]


def test_handles_of_another_build_are_refused(ring, tmp_path):
    pontis.build(tmp_path, edges={"src": [0], "dst": [1]})
    with pontis.Graph(tmp_path) as other, pytest.raises(pontis.MismatchError, match="pass ids instead"):
        ring.degrees(other.nodes([0]))


def test_results_and_graphs_can_be_pickled(ring):
    blocks = pickle.loads(pickle.dumps(ring.sample([5], ["all"])))
    assert blocks.nodes[0] == 5 and sorted(blocks.nodes) == [4, 5, 6]
    with pickle.loads(pickle.dumps(ring)) as again:
        assert again.degrees(blocks.nodes).tolist() == [2, 2, 2]


def test_ranks_take_equally_many_steps_over_every_seed():
    for total, size, ranks in [(10, 3, 1), (9, 4, 2), (13, 2, 3), (140, 70, 2), (3, 9, 3)]:
        shares = [Share(total, size, rank, ranks, drop_last=False) for rank in range(ranks)]
        assert len({share.steps for share in shares}) == 1
        batches = [(share, share.batch(step)) for share in shares for step in range(share.steps)]
        assert all(0 < len(rows) <= size for _, rows in batches)
        assert sorted(s.rank + ranks * row for s, rows in batches for row in rows) == list(range(total))
    whole = Share(13, 2, 2, 3, drop_last=True)
    assert [whole.batch(step) for step in range(whole.steps)] == [range(2), range(2, 4)]
    with pytest.raises(pontis.InvalidError, match="2 seeds cannot give each of 3 ranks"):
        Share(2, 5, 0, 3, drop_last=False)


def test_each_type_numbers_its_own_categories(tmp_path, start_server):
    (tmp_path / "n.csv").write_text("id,type,tags\n0,film,War|Comedy|War\n1,book,War\n2,book,[]\n3,film,\n")
    (tmp_path / "e.csv").write_text("src,dst\n0,1\n")
    tables = ["--nodes", tmp_path / "n.csv", "--edges", tmp_path / "e.csv", "--num_partitions=2"]
    folder = harness.partition(tmp_path / "g", *tables, "--column=tags:categories")
    servers = [start_server(folder, shard, 2).address for shard in range(2)]
    for where in ({"data_dir": folder}, {"servers": servers}):
        with pontis.Graph(**where) as graph:
            film, book = (graph.schema.feature("tags", name) for name in ("film", "book"))
            assert (film.kind, film.classes, book.classes) == ("categories", ("Comedy", "War"), ("War",))
            rows = [row if row is None else row.tolist() for row in graph.values("tags", [0, 1, 2, 3])]
            assert rows == [[1, 0, 1], [0], [], None]
            with pytest.raises(pontis.InvalidError, match=r"read it with values\(\)"):
                graph.features("tags", [0])
