"""graph_partition on Parquet, Arrow IPC and JSON Lines."""

import datetime as dt
import gzip
import json
import math
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import harness
from bucket import Bucket
from partition_files import Edge, Graph, float32

PAIRS = {"src": [1, 2], "dst": [2, 3]}
UTC = dt.UTC


def encoded(columns, form="parquet", **options):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    if form == "parquet":
        pq.write_table(table, sink, **options)
    else:
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


def column(load, values, *args, form="arrow", name="f"):
    load.graph = load(*args, nodes=encoded({"id": range(len(values)), name: values}, form), edges="0,0\n")
    return [load.graph.values(name)[str(i)] for i in range(len(values))]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([-3, None, 5], pa.int8()), "dense", [(-3,), None, (5,)]),
        (pa.array([2**62 + 1, None, -7]), "int64", [2**62 + 1, None, -7]),
        (pa.array([2**64 - 1, 0], pa.uint64()), "ids", [(2**64 - 1,), (0,)]),
        (pa.array([0.1, math.nan, None]), "dense", [(float32(0.1),), None, None]),
        (pa.array([1.7e12 + 1, math.nan]), "int64", [1700000000001, None]),
        (pa.array(np.array([0.5, 3], np.float16)), "dense", [(0.5,), (3,)]),
        (pa.array([True, None, False]), "dense", [(1,), None, (0,)]),
        (pa.array([Decimal("1.25"), Decimal("0.00"), None]), "dense", [(1.25,), (0,), None]),
        (pa.array([Decimal(2**60 + 1)], pa.decimal128(38, 0)), "int64", [2**60 + 1]),
        (pa.array(["007", "NA", None, "1,5"]), "bytes", [b"007", b"NA", None, b"1,5"]),
        (pa.array(["a"], pa.string_view()), "bytes", [b"a"]),
        (pa.array([b"\xff\0"], pa.binary(2)), "bytes", [b"\xff\0"]),
        (pa.array(["b", None, "NA"]).dictionary_encode(), "category", ["b", None, "NA"]),
        (pa.array([dt.date(1969, 12, 31), None]), "int64", [-86400, None]),
        (pa.array([-1, 1999], pa.timestamp("ms", "Asia/Tokyo")), "int64", [-1, 1]),
        (pa.array([[1, 2], None, [3, 4]]), "dense", [(1, 2), None, (3, 4)]),
        (pa.array([[0.5], [2]], pa.list_(pa.float32(), 1)), "dense", [(0.5,), (2,)]),
        (pa.array([[2**40 + 1, 2], [3, 2**50 + 1]]), "ids", [(2**40 + 1, 2), (3, 2**50 + 1)]),
        (pa.array([[1, 2], [], None, [3]]), "ids", [(1, 2), (), None, (3,)]),
        (pa.array([[1, -2], [3]]), "floats", [(1, -2), (3,)]),
        (pa.array([[1.0, 2.0], [3.0]]), "floats", [(1, 2), (3,)]),
        (
            pa.array([['a"|\\', "b c", 'a"|\\'], [], None]),
            "categories",
            [('a"|\\', "b c", 'a"|\\'), (), None],
        ),
    ],
    ids=lambda value: str(value.type) if isinstance(value, pa.Array) else "",
)
def test_types_carry_over(load, values, kind, expected):
    assert column(load, values, form="parquet") == expected
    assert load.graph.column("f")["kind"] == kind


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (pa.array([7, 30]).dictionary_encode(), "", ["7", "30"]),
        (pa.array([7, 30]), "--column f:category", ["7", "30"]),
        (pa.array([dt.date(2024, 1, 31)]), "--column f:category", ["2024-01-31"]),
        (pa.array([[7, 30], [7]]), "--column f:categories", [("7", "30"), ("7",)]),
        (pa.array(["1.5", "2"]), "--column f:dense", [(1.5,), (2,)]),
        (pa.array(["A|B"]), "--column f:categories", [("A", "B")]),
        (pa.array(["A, B|C", "A, B"]), "--column f:categories", [("A, B", "C"), ("A, B",)]),
        (pa.array(["A, B", "C"]), "--column f:categories", [("A", "B"), ("C",)]),
        (pa.array([1_500_001], pa.timestamp("us")), "--time_unit ms", [1500]),
        (pa.array([2], pa.timestamp("s")), "--time_unit ns", [2 * 10**9]),
        (pa.array([2**62 + 1, 3]), "--skip_bad_rows", [2**62 + 1, 3]),
    ],
)
def test_options_say_more_than_types(load, values, options, expected):
    assert column(load, values, *options.split()) == expected


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([1.0, math.nan, 0.0], "", ["1", None, "0"]),
        ([True, False], "", ["1", "0"]),
        ([[0, 1, 1], [1, None, 0]], "", [(0, 1, 1), (1, "unknown", 0)]),
        ([["New York"], ["b", "a"]], "", [("New York",), ("a", "b")]),
        ([0.1, None], "--label_kind value", [(float32(0.1),), None]),
    ],
)
def test_labels_follow_the_rules_of_text(load, values, options, expected):
    found = column(load, values, *options.split(), name="label")
    assert [
        tuple("unknown" if v != v else v for v in row) if type(row) is tuple else row for row in found
    ] == expected


@pytest.mark.parametrize("form", ["parquet", "arrow", "stream"])
def test_reserved_columns_by_any_name_and_from_a_pipe(load, form):
    edges = {
        "Source": pa.array([2**64 - 1, 0, 0], pa.uint64()),
        "Target": pa.array(["0", "7", "0"]).dictionary_encode(),
        "relation": [7, 7, 7],
        "weight": [0.0, 2.5, 1.0],
        "split": ["train", "test", None],
        "timestamp": [dt.datetime(1970, 1, 2, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))), None, None],
    }
    load.file("e", encoded(edges, form))
    harness.run(
        "graph_partition",
        "--edges",
        "-",
        "--output",
        load.output,
        within=["sh", "-c", 'cat e | "$@"', "sh"],
        cwd=load.folder,
    )
    assert Graph(load.output).edges == {
        Edge(str(2**64 - 1), "0", "7", "train", 0, 86400, ()): 1,
        Edge("0", "7", "7", "test", 2.5, None, ()): 1,
        Edge("0", "0", "7", "train", 1, None, ()): 1,
    }


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (
            PAIRS | {"s": [{"a": 1}] * 2},
            "the column s has the type struct<a: int64>, which a graph cannot hold",
        ),
        (PAIRS | {"s": [[[1]]] * 2}, "leave it out with --column s:skip"),
        (PAIRS | {"s": [dt.timedelta(1)] * 2}, "the column s has the type duration"),
        (
            PAIRS | {"s": [[1], [2, None]]},
            "row 1, column s, of the type list<element: int64>: a list or a vector",
        ),
        (PAIRS | {"s": [1.0, math.inf]}, "row 1, column s"),
        (PAIRS | {"weight": [1.0, None]}, "row 1, column weight: the weight is empty"),
        ({"src": [1, None], "dst": [2, 3]}, "row 1, column src: the id is empty"),
        ({"src": [1, 0.5], "dst": [2, 3]}, "was saved as a float"),
        ({"src": [1, 2.0**53], "dst": [2, 3]}, "was saved as a float"),
        ({"src": pa.array([1, 2**24], pa.float32()), "dst": [2, 3]}, "was saved as a float"),
        ({"src": [1, 2, 3], "dst": [2, 3, -1]}, "seems to stand for a missing id"),
        ({"src": [1], "dst": [[2]]}, "the column dst holds lists"),
        ({"a": [1], "b": [2]}, 'no column is named src and dst (it has "a", "b")'),
        ({"userId": [1], "movieId": [1]}, "may be two kinds of node"),
    ],
)
def test_what_cannot_be_held_is_refused_by_column(load, columns, words):
    assert words in load.error(edges=encoded(columns))


def test_numbered_ids_in_strings_may_be_of_two_kinds_too(load):
    roles = ["--column", "user:src", "--column", "item:dst"]
    assert "two kinds of node" in load.error(*roles, edges=encoded({"user": ["1"], "item": ["1"]}))
    assert "two kinds of node" in load.error(*roles, edges='{"user": 1, "item": 1}\n')
    assert load(*roles, edges=encoded({"user": ["u1"], "item": ["i1"]})).pairs() == [("u1", "i1")]


@pytest.mark.parametrize("writer", ["write_ipc", "write_parquet", "write_ndjson"])
def test_what_polars_writes(load, writer):
    types = {
        "id": pl.UInt8,
        "c": pl.Categorical,
        "tags": pl.List(pl.Categorical),
        "v": pl.Array(pl.Float32, 2),
    }
    frame = pl.DataFrame(
        {"id": [0, 1], "c": ["a", None], "tags": [["x", "y"], []], "v": [[1, 2], None]}, types
    )
    getattr(frame, writer)(load.folder / "n")
    graph = load("--nodes", "n", "--column", "c:category", edges="0,0\n")
    assert [graph.nodes[i].values for i in "01"] == [
        {"c": "a", "tags": ("x", "y"), "v": (1, 2)},
        {"tags": ()},
    ]


def test_a_skipped_column_may_have_any_type(load):
    edges = encoded({"s": [{"a": [1], "b": 2}] * 2} | PAIRS)
    assert load("--column", "s:skip", edges=edges).pairs() == [("1", "2"), ("2", "3")]


def test_the_ids_may_be_the_index_or_the_row_numbers(load):
    frame = pd.DataFrame({"f": [5, 6]}, index=[9, 0])
    assert "--column :id" in load.error(nodes=frame.to_parquet(), edges="0,0\n")
    assert load("--column", ":id", nodes=frame.to_parquet(), edges="0,0\n").values("f") == {
        "9": (5,),
        "0": (6,),
    }
    assert load("--column", ":id", nodes=encoded({"f": [5, 6]}), edges="0,0\n").values("f") == {
        "0": (5,),
        "1": (6,),
    }
    assert load(nodes=frame.assign(id=[0, 1]).to_parquet(), edges="0,0\n").nodes["1"].values == {"f": (6,)}


def test_tables_of_several_formats_are_joined(load):
    typed = load.file("a", encoded({"id": [1, 2], "n": [3, 4], "f0": [0.5, 1], "f1": [2, 3]}))
    lines = load.file("b", '{"id": "2", "n": 4, "tags": ["x"]}\n')
    graph = load("--nodes", typed, lines, "--vector", "v=f*", nodes="id,n\n1,3\n", edges="1,2\n")
    assert graph.nodes["2"].values == {"n": (4,), "tags": ("x",), "v": (1, 3)}
    assert (
        '"5" differs from the "3"'
        in load.run("--nodes", typed, nodes="id,n\n1,5\n", edges="1,2\n", status=1).stderr
    )


def test_many_batches_give_the_graph_of_the_csv_on_any_number_of_threads(load):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(5000, size=(150_000, 3)), columns=["src", "dst", "weight"])
    expected = harness.partition(load.folder / "T", "--edges", load.folder / load.file("e", frame.to_csv()))
    for threads in 1, 3:
        load.file("p", frame.to_parquet(row_group_size=70_000))
        found = harness.partition(
            load.folder / f"P{threads}",
            "--edges",
            load.folder / "p",
            "--threads",
            threads,
            "--memory_limit",
            "1M",
        )
        assert harness.fingerprint(["--data_dir", found]) == harness.fingerprint(["--data_dir", expected])


@pytest.mark.parametrize("form", ["parquet", "arrow", "stream"])
def test_a_truncated_file_is_refused(load, form):
    whole = encoded({"src": range(6), "dst": range(6)}, form)
    for kept in 0, 4, len(whole) // 2, len(whole) - 8, len(whole) - 1:
        assert "may be truncated" in load.error("--edges", load.file("e.parquet", whole[:kept]))


def test_a_damaged_page_is_refused(load):
    data = encoded({"src": [0x11223344], "dst": [1]}, write_page_checksum=True, compression=None)
    assert "CRC" in load.error(edges=data.replace(b"\x44\x33\x22", b"\x45\x33\x22", 1))


@pytest.mark.parametrize("form", ["parquet", "csv", "json"])
def test_the_names_of_folders_are_columns(load, form):
    rows = {
        "src": [1, 2, 3],
        "dst": [2, 3, 1],
        "split": ["train", "train", "test"],
        "city": ["a/b c", None, "x"],
    }
    ds.write_dataset(
        pa.table(rows),
        load.folder / "out",
        format="csv" if form == "json" else form,
        partitioning=["split", "city"],
        partitioning_flavor="hive",
    )
    for part in load.folder.glob("out/*/*/*") if form == "json" else []:
        pd.read_csv(part).to_json(part, orient="records", lines=True)
    assert load("--edges", "out").fingerprint == load(edges=pd.DataFrame(rows).to_csv()).fingerprint


def test_a_column_of_the_file_wins_over_its_folder(load):
    (load.folder / "day=1").mkdir()
    graph = load("--edges", load.file("day=1/e", encoded(PAIRS | {"day": [5, 5]})))
    assert {edge.values for edge in graph.edges} == {(("day", (5,)),)}


@pytest.mark.parametrize("path", ["t", "t/day=1", "t/*/*.parquet", "t/day=1/part-*"])
def test_a_delta_table_is_not_taken_for_its_files(load, path):
    (load.folder / "t/_delta_log").mkdir(parents=True)
    (load.folder / "t/day=1").mkdir()
    load.file("t/day=1/part-0.parquet", encoded(PAIRS))
    assert "Delta Lake" in load.error("--edges", path)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({}, {"time": [1, 2]}, "has the column time"),
        ({"weight": [1, 2]}, {}, "has the column weight"),
        ({"f": [1, 2]}, {"f": pa.array([None, None], pa.string())}, "--column f:KIND"),
    ],
)
def test_parts_that_disagree_are_refused(load, first, second, words):
    (load.folder / "t").mkdir()
    load.file("t/0.parquet", encoded(PAIRS | first))
    load.file("t/1.parquet", encoded(PAIRS | second))
    assert words in load.error("--edges", "t")


def test_what_pandas_keeps_beside_the_columns(load):
    frame = pd.DataFrame({"f": pd.Categorical([7, 30])}, index=pd.RangeIndex(10, 0, -5))
    expected = {"10": "7", "5": "30"}
    assert load("--column", ":id", nodes=frame.to_parquet(), edges="5,5\n").values("f") == expected
    assert load(nodes=frame.rename_axis("id").to_parquet(), edges="5,5\n").values("f") == expected


def test_what_pandas_describes_and_a_graph_cannot_use_is_refused(load):
    frame = pd.DataFrame({"f": [7, 30]})
    assert "no column is named id" in load.error(
        nodes=encoded(pa.table(frame.rename_axis("id")).slice(1)), edges="5,5\n"
    )
    months = frame.assign(id=[0, 1], month=pd.period_range("2024-01", periods=2, freq="M"))
    assert "pandas.period" in load.error(nodes=months.to_parquet(), edges="0,0\n")


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_uuids_are_spelled(load, form):
    ids = [uuid.UUID(int=n * 0xABCDEF << 70) for n in (1, 2)]
    ends = pa.array([each.bytes for each in ids], pa.uuid())
    graph = load(edges=encoded({"src": ends[:1], "dst": ends[1:]}, form))
    assert graph.pairs() == [tuple(map(str, ids))]


def test_multihot_labels_of_one_type_are_not_read_as_classes(load):
    nodes = {"id": [0, 1, 2], "type": ["a", "a", "b"], "label": [[0, 1, 1], [1, 0, 0], [5]]}
    assert "vectors of 0 and 1" in load.error(nodes=encoded(nodes), edges="0,0\n")


def test_a_mask_of_no_stated_kind_is_no_feature(load):
    nodes = encoded({"id": [0], "test_mask": [True]})
    assert "would tell a model" in load.error("--column", "test_mask:auto", nodes=nodes, edges="0,0\n")


def test_parquet_on_s3(tmp_path):
    with Bucket(tmp_path) as bucket:
        bucket.objects["/b/e.parquet"] = encoded(PAIRS)
        harness.run(
            "graph_partition",
            "--edges",
            "s3://b/e.parquet",
            "--output",
            tmp_path / "G",
            env=bucket.environment,
        )
    assert Graph(tmp_path / "G").pairs() == [("1", "2"), ("2", "3")]


def test_json_lines_are_typed_by_all_their_rows(load):
    rows = [
        {"id": 2**64 - 1, "n": 1, "zip": "007", "at": "1970-01-02T00:00:00.5Z", "v": [1, 2], "tags": []},
        {"id": "a", "n": 0.5, "zip": None, "v": [3, 4], "tags": ["x y", "é"], "seen": [1], "ok": True},
        {"seen": [2, 3], "id": 0, "late": 2**62 + 1},
    ]
    graph = load(nodes=gzip.compress("\n\n".join(map(json.dumps, rows)).encode()), edges="0,0\n")
    assert {name: node.values for name, node in graph.nodes.items()} == {
        str(2**64 - 1): {"n": (1,), "zip": b"007", "at": 86400, "v": (1, 2), "tags": ()},
        "a": {"n": (0.5,), "v": (3, 4), "tags": ("x y", "é"), "seen": (1,), "ok": (1,)},
        "0": {"seen": (2, 3), "late": 2**62 + 1},
    }
    assert load(nodes=json.dumps(rows, indent=1), edges="0,0\n").fingerprint == graph.fingerprint


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"src": 1, "dst": 2, "s": {"a": 1}}', "--column s:skip"),
        ('{"src": 1, "dst": 2, "src": 3}', 'line 2: the key "src" is there twice'),
        ('{"src": 1}', "line 2, edge"),
        ('{"src": 1, "dst": 2, "weight": 3}', "the weight is empty"),
        ('{"src": 1, "dst"', "is it cut short?"),
    ],
)
def test_bad_json_lines(load, line, words):
    assert words in load.error(edges='{"src": 1, "dst": 2}\n' + line)


def holdable(kind):
    if pa.types.is_list(kind):
        return not pa.types.is_nested(kind.value_type)
    return not pa.types.is_nested(kind)


def stored(value, kind):
    """What a value of pyarrow's becomes."""
    if kind == "int64":
        return int(value)
    if kind == "bytes":
        return (value.encode() if isinstance(value, str) else value) or None
    items = value if isinstance(value, list) else [value]
    if kind in ("dense", "floats"):
        return (
            None
            if items and all(item != item for item in items)
            else tuple(float32(float(item)) for item in items)
        )
    return tuple(item for item in items if item is not None)


@pytest.mark.plain
def test_apaches_sample_files_give_the_values_that_pyarrow_reads(load):
    compared = 0
    for path in sorted(harness.shared_data("parquet").glob("*.parquet")):
        table = pq.read_table(path, coerce_int96_timestamp_unit="us")
        options = ["--nodes", path, "--time_unit", "us", "--column", ":id"]
        options += [f"--column={name}:auto" for name in table.column_names if name.lower() == "id"]
        for field, cells in zip(table.schema, table.columns, strict=True):
            has_null_number = (
                pa.types.is_list(field.type)
                and pa.types.is_integer(field.type.value_type)
                and cells.combine_chunks().flatten().null_count
            )
            if not holdable(field.type) or has_null_number:
                options.append(f"--column={field.name}:skip")
                table = table.drop_columns(field.name)
        if len(table.schema) < len(pq.read_schema(path)):
            refusal = load.run(
                *(o for o in options if not str(o).endswith(":skip")), edges="0,0\n", status=1
            ).stderr
            assert "the type" in refusal and ":skip" in refusal
        if not pq.read_metadata(path).num_rows and not len(table):
            continue
        graph = load(*options, edges="0,0\n")
        kinds = {column["name"]: column["kind"] for column in graph.schema["columns"]}
        for name, cells in zip(table.column_names, table.columns, strict=True):
            cells = (
                cells.cast(pa.timestamp("us")).cast(pa.int64())
                if pa.types.is_timestamp(cells.type)
                else cells
            )
            expected = [
                None if v is None else stored(v, kinds.get(name, "bytes" if v in ("", b"") else "dense"))
                for v in cells.to_pylist()
            ]
            assert [graph.nodes[str(i)].values.get(name) for i in range(len(table))] == expected, (
                path.name,
                name,
            )
        compared += 1
    assert compared >= 58
