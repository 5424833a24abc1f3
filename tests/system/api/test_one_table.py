"""One table gives one graph, whether it comes as CSV, as Parquet or as a frame."""

import csv
import datetime
import json
import random
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pontis
from partition_files import Graph

WORDS = ["red", "green", "New York", "a,b", 'say "hi"', "日本", "two\nlines", " padded "]
NAMES = ["Action", "Comedy", "Film Noir", "Drama"]
EPOCH = datetime.datetime(2020, 1, 1)


def real(r):
    return r.uniform(-1, 1) * 10 ** r.randint(-6, 4)


def single(r):
    return float(np.float32(real(r)))


def moment(r):
    return EPOCH + datetime.timedelta(milliseconds=r.randrange(10**11))


def zoned(r):
    return moment(r).replace(tzinfo=datetime.UTC)


# Each has a type, and a way to draw a value.
IDS = [
    (pa.int32(), lambda r: r.randrange(1000)),
    (pa.int64(), lambda r: r.randrange(2**63)),
    (pa.uint64(), lambda r: 2**64 - 1 - r.randrange(2 ** r.choice([2, 64]))),
    (pa.string(), lambda r: r.choice(WORDS) + str(r.randrange(1000))),
    (pa.string(), lambda r: r.choice(["", "00", "n"]) + str(r.randrange(1000))),
]
WEIGHTS = [
    (pa.float64(), lambda r: abs(real(r))),
    (pa.float32(), lambda r: abs(single(r))),
    (pa.int64(), lambda r: r.randrange(10)),
]
TIMES = [
    (pa.int64(), lambda r: r.randrange(2**62)),
    (pa.timestamp("ms"), moment),
    (pa.timestamp("us", "Asia/Tokyo"), zoned),
    (pa.date32(), lambda r: moment(r).date()),
]
SPLIT = (pa.string(), lambda r: r.choice(["train", "valid", "test"]))
LABELS = [
    ("auto", pa.int64(), lambda r: r.randrange(4)),
    ("auto", pa.string(), lambda r: r.choice(["cat", "dog", "bird"])),
    ("auto", pa.list_(pa.int8()), lambda r: [r.randrange(2) for _ in range(4)]),
    ("auto", pa.list_(pa.string()), lambda r: r.sample(NAMES, r.randint(1, 3))),
    ("set", pa.list_(pa.int64()), lambda r: r.sample(range(9), r.randint(1, 3))),
    ("value", pa.float64(), real),
    ("value", pa.list_(pa.float32(), 2), lambda r: [single(r), single(r)]),
]
# Text has no types, so its heading gives the kind where the cells alone would not.
FEATURES = {
    "double": (pa.float64(), real),
    "single": (pa.float32(), single),
    "small": (pa.int16(), lambda r: r.randint(-999, 999)),
    "flag": (pa.bool_(), lambda r: r.random() < 0.5),
    "price": (pa.decimal128(9, 2), lambda r: Decimal(r.randrange(10**6)).scaleb(-2)),
    "large:int64": (pa.int64(), lambda r: r.randrange(-(2**63) + 1, 2**63)),
    "born": (pa.timestamp("us"), moment),
    "note": (pa.string(), lambda r: r.choice(WORDS)),
    "code:bytes": (pa.string(), lambda r: f"{r.randrange(100):03}"),
    "city:category": (pa.dictionary(pa.int32(), pa.string()), lambda r: r.choice(WORDS)),
    "vector": (pa.list_(pa.float32(), 3), lambda r: [single(r) for _ in range(3)]),
    "counts": (pa.list_(pa.int64()), lambda r: [r.randrange(9) for _ in range(3)]),
    "seen:ids": (pa.list_(pa.uint64()), lambda r: [r.randrange(2**64) for _ in range(r.randrange(4))]),
    "series:floats": (pa.list_(pa.float64()), lambda r: [real(r) for _ in range(r.randrange(4))]),
    "genres:categories": (pa.list_(pa.string()), lambda r: r.sample(NAMES, r.randint(1, 3))),
}


def random_tables(seed):
    """The columns of the nodes and of the edges, by their headings in text, and the options."""
    r = random.Random(seed)

    def draw(count, type, value, nulls=0.2):
        return pa.array([None if r.random() < nulls else value(r) for _ in range(count)], type)

    def others(count, features):
        columns = {"weight": draw(count, *r.choice(WEIGHTS), nulls=0), "split": draw(count, *SPLIT)}
        columns["time"] = draw(count, *r.choice(TIMES))
        columns = {name: column for name, column in columns.items() if r.random() < 0.7}
        return columns | {name: draw(count, *FEATURES[name]) for name in features}

    id_type, new_id = IDS[seed % len(IDS)]
    ids = list(dict.fromkeys(new_id(r) for _ in range(40)))
    label_kind, *label = LABELS[seed % len(LABELS)]
    nodes = {"id": pa.array(ids, id_type), "label": draw(len(ids), *label), **others(len(ids), FEATURES)}
    edges = {end: pa.array(r.choices(ids, k=90), id_type) for end in ("src", "dst")}
    edges |= others(90, r.sample(list(FEATURES), 4))
    options = {"label_kind": label_kind, "time_unit": r.choice(["s", "ms"]), "undirected": r.random() < 0.5}
    return nodes, edges, options


def typed(columns):
    return pa.table({heading.split(":")[0]: column for heading, column in columns.items()})


def as_csv(columns, path):
    def cell(value):
        return "" if value is None else json.dumps(value) if isinstance(value, list) else str(value)

    with path.open("w", newline="") as file:
        rows = zip(*(map(cell, column.to_pylist()) for column in columns.values()), strict=True)
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([columns, *rows])
    return path


def as_parquet(columns, path):
    pq.write_table(typed(columns), path, row_group_size=16)
    return path


def as_lists(columns, _):
    lists = typed(columns).to_pydict()
    return lists | ({"city": pd.Categorical(lists["city"])} if "city" in lists else {})


def as_pandas(columns, _):
    """Its own nullable integers, as it would otherwise round those beside a null."""
    return typed(columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


FORMS = {
    "csv": as_csv,
    "parquet": as_parquet,
    "arrow": lambda columns, _: pa.Table.from_batches(typed(columns).to_batches(7)),
    "pandas": as_pandas,
    "polars": lambda columns, _: pl.from_arrow(typed(columns)),
    "lists": as_lists,
}


@pytest.mark.parametrize("seed", range(len(LABELS)))
def test_every_form_of_a_table_gives_one_fingerprint(tmp_path, seed):
    nodes, edges, options = random_tables(seed)
    graphs = {}
    for name, form in FORMS.items():
        tables = {"nodes": form(nodes, tmp_path / f"n.{name}"), "edges": form(edges, tmp_path / f"e.{name}")}
        pontis.build(tmp_path / name, **tables, **options, num_partitions=1)
        graphs[name] = Graph(tmp_path / name)
    expected = graphs["csv"]
    assert set(expected.nodes) == set(map(str, nodes["id"].to_pylist()))
    for name, graph in graphs.items():
        assert graph.schema == expected.schema, name
        assert graph.nodes == expected.nodes, name
        assert graph.edges == expected.edges, name
        assert graph.fingerprint == expected.fingerprint, name


def wide_table(count=1100):
    """More rows than a batch, and few enough odd cells that most runs of rows have none."""
    r = np.random.default_rng(0)
    nodes = {"id": pa.array(r.permutation(count))}
    for i in range(6):
        nulls = r.random(count) < 0.01 * (i % 2)
        nodes[f"single{i}"] = pa.array(r.integers(-99, 99, count).astype(np.float32) / 8, mask=nulls)
        nodes[f"real{i}"] = pa.array(np.where(nulls, np.nan, r.integers(-99, 99, count) / 4))
        nodes[f"whole{i}"] = pa.array(r.integers(-9, 9, count), mask=nulls)
    nodes["real_late"] = pa.array([1.0] * (count - 1) + [2.0**24 + 1])
    nodes["whole_late"] = pa.array([1] * (count - 1) + [2**53 + 1])
    return nodes | {"remark": pa.array(r.choice(["a", "bb"], count))}


@pytest.mark.parametrize("form", ["plain", "with_types", "skipping"])
def test_a_wide_table_gives_the_graph_of_its_text(tmp_path, form):
    nodes, options = wide_table(), {"num_partitions": 2, "skip_bad_rows": form == "skipping"}
    edges = wide_table(100)
    edges |= {"src": edges["id"], "dst": edges.pop("id")}
    if form == "with_types":
        nodes["type"] = pa.array(["a", "b"] * 550)
    if form == "skipping":
        nodes["weight"] = pa.array([-1, *[1] * 1099])
    graphs = []
    for write in as_csv, as_parquet:
        name = write.__name__
        tables = {
            "nodes": write(nodes, tmp_path / f"n.{name}"),
            "edges": write(edges, tmp_path / f"e.{name}"),
        }
        with warnings.catch_warnings(action="ignore"):
            graphs.append(pontis.build(tmp_path / name, **tables, **options)["fingerprint"])
    assert graphs[0] == graphs[1]
    with pontis.Graph(tmp_path / name) as graph:
        kept = graph.nodes(nodes["id"].to_pylist()[1:])
        for column in "single1", "real0", "real3", "whole5":
            expected = nodes[column].to_numpy(zero_copy_only=False)[1:, None]
            np.testing.assert_array_equal(graph.features(column, kept, fill=np.nan), expected)


def test_an_infinite_number_in_a_wide_table_is_placed(tmp_path):
    nodes = wide_table()
    nodes["single2"] = pa.array([1.0] * 1050 + [np.inf] * 50, pa.float32())
    with pytest.raises(pontis.BuildError, match='row 1050, column single2: "inf" is not a finite'):
        pontis.build(tmp_path / "G", nodes=typed(nodes), edges={"src": [0], "dst": [1]})


def test_a_typed_number_that_orders_the_split_is_noticed(tmp_path):
    edges = {"src": range(200), "dst": range(1, 201), "split": ["train"] * 150 + ["test"] * 50}
    with pytest.raises(pontis.BuildError, match="the split follows the edge column day"):
        pontis.build(tmp_path / "G", edges=edges | {"day": np.arange(200, dtype=np.float32)})
