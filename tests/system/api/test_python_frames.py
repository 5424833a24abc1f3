"""pontis.build() on data frames and sparse matrices."""

import numpy as np
import pytest
import scipy.sparse

import harness
import pontis
from partition_files import Graph

pd = pytest.importorskip("pandas")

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
        with pytest.raises(pontis.BuildError, match="--missing_label"):
            classes(labels)
    assert classes([0, 1, -1], missing_label=-1) == ["0", "1"]
    assert classes([0, 1, -1], missing_label="") == ["-1", "0", "1"]


FRAME = pd.DataFrame({"id": [2, 0, 1], "f": [20.0, 0.0, 10.0]})


@pytest.mark.parametrize(
    "nodes",
    [
        FRAME.set_index("id"),
        FRAME.set_index("id").rename_axis("paper"),
        {"f": FRAME.set_index("id")["f"]},
        FRAME.rename(columns={"id": "Node ID"}),
        FRAME.iloc[::-1],
        FRAME.set_axis(["2", "0", "1"])[["f"]],
    ],
    ids=["id", "another name", "series", "alias", "shuffled beside id", "texts"],
)
def test_features_go_to_the_nodes_that_a_frame_names(built, nodes):
    assert built(nodes=nodes, edges=EDGES).features("f", [0, 1, 2]).ravel().tolist() == [0, 10, 20]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (FRAME.sort_values("id")[["f"]], "rename_axis"),
        ({"f": FRAME["f"], "g": FRAME["f"][::-1]}, "differ in their index"),
        (FRAME.assign(train_mask=True, test_mask=True), "in another mask"),
        (FRAME.assign(id=pd.Series([2.0, 0, 1], dtype=object)), "holds floats"),
    ],
)
def test_a_frame_that_can_mean_two_things_is_refused(built, nodes, message):
    with pytest.raises(pontis.InvalidError, match=message):
        built(nodes=nodes, edges=EDGES)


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
