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
