"""Sets of many graphs: --graphs, --tu, and --ogb with graph labels."""

import math

import pyarrow.csv
import pyarrow.parquet
import pytest

TABLES = {
    "graphs": "id,label,split\na,yes,train\nb,no,test\n",
    "nodes": "id,graph,x\n1,a,0.5\n2,a,1.5\n3,b,2.5\n4,b,3.5\n",
    "edges": "src,dst\n1,2\n4,3\n",
}
LOCAL = {
    "graphs": "graph_id,label\n7,yes\n8,no\n",
    "nodes": "graph_id,id,x\n7,0,0.5\n7,1,1.5\n8,0,2.5\n8,1,3.5\n",
    "edges": "graph_id,src,dst\n7,0,1\n8,1,0\n",
}
TU = {
    "S_A.txt": "1, 2\n2, 1\n 3,  4\n",
    "S_graph_indicator.txt": "1\n1\n2\n2\n  \n",
    "S_graph_labels.txt": "-1\n1\n",
    "S_node_labels.txt": "0\n5\n5\n2\n",
    "S_node_attributes.txt": "0.5, 1\n1, 2\n2, 3\n  4,  5\n",
    "S_edge_labels.txt": "0\n0\n1\n",
}
OGB = {
    "raw/num-node-list.csv": "2\n1\n2\n",
    "raw/num-edge-list.csv": "1\n0\n1\n",
    "raw/edge.csv": "0,1\n1,0\n",
    "raw/node-feat.csv": "5,0\n6,1\n7,0\n8,0\n9,1\n",
    "raw/edge-feat.csv": "0.5,1\n1.5,2\n",
    "raw/graph-label.csv": "1.0,\n,\n0.0,1.0\n",
    "split/scaffold/train.csv": "0\n1\n",
    "split/scaffold/test.csv": "2\n",
}


def tables(load, files):
    return [word for name, text in files.items() for word in (f"--{name}", load.file(f"{name}.csv", text))]


def folder(load, files):
    for name, text in files.items():
        (load.folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            load.file(f"set/{name}", text)
    return "--tu" if "S_A.txt" in files else "--ogb", "set"


def members(**graphs):
    return [(f"graph:{name.strip('_')}", f"node:{node}") for name, own in graphs.items() for node in own]


def test_the_column_of_graphs_becomes_edges(load):
    graph = load(*tables(load, TABLES))
    assert sorted(graph.pairs()) == [*members(a=[1, 2], b=[3, 4]), ("node:1", "node:2"), ("node:4", "node:3")]
    assert graph.values("label")["graph:b"] == "no"
    assert [column["name"] for column in graph.schema["columns"]] == ["label", "x"]


def test_without_a_table_of_graphs_it_is_a_feature(load):
    graph = load(nodes=TABLES["nodes"], edges=TABLES["edges"])
    assert sorted(graph.pairs()) == [("1", "2"), ("4", "3")]
    assert graph.values("graph")["3"] == b"b"


@pytest.mark.parametrize("form", ["csv", "parquet", "renamed", "joined"])
def test_ids_may_start_again_in_each_graph(load, form):
    options = tables(load, LOCAL)
    if form == "renamed":
        renamed = {name: text.replace("graph_id", "mol") for name, text in LOCAL.items()}
        options = [*tables(load, renamed), "--graph_column=mol"]
    if form == "joined":
        options += ["--nodes", load.file("more.csv", "graph,id,y\n8,1,9\n")]
    for name in LOCAL if form == "parquet" else []:
        path = load.folder / f"{name}.csv"
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(path), path)
    graph = load(*options)
    bonds = [("node:7/0", "node:7/1"), ("node:8/1", "node:8/0")]
    assert sorted(graph.pairs()) == members(_7=["7/0", "7/1"], _8=["8/0", "8/1"]) + bonds
    assert graph.values("x")["node:8/0"] == (2.5,)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (TABLES | {"edges": "src,dst\n1,2\n2,3\n"}, "edges.csv, line 3: the edge joins two graphs"),
        (TABLES | {"edges": "src,dst\n1,9\n"}, "is not declared"),
        (TABLES | {"edges": "src,dst,type\n1,2,contains\n"}, "rename it"),
        (TABLES | {"graphs": "id,label\na,1\n"}, 'line 4: no table of graphs has "graph:b"'),
        (TABLES | {"graphs": "id,label\na,1\nb,0\nc,1\n"}, 'line 4: no node is in "graph:c"'),
        (TABLES | {"nodes": "id,graph\n1,a\n2,\n"}, "line 3, column 2 (graph): the id is empty"),
        (TABLES | {"nodes": "id,mol\n1,a\n"}, "name it with --graph_column"),
        (TABLES | {"nodes": "id,graph,type\n1,a,C\n"}, "--column type:category"),
        (LOCAL | {"edges": "src,dst\n0,1\n"}, "give the edges a column of graphs too"),
        (LOCAL | {"edges": "graph,src,dst\n7,0,2\n"}, "7/2"),
    ],
)
def test_a_broken_set_is_named(load, files, words):
    assert words in load.error(*tables(load, files))


@pytest.mark.parametrize("option", ["--skip_bad_rows", "--add_missing_nodes", "--split_edges=0.8,0.1,0.1"])
def test_nothing_may_leave_a_graph_incomplete(load, option):
    assert "must each be whole" in load.error(*tables(load, TABLES), option, status=2)


def test_a_tu_set(load):
    graph = load(*folder(load, TU))
    bonds = [("node:1", "node:2"), ("node:2", "node:1"), ("node:3", "node:4")]
    assert sorted(graph.pairs()) == members(_1=[1, 2], _2=[3, 4]) + bonds
    assert [graph.values("label")[f"graph:{i}"] for i in (1, 2)] == ["-1", "1"]
    assert graph.values("node_label")["node:2"] == "5"
    assert graph.values("x")["node:4"] == (4, 5)


def test_tu_attributes_without_classes_are_the_labels(load):
    files = TU | {"S_graph_labels.txt": None, "S_graph_attributes.txt": "0.5, 3\n1.5, 4\n"}
    assert load(*folder(load, files)).values("label")["graph:2"] == (1.5, 4)


def test_an_ogb_set(load):
    graph = load(*folder(load, OGB))
    bonds = [("node:0/1", "node:0/0"), ("node:2/0", "node:2/1")]
    assert sorted(graph.pairs()) == members(_0=["0/0", "0/1"], _1=["1/0"], _2=["2/0", "2/1"]) + bonds
    labels = graph.values("label")
    assert labels["graph:0"] == pytest.approx([1, math.nan], nan_ok=True)
    assert (labels.get("graph:1"), labels["graph:2"]) == (None, (0, 1))
    assert graph.values("x_0")["node:2/1"] == "9"
    assert graph.column("edge_feat")["kind"] == "dense"
    assert graph.nodes["graph:2"].split == "test"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (TU | {"S_A.txt": "1, 2\n2, 1\n2, 3\n"}, "line 3: the edge joins two graphs"),
        (TU | {"S_node_labels.txt": "0\n5\n"}, "S_node_labels.txt has fewer than the 4 rows"),
        (TU | {"S_graph_labels.txt": "1\n"}, 'no table of graphs has "graph:2"'),
        (TU | {"S_graph_indicator.txt": None}, "has no S_graph_indicator.txt"),
        (TU | {"S_A.txt": "\n"}, "S_A.txt is empty"),
        (TU | {"T_A.txt": ""}, "give each set a folder"),
        (OGB | {"raw/edge.csv": "0,2\n1,0\n"}, "0/2"),
        (OGB | {"raw/graph-label.csv": "1\n0\n"}, "graph-label.csv has fewer than the 3 rows"),
        (OGB | {"raw/num-edge-list.csv": "1\nfew\n1\n"}, 'line 2: "few" is not a count'),
        (OGB | {"split/scaffold/test.csv": "3\n"}, "test.csv, line 1"),
    ],
)
def test_a_bad_folder_is_named(load, files, words):
    assert words in load.error(*folder(load, files))
