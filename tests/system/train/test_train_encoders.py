"""Each encoder on generated graphs, and at its published accuracy on Cora."""

import json
import random
from statistics import mean

import pytest

from communities import community_nodes, graph_of
from harness import ROOT, trainer
from jobs import Job
from real_graphs import cora_graph

QUICK = ["--dim=16", "--num_epochs=10", "--batch_size=64", "--learning_rate=0.02", "--threads=1"]
ENCODERS = [
    "--model=graphsage --aggregator=gcn",
    "--model=graphsage --aggregator=meanpool",
    "--model=scalable_sage --aggregator=maxpool --residual",
    "--model=gat --heads=2 --residual",
    "--model=gin --fanouts=4,4 --dropout=0.1",
    "--model=appnp",
    "--model=fastgcn --fanouts=200,200,200",
    "--model=rgcn --bases=2",
]


def result_of(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *options).stdout)


def typed_graph(folder, steps):
    """An edge of each type leads so many communities on: only the types tell which is a node's own."""
    nodes = community_nodes()
    edges = []
    for name, step in steps.items():
        rng = random.Random(step)
        for i, node in enumerate(nodes):
            others = rng.sample(nodes[(i + step) % 3 :: 3], 5)
            edges += [{"src": node["id"], "dst": other["id"], "type": name} for other in others]
    return graph_of(folder, nodes, edges)


STEPS = {"same": 0, "next, or so": 1, "previous": 2}


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return typed_graph(tmp_path_factory.mktemp("typed"), STEPS)


@pytest.mark.parametrize("options", ENCODERS)
def test_encoders_learn_from_neighbours(community, tmp_path, options):
    result = result_of(community, tmp_path, *QUICK, *options.split())
    assert result["test_accuracy"] >= 0.9  # its own features allow about 0.63


@pytest.mark.parametrize("model", ["gat", "gin", "appnp", "fastgcn", "rgcn"])
def test_parameter_servers_give_the_same_model(start, zk_args, community, tmp_path, model):
    options = [*QUICK, "--model", model, "--num_epochs=2"]
    alone = result_of(community, tmp_path / "alone", *options)
    job = Job(start, zk_args, community, tmp_path / "job", *options, "--sync", workers=1).launch().finish()
    assert job["test_loss"] == pytest.approx(alone["test_loss"], rel=1e-4)


def test_fastgcn_draws_for_whole_layers_and_is_scored_on_all_neighbours(community, tmp_path):
    result = result_of(community, tmp_path, *QUICK, "--model=fastgcn", "--fanouts=5,5,5")
    assert result["sampled_edges"] < result["steps"] * 64 * 5  # less than one hop of 5 for each seed
    scores = [
        result_of(community, tmp_path, "--mode=evaluate", "--eval_fanouts", fanouts)["test_loss"]
        for fanouts in ["all,all,all", "5,5,5"]
    ]
    assert scores[0] == result["test_loss"] != scores[1]


def test_rgcn_tells_edge_types_apart_by_name(typed, tmp_path):
    options = [*QUICK, "--fanouts=all"]
    assert result_of(typed, tmp_path / "blind", *options, "--model=graphsage")["test_accuracy"] < 0.8
    result = result_of(typed, tmp_path / "M", *options, "--model=rgcn")
    assert result["test_accuracy"] >= 0.95

    rebuilt = typed_graph(tmp_path / "rebuilt", {"added": 1, **dict(reversed(STEPS.items()))})
    process = trainer(rebuilt, tmp_path / "M", "--mode=evaluate")
    assert json.loads(process.stdout)["test_loss"] == pytest.approx(result["test_loss"], rel=1e-4)
    assert 'not following "added" edges' in process.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--aggregator=lstm", "there are: mean, gcn, meanpool, maxpool"),
        ("--model=gat --heads=5", "--heads 5, which must divide it"),
        ("--model=appnp --residual", "--residual has no effect on appnp"),
        ("--model=fastgcn --replace", "fastgcn draws nodes by importance"),
        ("--model=rgcn --edge_types=same --eval_edge_types=previous", 'learns no weights for "previous"'),
    ],
)
def test_wrong_options_are_refused(typed, tmp_path, options, message):
    assert message in trainer(typed, tmp_path / "M", *options.split(), status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "least"), [("gat", 0.825), ("appnp", 0.815), ("fastgcn", 0.795), ("gin", 0.765)]
)
def test_accuracy_on_cora(tmp_path, report, model, least):
    cora = cora_graph(tmp_path, "--num_partitions", 8)
    conf = ["--conf", ROOT / "conf" / f"cora_{model}.conf"]
    scores = [
        result_of(cora, tmp_path / str(seed), *conf, "--seed", seed)["test_accuracy"] for seed in range(3)
    ]
    report(f"accuracy {scores}")
    assert mean(scores) >= least, scores
