"""What the builder does for every importer: splits, merging, skipped rows, dry runs, and predicted memory."""

import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import harness
from importing import table
from partition_files import float32

SMALL = "--threads", 3, "--memory_limit", "64K"
SHARES = {"train": 700, "valid": 200, "test": 100}


def node_splits(graph):
    return {name: node.split for name, node in graph.nodes.items()}


def pair_splits(graph):
    """The one split of each pair of nodes."""
    splits = defaultdict(set)
    for edge in graph.edges:
        splits[frozenset([edge.src, edge.dst])].add(edge.split)
    assert all(len(found) == 1 for found in splits.values())
    return {pair: found.pop() for pair, found in splits.items()}


def shuffled(rows):
    return table([rows[0], *random.Random(1).sample(rows[1:], len(rows) - 1)])


def test_labelled_nodes_are_dealt_exactly_and_by_the_seed_alone(load):
    rows = [["id", "about", "label", "split"]]
    rows += [[f"n{i}" if i % 2 else i, "x" * (i % 4), i % 5 if i % 3 else "", "test"] for i in range(1500)]
    options = "--split_nodes", "0.7,0.2,0.1"
    graph = load(*options, nodes=table(rows), edges="src,dst\n0,2\n")
    assert Counter(node_splits(graph).values()) == {**SHARES, "none": 500}
    assert all((node.split == "none") == ("label" not in node.values) for node in graph.nodes.values())
    assert any("replaces the splits" in note for note in load.summary["notes"])
    other = load(*options, *SMALL, "--num_partitions", 7, nodes=shuffled(rows), edges="src,dst\n0,2\n")
    assert other.nodes == graph.nodes
    reseeded = load(*options, "--seed", 99, nodes=table(rows), edges="src,dst\n0,2\n")
    assert node_splits(reseeded) != node_splits(graph)


@pytest.mark.parametrize(
    ("rule", "splits"),
    [
        ("time:0.5,0.25,0.25", "rrrrrvtt"),  # the cut after four falls among equal times
        ("time:0,0,1", "rttttttt"),
        ("time:1,0,0", "rrrrrrrr"),
        ("time:30,50", "rrrvvvtt"),
        ("time:1970-01-01T00:00:30, 1970-01-01T00:00:30", "rrrttttt"),
    ],
)
def test_time_puts_the_oldest_first(load, rule, splits):
    times = ["", -5, 20, 30, 30, 40, 50, 60]
    expected = [{"r": "train", "v": "valid", "t": "test"}[letter] for letter in splits]
    nodes = table([["id", "label", "time"], *([i, "a", time] for i, time in enumerate(times))])
    edges = table([["src", "dst", "time"], *([i, i, time] for i, time in enumerate(times))])
    graph = load("--split_nodes", rule, "--split_edges", rule, nodes=nodes, edges=edges)
    assert [graph.nodes[str(i)].split for i in range(8)] == expected
    assert [pair_splits(graph)[frozenset([str(i)])] for i in range(8)] == expected


def tangled_edges():
    """1,000 pairs, many of them repeated, reversed and of two types. Pair i is first seen at time i."""
    rows = [["src", "dst", "type", "time", "weight", "note"]]
    for i in range(1000):
        ends = f"a{i % 50}", i // 50 * 50 + i % 49
        for k in range(1 + i % 3):
            rows.append([*ends[:: 1 - 2 * (k % 2)], "xy"[k // 2], i + 5000 * k, i / 4, f"row {i} {k}"])
    return rows


@pytest.mark.parametrize("direction", [[], ["--undirected"], ["--reverse"]])
def test_pairs_are_dealt_exactly_and_by_the_seed_alone(load, direction):
    rows, options = tangled_edges(), ["--split_edges", "0.7,0.2,0.1", *direction]
    graph = load(*options, edges=table(rows))
    assert Counter(pair_splits(graph).values()) == SHARES
    harness.run("graph_partition", "--verify", load.output)
    assert (
        Counter(e._replace(split="train") for e in graph.edges) == load(*direction, edges=table(rows)).edges
    )
    assert load(*options, *SMALL, "--num_partitions", 7, edges=shuffled(rows)).edges == graph.edges
    assert load(*options, "--seed", 99, edges=table(rows)).edges != graph.edges


def test_each_row_is_split_by_its_own_time(load):
    rows = tangled_edges()
    graph = load("--split_edges", "time:0.7,0.2,0.1", *SMALL, edges=shuffled(rows))
    in_order = sorted(graph.edges, key=lambda edge: edge.time)
    assert [edge.split for edge in in_order] == ["train"] * 1399 + ["valid"] * 400 + ["test"] * 200
    graph = load("--split_edges", "time:10,20", edges="src,dst,time\na,b,1\nc,d,15\ne,f,25\na,b,99\n")
    assert {e.time: e.split for e in graph.edges} == {1: "train", 15: "valid", 25: "test", 99: "test"}


def test_times_that_miss_the_column_are_refused(load):
    assert "all in one split" in load.error(
        "--split_edges=time:2021,2022", edges="src,dst,time\n1,2,2020-01-01\n"
    )


def test_other_types_keep_their_splits(load):
    edges = "src,dst,type,split\n1,2,a,valid\n1,2,b,\n2,3,c,\n3,4,b,valid\n"
    graph = load("--split_edges", "0,0,1", "--split_edge_types", "a,c", "--reverse", edges=edges)
    splits = {("a", "test"), ("c", "test"), ("b", "train"), ("b", "valid")}
    assert {(e.type, e.split) for e in graph.edges} == splits | {(f"rev_{t}", s) for t, s in splits}
    assert any("replaces the splits" in note for note in load.summary["notes"])


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--split_nodes 0.8,0.2", 2, "--split_nodes 0.8,0.2: write 0.8,0.1,0.1 or"),
        ("--split_edges 0.7,0.1,0.1,0.1", 2, "write 0.8,0.1,0.1 or"),
        ("--split_edges 0.8,0.1,0.2", 2, "add up to 1.1"),
        ("--split_edges 80,10,10", 2, '"80" is not a fraction'),
        ("--split_edges 1,,0", 2, '"" is not a fraction'),
        ("--split_edges time:5,4", 2, "valid cannot start after test"),
        ("--split_edges time:,4", 2, '"" is not a time'),
        ("--split_edges time:soon,4", 2, '"soon"'),
        ("--split_edge_types edge", 2, "needs --split_edges"),
        ("--split_edges 1,0,0 --split_edge_types edge,egde", 2, 'unknown edge type "egde"'),
        ("--split_edges time:1,2", 1, "needs edges with times"),
        ("--split_nodes 1,0,0", 1, "no labelled nodes"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(load, options, status, words):
    assert words in load.error(*options.split(), edges="src,dst\n1,2\n", status=status)


def test_nodes_need_times_to_be_split_by_them(load):
    error = load.error("--split_nodes", "time:1,2", nodes="id,label\n1,a\n", edges="src,dst\n1,1\n")
    assert "needs nodes with times" in error


def test_merging_sums_weights_and_keeps_the_earliest(load):
    rows = ["a,b,t,,1,9,late", "a,b,t,,2,3,early", "b,a,t,,4,5,back", "a,b,u,,8,1,u", "a,b,t,test,16,1,held"]
    edges = "\n".join(["src,dst,type,split,weight,time,note", *rows, "a,a,t,,3,1,loop", "a,a,t,,3,1,loop"])

    def merged(*options):
        graph = load("--merge_edges", *options, edges=edges)
        return sorted((e.src + e.dst, e.weight, e.time, e.values[0][1]) for e in graph.edges.elements())

    loop, apart = ("aa", 6, 1, b"loop"), [("ab", 8, 1, b"u"), ("ab", 16, 1, b"held")]
    assert merged() == [loop, ("ab", 3, 3, b"early"), *apart, ("ba", 4, 5, b"back")]
    assert [load.summary[key] for key in ("edge_rows", "merged_rows", "repeats")] == [7, 2, 0]
    one_way = [("ab", 7, 3, b"early"), *apart]
    assert merged("--undirected") == [loop, *one_way, *(("ba", *rest) for _, *rest in one_way)]
    assert load.summary["merged_rows"] == 3


def test_merging_counts_edges_without_weights(load):
    graph = load("--merge_edges", "--undirected", *SMALL, edges="src,dst\n" + "1,2\n2,1\n" * 3000 + "2,3\n")
    assert {(e.src + e.dst, e.weight) for e in graph.edges} == {
        ("12", 6000),
        ("21", 6000),
        ("23", 1),
        ("32", 1),
    }


def test_merging_adds_in_double_and_refuses_overflow(load):
    error = load.error("--merge_edges", edges="src,dst,weight\nc,d,1\na,b,3e38\na,b,3e38\n")
    assert 'from the node "a" to the node "b" add up to 6e+38' in error
    (edge,) = load("--merge_edges", edges="src,dst,weight\na,b,16777216\n" + "a,b,0.3\n" * 1000).edges
    assert edge.weight == float32(16777516)


@pytest.mark.parametrize("memory", [[], SMALL])
def test_skipped_rows_are_counted_and_listed_in_order(load, memory):
    nodes = table([["id", "x"], *([i, i] for i in range(3000)), [7, -1]])
    edges = table([["src", "dst", "split"], *([i, 2 * i, "test" if i >= 1500 else ""] for i in range(3000))])

    def listed(*options):
        graph = load("--skip_bad_rows", *memory, *options, nodes=nodes, edges=edges)
        assert (load.summary["skipped_rows"], load.summary["edge_rows"], load.summary["merged_rows"]) == (
            1501,
            1500,
            0,
        )
        assert not graph.schema["held_out_edges"]
        assert graph.values("x")["7"] == (7,)
        return [(name, int(line)) for name, line in re.findall(r"skipped (\w+).csv, line (\d+)", load.log)]

    expected = [("nodes", 3002)] + [("edges", line) for line in range(1502, 3002)]
    assert listed() == expected[:100]
    assert "skipped 1,401 more: --log_level debug" in load.log
    assert listed("--log_level", "debug") == expected
    assert "skipped    1,501 bad rows" in load.run("--skip_bad_rows", nodes=nodes, edges=edges).stdout


def test_an_undeclared_node_is_no_reason_to_skip_rows(load):
    error = load.error(nodes="id\n1\n", edges="src,dst\n1,2\n")
    assert error.endswith("has it; --add_missing_nodes adds it\n")


def test_a_dry_run_says_what_it_inferred_and_writes_nothing(load):
    tables = {"nodes": "id,label,x\n1,a,1 2\n2,b,3 4\n", "edges": "src,dst,weight\n1,2,3\n"}
    text = load.run("--dry_run", "--undirected", **tables).stdout
    assert "column   x of node: dense, width 2" in text
    assert "weighted, undirected" in text
    arguments = "--dry_run", "--json", "--nodes", "nodes.csv", "--edges", "edges.csv"
    inferred = json.loads(harness.run("graph_partition", *arguments, cwd=load.folder).stdout)
    assert sorted(path.name for path in load.folder.iterdir()) == ["edges.csv", "nodes.csv"]
    load(**tables)
    assert inferred == {key: load.summary[key] for key in ("schema", "notes", "training")}


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(("nodes", "partitions"), [(3, 2), (1000, 1000), (30_000, 8)])
def test_a_server_takes_the_predicted_memory(load, start_server, nodes, partitions):
    rows = table([["id", "x"], *([i, "1 " * 300] for i in range(nodes))])
    done = load.run("--json", "--num_partitions", partitions, nodes=rows, edges="src,dst\n0,1\n")
    for predicted in json.loads(done.stdout)["memory_per_shard"][:2]:
        server = start_server(load.output, 0, predicted["shards"])
        assert server.address
        resident = re.search(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())
        assert predicted["server_bytes"] == pytest.approx(int(resident[1]) * 1024, rel=0.1)


@pytest.mark.no_sanitizer
def test_ids_that_outgrow_the_memory_limit_stay_within_it(tmp_path):
    with open(tmp_path / "edges.csv", "w") as edges:
        edges.write("src,dst\n")
        edges.writelines(f"user_{i},user_{i * 7919 % 1_500_000}\n" for i in range(1_500_000))
    arguments = "--edges", tmp_path / "edges.csv", "--output", tmp_path / "G", "--threads", 2
    with harness.Background("graph_partition", *arguments, "--memory_limit", "64M", "--json") as build:
        status, peaks = Path(f"/proc/{build.process.pid}/status"), []

        def has_ended():
            peaks.extend(re.findall(r"VmHWM:\s*(\d+) kB", status.read_text()))
            return build.process.poll() is not None

        harness.wait_until(has_ended, "the import")
        assert json.loads(build.output())["nodes"] == 1_500_000
    assert int(peaks[-1]) <= 1.2 * 64 * 1024


@pytest.mark.parametrize("memory", [[], SMALL])
@pytest.mark.parametrize("spell", [str, lambda i: str(i * 40), lambda i: str(2**32 - 3000 + i), "n{}".format])
def test_ids_are_matched_however_dense_they_are(load, spell, memory):
    pairs = [(spell(i), spell(i * i % 4001)) for i in range(5000)]
    likes = "--edges", "user:likes:item=" + load.file("likes.csv", table([["src", "dst"], *pairs]))
    graph = load(*likes, *memory)
    assert graph.pairs() == sorted((f"user:{a}", f"item:{b}") for a, b in pairs)
    assert set(graph.nodes) == {name for pair in graph.pairs() for name in pair}
    nodes = table([["id"], *([spell(i)] for i in range(5000) if i != 7)])
    strangers = [(spell(0), name) for name in (spell(7), spell(5000), 2**64 - 1, "text")]
    load("--skip_bad_rows", *memory, nodes=nodes, edges=table([["src", "dst"], pairs[1], *strangers]))
    assert (load.summary["edges"], load.summary["skipped_rows"]) == (1, 4)
