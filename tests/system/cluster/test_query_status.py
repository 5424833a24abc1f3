"""`graph_query status` on clusters that are healthy, incomplete, frozen or in a roll-out."""

import json
import re
import signal
import time

import pytest

import harness
import jobs
import monitoring
from monitoring import HTTP, Metrics, ask, dial
from wire import HOP


def status(graph_args, exit_status=0):
    """The records, the rows of the table as words, and the log."""
    table = harness.run("graph_query", *graph_args, "status", status=exit_status)
    records = harness.query(graph_args, "status", status=exit_status)
    return records, [line.split() for line in table.stdout.splitlines()], table.stderr


def states(records):
    return [(record["shard"], record.get("address"), record["state"]) for record in records]


@pytest.mark.parametrize("found_by", ["ZooKeeper", "address"])
def test_status_of_a_healthy_cluster(ring_graph, zk_args, start_server, found_by):
    began = time.monotonic()
    servers = [(shard, start_server(ring_graph, shard, 2, *zk_args, HTTP)) for shard in (1, 0, 1)]
    addresses = {server.address: (shard, server) for shard, server in servers}
    records, table, log = status(zk_args if found_by == "ZooKeeper" else ["--servers", ",".join(addresses)])
    assert [record["shard"] for record in records] == [0, 1, 1] and log == ""
    assert {record["address"] for record in records} == addresses.keys()
    assert len(table) == 1 + len(records) and {"shard", "address", "state"} <= set(table[0])
    for record in records:
        shard, server = addresses[record["address"]]
        facts = [record[name] for name in ("build", "shard", "shards", "state")]
        assert facts == [harness.fingerprint(ring_graph), shard, 2, "serving"] and not record.get("problem")
        assert record["calls_open"] == record["calls_per_second"] == 0 and record["busy"] < 0.5
        resident = Metrics(server)("process_resident_memory_bytes")
        assert record["memory_bytes"] == pytest.approx(resident, rel=0.3)
        assert 0 <= record["uptime_seconds"] < time.monotonic() - began + 1
        assert sum({server.address, "serving"} <= set(row) for row in table) == 1


def test_status_shows_which_server_has_the_load(ring_graph, zk_args, start_server, start):
    used, spare = (start_server(ring_graph, 0, 1, *zk_args) for _ in range(2))
    assert spare.address
    with dial(used) as channel:
        asking = start("graph_query", *zk_args, "--json", "status")
        asking.wait_for(lambda: ask(channel, "Neighbors", HOP) and asking.output(), "the status")
    asking.wait()
    rates = {row["address"]: row["calls_per_second"] for row in map(json.loads, asking.output().splitlines())}
    assert rates[used.address] > 0 and rates[spare.address] == 0


def test_status_names_the_missing_shards(ring_graph, zk_args, start_server):
    only = start_server(ring_graph, 1, 3, *zk_args).address
    records, table, log = status([*zk_args, "--connect_timeout=600"], 1)
    assert states(records) == [(0, None, "missing"), (1, only, "serving"), (2, None, "missing")]
    assert sum("missing" in row for row in table) == 2
    assert re.search(r"error: .*shard 0, shard 2 of 3", log)


def test_status_of_an_empty_path_says_so(zk_args):
    records, _, log = status([*zk_args, "--connect_timeout=600"], 1)
    assert records == [] and re.search(f"error: .*no graph server.*{zk_args[3]}", log)


def test_status_marks_a_frozen_server_and_a_dead_one(ring_graph, start_server):
    sound, frozen = (start_server(ring_graph) for _ in range(2))
    with harness.dead_address() as dead:
        listed = ["--servers", f"{sound.address},{frozen.address},{dead}"]
        frozen.process.send_signal(signal.SIGSTOP)
        records = {record["address"]: record for record in harness.query(listed, "status")}
    assert records.pop(sound.address)["state"] == "serving" and records.keys() == {frozen.address, dead}
    assert all(record["state"] == "unreachable" and record["problem"] for record in records.values())


def test_a_shard_whose_only_server_is_frozen_is_not_complete(ring_graph, zk_args, start_server):
    sound, frozen = (start_server(ring_graph, shard, 2, *zk_args) for shard in range(2))
    assert sound.address and frozen.address
    frozen.process.send_signal(signal.SIGSTOP)
    done = harness.run("graph_query", *zk_args, "--json", "status", status=1)
    found = states(map(json.loads, done.stdout.splitlines()))
    # On a slow machine its session may have run out first.
    assert found[1:] in ([(1, frozen.address, "unreachable")], [(1, None, "missing")])
    assert found[0] == (0, sound.address, "serving") and re.search(r"error: .*shard 1\b", done.stderr)


def test_status_shows_a_roll_out(ring_graph, newer_graph, zk_args, start_server):
    old, new = start_server(ring_graph, 0, 1, *zk_args), start_server(newer_graph, 0, 2, *zk_args)
    assert old.address and new.address
    records, _, _ = status(zk_args)
    assert {(record["build"], record["shard"], record["shards"], record["state"]) for record in records} == {
        (harness.fingerprint(ring_graph), 0, 1, "serving"),
        (harness.fingerprint(newer_graph), 0, 2, "serving"),
        (harness.fingerprint(newer_graph), 1, 2, "missing"),
    }
    old.stop()
    records, _, log = status(zk_args, 1)
    assert len(records) == 2 and re.search(r"error: .*shard 1\b", log)


def test_status_lists_parameter_servers(ring_graph, zk_args, start_server, start, tmp_path):
    endless = ["--model=graphsage", "--dim=8", "--batch_size=10", "--num_epochs=9999999"]
    job = jobs.Job(start, zk_args, ring_graph, tmp_path / "M", *endless, workers=1)
    graph_server = start_server(ring_graph, 0, 1, *zk_args)
    job.launch()["worker 0"].wait_for((job.model_dir / "logs/worker-0").exists, "a few steps")
    assert graph_server.address
    records, table, _ = status(zk_args)
    servers = [record for record in records if "ps" in record]
    assert [(record["ps"], record["address"], record["state"]) for record in servers] == [
        (index, monitoring.address_of(job[f"ps {index}"]), "serving") for index in range(2)
    ]
    assert len(records) == 3 and not any(record.keys() & {"build", "shard"} for record in servers)
    assert all(record["memory_bytes"] > 0 for record in servers)
    assert all(any(record["address"] in row for row in table) for record in records)

    job["ps 0"].process.terminate()
    harness.wait_until(lambda: status(zk_args)[0][1]["state"] == "draining", "a drain")
    job["ps 0"].wait(0)
    assert status(zk_args)[0][1] == {"ps": 0, "address": None, "state": "missing"}


def test_status_asks_after_one_build(ring_graph, start_server):
    place = ["--servers", start_server(ring_graph).address]
    [record] = harness.query(place, "status")
    assert harness.query(place, "status", "--fingerprint", record["build"])
    other = harness.run("graph_query", *place, "status", "--fingerprint", "0" * 16, status=1)
    assert f"build {'0' * 16} does not have a server" in other.stderr
