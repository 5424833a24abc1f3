"""A graph whose update log is a topic of a real Kafka broker."""

import json
import random
import signal
import time

import pytest

import capi
import harness
from certificates import Authority
from kafka import PASSWORDS, Kafka
from monitoring import HTTP, Metrics, await_metric


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("authority"))
    with Kafka(tmp_path_factory.mktemp("kafka"), authority) as running:
        yield running


@pytest.fixture
def kafka(broker):
    broker.start()
    return broker


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("graph")
    (home / "edges.csv").write_text("src,dst\na,b\nb,c\n")
    return harness.partition(home / "G", "--edges", home / "edges.csv", "--num_partitions", 2)


def adding(name):
    return json.dumps({"pontis": 1, "nodes": [{"id": name}]})


def add(graph, name):
    return graph.update(adding(name).encode())


def newest(graph):
    """Its version, and how many nodes have been added by then."""
    with graph.at() as latest:
        return latest.version(), latest.count(capi.NODES) - 3


def test_writes_and_reads_through_servers(kafka, folder, start_server):
    topic = kafka.new_topic()
    servers = [start_server(folder, shard, 2, "--update_log", kafka.url(topic)) for shard in range(2)]
    with capi.Graph(servers=",".join(server.address for server in servers)) as graph:
        assert newest(graph) == (0, 0)
        assert not kafka.partitions(topic), "a reader made the topic"
        assert [add(graph, name) for name in "def"] == [1, 2, 3]
        assert newest(graph) == (3, 3)
        assert kafka.records(topic) == [adding(name) for name in "def"]
        assert [kafka.setting(topic, name) for name in ("retention.ms", "flush.messages")] == ["-1", "1"]

        # A line that is only the key's delimiter makes a record without a value.
        kafka.produce(
            topic,
            ":not ours",
            ":",
            ':{"pontis": 1, "edges": [{"src": "a", "dst": "z"}]}',
            f":{adding('g')}",
            options=["-K:", "-Z"],
        )
        assert newest(graph) == (7, 4)
        for version in (4, 5, 6):
            assert f"version {version} is rejected" in servers[0].log()
    with capi.Graph(data_dir=folder, update_log=kafka.url(topic)) as embedded:
        assert newest(embedded) == (7, 4)
    assert not (folder / "updates").exists()


def test_the_markers_of_transactions_are_versions_that_change_nothing(kafka, folder):
    topic = kafka.create_topic()
    kafka.produce(topic, adding("d"), adding("e"), options=["-X", "transactional.id=outside"])
    with capi.Graph(data_dir=folder, update_log=kafka.url(topic)) as graph:
        harness.wait_until(lambda: newest(graph) == (3, 2), "the commit")
        assert add(graph, "f") == 4
        assert newest(graph) == (4, 3)


def test_a_reader_cannot_write(kafka, folder, start_server):
    topic = kafka.new_topic()
    kafka.allow("reader", topic, "Read", "DescribeConfigs")
    kafka.allow("writer", topic, "Write", "Create", "DescribeConfigs")
    options = ["--update_log", kafka.url(topic, secure=True), "--kafka_config", kafka.config("reader")]
    server = start_server(folder, 0, 1, *options)
    with (
        capi.Graph(servers=server.address, kafka_config=kafka.config("reader")) as reader,
        capi.Graph(servers=server.address, kafka_config=kafka.config("writer", acks=0)) as writer,
    ):
        with pytest.raises(capi.Error, match=r"EIO: writing needs its own permission: .* may not create"):
            add(reader, "d")
        assert add(writer, "d") == 1
        with pytest.raises(capi.Error, match=r"EIO: writing needs its own permission: .* may not write"):
            add(reader, "e")
        assert newest(reader) == (1, 1)
    assert PASSWORDS["reader"] not in server.log()


def test_a_refusal_is_quick_and_shows_no_secret(kafka, folder, tmp_path):
    allowed, unreadable = kafka.create_topic(), kafka.create_topic()
    kafka.allow("reader", allowed, "Read", "DescribeConfigs")
    kafka.allow("reader", unreadable, "DescribeConfigs", "Write")
    kafka.produce(unreadable, adding("d"))
    for topic, changes, words in [
        (allowed, {"sasl_password": "hunter2"}, "authentication failed"),
        (allowed, {"ssl_ca_location": Authority(tmp_path).cert}, "certificate verify failed"),
        (allowed, {"security_protocol": "hunter2"}, "properties:1: .* security.protocol"),
        (allowed, {"hunter2": ""}, "properties:6: librdkafka has no such property"),
        (allowed, {"transactional_id": "hunter2"}, "transactional.id cannot be set"),
        (kafka.new_topic(), {}, "may not read"),
        (unreadable, {}, "may not read"),
    ]:
        settings = {
            "update_log": kafka.url(topic, secure=True),
            "kafka_config": kafka.config("reader", **changes),
        }
        started = time.monotonic()
        with pytest.raises(capi.Error, match=words) as caught:
            capi.Graph(data_dir=folder, call_timeout=100, **settings)
        assert time.monotonic() - started < 30
        assert "hunter2" not in str(caught.value)


def test_a_topic_that_cannot_be_a_log_is_refused(kafka, folder):
    for url, words in [
        (kafka.url(kafka.create_topic(partitions=2)), "has 2 partitions"),
        (kafka.url(kafka.create_topic(cleanup_policy="compact")), "cleanup.policy=compact"),
        (f"kafka://{kafka.address}", "is not of the form"),
    ]:
        with pytest.raises(capi.Error, match=f"EINVAL: .*{words}"):
            capi.Graph(data_dir=folder, update_log=url)


def test_large_records(kafka, folder):
    def large(name):
        return adding(name).encode() + bytes(random.Random(0).choices(b" \t\r\n", k=3_000_000))

    with capi.Graph(data_dir=folder, update_log=kafka.url(kafka.new_topic())) as graph:
        assert graph.update(large("d")) == 1
    with capi.Graph(data_dir=folder, update_log=kafka.url(kafka.create_topic())) as graph:
        with pytest.raises(capi.Error, match=r"ELIMIT: .*max\.message\.bytes"):
            graph.update(large("d"))
        assert add(graph, "d") == 1


def test_a_gap_is_refused_by_name(kafka, folder):
    topic = kafka.create_topic()
    kafka.produce(topic, *map(adding, "def"))
    with capi.Graph(data_dir=folder, update_log=kafka.url(topic)) as graph:
        kafka.delete_records(topic, 2)
        with pytest.raises(capi.Error, match=f"EDATA: .*{topic} has deleted the versions from 1 to 2"):
            capi.Graph(data_dir=folder, update_log=kafka.url(topic))
        assert newest(graph) == (3, 3)
        kafka.delete_topic(topic)
        kafka.produce(topic, adding("x"))
        with pytest.raises(
            capi.Error, match=r"EDATA: .*gone backwards: .* ends at version 1, and had version 3"
        ):
            graph.at()


@pytest.mark.slow
def test_servers_that_are_cut_off_say_so_and_serve_what_all_shards_have(kafka, folder, start_server):
    topic = kafka.new_topic()
    ahead, behind = (start_server(folder, i, 2, "--update_log", kafka.url(topic), HTTP) for i in range(2))
    with capi.Graph(servers=f"{ahead.address},{behind.address}", call_timeout=10) as graph:
        kafka.produce(topic, "not ours")
        assert add(graph, "d") == 2
        behind.process.send_signal(signal.SIGSTOP)
        for version in (3, 4):  # the first may reach its socket, but it cannot ask for the second
            kafka.produce(topic, adding(f"node{version}"))
            await_metric(ahead, "pontis_graph_version", version)
        kafka.freeze()
        behind.process.send_signal(signal.SIGCONT)
        for server in (ahead, behind):
            await_metric(server, "pontis_update_log_reachable", 0)
        rows = harness.query(["--servers", f"{ahead.address},{behind.address}"], "status")
        for row in rows:
            assert (row["state"], row["rejected"]) == ("serving", 1) and row["lag_seconds"] >= 1
            assert row["problem"] == "it cannot reach the update log"
        assert rows[0]["version"] == 4 > rows[1]["version"] == newest(graph)[0]
        assert Metrics(ahead)("pontis_updates_rejected_total") == 1
        kafka.thaw()
        for server in (ahead, behind):
            await_metric(server, "pontis_update_lag_seconds", 0)
        harness.wait_until(lambda: newest(graph) == (4, 3), "the newest version")


def test_outlives_its_broker(kafka, folder, start_server):
    topic = kafka.new_topic()
    server = start_server(folder, 0, 1, "--update_log", kafka.url(topic))
    with capi.Graph(servers=server.address) as graph:
        assert add(graph, "d") == 1
        kafka.kill()
        assert newest(graph) == (1, 1)
        with pytest.raises(capi.Error, match=r"EUNAVAILABLE: .*no broker can be reached"):
            capi.Graph(data_dir=folder, update_log=kafka.url(topic), call_timeout=0.3)
        kafka.start(wait=False)
        assert add(graph, "e") == 2
        assert newest(graph) == (2, 2)

        kafka.freeze()
        assert newest(graph) == (2, 2)
        kafka.thaw()
        assert add(graph, "f") == 3
