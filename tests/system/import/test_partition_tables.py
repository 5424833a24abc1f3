"""The shapes that tables come in: titles, headers, parts, joins, triples, and rows that are skipped."""

import json
import random
import re
import shlex

import pytest

import harness
from importing import table
from partition_files import Edge, Node

CHAIN = [("1", "2"), ("2", "3")]
STARTS = {
    "a title": "My graph\nsrc,dst\n1,2\n2,3\n",
    "a title with the words of a header": "Edges from here to there\nsrc,dst\n1,2\n2,3\n",
    "a padded title": "My graph,,\n,,\nsrc,dst,weight\n1,2,1\n2,3,1\n",
    "export details": "Exported,2024-01-01\nBy,me\n\nsrc,dst\n1,2\n2,3\n",
    "group names": "Ends,,Facts,\nsrc,dst,weight,time\n1,2,1,\n2,3,1,\n",
    "a title and no header": "My graph of today\n1,2\n2,3\n",
    "tight comments": "%sym\n#my graph\n1 2\n#end of part\n2 3\n",
    "comments among rows": 'src,dst\n1,2\n# a, "b, c\n% note\n2,3\n#end\n',
    "SNAP": "# Directed graph\n# FromNodeId\tToNodeId\tWeight\n1\t2\t1\n2\t3\t1\n",
    "rows that end in a delimiter": "src,dst\n1,2,\n2,3,\n",
    "a header that ends in one": "src,dst,\n1,2\n2,3\n",
    "ids of nodes in full": "source_node_id,target_node_id\n1,2\n2,3\n",
    "a marked header": "#Source,Target\n1,2\n2,3\n",
    "a repeated header": "\ufeffsrc,dst\r\n1,2\r\n\ufeffsrc,dst\r\n2,3\r\n",
    "spaces and tabs": "1 2\n2\t3\n",
    "from and to": "From_ID;To ID\n1;2\n2;3\n",
    "pandas twice": "Unnamed: 0,node_1,node_2\n0,1,2\n1,2,3\n",
    "Neo4j": ":START_ID,x:IGNORE,:END_ID\n1,a,2\n2,b,3\n",
    "Gremlin": "~id,~from,~to\ne1,1,2\ne2,2,3\n",
    "graph-learn": "src_id:int64\tdst_id:int64\tweight:float\n1\t2\t1\n2\t3\t1\n",
}


@pytest.mark.parametrize("start", STARTS)
def test_what_stands_around_the_rows(load, start):
    graph = load(edges=STARTS[start])
    assert (graph.pairs(), graph.schema["columns"], load.log) == (CHAIN, [], "")


@pytest.mark.parametrize(
    ("options", "text", "pairs"),
    [
        ("--skip_rows 1", "My,graph\nsrc,dst\na,b\n", [("a", "b")]),
        ("--header yes --columns dst,src", "src,dst\na,b\n", [("b", "a")]),
        ("--header yes", "one,other\na,b\n", [("a", "b")]),
        ("--header no", "from,to\na,b\n", [("a", "b"), ("from", "to")]),
        ("--delimiter spaces", "a,b c\n", [("a,b", "c")]),
        ("--no_quotes", '"Al" Y\t"b\n', [('"Al" Y', '"b')]),
        ("", "user1,user2\nuser2,user3\n", [("user1", "user2"), ("user2", "user3")]),
        ("--header no", "(a,b)\n", [("(a", "b)")]),
        ("", "#a,#b\n#c,#d\n", [("#a", "#b"), ("#c", "#d")]),
        ("--header no --ids text", "a b\n\n1 x\n2 3\n", [("1", "x"), ("2", "3"), ("a", "b")]),
    ],
)
def test_options_decide_where_a_guess_is_not_safe(load, options, text, pairs):
    assert load(*options.split(), edges=text).pairs() == pairs


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("user,item\nu1,i1\n", "--edges user:edge:item=edges.csv --column user:src --column item:dst"),
        ("buyer_id,shop_id\nu1,i1\n", "--column buyer_id:src"),
        ("gene1,gene2\nTP53,MDM2\n", "--column NAME:src"),
        ("FromUser,ToUser\nann,bo\n", "--column NAME:src"),
        ("origin,destination\nJFK,LAX\n", "--column NAME:src"),
        ("u,v\nann,bo\n", "--column NAME:src"),
        ("(1, 2)\n(2, 3)\n", "line 1: the row is in brackets"),
        ("src,dst\n1,2,\n2,3\n", "line 2, column 3: the row has 3 cells"),
        ('src,dst\n1,"a \\"b\\""\n', "not after a backslash; Spark"),
        ("1,2\n\nsrc,dst\n2,3\n", "line 3: a header among the rows"),
        ("1\n2,3\n", "line 1: this row"),
        ("Source target\nsrc dst\na b\n", "line 2: a header among the rows"),
        ("src,dst\n1," + "2" * (65 << 20), "line 2: the row is longer than 64 MiB"),
        ("src,dst\n1" + "," * (2 << 20) + "\n", "a row may have 1048576 cells at most"),
    ],
    ids=lambda value: value[:20],
)
def test_rows_that_might_be_data_are_never_dropped(load, text, words):
    assert words in load.error(edges=text)


@pytest.mark.parametrize(
    "text",
    [
        "from,to,source\n1,2,web\n",
        "source,subject,object\nweb,1,2\n",
        "target,node1,node2\nx,1,2\n",
        "source,destination,from,to\n1,2,May,June\n",
        "src,dest,to\n1,2,x\n",
        "source,to\n1,2\n",
    ],
)
def test_the_ends_of_edges_are_named_in_pairs(load, text):
    assert load(edges=text).pairs() == [("1", "2")]


@pytest.mark.parametrize(("header", "pairs"), [("yes", []), ("no", [("0", "1")])])
def test_a_row_of_column_numbers_is_what_the_user_says(load, header, pairs):
    assert (load("--header", header, edges="0,1\n5,6\n").pairs(), load.log) == ([*pairs, ("5", "6")], "")


def test_quotes_as_spark_escapes_them(load):
    names = ['say "hi"', '"', '""', 'a",b', "a,\\", '\\"', 'two"\nlines', "\\\\,"]
    quoted = [name.replace("\\", "\\\\").replace('"', '\\"') for name in names]
    rounds = range(5000)  # several chunks
    text = "src,dst\n" + "".join(f'{i},"{cell}"\n' for i in rounds for cell in quoted) + "C:\\\\,x\n"
    pairs = [(str(i), name) for i in rounds for name in names] + [("C:\\\\", "x")]
    assert sorted(load("--backslash_escapes", "--ids=text", edges=text).pairs()) == sorted(pairs)


@pytest.mark.parametrize("cell", [r'"a \"b\" c"', r'"a \"b\""', r'"5\""'])
def test_sparks_quotes_are_refused_with_the_option_that_reads_them(load, cell):
    assert "--backslash_escapes" in load.error(edges=f"src,dst\n1,{cell}\n")


def test_the_third_column_of_triples_is_their_type(load):
    assert "--column NAME:type" in load.error("--triples", load.file("t", "head,rel,tail,by\na,r,b,me\n"))
    graph = load("--triples", load.file("t", "head,rel,tail,split\na,likes,b,dev\n"))
    assert list(graph.edges) == [Edge("a", "b", "likes", "valid", 1, None, ())]


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ("--header yes", ["parent,child\n1,2\n", "2,3\n"]),
        ("--header yes", ["parent,child\n1,2\n", '"parent","child"\r\n2,3\r\n']),
        ("", ["# src dst\n1 2\n", "# dst src\n3 2\n"]),
    ],
)
def test_each_part_has_its_own_start(load, options, parts):
    for i, text in enumerate(parts):
        load.file(f"e{i}", text)
    assert (load("--edges", "e*", *options.split()).pairs(), load.log) == (CHAIN, "")


@pytest.mark.parametrize(("text", "node"), [("1,a;b\n", "1"), ("p,a;b;a\n", "p"), ("1;a,b\n", "1")])
def test_the_delimiter_fits_the_listed_columns(load, text, node):
    graph = load("--columns", "id,label", "--label_kind", "set", nodes=text, edges=f"{node},{node}\n")
    assert (list(graph.nodes), graph.column("label")["classes"]) == ([node], ["a", "b"])


def test_options_that_take_an_end_from_triples_are_refused(load):
    options = "--column", "dst:src", "--column", "src:weight"
    assert "without ids" in load.error("--triples", load.file("t", "a r b\n"), *options, status=2)


def test_a_list_of_ids_is_not_a_title(load):
    assert "line 3: a header among the rows" in load.error(nodes="de\nen\nid\nfr\n", edges="fr,fr\n")


def test_a_quote_in_a_comment_does_not_move_the_ends_of_chunks(load):
    edges = 'src,dst,note\n# so, "on\n' + '1,2,"a\nb"\n' * 60_000
    assert load(edges=edges).edges == {Edge("1", "2", "edge", "train", 1, None, (("note", b"a\nb"),)): 60_000}


def test_neo4j_headers_give_id_spaces_and_kinds(load):
    people = (
        "pid:ID(Person),zip:string,age:int,tags:long[],:LABEL\n1,007,30,1;2,Actor\n2,8,40,3,Actor;Writer\n"
    )
    graph = load(
        *("--nodes", load.file("p", people), load.file("m", ":ID(Movie),seen:boolean\n1,true\n")),
        edges=":START_ID(Person),:END_ID(Movie),:TYPE,weight:double\n2,1,WROTE,0.5\n",
    )
    assert {name: node.values for name, node in graph.nodes.items()} == {
        "Person:1": {"zip": b"007", "age": (30,), "tags": (1, 2), "node_labels": "Actor"},
        "Person:2": {"zip": b"8", "age": (40,), "tags": (3,), "node_labels": "Actor;Writer"},
        "Movie:1": {"seen": (1,)},
    }
    assert list(graph.edges) == [Edge("Person:2", "Movie:1", "WROTE", "train", 0.5, None, ())]


@pytest.mark.parametrize(
    ("nodes", "node"),
    [
        ("~id,~label,age:Int(single)\n1,user,3\n", Node("user", "none", 1, {"age": (3,)})),
        (
            "id:int64\tlabel:int32\tfeature:string\n1\t4\t0.5:2\n",
            Node("node", "none", 1, {"label": "4", "feature": (0.5, 2)}),
        ),
        ("id,ratio a:b,weight:int64\n1,2,-3\n", Node("node", "none", 1, {"ratio a:b": (2,), "weight": -3})),
        ("Node ID,node_type,Timestamp\n1,a,1970-01-02\n", Node("a", "none", 1, {"time": 86400})),
        ("1\n", Node("node", "none", 1, {})),
    ],
)
def test_headers_of_nodes(load, nodes, node):
    assert load(nodes=nodes, edges="1,1\n").nodes == {"1": node}


@pytest.mark.parametrize(
    ("options", "nodes"),
    [
        ("--vector x=f*", "f10,id,F1,f2,label\n3,1,1,2,a\n,2,NA,,b\n"),
        ("--vector x=c..a", "id,c,b,a,label\n1,1,2,3,a\n2,,,,b\n"),
        ("--columns id,x*3,label", "1,1,2,3,a\n2,,,,b\n"),
    ],
)
def test_many_columns_as_one_vector(load, options, nodes):
    graph = load(*options.split(), nodes=nodes, edges="1,2\n")
    assert (graph.values("x"), graph.values("label")) == ({"1": (1, 2, 3), "2": None}, {"1": "a", "2": "b"})


def test_vectors_of_labels_and_with_holes(load):
    graph = load("--vector", "label=is_*", nodes="id,is_a,is_b\n1,0,1\n", edges="1,1\n")
    assert (graph.values("label"), graph.column("label")["label"]) == ({"1": (0, 1)}, "multihot")
    done = load.run("--vector", "x=f*", nodes="id,f1,f2\n1,1,\n", edges="1,1\n", status=1)
    assert "line 2, column 3 (f2): this number of the vector x is missing" in done.stderr
    assert "no table has such columns" in load.run("--vector", "x=g*", edges="1,1\n", status=2).stderr


def test_parts_may_leave_the_header_to_the_first(load):
    parts = [load.file(f"e{i}", text) for i, text in enumerate(["", "dst;src\n", "2;1\n", "src,dst\n2,3\n"])]
    assert load("--edges", "e*").pairs() == CHAIN
    assert "e1 and 3 more parts" in load.summary["notes"][0]
    assert load("--edges", parts[3], load.file("more", "1 2\n")).pairs() == CHAIN


def test_tables_of_nodes_are_joined_by_id(load):
    features = load.file("f", "id;type;x;name\n1;user;0,5;Ann\n01;item;2;\n")
    labels = load.file("l", "label,split,id,name,weight\na,train,1,Ann,2\nb,test,3,Bo,3\n")
    graph = load("--nodes", features, labels, edges="1,3\n")
    assert graph.nodes == {
        "1": Node("user", "train", 2, {"label": "a", "name": b"Ann", "x": (0.5,)}),
        "01": Node("item", "none", 1, {"x": (2,)}),
        "3": Node("node", "test", 3, {"label": "b", "name": b"Bo"}),
    }
    assert "joined by id: 1 of the type node are in several tables, and 2 in one" in load.summary["notes"]


def test_a_join_out_of_core_gives_the_graph_of_one_table(load):
    rng = random.Random(0)
    rows = [[f"n{i}", rng.choice("abc"), f"{i} {rng.randrange(9)}"] for i in range(20_000)]
    edges = "--edges", "u:e:v=" + load.file("e", "n1,5\n")
    whole = load("--nodes", "u=" + load.file("w", table([["id", "label", "x"], *rows])), *edges)
    pieces = [
        [["id", "label"], *(row[:2] for row in rng.sample(rows, len(rows)))],
        [["x", "id"], *(row[::-2] for row in rows[:9000])],
        [["id", "x"], *(row[::2] for row in rows[9000:])],
    ]
    options = [f"--nodes=u={load.file(f'p{i}', table(piece))}" for i, piece in enumerate(pieces)]
    assert load(*options, *edges, "--memory_limit", "256K", "--threads", 3).fingerprint == whole.fingerprint


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (
            "id,y\n1,a\n2,b\n1,a\n",
            'b, line 4, node "1", column id: the node is a duplicate of the one at b, line 2',
        ),
        ("id,x,y\n2,5,a\n1,7,a\n", 'b, line 3, node "1", column x: "7" differs from the "3" at a, line 2'),
        (
            "id,weight\n" + "".join(f"{i},-1\n" for i in range(99)),
            'b, line 2, node "0", column weight: the weight',
        ),
    ],
    ids=["duplicate", "clash", "earliest"],
)
def test_faults_in_a_join_have_their_own_place(load, other, words):
    assert words in load.error("--nodes", load.file("a", "id,x\n1,3\n"), load.file("b", other), edges="1,1\n")


def test_missing_nodes_are_added_on_request(load):
    options = (
        "--nodes",
        "u=" + load.file("u", "id,x\n1,5\n"),
        "--edges",
        "u:e:v=" + load.file("e", "1,1\n2,1\n2,7\n"),
    )
    assert "--add_missing_nodes" in load.error(*options)
    graph = load(*options, "--add_missing_nodes")
    assert graph.values("x") == {"u:1": (5,), "u:2": None, "v:1": None, "v:7": None}
    assert "1 of the type u are in no table of nodes, and were added" in load.summary["notes"]


def test_triples(load):
    files = {"train": "007\tpart of\t8\n", "val": "head,relation,tail\n8,is,9\n", "test": "9 is 007\n"}
    graph = load(*(f"--triples={split}={load.file(split, text)}" for split, text in files.items()))
    assert {edge[:4] for edge in graph.edges} == {
        ("007", "8", "part of", "train"),
        ("8", "9", "is", "valid"),
        ("9", "007", "is", "test"),
    }
    graph = load("--triples", load.file("t", "a b r\n"), "--columns", "src,dst,type")
    assert [edge[:4] for edge in graph.edges] == [("a", "b", "r", "train")]
    assert "train=FILE" in load.run("--triples", "all=t", status=2).stderr


def test_types_that_stand_for_splits(load):
    tables = {"nodes": "id,type,x\n1,0,1\n2,2,2\n3,other,3\n", "edges": "1,2\n"}
    graph = load("--split_types", "train=0,test=2", **tables)
    assert {i: node[:2] for i, node in graph.nodes.items()} == {
        "1": ("node", "train"),
        "2": ("node", "test"),
        "3": ("other", "none"),
    }
    assert 'no node has "1"' in load.run("--split_types", "train=1", **tables, status=2).stderr


@pytest.mark.parametrize("memory", ["1G", "64K"])
def test_skipped_rows_are_counted_and_listed_and_leave_no_trace(load, memory):
    nodes = [
        "id,label,split,x",
        "1,a,,1 2 3",
        "2,a,,1 2",
        "3,a,,3 4",
        "4,z,soon,text",
        "2,y,,5 6",
        "5,a",
        "6,a,,7 8",
    ]
    edges = ["src,dst,type,weight", "2,3,e,1", "2,4,e,1", "2,3,odd,-1", '"2"x,3,e,1', "3,2,,1", "3,6,e,2"]
    clean = load(
        nodes="\n".join(nodes[i] for i in (0, 2, 3, 7)), edges="\n".join(edges[i] for i in (0, 1, 6))
    )
    assert "--skip_bad_rows" in load.run(nodes="\n".join(nodes), edges="\n".join(edges), status=1).stderr
    graph = load("--skip_bad_rows", "--memory_limit", memory, nodes="\n".join(nodes), edges="\n".join(edges))
    assert (graph.fingerprint, load.summary["skipped_rows"]) == (clean.fingerprint, 8)
    listed = re.findall(r"warning: .*?(\w+)\.csv, line (\d)", load.log)
    assert listed == [*(("nodes", line) for line in "2567"), *(("edges", line) for line in "3456")]


@pytest.mark.parametrize("rest", ['1,"2\n3,4\n', '1,"2\n3,4\n"5",6\n'])
def test_an_open_quote_is_not_one_bad_row(load, rest):
    assert "line 3, column 2" in load.error("--skip_bad_rows", edges="src,dst\n1,2\n" + rest)


def test_a_dry_run_shows_what_is_inferred_and_writes_nothing(load):
    nodes, edges = load.file("n", "Title\nID;Label;x\n1;a;0,5 1\n"), load.file("e", "1 1\n")
    text = harness.run(
        "graph_partition", "--nodes", nodes, "--edges", edges, "--dry_run", cwd=load.folder
    ).stdout
    assert "n: semicolons, a header, from line 2, column 1 is id, column 2 is label" in text
    assert "x of node: dense, width 2" in text
    assert sorted(path.name for path in load.folder.iterdir()) == ["e", "n"]


# The README of the data gives these; undirected edges count twice.
PUBLISHED = {
    "cora": (2708, 2 * 5278, [140, 500, 1000], {"features": 1433, "label": 7}),
    "pubmed-nofeatures": (19717, 2 * 44324, [60, 500, 1000], {"label": 3}),
    "amazon-computers": (13752, 2 * 245861, [200, 300, 12881], {"features": 767, "label": 10}),
    "blogcatalog": (10312, 2 * 333983, [0, 0, 0], {"label": 39}),
    "ppi-homo-sapiens": (3890, 2 * 37845, [0, 0, 0], {"label": 50}),
    "wn18rr": (40943, 93003, [86835, 3034, 3134], {}),
    "imdb": (21420, 2 * 43321, [1097, 274, 3202], {"features": 3489, "label": 5}),
    "euler1": (6, 12, [0, 0, 0], {"float_0": 2, "float_1": 3}),
    "euler2": (6, 12, [0, 0, 0], {"f3": 2, "f4": 3}),
}


@pytest.mark.plain
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_commands_in_the_docs_give_the_published_counts(load, name):
    manual = (harness.ROOT / "docs/reference/accuracy.md").read_text().replace("\\\n", " ")
    (command,) = re.findall(rf"^graph_partition (.*) +# {name}$", manual, re.MULTILINE)
    words = shlex.split(command.replace("--output G", ""))
    done = harness.run(
        "graph_partition", *words, "--output", load.output, "--json", cwd=harness.shared_data(name)
    )
    found = json.loads(done.stdout)
    counts = found["counts"]["edges" if name == "wn18rr" else "nodes"].values()
    splits = [sum(of_type[split] for of_type in counts) for split in ("train", "valid", "test")]
    sizes = {}
    for column in found["schema"]["columns"]:
        if size := len(column["classes"]) or column["width"]:
            sizes[column["name"]] = max(sizes.get(column["name"], 0), size)
    assert (found["nodes"], found["edges"], splits, sizes) == PUBLISHED[name]
    assert "warning" not in done.stderr
    harness.run("graph_partition", "--verify", load.output)
