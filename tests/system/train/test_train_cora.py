"""Published accuracy on Cora, from its CSV files."""

import json
from statistics import mean

import pytest

from harness import ROOT, run, trainer
from real_graphs import cora_graph

pytestmark = pytest.mark.plain
GCN = ["--conf", ROOT / "conf" / "cora_gcn.conf"]
FULL_GRAPHSAGE = ["--conf", ROOT / "conf" / "cora_graphsage.conf"]


@pytest.fixture(scope="module")
def cora(tmp_path_factory):
    return cora_graph(tmp_path_factory.mktemp("cora"), "--num_partitions", 8)


def accuracy(cora, model_dir, *options):
    result = json.loads(trainer(cora, model_dir, *options).stdout)
    assert result["test_examples"] == 1000
    return result["test_accuracy"]


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("options", "least"), [(GCN, 0.805), (["--model", "graphsage"], 0.78)], ids=["gcn", "graphsage"]
)
def test_accuracy_over_three_seeds(cora, tmp_path, options, least):
    scores = [accuracy(cora, tmp_path / str(seed), *options, "--seed", seed) for seed in range(3)]
    assert mean(scores) >= least, scores


@pytest.mark.parametrize("options", [GCN, FULL_GRAPHSAGE, []], ids=["gcn", "full graphsage", "defaults"])
def test_a_cluster_gives_the_same_model(cora, tmp_path, options):
    options = [*options, "--num_epochs", 8]
    embedded, remote = tmp_path / "embedded", tmp_path / "remote"
    score = accuracy(cora, embedded, *options)
    run(
        "graph_cluster",
        "--data_dir",
        cora,
        "--shards",
        2,
        "--replicas",
        2,
        "--",
        *options,
        "--model_dir",
        remote,
    )
    assert json.loads((remote / "result.json").read_text())["test_accuracy"] == score
    assert (remote / "model.bin").read_bytes() == (embedded / "model.bin").read_bytes()
