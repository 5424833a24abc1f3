"""Enough of ZooKeeper's wire protocol to see and disturb what servers register."""

import contextlib
import json
import socket
import struct
import uuid

import harness

CREATE, DELETE, GET_DATA, GET_CHILDREN, CLOSE = 1, 2, 4, 8, -11
NO_NODE = -101


def _sized(data):
    return struct.pack(">i", len(data)) + data


class _Session:
    """Raises OSError while ZooKeeper does not serve."""

    def __init__(self, address):
        host, port = address.split(":")
        with socket.create_connection((host, int(port)), 2) as peer:
            self.stream = peer.makefile("rwb", buffering=0)

    def greet(self):
        self._exchange(
            struct.pack(">iqiq", 0, 0, harness.ZooKeeper.SESSION_SECONDS * 1000, 0) + _sized(bytes(16))
        )

    def _read(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.stream.read(size - len(data))):
                raise ConnectionError("ZooKeeper hung up")
            data += more
        return data

    def _exchange(self, request):
        self.stream.write(_sized(request))
        return self._read(int.from_bytes(self._read(4)))

    def ask(self, operation, path="", rest=b"\0"):
        """The body of the reply, or None if there is no such node."""
        reply = self._exchange(struct.pack(">ii", 1, operation) + _sized(path.encode()) + rest)
        _, _, error = struct.unpack_from(">iqi", reply)
        if error not in (0, NO_NODE):
            raise ConnectionError(f"ZooKeeper gave error {error} for {path}")
        return None if error else reply[16:]

    def children(self, path):
        rest, names = (self.ask(GET_CHILDREN, path) or b"")[4:], []
        while rest:
            end = 4 + int.from_bytes(rest[:4])
            names.append(f"{path}/{rest[4:end].decode()}")
            rest = rest[end:]
        return names

    def data(self, path):
        reply = self.ask(GET_DATA, path)
        return reply and reply[4 : 4 + max(0, int.from_bytes(reply[:4], signed=True))]


def _with_session(zk_addr, action, close=True):
    """Does `action` on the first of the addresses that serves, waiting for one if need be."""

    def attempt():
        for address in zk_addr.split(","):
            with contextlib.suppress(OSError):
                session = _Session(address)
                with session.stream:
                    session.greet()
                    result = action(session)
                    if close:
                        session.ask(CLOSE)
                    return [result]
        return None

    return harness.wait_until(attempt, f"ZooKeeper at {zk_addr}")[0]


def entries(zk_addr, zk_path):
    """What is registered under a path, by node."""

    def read(session):
        nodes = [node for role in session.children(zk_path) for node in session.children(role)]
        return {node: json.loads(text) for node in nodes if (text := session.data(node))}

    return _with_session(zk_addr, read)


def addresses(zk_addr, zk_path):
    return sorted(entry["address"] for entry in entries(zk_addr, zk_path).values())


def delete(zk_addr, node):
    _with_session(zk_addr, lambda session: session.ask(DELETE, node, struct.pack(">i", -1)))


def outlast_silent_sessions(zk_addr):
    """Returns once every session that is silent from now on has expired, as one of our own shows."""
    node = f"/witness-{uuid.uuid4().hex}"
    for_anyone = struct.pack(">ii", 1, 31) + _sized(b"world") + _sized(b"anyone")
    ephemeral = _sized(b"alive") + for_anyone + struct.pack(">i", 1)
    _with_session(
        zk_addr, lambda session: session.data(node) or session.ask(CREATE, node, ephemeral), close=False
    )
    harness.wait_until(
        lambda: not _with_session(zk_addr, lambda session: session.data(node)),
        "a session to expire",
        pause=0.2,
    )
