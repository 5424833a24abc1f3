"""Jobs on parameter servers and under MPI, as real processes: their results, and their faults."""

import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
import jobs
from bucket import Bucket
from communities import community_graph, community_nodes

SMALL = ["--dim=40", "--fanouts=3,3", "--batch_size=16"]
LONG = ["--dim=8", "--fanouts=2,2", "--batch_size=2", "--num_epochs=8", "--checkpoint_steps=25"]
LONG_BATCHES = 8 * 90
ROUNDING = 2e-5


@pytest.fixture
def new_job(start, zookeeper, community, tmp_path):
    def new_job(*options, model_dir=tmp_path / "M", **shape):
        return jobs.Job(start, zookeeper.new_args(), community, model_dir, *options, **shape)

    return new_job


def train_alone(graph, model_dir, *options, status=0):
    return harness.trainer(graph, model_dir, "--threads=1", *options, status=status)


def batches_learned(process):
    return int(re.findall(r"(\d+) batches took", process.log())[-1])


@pytest.mark.parametrize(
    "model",
    [
        ["--model=graphsage"],
        ["--model=scalable_gcn", "--id_embedding", "--history_gradients", "--optimizer=momentum"],
    ],
    ids=str,
)
def test_synchronous_workers_equal_accumulation(community, new_job, tmp_path, model):
    options = [*SMALL, *model, "--max_steps=20"]
    train_alone(community, tmp_path / "alone", *options, "--accumulate_steps=2")
    assert new_job(*options, "--sync").launch().finish()["steps"] == 20
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


def test_servers_keep_history_in_16_bits_as_one_process_does(community, new_job, tmp_path):
    options = [*SMALL, "--model=scalable_sage", "--dim=5", "--history_gradients", "--history_type=float16"]
    train_alone(community, tmp_path / "alone", *options, "--max_steps=12")
    assert new_job(*options, "--max_steps=12", "--sync", workers=1).launch().finish()["steps"] == 12
    assert jobs.final_state(tmp_path / "M")["history/0"]["values"].dtype == "float16"
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone")


def test_all_reduce_equals_accumulation_and_resumes(community, tmp_path):
    train_alone(community, tmp_path / "alone", *SMALL, "--max_steps=20", "--accumulate_steps=2")
    command = ["graph_trainer", "--collective", "--data_dir", community, "--threads=1", *SMALL]
    for steps in (9, 20):
        done = harness.mpirun(2, *command, "--model_dir", tmp_path / "M", f"--max_steps={steps}")
        assert json.loads(done.stdout)["steps"] == steps
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)
    refused = harness.mpirun(
        2, *command, "--model_dir", tmp_path / "no", "--model=scalable_sage", status=None
    )
    assert refused.returncode and "parameter servers" in refused.stderr


@pytest.mark.parametrize("replicas", [1, 2])
def test_all_reduce_with_rows_on_servers_equals_accumulation(community, start, tmp_path, replicas):
    model = [*SMALL, "--model=scalable_gcn", "--id_embedding", "--history_gradients", "--optimizer=momentum"]
    train_alone(community, tmp_path / "alone", *model, "--max_steps=20", "--accumulate_steps=2")
    zookeeper = harness.ZooKeeper(tmp_path)
    with harness.own_network() as network:
        zookeeper.launch("ZooKeeperServerMain", within=network)
        try:
            for steps in (9, 20):
                job = [
                    *zookeeper.new_args(),
                    "--model_dir",
                    tmp_path / "M",
                    "--ps_num=2",
                    f"--ps_replicas={replicas}",
                ]
                servers = [start("graph_ps", *job, "--task_index", i, within=network) for i in range(2)]
                ranks = ["--collective", "--data_dir", community, "--threads=1", f"--max_steps={steps}"]
                done = harness.mpirun(2, "graph_trainer", *job, *ranks, *model, network=network)
                assert json.loads(done.stdout)["steps"] == steps
                for server in servers:
                    server.wait()
        finally:
            zookeeper.stop()
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


@pytest.mark.plain
def test_all_reduce_with_servers_resumes_at_once_after_a_crash(community, start, tmp_path):
    zookeeper = harness.ZooKeeper(tmp_path)
    job = [*zookeeper.new_args(), "--model_dir", tmp_path / "M", "--ps_num=2"]
    ranks = ["graph_trainer", *job, "--collective", "--data_dir", community, *LONG, "--model=scalable_sage"]
    with harness.own_network() as network, ThreadPoolExecutor() as pool:
        zookeeper.launch("ZooKeeperServerMain", within=network)
        try:
            servers = [start("graph_ps", *job, "--task_index", i, within=network) for i in range(2)]
            for server in servers:
                server.first_line()
            first = pool.submit(
                harness.mpirun,
                2,
                *ranks,
                "--num_epochs=99999",
                "--peer_timeout=3",
                network=network,
                status=None,
            )
            harness.wait_until(lambda: jobs.saved_steps(tmp_path / "M") >= 25, "a checkpoint")
            for server in servers:
                server.kill()
            assert first.result().returncode
            steps = jobs.saved_steps(tmp_path / "M") + 10
            again = pool.submit(
                harness.mpirun, 2, *ranks, "--num_epochs=99999", f"--max_steps={steps}", network=network
            )
            for i in range(2):
                start("graph_ps", *job, "--task_index", i, within=network)
            assert json.loads(again.result().stdout)["steps"] == steps
        finally:
            zookeeper.stop()


def test_a_last_step_with_too_few_batches_is_still_the_same(community, new_job, tmp_path):
    options = [*SMALL, "--batch_size=26", "--num_epochs=1"]  # seven batches
    train_alone(community, tmp_path / "alone", *options, "--accumulate_steps=6")
    assert new_job(*options, "--sync", "--accumulate_steps=2", workers=3).launch().finish()["steps"] == 2
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


def test_a_checkpoint_resumes_on_any_number_of_servers_and_workers(community, new_job, tmp_path):
    options = [*SMALL, "--model=scalable_sage", "--id_embedding"]
    train_alone(community, tmp_path / "alone", *options, "--max_steps=14", "--accumulate_steps=2")
    new_job(*options, "--sync", "--max_steps=7").launch().finish()
    assert len(jobs.checkpoints(tmp_path / "M")[-1]["parts"]) == 2
    shutil.copytree(tmp_path / "M", tmp_path / "one")
    new_job(
        *options, "--sync", "--max_steps=14", "--accumulate_steps=2", workers=1, servers=3
    ).launch().finish()
    train_alone(community, tmp_path / "one", *options, "--max_steps=14", "--accumulate_steps=2")
    for resumed in ("M", "one"):
        jobs.assert_same_state(tmp_path / resumed, tmp_path / "alone", ROUNDING)


def test_asynchronous_workers_divide_the_batches_and_an_evaluator_scores_each_checkpoint(new_job):
    job = new_job(*LONG, "--evaluator", "--checkpoint_steps=100", "--keep_checkpoints=99").launch()
    result = job.finish()
    shares = [batches_learned(job[f"worker {i}"]) for i in range(2)]
    assert sum(shares) == result["steps"] == LONG_BATCHES and min(shares) > 0
    assert (jobs.final_state(job.model_dir)["dense"]["stamp"] == LONG_BATCHES).all()
    assert (result["restarts"], result["batches_reassigned"]) == ([], 0) and result["test_accuracy"] > 0.7
    scored = {c["steps"]: c["valid_score"] for c in jobs.checkpoints(job.model_dir) if c["steps"]}
    lines = (job.model_dir / "logs/evaluator/scalars.jsonl").read_text().splitlines()
    assert {line["step"]: line["valid/accuracy"] for line in map(json.loads, lines)} == pytest.approx(scored)
    assert result["valid_accuracy"] == max(scored.values())
    assert not any("warning" in process.log() for process in job.processes.values())


def test_a_lost_workers_batches_are_done_by_the_others(new_job):
    job = new_job(*LONG, "--log_steps=5").launch()
    job["worker 1"].wait_for((job.model_dir / "logs/worker-1").exists, "a few steps")
    job["worker 1"].kill()
    result = job.finish()
    assert result["steps"] == LONG_BATCHES and result["batches_reassigned"] > 0
    assert jobs.final_state(job.model_dir)["dense"]["stamp"].tolist() == [LONG_BATCHES]


@pytest.mark.parametrize("victim", ["worker 0", "ps 0", "ps 1"])
def test_an_asynchronous_job_survives_a_restart(new_job, victim):
    job = new_job(*LONG, "--dim=400", "--model=scalable_sage").launch()
    job.wait_for_step(25)
    job[victim].kill()
    saved = jobs.saved_steps(job.model_dir)
    job.start(victim)
    result = job.finish()
    [restart] = result["restarts"]
    assert result["epochs"] == 8 and restart["process"] == victim and result["steps"] == LONG_BATCHES
    assert (jobs.final_state(job.model_dir)["dense"]["stamp"] == LONG_BATCHES).all()
    if victim == "worker 0":
        assert restart == {"process": victim, "steps_lost": 0}
    else:
        loaded = int(re.search(r"as of step (\d+)", job[victim].log())[1])
        assert restart["rewound_to_step"] == loaded >= saved
        assert loaded + restart["steps_lost"] <= LONG_BATCHES


@pytest.mark.plain
@pytest.mark.parametrize("victim", ["worker 0", "worker 1", "ps 1"])
def test_a_synchronous_job_rewinds_as_a_whole(community, new_job, tmp_path, victim):
    job = new_job(*LONG, "--sync", "--optimizer=sgd").launch()
    job.wait_for_step(25)
    job[victim].kill()
    job.start(victim)
    [restart] = job.finish()["restarts"]
    assert restart["process"] == victim and restart["rewound_to_step"] >= 25
    assert ("steps_lost" in restart) == (victim != "worker 0")
    train_alone(community, tmp_path / "alone", *LONG, "--accumulate_steps=2", "--optimizer=sgd")
    jobs.assert_same_state(job.model_dir, tmp_path / "alone", ROUNDING)


@pytest.mark.plain
@pytest.mark.parametrize("victim", ["worker 0", "worker 1", "ps 1"])
def test_a_frozen_process_that_wakes_after_its_replacement_leaves(new_job, victim):
    job = new_job(*LONG, "--num_epochs=99999").launch()
    job.wait_for_step(25)
    frozen, members = job[victim], job.run_file()["members"]
    frozen.process.send_signal(signal.SIGSTOP)
    job.start(victim).wait_for(lambda: job.run_file()["members"] != members, "the chief to notice")
    job.wait_for_step(jobs.saved_steps(job.model_dir) + 25)
    frozen.process.send_signal(signal.SIGCONT)
    frozen.wait(1)
    assert "another process has taken this one's place" in frozen.log()
    job.wait_for_step(jobs.saved_steps(job.model_dir) + 25)
    assert job.run_file()["status"] == "running"
    job["worker 0"].stop(status=1)


@pytest.mark.plain
@pytest.mark.parametrize(
    ("victim", "how"), [("worker 1", ["--sync"]), ("worker 0", []), ("ps 0", [])], ids=str
)
def test_losing_a_needed_process_for_good_ends_the_job_by_name(new_job, victim, how):
    job = new_job(*LONG, *how, "--num_epochs=99999", patience=3).launch()
    job.wait_for_step(25)
    job[victim].kill()
    assert job.finish(status=1) is None
    for name in set(job.names) - {victim}:
        assert re.search(f"error: .*{victim} (has been gone|at \\S+ has not answered)", job[name].log())


def test_a_fault_in_one_worker_ends_them_all(new_job):
    job = new_job(*LONG, "--learning_rate=1e30").launch()
    job.finish(status=1)
    assert all("the loss is not finite" in process.log() for process in job.processes.values())


def test_a_process_that_cannot_see_the_chiefs_folder_says_so(new_job, tmp_path):
    job = new_job(*LONG, "--num_epochs=99999")
    for name in job.names:
        job.start(name, *(["--model_dir", tmp_path / "elsewhere"] if name == "worker 1" else []))
    job["worker 1"].wait(1)
    assert "every process must see the chief's --model_dir" in job["worker 1"].log()
    job["worker 0"].stop(status=1)


@pytest.mark.parametrize(
    ("name", "words"), [("worker 0", "ps 0 has not started"), ("ps 1", "worker 0 is not there")]
)
def test_a_process_alone_gives_up_and_says_why(new_job, name, words):
    process = new_job(*SMALL, patience=1).start(name)
    process.wait(1)
    assert words in process.log()


def test_workers_that_host_shards_wait_for_each_others_restart_and_then_fail_by_name(new_job):
    job = new_job(*LONG, "--host_shard", "--num_epochs=99999", "--connect_timeout=4").launch()
    job.wait_for_step(25)
    job["worker 1"].kill()
    job.start("worker 1")
    job.wait_for_step(jobs.saved_steps(job.model_dir) + 100)
    job["worker 1"].kill()
    job.finish(status=1)
    assert "shard 1 of 2 has no server" in job["worker 0"].log()


def test_hosted_shards_give_the_same_model(community, new_job, tmp_path):
    train_alone(community, tmp_path / "alone", *SMALL, "--max_steps=10", "--accumulate_steps=2")
    new_job(*SMALL, "--max_steps=10", "--sync", "--host_shard", "--evaluator", servers=1).launch().finish()
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


def test_hosting_workers_take_seeds_by_shard_and_one_process_can_resume(start, zookeeper, tmp_path):
    graph = community_graph(tmp_path, community_nodes(), "--placement=locality")
    options = [*SMALL, "--max_steps=4", "--sync", "--host_shard"]
    job = jobs.Job(start, zookeeper.new_args(), graph, tmp_path / "M", *options, servers=1)
    job.launch().finish()
    assert all("its seeds from one of 2 shards" in job[f"worker {i}"].log() for i in range(2))
    train_alone(graph, tmp_path / "M", "--max_steps=9", "--accumulate_steps=2")
    train_alone(graph, tmp_path / "alone", *SMALL, "--max_steps=9", "--accumulate_steps=2", "--seed_shards=2")
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)
    warm = train_alone(graph, tmp_path / "warm", "--warm_start", tmp_path / "M", "--max_steps=1")
    assert "shards" not in warm.stderr
    assert "shards" not in train_alone(graph, tmp_path / "M", "--mode=evaluate").stderr


def test_asynchronous_hosting_workers_mix_their_seeds(start, zookeeper, tmp_path):
    graph = community_graph(tmp_path, community_nodes(), "--placement=locality")
    options = [*SMALL, "--max_steps=4", "--host_shard"]
    job = jobs.Job(start, zookeeper.new_args(), graph, tmp_path / "M", *options, servers=1)
    job.launch().finish()
    assert "its seeds from one of" not in job["worker 0"].log()


@pytest.mark.parametrize("moves", [{}, {"1": "3", "3": "1"}])
def test_the_whole_graph_decides_whether_seeds_go_by_shard(start, zookeeper, tmp_path, moves):
    """The chief's own shard is as hashing left it. Ranks that each went by their own would disagree."""
    (tmp_path / "e.csv").write_text("src,dst\n" + "".join(f"{i},n{i % 9}\n" for i in range(60)))
    tables = [f"--edges=user:buys:item={tmp_path}/e.csv", "--reverse"]
    hashed = harness.partition(tmp_path / "hashed", *tables)
    rows = harness.run("graph_query", "--data_dir", hashed, "dump", "placement").stdout
    (tmp_path / "p.csv").write_text(re.sub(r"\d$", lambda p: moves.get(p[0], p[0]), rows, flags=re.MULTILINE))
    graph = harness.partition(tmp_path / "G", *tables, "--placement", tmp_path / "p.csv")
    options = [*SMALL, "--task=unsupervised", "--max_steps=1", "--sync", "--host_shard"]
    job = jobs.Job(start, zookeeper.new_args(), graph, tmp_path / "M", *options, servers=1)
    job.launch().finish()
    assert ("one of 2 shards" in job["worker 0"].log()) == bool(moves)


def test_the_batches_of_a_lost_workers_shard_go_to_the_others(start, zookeeper, tmp_path):
    graph = community_graph(tmp_path, community_nodes(), "--placement=locality")
    options = [*LONG, "--host_shard", "--shard_num=2"]
    job = jobs.Job(
        start, zookeeper.new_args(), graph, tmp_path / "M", *options, workers=3, servers=1
    ).launch()
    job.wait_for_step(25)
    job["worker 2"].kill()
    assert job.finish()["steps"] == LONG_BATCHES


def test_overwriting_a_killed_job_starts_afresh_with_other_options(new_job):
    job = new_job(*LONG, "--num_epochs=99999").launch()
    job.wait_for_step(25)
    for process in job.processes.values():
        process.kill()
    for name in job.names:
        job.start(name, *([] if name.startswith("ps") else ["--overwrite", "--dim=12", "--max_steps=30"]))
    result = job.finish()
    assert (result["steps"], result["restarts"]) == (30, [])
    assert all(checkpoint["steps"] <= 30 for checkpoint in jobs.checkpoints(job.model_dir))


def test_mistaken_commands_do_not_harm_a_live_job(community, new_job):
    job = new_job(*LONG, "--num_epochs=99999").launch()
    job.wait_for_step(25)
    assert "another run is writing" in train_alone(community, job.model_dir, *LONG, status=1).stderr
    job["worker 1"].kill()
    job.start("worker 1", "--dim=12").wait(2)
    assert "--dim" in job["worker 1"].log()
    job.wait_for_step(jobs.saved_steps(job.model_dir) + 25)
    assert job.run_file()["status"] == "running"
    job["worker 0"].stop(status=1)


def assert_goes_on(job, members):
    job.wait_for_step(jobs.saved_steps(job.model_dir) + 25)
    assert (job.run_file()["status"], job.run_file()["members"]) == ("running", members)
    assert all(process.process.poll() is None for process in job.processes.values())
    assert not any("warning" in process.log() for process in job.processes.values())


@pytest.mark.plain
def test_a_second_job_is_refused_and_harms_nothing(community, start, zookeeper, tmp_path):
    def launch(place, folder, *more):
        options = [*LONG, "--num_epochs=99999", *more]
        return jobs.Job(start, place, community, tmp_path / folder, *options, servers=1).launch()

    place = zookeeper.new_args()
    first = launch(place, "M")
    first.wait_for_step(25)
    members = first.run_file()["members"]
    for its_place, folder, more, words in [
        (zookeeper.new_args(), "M", [], "another run is writing"),
        (zookeeper.new_args(), "M", ["--overwrite"], "another run is writing"),
        (place, "other", [], "a job is running under this --zk_path"),
        (place, "M", ["--overwrite"], "a job is running under this --zk_path"),
    ]:
        for process in launch(its_place, folder, *more).processes.values():
            process.wait(1)
            assert words in process.log()
        assert_goes_on(first, members)
    assert not (tmp_path / "other").exists()

    first["worker 0"].kill()  # its place is kept for it
    intruder = jobs.Job(start, place, community, tmp_path / "other", *LONG, servers=1).start("worker 0")
    intruder.wait(1)
    assert "its ps 0 is alive" in intruder.log()
    first.start("worker 0")
    first.wait_for_step(jobs.saved_steps(first.model_dir) + 25)


def test_of_two_jobs_that_start_together_one_gets_the_path(community, start, zk_args, tmp_path):
    both = [
        jobs.Job(
            start, zk_args, community, tmp_path / name, *LONG, "--num_epochs=99999", workers=1, servers=1
        )
        for name in "AB"
    ]
    for name, order in [("ps 0", both), ("worker 0", both[::-1])]:
        for job in order:
            job.start(name)
    [winner] = harness.wait_until(
        lambda: [job for job in both if jobs.saved_steps(job.model_dir) > 0], "a step"
    )
    [loser] = [job for job in both if job is not winner]
    for process in loser.processes.values():
        process.wait(1)
    winner.wait_for_step(jobs.saved_steps(winner.model_dir) + 25)


def test_a_second_run_is_refused_on_a_store_without_locks(community, start, tmp_path):
    with Bucket(tmp_path) as bucket:
        call = ["graph_trainer", "--data_dir", community, "--model_dir", "s3://b/M", "--threads=1", *LONG]
        first = start(*call, "--num_epochs=99999", env=bucket.environment)
        first.wait_for(lambda: "/b/M/model.bin" in bucket.objects, "a model")
        second = harness.run(*call, "--overwrite", env=bucket.environment, status=1)
        assert "another run is writing" in second.stderr
        first.stop(status=1)
        assert "interrupted by SIGTERM" in first.log() and "/b/M/lease.json" not in bucket.objects


def remove(folder):
    shutil.rmtree(folder.rename(folder.with_name("removed")), ignore_errors=True)


def put_another_jobs_file(folder):
    run = jobs.read_json(folder / "job.json")
    run |= {"run": run["run"] + 1, "members": [member + 1 for member in run["members"]]}
    (folder / "new").write_text(json.dumps(run))
    (folder / "new").rename(folder / "job.json")


@pytest.mark.parametrize(("harm", "how"), [(remove, []), (put_another_jobs_file, ["--sync"])])
def test_a_job_whose_folder_is_removed_or_overwritten_ends(new_job, harm, how):
    job = new_job(*LONG, *how, "--num_epochs=99999", "--evaluator", servers=1).launch()
    job.wait_for_step(25)
    harm(job.model_dir)
    ended = [process.process for process in job.processes.values()]
    harness.wait_until(lambda: None not in [process.poll() for process in ended], "all to end", timeout=20)
    for process in job.processes.values():
        process.wait(1)
        assert re.search(f"error: .*{job.model_dir}", process.log()) and process.log().count("warning") <= 1


def test_a_lone_run_leaves_a_folder_that_is_no_longer_its_own(community, start, tmp_path):
    folder = tmp_path / "M"
    options = [*LONG, "--num_epochs=99999", "--learning_rate=0", "--checkpoint_steps=999999999"]
    first = start("graph_trainer", "--data_dir", community, "--model_dir", folder, *options)
    first.wait_for((folder / "model.bin").exists, "its one model, after which it writes none")
    first.process.send_signal(signal.SIGSTOP)
    remove(folder)
    train_alone(community, folder, *SMALL, "--max_steps=3")
    second = {
        name: (folder / name).read_bytes() for name in ("model.bin", "result.json", "checkpoints/index.json")
    }
    first.process.send_signal(signal.SIGCONT)
    harness.wait_until(lambda: first.process.poll() is not None, "its end", timeout=20)
    first.wait(1)
    assert second == {name: (folder / name).read_bytes() for name in second}


def test_workers_take_the_chiefs_training_options(community, new_job, tmp_path):
    options = ["--model=scalable_sage", "--dropout=0.6", "--refresh=3", "--max_steps=10"]
    train_alone(community, tmp_path / "alone", *SMALL, *options, "--accumulate_steps=2")
    job = new_job(servers=1)
    job.start("ps 0")
    job.start("worker 0", *SMALL, *options, "--sync")
    job.start("worker 1", "--prefetch=5", "--threads=2")
    job.finish()
    jobs.assert_same_state(tmp_path / "M", tmp_path / "alone", ROUNDING)


def test_a_worker_with_another_training_option_is_refused_by_name(new_job):
    job = new_job(*LONG, "--num_epochs=99999", "--evaluator", servers=1).launch()
    job.wait_for_step(25)
    for name in ("worker 1", "evaluator 0"):
        job[name].kill()
    for name, option, words in [
        ("worker 1", "--dropout=0.5", "--dropout is 0.5 here, and the chief's is 0.2"),
        ("worker 1", "--optimizer=sgd", "--optimizer is sgd here, and the chief's is adam"),
        ("worker 1", "--max_steps=7", "--max_steps is 7 here, and the chief's is none"),
        ("evaluator 0", "--eval_fanouts=1,1", "--eval_fanouts is 1,1 here"),
    ]:
        job.start(name, option).wait(2)
        assert words in job[name].log()
    assert job.run_file()["status"] == "running"


@pytest.mark.parametrize("option", ["--dropout=0.5", "--learning_rate=0.5", "--fanouts=2,2"])
def test_ranks_with_different_options_are_refused_by_name(community, tmp_path, option):
    call = ["--collective", "--data_dir", community, "--model_dir", tmp_path, *SMALL, "--max_steps=2"]
    second = [":", "-n", 1, harness.program_path("graph_trainer"), *call, "--prefetch=3", option]
    refused = harness.mpirun(1, "graph_trainer", *call, *second, status=None)
    assert refused.returncode and f"the ranks differ in {option.split('=')[0]}" in refused.stderr


def test_the_chiefs_refusal_reaches_a_server_that_waits(community, new_job, tmp_path):
    train_alone(community, tmp_path / "M", *SMALL, "--max_steps=2")
    job = new_job(*SMALL, "--dim=12", servers=1)
    server = job.start("ps 0")
    server.wait_for(lambda: "waiting for the chief" in server.log(), "the server to wait")
    job.start("worker 0").wait(2)
    server.wait(1)
    assert re.search("worker 0 says: .*--dim", server.log())


def test_a_damaged_job_file_is_overwritten_and_a_lone_run_retires_it(community, new_job, tmp_path):
    (tmp_path / "M").mkdir()
    (tmp_path / "M/job.json").write_text("{damaged")
    assert new_job(*SMALL, "--max_steps=3", "--overwrite").launch().finish()["steps"] == 3
    train_alone(community, tmp_path / "M", *SMALL, "--max_steps=5")
    assert not (tmp_path / "M/job.json").exists()


def test_a_server_waits_to_be_let_in_for_the_chiefs_step_timeout(start, zk_args, tmp_path):
    place = [*zk_args, "--model_dir", tmp_path, "--ps_num=1"]
    with harness.dead_address() as address:  # it keeps the chief waiting for its graph
        start("graph_trainer", *place, "--servers", address, "--step_timeout=0.1")
        server = start("graph_ps", *place)
        server.wait(1)
    assert "(--step_timeout): worker 0 has not let this process into a run" in server.log()
