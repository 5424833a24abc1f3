"""Accuracy of the models with history on parameter servers, on real graphs."""

import json
from statistics import mean

import pytest

import jobs
from harness import ROOT, run
from real_graphs import amazon_graph, cora_graph

pytestmark = pytest.mark.no_sanitizer
CLUSTER = ["--shards", 2, "--ps", 2, "--workers", 2, "--"]


def accuracy(graph, model_dir, *options, cluster=True):
    program = (
        ["graph_cluster", "--data_dir", graph, *CLUSTER]
        if cluster
        else ["graph_trainer", "--data_dir", graph]
    )
    return json.loads(run(*program, "--model_dir", model_dir, *options, timeout=600).stdout)["test_accuracy"]


@pytest.mark.slow
def test_scalable_sage_on_amazon_matches_one_process(tmp_path, report):
    graph = amazon_graph(tmp_path)
    options = [["--conf", ROOT / "conf/amazon_scalable_sage.conf", "--seed", seed] for seed in range(3)]
    alone = [accuracy(graph, tmp_path / f"alone{i}", *o, cluster=False) for i, o in enumerate(options)]
    together = [accuracy(graph, tmp_path / f"job{i}", *o) for i, o in enumerate(options)]
    held = [
        sum(len(rows) for name, rows in jobs.read_part(tmp_path / "job0", p).items() if name != "dense")
        for p in range(2)
    ]
    report(f"alone {alone}, together {together}, history rows {held}")
    assert mean(together) >= 0.87 and abs(mean(together) - mean(alone)) <= 0.015
    assert 0.4 <= held[0] / sum(held) <= 0.6


def test_scalable_gcn_on_cora(tmp_path, report):
    graph = cora_graph(tmp_path)
    scores = [
        accuracy(
            graph, tmp_path / f"job{seed}", "--conf", ROOT / "conf/cora_scalable_gcn.conf", "--seed", seed
        )
        for seed in range(3)
    ]
    report(f"together {scores}")
    assert mean(scores) >= 0.78


@pytest.mark.slow
def test_eight_asynchronous_workers_learn_nearly_as_well_as_synchronous_ones(tmp_path, report):
    """Those get 85%. Full steps along stale gradients give 37%, and shorter ones alone 65%."""
    job = ["--data_dir", amazon_graph(tmp_path), "--ps=1", "--workers=8", "--", "--model=graphsage"]
    job += ["--fanouts=5,3", "--num_epochs=36", "--threads=1", "--model_dir", tmp_path / "M"]
    score = json.loads(run("graph_cluster", *job, timeout=600).stdout)["test_accuracy"]
    report(f"{score:.1%}")
    assert score >= 0.76
