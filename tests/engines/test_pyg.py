"""pontis.torch with real PyTorch and PyG, which have a Python of their own."""

import json
import statistics
from pathlib import Path

import pytest

import harness
from real_graphs import cora_graph

SLOW = 900  # seconds
EXAMPLE = harness.ROOT / "tools" / "examples" / "pyg_graphsage.py"
RANK_SEEDS = """
import os, sys
import pontis.torch

loader = pontis.torch.NodeLoader(pontis.Graph(sys.argv[1]), [2], batch_size=7, with_ids=True)
with open(f"{sys.argv[2]}/{os.environ['RANK']}.json", "w") as file:
    print([batch.n_id[: batch.batch_size].tolist() for batch in loader], file=file)
"""


@pytest.fixture
def python(engine):
    env = {"PYTHONPATH": harness.ROOT / "client" / "python", "PONTIS_BUILD": harness.BUILD}
    env |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
    return lambda *args, **how: harness.run(
        engine("pyg") / "bin" / "python", *args, env=env, timeout=SLOW, **how
    )


@pytest.fixture
def torchrun(python):
    """Its store listens on every interface, so it runs where there is only one."""
    if reason := harness.why_no_namespace():
        pytest.skip(reason)
    launch = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    return lambda *args: python(*launch, *args, within=harness.ON_LOOPBACK)


@pytest.fixture(scope="module")
def cora(tmp_path_factory):
    return cora_graph(tmp_path_factory.mktemp("cora"))


def test_the_loaders(python, tmp_path, report):
    kinds = "", "edge_", "filter_", "spelling_", "update_"
    checks = [Path(__file__).with_name(f"pyg_{kind}checks.py") for kind in kinds]
    done = python("-m", "pytest", "-q", "--noconftest", f"--basetemp={tmp_path}/checks", *checks, status=None)
    assert not done.returncode, done.stdout + done.stderr
    report(done.stdout.splitlines()[-1])


def test_graphsage_reaches_78_percent_on_cora_from_two_shards(python, cora, zk_args, start_server, report):
    for shard in range(2):
        start_server(cora, shard, 2, *zk_args)
    results = [json.loads(python(EXAMPLE, *zk_args, "--seed", seed).stdout) for seed in range(3)]
    scores = [result["test_accuracy"] for result in results]
    report(f"test accuracy {scores}")
    assert {result["shards"] for result in results} == {2} and statistics.mean(scores) >= 0.78


def test_torchrun_gives_each_rank_its_share(torchrun, ring_graph, tmp_path):
    (tmp_path / "seeds.py").write_text(RANK_SEEDS)
    torchrun(tmp_path / "seeds.py", ring_graph, tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert len(first) == len(second) == 5
    assert sorted(node for batch in first + second for node in batch) == list(range(60))


def test_two_ranks_train_on_cora(torchrun, cora, report):
    score = json.loads(torchrun(EXAMPLE, "--data_dir", cora, "--batch_size", 35).stdout)["test_accuracy"]
    report(f"test accuracy {score}")
    assert score >= 0.78
