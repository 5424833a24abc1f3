"""--task graph: training, scoring, exporting and serving."""

import json
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from devices import on_device
from exports import export, read_embeddings, read_predictions
from graph_sets import graph_set, molecules
from harness import trainer
from jobs import Job, assert_same_state

GRAPHS, NODES, EDGES = molecules()
QUICK = ["--task=graph", "--dim=16", "--fanouts=all,all", "--learning_rate=0.02", "--batch_size=16"]
QUICK += ["--embedding_dim=4", "--num_epochs=12", "--threads=1"]


def train(graph, model_dir, *options):
    given = {option.split("=")[0] for option in options}
    usual = [option for option in QUICK if option.split("=")[0] not in given]
    return json.loads(trainer(graph, model_dir, *usual, *options).stdout)


def embeddings(graph, model_dir, output):
    export(graph, model_dir, output)
    return dict(zip(*read_embeddings(output), strict=True))


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return graph_set(tmp_path_factory.mktemp("molecules"), GRAPHS, NODES, EDGES)


@pytest.fixture(scope="module")
def model(graph, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train(graph, folder, "--model=gcn")
    return folder


@pytest.mark.parametrize(
    ("encoder", "pooling"),
    [("gcn", "sum"), ("gin", "mean"), ("graphsage", "max"), ("gat", "attention"), ("rgcn", "mean")],
)
def test_it_learns_what_only_the_edges_show(graph, tmp_path, encoder, pooling):
    result = train(graph, tmp_path, f"--model={encoder}", f"--pooling={pooling}", "--dropout=0")
    assert result["test_accuracy"] > 0.9


@pytest.mark.parametrize("encoder", ["appnp", "fastgcn"])
def test_encoders_without_edge_features_learn_from_the_nodes(tmp_path, encoder):
    with_nitrogen = {node["graph"] for node in NODES if node["element"] == "N"}
    graphs = [row | {"label": row["graph"] in with_nitrogen} for row in GRAPHS]
    graph = graph_set(tmp_path, graphs, NODES, EDGES)
    options = [f"--model={encoder}", "--pooling=max", "--metric=auc", "--fanouts=200,200"]
    assert train(graph, tmp_path / "M", *options)["test_auc"] > 0.9


def test_a_graphs_own_columns_are_no_input(tmp_path):
    """Without the bonds, nothing else tells the label."""
    graphs = [row | {"answer": int(row["label"] == "active")} for row in GRAPHS]
    graph = graph_set(tmp_path, graphs, NODES, EDGES)
    done = trainer(graph, tmp_path / "M", *QUICK, "--edge_features=")
    assert 'the column "answer" is no input' in done.stderr
    assert json.loads(done.stdout)["test_accuracy"] < 0.8


@pytest.mark.parametrize("pooling", ["sum", "mean", "max", "attention"])
def test_pooling_takes_every_node_of_a_large_graph(tmp_path, pooling):
    """Lone nodes have the rows of graphs of one node. The last of 70,000 is unlike the others."""
    graph = graph_set(tmp_path, GRAPHS, NODES, EDGES)
    train(graph, tmp_path / "M", f"--pooling={pooling}", "--num_epochs=1")
    members = {"c": "C", "n": "N", "two": "CN", "large": "C" * 69_999 + "N"}
    nodes = [{"graph": g, "id": i, "element": e} for g, own in members.items() for i, e in enumerate(own)]
    nodes += [node for node in NODES if node["graph"] == "m0"]
    edges = [edge for edge in EDGES if edge["graph"] == "m0"]
    other = graph_set(tmp_path / "other", [{"graph": g} for g in [*members, "m0"]], nodes, edges)
    rows = embeddings(other, tmp_path / "M", tmp_path / "out")
    c, n, two, large = (rows[f"graph:{name}"] for name in members)
    if pooling == "attention":
        share = (two - c) @ (n - c) / ((n - c) @ (n - c))
        assert 0 < share < 1
        assert two == pytest.approx(c + share * (n - c), abs=1e-5)
        return
    assert two == pytest.approx(
        {"sum": c + n, "mean": (c + n) / 2, "max": np.maximum(c, n)}[pooling], abs=1e-5
    )
    expected = {"sum": 69_999 * c + n, "mean": c, "max": np.maximum(c, n)}[pooling]
    assert large == pytest.approx(expected, rel=2e-3, abs=1e-4)


def test_the_edges_to_a_graphs_node_change_nothing(graph, tmp_path):
    """--undirected stores them both ways, so that a layer could follow or count them."""
    model = tmp_path / "M"
    train(graph, model, "--model=gcn", "--edge_features=", "--num_epochs=1")
    both_ways = EDGES + [edge | {"src": edge["dst"], "dst": edge["src"]} for edge in EDGES]
    directed = graph_set(tmp_path, GRAPHS, NODES, both_ways, options=[])
    expected, found = (embeddings(g, model, tmp_path / f"out{i}") for i, g in enumerate([graph, directed]))
    assert found.keys() == expected.keys() == {f"graph:{row['graph']}" for row in GRAPHS}
    for name, row in found.items():
        assert row == pytest.approx(expected[name], abs=1e-5)


def test_the_export_is_the_model_that_was_scored(graph, tmp_path):
    result = train(graph, tmp_path, "--num_epochs=1", "--learning_rate=0.003", "--class_weights=balanced")
    scored = json.loads(trainer(graph, tmp_path, "--mode=evaluate").stdout)
    export(graph, tmp_path, tmp_path / "out")
    rows, held_out = read_predictions(tmp_path / "out"), [row for row in GRAPHS if row["split"] == "test"]
    chances = [float(rows[f"graph:{row['graph']}"]["p_active"]) for row in held_out]
    auc = roc_auc_score([row["label"] == "active" for row in held_out], chances)
    assert scored["test_auc"] == result["test_auc"] == pytest.approx(auc, abs=0.02)


def test_values_are_learned_without_features_on_a_drawn_split(tmp_path):
    sizes = Counter(node["graph"] for node in NODES)
    graph = graph_set(
        tmp_path,
        [{"graph": name, "label": size} for name, size in sizes.items()],
        [{"graph": node["graph"], "id": node["id"]} for node in NODES],
        [{key: edge[key] for key in ["graph", "src", "dst"]} for edge in EDGES],
        ["--reverse", "--label_kind=value", "--split_nodes=0.6,0.2,0.2"],
    )
    assert train(graph, tmp_path / "M", "--pooling=sum", "--dropout=0", "--num_epochs=100")["test_r2"] > 0.95


def test_several_labels_may_each_be_missing(tmp_path):
    def labels(i, is_active):
        return f"{'nan' if i % 3 == 0 else int(is_active)} {'nan' if i % 3 == 1 else int(not is_active)}"

    graphs = [row | {"label": labels(i, row["label"] == "active")} for i, row in enumerate(GRAPHS)]
    graph = graph_set(tmp_path, graphs, NODES, EDGES)
    assert train(graph, tmp_path / "M", "--pooling=max", "--balanced_batches")["test_auc"] > 0.95


def test_shards_give_the_same_model(graph, model, tmp_path, start_server):
    servers = [start_server(graph, shard, 2) for shard in range(2)]
    train(["--servers", ",".join(server.address for server in servers)], tmp_path, "--model=gcn")
    assert_same_state(model, tmp_path)


def test_parameter_servers_train_it(graph, tmp_path, start, zk_args):
    options = [option for option in QUICK if option != "--threads=1"]
    result = Job(start, zk_args, graph, tmp_path, *options, "--sync", "--pooling=max").launch().finish()
    assert result["test_accuracy"] > 0.9


@pytest.mark.parametrize("pooling", ["max", "attention"])
def test_a_device_learns_as_the_cpu_does(tmp_path, pooling):
    graph = graph_set(tmp_path, GRAPHS, [node | {"charge": node["id"] / 4} for node in NODES], EDGES)
    options = [*QUICK[:-2], "--num_epochs=1", f"--pooling={pooling}"]
    expected = json.loads(trainer(graph, tmp_path / "cpu", *options).stdout)
    found = json.loads(on_device(graph, tmp_path / "device", *options).stdout)
    assert found["test_loss"] == pytest.approx(expected["test_loss"], rel=1e-3)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--pooling=median", 'unknown pooling "median"'),
        ("--edge_types=edge,contains", "no layer follows them"),
        ("--eval_fanouts=all,edge:3+contains:1", "no layer follows them"),
        ("--node_types=node", "--node_types has no effect"),
        ("--id_embedding", "no node is in two graphs"),
        ("--model=scalable_gcn", "learns only --task node"),
    ],
)
def test_what_makes_no_sense_is_refused(graph, tmp_path, option, words):
    assert words in trainer(graph, tmp_path, *QUICK, option, status=2).stderr


def test_one_graph_is_no_set(community, tmp_path):
    assert "needs a set of graphs" in trainer(community, tmp_path, *QUICK, status=1).stderr


def test_a_stored_or_brought_graph_is_served_as_exported(graph, model, tmp_path, start_predictor):
    rows, server = embeddings(graph, model, tmp_path), start_predictor(graph, model)
    ids = ["graph:m7", "graph:m2", "graph:m7"]
    assert server.embed(ids) == pytest.approx(np.array([rows[name] for name in ids]), abs=1e-5)
    expected = float(read_predictions(tmp_path)["graph:m7"]["p_active"])
    assert server.predict(ids=ids)[0]["probabilities"]["active"] == pytest.approx(expected, abs=1e-5)

    atoms = [{"id": f"node:{n['id']}", "element": n["element"]} for n in NODES if n["graph"] == "m7"]
    bonds = [
        {"src": f"node:{e['src']}", "dst": f"node:{e['dst']}", "type": "edge", "bond": e["bond"]}
        for e in EDGES
        if e["graph"] == "m7"
    ]
    members = [{"src": "graph:new", "dst": atom["id"], "type": "contains"} for atom in atoms]
    request = {"ids": ["graph:new"], "nodes": [{"id": "graph:new"}, *atoms]}
    (found,) = server.predict(**request, edges=bonds + members + members[:1])
    assert found["probabilities"]["active"] == pytest.approx(expected, abs=1e-5)

    assert "does not contain" in server.refusal("predict", 422, **request, edges=bonds + members[1:])
    assert "has no nodes" in server.refusal("predict", 422, **request, edges=bonds)
    assert "is for whole graphs" in server.refusal("embed", 422, ids=["node:m7/0"])
    assert "no layer follows" in server.refusal("embed", 422, ids=ids, fanouts="contains:1,all")
    assert "no recommendations" in server.refusal("recommend", 422, ids=ids)


def test_a_graph_is_seen_whole_whatever_split_its_edges_have(graph, model, tmp_path):
    splits = {row["graph"]: row["split"] for row in GRAPHS}
    split = graph_set(tmp_path, GRAPHS, NODES, [edge | {"split": splits[edge["graph"]]} for edge in EDGES])
    found, expected = embeddings(split, model, tmp_path / "a"), embeddings(graph, model, tmp_path / "b")
    np.testing.assert_allclose([found[name] for name in expected], list(expected.values()), atol=1e-5)


def test_the_labels_of_members_are_neither_split_nor_read(tmp_path):
    graphs = [{"graph": row["graph"], "label": row["label"]} for row in GRAPHS]
    nodes = [node | {"label": node["element"]} for node in NODES]
    graph = graph_set(tmp_path, graphs, nodes, EDGES, ["--undirected", "--split_nodes=0.8,0.1,0.1"])
    log = trainer(graph, tmp_path / "M", *QUICK, "--max_steps=1").stderr
    assert (
        "96 train, 12 valid and 12 test graphs" in log and 'the label of the type "node" is no input' in log
    )


def test_a_set_needs_its_task(graph, tmp_path):
    assert "add --task graph" in trainer(graph, tmp_path, "--max_steps=1").stderr
