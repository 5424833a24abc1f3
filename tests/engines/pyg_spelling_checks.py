"""The loaders under PyG's names and keywords, beside PyG's own. test_pyg.py runs these too."""

import numpy as np
import pytest
import torch
import torch_geometric.loader as theirs
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling

import pontis
from pontis.torch import LinkLoader, LinkNeighborLoader, NeighborLoader, NodeLoader

NODES, USERS, MOVIES = 60, 30, 20
RANDOM = np.random.default_rng(0)
RATES, RATED = ("user", "rates", "movie"), ("movie", "rev_rates", "user")
FOLLOWS = ("user", "follows", "user")


def random_edges(sources, targets, count):
    return torch.from_numpy(np.unique(RANDOM.integers([sources, targets], size=(count, 2)), axis=0).T.copy())


def random_x(*shape):
    return torch.from_numpy(RANDOM.normal(size=shape).astype(np.float32))


NUMBERS = torch.arange(NODES)
DATA = Data(x=random_x(NODES, 3), edge_index=random_edges(NODES, NODES, 250), y=NUMBERS % 3 * 2)
DATA.train_mask, DATA.val_mask, DATA.test_mask = (i == NUMBERS % 4 for i in range(3))
DATA.pos, DATA.edge_attr = random_x(NODES, 2), random_x(DATA.num_edges, 2)
TYPED = HeteroData()
TYPED["user"].x, TYPED["user"].y, TYPED["movie"].x = (
    random_x(USERS, 2),
    NUMBERS[:USERS] % 2,
    random_x(MOVIES, 4),
)
TYPED[RATES].edge_index, TYPED[FOLLOWS].edge_index = (
    random_edges(USERS, MOVIES, 90),
    random_edges(USERS, USERS, 70),
)
TYPED[RATED].edge_index = TYPED[RATES].edge_index.flip(0)


@pytest.fixture
def built(tmp_path):
    def build(*data, **arguments):
        pontis.build(tmp_path / "G", *data, **arguments)
        return pontis.Graph(tmp_path / "G")

    return build


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """In several partitions, so that handles are not the ids."""
    pontis.build(folder := tmp_path_factory.mktemp("plain") / "G", DATA, num_partitions=3)
    graph = pontis.Graph(folder)
    assert graph.nodes(range(NODES)).handles.tolist() != NUMBERS.tolist()
    return graph


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    pontis.build(folder := tmp_path_factory.mktemp("typed") / "G", TYPED, num_partitions=3)
    return pontis.Graph(folder)


def pairs(batch, name, relation=None):
    store, source, target = [batch[key] for key in (relation, *relation[::2])] if relation else [batch] * 3
    return list(zip(source.n_id[store[name][0]].tolist(), target.n_id[store[name][1]].tolist(), strict=True))


def listed(index):
    return list(map(tuple, index.T.tolist()))


def assert_same_nodes(ours, expected, names):
    for name in ["n_id", *names]:
        torch.testing.assert_close(ours[name][ours.n_id.argsort()], expected[name][expected.n_id.argsort()])


@pytest.mark.parametrize("input_nodes", [None, DATA.train_mask, torch.tensor([9, 2, 40, 7]), [5, 3]])
def test_node_batches_are_pygs(plain, input_nodes):
    how = {"num_neighbors": [-1, -1], "input_nodes": input_nodes, "batch_size": 7}
    loader, expected = NeighborLoader(plain, num_workers=3, **how), theirs.NeighborLoader(DATA, **how)
    assert len(loader.dataset) == len(expected.dataset)
    for ours, batch in zip(loader, expected, strict=True):
        assert ours.n_id[: ours.batch_size].tolist() == batch.n_id[: batch.batch_size].tolist()
        assert ours.input_id.tolist() == batch.input_id.tolist()
        assert ours.num_sampled_nodes == batch.num_sampled_nodes
        assert_same_nodes(ours, batch, ["x", "y", "pos", "train_mask", "val_mask", "test_mask"])
        edges = [dict(zip(pairs(b, "edge_index"), b.edge_attr.tolist(), strict=True)) for b in (ours, batch)]
        assert edges[0] == edges[1]


@pytest.mark.parametrize("num_neighbors", [[-1, -1], {RATES: [0, -1], RATED: [-1, 0], FOLLOWS: [-1, -1]}])
@pytest.mark.parametrize("input_nodes", ["user", ("user", NUMBERS[:USERS] % 3 == 0)])
def test_typed_node_batches_are_pygs(typed, num_neighbors, input_nodes):
    how = {"num_neighbors": num_neighbors, "input_nodes": input_nodes, "batch_size": 4}
    for ours, batch in zip(NeighborLoader(typed, **how), theirs.NeighborLoader(TYPED, **how), strict=True):
        assert ours["user"].input_id.tolist() == batch["user"].input_id.tolist()
        assert_same_nodes(ours["user"], batch["user"], ["x", "y"])
        assert_same_nodes(ours["movie"], batch["movie"], ["x"])
        for relation in TYPED.edge_types:
            assert sorted(pairs(ours, "edge_index", relation)) == sorted(pairs(batch, "edge_index", relation))


def test_a_count_holds_for_each_edge_type(typed):
    how = {"num_neighbors": [2], "input_nodes": "user", "batch_size": USERS}
    (ours,), (batch,) = NodeLoader(typed, **how), theirs.NeighborLoader(TYPED, **how)
    assert {r: ours[r].num_edges for r in TYPED.edge_types} == {
        r: batch[r].num_edges for r in TYPED.edge_types
    }


def test_torchs_seed_shuffles_and_a_rank_keeps_its_own_seeds(plain, monkeypatch):
    def order(seed):
        torch.manual_seed(seed)
        loader = NeighborLoader(plain, [1], DATA.val_mask, shuffle=True, transform=lambda b: b.n_id[0].item())
        return list(loader)

    monkeypatch.setenv("WORLD_SIZE", "2")
    assert order(1) == order(1) != order(2) and sorted(order(1)) == NUMBERS[DATA.val_mask].tolist()


def test_a_seed_may_repeat_or_lack_its_label(built):
    graph = built(nodes={"label": [None, "a", "b"]}, edges={"src": [0, 1], "dst": [1, 2]})
    (batch,) = NeighborLoader(graph, [1], [1, 0, 1], batch_size=3)
    assert batch.n_id.tolist() == [1, 0, 1, 2] and batch.y.tolist() == [0, -1, 0, 1]


@pytest.mark.parametrize("loader", [LinkNeighborLoader, LinkLoader])
def test_given_pairs_keep_their_labels_and_carry_no_messages(typed, loader):
    index = TYPED[RATES].edge_index[:, ::2]
    labels, seen = torch.arange(index.size(1)) % 5, []
    how = {"num_neighbors": [-1, -1], "edge_label_index": (RATES, index), "edge_label": labels}
    for batch in loader(typed, batch_size=8, shuffle=True, with_ids=True, **how):
        asked, own = pairs(batch, "edge_label_index", RATES), batch[RATES].input_id
        assert asked == listed(index[:, own])
        torch.testing.assert_close(batch[RATES].edge_label, labels[own])
        visible = pairs(batch, "edge_index", RATES) + [p[::-1] for p in pairs(batch, "edge_index", RATED)]
        assert visible and not set(asked) & set(visible)
        seen += own.tolist()
    assert seen != sorted(seen) == list(range(len(labels)))


@pytest.mark.parametrize(
    ("how", "count"),
    [
        ({"neg_sampling_ratio": 0.5}, 5),
        ({"neg_sampling": "binary"}, 10),
        ({"neg_sampling": {"mode": "binary", "amount": 3}}, 30),
        ({"negatives": 2}, 20),
        ({}, 0),
    ],
)
@pytest.mark.parametrize("index", [None, DATA.edge_index])
def test_directed_links_come_as_given_with_negatives_that_are_no_edges(plain, how, count, index):
    edges, seen = set(listed(DATA.edge_index)), set()
    for batch in LinkNeighborLoader(plain, [-1], index, batch_size=10, drop_last=True, **how):
        asked = pairs(batch, "edge_label_index")
        assert batch.edge_label.tolist() == [1.0] * 10 + [0.0] * count
        assert [pair in edges for pair in asked] == batch.edge_label.bool().tolist()
        assert not {*asked[:10], *(p[::-1] for p in asked[:10])} & set(pairs(batch, "edge_index"))
        seen |= set(asked[:10])
    assert len(seen) == len(edges) // 10 * 10


def test_negatives_move_classes_up_as_in_pyg(plain):
    how = {"edge_label_index": DATA.edge_index[:, :4], "edge_label": torch.tensor([0, 2, 1, 0])}
    how |= {"num_neighbors": [1], "neg_sampling_ratio": 1.0, "batch_size": 4}
    (ours,), (batch,) = LinkNeighborLoader(plain, **how), theirs.LinkNeighborLoader(DATA, **how)
    torch.testing.assert_close(ours.edge_label, batch.edge_label)


def test_triplets_draw_targets_by_their_weights(typed):
    weights, rated = (NUMBERS[:MOVIES] % 2).float(), set(listed(TYPED[RATES].edge_index))
    how = NegativeSampling("triplet", 3, dst_weight=weights)
    (batch,) = LinkNeighborLoader(typed, [2], RATES, neg_sampling=how, batch_size=100)
    users, movies = batch["user"].n_id[batch["user"].src_index], batch["movie"].n_id
    assert set(listed(torch.stack([users, movies[batch["movie"].dst_pos_index]]))) == rated
    drawn = movies[batch["movie"].dst_neg_index]
    assert drawn.shape == (len(rated), 3) and drawn.unique().tolist() == list(range(1, MOVIES, 2))
    assert not rated & set(listed(torch.stack([users.repeat_interleave(3), drawn.flatten()])))


ACTS, DIRECTS, STARS = ("actor", "to", "movie"), ("director", "to", "movie"), ("movie", "to", "actor")


@pytest.fixture
def one_name():
    """Its relations are one edge type in the graph."""
    data = HeteroData()
    for name, count in {"movie": MOVIES, "actor": USERS, "director": 5}.items():
        data[name].num_nodes = count
    for relation, count in (ACTS, 150), (DIRECTS, 40), (STARS, 90):
        index = data[relation].edge_index = random_edges(
            *(data[end].num_nodes for end in relation[::2]), count
        )
        data[relation].time, data[relation].edge_weight = index[0] + 1, (index[0] % 2).float()
    return data


def test_a_triple_selects_among_relations_of_one_name(built, one_name):
    asked = [pairs(b, "edge_label_index", DIRECTS) for b in LinkNeighborLoader(built(one_name), [1], DIRECTS)]
    assert sorted(asked) == [[pair] for pair in listed(one_name[DIRECTS].edge_index)]


def test_relations_of_one_name_have_their_own_counts(built, one_name):
    graph = built(one_name)
    for counts in [2], {ACTS: [3], DIRECTS: [1], STARS: [0]}:
        how = {"num_neighbors": counts, "input_nodes": "movie", "batch_size": MOVIES}
        (ours,), (batch,) = NeighborLoader(graph, **how), theirs.NeighborLoader(one_name, **how)
        for relation in ACTS, DIRECTS:
            assert ours[relation].edge_index[1].bincount().equal(batch[relation].edge_index[1].bincount())
            assert set(pairs(ours, "edge_index", relation)) < set(listed(one_name[relation].edge_index))
    loader = NeighborLoader(graph, [1], ("movie", [0] * 200), batch_size=200)
    assert set(pairs(next(iter(loader)), "edge_index", ACTS)) == {
        pair for pair in listed(one_name[ACTS].edge_index) if pair[1] == 0
    }


@pytest.mark.parametrize("timed", [{}, {"input_time": NUMBERS[:MOVIES]}])
def test_hops_one_at_a_time_give_the_librarys_sample(built, one_name, timed):
    graph = built(one_name)
    loaders = [NeighborLoader(graph, [count] * 3, "movie", batch_size=3, **timed) for count in (99, -1)]
    for ours, batch in zip(*loaders, strict=True):
        assert ours.num_sampled_nodes_dict == batch.num_sampled_nodes_dict
        assert ours.num_sampled_edges_dict == batch.num_sampled_edges_dict
        for relation in one_name.edge_types:
            assert sorted(pairs(ours, "edge_index", relation)) == sorted(pairs(batch, "edge_index", relation))


def test_relations_of_one_name_go_by_weight_or_time(built, one_name):
    graph, edges = built(one_name), listed(one_name[ACTS].edge_index)
    (batch,) = NeighborLoader(graph, [99], "movie", batch_size=MOVIES, weight_attr="edge_weight")
    assert sorted(pairs(batch, "edge_index", ACTS)) == [pair for pair in edges if pair[0] % 2]
    how = {"input_time": torch.full([MOVIES], 99), "temporal_strategy": "last"}
    (batch,) = NeighborLoader(graph, [1], "movie", batch_size=MOVIES, **how)
    assert {movie: actor for actor, movie in pairs(batch, "edge_index", ACTS)} == {m: a for a, m in edges}


def test_given_pairs_see_neither_their_future_nor_copies_of_held_out_edges(built):
    edges = {"src": [0, 0, 0, 0, 1, 0], "dst": [1, 2, 3, 4, 5, 5], "time": [1, 2, 3, 4, None, 9]}
    graph = built(edges=edges | {"split": ["train"] * 5 + ["test"]})
    index = torch.tensor([[0, 5], [3, 1]])
    with pytest.raises(pontis.InvalidError, match=r"edge_label_time.*temporal=False"):
        LinkNeighborLoader(graph, [-1], index)
    early, untimed = LinkNeighborLoader(
        graph, [-1], index, edge_label_time=torch.tensor([3, 8]), time_attr="time"
    )
    assert sorted(pairs(early, "edge_index")) == [(1, 0), (2, 0)] and not early.batch.any()
    assert early.edge_label_time.tolist() == [3] and not untimed.num_edges
    how = {"input_time": torch.tensor([3]), "time_attr": "time", "temporal_strategy": "last"}
    (batch,) = NeighborLoader(graph, [1], [0], **how)
    assert pairs(batch, "edge_index") == [(3, 0)]


def test_a_later_reverse_of_a_held_out_edge_is_hidden_from_given_pairs(built):
    edges = {"src": [0, 1, 1], "dst": [1, 0, 2], "time": [1, 2, 3], "split": ["test", "train", "train"]}
    (batch,) = LinkNeighborLoader(built(edges=edges), [-1], torch.tensor([[1], [1]]))
    assert pairs(batch, "edge_index") == [(2, 1)]


@pytest.mark.parametrize("ids", [[1, 2, 3], [0, 7, 2], ["a", "b", "c"]])
def test_other_ids_are_no_node_numbers(built, ids):
    graph = built(edges={"src": ids[:2], "dst": ids[1:]})
    for given in torch.ones(3, dtype=torch.bool), [2], None:
        with pytest.raises(pontis.InvalidError, match=r"input_nodes .* the ids 0 to 2, and it has no id"):
            NeighborLoader(graph, [1], given)
    with pytest.raises(pontis.InvalidError, match=r"edge_label_index .* the ids 0 to 2"):
        LinkNeighborLoader(graph, [1], torch.tensor([[2], [2]]))


def test_types_that_share_their_ids_have_no_numbers_of_their_own(built):
    graph = built(nodes={"type": ["a", "a", "b"]}, edges={"src": [0, 1], "dst": [2, 2]})
    assert [batch["a"].n_id.tolist() for batch in NeighborLoader(graph, [1], "a")] == [[0], [1]]
    with pytest.raises(pontis.InvalidError, match='the type "b" must have the ids 0 to 0'):
        NeighborLoader(graph, [1], "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subgraph_type": "induced"}, "subgraph_type='induced' is not supported"),
        ({"directed": False}, "directed=False is not supported"),
        ({"disjoint": True}, "disjoint=True"),
        ({"sampler": range(3)}, "sampler="),
        ({"time_attr": "year"}, "time_attr='year'"),
        ({"weight_attr": "edge_weight"}, "weight_attr='edge_weight'"),
        ({"temporal_strategy": "last"}, "temporal_strategy='last'"),
        ({"num_workers": 1, "threads": 2}, "num_workers contradicts threads"),
        ({"input_nodes": ("user", [USERS])}, "node number 30, which is not from 0 to 29"),
        ({"input_nodes": ("user", [-1])}, "node number -1"),
        ({"input_nodes": ("user", [0.0])}, "input_nodes must be a flat array of integers"),
        ({"input_nodes": ("user", DATA.train_mask)}, "an entry for each of 30 nodes"),
        ({"input_nodes": [0]}, "must name a type"),
        ({"num_neighbors": {RATES: [1]}}, "lacks the edge type"),
        ({"num_neighbors": {("user", "hates", "movie"): [1]}}, "names the edge type .*hates"),
        ({"num_neighbors": {RATES: [1], RATED: [1], FOLLOWS: [1, 1]}}, "as many hops"),
        ({"data": TYPED}, "pontis.build"),
    ],
)
def test_what_cannot_be_honoured_is_named(typed, options, message):
    with pytest.raises(pontis.Error, match=message):
        NeighborLoader(**{"data": typed, "num_neighbors": [1], "input_nodes": "user"} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edge_label_index": RATES, "edge_label": torch.ones(3)}, "need the pairs in edge_label_index"),
        ({"edge_label": torch.ones(3)}, "edge_label must have an entry for each of 2 pairs"),
        ({"edge_label": torch.ones(2), "neg_sampling": "triplet"}, "edge_label does not go with"),
        ({"edge_label_index": (RATES, torch.zeros(3, 2).long())}, "two rows"),
        ({"edge_label_index": ("user", "hates", "movie")}, "unknown edge type"),
        ({"negatives": 1, "neg_sampling_ratio": 1}, "not both"),
    ],
)
def test_wrong_pairs_are_named(typed, options, message):
    with pytest.raises(pontis.Error, match=message):
        LinkNeighborLoader(
            typed, [1], **{"edge_label_index": (RATES, TYPED[RATES].edge_index[:, :2])} | options
        )


def test_x_has_every_number_by_name_but_no_time_label_or_mask(built):
    nodes = {"views": [5, None, 7], "age": [0.5, 1.5, 2.5], "time": [1, 2, 3], "label": [0, 1, 0]}
    nodes["eval_mask"] = [True, False, True]
    graph = built(nodes=nodes, edges={"src": [0], "dst": [1]}, kinds={"views": "int64"})
    with pytest.raises(pontis.MissingValueError, match=r'no "views".*fill='):
        list(NodeLoader(graph, [0]))
    (batch,) = NodeLoader(graph, [0], nodes=[0, 1, 2], shuffle=False, fill=np.nan)
    torch.testing.assert_close(batch.x, torch.tensor([[0.5, 5], [1.5, np.nan], [2.5, 7]]), equal_nan=True)
    assert batch.views.tolist() == [5, -(2**63), 7] and batch.eval_mask.tolist() == [True, False, True]
    (batch,) = NodeLoader(graph, [0], nodes=[0], features=["age", "views"])
    assert batch.x.tolist() == [[0.5]] and batch.views.tolist() == [5]


def test_a_large_integer_stays_exact_beside_x(built):
    graph = built(nodes={"cents": [2**60 + 1, 3]}, edges={"src": [0], "dst": [1]}, kinds={"cents": "int64"})
    with pytest.warns(UserWarning, match='"cents" as float32'):
        (batch,) = NeighborLoader(graph, [0], batch_size=2)
    assert batch.cents.tolist() == [2**60 + 1, 3] and batch.x.tolist() == [[2.0**60], [3.0]]


def test_categories_are_multi_hot(built):
    nodes = {"genres": [["Drama", "Action"], [], None, ["Comedy"]]}
    graph = built(nodes=nodes, edges={"src": [0], "dst": [1]}, kinds={"genres": "categories"})
    (batch,) = NeighborLoader(graph, [0], batch_size=4, features="genres", fill=-1)
    assert graph.schema.feature("genres").classes == ("Action", "Comedy", "Drama")
    assert batch.genres.tolist() == [[1, 0, 1], [0, 0, 0], [-1, -1, -1], [0, 1, 0]]
