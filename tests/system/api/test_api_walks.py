"""Walks against their exact distributions."""

import collections
import itertools

import pytest

import capi
import naive
from capi import rows

WALKS = 20_000


def step_chances(model, previous, current, leg=None, weighted=False, p=1, q=1, **chosen):
    if leg:
        chosen["edge_types"] = leg.replace("|", ",")
    linked = (
        {edge.dst.handle for edge in model.visible(model.nodes[previous], **chosen)}
        if previous is not None
        else None
    )
    weights = collections.Counter()
    for edge in model.visible(model.nodes[current], **chosen):
        node = edge.dst.handle
        bias = 1 if linked is None else 1 / p if node == previous else 1 if node in linked else 1 / q
        weights[node] += bias * (edge.weight if weighted else 1)
    return {node: weight / weights.total() for node, weight in weights.items() if weight}


def path_chances(model, start, length, metapath="", restart=0, **options):
    """The chance of every whole path, by following each in turn."""
    legs = metapath.split(",")
    chances = collections.Counter()

    def extend(path, previous, leg, chance):
        steps = len(path) <= length and step_chances(
            model, previous, path[-1], legs[leg % len(legs)], **options
        )
        if not steps:
            chances[path] += chance
            return
        if restart:
            extend((*path, start), None, 0, chance * restart)
        for node, share in steps.items():
            extend((*path, node), path[-1], leg + 1, chance * (1 - restart) * share)

    extend((start,), None, 0, 1)
    return chances


def small_start(model):
    """A node with few neighbours, some of which link back and some to each other, so that p and q matter."""

    def score(node):
        near = {edge.dst.handle for edge in model.visible(node) if edge.weight} - {node.handle}
        beyond = [
            edge.dst.handle for handle in near for edge in model.visible(model.nodes[handle]) if edge.weight
        ]
        return len(near) <= 8, node.handle in beyond, len(near & set(beyond))

    return max(model.nodes, key=score).handle


@pytest.mark.plain
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weighted": True},
        {"p": 0.5, "q": 2},
        {"p": 4, "q": 0.25, "weighted": True},
        {"p": 0.02, "q": 10},  # most plain trials fail, so the step back is drawn apart
        {"p": 0.05, "q": 0.5, "weighted": True},
        {"p": 500, "q": 1000},  # and here many steps are drawn from whole rows
        {"p": 500, "q": 1000, "weighted": True, "edge_splits": "train,valid"},
        {"restart": 0.3},
        {"restart": 0.3, "p": 2, "q": 0.5},
    ],
    ids=str,
)
def test_paths_have_their_exact_chances(model, graph, options):
    start, count = small_start(model), WALKS // (8 if options.get("q") == 1000 else 1)
    paths = rows(graph.walk([start] * count, 2, 1, **options))
    naive.assert_drawn_by(map(tuple, paths), path_chances(model, start, 2, **options))


@pytest.mark.plain
def test_later_steps_remember_the_right_node(model, graph):
    """Over long walks, the step after the commonest pair of nodes has that pair's chances."""
    options = {"p": 0.5, "q": 4}
    after = collections.defaultdict(list)
    for path in rows(graph.walk([small_start(model)] * 3000, 30, 2, **options)):
        for previous, current, node in zip(path[1:], path[2:], path[3:], strict=False):
            after[previous, current].append(node)
    varied = [pair for pair in after if 2 < len(set(after[pair])) < 30]
    assert len(varied) >= 5
    for pair in sorted(varied, key=lambda pair: -len(after[pair]))[:5]:
        naive.assert_drawn_by(after[pair], step_chances(model, *pair, **options))


@pytest.mark.parametrize("restart", [0, 0.4])
def test_a_metapath_repeats_its_types(model, graph, restart):
    metapath = "buys|views,likes" if model.typed else "edge,edge"
    start = small_start(model)
    paths = rows(graph.walk([start] * WALKS, 3, 3, metapath=metapath, restart=restart))
    naive.assert_drawn_by(map(tuple, paths), path_chances(model, start, 3, metapath, restart))


@pytest.mark.parametrize("weighted", [False, True])
def test_only_a_dead_end_stops_a_walk(model, graph, weighted):
    targets = [
        {e.dst.handle for e in model.visible(node) if e.weight or not weighted} for node in model.nodes
    ]
    paths = rows(graph.walk(list(model.handles) * 20, 25, 4, weighted=weighted))
    assert [path[0] for path in paths] == list(model.handles) * 20
    assert {1, 26} < {len(path) for path in paths} <= set(range(1, 27))
    for path in paths:
        assert all(node in targets[before] for before, node in itertools.pairwise(path))
        assert len(path) == 26 or not targets[path[-1]]


def test_walks_keep_off_excluded_edges(model, graph):
    start = small_start(model)
    excluded = [[start], [model.visible(model.nodes[start])[0].dst.handle]]
    paths = rows(graph.walk([start] * WALKS, 2, 5, excluded=excluded, q=2))
    naive.assert_drawn_by(map(tuple, paths), path_chances(model, start, 2, excluded=excluded, q=2))


def test_walks_may_be_made_in_pieces_and_of_no_length(model, graph):
    starts = list(model.handles) * 10
    assert (
        rows(graph.walk(starts[100:], 5, 6, q=2, first_position=100))
        == rows(graph.walk(starts, 5, 6, q=2))[100:]
    )
    assert rows(graph.walk([3, 4], 0, 1)) == [[3], [4]]
    assert rows(graph.walk([], 5, 1)) == []
    with pytest.raises(capi.Error, match="ELIMIT: a walk may have at most"):
        graph.walk([0], 2**40, 1)
    with pytest.raises(capi.Error, match="ERANGE: the node handle 500 at position 1"):
        graph.walk([0, 500], 2, 1)
