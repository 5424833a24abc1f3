"""Writes the made-up accounts, devices and logins of docs/guides/fraud.md into a folder."""

import argparse
import csv
import random
from collections.abc import Iterable
from pathlib import Path

FRAUD_SHARE = 0.005
COUNTRIES = ["DE", "FR", "US", "BR", "IN"]
SYSTEMS = ["android", "ios", "linux", "windows"]

Row = list[object]


def write(path: Path, header: str, rows: Iterable[Row]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def make_device(rng: random.Random, number: int, shady: bool) -> Row:
    system = rng.choices(SYSTEMS, [3, 1, 4, 2] if shady else [8, 6, 1, 5])[0]
    return [f"d{number}", system, round(rng.lognormvariate(6.5 if shady else 4.5, 1))]


def make_account(rng: random.Random, number: int, fraud: bool, countries: list[str]) -> Row:
    """An account's own columns say little, and some are missing."""
    balance = round(rng.lognormvariate(7.7 if fraud else 8, 1), 2)
    age_days = round(rng.expovariate(1 / (500 if fraud else 700))) if rng.random() < 0.9 else ""
    return [f"a{number}", rng.choice(countries), balance, age_days]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--accounts", type=int, default=20_000)
    args = parser.parse_args()
    folder: Path = args.folder
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    known, count = args.accounts, args.accounts * 3 // 2

    shady = [rng.random() < 0.02 for _ in range(args.accounts // 2)]
    pools = [[d for d, is_shady in enumerate(shady) if is_shady == kind] for kind in (False, True)]
    fraud = [a % round(1 / FRAUD_SHARE) == 0 for a in range(count)]
    accounts = [make_account(rng, a, fraud[a], COUNTRIES + ["NZ"] * (a >= known)) for a in range(count)]
    labels: list[Row] = [[f"a{a}", "fraud" if fraud[a] else "ok"] for a in range(count)]
    logins: list[list[Row]] = [
        [
            [f"a{a}", f"d{rng.choice(pools[rng.random() < (0.8 if fraud[a] else 0.01)])}"]
            for _ in range(rng.randint(2, 5))
        ]
        for a in range(count)
    ]

    write(
        folder / "devices.csv", "id,system,requests", (make_device(rng, *pair) for pair in enumerate(shady))
    )
    for prefix, part in {"": slice(known), "new_": slice(known, count)}.items():
        write(folder / f"{prefix}accounts.csv", "id,country,balance,age_days", accounts[part])
        write(folder / f"{prefix}labels.csv", "id,label", labels[part])
        write(folder / f"{prefix}logins.csv", "src,dst", (row for rows in logins[part] for row in rows))
    (folder / "new_ids.txt").write_text("".join(f"account:a{a}\n" for a in range(known, count)))


if __name__ == "__main__":
    main()
