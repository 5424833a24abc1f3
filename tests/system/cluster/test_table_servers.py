"""Servers of tables that start in any order, disagree, fill up, die and freeze, and clients that die."""

import concurrent.futures
import json
import signal
import struct
import threading

import grpc
import numpy as np
import pytest

import harness
import monitoring
from capi import Error
from certificates import Authority, as_args
from table_calls import HEADER, Servers, Store, fixed, read_file
from wire import field

COUNTER = {"width": 2, "optimizer": "sgd", "learning_rate": 1, "init": "zero"}
KEYS = np.arange(2000)
ONES = np.ones((len(KEYS), 2))
REPLICATED = ["--ps_replicas=2", "--failover_timeout=0.5"]
FOLLOW, CREATE, LOAD, COMMIT, DISCARD, DROP = range(6)
LATE = 2**60  # a version that is later than any clock's
LOST = r'EDATA: the table "t" has lost rows.*load it from a file, or drop it'


@pytest.fixture
def serve(start, cleanup, zk_args):
    return lambda *args: Servers(start, cleanup, zk_args, *args)


def test_a_client_may_start_first_and_names_what_is_missing(start, zk_args):
    conf = {"zk_addr": zk_args[1], "zk_path": zk_args[3]}
    with pytest.raises(Error, match=r"ETIMEOUT: gave up after 0.5 s \(connect_timeout\).*no graph_ps"):
        Store(**conf, connect_timeout=0.5)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        early = pool.submit(Store, **conf, connect_timeout=100)
        first = start("graph_ps", *zk_args, "--ps_num=2", "--task_index=0", monitoring.HTTP)
        monitoring.await_metric(first, "pontis_ready", 1)
        with pytest.raises(Error, match="ps 1 of 2 is missing"):
            Store(**conf, connect_timeout=0.5)
        start("graph_ps", *zk_args, "--ps_num=2", "--task_index=1")
        with early.result() as store:
            assert store.names() == []
    first.stop()


def test_a_wait_for_a_server_ends(serve):
    servers = serve(1)
    servers.store()  # it has the time to wait for the start
    table = servers.store(connect_timeout=1, call_timeout=2).create("t", **COUNTER)
    servers.all[0].process.send_signal(signal.SIGSTOP)
    with pytest.raises(Error, match=r"ETIMEOUT: .*ps 0"):
        table.pull(KEYS)
    servers.all[0].kill()
    with pytest.raises(
        Error, match=r"EUNAVAILABLE: ps 0 at \S+ has not answered for 1 s \(connect_timeout\)"
    ):
        table.pull(KEYS)


def test_servers_that_disagree_are_refused(start, zookeeper):
    cases = {
        "--ps_num is 3, and that of ps 0": "--ps_num=3",
        "--ps_replicas is 2, and that of ps 0": "--ps_replicas=2",
    }
    late = {}
    for words, option in cases.items():
        place = [*zookeeper.new_args(), "--ps_num=2"]
        monitoring.await_metric(
            start("graph_ps", *place, "--task_index=0", monitoring.HTTP), "pontis_ready", 1
        )
        late[words] = start("graph_ps", *place, "--task_index=1", option)
    for words, server in late.items():
        server.wait(2)
        assert words in server.log()


def test_servers_may_come_back_in_another_number(serve, tmp_path):
    servers = serve(1)
    table = servers.store().create("t", **COUNTER)
    table.push(KEYS, -ONES)
    table.save(tmp_path / "t")
    servers.all[0].kill()
    assert (serve(2).store().load("t", tmp_path / "t").pull(KEYS) == 1).all()
    with pytest.raises(Error, match=r"EMISMATCH: .*restarted with --ps_num 2, in place of 1"):
        table.save(tmp_path / "t")


@pytest.mark.parametrize(("count", "victim"), [(1, 0), (2, 0), (2, 1)])
def test_lost_rows_are_never_fresh_ones(serve, tmp_path, count, victim):
    servers = serve(count)
    store = servers.store()
    table, _ = store.create("t", **COUNTER), store.create("other", width=1)
    table.push(KEYS, -ONES)
    table.save(tmp_path / "t")
    servers.restart(victim)
    newcomer = servers.store()
    for use in (
        lambda: table.pull([1]),
        lambda: table.push([1], ONES[:1]),
        lambda: table.save(tmp_path / "t"),
        lambda: newcomer.open("t"),
        lambda: newcomer.create("t", **COUNTER),
    ):
        with pytest.raises(Error, match=LOST):
            use()
    newcomer.load("t", tmp_path / "t")
    assert (table.pull(KEYS) == 1).all()
    newcomer.drop("other")
    assert newcomer.create("other", width=3).describe() == (0, 0)


def test_the_memory_limit_is_an_error_that_says_what_was_done(serve, tmp_path):
    servers = serve(2, "--memory_limit=200K")
    store = servers.store()
    table = store.create("t", **COUNTER)
    table.push(KEYS, -ONES)
    many = np.arange(20000)
    with pytest.raises(Error, match=r"ELIMIT: .*the others may have taken theirs.*--memory_limit"):
        table.push(many, np.ones((len(many), 2)))
    with Store() as local:
        large = local.create("t", **COUNTER)
        large.assign(many, np.ones((len(many), 2)) * 5)
        large.save(tmp_path / "t")
    with pytest.raises(Error, match=r"ELIMIT: .*--memory_limit"):
        store.load("t", tmp_path / "t")
    table.push(KEYS, -ONES)
    assert table.describe() == (len(KEYS), 2) and (table.pull(KEYS) == 2).all()


def test_servers_that_cannot_reach_each_other_take_no_write_until_they_can(serve, tmp_path):
    authority = Authority(tmp_path)
    named = authority.mutual(authority.issue("named", hosts="DNS:graph.test"))
    servers = serve(2, *REPLICATED, *as_args(named))
    store = servers.store(tls_server_name="graph.test", call_timeout=100, **named)
    with pytest.raises(Error, match=r"EINVAL: .*no write with one copy, and ps \d runs but.*tls_server_name"):
        store.create("t", **COUNTER)
    servers.args.append("--tls_server_name=graph.test")
    for index in range(2):
        servers.restart(index)
    servers.await_backups()
    assert store.create("t", **COUNTER).describe() == (0, 0)


def config_of(tmp_path):
    with Store() as local:
        local.create("t", **COUNTER).save(tmp_path / "empty")
    return HEADER.unpack_from((tmp_path / "empty").read_bytes())[2]


def test_a_client_may_die_at_any_point_of_a_change(serve, tmp_path):
    servers = serve(2)
    store, config = servers.store(), field(6, config_of(tmp_path))

    def change(group, name, action, state, generation, brings=b""):
        head = field(1, name.encode()) + field(3, generation) + field(4, action)
        servers.call(group, "TableChange", head + field(5, field(2, generation) + state) + brings)

    def begin(name, action, generation, calls, live=0):
        begun = field(3, live) + field(4 if action == CREATE else 5, generation)
        steps = [(0, action, b"", config), (1, FOLLOW, begun, config), (0, COMMIT, b"", b"")]
        for group, step, state, brings in steps[:calls]:
            change(group, name, step, state, generation, brings)

    for calls in (1, 2):
        begin(f"same{calls}", CREATE, LATE, calls)
        begin(f"other{calls}", CREATE, LATE, calls)
        assert f"same{calls}" not in store.names()
        store.create(f"same{calls}", **COUNTER).push(KEYS, ONES)
        store.create(f"other{calls}", width=2).assign(KEYS, ONES)
    for calls in (2, 3):
        name = f"loaded{calls}"
        begin(name, CREATE, LATE, 3)
        table = store.open(name)
        table.push(KEYS, -ONES)
        begin(name, LOAD, LATE + 10, calls, live=LATE)
        assert (table.pull(KEYS) == (1 if calls == 2 else 0)).all()  # all of the old rows, or all of the new
        change(0, name, DROP, b"", 0)
        assert name not in store.names()
        with pytest.raises(Error, match="ENOTFOUND"):
            table.pull(KEYS)
        assert store.create(name, width=7).describe() == (0, 0)


@pytest.fixture
def by_hand(serve, tmp_path):
    """A table on one server, and calls for its generation."""
    servers = serve(1, "--memory_limit=200K")
    store = servers.store()
    head = field(1, b"t") + field(3, LATE) + field(5, field(2, LATE))
    servers.call(0, "TableChange", head + field(4, CREATE) + field(6, config_of(tmp_path)))
    return store.create("t", **COUNTER), lambda method, more=b"", rows=b"": servers.call(
        0, method, head + more, rows
    )


def test_the_server_checks_for_itself(by_hand):
    table, call = by_hand
    for rows, words in [
        (field(2, [1, 2]) + field(3, struct.pack("<4f", 1, 1, 1, np.inf)), "not finite"),
        (field(2, [1, 2]) + field(3, struct.pack("<6f", *[1] * 6)), "6 values do not make a row of 2"),
        (field(2, [1]) + field(4, [1]) + field(3, struct.pack("<2f", 1, 1)), "not of the table's kind"),
    ]:
        for method in ("TablePush", "TableAssign"):
            with pytest.raises(grpc.RpcError, match=words):
                call(method, rows=rows)
    assert table.describe() == (0, 0)


def test_a_page_can_be_read_again_until_the_snapshot_lapses(by_hand):
    table, call = by_hand
    keys, ones = np.arange(2200), np.ones((2200, 2))  # they leave no room for copies of them all
    table.assign(keys, ones)
    snapshot = fixed(9, "<Q", 5)
    call("TableSnapshot", snapshot + fixed(10, "<d", 2))
    page = call("TableRead", snapshot + field(11, 10) + field(12, 1))
    assert page.endswith(struct.pack("<QQff", 10, 0, 1, 1))
    table.assign([10], [[7, 7]])
    assert call("TableRead", snapshot + field(11, 10) + field(12, 1)) == page
    table.push(keys, ones)  # so this waits
    assert call("TableRead", snapshot + field(11, 10) + field(12, 1)) == field(11, 1)  # is_gone


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_replicas_lose_no_push_while_tables_come_and_go(serve, tmp_path, fault):
    servers = serve(2, *REPLICATED)
    store, is_over = servers.store(chunk_bytes=4096), threading.Event()
    settings = {"width": 64, "keys": "ids", "optimizer": "adam"}
    ids = np.arange(8000).astype(str)  # several pieces for a follower that catches up
    table, counter = store.create("t", **settings), store.create("counter", **COUNTER)

    def push(to, step):
        random = np.random.default_rng(step)
        chosen = ids if step == 0 else ids[random.integers(len(ids), size=50)]
        to.push(chosen, random.normal(size=(len(chosen), 64)))

    steps, churns = [], []

    def train():
        while not is_over.is_set():
            push(table, len(steps))
            counter.push(KEYS, -ONES)
            steps.append(None)

    def churn():
        while not is_over.is_set():
            counter.save(tmp_path / "counter")
            saved_steps, rows = read_file(tmp_path / "counter", 2)
            assert (rows["values"] == saved_steps).all()
            assert (store.load("copy", tmp_path / "counter").pull(KEYS) == saved_steps).all()
            store.drop("copy")
            store.create(f"new{len(churns) % 2}", width=2).assign(KEYS, ONES)
            if churns:
                store.drop(f"new{1 - len(churns) % 2}")
            churns.append(None)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(train), pool.submit(churn)]

        def await_progress():
            goal = len(steps) + 3, len(churns) + 1
            harness.wait_until(
                lambda: any(w.done() for w in workers) or (len(steps) > goal[0] and len(churns) > goal[1]),
                "progress",
            )

        try:
            for victim in (0, 1, 0):
                servers.await_backups()
                await_progress()
                if fault == "kill":
                    servers.restart(victim)
                    servers.all[victim].first_line()
                else:
                    servers.all[victim].process.send_signal(signal.SIGSTOP)
                    await_progress()
                    servers.all[victim].process.send_signal(signal.SIGCONT)
            servers.await_backups()
        finally:
            is_over.set()
    assert [worker.result() for worker in workers] == [None, None]
    servers.all[1].kill()  # what is left was all copied to a follower
    with Store() as local:
        unbroken = local.create("t", **settings)
        for step in range(len(steps)):
            push(unbroken, step)
        assert table.pull(ids).tobytes() == unbroken.pull(ids).tobytes()
        assert table.describe() == unbroken.describe()
    assert (counter.pull(KEYS) == len(steps)).all()
    assert store.names() == ["counter", f"new{1 - len(churns) % 2}", "t"]


def test_graph_cluster_serves_tables_without_a_graph(start):
    cluster = start("graph_cluster", "--ps", 2, "--ps_replicas", 2, "--json")
    place = json.loads(cluster.first_line())
    assert [server["index"] for server in place["ps"]] == [0, 1]
    with Store(zk_addr=place["zk_addr"], zk_path=place["zk_path"]) as store:
        table = store.create("t", **COUNTER)
        table.push(KEYS, -ONES)
        assert (table.pull(KEYS) == 1).all()
    cluster.stop()
