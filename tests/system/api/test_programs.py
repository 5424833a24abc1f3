"""What all programs do alike, and what they and the library are linked with."""

import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, program_path, query, run

pytestmark = pytest.mark.plain
PROGRAMS = [
    f"graph_{job}"
    for job in ("partition", "update", "server", "query", "trainer", "predictor", "ps", "cluster", "bench")
]
LIBRARY = BUILD / "lib" / "libpontis.so"
each_program = pytest.mark.parametrize("program", PROGRAMS)


def tool(name, *args):
    return run(Path(shutil.which(name)), *args).stdout


def test_the_list_of_programs_is_whole():
    assert sorted(path.name for path in (BUILD / "bin").iterdir()) == sorted(PROGRAMS)


@each_program
def test_help_and_version(program):
    result = run(program, "--help")
    assert result.stdout.lower().startswith(f"usage: {program} ")
    assert "--conf FILE" in result.stdout
    assert not result.stderr
    assert re.fullmatch(rf"{program} \(Pontis\) \d+\.\d+\.\d+\n", run(program, "--version").stdout)


def test_the_option_reference_is_up_to_date():
    page = run(ROOT / "tools/option_reference.sh", env={"PONTIS_BUILD": BUILD}).stdout
    assert sorted(re.findall(r"^## (.*)", page, re.MULTILINE)) == sorted(PROGRAMS)
    assert (ROOT / "docs/reference/options.md").read_text() == page, (
        "the page is stale: build, then run tools/option_reference.sh > docs/reference/options.md"
    )


@each_program
@pytest.mark.parametrize(
    ("args", "words"),
    [([], "error: "), (["--verison"], "did you mean version?"), (["--log_level=loud"], 'not "loud"')],
)
def test_a_wrong_call_gives_2(program, args, words):
    result = run(program, *args, status=2)
    assert words in result.stderr
    assert f"See {program} --help." in result.stderr
    assert not result.stdout


@each_program
def test_options_come_from_a_file(program, tmp_path):
    conf = tmp_path / "some options"
    conf.write_text("# a comment\nversion = true\n")
    assert "(Pontis)" in run(program, "--conf", conf).stdout
    conf.write_text("\nnonsense = 1\n")
    assert f'{conf}:2: unknown option "nonsense"' in run(program, "--conf", conf, status=2).stderr


def test_the_example_option_file_works(ring_graph, zookeeper, start):
    conf = ["--conf", ROOT / "conf" / "graph_server.conf", "--zk_addr", zookeeper.address]
    for shard in range(2):
        start("graph_server", *conf, "--data_dir", ring_graph, "--shard_idx", shard)
    assert query(["--zk_addr", zookeeper.address, "--zk_path", "/pontis/demo"], "info")[0]["shards"] == 2


@pytest.mark.no_sanitizer
@each_program
def test_programs_allocate_with_jemalloc(program):
    statistics = run(program, "--version", env={"MALLOC_CONF": "stats_print:true"}).stderr
    assert "jemalloc statistics" in statistics
    needed = re.findall(r"NEEDED\s+(lib\w+)", tool("objdump", "-p", program_path(program)))
    assert needed.index("libjemalloc") < needed.index("libc")


def test_the_library_brings_no_allocator_blas_or_mpi():
    loaded = tool("ldd", LIBRARY)
    assert "libgrpc" in loaded
    assert not re.search("jemalloc|blas|libmpi", loaded)


def test_the_library_exports_its_header_and_nothing_else():
    header = "".join(path.read_text() for path in (ROOT / "client" / "include" / "pontis").iterdir())
    declared = re.findall(r"^PONTIS_API [^(]*\b(pontis_\w+)\(", header, re.MULTILINE)
    exported = [line.split()[-1] for line in tool("nm", "-D", "--defined-only", LIBRARY).splitlines()]
    assert {name.split("@")[0] for name in exported} == set(declared)
