"""pontis.build(): what goes in as arrays comes back from the graph."""

import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

import harness
import pontis

EDGES = {"src": [0, 1, 2], "dst": [1, 2, 0]}


@pytest.fixture
def built(tmp_path, cleanup):
    def build(name="G", **arguments):
        pontis.build(tmp_path / name, **arguments)
        return cleanup.enter_context(pontis.Graph(tmp_path / name))

    return build


def test_row_numbers_and_ids_give_the_same_graph(built):
    x = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    nodes = {"x": x, "label": [10, 2, -1, 2], "split": ["train", "valid", None, "test"]}
    edges = EDGES | {"weight": [0.1, 2, 3]}
    for graph in (
        built("rows", nodes=nodes, edges=edges),
        built("ids", nodes={"id": range(4)} | nodes, edges=edges),
    ):
        np.testing.assert_equal(graph.features("x", range(4)), x)
        classes = graph.schema.feature("label").classes
        assert [n is not None and classes[n] for n in graph.values("label", range(4))] == [
            "10",
            "2",
            False,
            "2",
        ]
        assert graph.nodes(range(4)).splits.tolist() == ["train", "valid", "none", "test"]
        found = graph.neighbors(range(4), with_weights=True)
        assert found.tolist() == [[1], [2], [0], []]
        np.testing.assert_equal(found.weights, np.float32(edges["weight"]))


@pytest.mark.parametrize(
    "labels",
    [
        [0, -1, None, 1],
        np.array([[0], [-1], [-1], [1]]),
        np.array([[0], [np.nan], [np.nan], [1]]),
        np.ma.array([0, 7, 7, 1], mask=[0, 1, 1, 0]),
    ],
    ids=["list", "column", "column with NaN", "masked"],
)
@pytest.mark.parametrize("ids", [{}, {"id": range(4)}], ids=["rows", "ids"])
def test_a_missing_label_is_no_class(built, labels, ids):
    graph = built(nodes=ids | {"label": labels}, edges=EDGES, missing_label=-1)
    assert graph.schema.feature("label").classes == ("0", "1")
    assert list(graph.values("label", range(4))) == [0, None, None, 1]


def test_a_negative_fraction_does_not_pass_for_a_missing_label(built):
    with pytest.raises(pontis.BuildError, match="label_kind"):
        built(nodes={"id": range(3), "label": [1, -1.5, 2]}, edges=EDGES)


def test_a_masked_value_is_missing(built):
    graph = built(nodes={"age": np.ma.array([2**60 + 1, 7, 3], mask=[0, 1, 0])}, edges=EDGES)
    assert list(graph.values("age", range(3))) == [2**60 + 1, None, 3]
    with pytest.raises(pontis.InvalidError, match="masked"):
        built("H", nodes={"x": np.ma.masked_equal(np.eye(3), 0)}, edges=EDGES)


def test_each_dtype_becomes_its_kind(built):
    names = ["007", 'a,"b"\nc', "日本"]
    nodes = {
        "id": names,
        "age": [1.5, np.nan, 3],
        "big": np.array([2**62 + 1, -5, 0]),
        "note": ["12", None, "x y"],
        "tags": [[2**63, 1], [3], None],
        "city": ["b", "a", "b"],
    }
    days = np.array(["1970-01-02", "1970-01-01"], "datetime64[D]")
    graph = built(
        nodes=nodes, edges={"src": names[:2], "dst": names[1:], "time": days}, kinds={"city": "category"}
    )
    assert graph.features("age", names, fill=-1).tolist() == [[1.5], [-1], [3]]
    assert graph.features("big", names).tolist() == nodes["big"].tolist()
    assert list(graph.values("note", names)) == [b"12", None, b"x y"]
    assert [np.asarray(row).tolist() for row in graph.values("tags", names)] == nodes["tags"]
    assert [graph.schema.feature("city").classes[n] for n in graph.features("city", names)] == nodes["city"]
    assert graph.neighbors(names, with_times=True).times.tolist() == [86400, 0]


def test_kinds_say_whether_a_column_that_the_split_follows_is_the_time(built):
    edges = EDGES | {"split": ["train", "train", "test"], "sent": [10**9, 10**9 + 1, 10**9 + 2]}
    with pytest.raises(pontis.BuildError, match=r'add kinds={"sent": "time"}, .* kinds={"sent": "int64"}'):
        built(edges=edges)
    features = built("feature", edges=edges, kinds={"sent": "int64"}).schema.features
    assert [feature.name for feature in features] == ["sent"]
    timed = built("timed", edges=edges, kinds={"sent": "time"})
    assert timed.neighbors([0], with_times=True).times.tolist() == [10**9]


def test_placement_may_be_a_table_but_not_a_bare_column(tmp_path):
    table = {"id": [2, 1, 0], "partition": [1, 0, 0]}
    assert pontis.build(tmp_path / "A", edges=EDGES, placement=table)["cut"] == pytest.approx(2 / 3)
    with pytest.raises(pontis.BuildError, match='placement="the table" has no row for 1 of the 3 nodes'):
        pontis.build(tmp_path / "B", edges=EDGES, placement={"id": [0, 1], "partition": [0, 0]})
    with pytest.raises(pontis.InvalidError, match="a table of id and partition"):
        pontis.build(tmp_path / "B", edges=EDGES, placement=np.array([0, 0, 1]))


def test_placement_is_a_word_or_a_path(tmp_path):
    edges = {"src": [0, 1, 2, 3], "dst": [1, 0, 3, 2]}
    assert pontis.build(tmp_path / "A", edges=edges, num_partitions=2, placement="locality")["cut"] == 0
    (tmp_path / "apart.csv").write_text("id,partition\n0,0\n1,1\n2,0\n3,1\n")
    assert (
        pontis.build(tmp_path / "B", edges=edges, num_partitions=2, placement=tmp_path / "apart.csv")["cut"]
        == 1
    )


def test_types_with_their_own_ids(built):
    nodes = {"user": {"x": np.eye(2)}, "item": {"id": [1, "pen"], "x": np.ones((2, 3))}}
    graph = built(
        nodes=nodes, edges={("user", "buys", "item"): {"src": [1, 1], "dst": [1, "pen"]}}, reverse=True
    )
    bought = graph.neighbors({"user": np.array([1])}, order="id")[0]
    assert bought == ["item:1", "item:pen"] and bought.bare_ids.tolist() == [1, "pen"]
    assert graph.neighbors(["item:1", "user:0"]).tolist() == [["user:1"], []]
    assert graph.features("x", bought).shape == (2, 3)
    with pytest.raises(pontis.InvalidError, match=r"widths \[2, 3\]"):
        graph.features("x", ["user:1", "item:1"])
    with pytest.raises(pontis.InvalidError, match="each node type has its own ids"):
        graph.degrees([1])
    with pytest.raises(pontis.UnknownIdError, match=r"'item:0' \(position 2\)"):
        graph.degrees({"user": [0, 1], "item": [0]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": {"src": [0]}}, "edges: .*dst"),
        ({"edges": {"src": [0], "dst": [1, 2]}}, "differ in length"),
        ({"edges": {"src": [2.0**60], "dst": [1]}}, "edges, row 0, column src: .*rounded"),
        ({"edges": np.zeros((2, 3))}, "must be a dict of arrays"),
        ({"data": EDGES}, "edges="),
        ({"edges": EDGES, "kinds": {"city": "category"}}, 'no table has a column "city"'),
        ({"edges": EDGES, "nodes": {"id": [0, 1]}}, r"edges, row 1\b.*2.*add_missing_nodes=True"),
        (
            {"edges": {("a", "to", "a"): EDGES}, "nodes": {"a": {"x": np.eye(2)}}},
            r"edges\[\('a', 'to', 'a'\)\], row",
        ),
        ({"edges": {("a:b", "to", "a"): EDGES}}, "without : = or /"),
        ({"edges": EDGES | {"c": np.ones(3, complex)}}, 'edges: the column "c": complex128'),
        ({"edges": EDGES | {"c": [[1], 2, None]}}, "both lists and single values"),
        ({"edges": EDGES | {"c": [{"a": 1}] * 3}}, 'struct.*kinds={"c": "skip"}'),
        (
            {"edges": EDGES, "nodes": {"label": [0, 1, -1]}},
            "missing_label=-1 leaves .* missing_label='' makes",
        ),
        ({"edges": EDGES, "nodes": {"label": ["a b", "c", "c"]}}, 'label_kind="class" or label_kind="set"'),
        (
            {"edges": {"user": [0], "item": [0]}, "kinds": {"user": "src", "item": "dst"}},
            r'edges={\("user", "edge", "item"\): ...}',
        ),
        ({"edges": EDGES, "no_such_option": 1}, "no_such_option"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, arguments, message):
    with pytest.raises(pontis.Error, match=message):
        pontis.build(tmp_path / "G", **arguments)
    assert not (tmp_path / "G").exists()


def test_a_graph_is_replaced_only_on_request(built):
    built(edges=EDGES)
    with pytest.raises(pontis.BuildError, match="overwrite"):
        built(edges=EDGES)
    assert built(edges=EDGES, undirected=True, overwrite=True).count_edges() == 6


def test_ids_of_any_size_and_class_are_their_text(built):
    for name, ids in enumerate([[2**64 - 1, 1], [2**64, 1], [2**63, -5], [uuid.UUID(int=1), b"b"]]):
        graph = built(str(name), nodes={"id": ids, "f": [1, 2]}, edges={"src": ids[:1], "dst": ids[1:]})
        texts = [each.decode() if isinstance(each, bytes) else str(each) for each in ids]
        assert graph.features("f", texts).tolist() == [[1], [2]]


def test_arrays_of_any_layout(built):
    x = np.arange(6).reshape(3, 2)
    nodes = {
        "half": x.astype("f2"),
        "swapped": x.astype(">i4"),
        "by_column": np.asfortranarray(x),
        "odd": x % 2 > 0,
    }
    graph = built(nodes=nodes | {"strided": x[:, 1]}, edges=EDGES)
    for name, values in (nodes | {"strided": x[:, 1:]}).items():
        np.testing.assert_equal(graph.features(name, range(3)), values)


def test_paths_go_beside_tables(built, tmp_path):
    (tmp_path / "parts").mkdir()
    files = [tmp_path / "parts" / "a.csv", tmp_path / "parts" / "b.csv"]
    files[0].write_text("src;dst;weight\n0;1;1,5\n")
    files[1].write_text("src;dst;weight\n1;2;2,5\n")
    texts, nodes = [*map(str, files)], {"f": [1, 2, 3]}
    forms = [files, texts, tmp_path / "parts", f"{tmp_path}/parts/*.csv", {"e": texts}, {"e": files}]
    for number, edges in enumerate([*forms, [files[0], {"src": [1], "dst": [2], "weight": [2.5]}]]):
        found = built(str(number), nodes=nodes, edges=edges).neighbors(range(3), with_weights=True)
        assert found.tolist() == [[1], [2], []] and found.weights.tolist() == [1.5, 2.5]
    (tmp_path / "users").write_text("id\n0\n1\n2\n3\n")
    typed = built("typed", nodes={"u": [str(tmp_path / "users")]}, edges={("u", "e", "u"): texts})
    assert (typed.count_nodes("u"), typed.count_edges("e")) == (4, 2)
    assert built("ids", edges={"src": texts[:1], "dst": texts[1:]}).neighbors(texts[0]).tolist() == [
        texts[1:]
    ]


@pytest.mark.plain
def test_only_what_a_build_needs_is_imported(tmp_path):
    program = f"""
import sys, numpy, pontis
assert "pyarrow" not in sys.modules
nodes = {{"x": numpy.eye(2), "label": ["a", None], "tags": [[1], [2, 3]], "train_mask": [True, False]}}
pontis.build({str(tmp_path)!r}, nodes=nodes, edges={{"src": [0], "dst": [1]}})
print(*sorted({{"pandas", "polars", "pyarrow", "scipy", "torch"}} & set(sys.modules)))
"""
    env = {"PYTHONPATH": harness.ROOT / "client" / "python", "PONTIS_BUILD": harness.BUILD}
    assert harness.run(Path(sys.executable), "-c", program, env=env).stdout == "pyarrow\n"


def test_ids_that_would_be_suspect_in_a_file_are_taken_as_they_are(built):
    ids = [1, 2, 3, -1, "NA", "pen", "7.0"]
    assert built(edges={"src": ids, "dst": ids[::-1]}).neighbors(["pen", -1]).tolist() == [[2], ["-1"]]
