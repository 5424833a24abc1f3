"""The commands of docs/guides/recommender.md, as they are printed, on made-up ratings in MovieLens's form."""

import json
from statistics import mean

import pytest

from guides import follow_guide, replies
from ratings import genre, made_up_ratings

pytestmark = pytest.mark.plain


def test_the_guide_beats_popularity_and_lists_unseen_movies(tmp_path):
    ratings = made_up_ratings()
    (tmp_path / "ml-100k").mkdir()
    lines = [f"{user}\t{movie}\t{1 + time % 5}\t{time}\n" for user, movie, time in ratings]
    (tmp_path / "ml-100k" / "u.data").write_text("".join(lines))
    done = follow_guide("recommender.md", tmp_path)
    result = json.loads((tmp_path / "M" / "result.json").read_text())
    assert result["test_ndcg_at_10"] > 3 * result["test_popularity_ndcg_at_10"] > 0

    seen = {(user, movie) for user, movie, _ in ratings}
    for name in ("lists.jsonl", "lists_next.jsonl"):
        rows = map(json.loads, (tmp_path / name).read_text().splitlines())
        listed = {(int(row["id"][5:]), int(movie[6:])) for row in rows for movie in row["nearest"]}
        assert len(listed) == 120 * 10 and not listed & seen
        assert mean(genre(user) == genre(movie) for user, movie in listed) > 0.7  # chance is 0.2

    (stored,), (visitor,) = replies(done, "recommendations")
    rows = map(json.loads, (tmp_path / "lists_next.jsonl").read_text().splitlines())
    assert stored["ids"] == next(row["nearest"][:3] for row in rows if row["id"] == "user:1")
    assert len({*visitor["ids"]} - {"movie:1", "movie:71", "movie:95"}) == 3
