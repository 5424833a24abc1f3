"""Writers that update a served graph steadily, and readers that check every reply against a model.

Each writer has nodes of its own, and its n-th batch follows from the seed alone. So a version is known by
how many batches of each writer it has, which the writers' receipts tell. Run as a script, this is one writer.
"""

import bisect
import contextlib
import functools
import itertools
import json
import random
import sys
import threading
import time
from pathlib import Path

import capi
import harness

WRITERS = 2
STILL = [f"still{i}" for i in range(200)]  # a ring that no update touches, though new edges lead into it
WIDTH = 16  # enough for the feature cache to keep a row
BATCHES_PER_SECOND = 15


def import_graph(folder, *options):
    """It is directed, so an edge that is added twice is there twice."""
    ids = STILL + [f"{name}{writer}" for name in ("tally", "hub") for writer in range(WRITERS)]
    (folder / "nodes.csv").write_text("id,x\n" + "".join(f"{name},{'0 ' * (WIDTH - 1)}0\n" for name in ids))
    ring = "".join(f"{a},{b},1\n" for a, b in itertools.pairwise([*STILL, STILL[0]]))
    (folder / "edges.csv").write_text("src,dst,weight\n" + ring)
    tables = ["--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"]
    return harness.partition(folder / "build0", *tables, "--num_partitions", 4, *options)


class Script:
    """One writer's batches, and its nodes and edges after each. Each adds an edge to its tally for good."""

    def __init__(self, seed, writer):
        self._writer, self._rng, self._lock = writer, random.Random(f"{seed} {writer}"), threading.Lock()
        self._steps = [(None, {f"hub{writer}": 0}, [])]

    def _add_step(self):
        number, rng, hub = len(self._steps), self._rng, f"hub{self._writer}"
        _, nodes, edges = self._steps[-1]
        cut = [rng.choice(edges)[:2]] if edges else []
        gone = [rng.choice(list(nodes)[1:])] if len(nodes) > 10 else []
        nodes = {name: x for name, x in nodes.items() if name not in gone}
        edges = [edge for edge in edges if edge[:2] not in cut and not set(edge[:2]) & set(gone)]
        written = [hub, rng.choice(list(nodes)), f"node{self._writer}-{number}"] if number % 4 else []
        nodes |= dict.fromkeys(written, number)
        ends = [*nodes, rng.choice(STILL)]
        added = [(rng.choice(list(nodes)), rng.choice(ends), number) for _ in range(3)]
        record = {
            "pontis": 1,
            "batch_id": f"{self._writer}-{number}",
            "remove_edges": [{"src": src, "dst": dst} for src, dst in cut],
            "remove_nodes": [{"id": name} for name in gone],
            "nodes": [{"id": name, "x": [number] * WIDTH} for name in dict.fromkeys(written)],
            "edges": [
                {"src": src, "dst": dst, "weight": weight}
                for src, dst, weight in [*added, (f"tally{self._writer}", STILL[0], 1)]
            ],
        }
        self._steps.append((record, nodes, edges + added))

    def step(self, number):
        """The record, and then each node's value and the edges, apart from the tally's."""
        with self._lock:
            while len(self._steps) <= number:
                self._add_step()
            return self._steps[number]


def _ids(graph, nodes):
    return [bytes(text).rstrip(b"\0").decode() for text in capi.rows(graph.node_ids(nodes), "values")]


def check(graph, scripts, seed):
    """Asserts that the graph is what some number of each script's batches make, and gives those numbers."""
    tallies = graph.find_nodes([f"tally{writer}" for writer in range(WRITERS)])["nodes"]
    counts = tuple(graph.degrees(tallies)["degrees"].tolist())
    where = f"at version {graph.version()}, after {counts} batches"
    values, edges, removed = {}, [], []
    for script, count in zip(scripts, counts, strict=True):
        record, own_values, own_edges = script.step(count)
        values, edges = values | own_values, edges + own_edges
        removed += [row["id"] for row in record["remove_nodes"]] if record else []
    assert graph.count(capi.NODES) == len(STILL) + WRITERS + len(values), where
    assert graph.count(capi.EDGES) == len(STILL) + sum(counts) + len(edges), where

    found = graph.find_nodes([*values, *removed])
    assert found["status"].tolist() == [capi.OK] * len(values) + [capi.UNKNOWN] * len(removed), where
    nodes = found["nodes"][: len(values)]
    rows = capi.rows(graph.features(capi.NODES, "x", nodes), "values")
    assert rows == [[value] * WIDTH for value in values.values()], where

    def edges_of(reply):
        sources = [name for name, row in zip(values, capi.rows(reply), strict=True) for _ in row]
        return list(zip(sources, _ids(graph, reply["nodes"]), reply["weights"].tolist(), strict=True))

    assert sorted(edges_of(graph.neighbors(nodes, with_weights=True))) == sorted(edges), where
    drawn = edges_of(graph.sample_neighbors(nodes, 2, seed, with_weights=True, weighted=bool(seed % 2)))
    assert set(drawn) <= set(edges) and {edge[0] for edge in drawn} == {edge[0] for edge in edges}, where
    return counts


class Writer:
    """A process that writes a script. One that is started again sends the batch that had no receipt.

    Before that it sends two that had one, which must get the same again."""

    def __init__(self, cleanup, seed, number, settings):
        self._arguments, self._settings = [seed, number], json.dumps(settings)
        self._running, self._lock = cleanup.enter_context(contextlib.ExitStack()), threading.Lock()
        self._earlier, self.earlier_retries, self.background = [], 0, None
        self.start()

    def start(self):
        with self._lock:
            if self.background:
                self._earlier += self._receipts()
                self.earlier_retries += self.background.log().count("trying again: E")
            self._running.close()
            count = len(self._earlier)
            again = [(number, self._earlier[number - 1]) for number in (count // 2, count) if number]
            script = [__file__, *self._arguments, count + 1, json.dumps(again), self._settings]
            self.background = self._running.enter_context(harness.Background(Path(sys.executable), *script))

    def _receipts(self):
        return [int(line) for line in self.background.output().split("\n")[:-1]]

    def versions(self):
        """That of each batch that has been acknowledged."""
        with self._lock:
            assert not self.background.process.poll() or self.background.process.returncode < 0, (
                self.background.log()
            )
            return self._earlier + self._receipts()

    def retries(self):
        return self.earlier_retries + self.background.log().count("trying again: E")


class Load:
    """The writers, and threads that read through one long-lived client. No read may fail."""

    def __init__(self, cleanup, seed, zk_args, **writing):
        place = {"zk_addr": zk_args[1], "zk_path": zk_args[3], "threads": 1, "connect_timeout": 60}
        self.scripts = [Script(seed, writer) for writer in range(WRITERS)]
        self.writers = [Writer(cleanup, seed, writer, place | writing) for writer in range(WRITERS)]
        self.reads, self.builds, self.longest_read, self.fresh_reads = [], set(), 0, 0
        self.log_is_doubtful_until = 0  # while the log is away, the newest version is not known for sure
        self._graph = cleanup.enter_context(capi.Graph(**place))
        self._done, self._failures = threading.Event(), []
        self._readers = [
            threading.Thread(target=self._keep_reading, args=[random.Random(f"{seed} reader {number}")])
            for number in range(2)
        ]
        cleanup.callback(self._stop_reading)
        for reader in self._readers:
            reader.start()

    def _read(self, rng, before):
        acknowledged, began = max(self.writers[0].versions()[-1:], default=0), time.monotonic()
        with self._graph.at() as newest:
            version = newest.version()
            assert version >= before, "the newest version went back"
            if began > self.log_is_doubtful_until:
                assert version >= acknowledged, "the newest version lacks an acknowledged batch"
                self.fresh_reads += 1
            self.reads.append((version, check(newest, self.scripts, rng.getrandbits(60))))
            self.builds.add(capi.get("graph_fingerprint", newest.pointer))
            if rng.random() < 0.2:
                self._read_earlier(newest, rng)
        self.longest_read = max(self.longest_read, time.monotonic() - began)
        return version

    def _read_earlier(self, newest, rng):
        try:
            earlier = newest.at(max(newest.version() - rng.randrange(30), 0))
        except capi.Error as error:
            assert "is gone: this build was compacted" in str(error)
            return
        with earlier:
            self.reads.append((earlier.version(), check(earlier, self.scripts, rng.getrandbits(60))))

    def _keep_reading(self, rng):
        version = 0
        try:
            while not self._done.wait(0.05):
                version = self._read(rng, version)
        except Exception as failure:
            self._failures.append(failure)

    def _stop_reading(self):
        self._done.set()
        for reader in self._readers:
            reader.join()

    def wait_until(self, condition, what, **how):
        """Like harness.wait_until(), but fails as soon as a read has."""

        def look():
            if self._failures:
                raise self._failures[0]
            return condition()

        return harness.wait_until(look, what, **{"pause": 0.03} | how)

    def wait_for_reads(self):
        goal = len(self.reads) + 1
        self.wait_until(lambda: len(self.reads) >= goal, "a read")

    def wait_for_writes(self, writers=None, unless=bool):
        """Until one of them has had another batch acknowledged."""

        def count():
            return sum(len(writer.versions()) for writer in writers or self.writers)

        before = count()
        self.wait_until(lambda: count() > before or unless(), "a write")

    def finish(self, first_build):
        """Holds every read to the receipts, and the receipts to the log. Gives the batches written."""
        self._stop_reading()
        for writer in self.writers:  # so that whatever has been read has its receipt
            self.wait_for_writes([writer])
            self.wait_for_writes([writer])
        for writer in self.writers:
            writer.background.kill()
        receipts = [writer.versions() for writer in self.writers]

        def batches_at(version):
            return tuple(bisect.bisect_right(versions, version) for versions in receipts)

        everything = sorted(itertools.chain(*receipts))
        assert len(set(everything)) == len(everything) and all(each == sorted(each) for each in receipts)
        assert not [(version, counts) for version, counts in self.reads if counts != batches_at(version)]
        with self._graph.at() as served, capi.Graph(data_dir=first_build) as replayed:
            for graph in (served, replayed):
                counts = check(graph, self.scripts, 0)  # a writer may have died without its last receipt
                assert all(count - len(each) in (0, 1) for count, each in zip(counts, receipts, strict=True))
            settled = [version for version in everything if version <= min(each[-1] for each in receipts)]
            for version in settled[:: len(settled) // 100 + 1]:
                with replayed.at(version) as earlier:
                    assert check(earlier, self.scripts, version) == batches_at(version)
        return len(everything)


def _insist(call):
    while True:
        try:
            return call()
        except capi.Error as error:
            if not str(error).startswith(("ETIMEOUT", "EUNAVAILABLE", "EBUSY")):
                raise
            print(f"trying again: {error}", file=sys.stderr, flush=True)
            time.sleep(0.1)


def _write(seed, writer, first, again, settings):
    def send(number):
        return _insist(functools.partial(graph.update, json.dumps(script.step(number)[0]).encode()))

    script = Script(seed, int(writer))
    with _insist(lambda: capi.Graph(**json.loads(settings))) as graph:
        for number, version in json.loads(again):
            assert send(number) == version, f"batch {number} had been applied as version {version}"
        for number in itertools.count(int(first)):
            began = time.monotonic()
            print(send(number), flush=True)
            time.sleep(max(began + 1 / BATCHES_PER_SECOND - time.monotonic(), 0))


if __name__ == "__main__":
    _write(*sys.argv[1:])
