"""A log that is missing, mistaken or copied is refused, and never reads as "no updates"."""

import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

import capi
import harness
from harness import run

G = ["--data_dir", "G"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build()


def build(*options, edge="a,b"):
    Path("edges.csv").write_text(f"src,dst\n{edge}\n")
    run("graph_partition", "--edges=edges.csv", "--num_partitions=2", "--output=G", "--overwrite", *options)


def write(name, *graph, status=0):
    """Gives the version, or the refusal."""
    done = run(
        "graph_update", *graph, "--edges=-", f"--batch_id={name}", input=f"src,dst\na,{name}\n", status=status
    )
    return done.stderr if status else json.loads(done.stdout)["version"]


def neighbors(*graph):
    return sorted(harness.query(list(graph), "neighbors", "a")[0]["neighbors"])


def refusal(*graph):
    return run("graph_query", *graph, "neighbors", "a", status=1).stderr


def segment():
    (path,) = Path("G/updates").iterdir()
    return path


def listed(*servers):
    return ["--servers", ",".join(server.address for server in servers)]


def problems(graph):
    return [row["problem"] for row in harness.query(graph, "status") if "problem" in row]


@pytest.mark.parametrize("before", [0, 1])
def test_replicas_with_copies_of_the_log_take_no_update(before, start_server, tmp_path):
    if before:
        write("c", *G)
    servers = start_server("G"), start_server(shutil.copytree("G", "B"))
    for graph in (listed(*servers), listed(*reversed(servers))):
        said = write("x", *graph, status=1)
        assert all(
            words in said for words in (f"{tmp_path}/G/updates", f"{tmp_path}/B/updates", "--update_log")
        )
    assert ["share one with --update_log" in problem for problem in problems(graph)] == [True, True]
    assert neighbors(*G) == neighbors("--data_dir=B") == ["b", "c"][: before + 1]
    shutil.rmtree("B/updates", ignore_errors=True)
    shared = listed(servers[0], start_server("B", 0, 1, "--update_log=G/updates"))
    assert write("x", *shared) == before + 1 and not problems(shared)


def test_a_copy_that_the_writer_cannot_see_is_found_by_asking(start_server):
    graph = listed(start_server("G"), far := start_server(shutil.copytree("G", "B")))
    with capi.Graph(servers=graph[1], update_log="G/updates") as writer:
        shutil.rmtree("B")
        for _ in range(2):  # a retry is not acknowledged either
            with pytest.raises(capi.Error, match=f"{far.address}.*B/updates"):
                writer.update(batch_id="x", nodes=[{"id": "x"}])
    (problem,) = problems(graph)
    assert "B/updates lacks version 1" in problem


def test_a_frozen_replica_holds_no_writer_up(start_server):
    servers = start_server("G"), start_server("G")
    with capi.Graph(servers=listed(*servers)[1]) as writer:
        assert writer.update(nodes=[{"id": "x"}]) == 1
        servers[1].process.send_signal(signal.SIGSTOP)
        try:
            assert [writer.update(nodes=[{"id": "x"}]) for _ in range(20)] == list(range(2, 22))
        finally:
            servers[1].process.send_signal(signal.SIGCONT)


def test_a_named_log_that_has_gone_is_refused():
    build("--update_log=log")
    write("c", *G)
    os.rename("log", "moved")
    assert "update log of" in refusal(*G) and "is missing" in write("d", *G, status=1)
    assert write("d", *G, "--update_log=moved") == 2
    assert neighbors(*G, "--update_log=moved") == ["b", "c", "d"] and not Path("log").exists()


@pytest.mark.parametrize("other", ["G/update", "G", "kafka://127.0.0.1:{port}/topic"])
def test_another_log_is_refused(other, tmp_path, cleanup):
    write("c", *G)
    unused = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    option = "--update_log=" + other.format(port=unused.getsockname()[1])
    for said in (refusal(*G, option), write("d", *G, option, status=1)):
        assert f"is {tmp_path}/G/updates" in said and "correct --update_log" in said


@pytest.mark.parametrize("served", [False, True])
def test_the_first_update_notes_its_log(served, start_server):
    with capi.Graph(data_dir="G") as earlier:
        graph = listed(start_server("G", 0, 1, "--update_log=log")) if served else [*G, "--update_log=log"]
        assert write("c", *graph) == 1 and write("d", *G) == 2
        with pytest.raises(capi.Error, match="is another"):
            earlier.update(nodes=[{"id": "x"}])
    run("graph_partition", "--compact=G", "--output=G2")
    assert write("e", "--data_dir=G2") == 3 and neighbors(*G) == ["b", "c", "d", "e"]


@pytest.mark.parametrize(
    "lose", [lambda: shutil.rmtree("G/updates"), lambda: segment().rename(f"{segment()}.gz")]
)
def test_a_lost_default_log_is_refused(lose):
    write("c", *G)
    lose()
    for said in (
        refusal(*G),
        write("d", *G, status=1),
        run("graph_partition", "--verify=G", status=1).stderr,
    ):
        assert "is missing" in said and "--graph_version 0 --new_log" in said
    run("graph_partition", "--compact=G", "--graph_version=0", "--new_log", "--output=G", "--overwrite")
    assert write("d", *G) == 1 and neighbors(*G) == ["b", "d"]


@pytest.mark.parametrize("options", [[], ["--update_log=log"]])
def test_a_graph_that_an_import_has_replaced_takes_no_update(options):
    build(*options)
    with capi.Graph(data_dir="G") as old:
        if options:
            old.update(nodes=[{"id": "x"}])
        build(*options, edge="a,z")
        with pytest.raises(capi.Error, match="replaced by another import"):
            old.update(nodes=[{"id": "y"}])
    assert not list(Path("G").glob("updates*"))


def test_verify_finds_a_cut_record_that_the_next_writer_replaces():
    write("c", *G), write("d", *G)
    os.truncate(segment(), segment().stat().st_size - 5)
    assert "cut short inside version 2" in run("graph_partition", "--verify=G", status=1).stderr
    assert neighbors(*G) == ["b", "c"] and write("e", *G) == 2
    run("graph_partition", "--verify=G")


@pytest.mark.parametrize(("output", "is_cut"), [("G", False), ("G2", False), ("G2", True)])
def test_a_new_log_leaves_damage_behind(output, is_cut):
    write("c", *G), write("spoil", *G), write("e", *G)
    whole = segment().read_bytes()
    segment().write_bytes(whole[: whole.index(b"spoil")] if is_cut else whole.replace(b"spoil", b"SPOIL"))
    for said in (refusal(*G), run("graph_partition", "--verify=G", status=1).stderr):
        assert "--graph_version 1 --new_log" in said
    options = ["--compact=G", "--graph_version=1", "--new_log", "--output", output, "--overwrite"]
    assert "at version 1\n" in run("graph_partition", *options).stdout
    assert write("f", "--data_dir", output) == 1 and neighbors("--data_dir", output) == ["b", "c", "f"]
    run("graph_partition", "--verify", output)


def test_a_new_log_undoes_an_update_in_the_new_build_alone():
    build("--update_log=log")
    write("c", *G), write("bad", *G)
    run("graph_partition", "--compact=G", "--graph_version=1", "--new_log", "--output=G2")
    assert write("d", "--data_dir=G2") == 1 and neighbors("--data_dir=G2") == ["b", "c", "d"]
    assert neighbors(*G) == ["b", "bad", "c"]


def test_a_batch_that_could_never_fit_is_to_be_split():
    rows = "src,dst\n" + "a,b\n" * 20_000
    said = run("graph_update", *G, "--update_memory=1M", "--edges=-", input=rows, status=1).stderr
    assert "--batch_rows" in said and "--compact" not in said
