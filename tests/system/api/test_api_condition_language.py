"""What a condition means on a tiny graph, and what is refused: in C, Python and graph_query."""

import re
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import capi
import harness
import pontis
from capi import NODES
from harness import query

NODE_TABLE = """\
id,price,sold,size:category,colour:category,name:bytes,tags:categories,items:ids,\
past:floats,x:dense,born,prix net,n:int64
a,9.99,true,9,red,al,new|red,1 2,0.1 1,1 2,2020-01-05,1,1
b,,false,10,true,x' or '1'='1,[],[],[],3 4,2021-03-01 12:00,2,2
c,20,,010,0,,,,,,,3,3
d,-1,true,,,élan,red,2,1,5 6,2021-03-02,4,4
"""
EDGE_TABLE = "src,dst,time,stars\na,b,2024-01-01,1\na,c,2024-01-20,5\na,d,,4\nb,c,2024-01-21,3\n"
JAN_21 = 1705795200


def build(folder, nodes, edges):
    (folder / "nodes.csv").write_text(nodes)
    (folder / "edges.csv").write_text(edges)
    tables = ["--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"]
    return harness.partition(folder / "G", *tables, "--num_partitions=2")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("language"), NODE_TABLE, EDGE_TABLE)


@pytest.fixture(scope="module")
def graph(folder):
    with pontis.Graph(folder) as opened:
        yield opened


def spelled(nodes):
    return "".join(sorted(nodes.ids))


def chosen(graph, where, **parameters):
    return spelled(graph.pass_nodes(where=where, parameters=parameters))


def followed(graph, **options):
    return spelled(graph.neighbors(["a"], **options).items)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("price = 9.99", "a"),
        ("not price > 0", "d"),
        ("sold", "ad"),
        ("not sold", "b"),
        ("sold = TRUE and price<-0.5 or false", "d"),
        ('"prix net" = 1 or `prix net` = +2', "ab"),
        ("size > 9", "bc"),
        ("size = 10", "bc"),
        ("size = '10'", "b"),
        ("size < '9'", "bc"),
        ("colour = 0", "c"),
        ("colour = 'mauve'", ""),
        ("name > 'z'", "d"),
        ("'red' in tags", "ad"),
        ("'new' not in tags", "bd"),
        ("2 in items and not 1 in items", "d"),
        ("0.1 in past", "a"),
        ("tags is null and x is null", "c"),
        ("born = '2020-01-05'", "a"),
        ("born between '2021-03' and '2021-03-01T13:00+01:00'", "b"),
        ("born > '2021-03-01 12:00:00'", "d"),
        ("split is null and type = 'node'", "abcd"),
    ],
)
def test_a_condition_chooses_these(graph, where, ids):
    assert chosen(graph, where) == ids


@pytest.mark.parametrize(
    ("where", "place", "words"),
    [
        ("", None, "expected the name of a column"),
        ("price <", None, "expected a value"),
        ("(price < 1", None, "closing bracket"),
        ("name = 'é' or prize < 1", 15, 'unknown node column "prize"'),
        ("stars > 1", 1, "is a column of edges"),
        ("price =< 1", 7, "expected a comparison"),
        ("price > 1 && sold", 11, "write AND, OR and NOT as words"),
        ("price < n", 9, "two columns cannot be compared"),
        ("name = 'al", 8, "never closed"),
        ('name = "al"', 8, "a text is in single quotes"),
        ("n in [1, 2]", 6, "round brackets"),
        ("price in (1, '2')", 14, "holds numbers"),
        ("name in ('a', 2)", 15, "holds texts"),
        ("colour < 2", 10, "holds texts"),
        ("sold and colour", 10, "is no flag"),
        ("colour = true", 10, "is no flag"),
        ("born > 2020-06-01", 8, "a date needs single quotes"),
        ("born > '2021-02-29'", 8, "no such date"),
        ("tags = 'red'", 1, "holds lists"),
        ("1 in price", 6, "holds no lists"),
        ("x > 1", 1, "holds vectors"),
        ("type = 'user'", 8, "unknown node type"),
        ("split = 'dev'", 9, "a split is"),
        ("type < 'node'", 1, "have no order"),
        ("price < :most", 9, "has been given no value"),
    ],
)
def test_an_error_points_at_its_place(graph, where, place, words):
    opening = f"where: at character {place}, " if place else "where: at its end"
    with pytest.raises(pontis.Error, match=f"^{opening}.*{re.escape(words)}"):
        chosen(graph, where)


def test_an_error_names_its_option(graph):
    with pytest.raises(pontis.Error, match=r"^edge_where: at character 1.*is a column of nodes"):
        followed(graph, edge_where="price > 1")
    with pytest.raises(pontis.Error, match=r"^neighbor_where: at its end"):
        graph.batches([1], where="sold", neighbor_where="price >")
    with pytest.raises(pontis.Error, match=r"^where: at its end"):
        graph.batches([1], where="price >", neighbor_where="sold")


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (lambda n: ("n = 1".ljust(n), {}), 65536, "at most 65,536 bytes"),
        (lambda n: ("n = 1 or n = 0 and (" * n + "n between 7 and 8" + ")" * n, {}), 32, "at most 32 deep"),
        (lambda n: ("not " * n + "n = 1", {}), 32, "at most 32 deep"),
        (lambda n: (" or ".join(["n between 0 and 1"] * n), {}), 256, "at most 256 comparisons"),
        (lambda n: ("n in :p", {"p": map(str, range(1, -2 * n + 2, -2))}), 100_000, "at most 100,000 values"),
        (
            lambda n: ("name in ('al', :p)", {"p": [f"{i:036}" for i in range(n - 1)]}),
            100_000,
            "at most 100,000 values",
        ),
        (lambda n: ("n = :p1", {f"p{i}": [str(i)] for i in range(n)}), 1024, "1024 parameters"),
    ],
    ids=["bytes", "brackets", "not", "comparisons", "numbers", "texts", "parameters"],
)
def test_a_limit_can_be_reached_and_not_passed(folder, make, limit, words):
    with capi.Graph(data_dir=folder) as graph:
        where, parameters = make(limit)
        assert graph.pass_length(NODES, where=where, parameters=parameters, node_types="node") == 1
        where, parameters = make(limit + 1)
        with pytest.raises(capi.Error, match=f"ELIMIT.*{words}"):
            graph.pass_length(NODES, where=where, parameters=parameters)


def test_values_of_too_many_bytes_are_refused(graph):
    with pytest.raises(pontis.Error, match=r"take over 8.0 MiB"):
        chosen(graph, "name = :p", p="x" * 2**23)


@pytest.mark.parametrize(
    ("where", "value", "ids"),
    [
        ("name = :p", "x' or '1'='1", "b"),
        ("name = :p", "' or name != '", ""),
        ("name = :p", "élan".encode(), "d"),
        ("colour = :p", "null", ""),
        ("size = :p", "010", "c"),
        ("size = :p", 10.0, "b"),
        ("size > :p", 9, "bc"),
        ("sold = :p", True, "ad"),
        ("sold = :p", "False", "b"),
        ("colour = :p", np.True_, "b"),
        ("price = :p", np.float32(9.99), "a"),
        ("price < :p", float("inf"), "acd"),
        ("price != :p", float("nan"), ""),
        (":p is null or n = :p", None, "abcd"),
        (":p is null or n = :p", np.array(2), "b"),
        (":p in tags", "new", "a"),
        ("n in :p", {1, 3}, "ac"),
        ("n in (4, :p)", range(3), "abd"),
        ("n not in :p", [], "abcd"),
        ("n not in :p", [1, None], ""),
        ("n in :p", pd.Series([2, pd.NA], dtype="Int64"), "b"),
        ("born = :p", date(2020, 1, 5), "a"),
        ("born = :p", datetime(2021, 3, 1, 14, tzinfo=timezone(timedelta(hours=2))), "b"),
        ("born >= :p", np.datetime64("2021"), "bd"),
        ("born in :p", pd.to_datetime(pd.Series(["2020-01-05", None])), "a"),
    ],
)
def test_a_parameter_is_a_value_and_never_syntax(graph, where, value, ids):
    assert chosen(graph, where, p=value) == ids


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "n = :p", "parameters": {"p": "1 or true"}}, "at character 5.*holds whole numbers"),
        ({"where": "n = :p", "parameters": {"p": [1, 2]}}, "only IN takes a list"),
        ({"where": "n = :p", "parameters": {"p": np.timedelta64(1, "D")}}, "a value is a number"),
        ({"where": "n = :p", "parameters": [1]}, "go by name"),
        ({"parameters": {"p": 1}}, "parameters are for a condition"),
        ({"window": "1d"}, "a window needs cut-offs"),
        ({"window": "3m", "cutoffs": [0]}, "window: a duration is"),
        ({"window": "1ms", "cutoffs": [0]}, "at least one of the graph's units"),
        ({"window": timedelta(-1), "cutoffs": [0]}, "window: a duration is"),
        ({"after": "yesterday"}, "after: a time is"),
        ({"after": 2**63 - 1}, "no time is later"),
    ],
)
def test_these_options_are_refused(graph, options, words):
    with pytest.raises(pontis.InvalidError, match=words):
        followed(graph, **options)


def test_after_is_strict_and_keeps_edges_without_a_time(graph):
    for after in "2024-01-01", 1704067200, date(2024, 1, 1), datetime(2024, 1, 19, 23, 59, 59, tzinfo=UTC):
        assert followed(graph, after=after) == "cd"
    assert followed(graph, after=1704067199) == "bcd"
    assert followed(graph, edge_where="time > '2024-01-01'") == "c"
    assert graph.edge_pass_length(after="2024-01-20") == 2


def test_a_window_includes_its_start(graph):
    for day in "1d", "24 hours", "1440min", 86400, timedelta(1), np.timedelta64(1, "D"), pd.Timedelta("1D"):
        assert graph.degrees(["a", "a"], cutoffs=[JAN_21, JAN_21 + 1], window=day).tolist() == [2, 1]
    assert followed(graph, cutoffs=[JAN_21], window="3 weeks") == "bcd"
    assert followed(graph, cutoffs=[JAN_21], window="3w", after="2024-01-02") == "cd"


def test_a_seed_that_sees_its_cutoff_keeps_the_length_of_its_window(graph):
    for cutoff, ids in (JAN_21 - 86400, "acd"), (JAN_21 - 1, "acd"), (JAN_21, "ad"):
        assert (
            spelled(graph.sample(["a"], ["all"], cutoffs=[cutoff], window="1d", seeds_inclusive=True).nodes)
            == ids
        )


def test_times_without_a_unit_take_plain_numbers(tmp_path):
    with pontis.Graph(build(tmp_path, "id\na\nb\nc\n", "src,dst,time\na,b,-20\na,c,2\n")) as graph:
        assert followed(graph, cutoffs=[3], window=1) == "c"
        # The second window starts before the earliest time that there can be.
        assert graph.degrees(["a", "a"], cutoffs=[2**63 - 1, 3], window=2**63 + 9).tolist() == [1, 2]
        for options in {"after": "2024-01-01"}, {"window": "1d", "cutoffs": [3]}:
            with pytest.raises(pontis.InvalidError, match="does not know what unit"):
                followed(graph, **options)


def test_python_counts_and_tests(graph):
    assert graph.count_nodes("node", where="price > :p", parameters={"p": 0}) == 2
    assert graph.count_nodes(split="none", where="sold") == 2
    assert (graph.count_edges(edge_where="stars > 3"), graph.count_edges(edge_where=None)) == (2, 4)
    assert graph.matches(["d", "b", "a"], where="price < 10").tolist() == [True, False, True]
    edges = graph.find_edges(["a", "a"], ["b", "c"]).items
    assert graph.matches(edges, edge_where="stars = 5").tolist() == [False, True]
    with pytest.raises(pontis.InvalidError, match="does not take the option where"):
        graph.matches(edges, where="sold")


def test_graph_query_takes_conditions(folder):
    names = ["--parameter", "p=al", "--parameter", "q=a=b", "--parameter", "p=x' or '1'='1"]
    assert query(folder, "count", "nodes", "--where", "name in :p or name = :q", *names) == [{"count": 2}]
    assert query(folder, "count", "edges", "--edge_where=stars > 3", "--after=2024-01-20") == [{"count": 1}]
    (found,) = query(folder, "neighbors", "a", "--before=2024-01-21", "--window=1d", "--where=price > 0")
    assert found["neighbors"] == ["c"]
    for table, option, first in [
        ("nodes", "--where=price > 10", "c"),
        ("placement", "--where=price > 10", "c"),
        ("edges", "--edge_where=stars = 3", "b"),
    ]:
        _, row = harness.run("graph_query", "--data_dir", folder, "dump", table, option).stdout.splitlines()
        assert row.startswith(f"{first},")


@pytest.mark.parametrize(
    "command",
    [
        "info",
        "describe a",
        "features --name=price a",
        "find_edges a b",
        "neighbors a",
        "sample_neighbors a",
        "sample_blocks --fanouts=1 a",
        "subgraph a",
        "walk a",
        "sample_negatives a",
        "sample_nodes",
        "sample_edges",
        "pass nodes",
        "count edges",
        "dump nodes",
        "dump edges",
        "dump placement",
    ],
)
def test_no_command_ignores_a_condition(folder, command):
    """It reads this one, and finds it wrong, or it refuses the option."""
    for option in "where", "edge_where", "after", "window":
        done = harness.run("graph_query", "--data_dir", folder, *command.split(), f"--{option}=?", status=2)
        assert re.search(rf"\b{option}\b", done.stderr) and not done.stdout


def test_a_condition_on_edges_is_as_good_as_a_graph_without_the_others(tmp_path):
    """Degrees in coefficients count only what it lets through, and a reverse edge has its edge's values."""
    pairs, rng = np.column_stack(np.triu_indices(40, 1))[::2], np.random.default_rng(0)
    edges = pd.DataFrame(pairs, columns=["src", "dst"])
    edges["weight"], edges["stars"] = rng.permutation(len(pairs)) + 1, rng.integers(9, size=len(pairs))
    for name, rows in ("all", edges), ("few", edges.query("stars > 4")):
        pontis.build(tmp_path / name, nodes={"id": np.arange(40)}, edges=rows, undirected=True)
    with capi.Graph(data_dir=tmp_path / "all") as whole, capi.Graph(data_dir=tmp_path / "few") as few:
        for fanouts, options in [
            ("3,2", {"coefficients": "gcn"}),
            ("3,2", {"replace": True, "coefficients": "mean"}),
            ("3,2", {"order": "weight"}),
            ("all,all", {"coefficients": "mean", "weighted": True}),
            ("6,6", {"layerwise": True}),
        ]:
            found = whole.sample_blocks(range(9), fanouts, 1, edge_where="stars > 4", **options)
            assert capi.same_bytes(found, few.sample_blocks(range(9), fanouts, 1, **options)), options
