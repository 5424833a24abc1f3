"""No example learns from its own answer or from its future, and a rank says what it is among."""

import json
import random
from collections import Counter

import pytest

import capi
import pontis
from communities import graph_of, write_table
from exports import export, read_predictions
from harness import ROOT, partition, run, shared_data, trainer
from importing import table

LINK = ["--task=link", "--dim=32", "--fanouts=10", "--learning_rate=0.02", "--threads=1"]
NODE = ["--dim=8", "--learning_rate=0.05", "--num_epochs=15", "--batch_size=32", "--threads=1"]
BY_TIME = ["--split_nodes", "time:.6,.2,.2"]


def train(graph, *options):
    return json.loads(trainer(graph, graph.parent / "M", "--overwrite", *options).stdout)


def refusal(graph, *options, status):
    return trainer(graph, graph.parent / "refused", *options, status=status).stderr


def edge_graph(folder, rows, *options):
    return partition(folder / "G", "--edges", write_table(folder / "edges.csv", rows), *options)


def rows_of(graph):
    return sorted((e.src + e.dst, e.type, e.split) for e in graph.edges.elements())


def overlap(load):
    return load.summary["overlap_repeats_dropped"], load.summary["overlap_reverses_held_out"]


def random_pairs(nodes=300, count=1200):
    """Each with a split. Nothing about one pair says anything about another."""
    rng = random.Random(0)
    pairs = sorted({tuple(sorted(rng.sample(range(nodes), 2))) for _ in range(count)})
    return [(a, b, rng.choice(["train"] * 7 + ["valid", "test", "test"])) for a, b in pairs]


def test_a_repeat_of_a_held_out_edge_is_dropped_and_its_reverse_is_held_out(load):
    rows = "a,b,test a,b,train a,b,valid b,a, c,c,valid c,c, c,d, c,d,"
    edges = "\n".join(["src,dst,split", *rows.split()])
    kept = [("ab", "test"), ("ba", "test"), ("cc", "valid"), ("cd", "train"), ("cd", "train")]
    assert [(ends, split) for ends, _, split in rows_of(load(edges=edges))] == kept
    assert (overlap(load), load.summary["edge_rows"], load.summary["merged_rows"]) == ((3, 1), 8, 0)
    assert "3 repeats dropped, 1 reverses held out too" in load.run(edges=edges).stdout
    assert [e.split for e in load("--undirected", edges=edges).edges.elements() if e.src == "b"] == ["test"]
    assert overlap(load) == (4, 0)
    run("graph_partition", "--verify", load.output)


def test_the_users_own_reverse_type_is_held_out_and_other_types_are_not(load):
    tables = {"user:buys:item": "test", "user:views:item": "train", "item:bought_by:user": "train"}
    files = [
        f"--edges={name}=" + load.file(name.split(":")[1], f"src,dst,split\n1,1,{split}\n")
        for name, split in tables.items()
    ]
    assert {e.type: e.split for e in load(*files).edges} == {
        "buys": "test",
        "views": "train",
        "bought_by": "test",
    }


def test_a_repeat_at_another_time_is_no_overlap_but_one_without_a_time_is(load):
    rows = "a,b,1,train a,b,2,valid a,b,3,test a,b,3,train a,b,,train b,a,1,train b,a,2,train b,a,,train"
    graph = load("--threads=3", "--memory_limit=64K", edges="\n".join(["src,dst,time,split", *rows.split()]))
    assert Counter((e.src, e.split) for e in graph.edges.elements()) == Counter(
        (source, split) for source in "ab" for split in ("train", "valid", "test")
    )
    assert overlap(load) == (2, 2)


def test_triples_lose_their_repeats_and_keep_their_reverses_in_relations_that_are_split(load):
    files = {"train": "a\tr\tb\nb\tr\ta\nb\ts\ta\nb\tm\ta\n", "test": "a\tr\tb\nc\ts\td\n"}
    graph = load(*(f"--triples={split}={load.file(split + '.tsv', text)}" for split, text in files.items()))
    kept = [("ba", "r", "train"), ("ba", "s", "train")]
    assert rows_of(graph) == [("ab", "r", "test"), ("ba", "m", "test"), *kept, ("cd", "s", "test")]
    assert load.summary["overlap_reverses_kept"] == 2
    edges = "src,type,dst,split\na,r,b,\nb,r,a,\nb,s,a,\nb,m,a,\na,r,b,test\nc,s,d,test\n"
    assert rows_of(load(edges=edges)) == rows_of(graph)


@pytest.mark.parametrize("mirror", ["src,dst\nb,a\nd,c\n", "src,dst,split\nb,a,train\nd,c,test\n"])
def test_a_mirror_table_is_no_knowledge_graph(load, mirror):
    buys, by = load.file("buys", "src,dst,split\na,b,test\nc,d,train\n"), load.file("by", mirror)
    splits = {
        ends: split for ends, _, split in rows_of(load(f"--edges=buys={buys}", f"--edges=bought_by={by}"))
    }
    assert (splits["ba"], splits["dc"]) == ("test", splits["cd"])


def test_the_published_split_of_wn18rr_stays(load):
    files = [f"--triples={split}={shared_data('wn18rr')}/{split}.tsv" for split in ("train", "valid", "test")]
    summary = json.loads(load.run("--json", *files).stdout)
    totals = sum(map(Counter, summary["counts"]["edges"].values()), Counter())
    assert totals == {"train": 86835, "valid": 3034, "test": 3134}


@pytest.mark.parametrize("options", [["--undirected"], [], ["--reverse"]])
def test_a_reverse_row_in_train_gives_nothing_away(tmp_path, options):
    rows = [{"src": a, "dst": b, "split": split} for a, b, split in random_pairs()]
    rows += [{"src": b, "dst": a, "split": "train"} for a, b, _ in random_pairs()]
    assert 0.4 < train(edge_graph(tmp_path, rows, *options), *LINK, "--num_epochs=8")["test_auc"] < 0.6


@pytest.mark.parametrize("task", ["link", "unsupervised"])
@pytest.mark.parametrize("options", [[], ["--reverse"], ["--undirected"]])
def test_a_reverse_triple_gives_nothing_away_to_a_score_without_direction(tmp_path, task, options):
    lines = dict.fromkeys(("train", "valid", "test"), "")
    for a, b, split in random_pairs():
        lines[split] += f"n{a}\tparent\tn{b}\n"
        lines["train"] += f"n{b}\tchild\tn{a}\n"
    for split, text in lines.items():
        (tmp_path / f"{split}.tsv").write_text(text)
    graph = partition(
        tmp_path / "G", *(f"--triples={split}={tmp_path}/{split}.tsv" for split in lines), *options
    )
    more = ["--task=unsupervised", "--batch_size=32"] * (task == "unsupervised")
    assert 0.4 < train(graph, *LINK, *more, "--num_epochs=8")["test_auc"] < 0.6


def test_a_held_out_edge_is_not_learned_from_its_own_future(tmp_path):
    rows = [{"src": a, "dst": b, "split": split, "time": a} for a, b, split in random_pairs()]
    rows += [{**row, "split": "train", "time": row["time"] + 1} for row in rows]
    assert 0.4 < train(edge_graph(tmp_path, rows), *LINK, "--num_epochs=8")["test_auc"] < 0.6


def test_the_users_own_reverse_type_gives_nothing_away(tmp_path):
    rng = random.Random(0)
    pairs = sorted({(rng.randrange(150), rng.randrange(150)) for _ in range(1200)})
    buys = write_table(tmp_path / "buys.csv", [{"src": a, "dst": b} for a, b in pairs])
    bought = write_table(tmp_path / "bought.csv", [{"src": b, "dst": a} for a, b in pairs])
    tables = f"--edges=user:buys:item={buys}", f"--edges=item:bought_by:user={bought}"
    graph = partition(tmp_path / "G", *tables, "--split_edges=.7,.1,.2", "--split_edge_types=buys")
    assert 0.4 < train(graph, *LINK, "--num_epochs=8")["test_auc"] < 0.6


@pytest.mark.parametrize("model", ["--model=transe", "--model=distmult"])
@pytest.mark.parametrize("later", ["reverse", "repeat"])
def test_triples_are_not_learned_from_a_later_reverse_or_repeat(tmp_path, model, later):
    pairs = random_pairs()
    rows = [{"src": a, "dst": b, "type": "buys", "split": split, "time": a} for a, b, split in pairs]
    for row in list(rows):
        turned = {"src": row["dst"], "dst": row["src"], "type": "bought_by"} if later == "reverse" else {}
        rows.append({**row, **turned, "split": "train", "time": row["time"] + 1})
    graph = edge_graph(tmp_path, rows)
    assert train(graph, model, "--num_epochs=15", "--dim=32", "--threads=1")["test_mrr"] < 0.1
    # Some of these batches are left with nothing.
    assert train(graph, model, "--batch_size=1", "--max_steps=50", "--dim=8")["steps"] == 50


@pytest.mark.parametrize(("own_split", "low", "high"), [("test", 0.25, 1), ("train", 0, 0.1)])
def test_a_triple_is_inferred_from_its_reverse_only_in_a_relation_that_is_split(
    tmp_path, own_split, low, high
):
    rows = [{"src": a, "dst": b, "type": "parent", "split": split} for a, b, split in random_pairs()]
    rows += [{"src": b, "dst": a, "type": "child", "split": "train"} for a, b, _ in random_pairs()]
    graph = edge_graph(tmp_path, [*rows, {"src": 0, "dst": 0, "type": "child", "split": own_split}])
    assert (
        low
        < train(graph, "--model=distmult", "--num_epochs=15", "--dim=32", "--threads=1")["test_mrr"]
        < high
    )


def loader_view(folder, rows, *options, temporal=False):
    """The train examples of a LinkLoader, and the edges that a batch of the "buys" of time 5 may see."""
    from pontis._leaks import LeakFilter

    def named(edges):
        kept = zip(edges, edges.types, edges.times.tolist(), strict=True)
        return {f"{a},{b},{kind},{time if time > 0 else ''}" for (a, b), kind, time in kept}

    rows = [dict(zip(["src", "dst", "type", "time", "split"], row.split(","), strict=True)) for row in rows]
    with pontis.Graph(edge_graph(folder, rows, *options)) as graph:
        leaks, nodes = LeakFilter(graph), graph.pass_nodes()
        examples = leaks.examples(graph.pass_edges(edge_splits="train"))
        batch = examples[(examples.times == 5) & (examples.types == "buys")]
        cutoffs = [5] * len(nodes) if temporal else None
        seen = graph.neighbors(
            nodes, exclude=leaks.hidden(batch, temporal, False), cutoffs=cutoffs, with_edges=True
        )
        return named(examples), named(seen.edges)


@pytest.mark.parametrize("options", [[], ["--reverse"]])
def test_the_link_loader_neither_learns_nor_shows_what_gives_a_held_out_edge_away(tmp_path, options):
    held_out = [f"{user},x,buys,3,test" for user in "abcde"]
    leaks = ["a,x,buys,4", "x,b,buys,4", "x,c,bought_by,4", "x,d,bought_by,"]
    harmless = {"e,x,buys,2", "x,e,bought_by,2", "a,x,views,4"}
    examples, seen = loader_view(
        tmp_path, held_out + [f"{row},train" for row in [*leaks, *harmless]], *options
    )
    if options:
        harmless |= {"x,e,rev_buys,2", "e,x,rev_bought_by,2", "x,a,rev_views,4"}
    assert examples == seen == harmless


@pytest.mark.parametrize(
    ("temporal", "visible"), [(False, {"c,x,buys,1"}), (True, {"c,x,buys,1", "a,x,buys,1"})]
)
def test_the_link_loader_hides_an_examples_reverse_and_leaves_its_past(tmp_path, temporal, visible):
    rows = ["a,x,buys,5", "a,x,buys,1", "x,a,bought_by,5", "b,x,buys,5", "x,b,bought_by,", "c,x,buys,1"]
    assert loader_view(tmp_path, [f"{row},train" for row in rows], temporal=temporal)[1] == visible


@pytest.mark.parametrize(
    ("labels", "kind"), [("0 1", "class"), ("-1 1", "value"), ("False True", "class"), ("0.0 1.0", "value")]
)
def test_rows_that_may_be_no_links_are_refused(tmp_path, labels, kind):
    rows = [{"src": a, "dst": b, "label": labels.split()[a % 2]} for a, b, _ in random_pairs(30, 60)]
    graph = edge_graph(tmp_path, rows, "--label_kind", kind)
    for model in ["--task=link", "--task=unsupervised", "--model=distmult", "--model=deepwalk"]:
        assert "--column label:skip" in refusal(graph, model, status=1)


def test_labels_that_say_which_rows_are_links(tmp_path):
    rows = [{"src": a, "dst": b, "label": a % 2, "split": split} for a, b, split in random_pairs(30, 90)]
    tested = [row["label"] for row in rows if row["split"] == "test"]
    graph = edge_graph(tmp_path, rows, "--column=label:type")
    result = train(graph, *LINK, "--max_steps=1", "--target_edge_type=1", "--edge_types=1")
    assert result["test_examples"] == sum(tested)
    rated = edge_graph(tmp_path, [{**row, "label": row["src"] % 5} for row in rows], "--overwrite")
    assert train(rated, *LINK, "--max_steps=1")["test_examples"] == len(tested)


def telling_graph(folder, edges_of, *options, split_of=lambda i: ""):
    """Node i has the time 10 * i, and a label that only an edge to "0" or "1" can tell."""
    rng = random.Random(0)
    labels = [rng.randrange(2) for _ in range(300)]
    blank = {"label": "", "time": "", "split": ""}
    nodes = [{"id": label, **blank, "x": 2 * label - 1} for label in (0, 1)]
    nodes += [{"id": f"via{i}", **blank, "x": 0} for i in range(300)]
    nodes += [
        {"id": f"n{i}", "label": y, "time": 10 * i, "split": split_of(i), "x": 0}
        for i, y in enumerate(labels)
    ]
    edges = [
        {"src": src, "dst": dst, "time": 10 * i + delay}
        for i, label in enumerate(labels)
        for src, dst, delay in edges_of(f"n{i}", f"via{i}", label)
    ]
    return graph_of(folder, nodes, edges, *options), labels


def told_later(node, via, label):
    return [(node, via, -1), (node, label, 1)]


@pytest.mark.parametrize("options", [BY_TIME, []], ids=["by the option", "by a column"])
def test_nodes_split_by_time_do_not_see_their_future(tmp_path, options):
    graph, _ = telling_graph(
        tmp_path, told_later, *options, split_of=lambda i: "train" if i < 200 else "test"
    )
    assert train(graph, *NODE)["test_accuracy"] < 0.7
    export(graph, tmp_path / "M", tmp_path / "out")
    predictions = read_predictions(tmp_path / "out")
    assert len({tuple(predictions[f"n{i}"].values()) for i in range(300)}) == 1
    assert train(graph, *NODE, "--temporal=false")["test_accuracy"] == 1
    warm = trainer(graph, tmp_path / "warm", "--warm_start", tmp_path / "M", "--num_epochs=1")
    assert json.loads(warm.stdout)["test_accuracy"] < 0.7


@pytest.mark.parametrize("options", [BY_TIME, []], ids=["by time", "interleaved"])
def test_the_api_says_whether_a_split_needs_cutoffs(tmp_path, options):
    graph, _ = telling_graph(tmp_path, told_later, *options, split_of=lambda i: "train" if i % 3 else "test")
    with capi.Graph(data_dir=graph) as opened:
        needs = [capi.call_out("needs_cutoffs", opened.pointer, of, None, b"2", None) for of in (0, 1)]
    assert needs == [bool(options), False]


def test_edges_without_times_may_not_lead_to_later_nodes(tmp_path):
    nodes = [{"id": i, "label": i % 2, "time": i, "x": 1} for i in range(50)]
    graph = graph_of(tmp_path, nodes, [{"src": i, "dst": i // 2} for i in range(50)], *BY_TIME)
    assert train(graph, "--max_steps=1")["steps"] == 1
    graph = graph_of(
        tmp_path / "both", nodes, [{"src": i, "dst": i // 2} for i in range(50)], *BY_TIME, "--undirected"
    )
    assert "--temporal=false" in refusal(graph, status=2)
    assert train(graph, "--max_steps=1", "--temporal=false")["steps"] == 1


def test_nor_may_they_beside_edges_with_times(tmp_path):
    nodes = [{"id": i, "label": i % 2, "time": i, "x": 1} for i in range(50)]
    timed = [{"src": i + 1, "dst": i, "time": i} for i in range(49)]
    untimed = [{"src": i, "dst": i // 2, "time": ""} for i in range(50)]
    assert train(graph_of(tmp_path, nodes, timed + untimed, *BY_TIME), "--max_steps=1")["steps"] == 1
    untimed = [{"src": i, "dst": 49, "time": ""} for i in range(49)]
    graph = graph_of(tmp_path / "later", nodes, timed + untimed, *BY_TIME)
    assert "edges without times lead from train nodes to later ones" in refusal(graph, status=2)


def test_a_few_strays_do_not_undo_a_split_by_time(tmp_path):
    def split_of(i):
        return "train" if (i < 200) != (i in (20, 250, 290)) else "test"

    graph, _ = telling_graph(tmp_path, told_later, split_of=split_of)
    assert train(graph, *NODE)["test_accuracy"] < 0.7


@pytest.mark.parametrize("model", ["--model=transe", "--model=distmult"])
def test_triples_of_a_type_that_was_not_split_may_not_come_from_the_future(tmp_path, model):
    def graph_with_reviews(name, delay):
        rows = [
            {"src": a, "dst": b, "type": kind, "time": time + later}
            for time, (a, b, _) in enumerate(random_pairs())
            for kind, later in (("buys", 0), ("reviews", delay))
        ]
        (tmp_path / name).mkdir()
        return edge_graph(tmp_path / name, rows, "--split_edges=time:.8,.1,.1", "--split_edge_types=buys")

    graph = graph_with_reviews("later", 1)
    assert "--target_edge_type buys" in refusal(graph, model, status=2)
    assert train(graph, model, "--num_epochs=10", "--target_edge_type=buys")["test_mrr"] < 0.1
    assert train(graph_with_reviews("earlier", -5000), model, "--max_steps=1")["steps"] == 1


def test_a_random_split_of_nodes_with_times_sees_every_edge(tmp_path):
    graph, _ = telling_graph(tmp_path, told_later, "--split_nodes=.6,.2,.2")
    assert train(graph, *NODE)["test_accuracy"] == 1


@pytest.mark.parametrize("model", ["scalable_sage", "fastgcn"])
def test_a_model_without_cut_offs_is_refused_a_split_by_time(tmp_path, model):
    graph, _ = telling_graph(tmp_path, told_later, *BY_TIME)
    assert "--temporal=false" in refusal(graph, "--model", model, status=2)
    assert train(graph, "--model", model, "--max_steps=1", "--temporal=false")["steps"] == 1


def test_a_node_sees_its_own_edges_of_its_own_time(tmp_path):
    graph, labels = telling_graph(tmp_path, lambda node, via, label: [(node, label, 0)], *BY_TIME)
    assert train(graph, *NODE, "--temporal")["test_accuracy"] == 1
    export(graph, tmp_path / "M", tmp_path / "out")
    predictions = read_predictions(tmp_path / "out")
    assert [int(predictions[f"n{i}"]["label"]) for i in range(300)] == labels


def told_wrongly_at_once(node, via, label):
    return [(node, label, -1), (node, 1 - label, 0)]


def test_a_model_of_the_first_release_keeps_its_strict_cut_offs(tmp_path):
    """It was trained on this graph, with NODE and --temporal."""
    graph, _ = telling_graph(tmp_path, told_wrongly_at_once, *BY_TIME)
    done = trainer(graph, ROOT / "tests" / "compat" / "strict_cutoffs", "--mode=evaluate")
    assert json.loads(done.stdout)["test_accuracy"] == 1
    assert train(graph, *NODE)["test_accuracy"] < 0.7


def test_a_node_does_not_see_the_edges_of_others_at_its_own_time(tmp_path):
    graph, _ = telling_graph(tmp_path, lambda node, via, label: [(node, via, 0), (via, label, 0)], *BY_TIME)
    assert train(graph, *NODE)["test_accuracy"] < 0.7


def test_cut_offs_that_hide_every_edge_are_an_error(tmp_path):
    graph, _ = telling_graph(tmp_path, lambda node, via, label: [(node, label, 1)], *BY_TIME)
    assert "the cut-offs hide every edge" in refusal(graph, status=1)
    rows = [{"src": a, "dst": b, "time": 7} for a, b, _ in random_pairs(30, 60)]
    at_once = edge_graph(tmp_path, rows, "--overwrite")
    assert "the cut-offs hide every edge" in refusal(at_once, *LINK, "--temporal", status=1)


def purchases(folder, time_of):
    """Each user buys one item again and again. Their features have nothing in common."""
    rng, splits = random.Random(0), ["train"] * 4 + ["valid", "test"]
    nodes = [
        {"id": f"{kind}{i}", "type": kind, "x": " ".join(f"{rng.gauss(0, 1):.2f}" for _ in range(8))}
        for kind in "ui"
        for i in range(300)
    ]
    edges = [
        {"src": f"u{i}", "dst": f"i{i}", "time": time_of(i, turn), "split": split}
        for turn, split in enumerate(splits)
        for i in range(300)
    ]
    return graph_of(folder, nodes, edges, "--reverse")


@pytest.mark.parametrize("options", [["--temporal"], []])
def test_a_pairs_earlier_edges_are_its_past(tmp_path, options):
    graph = purchases(tmp_path, lambda user, turn: turn)
    assert train(graph, *LINK, "--num_epochs=4", *options)["test_auc"] > 0.9


@pytest.mark.parametrize(
    "time_of", [lambda user, turn: turn, lambda user, turn: 10 * user + turn], ids=["all", "each"]
)
def test_edges_split_by_time_are_recognised(tmp_path, time_of):
    graph = purchases(tmp_path, time_of)
    assert "split by time" in trainer(graph, tmp_path / "M", *LINK, "--max_steps=1").stderr
    assert "--temporal=false" in refusal(graph, "--task=unsupervised", status=2)


@pytest.mark.parametrize("model", ["--task=link", "--task=unsupervised", "--model=distmult"])
def test_ranks_are_among_all_and_say_so(tmp_path, model):
    rows = [{"src": a, "dst": b, "split": split} for a, b, split in random_pairs(150)]
    graph = edge_graph(tmp_path, rows)
    result = train(graph, model, "--max_steps=1", "--dim=8")
    assert (result["test_ranked_among"], result["test_candidates"]) == ("all", 150)

    def evaluate(negatives):
        return json.loads(
            trainer(graph, tmp_path / "M", "--mode=evaluate", "--eval_negatives", negatives).stdout
        )

    assert evaluate(0)["valid_mrr"] == result["valid_mrr"]
    sampled = evaluate(20)
    assert (sampled["valid_ranked_among"], sampled["valid_candidates"]) == ("sample", 20)


def test_ranks_are_among_a_sample_where_all_would_take_long(tmp_path):
    """With cut-offs, each of 32 groups of edges would encode all 70,000 nodes."""
    rows = [{"src": i % 9, "dst": 9 + i % 50, "time": i} for i in range(320)]
    graph = graph_of(
        tmp_path, [{"id": i, "x": i % 2} for i in range(70_000)], rows, "--split_edges=time:.8,.1,.1"
    )
    result = train(graph, *LINK, "--max_steps=1")
    assert (result["test_ranked_among"], result["test_candidates"]) == ("sample", 100)


def test_the_summary_counts_nodes_without_neighbors(load):
    tables = {"nodes": table([["id"], *"abcde"]), "edges": "src,dst,split\na,b,\na,c,\nd,e,test\n"}
    load(**tables)
    assert [load.summary[f"nodes_without_neighbors{case}"] for case in ("", "_if_undirected")] == [4, 2]
    assert "4 of the nodes have no neighbours" in (text := load.run(**tables).stdout)
    assert "--undirected would add their reverses and leave 2 without" in text
    assert "2 of the nodes have no neighbours in train\n" in load.run("--undirected", **tables).stdout
    assert "every edge has its reverse" in load.run(edges="src,dst\na,b\nb,a\nc,c\n").stdout
