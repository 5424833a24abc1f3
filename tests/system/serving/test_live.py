"""graph_predictor while its graph, its servers and its model change."""

import collections
import contextlib
import shutil
import threading

import numpy as np
import pytest

from exports import export, manifest_of, read_embeddings
from harness import run, wait_until
from shop import EDGES, ITEM_IDS, NOW, bought_by, shop_graph, train, update

LINK = ["--task=link", "--fanouts=3,2", "--id_embedding"]
EVERY = {"count": 1000, "node_type": "item"}


@pytest.fixture
def graph(tmp_path):
    return shop_graph(tmp_path)


@contextlib.contextmanager
def load(server):
    """Asks from several threads. Gives the replies by model, and fails at the end if any request did."""
    replies, failures, done = collections.defaultdict(list), [], threading.Event()

    def ask(endpoint):
        while not done.is_set():
            try:
                reply = server.ask(endpoint, ids=["user:1"], fanouts=None)
                replies[reply["model"]].append(reply)
            except (AssertionError, OSError) as failure:
                failures.append(failure)

    threads = [threading.Thread(target=ask, args=[name]) for name in ["embed", "recommend"] * 2]
    for thread in threads:
        thread.start()
    try:
        yield replies
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures


def await_more(replies, count=20):
    def total():
        return sum(map(len, list(replies.values())))

    before = total()
    wait_until(lambda: total() >= before + count, "more replies")


def exported_scores(graph, model, output, user):
    export(graph, model, output, "--threads=1")
    rows = dict(zip(*read_embeddings(output), strict=True))
    return {name: rows[user] @ row for name, row in rows.items() if name.startswith("item")}


def test_lists_follow_the_graph(graph, tmp_path, start_predictor):
    model = train(graph, tmp_path / "M", *LINK)
    server = start_predictor(graph, model, "--refresh_every=1000", "--fanouts=all")
    bought, gone, *_ = server.recommend("user:1")
    update(graph, edges=[{"src": "user:1", "dst": bought, "time": NOW}], remove_nodes=[{"id": gone}])
    left = set(ITEM_IDS) - bought_by("user:1") - {bought, gone}
    assert server.recommend("user:1", **EVERY).keys() == left
    assert len(server.recommend("user:1", count=3)) == 3

    update(graph, nodes=[{"id": name, "x": [0, 1, 0]} for name in ["item:brief", "item:new", "user:new"]])
    update(graph, remove_nodes=[{"id": "item:brief"}])
    wait_until(lambda: server.recommend("user:1", **EVERY).keys() == left | {"item:new"}, "the new item")
    update(graph, edges=[{"src": "user:4", "dst": "item:new", "time": NOW}])
    score = pytest.approx(exported_scores(graph, model, tmp_path / "out", "user:1")["item:new"], abs=1e-4)
    wait_until(lambda: server.recommend("user:1", **EVERY)["item:new"] == score, "its first edge")
    assert server.ask("recommend", ids=[])["items_version"] == 0


def test_all_items_are_embedded_again(graph, tmp_path, start_predictor):
    model = train(graph, tmp_path / "M", *LINK)
    server = start_predictor(graph, model, "--refresh_every=0", "--fanouts=all")
    for number, batch in enumerate(
        [
            {"nodes": [{"id": "item:1", "x": [5, 5, 5]}], "remove_nodes": [{"id": "item:2"}]},
            {"nodes": [{"id": "item:2", "x": [1, 2, 3]}], "remove_nodes": [{"id": "item:1"}]},
        ]
    ):
        version = update(graph, **batch)
        wait_until(lambda v=version: server.ask("recommend", ids=[])["items_version"] == v, "fresh items")
        found = server.recommend("user:1", include_known=True, **EVERY)
        expected = exported_scores(graph, model, tmp_path / f"out{number}", "user:1")
        assert found.keys() == expected.keys()
        assert found == pytest.approx(expected, abs=1e-4)


def test_a_hub_is_not_recommended_what_it_has(graph, tmp_path, start_predictor):
    server = start_predictor(graph, train(graph, tmp_path / "M", *LINK))
    edges = [{"src": "user:1", "dst": name, "time": NOW} for name in ITEM_IDS[3:] for _ in range(100)]
    update(graph, edges=edges)
    assert server.recommend("user:1", count=2).keys() <= set(ITEM_IDS[:3])
    assert server.recommend("user:1").keys() == set(ITEM_IDS[:3]) - bought_by("user:1")


def test_a_given_version_stays(graph, tmp_path, start_predictor):
    server = start_predictor(graph, train(graph, tmp_path / "M", *LINK), "--graph_version=0")
    before = server.ask("recommend", ids=["user:1"])
    update(graph, remove_nodes=[{"id": "user:1"}])
    assert server.ask("recommend", ids=["user:1"]) == before


def test_a_replica_is_killed_and_the_model_swapped_under_load(
    graph, tmp_path, zk_args, start_server, start_predictor
):
    model, newer = (train(graph, tmp_path / f"M{seed}", *LINK, f"--seed={seed}") for seed in range(2))
    export(graph, newer, tmp_path / "out", "--threads=1")
    new_name = manifest_of(tmp_path / "out")["model_fingerprint"]
    replicas = [start_server(graph, shard, 2, *zk_args, "--threads=1") for shard in (0, 1, 0, 1)]
    assert all(replica.address for replica in replicas)
    server = start_predictor(zk_args, model, "--fanouts=all")
    old_name = server.ask("embed", ids=[])["model"]
    with load(server) as replies:
        await_more(replies)
        replicas[0].kill()
        await_more(replies)
        shutil.rmtree(model)
        await_more(replies)
        shutil.copytree(newer, model)
        replicas[3].kill()
        wait_until(lambda: new_name in replies, "the new model")
        await_more(replies)
        assert replies.keys() == {old_name, new_name}
        train(graph, model, *LINK, "--overwrite", "--dim=4")
        wait_until(lambda: server.embed(["user:1"]).shape == (1, 4), "the third model")
    row = dict(zip(*read_embeddings(tmp_path / "out"), strict=True))["user:1"]
    for name in (old_name, new_name):
        rows = [reply["embeddings"][0] for reply in replies[name] if "embeddings" in reply]
        assert {np.allclose(found, row, atol=1e-4) for found in rows} == {name == new_name}


def test_a_model_that_does_not_load_leaves_the_old_one(graph, community, tmp_path, start_predictor):
    model = train(graph, tmp_path / "M", "--fanouts=2,2")
    server = start_predictor(graph, model)
    before = server.ask("predict", ids=["user:1"])
    foreign = (train(community, tmp_path / "other") / "model.bin").read_bytes()
    stranger = train(community, tmp_path / "stranger", "--model=deepwalk")
    shutil.copytree(stranger / "checkpoints", model / "checkpoints", dirs_exist_ok=True)
    for data, words in [
        (foreign[:-9], "model.bin"),
        ((stranger / "model.bin").read_bytes(), "only by their ids"),
        (foreign, "this graph"),
    ]:
        failures = server.metric("pontis_model_load_failures_total")
        (tmp_path / "next").write_bytes(data)
        (tmp_path / "next").replace(model / "model.bin")
        wait_until(lambda n=failures: server.metric("pontis_model_load_failures_total") > n, "a failed load")
        server.wait_for(lambda w=words: w in server.log().split("staying with the model")[-1], "the reason")
        assert server.ask("predict", ids=["user:1"]) == before
    assert "has not learned to label" in server.refusal("predict", 422, ids=["item:1"])


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_compaction_rolls_out_under_load(
    is_remote, graph, tmp_path, zk_args, start_server, start_predictor
):
    model = train(graph, tmp_path / "M", *LINK)
    old = [start_server(graph, shard, 2, *zk_args, "--threads=1") for shard in range(2 * is_remote)]
    server = start_predictor(zk_args if is_remote else graph, model, "--fanouts=all", "--refresh_every=1000")
    assert server.address
    update(graph, nodes=[{"id": "item:0a", "x": [0, 1, 0]}], remove_nodes=[{"id": EDGES[0]["dst"]}])
    before, listed = server.embed(["user:1", "item:0a"]), server.recommend("user:1", **EVERY).keys()
    with load(server) as replies:
        output = [tmp_path / "G2"] if is_remote else [graph, "--overwrite"]
        run("graph_partition", "--compact", graph, "--output", *output)
        new = [start_server(output[0], shard, 2, *zk_args, "--threads=1") for shard in range(len(old))]
        assert all(each.address for each in new)
        for each in old:
            each.stop()
        wait_until(lambda: server.metric("pontis_model_loads_total") == 2, "the new build")
        await_more(replies)
    assert len(replies) == 1
    np.testing.assert_allclose(server.embed(["user:1", "item:0a"]), before, atol=1e-5)
    update(output[0], nodes=[{"id": "item:later", "x": [0, 1, 0]}])
    wanted = listed | {"item:0a", "item:later"}
    wait_until(lambda: server.recommend("user:1", **EVERY).keys() == wanted, "the new items")


def test_an_outage_gets_503_and_passes(graph, tmp_path, zk_args, start_server, start_predictor):
    only = start_server(graph, 0, 1, *zk_args, "--threads=1")
    server = start_predictor(
        zk_args, train(graph, tmp_path / "M", *LINK), "--request_timeout=1", "--connect_timeout=2"
    )
    before = server.embed(["user:1"])
    only.kill()
    server.refusal("embed", 503, ids=["user:1"])
    wait_until(lambda: server.send("GET", "/ready")[0] == 503, "it to be unready")
    wait_until(lambda: "shard 0" in server.refusal("embed", 503, ids=["user:1"]), "the cause")
    assert start_server(graph, 0, 1, *zk_args, "--threads=1").address
    wait_until(lambda: server.send("POST", "/v1/embed", '{"ids": ["user:1"]}')[0] == 200, "an answer")
    np.testing.assert_array_equal(server.embed(["user:1"]), before)
    wait_until(lambda: server.send("GET", "/ready")[0] == 200, "it to be ready")


def test_without_memory_for_updates_the_last_version_is_served(graph, tmp_path, start_predictor):
    server = start_predictor(graph, train(graph, tmp_path / "M", *LINK), "--update_memory=1")
    before = server.ask("embed", ids=["user:1"])
    update(graph, edges=[{"src": "user:1", "dst": name, "time": NOW} for name in ITEM_IDS])
    assert server.ask("embed", ids=["user:1"]) == before
    server.wait_for(lambda: "update_memory" in server.log(), "a warning")


def test_a_catalog_of_mostly_removed_items_is_made_anew(graph, tmp_path, start_predictor):
    server = start_predictor(graph, train(graph, tmp_path / "M", *LINK), "--refresh_every=0")
    assert server.address
    update(graph, remove_nodes=[{"id": name} for name in ITEM_IDS[9:]])
    wait_until(lambda: server.metric("pontis_model_loads_total") == 2, "a new catalog")
    assert server.recommend("user:1", include_known=True).keys() == set(ITEM_IDS[:9])


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--model_dir=absent"], 1, "absent"),
        (["--output=x.tsv"], 2, "--output needs --pair_file"),
        (["--pair_file=x.csv"], 2, "--listen is for serving"),
        (["--fanouts=1,2,3"], 2, "--fanouts: there must be an entry for each"),
        (["--recommend_types=film"], 1, "--recommend_types"),
    ],
)
def test_a_wrong_call_ends_it(options, status, words, graph, tmp_path):
    model = train(graph, tmp_path / "M", *LINK)
    usual = ["--data_dir", graph, "--model_dir", model, "--listen=127.0.0.1:0"]
    assert words in run("graph_predictor", *usual, *options, status=status).stderr
