"""graph_partition's output appears whole or not at all, and costs the user no file."""

import shutil
import signal
from pathlib import Path

import pytest

import harness
from harness import contents
from partition_files import Graph

RING = "src,dst\n" + "".join(f"{i},{(i + 1) % 40}\n" for i in range(40))


def arguments(tmp_path, edges, output="G"):
    (tmp_path / "edges.csv").write_text(edges)
    return ["--edges", tmp_path / "edges.csv", "--output", tmp_path / output]


@pytest.fixture
def old(tmp_path):
    harness.run("graph_partition", *arguments(tmp_path, RING))
    return tmp_path / "G"


def test_a_graph_is_refused_before_the_input_is_read(old):
    before = contents(old)
    done = harness.run("graph_partition", "--edges", "absent", "--output", old, status=1)
    assert "already holds a graph: --overwrite" in done.stderr
    assert contents(old) == before


def test_overwrite_replaces_only_the_graph(tmp_path, old):
    mine = {"notes.txt": b"a", "part-00000": b"b", "part-00001-backup.pontis": b"c"}
    for name, data in mine.items():
        (old / name).write_bytes(data)
    harness.run("graph_partition", *arguments(tmp_path, "a,b\n"), "--overwrite", "--num_partitions", 2)
    assert Graph(old).pairs() == [("a", "b")]
    assert mine.items() <= contents(old).items()
    assert len(contents(old)) == len(mine) + 3


def test_an_equal_rebuild_keeps_its_files_and_repairs_them(tmp_path, old):
    before = contents(old)
    next(old.glob("part-*")).write_text("damaged")
    harness.run("graph_partition", *arguments(tmp_path, RING), "--overwrite")
    assert contents(old) | {"manifest.json": b""} == before | {"manifest.json": b""}


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [("notes.txt", [], "is not empty"), ("manifest.json", ["--overwrite"], "does not belong to a graph")],
)
def test_a_folder_of_other_files_is_refused(tmp_path, name, options, words):
    (tmp_path / "G").mkdir()
    (tmp_path / "G" / name).write_text("{}")
    assert words in harness.run("graph_partition", *arguments(tmp_path, RING), *options, status=1).stderr
    assert contents(tmp_path / "G") == {name: b"{}"}


def test_a_file_or_a_dangling_link_is_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to("nowhere")
    for output in ["edges.csv", "link"]:
        harness.run("graph_partition", *arguments(tmp_path, RING, output), "--overwrite", status=1)
    assert (tmp_path / "edges.csv").read_text() == RING
    assert (tmp_path / "link").is_symlink()


def test_a_failure_removes_only_the_folders_that_it_made(tmp_path):
    (tmp_path / "empty").mkdir()
    for output in ["empty", "empty/a/b/"]:
        harness.run("graph_partition", *arguments(tmp_path, "1,2\n3\n", output), status=1)
        assert contents(tmp_path / "empty") == {}


@pytest.mark.parametrize(
    ("memory", "words"), [("1G", ".pontis: File too large"), ("64K", "a temporary file")]
)
def test_running_out_of_room_leaves_the_old_graph(tmp_path, old, memory, words):
    """The last partition is the large one. Of those written before it, one is new and six have old names."""
    before, names = contents(old), list(Graph(old).nodes)
    edges = RING + f"{names[0]},{names[0]}\n" + f"{names[-1]},0\n" * 50_000
    command = [
        harness.program_path("graph_partition"),
        *arguments(tmp_path, edges),
        "--overwrite",
        "--threads=1",
    ]
    limited = [Path(shutil.which("prlimit")), "--fsize=20000", *command, "--memory_limit", memory]
    assert words in harness.run(*limited, status=1).stderr
    assert contents(old) == before


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_signal_while_writing_leaves_the_old_graph(tmp_path, old, start, number, status):
    before = contents(old)
    process = start("graph_partition", *arguments(tmp_path, RING), "--overwrite", "--num_partitions", 65536)
    process.wait_for(lambda: len(list(old.glob("part-*"))) > len(before) + 2, "new files")
    process.stop(number, status)
    assert before.items() <= contents(old).items()
    if number == signal.SIGINT:
        assert "interrupted by SIGINT" in process.log()
        assert contents(old) == before
    harness.run("graph_partition", *arguments(tmp_path, RING), "--overwrite")
    assert contents(old).keys() == before.keys()


def test_what_a_killed_first_build_left_is_no_obstacle(tmp_path, old):
    (old / "manifest.json").unlink()
    (old / ".draft-71-1700000000000000-3").write_text("half a file")
    harness.run("graph_partition", *arguments(tmp_path, "a,b\n"))
    assert Graph(old).pairs() == [("a", "b")]
