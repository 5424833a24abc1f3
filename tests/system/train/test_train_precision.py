"""--precision on the CPU."""

import json
from pathlib import Path

import pytest

from communities import community_graph, community_nodes
from harness import ROOT, trainer
from real_graphs import cora_graph

FLAGS = Path("/proc/cpuinfo").read_text().split()
needs_bfloat16 = pytest.mark.skipif("avx512_bf16" not in FLAGS, reason="needs a CPU with AVX-512 BF16")


@pytest.fixture(scope="module")
def community(tmp_path_factory):
    return community_graph(tmp_path_factory.mktemp("community"), community_nodes())


def train(graph, folder, *options):
    figures = json.loads(trainer(graph, folder, *options).stdout.splitlines()[-1])
    return figures, (folder / "model.bin").read_bytes()


@needs_bfloat16
@pytest.mark.parametrize("model", ["graphsage", "scalable_sage", "rgcn"])
def test_bfloat16_rounds_otherwise_and_learns_the_same_on_any_threads(community, tmp_path, model):
    options = ["--model", model, "--dim=40", "--optimizer=momentum", "--learning_rate=0.05", "--max_steps=8"]
    exact, exact_model = train(community, tmp_path / "exact", *options)
    narrow, narrow_model = train(community, tmp_path / "one", *options, "--precision=bfloat16", "--threads=1")
    _, again = train(community, tmp_path / "three", *options, "--precision=bfloat16", "--threads=3")
    assert exact_model != narrow_model == again
    assert narrow["test_loss"] == pytest.approx(exact["test_loss"], rel=0.02)


@needs_bfloat16
@pytest.mark.plain
def test_gcn_on_cora_is_as_accurate_in_bfloat16(tmp_path):
    options = ["--conf", ROOT / "conf" / "cora_gcn.conf", "--precision=bfloat16"]
    assert train(cora_graph(tmp_path), tmp_path / "M", *options)[0]["test_accuracy"] > 0.8


@needs_bfloat16
def test_a_model_without_matrix_products_refuses_it(community, tmp_path):
    done = trainer(community, tmp_path, "--model=deepwalk", "--precision=bfloat16", status=2)
    assert "leave out --precision" in done.stderr
