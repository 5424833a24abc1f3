"""Labels and columns of edges in pontis.torch. test_pyg.py runs these in the Python that has PyTorch."""

import numpy as np
import pytest

import pontis
from pontis.torch import LinkLoader, LinkNeighborLoader, NodeLoader

RANDOM = np.random.default_rng(0)
PAIRS = RANDOM.permutation([(a, b) for a in range(20) for b in range(a)])[:120]
ROW = np.arange(len(PAIRS))
TIME, SPLIT = ROW // 3, np.repeat(["train", "valid", "test"], [60, 30, 30])
TAGS = [["a"], ["a", "c"], ["b"]]
HOT = np.array([[1, 0, 0], [1, 0, 1], [0, 1, 0]])
COLUMNS = {"row": ROW * 1.0, "code": ROW + 2**60, "way": np.array(["p", "q", "r"])[ROW % 3]}
KINDS = {"row": "dense", "code": "int64", "way": "category"}
ALL = ["all", "all"]


@pytest.fixture
def built(tmp_path):
    def build(label=ROW % 2, timed=False, more=(), **options):
        edges = {"src": PAIRS[:, 0], "dst": PAIRS[:, 1], "split": SPLIT, "label": label, **COLUMNS}
        edges |= {"tags": TAGS * 40, **dict(more)} | ({"time": TIME} if timed else {})
        pontis.build(tmp_path / "G", nodes={"id": range(20)}, edges=edges, kinds=KINDS, **options)
        return pontis.Graph(tmp_path / "G")

    return build


def rows(attr):
    return attr[:, 0].long().numpy()


@pytest.mark.parametrize(
    ("kind", "label", "ours", "theirs"),
    [
        ("class", ROW % 2 * 5, ROW % 2, ROW % 2 * 5),
        ("value", ROW / 4, ROW[:, None] / 4, ROW / 4),
        ("multihot", HOT[ROW % 3], HOT[ROW % 3], HOT[ROW % 3]),
        ("set", TAGS * 40, HOT[ROW % 3], HOT[ROW % 3]),
    ],
)
def test_seed_edges_have_their_labels_handles_and_columns(built, kind, label, ours, theirs):
    graph = built(label, label_kind=kind)
    options = {"edge_label": "label", "example_features": [*COLUMNS, "tags"], "with_ids": True}
    for loader, expected, step in (LinkLoader, ours, 1), (LinkNeighborLoader, theirs, -1):
        seen = []
        for batch in loader(graph, [2], split="valid", batch_size=8, **options):
            own = rows(batch.edge_label_attr)
            assert batch.n_id[batch.edge_label_index].T.tolist() == PAIRS[own, ::step].tolist()
            assert batch.edge_label.tolist() == expected[own].tolist()
            assert batch.edge_label_attr_code.tolist() == COLUMNS["code"][own].tolist()
            assert batch.edge_label_attr_way.tolist() == (own % 3).tolist()
            assert batch.edge_label_attr_tags.tolist() == HOT[own % 3].tolist()
            assert graph.edges(batch.edge_label_handle).tolist() == [*map(tuple, PAIRS[own])]
            assert not [key for key in batch.keys() if key.startswith("edge_attr")]  # noqa: SIM118
            seen += own.tolist()
        assert sorted(seen) == list(range(60, 90))


@pytest.mark.parametrize("both_ways", [None, "reverse", "undirected"])
def test_messages_have_no_seed_edge_and_no_held_out_label(built, both_ways):
    graph = built(**{both_ways: True} if both_ways else {})
    options = {"edge_features": ["row", "way", "tags", "label"], "edge_splits": ["train", "test"], "fill": 0}
    for split in "train", "test":
        for batch in LinkLoader(
            graph, ALL, split=split, edge_label="label", example_features="row", batch_size=8, **options
        ):
            seeds = np.concatenate([rows(s.edge_label_attr) for s in batch.edge_stores if "edge_label" in s])
            for store in batch.edge_stores:
                own = rows(store.edge_attr)
                assert len(own) and not np.isin(own, seeds).any()
                assert store.edge_attr_label.tolist() == np.where(own < 60, own % 2, -1).tolist()
                assert store.edge_attr_way.tolist() == (own % 3).tolist()
                assert store.edge_attr_tags.tolist() == HOT[own % 3].tolist()


@pytest.mark.parametrize("loader", [LinkLoader, LinkNeighborLoader])
def test_an_event_sees_the_labels_of_just_the_earlier_ones(built, loader):
    options = {"edge_label": "label", "example_features": "row", "edge_features": ["row", "label"]}
    graph = built(timed=True, reverse=True)
    (batch,) = loader(graph, ["all"], split="test", hetero=False, batch_size=30, **options)
    seeds, own = rows(batch.edge_label_attr), rows(batch.edge_attr)
    assert batch.edge_attr_label.tolist() == (own % 2).tolist()
    for seed, ends in zip(seeds, batch.edge_label_index.T, strict=True):
        earlier = ROW[(TIME[seed] > TIME) & np.isin(PAIRS, PAIRS[seed]).any(1)]
        assert sorted(own[np.isin(batch.edge_index[1], ends)]) == earlier.tolist()


def test_a_node_does_not_see_the_labels_of_its_own_time(built):
    options = {"input_nodes": np.arange(20), "input_time": [10] * 20, "edge_features": ["row", "label"]}
    (batch,) = NodeLoader(built(ROW / 4, timed=True, label_kind="value"), ["all"], **options)
    own = rows(batch.edge_attr)
    assert sorted(own) == list(range(33))
    np.testing.assert_array_equal(batch.edge_attr[:, 1], np.where(own < 30, own / 4, np.nan))


def test_any_column_may_be_the_label_and_edges_without_it_are_no_examples(built):
    graph = built(more={"stars": [1.5, None] * 60})
    options = {"edge_features": ["row", "stars"], "edge_splits": ["train", "test"], "fill": -1}
    loader = LinkLoader(graph, ALL, edge_label="stars", batch_size=10, **options)
    assert [batch.edge_label.tolist() for batch in loader] == [[[1.5]] * 10] * 3
    attr = next(iter(loader)).edge_attr
    assert attr[:, 1].tolist() == [1.5 if row < 60 and row % 2 == 0 else -1 for row in rows(attr)]


def test_a_negative_has_no_handle_and_the_columns_of_its_edge(built):
    graph, options = built(), {"labels": False, "example_features": "row", "with_ids": True}
    (batch,) = LinkLoader(graph, [2], **options)
    assert (batch.edge_label_handle >= 0).tolist() == batch.edge_label.bool().tolist() != [True] * 60
    assert batch.n_id[batch.edge_label_index[0]].tolist() == PAIRS[rows(batch.edge_label_attr), 0].tolist()
    (batch,) = LinkLoader(graph, [2], neg_sampling="triplet", **options)
    assert batch.n_id[batch.dst_pos_index].tolist() == PAIRS[rows(batch.edge_label_attr), 1].tolist()


@pytest.mark.parametrize(("label", "kind"), [(["no", "yes"] * 60, "class"), (ROW % 2 * 2 - 1, "value")])
def test_a_yes_or_no_label_is_not_taken_for_links(built, label, kind):
    with pytest.raises(pontis.InvalidError, match='pass edge_label="label" to predict it, or labels=False'):
        LinkLoader(built(label, label_kind=kind), [2])


def test_types_with_other_classes_do_not_share_a_tensor(built):
    graph = built(more={"type": ["a", "b"] * 60})
    with pytest.raises(pontis.InvalidError, match='differ in the classes of "way"'):
        LinkLoader(
            built(more={"type": ["a", "a", "b"] * 40}, overwrite=True),
            [2],
            hetero=False,
            edge_features="way",
            labels=False,
        )
    (batch,) = LinkLoader(graph, [2], hetero=False, edge_label="way", example_features="row")
    assert batch.edge_label.tolist() == (rows(batch.edge_label_attr) % 3).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"example_features": "label"}, "its own label"),
        ({"edge_label": "row", "example_features": "row"}, "its own label"),
        ({"negatives": 1}, 'a negative has no "label"'),
        ({"neg_sampling_ratio": 1.0}, 'a negative has no "label"'),
        ({"edge_label_index": [[0], [1]]}, "only the graph's own edges"),
        ({"edge_label": "z"}, 'unknown edge feature "z"'),
    ],
)
def test_a_wrong_option_is_refused_at_once(built, options, message):
    with pytest.raises(pontis.Error, match=message):
        LinkLoader(built(), [2], **{"edge_label": "label"} | options)


def test_a_seed_edge_does_not_see_its_mirror(tmp_path):
    edges = {"src": PAIRS.ravel(), "dst": PAIRS[:, ::-1].ravel(), "label": (ROW % 2).repeat(2)}
    pontis.build(tmp_path / "G", edges=edges | {"row": ROW.repeat(2) * 1.0}, reverse=True)
    options = {"edge_label": "label", "edge_features": "row", "example_features": "row", "hetero": False}
    for batch in LinkLoader(pontis.Graph(tmp_path / "G"), ALL, batch_size=16, **options):
        assert len(batch.edge_attr) and not set(rows(batch.edge_attr)) & set(rows(batch.edge_label_attr))
