"""Fixtures: each random graph with its model, opened embedded and on clusters of several sizes."""

import contextlib

import pytest

import capi
import harness
import naive

VARIANTS = {"plain": (1, False, []), "typed": (2, True, []), "wide": (3, True, ["--wide_handles"])}
CHUNK_BYTES = {1: "8M", 2: "64K", 3: "8M", 5: "8M"}


# In CI the release build gets one world, and the sanitizers get the two that span the same code.
@pytest.fixture(scope="session", params=["plain", pytest.param("typed", marks=pytest.mark.plain), "wide"])
def world(request, tmp_path_factory, session_zookeeper):
    seed, typed, args = VARIANTS[request.param]
    model = naive.Model(seed, typed)
    model.options = args
    model.folder = model.write(tmp_path_factory.mktemp(request.param), *args)
    with contextlib.ExitStack() as stack:
        graphs = {"embedded": stack.enter_context(capi.Graph(data_dir=model.folder))}
        places = {shards: session_zookeeper.new_args() for shards in CHUNK_BYTES}
        model.servers = {
            shards: [
                stack.enter_context(harness.Server(model.folder, s, shards, *place)) for s in range(shards)
            ]
            for shards, place in places.items()
        }
        for shards, (_, zk_addr, _, zk_path) in places.items():
            graph = capi.Graph(
                zk_addr=zk_addr, zk_path=zk_path, chunk_bytes=CHUNK_BYTES[shards], threads=shards
            )
            graphs[f"on {shards} shards"] = stack.enter_context(graph)
        _, zk_addr, _, zk_path = places[3]
        hosting = {"host_shard": True, "data_dir": model.folder, "shard_idx": 1, "shard_num": 3, "threads": 2}
        host = capi.Graph(zk_addr=zk_addr, zk_path=zk_path, **hosting)
        graphs["hosting one of 3 shards"] = stack.enter_context(host)
        model.bind(graphs["embedded"])
        yield model, capi.Everywhere(graphs)


@pytest.fixture
def model(world):
    return world[0]


@pytest.fixture
def graph(world):
    """Every call on it also checks that all openings give the same bytes."""
    return world[1]
