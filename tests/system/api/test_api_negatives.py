"""Negative samples against their exact distributions."""

import pytest

import capi
import harness
import naive
from capi import rows

WEIGHINGS = {"uniform": {}, "weighted": {"weighted": True}, "by_degree": {"by_degree": True}}


def weights_of(model, nodes, how):
    return {
        n.handle: {"uniform": 1, "weighted": n.weight, "by_degree": len(model.visible(n)) ** 0.75}[how]
        for n in nodes
    }


@pytest.mark.parametrize("how", WEIGHINGS)
def test_negatives_of_a_type_follow_their_weights(model, graph, how):
    wanted = model.node_types[0]
    drawn = graph.sample_negatives(model.handles, 200, 1, node_types=wanted, **WEIGHINGS[how])
    assert {len(row) for row in rows(drawn)} == {200}
    naive.assert_drawn_by(drawn["nodes"], weights_of(model, model.selected(model.nodes, wanted), how))


@pytest.mark.plain
@pytest.mark.parametrize("how", WEIGHINGS)
def test_strict_negatives_are_drawn_from_all_that_is_left(model, graph, how):
    """A busy node's draws are mostly made again, and often from the rest; a quiet one's seldom."""
    weights = weights_of(model, model.nodes, how)
    allowed = [
        {
            h: w
            for h, w in weights.items()
            if w and h != node.handle and h not in {e.dst.handle for e in model.visible(node)}
        }
        for node in model.nodes
    ]
    busy = min((h for h in model.handles if len(allowed[h]) > 10), key=lambda h: sum(allowed[h].values()))
    for source in (busy, model.isolated.handle):
        drawn = graph.sample_negatives([source] * 40, 300, 2, strict=True, **WEIGHINGS[how])
        naive.assert_drawn_by(drawn["nodes"], allowed[source])
    everyone = graph.sample_negatives(model.handles, 20, 3, strict=True, **WEIGHINGS[how])
    for drawn, status, left in zip(rows(everyone), everyone["status"], allowed, strict=True):
        assert set(drawn) <= set(left)
        assert (len(drawn), status) == ((20, capi.OK) if left else (0, capi.IMPOSSIBLE))


def test_an_impossible_row_is_marked_and_spoils_no_other(tmp_path):
    edges = [f"hub,{n},train\n" for n in range(999)] + ["hub,999,test\n", "0,hub,train\n"]
    (tmp_path / "edges.csv").write_text("src,dst,split\n" + "".join(edges))
    folder = harness.partition(tmp_path / "g", "--edges", tmp_path / "edges.csv", "--ids", "text")
    with capi.Graph(data_dir=folder) as graph:
        hub, first, last = graph.find_nodes(["hub", "0", "999"])["nodes"].tolist()
        assert rows(graph.sample_negatives([hub], 3, 1, strict=True)) == [[last] * 3]
        drawn = graph.sample_negatives([first, hub, last], 3, 1, strict=True, edge_splits="train,test")
        assert drawn["status"].tolist() == [capi.OK, capi.IMPOSSIBLE, capi.OK]
        assert [len(row) for row in rows(drawn)] == [3, 0, 3]
        drawn = graph.sample_negatives([first, last], 2, 1, strict=True, by_degree=True)
        assert drawn["status"].tolist() == [capi.IMPOSSIBLE, capi.OK]
