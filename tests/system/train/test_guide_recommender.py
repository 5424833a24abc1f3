"""The commands of docs/guides/recommender.md, as they are printed."""

import csv
import json
from collections import Counter, defaultdict
from statistics import mean

import pytest

from guides import follow_guide

pytestmark = pytest.mark.plain


def genre(item):
    return item[-1]


def test_the_guide_beats_popularity_and_serves_new_users(tmp_path, report):
    follow_guide("recommender.md", tmp_path)
    recall = json.loads((tmp_path / "recall.json").read_text())
    report(f"recall {recall['model']:.3f}, by popularity {recall['popularity']:.3f}")
    assert recall["model"] > 5 * recall["popularity"] > 0

    clicked = defaultdict(list)
    for path in tmp_path.glob("clicks_*.csv"):
        for row in csv.DictReader(path.read_text().splitlines()):
            clicked[f"user:{row['src']}"].append(f"item:{row['dst']}")
    before, after = (
        {row["id"]: row["nearest"] for row in map(json.loads, (tmp_path / name).read_text().splitlines())}
        for name in ("lists.jsonl", "lists_next.jsonl")
    )
    assert after.keys() == clicked.keys() > before.keys()
    assert all(len(set(items) - set(clicked[user])) == 10 for user, items in after.items())
    tastes = {user: Counter(map(genre, items)).most_common(1)[0][0] for user, items in clicked.items()}
    for name, users in {"known": before.keys(), "new": after.keys() - before.keys()}.items():
        share = mean(genre(item) == tastes[user] for user in users for item in after[user])
        report(f"share of the favourite genre for {name} users {share:.3f}")
        assert share > 0.7  # chance is 0.1
