"""graph_partition --compact: a new build is the same graph, and follows the same log."""

import json
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import capi
from harness import ROOT, contents, partition, run

COMPAT = ROOT / "tests" / "compat"
TABLES = ["--nodes", COMPAT / "nodes.csv", "--edges", COMPAT / "edges.csv", "--num_partitions=3"]
NEW_NODE = {"id": "new", "type": "user", "weight": 2.5, "split": "test", "time": 7, "label": "a middle"}
NEW_NODE |= {"x": [1, 2], "colour": "amber", "tags": [], "history": [0.25], "rank": -3, "note": [0, 255]}
NEW_NODE |= {"genres": ["Drama", "War", "Drama"]}
EDGE = {"src": "new", "dst": 4, "type": "rates", "weight": 0.25, "time": 3, "stars": 5}
BATCHES = [
    {"nodes": [NEW_NODE, {"id": 99, "type": "item"}, {"id": 1, "split": "valid", "x": None, "weight": 9}]},
    # Parallel edges, a loop, and train edges that an import would drop or hold out with the valid 1 -> 2.
    {"edges": [EDGE, EDGE, EDGE | {"stars": None}, EDGE | {"dst": "new"}, EDGE | {"split": "test"}]},
    {"edges": [{"src": a, "dst": b, "type": "rates", "time": 53} for a, b in [(1, 2), (2, 1)]]},
    {"remove_nodes": [{"id": "nœud 6"}, {"id": 99}], "remove_edges": [{"src": 7, "dst": 8}]},
    {"nodes": [{"id": "nœud 6", "type": "item"}], "edges": [{"src": 5, "dst": "nœud 6", "type": "follows"}]},
]


def update(graph, *batches, **settings):
    """Gives the version of the last."""
    with capi.Graph(data_dir=graph, **settings) as opened:
        records = [json.dumps({"pontis": 1} | batch).encode() for batch in batches]
        return [capi.call_out("update", opened.pointer, record, len(record)) for record in records][-1]


def compact(graph, output, *options):
    return json.loads(
        run("graph_partition", "--compact", graph, "--output", output, "--json", *options).stdout
    )


def refusal(*args):
    result = run("graph_partition", *args, status=None)
    assert result.returncode in (1, 2)
    return result.stderr


def dump(graph, *options):
    printed = [
        run("graph_query", "--data_dir", graph, *options, "dump", t).stdout for t in ("nodes", "edges")
    ]
    return [sorted(text.splitlines()) for text in printed]


def manifest(graph):
    return json.loads((graph / "manifest.json").read_text())


def schema_without_classes(graph):
    schema = manifest(graph)["graph"]["schema"]
    return schema | {"columns": [column | {"classes": None} for column in schema["columns"]]}


def classes(graph, name):
    return [c["classes"] for c in manifest(graph)["graph"]["schema"]["columns"] if c["name"] == name]


def partitions_of(graph, ids):
    counts = [
        sum(group["count"] for group in part["nodes"]) for part in manifest(graph)["graph"]["partitions"]
    ]
    with capi.Graph(data_dir=graph) as opened:
        handles = opened.find_nodes([str(name) for name in ids])["nodes"]
    return np.searchsorted(np.cumsum(counts), handles, side="right").tolist()


def check_copy(old, new):
    run("graph_partition", "--verify", new)
    assert dump(new) == dump(old)
    assert schema_without_classes(new) == schema_without_classes(old)


def link(number, **more):
    return {"edges": [{"src": number, "dst": 0}], "add_missing_nodes": True} | more


def sources(graph):
    return sorted(int(line.split(",")[0]) for line in dump(graph)[1] if not line.startswith("src"))


@pytest.fixture
def small(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\n0,1\n")
    return partition(tmp_path / "G", "--edges", tmp_path / "edges.csv", "--num_partitions=2")


@pytest.mark.parametrize(
    "how",
    [
        [],
        ["--undirected", "--float_type=float16,history=bfloat16"],
        ["--reverse", "--placement=locality"],
        None,
    ],
    ids=["directed", "undirected", "reverse", "format 1"],
)
def test_every_cell_and_edge_stays(how, tmp_path):
    old, new = tmp_path / "G", tmp_path / "G2"
    if how is None:
        shutil.copytree(COMPAT / "1" / "graph", old)
        known = {column["name"] for column in manifest(old)["graph"]["schema"]["columns"]}
        first = {key: value for key, value in NEW_NODE.items() if key != "genres" or key in known}
        batches = [{"nodes": [first, {"id": 99, "type": "item"}]}, *BATCHES[1:]]
    else:
        partition(old, *TABLES, *how)
        batches = BATCHES
    update(old, *batches)
    assert compact(old, new)["graph_version"] == len(BATCHES)
    check_copy(old, new)
    assert classes(new, "label") == [["high", "low"], ["high", "low", "a middle"]]
    assert manifest(new).get("import") == manifest(old).get("import")
    assert manifest(new)["built_at"] > manifest(old)["built_at"]


@pytest.mark.parametrize("how", ["--undirected", "--reverse", "--placement=locality"])
def test_a_graph_without_updates_gives_the_same_files(how, tmp_path):
    old = partition(tmp_path / "G", *TABLES, how)
    assert compact(old, tmp_path / "G2", "--memory_limit=64K", "--threads=3")["graph_version"] == 0
    assert manifest(tmp_path / "G2")["graph"]["partitions"] == manifest(old)["graph"]["partitions"]


def test_types_with_their_own_ids_and_sets_of_labels_stay(tmp_path):
    (tmp_path / "u.csv").write_text("id,label\n1,b|c\n2,c\n")
    (tmp_path / "m.csv").write_text("id,year:int64\n1,1999\nx,2001\n")
    (tmp_path / "e.csv").write_text("src,dst,how:category\n1,1,tv\n2,x,web\n")
    tables = [f"--nodes=user={tmp_path}/u.csv", f"--nodes=movie={tmp_path}/m.csv"]
    tables += [f"--edges=user:saw:movie={tmp_path}/e.csv", "--reverse", "--label_kind=set"]
    old, new = partition(tmp_path / "G", *tables), tmp_path / "G2"
    edges = [{"src": "user:x", "dst": "movie:1", "type": "saw", "how": "cinema"}]
    update(old, {"nodes": [{"id": "user:x", "label": ["c", "a"]}], "edges": edges})
    places = {"user:1": 1, "user:2": 0, "user:x": 1, "movie:1": 0, "movie:x": 1}
    (tmp_path / "p.csv").write_text("id,partition\n" + "".join(f"{k},{v}\n" for k, v in places.items()))
    compact(old, new, "--num_partitions=2", "--placement", tmp_path / "p.csv")
    check_copy(old, new)
    assert partitions_of(new, places) == list(places.values())
    assert classes(new, "label") == [["b", "c", "a"]] and classes(new, "how") == [["tv", "web", "cinema"]] * 2


@pytest.mark.parametrize("placement", ["hash", "locality"])
def test_a_graph_that_has_lost_everything_takes_it_again(placement, tmp_path):
    old = partition(tmp_path / "G", *TABLES, "--undirected")
    ends = [line.split(",")[:2] for line in (COMPAT / "edges.csv").read_text().splitlines()[1:]]
    ids = [line.split(",")[0] for line in (COMPAT / "nodes.csv").read_text().splitlines()[1:]]
    for name, batch in [
        ("no edges", {"remove_edges": [{"src": src, "dst": dst} for src, dst in ends]}),
        ("no nodes", {"remove_nodes": [{"id": name} for name in ids]}),
        ("again", {"nodes": [NEW_NODE], "edges": [EDGE | {"dst": "new", "split": "valid"}]}),
    ]:
        update(old, batch)
        summary = compact(old, tmp_path / name, "--placement", placement)
        check_copy(old, old := tmp_path / name)
        assert (summary["nodes"], summary["edges"]) == {"no edges": (24, 0), "no nodes": (0, 0)}.get(
            name, (1, 1)
        )


def test_placed_nodes_keep_their_partitions_and_new_ones_join_their_neighbors(tmp_path):
    (tmp_path / "e.csv").write_text("src,dst\n" + "".join(f"{i},{i + 1}\n" for i in range(39)))
    (tmp_path / "p.csv").write_text("id,partition\n" + "".join(f"{i},{i // 10}\n" for i in range(40)))
    options = ["--edges", tmp_path / "e.csv", "--num_partitions=4"]
    old, new = partition(tmp_path / "G", *options, "--placement", tmp_path / "p.csv"), tmp_path / "G2"
    pairs = [(100 + i, i) for i in range(0, 40, 5)] + [(i, 200 + i) for i in range(0, 40, 5)]
    update(old, {"edges": [{"src": a, "dst": b} for a, b in pairs], "add_missing_nodes": True})
    assert compact(old, new)["placement"] == "kept"
    ids = [*range(40), *map(max, pairs)]
    assert partitions_of(new, ids) == [i % 100 // 10 for i in ids]

    fans = range(1000, 1400)
    update(new, {"edges": [{"src": fan, "dst": 0} for fan in fans], "add_missing_nodes": True})
    assert compact(new, new, "--overwrite")["balance"]["nodes"] < 1.8
    assert "needs --placement" in refusal("--compact", old, "--output", tmp_path / "X", "--num_partitions=2")
    compact(old, tmp_path / "G3", "--placement=hash", "--graph_version=0")
    hashed = partition(tmp_path / "H", *options)
    assert manifest(tmp_path / "G3")["graph"]["partitions"] == manifest(hashed)["graph"]["partitions"]


def test_a_hashed_graph_gives_the_files_of_an_import(small, tmp_path):
    update(small, *map(link, range(2, 30)))
    compact(small, tmp_path / "G2", "--num_partitions=5")
    (tmp_path / "all.csv").write_text("src,dst\n0,1\n" + "".join(f"{i},0\n" for i in range(2, 30)))
    fresh = partition(tmp_path / "F", "--edges", tmp_path / "all.csv", "--num_partitions=5")
    assert manifest(tmp_path / "G2")["graph"]["partitions"] == manifest(fresh)["graph"]["partitions"]


def test_a_batch_applies_once_across_compactions(small, tmp_path):
    update(small, link(2, batch_id="first"), link(3, batch_id="second"))
    compact(small, new := tmp_path / "G2")
    update(new, link(2, batch_id="first"), link(4, batch_id="third"))
    compact(new, new, "--overwrite")
    update(new, link(3, batch_id="second"), link(4, batch_id="third"))
    with pytest.raises(capi.Error, match="a different batch"):
        update(new, link(5, batch_id="first"))
    assert sources(new) == [0, 2, 3, 4]
    (batches,) = new.glob("batches-*")
    batches.write_bytes(batches.read_bytes()[::-1])
    assert f"{batches.name} is damaged" in refusal("--verify", new)


def test_an_older_version_is_gone_and_a_later_one_follows(small, tmp_path):
    update(small, link(2), link(3), link(4))
    printed = run(
        "graph_partition", "--compact", small, "--output", new := tmp_path / "G2", "--graph_version=2"
    )
    assert f"compacted  {small} at version 2\n" in printed.stdout
    assert dump(new, "--graph_version=2") == dump(small, "--graph_version=2") and sources(new) == [0, 2, 3, 4]
    gone = "version 1 is gone: this build was compacted at version 2"
    assert gone in run("graph_query", "--data_dir", new, "--graph_version=1", "info", status=1).stderr
    assert gone in refusal("--compact", new, "--output", tmp_path / "X", "--graph_version=1")
    assert "no version 4" in refusal("--compact", new, "--output", tmp_path / "X", "--graph_version=4")
    assert "raise --update_memory" in refusal(
        "--compact", new, "--output", tmp_path / "X", "--update_memory=1"
    )
    assert not (tmp_path / "X").exists()


def test_updates_through_either_build_reach_both(small, tmp_path):
    written, done = [0], threading.Event()

    def write():
        while not done.is_set():
            update(small, link(len(written) + 1))
            written.append(len(written) + 1)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        compact(small, new := tmp_path / "G2")
        update(new, link(10**6))
        compact(small, small, "--overwrite")
        assert writer.is_alive()
    finally:
        done.set()
        writer.join()
    assert sources(small) == sources(new) == [*written, 10**6]
    shutil.rmtree(small)
    update(new, link(10**7))
    assert sources(new) == [*written, 10**6, 10**7]


def test_both_builds_merge_parallel_edges_alike(tmp_path):
    (tmp_path / "e.csv").write_text("src,dst,weight,note:int64\n0,1,1,5\n")
    old = partition(tmp_path / "G", "--edges", tmp_path / "e.csv")
    edges = [{"src": 0, "dst": 1, "weight": w, "note": n} for n, w in enumerate([1, 1, 3, 0.5, 2**24])]
    update(old, {"edges": edges})
    compact(old, new := tmp_path / "G2")
    update(new, {"edges": edges[1:2], "merge_edges": True})
    assert dump(new) == dump(old) and sources(new) == [0]


def test_a_reader_goes_on_after_its_build_is_replaced(small):
    update(small, link(2, batch_id="first"))
    compact(small, small, "--overwrite")
    with capi.Graph(data_dir=small) as reader:
        update(small, link(3, batch_id="second"))
        compact(small, small, "--overwrite")
        record = json.dumps({"pontis": 1} | link(4)).encode()
        assert capi.call_out("update", reader.pointer, record, len(record)) == 3
    assert sources(small) == [0, 2, 3, 4]


def test_a_named_log_is_remembered(small, tmp_path):
    log = tmp_path / "log"
    update(small, link(2), update_log=log)
    compact(small, tmp_path / "G2", "--update_log", log)
    compact(tmp_path / "G2", tmp_path / "G3")
    update(tmp_path / "G3", link(3))
    imported = partition(
        tmp_path / "F", "--edges", tmp_path / "edges.csv", "--num_partitions=2", "--update_log", log
    )
    assert sources(tmp_path / "G2") == sources(imported) == sources(small) == [0, 2, 3]
    again = ["--edges", tmp_path / "edges.csv", "--num_partitions=2", "--output", imported, "--overwrite"]
    assert "name an empty log with --update_log" in refusal(*again, "--update_log", log)


def test_an_output_that_cannot_share_the_log_is_refused(small, cleanup):
    other = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))) / "G2"
    if other.parent.stat().st_dev == small.stat().st_dev:
        pytest.skip("needs a second file system")
    update(small, link(2))
    assert f"--update_log {small}/updates" in refusal("--compact", small, "--output", other)
    compact(small, other, "--update_log", small / "updates")
    update(other, link(3))
    assert sources(small) == sources(other) == [0, 2, 3]


def test_verify_reads_the_log(small):
    update(small, link(2, batch_id="spoil me"), link(3))
    assert "the log is checked up to 2" in run("graph_partition", "--verify", small).stdout
    (segment,) = (small / "updates").iterdir()
    segment.write_bytes(segment.read_bytes().replace(b"spoil me", b"spoilt!!"))
    assert "damaged at version 1" in refusal("--verify", small)
    assert "damaged at version 1" in refusal("--compact", small, "--output", small, "--overwrite")


def test_two_folders_can_take_turns(small, tmp_path):
    old, new = small, partition(tmp_path / "G2", *TABLES)
    update(new, *BATCHES)
    for number in range(2, 6):
        update(old, link(number))
        assert compact(old, new, "--overwrite")["dropped_updates"] == (number == 2)
        assert len({path.name.split("-")[0] for path in (new / "updates").iterdir()}) == 1
        old, new = new, old
    update(old, link(6))
    assert sources(old) == sources(new) == [0, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_killed_compaction_loses_nothing(in_place, small, tmp_path, start, start_server):
    update(small, link(2, batch_id="first"))
    server, output = start_server(small), small if in_place else tmp_path / "G2"
    expected = [0, 2]
    for moment in (".draft-*", "part-*", "batches-*", "manifest.json"):
        before = {(path, path.stat().st_ino) for path in output.glob(moment)}
        job = start(
            "graph_partition", "--compact", small, "--output", output, "--overwrite", "--num_partitions=40"
        )
        while job.process.poll() is None:
            try:
                if {(path, path.stat().st_ino) for path in output.glob(moment)} - before:
                    break
            except FileNotFoundError:
                break
        job.stop(signal.SIGKILL, status=None)
        expected.append(expected[-1] + 1)
        update(small, link(2, batch_id="first"), link(expected[-1], batch_id=moment))
        assert sources(small) == expected
        assert not (output / "manifest.json").exists() or sources(output) == expected
    edges = run("graph_query", "--servers", server.address, "dump", "edges").stdout
    assert sorted(edges.splitlines()) == dump(small)[1]
    compact(small, output, "--overwrite")
    assert sources(output) == expected and len(list(output.glob("batches-*"))) == 1
    assert not list(output.glob(".draft-*"))


@pytest.mark.parametrize("edges", ["0,1", "0,7"], ids=["the same fingerprint", "another"])
def test_a_fresh_import_drops_the_updates(edges, small, tmp_path):
    update(small, link(2, batch_id="first"))
    compact(small, new := tmp_path / "G2")
    (tmp_path / "edges.csv").write_text(f"src,dst\n{edges}\n")
    options = ["--edges", tmp_path / "edges.csv", "--num_partitions=2", "--overwrite"]
    assert "dropped" in run("graph_partition", *options, "--output", small).stdout
    assert contents(small).keys() == contents(partition(tmp_path / "F", *options)).keys()
    assert update(small, link(3)) == 1
    assert sources(small) == [0, 3] and sources(new) == [0, 2]
    assert json.loads(run("graph_partition", *options, "--output", new, "--json").stdout)["dropped_updates"]
    assert contents(new).keys() == contents(tmp_path / "F").keys() and sources(small) == [0, 3]


def test_options_that_would_be_ignored_are_refused(small, tmp_path):
    output = ["--output", tmp_path / "X"]
    for option in (
        "--undirected",
        "--edges=e.csv",
        "--float_type=float16",
        "--ids=text",
        "--seed=1",
        "--dry_run",
    ):
        assert f"{option.split('=')[0]} does not go with --compact" in refusal(
            "--compact", small, *output, option
        )
    assert "--graph_version needs --compact" in refusal("--edges=e.csv", *output, "--graph_version=1")
    assert "--compact does not go with --verify" in refusal("--verify", small, "--compact", small)
    assert "--overwrite replaces it" in refusal("--compact", small, "--output", small)
    assert "is not a graph" in refusal("--compact", tmp_path, *output) and not (tmp_path / "X").exists()
