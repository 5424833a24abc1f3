"""Matrix Market files and the folders of the Open Graph Benchmark."""

import gzip

import pytest

from partition_files import Edge, Node


def matrix(kind, body):
    return f"%%MatrixMarket matrix {kind}\n% a comment\n{body}"


GENERAL = matrix("coordinate real general", "4 4 3\n1 2 0.5\n  2\t01   2e0\n\n3 3 1\n")
SYMMETRIC = matrix("coordinate pattern symmetric", "3 3 2\n2 1\n3 3\n")
WIDE = matrix("coordinate integer general", "1 3 1\n1 2 7\n")


@pytest.mark.parametrize(
    "saved",
    [
        GENERAL,
        GENERAL.upper().replace("\n", "\r\n"),
        GENERAL[1:-1],
        gzip.compress(GENERAL.encode("utf-8-sig")),
    ],
    ids=["plain", "windows", "one percent sign", "packed"],
)
def test_a_matrix_keeps_its_numbers_and_its_isolated_nodes(load, saved):
    graph = load(edges=saved)
    assert sorted(graph.nodes) == list("1234")
    assert sorted((e.src, e.dst, e.weight) for e in graph.edges) == [
        ("1", "2", 0.5),
        ("2", "1", 2),
        ("3", "3", 1),
    ]


def test_a_matrix_may_have_another_encoding(load):
    assert len(load("--encoding", "utf-16", edges=GENERAL.encode("utf-16")).pairs()) == 3


def test_a_matrix_without_entries_is_its_nodes(load):
    graph = load(edges=matrix("coordinate pattern general", "3 3 0\n"))
    assert (sorted(graph.nodes), graph.pairs()) == (list("123"), [])


def test_a_symmetric_matrix_is_undirected(load):
    assert load(edges=SYMMETRIC).pairs() == [("1", "2"), ("2", "1"), ("3", "3")]


def test_a_symmetric_matrix_does_not_change_other_edges_unasked(load):
    other = ["--edges", load.file("more", "1,3\n")]
    assert "give --undirected" in load.error(*other, edges=SYMMETRIC)
    assert "leave out --reverse" in load.error("--reverse", edges=SYMMETRIC)
    assert len(load(*other, "--undirected", edges=SYMMETRIC).pairs()) == 5


@pytest.mark.parametrize(
    ("prefix", "row", "column"), [("", "row", "column"), ("user:rates:item=", "user", "item")]
)
def test_a_rectangular_matrix_has_two_node_types(load, prefix, row, column):
    graph = load("--edges", prefix + load.file("m", WIDE))
    assert set(graph.nodes) == {f"{row}:1", f"{column}:1", f"{column}:2", f"{column}:3"}
    assert graph.pairs() == [(f"{row}:1", f"{column}:2")]


def test_matrices_share_their_nodes_with_each_other_and_with_tables(load):
    name = load.file("m", GENERAL)
    graph = load("--edges", f"a={name}", "--edges", f"b={name}", nodes="id,label\n2,x\n4,y\n")
    assert graph.values("label") == {"1": None, "2": "x", "3": None, "4": "y"}
    assert len(graph.pairs()) == 6


def test_a_pattern_may_match_several_matrices(load):
    load.file("a.mtx", SYMMETRIC)
    load.file("b.mtx", GENERAL)
    assert "give --undirected" in load.error("--edges", "*.mtx")
    graph = load("--edges", "*.mtx", "--undirected")
    assert (sorted(graph.nodes), len(graph.pairs())) == (list("1234"), 7)  # their equal loops merge


def test_negative_values_can_be_a_feature(load):
    signed = GENERAL.replace("0.5", "-0.5")
    assert "edges.csv, line 4, column weight: the weight -0.5" in load.error(edges=signed)
    graph = load("--column", "weight:dense", edges=signed)
    assert Edge("1", "2", "edge", "train", 1, None, (("weight", (-0.5,)),)) in graph.edges


@pytest.mark.parametrize(
    ("kind", "body", "words"),
    [
        ("array real general", "1 1\n1\n", 'line 1: a Matrix Market file that is "array" is not supported'),
        ("coordinate complex general", "1 1 0\n", '"complex" is not supported'),
        ("coordinate real skew-symmetric", "1 1 0\n", '"skew-symmetric" is not supported'),
        ("coordinate", "1 1 0\n", "the banner must read like"),
        ("coordinate pattern symmetric", "1 2 0\n", "line 3: a symmetric matrix must be square"),
        ("coordinate pattern general", "", "the counts of rows, columns and entries"),
        ("coordinate pattern general", f"{10**12} 5 {10**12}\n1 1\n", "is absurd"),
        ("coordinate pattern general", "2 2 2\n1 2\n", "edges.csv is truncated: it has 1 of its 2 entries"),
        ("coordinate pattern general", "2 2 1\n1 2\n2 1\n", "line 5: there are more entries than the 1"),
        ("coordinate pattern general", "2 2 1\n0 1\n", 'line 4: the row "0" is not one of 1 to 2'),
        ("coordinate pattern general", "3 2 1\n1 3\n", 'line 4: the column "3" is not one of 1 to 2'),
        ("coordinate real general", "2 2 1\n1 2\n", "line 4: an entry must have 3 numbers"),
    ],
)
def test_a_bad_matrix_is_named(load, kind, body, words):
    assert words in load.error(edges=matrix(kind, body))


PLAIN = {
    "raw/num-node-list": "4\n",
    "raw/num-edge-list": "2\n",
    "raw/edge": "0,1\n2,0\n",
    "raw/node-feat": "1,2\n3,4\n5,6.5\n-7,8e-1\n",
    "raw/node-label": "1\n0\nnan\n1\n",
    "split/time/train": "3\n0\n",
    "split/time/valid": "1\n",
    "split/time/test": "2\n",
}
TYPED = {
    "raw/num-node-dict": "author,paper\n2,3\n",
    "raw/triplet-type-list": "author,writes,paper\npaper,cites,paper\n",
    "raw/relations/author___writes___paper/edge": "1,2\n",
    "raw/relations/author___writes___paper/edge_reltype": "0\n",
    "raw/relations/author___writes___paper/num-edge-list": "1\n",
    "raw/relations/paper___cites___paper/edge": "0,1\n",
    "raw/relations/paper___cites___paper/edge_reltype": "1\n",
    "raw/relations/paper___cites___paper/num-edge-list": "1\n",
    "raw/node-feat/paper/node-feat": "1,2\n3,4\n5,6\n",
    "raw/node-label/paper/node-label": "7\n8\n7\n",
    "split/time/nodetype-has-split": "author,paper\nFalse,True\n",
    "split/time/paper/train": "0\n",
    "split/time/paper/test": "2\n",
}


def ogb(load, files, packed=True):
    for name, text in files.items():
        path = load.folder / "set" / (name if "." in name else f"{name}.csv{'.gz' * packed}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if packed else text.replace("\n", "\r\n").encode())
    return "--ogb", "set"


@pytest.mark.parametrize(("folder", "packed"), [("set", True), ("set/raw/", False)])
def test_ogb_nodes_have_features_labels_and_splits(load, folder, packed):
    ogb(load, PLAIN | {"raw/node-feat": "1,2\n3,4\n5,6.5\n-7,25e-2\n"}, packed)
    graph = load("--ogb", folder)
    assert graph.nodes == {
        "0": Node("node", "train", 1, {"label": "1", "x": (1, 2)}),
        "1": Node("node", "valid", 1, {"label": "0", "x": (3, 4)}),
        "2": Node("node", "test", 1, {"x": (5, 6.5)}),
        "3": Node("node", "train", 1, {"label": "1", "x": (-7, 0.25)}),
    }
    assert graph.pairs() == [("0", "2"), ("1", "0")]  # turned, for messages to flow as in PyG


def test_ogb_has_many_labels_and_other_properties(load):
    more = {"raw/node-label": "1,0\n0,0\n1,1\n0,1\n", "raw/node_species": "5\n5\n6\n6\n"}
    graph = load(*ogb(load, PLAIN | more | {"raw/node_year": "2001\n2002\n2003\n2004\n"}))
    assert graph.column("label")["label"] == "multihot"
    assert graph.nodes["2"].values == {"label": (1, 1), "node_species": (6,), "time": 2003, "x": (5, 6.5)}


def test_ogb_edges_have_properties_and_pickled_splits_are_noted(load):
    files = {name: text for name, text in PLAIN.items() if "num" in name or "edge" in name}
    more = {
        "edge-feat": "1,2\n3,4\n",
        "edge_weight": "2\n3\n",
        "edge_year": "1999\n2000\n",
        "edge_reltype": "0\n1\n",
    }
    options = ogb(
        load, files | {f"raw/{name}": text for name, text in more.items()} | {"split/time/train.pt": ""}
    )
    graph = load(*options)
    assert sorted(graph.nodes) == list("0123")
    assert graph.edges == {
        Edge("0", "1", "0", "train", 2, 1999, (("edge_feat", (1, 2)),)): 1,
        Edge("2", "0", "1", "train", 3, 2000, (("edge_feat", (3, 4)),)): 1,
    }
    summary = load.run(*options).stdout
    assert "--split_edges" in summary
    assert "--undirected" in summary


def test_ogb_types_have_their_own_ids(load):
    graph = load(*ogb(load, TYPED))
    assert graph.nodes == {
        "author:0": Node("author", "none", 1, {}),
        "author:1": Node("author", "none", 1, {}),
        "paper:0": Node("paper", "train", 1, {"label": "7", "x": (1, 2)}),
        "paper:1": Node("paper", "none", 1, {"label": "8", "x": (3, 4)}),
        "paper:2": Node("paper", "test", 1, {"label": "7", "x": (5, 6)}),
    }
    assert sorted(edge[:3] for edge in graph.edges) == [
        ("paper:1", "paper:0", "rev_cites"),
        ("paper:2", "author:1", "rev_writes"),
    ]
    both = load("--ogb", "set", "--reverse")
    assert {edge[:3] for edge in both.edges} == {edge[:3] for edge in graph.edges} | {
        ("author:1", "paper:2", "writes"),
        ("paper:0", "paper:1", "cites"),
    }


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            PLAIN | {"raw/node-label": "1\n0\n"},
            "node-label.csv.gz has fewer than the 4 rows that set/raw/num-node",
        ),
        (PLAIN | {"raw/edge": "0,1\n1,2\n2,3\n"}, "edge.csv.gz has more than the 2 rows"),
        (PLAIN | {"raw/edge": "0,1\n\n"}, 'edge.csv.gz, line 2: "" is not a pair of nodes'),
        (PLAIN | {"raw/edge": "0,1\n1,4\n"}, 'line 2, column src: the node "4" is not declared'),
        (PLAIN | {"raw/node-feat": "1,2\n3,4\n5\n7,8\n"}, "line 3"),
        (PLAIN | {"split/time/test": "9\n"}, "test.csv.gz, line 1"),
        (PLAIN | {"split/time/test": "3\n"}, "test.csv.gz"),
        (PLAIN | {"split/other/test": "1\n"}, "are both splits"),
        (PLAIN | {"raw/num-node-list": "2\n2\n"}, "lists many graphs"),
        (PLAIN | {"raw/num-node-list": "many\n"}, '"many" is not a count'),
        (TYPED | {"raw/num-node-dict": f"author,paper\n{10**12},3\n"}, "is absurd"),
        (TYPED | {"raw/num-node-dict": "author,paper\n2\n"}, "one count for each node type"),
        (
            TYPED | {"raw/triplet-type-list": "author,likes,paper\n"},
            "author___likes___paper has no edge.csv.gz",
        ),
        ({"raw/data.npz": ""}, "OGB's binary form (.npz)"),
        ({"README.md": ""}, "set has no num-node-list.csv.gz"),
    ],
)
def test_a_bad_ogb_folder_is_named(load, files, words):
    assert words in load.error(*ogb(load, files))
