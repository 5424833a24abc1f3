"""Nodes and edges drawn from the whole graph, against their exact distributions."""

import pytest

import capi
import naive
from capi import EDGES, NODES

DRAWS = 30_000


@pytest.mark.parametrize("how", ["uniform", "weighted", "by_degree"])
@pytest.mark.parametrize("narrowed", [False, True])
def test_nodes_follow_their_weights(model, graph, how, narrowed):
    weigh = {
        "uniform": lambda node: 1,
        "weighted": lambda node: node.weight,
        "by_degree": lambda node: len(model.visible(node)) ** 0.75,
    }[how]
    chosen = {"node_types": ",".join(model.node_types[-2:]), "node_splits": "none,test"} if narrowed else {}
    draws = graph.sample_nodes(DRAWS, 1, **chosen, **({} if how == "uniform" else {how: True}))["nodes"]
    naive.assert_drawn_by(
        draws, {node.handle: weigh(node) for node in model.selected(model.nodes, *chosen.values())}
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("narrowed", [False, True])
def test_edges_follow_their_weights(model, graph, weighted, narrowed):
    chosen = {"edge_types": model.edge_types[-1], "edge_splits": "train,test"} if narrowed else {}
    draws = graph.sample_edges(DRAWS, 2, weighted=weighted, **chosen)
    edges = model.selected(model.edges, *(chosen.values() or [None, "train"]))
    naive.assert_drawn_by(draws["edges"], {edge.handle: edge.weight if weighted else 1 for edge in edges})
    assert capi.same_bytes(draws, graph.describe_edges(draws["edges"]))


def test_the_test_itself_notices_a_wrong_distribution(model, graph):
    draws = graph.sample_nodes(DRAWS, 3)["nodes"]
    assert naive.p_value(draws, {handle: 1 + 0.2 * (handle % 2) for handle in model.handles}) < 1e-9


def test_successive_draws_are_independent(model, graph):
    draws = graph.sample_nodes(2 * DRAWS, 4, node_splits="test")["nodes"].tolist()
    handles = [node.handle for node in model.selected(model.nodes, None, "test")]
    naive.assert_drawn_by(
        zip(draws[::2], draws[1::2], strict=True), {(a, b): 1 for a in handles for b in handles}
    )


def test_a_request_may_be_made_in_pieces(graph):
    whole = graph.sample_edges(100, 5, weighted=True)["edges"].tolist()
    assert graph.sample_edges(60, 5, weighted=True, first_position=40)["edges"].tolist() == whole[40:]
    assert graph.sample_edges(100, 6, weighted=True)["edges"].tolist() != whole


def test_nothing_to_draw_is_an_error(ring_graph):
    with (
        capi.Graph(data_dir=ring_graph) as graph,
        pytest.raises(capi.Error, match="ENOTFOUND: nothing to draw"),
    ):
        graph.sample_edges(1, 0, edge_splits="test")


@pytest.mark.parametrize("entity", [NODES, EDGES])
def test_workers_share_a_pass_that_yields_everything_once(model, graph, entity):
    name, things, types = [("node", model.nodes, model.node_types), ("edge", model.edges, model.edge_types)][
        entity
    ]
    chosen = {f"{name}_types": types[0], f"{name}_splits": "train,valid"}

    def read(seed, step, **share):
        length = graph.pass_length(entity, **chosen, **share)
        pages = [
            graph.pass_read(entity, first, step, seed, **chosen, **share)
            for first in range(0, length + 1, step)
        ]
        return [handle for page in pages for handle in page[f"{name}s"].tolist()]

    whole = read(1, 1000)
    assert sorted(whole) == [thing.handle for thing in model.selected(things, *chosen.values())]
    assert whole not in (sorted(whole), read(2, 1000))
    assert [read(1, 97, worker=worker, workers=3) for worker in range(3)] == [whole[w::3] for w in range(3)]
