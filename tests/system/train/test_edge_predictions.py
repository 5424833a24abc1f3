"""Predictions for pairs: an export's for stored edges, and graph_predictor's for a table of new ones."""

import io
import json
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from devices import ENVIRONMENT
from exports import export, manifest_of
from harness import partition, run, trainer

START, HOUR = 1_700_000_040, 3600
VALID, CHANGED = START + 120 * HOUR, START + 180 * HOUR
SPLIT = f"--split_edges=time:{VALID},{VALID + 30 * HOUR}"
KINDS = ["--column=channel:category", "--column=tags:categories", "--threads=1"]
QUICK = ["--dim=16", "--batch_size=64", "--max_steps=8", "--learning_rate=0.02", "--threads=1"]
EDGE = ["--task=edge", "--model=temporal_sage", "--fanouts=4,2"]
SHOWN = ["amount", "channel", "tags", "place"]
KEYS = ["src", "dst", "time"]


def payments(seed, first=0, count=480, accounts=30):
    """Two an hour. The rating gives the label away."""
    rng, rows = random.Random(seed), []
    for i in range(first, first + count):
        src, dst = rng.sample(range(accounts), 2)
        is_bad = rng.random() < (0.7 if dst % 3 == 0 else 0.1)
        rows.append(
            {
                "src": src,
                "dst": dst,
                "time": START + i // 2 * HOUR,
                "amount": rng.randrange(10**4) / 4 if i % 7 else None,
                "channel": rng.choice(["7", "web"]),
                "tags": rng.choice(["gift card", "gift card|abroad", "abroad"]),
                "place": f"{rng.random():.2f} {rng.random():.2f}",
                "rating": -5 if is_bad else 3,
                "label": "bad" if is_bad else "ok",
            }
        )
    return pd.DataFrame(rows)


PAYMENTS = payments(0)


def graph_of(folder, table, *options, prefix=""):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "e.csv", index=False)
    return partition(folder / "G", "--edges", f"{prefix}{folder}/e.csv", *KINDS, *options)


def train(graph, model_dir, *options):
    return json.loads(trainer(graph, model_dir, *QUICK, *options).stdout)


def read(source):
    return pd.read_csv(source, sep="\t")


def exported(graph, model_dir, output):
    export(graph, model_dir, output, "--threads=1")
    return read(output / "predictions.tsv")


def predictor(graph, model_dir, pairs, *options, **how):
    graph = graph if isinstance(graph, list) else ["--data_dir", graph]
    options = [*graph, "--model_dir", model_dir, "--pair_file", pairs, "--threads=1", *options]
    return run("graph_predictor", *options, **how)


def predicted(graph, model_dir, table, *options, **how):
    text = table.to_csv(index=False)
    return read(io.StringIO(predictor(graph, model_dir, "-", *options, input=text, **how).stdout))


def chances(predictions, rows, keys=KEYS):
    """Of these rows, in their order."""
    return rows[keys].merge(predictions, on=keys, how="left", validate="m:1")["p_bad"].to_numpy()


def assert_same(found, expected):
    assert len(expected) and not np.isnan(np.asarray(expected)).any()
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return graph_of(tmp_path_factory.mktemp("payments"), PAYMENTS, "--reverse", SPLIT)


@pytest.fixture(scope="module")
def model(graph):
    train(graph, graph.parent / "M", *EDGE, f"--example_features={','.join(SHOWN)}")
    return graph.parent / "M"


@pytest.fixture(scope="module")
def whole(graph, model):
    return exported(graph, model, model / "export")


def assert_scores_match(predictions, result):
    rows = PAYMENTS.merge(predictions, on=KEYS, suffixes=("", "_chosen"), validate="1:1")
    assert len(rows) == len(predictions) == len(PAYMENTS)
    for split in ("valid", "test"):
        own = rows[rows["split"] == split]
        is_bad = own["label"] == "bad"
        loss = -np.log(own["p_bad"].where(is_bad, own["p_ok"])).mean()
        assert loss == pytest.approx(result[f"{split}_loss"], abs=1e-5)
        assert roc_auc_score(is_bad, own["p_bad"]) == pytest.approx(result[f"{split}_auc"], abs=1e-3)
        assert (own["label"] == own["label_chosen"]).mean() == pytest.approx(result[f"{split}_accuracy"])


def test_an_export_has_each_edge_once_as_it_was_scored(model, whole):
    assert list(whole) == ["src", "dst", "type", "time", "split", "label", "p_bad", "p_ok"]
    assert_scores_match(whole, json.loads((model / "result.json").read_text()))


@pytest.mark.parametrize(
    ("split", "options"),
    [(SPLIT, ["--model=graphsage", "--recent=false"]), ("--split_edges=0.6,0.2,0.2", ["--temporal=false"])],
)
def test_drawn_and_hidden_edges_do_not_depend_on_the_batch(tmp_path, split, options):
    graph = graph_of(tmp_path, PAYMENTS, "--reverse", split)
    result = train(graph, tmp_path / "M", *EDGE, *options)
    predictions = exported(graph, tmp_path / "M", tmp_path / "out")
    assert_scores_match(predictions, result)
    rows = PAYMENTS.sample(70, random_state=0)
    assert_same(predicted(graph, tmp_path / "M", rows)["p_bad"], chances(predictions, rows))


def test_workers_shards_and_threads_write_the_same_rows(tmp_path, graph, model, whole):
    options = ["--mode=export", "--model_dir", model, "--output", tmp_path, "--threads=2"]
    run("graph_cluster", "--data_dir", graph, "--shards=2", "--workers=3", "--", *options)
    parts = [(tmp_path / part["predictions"]["file"]).read_text() for part in manifest_of(tmp_path)["parts"]]
    lines = (model / "export/predictions.tsv").read_text().splitlines()
    assert [line for part in parts for line in part.splitlines()[1:]] == lines[1:]


def test_parquet_has_the_rows_of_the_text(tmp_path, graph, model, whole):
    export(graph, model, tmp_path, "--format=parquet", "--threads=1")
    table = pd.read_parquet(tmp_path / "predictions").astype({"src": int, "dst": int})
    pd.testing.assert_frame_equal(table, whole, check_dtype=False)


def test_an_undirected_edge_has_one_prediction_either_way_round(tmp_path):
    graph = graph_of(tmp_path, PAYMENTS, "--undirected", SPLIT)
    train(graph, tmp_path / "M", *EDGE)
    predictions = exported(graph, tmp_path / "M", tmp_path / "out")
    assert len(predictions) == len(PAYMENTS) and (predictions["src"] < predictions["dst"]).all()
    flipped = predictions[KEYS].rename(columns={"src": "dst", "dst": "src"})
    assert_same(predicted(graph, tmp_path / "M", flipped)["p_bad"], predictions["p_bad"])


def another_future():
    """From the time CHANGED on, other edges among more nodes. One edge at that time keeps what it shows."""
    past = PAYMENTS[PAYMENTS["time"] < CHANGED]
    kept = PAYMENTS[PAYMENTS["time"] == CHANGED][:1]
    kept = kept.assign(rating=-kept["rating"], label=kept["label"].map({"ok": "bad", "bad": "ok"}))
    return pd.concat([past, kept, payments(1, len(past), 200, accounts=45)]), pd.concat([past, kept])


@pytest.mark.parametrize("splits", ["the same", "none", "none for the new edges"])
def test_the_future_changes_no_earlier_prediction(tmp_path, model, whole, splits):
    table, earlier = another_future()
    if splits == "none for the new edges":
        is_new = table["time"] >= CHANGED
        table["split"] = np.select([is_new, table["time"] < VALID], ["", "train"], "test")
        table["label"] = table["label"].mask(is_new)
    graph = graph_of(tmp_path, table, "--reverse", *[SPLIT] * (splits == "the same"))
    predictions = exported(graph, model, tmp_path / "out")
    assert len(predictions) == len(table)
    assert_same(chances(predictions, earlier), chances(whole, earlier))


def test_without_cut_offs_the_future_changes_them(tmp_path, graph):
    train(graph, tmp_path / "M", *EDGE, "--temporal=false")
    table, earlier = another_future()
    before, after = (
        exported(graph_of(tmp_path / name, rows, "--reverse"), tmp_path / "M", tmp_path / name / "out")
        for name, rows in [("before", PAYMENTS), ("after", table)]
    )
    assert (abs(chances(before, earlier) - chances(after, earlier)) > 1e-4).mean() > 0.5


def test_a_pair_gets_the_prediction_of_the_stored_edge_that_it_equals(graph, model, whole, start_server):
    rows = PAYMENTS.sample(200, replace=True, random_state=0).assign(label="?", rating="n/a; not read")
    found = predicted(graph, model, rows)
    assert list(found) == ["src", "dst", "type", "time", "status", "label", "p_bad", "p_ok"]
    assert found[KEYS].to_numpy().tolist() == rows[KEYS].to_numpy().tolist()
    assert set(found["status"]) == {"ok"}
    assert_same(found["p_bad"], chances(whole, rows))
    servers = ["--servers", ",".join(start_server(graph, shard, 2).address for shard in range(2))]
    assert predicted(servers, model, rows).equals(found)
    on_device = predicted(graph, model, rows, "--device=cuda", env=ENVIRONMENT)
    np.testing.assert_allclose(on_device["p_bad"], found["p_bad"], atol=1e-4)


def test_a_pair_is_rounded_as_the_stored_edges_were(tmp_path, model):
    graph = graph_of(tmp_path, PAYMENTS, "--reverse", SPLIT, "--float_type=bfloat16,amount=float16")
    rows = PAYMENTS[-60:]
    assert_same(predicted(graph, model, rows)["p_bad"], chances(exported(graph, model, tmp_path / "E"), rows))
    assert np.isfinite(predicted(graph, model, rows.assign(amount=1e6))["p_bad"]).all()


def test_one_row_is_read_as_the_whole_table_was(graph, model, whole):
    """Alone, it has no amount at all, a channel that seems a number, and a tag that seems two."""
    row = PAYMENTS.query("amount.isna() and channel == '7' and tags == 'gift card'")[-1:]
    assert_same(predicted(graph, model, row)["p_bad"], chances(whole, row))
    assert predicted(graph, model, row[:0]).empty


def test_a_date_of_eight_digits_is_not_taken_for_seconds(graph, model):
    row = PAYMENTS[-1:].assign(time=20240131).to_csv(index=False)
    assert "in the graph's unit" in predictor(graph, model, "-", input=row, status=1).stderr


def test_a_table_may_be_written_as_for_an_import(tmp_path, graph, model, whole):
    rows = PAYMENTS[-9:]
    table = rows.assign(time=pd.to_datetime(rows["time"], unit="s"))
    table.assign(place=[[float(x) for x in place.split()] for place in rows["place"]]).to_parquet(
        tmp_path / "p"
    )
    predictor(graph, model, tmp_path / "p", "--output", tmp_path / "out.parquet")
    assert_same(pd.read_parquet(tmp_path / "out.parquet")["p_bad"], chances(whole, rows))

    table[["x0", "x1"]] = table.pop("place").str.split(expand=True).astype(float)
    table = table.rename(columns={"src": "Source", "dst": "Target", "time": "paid"})
    table.to_csv(tmp_path / "p.gz", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", encoding="utf-8-sig")
    spelling = ["--column=paid:time", "--date_format=%d.%m.%Y %H:%M", "--vector=place=x*"]
    predictor(graph, model, tmp_path / "p.gz", "--output", tmp_path / "out.tsv", *spelling)
    assert_same(read(tmp_path / "out.tsv")["p_bad"], chances(whole, rows))
    assert "--overwrite" in predictor(graph, model, "p", "--output", tmp_path / "out.tsv", status=2).stderr


def test_new_accounts_are_scored_now_as_they_would_be_once_imported(tmp_path, graph, model):
    now = PAYMENTS["time"].max() + 1
    rows = PAYMENTS[1:6].assign(src=[3, 100, 3, 102, 4], dst=[6, 6, 101, 103, 3], time=now)
    found = predicted(graph, model, rows.drop(columns="time"))
    assert list(found["status"]) == ["ok", "new_node", "new_node", "new_node", "ok"]
    assert set(found["time"]) == {now}
    later = graph_of(tmp_path, pd.concat([PAYMENTS, rows]), "--reverse")
    assert_same(found["p_bad"], chances(exported(later, model, tmp_path / "out"), rows))
    everyone = pd.DataFrame({"src": 100, "dst": range(30)}).merge(rows[SHOWN][:1], how="cross")
    later = graph_of(tmp_path / "all", pd.concat([PAYMENTS, everyone.assign(time=now)]), "--reverse")
    expected = chances(exported(later, model, tmp_path / "all/out"), everyone.assign(time=now))
    assert_same(predicted(graph, model, everyone)["p_bad"], expected)


def test_a_model_with_rows_for_nodes_predicts_nothing_for_a_new_one(tmp_path, graph):
    train(graph, tmp_path, *EDGE, "--id_embedding")
    predictor(graph, tmp_path, "-", "--output", tmp_path / "out.parquet", input="src,dst\n100,6\n3,6\n")
    assert list(pd.read_parquet(tmp_path / "out.parquet").isna().sum(axis=1)) == [3, 0]
    found = predicted(graph, tmp_path, pd.DataFrame({"src": [100, 3], "dst": 6}))
    assert list(found["status"]) == ["unknown_node", "ok"]
    assert found[["label", "p_bad", "p_ok"]].isna().to_numpy().tolist() == [[True] * 3, [False] * 3]
    assert found["p_bad"][1] == predicted(graph, tmp_path, pd.DataFrame({"src": [3], "dst": 6}))["p_bad"][0]


def test_types_ids_and_the_time_unit_are_the_graphs(tmp_path):
    table = PAYMENTS.assign(time=pd.to_datetime(PAYMENTS["time"], unit="s"), type=["pays", "refunds"] * 240)
    graph = graph_of(tmp_path, table, "--reverse", "--time_unit=ms", prefix="user::shop=")
    model = tmp_path / "M"
    train(graph, model, *EDGE, "--example_features=channel")
    rows = table[-20:].assign(src=lambda t: "user:" + t["src"].astype(str))
    rows["dst"] = "shop:" + rows["dst"].astype(str)
    found = predicted(graph, model, rows)
    assert list(found["time"]) == list(PAYMENTS["time"][-20:] * 1000)
    assert_same(found["p_bad"], chances(exported(graph, model, tmp_path / "out"), found, [*KEYS, "type"]))

    text = table[-1:].drop(columns="type").to_csv(index=False)
    bare = predictor(graph, model, "user:refunds:shop=-", input=text).stdout
    assert_same(read(io.StringIO(bare))["p_bad"], found["p_bad"][-1:])
    for wrong, cause in [
        (rows.drop(columns="type"), 'give the table a column "type"'),
        (rows.assign(type="rev_pays"), "has not learned"),
        (rows.drop(columns="channel"), '"channel", which the table lacks'),
        (rows.assign(src=rows["dst"], dst=rows["src"]), "is of the type user"),
        (rows.assign(time=START), "write it in the graph's unit"),
    ]:
        assert cause in predictor(graph, model, "-", input=wrong.to_csv(index=False), status=1).stderr


def test_a_link_model_scores_friends_above_strangers(tmp_path):
    senders = random.Random(3).choices(range(40), k=600)
    pd.DataFrame({"src": senders, "dst": [(s + 7) % 40 for s in senders], "time": range(600)}).to_csv(
        tmp_path / "e.csv", index=False
    )
    graph = partition(tmp_path / "G", "--edges", tmp_path / "e.csv")
    train(graph, tmp_path / "M", "--task=link", "--pair_head", "--fanouts=2", "--max_steps=30")
    pairs = pd.DataFrame([{"src": s, "dst": (s + step) % 40} for step in (7, 20) for s in range(40)])
    scores = predicted(graph, tmp_path / "M", pairs)["score"]
    assert scores[:40].min() > scores[40:].max()
    train(graph, tmp_path / "dot", "--task=link", "--fanouts=2", "--max_steps=1")
    assert "does not score pairs" in predictor(graph, tmp_path / "dot", "-", status=2).stderr


@pytest.mark.parametrize(("kind", "columns"), [("value", ["value"]), ("set", ["labels", "p_a", "p_b"])])
def test_other_labels_and_a_folder_of_json_lines(tmp_path, kind, columns):
    labels = PAYMENTS["rating"] if kind == "value" else PAYMENTS["label"].map({"ok": "a", "bad": "a;b"})
    table = PAYMENTS.assign(label=labels, weight=PAYMENTS["src"] + 0.5)
    graph = graph_of(tmp_path, table, "--reverse", f"--label_kind={kind}")
    train(graph, tmp_path / "M", *EDGE, "--example_features=weight,channel")
    predictions = exported(graph, tmp_path / "M", tmp_path / "out")
    rows = table[-12:].sort_values("channel", kind="stable")
    for channel, part in rows.groupby("channel"):
        (tmp_path / f"p/channel={channel}").mkdir(parents=True)
        part.drop(columns="channel").to_json(
            tmp_path / f"p/channel={channel}/0.json", orient="records", lines=True
        )
    found = read(io.StringIO(predictor(graph, tmp_path / "M", tmp_path / "p").stdout))
    assert list(found)[5:] == list(predictions)[5:] == columns
    expected = rows[KEYS].merge(predictions)
    pd.testing.assert_frame_equal(found[KEYS + columns], expected[KEYS + columns], atol=1e-5)
    refused = predictor(graph, tmp_path / "M", "-", input="src,dst,channel\n1,2,web\n", status=1)
    assert "weight" in refused.stderr
