"""graph_query without a command: as a script, and on a real terminal."""

import contextlib
import json
import os
import pty
import select
import subprocess
import termios

import pytest

import harness


def test_a_script_runs_every_line_and_fails_if_one_did(ring_graph):
    script = "# a comment\n\nneighbors --order id '17'\r\nneighbors 'open\nwalk x\ndescribe 3\nquit\ninfo\n"
    done = harness.run("graph_query", "--data_dir", ring_graph, "--json", input=script, status=1)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [record["id"] for record in records] == ["17", "x", "3"] and records[0]["neighbors"] == [
        "16",
        "18",
    ]
    assert (
        "line 4: a quote is not closed" in done.stderr and 'line 5: the graph has no node "x"' in done.stderr
    )


def test_options_last_for_one_line(ring_graph):
    script = "sample_nodes --count 2 --json\nsample_nodes\nhelp options\n"
    lines = harness.run("graph_query", "--data_dir", ring_graph, input=script).stdout.splitlines()
    assert [line[0] for line in lines[:3]] == ["{", "{", "i"] and lines[13].startswith("  info")
    assert any("--metapath" in line for line in lines)


class Terminal:
    def __init__(self, graph, home):
        self.fd, other_end = pty.openpty()
        termios.tcsetwinsize(self.fd, (24, 200))
        command = ["setsid", "--ctty", harness.program_path("graph_query"), "--data_dir", graph]
        environment = os.environ | {"HOME": str(home), "TERM": "dumb"}
        self.process = subprocess.Popen(
            command, stdin=other_end, stdout=other_end, stderr=other_end, env=environment
        )
        self.other_end, self.screen = other_end, ""

    def expect(self, text):
        def shown():
            while select.select([self.fd], [], [], 0)[0]:
                self.screen += os.read(self.fd, 4096).decode()
            return text in self.screen

        harness.wait_until(shown, f"{text!r} on the terminal", 20)
        self.screen = self.screen.split(text, 1)[1]

    def type(self, keys):
        """Once the prompt is there and the line editor has the terminal."""
        self.expect("pontis> ")
        harness.wait_until(
            lambda: not termios.tcgetattr(self.other_end)[3] & termios.ICANON, "the line editor"
        )
        os.write(self.fd, keys.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self.other_end)


@pytest.fixture
def terminal(ring_graph, tmp_path, cleanup):
    return lambda: cleanup.enter_context(contextlib.closing(Terminal(ring_graph, tmp_path)))


def test_completion_history_and_mistakes_on_a_terminal(terminal):
    first = terminal()
    first.type("neig\t--edge_t\ted\t--ord\ti\t17\n")
    first.expect("16 18")
    first.type("feat\t--name la\t59\n")
    first.expect("half1")
    first.type("nonsense\n")
    first.expect('unknown command "nonsense"')
    first.type("\x04")
    assert first.process.wait(harness.TIME_LIMIT) == 0

    second = terminal()
    second.type("\x10\x10\x10\n")  # back three lines, into the earlier session
    second.expect("16 18")
    second.type("abandoned")
    second.expect("abandoned")
    os.write(second.fd, b"\x03")
    second.type("quit\n")
    assert second.process.wait(harness.TIME_LIMIT) == 0
