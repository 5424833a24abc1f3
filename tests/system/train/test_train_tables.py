"""graph_trainer's models with row tables: historical embeddings and learned inputs."""

import json
import random
from statistics import mean

import pytest

from communities import community_graph, community_nodes, graph_of, write_table
from harness import ROOT, partition, trainer
from real_graphs import amazon_graph, cora_graph

QUICK = ["--dim=16", "--num_epochs=12", "--batch_size=64", "--learning_rate=0.02", "--dropout=0.1"]


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, *options).stdout)


def with_columns(cells):
    """The community's nodes, with `cells(i)` in place of their features."""
    return [{k: v for k, v in row.items() if k != "x"} | cells(i) for i, row in enumerate(community_nodes())]


def blind_graph(folder, nodes, *options):
    """Its edges are random, so only a node's own inputs can tell its class."""
    rng = random.Random(2)
    edges = [{"src": node["id"], "dst": rng.choice(nodes)["id"]} for node in nodes]
    return graph_of(folder, nodes, edges, *options)


@pytest.mark.parametrize(
    "options",
    [
        ["--model=scalable_sage", "--fanouts=8"],
        ["--model=scalable_sage", "--fanouts=6,6", "--refresh=0"],
        ["--model=scalable_sage", "--fanouts=6,3,3", "--refresh=20", "--history_gradients=false"],
        [
            "--model=scalable_gcn",
            "--fanouts=all,4,2",
            "--refresh=20",
            "--history_gradients",
            "--id_embedding",
        ],
        ["--model=scalable_sage", "--weighted", "--replace"],
    ],
    ids=" ".join,
)
def test_scalable_models_learn_from_neighbours(community, tmp_path, options):
    assert train(community, tmp_path, *options)["test_accuracy"] >= 0.9  # its own features allow about 0.63


@pytest.mark.parametrize(("scalable", "plain"), [("scalable_sage", "graphsage"), ("scalable_gcn", "gcn")])
def test_recomputing_every_neighbour_is_the_plain_model(community, tmp_path, scalable, plain):
    options = ["--fanouts=all,all", "--dropout=0", "--num_epochs=2", "--optimizer=sgd", "--id_embedding"]
    got, wanted = (
        train(community, tmp_path / name, f"--model={name}", *options) for name in (scalable, plain)
    )
    for key in ("train_loss", "valid_loss"):
        assert got[key] == pytest.approx(wanted[key], rel=1e-4)


def test_depth_does_not_change_the_edges_sampled(community, tmp_path):
    def edges(model, layers, *options):
        fanouts = ",".join(["3"] * layers)
        options = [f"--model={model}", f"--fanouts={fanouts}", "--num_epochs=2", "--batch_size=60", *options]
        return train(community, tmp_path, "--overwrite", *options)["sampled_edges"]

    steps, seeds = 6, 60
    assert edges("scalable_sage", 2, "--refresh=10") == steps * (seeds + 10) * 3
    assert edges("scalable_sage", 4, "--refresh=10") == steps * (seeds + 10) * 3
    assert edges("scalable_sage", 4) == edges("scalable_sage", 2)
    assert edges("graphsage", 4) > 2 * edges("graphsage", 2)


def test_threads_do_not_change_a_model_with_tables(community, tmp_path):
    options = ["--model=scalable_sage", "--fanouts=4,2,2", "--refresh=20", "--id_embedding", "--num_epochs=3"]
    one, three = (train(community, tmp_path / str(n), *options, f"--threads={n}") for n in (1, 3))
    assert (one["train_loss"], one["valid_loss"]) == (three["train_loss"], three["valid_loss"])


def tags(i):
    """Class 0 has no value, and the others have lists that share ids and differ in length."""
    return ["", f"7 {2**64 - 1}", "7 0 5"][i % 3] + " 7" * (i % 3 and i % 2)


@pytest.mark.parametrize("model", ["graphsage", "scalable_sage"])
@pytest.mark.parametrize(
    ("kind", "cell", "words"),
    [("category", lambda i: ["", "north", "south"][i % 3], "categories"), ("ids", tags, "id lists")],
    ids=["category", "ids"],
)
def test_categories_and_id_lists_are_inputs(tmp_path, model, kind, cell, words):
    nodes = with_columns(lambda i: {"c": cell(i), "noise": i * 7 % 11 / 11})
    graph = blind_graph(tmp_path, nodes, f"--column=c:{kind}")
    process = trainer(graph, tmp_path / "M", *QUICK, f"--model={model}", "--embedding_dim=4")
    assert f"c (4 learned for {words})" in process.stderr
    assert "node ids" not in process.stderr
    assert json.loads(process.stdout)["test_accuracy"] == 1
    assert train(graph, tmp_path / "N", "--features=noise")["test_accuracy"] < 0.6


def test_an_id_list_is_averaged(tmp_path):
    def loss(copies):
        nodes = with_columns(lambda i: {"c": f"{i % 3} 9 " * copies + f"{i % 3} 9"})
        graph = blind_graph(tmp_path / str(copies), nodes, "--column=c:ids")
        # One batch of all the neighbours, so that the order of a build's nodes does not matter.
        options = ["--batch_size=300", "--fanouts=all", "--dropout=0", "--num_epochs=2"]
        return train(graph, tmp_path / f"M{copies}", *options)["train_loss"]

    assert loss(0) == pytest.approx(loss(3), rel=1e-4)


def test_a_category_is_known_by_its_name_on_every_type(tmp_path):
    """Only type b is tested on, and it has further categories, so it numbers the others differently."""
    rows = with_columns(lambda i: {"c": "xyz"[i % 3]})
    a = [row for row in rows if row["split"] != "test"]
    b = [{"id": f"m{c}", "label": "", "split": "", "c": c} for c in "ab"]
    b += [row for row in reversed(rows) if row["split"] == "test"]
    tables = [
        f"--nodes={name}={write_table(tmp_path / f'{name}.csv', t)}" for name, t in (("a", a), ("b", b))
    ]
    edges = write_table(tmp_path / "e.csv", [{"src": "ma", "dst": "mb"}])
    graph = partition(tmp_path / "G", *tables, f"--edges=b:to:b={edges}", "--column=c:category")
    assert train(graph, tmp_path / "M")["test_accuracy"] == 1


def test_a_featureless_graph_learns_its_nodes(tmp_path):
    nodes = with_columns(lambda _: {})
    graph = community_graph(tmp_path / "first", nodes)
    process = trainer(graph, tmp_path / "M", *QUICK)
    result = json.loads(process.stdout)
    assert "inputs: node ids (32 learned" in process.stderr
    assert result["test_accuracy"] >= 0.9
    saved = json.loads(trainer(graph, tmp_path / "M", "--mode=evaluate").stdout)
    assert saved["test_loss"] == result["test_loss"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--refresh=5"], "--refresh has no effect on graphsage"),
        (["--model=gcn", "--history_type=float16"], "--history_type has no effect on gcn"),
        (["--model=gcn", "--history_gradients"], "--history_gradients has no effect on gcn"),
        (
            ["--model=scalable_gcn", "--history_gradients=false", "--gradient_max_age=5"],
            "needs --history_gradients",
        ),
        (["--model=scalable_sage", "--fanouts=5,ten"], "ten"),
    ],
)
def test_a_wrong_call_is_refused(community, tmp_path, options, words):
    assert words in trainer(community, tmp_path / "M", *options, status=2).stderr
    assert not (tmp_path / "M").exists()


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("make_graph", "conf", "least"),
    [
        (cora_graph, "cora_scalable_gcn.conf", 0.78),
        pytest.param(amazon_graph, "amazon_scalable_sage.conf", 0.87, marks=pytest.mark.slow),
    ],
    ids=["cora", "amazon"],
)
def test_accuracy_over_three_seeds(tmp_path, make_graph, conf, least):
    graph = make_graph(tmp_path)
    runs = [
        trainer(graph, tmp_path / str(s), "--conf", ROOT / "conf" / conf, f"--seed={s}") for s in range(3)
    ]
    scores = [json.loads(process.stdout)["test_accuracy"] for process in runs]
    assert mean(scores) >= least, scores
