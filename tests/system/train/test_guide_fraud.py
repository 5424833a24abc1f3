"""The commands of docs/guides/fraud.md, as they are printed."""

import csv
import json

import pytest
from sklearn.metrics import average_precision_score

from guides import follow_guide

pytestmark = pytest.mark.plain


def test_the_guide_beats_a_model_without_edges_and_scores_new_accounts(tmp_path, report):
    log = follow_guide("fraud.md", tmp_path).stderr
    linked, alone = (json.loads((tmp_path / name / "result.json").read_text()) for name in ("M", "M_alone"))
    for metric in ("test_average_precision", "test_auc"):
        report(f"{metric} {linked[metric]:.3f}, without edges {alone[metric]:.3f}")
    assert linked["test_average_precision"] > 5 * alone["test_average_precision"]
    assert linked["test_auc"] > alone["test_auc"] + 0.2

    rows = csv.DictReader((tmp_path / "scores" / "predictions.tsv").read_text().splitlines(), delimiter="\t")
    chances = {row["id"]: float(row["p_fraud"]) for row in rows}
    labels = csv.DictReader((tmp_path / "new_labels.csv").read_text().splitlines())
    frauds = {f"account:{row['id']}": row["label"] == "fraud" for row in labels}
    assert chances.keys() == frauds.keys()
    assert sum(frauds.values()) / len(frauds) == 0.005
    precision = average_precision_score(list(frauds.values()), [chances[i] for i in frauds])
    report(f"average precision on new accounts {precision:.3f}")
    assert precision > 0.2
    assert "unseen in training" in log
