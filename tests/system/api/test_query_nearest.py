"""graph_query nearest, against NumPy."""

import json
import random
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from communities import graph_of
from exports import export, lines_of, read_embeddings
from harness import ROOT, contents, partition, query, run, trainer
from triples import MODELS, answer_scores

RNG = random.Random(4)
USERS = [f"user {i}" for i in range(150)]
ITEMS = [f"item{i}" for i in range(600)]
TWINS = [f"twin{i}" for i in range(40)]  # items that nothing tells apart
EDGES = [
    {"src": user, "dst": item, "type": RNG.choice(["buys", "views"]), "split": RNG.choice(["train", "test"])}
    for user in USERS
    for item in RNG.sample(ITEMS, 12)
]
NODES = [
    {
        "id": name,
        "type": "user" if name in USERS else "item",
        "label": f"c{i % 6}",
        "split": "train",
        "x": "1 2 3 4" if name in TWINS else " ".join(f"{RNG.gauss(0, 1):.3f}" for _ in range(4)),
    }
    for i, name in enumerate(USERS + ITEMS + TWINS)
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Holds the graph G, a model M and its export."""
    folder = tmp_path_factory.mktemp("shop")
    graph = graph_of(folder, NODES, EDGES)
    run("graph_trainer", "--data_dir", graph, "--model_dir", folder / "M", "--fanouts=2", "--max_steps=1")
    export(graph, folder / "M", folder / "export")
    return folder


def nearest(shop, *args, status=0):
    return query(shop / "G", "nearest", "--export", shop / "export", *args, status=status)


def assert_best(shop, records, among, count, cosine, hidden=frozenset()):
    ids, rows = read_embeddings(shop / "export")
    rows = rows.astype(float) / (np.linalg.norm(rows, axis=1, keepdims=True) if cosine else 1)
    for record in records:
        asked = record["id"]
        scores = dict(zip(ids, rows @ rows[ids.index(asked)], strict=True))
        allowed = {name: scores[name] for name in among if name != asked and (asked, name) not in hidden}
        best = sorted(allowed.values(), reverse=True)[:count]
        assert len(set(record["nearest"])) == len(best)
        np.testing.assert_allclose([allowed[name] for name in record["nearest"]], best, atol=1e-5)
        np.testing.assert_allclose(record["scores"], best, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "count", "cosine"),
    [([], 10, True), (["--similarity=dot", "--count=3"], 3, False), (["--count=100000"], 789, True)],
)
def test_ids_get_their_best_matches_in_order(shop, options, count, cosine):
    asked = ["item7", "user 3", "item7", "twin5"]
    records = nearest(shop, *options, *asked)
    assert [record["id"] for record in records] == asked
    assert_best(shop, records, USERS + ITEMS + TWINS, count, cosine)


@pytest.mark.parametrize(
    ("options", "types", "splits"),
    [
        ([], [], []),
        (["--without_neighbors"], ["buys", "views"], ["train"]),
        (
            ["--without_neighbors", "--edge_types=buys", "--edge_splits=train,test"],
            ["buys"],
            ["train", "test"],
        ),
    ],
)
def test_each_user_gets_items(shop, options, types, splits):
    records = nearest(shop, "--for_each=user", "--node_types=item", "--count=50", *options)
    assert sorted(record["id"] for record in records) == sorted(USERS)
    hidden = {(e["src"], e["dst"]) for e in EDGES if e["type"] in types and e["split"] in splits}
    assert_best(shop, records, ITEMS + TWINS, 50, True, hidden)


def test_ties_fall_the_same_way_for_any_format_order_and_company(shop, tmp_path):
    alone = nearest(shop, "twin5")
    assert set(alone[0]["nearest"]) < set(TWINS) and len(set(alone[0]["scores"])) == 1
    assert alone[0] in nearest(shop, "--for_each=item")
    (tmp_path / "ids").write_text("\n".join(reversed(TWINS)))
    for file_format in ("tsv", "word2vec", "parquet"):
        out = tmp_path / file_format
        export(shop / "G", shop / "M", out, "--format", file_format, "--id_file", tmp_path / "ids")
        assert query(shop / "G", "nearest", "--export", out, "twin5")[0]["nearest"] == alone[0]["nearest"]


def test_parts_in_text_and_a_remote_graph_give_the_same(shop, tmp_path, start, start_server):
    graph = [
        "--servers",
        ",".join(server.address for server in [start_server(shop / "G", i, 2) for i in (0, 1)]),
    ]
    job = [
        "--model_dir",
        shop / "M",
        "--mode=export",
        "--format=word2vec",
        "--output",
        tmp_path,
        "--worker_num=2",
    ]
    for process in [start("graph_trainer", *graph, *job, "--task_index", i) for i in (0, 1)]:
        process.wait()
    records = query(graph, "nearest", "--export", tmp_path, "--for_each=user", "--without_neighbors")
    hidden = {(edge["src"], edge["dst"]) for edge in EDGES if edge["split"] == "train"}
    assert len(records) == len(USERS)
    assert_best(shop, records, USERS + ITEMS + TWINS, 10, True, hidden)


@pytest.mark.parametrize(
    "asked", [["--for_each=user", "--count=999", "--without_neighbors"], ["item7", "user 3", "item7"]]
)
def test_parquet_holds_the_records_that_would_be_printed(shop, tmp_path, asked):
    out, printed = tmp_path / "near.parquet", nearest(shop, *asked)
    assert nearest(shop, "--output", out, *asked) == [{"output": str(out), "rows": len(printed)}]
    schema = pa.schema(
        {"id": pa.string(), "nearest": pa.list_(pa.string()), "scores": pa.list_(pa.float32())}
    )
    assert pq.read_table(out).equals(pa.Table.from_pylist(printed, schema))


def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(shop, tmp_path):
    export(shop / "G", shop / "M", tmp_path / "items", "--export_types=item", "--format=parquet")
    out = tmp_path / "near.parquet"
    call = ["graph_query", "--data_dir", shop / "G", "nearest", "--export", tmp_path / "items", "item1"]
    out.write_text("earlier")
    for options, status, words in [
        (["--output", out], 2, "add --overwrite"),
        (["--output", tmp_path / "near.csv"], 2, "end its name in .parquet"),
        (["--overwrite"], 2, "needs --output"),
        (["--output", out, "--overwrite", "nobody"], 1, 'no node "nobody"'),
        (["--output", out, "--overwrite", "user 1"], 1, 'no row for the node "user 1"'),
    ]:
        assert words in run(*call, *options, status=status).stderr
    assert out.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2
    run(*call, "--output", out, "--overwrite")
    assert pq.read_table(out)["id"].to_pylist() == ["item1"]
    part = tmp_path / "items/embedding/part-0000.parquet"
    part.write_bytes(part.read_bytes()[:-1])
    assert "it is damaged" in run(*call, status=1).stderr


def test_a_small_export_gets_no_index(shop):
    before = contents(shop / "export")
    assert nearest(shop, "item1") == nearest(shop, "--exact", "item1")
    assert contents(shop / "export") == before


def test_unknown_and_unexported_ids_are_told_apart(shop, tmp_path):
    export(shop / "G", shop / "M", tmp_path, "--export_types=item")
    records = query(shop / "G", "nearest", "--export", tmp_path, "nobody", "user 1", "item1", status=1)
    assert [record.get("error") for record in records] == ["unknown id", "not exported", None]
    assert_best(shop, records[2:], ITEMS + TWINS, 10, True)
    assert query(shop / "G", "nearest", "--export", tmp_path, "user 1", status=1) == records[1:2]
    assert query(shop / "G", "nearest", "--export", tmp_path, "--for_each=user", status=1) == []


def test_an_export_serves_another_build(shop, tmp_path):
    graph = graph_of(tmp_path, NODES[:-40], EDGES)
    process = run("graph_query", "--data_dir", graph, "nearest", "--export", shop / "export", "item1")
    assert "lacks 40 of its ids" in process.stderr
    assert process.stdout.split()[:4] == ["id", "nearest", "scores", "item1"]
    assert_best(shop, query(graph, "nearest", "--export", shop / "export", "item1"), USERS + ITEMS, 10, True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("export.json", None, "not a whole one"),
        ("id.txt", None, "id.txt"),
        ("id.txt", lambda data: b"\n".join(sorted(data.splitlines())) + b"\n", "from another export"),
        ("embedding.npy", lambda data: data[:-4], "damaged"),
        ("export.json", lambda data: data.replace(b'"dim":6', b'"dim":7'), "not as export.json describes"),
    ],
)
def test_a_partial_or_mixed_export_is_refused(shop, tmp_path, name, change, message):
    path = shutil.copytree(shop / "export", tmp_path / "copy") / name
    if change:
        path.write_bytes(change(path.read_bytes()))
    else:
        path.unlink()
    process = run(
        "graph_query", "--data_dir", shop / "G", "nearest", "--export", path.parent, "item1", status=1
    )
    assert message in process.stderr and not process.stdout


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["--for_each=user", "item1"],
        ["--edge_types=buys", "item1"],
        ["--count=0", "item1"],
        ["--exact", "--index_dir=x", "item1"],
        ["--index_dir=s3://bucket/x", "item1"],
    ],
)
def test_wrong_calls_are_refused(shop, args):
    assert nearest(shop, *args, status=2) == []


@pytest.fixture(scope="module")
def knowledge(tmp_path_factory):
    """Under each of two relations, the entities of one group of five lead to those of another."""
    triples = [
        {"src": f"e{head}", "type": relation, "dst": f"e{(head // 5 + step) * 5 + i}"}
        for relation, step in [("next", 1), ("far, far", 7)]
        for head in range(100 - 5 * step)
        for i in range(5)
    ]
    nodes = [{"id": f"e{i}"} for i in range(100)]
    return graph_of(tmp_path_factory.mktemp("knowledge"), nodes, triples), triples


def train_triples(graph, model_dir, *options):
    quick = ["--dim=16", "--negatives=32", "--batch_size=100", "--num_epochs=15", "--threads=1"]
    trainer(graph, model_dir, *quick, *options)
    trainer(graph, model_dir, "--mode=export", "--format=word2vec")
    return ["nearest", "--export", model_dir / "export"]


@pytest.mark.parametrize(("model", "reciprocal"), [*((model, False) for model in MODELS), ("transh", True)])
def test_a_knowledge_graph_is_ranked_by_the_models_own_score(knowledge, tmp_path, model, reciprocal):
    graph, triples = knowledge
    call = train_triples(graph, tmp_path, "--model", model, f"--reciprocal={str(reciprocal).lower()}")
    ids, rows = read_embeddings(tmp_path / "export")
    lines = (line.split("\t") for line in lines_of(tmp_path / "export" / "relation.tsv"))
    relation = {name: np.array(values, float) for name, *values in lines}["far, far"]
    scores, of_heads = (
        answer_scores(model, rows[:, None], relation, rows, heads, reciprocal) for heads in (False, True)
    )
    known = {(t["src"], t["dst"]) for t in triples if t["type"] == "far, far"}
    for options, table, hidden in [
        ([], scores, set()),
        (["--heads"], of_heads, set()),
        (["--without_neighbors"], scores, known),
    ]:
        for record in query(graph, *call, "--relation=far, far", *options, *ids):
            asked = record["id"]
            own = dict(zip(ids, table[ids.index(asked)], strict=True))
            allowed = {name: own[name] for name in ids if name != asked and (asked, name) not in hidden}
            best = sorted(allowed.values(), reverse=True)[:10]
            np.testing.assert_allclose([allowed[name] for name in record["nearest"]], best, atol=1e-3)
            np.testing.assert_allclose(record["scores"], best, atol=1e-3)
    for options, words in [
        ([], "choose one with --relation (it has: "),
        (["--relation=near"], 'has not learned "near"'),
        (["--relation=next", "--similarity=dot"], "takes no --relation"),
        (["--relation=next", "--heads", "--without_neighbors"], "import with --reverse"),
    ]:
        assert words in run("graph_query", "--data_dir", graph, *call, *options, "e1", status=2).stderr
    assert_best(tmp_path, query(graph, *call, "--similarity=cosine", "e1"), ids, 10, True)


@pytest.mark.plain
def test_transh_has_an_index_for_each_plane(tmp_path):
    edges = [{"src": f"e{i}", "type": "ab"[i % 4 // 2], "dst": f"e{i + 1}"} for i in range(0, 50_002, 2)]
    graph_of(tmp_path, [{"id": f"e{i}"} for i in range(50_002)], edges)
    trainer(tmp_path / "G", tmp_path / "M", "--model=transh", "--dim=4", "--negatives=4", "--num_epochs=1")
    export(tmp_path / "G", tmp_path / "M", tmp_path / "export")
    for question in ["--relation=a"], ["--relation=a", "--heads"], ["--relation=b"]:
        asked = [*question, *(f"e{i}" for i in range(20))]
        (found, log), (exact, _) = ask(tmp_path, *asked), ask(tmp_path, "--exact", *asked)
        assert "making an index" in log
        assert_close(found, exact)


def test_the_only_relation_is_used_unasked(knowledge, tmp_path):
    graph, triples = knowledge
    call = train_triples(graph, tmp_path, "--model=transe", "--target_edge_type=next")

    def recall(*options):
        records = query(graph, *call, "--count=5", *options, *(f"e{i}" for i in range(95)))
        found = {(record["id"], name) for record in records for name in record["nearest"]}
        return np.mean([(t["src"], t["dst"]) in found for t in triples if t["type"] == "next"])

    assert recall() > 3 * recall("--similarity=cosine") and recall() == recall("--relation=next")


def test_other_models_have_no_relation(shop):
    assert nearest(shop, "--relation=buys", "item1", status=2) == []


@pytest.mark.parametrize("model", ["--fanouts=2", "--model=line"])
def test_an_export_that_is_older_than_its_model_is_refused(shop, tmp_path, model):
    graph, folder, options = shop / "G", tmp_path / "M", [model, "--max_steps=2"]
    trainer(graph, folder, *options)
    for output in (folder / "export", tmp_path / "elsewhere"):
        export(graph, folder, output)
    copy = shutil.copytree(folder, tmp_path / "copy")
    before = query(graph, "nearest", "--export", tmp_path / "elsewhere", "item1")
    log = trainer(graph, folder, *options, "--overwrite", "--learning_rate=0.07").stderr
    for output in (folder / "export", tmp_path / "elsewhere"):
        refused = run("graph_query", "--data_dir", graph, "nearest", "--export", output, "item1", status=1)
        assert "older than the model" in refused.stderr and "--allow_stale" in refused.stderr
        assert query(graph, "nearest", "--export", output, "--allow_stale", "item1") == before
    assert "export is of an earlier model" in log
    assert query(graph, "nearest", "--export", copy / "export", "item1") == before
    export(graph, folder, folder / "export", "--overwrite")
    assert query(graph, "nearest", "--export", folder / "export", "item1") != before
    shutil.rmtree(folder)
    assert query(graph, "nearest", "--export", tmp_path / "elsewhere", "item1") == before


def test_an_export_without_a_fingerprint_is_judged_by_its_epoch(tmp_path):
    sample = ROOT / "tests/compat/1"
    folder = shutil.copytree(sample / "models/skip_gram", tmp_path / "M")
    trainer(sample / "graph", folder, "--conf", sample.parent / "skip_gram.conf", "--num_epochs=3")
    assert query(sample / "graph", "nearest", "--export", folder / "export", "4", status=1) == []


BUYERS = [f"u{i}" for i in range(300)]
FOR_BUYERS = ["--similarity=dot", "--node_types=item", "--without_neighbors", *BUYERS]


@pytest.fixture(scope="module")
def mall(tmp_path_factory):
    """Like `shop`, with enough items for an index, which is made. Buyers have bought their best items."""
    folder, rng, items = tmp_path_factory.mktemp("mall"), np.random.default_rng(1), 50_000
    names = [f"{name},user" for name in BUYERS] + [f"i{i},item" for i in range(items)]
    values = rng.normal(size=(len(names), 3)) * rng.lognormal(0, 0.5, size=(len(names), 1))
    rows = (
        f"{name},{x:.4f} {y:.4f} {z:.4f},{int(x > y)},train\n"
        for name, (x, y, z) in zip(names, values.tolist(), strict=True)
    )
    (folder / "n.csv").write_text("id,type,x,label,split\n" + "".join(rows))
    (folder / "e.csv").write_text("src,dst\n" + "".join(f"{name},i{i}\n" for i, name in enumerate(BUYERS)))
    graph = partition(folder / "G", "--nodes", folder / "n.csv", "--edges", folder / "e.csv")
    trainer(graph, folder / "M", "--fanouts=1,1", "--dim=8", "--max_steps=1")
    export(graph, folder / "M", folder / "export")
    best = nearest(folder, "--exact", "--count=40", *FOR_BUYERS)
    bought = (f"{record['id']},{name}\n" for record in best for name in record["nearest"])
    (folder / "e.csv").write_text("src,dst\n" + "".join(bought))
    run("graph_update", "--data_dir", graph, "--edges", folder / "e.csv")
    assert not (folder / "export/nearest_index").exists()
    assert "making an index" in ask(folder, *FOR_BUYERS)[1]
    return folder


def ask(folder, *args, status=0, graph="G"):
    """The records, and the log."""
    call = ["--data_dir", folder / graph, "--json", "nearest", "--export", folder / "export"]
    done = run("graph_query", *call, *args, status=status)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def assert_close(records, exact):
    """At least 95% of the matches are the exact ones, with their scores, and none is better than those."""
    hits = 0
    for record, best in zip(records, exact, strict=True):
        scores = dict(zip(best["nearest"], best["scores"], strict=True))
        assert record["id"] == best["id"] and len(set(record["nearest"])) == len(scores)
        for name, score in zip(record["nearest"], record["scores"], strict=True):
            assert score == scores[name] if name in scores else score <= best["scores"][-1]
            hits += score >= best["scores"][-1]
    assert hits >= 0.95 * sum(len(best["nearest"]) for best in exact)


@pytest.fixture
def copy(mall, tmp_path):
    return shutil.copytree(mall, tmp_path / "copy")


@pytest.mark.plain
def test_a_large_export_is_searched_through_its_index(mall, copy):
    ((effort, _),) = (np.fromfile(path, "u8")[:2] for path in mall.glob("export/nearest_index/*.effort"))
    assert effort > 0, "a scan was chosen"
    exact = nearest(mall, "--exact", *FOR_BUYERS)
    path = copy / "export/embedding.npy"
    path.write_bytes(bytes(path.stat().st_size))
    records, log = ask(copy, *FOR_BUYERS)
    assert_close(records, exact)
    assert not log and nearest(copy, *FOR_BUYERS[:4]) == records[:1]
    for asked in (["--count=200", *FOR_BUYERS[:20]], [*FOR_BUYERS[:2], *(f"i{i}" for i in range(200))]):
        assert_close(nearest(copy, *asked), nearest(mall, "--exact", *asked))
    assert "it is damaged" in ask(copy, "--exact", *FOR_BUYERS, status=1)[1]
    path.write_bytes(b"")
    assert "it is damaged" in ask(copy, *FOR_BUYERS, status=1)[1]


@pytest.mark.plain
def test_an_index_outlasts_updates_and_compaction(copy):
    gone = {name for record in nearest(copy, *FOR_BUYERS) for name in record["nearest"]}
    gone |= {f"i{i}" for i in range(0, 50_000, 2)}
    (copy / "gone.csv").write_text("id\n" + "\n".join(gone))
    run("graph_update", "--data_dir", copy / "G", "--remove_nodes", copy / "gone.csv")
    run("graph_partition", "--compact", copy / "G", "--output", copy / "G2")
    for graph in ("G", "G2"):
        records, log = ask(copy, *FOR_BUYERS, graph=graph)
        assert_close(records, ask(copy, "--exact", *FOR_BUYERS, graph=graph)[0])
        assert "lacks some of its ids" in log and "making" not in log
        assert not gone & {name for record in records for name in record["nearest"]}


@pytest.mark.plain
def test_an_index_that_is_damaged_or_of_another_export_is_replaced(copy):
    asked = ["--node_types=user", "u1", "i1"]
    exact, known = nearest(copy, "--exact", *asked), set(copy.glob("export/nearest_index/*"))
    assert nearest(copy, *asked) == exact
    (path,) = set(copy.glob("export/nearest_index/*")) - known
    whole = path.read_bytes()
    for damaged in (whole[:-8], b"x" + whole[1:], whole[:9000] + b"fault" + whole[9005:]):
        path.write_bytes(damaged)
        (records, log), (again, next_log) = ask(copy, *asked), ask(copy, *asked)
        assert records == again == exact and "is damaged" in log and "is damaged" not in next_log
        assert (log + next_log).count("making an index") == 1
    trainer(copy / "G", copy / "M", "--fanouts=1,1", "--dim=8", "--max_steps=2", "--overwrite")
    export(copy / "G", copy / "M", copy / "export", "--overwrite", "--format=parquet")
    assert not path.parent.exists()
    path.parent.mkdir()
    path.write_bytes(whole)
    records, log = ask(copy, *asked)
    assert records == nearest(copy, "--exact", *asked) != exact and "of another export" in log


def test_an_export_that_cannot_keep_an_index_is_read_whole_or_has_it_elsewhere(tmp_path):
    """With few candidates the index has no links, and its answers are exact."""
    edges = "".join(f"u{i},{i % 50}\n" for i in range(50_000))
    (tmp_path / "e.csv").write_text("src,dst\n" + edges)
    graph = partition(tmp_path / "G", f"--edges=user:buys:item={tmp_path}/e.csv")
    trainer(graph, tmp_path / "M", "--model=transe", "--dim=4", "--max_steps=1")
    export(graph, tmp_path / "M", tmp_path / "export", "--format=tsv")
    (tmp_path / "export/nearest_index").write_text("in the way")
    asked = ["--node_types=item", "--without_neighbors", "user:u7", "item:3", "user:u7"]
    exact, log = ask(tmp_path, *asked)
    assert "for want of an index" in log and "item:7" not in exact[0]["nearest"]
    for is_first in (True, False):
        records, log = ask(tmp_path, "--index_dir", tmp_path / "indexes", *asked)
        assert records == exact and ("making an index" in log) == is_first


@pytest.mark.plain
def test_for_each_uses_the_index_only_for_many_queries(copy):
    options, indexes = ["--similarity=dot", "--node_types=item", "--count=3"], copy / "export/nearest_index"
    nearest(copy, *options, "--for_each=user")
    assert len(list(indexes.glob("*.effort"))) == 1
    records = nearest(copy, *options, "--for_each=item")
    assert len(list(indexes.glob("*.effort"))) == 2 and len(records) == 50_000
    assert_close(
        records[::100], nearest(copy, "--exact", *options, *(record["id"] for record in records[::100]))
    )


@pytest.mark.slow
def test_an_export_larger_than_its_memory_is_searched_through_a_file(tmp_path):
    nodes, rng = 1_100_000, np.random.default_rng(5)
    np.save(tmp_path / "edge_index.npy", rng.integers(nodes, size=(2, nodes)))
    np.save(tmp_path / "x.npy", rng.normal(size=(nodes, 8)).astype("f4"))
    np.save(tmp_path / "y.npy", np.arange(nodes) % 2)
    np.save(tmp_path / "train_idx.npy", np.arange(100))
    graph, model, out = tmp_path / "G", tmp_path / "M", tmp_path / "export"
    run("graph_partition", "--numpy", tmp_path, "--output", graph)
    run("graph_trainer", "--data_dir", graph, "--model_dir", model, "--dim=256", "--max_steps=1")
    export(graph, model, out)
    ids, rows = read_embeddings(out)
    assert rows.nbytes > 1 << 30
    asked = ["--exact", "--similarity=dot", ids[0], ids[-1]]
    for row, record in zip((0, -1), nearest(tmp_path, *asked), strict=True):
        scores = rows @ rows[row]
        scores[row] = -np.inf
        assert record["nearest"] == [ids[i] for i in np.argsort(-scores)[:10]]
    call = ["graph_query", "--data_dir", graph, "nearest", "--export", out, *asked]
    assert "absent" in run(*call, env={"TMPDIR": tmp_path / "absent"}, status=1).stderr
    shutil.rmtree(out)
