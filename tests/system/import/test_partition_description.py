"""graph_partition --tables, --write_tables and --date_format."""

import json
import shutil

import pandas as pd
import pytest

import harness

FLAGS = "|".join("0" * 18 + "1")
CSV_MOVIES = 'movieId,title,genres\n1,"Été, Le (1995)",Children\'s|Film-Noir\n2,1984,(no genres listed)\n'
DAT_MOVIES = '1::Été, Le (1995)::Children\'s|Film-Noir\n2::"X": Y (1984)::(no genres listed)\n'
MOVIELENS = {
    "100k": {
        "u.user": "1|24|M|technician|85711\n2|53|F|other|T8H1N\n",
        "u.item": f"1|Été, Le (1995)|4-Feb-1971||http://x/y?a%20(1)|{FLAGS}\n2|unknown||||{FLAGS}\n".encode(
            "latin1"
        ),
        "u.data": "1\t2\t3\t881250949\n2\t1\t5\t881250950\n",
    },
    "1m": {
        "users.dat": "1::F::1::10::02460\n2::M::56::16::55117-1234\n",
        "movies.dat": DAT_MOVIES.encode("latin1"),
        "ratings.dat": "1::2::3::881250949\n2::1::5::881250950\n",
    },
    "10m": {"movies.dat": DAT_MOVIES, "ratings.dat": "1::2::3::881250949\n2::1::5::881250950\n"},
    "csv": {
        "movies.csv": CSV_MOVIES,
        "ratings.csv": "userId,movieId,rating,timestamp\r\n1,2,3.0,881250949\r\n2,1,5.0,881250950\r\n",
    },
}


def describe(load, *tables):
    return "--tables", load.file("tables.json", json.dumps({"tables": tables}))


@pytest.mark.parametrize("size", MOVIELENS)
def test_movielens_as_it_is_downloaded(load, size):
    (load.folder / "ml").mkdir()
    for name, contents in MOVIELENS[size].items():
        load.file(f"ml/{name}", contents)
    shutil.copy(harness.ROOT / f"conf/movielens/{size}.json", load.folder / "ml")
    graph = load("--tables", f"ml/{size}.json")
    assert sorted((e.src, e.dst, e.type, e.time, e.values) for e in graph.edges) == [
        ("user:1", "movie:2", "rates", 881250949, (("rating", (3,)),)),
        ("user:2", "movie:1", "rates", 881250950, (("rating", (5,)),)),
    ]
    title = "Été, Le (1995)".encode()
    expected = (
        {"genres": (0,) * 18 + (1,), "released": 399 * 86400}
        if size == "100k"
        else {"genres": ("Children's", "Film-Noir")}
    )
    assert graph.nodes["movie:1"].values == expected | {"title": title}
    load.run("--tables", f"ml/{size}.json", "--dry_run", "--write_tables", "ml/again.json")
    assert load("--tables", "ml/again.json").fingerprint == graph.fingerprint


def test_one_file_may_be_two_tables_and_the_command_line_has_the_last_word(load):
    load.file("pay.csv", "1;7;9;31.01.2024 18:30\n")
    common = {"edges": "pay.csv", "names": ["card", "shop", "device", "at"], "date_format": "%d.%m.%Y %H:%M"}
    options = describe(
        load,
        common
        | {
            "type": "card:pays:shop",
            "columns": {"card": "src", "shop": "dst", "at": "time", "device": "dense"},
        },
        common
        | {
            "type": "card:uses:device",
            "columns": {"card": "src", "device": "dst", "at": "time", "shop": "skip"},
        },
    )
    assert sorted((e.dst, e.time, e.values) for e in load(*options).edges) == [
        ("device:9", 1706725800, ()),
        ("shop:7", 1706725800, (("device", (9,)),)),
    ]
    load.file("n.csv", "id,zip\n1,7\n")
    options = describe(load, {"nodes": "n.csv", "columns": {"zip": "dense"}})
    assert load(*options, "--column", "zip:category", edges="1,1\n").values("zip") == {"1": "7"}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"path": "e"}, 'each table needs its path, as "nodes", "edges" or "triples"'),
        ({"edges": "e", "seperator": ","}, 'table e: "seperator": a table cannot have this key'),
        ({"edges": "e", "delimiter": "~"}, '"delimiter"'),
        ({"edges": "e", "columns": ["src"]}, "write an object"),
        ({"edges": "e", "columns": {"absent": "dense"}}, 'table e: --column: no table has a column "absent"'),
        ({"edges": "e", "type": "a:b"}, "SRC_TYPE:TYPE:DST_TYPE"),
    ],
)
def test_a_wrong_description_is_named(load, table, words):
    load.file("e", "src,dst\n1,2\n")
    assert words in load.error(*describe(load, table), status=2)


def test_a_written_description_gives_the_same_graph_from_any_folder(load):
    (load.folder / "elsewhere").mkdir()
    load.file("n.parquet", pd.DataFrame({"f0": [1, 2], "f1": [3, 4], "city": ["a", "b"]}).to_parquet())
    load.file("e.txt", "a title\n0;1;0,5\n")
    options = ["--nodes", "u=n.parquet", "--edges", "u:knows:u=e.txt", "--column", ":id", "--vector", "x=f*"]
    options += ["--columns", "src,dst,weight", "--skip_rows", "1", "--header", "no"]
    load.run(*options, "--dry_run", "--write_tables", "elsewhere/t.json")
    nodes, _ = json.loads((load.folder / "elsewhere/t.json").read_text())["tables"]
    assert (nodes["vectors"], nodes["columns"]) == ({"x": "f*"}, {"": "id", "city": "bytes"})
    assert load("--tables", "elsewhere/t.json").fingerprint == load(*options).fingerprint


def test_tables_that_are_refused_are_described_too(load):
    tables = {"nodes": CSV_MOVIES, "edges": MOVIELENS["csv"]["ratings.csv"]}
    load.error("--dry_run", "--write_tables", "t.json", **tables)
    nodes, edges = json.loads((load.folder / "t.json").read_text())["tables"]
    assert nodes == {
        "nodes": "nodes.csv",
        "delimiter": "comma",
        "columns": dict.fromkeys(["movieId", "title", "genres"], "auto"),
    }
    assert edges["columns"]["timestamp"] == "time"


def test_a_described_kind_does_not_say_that_a_column_is_not_the_time(load):
    load.file("e", "src,dst,paid\n1,2,5\n2,3,6\n")
    load.file("n", "id,time,label\n1,1,a\n2,2,b\n3,3,a\n")
    options = describe(load, {"edges": "e", "columns": {"paid": "dense"}}, {"nodes": "n"})
    assert "--column paid:time" in load.error(*options, "--split_nodes", "time:2,3")


@pytest.mark.parametrize(
    ("name", "form", "cells", "expected"),
    [
        ("f", "%d/%m/%Y", ["02/01/1970", "", "1970-01-03"], [86400, None, 172800]),
        ("f", "%Y%m%d", ["19700102"], [(19700102,)]),
        ("time", "%Y%m%d", ["19700102"], [86400]),
        ("time", "%b %d %Y %I:%M %p %z", ["Jan 1 1970 02:00 PM +0100"], [13 * 3600]),
    ],
)
def test_a_date_format(load, name, form, cells, expected):
    assert load.column(name, cells, "--date_format", form) == expected


@pytest.mark.parametrize(
    ("cell", "words"), [("19701341", "does not fit the date format"), ("19700230", "not in the calendar")]
)
def test_a_time_must_fit_the_date_format(load, cell, words):
    assert words in load.error("--date_format", "%Y%m%d", edges=f"src,dst,time\n1,2,{cell}\n")


def test_a_lone_described_file_may_be_symmetric(load):
    load.file("e.txt", "% sym unweighted\n1 2\n")
    load.file("t.json", '{"tables": [{"edges": "e.txt"}]}')
    assert load("--tables", "t.json").pairs() == [("1", "2"), ("2", "1")]


def test_a_key_is_not_given_twice(load):
    load.file("t.json", '{"tables": [{"edges": "a.csv", "edges": "b.csv"}]}')
    assert '"edges" is there twice' in load.error("--tables", "t.json", status=2)
