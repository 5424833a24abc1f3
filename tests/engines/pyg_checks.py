"""Tests of pontis.torch. test_pyg.py runs them in the Python that has PyTorch."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import GraphSAGE, HGTConv, RGCNConv, to_hetero

import pontis
from pontis.torch import LinkLoader, NodeLoader

NODES, USERS, ITEMS = 90, 40, 25
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(NODES, 4)).astype(np.float32)
PAIRS = np.unique(RANDOM.integers(NODES, size=(400, 2)), axis=0)
TIMES = RANDOM.permutation(len(PAIRS))
BUYS = np.unique(RANDOM.integers([USERS, ITEMS], size=(120, 2)), axis=0)
USER_X, ITEM_X = (RANDOM.normal(size=size).astype(np.float32) for size in [(USERS, 3), (ITEMS, 5)])
BOUGHT = ("user", "buys", "item")


@pytest.fixture
def built(tmp_path):
    def build(**arguments):
        pontis.build(tmp_path / "G", **arguments)
        return pontis.Graph(tmp_path / "G")

    return build


@pytest.fixture
def directed(built):
    nodes = {"x": X, "label": np.arange(NODES) % 12, "time": np.arange(NODES) * 4}
    nodes["split"] = ["train", "train", "test"] * (NODES // 3)
    number = np.arange(len(PAIRS))
    edges = {"src": PAIRS[:, 0], "dst": PAIRS[:, 1], "time": TIMES, "weight": number + 1, "e": number * 0.5}
    return built(nodes=nodes, edges=edges)


@pytest.fixture(params=["reverse", "undirected"])
def shop(built, request):
    nodes = {"user": {"x": USER_X, "label": np.arange(USERS) % 2}, "item": {"x": ITEM_X}, "tag": {"id": [0]}}
    edges = {BOUGHT: {"src": BUYS[:, 0], "dst": BUYS[:, 1], "price": BUYS @ [100.0, 1]}}
    return built(nodes=nodes, edges=edges, **{request.param: True})


def pairs(index, sources, targets):
    return list(zip(sources.n_id[index[0]].tolist(), targets.n_id[index[1]].tolist(), strict=True))


def seeds(loader):
    return [node for batch in loader for node in batch.n_id[: batch.batch_size].tolist()]


def test_whole_neighbourhoods_give_the_full_graphs_output(directed):
    model = GraphSAGE(4, 8, num_layers=2)
    whole = model(torch.from_numpy(X), torch.from_numpy(PAIRS[:, ::-1].T.copy()))
    for batch in NodeLoader(directed, ["all", "all"], batch_size=16, with_ids=True):
        batch.validate()
        own = batch.n_id[: batch.batch_size]
        torch.testing.assert_close(model(batch.x, batch.edge_index)[: len(own)], whole[own])
        trimmed = model(
            batch.x,
            batch.edge_index,
            num_sampled_nodes_per_hop=batch.num_sampled_nodes,
            num_sampled_edges_per_hop=batch.num_sampled_edges,
        )
        torch.testing.assert_close(trimmed[: len(own)], whole[own])
        assert batch.y.dtype == torch.int64 and batch.y.tolist() == (own % 12).tolist()


def test_edges_carry_their_details_and_respect_the_fanout_and_time(directed):
    details = {"with_ids": True, "with_weights": True, "with_times": True, "edge_features": "e"}
    (batch,) = NodeLoader(directed, [2, 2], split="test", temporal=True, **details)
    numbers = (batch.edge_attr[:, 0] * 2).long()
    assert len(numbers) and pairs(batch.edge_index.flip(0), batch, batch) == [*map(tuple, PAIRS[numbers])]
    assert batch.edge_weight.tolist() == (numbers + 1).tolist()
    assert batch.edge_time.tolist() == TIMES[numbers].tolist()
    assert batch.edge_index[1].bincount().max() == 2
    is_own = batch.edge_index[1] < batch.batch_size
    assert (batch.edge_time < batch.n_id[batch.batch[batch.edge_index[1]]] * 4 + is_own).all()


@pytest.mark.parametrize("choice", [{"split": "train"}, {"nodes": [n for n in range(NODES) if n % 3 < 2]}])
def test_epochs_differ_repeat_and_are_shared_by_ranks(directed, choice):
    def loader(**more):
        return NodeLoader(directed, [2], batch_size=8, with_ids=True, **choice, **more)

    both = loader()
    first, second = seeds(both), seeds(both)
    assert first != second and sorted(first) == sorted(second) == [n for n in range(NODES) if n % 3 < 2]
    resumed = loader(threads=0)
    resumed.set_epoch(1)
    assert seeds(resumed) == second != seeds(loader(seed=1))
    ranks = [loader(rank=rank, world_size=7) for rank in range(7)]
    assert sorted(node for rank in ranks for node in seeds(rank)) == sorted(first)
    assert {len(list(rank)) for rank in ranks} == {len(ranks[0])} == {2}


def test_links_to_predict_are_hidden_and_negatives_are_no_edges(directed):
    stored, seen = set(map(tuple, PAIRS.tolist())), []
    for batch in LinkLoader(directed, ["all", "all"], negatives=2, batch_size=64, with_ids=True):
        asked = pairs(batch.edge_label_index, batch, batch)
        count = len(asked) // 3
        assert batch.edge_label.tolist() == [1] * count + [0] * 2 * count
        assert not stored & set(asked[count:])
        visible = pairs(batch.edge_index, batch, batch)
        assert visible and not set(asked[:count]) & {*visible, *(pair[::-1] for pair in visible)}
        seen += asked[:count]
    assert sorted(seen) == sorted(stored)


def test_a_temporal_link_sees_only_its_past(directed):
    batch = next(iter(LinkLoader(directed, [3, 3], temporal=True, with_times=True, batch_size=32)))
    cutoffs = torch.empty(batch.edge_label_index.numel(), dtype=torch.int64)
    cutoffs[batch.edge_label_index] = batch.edge_label_time
    assert batch.num_edges and (batch.edge_time < cutoffs[batch.batch[batch.edge_index[1]]]).all()


def split_by_time(built, edge_times):
    """A ring whose node i has the time i."""
    ids = np.arange(NODES)
    edges = {"src": ids, "dst": np.roll(ids, 1)} | ({} if edge_times is None else {"time": edge_times})
    nodes = {"x": X, "label": ids % 2, "time": ids, "split": np.where(ids < 60, "train", "test")}
    return built(nodes=nodes, edges=edges, undirected=True)


@pytest.mark.parametrize("seeds", [{"split": "test"}, {"nodes": range(60, NODES)}])
def test_nodes_split_by_time_see_only_their_past_unasked(built, seeds):
    graph = split_by_time(built, np.arange(NODES))
    for options, later in ({}, 0), ({"temporal": False}, 29):
        (batch,) = NodeLoader(graph, ["all"], with_ids=True, with_times=True, **seeds, **options)
        assert batch.num_edges and (batch.edge_time > batch.n_id[batch.edge_index[1]]).sum() == later


def test_links_split_by_time_see_only_their_past_unasked(built):
    timed = {"src": PAIRS[:, 0], "dst": PAIRS[:, 1], "time": TIMES}
    split = np.where(TIMES < 300, "train", "test")
    graph = built(edges={"buys": timed | {"split": split}, "views": timed | {"dst": PAIRS[::-1, 1]}})
    (batch,) = LinkLoader(graph, [3], hetero=False, with_times=True, negatives=0)
    cutoffs = torch.empty(batch.edge_label_index.numel(), dtype=torch.int64)
    cutoffs[batch.edge_label_index] = batch.edge_label_time
    assert batch.num_edges and (batch.edge_time < cutoffs[batch.batch[batch.edge_index[1]]]).all()
    assert not batch.edge_label_type.any()
    assert not LinkLoader(graph, [3], type="buys", temporal=False).temporal


def test_other_splits_get_no_cutoffs(directed):
    assert not NodeLoader(directed, [2]).temporal and not LinkLoader(directed, [2]).temporal


@pytest.mark.parametrize(
    ("edge_times", "message"), [(None, "edges without times lead"), (np.full(NODES, 9000), "hide every edge")]
)
def test_a_future_that_cannot_be_hidden_is_refused(built, edge_times, message):
    graph = split_by_time(built, edge_times)
    with pytest.raises(pontis.InvalidError, match=f"{message}.*temporal=False"):
        NodeLoader(graph, [2], split="train")
    assert next(iter(NodeLoader(graph, [2], split="train", temporal=False))).num_edges


def test_an_example_needs_a_time(built):
    times = [None, *range(1, NODES)]
    edges = {"src": PAIRS[:NODES, 0], "dst": PAIRS[:NODES, 1], "time": times}
    graph = built(nodes={"label": np.arange(NODES) % 2, "time": times}, edges=edges)
    for loader in NodeLoader, LinkLoader:
        with pytest.raises(pontis.InvalidError, match=r"has no time.*temporal=False"):
            loader(graph, [2], temporal=True)
    (batch,) = NodeLoader(graph, ["all"], nodes=[0], labels=False, temporal=True)
    assert batch.num_edges == (PAIRS[:, 0] == 0).sum()


def test_held_out_links_are_predicted_from_train_edges(built):
    graph = built(
        edges={"src": PAIRS[:, 0], "dst": PAIRS[:, 1]}, undirected=True, split_edges=(0.6, 0.2, 0.2)
    )
    train, test = (set(graph.pass_edges(edge_splits=split)) for split in ("train", "test"))
    (batch,) = LinkLoader(graph, ["all"], split="test", with_ids=True)
    assert set(pairs(batch.edge_label_index[:, batch.edge_label == 1], batch, batch)) == test
    assert batch.num_edges and set(pairs(batch.edge_index, batch, batch)) <= train


def test_a_later_reverse_of_a_held_out_link_is_in_no_batch(built):
    edges = {"src": [0, 1, 1], "dst": [1, 0, 2], "time": [1, 2, 3], "split": ["test", "train", "train"]}
    batches = list(LinkLoader(built(edges=edges), ["all"], batch_size=1, negatives=0, with_ids=True))
    assert [pair for batch in batches for pair in pairs(batch.edge_label_index, batch, batch)] == [(1, 2)]
    assert not any(batch.num_edges for batch in batches)


def test_typed_batches_give_the_full_graphs_output(shop):
    loader = NodeLoader(
        shop, ["all", "all"], type="user", batch_size=16, with_ids=True, edge_features="price"
    )
    back = ("item", shop.schema.reverse["buys"], "user")
    assert sorted(loader.metadata()[1]) == [back, BOUGHT]
    model = to_hetero(GraphSAGE((-1, -1), 8, num_layers=2), (["user", "item"], loader.metadata()[1]))
    buys = torch.from_numpy(BUYS.T.copy())
    inputs = {"user": torch.from_numpy(USER_X), "item": torch.from_numpy(ITEM_X)}
    whole = model(inputs, {BOUGHT: buys, back: buys.flip(0)})["user"]
    for batch in loader:
        own = batch["user"].n_id[: batch["user"].batch_size]
        torch.testing.assert_close(model(batch.x_dict, batch.edge_index_dict)["user"][: len(own)], whole[own])
        assert batch["user"].y.tolist() == (own % 2).tolist() and batch["tag"].num_nodes == 0
        for relation, index in (BOUGHT, batch[BOUGHT].edge_index), (back, batch[back].edge_index.flip(0)):
            prices = [100 * user + item for user, item in pairs(index, batch["user"], batch["item"])]
            assert batch[relation].edge_attr[:, 0].tolist() == prices
    attention = HGTConv(-1, 8, (["user", "item"], loader.metadata()[1]))
    assert attention(batch.x_dict, batch.edge_index_dict)["user"].shape == (batch["user"].num_nodes, 8)


def test_typed_links_have_negatives_of_the_targets_type(shop):
    stored, seen = set(map(tuple, BUYS.tolist())), []
    for batch in LinkLoader(shop, [3, 3], type="buys", batch_size=32, with_ids=True):
        asked = pairs(batch[BOUGHT].edge_label_index, batch["user"], batch["item"])
        assert [pair in stored for pair in asked] == batch[BOUGHT].edge_label.bool().tolist()
        assert not set(asked) & set(pairs(batch[BOUGHT].edge_index, batch["user"], batch["item"]))
        seen += [pair for pair in asked if pair in stored]
    assert sorted(seen) == sorted(stored)


def test_edge_types_in_one_data(built):
    kinds = np.array(["a", "b"])[PAIRS.sum(1) % 2]
    graph = built(nodes={"x": X}, edges={"src": PAIRS[:, 0], "dst": PAIRS[:, 1], "type": kinds})
    (batch,) = LinkLoader(graph, [3], edge_types=["a", "b"], hetero=False, with_ids=True, negatives=0)
    assert batch.edge_label_type.tolist() == (batch.n_id[batch.edge_label_index].sum(0) % 2).tolist()
    (batch,) = NodeLoader(graph, [3], hetero=False, with_ids=True)
    assert batch.edge_type.tolist() == (batch.n_id[batch.edge_index].sum(0) % 2).tolist()
    assert RGCNConv(4, 2, 2)(batch.x, batch.edge_index, batch.edge_type).shape == (NODES, 2)


def test_a_relation_that_was_not_listed_is_named(shop):
    with pytest.raises(pontis.NotFoundError, match=r"a batch has an edge \('item', '\w*buys', 'user'\)"):
        list(NodeLoader(shop, [2, 2], type="user", relations=[BOUGHT]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "valid"}, "0 seeds"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"rank": 1}, "rank and world_size together"),
        ({"features": "z"}, 'unknown node feature "z"'),
        ({"edge_types": "knows"}, "knows"),
        ({"nodes": [1], "split": "train"}, "not both"),
        ({"workers": 2}, "takes no option 'workers'"),
    ],
)
def test_a_wrong_option_is_refused_at_once(directed, options, message):
    with pytest.raises((pontis.Error, TypeError), match=message):
        NodeLoader(directed, [2], **options)
