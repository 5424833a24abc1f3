"""tools/demo.sh, on the build under test."""

import json

import pytest

from harness import BUILD, ROOT, query, run

pytestmark = pytest.mark.plain


def demo(*args, **how):
    env = {"PONTIS_BUILD": BUILD, **how.pop("env", {})}
    return run(ROOT / "tools" / "demo.sh", *args, env=env, **how)


def accuracy(output):
    return json.loads((output / "model" / "result.json").read_text())["test_accuracy"]


def test_it_prints_a_score_and_leaves_nothing(tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    result = demo(cwd=folder, env={"TMPDIR": folder})
    assert json.loads(result.stdout.splitlines()[-1])["test_accuracy"] > 0.85
    assert not any(folder.iterdir())


def test_a_cluster_learns_the_same_from_given_tables(ring_graph, tmp_path):
    tables = [ring_graph.parent / "nodes.csv", ring_graph.parent / "edges.csv"]
    here, served = tmp_path / "in process", tmp_path / "on a cluster"
    demo("--output", here, *tables, "--", "--seed", 3)
    result = demo("--cluster", "--output", served, *tables, "--", "--seed", 3)
    assert "shards: 2, replicas: 2" in result.stderr
    assert query(served / "graph", "info")[0]["edges"] == 120
    assert accuracy(served) == accuracy(here) > 0.9


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--clutser"], "unknown option --clutser"),
        (["nodes.csv"], "a node table and an edge table"),
        (["no nodes.csv", "edges.csv"], "cannot read no nodes.csv"),
        (["--output", "."], "exists already"),
    ],
)
def test_a_wrong_call_is_refused(args, words, tmp_path):
    assert words in demo(*args, status=2, cwd=tmp_path).stderr
