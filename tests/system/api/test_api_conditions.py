"""Random conditions against SQLite: embedded and sharded, indexed or not, before and after updates."""

import contextlib
import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

import capi
import harness
import naive
from capi import EDGES, NODES
from market import DAY, FIRST_DAY, HUB, INDEXED, Condition, Market

ALL_SPLITS = "train,valid,test"


class World:
    def __init__(self, market, graph):
        self.market, self.graph, self.select = market, graph, market.select
        self.ids = market.numbers("nodes")
        self.handles = dict(
            zip(self.ids, graph.find_nodes(list(map(str, self.ids)))["nodes"].tolist(), strict=True)
        )
        edges = graph.pass_read(EDGES, 0, 10**6, 0, edge_splits=ALL_SPLITS)["edges"]
        self.numbers = {
            "nodes": {handle: n for n, handle in self.handles.items()},
            "edges": dict(
                zip(edges.tolist(), graph.features(EDGES, "n", edges)["values"].tolist(), strict=True)
            ),
        }

    def named(self, result, table):
        return [self.numbers[table][handle] for handle in result[table].tolist()]

    def rows(self, result, table, hop=""):
        return [[self.numbers[table][handle] for handle in row] for row in capi.rows(result, table, hop)]

    def some_nodes(self, rng, count):
        ids = [HUB, *rng.sample(self.ids[1:], count - 1)]
        return ids, [self.handles[n] for n in ids]

    def visible(self, sql, sources="select n from nodes"):
        """The rows of the edges, by source."""
        found = defaultdict(list)
        for edge in self.select(
            f"select n, src, dst, time, weight from edges where src in ({sources}) and {sql}"
        ):
            found[edge["src"]].append(edge)
        return found


@pytest.fixture(scope="module", params=["built", "updated"])
def world(request, tmp_path_factory):
    market, home = Market(5), tmp_path_factory.mktemp("market")
    plain, indexed = (
        market.write(home / "a"),
        market.write(home / "b", *(f"--index={name}" for name in INDEXED)),
    )
    harness.run("graph_partition", "--verify", indexed)
    records = [market.change() for _ in range(3 if request.param == "updated" else 0)]
    with contextlib.ExitStack() as stack:
        graphs = {}
        for name, folder, shards in ("without indexes", plain, 2), ("with indexes", indexed, 3):
            with capi.Graph(data_dir=folder) as writer:
                for record in records:
                    writer.update(**record)
            servers = [stack.enter_context(harness.Server(folder, s, shards)) for s in range(shards)]
            graphs[f"embedded {name}"] = stack.enter_context(capi.Graph(data_dir=folder))
            remote = capi.Graph(servers=",".join(s.address for s in servers), chunk_bytes="64K")
            graphs[f"on {shards} shards {name}"] = stack.enter_context(remote)
        yield World(market, capi.Everywhere(graphs))


def hop_filter(rng):
    """Random options of a hop, and the same in SQL, but for the times that differ from row to row."""
    options, sql = {"parameters": {}, "edge_splits": rng.choice(["train", "train", "train,test"])}, []
    sql.append(f"instr('{options['edge_splits']}', split)")
    if rng.random() < 0.7:
        own = Condition(rng, "edges", "e")
        options |= {"edge_where": own.text, "parameters": own.parameters}
        sql.append(f"({own.sql})")
    if rng.random() < 0.5:
        reached = Condition(rng, "nodes")
        options |= {"where": reached.text, "parameters": options["parameters"] | reached.parameters}
        sql.append(f"dst in (select n from nodes where {reached.sql})")
    if rng.random() < 0.25:
        options["edge_types"] = "buys,near"
        sql.append("type != 'views'")
    if rng.random() < 0.25:
        options["after"] = FIRST_DAY + DAY * rng.randrange(60)
        sql.append(f"(time is null or time > {options['after']})")
    return options, " and ".join(sql)


@pytest.mark.parametrize("table", ["nodes", "edges"])
def test_counts_passes_and_tests_are_those_of_sqlite(world, table):
    rng, entity, sizes = random.Random(1), ["nodes", "edges"].index(table), Counter()
    handles = sorted(world.numbers[table])
    for _ in range(150):
        condition = Condition(rng, table)
        asked = {
            "where" if entity == NODES else "edge_where": condition.text,
            "parameters": condition.parameters,
        }
        expected = world.market.numbers(table, condition.sql)
        sizes[min(len(expected), 1) + (len(expected) > len(world.numbers[table]) / 10)] += 1
        some = rng.sample(handles, 100)
        passes = world.graph.matches(entity, some, **asked)["values"].tolist()
        assert passes == np.isin([world.numbers[table][handle] for handle in some], expected).tolist(), asked
        if rng.random() < 0.3:
            type = "item" if entity == NODES else "views"
            asked |= {f"{table[:-1]}_types": type, f"{table[:-1]}_splits": "train,test"}
            expected = world.market.numbers(
                table, f"({condition.sql}) and type = '{type}' and split != 'valid'"
            )
        elif entity == EDGES:
            asked["edge_splits"] = ALL_SPLITS
        assert world.graph.pass_length(entity, **asked) == len(expected), asked
        assert sorted(world.named(world.graph.pass_read(entity, 0, 10**6, 3, **asked), table)) == expected, (
            asked
        )
    assert min(sizes[size] for size in range(3)) >= 10, "none, few and many matches must all occur"


def test_hops_see_what_sqlite_does(world):
    rng, graph = random.Random(2), world.graph
    for _ in range(120):
        options, sql = hop_filter(rng)
        ids, nodes = world.some_nodes(rng, 70)
        expected = list(map(world.visible(sql, ",".join(map(str, ids))).__getitem__, ids))
        if rng.random() < 0.4:
            cutoffs = options["cutoffs"] = [FIRST_DAY + DAY * rng.randrange(60) for _ in ids]
            days = rng.choice([None, 1, 20])
            options |= {"window": f"{days}d"} if days else {}
            expected = [
                [e for e in edges if e["time"] is None or end - DAY * (days or 99) <= e["time"] < end]
                for edges, end in zip(expected, cutoffs, strict=True)
            ]
        if rng.random() < 0.3:
            hidden = {(edge["src"], edge["dst"]) for edges in expected for edge in edges[::3]}
            options["excluded"] = (
                [[world.handles[pair[end]] for pair in hidden] for end in (0, 1)] if hidden else None
            )
            hidden |= {pair[::-1] for pair in hidden}
            expected = [[e for e in edges if (e["src"], e["dst"]) not in hidden] for edges in expected]
        numbers = [sorted(edge["n"] for edge in edges) for edges in expected]
        assert graph.degrees(nodes, **options)["degrees"].tolist() == list(map(len, numbers)), options
        assert (
            list(map(sorted, world.rows(graph.neighbors(nodes, with_edges=True, **options), "edges")))
            == numbers
        )

        latest = capi.rows(graph.neighbors(nodes, 3, order="recent", with_times=True, **options), "times")
        assert latest == [
            sorted((e["time"] or -(2**63) for e in edges), reverse=True)[:3] for edges in expected
        ]

        fanout, weighted = rng.choice([2, 10, 40]), rng.random() < 0.3
        drawn = graph.sample_neighbors(nodes, fanout, 7, with_edges=True, weighted=weighted, **options)
        for row, edges in zip(world.rows(drawn, "edges"), expected, strict=True):
            allowed = {edge["n"] for edge in edges if edge["weight"] or not weighted}
            assert set(row) <= allowed and len(set(row)) == len(row) == min(fanout, len(allowed)), options

        targets = [rng.choice(edges)["dst"] if edges else HUB for edges in expected]
        found = graph.find_edges(nodes, [world.handles[n] for n in targets], **options)
        between = [
            sorted(e["n"] for e in edges if e["dst"] == n) for edges, n in zip(expected, targets, strict=True)
        ]
        assert list(map(sorted, world.rows(found, "edges"))) == between, options


def test_blocks_and_walks_follow_only_such_edges(world):
    rng, graph = random.Random(3), world.graph
    for _ in range(30):
        options, sql = hop_filter(rng)
        (_, nodes), visible = world.some_nodes(rng, 8), world.visible(sql)
        blocks = graph.sample_blocks(nodes[1:], "all,all", 0, with_edges=True, **options)
        for hop in 0, 1:
            for n, row in zip(world.named(blocks, "nodes"), world.rows(blocks, "edges", hop), strict=False):
                assert sorted(row) == sorted(edge["n"] for edge in visible[n])
        steering = rng.choice([{}, {"p": 0.2, "q": 4}])
        for walk in world.rows(graph.walk(nodes * 3, 5, 1, **steering, **options), "nodes"):
            assert all(b in {edge["dst"] for edge in visible[a]} for a, b in pairwise(walk))
            assert len(walk) == 6 or not visible[walk[-1]]


def test_a_window_counts_back_from_each_seed_on_every_hop(world):
    _, nodes = world.some_nodes(random.Random(4), 30)
    cutoffs, visible = [FIRST_DAY + DAY * 2 * i for i in range(29)], world.visible("split = 'train'")
    blocks = world.graph.sample_blocks(
        nodes[1:], "all,all", 0, cutoffs=cutoffs, window="3 weeks", with_edges=True
    )
    rows = list(
        zip(world.named(blocks, "nodes"), blocks["node_seeds"], world.rows(blocks, "edges", 1), strict=False)
    )
    assert len(rows) > 50
    for n, seed, row in rows:
        ages = {edge["n"]: cutoffs[seed] - edge["time"] if edge["time"] else 1 for edge in visible[n]}
        assert sorted(row) == sorted(number for number, age in ages.items() if 0 < age <= 21 * DAY)


@pytest.mark.parametrize("weighted", [False, True])
def test_draws_among_matches_are_exact(world, weighted):
    def weights(table, sql):
        return {
            row["n"]: row["weight"] if weighted else 1
            for row in world.select(f"select * from {table} where {sql}")
        }

    graph, sql, hub = world.graph, "brand in ('acme', 'b') and price < 10", [world.handles[HUB]] * 3000
    drawn = graph.sample_nodes(20000, 1, where=sql, weighted=weighted)
    naive.assert_drawn_by(world.named(drawn, "nodes"), weights("nodes", sql))
    drawn = graph.sample_edges(20000, 1, edge_where=sql, weighted=weighted)
    naive.assert_drawn_by(world.named(drawn, "edges"), weights("edges", f"{sql} and split = 'train'"))
    drawn = graph.sample_neighbors(hub, 1, 1, edge_where="half > 8", weighted=weighted, with_edges=True)
    naive.assert_drawn_by(
        world.named(drawn, "edges"), weights("edges", f"half > 8 and split = 'train' and src = {HUB}")
    )

    # Few are left for the hub, so most of its draws go past the rounds of rejection.
    others = f"n != {HUB} and n not in (select dst from edges where src = {HUB} and split = 'train')"
    drawn = graph.sample_negatives(hub[:1], 5000, 1, where=sql, weighted=weighted, strict=True)
    naive.assert_drawn_by(world.named(drawn, "nodes"), weights("nodes", f"{sql} and {others}"))


def test_draws_by_degree_among_matches(world):
    degrees = Counter(edge["src"] for edge in world.select("select src from edges where split = 'train'"))
    drawn = world.graph.sample_nodes(20000, 1, where="brand = 'zeta'", by_degree=True)
    expected = {n: degrees[n] ** 0.75 for n in world.market.numbers("nodes", "brand = 'zeta'")}
    naive.assert_drawn_by(world.named(drawn, "nodes"), expected)


def test_a_loader_has_conditions_on_its_seeds_and_on_their_neighbours(world):
    batches = world.graph.load("all", 0, where="price > 5", neighbor_where="type = 'shop'", batch_size=100)
    seeds = [n for batch in batches for n in world.named(batch, "nodes")[: batch["rows"][0]]]
    assert sorted(seeds) == world.market.numbers("nodes", "price > 5")
    reached = {world.named(batch, "nodes")[at] for batch in batches for at in batch["neighbors0"]}
    followed = "select dst from edges where split = 'train' and src in (select n from nodes where price > 5)"
    assert sorted(reached) == world.market.numbers("nodes", f"type = 'shop' and n in ({followed})")
