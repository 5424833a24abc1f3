"""Edge inputs, --task edge and the pair head."""

import csv
import gzip
import json
import random
import statistics

import pytest

import harness
from communities import graph_of, write_table
from devices import ENVIRONMENT
from exports import export, read_embeddings, read_model
from harness import partition, trainer

QUICK = ["--dim=16", "--batch_size=64", "--learning_rate=0.02", "--dropout=0", "--threads=1"]
EDGE = ["--task=edge", "--model=temporal_sage", "--fanouts=4"]
LINK = ["--task=link", "--pair_head", "--model=temporal_sage", "--fanouts=4", "--eval_negatives=2"]
BY_TIME, AT_RANDOM = "--split_edges=time:0.6,0.1,0.3", "--split_edges=0.6,0.1,0.3"


def train(graph, model_dir, *options, **how):
    options = [*QUICK, "--num_epochs=4", "--overwrite", *options]
    return json.loads(trainer(graph, model_dir, *options, **how).stdout)


def events(folder, rows, *options):
    return partition(folder / "G", "--edges", write_table(folder / "e.csv", rows), *options)


@pytest.fixture(scope="module")
def told_by_edges(tmp_path_factory):
    """Each bit of a node's label is in another input of its one edge, and nowhere else."""
    rng, nodes, edges = random.Random(0), [], []
    for i in range(320):
        bits = [rng.randrange(2) for _ in range(5)]
        nodes.append({"id": i, "x": 1, "split": ["train", "train", "valid", "test"][i % 4], "label": bits})
        edges.append(
            {
                "src": i,
                "dst": rng.randrange(320),
                "amount": 5000 + 900 * bits[0] + rng.random(),
                "channel": ["web", "shop"][bits[1]],
                "label": ["ok", "bad"][bits[2]],
                "weight": [0.1, 9][bits[3]],
                "time": [rng.randrange(10**5), 10**6 - rng.randrange(100)][bits[4]],
            }
        )
    return graph_of(tmp_path_factory.mktemp("told"), nodes, edges)


ALL_INPUTS = ["--edge_features=amount,channel,label,weight,time", "--fanouts=2"]


@pytest.mark.parametrize("model", ["graphsage", "gcn", "gat", "gin", "rgcn"])
def test_messages_carry_the_inputs_of_their_edges(tmp_path, told_by_edges, model):
    options = [f"--model={model}", "--num_epochs=30", *(["--attention_dropout=0"] * (model == "gat"))]
    assert train(told_by_edges, tmp_path, *options, *ALL_INPUTS)["test_auc"] > 0.97


def test_messages_carry_only_what_is_named(tmp_path, told_by_edges):
    assert train(told_by_edges, tmp_path, "--edge_features=amount", "--num_epochs=30")["test_auc"] < 0.8


def test_an_export_by_layers_reads_edges_as_scoring_does(tmp_path, told_by_edges):
    result = train(told_by_edges, tmp_path, *ALL_INPUTS, "--fanouts=all,all", "--num_epochs=30")
    export(told_by_edges, tmp_path, tmp_path / "out")
    with open(tmp_path / "out/predictions.tsv") as found, open(told_by_edges.parent / "n.csv") as given:
        chosen = {row["id"]: row["labels"] for row in csv.DictReader(found, delimiter="\t")}
        pairs = [
            (str(j) in chosen[row["id"]], bit)
            for row in csv.DictReader(given)
            if row["split"] == "test"
            for j, bit in enumerate(json.loads(row["label"]))
        ]
    f1 = 2 * sum(a and b for a, b in pairs) / sum(a + b for a, b in pairs)
    assert f1 == pytest.approx(result["test_micro_f1"]) and f1 > 0.9


def ratings(count=1500, nodes=60, label_of=None):
    """The rating gives the label away. Without `label_of`, both are drawn at random."""
    rng, rows = random.Random(1), []
    for time in range(count):
        src, dst = rng.sample(range(nodes), 2)
        is_bad = label_of(src, dst, time) if label_of else rng.random() < 0.3
        row = {"src": src, "dst": dst, "time": time // 2, "rating": -5 if is_bad else 3}
        rows.append(row | {"label": "bad" if is_bad else "ok"})
    return rows


@pytest.mark.parametrize(
    ("imported", "options"),
    [
        ([BY_TIME, "--reverse"], []),
        ([BY_TIME, "--undirected"], ["--fanouts=3,3"]),
        ([AT_RANDOM, "--reverse"], []),
        ([AT_RANDOM, "--reverse"], ["--temporal=false", "--fanouts=all"]),
        ([AT_RANDOM, "--undirected", "--column=time:skip"], ["--fanouts=all"]),
    ],
)
def test_random_labels_cannot_be_predicted(tmp_path, imported, options):
    graph = events(tmp_path, ratings(nodes=100), *imported)
    result = train(graph, tmp_path / "M", *EDGE, *options)
    assert result["test_auc"] == pytest.approx(0.5, abs=0.08)
    assert result["train_loss"] > 0.35  # nor did training see its answers


def test_an_edge_shows_the_columns_that_are_named(tmp_path):
    graph = events(tmp_path, ratings(600), BY_TIME, "--reverse")
    assert train(graph, tmp_path / "M", *EDGE, "--example_features=rating")["test_auc"] == 1
    refused = trainer(graph, tmp_path / "N", *EDGE, "--example_features=label", status=2)
    assert "cannot show its own label" in refused.stderr


@pytest.fixture(scope="module")
def moods(tmp_path_factory):
    """Whether a target is bad changes for all when validation begins, so train labels say nothing later."""
    rows = ratings(label_of=lambda _, dst, time: random.Random(2 * dst + (time >= 900)).random() < 0.4)
    return events(tmp_path_factory.mktemp("moods"), rows, BY_TIME, "--reverse")


def test_earlier_held_out_edges_are_history(tmp_path, moods):
    result = train(moods, tmp_path, *EDGE, "--fanouts=8")
    assert result["test_auc"] > 0.9
    assert json.loads(trainer(moods, tmp_path, "--mode=evaluate").stdout)["test_loss"] == result["test_loss"]
    assert read_model(tmp_path)[0]["options"]["edge_features"] == "rating,label,time"


@pytest.mark.parametrize("task", [EDGE, LINK], ids=["edge", "link"])
def test_servers_and_a_device_learn_events_alike(tmp_path, moods, start_server, task):
    steady = [*task, "--optimizer=momentum", "--max_steps=6", "--fanouts=2,2"]
    servers = ["--servers", ",".join(start_server(moods, shard, 2).address for shard in range(2))]
    loss = train(moods, tmp_path / "cpu", *steady)["test_loss"]
    assert train(servers, tmp_path / "servers", *steady)["test_loss"] == loss
    on_device = train(moods, tmp_path / "device", *steady, "--device=cuda", env=ENVIRONMENT)
    assert on_device["test_loss"] == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "spell", "options", "score"),
    [
        ("class", lambda n: "abc"[n], ["--class_weights=balanced"], "accuracy"),
        ("class", lambda n: "abc"[n], ["--balanced_batches"], "accuracy"),
        ("set", lambda n: ["a", "a;b", "c"][n], [], "micro_f1"),
        ("multihot", lambda n: ["1 nan 0", "0 1 1", "0 0 1"][n], [], "micro_f1"),
        ("value", lambda n: 100 + 7.5 * n, [], "r2"),
    ],
)
def test_every_kind_of_label_is_learned_from_earlier_ones(tmp_path, kind, spell, options, score):
    rows = [
        {
            "src": row["src"],
            "dst": 100 + row["dst"],
            "time": i,
            "label": spell(row["dst"] % 3) if i % 9 else "",
        }
        for i, row in enumerate(ratings(900, 30))
    ]
    graph = events(tmp_path, rows, BY_TIME, "--reverse", f"--label_kind={kind}")
    result = train(graph, tmp_path / "M", *EDGE, "--num_epochs=8", *options)
    assert result[f"test_{score}"] > 0.9 and result["test_examples"] == 240


def test_a_pair_head_has_a_direction(tmp_path):
    """Edges run from a rank to the next, so each end is as like its neighbours before it as after."""
    rng = random.Random(2)
    nodes = [{"id": i, "rank:category": i % 3} for i in range(90)]
    edges = [
        {"src": i, "dst": (i + 1 + 3 * step) % 90} for i in range(90) for step in rng.sample(range(30), 9)
    ]
    graph = graph_of(tmp_path, nodes, edges, AT_RANDOM)
    assert train(graph, tmp_path / "head", "--task=link", "--pair_head", "--fanouts=0")["test_auc"] > 0.8
    assert train(graph, tmp_path / "dot", "--task=link", "--fanouts=0")["test_auc"] < 0.7
    export(graph, tmp_path / "head", tmp_path / "out")
    assert read_embeddings(tmp_path / "out")[1].shape == (90, 16)


def test_a_pair_head_knows_who_has_met(tmp_path):
    """Everyone is equally busy, and writes only to two friends."""
    rng = random.Random(3)
    senders = [rng.randrange(80) for _ in range(1500)]
    rows = [{"src": s, "dst": (s + rng.choice([7, 30])) % 80, "time": t} for t, s in enumerate(senders)]
    graph = events(tmp_path, rows, BY_TIME)
    assert train(graph, tmp_path / "M", *LINK, "--num_epochs=2")["test_auc"] > 0.97
    assert train(graph, tmp_path / "M", *LINK, "--num_epochs=2", "--pair_past=false")["test_auc"] < 0.6


def test_random_links_cannot_be_predicted(tmp_path):
    """Half of the nodes are never targets, and so are no rivals."""
    rows = [{"src": row["src"], "dst": 100 + row["dst"], "time": row["time"]} for row in ratings()]
    graph = events(tmp_path, rows, BY_TIME, "--reverse")
    assert train(graph, tmp_path / "M", *LINK)["test_auc"] == pytest.approx(0.5, abs=0.06)


def test_ages_beyond_those_of_training_are_alike(tmp_path):
    rows = [row | {"split": "train" if row["time"] < 200 else "test"} for row in ratings(600)]
    train(events(tmp_path, rows, "--reverse"), tmp_path / "M", *EDGE, "--num_epochs=1")
    scores = set()
    for gap in (10**3, 10**9):
        later = [row | {"time": row["time"] + gap * (row["split"] == "test")} for row in rows]
        graph = events(tmp_path, later, "--reverse", "--overwrite")
        scores.add(
            round(json.loads(trainer(graph, tmp_path / "M", "--mode=evaluate").stdout)["test_loss"], 5)
        )
    assert len(scores) == 1


def mean_scores(graph, folder, conf, *names):
    runs = [
        json.loads(trainer(graph, folder / str(seed), "--conf", conf, "--seed", seed, timeout=180).stdout)
        for seed in range(3)
    ]
    scores = [statistics.mean(run[f"test_{name}"] for run in runs) for name in names]
    print(conf.name, scores, [round(run["train_seconds"]) for run in runs])
    return scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "conf", "floors"),
    [
        ("bitcoin-otc", "bitcoin_edge", {"auc": 0.85, "average_precision": 0.6}),
        ("uci-messages", "uci_link", {"average_precision": 0.95}),
    ],
)
def test_real_events_beat_the_baselines(tmp_path, data, conf, floors):
    graph = partition(tmp_path / "G", "--edges", harness.shared_data(data) / "edges.csv.gz", "--reverse")
    scores = mean_scores(graph, tmp_path, harness.ROOT / "conf" / f"{conf}.conf", *floors)
    assert all(score >= floor for score, floor in zip(scores, floors.values(), strict=True))


@pytest.mark.slow
def test_real_events_with_random_ratings_score_chance(tmp_path):
    with gzip.open(harness.shared_data("bitcoin-otc") / "edges.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    drawn = random.Random(0).choices(rows, k=len(rows))
    rows = [
        row | {key: other[key] for key in ("rating", "label")} for row, other in zip(rows, drawn, strict=True)
    ]
    graph = events(tmp_path, rows, "--reverse")
    (auc,) = mean_scores(graph, tmp_path, harness.ROOT / "conf" / "bitcoin_edge.conf", "auc")
    assert auc == pytest.approx(0.5, abs=0.03)
