"""graph_trainer --mode export on small generated graphs, against NumPy and against scoring."""

import itertools
import json
import math
import random
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bucket import Bucket
from communities import CLASSES, community_graph, community_nodes, graph_of
from exports import export, lines_of, manifest_of, name_of, read_embeddings, read_model, read_predictions
from harness import contents, dead_address, fingerprint, query, run, trainer

QUICK = ["--dim=8", "--num_epochs=3", "--batch_size=64", "--learning_rate=0.03", "--threads=1"]
ODD_IDS = ["a b", "tab\there", "two\nlines", "return\r", '"quoted"', 'in"side', "back\\n", "naïve", "007"]
NODES = [{**row, "type": "odd" if i % 2 else "even"} for i, row in enumerate(community_nodes())]
for row, odd_id in zip(NODES, ODD_IDS, strict=False):
    row["id"] = odd_id
IDS = [row["id"] for row in NODES]


def sparse_edges():
    """Few enough that some hops reach little of the graph. The last node is a hub, and node 20 has none."""
    rng = random.Random(2)
    pairs = [(i, (i + 3 * rng.randrange(1, 99)) % 300) for i in range(299) if i != 20 for _ in range(2)]
    pairs += [(299, j) for j in range(299)] * 14
    return [(a, b, "near" if n % 3 else "far") for n, (a, b) in enumerate(pairs)]


EDGES = sparse_edges()


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, *options).stdout)


def by_id(folder, ids=IDS):
    exported, rows = read_embeddings(folder)
    assert sorted(exported) == sorted(ids)
    return rows[[exported.index(name) for name in ids]]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def graphsage(model_dir, types_by_layer):
    """Every layer's output, over all edges of that layer's types."""
    weights, h = read_model(model_dir)[1], [np.array([row["x"].split() for row in NODES], float)]
    for layer, types in enumerate(types_by_layer):
        counts = np.zeros((300, 300))
        np.add.at(counts, tuple(np.array([edge[:2] for edge in EDGES if edge[2] in types]).T), 1)
        mean = counts @ h[-1] / np.maximum(counts.sum(1, keepdims=True), 1)
        out = h[-1] @ weights["self", layer] + mean @ weights["neighbors", layer] + weights["bias", layer]
        h.append(out if layer == len(types_by_layer) - 1 else np.maximum(out, 0))
    return h[1:]


def assert_computes(folder, hidden, logits):
    assert_close(by_id(folder), hidden)
    predictions = read_predictions(folder)
    chances = np.array([[predictions[name][f"p_{c}"] for c in sorted(CLASSES)] for name in IDS], float)
    assert_close(chances, np.exp(logits) / np.exp(logits).sum(1, keepdims=True))
    assert [predictions[name]["label"] for name in IDS] == [sorted(CLASSES)[c] for c in logits.argmax(1)]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    edges = [{"src": IDS[a], "dst": IDS[b], "type": kind} for a, b, kind in EDGES]
    return graph_of(tmp_path_factory.mktemp("sparse"), NODES, edges)


@pytest.fixture(scope="module")
def model(graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train(graph, folder, "--fanouts=2,2,2")
    return folder


@pytest.fixture(scope="module")
def whole(graph, model):
    process = trainer(graph, model, "--mode=export")
    assert json.loads(process.stdout) == manifest_of(model / "export")
    return model / "export"


@pytest.fixture
def worker(start, graph, model, tmp_path):
    """worker(index, count, *options) starts one that exports to tmp_path/out."""

    def start_worker(index, count, *options):
        job = ["--worker_num", count, "--task_index", index, "--threads=1", "--output", tmp_path / "out"]
        return start(
            "graph_trainer", "--data_dir", graph, "--model_dir", model, "--mode=export", *job, *options
        )

    return start_worker


def test_an_export_is_the_forward_pass_over_all_neighbours(graph, model, whole):
    assert sorted(contents(whole)) == ["embedding.npy", "export.json", "id.txt", "predictions.tsv"]
    assert_computes(whole, *graphsage(model, [["near", "far"]] * 3)[-2:])
    facts = manifest_of(whole)
    assert (facts["model"], facts["task"], facts["similarity"]) == ("graphsage", "node", "cosine")
    assert facts["graph_fingerprint"] == fingerprint(graph)


@pytest.mark.parametrize(
    ("options", "types_by_layer"),
    [
        (["--fanouts=3", "--replace"], [["near", "far"]]),
        (["--fanouts=near:2,far:1+near:0"], [["far"], ["near"]]),
        (["--fanouts=2,2", "--edge_types=near", "--eval_edge_types=far"], [["far"]] * 2),
    ],
    ids=["one layer", "types by hop", "types for scoring"],
)
def test_each_layer_follows_its_own_edge_types(graph, tmp_path, options, types_by_layer):
    train(graph, tmp_path / "M", *options)
    export(graph, tmp_path / "M", tmp_path / "out")
    assert_close(by_id(tmp_path / "out"), graphsage(tmp_path / "M", types_by_layer)[0])


def test_a_hub_may_exceed_a_batch(graph, tmp_path):
    # At this width a batch takes 4,096 nodes and edges, which the hub alone has more than.
    train(graph, tmp_path / "M", "--fanouts=1,1", "--dim=4096", "--max_steps=1", "--learning_rate=1e-4")
    export(graph, tmp_path / "M", tmp_path / "out")
    assert_computes(tmp_path / "out", *graphsage(tmp_path / "M", [["near", "far"]] * 2))


@pytest.mark.parametrize("name", ["gcn", "scalable_sage", "gat", "gin", "appnp", "fastgcn", "rgcn"])
def test_predictions_earn_the_score_and_the_loss_of_the_result(graph, tmp_path, name):
    result = train(graph, tmp_path / "M", "--model", name, "--fanouts=8,8", "--eval_fanouts=all,all")
    export(graph, tmp_path / "M", tmp_path / "out")
    assert_scored_as(result, read_predictions(tmp_path / "out"), NODES)


def assert_scored_as(result, predictions, nodes):
    tests = [(predictions[row["id"]], row["label"]) for row in nodes if row["split"] == "test"]
    assert np.mean([row["label"] == label for row, label in tests]) == pytest.approx(result["test_accuracy"])
    loss = -np.mean([np.log(float(row[f"p_{label}"])) for row, label in tests])
    assert loss == pytest.approx(result["test_loss"], rel=1e-3)


def test_a_temporal_model_sees_each_node_as_of_its_time(tmp_path):
    rng = random.Random(3)
    nodes = [{**row, "time": rng.randrange(100)} for row in NODES]
    edges = [{"src": IDS[a], "dst": IDS[b], "time": rng.randrange(100)} for a, b, _ in EDGES]
    graph = graph_of(tmp_path, nodes, edges, "--undirected")
    result = train(graph, tmp_path / "M", "--temporal", "--fanouts=all,all")
    export(graph, tmp_path / "M", tmp_path / "out")
    assert_scored_as(result, read_predictions(tmp_path / "out"), nodes)
    export(graph, tmp_path / "M", tmp_path / "drawn", "--eval_fanouts=9999,9999")
    assert_close(by_id(tmp_path / "drawn"), by_id(tmp_path / "out"))


def test_a_temporal_export_reads_a_bounded_share_of_a_hub(tmp_path):
    """Only the hub's neighbours have a value, and each its own, so a sum of them tells which were read."""
    nodes = [{"id": i, "x": i / 40, "time": 9, "label": i % 2, "split": "train"} for i in range(41)]
    edges = [{"src": 0, "dst": i, "time": 1} for i in range(1, 41)]
    graph = graph_of(tmp_path, nodes, edges)
    found = {}
    for fanout in (4, 5):
        train(graph, tmp_path / f"M{fanout}", "--temporal", f"--fanouts={fanout}", "--max_steps=1")
        for name, options in ("usual", []), ("all", ["--eval_fanouts=all"]):
            export(graph, tmp_path / f"M{fanout}", tmp_path / f"{name}{fanout}", *options)
            found[name, fanout] = read_predictions(tmp_path / f"{name}{fanout}")["0"]
    assert found["usual", 5] == found["all", 5] and found["usual", 4] != found["all", 4]


def test_several_labels_are_listed_under_their_names(tmp_path):
    nodes = [{**row, "label": f"{row['label']} kind{i % 3 // 2}"} for i, row in enumerate(community_nodes())]
    graph = community_graph(tmp_path, nodes, "--label_kind=set")
    result = train(graph, tmp_path / "M", "--fanouts=all", "--num_epochs=8")
    export(graph, tmp_path / "M", tmp_path / "out")
    predictions, right, named = read_predictions(tmp_path / "out"), 0, 0
    for row in (row for row in nodes if row["split"] == "test"):
        columns = predictions[row["id"]]
        labels = set(columns.pop("labels").split(",")) - {""}
        assert labels == {name[2:] for name, chance in columns.items() if float(chance) > 0.5}
        right, named = right + len(labels & set(row["label"].split())), named + len(labels) + 2
    assert 2 * right / named == pytest.approx(result["test_micro_f1"]) and right > 0
    export(graph, tmp_path / "M", tmp_path / "parquet", "--format=parquet")
    assert_same_table(tmp_path / "parquet", tmp_path / "out", labels=pa.list_(pa.string()))


def test_values_are_in_the_units_of_the_labels(tmp_path):
    nodes = [{**row, "label": 1000.5 + 100 * (i % 3)} for i, row in enumerate(community_nodes())]
    graph = community_graph(tmp_path, nodes, "--label_kind=value")
    result = train(graph, tmp_path / "M", "--fanouts=all")
    export(graph, tmp_path / "M", tmp_path / "out")
    predictions = read_predictions(tmp_path / "out")
    errors = [
        float(predictions[row["id"]]["value"]) - row["label"] for row in nodes if row["split"] == "test"
    ]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(result["test_rmse"], rel=1e-4)
    export(graph, tmp_path / "M", tmp_path / "parquet", "--format=parquet")
    assert_same_table(tmp_path / "parquet", tmp_path / "out")


def test_a_link_model_exports_its_outputs_for_dot_products(graph, tmp_path):
    train(graph, tmp_path / "M", "--task=link", "--fanouts=2,2", "--max_steps=2")
    export(graph, tmp_path / "M", tmp_path / "out")
    assert_close(by_id(tmp_path / "out"), graphsage(tmp_path / "M", [["near", "far"]] * 2)[-1])
    assert manifest_of(tmp_path / "out")["similarity"] == "dot"
    assert "predictions.tsv" not in contents(tmp_path / "out")


def test_a_temporal_link_model_exports_as_of_now(tmp_path):
    edges = [{"src": IDS[a], "dst": IDS[b], "type": kind, "time": n} for n, (a, b, kind) in enumerate(EDGES)]
    graph = graph_of(tmp_path, NODES, edges)
    train(graph, tmp_path / "M", "--task=link", "--temporal", "--fanouts=2,2", "--max_steps=2")
    export(graph, tmp_path / "M", tmp_path / "out")
    assert_close(by_id(tmp_path / "out"), graphsage(tmp_path / "M", [["near", "far"]] * 2)[-1])


def test_shallow_models_export_their_rows(graph, tmp_path):
    train(graph, tmp_path / "line", "--model=line", "--max_steps=2")
    export(graph, tmp_path / "line", tmp_path / "orders")
    assert_close(np.linalg.norm(by_id(tmp_path / "orders").reshape(600, -1), axis=1), 1)
    assert manifest_of(tmp_path / "orders")["similarity"] == "cosine"
    train(graph, tmp_path / "distmult", "--model=distmult", "--max_steps=2")
    export(graph, tmp_path / "distmult", tmp_path / "triples")
    relations = [line.split("\t") for line in lines_of(tmp_path / "triples" / "relation.tsv")]
    assert sorted((name, len(values)) for name, *values in relations) == [("far", 8), ("near", 8)]
    assert by_id(tmp_path / "triples").shape == (300, 8)
    export(graph, tmp_path / "distmult", tmp_path / "parquet", "--format=parquet")
    expected = [{"type": name, "embedding": list(map(np.float32, values))} for name, *values in relations]
    assert pq.read_table(tmp_path / "parquet/relation").to_pylist() == expected
    asked = ["--relation=far", "n20"]
    answers = [query(graph, "nearest", "--export", tmp_path / out, *asked) for out in ("triples", "parquet")]
    assert answers[0] == answers[1]


@pytest.mark.parametrize("text_format", ["tsv", "word2vec"])
def test_text_formats_hold_the_same_floats_and_ids(graph, model, whole, tmp_path, text_format):
    export(graph, model, tmp_path, "--format", text_format)
    np.testing.assert_array_equal(by_id(tmp_path), by_id(whole))
    assert "id.txt" not in contents(tmp_path)


def assert_same_table(parquet, text, **types):
    """The predictions of two exports. Columns that are not named hold float32."""
    table, expected = pq.read_table(parquet / "predictions"), read_predictions(text)
    names = ["id", *next(iter(expected.values()))]
    types["id"] = pa.string()
    assert table.schema == pa.schema([(name, types.get(name, pa.float32())) for name in names])
    assert table["id"].to_pylist() == list(expected)
    parse = {"label": name_of, "labels": lambda cell: [name_of(name) for name in cell.split(",") if name]}
    for name in names[1:]:
        assert table[name].to_pylist() == [
            parse.get(name, np.float32)(row[name]) for row in expected.values()
        ]


def parquet_rows(folder):
    table = pq.read_table(folder, page_checksum_verification=True)
    return table[0].to_pylist(), np.array(table["embedding"].to_pylist(), np.float32)


def test_parquet_holds_the_same_floats_ids_and_predictions(graph, model, whole, tmp_path):
    export(graph, model, tmp_path, "--format=parquet")
    ids, rows = read_embeddings(whole)
    schema = pa.schema([("id", pa.string()), ("embedding", pa.list_(pa.float32(), 8))])
    assert pq.read_table(tmp_path / "embedding").schema == schema
    np.testing.assert_equal(parquet_rows(tmp_path / "embedding"), (ids, rows))
    assert_same_table(tmp_path, whole, label=pa.string())
    frame = pd.read_parquet(tmp_path / "embedding")
    np.testing.assert_equal((list(frame["id"]), np.stack(frame["embedding"])), (ids, rows))
    np.testing.assert_array_equal(pl.read_parquet(tmp_path / "embedding")["embedding"].to_numpy(), rows)


@pytest.mark.parametrize(("workers", "chosen"), [(2, IDS), (3, ["n20", "n21"])], ids=["all", "an empty part"])
def test_the_parts_of_several_workers_are_one_parquet_table(
    graph, model, worker, whole, tmp_path, workers, chosen
):
    out = tmp_path / "out"
    export(graph, model, out, "--format=parquet")
    (tmp_path / "ids").write_text("".join(json.dumps(name) + "\n" for name in chosen))
    options = ["--format=parquet", "--overwrite", "--id_file", tmp_path / "ids"]
    for process in [worker(i, workers, *options) for i in range(workers)]:
        process.wait()
    parts = [f"{table}/part-000{i}.parquet" for table in ("embedding", "predictions") for i in range(workers)]
    assert set(contents(out)) == {"export.json", "embedding", "predictions", *parts}
    ids, rows = parquet_rows(out / "embedding")
    assert ids == chosen == pl.read_parquet(out / "predictions")["id"].to_list()
    assert_close(rows, by_id(whole)[[IDS.index(name) for name in chosen]])
    [found] = query(graph, "nearest", "--export", out, "--count=999", "n20")
    assert set(found["nearest"]) == set(chosen) - {"n20"}


def test_parquet_tables_come_and_go_whole(graph, model, whole, tmp_path):
    out = tmp_path / "out"
    huge = community_graph(tmp_path, [{**row, "x": "3e38 -3e38 3e38"} for row in NODES])
    assert "is not finite" in export(huge, model, out, "--format=parquet", status=1).stderr
    assert not contents(out)
    export(graph, model, out, "--format=parquet")
    before = contents(out)
    export(huge, model, out, "--format=parquet", "--overwrite", status=1)
    assert contents(out) == before
    (out / "export.json").unlink()  # as after a kill, here of a larger job
    (out / "embedding/part-0007.parquet").write_text("stale")
    assert "already holds embedding/part-0000.parquet" in export(graph, model, out, status=2).stderr
    export(graph, model, out, "--format=parquet", "--overwrite")
    assert contents(out) == before
    (out / "embedding/notes.txt").write_text("mine")
    export(graph, model, out, "--overwrite")
    assert set(contents(out)) == {*contents(whole), "embedding", "embedding/notes.txt"}


def test_parquet_is_written_to_a_store_and_replaced_there(graph, model, whole, tmp_path):
    with Bucket(tmp_path) as bucket:
        how = {"env": bucket.environment}
        call = [graph, model, "--mode=export", "--format=parquet", "--output=s3://b/out", "--overwrite"]
        trainer(*call, "--export_types=odd", **how)
        trainer(*call, **how)
        files = ["embedding/part-0000.parquet", "export.json", "predictions/part-0000.parquet"]
        assert sorted(key for key in bucket.objects if key[-1] != "/") == [f"/b/out/{name}" for name in files]
        query(graph, "nearest", "--export=s3://b/out", "--output=s3://b/near.parquet", "n20", **how)
        [found] = pq.read_table(pa.BufferReader(bucket.objects["/b/near.parquet"])).to_pylist()
    assert found["nearest"] == query(graph, "nearest", "--export", whole, "n20")[0]["nearest"]


@pytest.mark.plain
def test_a_large_parquet_export_has_row_groups(tmp_path):
    graph = graph_of(tmp_path, [{"id": i} for i in range(4500)], [{"src": 0, "dst": 1}])
    trainer(graph, tmp_path / "M", "--model=deepwalk", "--dim=4096", "--max_steps=1")
    export(graph, tmp_path / "M", tmp_path / "npy")
    export(graph, tmp_path / "M", tmp_path / "out", "--format=parquet")
    file = pq.ParquetFile(tmp_path / "out/embedding/part-0000.parquet")
    assert [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)] == [4096, 404]
    values = file.read()["embedding"].combine_chunks().flatten()
    assert np.array_equal(values, np.load(tmp_path / "npy/embedding.npy").ravel())


def test_only_ids_that_would_break_a_line_are_quoted(whole):
    quoted = {name_of(line) for line in lines_of(whole / "id.txt") if line.startswith('"')}
    assert quoted == {"tab\there", "two\nlines", "return\r", '"quoted"'}


def test_a_type_gives_its_nodes(graph, model, whole, tmp_path):
    export(graph, model, tmp_path, "--export_types=odd")
    assert_close(by_id(tmp_path, IDS[1::2]), by_id(whole)[1::2])


def test_an_id_file_gives_its_nodes_once_in_its_order_and_computes_little(graph, model, whole, tmp_path):
    (tmp_path / "ids").write_bytes(b'\xef\xbb\xbfn50\r\n\n"two\\nlines"\nn20\nn50\na b')
    process = export(graph, model, tmp_path / "out", "--id_file", tmp_path / "ids")
    ids, rows = read_embeddings(tmp_path / "out")
    assert ids == ["n50", "two\nlines", "n20", "a b"]
    assert_close(rows, by_id(whole)[[IDS.index(name) for name in ids]])
    assert int(process.stderr.split("layer 1 of 3: ")[1].split()[0]) <= 4 * (1 + 2 + 4)


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("n10\n\nnobody\n", [], 1, 'line 3: the graph has no node "nobody"'),
        ('n10\n"open\n', [], 1, "line 2: an id that starts with a quote"),
        ("", [], 1, "holds no id"),
        ("n10\n", ["--export_types=odd"], 2, "not both"),
        ("n10\n", ["--worker_num=2"], 2, "--task_index must say"),
        ("n10\n", ["--task_index=1"], 2, "there is no worker 1"),
        ("n10\n", ["--ps_num=1"], 2, "only workers"),
    ],
)
def test_a_refused_export_leaves_nothing(graph, model, tmp_path, text, options, status, message):
    (tmp_path / "ids").write_text(text)
    process = export(graph, model, tmp_path / "out", "--id_file", tmp_path / "ids", *options, status=status)
    assert message in process.stderr
    assert not (tmp_path / "out").exists()


def test_an_export_is_replaced_only_on_request_and_only_by_a_whole_one(graph, model, tmp_path):
    out = tmp_path / "out"
    export(graph, model, out)
    (out / "embedding-notes.txt").write_text("mine")
    before = contents(out)
    assert "add --overwrite" in export(graph, model, out, "--format=tsv", status=2).stderr
    huge = community_graph(tmp_path, [{**row, "x": "3e38 -3e38 3e38"} for row in NODES])
    assert "is not finite" in export(huge, model, out, "--overwrite", status=1).stderr
    assert contents(out) == before
    export(graph, model, out, "--format=tsv", "--overwrite")
    assert sorted(contents(out)) == ["embedding-notes.txt", "embedding.tsv", "export.json", "predictions.tsv"]


def test_several_workers_replace_an_export(graph, model, worker, whole, tmp_path):
    out = tmp_path / "out"
    export(graph, model, out, "--format=tsv")
    for process in [worker(0, 2, "--overwrite"), worker(1, 2)]:
        process.wait()
    assert len(contents(out)) == 7 and "embedding-0001.npy" in contents(out)
    assert_close(by_id(out), by_id(whole))


@pytest.mark.plain
def test_an_outage_at_any_moment_leaves_the_old_export_or_the_new(graph, model, tmp_path):
    (tmp_path / "ids").write_text("n20\nn21\nn22\n")
    url = "s3://b/out"
    with Bucket(tmp_path) as bucket:
        how = {"env": bucket.environment}
        call = [graph, model, "--mode=export", "--threads=1", "--output", url]
        trainer(*call, "--id_file", tmp_path / "ids", **how)
        old, sizes = dict(bucket.objects), []
        for writes in itertools.count():
            bucket.objects, bucket.writes_left = dict(old), writes
            done = trainer(*call, "--overwrite", status=None, **how)
            bucket.writes_left = math.inf
            [found] = query(graph, "nearest", "--export", url, "--count=999", "n20", **how)
            sizes.append(1 + len(found["nearest"]))
            if "/b/out/export.json" not in bucket.objects:
                halfway = dict(bucket.objects)
                assert "the new export is whole in s3://b/out/.replacement" in done.stderr
            if not done.returncode:
                break
        assert sizes == sorted(sizes) and set(sizes) == {3, 300}
        # The next export must not clear away the only whole one.
        bucket.objects, bucket.writes_left = halfway, 5
        trainer(*call, "--overwrite", status=1, **how)
        bucket.writes_left = math.inf
        query(graph, "nearest", "--export", url, "n99", **how)
        trainer(*call, "--overwrite", **how)
        assert sorted(bucket.objects) == sorted(old)


@pytest.mark.parametrize(
    ("earlier", "held"), [(False, "id.txt"), (True, ".replacement/id.txt"), (True, "id.txt")]
)
def test_a_second_export_to_a_store_is_refused(graph, model, whole, start, tmp_path, earlier, held):
    reached, goes_on = threading.Event(), threading.Event()

    def hold_once(method, key):
        if (method, key) == ("PUT", f"/b/out/{held}") and not reached.is_set():
            reached.set()
            goes_on.wait(60)

    (tmp_path / "ids").write_text("n20\n")
    with Bucket(tmp_path) as bucket:
        call = ["graph_trainer", "--data_dir", graph, "--model_dir", model, "--mode=export", "--overwrite"]
        call += ["--output=s3://b/out"]
        other = [*call, "--id_file", tmp_path / "ids"]
        if earlier:
            run(*other, env=bucket.environment)
        bucket.on_request = hold_once
        first = start(*call, env=bucket.environment | {"PONTIS_STORE_TIMEOUT": 60})
        first.wait_for(reached.is_set, "the upload of its second file")
        second = run(*other, env=bucket.environment, status=None)
        goes_on.set()
        first.wait()
    assert second.returncode == 1 and "another run is writing to s3://b/out" in second.stderr
    files = {key.removeprefix("/b/out/"): data for key, data in bucket.objects.items() if key[-1] != "/"}
    assert json.loads(files.pop("export.json"))["parts"] == manifest_of(whole)["parts"]
    assert files == {name: data for name, data in contents(whole).items() if name != "export.json"}


def test_an_export_that_has_lost_its_folder_changes_nothing(graph, model, tmp_path):
    def take_over(method, key):
        if method == "PUT" and "layer" in key:
            bucket.objects["/b/out/.exporting/lease-0"] = b'{"holder": 1, "beat": 1, "process": ""}'

    with Bucket(tmp_path) as bucket:
        call = [graph, model, "--mode=export", "--output=s3://b/out", "--overwrite"]
        trainer(*call, env=bucket.environment)
        before, bucket.on_request = dict(bucket.objects), take_over
        done = trainer(*call, "--format=tsv", env=bucket.environment, status=1)
    assert "another process has taken this one's place in s3://b/out" in done.stderr
    assert before.items() <= bucket.objects.items() and not any(
        ".tsv" in key for key in bucket.objects.keys() - before.keys()
    )


def test_a_worker_of_a_second_export_does_not_disturb_the_first(worker, whole, tmp_path):
    first = [worker(0, 3), worker(1, 3)]
    first[1].wait_for((tmp_path / "out" / ".exporting" / "worker-1").exists, "its status")
    second = worker(1, 3, "--format=tsv")
    second.wait(1)
    assert "another run is writing" in second.log()
    for process in [*first, worker(2, 3)]:
        process.wait()
    assert_close(by_id(tmp_path / "out"), by_id(whole))


def test_a_smaller_export_clears_away_a_killed_one(graph, model, worker, tmp_path):
    earlier = worker(2, 3)
    earlier.wait_for((tmp_path / "out" / ".exporting" / "worker-2").exists, "its status")
    earlier.kill()
    trainer(graph, model, "--mode=export", "--overwrite", "--output", tmp_path / "out")
    assert not (tmp_path / "out" / ".exporting").exists()


def test_three_workers_equal_one_whatever_an_earlier_attempt_left(worker, whole, tmp_path):
    out = tmp_path / "out"
    for index in (0, 1):
        earlier = worker(index, 3)
        earlier.wait_for((out / ".exporting" / f"worker-{index}").exists, "its status")
        earlier.kill()
    for process in [worker(index, 3) for index in (2, 1, 0)]:
        process.wait()
    assert [part["rows"] for part in manifest_of(out)["parts"]] == [100] * 3
    assert len(contents(out)) == 10 and "embedding-0002.npy" in contents(out)
    assert_close(by_id(out), by_id(whole))
    labels = [{name: row["label"] for name, row in read_predictions(f).items()} for f in (out, whole)]
    assert labels[0] == labels[1]


def test_a_worker_may_have_nothing_to_do(worker, whole, tmp_path):
    (tmp_path / "ids").write_text("n20\n")
    for process in [worker(index, 2, "--id_file", tmp_path / "ids") for index in (0, 1)]:
        process.wait()
    assert_close(by_id(tmp_path / "out", ["n20"]), by_id(whole)[20:21])


@pytest.mark.parametrize(
    ("option", "message"),
    [("--id_file=absent", "open absent"), ("--format=tsv", "worker 2 has other nodes")],
)
def test_one_failed_worker_fails_all(worker, tmp_path, option, message):
    for process in [worker(0, 3), worker(1, 3), worker(2, 3, option)]:
        process.wait(1)
        assert message in process.log()
    assert not list(tmp_path.glob("out/*"))


def test_a_worker_that_comes_after_another_has_failed_learns_why(worker):
    chief = worker(0, 3)
    worker(2, 3, "--id_file=absent").wait(1)
    for process in [worker(1, 3), chief]:
        process.wait(1)
        assert "worker 2 failed: open absent" in process.log()


def test_a_worker_that_never_comes_is_named(worker):
    for index, missing in [(0, "worker 1, worker 2"), (2, "worker 0")]:
        process = worker(index, 3, "--peer_timeout=0.05")
        process.wait(1)
        assert f"for {missing} to join the export" in process.log()


def test_a_worker_that_falls_silent_is_named(worker, start, model, tmp_path):
    with dead_address() as address:  # it keeps the second waiting for its graph
        job = ["--worker_num=2", "--task_index=1", "--output", tmp_path / "out", "--peer_timeout=1"]
        stuck = start("graph_trainer", "--servers", address, "--model_dir", model, "--mode=export", *job)
        stuck.wait_for((tmp_path / "out" / ".exporting" / "worker-1").exists, "its status")
        chief = worker(0, 2, "--peer_timeout=1")
        chief.wait_for(lambda: "inputs:" in chief.log(), "the model, which it loads once all have joined")
        stuck.kill()
    chief.wait(1)
    assert "worker 1 has given no sign of life" in chief.log()


def test_a_worker_that_lives_but_keeps_the_others_waiting_is_named(worker, start, model, tmp_path):
    with dead_address() as address:
        job = ["--worker_num=2", "--task_index=1", "--output", tmp_path / "out"]
        start("graph_trainer", "--servers", address, "--model_dir", model, "--mode=export", *job)
        chief = worker(0, 2, "--step_timeout=0.2")
        chief.wait(1)
    assert "(--step_timeout) for worker 1" in chief.log()


def test_a_cluster_exports_what_one_process_does(graph, model, whole, tmp_path):
    options = ["--mode=export", "--model_dir", model, "--output", tmp_path]
    process = run("graph_cluster", "--data_dir", graph, "--shards=2", "--workers=2", "--", *options)
    assert len(json.loads(process.stdout)["parts"]) == 2
    assert_close(by_id(tmp_path), by_id(whole))
