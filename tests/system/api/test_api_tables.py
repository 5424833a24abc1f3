"""Tables through the C API. Most tests run in this process and on three servers, with one expectation."""

import concurrent.futures
import contextlib
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import harness
from bucket import Bucket
from capi import Error
from table_calls import HEADER, Model, Servers, Store, read_file

ADAM = {"width": 5, "optimizer": "adam", "learning_rate": 0.05}
KEYS = np.arange(300, dtype=np.uint64) * np.uint64(2**55 + 1)


@pytest.fixture(scope="module")
def servers(session_zookeeper):
    with contextlib.ExitStack() as stack:

        def start(*args):
            return stack.enter_context(harness.Background(*args))

        yield Servers(start, stack, session_zookeeper.new_args(), 3)


@pytest.fixture
def remote(servers):
    with Store(**servers.conf, chunk_bytes=1024) as store:  # so that pulls, saves and loads have many pieces
        yield store
        for name in store.names():
            store.drop(name)


@pytest.fixture
def local():
    with Store() as store:
        yield store


@pytest.fixture(params=["local", "remote"])
def store(request):
    return request.getfixturevalue(request.param)


def train(table, keys=KEYS, steps=5, seed=0):
    random = np.random.default_rng(seed)
    for _ in range(steps):
        table.push(keys[random.integers(len(keys), size=100)], random.normal(size=(100, table.width)))


@pytest.mark.parametrize("kind", ["integers", "ids"])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd", "learning_rate": 0.01},
        {"optimizer": "adagrad", "learning_rate": 0.05, "initial_accumulator": 0.1, "eps": 1e-3},
        {"optimizer": "adam", "learning_rate": 0.01, "beta1": 0.8, "beta2": 0.9, "eps": 1e-2},
    ],
    ids=lambda settings: settings["optimizer"],
)
def test_steps_match_the_model_and_are_the_same_bytes_anywhere(local, remote, kind, settings):
    keys = KEYS if kind == "integers" else np.array([f"user:{i}" for i in range(len(KEYS))])
    tables = [store.create("t", width=19, keys=kind, seed=3, **settings) for store in (local, remote)]
    model, random = Model(tables[0].pull(keys), **settings), np.random.default_rng(1)
    assert tables[0].describe() == (0, 0)
    for step in range(100):
        rows = random.integers(250, size=0 if step == 7 else 60)
        gradients = random.normal(size=(len(rows), 19)).astype(np.float32)
        rate = None if step % 3 else step / 1e4
        model.push(rows, gradients, rate)
        for table in tables:
            table.push(keys[rows], gradients, rate)
    here, there = (table.pull_written(keys) for table in tables)
    np.testing.assert_allclose(here[0], model.values, rtol=0, atol=1e-5)
    assert here[0].tobytes() == there[0].tobytes()
    assert here[1].tolist() == there[1].tolist() == [True] * 250 + [False] * 50
    assert tables[0].describe() == tables[1].describe() == (250, 100)


def test_ranks_that_name_their_step_make_one_step(store):
    whole, shared = store.create("whole", **ADAM), store.create("shared", **ADAM)
    for step, gradients in enumerate(np.random.default_rng(0).normal(size=(5, len(KEYS), 5)), 1):
        whole.push(KEYS, gradients)
        for rank in range(3):
            shared.push(KEYS[rank::3], gradients[rank::3], step=step)
    assert shared.pull(KEYS).tobytes() == whole.pull(KEYS).tobytes()
    assert shared.describe() == (len(KEYS), 5)


def test_rows_start_as_the_settings_say(local):
    def start(name, **settings):
        return local.create(name, width=33, optimizer="sgd", **settings).pull(np.arange(20000)).astype(float)

    normal = start("normal", init_scale=2) / 2
    moments = [(normal**power).mean() for power in (1, 2, 3, 4)]
    assert moments == pytest.approx([0, 1, 0, 3], abs=0.03)
    assert (abs(normal) > 1.96).mean() == pytest.approx(0.05, abs=0.002)
    assert abs(np.cov(normal.T) - np.eye(33)).max() < 0.04
    assert abs(np.corrcoef(normal.ravel(), start("other", seed=1).ravel())[0, 1]) < 0.01
    uniform = start("uniform", init="uniform", init_scale=0.5)
    assert np.quantile(uniform, [0, 0.25, 0.5, 1]) == pytest.approx([-0.5, -0.25, 0, 0.5], abs=0.005)
    assert not start("zero", init="zero").any()


def test_a_history_table_takes_only_assignments(store):
    table = store.create("history", width=2, keys="ids")
    table.assign(["a", "", "a"], [[1, 1], [2, 2], [3, 4]])
    values, written = table.pull_written(["a", "b", ""])
    assert (values.tolist(), written.tolist()) == ([[3, 4], [0, 0], [2, 2]], [True, False, True])
    with pytest.raises(Error, match='EINVAL: the table "history" has no optimizer'):
        table.push(["a"], [[1, 1]])


def test_an_assignment_keeps_the_optimizers_state(store):
    table = store.create("t", width=1, optimizer="adagrad", learning_rate=1, initial_accumulator=9)
    table.assign([1], [[10]])
    table.push([1], [[4]])  # 4 / sqrt(9 + 16)
    assert table.pull([1]).item() == pytest.approx(9.2)
    table.assign([1], [[0]])
    table.push([1], [[12]])  # 12 / sqrt(25 + 144)
    assert table.pull([1]).item() == pytest.approx(-12 / 13)


def test_names_are_created_listed_and_dropped(store):
    table = store.create("b", **ADAM)
    train(table)
    assert store.create("b", **ADAM, beta1=0.9).describe() == store.open("b").describe() == table.describe()
    with pytest.raises(Error, match=r'^EMISMATCH: the table "b" exists with learning_rate 0.05, not 0.1$'):
        store.create("b", **ADAM | {"learning_rate": 0.1})
    store.create("a", width=1)
    assert store.names() == ["a", "b"]
    store.drop("b")
    assert store.names() == ["a"]
    for use in (
        lambda: store.open("b"),
        lambda: store.drop("b"),
        lambda: table.pull([1]),
        lambda: train(table),
    ):
        with pytest.raises(Error, match=r'^ENOTFOUND: there is no table "b"$'):
            use()
    store.create("b", width=6)
    with pytest.raises(Error, match='EMISMATCH: the table "b" exists with width 6, not 5'):
        table.pull([1])


def test_bad_input_changes_no_row(store):
    table = store.create("t", **ADAM)
    train(table)
    before, ones = (table.describe(), table.pull(KEYS).tobytes()), np.ones((len(KEYS), 5))
    spoiled = ones.copy()
    spoiled[299, 4] = np.nan
    for use, words in [
        (lambda: table.push(KEYS, ones[:, :4]), "has width 5, not 4"),
        (lambda: table.push(["a"], ones[:1]), "are integers, not ids"),
        (lambda: table.push(KEYS, spoiled), f"a gradient of the key {KEYS[299]}, in row 299, is not finite"),
        (lambda: table.assign(KEYS, spoiled), "a value of the key"),
        (lambda: table.push([0, 7, 7], ones[:3] * 3e38), "the sum of the gradients of the key 7"),
        (lambda: table.push(KEYS, ones, rate=-1), "learning_rate must be"),
        (lambda: table.push(KEYS, ones, rate=np.nan), "learning_rate must be"),
    ]:
        with pytest.raises(Error, match=f"^EINVAL: .*{words}"):
            use()
    assert (table.describe(), table.pull(KEYS).tobytes()) == before


def test_a_step_that_overflows_spares_its_row_and_says_so(store):
    table = store.create("t", width=1, optimizer="sgd", learning_rate=1e10, init="zero")
    with pytest.raises(Error, match="ERANGE: the step would have made 2 of the rows"):
        table.push([1, 2, 3], [[1e30], [1], [-1e30]])
    assert table.pull([1, 2, 3]).ravel().tolist() == [0, -1e10, 0]


def test_threads_share_a_store(store):
    def rank(_):
        table = store.create("t", width=3, optimizer="sgd", learning_rate=1, init="zero")
        for _ in range(20):
            table.push(KEYS, -np.ones((len(KEYS), 3)))

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(rank, range(6)))
    assert (store.open("t").pull(KEYS) == 120).all()


@pytest.mark.parametrize("kind", ["integers", "ids"])
def test_a_file_carries_training_on_anywhere(local, remote, tmp_path, kind):
    keys = KEYS if kind == "integers" else KEYS.astype(str)
    first = local.create("first", keys=kind, seed=9, **ADAM)
    train(first, keys)
    first.save(tmp_path / "1")
    second = remote.create("second", keys=kind, seed=9, **ADAM)
    train(second, keys, 20, seed=5)
    remote.load("second", tmp_path / "1")  # the old handle follows
    second.save(tmp_path / "2")
    tables = [first, second, local.load("third", tmp_path / "2")]
    for table in tables:
        train(table, keys, seed=1)
    assert len({(table.describe(), table.pull(keys).tobytes()) for table in tables}) == 1


def test_a_file_may_be_at_a_url(local, tmp_path, monkeypatch):
    table = local.create("t", **ADAM)
    train(table)
    with Bucket(tmp_path) as bucket:
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, str(value))
        table.save("s3://b/t")
        assert list(bucket.objects) == ["/b/t"]
        assert local.load("copy", "s3://b/t").pull(KEYS).tobytes() == table.pull(KEYS).tobytes()


def test_a_bad_file_changes_nothing(store, tmp_path):
    table, path = store.create("t", **ADAM), tmp_path / "t"
    table.save(path)
    assert store.load("empty", path).describe() == (0, 0)
    train(table)
    table.save(path)
    good = path.read_bytes()
    train(table)
    before = table.describe(), table.pull(KEYS).tobytes()
    flipped = [
        good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
        for at in (0, 16, 100, HEADER.size, len(good) - 30, len(good) - 1)
    ]
    for data in [b"", good[:50], good[:-1], good + b"\0", *flipped]:
        path.write_bytes(data)
        for name in ("t", "new"):
            with pytest.raises(Error, match=r"^EDATA: .* is (damaged|not a saved table)"):
                store.load(name, path)
    store.create("narrow", width=4).save(path)
    with pytest.raises(Error, match=r"EMISMATCH: .* exists with width 5, not 4"):
        store.load("t", path)
    with pytest.raises(Error, match="ENOTFOUND"):
        table.save(tmp_path / "absent" / "t")
    assert (table.describe(), table.pull(KEYS).tobytes()) == before
    assert store.names() == ["empty", "narrow", "t"]


def test_a_save_beside_pushes_has_whole_pushes(store, tmp_path):
    table = store.create("t", width=2, optimizer="sgd", learning_rate=1, init="zero")
    keys, is_over = np.arange(3000), threading.Event()

    def push():
        while not is_over.is_set():
            table.push(keys, -np.ones((len(keys), 2)))

    table.push(keys, -np.ones((len(keys), 2)))
    seen = set()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        pushers = [pool.submit(push) for _ in range(2)]
        try:
            while len(seen) < 5 and not any(pusher.done() for pusher in pushers):
                table.save(tmp_path / "t")
                steps, rows = read_file(tmp_path / "t", 2)
                assert (rows["key"] == keys).all() and (rows["values"] == steps).all()
                seen.add(steps)
        finally:
            is_over.set()
    assert [pusher.result() for pusher in pushers] == [None, None]


def test_the_documented_program_gives_its_answer_anywhere(servers, remote, tmp_path):
    page = (harness.ROOT / "docs/reference/c-api.md").read_text()
    (tmp_path / "example.c").write_text(
        re.search(r"```c\n(#include <pontis/table.h>.*?)```", page, re.DOTALL)[1]
    )
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{harness.ROOT}/client/include"]
    flags += ["-fsanitize=address,undefined"] if harness.sanitized() else []
    library = [f"-L{harness.BUILD}/lib", f"-Wl,-rpath,{harness.BUILD}/lib", "-lpontis"]
    example = tmp_path / "example"
    harness.run(Path(shutil.which("cc")), *flags, tmp_path / "example.c", "-o", example, *library)
    for conf in ({}, servers.conf):
        assert harness.run(example, *(word for pair in conf.items() for word in pair)).stdout == "-3 -4\n"
    assert remote.names() == ["users"]
