"""Writes the made-up clicks of docs/guides/recommender.md into a folder: a month, and one more day."""

import argparse
import csv
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

GENRES = 10
OFF_TASTE = 0.1  # how much an item of another genre draws a user
MONTH, DAY = timedelta(days=30), timedelta(days=1)
START = datetime.fromisoformat("2024-06-01")

Click = tuple[datetime, str, str]


def clicks_of(rng: random.Random, user: int, count: int, items: int, since: timedelta) -> Iterator[Click]:
    """A user likes one genre, and within it the items with low numbers. None is clicked twice."""
    taste = rng.randrange(GENRES)
    appeal = [(1 if i % GENRES == taste else OFF_TASTE / GENRES) / (3 + i // GENRES) for i in range(items)]
    for item in sorted(range(items), key=lambda i: rng.expovariate(appeal[i]))[:count]:
        yield START + since + (MONTH + DAY - since) * rng.random(), f"u{user}", f"i{item}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--users", type=int, default=500)
    parser.add_argument("--items", type=int, default=400)
    args = parser.parse_args()
    rng = random.Random(0)
    clicks: list[Click] = []
    for user in range(args.users):
        clicks += clicks_of(rng, user, rng.randint(8, 20), args.items, timedelta())
    for user in range(args.users, args.users * 11 // 10):  # they join on the last day
        clicks += clicks_of(rng, user, rng.randint(4, 8), args.items, MONTH)

    args.folder.mkdir(parents=True, exist_ok=True)
    for name, is_late in {"clicks_june.csv": False, "clicks_july_1.csv": True}.items():
        with (args.folder / name).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["src", "dst", "time"])
            writer.writerows(
                [user, item, time.isoformat(timespec="seconds")]
                for time, user, item in sorted(clicks)
                if (time >= START + MONTH) == is_late
            )


if __name__ == "__main__":
    main()
