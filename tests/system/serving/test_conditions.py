"""Recommendations under a condition are the best of those that meet it."""

import random

import pytest

import pontis
from exports import export
from harness import query, run, wait_until
from serving import Predictor
from shop import NODES, shop_graph, train, update

COUNT = 5
MORE = [
    {"id": f"item:{n}", "x": [random.Random(3 * n + j).gauss(0, 1) for j in range(3)]}
    for n in range(60, 2000)
]
ITEMS = [
    {"brand": "o'neill' or 'a' = 'a"} | node | {"price": number * 37 % 2000 + 0.5}
    for number, node in enumerate(node for node in NODES + MORE if node["id"].startswith("item"))
]
# From all to none, so that each way of finding them is taken.
CONDITIONS = [
    ("price > 0", {}, lambda item: True),
    ("price < :most", {"most": 1000}, lambda item: item["price"] < 1000),
    ("price < :most", {"most": 60.5}, lambda item: item["price"] < 60.5),
    (
        "brand in :b and price > 900",
        {"b": ["acme", 7]},
        lambda i: i["brand"] in ("acme", "7") and i["price"] > 900,
    ),
    ("brand != :b", {"b": ITEMS[-1]["brand"]}, lambda item: item["brand"] != ITEMS[-1]["brand"]),
    ("price < 3 and :none is null", {"none": None}, lambda item: item["price"] < 3),
    ("price < 0", {}, lambda item: False),
]


def shop(folder):
    users = [node for node in NODES if node["id"].startswith("user")]
    return shop_graph(folder, "--column=brand:category", nodes=users + ITEMS)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def model(graph):
    return train(graph, graph.parent / "link", "--task=link", "--fanouts=2", "--features=x")


def assert_filters(server, count=COUNT):
    ranked = server.recommend("user:1", count=len(ITEMS))
    assert len(set(ranked.values())) > len(ITEMS) / 2
    for where, parameters, meets in CONDITIONS:
        wanted = {item["id"] for item in ITEMS if meets(item)}
        found = server.recommend("user:1", count=count, where=where, parameters=parameters)
        assert found == pytest.approx(
            dict([pair for pair in ranked.items() if pair[0] in wanted][:count]), abs=1e-5
        )


def test_a_list_is_the_whole_list_filtered(graph, model):
    with Predictor(graph, model) as server, pontis.Predictor(server.address) as client:
        assert_filters(server)
        where, parameters, _ = CONDITIONS[3]
        lists = client.recommend(["user:2", "user:1"], COUNT, where=where, parameters=parameters)
        assert list(lists.ids[1]) == list(
            server.recommend("user:1", count=COUNT, where=where, parameters=parameters)
        )


def test_a_pair_head_scores_only_those_that_meet_it(graph, tmp_path, start_predictor):
    options = ["--task=link", "--pair_head", "--fanouts=2", "--features=x", "--eval_negatives=2"]
    server = start_predictor(graph, train(graph, tmp_path / "M", *options))
    assert_filters(server)
    assert "at most 20000" in server.refusal("recommend", 422, ids=["user:1"] * 20)
    assert len(server.ask("recommend", ids=["user:1"] * 20, where="price < 9")["recommendations"]) == 20


@pytest.mark.parametrize("most", [8, 1500])
def test_an_item_leaves_with_the_update_that_changes_it(most, model, tmp_path, start_server, start_predictor):
    graph = shop(tmp_path)
    servers = [start_server(graph, shard, 2) for shard in range(2)]
    server = start_predictor(["--servers", ",".join(each.address for each in servers)], model)
    first, *others = server.recommend("user:1", count=3, where=f"price < {most}")
    version = update(graph, nodes=[{"id": first, "price": 5000}])
    wait_until(lambda: server.ask("embed", ids=[])["graph_version"] == version, "the update")
    assert list(server.recommend("user:1", count=2, where=f"price < {most}")) == others


def test_nearest(graph, model, tmp_path):
    export(graph, model, tmp_path / "out")
    call = ["nearest", "--export", tmp_path / "out", "--node_types=item", "user:1"]
    (ranked,) = query(graph, *call, f"--count={len(ITEMS)}")
    (found,) = query(
        graph, *call, "--where=brand in :b and price > 900", "--parameter=b=acme", "--parameter=b=7"
    )
    wanted = {item["id"] for item in ITEMS if CONDITIONS[3][2](item)}
    assert found["nearest"] == [name for name in ranked["nearest"] if name in wanted][:10]
    assert (
        "that meet --where"
        in run("graph_query", "--data_dir", graph, *call, "--where=price < 0", status=1).stderr
    )
