"""What a run aims at: metrics, early stopping, rare labels, values, and which edges it may see."""

import csv
import json
import random
import re

import numpy as np
import pytest
from sklearn import metrics

import harness
from communities import community_graph, community_nodes, graph_of
from exports import read_model, read_predictions
from harness import trainer
from jobs import Job

QUICK = ["--dim=16", "--batch_size=64", "--learning_rate=0.02", "--dropout=0", "--threads=1"]


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, "--num_epochs=10", "--overwrite", *options).stdout)


def labelled(folder, label_of, *options, count=300):
    nodes = [{**row, "label": label_of(i, row)} for i, row in enumerate(community_nodes(count))]
    return community_graph(folder, nodes, *options), [row for row in nodes if row["split"] == "test"]


def predictions(graph, model_dir, nodes, columns):
    trainer(graph, model_dir, "--mode=export")
    with open(model_dir / "export" / "predictions.tsv", newline="") as file:
        rows = {row["id"]: row for row in csv.DictReader(file, delimiter="\t")}
    return np.array([[float(v) for v in list(rows[node["id"]].values())[-columns:]] for node in nodes])


@pytest.mark.parametrize("rare", ["a", "z"])
def test_two_classes_score_as_in_scikit_learn(tmp_path, rare):
    graph, nodes = labelled(tmp_path, lambda i, _: rare if i % 3 == 0 and i % 7 else "m")
    result = train(graph, tmp_path / "M", "--fanouts=all")
    chance = predictions(graph, tmp_path / "M", nodes, 2)[:, int(rare == "z")]
    actual = [node["label"] == rare for node in nodes]
    assert result["test_auc"] == pytest.approx(metrics.roc_auc_score(actual, chance), abs=2e-3)
    assert result["test_average_precision"] == pytest.approx(
        metrics.average_precision_score(actual, chance), abs=2e-3
    )
    assert result["test_macro_f1"] == pytest.approx(metrics.f1_score(actual, chance > 0.5, average="macro"))
    assert result["test_accuracy"] == pytest.approx(metrics.accuracy_score(actual, chance > 0.5))
    assert 0.6 < result["test_auc"] < 1


def test_several_labels_score_as_in_scikit_learn(tmp_path):
    graph, nodes = labelled(tmp_path, lambda i, _: f"{int(i % 3 == 0)} {int(i % 3 < 2)} {i % 2}")
    result = train(graph, tmp_path / "M", "--fanouts=all")
    chances = predictions(graph, tmp_path / "M", nodes, 3)
    actual = np.array([node["label"].split() for node in nodes], int)
    for average in ("micro", "macro"):
        assert result[f"test_{average}_f1"] == pytest.approx(
            metrics.f1_score(actual, chances > 0.5, average=average)
        )
    assert result["test_auc"] == pytest.approx(
        metrics.roc_auc_score(actual, chances, average="micro"), abs=2e-3
    )


def test_an_unknown_among_several_labels_is_left_out_of_loss_and_score(tmp_path):
    def label_of(i, _):
        known = [int(i % 3 == 0), int(i % 3 < 2), 1]
        return " ".join("nan" if (i // 3 + j) % 4 < 1 + j else str(value) for j, value in enumerate(known))

    graph, nodes = labelled(tmp_path, label_of)
    result = train(graph, tmp_path / "M", "--fanouts=all", "--metric=loss")
    chances = predictions(graph, tmp_path / "M", nodes, 3)
    actual = np.array([node["label"].split() for node in nodes], float)
    known = ~np.isnan(actual)
    assert chances[:, 2].mean() > 0.6  # three quarters are unknown: as 0 they would make this 0.25
    assert result["test_micro_f1"] == pytest.approx(metrics.f1_score(actual[known], chances[known] > 0.5))


def test_values_are_learned_and_predicted_in_their_own_units(tmp_path):
    def price(i, row):
        return "" if i == 0 else f"{1e6 + 5e4 * float(row['x'].split()[0]):.0f}"

    graph, nodes = labelled(tmp_path, price, "--label_kind=value")
    result = train(graph, tmp_path / "M", "--fanouts=all", "--num_epochs=40")
    predicted, actual = predictions(graph, tmp_path / "M", nodes, 1), [float(node["label"]) for node in nodes]
    assert result["test_r2"] == pytest.approx(metrics.r2_score(actual, predicted), abs=1e-4)
    assert result["test_mae"] == pytest.approx(metrics.mean_absolute_error(actual, predicted), rel=1e-2)
    assert result["test_r2"] > 0.99
    assert "no classes to weigh" in trainer(graph, tmp_path / "N", "--balanced_batches", status=2).stderr


@pytest.mark.parametrize(("metric", "best"), [("macro_f1", max), ("loss", min)])
def test_the_metric_picks_the_model_and_patience_ends_the_run(community, tmp_path, metric, best):
    options = [
        *QUICK,
        "--fanouts=1",
        "--learning_rate=2",
        "--num_epochs=500",
        "--metric",
        metric,
        "--patience",
    ]
    process = trainer(community, tmp_path, *options, 3, "--log_level=debug")
    scores = [float(score) for score in re.findall(rf"epoch \d+/500: .*valid {metric} (\S+)", process.stderr)]
    result = json.loads(process.stdout)
    assert (result["epochs"], result["best_epoch"], result["stopped_early"]) == (
        len(scores),
        len(scores) - 3,
        True,
    )
    assert round(result[f"valid_{metric}"], 4) == best(scores) == scores[-4]
    assert "raise --patience" in trainer(community, tmp_path, *options, 3, status=2).stderr
    assert json.loads(trainer(community, tmp_path, *options, 5).stdout)["epochs"] >= len(scores) + 2


@pytest.mark.plain
@pytest.mark.parametrize("way", [[], ["--sync"], ["--evaluator"]], ids=["async", "sync", "evaluator"])
def test_patience_ends_a_whole_job(start, zk_args, community, tmp_path, way):
    options = [*QUICK, "--num_epochs=1000000", "--patience=2", *way]
    result = Job(start, zk_args, community, tmp_path, *options).launch().finish()
    assert result["stopped_early"]
    assert result["test_accuracy"] > 0.8


def test_patience_ends_every_rank(community, tmp_path):
    options = [
        "--data_dir",
        community,
        "--model_dir",
        tmp_path,
        *QUICK,
        "--num_epochs=1000000",
        "--patience=2",
    ]
    result = json.loads(harness.mpirun(2, "graph_trainer", "--collective", *options).stdout)
    assert result["epochs"] == result["best_epoch"] + 2


@pytest.mark.plain
@pytest.mark.parametrize(
    ("labels", "option", "odds"),
    [
        (["ok", "rare"], "--class_weights=ok=1", 1),
        (["ok", "rare"], "--class_weights=balanced", 9),
        (["ok", "rare"], "--class_weights=sqrt_balanced", 3),
        (["ok", "rare"], "--class_weights=rare=30", 30),
        (["ok", "rare"], "--balanced_batches", 9),
        (["0 0", "0 1"], "--class_weights=balanced", 9),
        (["0 0", "0 1"], "--class_weights=1=30", 30),
        (["0 0", "0 1"], "--balanced_batches", 9),
    ],
)
def test_weights_move_the_choice_of_a_class_but_not_its_probability(tmp_path, labels, option, odds):
    nodes = [{"id": str(i), "label": labels[i % 10 == 0], "split": "train", "x": 1} for i in range(200)]
    graph = graph_of(tmp_path, nodes, [{"src": 0, "dst": 0}])
    train(
        graph,
        tmp_path / "M",
        option,
        "--fanouts=0",
        "--batch_size=200",
        "--num_epochs=150",
        "--weight_decay=0",
        "--learning_rate=0.05",
    )
    assert predictions(graph, tmp_path / "M", nodes[1:2], 1)[0, 0] == pytest.approx(0.1, abs=0.005)
    shifts = read_model(tmp_path / "M")[0]["statistics"]["label/shift"]
    assert np.exp(shifts[1] - shifts[0]) == pytest.approx(odds, rel=1e-3)
    if odds != 9:  # there the classes are level
        chosen = next(iter(read_predictions(tmp_path / "M" / "export")["1"].values()))
        assert (chosen in ("rare", "1")) == (odds > 9)


def informed(folder, edges_of):
    """Only an edge to the node "yes" or "no" tells a label. `edges_of(i, right, wrong)` gives a node's."""
    rng = random.Random(0)
    nodes = [
        {"id": name, "label": "", "split": "", "time": 0, "x": x} for name, x in {"yes": 1, "no": -1}.items()
    ]
    edges = []
    for i in range(300):
        right, wrong = rng.sample(["yes", "no"], 2)
        nodes.append({"id": i, "label": right, "split": ["train", "valid", "test"][i % 3], "time": i, "x": 0})
        edges += [{"src": i, **edge} for edge in edges_of(i, right, wrong)]
    return graph_of(folder, nodes, edges)


def test_later_edges_carry_no_messages_with_temporal(tmp_path):
    def edges_of(i, right, wrong):
        return [{"dst": right, "time": i - 1}, {"dst": wrong, "time": i + 1}]

    graph = informed(tmp_path, edges_of)
    assert train(graph, tmp_path / "M", "--fanouts=all", "--temporal")["test_accuracy"] == 1
    assert train(graph, tmp_path / "M", "--fanouts=all")["test_accuracy"] < 0.7


def test_scoring_may_follow_other_edges_and_more_of_them(tmp_path):
    def edges_of(i, right, wrong):
        return [{"dst": dst, "type": "later" if i % 3 else "seen"} for dst in [right] * 3 + [wrong] * 2]

    graph, model = informed(tmp_path, edges_of), tmp_path / "M"
    options = ["--fanouts=3", "--edge_types=seen", "--eval_edge_types=seen,later", "--eval_fanouts=all"]
    result = train(graph, model, *options)
    assert (result["test_accuracy"], result["sampled_edges"]) == (1, 10 * 100 * 3)
    for option, most in {"--eval_edge_types=seen": 0.7, "--eval_fanouts=1": 0.8}.items():
        assert json.loads(trainer(graph, model, "--mode=evaluate", option).stdout)["test_accuracy"] < most


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--metric=mrr", "which have: accuracy, micro_f1, macro_f1, loss"),
        ("--class_weights=pink=2", "--class_weights pink=2: write balanced"),
        ("--eval_fanouts=all", "each of the model's 2 layers"),
        ("--temporal", 'edges have a "time" column'),
        ("--window=3", "--window has no effect on graphsage"),
        ("--model=deepwalk --task=link", "deepwalk learns only --task unsupervised"),
        ("--model=scalable_sage --task=link", "learns only --task node"),
    ],
)
def test_a_wrong_call_is_refused(community, tmp_path, options, words):
    assert words in trainer(community, tmp_path / "M", *options.split(), status=2).stderr
    assert not (tmp_path / "M").exists()
