"""Queries under cut-offs against a scan, on rows that end anywhere among the fences of the time order."""

import random

import pytest

import capi
import harness
import naive
from capi import rows

NO_TIME, TYPES = -(2**63), ["a", "b", "c"]
DEGREES = [0, 1, 2, 15, 16, 17, 31, 32, 33, 48, 100, 1000]
DETAILS = dict.fromkeys(["with_edges", "with_types", "with_weights", "with_times"], True)


@pytest.fixture(scope="module", params=[1, 3], ids=["one type", "three types"])
def events(request, tmp_path_factory):
    """An open graph, and its edges as records. They have ties, repeats and missing times."""
    rng, folder = random.Random(request.param), tmp_path_factory.mktemp("events")
    lines = ["src,dst,type,split,weight,time"]
    for source, degree in enumerate(DEGREES * 2):
        for _ in range(degree):
            time = rng.choice([rng.randrange(-5, 5), rng.randrange(-999, 999), rng.randrange(-999, 999), ""])
            split = "train" if time == "" or source < len(DEGREES) else naive.SPLITS[1 + time % 3]
            target, name = min(rng.randrange(24), rng.randrange(24)), rng.choice(TYPES[: request.param])
            lines.append(f"{source},{target},{name},{split},{rng.choice([0, 1, 1, 500])},{time}")
    (folder / "edges.csv").write_text("\n".join(lines))
    options = ["--wide_handles"] if request.param > 1 else []
    built = harness.partition(folder / "G", "--edges", folder / "edges.csv", "--num_partitions=2", *options)
    harness.run("graph_partition", "--verify", built)
    with capi.Graph(data_dir=built) as graph:
        count = graph.degrees(range(24), edge_splits="train,valid,test")["degrees"].sum()
        table = {name: values.tolist() for name, values in graph.describe_edges(range(count)).items()}
        names = ["edges", "sources", "nodes", "types", "splits", "weights", "times"]
        edges = [{name: table[name][e] for name in names} for e in range(count)]
        assert any(edge["times"] == NO_TIME for edge in edges)
        yield graph, edges, request.param


@pytest.mark.parametrize("seed", range(6))
def test_cutoffs_agree_with_a_scan(events, seed):
    graph, edges, type_count = events
    rng = random.Random(seed)
    types = rng.sample(range(type_count), rng.randint(1, type_count))
    splits = rng.sample([1, 2, 3], seed % 3 + 1)
    hidden = [(edge["sources"], edge["nodes"]) for edge in rng.sample(edges, [0, 3, 60][seed // 2])]
    nodes = list(range(24)) * 6
    cutoffs = [
        rng.choice([rng.choice(edges)["times"] + rng.randrange(2), rng.randrange(-999, 999), 2**63 - 1])
        for _ in nodes
    ]
    options = {
        "edge_types": ",".join(TYPES[t] for t in types),
        "edge_splits": ",".join(naive.SPLITS[s] for s in splits),
        "cutoffs": cutoffs,
    } | ({"excluded": list(zip(*hidden, strict=True))} if hidden else {})
    hidden, out = {*hidden, *(pair[::-1] for pair in hidden)}, {node: [] for node in nodes}
    for e in edges:
        if e["types"] in types and e["splits"] in splits and (e["sources"], e["nodes"]) not in hidden:
            out[e["sources"]].append(e)
    visible = [[e for e in out[n] if e["times"] < cutoff] for n, cutoff in zip(nodes, cutoffs, strict=True)]

    def handles(got):
        for name in ("nodes", "types", "weights", "times"):
            assert got[name].tolist() == [edges[e][name] for e in got["edges"].tolist()]
        return rows(got, "edges")

    assert graph.degrees(nodes, **options)["degrees"].tolist() == [len(row) for row in visible]
    latest = [[e["edges"] for e in sorted(row, key=lambda e: -e["times"])] for row in visible]
    for limit in (1, 20, capi.ALL):
        got = graph.neighbors(nodes, limit, order="recent", **DETAILS, **options)
        assert handles(got) == [row[:limit] for row in latest]
    targets = [rng.randrange(24) for _ in nodes]
    assert handles(graph.find_edges(nodes, targets, None, **options)) == [
        [e["edges"] for e in row if e["nodes"] == target]
        for row, target in zip(visible, targets, strict=True)
    ]
    for fanout, weighted, replace in [
        (f, w, r) for f in (4, 60) for w in (False, True) for r in (False, True)
    ]:
        got = graph.sample_neighbors(
            nodes, fanout, seed, weighted=weighted, replace=replace, **DETAILS, **options
        )
        for drawn, row in zip(handles(got), visible, strict=True):
            allowed = {e["edges"] for e in row if e["weights"] or not weighted}
            count = fanout * bool(allowed) if replace else min(fanout, len(allowed))
            assert set(drawn) <= allowed and len(drawn) == count and (replace or len(set(drawn)) == count)


def test_a_long_row_is_drawn_evenly_around_excluded_edges(events):
    graph, edges, _ = events
    hub = max(range(24), key=[edge["sources"] for edge in edges if edge["splits"] == 1].count)
    row = [e for e in edges if e["sources"] == hub and e["splits"] == 1 and e["times"] < -900]
    target = row[0]["nodes"]
    got = graph.sample_neighbors(
        [hub] * 3000, 3, 1, with_edges=True, cutoffs=[-900] * 3000, excluded=[[hub], [target]]
    )
    naive.assert_drawn_by(got["edges"], {e["edges"]: 1 for e in row if e["nodes"] != target})
