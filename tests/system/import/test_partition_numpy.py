"""graph_partition --numpy."""

import numpy as np
import pytest

import harness
from partition_files import Edge, Graph, Node

EDGES = np.array([[0, 2, 2], [1, 0, 2]])


def run(folder, arrays, *args, status=0):
    for name, array in {"edge_index": EDGES, **arrays}.items():
        np.save(folder / f"{name}.npy", array)
    return harness.run("graph_partition", "--numpy", folder, "--output", folder / "G", *args, status=status)


def load(folder, *args, **arrays):
    run(folder, arrays, *args)
    return Graph(folder / "G")


def test_every_array_arrives(tmp_path):
    graph = load(
        tmp_path,
        edge_weight=np.array([0.5, 2, 0]),
        x=np.array([[1, 2], [3, 4], [np.nan, np.nan], [7, 8]], np.float32),
        y=np.array([10, 9, -1, 10]),
        train_idx=np.array([3, 0, 3]),
        valid_idx=np.array([]),
        test_idx=np.array([1], np.uint8),
    )
    assert graph.nodes == {
        "0": Node("node", "train", 1, {"label": "10", "x": (1, 2)}),
        "1": Node("node", "test", 1, {"label": "9", "x": (3, 4)}),
        "2": Node("node", "none", 1, {}),
        "3": Node("node", "train", 1, {"label": "10", "x": (7, 8)}),
    }
    assert graph.column("label")["classes"] == ["9", "10"]
    rows = [("1", "0", 0.5), ("0", "2", 2), ("2", "2", 0)]
    assert graph.edges == {Edge(src, dst, "edge", "train", weight, None, ()): 1 for src, dst, weight in rows}


@pytest.mark.parametrize(
    ("index_type", "x_type"), [("i8", "f8"), ("u4", "i1"), (">i2", ">f4"), (">u8", ">f2"), ("i4", ">i8")]
)
@pytest.mark.parametrize(("order", "pairs"), [("C", False), ("F", False), ("C", True)])
def test_dtypes_and_orders(tmp_path, index_type, x_type, order, pairs):
    edges, x = (EDGES.T if pairs else EDGES), np.array([[1, -2], [3, 4], [5, 6]])
    graph = load(tmp_path, edge_index=edges.astype(index_type, order), x=x.astype(x_type, order))
    assert graph.pairs() == [("0", "2"), ("1", "0"), ("2", "2")]
    assert graph.values("x") == {"0": (1, -2), "1": (3, 4), "2": (5, 6)}


def test_a_node_aggregates_from_the_sources_of_its_edges_as_in_pyg(tmp_path):
    star = np.array([[1, 2], [0, 0]])
    assert load(tmp_path, edge_index=star).pairs() == [("0", "1"), ("0", "2")]
    both = load(tmp_path, "--overwrite", "--reverse", edge_index=star)
    assert sorted(edge[:2] for edge in both.edges if edge.type == "edge") == [("1", "0"), ("2", "0")]


def test_every_finite_float16_is_exact(tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = halves[np.isfinite(halves)].reshape(4, -1)
    assert load(tmp_path, x=x).values("x") == {str(i): tuple(row) for i, row in enumerate(x.tolist())}


def test_a_wide_array_is_the_same_in_fortran_order(tmp_path):
    x = np.random.default_rng(0).random((1500, 37), np.float32)
    by_column = load(tmp_path, x=np.asfortranarray(x)).fingerprint
    assert load(tmp_path, "--overwrite", x=x).fingerprint == by_column


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_of_the_format(tmp_path, version):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.arange(3.0), version)
    assert load(tmp_path).values("x") == {"0": (0,), "1": (1,), "2": (2,)}


def test_masks_give_splits_and_the_node_count(tmp_path):
    masks = {"train_mask": np.array([1, 0, 0, 1, 0], np.uint8), "test_idx": np.arange(5) == 1}
    graph = load(tmp_path, val_idx=np.array([2]), **masks)
    assert [graph.nodes[i].split for i in "01234"] == ["train", "test", "valid", "train", "none"]


def test_bad_edges_can_be_skipped(tmp_path):
    edges, weights = np.array([[0, 7, 1, 2], [1, 0, 2, -1]]), np.array([2, 1, np.nan, 1])
    graph = load(tmp_path, "--skip_bad_rows", edge_index=edges, edge_weight=weights, x=np.ones(3))
    assert graph.edges == {Edge("1", "0", "edge", "train", 2, None, ()): 1}


def test_a_dry_run_shows_the_schema_and_writes_nothing(tmp_path):
    assert "label" in run(tmp_path, {"y": np.array([1, 2, 1])}, "--dry_run").stdout
    assert not (tmp_path / "G").exists()


def test_an_archive_of_arrays_is_refused_with_advice(tmp_path):
    np.savez(tmp_path / "a.npz", edge_index=EDGES)
    done = harness.run("graph_partition", "--numpy", tmp_path / "a.npz", "--output", tmp_path / "G", status=1)
    assert "unzip FILE.npz -d FOLDER" in done.stderr


@pytest.mark.parametrize(
    ("y", "option", "kind", "values"),
    [
        ([[1.0], [np.nan], [0.0]], "auto", "class", ["1", None, "0"]),
        ([[True, False], [False, False], [True, True]], "auto", "multihot", [(1, 0), (0, 0), (1, 1)]),
        ([0.25, -3, np.nan], "value", "value", [(0.25,), (-3,), None]),
    ],
)
def test_kinds_of_label(tmp_path, y, option, kind, values):
    graph = load(tmp_path, "--label_kind", option, y=np.array(y))
    assert (graph.column("label")["label"], [graph.values("label")[i] for i in "012"]) == (kind, values)


def test_indexes_alone_give_the_node_count(tmp_path):
    assert sorted(load(tmp_path, test_idx=np.array([4])).nodes) == list("01234")


def test_arrays_and_tables_of_one_graph_give_the_same_files(tmp_path):
    rng = np.random.default_rng(0)
    edges, x, y = (
        rng.integers(900, size=(2, 70_000)),
        rng.random((900, 3), np.float32),
        rng.integers(12, size=900),
    )
    arrays = {"edge_index": edges, "x": x, "y": y, "train_idx": np.arange(0, 900, 7)}
    run(tmp_path, arrays, "--undirected", "--memory_limit", "256K")
    rows = [f"{i},{y[i]},{'' if i % 7 else 'train'},{x[i].tolist()}".replace(", ", " ") for i in range(900)]
    (tmp_path / "n").write_text("\n".join(["id,label,split,x", *rows]))
    np.savetxt(tmp_path / "e", edges.T, "%d")
    harness.partition(tmp_path / "T", "--nodes", tmp_path / "n", "--edges", tmp_path / "e", "--undirected")
    assert Graph(tmp_path / "T").fingerprint == Graph(tmp_path / "G").fingerprint


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.ones((2, 1))}, "edge_index.npy, position 1: the node 2 is not one of 0 to 1"),
        ({"edge_index": -EDGES}, "edge_index.npy, position 0: the node -1"),
        ({"edge_index": EDGES * 10**12}, "seem to be ids rather than rows"),
        ({"edge_index": EDGES * 1.0}, "edge_index.npy: it must hold the numbers of nodes"),
        ({"edge_index": np.ones((3, 3), int)}, "its shape must be (2, edges)"),
        ({"edge_index": np.ones((2, 0), int)}, "has no nodes"),
        ({"edge_weight": np.ones(2)}, "edge_weight.npy: it has 2 rows"),
        ({"edge_weight": np.array([1, -1, 1])}, "row 1, column weight: the weight -1 is negative"),
        (
            {"x": np.array([[1, 2], [3, np.nan], [5, 6]])},
            "row 1, column x: a list or a vector cannot hold a null or a nan",
        ),
        ({"x": np.ones((3, 2, 2))}, "one or two dimensions"),
        ({"x": np.ones((3, 2), "c8")}, 'the dtype "<c8" is not supported'),
        ({"x": np.array([[1], [2, 3], []], object)}, "it holds Python objects"),
        ({"y": np.array(["a", "b", "c"])}, "it holds strings"),
        ({"x": np.zeros(3, [("a", "f4"), ("b", "i8")])}, "it is structured"),
        ({"x": np.ones((3, 2)), "y": np.ones(4)}, "y.npy: it has 4 rows"),
        ({"y": np.array([1, 0.5, 2])}, "row 1, column label: the label"),
        ({"x": np.ones(3), "train_mask": np.ones(2, bool)}, "train_mask.npy: it has 2 rows"),
        ({"train_mask": np.ones((3, 10), bool)}, "of several splits save one"),
        ({"train_mask": np.array([0, 1, 2])}, "train_mask.npy, row 2: a mask holds 0 and 1"),
        ({"valid_idx": np.array([1]), "val_mask": np.ones(3, bool)}, "are for the same split"),
        ({"x": np.ones(3), "test_idx": np.array([0, 3])}, "test_idx.npy, position 1: the node 3"),
        ({"train_idx": np.array([1]), "test_idx": np.array([2, 1])}, "the node 1 is in both"),
    ],
)
def test_bad_arrays_are_named_and_leave_nothing(tmp_path, arrays, words):
    assert words in run(tmp_path, arrays, status=1).stderr
    assert not (tmp_path / "G").exists()


@pytest.mark.parametrize(
    ("kept", "words"), [(-1, "truncated or damaged"), (30, "the header"), (3, "not a .npy")]
)
def test_a_truncated_array_is_refused(tmp_path, kept, words):
    np.save(tmp_path / "x.npy", np.ones(3))
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:kept])
    assert f"x.npy: {words}" in run(tmp_path, {}, status=1).stderr
