"""A run under conditions is the run on a graph that has nothing else."""

import json

import numpy as np
import pytest

from exports import export, read_embeddings
from harness import trainer
from serving import Predictor
from shop import EDGES, NODES, NOW, QUICK, START, USERS, shop_graph, train

DEAR = [edge for edge in EDGES if edge["amount"] > 40 and edge["weight"] != 2]
IS_DEAR = "--edge_where=amount > 40 and weight != 2"
WHOLE = ["--fanouts=all,all", "--dropout=0", "--features=x"]
WINDOW = 3600
TIMED = [node | {"time": START + 450 * n} if n < USERS else node for n, node in enumerate(NODES)]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def dear(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("dear"), edges=DEAR)


def rows_of(graph, model_dir, output):
    export(graph, model_dir, output, "--threads=1")
    return dict(zip(*read_embeddings(output), strict=True))


def assert_same_rows(found, expected, names=None):
    names = list(names or expected)
    assert np.std([expected[name] for name in names], 0).max() > 0.003
    np.testing.assert_allclose([found[n] for n in names], [expected[n] for n in names], atol=2e-4, rtol=0)


@pytest.mark.parametrize("model", ["graphsage", "gcn", "gat", "scalable_gcn", "rgcn"])
def test_other_edges_are_not_followed(model, graph, dear, tmp_path):
    filtered = train(graph, tmp_path / "A", *WHOLE, f"--model={model}", IS_DEAR)
    plain = train(dear, tmp_path / "B", *WHOLE, f"--model={model}")
    assert_same_rows(rows_of(graph, filtered, tmp_path / "a"), rows_of(dear, plain, tmp_path / "b"))


@pytest.mark.parametrize(
    "options",
    [
        "--task=link --fanouts=all",
        "--model=lightgcn --fanouts=all",
        "--task=edge --model=temporal_sage --temporal --fanouts=all --edge_features=amount,time",
        "--task=unsupervised --fanouts=all",
        "--task=dgi --fanouts=all",
        "--model=deepwalk",
        "--model=line",
        "--model=distmult",
    ],
)
def test_other_edges_are_not_learned(options, graph, tmp_path):
    """The graphs differ only in where the other edges lead. Negatives go by degrees, which are alike."""
    others = [edge for edge in EDGES if edge not in DEAR]
    moved = DEAR + [edge | {"dst": others[n - 1]["dst"]} for n, edge in enumerate(others)]
    logs = [
        trainer(each, tmp_path / name, *QUICK, *options.split(), IS_DEAR).stderr
        for name, each in [("A", graph), ("B", shop_graph(tmp_path, edges=moved))]
    ]
    assert all(
        f"{2 * len(DEAR)} of the {2 * len(EDGES)} train edges meet --edge_where" in log for log in logs
    )
    assert_same_rows(*(rows_of(graph, tmp_path / name, tmp_path / f"{name}.out") for name in "AB"))


def test_walks_take_only_such_edges(graph, tmp_path):
    """With no edge to an item, skip-gram never moves its row."""
    options = ["--model=deepwalk", "--edge_where=amount > 90"]
    rows = [
        rows_of(
            graph, train(graph, tmp_path / f"M{n}", *options, f"--learning_rate={n}e-2"), tmp_path / f"{n}"
        )
        for n in (1, 2)
    ]
    moved = {name for name in rows[0] if not np.array_equal(rows[0][name], rows[1][name])}
    assert moved == {edge[end] for edge in EDGES if edge["amount"] > 90 for end in ("src", "dst")}


def test_targets_may_have_a_condition_of_their_own(graph, tmp_path):
    log = trainer(
        graph, tmp_path / "M", *QUICK, "--task=link", IS_DEAR, "--target_where=label = 'kept'"
    ).stderr
    kept = sum(edge["label"] == "kept" for edge in EDGES)
    assert f"{kept} of the {len(EDGES)} train edges meet --target_where" in log


def test_other_nodes_are_no_examples(tmp_path):
    aged = [node | {"age": n % 5} if n < USERS else node for n, node in enumerate(NODES)]
    unsplit = [node | {"split": ""} if node.get("age", 9) < 2 else node for node in aged]
    graphs = shop_graph(tmp_path / "a", nodes=aged), shop_graph(tmp_path / "b", nodes=unsplit)
    for each, more in zip(graphs, [["--where=age >= 2"], []], strict=True):
        train(each, each.parent / "M", *WHOLE, "--standardize=false", *more)
    assert_same_rows(*(rows_of(each, each.parent / "M", each.parent / "out") for each in graphs))


def test_a_window_hides_older_edges_from_each_example(tmp_path):
    graph = shop_graph(tmp_path / "all", nodes=TIMED)
    model = train(graph, tmp_path / "M", *WHOLE, "--time_window=3600")
    rows = rows_of(graph, model, tmp_path / "out")
    for name, end in [("user:20", TIMED[20]["time"]), ("user:40", TIMED[40]["time"]), ("item:3", NOW + 1)]:
        recent = [edge for edge in EDGES if edge["time"] >= end - WINDOW]
        assert len(recent) < len(EDGES)
        with Predictor(
            shop_graph(tmp_path / name[-2:].strip(":"), nodes=TIMED, edges=recent), model
        ) as server:
            np.testing.assert_allclose(server.embed([name], fanouts="all,all")[0], rows[name], atol=1e-4)
    wide = train(graph, tmp_path / "W", *WHOLE, "--time_window=1000000")
    plain = train(graph, tmp_path / "P", *WHOLE, "--temporal")
    assert_same_rows(rows_of(graph, wide, tmp_path / "w"), rows_of(graph, plain, tmp_path / "p"))
    assert not np.allclose(rows_of(graph, wide, tmp_path / "w2")["user:40"], rows["user:40"], atol=1e-3)


@pytest.mark.parametrize("options", [[], ["--pair_head", "--model=temporal_sage"]], ids=str)
def test_without_a_time_the_window_ends_now(options, graph, tmp_path):
    model = train(
        graph,
        tmp_path / "M",
        "--task=link",
        "--fanouts=all,all",
        "--features=x",
        "--time_window=3600",
        *options,
    )
    pairs = [[edge["src"], edge["dst"]] for edge in EDGES[::20]]

    def scores(first):
        edges = [edge for edge in EDGES if edge["time"] > first]
        with Predictor(shop_graph(tmp_path / str(first), edges=edges), model) as server:
            return [row["score"] for row in server.predict(pairs=pairs, fanouts="all,all")]

    assert scores(0) == pytest.approx(scores(NOW - WINDOW), abs=1e-5) != scores(NOW - WINDOW + 600)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--where=brand = acme"], 2, '--where: at character 9, "acme"'),
        (["--task=link", "--target_where=amount >"], 2, "--target_where: at its end"),
        (["--edge_where=brand = 'acme'"], 1, "is a column of nodes"),
        (["--edge_where=amount < 0"], 1, "train edges meets --edge_where"),
        (["--where=brand = 'acme'"], 1, "train nodes meets --where"),
        (["--task=link", "--where=brand = 'acme'"], 2, "--where has no effect"),
        (["--target_where=amount > 1"], 2, "--target_where has no effect"),
        (["--model=deepwalk", "--time_window=5"], 2, "--time_window has no effect"),
        (["--time_window=5", "--temporal=false"], 2, "needs --temporal"),
        (["--time_window=a while"], 2, "--time_window"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_before_anything_is_written(options, status, words, graph, tmp_path):
    assert words in trainer(graph, tmp_path / "M", *options, status=status).stderr
    assert not (tmp_path / "M" / "model.bin").exists()


def test_a_held_out_link_sees_the_last_window_of_the_train_edges(tmp_path):
    edges = [edge | {"split": "train" if n < 250 else "test"} for n, edge in enumerate(EDGES)]
    late = [edge | {"time": edge["time"] + 3 * WINDOW * (edge["split"] == "test")} for edge in edges]
    graph = shop_graph(tmp_path, edges=late)
    model = train(graph, tmp_path / "M", "--task=link", "--fanouts=all", "--features=x", "--time_window=3600")
    one, every = (trainer(graph, model, "--mode=evaluate", f"--eval_fanouts={n}").stdout for n in (0, "all"))
    assert json.loads(one)["test_auc"] != json.loads(every)["test_auc"]


def test_a_stray_time_does_not_move_the_window(graph, tmp_path):
    model = train(graph, tmp_path / "M", "--task=link", "--fanouts=all", "--features=x", "--time_window=3600")
    stray = shop_graph(tmp_path, edges=[EDGES[0] | {"time": 2 * NOW}, *EDGES[1:]])
    expected = rows_of(graph, model, tmp_path / "a")
    others = expected.keys() - {EDGES[0]["src"], EDGES[0]["dst"]}
    assert_same_rows(rows_of(stray, model, tmp_path / "b"), expected, others)
