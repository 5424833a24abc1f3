"""--device cuda learns, scores and exports what the CPU does."""

import json
import random

import numpy as np
import pytest

import harness
import jobs
from communities import CLASSES, community_graph, community_nodes, graph_of
from devices import ENVIRONMENT, IS_REAL, mock_counts, on_device, only_on_the_mock, resident_nodes
from exports import read_embeddings, read_predictions
from harness import ROOT, trainer
from real_graphs import cora_graph
from typed_graphs import shop, typed_graph

SMALL = ["--dim=8", "--batch_size=32", "--threads=2"]
# Adam takes a whole step on a gradient that is only rounding, so two back ends drift apart under it.
STEADY = [*SMALL, "--optimizer=momentum", "--learning_rate=0.05", "--max_steps=8"]
ROUNDING = 1e-4
PAIRS = "--eval_negatives=3 --negatives=2 --fanouts=3,2"
TRIPLES = "--eval_negatives=3 --negatives=4"


def with_wide_rows(nodes):
    """A wide column, which is read in place, and a gap in every seventh row."""
    rng = random.Random(2)
    return [
        {**node, "x": "" if i % 7 == 3 else node["x"] + "".join(f" {rng.random():.2f}" for _ in range(17))}
        for i, node in enumerate(nodes)
    ]


def relabelled(label_of):
    return [{**node, "label": label_of(i)} for i, node in enumerate(community_nodes())]


GRAPHS = {
    "plain": lambda folder: community_graph(folder, community_nodes()),
    "wide": lambda folder: community_graph(folder, with_wide_rows(community_nodes())),
    "sets": lambda folder: community_graph(
        folder, relabelled(lambda i: f"{CLASSES[i % 3]}|{'ab'[i % 2]}"), "--label_kind=set"
    ),
    "values": lambda folder: community_graph(folder, relabelled(lambda i: i % 3 + 0.5), "--label_kind=value"),
    "pairs": lambda folder: community_graph(folder, community_nodes(60), "--split_edges=0.8,0.1,0.1"),
    "shop": lambda folder: typed_graph(folder, *shop(), "--reverse"),
}

MODELS = [
    "plain --model=graphsage --class_weights=red=2,green=1,blue=0.5",
    "wide --model=graphsage --aggregator=meanpool --residual --dropout=0",
    "wide --model=graphsage --aggregator=maxpool --standardize --accumulate_steps=2",
    "wide --model=gcn --normalize_features --id_embedding",
    "plain --model=gat --heads=2",
    "plain --model=gat --heads=2 --output_heads=1 --message_dropout=0.2",
    "plain --model=gin --fanouts=4,4",
    "plain --model=appnp",
    "plain --model=fastgcn --fanouts=50,50",
    "wide --model=scalable_sage --refresh=20 --fanouts=3,3,3",
    "plain --model=scalable_gcn --history_gradients --gradient_max_age=3 --refresh=20",
    "shop --model=rgcn --bases=2",
    "shop --model=scalable_sage --refresh=10",
    "sets --model=graphsage --class_weights=balanced",
    "values --model=graphsage --aggregator=gcn",
    f"pairs --task=link --model=gcn {PAIRS}",
    f"pairs --task=link --loss=sigmoid {PAIRS} --eval_negatives=0",
    f"pairs --task=unsupervised {PAIRS}",
    f"pairs --model=lightgcn {PAIRS} --weighted",
    "wide --task=dgi --model=gcn",
    "shop --task=dgi",
    f"pairs --model=transe {TRIPLES}",
    f"pairs --model=transh {TRIPLES} --reciprocal",
    f"pairs --model=rotate {TRIPLES}",
    f"pairs --model=complex {TRIPLES}",
    f"pairs --model=distmult {TRIPLES} --loss=sigmoid",
]


@pytest.fixture(scope="module")
def graph_named(tmp_path_factory):
    made = {}
    return lambda name: made.get(name) or made.setdefault(name, GRAPHS[name](tmp_path_factory.mktemp(name)))


def figures(done):
    result = json.loads(done.stdout)
    return {name: value for name, value in result.items() if name != "train_seconds"}


def model_of(folder):
    return (folder / "model.bin").read_bytes()


def assert_close_state(first, second):
    """A model of triples has no dense weights, which jobs.assert_same_state() expects."""
    a, b = jobs.final_state(first), jobs.final_state(second)
    assert a.keys() == b.keys() and any(len(rows) for rows in a.values())
    for name in a:
        assert a[name][["key", "stamp"]].tolist() == b[name][["key", "stamp"]].tolist()
        np.testing.assert_allclose(a[name]["values"], b[name]["values"], rtol=ROUNDING, atol=ROUNDING)


@pytest.mark.plain
@pytest.mark.parametrize("model", MODELS)
def test_a_device_learns_scores_and_exports_as_the_cpu_does(graph_named, tmp_path, model):
    name, *options = model.split()
    graph, cpu, gpu = graph_named(name), tmp_path / "cpu", tmp_path / "gpu"
    expected = figures(trainer(graph, cpu, *STEADY, *options))
    got = figures(on_device(graph, gpu, *STEADY, *options))
    assert_close_state(cpu, gpu)
    # Rounding can swap two scores that are all but equal, which moves a rank or a curve by one example.
    assert got == pytest.approx(expected, abs=0.02)
    for loss in ["train_loss"] + ["valid_loss", "test_loss"] * ("--task=dgi" not in options):
        assert got[loss] == pytest.approx(expected[loss], rel=ROUNDING)

    # Each model is exported on the other side.
    on_device(graph, cpu, "--mode=export")
    trainer(graph, gpu, "--mode=export")
    (ids, rows), (other_ids, other_rows) = read_embeddings(cpu / "export"), read_embeddings(gpu / "export")
    assert ids == other_ids and np.abs(rows).max() > 0.01
    np.testing.assert_allclose(rows, other_rows, rtol=10 * ROUNDING, atol=ROUNDING)


def test_the_training_logs_are_those_of_the_cpu(community, tmp_path):
    """A device reports each batch a step late, and every one must still reach its own epoch."""
    options = [*STEADY, "--max_steps=15", "--log_level=debug"]
    runs = trainer(community, tmp_path / "cpu", *options), on_device(community, tmp_path / "gpu", *options)
    cpu, gpu = (
        [line.split(": ", 1)[1] for line in done.stderr.splitlines() if ": epoch " in line] for done in runs
    )
    assert len(cpu) == 3 and all("train accuracy" in line for line in cpu)
    assert gpu == cpu


def test_evaluation_and_predictions_on_a_device(community, tmp_path):
    trained = figures(trainer(community, tmp_path, *STEADY))
    scored = figures(on_device(community, tmp_path, "--mode=evaluate"))
    assert scored == pytest.approx({name: trained[name] for name in scored}, abs=ROUNDING)
    trainer(community, tmp_path, "--mode=export", "--output", tmp_path / "cpu")
    on_device(community, tmp_path, "--mode=export", "--output", tmp_path / "gpu")
    cpu, gpu = (
        [
            [float(value) for value in list(row.values())[-3:]]
            for row in read_predictions(tmp_path / side).values()
        ]
        for side in ("cpu", "gpu")
    )
    np.testing.assert_allclose(gpu, cpu, atol=ROUNDING)


@pytest.mark.plain
@pytest.mark.parametrize(
    "model",
    [
        "wide --dropout=0",
        "wide --model=scalable_sage --refresh=20",
        "shop --model=rgcn",
        "shop --model=scalable_sage --refresh=10",
    ],
)
def test_one_seed_gives_one_model_however_many_features_are_resident(graph_named, tmp_path, model):
    name, *options = model.split()
    kept, states = [], []
    for cache in ("0", "16K", "1G"):
        done = on_device(
            graph_named(name), tmp_path / cache, *SMALL, *options, "--max_steps=8", f"--device_cache={cache}"
        )
        kept.append(resident_nodes(done.stderr))
        states.append((model_of(tmp_path / cache), figures(done)))
    assert 0 == kept[0] < kept[1] < kept[2] == {"wide": 300, "shop": 186}[name]
    assert states[0] == states[1] == states[2]


@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
def test_narrow_precisions_round_otherwise_and_learn_the_same(graph_named, tmp_path, precision):
    graph, options = graph_named("wide"), [*STEADY, "--dim=64", "--max_steps=30"]
    exact = figures(on_device(graph, tmp_path / "exact", *options))
    for folder in ("narrow", "again"):
        narrow = figures(on_device(graph, tmp_path / folder, *options, "--precision", precision))
    assert model_of(tmp_path / "exact") != model_of(tmp_path / "narrow") == model_of(tmp_path / "again")
    assert narrow["test_loss"] == pytest.approx(exact["test_loss"], rel=0.02)
    assert narrow["test_accuracy"] > 0.8


def test_a_resumed_run_is_the_same_to_the_bit(community, tmp_path):
    on_device(community, tmp_path / "whole", *SMALL, "--max_steps=14")
    for steps in (5, 14):
        on_device(community, tmp_path / "resumed", *SMALL, f"--max_steps={steps}")
    jobs.assert_same_state(tmp_path / "whole", tmp_path / "resumed")


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "sgd"])
def test_checkpoints_move_between_the_cpu_and_a_device(community, tmp_path, optimizer):
    options = [*SMALL, "--optimizer", optimizer, "--learning_rate=0.01"]
    trainer(community, tmp_path / "cpu", *options, "--max_steps=12")
    for run, steps in ((trainer, 3), (on_device, 8), (trainer, 12)):
        run(community, tmp_path / "both", *options, f"--max_steps={steps}")
    jobs.assert_same_state(tmp_path / "cpu", tmp_path / "both", ROUNDING)


def test_a_warm_start_on_a_device_begins_with_the_earlier_weights(community, tmp_path):
    trainer(community, tmp_path / "first", *STEADY)
    for run, folder in ((trainer, "cpu"), (on_device, "gpu")):
        run(community, tmp_path / folder, *STEADY, "--warm_start", tmp_path / "first")
    jobs.assert_same_state(tmp_path / "cpu", tmp_path / "gpu", ROUNDING)


def test_graph_servers_give_the_same_model(graph_named, start_server, tmp_path):
    graph, options = graph_named("wide"), [*SMALL, "--max_steps=8", "--device_cache=16K"]
    servers = [start_server(graph, shard, 2) for shard in range(2)]
    on_device(graph, tmp_path / "embedded", *options)
    on_device(["--servers", ",".join(server.address for server in servers)], tmp_path / "remote", *options)
    assert model_of(tmp_path / "embedded") == model_of(tmp_path / "remote")


@only_on_the_mock
def test_workers_with_devices_share_parameter_servers(start, zk_args, community, tmp_path):
    options = [*STEADY, "--model=scalable_sage", "--id_embedding"]
    trainer(community, tmp_path / "cpu", *options, "--accumulate_steps=2")
    job = jobs.Job(
        lambda *args: start(*args, env=ENVIRONMENT),
        zk_args,
        community,
        tmp_path / "M",
        *options,
        "--sync",
        "--device=cuda",
    )
    assert job.launch().finish()["steps"] == 8
    assert_close_state(tmp_path / "cpu", tmp_path / "M")


def test_one_nccl_rank_learns_what_a_lone_process_does(community, tmp_path):
    on_device(community, tmp_path / "alone", *SMALL, "--max_steps=8")
    leaks = {"ASAN_OPTIONS": "detect_leaks=0"}  # Open MPI's own
    on_device(community, tmp_path / "rank", *SMALL, "--max_steps=8", "--collective", env=leaks)
    jobs.assert_same_state(tmp_path / "alone", tmp_path / "rank")


@only_on_the_mock
def test_each_rank_takes_its_own_gpu_and_gradients_are_summed_there(community, tmp_path):
    trainer(community, tmp_path / "cpu", *STEADY, "--accumulate_steps=2")
    command = ["graph_trainer", "--collective", "--device=cuda", "--data_dir", community, *STEADY]
    done = harness.mpirun(
        2, *command, "--model_dir", tmp_path / "M", env=ENVIRONMENT | {"MOCK_GPUS": 2, "MOCK_REPORT": 1}
    )
    assert "cuda:0" in done.stderr and "cuda:1" in done.stderr
    assert done.stderr.count('"all_reduces": 8,') == 2
    jobs.assert_same_state(tmp_path / "cpu", tmp_path / "M", ROUNDING)
    for ranks, gpus, cause in ((3, 2, "no cuda:2 for this rank"), (2, 1, "Duplicate GPU")):
        refused = harness.mpirun(
            ranks,
            *command,
            "--model_dir",
            tmp_path / "no",
            env=ENVIRONMENT | {"MOCK_GPUS": gpus},
            status=None,
        )
        assert refused.returncode and cause in refused.stderr
    assert not (tmp_path / "no").exists()


@only_on_the_mock
def test_steps_never_leave_the_device_waiting_and_upload_no_features(graph_named, tmp_path):
    graph, options = graph_named("wide"), ["--dim=8", "--batch_size=2", "--fanouts=2,2"]

    def cost_of_sixty_more_steps(*more):
        short, long = (
            mock_counts(graph, tmp_path / "M", *options, *more, f"--max_steps={steps}", "--overwrite")
            for steps in (20, 80)
        )
        return {name: long[name] - short[name] for name in long}

    resident, uploading = cost_of_sixty_more_steps(), cost_of_sixty_more_steps("--device_cache=0")
    assert resident["launches"] > 600 and resident["stalls"] == 0
    assert (
        resident["uploaded_bytes"] < uploading["uploaded_bytes"] - 60 * 8 * 21 * 4
    )  # 8 rows a step, at least


@only_on_the_mock
def test_the_most_often_read_features_are_the_resident_ones(tmp_path):
    """Every edge leads to one of the last 20 nodes."""
    rng = random.Random(3)
    nodes = [{**node, "x": " ".join(f"{rng.random():.2f}" for _ in range(200))} for node in community_nodes()]
    edges = [{"src": node["id"], "dst": hub["id"]} for node in nodes for hub in rng.sample(nodes[-20:], 10)]
    graph = graph_of(tmp_path, nodes, edges)
    options = ["--dim=4", "--batch_size=2", "--fanouts=all", "--overwrite", "--device_cache=22K"]
    short, long = (mock_counts(graph, tmp_path / "M", *options, f"--max_steps={steps}") for steps in (20, 80))
    assert (
        long["uploaded_bytes"] - short["uploaded_bytes"]
    ) / 60 < 5 * 800  # its 2 seeds, but few of its 15 hubs


@pytest.mark.plain
def test_gcn_on_cora_is_as_accurate_as_on_the_cpu(tmp_path, report):
    graph, options = cora_graph(tmp_path), ["--conf", ROOT / "conf" / "cora_gcn.conf"]
    cpu = figures(trainer(graph, tmp_path / "cpu", *options))["test_accuracy"]
    for precision in ["float32", "tf32", "bfloat16"] if IS_REAL else ["float32"]:
        gpu = figures(
            on_device(graph, tmp_path / precision, *options, "--precision", precision, timeout=600)
        )["test_accuracy"]
        report(f"{gpu} in {precision}, and {cpu} on the CPU")
        assert gpu > 0.8 and abs(gpu - cpu) <= 0.005
