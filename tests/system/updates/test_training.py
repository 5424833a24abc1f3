"""Training, scoring and exporting on a graph that takes updates, and across its compactions."""

import json
import random
import shutil

import numpy as np
import pytest

import capi
import harness
import jobs
from communities import CLASSES, community_nodes, graph_of, write_table
from devices import on_device
from exports import export, manifest_of, read_embeddings, read_model

SMALL = ["--threads=1", "--dim=8", "--fanouts=3,3", "--batch_size=16"]
FOLLOW = ["--graph_version=0", "--follow_updates", "--num_epochs=3"]
ROWS = ["--id_embedding", "--embedding_dim=4"]
REMOVED = ["n0", "n7", "n59", "n60", "n119"]
ROUNDING = 2e-5


def update(folder, **batch):
    with capi.Graph(data_dir=folder) as graph:
        graph.update(**batch)


def compact(folder):
    return harness.partition(folder.parent / "compacted", "--compact", folder)


def train(graph, model_dir, *options):
    return json.loads(harness.trainer(graph, model_dir, *options).stdout)


def refusal(graph, model_dir, *options):
    process = harness.trainer(graph, model_dir, *options, status=None)
    assert process.returncode in (1, 2)
    return process.stderr


def embeddings(graph, model_dir, output, *options):
    export(graph, model_dir, output, *options)
    return dict(zip(*read_embeddings(output), strict=True))


def assert_same_rows(a, b):
    assert a.keys() == b.keys()
    np.testing.assert_allclose([a[name] for name in a], [b[name] for name in a], atol=ROUNDING)


class Growing:
    """60 nodes are imported. grow() adds 60 as version 1, and removes some of each as version 2."""

    def __init__(self, home):
        rng, self.home = random.Random(0), home
        self.nodes = [node | {"age": i * 1000} for i, node in enumerate(community_nodes(120))]
        pairs = {(i, rng.randrange(i % 3, 60 + i // 60 * 60, 3)) for i in range(120) for _ in range(6)}
        self.edges = [
            {
                "src": f"n{a}",
                "dst": f"n{b}",
                "weight": 2,
                "split": ["valid", "test", *["train"] * 8][(a + b) % 10],
            }
            for a, b in sorted(pairs)
        ]
        self.imported = sum(a < 60 for a, _ in pairs)
        self.folder = graph_of(home, self.nodes[:60], self.edges[: self.imported], "--column", "age:int64")

    def grow(self):
        nodes = [node | {"x": list(map(float, node["x"].split()))} for node in self.nodes[60:]]
        update(self.folder, nodes=nodes, edges=self.edges[self.imported :])
        update(self.folder, remove_nodes=[{"id": name} for name in REMOVED])
        return self.folder

    def fresh_import(self):
        nodes = [node for node in self.nodes if node["id"] not in REMOVED]
        edges = [edge for edge in self.edges if edge["src"] not in REMOVED and edge["dst"] not in REMOVED]
        return graph_of(self.home / "fresh", nodes, edges, "--column", "age:int64")


@pytest.fixture
def growing(tmp_path):
    return Growing(tmp_path)


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """The updated graph, its compaction and an import of the same tables. None may be changed."""
    graph = Growing(tmp_path_factory.mktemp("grown"))
    return graph.grow(), compact(graph.folder), graph.fresh_import()


@pytest.mark.parametrize(
    "model",
    [
        [*SMALL, *ROWS],
        [*SMALL, "--model=scalable_gcn"],
        [*SMALL, "--task=link", *ROWS],
        [*SMALL, "--task=link", "--pair_head"],
        [*SMALL, "--task=unsupervised"],
        ["--model=deepwalk", "--dim=8", "--walk_length=5", "--walks_per_node=2"],
        ["--model=transe", "--dim=8"],
    ],
    ids=lambda model: " ".join(option for option in model if option not in SMALL),
)
def test_a_model_of_an_updated_graph_gives_the_same_rows_on_any_build(grown, tmp_path, model):
    result = train(grown[0], tmp_path / "M", *model, "--num_epochs=1")
    assert result["graph_version"] == read_model(tmp_path / "M")[0]["graph_version"] == 2
    live, compacted, fresh = (embeddings(g, tmp_path / "M", tmp_path / f"E{i}") for i, g in enumerate(grown))
    assert live.keys() == {f"n{i}" for i in range(120)} - set(REMOVED)
    assert manifest_of(tmp_path / "E0")["graph_version"] == 2
    assert_same_rows(live, compacted)
    assert_same_rows(live, fresh)


def test_an_old_model_reads_the_newest_version(growing, tmp_path):
    graph, model_dir = growing.folder, tmp_path / "M"
    before = train(graph, model_dir, *SMALL, *ROWS, "--num_epochs=2")
    train(graph, tmp_path / "walks", "--model=deepwalk", "--dim=8", "--walk_length=5", "--num_epochs=1")
    growing.grow()
    assert_same_rows(
        embeddings(graph, model_dir, tmp_path / "live"),
        embeddings(growing.fresh_import(), model_dir, tmp_path / "imported"),
    )
    update(graph, nodes=[{"id": "n4", "label": "violet"}])
    newest = harness.trainer(graph, model_dir, "--mode=evaluate")
    assert json.loads(newest.stdout)["test_examples"] == 22 and '"violet"' in newest.stderr
    own = train(graph, model_dir, "--mode=evaluate", "--graph_version=0")
    assert own.items() <= before.items()
    assert "58 of this build's nodes" in refusal(graph, tmp_path / "walks", "--mode=export")


def test_nodes_that_were_learned_are_not_scored(growing, tmp_path):
    graph, model_dir = growing.folder, tmp_path / "M"
    train(graph, model_dir, *SMALL, "--num_epochs=1")
    update(graph, nodes=[{"id": f"n{i}", "split": "test"} for i in range(0, 60, 5)])
    for options in (["--mode=evaluate"], ["--follow_updates", "--num_epochs=2"]):
        assert "has learned are now held out, as 12 of the" in refusal(graph, model_dir, *options)
    assert len(embeddings(graph, model_dir, tmp_path / "E")) == 60
    assert train(graph, model_dir, "--num_epochs=2")["test_examples"] == 12


def test_a_resumed_run_keeps_its_version_and_notices_another_log(growing, tmp_path):
    other = shutil.copytree(growing.folder, tmp_path / "other")
    graph, options = growing.grow(), [*SMALL, *ROWS]
    train(graph, tmp_path / "unbroken", *options, "--max_steps=12")
    train(graph, tmp_path / "M", *options, "--max_steps=7")
    update(graph, remove_nodes=[{"id": "n1"}])
    for name in ("n1", "n2"):
        update(other, remove_nodes=[{"id": name}])
    assert "has had other updates" in refusal(other, tmp_path / "M", "--max_steps=12")
    assert "goes on at version 2" in refusal(graph, tmp_path / "M", "--max_steps=12", "--graph_version=3")
    assert train(graph, tmp_path / "M", *options, "--max_steps=12")["graph_version"] == 2
    jobs.assert_same_state(tmp_path / "M", tmp_path / "unbroken")


def test_following_learns_new_nodes_and_resumes_to_the_bit(grown, tmp_path):
    options = [*SMALL, *ROWS, *FOLLOW]
    result = train(grown[0], tmp_path / "unbroken", *options)
    assert (result["graph_version"], result["epochs"], result["steps"]) == (2, 3, 3 + 5 + 5)
    assert result["best_epoch"] > 1
    assert train(grown[0], tmp_path / "unbroken", "--mode=evaluate").items() <= result.items()
    keys = set(jobs.final_state(tmp_path / "unbroken")["nodes"]["key"].tolist())
    assert len(keys & set(range(60, 120))) > 40
    for steps, version in [(2, 0), (3, 0), (6, 2), (13, 2)]:
        assert train(grown[0], tmp_path / "M", *options, f"--max_steps={steps}")["graph_version"] == version
    jobs.assert_same_state(tmp_path / "M", tmp_path / "unbroken")


def test_following_a_graph_at_rest_changes_nothing(grown, tmp_path):
    train(grown[0], tmp_path / "pinned", *SMALL, "--num_epochs=3")
    train(grown[0], tmp_path / "M", *SMALL, "--num_epochs=3", "--follow_updates")
    jobs.assert_same_state(tmp_path / "M", tmp_path / "pinned")
    assert (tmp_path / "M" / "model.bin").read_bytes() == (tmp_path / "pinned" / "model.bin").read_bytes()


@pytest.mark.parametrize("kind", ["--sync", "--evaluator"])
def test_a_job_follows_on_parameter_servers(grown, start, zk_args, tmp_path, kind):
    options = [*SMALL[1:], *ROWS, *FOLLOW]
    job = jobs.Job(start, zk_args, grown[0], tmp_path / "M", *options, kind, servers=1).launch()
    result = job.finish()
    assert result["graph_version"] == job.run_file()["graph_version"] == 2
    assert jobs.checkpoints(tmp_path / "M")[-1]["batches"] == 3 + 5 + 5 and not result["restarts"]
    assert train(grown[0], tmp_path / "M", "--mode=evaluate").items() <= result.items()
    if kind == "--sync":
        train(grown[0], tmp_path / "alone", *options, "--accumulate_steps=2")
        jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


def test_ranks_follow_together(grown, tmp_path):
    train(grown[0], tmp_path / "alone", *SMALL, *FOLLOW, "--accumulate_steps=2")
    command = ["--collective", "--data_dir", grown[0], "--model_dir", tmp_path / "M", *SMALL, *FOLLOW]
    harness.mpirun(2, "graph_trainer", *command)
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


def test_workers_take_the_chiefs_version(grown, start, zk_args, tmp_path):
    options = [*SMALL[1:], "--max_steps=4"]
    train(grown[0], tmp_path / "alone", *options, "--graph_version=1", "--accumulate_steps=2")
    job = jobs.Job(start, zk_args, grown[0], tmp_path / "M", *options, "--sync", servers=1)
    for name in job.names:
        job.start(name, *["--graph_version=1"] * (name == "worker 0"))
    job.finish()
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)
    shared = ["--data_dir", grown[0], "--model_dir", tmp_path / "M", "--mode=export", "--worker_num=2"]
    chief = start("graph_trainer", *shared, "--task_index=0", "--graph_version=1")
    harness.run("graph_trainer", *shared, "--task_index=1")
    chief.wait()
    assert_same_rows(
        dict(zip(*read_embeddings(tmp_path / "M" / "export"), strict=True)),
        embeddings(grown[0], tmp_path / "M", tmp_path / "E", "--graph_version=1"),
    )


@pytest.mark.parametrize("version", [1, 2], ids=["its version is gone", "its version is the build's"])
def test_a_run_resumes_on_a_compacted_build_with_its_rows(grown, tmp_path, version):
    live, compacted, _ = grown
    model_dir, options = tmp_path / "M", [*SMALL, *ROWS]
    train(live, model_dir, *options, "--num_epochs=4", f"--graph_version={version}")
    latest = shutil.copytree(model_dir, tmp_path / "before")
    result = train(compacted, model_dir, *options, "--num_epochs=5", "--learning_rate=1e-12")
    assert (result["graph_fingerprint"], result["graph_version"]) == (harness.fingerprint(compacted), 2)
    assert result["epochs"] == 5 and (version == 2 or result["best_epoch"] == 5)

    def rows_by_id(graph, folder, **settings):
        rows = {row["key"]: row["values"][:4] for row in jobs.final_state(folder)["nodes"]}
        names = [f"n{i}" for i in range(120) if f"n{i}" not in REMOVED]
        with capi.Graph(data_dir=graph, **settings) as opened:
            handles = opened.find_nodes(names)["nodes"]
        return {name: rows[handle] for name, handle in zip(names, handles, strict=True) if handle in rows}

    before, after = rows_by_id(live, latest), rows_by_id(compacted, model_dir)
    assert len(before) > 80
    assert_same_rows(before, {name: after[name] for name in before})
    assert len(list((model_dir / "checkpoints").glob("*.ids"))) <= 2
    assert train(compacted, model_dir, "--mode=evaluate").items() <= result.items()


def test_a_following_job_crosses_a_compaction_and_survives_its_chief(growing, start, zk_args, tmp_path):
    model_dir = tmp_path / "M"
    options = [*SMALL[1:], *ROWS, "--follow_updates", "--num_epochs=100000", "--sync"]
    job = jobs.Job(start, zk_args, growing.folder, model_dir, *options, servers=1).launch()

    def await_epoch_on(build, version):
        def is_there():
            run = job.run_file()
            return run and (run["graph"], run["graph_version"]) == (build, version)

        job["worker 0"].wait_for(is_there, f"a run on version {version}")
        job.wait_for_step(jobs.saved_steps(model_dir) + 1)

    await_epoch_on(harness.fingerprint(growing.folder), 0)
    graph = growing.grow()
    await_epoch_on(harness.fingerprint(graph), 2)
    harness.partition(graph, "--compact", graph, "--overwrite")
    await_epoch_on(harness.fingerprint(graph), 2)
    job["worker 0"].kill()
    update(graph, nodes=[{"id": "late", "x": [1, 0, 0]}], edges=[{"src": "n1", "dst": "late"}])
    job.start("worker 0")
    await_epoch_on(harness.fingerprint(graph), 3)
    job["worker 0"].stop(status=1)
    assert len(embeddings(graph, model_dir, tmp_path / "E")) == 120 - len(REMOVED) + 1


def test_a_device_keeps_the_features_of_a_graph_with_holes(grown, tmp_path):
    logs = [
        on_device(grown[0], tmp_path / size, *SMALL, *FOLLOW, f"--device_cache={size}").stderr
        for size in ("0", "4K", "1M")
    ]
    assert "of 115 of the 115 nodes" in logs[2] and "of the 115 nodes" in logs[1]
    for size in ("4K", "1M"):
        jobs.assert_same_state(tmp_path / size, tmp_path / "0")


def test_later_train_edges_never_flatter_a_score(tmp_path):
    rng = random.Random(0)
    events = [
        {
            "src": f"n{rng.randrange(30)}",
            "dst": f"n{rng.randrange(30, 60)}",
            "time": t,
            "label": CLASSES[t % 2],
        }
        for t in range(900)
    ]
    splits = [{"split": "train" if t < 400 else "valid" if t < 500 else "test"} for t in range(600)]
    table = write_table(tmp_path / "e.csv", [a | b for a, b in zip(events[:600], splits, strict=True)])
    graph = harness.partition(tmp_path / "G", "--edges", table, "--undirected")
    link = [*SMALL, "--task=link", "--num_epochs=1", "--edge_features="]
    honest = train(graph, tmp_path / "early", *link)
    train(graph, tmp_path / "uncut", *link, "--temporal=false")
    train(graph, tmp_path / "edge", *SMALL, "--task=edge", "--num_epochs=1")
    update(graph, edges=events[600:], remove_nodes=[{"id": "n0"}], add_missing_nodes=True)
    compacted = compact(graph)
    for number, build in enumerate([graph, compacted]):
        late = tmp_path / f"late{number}"
        result = train(build, late, *link)
        assert result["scores_withheld"] and not {"test_auc", "valid_auc"} & result.keys()
        assert read_model(late)[0]["options"]["temporal"] == "true"
    assert "too good" in refusal(graph, late, "--mode=evaluate")
    assert "too good" in refusal(graph, late, "--mode=evaluate", "--graph_version=0")
    assert "no cut-offs" in refusal(graph, tmp_path / "uncut", "--mode=evaluate")
    assert "test_auc" in train(graph, tmp_path / "early", "--mode=evaluate").keys() & honest.keys()

    pairs = write_table(tmp_path / "pairs.csv", [{"src": f"n{i}", "dst": f"n{30 + i}"} for i in range(9)])
    asked = ["--model_dir", tmp_path / "edge", "--pair_file", pairs]
    live, rebuilt = (
        harness.run("graph_predictor", "--data_dir", g, *asked).stdout for g in (graph, compacted)
    )
    assert live == rebuilt and live.count("\t900\tok\t") == 9
