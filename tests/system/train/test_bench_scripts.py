"""The scripts behind docs/reference/performance.md. The peers are stand-ins that print fixed figures."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from communities import community_graph, community_nodes
from harness import BUILD, ROOT, TIME_LIMIT, run

pytestmark = pytest.mark.plain


def table(script, *args, status=0):
    """Each row's cells, by its first."""
    options = ["--bin", BUILD / "bin", "--rounds=1", "--threads=1"]
    done = run(Path(sys.executable), ROOT / "tools" / "bench" / script, *args, *options, status=status)
    rows = [re.split(r" ?\| ?", line)[1:-1] for line in done.stdout.splitlines()[2:]]
    return {title: cells for title, *cells in rows}, done.stderr


def stand_in(graph, work, **figures):
    """Options for the row `sample` on that graph, against a DGL that prints these figures."""
    (work / "seed-7" / "graph").mkdir(parents=True)
    (work / "seed-7" / "graph" / "test_idx.npy").touch()
    (work / "seed-7" / "G").symlink_to(graph)
    python, line = work / "python", json.dumps(figures)
    python.write_text(f"""#!/bin/sh\ntest -f "$1" && test "$2 $3" = "dgl sample" && echo '{line}'\n""")
    python.chmod(0o755)
    return ["--work", work, "--seed=7", "--dgl", python, "--only=sample"]


@pytest.mark.parametrize(("peer_rate", "goal", "status"), [(1e-3, "9", 0), (1e12, "9, missed", 1)])
def test_compare_divides_by_the_peer_and_says_what_is_missed(community, tmp_path, peer_rate, goal, status):
    options = stand_in(community, tmp_path, items_per_second=peer_rate)
    rows, log = table("compare.py", *options, "--chart", tmp_path / "c.svg", status=status)
    ours = json.loads(re.search(r"^sample (.*)", log, re.MULTILINE)[1])["items_per_second"]
    ((_, _, ratio, verdict),) = rows.values()
    assert (float(ratio), verdict) == (pytest.approx(ours / peer_rate, rel=0.01), goal)
    assert "sample (DGL)" in ElementTree.parse(tmp_path / "c.svg").getroot().itertext()


def test_scaling_sets_two_graphs_side_by_side(community, tmp_path):
    large = community_graph(tmp_path, community_nodes(2 * len(community_nodes())))
    rows, _ = table("scaling.py", community, large)
    small_nodes, large_nodes, growth = (float(cell.replace(",", "")) for cell in rows["nodes in a batch"])
    assert len(rows) == 6 and growth == pytest.approx(large_nodes / small_nodes, rel=0.01)


def test_compare_refuses_a_peer_that_does_other_work(community, tmp_path):
    options = stand_in(community, tmp_path, items_per_second=1e-3, edges_per_batch=10**9)
    rows, log = table("compare.py", *options, status=1)
    assert not rows and "sample and DGL sample differ in their edges_per_batch" in log


def test_serving_paces_its_requests_and_counts_those_that_fail(tmp_path):
    bench, python = ROOT / "tools" / "bench", tmp_path / "python"
    run(Path(sys.executable), bench / "make_graph.py", tmp_path / "arrays", "--nodes=1000", "--edges=10000")
    python.write_text("""#!/bin/sh\ntest "$2 $3" = "pyg requests" && echo '{"items_per_second": 10}'\n""")
    python.chmod(0o755)
    options = ["--bin", BUILD / "bin", "--work", tmp_path, "--pyg", python, "--rounds=1", "--seconds=0.12"]

    def measure(*more):
        """Each run's figures, and each row's. Whether the goals are met depends on the machine."""
        command = [sys.executable, bench / "serving.py", *options, *more]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT)
        assert done.stdout and done.returncode == ("missed" in done.stdout), done.stderr
        runs = {name: json.loads(text) for name, text in re.findall(r"^(.*?) (\{.*)", done.stderr, re.M)}
        return runs, [float(line.split("|")[2].replace(",", "")) for line in done.stdout.splitlines()[2:]]

    runs, rows = measure()
    rate = runs["embedded"]["items_per_second"]
    assert len(rows) == 9 and rows[-1] == pytest.approx(runs["beside PyG"]["items_per_second"] / 10, rel=0.01)
    assert rows[1] == rows[-2] == 0
    assert runs["embedded, half"]["requests"] == pytest.approx(0.12 * rate / 2, abs=1)
    eighth = 0.12 * runs["shards"]["items_per_second"] / 8
    assert runs["shards, an eighth of that rate"]["requests"] == pytest.approx(eighth, abs=1)

    np.save(tmp_path / "arrays" / "y.npy", np.zeros(2000))  # so that half of the ids are unknown
    runs, rows = measure("--only=embedded")
    assert 0 < runs["embedded"]["failed"] < runs["embedded"]["requests"] and rows[1] > 0


def test_the_large_graph_has_hubs_and_communities(tmp_path):
    nodes, edges = 5000, 4_400_000  # more than one piece
    script = ROOT / "tools" / "bench" / "make_large_graph.py"
    run(Path(sys.executable), script, tmp_path, "--nodes", nodes, "--edges", edges)
    ends, y = np.load(tmp_path / "edge_index.npy"), np.load(tmp_path / "y.npy")
    degrees = np.bincount(ends.ravel())
    assert (ends.size, len(degrees)) == (edges, nodes) and degrees.max() > 50 * np.median(degrees)
    for piece in np.split(ends, [2**21]):
        assert (y[piece[:, 0]] == y[piece[:, 1]]).mean() == pytest.approx(0.75, abs=0.03)


def test_billion_runs_every_stage_and_holds_the_import_to_its_cap(tmp_path):
    sizes = ["--nodes=1000", "--edges=10000", "--steps=8", "--cap=1000000"]
    script = ROOT / "tools" / "bench" / "billion.py"
    done = run(
        Path(sys.executable), script, "--bin", BUILD / "bin", "--work", tmp_path / "w", *sizes, status=1
    )
    stages = json.loads(done.stdout)
    assert "more than --cap" in done.stderr and stages["import"]["nodes"] == 1000
    assert len(stages["serve"]["peak_bytes"]) == 2 and stages["train"]["steps"] == 8
    assert stages["train"]["test_accuracy"] > 5 / 47
