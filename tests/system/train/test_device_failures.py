"""A device that is missing, too small or faulty is named at once, and costs nothing that was there."""

import json
from pathlib import Path

import numpy as np
import pytest

import jobs
from communities import community_graph, community_nodes
from devices import IS_REAL, mock_counts, on_device, only_on_the_mock, resident_nodes
from harness import BUILD, contents, partition, run, trainer

SMALL = ["--dim=8", "--batch_size=32", "--threads=2"]


@pytest.fixture
def refuse(community, tmp_path):
    """refuse(cause, *options) tries to overwrite a finished run, which must stay as it is."""
    trainer(community, tmp_path, *SMALL, "--max_steps=2")
    before = contents(tmp_path)

    def check(cause, *options, status=1, **env):
        done = on_device(community, tmp_path, *SMALL, "--overwrite", *options, env=env, status=status)
        assert cause in done.stderr.partition("error: ")[2] and not done.stdout, done.stderr
        assert contents(tmp_path) == before

    return check


def test_wrong_options_are_refused(refuse):
    for name in ("gpu", "cuda:", "cuda:-1", "cuda0"):
        refuse(f'--device is cpu, cuda or cuda:N, not "{name}"', "--device", name, status=2)
    refuse("--precision tf32 needs --device cuda", "--device=cpu", "--precision=tf32", status=2)
    refuse("--device_cache needs --device cuda", "--device=cpu", "--device_cache=1G", status=2)
    refuse("run only on the CPU", "--model=deepwalk", status=2)


def test_a_device_that_is_not_there(refuse):
    refuse("there is no cuda:99: the number of GPUs", "--device=cuda:99")
    refuse("no CUDA-capable device", MOCK_GPUS=0, CUDA_VISIBLE_DEVICES="")


@only_on_the_mock
def test_without_the_module(refuse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("module")
    (folder / "libpontis_cuda.so").write_text("not a library")
    refuse("needs a build with tools/setup.sh --cuda", LD_LIBRARY_PATH=folder)


@only_on_the_mock
def test_the_real_module_without_a_driver(refuse):
    if not (BUILD / "lib" / "libpontis_cuda.so").exists():
        pytest.skip("needs a build with tools/setup.sh --cuda")
    if Path("/proc/driver/nvidia").exists():
        pytest.skip("this machine has a driver")
    refuse("no NVIDIA driver is installed", LD_LIBRARY_PATH="")


@only_on_the_mock
def test_a_batch_that_does_not_fit(refuse):
    refuse("more for a batch: lower --batch_size", "--dim=512", MOCK_BYTES=400_000)
    refuse("almost no memory free", MOCK_BYTES=100)
    refuse("more for the weights: lower --dim", "--dim=65536", MOCK_BYTES=400_000)


@only_on_the_mock
@pytest.mark.parametrize("options", ["--fanouts=8 --dropout=0", "--fanouts=1 --eval_fanouts=all"])
def test_features_never_take_the_memory_that_steps_need(tmp_path, options):
    """The features are 2 MB. A device that can do without them must not fail for keeping some."""
    nodes = [{**node, "x": " ".join(["0", "1"] * 128)} for node in community_nodes(2000)]
    graph, options = (
        community_graph(tmp_path, nodes),
        ["--dim=4", "--batch_size=8", "--max_steps=12", *options.split()],
    )
    kept = [
        resident_nodes(on_device(graph, tmp_path / str(size), *options, env={"MOCK_BYTES": size}).stderr)
        for size in (1_200_000, 2_500_000, 4_000_000)
    ]
    assert kept == sorted(kept) and kept[0] < 500 < kept[-1]


@pytest.mark.skipif(not IS_REAL, reason="needs a GPU")
def test_a_batch_that_is_larger_than_a_real_gpu(tmp_path):
    """A million nodes with 65,536 values each are 244 GiB."""
    (tmp_path / "n.csv").write_text(
        "id,label,split,x\n" + "".join(f"{i},c{i % 2},train,{i % 3}\n" for i in range(10**6))
    )
    (tmp_path / "e.csv").write_text("src,dst\n0,1\n")
    graph = partition(tmp_path / "G", "--nodes", tmp_path / "n.csv", "--edges", tmp_path / "e.csv")
    refused = on_device(graph, tmp_path / "M", "--dim=65536", "--batch_size=1000000", status=1)
    assert "more for a batch: lower --batch_size" in refused.stderr and not (tmp_path / "M").exists()


@only_on_the_mock
@pytest.mark.parametrize(
    ("kernel", "op"),
    [
        ("sum_segments", "aggregate"),
        ("maximum_backward", "maximum"),
        ("activate", "linear with ReLU"),
        ("optimize", "adam"),
    ],
)
def test_a_device_that_computes_wrongly_is_not_used(refuse, kernel, op):
    refuse(f'cuda:0 (mock) computes "{op}" wrongly', MOCK_SKIP=kernel)


@only_on_the_mock
@pytest.mark.parametrize(
    ("fault", "cause"), [("MOCK_FAIL_AT", "unspecified launch failure"), ("MOCK_HANG_AT", "(--step_timeout)")]
)
def test_a_run_outlives_its_device(community, tmp_path, fault, cause):
    options = [*SMALL, "--max_steps=40", "--checkpoint_steps=5", "--step_timeout=1"]
    launches = mock_counts(community, tmp_path / "whole", *options)["launches"]
    leaks = (
        {"ASAN_OPTIONS": "detect_leaks=0"} if fault == "MOCK_HANG_AT" else {}
    )  # a stuck device is abandoned
    failed = on_device(community, tmp_path / "M", *options, env={fault: launches * 2 // 3} | leaks, status=1)
    assert cause in failed.stderr and 0 < jobs.saved_steps(tmp_path / "M") < 40
    assert json.loads(on_device(community, tmp_path / "M", *options).stdout)["steps"] == 40
    jobs.assert_same_state(tmp_path / "whole", tmp_path / "M")


def test_a_run_that_diverges_saves_only_finite_weights(community, tmp_path):
    options = [*SMALL, "--optimizer=sgd", "--learning_rate=1e6", "--checkpoint_steps=1"]
    assert "is not finite: lower --learning_rate" in on_device(community, tmp_path, *options, status=1).stderr
    assert np.isfinite(jobs.final_state(tmp_path)["dense"]["values"]).all()


def test_only_the_training_benchmark_takes_a_device(community):
    assert (
        "only the workload train"
        in run("graph_bench", "sample", "--data_dir", community, "--device=cuda", status=2).stderr
    )
