"""graph_trainer on a device: the mock of tests/gpu/mock, or with PONTIS_GPU=1 a real GPU."""

import json
import os
import re

import pytest

from harness import BUILD, trainer

IS_REAL = os.environ.get("PONTIS_GPU") == "1"
ENVIRONMENT = {"NCCL_SOCKET_IFNAME": "lo"} if IS_REAL else {"LD_LIBRARY_PATH": BUILD / "mock"}

only_on_the_mock = pytest.mark.skipif(IS_REAL, reason="needs a device that the test can shape")


def on_device(graph, model_dir, *options, env=None, **how):
    """Like harness.trainer(). A later --device overrides this one."""
    return trainer(graph, model_dir, "--device=cuda", *options, env=ENVIRONMENT | (env or {}), **how)


def mock_counts(graph, model_dir, *options):
    """What the mock has counted in a run."""
    log = on_device(graph, model_dir, *options, env={"MOCK_REPORT": 1}).stderr
    return json.loads(re.search(r"mock GPU: (\{.*\})", log)[1])


def resident_nodes(log):
    return int(re.search(r"keeps the features of ([\d,]+) of", log)[1].replace(",", ""))
