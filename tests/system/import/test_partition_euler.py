"""graph_partition --euler."""

import bz2
import gzip
import json
import lzma
import pprint
import re
import struct
from collections import Counter

import pytest

import harness
from euler_files import block, dat, edge, lines, node, slots
from partition_files import Edge, Node, float32

BIG, ODD = 2**64 - 1, 2**53 + 1
TEXT = ' it\'s "é", \\ #\t\n😀\0 '
LINKS = [(BIG, 1, 2.5, slots([[7]], [[0.25]], ["e"])), (ODD, 0, 3), (BIG, 0, 0, slots([[8, 9]]))]
BLOCKS = [
    block(1, 0, 0.5, LINKS, uint64=[[BIG, 0], []], floats=[[0.1, -2.0], [1]], binary=[TEXT, ""]),
    block(BIG, 0, 2, uint64=[[], [ODD]], floats=[[1e-30, 3], [1, 2]], binary=["NA", "12"]),
    block(ODD, 1, 3, [(1, 1, 0.1)], floats=[[5, 6, 7]]),
]
DOCUMENT = {
    "nodes": [
        node(BIG, ("tags", "sparse", [BIG, 3]), ("x", "dense", [0.1, 2]), ("s", "binary", TEXT), weight=2.5),
        node(ODD, ("x", "dense", [3, 4]), ("tags", "sparse", []), node_type=7),
    ],
    "edges": [edge(BIG, ODD, ("x", "dense", [1.5]), weight=0.5), edge(ODD, ODD, edge_type=1)],
}
PLAIN = lines([block(1, edges=[(1, 0, 2, slots([[4]]))], uint64=[[5]], floats=[[0.5]], binary=["b"])])


def euler(load, contents, *args, name="graph.json"):
    return load("--euler", load.file(name, contents), *args)


def refusal(load, contents, *args, name="graph.json"):
    return load.error("--euler", load.file(name, contents), *args)


def kinds(graph, entity="node"):
    return {c["name"]: c["kind"] for c in graph.schema["columns"] if c["of"] == entity}


def notes(load):
    return "\n".join(load.summary["notes"])


def python2(record):
    """With long integers, and strings marked as unicode."""
    text = re.sub(r"\b(\d{16,})([],])", r"\1L\2", ascii(record))
    return re.sub(r"([{ ])'(?=\w+':| it)", r"\1u'", text)


def with_strings(record):
    return json.dumps(json.loads(json.dumps(record), parse_int=str, parse_float=str))


def each(write):
    return lambda records: "\n".join(map(write, records))


FORMS = {
    "lines": lines,
    "array": json.dumps,
    "indented": lambda records: json.dumps(records, indent=2, sort_keys=True, ensure_ascii=False),
    "run together": lambda records: lines(records).replace("\n", ""),
    "windows": lambda records: lines(records).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "joined files": each(lambda record: "\ufeff" + json.dumps(record)),
    "comments": lambda records: "# it's\n// a \"\n" + lines(records).replace("\n", " /* {\n */"),
    "python 3": each(pprint.PrettyPrinter(width=120).pformat),
    "python 2": each(python2),
    "number keys": lambda records: re.sub(r'"(\d+)":', r"\1:", lines(records)),
    "strings": each(with_strings),
    "whole floats": lambda records: (
        re.sub(r'(?<=[ ["])(\d)(?=[],}"])', r"\1.0", lines(records))
        .replace('"0.0":', '"0":')
        .replace('"1.0": [', '"1": [')
        .replace('"1.0": "', '"1": "')
    ),
    "gzip": lambda records: gzip.compress(lines(records).encode()),
}


def check_blocks(graph):
    first = {"uint64_0": (BIG, 0), "float_0": (float32(0.1), -2), "float_1": (1,), "binary_0": TEXT.encode()}
    second = {"uint64_1": (ODD,), "float_0": (float32(1e-30), 3), "float_1": (1, 2)}
    assert graph.nodes == {
        "1": Node("0", "none", 0.5, first),
        str(BIG): Node("0", "none", 2, second | {"binary_0": b"NA", "binary_1": b"12"}),
        str(ODD): Node("1", "none", 3, {"float_0": (5, 6, 7)}),
    }
    values = (("binary_0", b"e"), ("float_0", (0.25,)), ("uint64_0", (7,)))
    assert graph.edges == Counter(
        [
            Edge("1", str(BIG), "1", "train", 2.5, None, values),
            Edge("1", str(BIG), "0", "train", 0, None, (("uint64_0", (8, 9)),)),
            Edge("1", str(ODD), "0", "train", 3, None, ()),
            Edge(str(ODD), "1", "1", "train", float32(0.1), None, ()),
        ]
    )
    assert (kinds(graph)["float_0"], kinds(graph)["float_1"]) == ("dense", "floats")


@pytest.mark.parametrize("form", FORMS)
def test_euler_1_as_text(load, form):
    check_blocks(euler(load, FORMS[form](BLOCKS)))
    assert "ignored" not in notes(load)
    assert "no match" not in load.log


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("0.dat", bytes),
        ("part_0.DAT.gz", gzip.compress),
        ("0.dat.xz", lzma.compress),
        ("0.dat.bz2", bz2.compress),
    ],
)
def test_euler_1_as_binary(load, name, pack):
    check_blocks(euler(load, pack(dat(BLOCKS)), name=name))


def test_a_quoted_number_may_lack_its_leading_zero(load):
    graph = euler(load, json.dumps({"nodes": [node(1, ("x", "dense", ["-.0", "-.5", "2.0"]))]}))
    assert graph.nodes["1"].values == {"x": (0, -0.5, 2)}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(DOCUMENT),
        json.dumps(DOCUMENT, indent=1, sort_keys=True),
        python2(DOCUMENT),
        with_strings(DOCUMENT),
        lines(DOCUMENT["edges"] + DOCUMENT["nodes"]),
        lines([{"nodes": DOCUMENT["nodes"]}, {"edges": DOCUMENT["edges"]}]),
    ],
    ids=["plain", "edges first", "python", "strings", "lines", "two documents"],
)
def test_euler_2(load, text):
    graph = euler(load, text)
    assert graph.nodes == {
        str(BIG): Node("n", "none", 2.5, {"tags": (BIG, 3), "x": (float32(0.1), 2), "s": TEXT.encode()}),
        str(ODD): Node("7", "none", 1, {"x": (3, 4)}),
    }
    assert graph.edges == Counter(
        [
            Edge(str(BIG), str(ODD), "e", "train", 0.5, None, (("x", (1.5,)),)),
            Edge(str(ODD), str(ODD), "1", "train", 1, None, ()),
        ]
    )


def document(*nodes):
    return json.dumps({"nodes": nodes, "edges": [edge(1, 1)]})


def test_features_get_their_type_as_a_prefix_only_where_they_need_it(load):
    reserved = [(name, "dense", [1]) for name in ("id", "Weight", "type", "time", "split")]
    first = node(1, ("f", "dense", [1]), ("a:ids", "binary", "x"), ("date", "dense", [0.5]), *reserved)
    graph = euler(load, document(first, node(2, ("f", "sparse", [2]))))
    expected = {"dense_f": "dense", "sparse_f": "ids", "a:ids": "bytes", "date": "dense"}
    assert kinds(graph) == expected | {f"dense_{name}": "dense" for name, _, _ in reserved}


@pytest.mark.parametrize(
    ("kind", "values", "args", "classes"),
    [
        ("dense", [[0.0, 1.0], [1.0, 0.0]], ["--label_kind", "class"], ["1", "0"]),
        ("dense", [[3.0], [5]], [], ["3", "5"]),
        ("sparse", [[5], [3]], [], ["5", "3"]),
        ("binary", ["big cat", "dog"], [], ["big cat", "dog"]),
    ],
)
def test_a_feature_named_label_is_the_label(load, kind, values, args, classes):
    graph = euler(load, document(*(node(i + 1, ("label", kind, v)) for i, v in enumerate(values))), *args)
    assert [graph.values("label")[i] for i in "12"] == classes


@pytest.mark.parametrize(("name", "write"), [("graph.json", lines), ("0.dat", dat)])
def test_options_name_the_label_and_the_splits(load, name, write):
    """Edges have a slot of the same name, which stays a feature."""
    links = [(0, 0, 1, slots(floats=[[0.5]]))]
    records = [block(i, i, 1, links, floats=[[float(i == k) for k in range(3)], [i]]) for i in range(3)]
    options = "--column float_0:label --label_kind class --split_types train=0,valid=1,test=2"
    graph = euler(load, write(records), *options.split(), name=name)
    assert graph.nodes == {
        str(i): Node("node", split, 1, {"label": str(i), "float_1": (i,)})
        for i, split in enumerate(["train", "valid", "test"])
    }
    assert {e.values for e in graph.edges} == {(("edge_float_0", (0.5,)),)}


def test_neighbors_decide_and_other_edge_records_are_counted(load):
    record = block(1, edges=[(1, 0, 2, slots([[4]]), slots([[5]]))])
    first = record["edge"][0]
    first["weight"] = 9
    record["edge"][:0] = [
        first | {"edge_type": 1},
        first | {"dst_id": 2},
        first | {"src_id": 2} | slots([[6]]),
    ]
    graph = euler(load, lines([block(2), record]))
    assert list(graph.edges.elements()) == [Edge("1", "1", "0", "train", 2, None, (("uint64_0", (4,)),))]
    assert re.search(r'4 "edge" records have no match in "neighbor".*graph.json, line 2', load.log)


def test_safe_defaults_and_unknown_keys(load):
    text = """{'node_id': 1, 'node_type': 0, 'Node_Weight': 1,
               'neighbor': {'0': {'2': 1}, '1': None}, 'ok': True}
              {'node_id': 2, 'node_type': 0, 'node_weight': 1, 'neighbor': {}, 'edge': None,
               'ok': [{}, False], 'uint64_feature': None, 'float_feature': {'0': 4, '1': None},
               'my note': ''}"""
    graph = euler(load, text)
    assert (graph.pairs(), graph.values("float_0")) == ([("1", "2")], {"1": None, "2": (4,)})
    assert 'are ignored: "ok", "my note"' in notes(load)


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        (r"b'\xff\x00'", b"\xff\0"),
        (r"'\xe4\xb8\xad'", "中".encode()),
        (r"u'\xe9\u4e2d\U0001f600'", "é中😀".encode()),
        (r'''"it's\x22\/\\"''', b"it's\"/\\"),
        ("'\t// /* # \"'", b'\t// /* # "'),
    ],
)
def test_escapes(load, literal, value):
    assert euler(load, PLAIN.replace('"b"', literal)).values("binary_0") == {"1": value}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16le", "utf-16be"])
def test_another_encoding_must_be_named(load, encoding):
    text = PLAIN.replace('"b"', '"é"').encode(encoding)
    assert "--encoding" in refusal(load, text)
    assert euler(load, text, "--encoding", encoding).values("binary_0") == {"1": "é".encode()}


def test_tokens_may_lie_across_reads(load):
    """A shift of one more byte in each record puts the end of a read in every kind of token."""
    records = [block(i, edges=[(0, 0, 1)], uint64=[[BIG]], binary=["é'\\" * (i % 7)]) for i in range(6000)]
    records[9]["binary_feature"]["0"] = "long\\" * 100_000
    text = "".join(f"{python2(record)} /*{'*' * (i % 11)}*/ #\r\n" for i, record in enumerate(records))
    text = text.replace("'\\xe9", "u'\\xe9").replace('"\\xe9', 'u"\\xe9')
    assert euler(load, text).fingerprint == euler(load, dat(records), name="0.dat").fingerprint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"é": NaN}', "column 7: NaN is not JSON"),
        ("{'a': -inf}", "column 7: -inf is not JSON"),
        ('{"a": [1, ]}', "column 11: a trailing comma"),
        ("```json", "column 1: a code fence"),
        ("{“a”: 1}", "column 2: the character .* quotes must be straight"),
        ("{a: 1}", 'column 2: "a" is not JSON: keys and texts go in quotes'),
        ('{"a": .5}', "column 7: .* starts with a digit"),
        ('{"a": 007}', 'column 7: the number "007" starts with 0'),
        ('{"a": 1.2.3}', 'column 7: not valid JSON at "1.2.3"'),
        ('{"a": 1 "b": 2}', "column 9: not valid JSON .* I expect ','"),
        ('{"a": "b}\n', "column 7: the string is not closed on its line"),
        ('{"a": "b', "column 7: the string is not closed: is the file cut short"),
        ('{"a": "C:\\data"}', "column 7: the string has the bad escape"),
        ('{"a": "\\ud83d!"}', "column 7: .* is not a character"),
        ('{"a": [1', "column 9: the file ends before the bracket of line 2 is closed"),
        ("/* a", "column 1: the comment is not closed"),
        (",{}", "column 1: a comma follows a record"),
        ("[[]]", 'column 2: "\\[" stands where a record should start'),
        ('{"nodes": [7]}', 'column 12: "7" stands where a record should start'),
        ("\0", "column 1: this is not UTF-8 text"),
        ('{"a":' + "[" * 32, "column 37: lists and objects are nested more than 32 deep"),
    ],
)
def test_syntax_errors_have_a_place_and_are_never_skipped(load, text, cause):
    message = refusal(load, PLAIN.replace("\n", "\r\n") + text, "--skip_bad_rows")
    assert re.search(f"graph.json, line 2, {cause}", message)


@pytest.mark.parametrize(
    ("start", "megabyte", "count", "cause"),
    [
        (b'{"a": "', b"x" * 2**20, 200, "a string is longer than 64 MiB"),
        (b'{"a": [', b'"' + b"x" * 2**20 + b'",', 257, "a record is larger than 256 MiB"),
    ],
    ids=["string", "record"],
)
def test_limits_on_size(load, start, megabyte, count, cause):
    assert cause in refusal(load, gzip.compress(start) + gzip.compress(megabyte) * count)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"node_id": 1, ', "", 'column 1: "node_id" is missing'),
        ('"node_id": 1', '"node_id": 1e19', '"1e19", which is a float and may be rounded'),
        ('"node_id": 1', '"node_id": 9007199254740992.0', "may be rounded"),
        ('"node_id": 1', '"node_id": 1.5', "write it as a whole number"),
        ('"node_id": 1', '"node_id": ""', "an empty string"),
        ('"node_id": 1', '"node_id": 1, "node_id": 3', '"node_id" is given twice'),
        ('"node_type": 0', '"node_type": true', 'node "1": "node_type" has true or false where'),
        ('"node_weight": 1', '"node_weight": true', '"node_weight" has true or false where a number'),
        ('"node_weight": 1', '"node_weight": null', '"node_weight" has null where a number should be'),
        ('"node_weight": 1', '"node_weight": "1,5"', 'the string "1,5" where a number should be'),
        ('"neighbor"', '"neighbors"', '"neighbor" is missing'),
        ('{"1": 2}', "[1]", '"neighbor" has a list where an object should be'),
        ('{"1": 2}', '{"1": 2, "1": 3}', '"neighbor" has the key "1" twice'),
        ('"1": {}', '"0": {}', '"neighbor" has the key "0" twice'),
        ('{"1": 2}', '{"1": {}}', 'the edge to "1": "neighbor" has an object where a number'),
        ('"dst_id": 1, ', "", 'edge record 1: "dst_id" is missing'),
        ("[4]", "[4e0]", 'the edge to "1": "uint64_0" has "4e0", which is a float'),
        ("[5]", '[], "0": [5]', 'the feature "uint64_0" is given twice'),
        ('"0": [5]', '"x": [5]', 'the key "x" where a slot\'s number should be'),
        ("[0.5]", "[[0.5]]", '"float_0" has a list where a number should be'),
        ("[0.5]", "[1, null]", '"float_0" has null where a number should be'),
        ("[0.5]", '["1 2"]', 'the string "1 2" where a number should be'),
        ('"b"', "3", '"binary_0" has the number "3" where a string should be'),
        (PLAIN, '{"name": 1}', "no record of Euler's"),
    ],
)
def test_a_bad_record_is_refused_or_skipped_whole(load, old, new, cause):
    text = lines([block(2, edges=[(2, 0, 1)])]) + PLAIN.replace(old, new)
    message = refusal(load, text)
    assert "graph.json, line 2, " in message
    assert cause in message
    graph = euler(load, text, "--skip_bad_rows")
    assert (list(graph.nodes), graph.pairs()) == (["2"], [("2", "2")])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (document(node(1, ("f", "float", [1]))), 'node "1": feature 1: the type is "float"'),
        (document(node(1) | {"features": [{"name": "f", "type": "dense"}]}), '"value" is missing'),
        (document(node(1, ("f", "dense", [1]), ("f", "dense", [2]))), 'the feature "f" is given twice'),
        (document(node(1), {"type": 0}), 'line 1, column 65: "id" is missing'),
        (json.dumps({"edges": [edge(1, 2, weight=None)]}), 'edge from "1" to "2": "weight" has null'),
        (json.dumps({"nodes": [node(1)], "links": []}), '"edges" is missing'),
        (json.dumps({"nodes": {}, "edges": []}), '"nodes" has an object where a list should be'),
        (document(node(1, weight=-1)), "the weight -1 is negative"),
        (document(node(1, ("f", "sparse", [2**64]))), str(2**64)),
        (document(node(1), node(1)), 'graph.json, line 1, id: the node "1" is a duplicate'),
        ("", "graph.json has no nodes or edges"),
        ('{"node_type_num": 2}', "it is Euler's meta file"),
    ],
    ids=lambda value: "" if value.startswith("{") else value,
)
def test_bad_documents(load, text, cause):
    assert cause in refusal(load, text)


GOOD = dat([block(1, edges=[(1, 0, 1, slots())], floats=[[1]])])


@pytest.mark.parametrize(
    ("offset", "value", "fault", "cause"),
    [
        (0, -1, 0, "the length of the block is negative"),
        (0, 2**31 - 1, 0, "the block claims 2147483647 bytes, and the limit is 256 MiB"),
        (0, 2**27, 4, "134217728 bytes are needed for the block"),
        (4, 2**31 - 1, 8, "2147483647 bytes are needed for the node"),
        (4, 72, 76, "4 bytes are left over at the end of the node"),
        (16, -2, 16, "node_type is negative"),
        (24, 2**30, 28, "4294967296 bytes are needed for the counts of neighbours"),
        (28, 2**31 - 1, 44, "17179869176 bytes are needed for the neighbours"),
        (64, 3, 68, "12 bytes are needed for the values of a slot, and 8 are left"),
        (76, 0, 80, "40 bytes are left over at the end of the block"),
        (80, 37, 84, "37 bytes are needed for an edge, and 36 are left"),
    ],
)
def test_every_length_in_a_dat_file_is_checked(load, offset, value, fault, cause):
    damaged = GOOD[:offset] + struct.pack("<i", value) + GOOD[offset + 4 :]
    message = refusal(load, GOOD + damaged, name="0.dat")
    assert f"0.dat, block 2, byte {len(GOOD) + fault}: {cause}" in message
    assert "Euler 2" not in message


def test_dat_files_of_another_layout_or_cut_short(load):
    assert "Euler 2" in refusal(load, struct.pack("<iQif", 16, 1, 0, 1), name="data_0.dat")
    assert "cut short" in refusal(load, GOOD[:-1], name="0.dat")
    assert "block 2" in refusal(load, GOOD + b"\0", name="0.dat")


def test_folders_and_threads(load):
    """Each file brings a slot of its own, so threads discover columns in any order."""
    records = [block(i, edges=[(0, 0, 1)], uint64=[[]] * i + [[i]]) for i in range(12)]
    whole = euler(load, lines(records)).fingerprint
    (load.folder / "parts").mkdir()
    load.file("parts/meta.json", '{"edge_type_num": 2, "node_type_num": 1}')
    load.file("parts/indexes", '{"node": {"type": "t:int32_t:uint64_t:hash_index"}, "edge": {}}')
    load.file("parts/empty.json", "")
    for i, record in enumerate(records):
        load.file(f"parts/{i}.json", lines([record]))
    assert {load("--euler", "parts", "--threads", n).fingerprint for n in (1, 4)} == {whole}
    assert notes(load).count("meta file is not needed") == 2
    load.file("parts/0.dat", dat(records[:5]))
    load.file("parts/1.dat", dat(records[5:]))
    assert load("--euler", "parts").fingerprint == whole
    assert "only the .dat files are read, 2 of 17" in notes(load)


def test_a_table_joins_eulers_nodes(load):
    graph = load("--euler", load.file("graph.json", PLAIN), nodes="id,split\n1,test\n")
    assert (graph.nodes["1"].split, graph.values("uint64_0")) == ("test", {"1": (5,)})


def test_eulers_own_files(load):
    first, second = harness.shared_data("euler1"), harness.shared_data("euler2")
    paths = [first / "test.txt", first, first / "graph.json", second / "graph.json"]
    graphs = [load("--euler", path) for path in paths]
    assert graphs[0].fingerprint == graphs[1].fingerprint != graphs[2].fingerprint
    pairs = [
        (str(src), dst) for src, ends in enumerate(["234", "35", "4", "5", "26", "135"], 1) for dst in ends
    ]
    for graph in graphs:
        assert graph.pairs() == pairs
        assert {i: (n.type, n.weight) for i, n in graph.nodes.items()} == {
            str(i): (str(i % 2), i) for i in range(1, 7)
        }
        assert all((e.type, e.weight) == (str(int(e.dst) % 2), int(e.dst)) for e in graph.edges)
    assert graphs[1].values("uint64_1") == {str(i): None if i == 3 else (8888, 9999) for i in range(1, 7)}
    assert graphs[3].values("f1")["1"] == (11, 12)


def test_a_feature_may_have_a_brace_in_its_name(load):
    graph = load("--euler", load.file("g.json", document(node(1, ("f{", "sparse", [2])))))
    assert graph.values("f{") == {"1": (2,)}
