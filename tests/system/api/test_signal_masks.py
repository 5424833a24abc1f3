"""Threads that Pontis and its libraries start leave signals to the program's own."""

import contextlib
import re
import signal
from pathlib import Path

import jobs
from traffic import queries_served


def side_threads_that_take_sigterm(program):
    pid = program.process.pid
    blocks = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has ended
            status = dict(re.findall(r"(\w+):\t(.*)", (thread / "status").read_text()))
            if thread.name != str(pid) and status["Threads"] != "0":  # an ending one shows no mask
                blocks.append((status["Name"], int(status["SigBlk"], 16) >> (signal.SIGTERM - 1) & 1))
    assert blocks
    return [name for name, blocked in blocks if not blocked]


def test_a_graph_server_and_its_client(ring_graph, zk_args, start_server, start):
    server = start_server(ring_graph, 0, 1, *zk_args, "--http_listen", "127.0.0.1:0")
    client = start("graph_bench", "load", *zk_args, "--batches", 10**9)
    client.wait_for(lambda: queries_served(server.address) > 20, "calls")
    assert not side_threads_that_take_sigterm(server)
    assert not side_threads_that_take_sigterm(client)


def test_a_parameter_server_and_its_worker(ring_graph, zk_args, start, tmp_path):
    options = ["--model=gcn", "--num_epochs=999999", "--checkpoint_steps=5"]
    job = jobs.Job(start, zk_args, ring_graph, tmp_path / "M", *options, workers=1, servers=1)
    job.launch().wait_for_step(5)
    assert not side_threads_that_take_sigterm(job["ps 0"])
    assert not side_threads_that_take_sigterm(job["worker 0"])
