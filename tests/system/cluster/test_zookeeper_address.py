"""The ways to name a ZooKeeper, and what becomes of a process when a name stops resolving."""

import contextlib
import socket
import subprocess

import pytest

import harness
import monitoring
import znodes


def test_a_dns_outage_leaves_a_server_registered(ring_graph, zookeeper, start_server, tmp_path):
    hosts, sources = tmp_path / "hosts", tmp_path / "nsswitch.conf"
    hosts.write_text("127.0.0.1 localhost zookeeper.test\n")
    sources.write_text("hosts: files\n")  # so that no name server is asked
    script = f'mount --bind {hosts} /etc/hosts && mount --bind {sources} /etc/nsswitch.conf && exec "$@"'
    within = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*within, "true"], check=False).returncode:
        pytest.skip("needs the privilege to make a mount namespace")
    path = zookeeper.new_path()
    place = ["--zk_addr", f"zookeeper.test:{zookeeper.port}", "--zk_path", path]
    server = start_server(ring_graph, 0, 1, *place, monitoring.HTTP, within=within)
    assert server.address
    before = znodes.entries(zookeeper.address, path)
    hosts.write_text("127.0.0.1 localhost\n")
    znodes.outlast_silent_sessions(zookeeper.address)
    assert before and znodes.entries(zookeeper.address, path) == before and "warning" not in server.log()


def test_an_ipv6_literal_reaches_zookeeper(ring_graph, zookeeper, start_server):
    try:
        socket.create_connection(("::ffff:127.0.0.1", zookeeper.port), 5).close()
    except OSError:
        pytest.skip("needs IPv6")
    place = ["--zk_addr", f"[::ffff:127.0.0.1]:{zookeeper.port}", "--zk_path", zookeeper.new_path()]
    assert start_server(ring_graph, 0, 1, *place, "--connect_timeout=5").address
    assert harness.query(place, "info")[0]["nodes"] == 60
    assert "in brackets" in harness.run("graph_query", "--zk_addr=::1:1", *place[2:], "info", status=2).stderr


@pytest.mark.parametrize(("suffix", "path", "whole"), [("", "/g", "/g"), ("/", "/g", "/g"), ("", "/", "")])
def test_a_chroot_goes_before_the_path(ring_graph, zookeeper, start_server, suffix, path, whole):
    chroot = zookeeper.new_path()
    place = ["--zk_addr", f"{zookeeper.address},{zookeeper.address}{chroot}{suffix}", "--zk_path", path]
    server = start_server(ring_graph, 0, 1, *place)
    assert [server.address] == znodes.addresses(zookeeper.address, chroot + whole)
    assert harness.query(place, "info")[0]["nodes"] == 60


def test_one_machine_may_have_many_sessions(zookeeper):
    with contextlib.ExitStack() as stack:
        for _ in range(70):
            session = znodes._Session(zookeeper.address)
            stack.enter_context(session.stream)
            session.greet()
        assert session.children("/zookeeper")
