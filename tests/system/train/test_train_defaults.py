"""Labels and features as people really have them get right results from the default options."""

import json
import random
import re

import numpy as np
import pytest

from communities import graph_of
from exports import read_embeddings, read_model, read_predictions
from harness import partition, run, trainer
from typed_graphs import shop, typed_graph

QUICK = ["--dim=16", "--fanouts=2,2", "--num_epochs=15", "--threads=1"]
SPLITS = ["train", "train", "train", "valid", "test"]


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, *options).stdout)


def exported(graph, model_dir):
    trainer(graph, model_dir, "--mode=export")
    return read_predictions(model_dir / "export")


def ring_of(folder, nodes, *options):
    rows = [{"id": i, "split": SPLITS[i % 5], **node} for i, node in enumerate(nodes)]
    return graph_of(
        folder, rows, [{"src": i, "dst": (i + 1) % len(rows)} for i in range(len(rows))], *options
    )


@pytest.mark.plain
@pytest.mark.parametrize(
    ("usual", "rare", "column", "metric"),
    [
        ("0", ["1"], "p_1", "average_precision"),
        ("ok", ["fraud"], "p_fraud", "average_precision"),
        ("ok", ["fraud", "fraud", "fraud", "spam"], "p_fraud", "macro_f1"),
        ("0 0", ["1 0"], "p_0", "average_precision"),
    ],
)
def test_one_positive_in_a_hundred_is_learned(tmp_path, usual, rare, column, metric):
    """The classes overlap so much that a rare one is almost never the likelier."""
    rng = random.Random(0)
    labels = [rng.choice(rare) if rng.random() < 0.01 else usual for _ in range(10_000)]
    nodes = [{"label": label, "x": f"{rng.gauss(2 * (label == rare[0]), 1):.3f}"} for label in labels]
    graph, model = ring_of(tmp_path, nodes), tmp_path / "M"
    result = json.loads(trainer(graph, model, "--dim=16", "--fanouts=2,2", "--threads=1").stdout)
    assert read_model(model)[0]["metric"] == metric

    rows = exported(graph, model)
    chosen = np.array([next(iter(rows[str(i)].values())) == column[2:] for i in range(len(labels))])
    actual = np.array([label == rare[0] for label in labels])
    assert chosen[actual].mean() > 0.2 and actual[chosen].mean() > 0.1
    chances = np.array([float(rows[str(i)][column]) for i in range(len(labels))])
    in_train = np.arange(len(labels)) % 5 < 3
    assert chances[in_train].mean() == pytest.approx(actual[in_train].mean(), rel=0.05)
    if "test_accuracy" in result:
        assert result["test_accuracy"] == pytest.approx(
            np.mean([rows[str(i)]["label"] == labels[i] for i in range(4, len(labels), 5)]), abs=0.004
        )


def bayes_graph(folder, share, count):
    """With each node's true probability of the class 1."""
    rng = np.random.default_rng(0)
    labels = rng.random(count) < share
    x = rng.normal(2 * labels).round(3)
    nodes = [{"label": int(label), "x": value} for label, value in zip(labels, x.tolist(), strict=True)]
    return ring_of(folder, nodes), labels, 1 / (1 + (1 - share) / share * np.exp(2 - 2 * x))


@pytest.mark.plain
@pytest.mark.parametrize("options", ["--num_epochs=1", "--model=gin", "--model=gat", "--id_embedding"])
def test_the_probabilities_of_a_rare_class_add_up_whatever_the_model_and_epoch(tmp_path, options):
    (graph, labels, _), model = bayes_graph(tmp_path, 0.02, 5000), tmp_path / "M"
    result = train(graph, model, "--num_epochs=4", options)
    rows = exported(graph, model)
    in_train = [i for i in range(len(labels)) if i % 5 < 3]
    assert sum(float(rows[str(i)]["p_1"]) for i in in_train) == pytest.approx(
        labels[in_train].sum(), rel=0.08
    )
    assert json.loads(trainer(graph, model, "--mode=evaluate").stdout)["test_loss"] == result["test_loss"]


@pytest.mark.parametrize("labels", [["0", "1"], ["0 0", "0 1"]], ids=["one class", "several"])
def test_a_model_that_memorises_gives_true_probabilities_for_other_nodes(tmp_path, labels):
    rng = np.random.default_rng(0)
    x, held_out = rng.normal(size=(3000, 100)).round(1), np.arange(3000) % 5 > 2
    true = 1 / (1 + np.exp(3.3 - x[:, 0]))
    nodes = [
        {"label": labels[int(rng.random() < p)], "x": " ".join(map(str, row))}
        for p, row in zip(true, x, strict=True)
    ]
    graph, model = ring_of(tmp_path, nodes), tmp_path / "M"
    result = train(graph, model, "--dim=64", "--num_epochs=30", "--metric=auc", "--weight_decay=0")
    rows = exported(graph, model)
    chances = np.array([float(rows[str(i)]["p_1"]) for i in np.flatnonzero(held_out)])
    assert chances.mean() == pytest.approx(true.mean(), rel=0.25)
    for part in np.array_split(np.argsort(chances), 3):
        assert 0.5 < chances[part].mean() / true[held_out][part].mean() < 2
    assert json.loads(trainer(graph, model, "--mode=evaluate").stdout)["test_loss"] == result["test_loss"]


@pytest.mark.parametrize(
    ("values", "kind"), [(["free", "paid"], "bytes"), (["", "yes"], "bytes"), ([2**40, 2**40 + 1], "int64")]
)
def test_values_that_repeat_are_categories(tmp_path, values, kind):
    labels = np.random.default_rng(0).integers(2, size=300).tolist()
    nodes = [{"label": y, "plan": values[y], "name": f"n{i // 2}", "land": "x"} for i, y in enumerate(labels)]
    graph, model = ring_of(tmp_path, nodes, f"--column=plan:{kind}"), tmp_path / "M"
    assert train(graph, model, "--batch_size=32")["test_accuracy"] == 1
    assert [column["name"] for column in read_model(model)[0]["inputs"][0]["columns"]] == ["plan"]
    rows = exported(graph, model)
    assert [int(rows[str(i)]["label"]) for i in range(len(labels))] == labels


@pytest.mark.plain
def test_dropout_does_not_flatten_the_probabilities_of_a_narrow_input(tmp_path):
    (graph, labels, true), model = bayes_graph(tmp_path, 0.2, 5000), tmp_path / "M"
    train(graph, model, "--dim=64", "--num_epochs=30", "--metric=loss")
    rows = exported(graph, model)
    chances = np.array([float(rows[str(i)]["p_1"]) for i in range(len(labels))])
    assert np.abs(chances - true).mean() < 0.025


@pytest.mark.plain
@pytest.mark.parametrize(("labels", "column"), [(["a", "b", "c"], "c"), (["0 0", "1 0", "0 1"], "1")])
def test_a_rare_class_beside_common_ones_is_learned(tmp_path, labels, column):
    rng = random.Random(0)
    classes = rng.choices(range(3), [60, 39, 1], k=10_000)
    nodes = [
        {"label": labels[c], "x": f"{rng.gauss(4 * (c == 1), 1):.3f} {rng.gauss(2 * (c == 2), 1):.3f}"}
        for c in classes
    ]
    graph, model = ring_of(tmp_path, nodes), tmp_path / "M"
    trainer(graph, model, "--dim=16", "--fanouts=2,2", "--threads=1")
    assert read_model(model)[0]["metric"] == "macro_f1"
    rows = exported(graph, model)
    chosen = np.array([column in next(iter(rows[str(i)].values())).split(",") for i in range(len(classes))])
    actual = np.array(classes) == 2
    assert chosen[actual].mean() > 0.2 and actual[chosen].mean() > 0.1


def test_rare_labels_leave_the_users_choices_and_need_none_in_the_valid_split(tmp_path):
    graph = ring_of(tmp_path, [{"label": int(i % 50 == 0), "x": int(i % 50 == 0)} for i in range(500)])
    for name, options, chosen in (
        ("a", [], ("loss", "sqrt_balanced")),
        ("b", ["--class_weights=none", "--metric=accuracy"], ("accuracy", "none")),
    ):
        train(graph, tmp_path / name, *options)
        saved = read_model(tmp_path / name)[0]["options"]
        assert (saved["metric"], saved["class_weights"]) == chosen


SCALES = {
    "a huge column of noise": lambda signal, noise: {"amount": 5e5 + 3e5 * noise, "f": signal},
    "the same within a vector": lambda signal, noise: {"x": f"{5e5 + 3e5 * noise} {signal}"},
    "a huge signal": lambda signal, noise: {"f": 1e9 + 1e7 * signal, "g": noise},
    "a tiny signal": lambda signal, noise: {"f": 1e-6 * signal, "g": noise},
    "a signal far from zero": lambda signal, noise: {"latitude": 4.9 + 1e-3 * signal, "g": noise},
}


@pytest.mark.plain
@pytest.mark.parametrize("scale", SCALES)
def test_numbers_of_any_scale_are_learned_from(tmp_path, scale):
    rng = random.Random(0)
    nodes = [
        {"label": label, **SCALES[scale](2 * label + rng.gauss(0, 0.3), rng.gauss(0, 1))}
        for label in rng.choices([0, 1], k=400)
    ]
    graph, model = ring_of(tmp_path, nodes), tmp_path / "M"
    result = train(graph, model, "--num_epochs=100")
    assert result["test_accuracy"] > 0.95
    assert json.loads(trainer(graph, model, "--mode=evaluate").stdout)["test_loss"] == result["test_loss"]
    assert train(graph, tmp_path / "raw", "--standardize=false")["test_accuracy"] < 0.8


@pytest.mark.plain
@pytest.mark.parametrize(("amount", "outlier"), [(np.exp, 1e7), (float, -9999), (float, 3e38)])
def test_a_few_outliers_do_not_hide_the_other_values(tmp_path, amount, outlier):
    rng = random.Random(0)
    nodes = [
        {"label": label, "x": outlier if i % 199 == 0 else float(amount(rng.gauss(4 * label, 1)))}
        for i, label in enumerate(rng.choices([0, 1], k=2000))
    ]
    assert train(ring_of(tmp_path, nodes), tmp_path / "M", "--num_epochs=100")["test_accuracy"] > 0.93


def test_numbers_near_one_are_left_as_they_are(community, tmp_path):
    for name, options in {"default": [], "raw": ["--standardize=false"]}.items():
        train(community, tmp_path / name, *options, "--num_epochs=1")
    assert (tmp_path / "default" / "model.bin").read_bytes() == (tmp_path / "raw" / "model.bin").read_bytes()


@pytest.mark.parametrize("kind", ["class", "set"])
def test_types_may_each_lack_a_class(tmp_path, kind):
    classes = {"a": ["p", "q"], "b": ["q", "r"], "c": ["r"]}
    nodes = []
    for i in range(300):
        name = "abc"[i % 3]
        label = classes[name][i // 15 % len(classes[name])]
        nodes.append({"type": name, "label": label, "x": " ".join(str(int(label == one)) for one in "pqr")})
    graph = ring_of(tmp_path, nodes, "--label_kind", kind)
    assert train(graph, tmp_path / "M", "--num_epochs=150")["test_micro_f1"] == 1
    rows = exported(graph, tmp_path / "M")
    assert [next(iter(rows[str(i)].values())) for i in range(300)] == [node["label"] for node in nodes]


def test_types_whose_labels_share_nothing_are_refused(tmp_path):
    graph = ring_of(tmp_path, [{"type": "ab"[i % 2], "label": "pqrs"[i % 4], "x": 1} for i in range(40)])
    assert "choose with --node_types" in trainer(graph, tmp_path / "M", status=2).stderr


def test_only_the_types_that_were_trained_get_predictions(tmp_path):
    nodes, edges = shop()
    train(typed_graph(tmp_path / "then", nodes, edges, "--reverse"), tmp_path / "M", "--num_epochs=1")
    nodes["user"] = [{name: value for name, value in row.items() if name != "label"} for row in nodes["user"]]
    rows = exported(typed_graph(tmp_path / "now", nodes, edges, "--reverse"), tmp_path / "M")
    assert set(rows) == {f"user:{i}" for i in range(150)}
    assert len(read_embeddings(tmp_path / "M" / "export")[0]) == 186


@pytest.mark.parametrize("options", [[], ["--node_types=a"]], ids=["unlabelled", "left out"])
def test_a_type_of_the_same_table_gets_none_either(tmp_path, options):
    nodes = [
        {"type": "ab"[i % 2], "label": "pq"[i // 2 % 2] if options or i % 2 == 0 else "", "x": i % 3}
        for i in range(40)
    ]
    graph = ring_of(tmp_path, nodes)
    train(graph, tmp_path / "M", "--num_epochs=1", *options)
    assert set(exported(graph, tmp_path / "M")) == {str(i) for i in range(0, 40, 2)}


def decided_by_weight(folder):
    """Each node has a heavy edge to the node of its class, and a light one to the other."""
    nodes = [{"id": name, "label": "", "split": "", "x": x} for name, x in {"A": 1, "B": -1}.items()]
    labels = random.Random(0).choices("AB", k=300)
    nodes += [{"id": i, "label": label, "split": SPLITS[i % 5], "x": 0} for i, label in enumerate(labels)]
    edges = [
        {"src": i, "dst": dst, "weight": 99 if dst == label else 1}
        for i, label in enumerate(labels)
        for dst in "AB"
    ]
    return graph_of(folder, nodes, edges), labels


@pytest.mark.plain
@pytest.mark.parametrize(
    "options",
    ["--replace --fanouts=5", "--fanouts=1,1", "--fanouts=1 --model=gat --heads=2 --attention_dropout=0"],
)
def test_a_weighted_model_is_exported_as_it_was_scored(tmp_path, options):
    (graph, labels), model = decided_by_weight(tmp_path), tmp_path / "M"
    result = train(graph, model, "--weighted", "--num_epochs=100", "--learning_rate=0.05", *options.split())
    assert result["test_accuracy"] > 0.95
    rows = exported(graph, model)
    assert np.mean([rows[str(i)]["label"] == label for i, label in enumerate(labels)]) > 0.95

    # A node draws the same neighbours whichever others are exported with it.
    (tmp_path / "ids").write_text("".join(f"{i}\n" for i in range(299, 200, -1)))
    trainer(graph, model, "--mode=export", "--id_file", tmp_path / "ids", "--output", tmp_path / "some")
    whole = dict(zip(*read_embeddings(model / "export"), strict=True))
    ids, some = read_embeddings(tmp_path / "some")
    np.testing.assert_allclose(some, [whole[name] for name in ids], atol=1e-5)


@pytest.mark.plain
def test_a_hub_takes_no_more_memory_than_its_sample(tmp_path):
    def export_hub(degree):
        folder = tmp_path / str(degree)
        folder.mkdir()
        rows = "".join(
            f"{i},{i % 2},{SPLITS[i % 5] if 0 < i < 50 else ''},{i % 4 / 2}\n" for i in range(degree + 1)
        )
        (folder / "n.csv").write_text("id,label,split,x\n" + rows)
        (folder / "e.csv").write_text("src,dst\n" + "".join(f"0,{i + 1}\n" for i in range(degree)))
        (folder / "ids").write_text("0\n")
        graph = partition(folder / "G", "--nodes", folder / "n.csv", "--edges", folder / "e.csv")
        if not (tmp_path / "M").exists():
            train(graph, tmp_path / "M", "--num_epochs=1")
        log = trainer(
            graph, tmp_path / "M", "--mode=export", "--id_file", folder / "ids", "--output", folder / "out"
        ).stderr
        return int(re.search(r"layer 1 of 2: ([\d,]+) nodes", log)[1].replace(",", "")), read_embeddings(
            folder / "out"
        )[1]

    (_, exact), (computed, sampled) = export_hub(4000), export_hub(200_000)
    assert computed == 65_537  # its sample, and itself
    np.testing.assert_allclose(sampled, exact, atol=0.01)


@pytest.mark.plain
def test_forty_thousand_columns_train_as_one_vector_does(tmp_path):
    """Any work for each pair of columns would take minutes."""
    values = np.random.default_rng(0).normal(size=(10, 40_000)).round(2)
    shapes = {
        "scalars": lambda row: {f"c{j:05}": value for j, value in enumerate(row)},
        "vector": lambda row: {"x": " ".join(map(str, row))},
    }
    losses = []
    for name, cells in shapes.items():
        (tmp_path / name).mkdir()
        nodes = [{"label": i % 2, **cells(row)} for i, row in enumerate(values.tolist())]
        graph = ring_of(tmp_path / name, nodes)
        result = train(graph, tmp_path / name / "M", "--num_epochs=2", "--standardize=false")
        losses.append((result["train_loss"], result["test_loss"]))
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_help_gives_each_model_and_task_its_own_defaults():
    text = " ".join(run("graph_trainer", "--help").stdout.split())
    for words in ("gin --dropout 0.5", "fastgcn --fanouts 1024,2048", "link --loss softmax --weight_decay 0"):
        assert words in text
    assert re.search(r"distmult --task link --dim 128 [^A-Z]* --optimizer adagrad", text)
