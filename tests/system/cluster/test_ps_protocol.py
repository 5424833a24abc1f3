"""graph_ps as a second worker sees it. The test is that worker, beside a real chief."""

import contextlib

import grpc
import numpy as np
import pytest

import harness
import jobs
from ps_calls import ADD, ASSIGN, DENSE, HISTORY, KEY, NOT_YET, OVERLAPS, WIDTH, Worker, rows
from wire import field, packed_varints, varint


class PatientWorker(Worker):
    """The chief's checkpoints hold pushes back now and then."""

    def call(self, method, *body, repeat=False, **instead):
        while (reply := super().call(method, *body, repeat=repeat, **instead)) == NOT_YET:
            repeat = True
        return reply


@pytest.fixture(scope="module")
def worker(ring_graph, session_zookeeper, tmp_path_factory):
    options = [
        "--model=scalable_sage",
        "--dim=4",
        "--optimizer=sgd",
        "--learning_rate=0.5",
        "--weight_decay=0",
    ]
    with contextlib.ExitStack() as stack:

        def start(*args):
            return stack.enter_context(harness.Background(*args))

        folder = tmp_path_factory.mktemp("protocol")
        job = jobs.Job(
            start,
            session_zookeeper.new_args(),
            ring_graph,
            folder,
            *options,
            "--num_epochs=9999999",
            servers=1,
        )
        server = job.start("ps 0")
        address = server.first_line().split()[1]
        job.start("worker 0", "--peer_timeout=2")
        server.wait_for(lambda: "has its slices" in server.log(), "its slices")
        assert jobs.read_json(folder / "checkpoints/index.json")["tables"][HISTORY]["name"].startswith(
            "history/"
        )
        channel = stack.enter_context(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        ourselves = PatientWorker(channel, job.run_file())
        harness.wait_until(lambda: ourselves.call("Hello") == b"", "the server to be ready")
        yield ourselves


def test_repeated_keys_are_summed_and_a_retried_push_applies_once(worker):
    assert worker.pull(DENSE) == (0, 0)
    push = [rows(DENSE, [KEY, KEY], [1, 2]), rows(DENSE, [KEY], [5]), field(9, 4)]
    for repeat in (False, True, True):
        worker.call("Push", *push, repeat=repeat)
    assert worker.pull(DENSE) == (-0.5 * 8 / 4, 1)


def test_an_older_write_never_replaces_a_newer_one(worker):
    for kind, value, stamp, row in [
        (ASSIGN, 7, 10, (7, 10)),
        (ASSIGN, 1, 9, (7, 10)),
        (ADD, 2, 3, (9, 10)),
        (ASSIGN, 4, 11, (4, 11)),
    ]:
        worker.call("Push", rows(HISTORY, [KEY], [value], kind, stamp))
        assert worker.pull(HISTORY) == row


def test_a_large_push_arrives_whole_at_any_alignment(worker):
    keys = list(range(KEY + 1, KEY + 301))
    values = np.arange(len(keys) * WIDTH[DENSE], dtype="<f4")
    add = field(8, field(2, keys) + field(3, values.tobytes()) + field(5, ADD))
    for padding in range(4):
        worker.call("Push", field(99, bytes(padding)), add)
    assert (4 * values).tobytes() in worker.call("Pull", rows(DENSE, keys))


def test_empty_requests_are_ordinary(worker):
    assert worker.call("Push") == worker.call("Pull") == worker.call("Push", rows(DENSE, [])) == b""


def test_no_batch_is_learned_twice_even_in_part(worker):
    key = KEY + 1000

    def push(*batches):
        return worker.call("Push", rows(DENSE, [key], [1], ADD), field(16, b"".join(map(varint, batches))))

    a, b, c = packed_varints(worker.call("Lease", field(11, 3)), 3)
    assert [push(a, b), push(b), push(b, c), push(c), push(a, c)] == [b"", b"", OVERLAPS, b"", b""]
    assert worker.pull(DENSE, key)[0] == 2


def test_a_replaced_worker_and_unsound_requests_change_nothing(worker):
    before = worker.pull(DENSE)
    add = rows(DENSE, [KEY], [1], ADD)
    worker.incarnation += 1
    worker.call("Hello")
    for method, body, instead, words in [
        ("Push", [add], {"f4": worker.incarnation - 1}, "taken this one's place"),
        ("Push", [add], {"f5": 1}, "an earlier process"),
        ("Push", [add], {"f2": 1}, "another run"),
        ("Push", [add], {"f3": 2}, "no worker 2"),
        ("Push", [add], {"f6": 1}, "out of date"),
        ("Push", [add], {"f1": 99}, "needs protocol 99"),
        ("Push", [add, rows(9, [KEY], [1])], {}, "no table 9"),
        ("Push", [add, rows(DENSE, [KEY, KEY], [1])], {}, "do not make a row"),
        ("Push", [add, rows(HISTORY, [KEY], [1])], {}, "takes no gradient"),
        ("Push", [add, field(8, field(2, bytes(9)))], {}, "8 bytes each"),
        ("Push", [add, field(8, field(2, [KEY]) * 2)], {}, "malformed"),
        ("Push", [add, rows(DENSE, [KEY], [1], 2**32)], {}, "no such kind"),
        ("Push", [add, field(8, b"") * 200_000], {}, "so many parts"),
        ("Push", [add, b"\x42\x05."], {}, "not a valid"),
        ("Push", [add, field(16, varint(2**60))], {}, "nobody can have leased"),
        ("Push", [add], {"f15": 1}, "belongs to other servers"),
        ("Push", [add, field(20, field(7, b"Push"))], {}, "only a primary's calls"),
        ("Replicate", [add, field(20, field(7, b"Push"))], {}, "does not follow"),
        ("Snapshot", [], {}, "only the chief"),
        ("Save", [], {}, "only the chief"),
    ]:
        with pytest.raises(grpc.RpcError, match=words):
            worker.call(method, *body, **instead)
    assert worker.pull(DENSE) == before
