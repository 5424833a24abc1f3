"""The commands of docs/guides/fraud.md, as they are printed."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from guides import follow_guide, replies
from harness import shared_data

pytestmark = pytest.mark.plain


def test_the_guide_beats_boosting_and_scores_new_pairs(tmp_path, report):
    ratings = pd.read_csv(shared_data("bitcoin-otc") / "edges.csv.gz")
    as_published = ratings[["src", "dst", "rating"]].assign(time=ratings["time"] + 0.75)
    as_published.to_csv(tmp_path / "soc-sign-bitcoinotc.csv.gz", header=False, index=False)
    done = follow_guide("fraud.md", tmp_path)
    assert pd.read_csv(tmp_path / "ratings.csv").equals(ratings)  # which the baseline was scored on

    result = json.loads((tmp_path / "M/result.json").read_text())
    report(f"AUC {result['test_auc']:.3f}, average precision {result['test_average_precision']:.3f}")
    assert result["test_auc"] > 0.87 and result["test_average_precision"] > 0.63

    predictions = pd.read_csv(tmp_path / "M/export/predictions.tsv", sep="\t").drop(columns="label")
    test = ratings.merge(predictions, validate="1:1").query("split == 'test'")
    assert len(predictions) == len(ratings) and len(test) == result["test_examples"]
    assert roc_auc_score(test["label"] == "bad", test["p_bad"]) == pytest.approx(result["test_auc"], abs=1e-4)

    scores = pd.read_csv(tmp_path / "scores.tsv", sep="\t")
    assert list(scores["status"]) == ["ok", "ok", "new_node"]
    assert scores["p_bad"][1] > 5 * scores["p_bad"][0]

    (unknown,), (warned_of,) = replies(done, "predictions")
    assert unknown["probabilities"]["bad"] < 0.1 and warned_of["probabilities"]["bad"] > 0.5
