"""Made-up ratings for the tests of recommenders."""

import random

GENRES = 5


def genre(item):
    return int(item) % GENRES


def made_up_ratings(users=120, items=150, count=20, drifts=False):
    """Rows of (user, item, time), oldest first for each user, who likes the low numbers of one genre. If
    tastes drift, the second half of a user's ratings is of the next genre."""
    rng = random.Random(0)
    rows = []
    for user in range(users):
        tastes = [user, user + drifts]
        chosen = []
        for place in range(count):
            liked = genre(tastes[2 * place >= count])
            left = [item for item in range(items) if item not in chosen]
            appeal = [(1 if genre(item) == liked else 0.01) / (3 + item // GENRES) for item in left]
            chosen += rng.choices(left, appeal)
        start = rng.randrange(100)
        rows += [(user, item, start + place) for place, item in enumerate(chosen)]
    return rows
