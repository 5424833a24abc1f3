"""Times under other headings than `time`, which training would not see."""

import datetime
import random
import re

import pytest

from importing import table

COUNT = 600
TIMES = {
    "created_at": lambda i: datetime.date(2020, 1, 1) + datetime.timedelta(i),
    "paid": lambda i: datetime.date(1960, 1, 1) + datetime.timedelta(i),
    "seen": lambda i: 1_700_000_000 + i,
    "published": lambda i: 2000 + i // 50,
    "time_idx": lambda i: i,
    "zeit": lambda i: 10 * i,
    "signup": lambda i: i + 1,
    "month": lambda i: f"{1990 + i // 120}-{1 + i // 10 % 12:02}",
}


def split_of(i):
    return "train" if i < 400 else "valid" if i < 500 else "test"


def nodes(split=split_of, **columns):
    rows = [[i, i % 2, split(i), *(cell(i) for cell in columns.values())] for i in range(COUNT)]
    return table([["id", "label", "split", *columns], *rows])


def edges(**columns):
    rows = [[i % 60, i, *(cell(i) for cell in columns.values())] for i in range(COUNT)]
    return table([["src", "dst", *columns], *rows])


def scattered(i):
    return random.Random(i).randrange(COUNT)


def both_ways(load, name, *options, **tables):
    """The graphs that the error's two options give."""
    error = load.error(*options, **tables)
    as_time, as_feature = (
        re.search(rf"--column {name}:{kind}\w+", error).group() for kind in ("(?=time)", "(?!time)")
    )
    return [load(*options, *option.split(), **tables) for option in (as_time, as_feature)]


@pytest.mark.parametrize("name", TIMES)
def test_nodes_split_by_another_heading(load, name):
    tables = {"nodes": nodes(**{name: TIMES[name]}), "edges": edges(time=lambda i: TIMES[name](scattered(i)))}
    timed, untimed = both_ways(load, name, **tables)
    assert timed.values("time")["0"] < timed.values("time")["599"]
    assert {column["name"] for column in untimed.schema["columns"]} == {"label", name}


@pytest.mark.parametrize("name", TIMES)
def test_edges_split_by_another_heading(load, name):
    timed, untimed = both_ways(load, name, edges=edges(split=split_of, **{name: TIMES[name]}))
    assert all(edge.time is not None for edge in timed.edges)
    assert all(edge.time is None for edge in untimed.edges)


@pytest.mark.parametrize(
    "columns",
    [
        {"split": split_of, "sent": lambda i: 1000 * (i % 60) + i},
        {"split": lambda i: split_of(i) if i % 50 else "train", "sent": TIMES["zeit"]},
        {"split": lambda i: "test" if i > 500 else "", "sent": TIMES["zeit"]},
        {"split": lambda i: split_of(i) if i % 2 else "", "sent": TIMES["zeit"], "type": lambda i: i % 2},
    ],
    ids=["by source", "with strays", "train left empty", "one type"],
)
def test_other_splits_of_edges_by_time(load, columns):
    assert "--column sent:time" in load.error(edges=edges(**columns))


@pytest.mark.parametrize("name", TIMES)
@pytest.mark.parametrize("options", [[], ["--split_nodes", "time:.6,.2,.2"]])
def test_nodes_split_by_time_need_the_time_of_edges(load, options, name):
    tables = {"nodes": nodes(time=TIMES[name]), "edges": edges(**{name: TIMES[name]})}
    timed, _ = both_ways(load, name, *options, **tables)
    assert min(edge.time for edge in timed.edges) == timed.values("time")["0"]


def test_one_refusal_names_all_columns_that_could_be_the_time(load):
    tables = {"nodes": nodes(time=scattered), "edges": edges(amount=scattered, hour=scattered)}
    options = "--split_nodes", "time:.6,.2,.2"
    denials = load.error(*options, **tables).partition("Only if none is the time, add")[2].split()
    assert denials == ["--column", "amount:dense", "--column", "hour:dense"]
    assert len(load(*options, *denials, **tables).nodes) == COUNT


def test_advice_on_dates_in_other_spellings_says_what_is_for_the_time(load):
    error = load.error(edges=edges(sent=lambda i: "01/02/2020 10:00"))
    assert re.search("If they are the time, .*sent:time.* Only if they are not the time, .*sent:bytes", error)


@pytest.mark.parametrize("share", [0.02, 0.98])
def test_a_random_split_does_not_follow_a_flag(load, share):
    columns = {"split": lambda i: split_of(scattered(i)), "is_holiday": lambda i: int(i < share * COUNT)}
    assert load(edges=edges(**columns)).column("is_holiday")["kind"] == "dense"


def test_edges_split_by_time_need_the_time_of_other_edges(load):
    timed = "buys=" + load.file("buys", edges(split=split_of, time=TIMES["seen"]))
    assert "--column sent:time" in load.error("--edges", timed, edges=edges(sent=scattered))


def test_one_heading_in_both_tables_and_a_split_that_is_joined(load):
    times = table([["id", "zeit"], *([i, 10 * i] for i in range(COUNT))])
    tables = {"nodes": nodes(), "edges": edges(zeit=scattered)}
    timed, _ = both_ways(load, "zeit", "--nodes", load.file("times", times), **tables)
    assert timed.values("time")["7"] == 70 and all(edge.time is not None for edge in timed.edges)


@pytest.mark.parametrize(
    ("of_nodes", "of_edges"),
    [
        ({"created_at": TIMES["created_at"]}, {}),
        ({"created_at": TIMES["created_at"]}, {"paid": lambda i: i % 2}),
        ({"created_at": lambda i: TIMES["created_at"](scattered(i))}, {"time": scattered}),
        (
            {"index": lambda i: i + 1, "x": lambda i: f"{i} 1", "user_id": lambda i: i * i},
            {"time": scattered},
        ),
        ({"rare": lambda i: int(i > 550), "age": scattered}, {"time": scattered}),
        ({"time": TIMES["seen"], "created_at": TIMES["created_at"]}, {"time": scattered}),
        ({"time": TIMES["seen"]}, {"paid": lambda i: i % 2, "fee": lambda i: 5, "by": lambda i: "ab"[i % 2]}),
        ({}, {"created_at": TIMES["created_at"]}),
        ({}, {"split": split_of, "id": lambda i: 10**7 + 7 * i, "amount": scattered}),
        ({}, {"split": lambda i: split_of(scattered(i)), "created_at": TIMES["created_at"]}),
        ({}, {"split": split_of, "time": TIMES["seen"], "created_at": TIMES["created_at"]}),
    ],
)
def test_ordinary_tables_are_not_refused(load, of_nodes, of_edges):
    graph = load(nodes=nodes(**of_nodes), edges=edges(**of_edges))
    assert {column["name"] for column in graph.schema["columns"]} >= {*of_nodes, *of_edges} - {
        "split",
        "time",
    }


def test_a_split_that_is_replaced_is_not_judged(load):
    tables = {"nodes": nodes(created_at=TIMES["created_at"]), "edges": edges(time=scattered)}
    assert len(load("--split_nodes", ".6,.2,.2", **tables).nodes) == COUNT
