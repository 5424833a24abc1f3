"""dump writes tables that graph_partition reads back to an equal graph."""

import csv
import json
from pathlib import Path

import pytest

from harness import fingerprint, partition, program_path, query, run
from real_graphs import cora_graph


def read_back(source, folder, *options, edge_options=()):
    source = source if isinstance(source, list) else ["--data_dir", source]
    for entity, extra in {"nodes": (), "edges": edge_options}.items():
        command = ["-c", 'exec "$@" > "$0"', folder / f"dumped_{entity}.csv", program_path("graph_query")]
        run(Path("/bin/sh"), *command, *source, "dump", entity, *extra)
    tables = ["--nodes", folder / "dumped_nodes.csv", "--edges", folder / "dumped_edges.csv"]
    return partition(folder / "again", *tables, "--ids=text", *options)


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return path


def test_a_served_random_graph_comes_back_as_the_same_build(model, tmp_path):
    servers = ["--servers", ",".join(server.address for server in model.servers[2])]
    again = read_back(servers, tmp_path, "--num_partitions", 7, *model.options)
    assert fingerprint(again) == fingerprint(model.folder)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("class", ["two words", "0.5", ""]),
        ("multihot", ["0 1", "", "1 1"]),
        ("set", ["0 1", "[]", "1 0"]),
        ("value", ["1", "2", ""]),
    ],
)
@pytest.mark.parametrize("direction", [[], ["--undirected"], ["--reverse"]], ids=str)
def test_awkward_cells_names_and_labels_survive(tmp_path, kind, labels, direction):
    names = [" padded ", "#1", 'a\r\n"b";c']
    header = ["id", "label", "time", "digits", "type", "a:ids", "labels", "tiny"]
    cells = [
        [-5, "12", "NA", "[]", "1", "1e-40 -0"],
        ["", "", "x y", "1", "2", "3.4028235e38 0.1"],
        [7, "NA", "", "", "", ""],
    ]
    nodes = write(
        tmp_path / "n.csv",
        [header, *([n, label, *row] for n, label, row in zip(names, labels, cells, strict=True))],
    )
    edges = write(
        tmp_path / "e.csv",
        [["src", "dst", "time", "label"], [*names[:2], "", labels[0]], [names[2], names[2], 3, labels[2]]],
    )
    kinds = [
        f"--column={column}" for column in ("digits:bytes", "type:category", "a:ids:ids", "labels:dense")
    ]
    graph = partition(
        tmp_path / "g", "--nodes", nodes, "--edges", edges, "--label_kind", kind, *kinds, *direction
    )
    again = read_back(graph, tmp_path, *direction, edge_options=["--without_reverses"])
    assert fingerprint(again) == fingerprint(graph)


@pytest.mark.parametrize("heading", ["tags:categories", "label:set"])
def test_lists_of_any_names_survive(tmp_path, heading):
    names = [
        "New York",
        " a|b, c; ",
        'say "x"',
        "it's",
        "back\\slash\\",
        "\\u0041",
        "two\r\nlines",
        "[é]",
        "NA",
    ]
    lists = [sorted(names), ["7"], ["New York"], []]
    cells = [json.dumps(row).replace("\\r\\n", "\\u000d\\u000a") for row in lists]
    rows = [["id", "type", heading], *([i, "ab"[i % 2], cell] for i, cell in enumerate([*cells, ""]))]
    edges = write(tmp_path / "e.csv", [["src", "dst", heading], [0, 1, cells[0]]])
    graph = partition(tmp_path / "g", "--nodes", write(tmp_path / "n.csv", rows), "--edges", edges)
    found = query(graph, "features", "--name", heading.split(":")[0], *range(5))
    assert [row["value"] for row in found] == [*lists, None]
    assert fingerprint(read_back(graph, tmp_path)) == fingerprint(graph)


def test_ids_of_separate_types_and_added_reverses_need_no_options(tmp_path):
    users = write(tmp_path / "user.csv", [["id", "x"], [1, "1 2"], [2, "3 4"]])
    items = write(tmp_path / "item.csv", [["id", "x"], [1, "5 6 7"]])
    buys = write(tmp_path / "buys.csv", [["src", "dst"], [1, 1], [2, 1]])
    graph = partition(
        tmp_path / "g",
        f"--nodes=user={users}",
        f"--nodes=item={items}",
        f"--edges=user:buys:item={buys}",
        "--reverse",
    )
    again = read_back(graph, tmp_path)
    for question in (["describe"], ["neighbors", "--order=id", "--with_types"], ["features", "--name=x"]):
        everyone = [*question, "user:1", "user:2", "item:1"]
        assert query(again, *everyone) == query(graph, *everyone)


def test_two_headers_must_agree_on_a_kind(tmp_path):
    tables = [
        f"--edges={write(tmp_path / kind, [['src', 'dst', f'f:{kind}'], [1, 2, 3]])}"
        for kind in ("ids", "int64")
    ]
    assert "another kind" in run("graph_partition", *tables, "--output", tmp_path / "g", status=1).stderr


def test_cora(tmp_path):
    graph = cora_graph(tmp_path)
    assert fingerprint(read_back(graph, tmp_path, "--undirected")) == fingerprint(graph)
