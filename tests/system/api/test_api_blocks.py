"""Multi-hop blocks and the loader against the naive model."""

import numpy as np
import pytest

import capi
import harness
import naive
from capi import NODES, rows


def edges_by_row(model, blocks, hop):
    """The model's edges for each row of a hop, once the local numbers are seen to name their ends."""
    nodes = blocks["nodes"].tolist()
    out = [[model.edges[handle] for handle in row] for row in rows(blocks, "edges", hop)]
    for row, (edges, numbers) in enumerate(zip(out, rows(blocks, "neighbors", hop), strict=True)):
        assert [(edge.src.handle, edge.dst.handle) for edge in edges] == [
            (nodes[row], nodes[n]) for n in numbers
        ]
    assert len(out) == blocks["rows"][hop]
    return out


def test_blocks_list_each_node_once_with_the_seeds_first(model, graph):
    seeds = [model.hub.handle, 5, model.isolated.handle, 5, 40]
    blocks = graph.sample_blocks(seeds, "3,2,all", 1, with_edges=True)
    nodes = blocks["nodes"].tolist()
    assert nodes[:5] == seeds and len(set(nodes)) == len(nodes) - 1
    for hop, fanout in enumerate([3, 2, 10**6]):
        drawn = edges_by_row(model, blocks, hop)
        for node, edges in zip(nodes, drawn, strict=False):
            visible = model.visible(model.nodes[node])
            assert set(edges) <= set(visible) and len(set(edges)) == min(fanout, len(visible))
        before, after = blocks["rows"][hop : hop + 2]
        assert nodes[before:after] == sorted(
            {e.dst.handle for edges in drawn for e in edges} - set(nodes[:before])
        )


def test_each_hop_draws_afresh(model, graph):
    blocks = graph.sample_blocks([model.hub.handle], "10,10", 2, with_edges=True)
    first, second = (rows(blocks, "edges", hop)[0] for hop in range(2))
    assert first != second
    assert first == graph.sample_neighbors([model.hub.handle], 10, 2, with_edges=True)["edges"].tolist()


@pytest.mark.parametrize("cutoffs", [None, [50, 60, 70]])
def test_expand_once_samples_only_for_new_nodes(model, graph, cutoffs):
    seeds = [model.hub.handle, model.isolated.handle, 40]
    blocks = graph.sample_blocks(seeds, "3,2,4", 1, with_edges=True, expand_once=True, cutoffs=cutoffs)
    for hop, fanout in enumerate([3, 2, 4]):
        expanded = blocks["rows"][hop - 1] if hop else 0
        assert expanded < blocks["rows"][hop]
        for row, edges in enumerate(edges_by_row(model, blocks, hop)):
            cutoff = cutoffs and cutoffs[blocks["node_seeds"][row]]
            visible = model.visible(model.nodes[blocks["nodes"][row]], cutoff=cutoff)
            assert set(edges) <= set(visible)
            assert len(edges) == (0 if row < expanded else min(fanout, len(visible)))


def test_expand_once_at_its_edges(model, graph):
    blocks = graph.sample_blocks([model.isolated.handle], "2,2", 1, expand_once=True)
    assert blocks["offsets1"].tolist() == [0, 0]
    for other in ({"coefficients": "mean"}, {"layerwise": True}):
        with pytest.raises(capi.Error, match="EINVAL: expand_once cannot go with"):
            graph.sample_blocks([0], "2,2", 1, expand_once=True, **other)


def aggregate(blocks, values):
    """One layer over hop 0, as a model computes it."""
    inputs = values[blocks["nodes"]]
    count = blocks["rows"][0]
    row_of_edge = np.repeat(np.arange(count), np.diff(blocks["offsets0"]))
    total = np.bincount(row_of_edge, blocks["coefficients0"] * inputs[blocks["neighbors0"]], count)
    return total + blocks.get("self_coefficients0", 0) * inputs[:count]


@pytest.mark.plain
@pytest.mark.parametrize("kind", ["gcn", "mean"])
@pytest.mark.parametrize("replace", [False, True])
def test_a_sampled_layer_averages_to_the_full_one(model, graph, kind, replace):
    values = np.random.default_rng(0).normal(1, 1, len(model.nodes))
    adjacency = np.zeros((len(values), len(values)))
    for edge in model.selected(model.edges, None, "train"):
        adjacency[edge.src.handle, edge.dst.handle] += 1
    degrees = adjacency.sum(1)
    scale = (degrees + 1) ** -0.5
    gcn = scale * ((adjacency + np.eye(len(values))) @ (scale * values))
    full = gcn if kind == "gcn" else adjacency @ values / np.maximum(degrees, 1)
    whole = graph.sample_blocks(model.handles, "all", 0, coefficients=kind)
    np.testing.assert_allclose(aggregate(whole, values), full, rtol=1e-5, atol=1e-6)

    repeats = 1000
    blocks = graph.sample_blocks(list(model.handles) * repeats, "2", 3, coefficients=kind, replace=replace)
    samples = aggregate(blocks, values).reshape(repeats, -1)
    assert samples.std(0).max() > 0.1
    assert (abs(samples.mean(0) - full) <= 4.5 * samples.std(0) / repeats**0.5 + 1e-5).all()


def test_fanouts_by_type_and_by_hop(model, graph):
    first, last = model.edge_types[0], model.edge_types[-1]
    hops = [{first: 2, last: 1}, {last: 3}] if model.typed else [{first: 2}, {last: 3}]
    fanouts = ",".join("+".join(f"{name}:{count}" for name, count in hop.items()) for hop in hops)
    blocks = graph.sample_blocks(model.handles[:20], fanouts, 4, with_edges=True)
    for hop, wanted in enumerate(hops):
        for node, edges in zip(blocks["nodes"], edges_by_row(model, blocks, hop), strict=False):
            for name in model.edge_types:
                available = len(model.visible(model.nodes[node], edge_types=name))
                assert len({e for e in edges if e.type == name}) == min(wanted.get(name, 0), available)
    with pytest.raises(capi.Error, match=r"EINVAL: the hop .* gives an edge type two fan-outs"):
        graph.sample_blocks([0], f"{first}:1+{first}|{last}:2", 0)


def test_excluded_edges_stay_out_of_every_hop(model, graph):
    targets = model.selected(model.edges, None, "train")[::3]
    excluded = [[edge.src.handle for edge in targets], [edge.dst.handle for edge in targets]]
    blocks = graph.sample_blocks(excluded[0][::20], "4,4", 5, excluded=excluded, with_edges=True)
    visible = [model.visible(node, excluded=excluded) for node in model.nodes]
    for hop in range(2):
        for node, edges in zip(blocks["nodes"], edges_by_row(model, blocks, hop), strict=False):
            assert set(edges) <= set(visible[node]) and len(edges) == min(4, len(visible[node]))


@pytest.mark.parametrize("how", [{}, {"order": "recent"}])
def test_a_seeds_cutoff_holds_on_every_hop(model, graph, how):
    seeds, cutoffs = [model.hub.handle, model.hub.handle, 7, 30], [0, 60, 30, 100]
    blocks = graph.sample_blocks(seeds, "4,3,2", 6, cutoffs=cutoffs, with_edges=True, **how)
    owners = blocks["node_seeds"].tolist()
    assert owners[:4] == [0, 1, 2, 3]
    assert len(set(zip(owners, blocks["nodes"].tolist(), strict=True))) == len(owners)
    for hop, fanout in enumerate([4, 3, 2]):
        for row, (edges, numbers) in enumerate(
            zip(edges_by_row(model, blocks, hop), rows(blocks, "neighbors", hop), strict=True)
        ):
            visible = model.visible(model.nodes[blocks["nodes"][row]], cutoff=cutoffs[owners[row]])
            assert all(owners[number] == owners[row] for number in numbers)
            assert set(edges) <= set(visible) and len(set(edges)) == min(fanout, len(visible))
            assert not how or edges == sorted(visible, key=lambda edge: -edge.time)[:fanout]


def test_each_type_gives_its_own_latest_edges(model, graph):
    seeds, cutoffs = list(model.handles) * 2, [i % 100 - 20 for i in range(2 * len(model.nodes))]
    fanouts = "+".join(f"{name}:{2 + i}" for i, name in enumerate(model.edge_types))
    blocks = graph.sample_blocks(seeds, fanouts, 0, cutoffs=cutoffs, order="recent", with_edges=True)
    for seed, cutoff, edges in zip(seeds, cutoffs, edges_by_row(model, blocks, 0), strict=True):
        latest = sorted(model.visible(model.nodes[seed], cutoff=cutoff), key=lambda edge: -edge.time)
        by_type = ([edge for edge in latest if edge.type == name] for name in model.edge_types)
        assert edges == [edge for i, own in enumerate(by_type) for edge in own[: 2 + i]]


LOADER = {"node_splits": "train,valid", "batch_size": 8, "epochs": 3, "features": "x,tags", "labels": True}


def test_a_loader_covers_each_epoch_once_with_features_and_labels(model, graph):
    batches = graph.load("3,2", 1, **LOADER)
    wanted = [node.handle for node in model.selected(model.nodes, None, "train,valid")]
    assert [batch["number"] for batch in batches] == list(range(3 * -(-len(wanted) // 8)))
    seeds = np.concatenate([batch["nodes"][: batch["rows"][0]] for batch in batches]).reshape(3, -1).tolist()
    assert [sorted(epoch) for epoch in seeds] == [wanted] * 3 and seeds[0] != seeds[1] != wanted
    for batch in batches[:4]:
        for name, nodes in [
            ("x", batch["nodes"]),
            ("tags", batch["nodes"]),
            ("label", batch["nodes"][: batch["rows"][0]]),
        ]:
            np.testing.assert_equal(batch[name], graph.features(NODES, name, nodes)["values"])


@pytest.mark.plain
def test_a_batch_depends_only_on_the_seed_and_its_number(graph):
    whole = graph.load("3,2", 1, **LOADER)
    for share, wanted in [
        ({"prefetch": 1}, whole),
        ({"prefetch": 50, "first_batch": 5, "worker": 1, "workers": 3}, whole[7::3]),
    ]:
        batches = graph.load("3,2", 1, **LOADER, **share)
        assert len(batches) == len(wanted) and all(map(capi.same_bytes, batches, wanted))
    assert not capi.same_bytes(graph.load("3,2", 2, **LOADER)[0], whole[0])


def test_a_taken_batch_outlives_its_loader(graph, cleanup):
    remote, taken = graph.graphs["on 2 shards"], []
    named = {"batch_size": 8, "features": "x", "labels": True, "prefetch": 1}
    with capi.options(**named) as options, capi.made("loader", remote.pointer, "3,2", 1, options) as loader:
        while batch := capi.call_out("loader_next", loader):
            blocks, *results = (cleanup.enter_context(capi.made(k)) for k in ("blocks", "result", "result"))
            with pytest.raises(capi.Error, match="EINVAL: a batch needs 2 results, not 1"):
                capi.call("loader_take", loader, blocks, results, 1)
            with pytest.raises(capi.Error, match=r"EINVAL: .* was given NULL"):
                capi.call("loader_take", loader, None, results, 2)
            capi.call("loader_take", loader, blocks, results, 2)
            assert not capi.get("blocks_hops", capi.get("batch_blocks", batch))
            with pytest.raises(capi.Error, match="EINVAL: the loader has no delivered batch"):
                capi.call("loader_take", loader, blocks, results, 2)
            taken.append((blocks, *results))
    for number, ((blocks, x, label), wanted) in enumerate(
        zip(taken, remote.load("3,2", 1, **named), strict=True)
    ):
        values = {"x": capi.read_result(x, np.float32), "label": capi.read_result(label, np.int32)}
        kept = capi.read_blocks(blocks) | {name: result["values"] for name, result in values.items()}
        assert capi.same_bytes(kept | {"number": capi.u64(number)}, wanted)


def test_a_loader_refuses_an_unknown_feature_at_once(graph):
    with pytest.raises(capi.Error, match='ENOTFOUND: unknown node feature "z"'):
        graph.load("2", 0, features="x,z")


def test_a_subgraph_has_every_edge_among_its_nodes(model, graph):
    members = [model.hub.handle, *(handle for handle in model.handles[::-3] if handle != model.hub.handle)]
    chosen = {"edge_types": model.edge_types[0], "edge_splits": "train,valid"}
    blocks = graph.subgraph(members, with_edges=True, with_weights=True, **chosen)
    assert blocks["nodes"].tolist() == members and blocks["rows"].tolist() == [len(members)] * 2
    wanted = [
        [e for e in model.visible(model.nodes[h], **chosen) if e.dst.handle in members] for h in members
    ]
    assert edges_by_row(model, blocks, 0) == wanted
    assert rows(blocks, "weights", 0) == [[edge.weight for edge in edges] for edges in wanted]


@pytest.mark.plain
@pytest.mark.parametrize("kind", ["gcn", "mean"])
def test_layerwise_draws_follow_importance_and_stay_unbiased(model, graph, kind):
    seeds, embedded = model.handles[::8], graph.graphs["embedded"]
    values = np.random.default_rng(0).normal(1, 1, len(model.nodes))
    whole = graph.sample_blocks(seeds, "all", 0, coefficients=kind)
    targets = whole["nodes"][whole["neighbors0"]].astype(int)
    importance = dict(enumerate(np.bincount(targets, whole["coefficients0"] ** 2)))

    def reached(blocks, hop=0):
        return set(blocks["nodes"][blocks[f"neighbors{hop}"]].tolist())

    singles = [
        embedded.sample_blocks(seeds, "1", seed, layerwise=True, coefficients=kind) for seed in range(1500)
    ]
    naive.assert_drawn_by([node for blocks in singles for node in reached(blocks)], importance)
    draws = [
        embedded.sample_blocks(seeds, "12", seed, layerwise=True, coefficients=kind) for seed in range(1500)
    ]
    samples = np.array([aggregate(blocks, values) for blocks in draws])
    assert (
        abs(samples.mean(0) - aggregate(whole, values)) <= 4.5 * samples.std(0) / len(draws) ** 0.5 + 1e-5
    ).all()

    blocks = graph.sample_blocks(seeds, "6,9", 1, layerwise=True, coefficients=kind, with_edges=True)
    for hop, count in enumerate([6, 9]):
        drawn = reached(blocks, hop)
        assert 0 < len(drawn) <= count and blocks["rows"][hop + 1] <= blocks["rows"][hop] + count
        for node, edges in zip(blocks["nodes"], edges_by_row(model, blocks, hop), strict=False):
            assert edges == [edge for edge in model.visible(model.nodes[node]) if edge.dst.handle in drawn]


def test_excluding_an_edge_hides_its_added_reverse(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst,type\n1,2,buys\n1,2,likes\n2,1,buys\n")
    folder = harness.partition(tmp_path / "g", "--edges", tmp_path / "edges.csv", "--reverse")
    with capi.Graph(data_dir=folder) as graph:
        one, two = graph.find_nodes(["1", "2"])["nodes"].tolist()
        names = graph.type_names(capi.EDGES)
        left = graph.neighbors([one, two], with_types=True, excluded=[[one], [two], [names.index("buys")]])
        assert [{names[t] for t in row} for row in rows(left, "types")] == [
            {"likes", "rev_buys"},
            {"buys", "rev_likes"},
        ]


def test_a_loader_makes_the_batches_that_are_asked_for(graph):
    embedded = graph.graphs["embedded"]
    whole = embedded.load("3", 1, batch_size=8, epochs=3)
    asked = capi.options(batch_size=8, on_request=True, prefetch=2)
    with asked as options, capi.made("loader", embedded.pointer, "3", 1, options) as loader:
        for numbers in ([30, 2], [2, 11]):
            for number in numbers:
                capi.call("loader_request", loader, number)
            with pytest.raises(capi.Error, match="ELIMIT: 2 batches are waiting"):
                capi.call("loader_request", loader, 0)
            for number in numbers:
                batch = capi.call_out("loader_next", loader)
                blocks = capi.read_blocks(capi.get("batch_blocks", batch))
                assert capi.same_bytes(blocks | {"number": capi.u64(number)}, whole[number])
        assert not capi.call_out("loader_next", loader)
