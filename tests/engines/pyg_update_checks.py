"""pontis.torch on an updated graph. test_pyg.py runs these in the Python that has PyTorch."""

import collections

import numpy as np
import pandas as pd
import pytest
import torch

import pontis
from pontis.torch import LinkLoader, LinkNeighborLoader, NeighborLoader, NodeLoader

COUNT, BUILT, GONE = 40, 12, 60
ALL = ["all", "all"]


def frames(timed):
    """Nodes from COUNT on are removed, and those from BUILT to COUNT added: the handles pass the count."""
    random, ids = np.random.default_rng(0), np.arange(COUNT + GONE)
    nodes = pd.DataFrame({"id": ids, "x": ids / 2, "label": np.array(["a", "b", "c"])[ids % 3]})
    nodes["split"] = np.where(ids % 4, "train", "test")
    pairs = random.permutation([(a, b) for a in ids for b in range(a)])[:900]
    edges = pd.DataFrame({"src": pairs[:, 0], "dst": pairs[:, 1], "row": random.random(900)})
    edges["split"] = np.repeat(["train", "valid", "test"], 300)
    if timed:
        edges["time"] = np.arange(900)
    return nodes, edges


def updated_and_fresh(folder, timed=False, typed=False):
    nodes, edges = frames(timed)
    if typed:  # one edge type with four relations
        nodes["type"] = np.where(nodes.id % 2, "odd", "even")

    def among(ids):
        return edges.src.isin(ids) & edges.dst.isin(ids)

    first, last = nodes[(nodes.id < BUILT) | (nodes.id >= COUNT)], nodes[:COUNT]
    pontis.build(folder / "live", nodes=first, edges=edges[among(first.id)], undirected=True)
    pontis.build(folder / "fresh", nodes=last, edges=edges[among(last.id)], undirected=True)
    live = pontis.Graph(folder / "live")
    live.update(nodes=nodes[BUILT:COUNT], edges=edges[~among(first.id)])
    live.update(remove_nodes=nodes.id[COUNT:])
    assert (live.count_nodes(), live.node_limit) == (COUNT, COUNT + GONE)
    return live, pontis.Graph(folder / "fresh")


def in_ids(batch):
    """A batch whatever the order of its nodes and edges."""
    data = batch if not hasattr(batch, "to_homogeneous") else batch.to_homogeneous(["x", "n_id"], [])
    found = {
        "nodes": sorted(zip(data.n_id.tolist(), data.x.flatten().tolist(), strict=True)),
        "edges": sorted(data.n_id[data.edge_index].T.tolist()),
    }
    if "y" in data:
        found["y"] = sorted(zip(data.n_id.tolist(), data.y.tolist(), strict=False))
    if "edge_label_index" in data:
        found["pairs"] = sorted(data.n_id[data.edge_label_index].T.tolist())
    if "edge_attr" in data:
        found["rows"] = sorted(data.edge_attr.flatten().tolist())
    return found


def epoch(loader):
    return sorted(repr(in_ids(batch)) for batch in loader)


ONE = {"batch_size": 1, "with_ids": True}
LOADERS = {
    "nodes": lambda g: NodeLoader(g, ALL, split="train", edge_features="row", **ONE),
    "mask": lambda g: NeighborLoader(g, [-1, -1], torch.arange(COUNT) % 3 == 0, batch_size=5),
    "links": lambda g: LinkLoader(g, ALL, split="valid", negatives=0, edge_features="row", **ONE),
    "train links": lambda g: LinkLoader(g, ALL, negatives=0, **ONE),
    "pairs": lambda g: LinkNeighborLoader(g, [-1], torch.arange(COUNT).view(2, -1), temporal=False),
}


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("name", LOADERS)
def test_batches_are_those_of_a_fresh_build(tmp_path, name, timed):
    live, fresh = map(LOADERS[name], updated_and_fresh(tmp_path, timed))
    assert live.temporal == fresh.temporal == (timed and "links" in name)
    assert epoch(live) == epoch(fresh)


def test_counts_by_relation_reach_added_nodes(tmp_path):
    def loader(graph):
        return NodeLoader(graph, num_neighbors=[COUNT, COUNT], labels=False, **ONE)

    live, fresh = map(loader, updated_and_fresh(tmp_path, typed=True))
    assert live.metadata() == fresh.metadata() and epoch(live) == epoch(fresh)


def test_negatives_are_the_nodes_that_exist_and_no_edges(tmp_path):
    live, _ = updated_and_fresh(tmp_path)
    given = torch.tensor(live.pass_edges().tolist()).T
    for loader in (
        LinkLoader(live, [1], negatives=20, with_ids=True),
        LinkNeighborLoader(live, [1], given, neg_sampling_ratio=20, batch_size=64),
    ):
        pairs = torch.hstack([b.n_id[b.edge_label_index[:, b.edge_label == 0]] for b in loader])
        assert set(pairs[1].tolist()) == set(range(COUNT))
        assert not live.find_edges(*pairs).counts.any()


def test_no_pair_is_mistaken_for_a_given_one(tmp_path):
    """Keys made of two handles would collide if they went by the count of nodes."""
    pontis.build(tmp_path, edges={"src": [10], "dst": [11]})
    graph = pontis.Graph(tmp_path)
    graph.update(nodes={"id": [0, 1, 12, 13, 2, 3]})
    graph.update(remove_nodes=range(10, 14))
    loader = LinkNeighborLoader(graph, [1], torch.tensor([[0], [2]]), neg_sampling_ratio=1200)
    (batch,) = loader
    drawn = collections.Counter(map(tuple, batch.n_id[batch.edge_label_index[:, 1:]].T.tolist()))
    assert len([pair for pair, count in drawn.items() if count > 50]) == 11


def test_an_added_edge_does_not_give_a_held_out_one_away(tmp_path):
    edges = {"src": [0, 1, 2], "dst": [1, 2, 3], "split": ["train", "test", "train"]}
    pontis.build(tmp_path, edges=edges, reverse=True)
    graph = pontis.Graph(tmp_path)
    graph.update(edges={"src": [1, 2, 3], "dst": [2, 1, 4]})
    for split, pairs in ("train", [[0, 1], [2, 3], [3, 4]]), ("test", [[1, 2]]):
        (batch,) = LinkLoader(graph, ALL, split=split, type="edge", negatives=0, hetero=False, with_ids=True)
        assert sorted(batch.n_id[batch.edge_label_index].T.tolist()) == pairs
        assert [1, 2] not in map(sorted, batch.n_id[batch.edge_index].T.tolist())


def test_a_gap_in_the_node_numbers_is_refused(tmp_path):
    live, _ = updated_and_fresh(tmp_path)
    live.update(remove_nodes=[7])
    with pytest.raises(pontis.InvalidError, match="no id 7"):
        NeighborLoader(live, [2])


@pytest.mark.parametrize("name", ["nodes", "train links"])
def test_a_loader_keeps_its_version(tmp_path, name):
    live, fresh = updated_and_fresh(tmp_path)
    loader = LOADERS[name](live)
    batches = iter(loader)
    first = next(batches)
    live.update(remove_nodes=range(20, COUNT), nodes={"id": [1], "x": [-1], "label": ["new"]})
    assert epoch([first, *batches]) == epoch(loader) == epoch(LOADERS[name](fresh))
    assert loader.graph.nodes(handles=first.handle).tolist() == first.n_id.tolist()
    assert (loader.graph.version, live.refresh()) == (2, 3)
    assert max(batch.n_id.max() for batch in LOADERS[name](live)) < 20
    for move in loader.graph.refresh, lambda: loader.graph.update(remove_nodes=[1]):
        with pytest.raises(pontis.InvalidError, match="stays at version 2"):
            move()
    assert live.refresh() == 3


def test_ranks_must_name_their_version(tmp_path):
    live, _ = updated_and_fresh(tmp_path)
    with pytest.raises(pontis.InvalidError, match="graph_version=N"):
        NodeLoader(live, [2], rank=0, world_size=2)
    live.update(remove_nodes=[0])
    graphs = live.at(2), pontis.Graph(tmp_path / "live", graph_version=2)
    loaders = [NodeLoader(g, [2], rank=r, world_size=2, with_ids=True) for r, g in enumerate(graphs)]
    seeds = [seed for loader in loaders for b in loader for seed in b.n_id[: b.batch_size].tolist()]
    assert sorted(seeds) == list(range(COUNT))


def test_a_worker_of_a_data_loader_reads_the_same_version(tmp_path):
    live, _ = updated_and_fresh(tmp_path)
    earlier = live.at(1)
    loader = torch.utils.data.DataLoader(
        [earlier], None, collate_fn=repr, num_workers=1, multiprocessing_context="spawn"
    )
    assert list(loader) == [repr(earlier)] and f"version 1: {COUNT + GONE} nodes" in repr(earlier)


def test_later_train_examples_leave_the_cutoffs_on(tmp_path):
    times = np.arange(600)
    split = np.where(times // 200 == 1, "test", "train")
    nodes = pd.DataFrame({"id": times, "time": times, "split": split})
    edges = pd.DataFrame({"src": times, "dst": times // 3, "time": times, "split": split})
    pontis.build(tmp_path, nodes=nodes[:400], edges=edges[:400], undirected=True)
    graph = pontis.Graph(tmp_path)
    graph.update(nodes=nodes[400:], edges=edges[400:])
    assert NodeLoader(graph, ALL, split="test", labels=False).temporal
    for batch in LinkLoader(graph, ALL, split="test", negatives=0, with_ids=True):
        assert batch.n_id.max() < 400


def test_cutoffs_are_refused_while_an_update_has_left_out_a_time(tmp_path):
    nodes, edges = frames(timed=True)
    pontis.build(tmp_path / "G", nodes=nodes.assign(time=nodes.id), edges=edges)
    graph = pontis.Graph(tmp_path / "G")
    graph.update(edges=[{"src": 1, "dst": 2}])
    for loader, options in (LinkLoader, {}), (NodeLoader, {"temporal": True}):
        with pytest.raises(pontis.DataError, match=r"edges without a time.*temporal=False"):
            loader(graph, fanouts=ALL, split="test", **options)
        assert next(iter(loader(graph, fanouts=ALL, split="test", temporal=False))).num_nodes
    graph.update(remove_edges=[{"src": 1, "dst": 2}])
    assert LinkLoader(graph, fanouts=ALL, split="test").temporal
