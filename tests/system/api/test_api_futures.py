"""Futures: calls that run on the graph's threads."""

import threading

import pytest

import capi


def start(graph, job):
    return capi.call_out("future_start", graph.pointer, job, None)


def test_jobs_run_side_by_side_and_give_the_same_answers(ring_graph, start_server):
    answers, both_running, may_end = [], threading.Barrier(2), threading.Event()
    with capi.Graph(servers=start_server(ring_graph).address, threads=2) as graph:

        @capi.job
        def job(*_):
            both_running.wait(60)
            answers.append(graph.walk(range(60), 9, 1))
            may_end.wait(60)

        futures = [start(graph, job) for _ in range(2)]
        assert not capi.get("future_ready", futures[0], 0.01)
        may_end.set()
        for future in futures:
            assert capi.get("future_ready", future, 60.0)
            capi.call("future_finish", future)
        assert len(answers) == 2 and all(capi.same_bytes(a, graph.walk(range(60), 9, 1)) for a in answers)


def test_finishing_gives_the_jobs_error(ring_graph):
    with capi.Graph(data_dir=ring_graph) as graph, capi.made("result") as result:
        job = capi.job(lambda pointer, _: capi.get("node_ids", pointer, capi.u64([60]), 1, result))
        with pytest.raises(capi.Error, match="ERANGE"):
            capi.call("future_finish", start(graph, job))


def test_a_job_may_poll_another_on_the_only_thread(ring_graph):
    seen, inner = [], capi.job(lambda *_: None)
    with capi.Graph(data_dir=ring_graph, threads=1) as graph:

        @capi.job
        def outer(*_):
            future = start(graph, inner)
            seen.append(capi.get("future_ready", future, 5.0))
            return capi.get("future_finish", future)

        capi.call("future_finish", start(graph, outer))
    assert seen == [1]


def test_a_job_may_wait_for_a_loader_on_the_only_thread(ring_graph):
    batches = []
    with capi.Graph(data_dir=ring_graph, threads=1) as graph:
        job = capi.job(lambda *_: batches.extend(graph.load("2", 0, batch_size=16)))
        future = start(graph, job)
        assert capi.get("future_ready", future, 60.0)
        capi.call("future_finish", future)
    assert len(batches) == 4
