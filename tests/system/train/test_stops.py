"""SIGTERM in each phase of graph_trainer: it ends soon, and what was learned is kept."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import harness
import jobs
import znodes

PROMISED_SECONDS = 5
NO_TIMEOUT_YET = 30  # seconds: half of --peer_timeout, so that waiting for a peer counts as hanging
ENDLESS = ["--dim=8", "--fanouts=2,2", "--batch_size=1", "--num_epochs=99999", "--log_steps=1"]
RANKING = [
    "--eval_negatives=0",
    "--metric=mrr",
    "--negatives=1",
    "--dim=16",
    "--batch_size=100",
    "--threads=1",
    "--log_steps=1",
]
MODELS = {"link": ["--task=link", "--fanouts=2"], "triples": ["--model=distmult"]}


def random_graph(folder, nodes, train, valid, test):
    rng = np.random.default_rng(0)
    splits = ["train"] * train + ["valid"] * valid + ["test"] * test
    pairs = rng.integers(nodes, size=(len(splits), 2))
    rows = "".join(f"{a},{b},{split}\n" for (a, b), split in zip(pairs, splits, strict=True))
    (folder / "e.csv").write_text("src,dst,split\n" + rows)
    return harness.partition(folder / "G", "--edges", folder / "e.csv")


def logged_steps(model_dir, worker=0):
    path = model_dir / f"logs/worker-{worker}/scalars.jsonl"
    return path.read_text().count("train/loss") if path.exists() else 0


def stop_all(*processes):
    """The work left after the signal is measured in CPU time, which a busy machine does not stretch."""
    began = os.times().children_user + sum(map(cpu_seconds, processes))
    for process in processes:
        process.process.send_signal(signal.SIGTERM)
    harness.wait_until(
        lambda: None not in [p.process.poll() for p in processes], "all to end", NO_TIMEOUT_YET
    )
    for process in processes:
        process.wait(0 if process.name == "graph_ps" else 1)
    assert os.times().children_user - began < PROMISED_SECONDS * (3 if harness.sanitized() else 1)


@pytest.fixture(scope="module")
def slow_to_validate(tmp_path_factory):
    return random_graph(tmp_path_factory.mktemp("slow"), 200_000, 100, 100_000, 10)


@pytest.mark.plain
@pytest.mark.parametrize("model", MODELS)
def test_a_long_ranking_is_cut_short_and_its_epoch_kept(slow_to_validate, start, tmp_path, model):
    options = [*MODELS[model], *RANKING]
    process = start("graph_trainer", "--data_dir", slow_to_validate, "--model_dir", tmp_path, *options)
    process.wait_for(lambda: logged_steps(tmp_path), "the epoch's one step")
    if not harness.sanitized():  # past the pass over the edges, which comes before the ranks
        began = cpu_seconds(process)
        process.wait_for(lambda: cpu_seconds(process) > began + 1, "the ranking")
    stop_all(process)
    assert [(c["steps"], c["state"]) for c in jobs.checkpoints(tmp_path)] == [(1, "awaited")]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.process.pid}/stat").read_text().split()
    return int(fields[13]) / os.sysconf("SC_CLK_TCK")


@pytest.mark.plain
def test_a_run_that_is_stopped_in_validation_and_in_its_report_loses_nothing(start, tmp_path):
    """At this rate nothing is learned, so the first epoch stays the best and --patience ends the run."""
    edges = 4000 if harness.sanitized() else 11_000  # so that a split takes about half a second
    graph, folder = random_graph(tmp_path, 40_000, 100, edges, edges), tmp_path / "M"
    options = [*MODELS["triples"], *RANKING, "--num_epochs=9", "--patience=1", "--learning_rate=0"]
    whole = json.loads(harness.trainer(graph, tmp_path / "whole", *options).stdout)
    assert (whole["best_epoch"], whole["epochs"]) == (1, 2)
    call = ["graph_trainer", "--data_dir", graph, "--model_dir", folder, *options]
    process = start(*call)
    process.wait_for(lambda: logged_steps(folder), "the epoch's one step")
    stop_all(process)
    assert [c["state"] for c in jobs.checkpoints(folder)] == ["awaited"]
    process = start(*call)
    process.wait_for(lambda: "by the model of epoch" in process.log(), "the final report")
    stop_all(process)
    assert not (folder / "result.json").exists()
    resumed = json.loads(harness.run(*call).stdout)
    own = {"train_loss", "train_seconds", "sampled_edges"}
    assert {key: resumed[key] for key in whole.keys() - own} == {
        key: whole[key] for key in whole.keys() - own
    }
    assert (folder / "model.bin").read_bytes() == (tmp_path / "whole/model.bin").read_bytes()
    lines = map(json.loads, (folder / "logs/worker-0/scalars.jsonl").read_text().splitlines())
    assert [line["step"] for line in lines if "valid/loss" in line] == [1, 2]


LONG_STEPS = ["--dim=256", "--fanouts=4,4,4,4", "--batch_size=2000", "--threads=1", "--log_steps=1"]


@pytest.fixture(scope="module")
def long_steps(tmp_path_factory):
    """With LONG_STEPS, a step is half a second of arithmetic, and an epoch has ten."""
    folder, count, rng = tmp_path_factory.mktemp("steps"), 20_000, np.random.default_rng(0)
    splits = ["valid", "test"] * 2 + ["train"] * (count - 4)
    nodes = "".join(f"{i},{rng.random():.3f},{'ab'[i % 3 % 2]},{split}\n" for i, split in enumerate(splits))
    edges = "".join(f"{a},{b}\n" for a, b in rng.integers(count, size=(5 * count, 2)))
    (folder / "n.csv").write_text("id,x,label,split\n" + nodes)
    (folder / "e.csv").write_text("src,dst\n" + edges)
    return harness.partition(folder / "G", "--nodes", folder / "n.csv", "--edges", folder / "e.csv")


@pytest.mark.plain
@pytest.mark.parametrize("share", [0.1, 0.5], ids=["forward", "backward"])
def test_a_long_step_is_abandoned_and_taken_again(long_steps, start, tmp_path, share):
    options, folder = [*LONG_STEPS, "--max_steps=3"], tmp_path / "M"
    process = start("graph_trainer", "--data_dir", long_steps, "--model_dir", folder, *options)
    process.wait_for(lambda: logged_steps(folder), "the first step")
    first = cpu_seconds(process)
    process.wait_for(lambda: logged_steps(folder) == 2, "the second")
    second = cpu_seconds(process)
    process.wait_for(lambda: cpu_seconds(process) > second + share * (second - first), "a part of the third")
    stop_all(process)
    assert jobs.saved_steps(folder) == 2
    for model_dir in (folder, tmp_path / "whole"):
        harness.trainer(long_steps, model_dir, *options)
    jobs.assert_same_state(folder, tmp_path / "whole")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_step_of_skip_gram_is_cut_short(start, tmp_path, threads):
    """The step would take minutes."""
    graph, folder = random_graph(tmp_path, 500, 5000, 0, 0), tmp_path / "M"
    options = ["--model=deepwalk", "--batch_size=5000", "--walk_length=80", "--window=40", "--dim=1024"]
    options += ["--negatives=40", "--learning_rate=0.001", f"--threads={threads}"]
    process = start("graph_trainer", "--data_dir", graph, "--model_dir", folder, *options)
    process.wait_for(lambda: "examples:" in process.log(), "the start of training")
    began = cpu_seconds(process)
    process.wait_for(lambda: cpu_seconds(process) > began + 0.5, "the step")
    stop_all(process)
    assert "step 1: interrupted by SIGTERM" in process.log()


@pytest.mark.plain
@pytest.mark.parametrize("names", [None, ["worker 1"], ["ps 0"]], ids=["all", "a worker", "a server"])
def test_a_job_in_a_long_step_saves_the_one_before(long_steps, start, zk_args, tmp_path, names):
    options = [*LONG_STEPS, "--sync", "--keep_checkpoints=9"]
    job = jobs.Job(start, zk_args, long_steps, tmp_path, *options, servers=1).launch()
    job["worker 0"].wait_for(lambda: min(logged_steps(tmp_path, i) for i in (0, 1)), "the first step")
    began = cpu_seconds(job["worker 0"])
    job["worker 0"].wait_for(lambda: cpu_seconds(job["worker 0"]) > began + 0.05, "the second")
    stop_all(*(job[name] for name in reversed(names or job.names)))
    assert 1 in [c["steps"] for c in jobs.checkpoints(tmp_path)]


def listed_processes(zk_args):
    return {f"{entry.get('role')} {entry['index']}" for entry in znodes.entries(*zk_args[1::2]).values()}


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_chief_that_is_a_push_ahead_saves_the_step_before(slow_to_learn, start, zk_args, tmp_path, is_gone):
    job = jobs.Job(
        start, zk_args, slow_to_learn, tmp_path, "--task=link", *ENDLESS, "--sync", servers=1
    ).launch()
    job["worker 0"].wait_for(lambda: logged_steps(tmp_path, 1) > 9, "some steps")
    job["worker 1"].process.send_signal(signal.SIGSTOP)
    job["worker 0"].wait_for(lambda: logged_steps(tmp_path) > logged_steps(tmp_path, 1), "its next push")
    if is_gone:
        harness.wait_until(lambda: "worker 1" not in listed_processes(zk_args), "its session to end")
    stop_all(job["worker 0"])
    job["worker 1"].kill()
    assert jobs.saved_steps(tmp_path) == logged_steps(tmp_path) - 1


@pytest.fixture(scope="module")
def slow_to_learn(tmp_path_factory):
    """No test sees the end of its first epoch, so every checkpoint but the first is due to a signal."""
    return random_graph(tmp_path_factory.mktemp("long"), 1000, 200_000, 10, 10)


@pytest.mark.plain
@pytest.mark.parametrize(
    ("how", "names"),
    [([], None), (["--sync"], None), (["--sync"], ["worker 1"]), ([], ["ps 0"])],
    ids=["all", "all, synchronous", "a synchronous worker", "a server"],
)
def test_a_job_takes_a_checkpoint_before_a_needed_process_leaves(
    slow_to_learn, start, zk_args, tmp_path, how, names
):
    job = jobs.Job(start, zk_args, slow_to_learn, tmp_path, "--task=link", *ENDLESS, *how, servers=1).launch()
    job["worker 0"].wait_for(lambda: min(logged_steps(tmp_path, i) for i in (0, 1)) > 9, "some steps")
    stop_all(*(job[name] for name in reversed(names or job.names)))
    assert jobs.saved_steps(tmp_path) > 3


@pytest.mark.plain
@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("is_long", [False, True], ids=["short steps", "long steps"])
def test_a_signal_to_any_rank_stops_all_with_a_checkpoint(community, long_steps, tmp_path, rank, is_long):
    script = """
        test "$OMPI_COMM_WORLD_RANK" != "$RANK" ||
            { until test -s "$LOG"; do sleep 0.01; done; kill $$; } &
        exec "$@"
    """
    call = [harness.program_path("graph_trainer"), "--collective", "--data_dir"]
    call += [long_steps, *LONG_STEPS] if is_long else [community, *ENDLESS]
    env = {"RANK": rank, "LOG": tmp_path / "logs/worker-0/scalars.jsonl"}
    done = harness.mpirun(
        2, Path("/bin/sh"), "-c", script, "sh", *call, "--model_dir", tmp_path, env=env, status=1
    )
    assert jobs.saved_steps(tmp_path) == logged_steps(tmp_path) > 0, done.stderr
    assert not is_long or logged_steps(tmp_path) == 1


def test_a_chief_does_not_wait_for_a_worker_that_is_stuck(community, start, zk_args, tmp_path):
    job = jobs.Job(start, zk_args, community, tmp_path, *ENDLESS, "--sync", servers=1)
    job.start("ps 0")
    with harness.dead_address() as address:  # it keeps the worker waiting for its graph
        place = [*zk_args, "--model_dir", tmp_path, "--ps_num=1", "--worker_num=2", "--task_index=1"]
        start("graph_trainer", *place, "--servers", address, "--connect_timeout=600")
        chief = job.start("worker 0")
        chief.wait_for(lambda: logged_steps(tmp_path), "its first step")
        stop_all(chief)


@pytest.mark.plain
def test_a_stopped_export_leaves_the_earlier_one(long_steps, start, tmp_path):
    harness.trainer(long_steps, tmp_path, *LONG_STEPS, "--batch_size=1", "--max_steps=1")
    (tmp_path / "ids").write_text("7\n")
    harness.trainer(long_steps, tmp_path, "--mode=export", "--id_file", tmp_path / "ids")
    before = harness.contents(tmp_path / "export")
    options = ["--model_dir", tmp_path, "--mode=export", "--overwrite", "--threads=1", "--format=tsv"]
    process = start("graph_trainer", "--data_dir", long_steps, *options)
    process.wait_for(lambda: "computing layer 2" in process.log(), "a layer that is stored")
    stop_all(process)
    assert "interrupted by SIGTERM" in process.log()
    assert harness.contents(tmp_path / "export") == before
    assert sorted(path.name for path in (tmp_path / "export").iterdir()) == sorted(before)


def test_the_first_process_of_a_container_stops_while_it_loads(start, tmp_path):
    if reason := harness.why_no_namespace():
        pytest.skip(reason)
    with harness.dead_address() as address:
        container = ["unshare", "--pid", "--kill-child"]
        process = start("graph_trainer", "--servers", address, "--model_dir", tmp_path, within=container)
        process.wait_for(lambda: "waiting" in process.log(), "the wait for the graph")
        pid = process.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)
        process.wait(128 + signal.SIGTERM)
