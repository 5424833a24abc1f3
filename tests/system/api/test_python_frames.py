"""pontis.build() on data frames and sparse matrices."""

import tracemalloc
from decimal import Decimal
from pathlib import PurePath

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse

import harness
import pontis
from partition_files import Graph
from pontis import _tables
from pontis._sources import Source

EDGES = {"src": [0, 1, 2], "dst": [1, 2, 0]}


@pytest.fixture
def built(tmp_path, cleanup):
    def build(**arguments):
        pontis.build(tmp_path / "G", **arguments)
        return cleanup.enter_context(pontis.Graph(tmp_path / "G"))

    return build


@pytest.mark.parametrize("way", ["file", "arrays", "frame"])
def test_a_negative_label_means_the_same_in_files_arrays_and_frames(tmp_path, way):
    def classes(labels, **options):
        frame = pd.DataFrame({"id": range(len(labels)), "label": labels})
        if way == "file":
            frame.to_csv(tmp_path / "n", index=False)
            (tmp_path / "e").write_text("src,dst\n0,1\n")
            words = [f"--{name}={value}" for name, value in options.items()]
            done = harness.run(
                "graph_partition",
                "--nodes=n",
                "--edges=e",
                "--output=G",
                "--overwrite",
                *words,
                cwd=tmp_path,
                status=None,
            )
            if done.returncode:
                raise pontis.BuildError(done.stderr)
        else:
            nodes = frame if way == "frame" else {"label": np.array(labels)}
            pontis.build(tmp_path / "G", nodes=nodes, edges=EDGES, overwrite=True, **options)
        return Graph(tmp_path / "G").column("label")["classes"]

    assert classes([0, 1, 2, -1]) == ["0", "1", "2"]
    for labels in [0, 1, -1], [1, -1, 1], [-2, -1, 2]:
        with pytest.raises(
            pontis.BuildError, match="--missing_label" if way == "file" else "missing_label=-"
        ):
            classes(labels)
    assert classes([0, 1, -1], missing_label=-1) == ["0", "1"]
    assert classes([0, 1, -1], missing_label="") == ["-1", "0", "1"]


FRAME = pd.DataFrame({"id": [2, 0, 1], "f": [20.0, 0.0, 10.0]})
BACKWARDS = pd.DataFrame({"f": [20.0, 10.0, 0.0]}, index=pd.RangeIndex(2, -1, -1))


@pytest.mark.parametrize(
    "nodes",
    [
        FRAME.set_index("id"),
        FRAME.set_index("id").rename_axis("paper"),
        {"f": FRAME.set_index("id")["f"]},
        FRAME.rename(columns={"id": "Node ID"}),
        FRAME.iloc[::-1],
        FRAME.set_axis(["2", "0", "1"])[["f"]],
        FRAME.astype(float),
        pl.DataFrame({"f": [0, 10, 20]}),
        dict(pl.from_pandas(FRAME).to_dict()),
        pa.table(FRAME.set_index("id")),
        pa.table(FRAME.set_index("id").rename_axis("paper")),
        pa.table(FRAME.set_axis(["2", "0", "1"])[["f"]]),
        pa.Table.from_batches(pa.table(BACKWARDS.rename_axis("id")).to_batches(2)),
        pl.from_pandas(FRAME).lazy(),
        pyarrow.dataset.dataset(pa.table(FRAME)),
        {"f": [0, 10, 20], "paper_id": [0, 1, 2], "venue_id": [7, 7, 8]},
    ],
    ids=[
        "id",
        "another name",
        "series",
        "alias",
        "shuffled beside id",
        "texts",
        "floats",
        "polars",
        "polars series",
        "arrow",
        "arrow with another name",
        "arrow with texts",
        "arrow with a range",
        "lazy",
        "dataset",
        "other ids",
    ],
)
def test_features_go_to_the_nodes_that_a_frame_names(built, nodes):
    assert built(nodes=nodes, edges=EDGES).features("f", [0, 1, 2]).ravel().tolist() == [0, 10, 20]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (FRAME.sort_values("id")[["f"]], "rename_axis"),
        ({"f": FRAME["f"], "g": FRAME["f"][::-1]}, "differ in their index"),
        (FRAME.assign(train_mask=True, test_mask=True), "in another mask"),
        (pa.table(FRAME.sort_values("id")[["f"]]), "rename_axis"),
        (pa.table(BACKWARDS), "rename_axis"),
        (pa.table(BACKWARDS.rename_axis("id")).slice(1), 'index "id" is for 3'),
        (FRAME.rename(columns={"id": "user_id"}), '"user_id" may hold the ids'),
        (pa.table({"userId": ["2", "0", "1"]}), '"userId" may hold the ids'),
        ({"id": [2.0**60, "a"]}, "rounded"),
        ({"id": [0, 1, 2], "label": [b"\xff", b"a", b"b"]}, "decode the bytes first"),
        (FRAME.assign(id=pd.Series([2.0**60, 0, 1], dtype=object)), "rounded"),
        (FRAME.set_axis(["id", "id"], axis=1), 'two columns are named "id"'),
    ],
)
def test_a_frame_that_can_mean_two_things_is_refused(built, nodes, message):
    with pytest.raises(pontis.Error, match=message):
        built(nodes=nodes, edges=EDGES)


@pytest.mark.parametrize(
    "options",
    [
        {"kinds": {"userId": "src", "movieId": "dst"}},
        {"column": ["userId:src", "movieId:id", "movieId:dst"]},
    ],
)
def test_a_column_named_as_its_types_end_has_the_ids(built, options):
    graph = built(
        nodes={"movie": pd.DataFrame({"movieId": [2, 0, 1], "year": [2002.0, 2000.0, 2001.0]})},
        edges={("user", "rates", "movie"): pd.DataFrame({"userId": [0, 1], "movieId": [1, 2]})},
        **options,
    )
    assert [feature.name for feature in graph.schema.features] == ["year"]
    assert graph.features("year", {"movie": [0, 1, 2]}).ravel().tolist() == [2000, 2001, 2002]


@pytest.mark.parametrize("src", [[1, 2.0, "b"], [1, Decimal("2.0"), "b"]])
def test_equal_numbers_are_one_node(built, src):
    graph = built(edges={"src": src, "dst": [2, 1, 1]})
    assert graph.count_nodes() == 3 and graph.neighbors([1, 2]).tolist() == [[2], [1]]


def test_decimal_ids_are_not_taken_as_texts(built):
    edges = {"src": [Decimal("1.00"), Decimal("2.00")], "dst": [2, 1]}
    with pytest.raises(pontis.BuildError, match='ids="integers"'):
        built(edges=edges)
    assert built(edges=edges, ids="integers").count_nodes() == 2


def test_messages_name_the_arguments_of_build(built, tmp_path):
    (tmp_path / "e.csv").write_bytes(b"src,dst\n\xe9,a\n")
    with pytest.raises(pontis.BuildError, match=r"with encoding=\.\.\."):
        built(edges=tmp_path / "e.csv")
    with pytest.raises(pontis.BuildError, match="kinds: no table has"):
        built(edges=EDGES, kinds={"city": "category"})


@pytest.mark.parametrize(
    "names",
    [
        "source,target,weight,timestamp",
        "From,To,edge_weight,Time",
        "head,tail,relation,date",
        "node_1,node_2,source,Labels",
    ],
)
def test_a_frame_gives_the_graph_that_its_csv_gives(tmp_path, names):
    frame = pd.DataFrame([[0, 1, 3, 1], [1, 2, 4, 0]], columns=names.split(","))
    frame.to_csv(tmp_path / "e", index=False)
    expected = Graph(harness.partition(tmp_path / "T", "--edges", tmp_path / "e")).fingerprint
    for edges in frame, frame.set_index(names.split(",")[:2]):
        pontis.build(tmp_path / "G", edges=edges, overwrite=True)
        assert Graph(tmp_path / "G").fingerprint == expected


@pytest.mark.parametrize(
    "x",
    [
        scipy.sparse.csr_matrix(np.eye(3)),
        scipy.sparse.dok_array(np.eye(3)),
        pd.Series(list(np.eye(3))),
        pd.Series(np.eye(3, dtype=int).tolist()),
    ],
    ids=["csr", "dok", "arrays", "lists"],
)
def test_vectors_of_one_length_are_dense(built, x):
    np.testing.assert_equal(built(nodes={"x": x}, edges=EDGES).features("x", [0, 1, 2]), np.eye(3))


def test_a_frames_integers_categories_and_masks_are_what_a_model_needs(built):
    masks = {"train_mask": [True, False, False], "val_mask": [0, 1, 0]}
    graph = built(
        nodes=pd.DataFrame({"age": [30, 41, 7], "city": pd.Categorical(["b", "a", None]), **masks}),
        edges=EDGES,
    )
    assert {f.name: f.kind for f in graph.schema.features} == {"age": "dense", "city": "category"}
    assert list(graph.values("city", [0, 1, 2])) == [1, 0, None]
    assert graph.nodes([0, 1, 2]).splits.tolist() == ["train", "valid", "none"]


def test_seconds_in_floats_keep_their_digits(built):
    graph = built(edges=EDGES | {"time": [6.386, 0.57, 7.0]}, time_unit="ms")
    assert graph.neighbors([0, 1, 2], with_times=True).times.tolist() == [6386, 570, 7000]


def test_values_that_arrow_has_no_type_for_are_their_text(built):
    nodes = pd.DataFrame(
        {"age": pd.cut([1, 9, 2], [0, 5, 10]), "time": pd.period_range("1970", periods=3, freq="M")}
    )
    names = pl.DataFrame({"name": pl.Series([PurePath(name) for name in "abc"], dtype=pl.Object)})
    graph = built(nodes=[nodes, names], edges=EDGES)
    assert graph.schema.feature("age").classes == ("(0, 5]", "(5, 10]")
    assert graph.features("time", range(3)).tolist() == [0, 31 * 86400, 59 * 86400]
    assert list(graph.values("name", range(3))) == [b"a", b"b", b"c"]


def test_a_stream_is_read_batch_by_batch(built):
    def batch(cities, mask):
        return pa.record_batch({"city": pa.array(cities).dictionary_encode(), "test_mask": mask})

    batches = [batch(["b", "a"], [True, False]), batch(["c"], [True])]
    graph = built(nodes=pa.RecordBatchReader.from_batches(batches[0].schema, iter(batches)), edges=EDGES)
    assert [graph.schema.feature("city").classes[n] for n in graph.values("city", range(3))] == [
        "b",
        "a",
        "c",
    ]
    assert graph.nodes(range(3)).splits.tolist() == ["test", "none", "test"]


def test_a_wide_sparse_matrix_is_not_made_dense_at_once(tmp_path):
    x = scipy.sparse.eye_array(4000, dtype=np.float32, format="csr")
    tracemalloc.start()
    _tables.write_table(Source("nodes", (), {"x": x}, "nodes"), tmp_path / "t", {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20  # of 64 MB
    rows = pa.ipc.open_stream(tmp_path / "t").read_all()["x"].combine_chunks()
    assert np.flatnonzero(rows.values).tolist() == list(range(0, 4000**2, 4001))


def test_polars_texts_are_written_once(tmp_path, monkeypatch):
    monkeypatch.setattr(_tables, "BATCH_BYTES", 10_000)
    monkeypatch.setattr(_tables, "COLUMN_BYTES", 0)
    texts = [f"{number:0100}" for number in range(1000)]
    frame = pl.DataFrame({"id": texts, "tags": [[text] for text in texts]})
    _tables.write_table(Source("nodes", (), frame, "nodes"), tmp_path / "t", {})
    assert len(list(pa.ipc.open_stream(tmp_path / "t"))) > 10
    assert (tmp_path / "t").stat().st_size < 300_000


def test_an_adjacency_matrix_has_a_node_for_each_row(built):
    entries = [1.5, 2, 1, 0], ([0, 2, 2, 1], [1, 0, 0, 2])
    found = built(edges=scipy.sparse.coo_array(entries, (4, 4))).neighbors(range(4), with_weights=True)
    assert found.tolist() == [[1], [], [0], []] and found.weights.tolist() == [1.5, 3]


@pytest.mark.parametrize("types", [None, ("user", "rates", "movie")])
def test_a_rectangular_matrix_joins_two_types(built, types):
    matrix = scipy.sparse.dok_array(np.array([[0, 0, 0], [0, 1, 0]], bool))
    rows, _, columns = types or ("row", "edge", "column")
    graph = built(edges={types: matrix} if types else matrix, nodes={rows: {"f": [5, 6]}})
    assert (graph.count_nodes(rows), graph.count_nodes(columns)) == (2, 3)
    assert graph.neighbors({rows: [0, 1]}).tolist() == [[], [f"{columns}:1"]]
