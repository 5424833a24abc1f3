"""How lists of categories and int64 columns become inputs, and what is said of columns that do not."""

import json
import re

import numpy as np
import pytest

from communities import graph_of
from devices import ENVIRONMENT
from exports import export, read_embeddings, read_model
from harness import run, trainer

QUICK = [
    "--dim=16",
    "--fanouts=1",
    "--num_epochs=10",
    "--batch_size=32",
    "--learning_rate=0.02",
    "--threads=1",
]
SPLITS = ["train", "train", "train", "valid", "test"]


def pairs_of(folder, columns, *options):
    """A node's one neighbour is the next."""
    count = len(next(iter(columns.values())))
    rows = [
        {"id": i, "split": SPLITS[i % 5], **{name: values[i] for name, values in columns.items()}}
        for i in range(count)
    ]
    return graph_of(folder, rows, [{"src": i, "dst": (i + 1) % count} for i in range(count)], *options)


def train(graph, model_dir, *options, **how):
    return json.loads(trainer(graph, model_dir, *QUICK, *options, **how).stdout)


def embeddings(graph, model_dir, output):
    export(graph, model_dir, output)
    return dict(zip(*read_embeddings(output), strict=True))


def widths(model_dir):
    return {column["name"]: column["width"] for column in read_model(model_dir)[0]["inputs"][0]["columns"]}


def films(count=300):
    """The label is whether a film is a comedy. Only one type has the class that sorts first."""
    rng = np.random.default_rng(0)
    names = ["Comedy", "Drama", "Film Noir", "War"]
    lists = [[name for name in names if rng.random() < 0.4] + ["Action"] * (i % 2) for i in range(count)]
    return {
        "type": ["film", "series"] * (count // 2),
        "label": [int("Comedy" in row) for row in lists],
        "genres:categories": ["|".join(row) or "[]" for row in lists],
    }


def test_categories_are_learned_by_name(tmp_path, start_server):
    columns, model = films(), tmp_path / "M"
    graph = pairs_of(tmp_path / "first", columns)
    servers = ["--servers", ",".join(start_server(graph, shard, 2).address for shard in range(2))]
    assert train(servers, model)["test_accuracy"] == 1

    columns["genres:categories"][0] = "Abstract|Animation"  # which renumbers the classes of films
    rebuilt = pairs_of(tmp_path / "rebuilt", columns)
    before, after = embeddings(graph, model, tmp_path / "a"), embeddings(rebuilt, model, tmp_path / "b")
    assert {name for name in before if not np.allclose(before[name], after[name], atol=1e-6)} == {"0", "299"}
    warm = train(rebuilt, tmp_path / "W", "--warm_start", model, "--max_steps=1", "--learning_rate=1e-6")
    assert warm["test_accuracy"] == 1


def amounts(base, count=300):
    """The label is whether an amount is above the base. Some are missing, which is a class too."""
    offsets = np.random.default_rng(1).normal(0, 5000, count).astype(int).tolist()
    offsets = [offset + (500 if offset > 0 else -500) for offset in offsets]
    return {
        "label": ["gap" if i % 11 == 0 else "above" if x > 0 else "below" for i, x in enumerate(offsets)],
        "amount": ["" if i % 11 == 0 else base + x for i, x in enumerate(offsets)],
    }


@pytest.mark.parametrize(("base", "options"), [(2**62, []), (-(10**17), ["--standardize"])])
def test_the_differences_between_large_quantities_are_kept(tmp_path, base, options):
    graph, model = pairs_of(tmp_path, amounts(base), "--column=amount:int64"), tmp_path / "M"
    result = train(graph, model, *options)
    assert widths(model) == {"amount": 1} and result["test_accuracy"] >= 0.95
    assert json.loads(trainer(graph, model, "--mode=evaluate").stdout)["test_loss"] == result["test_loss"]


@pytest.mark.parametrize("kinds", [("dense", "int64"), ("int64", "dense")], ids="-".join)
def test_a_model_reads_a_quantity_of_either_kind(tmp_path, kinds):
    first, second = (pairs_of(tmp_path / kind, amounts(10**7), f"--column=amount:{kind}") for kind in kinds)
    loss = train(first, tmp_path / "M")["test_loss"]
    assert json.loads(trainer(second, tmp_path / "M", "--mode=evaluate").stdout)["test_loss"] == loss


def test_a_device_reads_both_as_the_cpu_does(tmp_path):
    graph = pairs_of(tmp_path, amounts(2**62) | films(), "--column=amount:int64")
    steady = ["--optimizer=momentum", "--max_steps=8"]
    on_cpu = train(graph, tmp_path / "cpu", *steady)
    on_device = train(graph, tmp_path / "device", *steady, "--device=cuda", env=ENVIRONMENT)
    assert widths(tmp_path / "device") == {"amount": 1, "genres": 0}
    assert on_device["test_loss"] == pytest.approx(on_cpu["test_loss"], abs=1e-4)


def with_check_digit(number):
    terms = [int(digit) * (2 - i % 2) for i, digit in enumerate(reversed(str(number)))]
    return number * 10 + -sum(term // 10 + term % 10 for term in terms) % 10


def int64_columns(count):
    """Columns by what becomes of them. Most names say nothing."""
    rng, rows = np.random.default_rng(2), np.arange(count)

    def between(low, high):
        return rng.integers(low, high, count)

    def skewed(median, sigma):
        return (median * rng.lognormal(0, sigma, count)).astype(np.int64)

    days = np.datetime64("2023-01-01") + between(0, 40)
    return {
        "numbers": {
            "income": skewed(5e6, 0.6),
            "evenly": between(2 * 10**7, 2 * 10**8),
            "bytes": skewed(1e9, 3),
            "wei": skewed(1e14, 2),
            "refund": skewed(1e7, 1) * (rng.random(count) < 0.1),
            "balance": (rng.normal(0, 1e9, count) * (rng.random(count) < 0.1)).astype(np.int64),
            "followers": skewed(10, 3),
            "salary": between(30, 70) * 10**6,
            "meter": 10**12 + between(0, 10**5),
        },
        "categories": {
            "merchant": rng.choice(between(0, 2**63)[:20], count),
            "region": 36_000_000 + between(1, 30),
            "shopId": rng.choice(between(10**9, 2 * 10**9)[:20], count),
        },
        "ids or hashes": {
            "serial": 10**8 + rng.permutation(count),
            "ticket": np.cumsum(between(1, 1000)) + 10**7,
            "inode": rng.permutation(np.cumsum(np.where(rows % 10, 1, skewed(1e3, 4) + 1))),
            "digest": between(-(2**63) + 1, 2**63 - 1),
            "crc": between(0, 2**32),
            "pan": [with_check_digit(411111 * 10**9 + int(x)) for x in skewed(1e4, 1)],
            "mobile": between(3 * 10**9, 9 * 10**9),
            "order_no": skewed(1e8, 1),
        },
        "dates": {
            "closed": between(1_600_000_000, 1_700_000_000) * (rng.random(count) < 0.3),
            "seen": between(1_600_000_000 * 10**9, 1_700_000_000 * 10**9),
            "born": between(-15_000, 12_000) * 86400,
            "day": [str(day).replace("-", "") for day in days],
            "joined": days,
        },
        "follow the split": {"position": skewed(1e6, 1) + (rows % 5 == 4) * 10**9},
        "all the same": {"constant": rows * 0 + 2**40},
    }


@pytest.mark.parametrize("count", [400, pytest.param(20_000, marks=pytest.mark.plain)])
def test_int64_columns_are_told_apart(tmp_path, count):
    expected = int64_columns(count)
    columns = {f"{name}:int64": values for group in expected.values() for name, values in group.items()}
    graph = pairs_of(tmp_path, {"label": np.arange(count) % 2, **columns})
    log = trainer(
        graph, tmp_path / "M", "--max_steps=1", "--dim=2", "--fanouts=1", "--embedding_dim=1"
    ).stderr
    assert widths(tmp_path / "M") == dict.fromkeys(expected.pop("numbers"), 1) | dict.fromkeys(
        expected.pop("categories"), 0
    )
    foretold = json.loads(run("graph_partition", "--verify", graph, "--json").stdout)["training"]
    assert foretold == re.findall("not using .*", log)
    for reason, group in expected.items():
        for name in group:
            assert re.search(f'not using the column "{name}": .*{reason}.*--categorical {name}', log)


def test_the_user_decides_and_the_model_remembers(tmp_path):
    known = int64_columns(100)
    columns = {"label": [0, 1] * 50, "a:int64": known["dates"]["born"], "b:int64": known["numbers"]["income"]}
    graph, model = pairs_of(tmp_path, columns | {"c": ["x", "y"] * 50, "d": range(100)}), tmp_path / "M"
    loss = train(graph, model, "--numerical=a", "--categorical=b", "--max_steps=2")["test_loss"]
    assert widths(model) == {"a": 1, "b": 0, "c": 0, "d": 1}
    assert json.loads(trainer(graph, model, "--mode=evaluate").stdout)["test_loss"] == loss
    for options, message in {
        "--numerical=c": "import it with --column c:dense",
        "--categorical=d": "import it with --column d:category",
        "--numerical=e": "no node has it",
        "--numerical=a --categorical=a": 'names "a" too',
        "--numerical=a --features=b": "not among the --features",
    }.items():
        assert message in trainer(graph, tmp_path / "N", *options.split(), status=2).stderr


def test_columns_that_no_model_reads_are_named_with_the_way_to_use_them(tmp_path):
    count, names = 200, "ABCDEFGHIJKL"
    rng = np.random.default_rng(3)
    columns = {
        "label": [0, 1] * (count // 2),
        "history:floats": ["1 2", "3"] * (count // 2),
        "title": [f"Film {i}, The" for i in range(count)],
        "genres": ["A|B", "B"] * (count // 2),
        "moods:category": ["A|B", "B"] * (count // 2),
        "tags": [";".join(rng.choice(list(names), 3)) for _ in range(count)],
        "town": ["Paris, France", "Rome, Italy"] * (count // 2),
    }
    pairs_of(tmp_path, columns)
    (tmp_path / "e.csv").write_text("src,dst,stars\n0,1,5\n")
    tables = ["--nodes", tmp_path / "n.csv", "--edges", tmp_path / "e.csv", "--output", tmp_path / "H"]
    assert "--column history:dense" in run("graph_partition", *tables, "--dry_run").stdout
    summary = run("graph_partition", *tables).stdout
    log = trainer(tmp_path / "H", tmp_path / "M", "--max_steps=1").stderr
    assert set(widths(tmp_path / "M")) == {"genres", "moods", "town"}
    for text in (summary, log):
        assert re.findall(r"--(?:column|categorical) (\S+)", text) == [
            *("genres:categories", "history:dense", "moods:categories", "tags:categories", "title"),
        ]
        assert "--edge_features" in text
        assert 'use the columns of edges by default: "stars"' in text
