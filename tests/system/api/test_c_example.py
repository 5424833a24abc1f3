"""The program in docs/reference/c-api.md is compiled and run, as a user would."""

import re
import shutil
from pathlib import Path

import harness


def test_the_documented_program_gives_one_answer_embedded_and_remote(
    ring_graph, zk_args, start_server, tmp_path
):
    page = (harness.ROOT / "docs/reference/c-api.md").read_text()
    (tmp_path / "example.c").write_text(re.search(r"```c\n(#include.*?)```", page, re.DOTALL)[1])
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{harness.ROOT}/client/include"]
    flags += ["-fsanitize=address,undefined"] if harness.sanitized() else []
    library = [f"-L{harness.BUILD}/lib", f"-Wl,-rpath,{harness.BUILD}/lib", "-lpontis"]
    example = tmp_path / "example"
    harness.run(Path(shutil.which("cc")), *flags, tmp_path / "example.c", "-o", example, *library)

    embedded = harness.run(example, "17", "x", "data_dir", ring_graph)
    lines = embedded.stdout.splitlines()
    assert lines[0] == "60 nodes, 120 edges" and lines[1] in ("17: 16 18", "17: 18 16")
    assert lines[2:] == ["two hops reach 5 nodes; the first has 2 values of x, starting with 0"]
    for shard in range(2):
        start_server(ring_graph, shard, 2, *zk_args)
    remote = harness.run(example, "17", "x", *(word.removeprefix("--") for word in zk_args))
    assert (remote.stdout, remote.stderr) == (embedded.stdout, "")
    assert "no such node" in harness.run(example, "x", "x", "data_dir", ring_graph, status=1).stderr
