"""Clients that keep servers busy and check every reply, and the servers' own counts of them."""

import random
import re
import sys
import threading
import time

import grpc
import numpy as np

import capi
import harness

QUERIES_SERVED = 8  # in pontis.Description


def connect(zk_args, **settings):
    return capi.Graph(zk_addr=zk_args[1], zk_path=zk_args[3], **settings)


def host(folder, zk_args, shard_idx, shard_num, **settings):
    place = {"data_dir": folder, "shard_idx": shard_idx, "shard_num": shard_num}
    return connect(zk_args, host_shard=True, threads=1, **place, **settings)


def channel_to(address):
    return grpc.insecure_channel(
        address, [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    )


def _varint(stream):
    byte = next(stream)
    return byte if byte < 128 else byte - 128 + (_varint(stream) << 7)


def queries_served(address):
    with channel_to(address) as channel:
        reply = channel.unary_unary("/pontis.Graph/Describe")(b"", timeout=30, wait_for_ready=True)
    stream = iter(reply + b"\0")
    while tag := _varint(stream):
        value = _varint(stream) if tag & 7 in (0, 2) else None
        if tag >> 3 == QUERIES_SERVED:
            return value
        for _ in range({0: 0, 1: 8, 2: value, 5: 4}[tag & 7]):
            next(stream)
    return 0


def polls_until(condition, address, what, wait=harness.wait_until):
    """Asks a server for queries_served() until condition(that), and returns how often it asked.

    That is a clock which slows down with the machine and the server: it ticks at most 20 times a second.
    """
    counts = []

    def poll():
        counts.append(queries_served(address))
        return condition(counts[-1])

    wait(poll, what, pause=0.05)
    return len(counts)


def stop_and_count(server):
    """Stops a server, and gives the queries that it says it served."""
    server.stop()
    return int(re.search(r"served (\d+) queries", server.log())[1])


def random_graph(folder, nodes, degree=8, width=16):
    """Weighted edges, one feature `x`, and 4 partitions."""
    rng = np.random.default_rng(nodes)
    folder.mkdir(exist_ok=True)
    arrays = {
        "edge_index": rng.integers(nodes, size=(2, nodes * degree), dtype=np.int32),
        "edge_weight": rng.random(nodes * degree, np.float32),
        "x": rng.random((nodes, width), np.float32),
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    graph = harness.partition(folder / "graph", "--numpy", folder, "--num_partitions", 4)
    for name in arrays:
        (folder / f"{name}.npy").unlink()
    return graph


def sample(graph, seed):
    """Blocks of ring_graph, with their features."""
    blocks = graph.sample_blocks(range(0, 60, 7), "1,2,1", seed)
    return blocks | graph.features(capi.NODES, "x", blocks["nodes"])


def mixed_query(rng, node_count, sizes=(1, 8, 100)):
    """A method of capi.Graph, its arguments and its options."""
    size, seed, weighted = rng.choice(sizes), rng.getrandbits(60), rng.random() < 0.5
    nodes = [rng.randrange(node_count) for _ in range(size)]
    return rng.choice(
        [
            ("sample_blocks", (nodes, "3,2", seed), {"weighted": weighted, "with_edges": True}),
            ("features", (capi.NODES, "x", nodes), {}),
            ("neighbors", (nodes,), {"with_weights": True}),
            ("walk", (nodes, 6, seed), {"weighted": weighted}),
            ("walk", (nodes, 4, seed), {"p": 0.5, "q": 2}),
            ("sample_nodes", (size, seed), {"by_degree": weighted}),
            ("sample_edges", (size, seed), {"weighted": weighted}),
            ("sample_negatives", (nodes, 2, seed), {"strict": True}),
            ("find_numbered_nodes", (capi.ANY_TYPE, nodes), {}),
        ]
    )


def one_request(rng, node_count):
    return "sample_neighbors", ([rng.randrange(node_count)], 3, rng.getrandbits(60)), {}


class Traffic:
    """Threads that ask `remote` and `embedded` the same, until the `with` ends. That raises what they met."""

    def __init__(self, remote, embedded, threads, query=mixed_query, seed=0):
        self.calls, self.longest, self.failures = [0] * threads, (0.0, "nothing"), []
        self._done, self._lock = threading.Event(), threading.Lock()
        self._threads = [
            threading.Thread(target=self._keep_asking, args=(remote, embedded, query, seed, number))
            for number in range(threads)
        ]
        self._together = threading.Barrier(threads)

    def _keep_asking(self, remote, embedded, query, seed, number):
        rng, node_count = random.Random(f"{seed} {number}"), embedded.count(capi.NODES)
        self._together.wait()
        try:
            while not self._done.is_set():
                method, args, named = query(rng, node_count)
                began = time.monotonic()
                reply = getattr(remote, method)(*args, **named)
                took = time.monotonic() - began
                with self._lock:
                    self.longest = max(
                        self.longest,
                        (took, f"{method} from {time.strftime('%X', time.localtime(time.time() - took))}"),
                    )
                assert capi.same_bytes(reply, getattr(embedded, method)(*args, **named)), (
                    method,
                    args,
                    named,
                )
                self.calls[number] += 1
        except Exception as failure:
            self.failures.append(failure)

    def wait_until(self, condition, what, **how):
        """Like harness.wait_until(), but fails as soon as a call has."""

        def check():
            if self.failures:
                raise self.failures[0]
            return condition()

        return harness.wait_until(check, what, **how)

    def run_for(self, calls=1, seconds=0):
        """Returns after at least so many more calls, and so long."""
        goal, end = sum(self.calls) + calls, time.monotonic() + seconds
        self.wait_until(lambda: sum(self.calls) >= goal and time.monotonic() >= end, f"{calls} calls")

    def wait_for_use(self, address):
        """Returns the polls_until() a server has answered more than can have been waiting for it."""
        goal = queries_served(address) + 4 * len(self._threads)
        return polls_until(lambda served: served > goal, address, f"calls to {address}", self.wait_until)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def finish(self):
        self._done.set()

    def __exit__(self, failed, *_):
        self.finish()
        for thread in self._threads:
            thread.join()
        if self.failures and not failed:
            raise self.failures[0]


def _come_and_go(data_dir, *zk_args):
    """A process whose memory is only a client's: one graph stays open and busy, and others open and close."""
    with (
        capi.Graph(data_dir=data_dir) as embedded,
        connect(zk_args, chunk_bytes=256) as lasting,
        Traffic(lasting, embedded, 3) as steady,
    ):
        while True:
            with connect(zk_args) as brief, Traffic(brief, embedded, 1) as passing:
                passing.run_for(1)
            print("closed", flush=True)
            steady.run_for(10)


if __name__ == "__main__":
    _come_and_go(*sys.argv[1:])
