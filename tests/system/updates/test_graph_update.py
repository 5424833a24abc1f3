"""graph_update and pontis_update_tables(): a row means what it would have meant in the import."""

import csv
import datetime
import gzip
import io
import json
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import harness
from harness import BUILD, ROOT, run


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**tables):
    for name, text in tables.items():
        Path(name).write_text(text)


def build(*options, output="G", **tables):
    write(**tables)
    inputs = [word for name in ("nodes", "edges") if name in tables for word in (f"--{name}", name)]
    return harness.partition(output, *inputs, *options, "--num_partitions", 2, "--threads", 1)


def update(*options, graph=("--data_dir", "G"), **how):
    """The version, which is all that it may print."""
    printed = run("graph_update", *graph, *options, **how).stdout
    return int(re.fullmatch(r'\{"version": (\d+)\}\n', printed)[1])


def refusal(*options, status=1, **how):
    result = run("graph_update", "--data_dir", "G", *options, status=status, **how)
    assert not result.stdout
    return result.stderr


def records(*options, **how):
    lines = run("graph_update", "--data_dir", "G", "--dry_run", *options, **how).stdout.splitlines()
    return [json.loads(line) for line in lines]


def dump(what, graph="G"):
    return run("graph_query", "--data_dir", graph, "dump", what).stdout


def rows(what, graph="G"):
    """A set of labels is in the order of its classes' numbers, which depends on when they came."""
    found = list(csv.DictReader(io.StringIO(dump(what, graph))))
    for row in found:
        if cell := row.get("label:set"):
            row["label:set"] = sorted(json.loads(cell) if cell[0] == "[" else cell.split())
    return sorted(found, key=str)


def assert_same(one, other):
    assert rows("nodes", one) == rows("nodes", other)
    assert rows("edges", one) == rows("edges", other)


def as_format_1(graph="G"):
    path = Path(graph, "manifest.json")
    manifest = json.loads(
        path.read_text(), parse_float=lambda text: f"<{text}>"
    )  # the fingerprint has their digits
    del manifest["import"]
    text = re.sub(r'"<(.*?)>"', r"\1", json.dumps(manifest))
    path.write_text(text)


# The entity, the options that only the import gets, the header, its rows, and those of the update.
LATER_ROWS = {
    "ids as typed": ("nodes", [], "id,x", ["1,1", "b,2"], ["007,3", '"a ""b"" \\ é",4']),
    "ids as integers": ("nodes", ["--ids", "integers"], "id,x", ["1.0,1"], ["2.0,3"]),
    "a category of digits": ("nodes", ["--column", "c:category"], "id,c", ["1,a"], ["2,7", "3,007", "4,NA"]),
    "text of digits": ("nodes", [], "id,note", ["1,hello"], ["2,12", "3,2024-01-01"]),
    "whole numbers": ("nodes", [], "id,n", ["1,9007199254740993"], ["2,-5"]),
    "dates": (
        "nodes",
        ["--time_unit", "ms"],
        "id,born,time",
        ["1,2001-02-03,2020-01-01"],
        ["2,1950-01-01,2021-01-01"],
    ),
    "lists": (
        "nodes",
        ["--column", "f:floats", "--column", "i:ids"],
        "id,f,i",
        ["1,1 2,3"],
        ["2,[],18446744073709551615 1", "3,1e-30,"],
    ),
    "halves": ("nodes", ["--float_type", "float16"], "id,x", ["1,1 2"], ["2,0.1 0.333"]),
    "phrases": ("nodes", ["--column", "g:categories"], "id,g", ["1,a|b"], ["2,Film Noir", '3,"Hi, Mom"']),
    "a first bar": ("nodes", ["--column", "g:categories"], "id,g", ["1,a"], ["2,Film Noir|a"]),
    "a set of one": ("nodes", [], "id,label", ["1,a|b c"], ["2,d e"]),
    "numbered classes": ("nodes", [], "id,label", ["1,0", "2,1", "3,2"], ["4,2.0", "5,-1", "6,NA", "7,3"]),
    "a missing label": ("nodes", ["--missing_label", "?"], "id,label", ["1,a"], ["2,?", "3,b"]),
    "negative classes": ("nodes", ["--missing_label", ""], "id,label", ["1,0", "2,1", "3,2"], ["4,-1"]),
    "one-hot": ("nodes", ["--label_kind", "class"], "id,label", ["1,0 1 0"], ["2,0 0 1", "3,0 0 0"]),
    "multi-hot": ("nodes", [], "id,label", ["1,0 1 1"], ["2,1 nan 0"]),
    "values": (
        "nodes",
        ["--label_kind", "value", "--missing_label", "-9"],
        "id,label",
        ["1,0.5"],
        ["2,3", "3,-9"],
    ),
    "widths by type": (
        "nodes",
        [],
        "id,type,x,weight,split",
        ["1,a,1,2,test", "2,b,1 2,1,"],
        ["3,b,3 4,0.5,val", "4,a,5,1,"],
    ),
    "an empty column": ("nodes", [], "id,x,unused", ["1,1,"], ["2,2,"]),
    "early dates": ("edges", [], "src,dst,time", ["1,2,1971-01-01"], ["2,3,2020-01-01"]),
    "seconds": ("edges", ["--time_unit", "ms"], "src,dst,time", ["1,2,6.5"], ["2,3,7"]),
    "reserved names": (
        "edges",
        ["--column", "weight:dense", "--column", "type:category", "--column", "date:int64"],
        "src,dst,weight,type,date",
        ["1,2,-1,a,2020-01-01"],
        ["2,3,-2,b,2021-01-01"],
    ),
    "merged": ("edges", ["--merge_edges"], "src,dst", ["1,2"], ["1,2", "1,2", "2,3"]),
    "undirected": ("edges", ["--undirected"], "src,dst,weight", ["1,2,1"], ["2,1,1", "2,3,2", "3,2,2"]),
    "reversed": (
        "edges",
        ["--reverse"],
        "src,dst,type,split",
        ["1,2,a,test", "1,2,b,"],
        ["2,3,a,valid", "3,3,b,"],
    ),
}


@pytest.mark.parametrize("case", LATER_ROWS)
def test_later_rows_give_the_graph_of_one_import_and_so_does_its_dump(case):
    entity, options, header, first, later = LATER_ROWS[case]
    others = {"edges": "src,dst\n1,1\n"} if entity == "nodes" else {}
    build(*options, output="whole", **others, **{entity: "\n".join([header, *first, *later, ""])})
    build(*options, **others, **{entity: "\n".join([header, *first, ""])})
    assert update(f"--{entity}", "-", input="\n".join([header, *later, ""])) == 1
    assert_same("G", "whole")
    write(all_nodes=dump("nodes"), all_edges=dump("edges"))
    assert (
        update(
            "--remove_nodes",
            "all_nodes",
            "--remove_edges",
            "all_edges",
            "--nodes",
            "all_nodes",
            "--edges",
            "all_edges",
        )
        == 2
    )
    assert_same("G", "whole")


@pytest.fixture
def ratings():
    """Movies have a table, and users are just the ends of edges."""
    write(
        movies="movieId,year,genres\n1,1995,a|b\n2,1996,b\n",
        ratings="userId,movieId,weight,day\n1,2,4,2024-01-31\n",
    )
    columns = [
        "--column",
        "movieId:id",
        "--column",
        "userId:src",
        "--column",
        "movieId:dst",
        "--column",
        "day:time",
    ]
    build(
        "--nodes",
        "movie=movies",
        "--edges",
        "user:rates:movie=ratings",
        *columns,
        "--column",
        "genres:categories",
        "--reverse",
    )


def test_every_format_gives_the_same_record(ratings):
    edge = {"src": "user:7", "dst": "movie:1", "weight": 2.5, "time": 1706745600}
    write(
        plain="src,dst,weight,time\n7,1,2.5,2024-02-01\n",
        local="Ratings\nwho;what;weight;day\n7;1;2,5;01.02.2024\n",
        bare="7\t1\t2.5\t1706745600\n",
        named="src,dst,weight,time\nuser:7,movie:1,2.5,2024-02-01\n",
        lines='{"src": 7, "dst": "1", "weight": 2.5, "time": "2024-02-01"}\n',
        described=json.dumps(
            {"tables": [{"edges": "bare", "type": "user:rates:movie", "names": "src,dst,weight,time"}]}
        ),
    )
    Path("packed").write_bytes(gzip.compress(Path("plain").read_bytes()))
    pq.write_table(
        pa.table({"src": [7], "dst": [1], "weight": [2.5], "time": [datetime.date(2024, 2, 1)]}), "typed"
    )
    local = [
        "--column",
        "who:src",
        "--column",
        "what:dst",
        "--column",
        "day:time",
        "--date_format",
        "%d.%m.%Y",
    ]
    for options in (
        *(["--edges", f"user:rates:movie={name}"] for name in ("plain", "packed", "lines", "typed")),
        ["--edges", "user:rates:movie=local", "--skip_rows", 1, *local],
        ["--edges", "named"],
        ["--tables", "described"],
    ):
        assert records(*options) == [{"pontis": 1, "add_missing_nodes": ["user"], "edges": [edge]}]


def test_only_types_without_a_table_gain_the_ends_of_edges(ratings):
    write(new="src,dst\n7,1\n8,9\n")
    assert 'new, line 3: the graph has no node "movie:9"' in refusal("--edges", "user:rates:movie=new")
    assert update("--edges", "user:rates:movie=new", "--add_missing_nodes") == 1
    assert [row["id"] for row in rows("nodes")] == [
        "movie:1",
        "movie:2",
        "movie:9",
        "user:1",
        "user:7",
        "user:8",
    ]
    assert "no node" in refusal(
        "--edges", "-", "--add_missing_nodes=false", input="src,dst\nuser:5,movie:1\n"
    )


def test_the_dump_of_a_single_named_type_keeps_its_ids():
    write(people="id,x\n1,5\n")
    build("--nodes", "user=people", edges="src,dst\n1,1\n")
    before = rows("nodes")
    update("--nodes", "-", input=dump("nodes"))
    update("--nodes", "-", input="id,x\n1,5\n")
    assert rows("nodes") == before


def test_reverse_edges_that_mirror_nothing_are_refused(ratings):
    said = refusal("--edges", "-", input="src,dst,type\nuser:1,movie:1,rates\nmovie:2,user:1,rev_rates\n")
    assert "standard input, line 3" in said and "--without_reverses" in said


def test_removals_take_ids_and_a_type_and_ignore_the_rest():
    build(edges="src,dst,type\n1,2,a\n1,2,b\n2,3,a\n2,3,b\n3,4,a\n")
    write(typed="src,dst,weight,junk\n1,2,-1,x\n", any="2 3\n", gone="id,label,val_mask\n4,1.5,1\n")
    update("--remove_edges", "a=typed", "--remove_edges", "any", "--remove_nodes", "gone")
    assert rows("edges") == [{"src": "1", "dst": "2", "type": "b"}]
    assert [row["id"] for row in rows("nodes")] == ["1", "2", "3"]


@pytest.mark.parametrize(("by", "left"), [("time", "369"), ("split", "67"), ("time,split", "3679"), ("", "")])
def test_a_removal_is_narrowed_by_the_columns_that_it_is_told(by, left):
    build(edges="src,dst,time,split\n1,2,6,\n1,2,7,valid\n1,2,8,test\n1,2,9,test\n3,4,,\n3,4,3,\n")
    write(gone="src,dst,timestamp,split,weight\n1,2,8,test,-1\n1,2,7,test,1\n3,4,,,x\n")
    options = ["--remove_edges", "gone", *["--remove_by", by] * bool(by)]
    said = run("graph_update", "--data_dir", "G", *options).stderr
    kept = run("graph_query", "--data_dir", "G", "dump", "edges", "--edge_splits", "train,valid,test").stdout
    assert sorted(row["time"] for row in csv.DictReader(io.StringIO(kept))) == [*left]
    for name in ("time", "split"):
        assert (f"add --remove_by {name}" in said) == (name not in by)
    assert f"version 1 has 4 nodes (+0) and {len(left)} edges ({len(left) - 6})" in said


def test_remove_by_needs_its_columns():
    build(edges="src,dst,time\n1,2,5\n")
    assert "no column split" in refusal("--remove_edges", "edges", "--remove_by", "time,split")
    assert "write time, split" in refusal("--remove_edges", "edges", "--remove_by", "weight", status=2)
    assert "needs --remove_edges" in refusal("--edges", "edges", "--remove_by", "time", status=2)


def test_edges_keep_the_end_types_of_the_import(ratings):
    write(pair="src,dst\n1,1\n", named="src,dst\nmovie:1,user:1\n")
    for option in ("--edges", "--remove_edges"):
        for table in ("movie:rates:user=pair", "user:rates:user=pair", "named"):
            assert re.search("line 2: .* user:rates:movie, and with no", refusal(option, table))
    assert "user:rates:movie" in refusal("--remove_edges", "user:rev_rates:movie=pair")
    assert update("--remove_edges", "movie:rev_rates:user=pair") == 1
    run("graph_partition", "--compact", "G", "--output", "H")
    said = run("graph_update", "--data_dir", "H", "--edges", "movie:rates:user=pair", status=1).stderr
    assert "with no movie:rates:user" in said


def test_end_types_are_free_as_far_as_the_import_left_them():
    write(pair="src,dst\n1,1\n", named="src,dst\na:1,b:1\n")
    build("--edges", "a:x:b=pair", "--edges", "b:x:b=pair", "--edges", "y=named")
    assert update("--edges", "b:x:b=pair", "--edges", "a:x:b=pair", "--edges", "b:y:a=pair") == 1
    assert "a:x:b, and with no b:x:a" in refusal("--edges", "b:x:a=pair")
    build("--edges", "a:x:b=pair", "--undirected", output="U")
    assert update("--edges", "b:x:a=pair", graph=("--data_dir", "U")) == 1


def test_dates_need_the_unit_of_times_that_were_plain_numbers():
    build(edges="src,dst,time,born,seen\n1,2,1700000000000,2020-01-01,1700000000000\n")
    for column, cell in [("time", "2024-01-02"), ("time", "1704153600.5"), ("seen", "2024-01-02")]:
        assert "--time_unit" in refusal("--edges", "-", input=f"src,dst,{column}\n1,2,{cell}\n")
    write(
        dated="src,dst,time,born,seen\n1,2,2024-01-02,2024-01-02,2024-01-02\n",
        counted="src,dst,time,born,seen\n1,2,1704153600000,2024-01-02,1704153600000\n",
    )
    edge = {"src": 1, "dst": 2, "time": 1704153600000, "born": 1704153600, "seen": 1704153600000}
    assert records("--edges", "dated", "--time_unit", "ms")[0]["edges"] == [edge]
    assert records("--edges", "counted")[0]["edges"] == [edge]


@pytest.mark.parametrize(("time", "options"), [("1700000000", ["--time_unit", "s"]), ("1700000000.5", [])])
def test_an_import_that_showed_its_unit_takes_dates(time, options):
    build(*options, edges=f"src,dst,time\n1,2,{time}\n")
    assert (
        records("--edges", "-", input="src,dst,time\n1,2,2024-01-02\n")[0]["edges"][0]["time"] == 1704153600
    )


def test_an_empty_cell_leaves_the_value_unless_it_is_to_clear_it():
    build(nodes="id,split,weight,x,y,z\n1,test,2,3,4,5\n", edges="src,dst\n1,1\n")
    write(new="id,split,weight,x,y\n1,,,,NA\n")
    update("--nodes", "new")
    assert dump("nodes").splitlines()[1] == "1,node,test,2,3,4,5"
    update("--nodes", "new", "--clear_empty_cells")
    assert dump("nodes").splitlines()[1] == "1,node,1,,,5"


def test_tables_of_nodes_add_up_whichever_has_the_type():
    build(nodes="id,type,a,b,v\n1,user,1,1,1 2\n2,item,1,1,1 2\n", edges="src,dst\n1,2\n")
    write(one="id,a,v0,v1\n3,5,7,8\n1,9,0,0\n", other="id,type,b\n3,item,6\n")
    update("--nodes", "one", "--nodes", "other", "--vector", "v=v*")
    assert sorted(dump("nodes").splitlines()[1:]) == ["1,user,9,1,0 0", "2,item,1,1,1 2", "3,item,5,6,7 8"]


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("--nodes", "id,colour\n1,red\n", "bad: the graph's nodes have no column colour"),
        ("--nodes", "id,type\n1,user\n5,robot\n", 'bad, line 3, column 2 (type): .*"robot"'),
        (
            "--nodes",
            "id,x\n1,1 2\n1,1 2 3\n",
            "bad, line 3, column 2 (x): it has 3 numbers, and the graph's column has 2",
        ),
        ("--nodes", "id,x\n1,1 2\n\n2,3 4\n", 'bad, line 4: "x": the type "item" has no such column'),
        ("--nodes", "id,label\n1,cat dog\n", "bad, line 2, column 2 (label): .*several classes"),
        ("--nodes", "id,label\n1,Cat\n", '"Cat" and "cat" may be meant as one class'),
        ("--nodes", "id,label\n1,NA\n", "bad, line 2, .*--missing_label"),
        ("--nodes", "id,label:set\n1,cat\n", "have the kind class, not set"),
        ("--edges", "src,dst,time\n1,2,2024-01-01\n", "both dates and numbers"),
        ("--edges", "src,dst,weight\n1,2,1\n2,1,3\n", "bad, line 3: .*imported without weights"),
        ("--edges", "% sym unweighted\n1 2\n", "declared symmetric, and the graph is directed"),
        ("--remove_nodes", "id\n1\n9\n", 'bad, line 3: the graph has no node "9"'),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_applied(option, text, words):
    build(nodes="id,type,x,label\n1,user,1 2,cat\n2,item,,\n", edges="src,dst,time\n1,2,2019\n")
    write(bad=text, good="src,dst\n1,2\n")
    assert re.search(re.sub(r"[()]", r"\\\g<0>", words), refusal("--remove_edges", "good", option, "bad"))
    assert update("--edges", "good") == 1


def test_a_spreadsheets_day_is_not_taken_for_a_date():
    build(nodes="id,born\n1,2020-01-01\n", edges="src,dst,time\n1,1,2024-01-01\n")
    assert "line 2, column born: the graph has dates" in refusal("--nodes", "-", input="id,born\n1,43845\n")
    assert "time:int64" in refusal("--edges", "-", input="src,dst,time\n1,1,45322\n")
    assert records("--edges", "-", input="src,dst,time:int64\n1,1,45322\n")[0]["edges"][0]["time"] == 45322


def test_a_table_of_a_type_that_the_graph_lacks_is_refused(ratings):
    assert '"actor"' in refusal("--nodes", "actor=-", input="id\n1\n")
    assert '"likes"' in refusal("--edges", "user:likes:movie=-", input="src,dst\n1,1\n")
    assert "TYPE:ID" in refusal("--nodes", "-", input="id\n1\n")
    assert "imported with --time_unit s" in refusal("--nodes", "movies", "--time_unit", "ms", status=2)


def test_what_an_old_graph_does_not_say_is_asked_for():
    build(
        "--time_unit",
        "ms",
        nodes="id,label,born\n1,0,2020-01-01\n2,1,\n",
        edges="src,dst,time\n1,2,2024-01-01\n",
    )
    as_format_1()
    write(
        dated="src,dst,time\n2,1,2024-01-02\n",
        fraction="src,dst,time\n2,1,1704153600.5\n",
        born="id,born\n2,2020-01-01\n",
    )
    for tables in (["--edges", "dated"], ["--edges", "fraction"], ["--nodes", "born"]):
        assert "--time_unit" in refusal(*tables)
    assert records("--edges", "dated", "--time_unit", "ms")[0]["edges"][0]["time"] == 1704153600000
    assert records("--edges", "-", input="src,dst,time\n2,1,55\n")[0]["edges"][0]["time"] == 55
    write(labels="id,label\n1,1.0\n2,99\n")
    assert "--missing_label" in refusal("--nodes", "labels")
    assert records("--nodes", "labels", "--missing_label", 99)[0]["nodes"] == [
        {"id": 1, "label": "1"},
        {"id": 2},
    ]


def test_a_graph_of_the_first_release_takes_its_own_dump():
    shutil.copytree(ROOT / "tests/compat/1/graph", "G")
    write(nodes=dump("nodes"), edges=dump("edges"))
    update("--remove_nodes", "nodes", "--nodes", "nodes", "--edges", "edges")
    assert_same("G", ROOT / "tests/compat/1/graph")


def test_a_rerun_has_the_same_bytes_on_any_threads_and_applies_once():
    build(edges="src,dst\n0,1\n")
    write(many="src,dst\n" + "".join(f"{i % 1000},{i:020}\n" for i in range(100_000)))
    assert update("--edges", "many", "--batch_id", "b", "--threads", 1) == 1
    assert update("--edges", "edges") == 2
    assert update("--edges", "many", "--batch_id", "b", "--threads", 3, "--memory_limit", "1M") == 1
    assert "a different batch" in refusal("--edges", "edges", "--batch_id", "b")
    assert dump("edges").count("\n") == 1 + 100_002


def test_batches_come_in_the_order_of_their_effect_and_resume():
    build(nodes="id\n1\n2\n", edges="src,dst\n1,2\n")
    write(new="id\n2\n3\n", gone="id\n2\n", links="src,dst\n1,3\n3,2\n3,4\n")
    tables = ["--edges", "links", "--nodes", "new", "--remove_nodes", "gone", "--batch_rows", 2]
    assert [list(record)[1:] for record in records(*tables)] == [
        ["remove_nodes", "nodes"],
        ["nodes", "edges"],
        ["edges"],
    ]
    said = refusal(*tables)
    assert "links, line 4" in said and "2 earlier batches were applied, up to version 2" in said
    write(links="src,dst\n1,3\n3,2\n3,1\n")
    assert update(*tables, "--batch_id", re.search(r"--batch_id (\w+)", said)[1]) == 3
    assert [row["src"] + row["dst"] for row in rows("edges")] == ["13", "31", "32"]


@pytest.mark.plain
def test_a_batch_over_the_limit_names_the_option_that_splits_it():
    build(nodes="id,note\n1,a\n", edges="src,dst\n1,1\n")
    write(large="id,note\n" + f"1,a{chr(2) * 100_000}\n" * 460)  # JSON takes 6 bytes for each
    assert "--batch_rows N" in refusal("--nodes", "large")


def test_servers_take_it_through_the_log_that_the_import_named(start_server):
    build("--update_log", "elsewhere", edges="src,dst\n1,2\n")
    assert json.loads(Path("G/manifest.json").read_text())["update_log"] == str(Path("elsewhere").resolve())
    servers = [start_server("G", shard, 2) for shard in range(2)]
    graph = ["--servers", ",".join(server.address for server in servers)]
    assert update("--edges", "-", graph=graph, input="src,dst\n1,3\n") == 1
    assert harness.query(graph, "neighbors", 1)[0]["neighbors"] == ["2", "3"]
    assert any(Path("elsewhere").iterdir()) and not Path("G/updates").exists()


def test_an_unknown_outcome_names_the_id_to_run_it_with(start_server):
    build(edges="src,dst\n1,2\n")
    # The server runs out of memory on it, so the batch is written and its verdict never comes.
    server = start_server("G", 0, 1, "--update_memory=1K")
    timeouts = ["--call_timeout", 0.3, "--connect_timeout", 1]
    said = run("graph_update", "--servers", server.address, *timeouts, "--edges", "edges", status=1).stderr
    name = re.search(r"may have been applied: run it again with --batch_id (\w+)", said)[1]
    assert update("--edges", "edges", "--batch_id", name) == 1
    assert run("graph_query", "--data_dir", "G", "dump", "edges").stdout.count("1,2") == 2


PROGRAM = """
#include <pontis/tables.h>
#include <stdio.h>

int main(int argc, const char **argv) {
    pontis_conf *conf = NULL;
    pontis_graph *graph = NULL;
    uint64_t version = 0;
    pontis_error *err = pontis_conf_new(&conf);
    if (!err) err = pontis_conf_set(conf, "data_dir", "G");
    if (!err) err = pontis_graph_open(conf, &graph);
    if (!err) err = pontis_update_tables(graph, argv + 1, &version);
    printf("%d %s", (int)version, err ? pontis_error_message(err) : "");
    pontis_error_free(err);
    pontis_graph_close(graph);
    pontis_conf_free(conf);
}
"""


def test_a_c_program_gives_the_same_tables():
    build(edges="src,dst\na,b\n")
    write(**{"main.c": PROGRAM})
    pq.write_table(pa.table({"from": ["a"], "to": ["c"]}), "new.parquet")
    flags = [
        f"-I{ROOT}/client/include",
        f"-I{ROOT}/tools/update/include",
        f"-L{BUILD}/lib",
        f"-Wl,-rpath,{BUILD}/lib",
    ]
    flags += ["-fsanitize=address,undefined"] * harness.sanitized()
    run(Path(shutil.which("cc")), "main.c", *flags, "-lpontis_tables", "-lpontis")
    program = Path("a.out").resolve()
    assert run(program, "edges", "new.parquet", "batch_id", "b").stdout == "1 "
    assert "did you mean edges?" in run(program, "edgs", "new.parquet").stdout
    assert [row["dst"] for row in rows("edges")] == ["b", "c"]


@pytest.mark.plain
def test_the_last_tenth_of_bitcoin_otc():
    header, *lines = (
        gzip.decompress((harness.shared_data("bitcoin-otc") / "edges.csv.gz").read_bytes())
        .decode()
        .splitlines(True)
    )
    cut = len(lines) * 9 // 10
    build("--reverse", output="whole", edges="".join([header, *lines]))
    build("--reverse", edges="".join([header, *lines[:cut]]))
    update("--edges", "-", input="".join([header, *lines[cut:]]))
    for what in ("nodes", "edges"):
        assert sorted(dump(what).splitlines()) == sorted(dump(what, "whole").splitlines())
