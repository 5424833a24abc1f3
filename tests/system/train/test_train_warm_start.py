"""--warm_start. A run at a learning rate of 0 leaves what it began with, which shows what was kept."""

import json
import shutil
import struct

import numpy as np
import pytest

from communities import community_graph, community_nodes
from exports import read_model
from harness import mpirun, trainer
from jobs import Job, final_state, read_json
from typed_graphs import QUICK, evaluate, shop, train, typed_graph

STILL = ["--learning_rate=0", "--num_epochs=1"]
WALKS = [
    "--model=deepwalk",
    "--dim=4",
    "--walk_length=6",
    "--walks_per_node=1",
    "--window=2",
    "--num_epochs=1",
]


def rows_by_id(model_dir, table):
    [path] = (model_dir / "checkpoints").glob("nodes-*.ids")
    data = path.read_bytes()
    ids = data[32:-9].decode().split("\0")
    assert struct.unpack_from("<8s3Q", data) == (b"PONTISID", 1, int(path.stem[6:], 16), len(ids))
    tables = read_json(model_dir / "checkpoints" / "index.json")["tables"]
    width = next(spec["width"] for spec in tables if spec["name"] == table)
    names = dict(enumerate(ids))
    return {
        names.get(row["key"], "unknown"): row["values"][:width].tolist()
        for row in final_state(model_dir)[table]
    }


def blank_nodes(first, end):
    return [{k: v for k, v in row.items() if k != "x"} for row in community_nodes(end)[first:]]


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory):
    return community_graph(tmp_path_factory.mktemp("yesterday"), blank_nodes(0, 300))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return community_graph(tmp_path_factory.mktemp("today"), blank_nodes(30, 345))


@pytest.fixture(scope="module")
def walked(yesterday, tmp_path_factory):
    folder = tmp_path_factory.mktemp("walked")
    trainer(yesterday, folder, *WALKS)
    return folder


@pytest.fixture(scope="module")
def encoded(yesterday, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    result = train(yesterday, folder, "--num_epochs=4")
    assert result["best_epoch"] == 4  # so the best checkpoint is the one that final_state() reads
    return folder


def assert_rows_survive(before, after, table):
    old, new = rows_by_id(before, table), rows_by_id(after, table)
    survivors = old.keys() - {f"n{i}" for i in range(30)}
    assert len(survivors) > 250
    assert {name: new[name] for name in survivors} == {name: old[name] for name in survivors}
    assert not any(new[name] in old.values() for name in new.keys() - old.keys())


def test_surviving_ids_keep_their_rows_in_every_node_table(walked, today, tmp_path):
    process = trainer(today, tmp_path, f"--warm_start={walked}", *STILL)
    assert "270 ids keep their rows, 45 are new and start fresh, and 30 are gone" in process.stderr
    assert_rows_survive(walked, tmp_path, "nodes")
    assert_rows_survive(walked, tmp_path, "nodes/context")


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_warm_start_on_parameter_servers(start, zk_args, encoded, today, tmp_path, optimizer):
    options = [f"--warm_start={encoded}", f"--optimizer={optimizer}", *STILL]
    result = Job(start, zk_args, today, tmp_path, *options).launch().finish()
    assert_rows_survive(encoded, tmp_path, "nodes")
    np.testing.assert_equal(read_model(tmp_path)[1], read_model(encoded)[1])
    assert result["test_accuracy"] >= 0.8


def test_a_warm_start_under_mpi(community, tmp_path):
    train(community, tmp_path / "first", "--num_epochs=1")
    options = ["--data_dir", community, "--model_dir", tmp_path / "M", f"--warm_start={tmp_path / 'first'}"]
    mpirun(2, "graph_trainer", "--collective", "--threads=1", *options, *STILL)
    np.testing.assert_equal(read_model(tmp_path / "M")[1], read_model(tmp_path / "first")[1])


def test_on_the_same_build_it_begins_where_the_other_ended(encoded, yesterday, tmp_path):
    result = json.loads(trainer(yesterday, tmp_path, f"--warm_start={encoded}", *STILL).stdout)
    assert result["test_loss"] == evaluate(yesterday, encoded)["test_loss"]


def test_resuming_does_not_start_again(encoded, today, tmp_path):
    origin = shutil.copytree(encoded, tmp_path / "origin")
    options = [f"--warm_start={origin}", "--batch_size=100"]
    trainer(today, tmp_path / "whole", *options, "--num_epochs=2")
    trainer(today, tmp_path / "halves", *options, "--num_epochs=1")
    shutil.rmtree(origin)
    assert "resuming" in trainer(today, tmp_path / "halves", *options, "--num_epochs=2").stderr
    assert rows_by_id(tmp_path / "halves", "nodes") == rows_by_id(tmp_path / "whole", "nodes")


@pytest.mark.parametrize(
    "model", [["--model=rgcn"], ["--model=rgcn", "--bases=2"], ["--model=gat", "--heads=2"]], ids=" ".join
)
def test_a_model_grows_by_classes_types_and_relations(tmp_path, model):
    nodes, edges = shop()
    train(
        typed_graph(tmp_path / "old", nodes, edges),
        tmp_path / "M",
        *model,
        "--fanouts=2",
        "--standardize",
        "--num_epochs=1",
    )
    nodes["user"][0] |= {"label": "amber", "x": "90 90"}
    nodes["desk"] = [{"id": 1, "x": 3}, {"id": 2, "x": 5}]
    edges = {"user:asks:desk": [{"src": 0, "dst": 1}], "user:has:tag": edges["user:has:tag"]}
    trainer(
        typed_graph(tmp_path / "new", nodes, edges), tmp_path / "N", f"--warm_start={tmp_path / 'M'}", *STILL
    )
    (old, before), (new, after) = read_model(tmp_path / "M"), read_model(tmp_path / "N")
    assert new["classes"] == [*old["classes"], "amber"]
    assert old["statistics"].items() < new["statistics"].items()
    assert new["statistics"]["input/desk/mean"] == [4]
    for key, values in before.items():
        wanted, got = values, after[key]
        if key[0] in ("relations", "mix"):
            wanted, got = (
                w[d["options"]["edge_types"].split(",").index("has")] for w, d in ((wanted, old), (got, new))
            )
        if not key[0].startswith("input/") and key[0] != "mix":
            wanted, got = wanted.reshape(-1, 3), got.reshape(-1, 4)[:, :3]
        np.testing.assert_equal(got, wanted, str(key))
    towns = [final_state(tmp_path / name)["column/town"]["values"][:, :4] for name in "MN"]
    assert {tuple(row) for row in towns[0]} <= {tuple(row) for row in towns[1]}


def test_a_shallow_model_has_no_row_for_a_new_node(walked, today, tmp_path):
    process = trainer(today, walked, "--mode=export", "--output", tmp_path, status=1)
    assert "45 of this build's nodes" in process.stderr and "--warm_start" in process.stderr


def test_a_shallow_model_exports_on_a_build_without_new_nodes(walked, tmp_path):
    graph = community_graph(tmp_path, blank_nodes(30, 300))
    trainer(graph, walked, "--mode=export", "--output", tmp_path / "out")
    rows = rows_by_id(walked, "nodes")
    ids = (tmp_path / "out" / "id.txt").read_text().split()
    assert len(ids) == 270
    assert np.load(tmp_path / "out" / "embedding.npy").tolist() == [rows[name] for name in ids]


def test_overwriting_drops_the_ids_of_the_old_build(encoded, today, tmp_path):
    folder = shutil.copytree(encoded, tmp_path / "M")
    train(today, folder, "--overwrite", "--num_epochs=1")
    assert "n344" in rows_by_id(folder, "nodes")


def test_a_warm_start_that_cannot_be_is_refused(encoded, today, tmp_path):
    def refusal(origin, *options, status):
        process = trainer(today, tmp_path / "N", f"--warm_start={origin}", *options, status=status)
        assert not (tmp_path / "N").exists()
        return process.stderr

    assert "--dim is 9, but the model was trained with 8" in refusal(encoded, *QUICK, "--dim=9", status=2)
    assert "nowhere/model.bin" in refusal(tmp_path / "nowhere", status=1)
    origin = shutil.copytree(encoded, tmp_path / "origin")
    assert (
        "another --model_dir"
        in trainer(today, origin, f"--warm_start={origin}/.", "--overwrite", status=2).stderr
    )
    [ids] = origin.glob("checkpoints/*.ids")
    ids.write_bytes(ids.read_bytes().replace(b"n77\0", b"n78\0"))
    assert f"{ids.name}: damaged" in refusal(origin, status=1)
    ids.unlink()
    assert ids.name in refusal(origin, status=1)
