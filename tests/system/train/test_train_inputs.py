"""graph_trainer's inputs: node types that differ, statistics, missing and unseen values, and later graphs."""

import json
import random
from statistics import mean

import numpy as np
import pytest

from communities import CLASSES, community_nodes, graph_of
from exports import read_model
from harness import ROOT, trainer
from jobs import Job
from real_graphs import imdb_graph
from typed_graphs import QUICK, evaluate, shop, train, typed_graph


def lone_nodes(folder, cells, *options):
    """Only a node's own `cells(i)` can tell its class."""
    nodes = [{k: v for k, v in row.items() if k != "x"} | cells(i) for i, row in enumerate(community_nodes())]
    return graph_of(folder, nodes, [{"src": "n0", "dst": "n0"}], *options)


def numbers(rows):
    return np.array([[float(value) for value in row["x"].split()] for row in rows])


def softmax_loss(logits, classes, rows):
    wanted = logits[range(len(rows)), [classes.index(row["label"]) for row in rows]]
    return (np.log(np.exp(logits).sum(1)) - wanted)[[row["split"] == "test" for row in rows]].mean()


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return typed_graph(tmp_path_factory.mktemp("shop"), *shop())


@pytest.fixture(scope="module")
def trained(graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return folder, trainer(graph, folder, *QUICK, "--model=rgcn", "--fanouts=all")


def test_each_type_has_its_own_input(trained):
    log = trained[1].stderr
    assert "user: x (2), town (4 learned for categories)" in log
    assert "item: x (70)" in log and "tag: node ids (4 learned)" in log and "each projected to 8" in log
    assert json.loads(trained[1].stdout)["test_accuracy"] == 1


@pytest.mark.parametrize(
    ("model", "edges"), [("graphsage", "buys"), ("gat --heads=2", "has"), ("scalable_gcn", "buys")]
)
def test_encoders_learn_from_another_types_input(graph, tmp_path, model, edges):
    assert (
        train(graph, tmp_path, *f"--model={model}".split(), f"--edge_types={edges}")["test_accuracy"] >= 0.9
    )


def test_typed_inputs_train_on_parameter_servers(start, zk_args, graph, tmp_path):
    job = Job(start, zk_args, graph, tmp_path, *QUICK, "--standardize", "--edge_types=has")
    assert job.launch().finish()["test_accuracy"] >= 0.9


@pytest.mark.parametrize("options", [[], ["--standardize"], ["--normalize_features"]], ids=" ".join)
def test_projections_match_numpy(tmp_path, options):
    nodes, edges = shop()
    users, items = numbers(nodes["user"]), numbers(nodes["item"])
    missing = np.arange(len(users)) % 7 == 0
    for i in np.flatnonzero(missing):
        nodes["user"][i]["x"] = ""
    del nodes["tag"], edges["user:has:tag"]
    result = train(
        typed_graph(tmp_path, nodes, edges), tmp_path / "M", "--fanouts=all", "--features=x", *options
    )
    description, weights = read_model(tmp_path / "M")

    def scaled(x, measured):
        if "--standardize" in options:
            x = (x - measured.mean(0)) / np.where(measured.std(0) > 0, measured.std(0), 1)
        return x / abs(x).sum(1, keepdims=True) if "--normalize_features" in options else x

    def projected(name, x):
        return x @ weights[f"input/{name}/dense", 0] + weights[f"input/{name}/bias", 0]

    known = users[~missing & [row["split"] == "train" for row in nodes["user"]]]
    users[missing] = known.mean(0)
    own = projected("user", np.column_stack([scaled(users, known), missing]))
    bought = projected("item", scaled(items, items))[[edge["dst"] for edge in edges["user:buys:item"]]]
    neighbors = bought.reshape(len(users), 2, -1).mean(1)
    logits = own @ weights["self", 0] + neighbors @ weights["neighbors", 0] + weights["bias", 0]
    wanted = softmax_loss(logits, description["classes"], nodes["user"])
    assert result["test_loss"] == pytest.approx(wanted, rel=1e-3, abs=1e-6)


def test_statistics_are_those_of_the_train_nodes_and_stay_with_the_model(tmp_path):
    def amounts(shift):
        return lambda i: {"amount": 10**6 + 100 * (i % 3) + i % 7 + shift * (i % 5 < 3), "same": 5}

    result = train(lone_nodes(tmp_path, amounts(0)), tmp_path / "M", "--standardize", "--dropout=0")
    assert result["test_accuracy"] == 1
    statistics = read_model(tmp_path / "M")[0]["statistics"]
    values = [amounts(0)(i)["amount"] for i in range(300) if i % 5 < 3]
    assert statistics["input/mean"] == pytest.approx([np.mean(values), 5])
    assert statistics["input/deviation"] == pytest.approx([np.std(values), 1])
    later = lone_nodes(tmp_path / "later", amounts(5000))
    assert evaluate(later, tmp_path / "M")["test_loss"] == pytest.approx(result["test_loss"], rel=1e-5)


def test_that_a_value_is_missing_is_an_input(tmp_path):
    graph = lone_nodes(tmp_path, lambda i: {"a": "" if i % 3 == 0 else 7, "b": "" if i % 3 == 1 else "2 3"})
    process = trainer(graph, tmp_path / "M", *QUICK, "--standardize")
    assert json.loads(process.stdout)["test_accuracy"] == 1
    assert process.stderr.count("missing") == 1
    assert '2 columns, such as "a", get the train mean and an indicator' in process.stderr


def test_a_value_first_missing_on_a_later_graph_is_the_train_mean(tmp_path):
    def graph(name, filling):
        return lone_nodes(tmp_path / name, lambda i: {"a": filling if i % 10 == 4 else i % 3 + 1})

    train(graph("first", 1), tmp_path / "M")
    process = trainer(graph("gaps", ""), tmp_path / "M", "--mode=evaluate")
    assert process.stderr.count('has no value in the column "a"') == 1
    filled, zeroed = (evaluate(graph(str(value), value), tmp_path / "M")["test_loss"] for value in (2, 0))
    assert json.loads(process.stdout)["test_loss"] == pytest.approx(filled, rel=1e-5)
    assert filled != pytest.approx(zeroed, rel=0.01)


@pytest.mark.parametrize("kind", ["category", "ids"])
def test_unseen_keys_share_a_trained_row(tmp_path, kind):
    def graph(name, key):
        """Five in six are of the first class, which is therefore the best guess for an unseen key."""
        nodes = [
            {"id": row["id"], "split": row["split"], "label": CLASSES[i % 6 == 0], "c": key(i)}
            for i, row in enumerate(community_nodes())
        ]
        return graph_of(tmp_path / name, nodes, [{"src": "n0", "dst": "n0"}], f"--column=c:{kind}")

    first = graph("first", lambda i: i % 6)
    process = trainer(first, tmp_path / "M", *QUICK, "--fanouts=1", "--num_epochs=30")
    assert json.loads(process.stdout)["test_accuracy"] == 1 and "unseen" not in process.stderr
    one, other = (
        trainer(graph(str(base), lambda i, base=base: base + i), tmp_path / "M", "--mode=evaluate")
        for base in (1000, 2000)
    )
    assert '120 of the 120 values of "c" that were read are unseen' in one.stderr
    scores = json.loads(one.stdout)
    assert scores["test_loss"] == pytest.approx(json.loads(other.stdout)["test_loss"], rel=1e-5)
    assert scores["test_loss"] < 0.55  # the classes' shares give 0.45, and an even guess 0.69


def test_many_scalar_columns_are_one_input(tmp_path):
    rng = random.Random(0)
    rows = [[rng.randint(0, 9) for _ in range(1500)] for _ in range(300)]
    table = lone_nodes(tmp_path / "table", lambda i: {f"c{j:04}": value for j, value in enumerate(rows[i])})
    vector = lone_nodes(tmp_path / "vector", lambda i: {"x": " ".join(map(str, rows[i]))})
    options = ["--num_epochs=1", "--standardize"]
    process = trainer(table, tmp_path / "M", *options)
    assert "c0015 (1) and 1,484 more columns" in process.stderr
    assert (
        json.loads(process.stdout)["valid_loss"]
        == json.loads(trainer(vector, tmp_path / "N", *options).stdout)["valid_loss"]
    )


def test_a_model_fits_a_graph_that_numbers_everything_otherwise(trained, tmp_path):
    nodes, edges = shop()
    nodes["user"] = [row | {"more": 1} for row in nodes["user"]]
    nodes["user"].append({"id": "new", "label": "amber", "split": "", "x": "0 0", "town": "east", "more": 1})
    nodes["tag"] += [{"id": f"new{i}"} for i in range(20)]
    edges["user:admires:user"] = [{"src": 3, "dst": 4}]
    later = typed_graph(tmp_path, *({k: v[::-1] for k, v in reversed(t.items())} for t in (nodes, edges)))
    process = trainer(later, trained[0], "--mode=evaluate")
    assert "186 ids have their rows, and 21 are new" in process.stderr
    wanted = json.loads(trained[1].stdout)["test_loss"]
    assert json.loads(process.stdout)["test_loss"] == pytest.approx(wanted, rel=1e-4)


def without(column, rows):
    return [{k: v for k, v in row.items() if k != column} for row in rows]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda nodes, _: nodes.update(item=without("x", nodes["item"])),
            'nodes of type "item": the model reads the column "x", which this graph lacks',
        ),
        (
            lambda nodes, _: nodes.update(user=[row | {"x": 1} for row in nodes["user"]]),
            'nodes of type "user": the model has the inputs "x (2)" where this graph has "x (1)"',
        ),
        (lambda nodes, _: nodes.update(shop=[{"id": 1}]), 'no input for nodes of type "shop"'),
        (lambda _, edges: edges.pop("user:has:tag"), '"has"'),
    ],
)
def test_a_graph_that_does_not_fit_is_refused_by_name(trained, tmp_path, change, words):
    tables = shop()
    change(*tables)
    assert words in trainer(typed_graph(tmp_path, *tables), trained[0], "--mode=evaluate", status=1).stderr


@pytest.mark.slow
def test_rgcn_on_imdb(tmp_path, report):
    graph = imdb_graph(tmp_path)
    conf = ROOT / "conf" / "imdb_rgcn.conf"
    runs = [trainer(graph, tmp_path / str(seed), "--conf", conf, f"--seed={seed}") for seed in range(3)]
    scores = [json.loads(process.stdout)["test_micro_f1"] for process in runs]
    report(f"micro-F1 {scores}")
    assert mean(scores) >= 0.62, scores
