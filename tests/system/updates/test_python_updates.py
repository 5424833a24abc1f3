"""Versions and updates from Python. A fresh build of the same frames is the truth."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import harness
import pontis

pytestmark = pytest.mark.plain

PEOPLE = pd.DataFrame(
    {
        "id": ["ann", "bob", "cy", "dee"],
        "x": [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0], [6.0, 7.0]],
        "label": ["cat", "dog", "cat", "dog"],
    }
)
FRIENDS = pd.DataFrame(
    {
        "src": ["ann", "ann", "bob"],
        "dst": ["bob", "cy", "dee"],
        "weight": [1.0, 2.0, 0.5],
        "time": pd.to_datetime(["2031-01-01", "2031-01-02", "2031-01-03"]),
    }
)
NEW_PEOPLE = pd.DataFrame({"id": ["eve", "ann"], "x": [[8.0, 9.0], [0.1, 0.2]], "label": ["ant", "dog"]})
NEW_FRIENDS = pd.DataFrame(
    {"src": ["eve"], "dst": ["dee"], "weight": [4.0], "time": pd.to_datetime(["2031-02-01 10:00"])}
)
SPLITS = ["train", "valid", "test"]


def cells(graph, items, of):
    """Each item's type, split, weight and features, with classes by name."""
    rows = [list(row) for row in zip(items.types, items.splits, items.weights.tolist(), strict=True)]
    for column in (column for column in graph.schema.features if column.of == of):
        own = np.flatnonzero(items.types == column.type)
        for at, value in zip(own, graph.values(column.name, items[own]), strict=True):
            if value is not None and column.classes:
                value = sorted(column.classes[number] for number in np.atleast_1d(value))
            rows[at].append(value.tobytes() if isinstance(value, np.ndarray) else value)
    return rows


def contents(graph):
    nodes, edges = graph.pass_nodes(), graph.pass_edges(edge_splits=SPLITS)
    assert (len(nodes), len(edges)) == (graph.count_nodes(), graph.count_edges())
    neighbors = map(sorted, graph.neighbors(nodes).tolist())
    listed = zip(edges, edges.times.tolist(), cells(graph, edges, "edge"), strict=True)
    return (
        dict(zip(nodes, zip(cells(graph, nodes, "node"), neighbors, strict=True), strict=True)),
        sorted(map(repr, listed)),
    )


@pytest.fixture
def built(tmp_path_factory, cleanup):
    def build(**tables):
        folder = tmp_path_factory.mktemp("graph")
        pontis.build(folder, **tables)
        return cleanup.enter_context(pontis.Graph(folder))

    return build


@pytest.fixture
def folder(tmp_path):
    pontis.build(tmp_path / "G", nodes=PEOPLE, edges=FRIENDS, undirected=True, time_unit="ms")
    return tmp_path / "G"


@pytest.fixture(params=["embedded", "on two shards"])
def settings(request, folder, start_server):
    if request.param == "embedded":
        return {"data_dir": folder}
    return {"servers": [server.address for server in [start_server(folder, shard, 2) for shard in (0, 1)]]}


@pytest.fixture
def graph(folder, cleanup):
    return cleanup.enter_context(pontis.Graph(folder))


def as_file(frame, path):
    frame.to_parquet(path)
    return path


FORMS = {
    "pandas": lambda frame, _: frame,
    "polars": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.table(frame),
    "dict": lambda frame, _: {name: frame[name].to_numpy() for name in frame},
    "rows": lambda frame, _: frame.to_dict("records"),
    "pieces": lambda frame, _: [frame[:1], frame[1:]],
    "path": as_file,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_what_a_fresh_build_has(graph, built, tmp_path, form):
    tables = {"nodes": NEW_PEOPLE, "edges": NEW_FRIENDS, "remove_nodes": PEOPLE[2:3]}
    tables["remove_edges"] = FRIENDS[:1]
    given = {name: FORMS[form](frame, tmp_path / f"{name}.parquet") for name, frame in tables.items()}
    assert graph.update(**given, remove_by="time") == graph.version == 1
    nodes, edges = pd.concat([PEOPLE[1::2], NEW_PEOPLE]), pd.concat([FRIENDS[2:], NEW_FRIENDS])
    assert contents(graph) == contents(built(nodes=nodes, edges=edges, undirected=True, time_unit="ms"))


def test_tables_by_type_and_every_way_to_name_removed_nodes(built):
    def tables(users, ratings):
        nodes = {"user": {"id": users, "age": [20.0 + user for user in users]}, "item": {"id": range(3)}}
        return {"nodes": nodes, "edges": {("user", "rates", "item"): ratings}}

    graph = built(**tables(range(9), scipy.sparse.csr_matrix(np.ones((9, 3)) * 2)), reverse=True)
    graph.update(**tables([9], [{"src": 9, "dst": 1, "weight": 5}]))
    for removed in ["user:0"], {"user": [1]}, {"user": np.array([2])}, {"user": [{"id": 3}]}, {"user:4"}:
        graph.update(remove_nodes=removed)
    graph.update(remove_nodes=graph.nodes({"user": [5, 6]}))
    gone = scipy.sparse.csr_matrix(([1, 1], ([7, 8], [0, 2])))
    assert graph.update(remove_edges={("user", "rates", "item"): gone}) == 8
    left = {"src": [7, 7, 8, 8, 9], "dst": [1, 2, 0, 1, 1], "weight": [2, 2, 2, 2, 5]}
    assert contents(graph) == contents(built(**tables([7, 8, 9], left), reverse=True))


def test_a_row_changes_only_the_cells_that_it_has(graph):
    graph.update(nodes=[{"id": "ann", "label": "dog"}, {"id": "bob", "x": np.array([9, 9]), "label": None}])
    assert graph.features("x", ["ann", "bob"]).tolist() == [[0, 1], [9, 9]]
    assert graph.features("label", ["ann", "bob"]).tolist() == [1, 1]
    graph.update(nodes=[{"id": "bob", "label": None}], clear_empty_cells=True)
    assert list(graph.values("label", ["ann", "bob"])) == [1, None]
    before = contents(graph)
    graph.update(nodes=[], edges=[], remove_nodes=[], remove_edges=FRIENDS[:0], remove_by="time,split")
    assert contents(graph) == before


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (
            {"edges": {"src": ["ann", "ann"], "dst": ["dee", "zed"]}},
            r"edges, row 1.*zed.*add_missing_nodes=True",
        ),
        ({"nodes": [PEOPLE, {"id": ["eve"], "x": [[1, 2, 3]]}]}, r"nodes\[1\], row 0.*3 numbers"),
        ({"nodes": [{"id": "eve", "age": 3}]}, "nodes.*age"),
        ({"remove_nodes": ["ann", "zed"]}, "remove_nodes, row 1.*zed"),
        ({"nodes": {"x": np.ones((2, 2))}}, 'nodes: there is no column "id"'),
        ({"remove_nodes": PEOPLE[["x"]]}, 'remove_nodes: there is no column "id"'),
        ({"nodes": [{"id": "eve"}, "fay"]}, r"nodes\[1\] is not a dict"),
        ({"nodes": [{"id": "ann"}, {"id": "cy", "x": None}], "clear_empty_cells": True}, "the same keys"),
        ({"nodes": NEW_PEOPLE, "batch": 7}, "batch"),
        ({}, "give the tables"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(graph, update, message):
    with pytest.raises(pontis.Error, match=message) as caught:
        graph.update(**update)
    assert "--" not in str(caught.value) and ".arrows" not in str(caught.value)
    assert graph.refresh() == 0


def test_row_numbers_are_the_ids_of_a_table_of_all_nodes(built):
    graph = built(nodes={"x": np.zeros((3, 2))}, edges={"src": [0], "dst": [1]})
    graph.update(nodes={"x": np.arange(8).reshape(4, 2)})
    assert graph.features("x", [3, 0]).tolist() == [[6, 7], [0, 1]]


def test_row_numbers_are_no_ids_in_a_graph_that_has_others(built):
    for ids in ["a", "b"], [1, 2]:
        graph = built(nodes={"id": ids, "age": [1.0, 2]}, edges={"src": ids, "dst": ids})
        with pytest.raises(pontis.InvalidError, match='no column "id"'):
            graph.update(nodes={"age": [5.0, 6]})
        with pytest.raises(pontis.InvalidError, match="a matrix numbers the nodes"):
            graph.update(edges=scipy.sparse.csr_matrix(np.eye(2, dtype=bool)))
    nodes = {"user": {"age": [1.0, 2]}, "item": {"id": ["a"], "age": [1.0]}}
    graph = built(nodes=nodes, edges={("user", "buys", "item"): {"src": [0], "dst": ["a"]}})
    with pytest.raises(pontis.InvalidError, match='no column "id"'):
        graph.update(nodes={"item": {"age": [5.0]}})
    graph.update(nodes={"user": {"age": [5.0, 6]}})
    assert graph.features("age", {"user": [0, 1]}).ravel().tolist() == [5, 6]


def test_a_mask_is_no_list_of_ids(built):
    graph = built(edges={"src": [0, 1], "dst": [1, 2]})
    mask = np.array([False, False, True])
    masks = [mask, mask.tolist(), pd.Series(mask), pl.Series(mask), pa.array(mask), {"node": mask}, True]
    for update in [
        *({"remove_nodes": each} for each in masks),
        {"nodes": [{"id": True}]},
        {"edges": {"source": mask, "target": [0, 1, 2]}},
        {"remove_edges": pd.DataFrame({"src": [0, 1, 2], "dst": mask})},
    ]:
        with pytest.raises(pontis.Error, match="bool"):
            graph.update(**update)
    assert graph.refresh() == 0


def test_one_event_of_a_pair_is_removed_by_its_time(built):
    graph = built(edges={"src": [0, 0, 0], "dst": [1, 1, 1], "time": [5, 6, 7]})
    graph.update(remove_edges=[{"src": 0, "dst": 1, "time": 6}], remove_by=["time"])
    assert sorted(graph.pass_edges().times) == [5, 7]
    with pytest.warns(UserWarning, match='remove_by="time"'):
        graph.update(remove_edges=[{"src": 0, "dst": 1, "time": 5}])
    assert graph.count_edges() == 0


def test_missing_ends_are_added_as_in_the_build_unless_told_otherwise(built):
    graph = built(edges={"src": [0], "dst": [1]})
    with pytest.raises(pontis.DataError, match="no node"):
        graph.update(edges=[{"src": 1, "dst": -1}], add_missing_nodes=False)
    graph.update(edges=[{"src": 1, "dst": -1}])
    assert graph.neighbors(1).tolist() == [["-1"]]


def test_a_retry_applies_once_and_does_not_move_back(graph):
    batch = {"nodes": NEW_PEOPLE, "edges": NEW_FRIENDS, "batch_id": "first"}
    assert [graph.update(**batch), graph.update(remove_nodes=["cy"]), graph.update(**batch)] == [1, 2, 1]
    assert (graph.version, graph.degrees("eve").tolist()) == (2, [1])


def test_only_its_own_calls_move_a_graph(settings):
    with pontis.Graph(**settings) as writer, pontis.Graph(**settings) as reader:
        first, friends, edges = contents(reader), reader.neighbors("ann", order="id"), reader.pass_edges()
        loader = reader.batches([2], features="x", batch_size=1, epochs=2, prefetch=1)
        seen = next(loader).blocks.seeds.tolist()
        writer.update(nodes=NEW_PEOPLE, remove_nodes=["cy"])
        assert writer.features("x", "eve").tolist() == [[8, 9]]
        assert (reader.version, contents(reader)) == (0, first)
        assert (reader.refresh(), contents(reader)) == (1, contents(writer))
        assert reader.schema.feature("label").classes == ("cat", "dog", "ant")
        assert friends.tolist() == [["bob", "cy"]] and ("cy", "ann") in edges.tolist()
        assert sorted(seen + [batch.blocks.seeds[0] for batch in loader]) == sorted([*PEOPLE["id"]] * 2)
        with pytest.raises(pontis.HandleError, match="removed in version 1"):
            reader.features("x", friends.items)
        with pytest.raises(pontis.NotFoundError):
            reader.at(2)
        earlier, unread = reader.at(0), reader.pass_nodes()
        reader.refresh()
    with earlier:
        assert (contents(earlier), earlier.schema.feature("label").classes) == (first, ("cat", "dog"))
    for closed in unread.tolist, reader.refresh, lambda: next(loader), lambda: reader.update(nodes=PEOPLE):
        with pytest.raises(pontis.ClosedError):
            closed()


def test_a_pickled_graph_has_the_same_version(settings):
    with pontis.Graph(**settings) as graph:
        pickles = [pickle.dumps(graph)]
        graph.update(nodes=NEW_PEOPLE)
        pickles.append(pickle.dumps(graph))
        graph.update(remove_nodes=["eve"])
        for version, pickled in enumerate(pickles):
            with pickle.loads(pickled) as again, pontis.Graph(**settings, graph_version=version) as opened:
                assert (again.version, again.count_nodes()) == (version, 4 + version)
                assert contents(again) == contents(opened)
                assert again.refresh() == 2


@pytest.mark.parametrize("move", ["refresh", "update"])
def test_a_graph_follows_a_compaction(graph, folder, move):
    graph.update(nodes=NEW_PEOPLE, edges=NEW_FRIENDS, remove_nodes=["bob"])
    pickled, build, before = pickle.dumps(graph), graph.schema.fingerprint, contents(graph)
    nodes, edges, loader = graph.nodes(["eve", "ann"]), graph.pass_edges(), graph.batches([2], features="x")
    with pickle.loads(pickled) as copy:
        harness.partition(folder, "--compact", folder, "--overwrite")
        assert (graph.refresh() if move == "refresh" else graph.update(nodes=NEW_PEOPLE)) == copy.refresh()
        assert copy.schema == graph.schema and graph.schema.fingerprint != build
    assert (graph.node_limit, contents(graph)) == (4, before)
    assert graph.nodes(nodes).handles.tolist() != nodes.handles.tolist()
    assert graph.features("x", nodes)[0].tolist() == [8, 9]
    assert sorted(next(loader).blocks.seeds) == ["ann", "cy", "dee", "eve"]
    for of_the_old_build in lambda: graph.edges(edges), lambda: pickle.loads(pickled):
        with pytest.raises(pontis.MismatchError, match=build):
            of_the_old_build()


def test_a_graph_on_a_cluster_follows_a_compaction(folder, tmp_path, zk_args, start_server):
    old = start_server(folder, 0, 1, *zk_args)
    with pontis.Graph(zk_addr=zk_args[1], zk_path=zk_args[3]) as graph:
        graph.update(nodes=NEW_PEOPLE, edges=NEW_FRIENDS, remove_nodes=["bob"])
        before, pickled, build = contents(graph), pickle.dumps(graph), graph.schema.fingerprint
        start_server(harness.partition(tmp_path / "G2", "--compact", folder), 0, 1, *zk_args)
        harness.wait_until(lambda: graph.refresh() and graph.schema.fingerprint != build, "the move")
        with pickle.loads(pickled) as copy:
            assert (copy.schema.fingerprint, copy.version, contents(copy)) == (build, 1, before)
        old.kill()
        assert contents(graph) == before
        assert graph.update(remove_nodes=["eve"]) == 2 and graph.count_nodes() == 3


def test_a_log_elsewhere_is_found_from_another_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pontis.Graph("G", update_log="log") as graph:
        monkeypatch.chdir(folder)
        graph.update(nodes=NEW_PEOPLE)
        with pickle.loads(pickle.dumps(graph)) as again:
            assert again.has_nodes("eve").all() and any((tmp_path / "log").iterdir())


def test_handles_have_gaps(graph):
    removed, old_edges = graph.nodes("bob").handles, graph.find_edges("ann", "bob").items.handles
    graph.update(nodes=NEW_PEOPLE, edges=pd.concat([NEW_FRIENDS] * 9), remove_nodes=["bob"])
    nodes, edges = graph.pass_nodes(), graph.pass_edges()
    assert (graph.count_nodes(), graph.node_limit, nodes.handles.max()) == (4, 5, 4)
    assert edges.handles.max() >= graph.count_edges()
    assert graph.nodes(handles=nodes.handles) == nodes
    assert graph.edges(edges.handles).tolist() == edges.tolist()
    for wrong in removed, [5], [-1]:
        with pytest.raises(pontis.HandleError):
            graph.nodes(handles=wrong).tolist()
    for wrong in old_edges, [2**40], [-1]:
        with pytest.raises(pontis.HandleError):
            graph.edges(wrong).tolist()


def test_threads_read_whole_versions_while_others_write(graph):
    """In version v, the hub's only neighbour is the node v, whose x is v too."""
    graph.update(nodes=[{"id": "hub"}, {"id": 1, "x": [1, 1]}], edges=[{"src": "hub", "dst": 1}])
    done = threading.Event()

    def read():
        seen = []
        while not done.is_set():
            graph.refresh()
            (found,) = graph.neighbors("hub").items
            seen.append(found)
            for batch in graph.batches([], features="x", fill=0, batch_size=9):
                (own,) = [at for at, name in enumerate(batch.blocks.nodes) if isinstance(name, int)]
                assert batch.features["x"][own, 0] == batch.blocks.nodes[own] >= found
        return seen

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for v in range(2, 20):
                rows = {"nodes": [{"id": v, "x": [v, v]}], "edges": [{"src": "hub", "dst": v}]}
                assert graph.update(**rows, remove_nodes=[v - 1]) == v
        finally:
            done.set()
        assert all(seen == sorted(seen) for seen in (reader.result() for reader in readers))
    gc.collect()
    assert len(graph._session.siblings) == 1


def test_a_stream_of_real_ratings_equals_their_build(built):
    ratings = pd.read_csv(harness.shared_data("bitcoin-otc") / "edges.csv.gz")[::5]
    graph = built(edges=ratings[::2], reverse=True)
    for _, part in ratings[1::2].groupby("split"):
        graph.update(edges=part)
    users = np.unique(ratings[["src", "dst"]])
    graph.update(remove_nodes=users[::50])
    left = ratings[~ratings.src.isin(users[::50]) & ~ratings.dst.isin(users[::50])]
    fresh = built(nodes={"id": np.setdiff1d(users, users[::50])}, edges=left, reverse=True)
    assert contents(graph) == contents(fresh)
