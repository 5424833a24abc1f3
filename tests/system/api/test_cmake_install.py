"""What `cmake --install` gives, used after it has been moved."""

import json
import re
import shutil
from pathlib import Path

import pytest

import consumers
from harness import BUILD, ROOT, query, run, sanitized

pytestmark = pytest.mark.plain


def tool(name, *args, **how):
    return run(Path(shutil.which(name)), *args, **how)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    tool("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def library(prefix):
    (found,) = prefix.rglob("libpontis.so")
    return found


def test_everything_is_there_and_no_text_names_the_build(prefix):
    programs = {path.name for path in (BUILD / "bin").glob("graph_*")}
    assert {path.name for path in (prefix / "bin").iterdir()} == programs | {"pontis-demo"}
    expected = ["pontis/proto/pontis.proto", "pontis/conf/slurm.sh", "doc/pontis/docs/reference/c-api.md"]
    assert all((prefix / "share" / path).is_file() for path in expected)
    assert any((prefix / "share/pontis/spark").iterdir())
    places = ["-e", f"{ROOT}/", "-e", f"{BUILD}/", "-e", prefix.parent]
    tool("grep", "-rIlF", *places, prefix, status=1)
    assert not re.search(r"PATH.*[\[:]/", tool("readelf", "--dynamic", *prefix.rglob("libpontis*.so")).stdout)


def test_each_program_has_a_manual_page_with_an_entry_for_each_option(prefix):
    for program in (prefix / "bin").iterdir():
        page = (prefix / f"share/man/man1/{program.name}.1").read_text().replace("\\-", "-")
        assert re.search(rf"^\.SH NAME\n{program.name} - (?!manual page)\w", page, re.MULTILINE)
        options = re.findall(r"^  (--\w+)", run(program, "--help").stdout, re.MULTILINE)
        assert options and re.findall(r"^\.TP\n\\fB(--\w+)", page, re.MULTILINE) == options


@pytest.mark.parametrize(
    ("name", "headers", "run_paths"),
    [("libpontis.so", ["pontis.h", "table.h"], []), ("libpontis_tables.so", ["tables.h"], ["$ORIGIN"])],
)
def test_the_library_is_versioned_and_exports_just_the_header(prefix, library, name, headers, run_paths):
    path = library.with_name(name)
    dynamic = tool("readelf", "--dynamic", path).stdout
    assert f"[{name}.0]" in dynamic and not re.search("blas|mpi|jemalloc", dynamic)
    assert re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic) == run_paths
    symbols = tool("nm", "--dynamic", "--defined-only", "--format=just-symbols", path).stdout.split()
    header = "".join((prefix / "include/pontis" / header).read_text() for header in headers)
    assert set(symbols) == set(re.findall(r"^PONTIS_API[^;(]*\b(pontis_\w+)\(", header, re.MULTILINE))


def test_parquet_is_read_with_the_trees_own_arrow(prefix, tmp_path):
    edges = consumers.write_parquet_edges(tmp_path / "edges.parquet")
    run(prefix / "bin/graph_partition", "--edges", edges, "--output", tmp_path / "G")
    assert query(tmp_path / "G", "neighbors", "a")[0]["neighbors"] == ["b"]
    loaded = tool("ldd", prefix / "lib/pontis/libpontis_arrow.so").stdout
    found = [Path(path) for path in re.findall(r"lib(?:arrow|parquet)\.so\S* => (.*) \(", loaded)]
    assert [path.resolve().parent for path in found] == [prefix / "lib/pontis"] * 2
    for name in ("LICENSE.txt", "NOTICE.txt"):
        assert "Apache" in (prefix / "share/doc/pontis/arrow" / name).read_text()


def test_no_library_is_looked_for_in_the_current_directory():
    files = [*(BUILD / "bin").glob("graph_*"), *(BUILD / "lib").rglob("libpontis*.so")]
    paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", tool("readelf", "--dynamic", *files).stdout)
    assert paths and all(entry.startswith(("/", "$ORIGIN")) for path in paths for entry in path.split(":"))


def test_the_demo_runs_through_a_link(prefix, tmp_path):
    (tmp_path / "demo").symlink_to(prefix / "bin" / "pontis-demo")
    done = run(tmp_path / "demo", cwd=tmp_path, env={"PONTIS_BUILD": tmp_path / "none"})
    assert json.loads(done.stdout.splitlines()[-1])["test_accuracy"] > 0.85


@pytest.mark.parametrize("way", consumers.BUILDS)
def test_the_c_example_builds_and_runs(way, prefix, library, ring_graph, tmp_path):
    project = consumers.write_project(tmp_path / "project")
    search = {"PKG_CONFIG_PATH": library.parent / "pkgconfig", "CMAKE_PREFIX_PATH": prefix}
    search["CFLAGS"] = "-fsanitize=address,undefined" if sanitized() else ""
    tool("sh", "-c", consumers.BUILDS[way], cwd=project, env=search)
    done = run(project / "example", 17, "x", "data_dir", ring_graph, env={"LD_LIBRARY_PATH": library.parent})
    assert done.stdout.startswith("60 nodes, 120 edges\n17: ")
