"""The link and unsupervised tasks. test_link_batches.c checks what their batches hold."""

import csv
import gzip
import json
import random
from statistics import mean

import numpy as np
import pytest

from communities import graph_of, write_table
from exports import export, read_embeddings
from harness import ROOT, partition, run, shared_data, trainer
from jobs import Job
from real_graphs import cora_graph

HELD_OUT = ["--split_edges", "0.85,0.05,0.1"]
SPLIT = ["--undirected", *HELD_OUT]
SMALL = ["--dim", 16, "--fanouts", "5,5", "--learning_rate", 0.02, "--threads", 1]
LINK = ["--task", "link", *SMALL]
UNSUPERVISED = ["--task", "unsupervised", *SMALL, "--batch_size", 50]
GROUPS = 10


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *options).stdout)


def scores(result):
    return {key: value for key, value in result.items() if key.startswith(("valid_", "test_"))}


def exported(graph, model_dir):
    """Each node's embedding, by id."""
    export(graph, model_dir, model_dir / "vectors")
    ids, rows = read_embeddings(model_dir / "vectors")
    return dict(zip(ids, rows.astype(float), strict=True))


def vector(values):
    return " ".join(f"{value:.3f}" for value in values)


def group_tables(count=200, degree=4):
    """Edges stay within a group, at which a node's own features only hint. The last nodes are isolated."""
    rng = random.Random(0)
    nodes = [
        {"id": i, "x": vector(rng.gauss(j == i % GROUPS, 0.5) for j in range(GROUPS))}
        for i in range(count + 5)
    ]
    edges = [
        {"src": i, "dst": j}
        for i in range(count)
        for j in rng.sample(range(i % GROUPS, count, GROUPS), degree)
        if i != j
    ]
    return nodes, edges


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("groups"), *group_tables(), *SPLIT)


@pytest.fixture(scope="module")
def unsplit(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("unsplit"), *group_tables(), "--undirected")


@pytest.mark.parametrize("model", ["graphsage", "gcn", "fastgcn", "gat", "gin", "appnp", "rgcn"])
def test_every_encoder_finds_the_groups(groups, tmp_path, model):
    fanouts = ["--fanouts", "200,200"] * (model == "fastgcn")
    result = train(groups, tmp_path, *LINK, "--model", model, *fanouts, "--num_epochs", 4)
    assert result["test_auc"] > 0.87


def test_the_defaults_fit_a_graph_smaller_than_a_batch(tmp_path):
    graph = graph_of(tmp_path, *group_tables(80, 3), *SPLIT)
    assert (
        train(graph, tmp_path / "M", "--task", "link", "--threads", 1, "--num_epochs", 10)["test_auc"] > 0.9
    )
    whole = ["--model_dir", tmp_path / "whole", "--batch_size", 512, "--num_epochs", 1]
    assert "a batch hides its own edges" in run("graph_trainer", "--data_dir", graph, *LINK, *whole).stderr


def test_scores_are_the_same_every_time_and_everywhere(groups, tmp_path, start_server):
    options = [*LINK, "--num_epochs", 2, "--loss", "sigmoid", "--metric", "mrr", "--eval_negatives", 0]
    result = train(groups, tmp_path / "here", *options)
    assert result["test_auc"] > 0.85
    assert scores(train(groups, tmp_path / "here", "--mode", "evaluate", "--threads", 3)) == scores(result)
    servers = ",".join(start_server(groups, shard, 2).address for shard in range(2))
    served = run("graph_trainer", "--servers", servers, "--model_dir", tmp_path / "served", *options)
    assert (tmp_path / "served" / "model.bin").read_bytes() == (tmp_path / "here" / "model.bin").read_bytes()
    assert scores(json.loads(served.stdout)) == scores(result)


@pytest.mark.parametrize("task", [LINK, UNSUPERVISED], ids=["link", "unsupervised"])
def test_on_parameter_servers(groups, tmp_path, start, zk_args, task):
    job = Job(start, zk_args, groups, tmp_path, *task, "--num_epochs", 5, "--id_embedding")
    assert job.launch().finish()["test_auc"] > 0.8


def test_ranks_among_every_node_match_numpy(tmp_path):
    """More items than a chunk, many with equal embeddings, and a user who is linked to all of them."""
    rng = random.Random(0)
    items, splits = range(600), ["train"] * 3 + ["valid", "test"]
    pairs = {(rng.randrange(40), rng.randrange(300)): rng.choice(splits) for _ in range(500)}
    pairs |= {(40, item): "valid" if item else "test" for item in items}
    rows = [{"src": f"u{u}", "dst": f"i{i}", "split": split} for (u, i), split in pairs.items()]
    nodes = [{"id": f"u{u}", "type": "user", "x": f"{rng.random()} 1"} for u in range(41)]
    nodes += [{"id": f"i{i}", "type": "it,em", "x": f"{i % 3} {i % 2}"} for i in items]
    graph, model = graph_of(tmp_path, nodes, rows, "--reverse"), tmp_path / "M"
    result = train(graph, model, *LINK, "--fanouts", "all", "--num_epochs", 1, "--eval_negatives", 0)
    vectors = exported(graph, model)
    ranks = []
    for (user, item), split in pairs.items():
        if split == "test" and user != 40:
            merits = np.array([vectors[f"u{user}"] @ vectors[f"i{i}"] for i in items])
            others = merits[[i for i in items if (user, i) not in pairs]]
            ranks.append(1 + (others > merits[item]).sum() + (others == merits[item]).sum() / 2)
    assert result["test_examples"] == len(ranks) and any(rank % 1 for rank in ranks)
    assert result["test_mrr"] == pytest.approx(mean(1 / rank for rank in ranks), rel=1e-3)
    assert result["test_hits_at_10"] == pytest.approx(mean(float(rank <= 10) for rank in ranks))


def test_a_model_that_knows_nothing_is_in_the_middle(tmp_path):
    nodes, edges = group_tables()
    graph = graph_of(tmp_path, [{**node, "x": 0} for node in nodes], edges, *SPLIT)
    result = train(graph, tmp_path / "M", *LINK, "--fanouts", 0, "--num_epochs", 1, "--eval_negatives", 8)
    assert result["test_auc"] == result["test_average_precision"] == 0.5
    assert result["test_mrr"] == pytest.approx(1 / 5)
    assert (result["test_hits_at_3"], result["test_hits_at_10"]) == (0, 1)


def random_graphs(folder, count, width):
    """One with held-out edges, and the same with each of those in the train split too."""
    rng = random.Random(0)
    nodes = [{"id": i, "x": vector(rng.gauss(0, 1) for _ in range(width))} for i in range(count)]
    pairs = sorted({tuple(sorted(rng.sample(range(count), 2))) for _ in range(2 * count)})
    splits = rng.choices(["train", "valid", "test"], [85, 5, 10], k=len(pairs))
    edges = [{"src": a, "dst": b, "split": split} for (a, b), split in zip(pairs, splits, strict=True)]
    leaks = [{**edge, "split": "train"} for edge in edges if edge["split"] != "train"]
    return graph_of(folder / "sound", nodes, edges, *SPLIT), graph_of(
        folder / "leaky", nodes, edges + leaks, "--undirected"
    )


def test_a_random_graph_cannot_be_predicted_even_from_repeated_rows(tmp_path):
    options = [*LINK, "--dim", 32, "--fanouts", 5, "--id_embedding", "--dropout", 0, "--num_epochs", 6]
    sound, leaky = (train(graph, graph.parent / "M", *options) for graph in random_graphs(tmp_path, 1500, 4))
    assert 0.44 < sound["test_auc"] < 0.56 and 0.44 < leaky["test_auc"] < 0.56


def test_temporal_ranking_sees_nothing_later(tmp_path):
    """The held-out edges are the oldest, so with cut-offs nothing tells one node from another."""
    nodes, edges = group_tables()
    rows = [
        {**edge, "time": 1 + i % 5, "split": "train" if i % 5 else "test"} for i, edge in enumerate(edges)
    ]
    graph = graph_of(tmp_path, [{**node, "x": 1} for node in nodes], rows)
    options = [*LINK, "--model", "gcn", "--fanouts", 5, "--num_epochs", 1, "--eval_negatives", 0]
    blind, seeing = (
        train(graph, tmp_path / "A", *options, "--temporal"),
        train(graph, tmp_path / "B", *options),
    )
    degrees = [len({edge["dst"] for edge in edges if edge["src"] == i}) for i in range(len(nodes))]
    middle = mean(
        1 / (1 + (len(nodes) - 1 - degrees[row["src"]]) / 2) for row in rows if row["split"] == "test"
    )
    assert blind["test_auc"] == 0.5 and blind["test_mrr"] == pytest.approx(middle)
    assert seeing["test_mrr"] != pytest.approx(middle)


def test_temporal_refuses_an_edge_without_a_time(tmp_path):
    edges = write_table(
        tmp_path / "e.csv", [{"src": "a", "dst": "b", "time": 1}, {"src": "b", "dst": "c", "time": ""}]
    )
    options = ["--data_dir", partition(tmp_path / "G", "--edges", edges), "--model_dir", tmp_path / "M"]
    assert 'from "b" to "c" has none' in run("graph_trainer", *options, *LINK, "--temporal", status=1).stderr


def test_without_held_out_edges_it_trains_and_says_how_to_get_scores(unsplit, tmp_path):
    done = trainer(unsplit, tmp_path, *LINK, "--num_epochs", 2)
    result = json.loads(done.stdout)
    assert "--split_edges" in done.stderr and not scores(result) and result["best_epoch"] == 2


@pytest.mark.parametrize("pairs", ["edges", "walks"])
def test_unsupervised_embeddings_are_nearest_to_their_own_group(unsplit, tmp_path, pairs):
    train(unsplit, tmp_path, *UNSUPERVISED, "--pairs", pairs, "--num_epochs", 10)
    vectors = exported(unsplit, tmp_path)
    rows = np.array([vectors[str(i)] for i in range(200)])
    distances = np.linalg.norm(rows[:, None] - rows, axis=2) + 1e9 * np.eye(200)
    assert np.mean(distances.argmin(1) % GROUPS == np.arange(200) % GROUPS) > 0.9


def test_unsupervised_takes_batches_of_isolated_nodes_and_types_without_out_edges(tmp_path):
    edges = write_table(tmp_path / "e.csv", [{"src": i, "dst": i % 7} for i in range(20)])
    graph = partition(tmp_path / "G", "--edges", f"user:buys:item={edges}")
    result = train(graph, tmp_path / "M", *UNSUPERVISED, "--batch_size", 1, "--num_epochs", 8, "--dropout", 0)
    assert result["train_loss"] < 1  # knowing nothing costs about ln 5


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([*LINK, "--loss", "hinge"], 2, "--loss is sigmoid or softmax"),
        ([*LINK, "--node_types", "node"], 2, "use --target_edge_type"),
        ([*LINK, "--metric", "accuracy"], 2, "auc, average_precision, mrr"),
        ([*LINK, "--pairs", "walks"], 2, "--pairs has no effect"),
        ([*LINK, "--negatives", 1 << 20, "--batch_size", 200], 1, "too many for a batch"),
        ([*LINK, "--target_edge_type", "likes"], 1, 'unknown edge type "likes"'),
        ([*UNSUPERVISED, "--pairs", "triangles"], 2, "--pairs is edges or walks"),
        ([*UNSUPERVISED, "--window", 2], 2, "need --pairs walks"),
    ],
)
def test_a_wrong_call_is_refused(groups, tmp_path, options, status, words):
    done = trainer(groups, tmp_path, *options, status=status)
    assert words in done.stderr


def mean_auc(graph, name, report):
    options = ["--conf", ROOT / "conf" / "cora_link.conf", "--threads", 1]
    aucs = [train(graph, graph.parent / str(seed), *options, "--seed", seed)["test_auc"] for seed in range(3)]
    report(f"AUC on {name} {aucs}")
    return mean(aucs)


@pytest.mark.slow
def test_link_prediction_on_cora(tmp_path, report):
    assert mean_auc(cora_graph(tmp_path, *HELD_OUT), "cora", report) >= 0.90


@pytest.mark.slow
def test_the_same_settings_on_a_random_graph(tmp_path, report):
    sound, leaky = random_graphs(tmp_path, 2708, 256)
    assert 0.44 <= mean_auc(sound, "random", report) <= 0.56
    assert 0.44 <= mean_auc(leaky, "leaky", report) <= 0.56


@pytest.mark.slow
def test_unsupervised_graphsage_on_cora(tmp_path, report):
    from sklearn.linear_model import LogisticRegression  # it takes a second to import

    graph = cora_graph(tmp_path)
    with gzip.open(shared_data("cora") / "nodes.csv.gz", "rt") as file:
        nodes = list(csv.DictReader(file))
    accuracies = []
    for seed in range(3):
        model = tmp_path / str(seed)
        train(
            graph, model, "--conf", ROOT / "conf" / "cora_unsupervised.conf", "--seed", seed, "--threads", 1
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
    assert mean(accuracies) >= 0.77
