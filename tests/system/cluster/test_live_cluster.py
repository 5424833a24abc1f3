"""Servers of a graph with updates, as operators and long-lived clients see them."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import capi
import harness
import monitoring
import traffic
from monitoring import HTTP, Metrics, await_metric
from traffic import connect

EDGE = {"edges": [{"src": "a", "dst": "b"}]}
SMALL_MEMORY = "--update_memory=256K"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "edges.csv").write_text("src,dst\na,b\nb,c\nc,d\nd,a\n")
    return harness.partition(tmp_path / "G", "--edges", tmp_path / "edges.csv", "--num_partitions", 2)


@pytest.fixture
def write(folder):
    """Without the servers."""

    def write(**members):
        with capi.Graph(data_dir=folder) as graph:
            return graph.update(**members or EDGE)

    return write


def outgrow_small_memory(write):
    return write(nodes=[{"id": f"node{number}"} for number in range(30_000)])


def compact(folder):
    return harness.partition(folder.with_name(folder.name + "+"), "--compact", folder)


def last_segment(folder):
    return max((folder / "updates").glob("*.log"))


@contextlib.contextmanager
def locked(segment):
    """Keeps writers waiting. It gives a function that says how often this process has the file open."""
    with segment.open("r+b") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 1, 0))
        yield lambda: sum(_leads_to(link, segment) for link in Path("/proc/self/fd").iterdir())


def _leads_to(link, path):
    with contextlib.suppress(OSError):  # it has been closed meanwhile
        return link.samefile(path)
    return False


def fingerprint(graph):
    return f"{capi.get('graph_fingerprint', graph.pointer):016x}"


def degree_of_a(graph):
    return graph.degrees(graph.find_nodes(["a"])["nodes"])["degrees"][0]


def listed(*servers):
    return ",".join(server.address for server in servers)


def status_of(server, exit_status=0):
    return harness.query(["--servers", server.address], "status", status=exit_status)[0]


def busy_replies(server):
    return Metrics(server)("pontis_calls_total", code="UNAVAILABLE")


def test_status_and_metrics_show_how_a_replica_keeps_up(folder, write, start_server):
    server = start_server(folder, 0, 1, HTTP, "--update_memory=64M")
    assert "version" not in harness.run("graph_query", "--servers", server.address, "status").stdout
    assert [write(), write()] == [1, 2]
    await_metric(server, "pontis_graph_version", 2)
    status, metrics = status_of(server), Metrics(server)
    expected = {"version": 2, "lag": 0, "lag_seconds": 0, "rejected": 0, "compaction_due": False}
    assert expected.items() <= status.items() and "problem" not in status
    assert status["update_limit_bytes"] == metrics("pontis_update_memory_limit_bytes") == 64 << 20
    assert status["update_bytes"] == metrics("pontis_update_memory_bytes") > 0
    quiet = ["update_lag_versions", "update_lag_seconds", "updates_rejected_total", "compaction_due"]
    assert [metrics(f"pontis_{name}") for name in quiet] == [0] * 4 and metrics("pontis_update_log_reachable")
    table = harness.run("graph_query", "--servers", server.address, "status").stdout
    row = dict(zip(*(line.split() for line in table.splitlines()), strict=True))
    assert (row["version"], row["lag"], row["update_limit_mib"], row["compaction_due"]) == (
        "2",
        "0",
        "64",
        "no",
    )


def test_a_replica_without_memory_is_passed_over(folder, write, start_server):
    small, large = start_server(folder, 0, 1, HTTP, SMALL_MEMORY), start_server(folder)
    with capi.Graph(servers=listed(small, large)) as graph:
        assert [write(), outgrow_small_memory(write), write()] == [1, 2, 3]
        await_metric(small, "pontis_update_lag_versions", 2)
        status = harness.wait_until(lambda: "problem" in (found := status_of(small)) and found, "its stop")
        assert (status["state"], status["version"], status["lag"]) == ("serving", 1, 2)
        assert status["compaction_due"] and "graph_partition --compact" in status["problem"]
        harness.wait_until(lambda: status_of(small)["lag_seconds"] > status["lag_seconds"], "the lag to grow")
        with graph.at() as newest:
            assert [degree_of_a(newest) for _ in range(200)] == [3] * 200
            assert busy_replies(small) < 10
            large.stop()
            with pytest.raises(capi.Error, match=f"ELIMIT: the server {small.address}: no version after 1"):
                degree_of_a(newest)
        with graph.at(1) as earlier:
            assert degree_of_a(earlier) == 2


def test_a_replica_that_lags_is_passed_over(folder, write, start_server, tmp_path):
    write()
    behind = start_server(shutil.copytree(folder, tmp_path / "stale"), 0, 1, HTTP)
    ahead = start_server(folder)
    write()
    behind_address = behind.address
    behind.process.send_signal(signal.SIGSTOP)
    with capi.Graph(servers=f"{behind_address},{ahead.address}", call_timeout=1) as graph:
        behind.process.send_signal(signal.SIGCONT)
        with graph.at(0) as first:
            harness.wait_until(
                lambda: degree_of_a(first) and traffic.queries_served(behind_address), "its use"
            )

        def refusals_after_a_query():
            assert degree_of_a(graph) == 3
            return Metrics(behind)("pontis_calls_total", code="NOT_FOUND")

        # If its first answer was slow, it is not asked again for a while.
        harness.wait_until(refusals_after_a_query, "its first refusal")
        assert [degree_of_a(graph) for _ in range(200)] == [3] * 200
        assert refusals_after_a_query() < 10
        for _ in range(4):
            with graph.at() as newest:
                assert newest.version() == 2
        ahead.stop()
        with pytest.raises(capi.Error, match=f"EBUSY: gave up on shard 0 .*{behind_address}: it lags"):
            degree_of_a(graph)


def test_a_replica_that_met_a_gap_answers_nothing(folder, write, start_server, zk_args, tmp_path):
    write()
    copy = shutil.copytree(folder, tmp_path / "copy")
    broken, sound = start_server(copy, 0, 1, HTTP, *zk_args), start_server(folder, 0, 1, *zk_args)
    assert broken.address and sound.address
    with connect(zk_args, connect_timeout=0.5) as graph, monitoring.dial(broken) as channel:
        os.truncate(last_segment(copy), last_segment(copy).stat().st_size - 10)
        await_metric(broken, "pontis_ready", 0)
        page = monitoring.fetch(broken, "/readyz")
        assert (page.status, page.text) == (503, "failed\n")
        assert monitoring.check_health(channel) == monitoring.NOT_SERVING
        [status] = [row for row in harness.query(zk_args, "status") if row["address"] == broken.address]
        cause = "the updates cannot be followed past version 1"
        assert (status["state"], status["version"]) == ("failed", 1) and cause in status["problem"]
        assert [degree_of_a(graph) for _ in range(20)] == [2] * 20
        sound.stop()
        with pytest.raises(capi.Error, match=f"EUNAVAILABLE: .*{broken.address}: {cause}"):
            degree_of_a(graph)
    assert status_of(broken, 1)["state"] == "failed"


def test_the_console_moves_between_versions(folder, write):
    write()
    script = "version\nversion 0\nneighbors a\nversion newest\nneighbors a\nversion 2\nversion soon\n"
    done = harness.run("graph_query", "--data_dir", folder, "--json", input=script, status=1)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row.get("degree", row.get("version")) for row in rows] == [1, 0, 1, 1, 2]
    assert re.search("line 6: .*has no version 2.*\n.*line 7: write", done.stderr)


def test_graph_cluster_passes_the_update_options_on(folder, start, tmp_path):
    with capi.Graph(data_dir=folder, update_log=tmp_path / "log") as graph:
        graph.update(**EDGE)
    cluster = start(
        "graph_cluster", "--data_dir", folder, "--update_log", tmp_path / "log", "--update_memory=8M"
    )
    [status] = harness.query(cluster.first_line().split(), "status")
    assert (status["version"], status["update_limit_bytes"]) == (1, 8 << 20)


class TestMovingToACompactedBuild:
    @pytest.fixture
    def serve(self, zk_args, start_server):
        def serve(build, *options):
            server = start_server(build, 0, 1, *zk_args, "--retire_after=0", *options)
            assert server.address
            return server

        return serve

    def test_the_newest_moves_and_a_number_stays(self, folder, write, serve, zk_args):
        write()
        old = serve(folder)
        with connect(zk_args) as graph, connect(zk_args, fingerprint=harness.fingerprint(folder)) as pinned:
            new_build = compact(folder)
            serve(new_build)

            def has_moved():
                with graph.at() as newest:
                    return fingerprint(newest) == harness.fingerprint(new_build)

            harness.wait_until(has_moved, "the move")
            assert graph.update(**EDGE) == 2
            with graph.at(2) as numbered, pinned.at() as newest, graph.at() as one, graph.at(0) as first:
                assert {fingerprint(each) for each in (graph, numbered, newest, first)} == {
                    harness.fingerprint(folder)
                }
                assert [degree_of_a(each) for each in (graph, numbered, newest, one, first)] == [
                    2,
                    3,
                    3,
                    3,
                    1,
                ]
            old.stop()
            with graph.at(2) as numbered:
                assert fingerprint(numbered) == harness.fingerprint(new_build) and degree_of_a(numbered) == 3

    def test_a_client_follows_build_after_build_and_back(self, folder, write, serve, zk_args):
        builds = [folder]
        server = serve(folder)
        with connect(zk_args, connect_timeout=harness.TIME_LIMIT) as graph:
            for version in (1, 2):
                assert graph.update(**EDGE) == version
                builds.append(compact(builds[-1]))
                server.kill()  # so that the call has to wait for the new build
                with ThreadPoolExecutor(1) as pool:
                    moving = pool.submit(graph.at)
                    server = serve(builds[-1])
                with moving.result() as newest:
                    assert fingerprint(newest) == harness.fingerprint(builds[-1])
                    assert degree_of_a(newest) == 1 + version
            server.stop()
            serve(builds[1])
            assert graph.update(**EDGE) == 3

    def test_another_import_is_not_moved_to(self, folder, newer_import, serve, zk_args):
        old = serve(folder)
        with connect(zk_args, connect_timeout=0.5) as graph:
            serve(newer_import)
            assert graph.update(**EDGE) == 1
            old.stop()
            with pytest.raises(capi.Error, match=r"EUNAVAILABLE: .*open the graph again"):
                graph.at()

    @pytest.fixture
    def newer_import(self, tmp_path):
        (tmp_path / "other.csv").write_text("src,dst\na,b\n")
        return harness.partition(tmp_path / "other", "--edges", tmp_path / "other.csv")

    def test_a_version_that_only_the_new_build_has_memory_for(self, folder, write, serve, zk_args):
        serve(folder, SMALL_MEMORY)
        with connect(zk_args) as graph:
            version = outgrow_small_memory(write)
            with pytest.raises(capi.Error, match=r"ELIMIT: .*--compact"):
                graph.at(version)
            serve(compact(folder))
            harness.wait_until(lambda: len(harness.query(zk_args, "status")) == 2, "the roll-out")
            with graph.at(version) as moved:
                assert moved.count(capi.NODES) == 30_004

    @pytest.mark.parametrize("batch_id", [{"batch_id": "once"}, {}], ids=["with an id", "without"])
    @pytest.mark.parametrize("is_included", [True, False], ids=["compacted", "later"])
    def test_a_verdict_is_awaited_across_a_roll_out(
        self, folder, write, zk_args, start_server, batch_id, is_included
    ):
        write()
        record = json.dumps({"pontis": 1, **batch_id, **EDGE}).encode()
        old = [start_server(folder, shard, 2, *zk_args) for shard in range(2)]
        assert all(server.address for server in old)
        new_build = None if is_included else compact(folder)
        with connect(zk_args) as graph, ThreadPoolExecutor(1) as pool:
            with locked(last_segment(folder)) as times_open:
                writing = pool.submit(graph.update, record)
                harness.wait_until(lambda: times_open() == 2, "the writer to append")
                for server in old:
                    server.kill()
            harness.wait_until(lambda: harness.query(folder, "info")[0]["edges"] == 6, "the record")
            assert start_server(new_build or compact(folder), 0, 1, *zk_args).address
            if batch_id or not is_included:
                assert writing.result() == 2
            else:
                with pytest.raises(capi.Error, match=r"ETIMEOUT: .* as version 2, .*has no batch_id"):
                    writing.result()
            with graph.at() as newest:
                assert (newest.version(), degree_of_a(newest)) == (2, 3)

    def test_a_replaced_server_that_is_stopped_serves_its_last_readers(self, folder, write, serve, zk_args):
        write()
        old = serve(folder, HTTP, f"--retire_after={harness.TIME_LIMIT}")
        with connect(zk_args) as graph:
            serve(compact(folder))
            old.wait_for(lambda: "has replaced this one" in old.log(), "the news")
            old.process.terminate()
            old.wait_for(lambda: len(harness.query(zk_args, "status")) == 1, "its leaving")
            assert monitoring.fetch(old, "/readyz").text == "draining\n" and degree_of_a(graph) == 2
            old.stop(status=None)  # a second signal

    def test_an_embedded_graph_moves_to_a_build_in_its_place(self, folder):
        with capi.Graph(data_dir=folder) as graph:
            assert graph.update(**EDGE) == 1
            harness.partition(folder, "--compact", folder, "--overwrite")
            assert graph.update(**EDGE) == 2
            with graph.at() as newest:
                assert fingerprint(newest) == harness.fingerprint(folder) != fingerprint(graph)
                assert (degree_of_a(graph), degree_of_a(newest)) == (1, 3)
