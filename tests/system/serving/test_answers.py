"""graph_predictor's answers, against exports of the same model."""

import concurrent.futures
import json

import numpy as np
import pandas as pd
import pytest

from communities import community_graph, community_nodes
from exports import export, manifest_of, read_embeddings, read_predictions
from harness import query
from serving import Predictor
from shop import EDGES, IDS, ITEM_IDS, NODES, NOW, START, TASTES, USERS, bought_by, shop_graph, train, update

ALL = {"fanouts": "all,all"}
VISITOR = {"id": "user:new", "x": [0.5, -1, 2], "label": "taste0", "split": "test"}
LAUNCH = {"id": "item:new", "x": [1, 0, 0.25], "brand": "unheard of"}
PURCHASES = [
    {"src": src, "dst": dst, "time": NOW + 60 * n, "weight": n, "amount": 2.5 * n, "label": "kept"}
    for n, (src, dst) in enumerate(
        [("user:new", "item:3"), ("user:new", "item:6"), ("user:new", "item:new"), ("user:0", "item:new")], 1
    )
]
BROUGHT = {"nodes": [VISITOR, LAUNCH], "edges": PURCHASES}
ENCODERS = ["graphsage", "scalable_sage", "gcn", "scalable_gcn", "fastgcn", "gat", "gin", "appnp", "rgcn"]
MODELS = {name: [f"--model={name}", "--fanouts=2,2"] for name in ENCODERS} | {
    "temporal_sage": ["--model=temporal_sage", "--fanouts=3,2"],
    "lightgcn": ["--model=lightgcn"],
    "three layers": ["--fanouts=2,2,2", "--residual", "--id_embedding", "--aggregator=maxpool"],
    "link": ["--task=link", "--fanouts=2,2"],
    "unsupervised": ["--task=unsupervised", "--fanouts=2"],
    "edge": ["--task=edge", "--model=temporal_sage", "--fanouts=4,2", "--temporal"],
}


def assert_close(found, expected):
    assert np.size(expected)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


def exported(graph, model_dir, output):
    export(graph, model_dir, output, "--threads=1")
    ids, rows = read_embeddings(output)
    assert rows.std(0).max() > 0.003  # or any row would pass for another
    return dict(zip(ids, rows, strict=True))


def best_items(rows, user, hidden, is_cosine, count=5):
    unit = (lambda row: row / (np.linalg.norm(row) or 1)) if is_cosine else (lambda row: row)
    scores = {name: unit(rows[user]) @ unit(row) for name, row in rows.items() if name.startswith("item")}
    ranked = sorted(scores.keys() - hidden, key=scores.get, reverse=True)
    return [scores[name] for name in ranked[:count]], scores


def assert_recommends(server, rows, folder, user, edges, /, **request):
    found = server.recommend(user, node_type="item", count=5, **ALL, **request)
    best, scores = best_items(
        rows, user, bought_by(user, edges), manifest_of(folder)["similarity"] == "cosine"
    )
    assert not found.keys() & bought_by(user, edges)
    assert_close(list(found.values()), best)
    assert_close(list(found.values()), [scores[name] for name in found])


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return shop_graph(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    return shop_graph(
        tmp_path_factory.mktemp("grown"), nodes=NODES + BROUGHT["nodes"], edges=EDGES + PURCHASES
    )


@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_answers_equal_an_export_with_and_without_brought_rows(
    options, graph, grown, tmp_path, start_predictor
):
    model = train(graph, tmp_path / "M", *options)
    server = start_predictor(graph, model)
    for folder, stored, edges, brought in [
        (tmp_path / "brought", grown, EDGES + PURCHASES, BROUGHT),
        (tmp_path / "stored", graph, EDGES, {}),
    ]:
        rows = exported(stored, model, folder)
        assert_close(server.embed(list(rows), **ALL, **brought), list(rows.values()))
        for user in ["user:0", "user:new"] if brought else ["user:0"]:
            assert_recommends(server, rows, folder, user, edges, **brought)
        if manifest_of(folder)["task"] != "node":
            continue
        expected = read_predictions(folder)
        for found in server.predict(ids=list(expected), **ALL, **brought):
            row = expected[found["id"]]
            assert found["label"] == row["label"]
            assert_close(
                list(found["probabilities"].values()), [float(row[f"p_{c}"]) for c in found["probabilities"]]
            )
    assert "user:new" in server.refusal("embed", 404, ids=["user:new"])
    assert server.ask("embed", ids=[])["model"] == manifest_of(folder)["model_fingerprint"]


@pytest.mark.parametrize("name", ["link", "lightgcn", "deepwalk"])
def test_a_brought_node_has_the_row_that_was_learned_for_it(name, graph, grown, tmp_path, start_predictor):
    model = train(grown, tmp_path / "M", *MODELS.get(name, [f"--model={name}"]))
    rows, server = exported(grown, model, tmp_path / "out"), start_predictor(graph, model)
    request = BROUGHT | (ALL if name in MODELS else {})
    assert_close(server.embed(list(rows), **request), list(rows.values()))
    assert "item:new" in server.recommend("user:1", node_type="item", count=1000, **request)


@pytest.mark.parametrize("options", [["--weighted"], ["--replace"]], ids=str)
def test_drawn_neighbors_are_those_of_an_export(options, graph, tmp_path, start_predictor):
    model = train(graph, tmp_path / "M", "--fanouts=2,3", *options)
    rows = exported(graph, model, tmp_path / "out")
    assert_close(start_predictor(graph, model).embed(list(rows), **ALL), list(rows.values()))


def test_a_node_is_seen_as_of_its_time(tmp_path, start_predictor):
    nodes = [node | {"time": START + 400 * n} if n < USERS else node for n, node in enumerate(NODES)]
    graph = shop_graph(tmp_path, nodes=nodes)
    model = train(graph, tmp_path / "M", "--fanouts=2,2", "--temporal")
    rows, server = exported(graph, model, tmp_path / "out"), start_predictor(graph, model)
    assert_close(server.embed(list(rows), **ALL), list(rows.values()))
    assert_close(server.embed(["user:20"], time=START + 8000, **ALL), [rows["user:20"]])
    assert not np.allclose(server.embed(["user:20"], time=NOW, **ALL), [rows["user:20"]], atol=1e-3)
    assert "unit" in server.refusal("embed", 422, ids=["user:20"], time=1000 * NOW)


@pytest.fixture(scope="module")
def linker(graph):
    with Predictor(graph, train(graph, graph.parent / "link", "--task=link", "--fanouts=3,2")) as server:
        yield server


def test_draws_depend_on_the_node_alone(linker):
    together = linker.embed(IDS)
    assert not np.allclose(together, linker.embed(IDS, **ALL), atol=1e-3)
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        asked = [pool.submit(linker.embed, [name]) for name in IDS]
        refused = [pool.submit(linker.refusal, "embed", 404, ids=[f"user:{name}"]) for name in IDS]
        np.testing.assert_allclose([each.result()[0] for each in asked], together, atol=1e-6)
        assert all(name in each.result() for name, each in zip(IDS, refused, strict=True))


def test_a_link_is_scored_by_the_dot_product(linker):
    (found,) = linker.predict(pairs=[["user:1", "item:2"]])
    user, item = linker.embed(["user:1", "item:2"])
    assert found == {"src": "user:1", "dst": "item:2", "score": pytest.approx(user @ item, abs=1e-5)}


def test_what_a_list_leaves_out(linker):
    unbought = set(ITEM_IDS) - bought_by("user:1")
    assert linker.recommend("user:1", count=1000).keys() == unbought
    assert linker.recommend("user:1", count=1000, include_known=True).keys() == set(ITEM_IDS)
    assert linker.recommend("user:1", count=1000, node_type="user").keys() == set(IDS[:USERS]) - {"user:1"}
    first, *others = linker.recommend("user:1", count=4)
    assert list(linker.recommend("user:1", count=3, exclude=[first, "item:gone"])) == others
    earlier = bought_by("user:1", EDGES[:200])
    assert earlier < bought_by("user:1")
    assert linker.recommend("user:1", count=1000, time=EDGES[200]["time"]).keys() == set(ITEM_IDS) - earlier


def test_a_time_hides_later_edges(linker, graph, tmp_path):
    rows = exported(shop_graph(tmp_path, edges=EDGES[:200]), graph.parent / "link", tmp_path / "out")
    assert_close(linker.embed(list(rows), time=EDGES[200]["time"], **ALL), list(rows.values()))
    assert_recommends(linker, rows, tmp_path / "out", "user:1", EDGES[:200], time=EDGES[200]["time"])


def test_servers_and_updates_give_the_same_answers(linker, graph, tmp_path, start_server, start_predictor):
    live = shop_graph(tmp_path)
    addresses = ",".join(server.address for server in [start_server(live, shard, 2) for shard in range(2)])
    remote = start_predictor(["--servers", addresses], graph.parent / "link")
    np.testing.assert_array_equal(remote.embed(IDS), linker.embed(IDS))
    assert remote.recommend("user:1") == linker.recommend("user:1")
    changed = BROUGHT | {"nodes": [*BROUGHT["nodes"], {"id": "item:3", "x": [9, 9, 9]}]}
    ids = [*IDS, "user:new", "item:new"]
    brought, listed = linker.embed(ids, **ALL, **changed), linker.recommend("user:new", **ALL, **changed)
    assert_close(remote.embed(ids, **ALL, **changed), brought)
    np.testing.assert_array_equal(remote.embed(IDS), linker.embed(IDS))
    version = update(live, **changed)
    reply = remote.ask("embed", ids=ids, **ALL)
    assert reply["graph_version"] == version
    assert_close(reply["embeddings"], brought)
    assert remote.recommend("user:new", **ALL, exclude=["item:new"]) == pytest.approx(listed, abs=1e-4)


def chances(predictions):
    return [found["probabilities"]["returned"] for found in predictions]


def test_a_pair_gets_the_exported_prediction_of_its_edge(graph, grown, tmp_path, start_predictor):
    model = train(
        graph,
        tmp_path / "M",
        *MODELS["edge"],
        "--example_features=amount,weight",
        "--dim=16",
        "--learning_rate=0.003",
    )
    server = start_predictor(graph, model)
    export(grown, model, tmp_path / "out", "--threads=1")
    table = pd.read_csv(tmp_path / "out" / "predictions.tsv", sep="\t").set_index(["src", "dst"])[
        "p_returned"
    ]
    pairs = EDGES[::7] + PURCHASES
    expected = [table[pair["src"], pair["dst"]] for pair in pairs]
    assert np.std(expected) > 0.003
    assert_close(chances(server.predict(pairs=pairs, **BROUGHT)), expected)
    assert_close(chances(server.predict(pairs=pairs, **ALL, **BROUGHT)), expected)
    assert_close(
        chances(server.predict(pairs=[[e["src"], e["dst"]] for e in PURCHASES], **BROUGHT)), expected[-4:]
    )

    def chance(pair, **request):
        return chances(server.predict(pairs=[pair], **request))

    payment = {"src": "user:1", "dst": "item:2", "amount": 3, "weight": 2}
    assert chance(payment) == chance(payment | {"time": NOW + 1}) != chance(payment, time=START + 5000)
    assert chance(payment, **BROUGHT) == chance(payment, time=PURCHASES[-1]["time"] + 1, **BROUGHT)
    assert chance(payment | {"amount": None}) != chance(payment)
    for pair, request, words in [
        (["user:1", "item:2"], {}, 'reads the column "amount"'),
        (["user:1", "item:2"], {"edges": [payment | {"time": None}]}, "its own past"),
        (payment | {"amuont": 1}, {}, "amuont"),
        (payment | {"time": 1000 * NOW}, {}, "unit"),
        (payment | {"src": "item:2", "dst": "user:1"}, {}, "item:buys:user"),
        (payment | {"src": "item:2", "dst": "user:1", "type": "rev_buys"}, {}, "has not learned"),
    ]:
        assert words in server.refusal("predict", 422, pairs=[pair], **request)


@pytest.fixture(scope="module")
def judge(graph):
    model = train(graph, graph.parent / "edge", *MODELS["edge"], "--dim=16", "--learning_rate=0.003")
    with Predictor(graph, model) as server:
        yield server


@pytest.mark.parametrize("when", [{}, {"time": NOW + 5}], ids=["now", "at a time"])
def test_a_brought_edge_is_not_its_own_past(when, judge):
    pair = {"src": "user:1", "dst": "item:2"}
    alone = judge.predict(pairs=[pair | when])
    for label in ["kept", "returned"]:
        brought = [pair | when | {"label": label}]
        assert judge.predict(pairs=[pair], edges=brought) == alone
        assert judge.predict(pairs=[list(pair.values())], edges=brought) == alone
    later = judge.predict(pairs=[pair | {"time": NOW + 9}], edges=brought)
    assert (later == alone) == (not when)


def test_a_brought_edge_without_a_time_has_just_happened(judge):
    pair, edge = {"src": "user:1", "dst": "item:2"}, {"src": "user:1", "dst": "item:5", "label": "returned"}
    untimed = judge.predict(pairs=[pair], edges=[edge])
    assert (
        untimed
        == judge.predict(pairs=[pair], edges=[edge | {"time": NOW + 1}])
        != judge.predict(pairs=[pair])
    )
    old = [pair | {"time": START + 9000}]
    assert judge.predict(pairs=old, edges=[edge]) == judge.predict(pairs=old)
    assert judge.predict(pairs=[pair], edges=[edge], time=START + 9000) != judge.predict(pairs=old)


def test_now_goes_back_when_the_latest_edge_is_removed(judge, graph, tmp_path, start_predictor):
    live = shop_graph(tmp_path)
    stray, pairs = {"src": "user:2", "dst": "item:3"}, [[edge["src"], edge["dst"]] for edge in EDGES[-9:]]
    update(live, edges=[PURCHASES[0] | {"src": "user:4"}, stray | {"time": 2 * NOW}])
    server = start_predictor(live, graph.parent / "edge")
    expected = judge.predict(pairs=pairs, edges=[PURCHASES[0] | {"src": "user:4"}])
    assert server.predict(pairs=pairs) != expected
    update(live, remove_edges=[stray])
    assert_close(chances(server.predict(pairs=pairs)), chances(expected))


def test_a_visitor_gets_what_suits_their_taste(graph, tmp_path, start_predictor):
    server = start_predictor(graph, train(graph, tmp_path / "M", "--model=lightgcn", "--max_steps=200"))
    for taste in range(TASTES):
        edges = [{"src": "user:new", "dst": name} for name in ITEM_IDS[taste::TASTES][:2]]
        found = server.recommend("user:new", nodes=[{"id": "user:new"}], edges=edges)
        assert found.keys() <= set(ITEM_IDS[taste::TASTES])
    # Only a node without any edge gets what is popular.
    nodes = [{"id": "user:new"}, {"id": "item:new"}]
    alone = server.embed(["user:new"], nodes=nodes)
    linked = server.embed(["user:new"], nodes=nodes, edges=[{"src": "user:new", "dst": "item:new"}])
    assert 0 < np.linalg.norm(linked) < np.linalg.norm(alone) / 10


def test_a_pair_head_ranks_by_its_own_scores(graph, tmp_path, start_predictor):
    model = train(graph, tmp_path / "M", "--task=link", "--pair_head", "--model=temporal_sage", "--temporal")
    server = start_predictor(graph, model)
    unbought = [name for name in [*ITEM_IDS, "item:new"] if name not in bought_by("user:1")]
    scores = {
        row["dst"]: row["score"] for row in server.predict(pairs=[["user:1", n] for n in unbought], **BROUGHT)
    }
    found = server.recommend("user:1", count=1000, **BROUGHT)
    assert found == pytest.approx(scores, abs=1e-5)
    assert np.std(list(scores.values())) > 0.001
    assert "at most 20000" in server.refusal("recommend", 422, ids=["user:1"] * 400)
    assert list(found.values()) == sorted(found.values(), reverse=True)


@pytest.mark.parametrize(
    ("name", "request_", "options"),
    [
        ("deepwalk", {"node_type": "item"}, ["--node_types=item"]),
        ("line", {"node_type": "item"}, ["--node_types=item"]),
        ("distmult", {}, ["--node_types=item"]),
        ("complex --reciprocal", {}, ["--node_types=item"]),
        ("transh", {}, ["--node_types=item"]),
        *(
            (
                name,
                {"edge_type": "buys", "heads": True, "node_type": "user"},
                ["--heads", "--node_types=user"],
            )
            for name in ("transh --reciprocal=false", "rotate", "complex")
        ),
        (
            "transe",
            {"edge_type": "buys", "heads": True, "node_type": "user"},
            ["--heads", "--node_types=user"],
        ),
    ],
)
def test_a_shallow_model_answers_as_nearest_does(name, request_, options, graph, tmp_path, start_predictor):
    model = train(graph, tmp_path / "M", *f"--model={name}".split(), "--max_steps=60")
    rows, server = exported(graph, model, model / "export"), start_predictor(graph, model)
    node = EDGES[0]["dst" if "heads" in request_ else "src"]
    assert_close(server.embed([node]), [rows[node]])
    (expected,) = query(graph, "nearest", "--export", model / "export", "--without_neighbors", *options, node)
    found = server.recommend(node, **request_)
    assert list(found) == expected["nearest"]
    assert_close(list(found.values()), expected["scores"])
    pair = [node, expected["nearest"][0]][:: -1 if "heads" in request_ else 1]
    assert_close(server.predict(pairs=[pair])[0]["score"], expected["scores"][0])
    assert "met in training" in server.refusal("embed", 404, ids=["user:new"], **BROUGHT)
    assert "no neighbours" in server.refusal("embed", 422, ids=[node], **ALL)


@pytest.mark.parametrize(
    ("kind", "label", "member"),
    [("value", "{}", "value"), ("value", "{} 1", "values"), ("multihot", "{} 1 0", "labels")],
)
def test_other_kinds_of_labels(kind, label, member, tmp_path, start_predictor):
    nodes = [row | {"label": label.format(n % 2)} for n, row in enumerate(community_nodes(60))]
    graph = community_graph(tmp_path, nodes, f"--label_kind={kind}")
    model = train(graph, tmp_path / "M", "--fanouts=2,2")
    exported(graph, model, tmp_path / "out")
    expected = read_predictions(tmp_path / "out")
    for found in start_predictor(graph, model).predict(ids=list(expected), **ALL):
        row = expected[found["id"]]
        if member == "labels":
            assert ",".join(found["labels"]) == row.pop("labels")
        numbers = list(found["probabilities"].values()) if member == "labels" else np.ravel(found[member])
        assert_close(numbers, [float(cell) for cell in row.values()])


@pytest.mark.parametrize(
    ("endpoint", "body", "status", "words"),
    [
        ("embed", "", 400, "not valid JSON"),
        ("embed", '{"ids": ["user:1"]} x', 400, "not valid JSON at byte"),
        ("embed", '["user:1"]', 400, "a JSON object"),
        ("embed", '{"ids": ["user:1\\u0000x"]}', 400, "NUL"),
        ("embed", '{"ids": ' + "[" * 10**5, 400, "nested more than 64"),
        ("embed", "{}", 400, 'needs "ids"'),
        ("embed", '{"id": "user:1"}', 400, 'takes no "id" (it takes: ids,'),
        ("embed", '{"ids": "user:1"}', 400, '"ids": it must be a list'),
        ("embed", '{"ids": [1.5]}', 400, "item 1: an id is"),
        ("embed", '{"ids": [], "ids": []}', 400, "twice"),
        ("embed", '{"ids": [], "count": 3}', 400, 'takes no "count"'),
        ("embed", '{"ids": [], "time": "today"}', 400, '"time": it must be a whole number'),
        ("embed", '{"ids": [' + "1," * 4096 + "1]}", 413, "may have 4096"),
        ("embed", '{"ids": [1]}', 404, 'no node "1": its ids read TYPE:ID'),
        ("embed", '{"ids": ["user:\\"}"]}', 404, 'no node "user:"}"'),
        ("embed", '{"ids": [], "fanouts": "5"}', 422, "each of the model's 2 layers"),
        ("embed", '{"ids": ["user:1"], "fanouts": "likes:5,5"}', 404, "likes"),
        ("embed", '{"ids": [], "nodes": [{"id": "user:x", "y": 1}]}', 422, 'nodes, row 1: "y"'),
        ("embed", '{"ids": [], "nodes": [{"id": "user:x", "x": [1]}]}', 422, "width is 3"),
        ("embed", '{"ids": [], "edges": [{"src": "user:x", "dst": "item:1"}]}', 422, 'no node "user:x"'),
        ("embed", '{"ids": [], "edges": [{"src": "item:1", "dst": "user:1"}]}', 422, "item:buys:user"),
        ("predict", '{"ids": ["user:1"]}', 422, 'give "pairs"'),
        ("predict", '{"ids": [], "pairs": []}', 400, "not both"),
        ("predict", '{"pairs": [["user:1"]]}', 400, "a list of two ids"),
        ("predict", '{"pairs": [{"src": "user:1", "dst": "item:1", "time": 5}]}', 422, "reads only"),
        ("recommend", '{"ids": [], "count": 0}', 400, "at least 1"),
        ("recommend", '{"ids": ["a", "b"], "count": 50001}', 413, "at most 100000"),
        ("recommend", '{"ids": [], "node_type": "film"}', 404, "film"),
        ("recommend", '{"ids": [], "exclude": [5]}', 422, "TYPE:ID"),
        ("recommend", '{"ids": [], "where": "brand = acme"}', 422, "at character 9"),
        ("recommend", '{"ids": [], "where": "colour = 1"}', 404, "colour"),
        ("recommend", '{"ids": [], "where": "brand = :b"}', 422, "no value"),
        ("recommend", '{"ids": [], "parameters": {"b": 1}}', 422, "for a condition"),
        ("recommend", '{"ids": [], "where": "brand in :b", "parameters": {"b": [[]]}}', 400, '"b": it must'),
        ("recommend", '{"ids": [], "heads": true}', 422, "knowledge graph"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(endpoint, body, status, words, linker):
    found, reply = linker.send("POST", f"/v1/{endpoint}", body)
    assert (found, words in json.loads(reply)["error"]) == (status, True), reply


def test_a_request_that_reaches_too_much_goes_in_pieces_or_is_refused(linker, graph, start_predictor):
    tight = start_predictor(graph, graph.parent / "link", "--request_memory=4K", "--recommend_types=none")
    np.testing.assert_allclose(tight.embed(IDS), linker.embed(IDS), atol=1e-6)
    assert "--request_memory" in tight.refusal("embed", 422, ids=["user:1"], **ALL)
    assert "--recommend_types" in tight.refusal("recommend", 422, ids=["user:1"], node_type="item")
