"""The workloads in DistDGL, with two servers and one client on loopback.

`partition` comes first, and writes two random partitions beside the arrays. As in a real deployment, the
client then reads partition 0 from shared memory and reaches partition 1 by RPC.
"""

import argparse
import multiprocessing
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path

import dgl
import numpy as np

import workloads
from dgl_cpu import FANOUTS, as_batch
from workloads import BATCH_SIZE, Figures, load

VERSION = dgl.__version__
HOST, NAME, PARTS = "127.0.0.1", "peergraph", 2


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def partition(args: argparse.Namespace, folder: Path) -> Figures:
    graph = dgl.graph(tuple(load(args.arrays, "edge_index")), num_nodes=workloads.node_count(args.arrays))
    graph.ndata["x"] = load(args.arrays, "x")
    start = time.perf_counter()
    options = {"part_method": "random", "return_mapping": True, "use_graphbolt": args.api == "graphbolt"}
    old_ids, _ = dgl.distributed.partition_graph(graph, NAME, PARTS, str(folder), **options)
    seconds = time.perf_counter() - start
    np.save(folder / "old_ids.npy", old_ids.numpy())
    return workloads.rate(graph.num_edges(), "edges", seconds)


def act_as_host(part: int) -> None:
    """Tensors that are made from now on get that partition's own names in shared memory."""
    allocate = dgl.distributed.kvstore.empty_shared_mem
    if part > 0:
        dgl.distributed.kvstore.empty_shared_mem = lambda name, *rest: allocate(f"{name}{part}", *rest)


def connect(ip_config: str, part: int) -> None:
    # DGL's own way to find a free port briefly listens on every interface.
    dgl.distributed.rpc_client.get_local_usable_addr = lambda _: f"{HOST}:{free_port()}"
    dgl.distributed.rpc_client.get_local_machine_id = lambda _: part
    act_as_host(part)
    dgl.distributed.initialize(ip_config)


def serve(folder: Path, api: str, part: int, clients: int, ip_config: str, loaded: Event) -> None:
    os.environ["DGL_ROLE"] = "server"
    server = dgl.distributed.DistGraphServer(
        part,
        ip_config,
        1,
        clients,
        f"{folder}/{NAME}.json",
        graph_format=["csc"],
        use_graphbolt=api == "graphbolt",
    )
    if part > 0:
        # DistDGL expects one partition a host, and gives all the same names in shared memory.
        # So this server frees its names. Its mappings stay valid.
        for path in (line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()):
            if path.startswith("/dev/shm/") and not path.startswith("/dev/shm/sem."):
                Path(path).unlink(missing_ok=True)
    act_as_host(part)
    workloads.keep_freed_memory()
    loaded.set()
    server.start()


def run_client(args: argparse.Namespace, folder: Path, ip_config: str) -> Figures:
    connect(ip_config, 0)
    graph = dgl.distributed.DistGraph(NAME, part_config=f"{folder}/{NAME}.json")
    sampler, x, old_ids = dgl.dataloading.NeighborSampler(FANOUTS), graph.ndata["x"], load(folder, "old_ids")
    seeds = old_ids.argsort()[workloads.train_seeds(args)].split(BATCH_SIZE)
    if not np.array_equal(x[seeds[0]], np.load(args.arrays / "x.npy", mmap_mode="r")[old_ids[seeds[0]]]):
        raise SystemExit("the servers returned wrong features")
    workloads.keep_freed_memory()
    batches = (as_batch(*sampler.sample_blocks(graph, ids)) for ids in seeds)
    figures = workloads.time_batches(batches, lambda batch: args.workload == "load" and x[batch.nodes])
    dgl.distributed.exit_client()
    return figures


@contextmanager
def serving(folder: Path, api: str, parts: int, clients: int) -> Iterator[str]:
    """Starts a server for each partition, and gives the file that lists them."""
    context, servers = multiprocessing.get_context("spawn"), []
    with tempfile.NamedTemporaryFile("w") as ip_config:
        print(*(f"{HOST} {free_port()}" for _ in range(parts)), sep="\n", file=ip_config, flush=True)
        try:
            for part in reversed(range(parts)):  # partition 0 comes last, since it keeps the shared names
                loaded = context.Event()
                server = context.Process(
                    target=serve, args=(folder, api, part, clients, ip_config.name, loaded)
                )
                server.start()
                servers.append(server)
                while not loaded.wait(1):
                    if not server.is_alive():
                        raise SystemExit(f"server {part} failed")
            yield ip_config.name
            for server in servers:
                server.join(20)
        finally:
            for server in servers:
                server.kill()


def run(args: argparse.Namespace) -> Figures:
    folder = args.arrays / f"distdgl-{args.api}"
    if args.workload == "partition":
        return partition(args, folder)
    if not folder.is_dir():
        raise SystemExit("run the workload partition first, with the same --api")
    with serving(folder, args.api, PARTS, 1) as ip_config:
        return run_client(args, folder, ip_config)
