"""What pontis.build() takes from PyG, the loaders give back. test_pyg_build.py runs these."""

import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import RandomLinkSplit, ToSparseTensor, ToUndirected

import pontis
from pontis.torch import NeighborLoader, NodeLoader

NODES, EDGES = 30, 80


@pytest.fixture
def built(tmp_path):
    def build(data, **options):
        pontis.build(tmp_path / "G", data, overwrite=True, **options)
        return pontis.Graph(tmp_path / "G")

    return build


def random_edges(sources, targets, count):
    """The last node of each type is left without edges."""
    return torch.stack([torch.randint(sources - 1, (count,)), torch.randint(targets - 1, (count,))])


@pytest.fixture
def data():
    torch.manual_seed(0)
    return Data(
        x=torch.randn(NODES, 4, requires_grad=True),
        y=torch.arange(NODES) % 3,
        train_mask=torch.arange(NODES) < 10,
        val_mask=torch.arange(NODES) >= 25,
        pos=torch.randn(NODES, 2).bfloat16(),
        name=[f"n{i}" for i in range(NODES)],
        edge_index=random_edges(NODES, NODES, EDGES),
        edge_attr=torch.randn(EDGES, 2),
        edge_weight=torch.rand(EDGES),
        time=torch.randperm(EDGES),
    )


def whole(graph, **options):
    """A batch of all nodes and edges."""
    (batch,) = NodeLoader(graph, ["all"], batch_size=1000, with_ids=True, temporal=False, **options)
    return batch


def rows(*columns):
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def test_a_data_comes_back_as_it_was(built, data):
    graph = built(data)
    batch = whole(graph, features="x", edge_features="edge_attr", with_weights=True, with_times=True)
    ids = batch.n_id
    assert sorted(ids.tolist()) == list(range(NODES))
    assert torch.equal(batch.x, data.x[ids]) and torch.equal(batch.y, data.y[ids])
    assert rows(*ids[batch.edge_index], batch.edge_attr, batch.edge_weight, batch.edge_time) == rows(
        *data.edge_index, data.edge_attr, data.edge_weight, data.time
    )
    assert graph.nodes(range(NODES)).splits.tolist() == ["train"] * 10 + ["none"] * 15 + ["valid"] * 5
    assert graph.features("pos", range(NODES)).tolist() == data.pos.tolist()
    assert list(graph.values("name", [7])) == [b"n7"]


def test_a_model_computes_what_it_would_in_pyg(built, data):
    model = GraphSAGE(4, 8, num_layers=2)
    expected = model(data.x, data.edge_index)
    for batch in NodeLoader(built(data), ["all", "all"], features="x", batch_size=8, with_ids=True):
        own = batch.n_id[: batch.batch_size]
        torch.testing.assert_close(model(batch.x, batch.edge_index)[: len(own)], expected[own])


@pytest.fixture
def shop():
    torch.manual_seed(0)
    shop = HeteroData()
    shop["user"].x, shop["item"].x, shop["tag"].num_nodes = torch.randn(9, 3), torch.randn(7, 5), 4
    for relation in (
        ("user", "buys", "item"),
        ("user", "to", "tag"),
        ("item", "to", "tag"),
        ("tag", "to", "tag"),
    ):
        shop[relation].edge_index = random_edges(shop[relation[0]].num_nodes, shop[relation[2]].num_nodes, 12)
    shop["buys"].edge_attr = torch.randn(12, 2)
    return shop


def edges_by_type(data):
    def ids(type):
        return data[type].n_id if "n_id" in data[type] else torch.arange(data[type].num_nodes)

    return {
        (source, name, target): rows(
            ids(source)[store.edge_index[0]],
            ids(target)[store.edge_index[1]],
            store.get("edge_attr", torch.zeros(store.num_edges)),
        )
        for (source, name, target), store in data.edge_items()
    }


@pytest.mark.parametrize("transform", [lambda data: data, ToUndirected()], ids=["directed", "both ways"])
def test_a_heterodata_comes_back_with_its_triples(built, shop, transform):
    shop = transform(shop)
    batch = whole(built(shop), edge_features="edge_attr")
    assert edges_by_type(batch) == edges_by_type(shop)
    assert {type: batch[type].num_nodes for type in batch.node_types} == {"user": 9, "item": 7, "tag": 4}
    assert torch.equal(batch["item"].x, shop["item"].x[batch["item"].n_id])


def test_edges_that_are_stored_both_ways_are_not_turned(built, shop):
    graph = built(shop, reverse=True)
    bought = graph.pass_edges(0, 12, edge_types="buys")
    assert rows(bought.sources.bare_ids, bought.targets.bare_ids) == rows(*shop["buys"].edge_index)
    assert edges_by_type(shop).items() <= edges_by_type(whole(graph, edge_features="edge_attr")).items()


def test_a_type_without_attributes_has_the_nodes_that_its_edges_imply(built):
    data = HeteroData({("a", "to", "b"): {"edge_index": torch.tensor([[0, 4], [2, 2]])}})
    assert [built(data).count_nodes(type) for type in "ab"] == [5, 3]


def test_as_many_edges_as_nodes_are_told_apart_by_name(built):
    ring = torch.tensor([[0, 1, 2], [1, 2, 0]])
    graph = built(Data(x=torch.eye(3).to_sparse_csr(), edge_index=ring, edge_attr=torch.ones(3, 1)))
    assert {feature.name: feature.of for feature in graph.schema.features} == {
        "x": "node",
        "edge_attr": "edge",
    }
    assert graph.features("x", [0, 1, 2]).tolist() == torch.eye(3).tolist()


@pytest.mark.parametrize("name", ["weight", "time"])
def test_as_many_edges_as_nodes_leave_a_bare_name_open(built, name):
    with pytest.raises(pontis.InvalidError, match=f"node_{name} or edge_{name}"):
        built(Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2, **{name: torch.tensor([1, 2])}))


@pytest.mark.parametrize(
    ("attributes", "options"),
    [
        ({"y": torch.tensor([0, 1, torch.nan] * 10)}, {}),
        ({"y": torch.tensor([0.0, 1, 2] * 10)}, {}),
        ({"y": torch.tensor([-100, 0, 2] * 10)}, {"missing_label": ""}),
        ({"node_type": torch.tensor([1, 3] * 15), "time": torch.arange(NODES)}, {}),
        ({"node_type": torch.full([NODES], 4)}, {}),
        ({"feat": torch.eye(NODES), "target": torch.arange(NODES) % 2, "node_id": torch.arange(NODES)}, {}),
        ({"x": torch.ones(NODES, 1), "target": torch.arange(NODES) / 2}, {}),
    ],
)
def test_pygs_loader_gives_the_nodes_attributes_as_they_were(built, data, attributes, options):
    graph = built(Data(edge_index=data.edge_index, num_nodes=NODES, **attributes), **options)
    (batch,) = NeighborLoader(graph, [-1], batch_size=NODES)
    torch.testing.assert_close({name: batch[name] for name in attributes}, attributes, equal_nan=True)


def test_pygs_loader_gives_the_edges_types_and_times(built, data):
    data.edge_type = torch.arange(EDGES) % 2 * 2
    (batch,) = NeighborLoader(built(data), [-1], batch_size=NODES)
    assert rows(*batch.edge_index, batch.edge_type, batch.time) == rows(
        *data.edge_index, data.edge_type, data.time
    )


def test_integers_that_the_split_follows_may_be_the_time(built, data):
    data.year, data.test_mask = torch.arange(NODES) + 1990, torch.zeros(NODES).bool()
    with pytest.raises(pontis.BuildError, match=r'kinds={"year": "time"}'):
        built(data)


def test_the_types_labels_need_one_dtype(built, shop):
    shop["user"].y, shop["item"].y = torch.arange(9) % 3, torch.arange(7.0) % 2
    with pytest.raises(pontis.InvalidError, match="one dtype"):
        built(shop)


def test_a_relation_without_edges_may_have_a_count(built, shop):
    shop["tag", "bans", "user"].edge_index = torch.empty(2, 0).long()
    loader = NeighborLoader(built(shop), {key: [2] for key in shop.edge_types}, "item", batch_size=7)
    (batch,) = loader
    assert set(batch.edge_types) == set(loader.metadata()[1]) == set(shop.edge_types)
    assert batch["bans"].edge_index.shape == (2, 0)


def test_what_has_no_place_is_refused_until_it_is_skipped(built, data):
    train, _, _ = RandomLinkSplit(add_negative_train_samples=False)(data)
    with pytest.raises(pontis.InvalidError, match=r'{"edge_label": "skip", "edge_label_index": "skip"}'):
        built(train)
    graph = built(train, kinds={"edge_label": "skip", "edge_label_index": "skip"})
    assert graph.count_edges() == train.num_edges


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train_mask": torch.ones(NODES, 10).bool()}, r"mask\[:, 0\]"),
        ({"image": torch.ones(NODES, 2, 2)}, r'data: the column "image".*\(30, 2, 2\)'),
        ({"y": torch.ones(NODES, 1)}, r"y\.view\(-1\)"),
        ({"y": torch.tensor([-100, 0, 2] * 10)}, "missing_label=-100"),
        ({"x": torch.full([NODES, 2], 2**24 + 1)}, 'kinds={"x": "dense"}'),
        ({"label": torch.ones(NODES)}, 'a second column "label"'),
        ({"edge_weight": -torch.ones(EDGES)}, 'kinds={"weight": "dense"}'),
    ],
)
def test_an_attribute_that_cannot_be_stored_is_named(built, data, change, message):
    with pytest.raises(pontis.Error, match=message):
        built(data.update(change))


def test_a_graph_that_cannot_be_stored_is_refused(built, data, shop):
    with pytest.raises(pontis.InvalidError, match="no edge_index"):
        built(ToSparseTensor(layout=torch.sparse_coo)(Data(edge_index=data.edge_index, num_nodes=NODES)))
    shop["user", "to", "tag"].edge_attr, shop["item", "to", "tag"].edge_attr = (
        torch.ones(12),
        torch.ones(12, 2),
    )
    with pytest.raises(pontis.InvalidError, match="differ in the width of edge_attr"):
        built(shop)
