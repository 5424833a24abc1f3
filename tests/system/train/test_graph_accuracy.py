"""--task graph on real molecules, beside a model that only counts their atoms."""

import json
from statistics import mean

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from harness import ROOT, partition, shared_data, trainer

pytestmark = [pytest.mark.slow, pytest.mark.no_sanitizer]


def auc_of_counts(folder):
    """Logistic regression on how many of a molecule's atoms have each value of each column."""

    def read(name):
        return np.loadtxt(folder / f"{name}.csv.gz", delimiter=",", dtype=int)

    sizes, labels = read("raw/num-node-list"), read("raw/graph-label")
    atoms = OneHotEncoder().fit_transform(read("raw/node-feat")).toarray()
    counts = np.add.reduceat(atoms, np.cumsum(sizes) - sizes)
    train, valid, test = (read(f"split/scaffold/{split}") for split in ["train", "valid", "test"])

    def auc(model, rows):
        return roc_auc_score(labels[rows], model.decision_function(counts[rows]))

    models = [
        LogisticRegression(C=c, max_iter=5000).fit(counts[train], labels[train]) for c in [0.01, 0.1, 1, 10]
    ]
    return auc(max(models, key=lambda model: auc(model, valid)), test)


def test_molbace(tmp_path, report):
    folder = shared_data("molbace")
    graph = partition(tmp_path / "G", "--ogb", folder, "--undirected")
    options = ["--conf", ROOT / "conf" / "molbace.conf", "--threads=1"]
    runs = [
        trainer(graph, tmp_path / f"M{seed}", *options, "--seed", seed, timeout=1800) for seed in range(3)
    ]
    scores = [json.loads(run.stdout)["test_auc"] for run in runs]
    baseline = auc_of_counts(folder)
    report(f"molbace: AUC {mean(scores):.3f} of {np.round(scores, 3)}; counting atoms gives {baseline:.3f}")
    assert mean(scores) >= 0.77
