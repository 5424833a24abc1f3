"""Serving that cannot work ends with the cause and a failing status, and prints no result."""

import shutil

import pytest

from harness import dead_address, query, run

IMPATIENT = ["--connect_timeout", 1]
# Below the default --connect_timeout, so that waiting for that counts as hanging.
PROMPTLY = 18


def failure(program, *args, status=1):
    result = run(program, *args, status=status, timeout=PROMPTLY)
    assert not result.stdout
    return result.stderr[result.stderr.index(f"{program}: error: ") :]


def serve(graph, *args, shard_idx=0, shard_num=1, status=1):
    shard = ["--shard_idx", shard_idx, "--shard_num", shard_num]
    return failure("graph_server", "--data_dir", graph, *shard, *args, status=status)


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0xFF
    path.write_bytes(data)


DAMAGE = {
    "first byte": lambda path: flip(path, 0),
    "table": lambda path: flip(path, 60),
    "last byte": lambda path: flip(path, -1),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "empty": lambda path: path.write_bytes(b""),
    "extended": lambda path: path.write_bytes(path.read_bytes() + b"more"),
    "absent": lambda path: path.unlink(),
}


@pytest.fixture
def graph(ring_graph, tmp_path):
    return shutil.copytree(ring_graph, tmp_path / "copy")


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["part-00001-*", "manifest.json"])
def test_a_damaged_file_is_refused_by_name(graph, pattern, damage):
    [path] = graph.glob(pattern)
    DAMAGE[damage](path)
    assert path.name in serve(graph)
    assert path.name in serve(graph, "--mmap")
    assert path.name in failure("graph_query", "--data_dir", graph, "neighbors", 0)


def test_an_edited_manifest_is_refused(graph):
    manifest = graph / "manifest.json"
    manifest.write_text(manifest.read_text().replace("half0", "half2"))
    assert "manifest.json" in serve(graph)


def test_another_partitions_file_is_refused(graph):
    [first], [second] = graph.glob("part-00000-*"), graph.glob("part-00001-*")
    shutil.copy(first, second)
    assert second.name in serve(graph)


def test_a_shard_needs_only_its_own_files(graph, start_server):
    [path] = graph.glob("part-00001-*")
    path.unlink()
    assert start_server(graph, 0, 2).address
    assert path.name in serve(graph, shard_idx=1, shard_num=2)


def test_impossible_shards_are_wrong_calls(ring_graph):
    too_many = serve(ring_graph, shard_num=5, status=2)
    assert "shard_num" in too_many
    assert "4 partitions" in too_many
    assert "shard_idx" in serve(ring_graph, shard_idx=2, shard_num=2, status=2)


def test_a_port_in_use_stays_with_its_server(ring_graph, start_server):
    address = start_server(ring_graph).address
    message = serve(ring_graph, "--listen", address)
    assert address in message
    assert "in use" in message
    assert query(["--servers", address], "info")[0]["nodes"] == 60


def test_an_unreachable_zookeeper_is_named(ring_graph):
    with dead_address() as address:
        zk_args = ["--zk_addr", address, "--zk_path", "/graph", *IMPATIENT]
        for message in serve(ring_graph, *zk_args), failure("graph_query", *zk_args, "info"):
            assert "ZooKeeper" in message
            assert address in message


def test_an_unreachable_server_is_named():
    with dead_address() as address:
        assert address in failure("graph_query", "--servers", address, *IMPATIENT, "info")


def test_a_shard_without_a_server_is_named(ring_graph, zk_args, start_server, tmp_path):
    assert zk_args[-1] in failure("graph_query", *zk_args, *IMPATIENT, "info")
    address = start_server(ring_graph, 0, 2, *zk_args).address
    assert "shard 1" in failure("graph_query", *zk_args, *IMPATIENT, "info")
    assert "shard 1" in failure("graph_query", "--servers", address, *IMPATIENT, "info")
    model = tmp_path / "model"
    assert "shard 1" in failure("graph_trainer", *zk_args, *IMPATIENT, "--model", "gcn", "--model_dir", model)
    assert not model.exists()
