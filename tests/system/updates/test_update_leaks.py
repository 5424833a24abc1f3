"""Updates that would let a held-out example see its future or its own copy, before and after a compaction."""

import json
import random
import re

import pytest

import capi
import harness
from communities import write_table
from exports import read_model

SMALL = ["--threads=1", "--dim=8", "--num_epochs=1"]
LINK = ["--task=link", "--fanouts=3", "--id_embedding"]


def update(folder, **batch):
    with capi.Graph(data_dir=folder) as graph:
        graph.update(**batch)


def compact(folder):
    return harness.partition(folder.with_name(f"{folder.name}+"), "--compact", folder)


def imported(home, edges, *options):
    return harness.partition(home / "G", "--edges", write_table(home / "e.csv", edges), *options)


def needs_cutoffs(folder, entity=capi.EDGES, fanouts=None):
    with capi.Graph(data_dir=folder) as graph:
        return bool(capi.call_out("needs_cutoffs", graph.pointer, entity, None, fanouts, None))


def clicks(first, end):
    """User u is at work from the time 10 u on, and then again from 1000 on."""
    rng = random.Random(first)
    return [
        {"src": f"u{t // 10 % 100}", "dst": f"i{rng.randrange(200)}", "time": t} for t in range(first, end)
    ]


HELD_OUT = {
    "the last fifth": lambda t: t >= 800,
    "the last three": lambda t: t >= 997,
    "each user's last": lambda t: t % 10 == 9,
    "at random": lambda t: random.Random(t).random() < 0.2,
}


@pytest.mark.parametrize("held_out", HELD_OUT)
def test_a_split_by_time_is_known_after_any_updates_and_compactions(tmp_path, held_out):
    edges = [e | {"split": "test" if HELD_OUT[held_out](e["time"]) else "train"} for e in clicks(0, 1000)]
    live, by_time = imported(tmp_path, edges), held_out != "at random"
    assert needs_cutoffs(live) == by_time
    update(live, edges=clicks(1000, 2000), add_missing_nodes=True)
    once = compact(live)
    assert [needs_cutoffs(live), needs_cutoffs(once)] == [by_time] * 2
    update(once, edges=clicks(2000, 2100), add_missing_nodes=True)
    twice = compact(once)
    assert needs_cutoffs(twice) == by_time
    result = json.loads(harness.trainer(twice, tmp_path / "M", *SMALL, *LINK).stdout)
    assert ("scores_withheld" in result, "test_auc" in result) == (by_time, not by_time)
    assert (read_model(tmp_path / "M")[0]["options"].get("temporal") == "true") == by_time


def test_a_split_that_updates_made_is_known_too(tmp_path):
    live = imported(tmp_path, [e | {"split": "train" if e["time"] else "test"} for e in clicks(0, 800)])
    held_out = [edge | {"split": "test"} for edge in clicks(800, 1000)]
    first = {end: clicks(0, 1)[0][end] for end in ("src", "dst")}
    update(live, remove_edges=[first], edges=held_out + clicks(1000, 2000), add_missing_nodes=True)
    assert needs_cutoffs(live) and needs_cutoffs(compact(live))


@pytest.mark.parametrize("edges_are", ["timed", "backwards", "both ways"])
def test_overtaken_nodes_keep_their_cutoffs_or_their_refusal(tmp_path, edges_are):
    def citations(papers):
        rows = [{"src": p, "dst": p - 100} for p in papers if p >= 100]
        return [row | {"time": row["src"]} for row in rows] if edges_are == "timed" else rows

    nodes = [{"id": p, "time": p, "split": "train" if p < 100 else "test"} for p in range(200)]
    both_ways = ["--undirected"] * (edges_are != "backwards")
    first = citations(range(200)) if edges_are != "both ways" else [{"src": 1, "dst": 0}]
    live = imported(tmp_path, first, "--nodes", write_table(tmp_path / "n.csv", nodes), *both_ways)
    assert needs_cutoffs(live, capi.NODES, "2") == (edges_are == "timed")
    later = range(200, 300)
    update(live, nodes=[{"id": p, "time": p, "split": "train"} for p in later], edges=citations(later))
    for graph in live, compact(live):
        if edges_are == "both ways":
            with pytest.raises(capi.Error, match="edges without times lead from held-out nodes to later"):
                needs_cutoffs(graph, capi.NODES, "2")
        else:
            assert needs_cutoffs(graph, capi.NODES, "2") == (edges_are == "timed")


def test_one_copy_among_many_held_out_edges_is_found(tmp_path):
    count = 90_000
    edges = [{"src": e // 300, "dst": 300 + e % 300, "split": "test"} for e in range(count)]
    live = imported(tmp_path, edges, "--num_partitions=1")
    with capi.Graph(data_dir=live) as graph:
        last = graph.pass_read(capi.EDGES, count - 1, 1, 0, edge_splits="test")
        src, dst = (int(graph.numbered_node_ids(last[end])["values"][0]) for end in ("sources", "nodes"))
        graph.update(edges=[{"src": src, "dst": dst}, {"src": dst, "dst": src}])
    for folder in live, compact(live):
        with capi.Graph(data_dir=folder) as graph:
            assert len(graph._plain("find_overlaps")["edges"]) == 2


def pairs(timed):
    """300 pairs that go one way, with labels that only a copy could tell. The last 60 are held out."""
    rng = random.Random(0)
    chosen = rng.sample([(a, b) for a in range(60) for b in range(a)], 300)
    return [
        {"src": f"n{a}", "dst": f"n{b}", "label": rng.choice("xy"), "split": "train" if i < 240 else "test"}
        | ({"time": i} if timed else {})
        for i, (a, b) in enumerate(chosen)
    ]


def turned(edge):
    return edge | {"src": edge["dst"], "dst": edge["src"]}


def left_out(graph, model_dir, *options):
    found = re.search(r"(\d+) train edges repeat", harness.trainer(graph, model_dir, *SMALL, *options).stderr)
    return int(found[1]) if found else 0


TASKS = {
    "link": (False, LINK),
    "pair head": (False, [*LINK, "--pair_head"]),
    "link events": (True, [*LINK, "--pair_head"]),
    "edge": (False, ["--task=edge", "--fanouts=3", "--id_embedding"]),
    "edge events": (True, ["--task=edge", "--fanouts=3", "--id_embedding"]),
    "unsupervised": (False, ["--task=unsupervised", "--fanouts=3", "--id_embedding"]),
    "triples": (False, ["--model=transe"]),
}


@pytest.mark.parametrize("task", TASKS)
def test_no_task_learns_a_copy_that_came_by_update(tmp_path, task):
    timed, options = TASKS[task]
    edges = pairs(timed)
    live = imported(tmp_path, edges)
    copies = [edge | {"split": "train"} for edge in (edges[-1], edges[-2], turned(edges[-3]))]
    update(live, edges=[*copies, edges[0] | {"split": "test"}])
    for graph in live, compact(live):
        assert left_out(graph, tmp_path / f"model of {graph.name}", *options) == 4


def test_copies_teach_no_labels_even_if_they_fill_a_batch(tmp_path):
    edges = pairs(timed=False)
    live = imported(tmp_path, edges)
    update(live, edges=[edge | {"split": "train"} for edge in edges[240:]] * 20)
    options = [*TASKS["edge"][1], "--threads=1", "--dim=32", "--num_epochs=4", "--batch_size=16"]
    result = json.loads(harness.trainer(live, tmp_path / "M", *options, "--learning_rate=0.02").stdout)
    assert result["test_accuracy"] < 0.7


def test_a_pairs_later_event_is_no_copy(tmp_path):
    edges = pairs(timed=True)
    live = imported(tmp_path, edges)
    update(live, edges=[edges[-1] | {"split": "train", "time": 300}])
    assert left_out(live, tmp_path / "M", *TASKS["edge events"][1]) == 0


@pytest.mark.parametrize("model", ["lightgcn", "graphsage"])
def test_a_recommender_learns_no_copy(tmp_path, model):
    rows = [{key: edge[key] for key in ("src", "dst", "split")} for edge in pairs(timed=False)]
    table = write_table(tmp_path / "e.csv", rows)
    live = harness.partition(tmp_path / "G", "--edges", f"user:buys:item={table}", "--reverse")
    update(live, edges=[{"src": f"user:{row['src']}", "dst": f"item:{row['dst']}"} for row in rows[-2:]])
    for graph in live, compact(live):
        assert left_out(graph, tmp_path / f"model of {graph.name}", "--task=link", f"--model={model}") == 2


def test_a_knowledge_graph_keeps_the_reverses_that_its_import_would(tmp_path):
    edges = [edge | {"type": "near"} for edge in pairs(timed=False)]
    given = [turned(edges[-1]) | {"split": "train"}, edges[0] | {"type": "all train"}]
    live = imported(tmp_path, edges + given)
    update(live, edges=[turned(edges[-2]) | {"split": "train", "type": "all train"}])
    for graph in live, compact(live):
        assert left_out(graph, tmp_path / f"model of {graph.name}", "--model=transe") == 1


def refusal(graph, model_dir, *options):
    return harness.trainer(graph, model_dir, *(options or ["--mode=evaluate"]), status=1).stderr


def scores(graph, model_dir, *options):
    return json.loads(harness.trainer(graph, model_dir, *(options or ["--mode=evaluate"])).stdout)


def timed_and_static(home):
    """Split by time. One click has had no time since the import, and no "knows" edge has one."""
    rows = [
        e | {"type": "click", "split": "test" if e["time"] >= 800 else "train"} for e in clicks(0, 1000)
    ] + [
        {"src": "u0", "dst": dst, "time": "", "type": type, "split": "train"}
        for type, dst in (("click", "u1"), ("knows", "u2"))
    ]
    nodes = [{"id": f"u{u}", "time": 10 * u + 9, "label": "xy"[u % 2]} for u in range(100)]
    nodes = [node | {"split": "test" if node["time"] >= 800 else "train"} for node in nodes]
    nodes += [{"id": f"i{i}", "time": 0, "label": "", "split": ""} for i in range(200)]
    return imported(home, rows, "--nodes", write_table(home / "n.csv", nodes), "--num_partitions=2")


UNTIMED = {"src": "u90", "dst": "u3", "type": "click"}
UNHIDDEN = 'updates have added "click" edges without a time'


def test_one_edge_without_a_time_stops_the_scores_until_it_is_gone(tmp_path):
    live, model, options = (
        timed_and_static(tmp_path),
        tmp_path / "M",
        [*SMALL, "--fanouts=3", "--id_embedding"],
    )
    before = scores(live, model, *options)["test_accuracy"]
    update(live, edges=[{"src": "u5", "dst": "u1", "type": "knows"}])
    assert scores(live, model)["test_accuracy"] == before
    update(live, edges=[UNTIMED])
    compacted = compact(live)
    for graph in live, compacted:
        assert UNHIDDEN in refusal(graph, model)
    trained = harness.trainer(compacted, tmp_path / "N", *options)
    assert UNHIDDEN in trained.stderr and json.loads(trained.stdout)["scores_withheld"]
    update(live, remove_edges=[UNTIMED])
    assert scores(live, model)["test_accuracy"] == before
    update(compacted, remove_edges=[UNTIMED, {"src": "u0", "dst": "u1"}])
    for graph in compacted, compact(compacted):
        assert scores(graph, model)["test_examples"] == 20


@pytest.mark.parametrize("task", ["link events", "edge events", "link"])
def test_edges_without_a_time_matter_only_where_times_do(tmp_path, task):
    """The split is at random, so only a model of events has cut-offs."""
    live = imported(tmp_path, [e | {"time": e["time"] * 7 % 50} for e in pairs(timed=True)])
    scores(live, tmp_path / "M", *SMALL, *TASKS[task][1])
    update(live, edges=[{"src": "new", "dst": "n1", "label": "x"}], add_missing_nodes=True)
    if task == "link":
        assert scores(live, tmp_path / "M")["test_examples"] == 60
    else:
        assert "edges without a time, which no cut-off hides" in refusal(live, tmp_path / "M")


@pytest.mark.parametrize("copy", [dict, turned])
def test_a_small_test_set_of_learned_edges_is_not_scored(tmp_path, copy):
    edges = pairs(timed=False)
    live, model = imported(tmp_path, edges), tmp_path / "M"
    scores(live, model, *SMALL, "--model=transe")
    update(live, edges=[{"src": "n1", "dst": "n1", "split": "test"}, edges[-1] | {"split": "train"}])
    assert scores(live, model)["test_examples"] == 61
    copies = [copy(edge) | {"split": "test"} for edge in edges[:5]]
    update(live, remove_edges=[{"src": e["src"], "dst": e["dst"]} for e in edges[240:]], edges=copies)
    assert "held out, as 5 of the 6 in test" in refusal(live, model)
    if copy is dict:
        assert "held out, as about 5 of the 6 in test" in refusal(compact(live), model)


def test_a_small_test_set_of_learned_nodes_is_not_scored(tmp_path):
    splits = ["test"] * 10 + ["valid"] * 200 + ["train"] * 790
    nodes = [
        {"id": n, "x": n % 3, "label": "xy"[n % 2] * (n < 999), "split": s} for n, s in enumerate(splits)
    ]
    live = imported(tmp_path, [{"src": 0, "dst": 1}], "--nodes", write_table(tmp_path / "n.csv", nodes))
    model = tmp_path / "M"
    scores(live, model, *SMALL, "--fanouts=1")
    update(live, nodes=[{"id": 999, "label": "x", "split": "test"}])  # it had no label to learn
    assert scores(live, model)["test_examples"] == 11
    update(live, nodes=[{"id": n, "split": "test"} for n in (500, 501)])
    assert "held out, as 2 of the 13 in test" in refusal(live, model)
    assert "of the 13 in test" in refusal(compact(live), model)


def test_a_forward_move_of_the_split_is_scored(tmp_path):
    edges = pairs(timed=True)
    live, model = imported(tmp_path, edges), tmp_path / "M"
    scores(live, model, *SMALL, *LINK)
    again = [edge | {"time": 300 + edge["time"], "split": "test"} for edge in edges[:30]]
    held_out = [{"src": e["src"], "dst": e["dst"]} for e in edges[240:]]
    update(live, remove_edges=held_out, edges=[e | {"split": "train"} for e in edges[240:]] + again)
    assert scores(live, model)["test_examples"] == 30


def test_a_following_run_warns_once_of_what_its_versions_share(tmp_path):
    nodes = [{"id": n, "x": n / 2, "label": "xy"[n % 2], "split": "train"} for n in range(8)]
    live = imported(tmp_path, [{"src": 0, "dst": 1}], "--nodes", write_table(tmp_path / "n.csv", nodes))
    nodes = [{"id": 8, "label": "z", "split": "train"}]
    update(live, nodes=nodes, edges=[{"src": n, "dst": 8} for n in range(8)])
    options = [*SMALL[:2], "--fanouts=3", "--batch_size=2", "--follow_updates", "--num_epochs=3"]
    assert scores(live, tmp_path / "M", *options, "--graph_version=0", "--max_steps=5")["graph_version"] == 1
    update(live, edges=[{"src": 1, "dst": 2}])
    said = harness.trainer(live, tmp_path / "M", *options, "--max_steps=100").stderr
    assert "epoch 3 is on version 2" in said
    assert [said.count(text) for text in ("has no value in the column", "the model lacks 1 of")] == [1, 1]
