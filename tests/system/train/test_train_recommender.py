"""lightgcn, the scores of lists, and the defaults for recommending."""

import json
import random
from collections import defaultdict
from statistics import mean

import numpy as np
import pytest

from communities import write_table
from exports import export, read_embeddings, read_model
from harness import ROOT, partition, shared_data, trainer
from jobs import Job
from ratings import genre, made_up_ratings

SMALL = ["--dim", 16, "--negatives", 8, "--threads", 1]
LIGHTGCN = ["--model", "lightgcn", *SMALL]
SPLITS = ["train"] * 16 + ["valid"] * 2 + ["test"] * 2


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *options).stdout)


def scores(result):
    return {key: value for key, value in result.items() if key.startswith(("valid_", "test_"))}


def table(**how):
    return [
        {"src": user, "dst": item, "time": time, "split": SPLITS[i % 20]}
        for i, (user, item, time) in enumerate(made_up_ratings(**how))
    ]


def graph_of(folder, rows, *options):
    folder.mkdir(exist_ok=True)
    edges = write_table(folder / "e.csv", rows)
    return partition(folder / "G", "--edges", f"user:rates:item={edges}", "--reverse", *options)


def exported(graph, model_dir):
    export(graph, model_dir, model_dir / "vectors")
    ids, rows = read_embeddings(model_dir / "vectors")
    return dict(zip(ids, rows.astype(float), strict=True))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("shop"), table())


def list_scores(rows, split, k, merit):
    """Recall and NDCG at k, if `merit(user, item)` orders the items."""
    known, wanted = defaultdict(set), defaultdict(set)
    for row in rows:
        if SPLITS.index(row["split"]) <= SPLITS.index(split):
            (wanted if row["split"] == split else known)[row["src"]].add(row["dst"])
    items, gains = {row["dst"] for row in rows}, 1 / np.log2(np.arange(k) + 2)
    each = []
    for user, own in wanted.items():
        best = sorted(items - known[user], key=lambda item: -merit(user, item))[:k]
        hits = [place for place, item in enumerate(best) if item in own]
        each.append((len(hits) / len(own), gains[hits].sum() / gains[: len(own)].sum()))
    return pytest.approx(np.mean(each, axis=0))


@pytest.mark.parametrize("model", [LIGHTGCN, ["--task=link", *SMALL, "--fanouts=all", "--temporal=false"]])
def test_the_scores_of_lists_are_those_of_the_exported_rows(tmp_path, model):
    """More items than a chunk, repeated edges, a user without held-out edges, and one with few items left."""
    rows = [row for row in table(users=40) if row["src"] or row["split"] == "train"]
    rows += [{**row, "time": row["time"] + 1} for row in rows[::7]]
    rows += [{**row, "time": 500, "split": "test"} for row in rows[20::50]]
    rows += [
        {"src": 40, "dst": i, "time": 600 - i, "split": "train" if i > 2 else "test"} for i in range(600)
    ]
    graph = graph_of(tmp_path, rows)
    result = train(graph, tmp_path / "M", *model, "--num_epochs=2", "--hits=1,10")
    vectors = exported(graph, tmp_path / "M")
    for split, users in {"valid": 39, "test": 40}.items():
        assert (result[f"{split}_lists"], result[f"{split}_lists_for"]) == (users, "all")
        for k in (1, 10):
            expected = list_scores(rows, split, k, lambda u, i: vectors[f"user:{u}"] @ vectors[f"item:{i}"])
            assert [result[f"{split}_{name}_at_{k}"] for name in ("recall", "ndcg")] == expected


def test_popularity_counts_each_user_of_a_train_edge_once(tmp_path):
    """Item i has 20 - i users. Item 9 would lead by its edges, and item 8 by its held-out ones."""
    rows = [{"src": u, "dst": i, "time": 1, "split": "train"} for i in range(12) for u in range(i, 20)]
    rows += [{"src": 19, "dst": 9, "time": time, "split": "train"} for time in range(2, 30)]
    rows += [{"src": u, "dst": 8, "time": 40, "split": "valid"} for u in (*range(8), *range(20, 40))]
    rows += [{"src": u, "dst": i, "time": 50, "split": "test"} for u in range(7) for i in (7, 9, 11)]
    done = trainer(graph_of(tmp_path, rows), tmp_path / "M", *LIGHTGCN, "--num_epochs=1", "--metric=recall@4")
    result = json.loads(done.stdout)
    for split in ("valid", "test"):
        figures = [result[f"{split}_popularity_{name}_at_3"] for name in ("recall", "ndcg")]
        assert figures == list_scores(rows, split, 3, lambda _, item: -item)
    assert done.stderr.rstrip().endswith(f"popularity gives {result['test_popularity_recall_at_4']:.4f}")


@pytest.mark.plain
def test_very_many_users_are_sampled(tmp_path):
    """Popularity is right for the users with even numbers."""
    rows = [{"src": 20000 + u, "dst": 0, "split": "train"} for u in range(3)]
    rows += [{"src": u, "dst": u % 2, "split": "test"} for u in range(20000)]
    options = [*LIGHTGCN, "--dim=2", "--num_epochs=1", "--eval_negatives=1", "--hits=1"]
    result = train(graph_of(tmp_path, rows), tmp_path / "M", *options)
    assert (result["test_lists"], result["test_lists_for"]) == (16384, "sample")
    assert result["test_popularity_recall_at_1"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("weighted", [False, True])
def test_lightgcn_is_the_mean_of_its_propagated_rows(tmp_path, weighted):
    """Without learning, a model that follows no edge exports a third of the first rows."""
    rows = [{**row, "time": row["time"] // 2, "weight": row["dst"] % 4} for row in table(users=10)]
    graph = graph_of(tmp_path, rows)
    still = [*LIGHTGCN, "--num_epochs=1", "--learning_rate=1e-30", "--recency=3"]
    train(graph, tmp_path / "first", *still, "--fanouts=0,0", "--eval_fanouts=0,0")
    train(graph, tmp_path / "M", *still, *["--weighted"] * weighted)
    first, vectors = exported(graph, tmp_path / "first"), exported(graph, tmp_path / "M")
    number = {name: i for i, name in enumerate(first)}
    linked, weights, times = np.zeros((3, len(first), len(first)))
    for row in (row for row in rows if row["split"] == "train"):
        ends = [number[f"user:{row['src']}"], number[f"item:{row['dst']}"]]
        for matrix, value in [
            (linked, 1),
            (weights, row["weight"] if weighted else 1),
            (times, 1 + row["time"]),
        ]:
            matrix[ends, ends[::-1]] = value
    degrees = linked.sum(1, keepdims=True)

    def adjacency(factors):
        means = np.maximum(factors.sum(1, keepdims=True), 1e-9) / np.maximum(degrees, 1)
        return factors / means / np.sqrt((degrees + 1) * (degrees.T + 1))

    later = (times[:, None, :] > times[:, :, None]).sum(2)
    h = 3 * np.array(list(first.values()))
    expected = (h + adjacency(weights * 3 / (3 + later)) @ (h + adjacency(weights) @ h)) / 3
    np.testing.assert_allclose([vectors[name] for name in first], expected, atol=1e-6)


def test_lightgcn_learns_nothing_from_held_out_edges(shop, tmp_path):
    rows = table()
    held_out = [row for row in rows if row["split"] != "train"]
    seen = {(row["src"], row["dst"]) for row in rows if row["split"] == "train"}
    for row in held_out:  # the same nodes, in other pairs
        moved = (row["src"] + 1) % 120
        if (moved, row["dst"]) not in seen:
            row.update(src=moved, time=1000)
    options = [*LIGHTGCN, "--num_epochs=1"]
    graphs = {"A": shop, "B": graph_of(tmp_path, rows)}
    results = [train(graph, tmp_path / name, *options) for name, graph in graphs.items()]
    a, b = (exported(graph, tmp_path / name) for name, graph in graphs.items())
    assert scores(results[0]) != scores(results[1])
    np.testing.assert_array_equal([a[name] for name in a], [b[name] for name in a])


def test_lightgcn_scores_the_same_through_servers(shop, tmp_path, start_server):
    options = [*LIGHTGCN, "--num_epochs", 3]
    result = train(shop, tmp_path / "here", *options)
    assert result["test_ndcg_at_10"] > 3 * result["test_popularity_ndcg_at_10"]
    servers = ",".join(start_server(shop, shard, 2).address for shard in range(2))
    assert scores(train(["--servers", servers], tmp_path / "served", *options)) == scores(result)
    assert scores(train(shop, tmp_path / "here", "--mode=evaluate", "--threads=3")) == scores(result)


def test_lightgcn_on_parameter_servers(shop, tmp_path, start, zk_args):
    result = Job(start, zk_args, shop, tmp_path, *LIGHTGCN, "--num_epochs", 4).launch().finish()
    assert result["test_ndcg_at_10"] > 3 * result["test_popularity_ndcg_at_10"]


def test_recency_follows_a_change_of_taste(tmp_path):
    graph = graph_of(tmp_path, table(drifts=True))
    usual, timeless = (
        train(graph, tmp_path / str(len(more)), *LIGHTGCN, "--num_epochs=4", *more)["test_ndcg_at_10"]
        for more in ([], ["--recency=0"])
    )
    assert usual > 1.2 * timeless


@pytest.mark.parametrize("model", [LIGHTGCN, ["--task=link", *SMALL, "--fanouts=0", "--learning_rate=0.03"]])
def test_weights_decide_what_is_learned(tmp_path, model):
    """Everyone rates two genres, and one of them far higher. Without neighbours only the loss can tell."""
    rows = [
        {"src": user, "dst": item, "weight": 20 if genre(item) == genre(user) else 1}
        for user, item, _ in made_up_ratings(users=60, drifts=True)
    ]
    graph = graph_of(tmp_path, rows)
    shares = []
    for more in ([], ["--weighted"]):
        folder = tmp_path / str(len(more))
        train(graph, folder, *model, "--num_epochs=4", *more)
        vectors = exported(graph, folder)
        items = [name for name in vectors if name.startswith("item:")]
        best = {
            user: np.argsort([-vectors[f"user:{user}"] @ vectors[i] for i in items]) for user in range(60)
        }
        shares.append(mean(genre(items[i][5:]) == genre(user) for user in best for i in best[user][:10]))
    assert shares[0] < 0.6 and shares[1] > 0.75


def test_an_encoder_gets_the_defaults_of_a_recommender_only_for_that_job(shop, tmp_path):
    def chosen(graph, name, *options):
        train(graph, tmp_path / name, "--task=link", "--dim=4", "--max_steps=1", "--threads=1", *options)
        saved = read_model(tmp_path / name)[0]["options"]
        return [saved.get(option) for option in ("metric", "id_embedding", "negatives", "recency")]

    rows = table(users=40)
    assert chosen(shop, "A") == ["ndcg@10", "true", "32", "10"]
    assert chosen(shop, "B", "--metric=auc", "--negatives=5", "--recency=0") == ["auc", "true", "5", "0"]
    at_random = graph_of(tmp_path / "random", rows, "--split_edges=0.8,0.1,0.1")
    assert chosen(at_random, "C") == ["ndcg@10", "true", "32", "0"]
    repeats = graph_of(tmp_path / "repeats", rows + [{**row, "time": row["time"] - 1} for row in rows])
    alike = partition(tmp_path / "alike", "--edges", write_table(tmp_path / "e.csv", rows))
    assert chosen(repeats, "D") == chosen(alike, "E") == [None, "false", "5", "0"]


def test_graphsage_beats_popularity_where_columns_tell_nothing(tmp_path):
    rng = random.Random(0)
    items = write_table(tmp_path / "items.csv", [{"id": i, "shelf": rng.choice("abc")} for i in range(150)])
    graph = graph_of(tmp_path, table(), "--nodes", f"item={items}")
    result = train(graph, tmp_path / "M", "--task=link", "--dim=16", "--num_epochs=8", "--threads=1")
    assert result["test_ndcg_at_10"] > 2 * result["test_popularity_ndcg_at_10"]


def test_lightgcn_refuses_other_edges_that_go_on_into_the_held_out_period(tmp_path):
    views = write_table(tmp_path / "v.csv", [{"src": 0, "dst": 1, "time": 1000}])
    graph = graph_of(tmp_path, table(), "--edges", f"user:views:item={views}")
    options = [*LIGHTGCN, "--target_edge_type=rates", "--max_steps=1"]
    assert "leave it out of --edge_types" in trainer(graph, tmp_path / "M", *options, status=2).stderr
    assert train(graph, tmp_path / "M", *options, "--edge_types=rates,rev_rates")["test_lists"] == 120


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--task=node", "lightgcn learns only --task link"),
        ("--id_embedding", "--id_embedding has no effect"),
        ("--temporal", "--temporal has no effect"),
        ("--pair_head", "--pair_head has no effect"),
        ("--metric=ndcg@0", "recall@K, ndcg@K"),
    ],
)
def test_a_wrong_call_is_refused(shop, tmp_path, option, words):
    assert words in trainer(shop, tmp_path, *LIGHTGCN, option, status=2).stderr


@pytest.mark.slow
def test_lightgcn_on_movielens(tmp_path, report):
    ratings = shared_data("movielens-100k") / "ratings.csv"
    graph = partition(tmp_path / "G", f"--edges=user:rates:movie={ratings}", "--reverse")
    options = ["--conf", ROOT / "conf" / "movielens.conf"]
    results = [train(graph, tmp_path / str(seed), *options, "--seed", seed) for seed in range(3)]
    figures = [result["test_ndcg_at_10"] for result in results]
    report(f"NDCG@10 {figures}")
    assert results[0]["test_popularity_ndcg_at_10"] == pytest.approx(0.079, abs=5e-4)
    assert mean(figures) >= 0.120


def test_a_user_without_train_edges_gets_what_is_popular(tmp_path):
    rng = random.Random(0)
    rows = [
        {"src": user, "dst": item, "split": "train" if user < 150 else "test"}
        for user in range(200)
        for item in range(60)
        if rng.random() < (0.6 if item % 6 == 0 else 0.05)
    ]
    result = train(graph_of(tmp_path, rows), tmp_path / "M", *LIGHTGCN, "--num_epochs=15")
    assert result["test_ndcg_at_10"] > 0.9 * result["test_popularity_ndcg_at_10"] > 0.5


@pytest.mark.parametrize(
    ("types", "option", "copies", "advice"),
    [
        ("user:rates:item=", "--undirected", 1, "--reverse instead"),
        ("", "--reverse", 1, "user:rates:item=FILE"),
        ("user:rates:item=", "--reverse", 2, "--merge_edges"),
    ],
)
def test_lightgcn_refuses_a_graph_that_poses_another_job(tmp_path, types, option, copies, advice):
    rows = [row | {"dst": f"i{row['dst']}"} for row in table()] * copies
    graph = partition(tmp_path / "G", "--edges", types + str(write_table(tmp_path / "e.csv", rows)), option)
    assert advice in trainer(graph, tmp_path / "M", *LIGHTGCN, status=1).stderr


def test_each_users_own_split_by_time_is_seen_in_an_undirected_graph(tmp_path):
    edges = f"user:rates:item={write_table(tmp_path / 'e.csv', table())}"
    graph = partition(tmp_path / "G", "--edges", edges, "--undirected")
    train(graph, tmp_path / "M", *SMALL, "--task=link", "--fanouts=1", "--max_steps=1")
    assert read_model(tmp_path / "M")[0]["options"]["temporal"] == "true"


def test_a_warm_start_is_not_scored_on_what_it_has_learned(shop, tmp_path):
    train(graph_of(tmp_path, table(), "--column=split:skip"), tmp_path / "M", *LIGHTGCN, "--max_steps=1")
    refused = trainer(shop, tmp_path / "N", "--warm_start", tmp_path / "M", status=1)
    assert "has learned are now held out" in refused.stderr
