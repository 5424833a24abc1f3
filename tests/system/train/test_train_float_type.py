"""graph_trainer with features, and with historical embeddings, in 16 bits."""

import random

import numpy as np
import pytest

import jobs
from communities import community_graph, community_nodes
from devices import on_device
from exports import export, read_embeddings
from harness import trainer
from partition_files import rounded

FUSING = 1e-5  # float32 rows may be added by fused multiply-adds, which round once
QUICK = ["--dim=6", "--optimizer=sgd", "--num_epochs=2", "--batch_size=64", "--threads=1"]
HISTORY = ["--model=scalable_sage", "--fanouts=4,4", "--refresh=9", "--dim=5", "--batch_size=61"]


@pytest.fixture(scope="module", params=["float16", "bfloat16"])
def twins(request, tmp_path_factory):
    """Two graphs of the same values, of which the first stores them in 16 bits."""
    rng = random.Random(0)

    def cell(width, density=1.0):
        return " ".join(
            str(rounded(rng.gauss(0, 1) * (rng.random() < density), request.param)) for _ in range(width)
        )

    nodes = [
        node | {"x": cell(3), "wide": cell(21), "sparse": cell(70, 0.03), "gappy": cell(20) if i % 9 else ""}
        for i, node in enumerate(community_nodes(150))
    ]
    options = ["--num_partitions=1", "--split_edges=0.8,0.1,0.1"]
    return [
        community_graph(tmp_path_factory.mktemp(stored), nodes, *options, "--float_type", stored)
        for stored in (request.param, "float32")
    ]


@pytest.mark.parametrize(
    "options",
    [
        "--features=wide --standardize=false --dropout=0",
        "--features=wide --standardize=false --model=gat --heads=2 --id_embedding",
        "--features=sparse --standardize=false --dropout=0 --model=scalable_gcn --refresh=9",
        "--features=x,wide,gappy --standardize --task=link --dropout=0.2",
    ],
)
def test_a_model_learns_the_same_as_from_those_values_in_float32(twins, tmp_path, options):
    runs = [(graph, tmp_path / str(i)) for i, graph in enumerate(twins)]
    for run in runs:
        trainer(*run, *QUICK, *options.split())
    jobs.assert_same_state(*(model_dir for _, model_dir in runs), tolerance=FUSING)


def test_so_does_a_device_and_an_export(twins, tmp_path):
    embeddings = []
    for i, graph in enumerate(twins):
        options = ["--features=wide", "--standardize=false", "--device_cache=4K"]
        on_device(graph, tmp_path / str(i), *QUICK, *options)
        export(graph, tmp_path / str(i), tmp_path / f"export{i}")
        embeddings.append(read_embeddings(tmp_path / f"export{i}")[1])
    np.testing.assert_allclose(*embeddings, rtol=FUSING, atol=FUSING)


def test_a_gap_that_training_did_not_see_gets_the_mean(tmp_path):
    nodes = [node | {"x": " ".join([str(i % 3 / 2)] * 20)} for i, node in enumerate(community_nodes(90))]
    trainer(community_graph(tmp_path / "whole", nodes), tmp_path / "M", *QUICK, "--standardize=false")
    nodes[4]["x"], embeddings = "", []
    for stored in ("float16", "float32"):
        graph = community_graph(tmp_path / stored, nodes, "--num_partitions=1", "--float_type", stored)
        export(graph, tmp_path / "M", tmp_path / stored / "export")
        embeddings.append(read_embeddings(tmp_path / stored / "export")[1])
    np.testing.assert_allclose(*embeddings, rtol=FUSING, atol=FUSING)


def history_of(model_dir):
    values = jobs.final_state(model_dir)["history/0"]["values"][:, :5]
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values


@pytest.mark.parametrize("history_type", ["float16", "bfloat16"])
def test_history_is_rounded_and_resumes(community, tmp_path, history_type):
    def train(name, steps, *options, **how):
        return trainer(
            community, tmp_path / name, *HISTORY, "--threads=1", f"--max_steps={steps}", *options, **how
        )

    half = f"--history_type={history_type}"
    train("full", 1), train("half", 1, half)
    wanted = [
        [rounded(value, history_type) for value in row] for row in history_of(tmp_path / "full").tolist()
    ]
    assert history_of(tmp_path / "half").tolist() == wanted and np.any(wanted)
    index = jobs.read_json(tmp_path / "half/checkpoints/index.json")
    assert index["version"] == 2
    assert [table["name"] for table in index["tables"] if "float_type" in table] == ["history/0"]

    assert f"has its history in {history_type}" in train("half", 9, status=2).stderr
    train("half", 9, half), train("straight", 9, half), train("full", 9)
    jobs.assert_same_state(tmp_path / "half", tmp_path / "straight")
    np.testing.assert_allclose(
        history_of(tmp_path / "half"), history_of(tmp_path / "full"), rtol=0.02, atol=0.02
    )
    export(community, tmp_path / "half", tmp_path / "export")


def test_an_activation_that_does_not_fit_is_an_error(tmp_path):
    graph = community_graph(tmp_path, [node | {"x": "9e6 -9e6 9e6"} for node in community_nodes(60)])
    options = [*HISTORY, "--standardize=false", "--max_steps=2"]
    log = trainer(graph, tmp_path / "M", *options, "--history_type=float16", status=1).stderr
    assert "does not fit the table history/0" in log and "--history_type bfloat16" in log
    trainer(graph, tmp_path / "M", *options, "--history_type=bfloat16", "--overwrite")
    assert 65504 < history_of(tmp_path / "M").max() < np.inf
