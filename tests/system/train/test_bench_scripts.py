"""The scripts behind docs/reference/performance.md. The peers are stand-ins that print fixed figures."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from communities import community_graph, community_nodes
from harness import BUILD, ROOT, run

pytestmark = pytest.mark.plain


def table(script, *args, status=0):
    """Each row's cells, by its first."""
    options = ["--bin", BUILD / "bin", "--rounds=1", "--threads=1"]
    done = run(Path(sys.executable), ROOT / "tools" / "bench" / script, *args, *options, status=status)
    rows = [re.split(r" ?\| ?", line)[1:-1] for line in done.stdout.splitlines()[2:]]
    return {title: cells for title, *cells in rows}, done.stderr


@pytest.mark.parametrize(("peer_rate", "goal", "status"), [(1e-3, "8", 0), (1e12, "8, missed", 1)])
def test_compare_divides_by_the_peer_and_says_what_is_missed(community, tmp_path, peer_rate, goal, status):
    (tmp_path / "G").symlink_to(community)
    (tmp_path / "graph").mkdir()
    (tmp_path / "graph" / "test_idx.npy").touch()
    python, figures = tmp_path / "python", json.dumps({"items_per_second": peer_rate})
    python.write_text(f"""#!/bin/sh\ntest -f "$1" && test "$2 $3" = "dgl sample" && echo '{figures}'\n""")
    python.chmod(0o755)
    places = ["--work", tmp_path, "--dgl", python]
    rows, log = table("compare.py", *places, "--only=sample", "--chart", tmp_path / "c.svg", status=status)
    ours = json.loads(re.search(r"^sample (.*)", log, re.MULTILINE)[1])["items_per_second"]
    ((_, _, ratio, verdict),) = rows.values()
    assert (float(ratio), verdict) == (pytest.approx(ours / peer_rate, rel=0.01), goal)
    assert "sample (DGL)" in ElementTree.parse(tmp_path / "c.svg").getroot().itertext()


def test_scaling_sets_two_graphs_side_by_side(community, tmp_path):
    large = community_graph(tmp_path, community_nodes(2 * len(community_nodes())))
    rows, _ = table("scaling.py", community, large)
    small_nodes, large_nodes, growth = (float(cell.replace(",", "")) for cell in rows["nodes in a batch"])
    assert len(rows) == 6 and growth == pytest.approx(large_nodes / small_nodes, rel=0.01)
