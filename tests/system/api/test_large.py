"""Rows and replies far beyond one gRPC message. test_replicas.py takes the same path with small chunks."""

import numpy as np
import pytest

import capi
import harness

pytestmark = pytest.mark.slow


@pytest.fixture
def serve(tmp_path, start_server, cleanup):
    def serve(**arrays):
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array)
        folder = harness.partition(tmp_path / "g", "--numpy", tmp_path)
        addresses = ",".join(start_server(folder, shard, 2).address for shard in range(2))
        return [
            cleanup.enter_context(capi.Graph(**way)) for way in ({"data_dir": folder}, {"servers": addresses})
        ]

    return serve


def test_a_node_with_ten_million_neighbours(serve):
    count = 10_000_000
    targets = np.arange(1, count + 1)
    weights = np.where(targets % 2, 0.1, 0.3).astype(np.float32)
    embedded, remote = serve(edge_index=np.stack([targets, 0 * targets]), edge_weight=weights)
    graph = capi.Everywhere({"embedded": embedded, "remote": remote})
    handles = graph.find_numbered_nodes(capi.ANY_TYPE, np.arange(count + 1))["nodes"]
    hub, order = handles[:1], np.argsort(handles[1:])

    everyone = graph.neighbors(hub, with_weights=True, with_edges=True)
    assert (everyone["nodes"] == handles[1:][order]).all() and (everyone["weights"] == weights[order]).all()
    assert graph.sample_blocks(hub, "all", 0)["rows"].tolist() == [1, count + 1]
    assert (graph.neighbors(hub, 5, order="id")["nodes"] == handles[1:6]).all()
    for draw in ({"replace": True}, {}):
        drawn = graph.sample_neighbors(hub, 100_000, 1, weighted=True, with_weights=True, **draw)
        assert abs((drawn["weights"] > 0.2).mean() - 0.75) < 0.006  # four standard deviations
        assert abs((drawn["nodes"] > count / 2).mean() - 0.5) < 0.007


def test_a_feature_fetch_of_three_gibibytes(serve):
    rng = np.random.default_rng(0)
    x = rng.random((1000, 1024), np.float32)
    _, remote = serve(edge_index=np.array([[0], [1]]), x=x)
    ids = rng.integers(len(x), size=3 * 2**30 // x[0].nbytes)
    handles = remote.find_numbered_nodes(capi.ANY_TYPE, ids)["nodes"]
    values = remote.features(capi.NODES, "x", handles)["values"].reshape(len(ids), -1)
    assert values.nbytes == 3 * 2**30
    assert all((values[at : at + 4096] == x[ids[at : at + 4096]]).all() for at in range(0, len(ids), 4096))
