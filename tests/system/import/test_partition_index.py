"""--index: what takes one, and that it lasts."""

import json
from array import array

import pytest
from test_partition_verify import refusal

import capi
import harness

COLUMN_INDEX = 29  # the kind of its section
NODES = "id,n:int64,name:bytes\n" + "".join(f"{i},{i},x{i % 7}\n" for i in range(60))


def indexed(folder):
    columns = json.loads((folder / "manifest.json").read_text())["graph"]["schema"]["columns"]
    return {column["name"] for column in columns if column.get("indexed")}


@pytest.mark.parametrize(
    ("column", "status", "words"),
    [
        ("x", 2, "this column has several"),
        ("tags", 2, "this column has several"),
        ("nn", 1, "no column of nodes or edges has that name"),
        ("type", 2, "needs no index"),
        ("weight", 2, "take no index"),
        ("time", 2, "take no index"),
    ],
)
def test_these_take_no_index(load, column, status, words):
    tables = {"nodes": "id,x:dense,tags:ids\na,1 2,3\n", "edges": "src,dst,weight,time\na,a,2,1\n"}
    said = load.error("--index", column, status=status, **tables)
    assert f"--index {column}: " in said and words in said


def test_a_compaction_keeps_indexes_and_adds_more(load, tmp_path):
    load("--index=n", nodes=NODES, edges="0,1\n")
    with capi.Graph(data_dir=load.output) as graph:
        graph.update(nodes=[{"id": 5, "n": -1}, {"id": "new", "n": 5}], remove_nodes=[{"id": 6}])
    new = harness.partition(tmp_path / "new", "--compact", load.output, "--index=name")
    assert (indexed(load.output), indexed(new)) == ({"n"}, {"n", "name"})
    harness.run("graph_partition", "--verify", new)
    for graph in load.output, new:
        for where, ids in ("n between 4 and 6", ["4", "new"]), ("n < 0 and name = 'x5'", ["5"]):
            found = harness.query(graph, "pass", "nodes", "--where", where)
            assert sorted(str(node["id"]) for node in found) == ids


@pytest.mark.parametrize("column", ["n", "name"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[::-1], "out of order"),
        (lambda rows: [rows[0], *rows[:-1]], "out of order"),
        (lambda rows: [*rows[:-1], len(rows)], ""),
    ],
    ids=["reversed", "repeated", "beyond"],
)
def test_a_damaged_index_is_found(load, column, change, words):
    def damage(forgery):
        (key,) = (key for key in forgery.sections if key[0] == COLUMN_INDEX)
        forgery.arrays[key] = array("I", change(array("I", forgery.sections[key][1])))

    load("--index", column, nodes=NODES, edges="0,1\n")
    harness.run("graph_partition", "--verify", load.output)
    said = refusal(load.output, damage)
    assert '"column index"' in said and words in said
