"""What earlier releases wrote (tests/compat) opens whole, and means what it meant then."""

import csv
import json
import shutil
import struct

import numpy as np
import pytest

import capi
import jobs
import table_calls
from exports import export, read_embeddings
from harness import ROOT, fingerprint, partition, query, run
from partition_files import TIME_ORDER, File

COMPAT = ROOT / "tests" / "compat"
EDGE_SUMS = (17, 20)  # their tree is wider over packed weights
SAMPLES = sorted(path.parent for path in COMPAT.glob("*/graph"))
MODELS = sorted(path.relative_to(COMPAT) for path in COMPAT.glob("**/models/*"))


@pytest.fixture(params=MODELS, ids=str)
def saved(request, tmp_path):
    """A sample's graph, and a copy of one of its model folders."""
    folder = COMPAT / request.param
    return folder.parents[1] / "graph", shutil.copytree(folder, tmp_path / folder.name)


def read_json(path):
    return json.loads(path.read_text())


def versions(graph, model_dir):
    (ids,) = model_dir.glob("checkpoints/*.ids")
    described = [
        graph / "manifest.json",
        model_dir / "checkpoints/index.json",
        model_dir / "export/export.json",
    ]
    binary = [next(graph.glob("*.pontis")), model_dir / "model.bin", ids]
    return [read_json(path)["version"] for path in described] + [
        struct.unpack_from("<I", path.read_bytes(), 8)[0] for path in binary
    ]


def import_anew(sample, folder):
    tables = ["--nodes", sample / "nodes.csv", "--edges", sample / "edges.csv"]
    return partition(folder, *tables, "--undirected", "--num_partitions=2")


def required_contents(graph):
    """All of a build, unpacked, but the sums of edge weights and what a reader may do without."""
    contents = read_json(graph / "manifest.json")["graph"]
    for number, entry in enumerate(contents["partitions"]):
        sections = File(graph, number, entry).sections
        entry["sections"] = {
            key: section
            for key, section in sections.items()
            if key[0] < TIME_ORDER and key[0] not in EDGE_SUMS
        }
        del entry["bytes"], entry["checksum"]
    return contents


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_the_same_tables_give_the_same_build_and_versions(sample, tmp_path):
    """A graph has the newest version. A model's files have the lowest that can hold them."""
    graph, model_dir = import_anew(sample, tmp_path / "G"), tmp_path / "M"
    assert required_contents(graph) == required_contents(sample / "graph")
    assert sample.name == "1" or fingerprint(graph) == fingerprint(sample / "graph")  # 1 has no time order
    run("graph_trainer", "--data_dir", graph, "--model_dir", model_dir, "--conf", COMPAT / "history.conf")
    export(graph, model_dir, model_dir / "export")
    known = versions(sample / "graph", sample / "models" / "history")
    known[0] = read_json(SAMPLES[-1] / "graph" / "manifest.json")["version"]
    assert versions(graph, model_dir) == known, "add a sample with tests/compat/write.sh"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_graph_holds_all_that_it_did(sample, start_server):
    run("graph_partition", "--verify", sample / "graph")
    servers = [start_server(sample / "graph", shard, 2, "--mmap") for shard in range(2)]
    for graph in (["--data_dir", sample / "graph"], ["--servers", ",".join(s.address for s in servers)]):
        for table in ("nodes", "edges"):
            assert run("graph_query", *graph, "dump", table).stdout == (sample / f"{table}.csv").read_text()
        found = query(graph, "describe", "nœud 3", "4")  # through the directory
        assert [(node["type"], node["weight"]) for node in found] == [("item", 4), ("user", 1)]


def test_features_of_16_bits_hold_what_they_did():
    """Both types hold the sample's values exactly."""
    sample = COMPAT / "2"
    run("graph_partition", "--verify", sample / "half" / "graph")
    features = query(sample / "half" / "graph", "info")[0]["features"]
    stored = {feature["name"]: feature["float_type"] for feature in features if "float_type" in feature}
    assert stored == {"x": "float16", "history": "bfloat16", "stars": "float16"}
    for table in ("nodes", "edges"):
        dumped = run("graph_query", "--data_dir", sample / "half" / "graph", "dump", table).stdout
        assert sorted(dumped.splitlines()) == sorted((sample / f"{table}.csv").read_text().splitlines())


@pytest.mark.parametrize(
    ("table", "condition", "column", "passes"),
    [
        ("nodes", "--where=rank > 9007199254741010", "rank:int64", lambda cell: cell > "9007199254741010"),
        ("nodes", "--where=colour = 'red'", "colour:category", "red".__eq__),
        ("nodes", "--where=note = 'note, \"2\"'", "note:bytes", 'note, "2"'.__eq__),
        ("nodes", "--where=note is null", "note:bytes", "".__eq__),
        ("edges", "--edge_where=stars >= 3", "stars:dense", lambda cell: cell >= "3"),
    ],
)
def test_an_index_finds_what_it_did(table, condition, column, passes):
    """An index that is there is used, in a graph so small."""
    graph = COMPAT / "2" / "indexed" / "graph"
    run("graph_partition", "--verify", graph)
    found = run("graph_query", "--data_dir", graph, "dump", table, condition).stdout.splitlines()
    whole = csv.DictReader((COMPAT / "2" / f"{table}.csv").read_text().splitlines())
    expected = [row for row in whole if passes(row[column])]
    assert list(csv.DictReader(found)) == expected != []


@pytest.mark.parametrize("build", ["graph", "compacted"])
def test_an_updated_graph_has_its_updates_and_takes_more(build, tmp_path):
    sample = COMPAT / "2" / "updated"
    graph = shutil.copytree(sample / build, tmp_path / "G")
    verified = json.loads(run("graph_partition", "--verify", graph, "--json").stdout)
    assert (verified["graph_version"], verified["newest_version"]) == (int(build == "compacted"), 3)
    for table in ("nodes", "edges"):
        dumped = run("graph_query", "--data_dir", graph, "dump", table).stdout
        assert sorted(dumped.splitlines()) == sorted((sample / f"{table}.csv").read_text().splitlines())
    update = ["graph_update", "--data_dir", graph, "--remove_nodes", "-", "--batch_id"]
    assert "a different batch" in run(*update, "first", input="id\nnew\n", status=1).stderr
    assert json.loads(run(*update, "second", input="id\nnew\n").stdout)["version"] == 4


@pytest.mark.parametrize("how", [{}, {"weighted": True, "replace": True}, {"order": "recent"}], ids=str)
def test_a_graph_without_a_time_order_gives_the_same_samples(how, tmp_path):
    options = how | dict.fromkeys(["with_edges", "with_weights", "with_times"], True)
    options |= {"cutoffs": range(50, 98, 2), "edge_splits": "train,valid,test"}
    samples = []
    for folder in (COMPAT / "1" / "graph", import_anew(COMPAT / "1", tmp_path / "G")):
        with capi.Graph(data_dir=folder) as graph:
            blocks = graph.sample_blocks(range(24), "2,3", 1, **options)
            samples.append({name: np.asarray(values).tolist() for name, values in blocks.items()})
    assert samples[0] == samples[1] and len(samples[0]["edges1"]) > 24


def test_a_model_gives_the_embeddings_that_it_did(saved, tmp_path):
    graph, model_dir = saved
    export(graph, model_dir, tmp_path / "now")
    (old_ids, old_rows), (ids, rows) = (
        read_embeddings(model_dir / "export"),
        read_embeddings(tmp_path / "now"),
    )
    assert ids == old_ids and np.abs(old_rows).max() > 0.01
    np.testing.assert_allclose(rows, old_rows, rtol=1e-4, atol=1e-6)


def test_an_export_can_be_searched(saved):
    graph, model_dir = saved
    ids, rows = read_embeddings(model_dir / "export")
    (found,) = query(
        graph, "nearest", "--export", model_dir / "export", "--similarity=dot", "--count=3", ids[0]
    )
    assert found["scores"] == pytest.approx(sorted(rows[1:] @ rows[0], reverse=True)[:3], abs=1e-5)


def test_a_checkpoint_resumes_with_its_rows(saved):
    """At this learning rate an epoch leaves the weights where they were."""
    graph, model_dir = saved
    before, old = read_json(model_dir / "result.json"), jobs.final_state(model_dir)
    options = ["--conf", COMPAT / f"{model_dir.name}.conf", "--num_epochs=3", "--learning_rate=1e-9"]
    tables = read_json(model_dir / "checkpoints/index.json")["tables"]
    options += {f"--history_type={table['float_type']}" for table in tables if "float_type" in table}
    resumed = run("graph_trainer", "--data_dir", graph, "--model_dir", model_dir, *options)
    assert f"resuming from the checkpoint of step {before['steps']}" in resumed.stderr
    assert json.loads(resumed.stdout)["steps"] == before["steps"] * 3 // 2
    new = jobs.final_state(model_dir)
    learned = [t for t in tables if t["kind"] == "learned"]
    assert len(learned) > 1
    for table in learned:
        was, now = old[table["name"]], new[table["name"]]
        now = now[np.isin(now["key"], was["key"])]
        width = table["width"]
        np.testing.assert_allclose(now["values"][:, :width], was["values"][:, :width], atol=1e-5)


@pytest.mark.parametrize(
    "path", sorted(COMPAT.glob("*/tables/*.table")), ids=lambda path: str(path.relative_to(COMPAT))
)
def test_a_saved_table_goes_on_as_it_would_have(path):
    with table_calls.Store() as store:
        rows = table_calls.go_on(store.load("t", path), path.stem)
    assert rows.tolist() == np.loadtxt(path.with_suffix(".txt"), np.float32).tolist()
