"""Tables from Python, with NumPy alone."""

import gc
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pontis
from harness import wait_until
from table_servers import start_table_servers

SGD = {"optimizer": "sgd", "learning_rate": 1, "init": "zero"}


@pytest.fixture
def local():
    with pontis.TableStore() as store:
        yield store


@pytest.fixture
def remote(start, zk_args):
    with pontis.TableStore(**start_table_servers(start, zk_args)[0]) as store:
        yield store


@pytest.fixture(params=["local", "remote"])
def store(request):
    return request.getfixturevalue(request.param)


def test_a_table_from_creating_to_dropping(store, tmp_path):
    assert store.list() == []
    table = store.create("b", 2, **SGD)
    table.push([[5, 2**64 - 1], [5, 0]], np.arange(8).reshape(2, 2, 2))
    table.push(5, [1, 1], learning_rate=0.5, step=7)
    table.assign(np.array([9, 9], np.int32), [[1, 1], [2, 2]])
    keys, rows = [5, 2**64 - 1, 0, 9, 1], [[-4.5, -6.5], [-2, -3], [-6, -7], [2, 2], [0, 0]]
    assert store.open("b").pull(keys).tolist() == rows
    assert (table.rows, table.steps, table.has(keys).tolist()) == (4, 7, [True] * 4 + [False])
    assert table.pull(np.array([5, 1, 9, 1])[::2]).tolist() == [rows[0], rows[3]]
    assert table.pull([]).shape == (0, 2) and table.pull(9).tolist() == [2, 2]

    table.save(tmp_path / "table")
    copy = store.load("a", tmp_path / "table")
    assert (copy.pull(keys).tolist(), copy.steps, copy.settings) == (rows, 7, table.settings)
    assert store.create("a", 2, **copy.settings).rows == 4 and store.list() == ["a", "b"]
    with pytest.raises(pontis.MismatchError, match="width"):
        store.create("a", 3, **SGD)
    store.drop("b")
    for call in (lambda: store.open("b"), lambda: table.pull([1])):
        with pytest.raises(pontis.NotFoundError, match="b"):
            call()


def test_a_number_and_its_text_are_one_id(store, ring_graph):
    table = store.create("t", 1, keys="ids", **SGD)
    table.push([17, "17", "017", -3, "é", "user:17", 2**70], [[1], [2], [4], [8], [16], [32], [64]])
    nodes = pontis.Graph(ring_graph).nodes([17])
    for same in (17, "17", np.array([17], np.uint8), np.array(["17"]), [np.int64(17)], nodes, iter([17])):
        assert table.pull(same).ravel().tolist() == [-3]
    assert table.pull(["017", "-3", "é", str(2**70), ""]).ravel().tolist() == [-4, -8, -16, -64, 0]
    assert table.pull({"user": [17], "item": [17]}).tolist() == [[-32], [0]]


NO_KEYS = [
    [1.0],
    [1, 2.5],
    ["a", np.nan],
    np.array([1.0]),
    [True],
    np.array([True]),
    [None],
    [b"1"],
    [[1], [2, 3]],
]
NO_KEYS += [np.ma.array([1], mask=[True]), [np.True_], [np.float32(1)]]


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("integers", [[-1], np.array([3, -1]), np.array([-1], np.int8), [2**64], ["1"], {"a": [1]}]),
        ("ids", [["a\0b"], ["\ud800"]]),
    ],
)
def test_nothing_is_turned_into_another_key(local, kind, more):
    table = local.create("t", 1, keys=kind, **SGD)
    for keys in NO_KEYS + more:
        with pytest.raises(pontis.InvalidError):
            table.pull(keys)
    table.assign([2**63 + 1, 1], [[1], [2]])  # NumPy alone would make floats of these
    assert table.pull([2**63, 2**63 + 1]).tolist() == [[0], [1]]


def test_bad_rows_change_nothing(store):
    table, good = store.create("t", 2, **SGD), [1, 1]
    for rows in (
        [good, [1, np.nan]],
        [good, [1, 1e300]],
        np.ones((2, 3)),
        np.ones(4),
        [good, [1]],
        [good, ["1", "1"]],
        [good, [1j, 1]],
    ):
        for write in (table.push, table.assign):
            with pytest.raises(pontis.InvalidError):
                write([1, 2], rows)
    for options in ({"step": 0}, {"step": -1}, {"learning_rate": np.nan}):
        with pytest.raises(pontis.InvalidError):
            table.push([1], [good], **options)
    assert (table.rows, table.steps) == (0, 0)
    with pytest.raises(pontis.InvalidError):
        table.push([1], [[3e38, 1]], learning_rate=10)
    with pytest.raises(pontis.InvalidError):
        store.create("history", 2, optimizer="none").push([1], [good])


def test_a_table_keeps_its_store_until_that_is_closed():
    table = pontis.TableStore().create("t", 4, **SGD)
    gc.collect()

    def push_until_closed():
        with pytest.raises(pontis.ClosedError):
            while True:
                table.push(np.arange(1000), np.ones((1000, 4)))

    with ThreadPoolExecutor(2) as threads:
        pushing = [threads.submit(push_until_closed) for _ in range(2)]
        wait_until(lambda: table.steps > 10, "some pushes")
        table.store.close()
    assert [future.result() for future in pushing] == [None, None]
    with pytest.raises(pontis.ClosedError):
        table.store.list()


@pytest.mark.plain  # a spawned Python does not load the sanitizer first
def test_a_worker_gets_a_table_on_servers_but_none_in_this_process(remote, local):
    table = remote.create("t", 1, keys="ids", **SGD)
    worker = multiprocessing.get_context("spawn").Process(target=table.push, args=(["ann"], [[2]]))
    worker.start()
    worker.join()
    assert table.pull("ann").tolist() == [-2]
    with pytest.raises(pontis.InvalidError, match="use servers"):
        pickle.dumps(local.create("t", 1, **SGD))


def test_python_runs_while_a_pull_waits(start, zk_args):
    settings, (server,) = start_table_servers(start, zk_args, count=1)
    with pontis.TableStore(**settings) as store, ThreadPoolExecutor(1) as threads:
        table = store.create("t", 1, **SGD)
        server.process.send_signal(signal.SIGSTOP)
        threading.Timer(0.3, server.process.send_signal, [signal.SIGCONT]).start()  # it needs the GIL
        assert threads.submit(table.pull, [1]).result().tolist() == [[0]]
