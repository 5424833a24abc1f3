"""pontis.torch's tables, and their examples, with real PyTorch and PyG."""

import json
import os
import re
from pathlib import Path

import pytest

import harness
import pontis
from real_graphs import amazon_graph
from table_servers import start_table_servers

SLOW = 900  # seconds
EXAMPLES = harness.ROOT / "tools" / "examples"
ENV = {"PYTHONPATH": harness.ROOT / "client" / "python", "PONTIS_BUILD": harness.BUILD}
ENV |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}


@pytest.fixture
def python(engine):
    return engine("pyg") / "bin" / "python"


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_modules(python, ranks, start, zk_args, tmp_path, report):
    env = ENV | {"TABLE_SERVERS": json.dumps(start_table_servers(start, zk_args)[0])}
    env |= {"WORLD_SIZE": ranks, "RENDEZVOUS": f"file://{tmp_path}/rendezvous"}
    checks = [
        "-m",
        "pytest",
        "-qx",
        "--tb=short",
        "--noconftest",
        Path(__file__).with_name("embedding_checks.py"),
    ]
    processes = [
        start(python, *checks, f"--basetemp={tmp_path}/{rank}", env=env | {"RANK": rank})
        for rank in range(ranks)
    ]
    for process in processes:
        process.wait(None)
    assert not any(p.process.returncode for p in processes), "".join(p.output() for p in processes)
    report(processes[0].output().splitlines()[-1])


def test_the_guide_trains_on_two_ranks_and_goes_on_with_a_rebuilt_graph(python, tmp_path, report):
    if reason := harness.why_no_namespace():  # the store of torchrun listens on every interface
        pytest.skip(reason)
    data = harness.shared_data("amazon-computers")
    section = (harness.ROOT / "docs/guides/tables.md").read_text().partition("## A whole example")[2]
    script = "".join(re.findall(r"^```sh\n(.*?)^```", section.partition("\n## ")[0], re.S | re.M))
    env = ENV | {
        "PONTIS": harness.ROOT,
        "DATA": data,
        "PATH": f"{harness.BUILD / 'bin'}:{python.parent}:{os.environ['PATH']}",
    }
    done = harness.run(
        Path("/bin/sh"), "-ec", script, env=env, cwd=tmp_path, timeout=SLOW, within=harness.ON_LOOPBACK
    )
    first, second = (json.loads(line) for line in done.stdout.splitlines() if '"accuracy"' in line)
    report(f"{first}, then {second}")

    old, new = pontis.Graph(tmp_path / "old"), pontis.Graph(tmp_path / "new")
    nodes = old.pass_nodes(0, old.count_nodes())
    assert (new.nodes(nodes.ids).handles != nodes.handles).mean() > 0.9
    assert first["known"] == 0 and 0.95 * first["nodes"] < second["known"] <= first["nodes"] < second["nodes"]
    assert first["accuracy_before"] < 0.4 and first["accuracy"] > 0.8
    assert second["accuracy_before"] > 0.8 and second["accuracy"] > 0.85


def test_a_history_learns_from_one_hop(python, tmp_path, report):
    done = harness.run(python, EXAMPLES / "pyg_history.py", amazon_graph(tmp_path), env=ENV, timeout=SLOW)
    report(done.stdout.strip())
    assert json.loads(done.stdout)["accuracy"] > 0.85
