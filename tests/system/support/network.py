"""Networks that fail: a TCP relay that delays or loses what it carries, and links that can be cut."""

import contextlib
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import harness

OUTER_NETWORK = "PONTIS_TEST_OUTER_NETWORK"
PRELOAD = os.environ.get("LD_PRELOAD", "")  # read before conftest.py hides it


def _hang_up(*peers):
    for peer in peers:
        with contextlib.suppress(OSError):
            peer.shutdown(socket.SHUT_RDWR)


def _in_background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


class Relay:
    """Stands in for `target`, whose answers it holds back for `delay` seconds."""

    def __init__(self, target, host="127.0.0.1"):
        target_host, port = target.split(":")
        self._target, self._listener = (target_host, int(port)), socket.create_server((host, 0))
        self._peers, self._silent = set(), False
        self.address, self.delay = f"{host}:{self._listener.getsockname()[1]}", 0.0
        self._acceptor = _in_background(self._accept)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            for peer in (near, far):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._peers.add(near)
            answers = queue.SimpleQueue()
            helpers = [
                _in_background(self._collect, far, answers),
                _in_background(self._deliver, answers, near),
            ]
            for data in self._received(near):
                with contextlib.suppress(OSError):
                    far.sendall(data)
            _hang_up(near, far)
            for helper in helpers:
                helper.join()
            self._peers.discard(near)

    def _received(self, peer):
        with contextlib.suppress(OSError):
            while data := peer.recv(1 << 16):
                if not self._silent:
                    yield data

    def _collect(self, far, answers):
        for data in self._received(far):
            answers.put((time.monotonic() + self.delay, data))
        answers.put(None)

    def _deliver(self, answers, near):
        with contextlib.suppress(OSError):
            for due, data in iter(answers.get, None):
                time.sleep(max(0, due - time.monotonic()))
                near.sendall(data)
        _hang_up(near)

    @contextlib.contextmanager
    def silenced(self):
        self._silent = True
        try:
            yield
        finally:
            _hang_up(*self._peers)  # their streams have holes
            self._silent = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener, *self._peers)
        self._acceptor.join()
        self._listener.close()


def _network():
    return os.readlink("/proc/self/ns/net")


def is_private():
    return os.environ.get(OUTER_NETWORK, _network()) != _network()


def rerun_privately(request, timeout):
    """Runs the calling test in a new network namespace, where is_private() holds. Returns its reports."""
    if reason := harness.why_no_namespace():
        pytest.skip(reason)
    links = "ip link add name near type veth peer name far && tc qdisc add dev near root blackhole"
    trial = subprocess.run(
        [*harness.ON_LOOPBACK, "sh", "-c", links], capture_output=True, text=True, check=False
    )
    if trial.returncode:
        pytest.skip(f"needs veth links and the blackhole queue: {trial.stderr}")
    for_python = [f"LD_PRELOAD={PRELOAD}", f"ASAN_OPTIONS={os.environ['ASAN_OPTIONS']}:detect_leaks=0"]
    test = ["-m", "pytest", "-q", "--tb=short", "--slow", "-p", "no:cacheprovider", request.node.nodeid]
    done = harness.run(
        Path(sys.executable),
        *test,
        f"--basetemp={request.getfixturevalue('tmp_path') / 'inner'}",
        within=[*harness.ON_LOOPBACK, "env", *for_python],
        env={OUTER_NETWORK: _network(), "PONTIS_BUILD": harness.BUILD},
        cwd=request.config.rootpath,
        status=None,
        timeout=timeout,
    )
    if done.returncode or "1 passed" not in done.stdout:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    return re.findall(rf"^{re.escape(request.node.name)}: (.*)", done.stdout, re.MULTILINE)


class Machine:
    """A network namespace at `host`, joined by a veth pair to ours, which it knows as `gateway`."""

    def __init__(self, cleanup, number):
        assert is_private(), "links are only made inside rerun_privately()"
        self.gateway, self.host = f"192.0.2.{4 * number + 1}", f"192.0.2.{4 * number + 2}"
        holder = harness.Background(
            Path(shutil.which("unshare")), "--net", "sh", "-c", "echo && exec sleep inf"
        )
        cleanup.enter_context(holder).first_line()
        self.within = ["nsenter", f"--net=/proc/{holder.process.pid}/ns/net"]
        near, far = f"near{number}", f"far{number}"
        self._ends = {"requests": ([], near), "replies": (self.within, far)}
        macs = {self.gateway: "02:00:00:00:00:01", self.host: "02:00:00:00:00:02"}
        peer = f"peer name {far} address {macs[self.host]} netns {holder.process.pid}"
        self._do([], f"ip link add name {near} address {macs[self.gateway]} type veth {peer}")
        for (within, device), own, other in zip(self._ends.values(), macs, reversed(macs), strict=True):
            self._do(within, f"ip address add {own}/30 dev {device}")
            self._do(within, f"ip link set {device} up")
            # A failed ARP would report the cut, as "no route to host".
            self._do(within, f"ip neighbour add {other} lladdr {macs[other]} dev {device} nud permanent")

    @staticmethod
    def _do(within, command):
        subprocess.run([*within, *command.split()], check=True)

    @contextlib.contextmanager
    def losing(self, *directions):
        """Drops every packet of "requests" or "replies", and tells nobody."""
        ends = [self._ends[direction] for direction in directions]
        for within, device in ends:
            self._do(within, f"tc qdisc add dev {device} root blackhole")
        yield
        for within, device in ends:
            self._do(within, f"tc qdisc delete dev {device} root")
