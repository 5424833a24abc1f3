"""Ids, descriptions and features against the naive model."""

import numpy as np
import pytest

import capi
import harness
import naive
from capi import EDGES, NODES, rows


def texts(result):
    return [bytes(row).decode() for row in rows(result, "values")]


def test_the_schema_counts_what_was_written(model, graph):
    assert graph.type_names(NODES) == model.node_types
    assert graph.type_names(EDGES) == model.edge_types
    for entity, things, types in [
        (NODES, model.nodes, model.node_types),
        (EDGES, model.edges, model.edge_types),
    ]:
        assert graph.count(entity) == len(things)
        for number, name in enumerate(types):
            for split, split_name in enumerate(naive.SPLITS):
                assert graph.count(entity, number, split) == len(model.selected(things, name, split_name))


def test_ids_come_back_exactly_as_typed(model, graph):
    assert texts(graph.node_ids(model.handles)) == [node.id + "\0" for node in model.nodes]
    assert graph.find_nodes([node.id for node in model.nodes])["nodes"].tolist() == list(model.handles)
    numbered = graph.find_numbered_nodes(capi.ANY_TYPE, [7, 2**64 - 1, 70])["nodes"].tolist()
    assert numbered == [*graph.find_nodes(["7", str(2**64 - 1)])["nodes"].tolist(), capi.NO_HANDLE]


def test_decimal_ids_come_back_as_numbers(model, graph):
    found = graph.numbered_node_ids(model.handles)
    texts = set(naive.ODD_IDS) - {str(2**64 - 1), str(2**64 - 2)}
    for node, number, status in zip(model.nodes, found["values"].tolist(), found["status"], strict=True):
        assert status == capi.MISSING if node.id in texts else (status, number) == (capi.OK, int(node.id))
    assert not len(graph.numbered_node_ids([])["status"])
    with pytest.raises(capi.Error, match="ERANGE"):
        graph.numbered_node_ids([len(model.nodes)])
    assert not capi.get("graph_has_typed_ids", graph.graphs["embedded"].pointer)


def test_an_unknown_id_is_marked_in_its_place(graph):
    found = graph.find_nodes(["07", "7", "", "nobody", "70", " 7"])
    assert found["status"].tolist() == [capi.UNKNOWN, capi.OK] + [capi.UNKNOWN] * 4
    assert (found["nodes"] == capi.NO_HANDLE).tolist() == [True, False, True, True, True, True]


def test_each_type_has_its_own_ids(tmp_path):
    (tmp_path / "user.csv").write_text("id,x\n1,1 2\nb:c,3 4\n")
    (tmp_path / "item.csv").write_text("id,x\n1,5 6 7\n")
    (tmp_path / "buys.csv").write_text("src,dst\n1,1\n")
    tables = [f"--nodes={name}={tmp_path / name}.csv" for name in ("user", "item")]
    folder = harness.partition(tmp_path / "g", *tables, f"--edges=user:buys:item={tmp_path}/buys.csv")
    with capi.Graph(data_dir=folder) as graph:
        found = graph.find_nodes(["user:1", "item:1", "user:b:c", "1", "item:b:c", "shop:1", "user:"])
        assert found["status"].tolist() == [capi.OK] * 3 + [capi.UNKNOWN] * 4
        user, item, other = found["nodes"][:3].tolist()
        assert texts(graph.node_ids([user, item, other])) == ["user:1\0", "item:1\0", "user:b:c\0"]
        assert graph.find_numbered_nodes(graph.type_names(NODES).index("item"), [1])["nodes"] == [item]
        assert capi.get("graph_has_typed_ids", graph.pointer)
        numbered = graph.numbered_node_ids([user, item, other])
        assert numbered["values"][:2].tolist() == [1, 1]
        assert numbered["status"].tolist() == [capi.OK, capi.OK, capi.MISSING]
        assert rows(graph.neighbors([user, item])) == [[item], []]
        assert rows(graph.features(NODES, "x", [item, user]), "values") == [[5, 6, 7], [1, 2]]


def test_nodes_and_edges_are_described(model, graph):
    nodes = graph.describe_nodes(model.handles)
    assert nodes["types"].tolist() == [model.node_types.index(node.type) for node in model.nodes]
    assert nodes["splits"].tolist() == [naive.SPLITS.index(node.split) for node in model.nodes]
    assert nodes["weights"].tolist() == [node.weight for node in model.nodes]
    edges = graph.describe_edges(range(len(model.edges)))
    names = ["edges", "sources", "nodes", "types", "splits", "weights", "times"]
    assert list(zip(*(edges[name].tolist() for name in names), strict=True)) == [
        (
            e.handle,
            e.src.handle,
            e.dst.handle,
            model.edge_types.index(e.type),
            naive.SPLITS.index(e.split),
            e.weight,
            e.time,
        )
        for e in model.edges
    ]


FEATURES = [
    (NODES, "x", list, [np.nan] * 3),
    (NODES, "tags", list, []),
    (NODES, "series", list, []),
    (NODES, "note", lambda text: list(text.encode()), []),
    (NODES, "stamp", lambda number: [number], [-(2**63)]),
    (NODES, "colour", lambda name: [["blue", "green", "red"].index(name)], [-1]),
    (EDGES, "y", list, [np.nan] * 2),
    (EDGES, "marks", list, []),
    (EDGES, "memo", lambda text: list(text.encode()), []),
]


@pytest.mark.parametrize(("entity", "name", "as_values", "blank"), FEATURES, ids=[f[1] for f in FEATURES])
def test_features_of_every_kind_with_missing_values_marked(model, graph, entity, name, as_values, blank):
    things = model.nodes if entity == NODES else model.edges
    handles = np.random.default_rng(0).integers(len(things), size=2 * len(things))
    values = [things[handle].features[name] for handle in handles]
    got = graph.features(entity, name, handles)
    assert got["status"].tolist() == [capi.MISSING if value is None else capi.OK for value in values]
    np.testing.assert_equal(
        rows(got, "values"), [blank if value is None else as_values(value) for value in values]
    )


def test_empty_requests_are_ordinary(graph):
    for result in [
        graph.find_nodes([]),
        graph.node_ids([]),
        graph.features(NODES, "x", []),
        graph.neighbors([], order="id"),
        graph.sample_nodes(0, 1, weighted=True),
        graph.sample_edges(0, 1),
    ]:
        assert result["offsets"].tolist() == [0]
    assert graph.sample_blocks([], "2,2", 1, coefficients="gcn")["rows"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("ask", "error"),
    [
        (
            lambda g: g.neighbors([0, 81]),
            "ERANGE: the node handle 81 at position 1 is out of range: .* 81 nodes",
        ),
        (lambda g: g.node_ids([capi.NO_HANDLE]), "ERANGE: the node at position 0 is PONTIS_NO_HANDLE"),
        (lambda g: g.describe_edges([2**40]), "ERANGE: the edge handle 1099511627776 at position 0"),
        (lambda g: g.sample_blocks([99], "", 0), "ERANGE: the node handle 99"),
        (
            lambda g: g.features(NODES, "y", [0]),
            r'ENOTFOUND: unknown node feature "y" \(the graph has: .*tags',
        ),
        (
            lambda g: g.neighbors([0], edge_types="hates"),
            r'ENOTFOUND: unknown edge type "hates" \(the graph has',
        ),
        (lambda g: g.sample_nodes(1, 0, node_types="cat"), 'ENOTFOUND: unknown node type "cat"'),
        (lambda g: g.sample_edges(1, 0, edge_splits="dev"), 'EINVAL: unknown edge split "dev"'),
        (
            lambda g: g.sample_nodes(1, 0, replace=True),
            "EINVAL: sample_nodes does not take the option replace",
        ),
        (
            lambda g: g.neighbors([0], wieghted=True),
            'EINVAL: unknown option "wieghted": did you mean weighted',
        ),
        (lambda g: g.sample_blocks([0], "5,-1", 0), 'EINVAL: a fan-out is a whole number or "all", not "-1"'),
        (
            lambda g: g.neighbors([0], excluded=[[0, 1], [2, 99]]),
            "ERANGE: .* position 1 has the node handle 99",
        ),
        (lambda g: g.features(7, "x", [0]), "EINVAL: a feature is of nodes or of edges"),
        (lambda g: g.sample_blocks([0], "2", 0, layerwise=True, coefficients="none"), "EINVAL: a layerwise"),
        (lambda g: g.sample_neighbors([0], capi.ALL, 0, replace=True), "ELIMIT: with replacement"),
        (
            lambda g: g.neighbors([0, 1], cutoffs=[5]),
            "EINVAL: the options have 1 cut-offs, and the request has 2",
        ),
    ],
)
def test_each_mistake_has_its_own_error(graph, ask, error):
    with pytest.raises(capi.Error, match=error):
        ask(graph)
