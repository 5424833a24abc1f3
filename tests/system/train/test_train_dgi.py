"""--task dgi: embeddings without labels, from a graph and its shuffled copy."""

import csv
import gzip
import json
import math
import random
import re
from statistics import mean

import numpy as np
import pytest

from communities import graph_of
from exports import export, read_embeddings
from harness import ROOT, shared_data, trainer
from jobs import Job
from real_graphs import cora_graph

GROUPS, NODES, NOISE = 4, 600, 24
DGI = ["--task=dgi", "--dim=16", "--fanouts=6", "--batch_size=50", "--learning_rate=0.01", "--threads=1"]


def tables(are_edges_in_groups=True):
    """A node's first values hint at its group, and the others are noise."""
    rng = random.Random(0)
    nodes = [
        {"id": i, "x": " ".join(f"{rng.gauss(j == i % GROUPS, 0.7):.3f}" for j in range(GROUPS + NOISE))}
        for i in range(NODES)
    ]
    edges = [
        {"src": i, "dst": j}
        for i in range(NODES)
        for j in rng.sample(range(i % GROUPS, NODES, GROUPS) if are_edges_in_groups else range(NODES), 4)
        if i != j
    ]
    return nodes, edges


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("groups"), *tables(), "--undirected")


def exported(graph, model_dir):
    export(graph, model_dir, model_dir / "vectors")
    return dict(zip(*read_embeddings(model_dir / "vectors"), strict=True))


def nearest_in_group(graph, model_dir):
    """The share of nodes whose most similar node is of their own group."""
    vectors = exported(graph, model_dir)
    rows = np.array([vectors[str(i)] for i in range(NODES)])
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-5)
    nearest = (rows @ rows.T - 2 * np.eye(NODES)).argmax(axis=1)
    return np.mean(nearest % GROUPS == np.arange(NODES) % GROUPS)


@pytest.mark.parametrize("model", ["graphsage", "gcn", "fastgcn", "gat", "gin", "appnp", "rgcn"])
def test_every_encoder_finds_the_groups_in_small_batches(groups, tmp_path, model):
    options = [*DGI, f"--model={model}", *["--fanouts=300"] * (model == "fastgcn")]
    trainer(groups, tmp_path / "trained", *options, "--num_epochs=20")
    trainer(groups, tmp_path / "untrained", *options, "--max_steps=1", "--learning_rate=1e-9")
    trained, untrained = (nearest_in_group(groups, tmp_path / name) for name in ("trained", "untrained"))
    assert trained > 0.85 and 1 - trained < 0.7 * (1 - untrained)


def test_parameter_servers_learn_it_too(start, zookeeper, groups, tmp_path):
    Job(
        start, zookeeper.new_args(), groups, tmp_path, *DGI, "--model=gcn", "--num_epochs=20"
    ).launch().finish()
    assert nearest_in_group(groups, tmp_path) > 0.85


def last_loss(graph, model_dir):
    log = trainer(graph, model_dir, *DGI, "--num_epochs=10").stderr
    return float(re.findall(r"epoch 10/10: loss ([\d.]+)", log)[0])


def test_node_types_do_not_give_the_shuffle_away(groups, tmp_path):
    """Edges join the two types at random, so nothing beats chance unless the shuffle mixes them."""
    nodes, edges = tables(are_edges_in_groups=False)
    typed = [
        {**node, "type": "ab"[node["id"] % 2], "x": f"{node['id'] % 2 * 5} {node['x']}"} for node in nodes
    ]
    across = [edge for edge in edges if (edge["src"] + edge["dst"]) % 2]
    graph, chance = graph_of(tmp_path, typed, across, "--undirected"), 2 * math.log(2)
    assert last_loss(graph, tmp_path / "typed") > 0.9 * chance > last_loss(groups, tmp_path / "groups")


def test_it_learns_from_edges_that_are_split_by_time_and_reports_no_score(tmp_path):
    nodes, edges = tables()
    timed = [{**edge, "time": i, "split": "train" if i < 2000 else "test"} for i, edge in enumerate(edges)]
    done = trainer(graph_of(tmp_path, nodes, timed), tmp_path / "M", *DGI, "--num_epochs=1")
    assert "--temporal" not in done.stderr
    assert not [name for name in json.loads(done.stdout) if name.startswith(("valid_", "test_"))]


@pytest.mark.parametrize("option", ["--negatives=3", "--temporal", "--model=scalable_gcn", "--model=transe"])
def test_a_wrong_option_is_refused(groups, tmp_path, option):
    assert (
        option.split("=")[0 if "negatives" in option else -1]
        in trainer(groups, tmp_path, "--task=dgi", option, status=2).stderr
    )


@pytest.mark.slow
def test_accuracy_on_cora(tmp_path, report):
    from sklearn.linear_model import LogisticRegression  # it takes a second to import

    graph = cora_graph(tmp_path)
    with gzip.open(shared_data("cora") / "nodes.csv.gz", "rt") as file:
        nodes = list(csv.DictReader(file))
    accuracies = []
    for seed in range(3):
        model = tmp_path / str(seed)
        trainer(
            graph,
            model,
            "--conf",
            ROOT / "conf" / "cora_dgi.conf",
            "--seed",
            seed,
            "--threads=1",
            timeout=600,
        )
        vectors = exported(graph, model)
        known, unknown = (
            zip(
                *((vectors[node["id"]], node["label"]) for node in nodes if node["split"] == split),
                strict=True,
            )
            for split in ("train", "test")
        )
        accuracies.append(LogisticRegression(max_iter=1000).fit(*known).score(*unknown))
    report(f"accuracy {accuracies}")
    assert mean(accuracies) >= 0.81
