"""One hop: every order against the naive model, and every way of drawing against its exact distribution."""

import collections
import random

import numpy as np
import pytest

import capi
import naive
from capi import rows

DETAILS = dict.fromkeys(["with_edges", "with_types", "with_weights", "with_times"], True)
DRAWS = 12_000


@pytest.fixture(
    params=["everything", "types", "splits", "excluded", "typed exclusions", "cutoff", "all at once"]
)
def chosen(request, model):
    """Options that narrow what a request sees."""
    edges = random.Random(0).sample(model.edges, 200)
    ends = [[edge.src.handle for edge in edges], [edge.dst.handle for edge in edges]]
    each = {
        "types": {"edge_types": ",".join(model.edge_types[::-2])},
        "splits": {"edge_splits": "train,test"},
        "excluded": {"excluded": ends},
        "typed exclusions": {"excluded": [*ends, [model.edge_types.index(edge.type) for edge in edges]]},
        "cutoff": {"cutoff": 50},
    }
    together = {name: value for options in each.values() for name, value in options.items()}
    return {"everything": {}, "all at once": together, **each}[request.param]


def for_rows(chosen, count):
    """As the API takes them: a cut-off for each row."""
    options = dict(chosen)
    if "cutoff" in options:
        options["cutoffs"] = [options.pop("cutoff")] * count
    return options


def id_order(node):
    is_number = (
        node.id.isascii() and node.id.isdigit() and str(int(node.id)) == node.id and int(node.id) < 2**64
    )
    return (0, int(node.id)) if is_number else (1, node.id.encode())


ORDERS = {
    "stored": lambda edge: 0,
    "weight": lambda edge: -edge.weight,
    "recent": lambda edge: -edge.time,
    "id": lambda edge: id_order(edge.dst),
}


@pytest.mark.parametrize("order", ORDERS)
def test_neighbors_in_each_order(model, graph, chosen, order):
    visible = [model.visible(node, **chosen) for node in model.nodes]
    for limit in (capi.ALL, 3):
        got = graph.neighbors(model.handles, limit, order=order, **DETAILS, **for_rows(chosen, len(visible)))
        wanted = [sorted(edges, key=ORDERS[order])[:limit] for edges in visible]
        assert rows(got, "edges") == [[edge.handle for edge in edges] for edges in wanted]
        described = graph.describe_edges(got["edges"])
        assert all((got[name] == described[name]).all() for name in ("nodes", "types", "weights", "times"))
        assert got["degrees"].tolist() == [len(edges) for edges in visible]
        assert not got["status"].any()


def test_degrees(model, graph, chosen):
    got = graph.degrees(model.handles, **for_rows(chosen, len(model.nodes)))
    assert got["degrees"].tolist() == [len(model.visible(node, **chosen)) for node in model.nodes]


def test_edges_are_found_by_their_ends(model, graph, chosen):
    rng = random.Random(1)
    pairs = [(rng.choice(model.nodes), rng.choice(model.nodes)) for _ in range(300)]
    ends = [[node.handle for node in side] for side in zip(*pairs, strict=True)]
    visible = {node.handle: model.visible(node, **chosen) for node in model.nodes}
    for types in (None, [rng.randrange(len(model.edge_types)) for _ in pairs]):
        got = graph.find_edges(*ends, types, **for_rows(chosen, len(pairs)))
        wanted = [
            [
                e.handle
                for e in visible[src.handle]
                if e.dst is dst and (not types or e.type == model.edge_types[types[i]])
            ]
            for i, (src, dst) in enumerate(pairs)
        ]
        assert any(wanted) and rows(got, "edges") == wanted
        assert got["status"].tolist() == [capi.OK if edges else capi.UNKNOWN for edges in wanted]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("replace", [False, True])
def test_every_row_gets_its_full_fanout_of_allowed_edges(model, graph, chosen, weighted, replace):
    allowed = [
        {e.handle for e in model.visible(node, **chosen) if e.weight or not weighted} for node in model.nodes
    ]
    for fanout in (5, 60):
        options = {"weighted": weighted, "replace": replace, "with_edges": True} | for_rows(
            chosen, len(allowed)
        )
        got = graph.sample_neighbors(model.handles, fanout, 1, **options)
        assert got["nodes"].tolist() == [model.edges[edge].dst.handle for edge in got["edges"]]
        for drawn, edges in zip(rows(got, "edges"), allowed, strict=True):
            assert set(drawn) <= edges
            assert (
                len(drawn if replace else set(drawn))
                == len(drawn)
                == (fanout * bool(edges) if replace else min(fanout, len(edges)))
            )


def draw(graph, node, fanout, chosen, count=DRAWS, **options):
    """One node many times in one request: each position gets its own draw."""
    got = graph.sample_neighbors(
        [node.handle] * count, fanout, 7, with_edges=True, **options, **for_rows(chosen, count)
    )
    return got["edges"].reshape(count, -1)


def weights_of(edges, weighted):
    return {edge.handle: edge.weight if weighted else 1 for edge in edges}


@pytest.mark.plain
@pytest.mark.parametrize("weighted", [False, True])
def test_sets_drawn_without_replacement_have_their_exact_chances(model, graph, chosen, weighted):
    node = next(n for n in model.nodes if 5 <= sum(e.weight > 0 for e in model.visible(n, **chosen)) <= 9)
    drawn = draw(graph, node, 3, chosen, weighted=weighted)
    naive.assert_drawn_by(
        map(frozenset, drawn.tolist()), naive.subsets(weights_of(model.visible(node, **chosen), weighted), 3)
    )


@pytest.mark.plain
@pytest.mark.parametrize("weighted", [False, True])
def test_draws_with_replacement_follow_the_weights(model, graph, chosen, weighted):
    busy = max((n for n in model.nodes if n is not model.hub), key=lambda n: len(model.visible(n, **chosen)))
    for node in (busy, model.hub):
        drawn = draw(graph, node, 10, chosen, 3000, weighted=weighted, replace=True)
        naive.assert_drawn_by(drawn.ravel(), weights_of(model.visible(node, **chosen), weighted))


@pytest.mark.parametrize("fanout", [2, 50])
def test_a_hub_is_drawn_by_weight_without_replacement(model, graph, fanout):
    """Weighted draws come out in the order drawn, so the second has a chance that can be written down."""
    weights = weights_of(model.visible(model.hub), True)
    total = sum(weights.values())
    after_any = sum(weight / total / (total - weight) for weight in weights.values())
    second = {
        edge: weight * (after_any - weight / total / (total - weight)) for edge, weight in weights.items()
    }
    drawn = draw(graph, model.hub, fanout, {}, 4000, weighted=True)
    naive.assert_drawn_by(drawn[:, 0], weights)
    naive.assert_drawn_by(drawn[:, 1], second)


@pytest.mark.parametrize("fanout", [10, 100])
def test_a_hub_is_drawn_uniformly_without_replacement(model, graph, fanout):
    drawn = draw(graph, model.hub, fanout, {}, 3000)
    one_of_each = drawn[np.arange(len(drawn)), np.random.default_rng(0).integers(fanout, size=len(drawn))]
    naive.assert_drawn_by(one_of_each, weights_of(model.hub.out, False))
    counts = collections.Counter(drawn.ravel().tolist())
    expected = drawn.size / len(model.hub.out)
    assert all(abs(counts[edge.handle] - expected) < 5 * expected**0.5 for edge in model.hub.out)


def test_each_row_has_its_own_cutoff(model, graph):
    cutoffs = [-100, 0, 1, 40, 100]
    got = graph.neighbors([model.hub.handle] * len(cutoffs), cutoffs=cutoffs, with_edges=True)
    assert rows(got, "edges") == [
        [e.handle for e in model.visible(model.hub, cutoff=time)] for time in cutoffs
    ]
