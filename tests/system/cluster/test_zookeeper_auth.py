"""Digest authentication: what Pontis keeps in ZooKeeper is closed to all who lack its password."""

import contextlib
import ctypes
import signal
from ctypes import POINTER, byref, c_char_p, c_int, c_void_p

import pytest

import capi
import harness
import jobs
import monitoring

PASSWORD = "k7:correct horse"  # only the first colon ends the user
AUTH = f"pontis:{PASSWORD}"
WRONG_AUTH = "pontis:incorrect horse"
DEBUG = "--log_level=debug"
ZOK, ZNOAUTH = 0, -102


class Names(ctypes.Structure):
    _fields_ = [("count", c_int), ("data", POINTER(c_char_p))]


class Visitor:
    """A session of ZooKeeper's own client library. Its methods give that library's codes."""

    def __init__(self, zookeeper, auth=None):
        self.zk = ctypes.CDLL("libzookeeper_mt.so.2")
        self.zk.zoo_set_debug_level(0)
        self.zk.zookeeper_init.restype = c_void_p
        self.handle = c_void_p(self.zk.zookeeper_init(zookeeper.address.encode(), None, 4000, None, None, 0))
        connected = c_int.in_dll(self.zk, "ZOO_CONNECTED_STATE").value
        harness.wait_until(lambda: self.zk.zoo_state(self.handle) == connected, "a session")
        if auth:
            assert self.zk.zoo_add_auth(self.handle, b"digest", auth.encode(), len(auth), None, None) == ZOK

    def close(self):
        self.zk.zookeeper_close(self.handle)

    def read(self, path):
        room = ctypes.create_string_buffer(4096)
        return self.zk.zoo_get(self.handle, path.encode(), 0, room, byref(c_int(len(room))), None)

    def write(self, path):
        return self.zk.zoo_set(self.handle, path.encode(), b"x", 1, -1)

    def create(self, path):
        for_all = byref(c_int.in_dll(self.zk, "ZOO_OPEN_ACL_UNSAFE"))
        return self.zk.zoo_create(self.handle, path.encode(), b"", 0, for_all, 0, None, 0)

    def delete(self, path):
        return self.zk.zoo_delete(self.handle, path.encode(), -1)

    def tree(self, path):
        """The path and all below it that this session may list."""
        names = Names()
        if self.zk.zoo_get_children(self.handle, path.encode(), 0, byref(names)) != ZOK:
            return []
        children = [name.decode() for name in names.data[: names.count]]
        self.zk.deallocate_String_vector(byref(names))
        return [path, *(below for name in children for below in self.tree(f"{path}/{name}"))]


def await_nodes(zookeeper, path, count):
    """The path itself and each role's folder count too."""
    with contextlib.closing(Visitor(zookeeper, AUTH)) as owner:
        harness.wait_until(lambda: len(owner.tree(path)) == count, f"{count} nodes")


def assert_closed(zookeeper, path, least_nodes):
    with contextlib.closing(Visitor(zookeeper, AUTH)) as owner:
        nodes = owner.tree(path)
        assert len(nodes) >= least_nodes and {owner.read(node) for node in nodes} == {ZOK}
    for auth in (None, WRONG_AUTH):
        with contextlib.closing(Visitor(zookeeper, auth)) as stranger:
            for node in nodes:
                assert stranger.tree(node) == []
                assert [stranger.read(node), stranger.write(node)] == [ZNOAUTH] * 2, node
                assert stranger.create(f"{node}/intruder") == ZNOAUTH, node
            assert {stranger.delete(node) for node in nodes[1:]} == {ZNOAUTH}


def assert_secret(*logs):
    assert all(logs) and not [log for log in logs if "horse" in log]


@pytest.fixture
def auth_file(tmp_path):
    (tmp_path / "auth").write_text(f"{AUTH}\n")
    return tmp_path / "auth"


@pytest.fixture
def closed_args(zk_args, auth_file):
    return [*zk_args, "--zk_auth_file", auth_file]


@pytest.fixture
def server(ring_graph, closed_args, start_server):
    started = start_server(ring_graph, 0, 1, *closed_args, monitoring.HTTP, DEBUG)
    assert started.address
    return started


def test_the_password_comes_from_a_file_or_the_environment(server, zk_args, auth_file, monkeypatch):
    place = {"zk_addr": zk_args[1], "zk_path": zk_args[3]}
    monkeypatch.setenv("PONTIS_ZK_AUTH", WRONG_AUTH)
    with capi.Graph(**place, zk_auth_file=auth_file) as graph:
        assert graph.count(capi.NODES) == 60
    monkeypatch.setenv("PONTIS_ZK_AUTH", AUTH)
    with capi.Graph(**place) as graph:
        assert graph.count(capi.NODES) == 60
    status = harness.run("graph_query", *zk_args, DEBUG, "status")
    assert server.address in status.stdout
    assert_secret(status.stdout + status.stderr, server.log(), monitoring.Metrics(server).text)


def test_strangers_can_neither_read_nor_register(server, zookeeper, zk_args):
    assert_closed(zookeeper, zk_args[3], least_nodes=3)


def test_other_paths_beside_a_closed_one_stay_usable(ring_graph, server, zk_args, start_server):
    beside = [*zk_args[:3], f"{zk_args[3]}-of-another-team"]
    assert start_server(ring_graph, 0, 1, *beside).address
    assert harness.query(beside, "info")[0]["nodes"] == 60


def test_a_path_that_was_open_is_closed(ring_graph, zookeeper, closed_args, start_server):
    path = closed_args[3]
    assert start_server(ring_graph, 0, 1, *closed_args[:4]).address
    with contextlib.closing(Visitor(zookeeper)) as visitor:
        assert visitor.create(f"{path}/job") == ZOK
    server = start_server(ring_graph, 0, 1, *closed_args)
    assert server.address and len(harness.query(closed_args, "status")) == 2
    assert_closed(zookeeper, path, least_nodes=5)
    assert "warning" not in server.log()


def test_only_a_process_that_registers_closes_a_path_and_only_its_own(ring_graph, closed_args, start_server):
    below = [*closed_args[:3], f"{closed_args[3]}/another-team"]
    assert start_server(ring_graph, 0, 1, *below).address
    assert harness.query([*below, *closed_args[4:]], "info")
    assert start_server(ring_graph, 0, 1, *closed_args).address
    assert harness.query(below, "info")


@pytest.mark.parametrize("env", [{}, {"PONTIS_ZK_AUTH": WRONG_AUTH}], ids=["none", "wrong"])
def test_a_process_without_the_password_fails_at_once(ring_graph, server, zk_args, tmp_path, env):
    patient = ["--connect_timeout=600"]
    job = ["--model_dir", tmp_path / "M", "--ps_num=1", "--peer_timeout=600"]
    for program, *args in [
        ["graph_server", "--data_dir", ring_graph, *patient],
        ["graph_query", *patient, "info"],
        ["graph_query", *patient, "status"],
        ["graph_ps", *job],
        ["graph_trainer", "--job_name=chief", "--data_dir", ring_graph, "--model=graphsage", *job, *patient],
    ]:
        done = harness.run(program, *zk_args, DEBUG, *args, env=env, status=1)
        assert "zk_auth_file" in done.stderr and server.address not in done.stdout + done.stderr
        assert_secret(done.stderr)


def test_libpontis_without_the_password_fails_at_once(server, zk_args):
    with pytest.raises(capi.Error, match=r"EMISMATCH: .*zk_auth_file"):  # a wait would end in ETIMEOUT
        capi.Graph(zk_addr=zk_args[1], zk_path=zk_args[3], connect_timeout=60)


def test_an_unusable_password_is_refused_and_not_echoed(ring_graph, zk_args, tmp_path):
    (tmp_path / "no user").write_text("horse\n")
    (tmp_path / "empty").touch()
    for args, env, words in [
        (["--zk_auth_file", tmp_path / "absent"], {}, "No such file"),
        (["--zk_auth_file", tmp_path / "no user"], {}, "USER:PASSWORD"),
        (["--zk_auth_file", tmp_path / "empty"], {}, "USER:PASSWORD"),
        (["--zk_auth_file", AUTH], {}, "zk_auth_file"),
        ([], {"PONTIS_ZK_AUTH": "horse"}, "PONTIS_ZK_AUTH"),
    ]:
        command = ["graph_server", "--data_dir", ring_graph, *zk_args, DEBUG, *args]
        done = harness.run(*command, env=env, status=None)
        assert done.returncode in (1, 2) and words in done.stderr
        assert_secret(done.stderr)


@pytest.mark.parametrize("blow", ["expiry", "amnesia"])
def test_a_new_session_is_authenticated_too(
    ring_graph, server, zookeeper, closed_args, auth_file, start_server, blow
):
    path = closed_args[3]
    with capi.Graph(zk_addr=zookeeper.address, zk_path=path, zk_auth_file=auth_file) as graph:
        if blow == "expiry":
            server.process.send_signal(signal.SIGSTOP)
            await_nodes(zookeeper, path, 2)
            server.process.send_signal(signal.SIGCONT)
        else:
            zookeeper.stop()
            zookeeper.start(forget=True)
        await_nodes(zookeeper, path, 3)
        assert_closed(zookeeper, path, least_nodes=3)
        # Only a client that can still read the path will find this one.
        assert start_server(ring_graph, 0, 1, *closed_args).address
        server.stop()
        assert graph.degrees([0])["degrees"].tolist() == [2]


def test_a_job_keeps_its_members_closed(ring_graph, zookeeper, closed_args, start, tmp_path):
    options = ["--model=graphsage", "--dim=8", "--num_epochs=10"]
    job = jobs.Job(start, closed_args, ring_graph, tmp_path / "M", *options, "--sync", servers=1)
    job.start("ps 0", DEBUG)
    job.start("worker 0", DEBUG)
    await_nodes(zookeeper, closed_args[3], 4)
    assert_closed(zookeeper, closed_args[3], least_nodes=4)
    job.start("worker 1", DEBUG)
    assert job.finish()["steps"] > 0
    files = [path for path in job.model_dir.rglob("*") if path.is_file() and path.stat().st_size]
    assert_secret(*(job[name].log() for name in job.names), *(path.read_text("latin-1") for path in files))


def test_a_cluster_takes_the_password_from_its_environment(ring_graph, start):
    env = {"PONTIS_ZK_AUTH": AUTH}
    place = start("graph_cluster", "--data_dir", ring_graph, env=env).first_line().split()
    assert harness.query(place, "info", env=env)[0]["nodes"] == 60
    assert "zk_auth_file" in harness.run("graph_query", *place, "info", status=1).stderr


def test_a_password_in_the_wrong_place_is_not_echoed(tmp_path):
    (tmp_path / "auth").write_text("bob:hunter2\n")
    for args in (["--conf", tmp_path / "auth"], ["--zk_addr=bob:hunter2@127.0.0.1:1", "--zk_path=/a"]):
        assert "hunter2" not in harness.run("graph_query", *args, "info", status=2).stderr
