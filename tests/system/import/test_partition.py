"""What graph_partition makes of tables, checked by reading the files by docs/internals/format.md."""

import csv
import gzip
import os
import pty
import random
import subprocess
from collections import Counter

import pytest

import harness
from importing import table
from partition_files import Edge, Node, float32

NODES = [["id", "label", "x", "name"], ["1", "b", "0.5 -2", 'Lee, "Ann"'], ["zoë", "a", "1 0", "two\nlines"]]
EDGES = [["src", "dst", "weight"], ["1", "zoë", "2.5"], ["zoë", "zoë", "0"]]

WAYS_TO_SAVE = {
    "plain": table,
    "tabs": lambda rows: table(rows, delimiter="\t"),
    "semicolons": lambda rows: "sep=;\r\n" + table(rows, delimiter=";"),
    "spaces": lambda rows: table(rows, delimiter=" ", lineterminator=" \n  ") + "# end\n",
    "Windows": lambda rows: "\ufeff" + table(rows, lineterminator="\r\n"),
    "all quoted": lambda rows: table(rows, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "padded": lambda rows: table(rows, delimiter="^").replace("^", " , "),
    "no last newline": lambda rows: table(rows).rstrip(),
    "blank lines": lambda rows: "\n" + table(rows, lineterminator="\n\n,,\n"),
    "comments": lambda rows: '# made, "today\n%% by me\n#\n' + table(rows),
    "trailing delimiter": lambda rows: table([[*row, ""] for row in rows]),
    "data frame index": lambda rows: table([[i - 1 if i else "", *row] for i, row in enumerate(rows)]),
    "other order": lambda rows: table([row[::-1] for row in [rows[0], *rows[:0:-1]]]),
    "other names": lambda rows: (
        table(rows).replace("src,dst", "Source,TARGET").replace("id,label", "ID,labels")
    ),
    "titles": lambda rows: "Report of May\n\n" + table(rows),
    "decimal commas": lambda rows: table(rows, delimiter=";").replace(".5", ",5"),
    "gzip": lambda rows: gzip.compress(table(rows).encode()),
    "gzip in members": lambda rows: b"".join(gzip.compress(table([row]).encode()) for row in rows),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_every_way_of_saving_gives_the_same_graph(load, way):
    graph = load(nodes=WAYS_TO_SAVE[way](NODES), edges=WAYS_TO_SAVE[way](EDGES))
    assert graph.nodes == {
        "1": Node("node", "none", 1, {"label": "b", "name": b'Lee, "Ann"', "x": (0.5, -2)}),
        "zoë": Node("node", "none", 1, {"label": "a", "name": b"two\nlines", "x": (1, 0)}),
    }
    assert graph.edges == {
        Edge("1", "zoë", "edge", "train", 2.5, None, ()): 1,
        Edge("zoë", "zoë", "edge", "train", 0, None, ()): 1,
    }
    assert not load.log


@pytest.mark.parametrize(
    "text", ["1,2\n2,3\n", "1  2\n2 3", "1\t2\r2\t3\r", "1,2,\n2,3,\n", "# a\tb\n1\t2\n2\t3"]
)
def test_two_columns_without_a_header_are_edges(load, text):
    assert load(edges=text).pairs() == [("1", "2"), ("2", "3")]


def test_ids_stay_as_typed_and_numbers_come_in_order(load):
    numbers = ["0", "7", "10", str(2**64 - 1)]
    texts = [
        " 7",
        "#tag",
        "+7",
        "-1",
        "007",
        str(2**64),
        '5" disk',
        "7.0",
        "a,b",
        "abcdefgh1",
        "abcdefgh2",
        "é",
    ]
    rows = [["src", "dst"], *([i, "0"] for i in reversed(numbers + texts))]
    edges = table(rows, quoting=csv.QUOTE_ALL) + '5" disk,0\n#tag,0\n'
    assert list(load("--num_partitions", 1, "--ids", "text", edges=edges).nodes) == numbers + texts


@pytest.mark.parametrize("word", ["?", "-", "unknown", "-1", "-999"])
@pytest.mark.parametrize("types", ["", "user:rates:item="])
def test_a_placeholder_among_numbered_ids_is_a_bad_row(load, word, types):
    edges = "--edges", types + load.file("e", f"src,dst\n1,2\n2,3\n3,{word}\n3,4\n")
    assert f'line 4, column 2 (dst): "{word}" seems to stand for a missing id' in load.error(*edges)
    assert len(load(*edges, "--skip_bad_rows").pairs()) == 3
    assert len(load(*edges, "--ids", "text").pairs()) == 4


@pytest.mark.parametrize("ends", ["2 3 034545104X", "2 3 -1734598", "drama comedy 1984"])
def test_other_ids_beside_numbers_are_no_placeholders(load, ends):
    graph = load(edges=table([["src", "dst"], *(["1", end] for end in ends.split())]))
    assert (set(graph.nodes), load.log) == ({"1", *ends.split()}, "")


@pytest.mark.parametrize(
    ("cells", "option", "kind", "values"),
    [
        (["1", "", "-2.5e1", "NA", "nan"], None, "dense", [(1,), None, (-25,), None, None]),
        (["1 2", "[3, .5]", "nan nan"], None, "dense", [(1, 2), (3, 0.5), None]),
        (["a b", "NA", "", "0x10", "1"], None, "bytes", [b"a b", b"NA", None, b"0x10", b"1"]),
        (["007", "1,5"], "bytes", "bytes", [b"007", b"1,5"]),
        ([str(-(2**63)), str(2**53 + 1), "", "4.0"], "int64", "int64", [-(2**63), 2**53 + 1, None, 4]),
        (["New York", "", "NA"], "category", "category", ["New York", None, "NA"]),
        ([f"3 {2**64 - 1} 3", "[]", ""], "ids", "ids", [(3, 2**64 - 1, 3), (), None]),
        (["0.1", "1 2 3", "[]", ""], "floats", "floats", [(float32(0.1),), (1, 2, 3), (), None]),
    ],
)
def test_kinds_of_feature(load, cells, option, kind, values):
    assert load.column("f", cells, *(["--column", f"f:{option}"] if option else [])) == values
    assert load.graph.column("f")["kind"] == kind


@pytest.mark.parametrize(
    ("cells", "option", "kind", "classes", "values"),
    [
        (["10", "9", "", "-1", "NaN"], "auto", "class", ["9", "10"], ["10", "9", None, None, None]),
        (["10", "9", "NaN"], "class", "class", ["9", "10"], ["10", "9", None]),
        (["10", "9", "a"], "class", "class", ["10", "9", "a"], ["10", "9", "a"]),
        (["0 1 1", "", "1.0 0 0"], "auto", "multihot", [], [(0, 1, 1), None, (1, 0, 0)]),
        (["10 2 10", "1", ""], "auto", "set", ["1", "2", "10"], [("2", "10"), ("1",), None]),
        (["0 1", "1"], "auto", "set", ["0", "1"], [("0", "1"), ("1",)]),
        (["0 1", "1 0"], "set", "set", ["0", "1"], [("0", "1"), ("0", "1")]),
        (["Case Based", "0.5"], "class", "class", ["0.5", "Case Based"], ["Case Based", "0.5"]),
        (["1", "0"], "multihot", "multihot", [], [(1,), (0,)]),
        (["0.5", "-3", ""], "value", "value", [], [(0.5,), (-3,), None]),
    ],
)
def test_kinds_of_label(load, cells, option, kind, classes, values):
    assert load.column("label", cells, "--label_kind", option) == values
    assert (load.graph.column("label")["label"], load.graph.column("label")["classes"]) == (kind, classes)


@pytest.mark.plain
def test_text_far_into_a_column_of_numbers_is_found(load):
    cells = ["1.50 " * 19 + "2"] * 8000 + ["(3)"]
    error = load.error(nodes=table([["id", "f"], *enumerate(cells)]), edges="0,0\n")
    assert 'nodes.csv, line 8002, column f: "(3)" is text, and 8,000 other cells are numbers' in error
    assert load.column("f", cells, "--column", "f:bytes") == [cell.encode() for cell in cells]


def test_whole_numbers_are_never_rounded_unasked(load):
    for cells in ([4111111111111111, 4111111111111112], [5, -900, 2**24 + 1]):
        assert load.column("f", cells) == cells
    assert load.column("f", [5, 2**64 - 1]) == [(5,), (2**64 - 1,)]
    assert load.column("f", [f"{2**40 + 1} 3", f"4 {2**40 + 3}"]) == [(2**40 + 1, 3), (4, 2**40 + 3)]
    assert load.column("f", [5, 900, 2**24 + 1], "--column", "f:dense") == [(5,), (900,), (2**24,)]
    assert load.column("f", [0.5, 900, 2**24 + 1]) == [(0.5,), (900,), (2**24,)]


def test_a_type_has_the_columns_in_which_it_has_values(load):
    nodes = "id,type,x,age,time,weight,split,unused\nu,user,1 2,30,-5,2,Val,\ni,item,1 2 3,,,0.5,,\n"
    graph = load(nodes=nodes, edges="u,i\n")
    assert graph.nodes == {
        "u": Node("user", "valid", 2, {"age": (30,), "time": -5, "x": (1, 2)}),
        "i": Node("item", "none", 0.5, {"x": (1, 2, 3)}),
    }
    columns = [(c["type"], c["name"], c["width"]) for c in graph.schema["columns"]]
    assert columns == [(0, "x", 3), (1, "age", 1), (1, "time", 1), (1, "x", 2)]
    assert "the node column unused has no values, and is left out" in load.summary["notes"]


def test_tables_for_each_type_have_their_own_ids(load):
    graph = load(
        *(
            "--nodes",
            "user=" + load.file("u", "id,age\n1,30\n"),
            "--nodes",
            "item=" + load.file("i", "id\n1\n"),
        ),
        *("--edges", "user:buys:item=" + load.file("b", "src,dst,price\n1,1,9\n")),
        *("--edges", "item:tagged:tag=" + load.file("t", "1,red\n")),
        *("--edges", load.file("day=1", "src,dst,type\nuser:1,user:1,likes\n"), "--reverse"),
    )
    assert set(graph.nodes) == {"user:1", "item:1", "tag:red"}
    assert graph.types("edge") == ["buys", "likes", "rev_buys", "rev_likes", "rev_tagged", "tagged"]
    assert [(t["reverse"], t["added"]) for t in graph.schema["edge_types"]][:3] == [(2, 0), (3, 0), (0, 1)]
    assert {(e.src, e.type, e.dst, e.values) for e in graph.edges} == {
        ("user:1", "buys", "item:1", (("price", (9,)),)),
        ("item:1", "rev_buys", "user:1", (("price", (9,)),)),
        ("item:1", "tagged", "tag:red", ()),
        ("tag:red", "rev_tagged", "item:1", ()),
        ("user:1", "likes", "user:1", ()),
        ("user:1", "rev_likes", "user:1", ()),
    }
    assert (load.summary["edges"], load.summary["self_loops"], load.summary["merged_rows"]) == (6, 1, 0)


@pytest.mark.parametrize(
    ("options", "pairs", "counts"),
    [([], "ab ab ab ba cc cc", [6, 0, 3, 2]), (["--undirected"], "ab ab ba ba cc", [6, 3, 1, 1])],
)
def test_only_undirected_merges_and_only_equal_rows(load, options, pairs, counts):
    graph = load(*options, edges="src,dst,f\na,b,1\nb,a,1.0\na,b,1\na,b,2\nc,c,1\nc,c,1\n")
    assert graph.pairs() == [tuple(pair) for pair in pairs.split()]
    assert [load.summary[key] for key in ("edge_rows", "merged_rows", "repeats", "self_loops")] == counts


def test_options_name_the_columns(load):
    graph = load(
        *("--columns", "id,y", "--column", "y:label", "--column", "user:src", "--column", "friend:dst"),
        *("--column", "id:skip", "--column", "type:category", "--column", "stars:weight"),
        nodes="1,a\n2,b\n",
        edges="id,user,friend,stars,type\ne1,1,2,4,gift\n",
    )
    assert graph.values("label") == {"1": "a", "2": "b"}
    assert list(graph.edges) == [Edge("1", "2", "edge", "train", 4, None, (("type", "gift"),))]


def random_tables(rng):
    """Tables of several chunks with all that a row can have, and the edges that they mean."""
    ids = [str(i) if i % 2 else f"node, number {i}" for i in range(3000)]
    splits = ["", "train", "valid", "test"]
    nodes = [
        [i, rng.choice("uv"), rng.choice(splits), rng.randrange(9), rng.choice(["", "1 2"])] for i in ids
    ]
    edges, meant, pair_splits = [], Counter(), {}
    for _ in range(9000):
        src, dst = rng.choice(ids[: rng.choice([2, 3000])]), rng.choice(ids[: rng.choice([2, 3000])])
        kind, split, weight = rng.choice(["2", "10", "9"]), rng.choice(splits), rng.random()
        split = pair_splits.setdefault(frozenset([src, dst]), split)  # or the rows would overlap
        time, note = rng.choice([None, -3, 2**40]), rng.choice(["", 'a "b",\n' * rng.randrange(1, 30)])
        edges.append([src, dst, kind, split, f"{float32(weight):.9g}", time, note])
        values = (("note", note.encode()),) if note else ()
        meant[Edge(src, dst, kind, split or "train", float32(weight), time, values)] += 1
    headers = (
        ["id", "type", "split", "weight", "x"],
        ["src", "dst", "type", "split", "weight", "time", "note"],
    )
    return [headers[0], *nodes], [headers[1], *edges], meant


@pytest.mark.parametrize("declared", [True, False])
def test_the_files_depend_on_nothing_but_the_graph(load, declared):
    rng = random.Random(1)
    nodes, edges, meant = random_tables(rng)

    def shuffled(rows):
        order = rng.sample(range(len(rows[0])), len(rows[0]))
        return table([[row[c] for c in order] for row in [rows[0], *rng.sample(rows[1:], len(rows) - 1)]])

    def build(*args):
        return load(*args, nodes=shuffled(nodes) if declared else None, edges=shuffled(edges))

    graph = build("--threads", 1)
    assert (graph.edges, graph.types("edge"), load.summary["spilled_bytes"]) == (meant, ["2", "9", "10"], 0)
    assert build("--threads", 5).fingerprint == graph.fingerprint
    assert build("--threads", 3, "--memory_limit", "64K").fingerprint == graph.fingerprint
    assert load.summary["spilled_bytes"] > 0
    wide = build("--wide_handles")
    assert (wide.nodes, wide.edges) == (graph.nodes, graph.edges)
    assert [{size for file in g.files for size in file.index_sizes} for g in (graph, wide)] == [{4}, {8}]


def test_a_row_longer_than_a_chunk_and_more_partitions_than_nodes(load):
    cell = "line\n" * 200_000
    assert load.column("f", [cell], "--memory_limit", "64K", "--num_partitions", 9) == [cell.encode()]


GOOD = "src,dst\n1,2\n"
BAD_INPUTS = [
    (None, "src,dst\n1,2\n\n3\n", "edges.csv, line 4, column 2 (dst): the row has 1 cell, and the table 2"),
    (None, "1,2\n3,4,5\n", "edges.csv, line 2, column 3: the row has 3 cells"),
    (None, "1,2,\n3,4,5\n", 'line 2, column 3: "5" is in a column that has no name'),
    (
        None,
        'src,dst\n"a\nb",2\n3,"4\n5,6\n',
        "line 4, column 2 (dst): a quote opens here and is never closed",
    ),
    (None, 'src,dst\n"a"b,2\n', "line 2, column 1 (src): text follows the closing quote"),
    (None, "src,dst\n1,\n", "line 2, column 2 (dst): the id is empty"),
    (None, b"src,dst\nzo\xeb,1\n", 'line 2, column 1 (src): the id "zo\\xeb" is not UTF-8'),
    (None, "src,dst\na\0,1\n", "has a NUL byte"),
    (None, "src,dst,weight\n1,2,NaN\n", "line 2, column 3 (weight): the weight is NaN"),
    (None, "src,dst,weight\n1,2,-1\n", "the weight -1 is negative"),
    (None, "src,dst,weight\n1,2,1e39\n", "beyond float32"),
    (None, "src,dst,weight\n1,2,\n", "the weight is empty"),
    (None, "src\tdst\tweight\n1\t2\t0,5\n", "--decimal"),
    (None, "src,dst,time\n1,2,01/02/2024\n", 'column 3 (time): "01/02/2024"'),
    (None, "src,dst,split\n1,2,holdout\n", 'column 3 (split): "holdout" is not a split'),
    (None, "src,dst,type\n1,2,\n", "column 3 (type): the type is empty"),
    (None, "src,dst,f,f\n1,2,3,4\n", 'line 1: two columns are named "f"'),
    (None, "src,dst,SRC\n1,2,3\n", "line 1: columns 1 and 3 are both src"),
    (None, "1,2,0.5\n", "--columns src,dst,weight"),
    (None, "user,item\n1,2\n", "--column user:src"),
    (None, "src,other\na,b\n", "--column NAME:src"),
    (None, "My,graph\nsrc,dst\na,b\n", "line 2: a header among the rows"),
    (None, "", "edges.csv is empty"),
    (None, "src,dst\n", "the input has no nodes"),
    (None, b"PAR1\x15\x04", "edges.csv cannot be read, and may be truncated"),
    (None, gzip.compress(GOOD.encode())[:-3], "edges.csv: the gzip data is truncated"),
    (None, gzip.compress(GOOD.encode())[:-8] + bytes(8), "edges.csv: the gzip data is damaged"),
    ("name\n1\n", GOOD, "nodes.csv, line 1: this row"),
    ("id\n1\n02\n", GOOD, 'edges.csv, line 2, column 2 (dst): the node "2" is not declared'),
    (
        "split,id\ntest,a\n,b\ntrain,a\n",
        GOOD,
        'nodes.csv, line 4, column 2 (id): the node "a" is a duplicate of the one at nodes.csv, line 2',
    ),
    (
        "id,x\n1,1 2\n2,1 2 3\n",
        GOOD,
        "line 3, column 2 (x): a ragged vector: it has 3 numbers, and the one at nodes.csv, line 2 has 2",
    ),
    ("id,label\n1,0 1 0\n2,1 0\n", GOOD, "line 3, column 2 (label): a ragged vector"),
    ("id,x\n1,1 nan\n", GOOD, "line 2, column 2 (x): a list or a vector cannot hold a null or a nan"),
    (
        "id,label\n1,1\n2,0.5\n",
        GOOD,
        'line 3, column 2 (label): the label "0.5" may be a quantity or a class',
    ),
    (b"id,label\n1,caf\xe9\n", GOOD, "is not UTF-8"),
]


@pytest.mark.parametrize(("nodes", "edges", "words"), BAD_INPUTS, ids=[case[2] for case in BAD_INPUTS])
def test_bad_input_is_named_and_leaves_nothing(load, nodes, edges, words):
    assert words in load.error(nodes=nodes, edges=edges)


@pytest.mark.parametrize(
    ("option", "cell", "words"),
    [
        ("--column=f:dense", "a", '"a" is not a number'),
        ("--column=f:int64", "1.5", '"1.5" is not a whole number'),
        ("--column=f:ids", "1 -2", '"-2" is not a whole number from 0'),
        ("--column=f:label --label_kind=multihot", "0 2", "a multi-hot label has only 0 and 1"),
    ],
)
def test_a_cell_must_fit_its_declared_kind(load, option, cell, words):
    assert f"line 2, column 3 (f): {words}" in load.error(*option.split(), edges=f"src,dst,f\n1,2,{cell}\n")


def test_the_earliest_bad_row_is_reported_whatever_the_threads(load):
    edges = "src,dst,weight\n" + "1,2,3\n" * 87_000 + "1,2,x\n" * 200_000
    assert "line 87002, column 3" in load.error("--threads", 8, edges=edges)


def test_errors_keep_their_place_when_ids_do_not_fit_in_memory(load):
    nodes = "id\n" + "".join(f"n{i}\n" for i in range(3000))
    small = "--memory_limit", "64K"
    assert 'line 3, column 1 (src): the node "x"' in load.error(*small, nodes=nodes, edges="n1,n2\n\nx,n3\n")
    assert "nodes.csv, line 3002" in load.error(*small, nodes=nodes + "n7\n", edges="n1,n2\n")


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ("", 2, "give the input"),
        ("--edges e --write_tables t", 2, "--write_tables needs --dry_run"),
        ("--edges e --date_format %Z", 2, "nor the names of zones"),
        ("--edges e --undirected --reverse", 2, "choose one"),
        ("--edges e --column f:float", 2, "the kind must be dense"),
        ("--edges e --column g:skip", 2, 'no table has a column "g"'),
        ("--edges e --columns a,b", 2, "must name src and dst"),
        ("--edges a:b=e", 2, "SRC_TYPE:TYPE:DST_TYPE=FILE"),
        ("--nodes n --edges a:b:c=e", 2, "--nodes TYPE=n"),
        ("--edges a:b:c=e --edges e", 1, '"1" does not start with a node type'),
        ("--edges b=e --edges rev_b=e --reverse", 1, 'the edge type "rev_b", which the input already has'),
        ("--edges b=e --column f:type", 1, "also has a column of types"),
        ("--edges absent", 1, "open absent: No such file"),
        ("--edges e --temp_dir absent", 1, "create a temporary file in absent"),
    ],
)
def test_wrong_options(load, args, status, words):
    load.file("e", "src,dst,f\n1,2,3\n")
    load.file("n", "id\n1\n")
    assert words in load.error(*args.split(), status=status)


def test_the_summary(load):
    text = load.run("--undirected", nodes="id,label,split\n1,a,train\n2,b,test\n", edges="1 2\n2 2\n").stdout
    for line in [
        "edges.csv: spaces, no header, column 1 is src, column 2 is dst",
        "node: 2, train 1, valid 0, test 1",
        "label of node: class, 2 classes",
        "edges      3, counting both directions",
        "0 merged, 0 repeats kept, 1 self loops kept",
        "per shard",
    ]:
        assert line in text
    graph = load("--num_partitions", 3, edges="".join(f"0,{i}\n" for i in range(30)))
    sizes = [partition["bytes"] for partition in graph.partitions]
    memory = [sum(sizes), max(sizes[0] + sizes[2], sizes[1]), max(sizes)]
    assert [(m["shards"], m["bytes"]) for m in load.summary["memory_per_shard"]] == list(enumerate(memory, 1))
    assert (load.summary["balance"]["edges"], load.summary["fingerprint"]) == (3, graph.fingerprint)


def test_a_terminal_gets_a_progress_bar(load):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        command = [harness.program_path("graph_partition"), "--edges", load.file("e", GOOD), "--output", "G"]
        subprocess.run(command, cwd=load.folder, stderr=theirs, check=True, timeout=harness.TIME_LIMIT)
        os.write(theirs, b"end")
        os.close(theirs)
        assert b"reading e [################] 100%" in terminal.read(4096)


def test_two_spellings_of_a_numbered_class_are_one_class(load):
    assert load.column("label", ["1", "2.0", "1.0"]) == ["1", "2", "1"]
    load.column("label", ["1", "2", "1.0"], "--label_kind", "class")
    assert "1 and 1.0 are different classes" in str(load.summary)
