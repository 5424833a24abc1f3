"""Conditions and time windows in pontis.torch, against pandas. test_pyg.py runs these in PyTorch's Python."""

import numpy as np
import pandas as pd
import pytest
import torch

import pontis
from pontis.torch import LinkLoader, LinkNeighborLoader, NeighborLoader, NodeLoader

COUNT = 40
IDS = np.arange(COUNT)
NODES = pd.DataFrame({"id": IDS, "x": IDS / 1, "price": IDS % 10, "time": 100 + 5 * IDS})
PAIRS = np.random.default_rng(0).permutation([(a, b) for a in IDS for b in range(a)])[:300]
EDGES = pd.DataFrame(
    {"src": PAIRS[:, 0], "dst": PAIRS[:, 1], "time": range(300), "stars": np.arange(300) % 5}
)
HOP_FILTERS = [
    ({"edge_where": "stars >= :least", "parameters": {"least": 3}}, "stars >= 3"),
    ({"neighbor_where": "price in :prices", "parameters": {"prices": torch.arange(5)}}, "dst % 10 < 5"),
    ({"after": 90}, "time > 90"),
    ({"window": 50}, "time >= @end - 50"),
]


def build(folder, nodes=NODES):
    pontis.build(folder / "G", nodes=nodes, edges=EDGES)
    return pontis.Graph(folder / "G")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return build(tmp_path_factory.mktemp("filters"))


def seeds(loader):
    return sorted(n for batch in loader for n in batch.n_id[: batch.batch_size].tolist())


def visible(sources, end, query):
    """The times of the edges, which tell them apart. Those of a seed node end just after its own time."""
    return sorted(EDGES.query(f"src in @sources and time < @end and {query}").time)


def test_where_chooses_the_seeds_and_not_their_neighbours(graph):
    def cheap():
        return {"where": "price in :prices", "parameters": {"prices": iter([0, 1])}, "batch_size": 3}

    loader = NodeLoader(graph, ["all"], with_ids=True, **cheap())
    assert seeds(loader) == seeds(loader) == IDS[IDS % 10 < 2].tolist() and len(loader.dataset) == 8
    assert sum(batch.num_edges for batch in loader) == len(EDGES.query("src % 10 < 2"))
    assert seeds(NeighborLoader(graph, [1], **cheap())) == seeds(loader)
    assert seeds(NodeLoader(graph, [1], nodes=[5, 11, 20], with_ids=True, **cheap())) == [11, 20]
    with pytest.raises(pontis.InvalidError, match="no seed meets where"):
        NeighborLoader(graph, [1], where="price > 99")

    (batch,) = NeighborLoader(graph, [1], torch.tensor([5, 20, 7, 11]), input_time=[1, 2, 3, 4], **cheap())
    assert batch.n_id[:2].tolist() == [20, 11]
    assert (batch.input_id.tolist(), batch.seed_time.tolist()) == ([1, 3], [2, 4])


@pytest.mark.parametrize(("options", "query"), HOP_FILTERS)
def test_a_seed_sees_only_such_edges(graph, options, query):
    batches = list(NeighborLoader(graph, [-1], temporal=True, where="price != 3", **options))
    assert len(batches) == 36 and any(batch.num_edges for batch in batches)
    for batch in batches:
        expected = visible(batch.n_id[:1].tolist(), batch.seed_time.item() + 1, query)
        assert sorted(batch.edge_time.tolist()) == expected


@pytest.mark.parametrize(("options", "query"), HOP_FILTERS)
def test_so_does_a_pair(graph, options, query):
    loader = LinkNeighborLoader(
        graph, [-1], temporal=True, target_where="stars = 1 and time > 200", **options
    )
    assert sorted(batch.edge_label_time.item() for batch in loader) == list(range(201, 300, 5))
    for batch in loader:
        ends = batch.n_id[batch.edge_label_index[:, 0]].tolist()
        assert sorted(batch.edge_time.tolist()) == visible(ends, batch.edge_label_time.item(), query)


def test_edge_where_also_chooses_the_edges_to_predict(graph):
    (batch,) = LinkLoader(graph, [1], edge_where="stars = :n", parameters={"n": 2}, negatives=0)
    assert sorted(graph.edges(batch.edge_label_handle.numpy()).times) == list(range(2, 300, 5))
    with pytest.raises(pontis.InvalidError, match="no edge to predict meets edge_where"):
        LinkLoader(graph, [1], edge_where="stars = 9")


@pytest.mark.parametrize(("options", "query"), HOP_FILTERS)
def test_counts_by_relation_are_among_such_edges(tmp_path, options, query):
    graph = build(tmp_path, NODES.assign(type=np.where(IDS % 2, "odd", "even")))
    (batch,) = NodeLoader(graph, num_neighbors=[COUNT], nodes=[38], temporal=True, with_times=True, **options)
    times = sorted(time for store in batch.edge_stores for time in store.edge_time.tolist())
    assert times and times == visible([38], NODES.time[38] + 1, query)


def test_what_would_be_ignored_is_refused(graph, tmp_path):
    for loader in NodeLoader, LinkLoader:
        for options, message in [
            ({"window": 5}, "window needs cut-offs"),
            ({"window": "soon", "temporal": True}, "a duration is"),
            ({"parameters": {"p": 1}}, "parameters are for a condition"),
            ({"edge_where": "type ="}, "at its end"),
            ({"neighbor_where": "price < :p"}, "has been given no value"),
        ]:
            with pytest.raises(pontis.InvalidError, match=message):
                loader(graph, [2], **options)
    with pytest.raises(pontis.InvalidError, match="own edges have columns"):
        LinkNeighborLoader(graph, [2], torch.tensor([[1], [2]]), target_where="stars = 1")
    with pytest.raises(pontis.InvalidError, match="give target_where"):
        LinkLoader(graph, [2], where="price = 1")
    with pytest.raises(TypeError, match="target_where"):
        NodeLoader(graph, [2], target_where="stars = 1")
    untimed = build(tmp_path, NODES.assign(time=NODES.time.astype("Int64").mask(IDS == 7)))
    with pytest.raises(pontis.InvalidError, match="the seed 7 has no time"):
        list(NodeLoader(untimed, [2], nodes=[7], temporal=True, window=5))


def test_a_window_that_hides_every_edge_is_refused(tmp_path):
    with pytest.raises(pontis.InvalidError, match="the cut-offs hide every edge"):
        NodeLoader(build(tmp_path, NODES.assign(time=1000)), [2], temporal=True, window=5)
