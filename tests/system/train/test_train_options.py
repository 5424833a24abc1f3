"""Options where the trainer's parts meet: none is ignored in silence, or misread."""

import json
import re

import pytest

from exports import export
from harness import partition, trainer
from typed_graphs import evaluate, shop, train, typed_graph


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    nodes, _ = shop(60)
    edges = [{"src": i, "dst": (i + k) % 60} for i in range(60) for k in (1, 5, 9)]
    return typed_graph(tmp_path_factory.mktemp("calls"), {"user": nodes["user"]}, {"user:calls:user": edges})


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ("--features=town --standardize --normalize_features", ["standardize", "normalize_features"]),
        ("--features=x --embedding_dim=4", ["embedding_dim"]),
        ("--fanouts=3 --residual", ["residual"]),
        (
            "--model=scalable_gcn --fanouts=3 --history_gradients --refresh=9",
            ["history_gradients", "refresh"],
        ),
        ("--model=scalable_gcn --standardize --embedding_dim=4 --residual --refresh=9", []),
    ],
)
def test_an_option_that_the_inputs_or_the_depth_leave_idle_gets_a_warning(graph, tmp_path, options, idle):
    log = trainer(graph, tmp_path, "--max_steps=1", *options.split()).stderr
    assert re.findall(r"--(\w+) has no effect", log) == idle


def test_an_edge_type_with_all_in_its_name_is_scored_with_replacement(graph, tmp_path):
    train(graph, tmp_path, "--replace", "--fanouts=calls:7", "--max_steps=2")

    def scored(fanouts):
        return trainer(graph, tmp_path, "--mode=evaluate", f"--eval_fanouts={fanouts}").stdout

    assert json.loads(scored("calls:7")) == evaluate(graph, tmp_path) != json.loads(scored("calls:all"))


def test_an_export_says_that_it_draws_no_sample(graph, tmp_path):
    train(graph, tmp_path / "M", "--max_steps=1")
    assert (
        "takes all neighbours" in export(graph, tmp_path / "M", tmp_path / "a", "--eval_fanouts=1,1").stderr
    )
    assert "takes all neighbours" not in export(graph, tmp_path / "M", tmp_path / "b").stderr


def test_rgcn_refuses_an_edge_type_named_twice(graph, tmp_path):
    process = trainer(graph, tmp_path / "M", "--model=rgcn", "--edge_types=calls,calls", status=2)
    assert '--edge_types names "calls" twice' in process.stderr


@pytest.mark.parametrize("model", ["graphsage", "scalable_sage"])
def test_a_fan_out_names_an_edge_type_with_a_comma(tmp_path, model):
    (tmp_path / "nodes.csv").write_text(
        "id,label,split,x\n" + "".join(f"{i},{i % 2},train,{i}\n" for i in range(8))
    )
    (tmp_path / "edges.csv").write_text(
        "src,dst,type\n" + "".join(f'{i},{(i + 1) % 8},"a,b"\n' for i in range(8))
    )
    graph = partition(tmp_path / "G", "--nodes", tmp_path / "nodes.csv", "--edges", tmp_path / "edges.csv")
    result = train(graph, tmp_path / "M", "--model", model, r"--fanouts=a\,b:5,a\,b:5", "--max_steps=1")
    assert result["sampled_edges"] >= 8
