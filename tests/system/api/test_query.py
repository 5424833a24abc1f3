"""graph_query: its records, its tables, and its answers to what a graph lacks."""

import pytest

from harness import partition, query, run

BIG = str(2**64 - 1)
ODD = 'say "猫", ok'
NODES = f"""id,type,split,label,time,vector,tags,colour,note
a,user,train,yes,-5,0.1 2,7 {BIG},red,hello
{BIG},user,test,no,9007199254740993,3 4,8,blue,"two\tparts"
"say ""猫"", ok",item,valid,yes,1,5 6,9,red,-
alone,item,,,,,,,
"""
EDGES = f"""src,dst,type,weight,time,split
a,{BIG},knows,0.5,10,train
a,"say ""猫"", ok",buys,2,20,train
{BIG},a,knows,0,30,train
{BIG},"say ""猫"", ok",buys,1,40,test
"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("query")
    (folder / "nodes.csv").write_text(NODES)
    (folder / "edges.csv").write_text(EDGES)
    tables = ["--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"]
    kinds = ["--column", "tags:ids", "--column", "colour:category"]
    return partition(folder / "graph", *tables, *kinds, "--num_partitions", 3)


def table(graph, *args, status=0):
    return run("graph_query", "--data_dir", graph, *args, status=status).stdout.splitlines()


def test_info_gives_counts_types_and_features(graph):
    [info] = query(graph, "info")
    assert (info["nodes"], info["edges"], info["partitions"], info["shards"]) == (4, 4, 3, 1)
    assert (info["node_weights"], info["edge_weights"], info["edge_times"]) == (False, True, True)
    assert {"name": "user", "count": 2, "train": 1, "valid": 0, "test": 1} in info["node_types"]
    assert {"name": "buys", "count": 2, "train": 1, "valid": 0, "test": 1} in info["edge_types"]
    assert {"name": "vector", "of": "node", "type": "user", "kind": "dense", "width": 2} in info["features"]


def test_neighbors_come_with_what_is_asked_for(graph):
    extras = ["--with_weights", "--with_types", "--with_times", "--with_edges"]
    [row] = query(graph, "neighbors", *extras, "a")
    edges = zip(row["neighbors"], row["types"], row["weights"], row["times"], strict=True)
    assert set(edges) == {(BIG, "knows", 0.5, 10), (ODD, "buys", 2, 20)}
    assert len(set(row["edges"])) == 2
    heaviest = query(graph, "neighbors", "--limit", 1, "--order", "weight", "a")
    assert heaviest == [{"id": "a", "degree": 2, "neighbors": [ODD]}]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["neighbors", BIG], ["a"]),
        (["neighbors", "--edge_splits", "test", BIG], [ODD]),
        (["neighbors", "--edge-types=knows", "a"], [BIG]),
        (["sample_neighbors", "--count", 3, BIG], ["a"]),
        (["sample_neighbors", "--count", 3, "--replace", BIG], ["a"] * 3),
        (["sample_neighbors", "--weighted", BIG], []),
    ],
)
def test_query_options_reach_the_library(graph, args, expected):
    assert [row["neighbors"] for row in query(graph, *args)] == [expected]


@pytest.mark.parametrize("command", ["neighbors", "sample_neighbors"])
def test_an_unknown_id_is_not_an_isolated_node(graph, command):
    isolated, unknown = {"id": "alone", "degree": 0, "neighbors": []}, {"id": "--who", "error": "unknown id"}
    assert query(graph, command, "alone") == [isolated]
    assert query(graph, command, "--", "--who", "alone", "--who", status=1) == [unknown, isolated, unknown]
    assert query(graph, command, "--", "--who", status=1) == [unknown]
    assert 'no node "who"' in run("graph_query", "--data_dir", graph, command, "who", status=1).stderr


def test_an_unknown_id_leaves_the_other_draws_alone(graph):
    sample = ["sample_neighbors", "--count", 40, "--replace"]
    assert query(graph, *sample, "who", "a", status=1)[1] == query(graph, *sample, "alone", "a")[1]


def test_global_samples_follow_seed_and_options(graph):
    first, again, other = (query(graph, "sample_nodes", "--count", 80, "--seed", s) for s in (1, 1, 2))
    assert first == again != other
    assert {row["id"] for row in first} == {"a", BIG, ODD, "alone"}
    only = ["--node_types", "user", "--node_splits", "test"]
    assert query(graph, "sample_nodes", "--count", 2, *only) == [{"id": BIG}] * 2
    edge = {"src": BIG, "dst": ODD, "type": "buys", "split": "test", "weight": 1, "time": 40}
    assert query(graph, "sample_edges", "--count", 2, "--edge_splits", "test") == [edge] * 2
    assert query(graph, "sample_edges", "--count", 0) == []


def test_blocks_are_given_in_ids(ring_graph):
    rows = query(ring_graph, "sample_blocks", "--fanouts", "all,all", "--coefficients", "gcn", 10)
    assert sorted((row["hop"], int(row["id"])) for row in rows) == [(0, 10), (1, 9), (1, 10), (1, 11)]
    for row in rows:
        assert sorted(map(int, row["neighbors"])) == [int(row["id"]) - 1, int(row["id"]) + 1]
        assert [*row["coefficients"], row["self_coefficient"]] == pytest.approx([1 / 3] * 3)
    unknown = query(ring_graph, "sample_blocks", "--fanouts", 1, 10, 60, status=1)
    assert unknown == [{"id": "60", "error": "unknown id"}]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("vector", [[0.1, 2], [3, 4], [5, 6]]),
        ("time", [-5, 2**53 + 1, 1]),
        ("label", ["yes", "no", "yes"]),
        ("colour", ["red", "blue", "red"]),
        ("tags", [["7", BIG], ["8"], ["9"]]),
        ("note", ["hello", "two\tparts", "-"]),
    ],
)
def test_features_read_as_they_were_written(graph, name, values):
    *known, unknown = query(graph, "features", "--name", name, "a", BIG, ODD, "alone", "who", status=1)
    assert [row["value"] for row in known] == [*values, None]
    assert unknown == {"id": "who", "error": "unknown id"}


def test_tables_line_up_and_keep_text_apart_from_marks(graph):
    assert table(graph, "features", "--name", "note", "a", BIG, ODD, "alone", "who", status=1) == [
        "id                    value         error",
        "a                     hello",
        '18446744073709551615  "two\\tparts"',
        '"say \\"猫\\", ok"      "-"',
        "alone                 -",
        'who                                 "unknown id"',
    ]
    summary = [line.split() for line in table(graph, "info")]
    assert ["nodes", "4"] in summary
    assert ["user", "2", "1", "0", "1"] in summary


def test_long_tables_lose_nothing(ring_graph):
    sample = ["sample_neighbors", "--count", 100, "--replace", 10]
    _, *lines = table(ring_graph, *sample)
    assert max(map(len, lines)) <= 80
    assert " ".join(lines).split()[2:] == query(ring_graph, *sample)[0]["neighbors"]
    draws = ["sample_nodes", "--count", 2500]
    rows = [line for line in table(ring_graph, *draws) if line not in ("", "id")]
    assert rows == [row["id"] for row in query(ring_graph, *draws)]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["--count", 3], 2, "give a command"),
        (["find_edges", "a"], 2, "in pairs"),
        (["sample_blocks", "--fanouts=", "a"], 2, "needs a hop"),
        (
            ["sample_blocks", "--fanouts", "1, buys:1", "--edge_types", "knows", "a"],
            2,
            "edge_types leaves out",
        ),
        (["dump", "all"], 2, '"dump nodes" or "dump edges"'),
        (["neighbors", "--exclude", "a", "a"], 2, "write SRC,DST"),
        (["neighbors", "--exclude", "a,b", "a"], 1, 'no node "b"'),
        (["neighbors", "--before", "1,2", "a"], 2, "one time or 1"),
        (["neighbors", "--before", "noon", "a"], 2, "--before: a time is a whole number"),
        (["walk", "--metapath", "knows,hates", "a"], 1, "hates"),
        (["sample_edges", "--name", "note"], 1, 'unknown edge feature "note"'),
        (["neighbours", "a"], 2, 'unknown command "neighbours"'),
        (["neighbors"], 2, "needs an id"),
        (["info", "a"], 2, "takes no argument"),
        (["info", "--weighted"], 2, "does not take --weighted"),
        (["neighbors", "--seed", 1, "a"], 2, "does not take --seed"),
        (["sample_nodes", "--replace"], 2, "replace"),
        (["sample_blocks", "a"], 2, "needs --fanouts"),
        (["sample_blocks", "--fanouts", "2,x", "a"], 2, 'a fan-out is a whole number or "all", not "x"'),
        (["features", "--name", "height", "a"], 1, "height"),
        (["neighbors", "--edge_types", "likes", "a"], 1, "likes"),
    ],
)
def test_a_wrong_question_is_named(graph, args, status, words):
    result = run("graph_query", "--data_dir", graph, *args, status=status)
    assert words in result.stderr
    assert not result.stdout
