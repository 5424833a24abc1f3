"""--placement: by locality, and from a file."""

import csv
import gzip
import io
import json
import random
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harness
from importing import table

PARTITIONS = ["--num_partitions", 8]
LOCALITY = ["--placement=locality", *PARTITIONS]
PATH = "src,dst\n1,2\n2,bob\nbob,4\nbob,bob\n"
PLACES = {"1": 2, "2": 0, "bob": 2, "4": 1}


def dump(load):
    return harness.run("graph_query", "--data_dir", load.output, "dump", "placement").stdout


def places(load):
    return {row["id"]: int(row["partition"]) for row in csv.DictReader(io.StringIO(dump(load)))}


def cut(graph, placed, shards):
    edges = [edge for edge in graph.edges.elements() if edge.split == "train"]
    return sum(placed[edge.src] % shards != placed[edge.dst] % shards for edge in edges) / len(edges)


def nested_communities(size=300, degree=4):
    """Eight communities in four pairs in two halves, as one-way edges: the farther apart, the fewer."""
    rng = random.Random(0)
    flips = rng.choices([0, 1, 2, 4], [90, 7, 2, 1], k=8 * size * degree)
    return [
        (e // degree, (e // degree // size ^ flip) * size + rng.randrange(size))
        for e, flip in enumerate(flips)
    ]


@pytest.mark.parametrize("placement", ["hash", "locality"])
def test_the_summary_has_the_cut_for_each_count_of_shards_and_the_balance(load, placement):
    options = [f"--placement={placement}", *PARTITIONS, "--split_edges=0.9,0.05,0.05"]
    graph = load(*options, edges=table([("src", "dst"), *nested_communities()]))
    placed, summary = places(load), load.summary
    cuts = [cut(graph, placed, shards) for shards in (1, 2, 4, 8)]
    assert [shard["cut"] for shard in summary["memory_per_shard"]] == pytest.approx(cuts)
    assert (summary["placement"], summary["cut"]) == (placement, pytest.approx(cuts[-1]))
    planted = [0, 0.01, 0.03, 0.10] if placement == "locality" else [0, 1 / 2, 3 / 4, 7 / 8]
    assert cuts == pytest.approx(planted, abs=0.015)
    sizes = [partition["bytes"] for partition in graph.partitions]
    assert summary["balance"]["bytes"] == pytest.approx(max(sizes) * 8 / sum(sizes))
    text = load.run(*options, "--edges=edges.csv").stdout
    assert f"{cuts[1]:.1%} with 2 shards, {cuts[2]:.1%} with 4, {cuts[3]:.1%} with 8" in text
    assert f"and {summary['balance']['bytes']:.2f} of bytes" in text


def test_row_order_threads_and_memory_change_nothing(load):
    rows = nested_communities(size=600)
    first = load(*LOCALITY, "--threads=1", edges=table([("src", "dst"), *rows])).fingerprint
    random.Random(1).shuffle(rows)
    edges = table([("src", "dst"), *rows])
    load.output.rename(load.folder / "first")
    refusal = load.error(*LOCALITY, "--memory_limit=1M", edges=edges)
    (enough,) = re.findall(r"--placement locality needs (--memory_limit \d+M) or more for 4,800", refusal)
    assert load(*LOCALITY, *enough.split(), "--threads=3", edges=edges).fingerprint == first


def typed_tables(load):
    """Text ids, times, weights, labels, a hub, isolated nodes, loops and repeats."""
    rng = random.Random(2)
    users = [("id", "label", "note"), *((f"u,{i}", i % 3, "word " * (i % 9)) for i in range(400))]
    buys = [(f"u,{u}", u // 50 * 10 + rng.randrange(10), rng.randrange(99), 2) for u in [*range(350)] * 3]
    follows = [("u,0", f"u,{u}", u, 1) for u in range(300)] * 2
    header = ("src", "dst", "time", "weight")
    return [
        f"--nodes=user={load.file('users.csv', table(users))}",
        f"--edges=user:buys:item={load.file('buys.csv', table([header, *buys]))}",
        f"--edges=user:follows:user={load.file('follows.csv', table([header, *follows]))}",
        "--column=note:bytes",
    ]


@pytest.mark.parametrize(
    "options",
    [
        ["--split_nodes=0.6,0.2,0.2", "--split_edges=time:0.8,0.1,0.1"],
        ["--reverse", "--split_edges=0.8,0.1,0.1", "--num_partitions=5"],
        ["--undirected", "--merge_edges", "--wide_handles"],
    ],
    ids=str,
)
def test_only_handles_change_and_a_dump_gives_the_graph_again(load, options):
    options = [*typed_tables(load), *options]
    graphs, cuts = [], []
    for placement in ("hash", "locality"):
        graphs.append(load(*options, f"--placement={placement}"))
        cuts.append(load.summary["cut"])
        harness.run("graph_partition", "--verify", load.output)
        again = load(*options, "--placement", load.file("placement.csv", dump(load)))
        assert again.fingerprint == graphs[-1].fingerprint
    assert (graphs[0].nodes, graphs[0].edges) == (graphs[1].nodes, graphs[1].edges)
    assert cuts[1] < cuts[0] / 2


def test_held_out_edges_and_labels_have_no_say(load):
    train = [(*edge, "train") for edge in nested_communities(size=40)]
    placements = []
    for seed in range(2):
        rng = random.Random(seed)
        labels = [(i, " ".join(rng.sample("abcdef", rng.randrange(1, 6)))) for i in range(320)]
        pairs = {frozenset(edge[:2]) for edge in train}
        held_out = [(rng.randrange(320), rng.randrange(320), "test") for _ in range(2000 * seed)]
        edges = [("src", "dst", "split"), *train, *(e for e in held_out if frozenset(e[:2]) not in pairs)]
        load(*LOCALITY, "--label_kind=set", nodes=table([("id", "label"), *labels]), edges=table(edges))
        placements.append(places(load))
    assert placements[0] == placements[1]


def test_nodes_that_have_only_held_out_edges_are_spread_evenly(load):
    old = [(*edge, "train") for edge in nested_communities()]
    new = [(node, node % 2400, "test") for node in range(2400, 4000)]
    load(*LOCALITY, edges=table([("src", "dst", "split"), *old, *new]))
    assert Counter(part for node, part in places(load).items() if int(node) >= 2400) == dict.fromkeys(
        range(8), 200
    )
    assert load.summary["balance"]["bytes"] < 1.05


@pytest.mark.parametrize("sources", [range(300), range(2400, 2420)], ids=["one community", "new hubs"])
def test_held_out_edges_keep_the_balance_and_their_targets_have_no_say(load, sources):
    old = [(*edge, "train") for edge in nested_communities() if min(edge) >= 300 or max(edge) < 1200]
    placements = []
    for first in (1200, 1800):
        new = [(sources[e % len(sources)], first + e // len(sources), "test") for e in range(6000)]
        load(*LOCALITY, edges=table([("src", "dst", "split"), *old, *new]))
        assert load.summary["balance"]["bytes"] <= 1.1
        placements.append(places(load))
    assert placements[0] == placements[1]


@pytest.mark.plain
@pytest.mark.parametrize("options", [[], ["--reverse"]], ids=str)
def test_a_real_graph_that_is_split_by_time_is_balanced(load, options):
    edges = harness.shared_data("bitcoin-otc") / "edges.csv.gz"
    summary = json.loads(load.run("--edges", edges, *options, *LOCALITY, "--json").stdout)
    assert summary["balance"]["bytes"] <= 1.1
    assert summary["cut"] <= 0.42


@pytest.mark.parametrize(
    ("nodes", "edges", "partitions", "most_nodes"),
    [
        (1, [(0, 0)], 8, 1),
        (3, [(0, 1), (1, 2)], 64, 1),
        (16, [(a, b) for a in range(16) for b in range(a)], 1, 16),
        (6000, [(0, 1)], 7, 859),
        (1000, [(0, 1), (2, 3), (3, 4)], 16, 64),
        (6000, [(i, i + 1) for i in range(0, 6000, 2)], 8, 780),
        (6000, [(leaf, leaf % 2) for leaf in range(2, 6000)], 8, 790),
        (6000, [(i, i + 1) for i in range(5999)], 100, 64),
    ],
    ids=[
        "one node",
        "more partitions than nodes",
        "one partition",
        "isolated",
        "few and isolated",
        "pairs",
        "stars",
        "path",
    ],
)
def test_odd_graphs_are_balanced_in_silence(load, nodes, edges, partitions, most_nodes):
    tables = {"nodes": table([["id"], *zip(range(nodes))]), "edges": table([("src", "dst"), *edges])}
    graph = load("--placement=locality", "--num_partitions", partitions, **tables)
    assert (len(graph.nodes), load.log) == (nodes, "")
    assert max(sum(group["count"] for group in part["nodes"]) for part in graph.partitions) <= most_nodes


@pytest.mark.plain
@pytest.mark.parametrize(
    ("name", "cut_by_metis"), [("pubmed-nofeatures", 0.131), ("amazon-computers", 0.286)]
)
@pytest.mark.parametrize("with_nodes", [False, True])
def test_real_graphs_are_cut_nearly_as_well_as_by_metis(load, name, cut_by_metis, with_nodes):
    data = harness.shared_data(name)
    tables = ["--edges", data / "edges.csv", *["--nodes", data / "nodes.csv.gz"] * with_nodes]
    summary = json.loads(load.run(*tables, "--undirected", *LOCALITY, "--json").stdout)
    assert summary["cut"] <= 1.3 * cut_by_metis
    assert summary["balance"]["bytes"] <= 1.1


def parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


@pytest.mark.parametrize(
    "contents",
    [
        "1,2\n2,0\nbob,2.000000000000000000e+00\n4,1\n",
        "\ufeffPartition;ID\r\n2;1\r\n0;2\r\n\r\n2;bob\r\n1;4\r\n",
        ",id,name,partition\n0,1,x,2.0\n1,2,x,0.0\n2,bob,x,2.0\n3,4,x,1.0\n",
        gzip.compress(b"node_id\tcommunity\n1\t2\n2\t0\nbob\t2\n4\t1\n", mtime=0),
        "".join(json.dumps({"id": node, "part": part}) + "\n" for node, part in PLACES.items()),
        parquet(id=list(PLACES), partition=pa.array(PLACES.values(), pa.int8())),
    ],
    ids=["no header", "spreadsheet", "pandas", "other names", "json lines", "parquet"],
)
def test_a_file_is_read_as_tables_are(load, contents):
    load("--placement", load.file("places", contents), edges=PATH)
    assert places(load) == PLACES


def test_options_for_the_graphs_tables_leave_the_file_alone_unless_they_name_it(load):
    edges = "title\n" + PATH.replace(",", ";")
    options = ["--delimiter=semicolon", "--skip_rows=1", "--placement=places.csv"]
    load.file("places.csv", table([("id", "partition"), *PLACES.items()]))
    load(*options, edges=edges)
    assert places(load) == PLACES
    load.file("places.csv", table([("paper", "where"), *PLACES.items()]))
    load(*options, "--header=places.csv=yes", edges=edges)
    assert places(load) == PLACES


@pytest.mark.parametrize(
    "contents",
    [
        "id,partition\nuser:1,2\nitem:1,0\n",
        "type,id,partition\nuser,1,2\nitem,1,0\n",
        "id,type,partition\nuser:1,user,2\nitem:1,item,0\n",
    ],
)
def test_a_typed_id_has_a_prefix_or_a_column(load, contents):
    edges = load.file("buys.csv", "src,dst\n1,1\n")
    load(f"--edges=user:buys:item={edges}", "--placement", load.file("places.csv", contents))
    assert places(load) == {"user:1": 2, "item:1": 0}


@pytest.mark.parametrize("contents", ["id,partition\npaper:1,2\n", "id,partition\n1,2\n"])
def test_the_only_type_may_be_left_out(load, contents):
    edges = load.file("cites.csv", "src,dst\n1,1\n")
    load(f"--edges=paper:cites:paper={edges}", "--placement", load.file("places.csv", contents))
    assert places(load) == {"paper:1": 2}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("1,0\n2,0\nbob,0\n", 'has no row for 1 of the 4 nodes, such as the node "4"'),
        ("", "has no row for 4 of the 4 nodes"),
        (
            "1,0\n2,0\nbob,0\n4,0\nbob,1\n",
            'line 6, column 1 (id): the node "bob" is a duplicate of the one at',
        ),
        (
            "1,0\n2,0\ncal,0\n4,0\n",
            'line 4, column 1 (id): the node "cal" is placed, but is not in the graph',
        ),
        ("1,0\n2,3\n", 'line 3, column 2 (partition): "3" is not a partition: with --num_partitions 3'),
        ("1,-1\n", '"-1" is not a partition'),
        ("1,0.5\n", '"0.5" is not a partition'),
        ("1,4294967296\n", '"4294967296" is not a partition'),
        ("1,\n", "line 2, column 2 (partition): the partition is missing"),
    ],
)
def test_a_wrong_file_is_refused(load, rows, words):
    assert words in load.error("--placement", load.file("places.csv", "id,partition\n" + rows), edges=PATH)


def test_a_file_without_partitions_or_types_or_a_misspelled_word_is_refused(load):
    assert "the columns id and partition" in load.error(
        "--placement", load.file("g.part.3", "0\n2\n1\n"), edges=PATH
    )
    assert "is hash, locality or a file" in load.error("--placement=metis", edges=PATH)
    two_columns = load.file("two.csv", "id,a,b\n1,0,0\n")
    assert "needs the columns id and partition" in load.error("--placement", two_columns, edges=PATH)
    untyped = load.file("untyped.csv", "id,partition\n1,0\n")
    assert "write TYPE:ID, or add a column type" in load.error(
        "--placement", untyped, "--edges=a:e:b=edges.csv"
    )
