"""Random batches, and at random versions the same answers as a fresh import of the same tables gives."""

import collections
import contextlib
import random

import numpy as np
import pytest

import capi
import harness
import naive
from live_tables import Tables

BATCHES = 30
# The seed, whether it is rich and typed, how it is imported, and the shard counts that serve it.
VARIANTS = {
    "plain": (1, False, False, None, [2]),
    "undirected": (2, True, False, "--undirected", [3]),
    "typed": (3, True, True, "--reverse", [1, 2, 3, 4]),
    "merged": (4, True, False, "--merge_edges", []),
}
DETAILS = {"with_edges": True, "with_types": True, "with_weights": True, "with_times": True}


def open_servers(stack, folder, shards, **settings):
    servers = [stack.enter_context(harness.Server(folder, s, shards)) for s in range(shards)]
    return stack.enter_context(capi.Graph(servers=",".join(s.address for s in servers), **settings))


@pytest.fixture(scope="module", params=VARIANTS)
def live(request, tmp_path_factory, session_zookeeper):
    """Every opening of the graph once all batches are in, and the tables and import of some versions."""
    seed, rich, typed, how, shard_counts = VARIANTS[request.param]
    home, tables, rng = (
        tmp_path_factory.mktemp(request.param),
        Tables(seed, rich, typed, how),
        random.Random(seed),
    )
    folder = tables.write(home / "0")
    with contextlib.ExitStack() as stack:
        graphs = {"embedded": stack.enter_context(capi.Graph(data_dir=folder))}
        for shards in shard_counts:
            graphs[f"on {shards} shards"] = open_servers(
                stack, folder, shards, chunk_bytes=["8M", "4K"][shards % 2]
            )
        checked, truths = {rng.randrange(2, BATCHES), BATCHES}, {}
        for version in range(1, BATCHES + 1):
            assert rng.choice(list(graphs.values())).update(**tables.next_batch()) == version
            if version in checked:
                truths[version] = tables.snapshot(), tables.write(home / str(version))
        graphs["on a server that replayed the log"] = open_servers(stack, folder, 1)
        if typed:
            place = session_zookeeper.new_args()
            stack.enter_context(harness.Server(folder, 0, 2, *place))
            hosting = {"host_shard": True, "data_dir": folder, "shard_idx": 1, "shard_num": 2}
            graphs["hosting"] = stack.enter_context(capi.Graph(zk_addr=place[1], zk_path=place[3], **hosting))
        yield folder, graphs, truths


class Named:
    """A graph whose answers are told in ids and names, which unlike handles are the same in every build."""

    def __init__(self, graph, tables):
        self.graph, self.tables = graph, tables
        self.handle = dict(zip(tables.nodes, graph.find_nodes(tables.nodes)["nodes"].tolist(), strict=True))
        self.id = {handle: name for name, handle in self.handle.items()}
        self.nodes = list(self.id)

    def ids(self, handles):
        return [self.id[handle] for handle in np.asarray(handles).tolist()]

    def edges(self, result):
        """For each row, the target, type, weight and time of each edge."""
        targets = [self.ids(row) for row in capi.rows(result)]
        parts = [targets, *(capi.rows(result, name) for name in ("types", "weights", "times"))]
        return [list(zip(*row, strict=True)) for row in zip(*parts, strict=True)]

    def filters(self, count):
        """Options for a request of `count` rows."""
        tables = self.tables
        hidden = [(edge["src"], edge["dst"]) for edge in tables.edges[::7]]
        found = [{}, {"excluded": tuple([self.handle[pair[end]] for pair in hidden] for end in (0, 1))}]
        if tables.typed:
            found += [{"edge_types": "rev_buys,views"}, {"edge_splits": "train,valid,test"}]
        return found + [named | {"cutoffs": [15_000] * count} for named in found] * tables.rich


@pytest.fixture(params=[0, 1], ids=["earlier", "newest"])
def pair(request, live, cleanup):
    """One version, everywhere at once, and its fresh import."""
    _, graphs, truths = live
    version = sorted(truths)[request.param]
    tables, folder = truths[version]
    everywhere = capi.Everywhere(
        {where: cleanup.enter_context(graph.at(version)) for where, graph in graphs.items()}
    )
    return Named(everywhere, tables), Named(cleanup.enter_context(capi.Graph(data_dir=folder)), tables)


def test_dumps_are_those_of_a_fresh_import(live):
    folder, _, truths = live
    for version, (_, fresh) in truths.items():
        for what in ("nodes", "edges"):
            updated = harness.run(
                "graph_query", "--data_dir", folder, "--graph_version", version, "dump", what
            )
            imported = harness.run("graph_query", "--data_dir", fresh, "dump", what)
            assert sorted(updated.stdout.splitlines()) == sorted(imported.stdout.splitlines())


def look_up(side):
    graph, tables, nodes = side.graph, side.tables, side.nodes
    answers = {"known": graph.find_nodes(tables.ever)["status"].tolist()}
    answers["ids"] = capi.rows(graph.node_ids(nodes), "values")
    answers["described"] = {name: values.tolist() for name, values in graph.describe_nodes(nodes).items()}
    for entity in (capi.NODES, capi.EDGES):
        types = range(len(graph.type_names(entity)))
        answers[entity] = [graph.count(entity, t, split) for t in types for split in range(4)]
    for name in ["x", "tags", "note", "stamp"] * tables.rich * 2:  # twice, for the cache
        found = graph.features(capi.NODES, name, nodes)
        answers[name] = found["status"].tolist(), found["values"].tobytes()
    answers["pass"] = sorted(side.ids(graph.pass_read(capi.NODES, 0, 999, 5)["nodes"]))
    listed = graph.pass_read(capi.EDGES, 0, 9999, 5, edge_splits="train,valid,test")
    assert capi.same_bytes(listed, graph.describe_edges(listed["edges"]))
    answers["edge pass"] = sorted(
        zip(side.ids(listed["sources"]), side.edges(listed), listed["splits"].tolist(), strict=True)
    )
    answers["epoch"] = sorted(
        name
        for batch in graph.load("2", 1, batch_size=16)
        for name in side.ids(batch["nodes"][: batch["rows"][0]])
    )
    return answers


def test_lookups_and_passes_are_those_of_a_fresh_import(pair):
    updated, fresh = map(look_up, pair)
    assert updated == fresh


def follow_edges(side):
    graph, nodes, answers = side.graph, side.nodes, []
    for named in side.filters(len(nodes)):
        whole = graph.neighbors(nodes, **named, **DETAILS)
        answers += [
            graph.degrees(nodes, **named)["degrees"].tolist(),
            [sorted(row) for row in side.edges(whole)],
        ]
        if "edge_splits" not in named:
            stored = zip(*(capi.rows(whole, name) for name in ("types", "nodes", "times")), strict=True)
            assert all((row := list(zip(*parts, strict=True))) == sorted(row) for parts in stored)
        answers.append([side.ids(row) for row in capi.rows(graph.neighbors(nodes, 5, order="id", **named))])
        for order, array in [("weight", "weights"), ("recent", "times")] * side.tables.rich:
            best = graph.neighbors(nodes, 4, order=order, **named, **DETAILS)
            answers.append(capi.rows(best, array))
            assert all(
                set(a) <= set(b) and len(set(a)) == len(a)
                for a, b in zip(capi.rows(best, "edges"), capi.rows(whole, "edges"), strict=True)
            )
        found = graph.find_edges([side.handle[side.tables.hub]] * len(nodes), nodes, **named)
        answers += [found["status"].tolist(), [sorted(row) for row in side.edges(found)]]
    blocks = graph.sample_blocks(nodes[8:10], "all,all", 0, coefficients="gcn")
    answers += [sorted(side.ids(blocks["nodes"])), sorted(blocks["coefficients1"].tolist())]
    return [*answers, np.diff(graph.subgraph(nodes[::2])["offsets0"]).tolist()]


def test_neighbours_are_those_of_a_fresh_import(pair):
    updated, fresh = map(follow_edges, pair)
    assert updated == fresh


def weights_of(edges, weighted):
    weights = collections.Counter()
    for edge in edges:
        weights[edge] += edge[2] if weighted else 1
    return weights


def test_neighbours_are_drawn_as_the_fresh_import_says(pair):
    updated, fresh = pair
    hub, draws = updated.tables.hub, 1500
    for named, truth in zip(updated.filters(draws), fresh.filters(1), strict=True):
        (edges,) = fresh.edges(fresh.graph.neighbors([fresh.handle[hub]], **truth, **DETAILS))
        for weighted, replace, fanout in [
            (False, False, 3),
            (False, True, 2),
            (True, True, 2),
            (True, False, 1),
        ]:
            drawn = updated.graph.sample_neighbors(
                [updated.handle[hub]] * draws,
                fanout,
                7,
                weighted=weighted,
                replace=replace,
                **named,
                **DETAILS,
            )
            assert set(drawn["degrees"]) == {len(edges)}
            assert all(len(row if replace else set(row)) == fanout for row in capi.rows(drawn, "edges"))
            naive.assert_drawn_by(
                [edge for row in updated.edges(drawn) for edge in row], weights_of(edges, weighted)
            )


def test_subsets_of_short_rows_have_the_right_chances(pair):
    graph, nodes = pair[0].graph, pair[0].nodes
    whole = graph.neighbors(nodes, **DETAILS)
    rows = [
        dict(zip(*row, strict=True))
        for row in zip(capi.rows(whole, "edges"), capi.rows(whole, "weights"), strict=True)
    ]
    for weighted in (False, True):
        for fanout in (1, 4, 40, 100):
            drawn = capi.rows(
                graph.sample_neighbors(nodes, fanout, 3, weighted=weighted, with_edges=True), "edges"
            )
            for picks, row in zip(drawn, rows, strict=True):
                possible = {edge for edge, weight in row.items() if weight or not weighted}
                assert set(picks) <= possible and len(set(picks)) == len(picks) == min(fanout, len(possible))
        short = [
            (node, row)
            for node, row in zip(nodes, rows, strict=True)
            if len(row) <= 9 and sum(0 < w < 64 for w in row.values()) >= 4 and max(row.values()) < 64
        ]
        assert short
        for node, row in short[-3:]:
            drawn = graph.sample_neighbors([node] * 2000, 3, 11, weighted=weighted, with_edges=True)
            naive.assert_drawn_by(
                [frozenset(picks) for picks in capi.rows(drawn, "edges")],
                naive.subsets(row if weighted else dict.fromkeys(row, 1), 3),
            )


def test_global_draws_and_negatives_go_by_the_fresh_import(pair):
    updated, fresh = pair
    graph, names = updated.graph, list(fresh.handle)
    degrees = fresh.graph.degrees(fresh.nodes)["degrees"]
    ways = [
        ({}, [1] * len(names)),
        ({"by_degree": True}, degrees**0.75),
        ({"weighted": True}, fresh.graph.describe_nodes(fresh.nodes)["weights"]),
    ]
    for named, weights in ways:
        weights = dict(zip(names, map(float, weights), strict=True))
        naive.assert_drawn_by(updated.ids(graph.sample_nodes(4000, 1, **named)["nodes"]), weights)
        # The hub leaves so few nodes that most draws come from the ranks between its neighbours.
        hub = updated.tables.hub
        taken = {hub, *fresh.ids(fresh.graph.neighbors([fresh.handle[hub]])["nodes"])}
        drawn = graph.sample_negatives([updated.handle[hub]], 2000, 1, strict=True, **named)["nodes"]
        naive.assert_drawn_by(updated.ids(drawn), {name: weights[name] for name in weights.keys() - taken})
    edges = [row[0] for row in fresh.edges(fresh.graph.pass_read(capi.EDGES, 0, 9999, 0))]
    for weighted in (False, True):
        drawn = [row[0] for row in updated.edges(graph.sample_edges(8000, 2, weighted=weighted))]
        naive.assert_drawn_by(drawn, weights_of(edges, weighted))


@pytest.mark.parametrize(
    "named", [{}, {"weighted": True}, {"p": 0.1, "q": 2}, {"p": 0.2, "q": 0.5, "weighted": True}], ids=str
)
def test_walks_go_by_the_fresh_import(pair, named):
    updated, fresh = pair
    hub, p, q = updated.tables.hub, named.get("p", 1), named.get("q", 1)
    out = {name: collections.Counter() for name in fresh.handle}
    for name, edges in zip(out, fresh.edges(fresh.graph.neighbors(fresh.nodes, **DETAILS)), strict=True):
        for target, _, weight, _ in edges:
            out[name][target] += weight if named.get("weighted") else 1
    chances = {}
    for first, weight in out[hub].items():
        onward = {n: w / (p if n == hub else 1 if n in out[hub] else q) for n, w in out[first].items() if w}
        chances |= {(first, n): weight * w / sum(onward.values()) for n, w in onward.items()} or {
            (first,): weight
        }
    walks = capi.rows(updated.graph.walk([updated.handle[hub]] * 4000, 2, 9, **named))
    naive.assert_drawn_by([tuple(updated.ids(walk[1:])) for walk in walks], chances)
    updated.graph.walk(updated.nodes, 30, 1, **named)  # long ones are the same everywhere too
