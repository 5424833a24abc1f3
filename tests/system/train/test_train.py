"""graph_trainer on small generated graphs: what it leaves, and what it refuses."""

import json
import re
import shutil

import pytest

from communities import CLASSES, community_graph, community_nodes
from harness import contents, run, trainer

QUICK = ["--dim=16", "--num_epochs=12", "--batch_size=64", "--learning_rate=0.02", "--dropout=0.1"]


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, *options).stdout)


def changed_graph(folder, change, *options):
    """`change(i, row)` gives new cells for a node; None drops the column."""
    nodes = [{**row, **change(i, row)} for i, row in enumerate(community_nodes())]
    return community_graph(
        folder, [{k: v for k, v in row.items() if v is not None} for row in nodes], *options
    )


@pytest.fixture(scope="module")
def first_run(community, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "new" / "M"
    return folder, trainer(community, folder, *QUICK, "--fanouts=4,4", "--log_level=debug")


@pytest.fixture
def trained(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "M")


def test_a_run_leaves_its_result_and_says_what_it_used(first_run):
    folder, process = first_run
    assert sorted(path.name for path in folder.iterdir()) == [
        "checkpoints",
        "logs",
        "model.bin",
        "result.json",
    ]
    result = json.loads((folder / "result.json").read_text())
    assert result == json.loads(process.stdout)
    assert (result["epochs"], result["steps"], result["test_examples"]) == (12, 36, 60)
    assert result["train_seconds"] > 0
    assert "inputs: x (3)" in process.stderr


def test_the_model_kept_is_the_best_on_validation(community, tmp_path):
    best_was_last = []
    for seed in range(3):
        # So high a rate makes the score jump about.
        options = ["--fanouts=1", "--learning_rate=2", "--log_level=debug", "--overwrite", "--seed", seed]
        process = trainer(community, tmp_path, *QUICK, *options)
        scores = [float(x) for x in re.findall(r"epoch \d+/12: .*valid accuracy (\S+)", process.stderr)]
        result = json.loads(process.stdout)
        assert len(scores) == 12
        assert round(result["valid_accuracy"], 4) == max(scores) == scores[result["best_epoch"] - 1]
        best_was_last.append(scores[-1] == max(scores))
    assert not all(best_was_last), "these runs cannot tell the best model from the last"


@pytest.mark.parametrize(
    "options",
    [
        ["--model=graphsage", "--aggregator=mean"],
        ["--model=gcn", "--fanouts=6,all,2"],
        ["--weighted", "--replace", "--fanouts=8,8"],
        ["--replace", "--eval_fanouts=all,all"],
        ["--optimizer=momentum", "--learning_rate=0.1"],
    ],
    ids=" ".join,
)
def test_models_learn_from_neighbours(community, tmp_path, options):
    assert train(community, tmp_path, *options)["test_accuracy"] >= 0.9  # its own features allow about 0.63


def test_only_the_seed_changes_the_model(community, trained, tmp_path):
    def model(*options):
        train(community, tmp_path / "again", "--fanouts=4,4", "--overwrite", *options)
        return (tmp_path / "again" / "model.bin").read_bytes()

    first = (trained / "model.bin").read_bytes()
    assert model("--threads=1", "--prefetch=1") == model("--threads=3", "--prefetch=5") == first
    assert model("--seed=1")[-200:-8] != first[-200:-8]  # weights, not the description


def test_test_labels_do_not_reach_the_model(trained, tmp_path):
    def spoil(i, row):
        return {"label": CLASSES[(i + 1) % 3]} if row["split"] == "test" else {}

    spoiled = train(changed_graph(tmp_path, spoil), tmp_path / "spoiled", "--fanouts=4,4")
    honest = json.loads((trained / "result.json").read_text())
    assert (spoiled["train_loss"], spoiled["valid_loss"]) == (honest["train_loss"], honest["valid_loss"])
    assert spoiled["test_accuracy"] < 0.2


@pytest.mark.parametrize(
    "labels", [["1 0 1", "0 1 1", "0 1 0"], ["a;c", "b;c", "b"]], ids=["multi-hot", "sets"]
)
def test_several_labels_a_node_are_scored_by_micro_f1(tmp_path, labels):
    graph = changed_graph(tmp_path, lambda i, _: {"label": labels[i % 3] if i >= 10 else ""})
    result = train(graph, tmp_path / "M")
    assert result["test_micro_f1"] >= 0.9
    assert result["test_examples"] == 58


def test_unlabelled_nodes_are_left_out_and_counted(tmp_path):
    graph = changed_graph(tmp_path, lambda i, _: {"label": ""} if i < 20 else {})
    process = trainer(graph, tmp_path / "M", *QUICK, "--batch_size=1", "--num_epochs=1")
    assert json.loads(process.stdout)["test_examples"] == 56
    assert "12 of the train nodes have no label" in process.stderr


def test_without_validation_nodes_the_last_model_is_kept(tmp_path):
    result = train(changed_graph(tmp_path, lambda i, _: {"split": ["train", "test"][i % 2]}), tmp_path / "M")
    assert result["best_epoch"] == 12
    assert "valid_accuracy" not in result


def test_columns_are_joined_chosen_and_normalised(tmp_path):
    def split_up(scale):
        def change(i, row):
            a, b, c = (float(value) * scale(i) for value in row["x"].split())
            return {"x": None, "a": a, "bc": f"{b} {c}", "name": f"node {i}", "town": "AB"[i % 2]}

        return change

    def loss(graph, *options):
        return train(graph, tmp_path / "M", "--overwrite", *options)["train_loss"]

    whole = changed_graph(tmp_path / "whole", lambda *_: {})
    parts = changed_graph(tmp_path / "parts", split_up(lambda _: 1), "--column=town:category")
    scaled = changed_graph(tmp_path / "scaled", split_up(lambda i: 2 ** (i % 7)))
    assert loss(parts, "--features=a,bc") == loss(whole) != loss(parts, "--features=bc")
    assert loss(scaled, "--features=a,bc", "--normalize_features") == pytest.approx(
        loss(whole, "--normalize_features"), rel=1e-3
    )

    log = trainer(parts, tmp_path / "log", "--num_epochs=1").stderr
    assert "inputs: a (1), bc (2), town (32 learned for categories)" in log
    assert 'not using the column "name": it holds text' in log
    assert (
        "name (32 learned for texts)"
        in trainer(parts, tmp_path / "named", "--features=a,name", "--max_steps=1").stderr
    )


def test_evaluate_reads_the_model_back(community, trained):
    before = contents(trained)
    result = json.loads(before["result.json"])
    for options in [[], QUICK]:
        scores = json.loads(trainer(community, trained, "--mode=evaluate", *options).stdout)
        assert "test_accuracy" in scores
        assert scores.items() <= result.items()
    assert contents(trained) == before
    refusal = trainer(community, trained, "--mode=evaluate", "--dim=8", status=2).stderr
    assert "--dim is 8, but the model was trained with 16" in refusal


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda _, row: {"x": row["x"] + " 0"}, 'inputs "x (3)" where this graph has "x (4)"'),
        (lambda _, row: {"label": row["label"].upper()}, "the model has the class"),
    ],
)
def test_evaluate_refuses_a_graph_that_does_not_fit(trained, tmp_path, change, words):
    assert words in trainer(changed_graph(tmp_path, change), trained, "--mode=evaluate", status=1).stderr


def test_classes_are_matched_by_name_and_a_new_one_is_missed(trained, tmp_path):
    graph = changed_graph(tmp_path, lambda i, _: {"label": "amber"} if i % 3 == 0 else {})
    process = trainer(graph, trained, "--mode=evaluate")
    assert 'such as "amber"' in process.stderr
    assert 0.55 < json.loads(process.stdout)["test_accuracy"] <= 2 / 3


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-20] + bytes([data[-20] ^ 1]) + data[-19:], "checksum"),
        (lambda data: data[:-4], "checksum"),
        (lambda _: b"", "not a Pontis model"),
    ],
)
def test_a_damaged_model_is_refused(community, trained, damage, words):
    (trained / "model.bin").write_bytes(damage((trained / "model.bin").read_bytes()))
    assert re.search(f"model.bin: .*{words}", trainer(community, trained, "--mode=evaluate", status=1).stderr)


def test_an_earlier_run_is_only_replaced_on_request(community, trained):
    before = contents(trained)
    assert "--overwrite" in trainer(community, trained, *QUICK, status=2).stderr
    trainer(community, trained, "--overwrite", "--learning_rate=1e30", "--batch_size=16", status=1)
    assert contents(trained) == before
    assert train(community, trained, "--overwrite", "--num_epochs=1")["epochs"] == 1
    assert contents(trained)["model.bin"] != before["model.bin"]


def test_a_folder_in_use_is_refused_to_every_writer(community, tmp_path, start):
    folder = tmp_path / "M"
    first = start("graph_trainer", "--data_dir", community, "--model_dir", folder, "--num_epochs", 10**6)
    first.wait_for((folder / "model.bin").exists, "a model")
    assert "another run is writing to" in trainer(community, folder, "--overwrite", status=1).stderr
    (tmp_path / "edges.csv").write_text("1,2\n")
    importer = run("graph_partition", "--edges", tmp_path / "edges.csv", "--output", folder, status=1)
    assert "another run is writing to" in importer.stderr


def test_a_killed_run_leaves_its_best_model_and_no_result(community, trained, start):
    before = (trained / "model.bin").read_bytes()
    endless = start(
        "graph_trainer",
        "--data_dir",
        community,
        "--model_dir",
        trained,
        "--overwrite",
        "--num_epochs=9999999",
    )
    endless.wait_for(lambda: (trained / "model.bin").read_bytes() != before, "a saved model")
    endless.kill()
    assert not (trained / "result.json").exists()
    assert "test_accuracy" in trainer(community, trained, "--mode=evaluate").stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda *_: {"label": None}, "the graph has no labels"),
        (lambda *_: {"split": None}, 'give the node table a "split" column'),
        (lambda *_: {"label": "same"}, "fewer than two classes"),
        (
            lambda _, row: {"label": ""} if row["split"] == "train" else {},
            "no node of the train split has a label",
        ),
        (lambda *_: {"x": "3e38 3e38 3e38"}, "the loss is not finite"),
    ],
)
def test_unusable_data_is_refused(tmp_path, change, words):
    process = trainer(changed_graph(tmp_path, change), tmp_path / "M", "--standardize=false", status=1)
    assert words in process.stderr
    assert not process.stdout
    assert not list(tmp_path.glob("M/*"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model=gta"], 'no model "gta"'),
        (["--task=edges"], 'no task "edges"'),
        (["--model=gcn", "--aggregator=mean"], "--aggregator has no effect on gcn"),
        (["--features=y"], 'column "y": no node has it'),
        (["--features=x,label"], "reserved"),
        (["--features=x,x"], "twice"),
        (["--fanouts=ten"], "ten"),
        (["--dropout=1"], "dropout must be"),
        (["--output=rows"], "--output has no effect without --mode export"),
        (["--format=tsv"], "--format has no effect without --mode export"),
        (["--mode=evaluate", "--export_types=a"], "--export_types has no effect without --mode export"),
        (["--mode=evaluate", "--id_file=ids"], "--id_file has no effect without --mode export"),
    ],
)
def test_a_wrong_call_is_refused(community, tmp_path, options, words):
    assert words in trainer(community, tmp_path / "M", *options, status=2).stderr
    assert not (tmp_path / "M").exists()


def test_node_types_may_differ_in_labels_and_columns(tmp_path):
    def change(i, _):
        return {"type": "user"} if i % 2 else {"type": "item", "label": ""}

    graph = changed_graph(tmp_path, change)
    result = train(graph, tmp_path / "M", "--node_types=user")
    assert (result["steps"], result["test_examples"]) == (24, 30)
    assert "nobody" in trainer(graph, tmp_path / "N", "--node_types=nobody", status=1).stderr
