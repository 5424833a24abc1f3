"""Features that are stored in 16 bits reach a program as float32, however it reads them."""

import random

import numpy as np
import pyarrow as pa
import pytest

import capi
import pontis
from communities import graph_of
from partition_files import rounded
from traffic import connect, host

COUNT, WIDTH = 300, 37


@pytest.fixture(scope="module", params=["float16", "bfloat16"])
def sample(request, tmp_path_factory):
    """The type, a graph, and the rows that each feature should give by id."""
    rng = random.Random(0)
    lengths = {"wide": lambda i: WIDTH * (i % 7 > 0), "one": lambda i: 1, "list": lambda i: i % 5}
    given = {
        name: [[rng.gauss(0, 9) for _ in range(length(i))] for i in range(COUNT)]
        for name, length in lengths.items()
    }
    cells = [{name: " ".join(map(str, rows[i])) for name, rows in given.items()} for i in range(COUNT)]
    nodes = [{"id": i, **row} for i, row in enumerate(cells)]
    edges = [{"src": i, "dst": (i + 1) % COUNT, **row} for i, row in enumerate(cells)]
    folder = graph_of(
        tmp_path_factory.mktemp("half"), nodes, edges, "--column=list:floats", "--float_type", request.param
    )
    wanted = {
        name: [[rounded(value, request.param) for value in row] for row in rows]
        for name, rows in given.items()
    }
    return request.param, folder, wanted


def check_features(graph, wanted):
    nodes = graph.find_nodes([str(i) for i in range(COUNT)])["nodes"]
    edges = graph.find_edges(nodes, np.roll(nodes, -1))["edges"]
    for seed in range(3):  # later rounds mix cached rows with fetched ones
        some = np.random.default_rng(seed).integers(COUNT, size=400)
        assert graph.locate_features("wide", nodes[some], WIDTH) == [wanted["wide"][i] or None for i in some]
        for entity, handles in ((capi.NODES, nodes), (capi.EDGES, edges)):
            for name, rows in wanted.items():
                found = graph.features(entity, name, handles[some])
                blank = [np.nan] * WIDTH * (name == "wide")
                np.testing.assert_array_equal(
                    found["values"], np.concatenate([rows[i] or blank for i in some])
                )
                assert [bool(status) for status in found["status"]] == [not rows[i] for i in some]


def test_embedded(sample):
    _, folder, wanted = sample
    with capi.Graph(data_dir=folder) as graph:
        check_features(graph, wanted)
        assert len(graph.features(capi.NODES, "list", [])["status"]) == 0


def test_from_servers_the_cache_and_a_hosted_shard(sample, zk_args, start_server):
    _, folder, wanted = sample
    assert start_server(folder, 0, 2, *zk_args).address
    with host(folder, zk_args, 1, 2) as hosting:
        check_features(hosting, wanted)
        for cache in (0, "1M"):
            with connect(zk_args, feature_cache=cache) as graph:
                check_features(graph, wanted)


@pytest.mark.plain
def test_python_builds_and_loads_them(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 20)).astype(np.float16)
    tables = {"nodes": {"x": x, "year": np.arange(2030, 2080)}, "edges": {"src": [0, 1], "dst": [1, 2]}}
    with pytest.raises(pontis.BuildError, match='float_type="float16,year=float32"'):
        pontis.build(tmp_path / "G", **tables, float_type="float16")
    pontis.build(tmp_path / "G", **tables, float_type="float16,year=float32")
    with pontis.Graph(tmp_path / "G") as graph:
        assert [graph.schema.feature(name).float_type for name in ("x", "year")] == ["float16", "float32"]
        found = graph.features("x", range(50))
        assert found.dtype == np.float32 and np.array_equal(found, x)
        batch = next(graph.batches([2], features="x", batch_size=50))
        assert np.array_equal(batch.features["x"], graph.features("x", batch.blocks.nodes))


@pytest.mark.plain
@pytest.mark.parametrize(
    ("float_type", "stored"),
    [
        (np.float16, ["float16", "float16"]),
        (np.dtype("float32"), ["float32", "float32"]),
        (pa.float16(), ["float16", "float16"]),
        ({"a": np.float16, "b": "bfloat16"}, ["float16", "bfloat16"]),
        ([np.float16, {"b": np.float32}], ["float16", "float32"]),
    ],
    ids=str,
)
def test_python_takes_dtypes(tmp_path, float_type, stored):
    nodes = {"a": [0.5, 1.5], "b": [0.25, 8.0]}
    pontis.build(tmp_path / "G", nodes=nodes, edges={"src": [0], "dst": [1]}, float_type=float_type)
    with pontis.Graph(tmp_path / "G") as graph:
        assert [graph.schema.feature(name).float_type for name in nodes] == stored


@pytest.mark.plain
@pytest.mark.parametrize(
    ("float_type", "name"), [(np.float64, "float64"), (float, "float"), ({"a": np.int8}, "int8"), (16, "16")]
)
def test_python_refuses_other_dtypes(tmp_path, float_type, name):
    with pytest.raises(pontis.InvalidError, match=f"float_type takes float32, .*, not {name}$"):
        pontis.build(tmp_path / "G", edges={"src": [0], "dst": [1]}, float_type=float_type)
