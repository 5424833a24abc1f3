"""Each query through graph_query, embedded and remote, against the library's own answer."""

import pytest

import capi
import harness
from capi import rows


@pytest.fixture
def ask(model):
    def ask(*args, status=0):
        records = harness.query(model.folder, *args, status=status)
        servers = ",".join(server.address for server in model.servers[5])
        assert harness.query(["--servers", servers], *args, status=status) == records
        return records

    return ask


def ids(model, handles):
    return [model.nodes[handle].id for handle in handles]


def test_describe(model, ask):
    assert ask("describe", "--before", 30, "--", *ids(model, model.handles)) == [
        {
            "id": n.id,
            "type": n.type,
            "split": n.split,
            "weight": n.weight,
            "degree": len(model.visible(n, cutoff=30)),
        }
        for n in model.nodes
    ]


def test_find_edges_with_a_feature(model, ask):
    target = model.hub.out[0].dst
    records = ask(
        "find_edges", "--name", "memo", model.hub.id, target.id, model.isolated.id, target.id, status=1
    )
    assert records.pop() == {"src": model.isolated.id, "dst": target.id, "error": "no such edge"}
    assert [(r["src"], r["dst"], r["type"], r["weight"], r["time"], r["value"]) for r in records] == [
        (e.src.id, e.dst.id, e.type, e.weight, e.time, e.features["memo"])
        for e in model.visible(model.hub)
        if e.dst is target
    ]


def test_exclusions_and_cutoffs(model, ask):
    edge = model.hub.out[0]
    spelled = ",".join(name.replace(",", "\\,") for name in (edge.src.id, edge.dst.id, edge.type))
    excluded = [[edge.src.handle], [edge.dst.handle], [model.edge_types.index(edge.type)]]
    records = ask("neighbors", "--exclude", spelled, "--before", "100,0", model.hub.id, model.hub.id)
    assert [record["neighbors"] for record in records] == [
        [e.dst.id for e in model.visible(model.hub, excluded=excluded, cutoff=time)] for time in (100, 0)
    ]


def test_walks_negatives_and_subgraphs(model, graph, ask):
    some = model.handles[::4]
    walks = ask("walk", "--length", 6, "--seed", 3, "--q", 2, *ids(model, some))
    assert [r["walk"] for r in walks] == [ids(model, row) for row in rows(graph.walk(some, 6, 3, q=2))]
    negatives = ask("sample_negatives", "--count", 4, "--by_degree", *ids(model, some))
    assert [r["negatives"] for r in negatives] == [
        ids(model, row) for row in rows(graph.sample_negatives(some, 4, 0, by_degree=True))
    ]
    assert ask("subgraph", *ids(model, some)) == [
        {
            "id": model.nodes[h].id,
            "neighbors": [e.dst.id for e in model.visible(model.nodes[h]) if e.dst.handle in some],
        }
        for h in some
    ]


def test_passes(model, graph, ask):
    share = graph.pass_read(capi.NODES, 0, 99, 2, worker=1, workers=2)["nodes"]
    assert [r["id"] for r in ask("pass", "nodes", "--seed", 2, "--worker", 1, "--workers", 2)] == ids(
        model, share
    )
    serials = [r["value"] for r in ask("pass", "edges", "--name", "serial")]
    assert sorted(serials) == sorted(e.features["serial"] for e in model.selected(model.edges, None, "train"))
    assert len(ask("pass", "edges", "--limit", 3)) == 3


def test_an_impossible_negative_has_its_own_answer(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\na,b\n")
    graph = harness.partition(tmp_path / "g", "--edges", tmp_path / "edges.csv")
    assert harness.query(graph, "sample_negatives", "--strict", "--count", 2, "a", "b", "c", status=1) == [
        {"id": "a", "error": "impossible"},
        {"id": "b", "negatives": ["a", "a"]},
        {"id": "c", "error": "unknown id"},
    ]


def test_temporal_blocks_say_whose_each_record_is(model, ask):
    records = ask("sample_blocks", "--fanouts", "2,2", "--before=-100,100", model.hub.id, model.hub.id)
    assert [(r["seed"], len(r["neighbors"])) for r in records[:2]] == [(0, 0), (1, 2)]
    assert {r["seed"] for r in records[4:]} == {1}
