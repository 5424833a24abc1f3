"""The driver's end of the tasks' connections. A client counts as a task once it has shown the token."""

from __future__ import annotations

import contextlib
import hmac
import json
import secrets
import selectors
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from . import wire

GONE = "gone"  # the kind of message that stands for a closed connection


@dataclass
class Client:
    connection: socket.socket
    lines: wire.Lines = field(default_factory=wire.Lines)
    name: str | None = None  # until it has shown the token


class TaskServer:
    def __init__(self, host: str) -> None:
        self._listener = wire.listen(host)
        self._listener.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self.port: int = self._listener.getsockname()[1]
        self.token = secrets.token_hex(16)
        self.tasks: dict[str, socket.socket] = {}

    def receive(self, seconds: float) -> Iterator[tuple[str, str, str]]:
        """The name, kind and value of each message that is there, or is the first within `seconds`."""
        for key, _ in self._selector.select(seconds):
            if key.data:
                yield from self._read(key.data)
                continue
            with contextlib.suppress(BlockingIOError, ConnectionError):
                connection, _ = self._listener.accept()
                connection.settimeout(wire.TIMEOUT_SECONDS)
                self._selector.register(connection, selectors.EVENT_READ, Client(connection))

    def _read(self, client: Client) -> Iterator[tuple[str, str, str]]:
        try:
            chunk = client.connection.recv(wire.CHUNK_BYTES)
            messages = [self._decode(client, line) for line in client.lines.feed(chunk)]
        except (OSError, ValueError, TypeError, RecursionError):
            chunk, messages = b"", []
        yield from messages
        if not chunk:
            self._selector.unregister(client.connection)
            client.connection.close()
            if client.name:
                del self.tasks[client.name]
                yield client.name, GONE, ""

    def _decode(self, client: Client, line: str) -> tuple[str, str, str]:
        kind, value = map(str, json.loads(line))
        if client.name:
            return client.name, kind, value
        token, name = value.split(" ")
        if kind != wire.HELLO or not hmac.compare_digest(token, self.token) or name in self.tasks:
            raise ValueError("not a task of this stage")
        client.name = name
        self.tasks[name] = client.connection
        return name, kind, client.connection.getpeername()[0]

    def start_all(self) -> None:
        for connection in self.tasks.values():
            with contextlib.suppress(OSError):  # receive() will tell
                connection.sendall(wire.START)

    def stop_all(self, seconds: float) -> None:
        """A task closes its end once its process is gone, so the next attempt meets none of this one's."""
        self._selector.unregister(self._listener)
        self._listener.close()
        for connection in self.tasks.values():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + seconds
        while self.tasks and time.monotonic() < deadline:
            list(self.receive(0.1))
        for key in self._selector.get_map().values():
            key.data.connection.close()
        self._selector.close()
