"""Prints MovieLens 100K's u.data as a table with a split: each user's newest tenth is test, and the tenth
before it valid."""

import argparse
from itertools import groupby
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path)
    ratings = [line.split() for line in parser.parse_args().ratings.read_text().splitlines()]
    ratings.sort(key=lambda row: (int(row[0]), int(row[3])))
    print("src,dst,rating,time,split")
    for _, of_user in groupby(ratings, lambda row: row[0]):
        rows = list(of_user)
        tenth = len(rows) // 10
        splits = ["train"] * (len(rows) - 2 * tenth) + ["valid"] * tenth + ["test"] * tenth
        for row, split in zip(rows, splits, strict=True):
            print(*row, split, sep=",")


if __name__ == "__main__":
    main()
