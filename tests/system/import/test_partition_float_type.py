"""graph_partition --float_type: features in 16 bits."""

import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harness
from importing import table
from partition_files import Graph, float32, rounded

both_types = pytest.mark.parametrize("float_type", ["float16", "bfloat16"])


def float_types(graph):
    return {column["name"]: column.get("float_type") for column in graph.schema["columns"]}


def manifest_of(load):
    return json.loads((load.output / "manifest.json").read_text())


def one_column(name, cells):
    return {"nodes": table([["id", name], *enumerate(cells)]), "edges": "0,0\n"}


@both_types
def test_features_are_rounded_and_nothing_else_is(load, float_type):
    nodes = (
        "id,x,age,seen:floats,label,weight,time,code:int64\n"
        "a,0.1 -7.3 1e-5,0.3,0.7 9.9,1234.567,0.1,1700000001,2049\n"
        "b,,,[],0.1,0.3,1700000002,70001\n"
        "c,3.3 0 1,41.7,,,1,1700000003,\n"
    )
    edges = "src,dst,weight,stars,tags:floats\na,b,1234.567,0.1,0.2 5.3\nb,c,0.1,,\n"
    options = [f"--float_type={float_type}", "--label_kind=value", "--undirected"]
    graph = load(*options, nodes=nodes, edges=edges)

    def half(*values):
        return tuple(rounded(value, float_type) for value in values)

    assert graph.values("x") == {"a": half(0.1, -7.3, 1e-5), "b": None, "c": half(3.3, 0, 1)}
    assert graph.values("age") == {"a": half(0.3), "b": None, "c": half(41.7)}
    assert graph.values("seen") == {"a": half(0.7, 9.9), "b": (), "c": None}
    assert graph.values("label")["a"] == (float32(1234.567),) and graph.nodes["a"].weight == float32(0.1)
    assert (graph.values("time")["a"], graph.values("code")["b"]) == (1700000001, 70001)
    assert {(edge.weight, frozenset(dict(edge.values).items())) for edge in graph.edges} == {
        (float32(1234.567), frozenset({"stars": half(0.1), "tags": half(0.2, 5.3)}.items())),
        (float32(0.1), frozenset()),
    }
    halves = dict.fromkeys(["x", "age", "seen", "stars", "tags"], float_type)
    assert float_types(graph) == halves | dict.fromkeys(["label", "time", "code"])
    assert manifest_of(load)["version"] == 2
    assert (
        f"x of node: dense, width 3, {float_type}"
        in harness.run("graph_partition", "--verify", load.output).stdout
    )
    features = harness.query(load.output, "info")[0]["features"]
    assert {each["name"]: each["float_type"] for each in features if "float_type" in each} == halves

    dumps = {
        of: harness.run("graph_query", "--data_dir", load.output, "dump", of).stdout
        for of in ("nodes", "edges")
    }
    assert load(*options, **dumps).fingerprint == graph.fingerprint


def test_float32_is_the_default_and_needs_no_newer_format(load):
    tables = one_column("x", ["0.1 2", "3 70000"])
    assert load(**tables).fingerprint == load("--float_type=float32", **tables).fingerprint
    assert "float_type" not in (load.output / "manifest.json").read_text()


def test_a_column_may_have_its_own_type(load):
    tables = {"nodes": "id,a,b,c\n0,0.1,0.1,0.1\n", "edges": "0,0\n"}
    for option, wanted in {
        "float16,b=float32,c=bfloat16": {"a": "float16", "b": None, "c": "bfloat16"},
        "b=float32,bfloat16": {"a": "bfloat16", "b": None, "c": "bfloat16"},
        "a=float16": {"a": "float16", "b": None, "c": None},
    }.items():
        assert float_types(load("--float_type", option, **tables)) == wanted


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("half", "write float32, float16 or bfloat16"),
        ("float16,", "write float32, float16 or bfloat16"),
        ("y=float16", 'no feature of floats is named "y"'),
        ("label=float16", 'no feature of floats is named "label"'),
    ],
)
def test_a_mistaken_option_is_refused(load, option, message):
    tables = {"nodes": "id,x,label\n0,0.1,0.5\n", "edges": "0,0\n"}
    assert message in load.error("--float_type", option, "--label_kind=value", status=2, **tables)


@pytest.mark.parametrize(
    ("float_type", "largest", "beyond"), [("float16", 65519.5, -65520), ("bfloat16", 3.39e38, 3.4e38)]
)
def test_a_value_that_does_not_fit_is_an_error(load, float_type, largest, beyond):
    cells = ["0.5 0.5", f"0.5 {largest}", f"0.5 {beyond}"]
    for option in (float_type, f"x={float_type}"):
        log = load.error("--float_type", option, "--skip_bad_rows", **one_column("x", cells))
        assert (
            'nodes.csv, line 4, node "2", column x: ' in log and f"{beyond} does not fit {float_type}" in log
        )
        assert f"--float_type {option},x=float32" in log
    assert load.column("x", cells, f"--float_type={float_type},x=float32")[2] == (0.5, float32(beyond))
    assert load.column("x", cells[:2], "--float_type", float_type)[1] == (0.5, rounded(largest, float_type))


@pytest.mark.parametrize(
    ("float_type", "cells", "message"),
    [
        ("bfloat16", [1999, 2001, 2024], "round whole numbers, such as 2001, in the node column x"),
        ("float16", [10001, 10002, 7], "round whole numbers, such as 10002,"),
        ("float16", ["0.5 2049", "0.7 3"], "round whole numbers, such as 2049, at position 1 of"),
        ("float16", [1e-9, 0, 3e-9], "round 2 of the 2 numbers that are not zero to zero"),
        ("float16", [1e-9, 2e-9, 0.5], "round 2 of the 3 numbers"),
        ("float16", [40.71, 40.75, 40.79], "hardly tell apart the numbers from 40.71 to 40.79"),
        ("bfloat16", [f"{i}.5 -73.{90 + i}" for i in range(9)], "from -73.98 to -73.9 at position 1"),
    ],
)
def test_a_column_that_rounding_would_blur_is_refused(load, float_type, cells, message):
    log = load.error("--float_type", float_type, **one_column("x", cells))
    assert message in log and f"{float_type},x=float32" in log and f"{float_type},x={float_type}" in log
    given = [[float(word) for word in str(cell).split()] for cell in cells]
    accepted = load.column("x", cells, f"--float_type={float_type},x={float_type}")
    assert accepted == [tuple(rounded(value, float_type) for value in row) for row in given]


def test_one_refusal_names_all_such_columns_of_edges(load):
    edges = "src,dst,ok,year,seen:floats\n0,1,0.1,2001,1e-50 257\n1,2,5.2,2002,\n"
    log = load.error("--float_type=bfloat16", edges=edges)
    assert "the edge column seen" in log and "--float_type bfloat16,seen=float32,year=float32," in log


@both_types
def test_numbers_that_survive_are_taken(load, float_type):
    """Small counts, constants, a few tiny values, and close values by chance in a type with few nodes."""
    rng = random.Random(0)
    rows = [f"{i % 257} 0.1 {1e-9 if i == 3 else i / 7} {rng.gauss(0, 1)}" for i in range(300)]
    assert load.column("x", rows, "--float_type", float_type)[256][:2] == (256, rounded(0.1, float_type))
    rows = [" ".join(str(rng.random()) for _ in range(500)) for _ in range(2)]
    assert len(load.column("x", rows, "--float_type", float_type)[1]) == 500


def test_threads_agree_on_what_is_refused(load):
    tables = one_column("x", [f"0.5 {i * 7 % 5003}" for i in range(120_000)])
    logs = {
        load.error("--float_type=float16", f"--threads={n}", **tables).split("float16 ", 1)[1] for n in (1, 4)
    }
    assert len(logs) == 1 and "such as 5002, at position 1" in logs.pop()


@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4"])
def test_halves_in_arrays_keep_their_bits(load, tmp_path, dtype):
    bits = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = np.random.default_rng(0).permutation(bits[np.isfinite(bits)]).reshape(-1, 1024)
    np.save(tmp_path / "x.npy", x.astype(dtype))
    np.save(tmp_path / "edge_index.npy", np.zeros((2, 1), int))
    graph = load("--numpy=.", "--float_type=float16")
    assert np.array([graph.values("x")[str(i)] for i in range(len(x))], np.float16).tobytes() == x.tobytes()
    assert sum(len(file.sections.get((21, 0), (0, b""))[1]) for file in graph.files) == x.nbytes


def test_typed_tables_of_vectors_and_of_many_numbers(load):
    x = np.random.default_rng(0).normal(size=(100, 20)).astype(np.float16)
    columns = {"id": range(100), "x": pa.FixedSizeListArray.from_arrays(x.ravel(), 20)}
    columns |= {
        f"c{j:02}": pa.array(x[:, j].astype([np.float16, np.float32, float][j % 3])) for j in range(20)
    }
    columns["c07"] = pa.array(x[:, 7], mask=np.arange(100) == 5)
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    load("--float_type=float16,c04=float32", nodes=sink.getvalue(), edges="0,0\n")
    graph = Graph(load.output)
    for i, row in enumerate(x.tolist()):
        numbers = {f"c{j:02}": (value,) for j, value in enumerate(row) if (i, j) != (5, 7)}
        assert graph.nodes[str(i)].values == numbers | {"x": tuple(row)}
    assert [name for name, stored in float_types(graph).items() if not stored] == ["c04"]


def test_a_wide_typed_table_is_rounded_and_refused_as_its_text_is(load):
    x = np.random.default_rng(0).normal(size=(150, 70)).astype(np.float32)

    def files():
        columns = {"id": range(150)} | {f"c{j:02}": x[:, j] for j in range(70)}
        pq.write_table(pa.table(columns), sink := io.BytesIO())
        rows = [[i, *row] for i, row in enumerate(x.tolist())]
        return [{"nodes": nodes, "edges": "0,0\n"} for nodes in (sink.getvalue(), table([columns, *rows]))]

    option = "--float_type=float16,c09=float16,c10=bfloat16,c30=float32"
    x[:, 9] = np.arange(4000, 4150)
    x[7, 20] = 65519
    x[:, 20] *= 1000 ** (np.arange(150) != 7)
    typed, text = (load(option, **tables).fingerprint for tables in files())
    assert typed == text
    load.output.rename(load.folder / "built")
    x[:, 67] = np.arange(4000, 4150)
    for tables in files():
        assert "round whole numbers, such as 4146, in the node column c67" in load.error(option, **tables)
    x[100, 41] = 70000
    for tables in files():
        log = load.error(option, **tables)
        assert "70000 does not fit float16" in log and ",c41=float32" in log
