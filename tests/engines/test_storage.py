"""Every path on a real MinIO and on a real HDFS, also while they restart."""

import contextlib
import getpass
import json
import re
import signal
import threading
import uuid

import numpy as np
import pytest

import exports
import hadoop
import harness
import stores
from harness import fingerprint, run

TRAINING = ["--model=graphsage", "--dim=16", "--fanouts=5,5", "--batch_size=64", "--threads=1"]


@pytest.fixture(scope="module")
def minio(engine, tmp_path_factory):
    with stores.Minio(engine("minio"), tmp_path_factory.mktemp("minio")) as store:
        yield store


@pytest.fixture(scope="module")
def hdfs(engine, tmp_path_factory):
    with hadoop.Hdfs(engine("hadoop"), tmp_path_factory.mktemp("hdfs"), {"dfs.ls.limit": 7}) as cluster:
        store = stores.WebHdfs(cluster)
        store.ask("PUT", "", "SETPERMISSION&permission=777", getpass.getuser())
        yield store


@pytest.fixture(params=["minio", "hdfs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def top():
    """A folder of the test's own, whose name needs escaping."""
    return f"{uuid.uuid4().hex[:8]} a+b=é&%41"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """A partition of these is over 16 MiB, and so goes to S3 in parts."""
    folder, rng, count = tmp_path_factory.mktemp("tables"), np.random.default_rng(0), 9000
    labels = np.arange(count) % 3
    arrays = {"x": (rng.normal(size=(count, 1100)) + labels[:, None]).astype(np.float32), "y": labels}
    arrays |= {"edge_index": rng.integers(count, size=(2, 8 * count))}
    arrays |= {f"{split}_idx": np.arange(600) + 600 * i for i, split in enumerate(["train", "valid", "test"])}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def fetch(store, folder, into):
    into.mkdir()
    for name in store.names(folder):
        (into / name).write_bytes(store.get(f"{folder}/{name}"))
    return into


@pytest.mark.parametrize("restarts", [False, True], ids=["steady", "restarting"])
def test_from_tables_to_embeddings(store, top, tables, tmp_path, cleanup, start, restarts):
    local = harness.partition(tmp_path / "G", "--numpy", tables, "--num_partitions=2")
    run("graph_trainer", "--data_dir", local, "--model_dir", tmp_path / "M", *TRAINING, "--num_epochs=4")
    exports.export(local, tmp_path / "M", tmp_path / "E", "--threads=1")

    store.put({f"{top}/in/{path.name}": path for path in tables.iterdir()})
    wire, url = cleanup.enter_context(stores.Tripwire(store)), f"{store.url}/{top}"
    env = wire.environment

    def step(pattern, count, *command):
        with wire.restarting_at(pattern, count) if restarts else contextlib.nullcontext():
            return run(*command, env=env, timeout=300)

    importing = ["graph_partition", "--numpy", f"{url}/in", "--num_partitions=2", "--output", f"{url}/G"]
    step(r"GET .*x\.npy", 4, *importing)
    step(r"partNumber=2|op=RENAME", 1, *importing, "--overwrite")
    if isinstance(store, stores.Minio):
        assert not store.open_uploads()
    assert [name.split("-")[0] for name in store.names(f"{top}/G")] == ["manifest.json", "part", "part"]
    assert fingerprint(fetch(store, f"{top}/G", tmp_path / "fetched")) == fingerprint(local)

    addresses = []
    for shard in range(2):
        wire.requests.clear()
        with wire.restarting_at("GET .*part-") if restarts and shard else contextlib.nullcontext():
            server = start(
                "graph_server", "--data_dir", f"{url}/G", "--shard_num=2", "--shard_idx", shard, env=env
            )
            addresses.append(server.first_line().split()[1])
        assert {f"part-0000{p}" for p in range(2) for r in wire.requests if f"part-0000{p}" in r} == {
            f"part-0000{shard}"
        }

    trainer = ["graph_trainer", "--servers", ",".join(addresses), "--model_dir", f"{url}/M"]
    step(r"PUT .*/checkpoints/.", 5, *trainer, *TRAINING, "--num_epochs=2", "--checkpoint_steps=5")
    resumed = step(r"GET .*\.rows", 1, *trainer, *TRAINING, "--num_epochs=4")
    assert "resum" in resumed.stderr
    result, expected = (
        json.loads(store.get(f"{top}/M/result.json")),
        json.loads((tmp_path / "M/result.json").read_text()),
    )
    assert (result["steps"], result["test_accuracy"]) == (expected["steps"], expected["test_accuracy"])
    assert result["test_accuracy"] > 0.9
    steps = [
        json.loads(line)["step"] for line in store.get(f"{top}/M/logs/worker-0/scalars.jsonl").splitlines()
    ]
    assert steps == sorted(steps) and steps[0] <= expected["steps"] / 2 and steps[-1] == expected["steps"]

    step(
        r"PUT .*embedding|op=RENAME.*embedding",
        1,
        *trainer,
        "--mode=export",
        "--threads=1",
        "--output",
        f"{url}/E",
    )
    assert store.names(f"{top}/E") == sorted(path.name for path in (tmp_path / "E").iterdir())
    for name in ("embedding.npy", "id.txt"):
        assert store.get(f"{top}/E/{name}") == (tmp_path / "E" / name).read_bytes()
    nearest = ["graph_query", "--data_dir", local, "nearest", "7", "--export"]
    assert run(*nearest, f"{url}/E", env=env).stdout == run(*nearest, tmp_path / "E").stdout


def test_a_job_with_parameter_servers(store, top, ring_graph, tmp_path, cleanup):
    store.put({f"{top}/G/{path.name}": path for path in ring_graph.iterdir()})
    wire, url = cleanup.enter_context(stores.Tripwire(store)), f"{store.url}/{top}"
    cluster = ["graph_cluster", "--data_dir", f"{url}/G", "--shards=2", "--mmap", "--workers=2"]
    job = [
        "--",
        "--model=scalable_sage",
        "--batch_size=4",
        "--checkpoint_steps=20",
        "--model_dir",
        f"{url}/M",
    ]
    with wire.restarting_at(r"PUT .*\.rows|op=RENAME.*\.rows", 4):
        first = json.loads(
            run(*cluster, "--ps=2", *job, "--num_epochs=10", env=wire.environment, timeout=300).stdout
        )
    second = run(*cluster, "--ps=1", *job, "--num_epochs=20", env=store.environment())
    assert json.loads(second.stdout)["steps"] == 2 * first["steps"] and "resum" in second.stderr
    assert json.loads(store.get(f"{top}/M/job.json"))["status"] == "succeeded"

    exporting = ["--", "--mode=export", "--model_dir", f"{url}/M", "--output", f"{url}/E"]
    run(*cluster, *exporting, env=store.environment())
    ids, _ = exports.read_embeddings(fetch(store, f"{top}/E", tmp_path / "E"))
    assert sorted(map(int, ids)) == list(range(60))

    again = [
        "graph_trainer",
        "--data_dir",
        f"{url}/G",
        "--model_dir",
        f"{url}/M",
        "--model=gcn",
        "--num_epochs=1",
    ]
    assert "--model is gcn" in run(*again, env=store.environment(), status=2).stderr
    run(*again, "--overwrite", env=store.environment())
    assert store.names(f"{top}/M/logs") == ["worker-0"]


@pytest.mark.parametrize(
    "late",
    [
        r"(POST .*/model.bin\?uploadId|PUT .*op=RENAME.*/model.bin&)",
        r"PUT .*/result.json\?op=RENAME",  # a removal, which MinIO does whatever its condition
    ],
    ids=["write", "removal"],
)
def test_a_replaced_trainer_changes_nothing(store, top, ring_graph, cleanup, start, late):
    if isinstance(store, stores.Minio) and "result" in late:
        pytest.skip("MinIO has no conditional removals")
    wire, held, released = cleanup.enter_context(stores.Tripwire(store)), threading.Event(), threading.Event()
    cleanup.callback(released.set)

    def hold_once(request):
        if re.match(late, request) and not held.is_set():
            held.set()
            released.wait()

    def files():
        return store.names(f"{top}/M"), [
            store.get(f"{top}/M/{name}") for name in ("model.bin", "result.json")
        ]

    call = ["graph_trainer", "--data_dir", ring_graph, "--model_dir", f"{store.url}/{top}/M", *TRAINING]
    call += ["--num_epochs=1", "--overwrite"]
    run(*call, "--seed=1", env=store.environment())
    wire.on_request = hold_once
    old = start(*call, "--seed=2", env=wire.environment)
    old.wait_for(held.is_set, "that request")
    old.process.send_signal(signal.SIGSTOP)
    run(*call, "--seed=3", env=store.environment())
    left = files()
    released.set()
    old.process.send_signal(signal.SIGCONT)
    old.wait(1)
    assert "another process has taken this one's place" in old.log()
    assert files() == left and left[0] == ["checkpoints", "logs", "model.bin", "result.json"]


def test_folders_and_patterns_of_more_than_a_page(store, top, tmp_path):
    count = 1100 if isinstance(store, stores.Minio) else 30
    files = {f"{top}/day={i % 2}/_SUCCESS": tmp_path / "empty" for i in range(2)}
    (tmp_path / "empty").touch()
    for i in range(count):
        (tmp_path / f"{i}.csv").write_text(f"src,dst\n{i},{i + 1}\n")
        files[f"{top}/day={int(i < 5)}/part {i}+.csv"] = tmp_path / f"{i}.csv"
    store.put(files)
    for word, edges in [
        ("day=0", count - 5),
        ("day=0/", count - 5),
        ("day=*/part*", count),
        ("day=1/*[34]+.csv", 2),
    ]:
        output = ["--output", tmp_path / "G", "--overwrite"]
        run("graph_partition", "--edges", f"link={store.url}/{top}/{word}", *output, env=store.environment())
        assert harness.query(tmp_path / "G", "info")[0]["edges"] == edges


def test_nothing_is_lost_or_left(store, top, tmp_path):
    (tmp_path / "good.csv").write_text("src,dst\n1,2\n")
    (tmp_path / "bad.csv").write_text("src,dst,weight\n1,2,-1\n")
    store.put({f"{top}/notes.txt": tmp_path / "good.csv"})

    def build(edges, folder, *more, status=0):
        output = ["--output", f"{store.url}/{top}/{folder}", *more]
        return run(
            "graph_partition", "--edges", tmp_path / edges, *output, env=store.environment(), status=status
        ).stderr

    build("good.csv", "G")
    before = store.names(f"{top}/G")
    assert "--overwrite" in build("good.csv", "G", status=1)
    assert "weight" in build("bad.csv", "G", "--overwrite", status=1)
    assert "weight" in build("bad.csv", "new/G", status=1)
    assert "notes.txt" in build("good.csv", "notes.txt", status=1)
    assert store.names(f"{top}/G") == before and store.names(top) == ["G", "notes.txt"]
    run("graph_partition", "--verify", f"{store.url}/{top}/G", env=store.environment())


def failure(url, env, *more):
    return run("graph_partition", "--edges", url, "--dry_run", *more, env=env, status=1, timeout=15).stderr


def test_s3_says_what_is_wrong(minio):
    env = minio.environment()
    assert "No such file" in failure("s3://data/absent.csv", env)
    assert "NoSuchBucket: The specified bucket does not exist" in failure("s3://absent/edges.csv", env)
    wrong = failure("s3://data/edges.csv", env | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    assert "SignatureDoesNotMatch: The request signature" in wrong and "not-the-secret" not in wrong
    nobody = failure("s3://data/edges.csv", env | {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    assert "AccessDenied" in nobody and "anonymous" in nobody


def test_s3_takes_a_profile(minio, ring_graph, top, tmp_path):
    minio.put({f"{top}/{path.name}": path for path in ring_graph.iterdir()})
    (tmp_path / ".aws").mkdir()
    keys = f"aws_access_key_id = {minio.KEY}\r\naws_secret_access_key={minio.SECRET}\r\n"
    (tmp_path / ".aws/credentials").write_text(f"[default]\naws_access_key_id = other\n[work]\r\n{keys}")
    (tmp_path / ".aws/config").write_text("[profile work]\nregion = eu-north-1\n")
    env = minio.environment() | {
        "HOME": tmp_path,
        "AWS_PROFILE": "work",
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
    }
    assert fingerprint(f"s3a://data/{top}", env) == fingerprint(ring_graph)


def test_hdfs_urls_and_errors(hdfs, ring_graph, top):
    hdfs.put({f"{top}/{path.name}": path for path in ring_graph.iterdir()})
    env = hdfs.environment()
    for url in (hdfs.url, "hdfs://", f"webhdfs://{hdfs.http}"):
        assert fingerprint(f"{url}/{top}", env) == fingerprint(ring_graph)
    assert "RPC port" in failure(f"web{hdfs.url}/edges.csv", env)
    hdfs.ask("PUT", top, "SETPERMISSION&permission=700")
    denied = failure(f"{hdfs.url}/{top}/edges.csv", env | {"HADOOP_USER_NAME": "stranger"})
    assert "AccessControlException: Permission denied: user=stranger" in denied
