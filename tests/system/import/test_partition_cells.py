"""What the text of a cell means: numbers, dates, labels, and what is said when that is in doubt."""

import numpy as np
import pytest

from importing import table

DAY = 86400


def nodes(name, cells, **dialect):
    return table([["id", name], *enumerate(cells)], **dialect)


def semicolons(load, name, cells, *args):
    values = load(*args, nodes=nodes(name, cells, delimiter=";"), edges="0,0\n").values(name)
    return [values[str(i)] for i in range(len(cells))]


def refusal(load, name, cells, *args, **dialect):
    return load.error(*args, nodes=nodes(name, cells, **dialect), edges="0,0\n")


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1, 5", "0.5,0.25", "1;5", "{1,5}", "(1, 5)"], "", [(1, 5), (0.5, 0.25), (1, 5), (1, 5), (1, 5)]),
        (["1,2,3", "[1,2,3]", "NA"], "", [(1, 2, 3), (1, 2, 3), None]),
        (["TRUE", "false", "\u22122", "1\u202f234,5"], "", [(1,), (0,), (-2,), (1234.5,)]),
        (["1,5", "2,0"], "--decimal point", [(1, 5), (2, 0)]),
        (["1,234.5", "999", "1,234,567"], "--decimal point", [(1234.5,), (999,), (1234567,)]),
        (["1,000", "2,500"], "--decimal point", [(1000,), (2500,)]),
        (["1,5", "1.234", "-1.234,5"], "--decimal comma", [(1.5,), (1234,), (-1234.5,)]),
        (["0,5 1,5", "[1; 2,5]"], "--decimal comma", [(0.5, 1.5), (1, 2.5)]),
        (["1,5", "12.0;7", "{}", "100,200"], "--column f:ids", [(1, 5), (12, 7), (), (100, 200)]),
        (["1,5", "2"], "--column f:floats", [(1, 5), (2,)]),
        (["1,5", "2"], "--column f:floats --decimal comma", [(1.5,), (2,)]),
        (["1.000", "7,0", "True"], "--column f:int64 --decimal comma", [1000, 7, 1]),
        (["1,5", "TRUE"], "--column f:category --decimal comma", ["1,5", "TRUE"]),
        (["1,5", "a", "b"], "--decimal comma", [b"1,5", b"a", b"b"]),
        (["[np.float64(0.5), np.float32(1.5)]", "(np.int64(2),np.True_)"], "", [(0.5, 1.5), (2, 1)]),
        (["1\x022", "3\x024"], "", [(1, 2), (3, 4)]),
        (["007"], "--column f:dense", [(7,)]),
        (["1970-01-02", "", "NaT", "1970/01/01 02:00:01+02:00"], "", [DAY, None, None, 1]),
        (["1970-01-01T00:00:01.5Z"], "--time_unit ms", [1500]),
        (["31/01/2024"], "--column f:bytes", [b"31/01/2024"]),
    ],
)
def test_spellings_of_values(load, cells, options, values):
    assert load.column("f", cells, *options.split()) == values
    assert not load.log


def test_semicolon_tables_have_either_decimal(load):
    assert semicolons(load, "f", ["0,5", "1.234,5", "2.5"]) == [(0.5,), (1234.5,), (2.5,)]
    assert semicolons(load, "f", ["1.125", "2"]) == [(1.125,), (2,)]
    assert semicolons(load, "f", ["0,5 1,5", "[1,2]"]) == [(0.5, 1.5), (1, 2)]
    assert semicolons(load, "f", ["1,2", "1,2,3"], "--column", "f:ids") == [(1, 2), (1, 2, 3)]
    assert semicolons(load, "label", ["1,2", "1,2,3"]) == [("1", "2"), ("1", "2", "3")]
    assert semicolons(load, "f", ["1,125", "2"], "--decimal", "comma") == [(1.125,), (2,)]


@pytest.mark.parametrize(
    ("name", "cells", "options", "delimiter", "words"),
    [
        ("f", ["1", "1,5"], "", ",", 'line 3, column f: "1,5" can be read in several ways: --decimal'),
        ("f", ["1,234.5"], "", ",", "--decimal"),
        ("f", ["1,234,567"], "--column f:dense", ",", "--decimal"),
        ("f", ["[0,5 1,5]"], "", ",", "--decimal"),
        ("f", ["1.25"], "--decimal comma", ",", "--decimal point"),
        ("f", ["0,5", "1.234"], "", ";", '"1.234" can be read in several ways'),
        ("f", ["1,2", "1,2,3"], "--column f:floats", ";", "with --decimal point they always separate"),
        ("f", ["1,125", "2"], "", ";", '"1,125" may be a fraction or thousands'),
        ("f", ["100,200"], "--decimal point", ",", "may be one number or a vector"),
        ("weight", ["1", "1,5"], "", ",", "--decimal"),
        ("time", ["01/02/2024"], "", ",", "write 2024-01-31"),
        ("time", ["Jan 31, 2024"], "", ",", "--column NAME:bytes"),
        ("label", ["1", "0.5"], "", ",", "may be a quantity or a class"),
        ("label", ["1", "0,5"], "", ",", "may be a quantity or a class"),
        ("label", ["1", "0,5"], "", ";", "may be a quantity or a class"),
    ],
)
def test_what_an_option_must_decide_is_never_skipped(load, name, cells, options, delimiter, words):
    assert words in refusal(load, name, cells, "--skip_bad_rows", *options.split(), delimiter=delimiter)


@pytest.mark.parametrize(
    ("name", "cells", "options", "words", "kept"),
    [
        ("f", ["#DIV/0!", "1"], "", '"#DIV/0!" is a spreadsheet\'s error', (1,)),
        ("f", ["#VALUE!", ""], "", "is a spreadsheet's error", None),
        (
            "f",
            ["1 2 3", "1 2", "3 4"],
            "",
            "it has 3 numbers, and the one at nodes.csv, line 3 has 2",
            (1, 2),
        ),
        ("f", ["[]", "1 2"], "", "it has 0 numbers", (1, 2)),
        ("f", ["1 two 3", "4"], "--column f:dense", '"two" is not a number', (4,)),
        ("f", ["2023-02-29", "1970-01-02"], "", '"2023-02-29" is not in the calendar', DAY),
        ("time", ["9999-12-31", "1970-01-02"], "--time_unit ns", "a longer --time_unit", DAY * 10**9),
        ("label", ["#REF!", "a"], "", "is a spreadsheet's error", "a"),
        ("label", ["1 1 0", "0 0 1"], "--label_kind class", "--label_kind multihot", "2"),
    ],
)
def test_a_bad_cell_is_refused_or_its_row_skipped(load, name, cells, options, words, kept):
    assert words in refusal(load, name, cells, *options.split())
    graph = load("--skip_bad_rows", *options.split(), nodes=nodes(name, cells), edges="1,1\n")
    assert "0" not in graph.nodes
    assert graph.values(name)["1"] == kept


def test_of_two_widths_as_common_the_earlier_wins_whatever_the_threads(load):
    cells = ["1 2 3"] + ["1 2"] * 60_000 + ["1 2 3"] * 59_999
    for threads in 1, 4:
        assert "line 3, column 2 (f): a ragged vector" in refusal(load, "f", cells, "--threads", threads)


def test_numbers_are_dense_unless_ragged(load):
    for cells, kind in (["1 2", "3 4"], "dense"), (["1 2", "3"], "floats"), (["[]", "[]"], "floats"):
        graph = load(nodes=nodes("f:numbers", cells), edges="0,0\n")
        assert graph.column("f")["kind"] == kind


@pytest.mark.parametrize(
    ("name", "cells", "words", "option"),
    [
        ("f", ["1", "00501"], 'line 3, column f: "00501" has leading zeros', "--column f:category"),
        ("f", ["1", "2", "n.a."], '"n.a." is text, and 2 other cells are numbers', "--column f:bytes"),
        ("f", ["2024-01-31", "2024-02-01", "soon"], "other cells are dates", "--column f:bytes"),
        ("f", ["2024-01-31", "2024-02-01", "7"], "both dates and numbers", "--column f:int64"),
        ("f", ["31/01/2024", "2024-02-01"], 'dates such as "31/01/2024"', "--column f:bytes"),
        ("f", ["$1,200", "12.5 %", "3,50 €", "(4)"], 'amounts such as "$1,200"', "--column f:bytes"),
        ("f", ["[0.1 ... 0.3]"], "line 2, column f: vectors such as", "--column f:bytes"),
        ("f", ["(9,[2],[1.0])"], "line 2, column f: vectors such as", "--column f:bytes"),
        ("time", ["2024", "2024-01-31"], "both dates and numbers", "--column time:skip"),
        ("f", ["1" * 21], "float32 would round a whole number", "--column f:bytes"),
        ("f", ["1 2", "3 4", "5 16777217"], "float32 would round", "--column f:ids"),
        ("f", ["0012345678901234"], "has leading zeros", "--column f:bytes"),
        (
            "f",
            ["16777217.0", "16777219", "0.5"],
            "if it is the time, add --column f:time",
            "--column f:dense",
        ),
        ("type", ["User", "user"], '"User" and "user" may be meant as one type', "--column type:type"),
        ("type", ["user", "#N/A"], '"#N/A" is a spreadsheet\'s error', "--column type:type"),
        ("train_mask", ["True"], "would tell a model the split", "--column train_mask:skip"),
        ("label", ["a", "New York"], '"New York" may be one class, or several', "--label_kind class"),
        ("label", ["a", "Home, Garden"], "between commas", "--label_kind set"),
        ("label", ["a", "NA"], '"NA" may be a class, or stand for no label', "--missing_label NA"),
        ("label", ["Cat", "cat"], '"Cat" and "cat" may be meant as one', "--label_kind class"),
        ("label", ["caf\u00e9", "cafe\u0301"], "may be meant as one", "--label_kind class"),
        ("label", ["etc", "etc."], "may be meant as one", "--label_kind class"),
        ("label", range(1000, 1400), "--label_kind value or --label_kind class", "--label_kind value"),
        ("label", [*range(18, 70)] * 9, "52 different numbers", "--label_kind class"),
        ("label", [990, 1200, 50, 75, 3000], "may be quantities or classes", "--label_kind value"),
    ],
)
def test_a_likely_misreading_is_refused_until_an_option_decides(load, name, cells, words, option):
    assert words in refusal(load, name, cells)
    assert len(load(*option.split(), nodes=nodes(name, cells), edges="0,0\n").nodes) == len(cells)


@pytest.mark.parametrize("error", ["#N/A", "#NAME?"])
def test_a_spreadsheets_error_is_a_category_only_by_the_heading(load, error):
    assert "head the column f:category" in refusal(load, "f", ["a", error], "--column", "f:category")
    assert load(nodes=nodes("f:category", ["a", error]), edges="0,0\n").values("f")["1"] == error
    assert load.column("f", ["a", "b", error])[2] == error.encode()


def test_a_month_is_a_time_but_no_date_by_itself(load):
    assert load.column("time", ["1970-02"]) == [31 * DAY]
    assert load.column("f", ["1970-02"]) == [b"1970-02"]


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["a;b", "b|a", "['a', 'b']", "{a,b}", "['b' 'a']"], "", [("a", "b")] * 5),
        (["Film Noir|Drama", "Film Noir", "[]"], "", [("Drama", "Film Noir"), ("Film Noir",), ()]),
        (['["New York, NY", "x"]', "x ; y z"], "", [("New York, NY", "x"), ("x", "y z")]),
        ([r'["caf\u00e9", "\ud83d\ude00"]', r"'90s|'a\'b'"], "", [("café", "😀"), ("'90s", "a'b")]),
        (["(no genre)", "a|b"], "", [("(no genre)",), ("a", "b")]),
        (["['New York']", "['x']", "[]"], "", ["New York", "x", None]),
        (["2;3", "3 4"], "", [("2", "3"), ("3", "4")]),
        (["a,b", "2,3"], "--label_kind set", [("a", "b"), ("2", "3")]),
        (["0,1,1", "[True, False, True]", "1;0;0"], "", [(0, 1, 1), (1, 0, 1), (1, 0, 0)]),
        (["[np.str_('a'), np.str_('b')]", "[np.str_('a')]"], "", [("a", "b"), ("a",)]),
        (["0", "1", "2", "-100"], "", ["0", "1", "2", None]),
        (["a", "unknown"], "--missing_label unknown", ["a", None]),
        (["a", "NA"], "--missing_label=", ["a", "NA"]),
        ([*range(50)] * 2, "", [*map(str, range(50))] * 2),
        (["True", "false"], "", ["1", "0"]),
        (["True", "False"], "--label_kind class", ["True", "False"]),
        (["true", "false", "mixed"], "", ["true", "false", "mixed"]),
        (["0 0 1", "[1.0, 0.0, 0.0]", "0 0 0", "1"], "--label_kind class", ["2", "0", None, "1"]),
        (["0,5"], "--label_kind value --decimal comma", [(0.5,)]),
    ],
)
def test_spellings_of_labels(load, cells, options, values):
    assert load.column("label", cells, *options.split()) == values
    assert not load.log


def test_a_one_hot_label_has_a_class_for_every_position(load):
    load.column("label", ["0 0 1 0"], "--label_kind", "class")
    assert load.graph.column("label")["classes"] == ["0", "1", "2", "3"]


def test_weights_and_times_of_edges(load):
    graph = load("--time_unit", "ms", edges="src;dst;weight;time\na;b;1.234,5;1970-01-02\nb;c;true;7\n")
    assert {(e.weight, e.time) for e in graph.edges} == {(1234.5, DAY * 1000), (1, 7)}


@pytest.mark.parametrize(("cell", "kept"), [("-1", (-1,)), ("", None), ("NA", None)])
def test_a_bad_weight_names_the_way_out(load, cell, kept):
    assert "--column weight:dense" in refusal(load, "weight", ["2", cell])
    assert load.column("weight", ["2", cell], "--column", "weight:dense") == [(2,), kept]


@pytest.mark.parametrize("cell", ["0 nan 1", "0 NA 1", "[0, None, 1]", "[0.0, np.float64(nan), 1.0]"])
def test_one_of_several_labels_may_be_unknown(load, cell):
    found = load.column("label", ["1 0 1", cell, "nan nan nan"])
    assert load.graph.column("label")["label"] == "multihot"
    np.testing.assert_equal(found, [(1, 0, 1), (0, np.nan, 1), None])


def test_an_empty_cell_among_columns_of_labels_is_unknown(load):
    graph = load("--vector", "label=is_*", nodes="id,is_a,is_b\n1,,1\n2,,\n", edges="1,2\n")
    np.testing.assert_equal(graph.values("label"), {"1": (np.nan, 1), "2": None})


def test_seconds_with_a_fraction_are_counted_in_the_unit(load):
    tables = {"nodes": "id,time\n0,0.25\n1,3\n", "edges": "src,dst,time\n0,1,6.386\n1,0,10.5\n1,1,7\n"}
    assert "--time_unit ms" in load.error(**tables)
    graph = load("--time_unit", "ms", **tables)
    assert sorted(edge.time for edge in graph.edges) == [6386, 7000, 10500]
    assert graph.values("time") == {"0": 250, "1": 3000}


def test_under_a_heading_that_gives_the_kind_every_label_is_a_class(load):
    graph = load(nodes=nodes("label:class", ["-1", "2", "NA"]), edges="0,0\n")
    assert graph.column("label")["classes"] == ["-1", "2", "NA"]
