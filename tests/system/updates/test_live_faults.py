"""Faults of every process of a live graph lose no update, apply none twice, and cost no read.

Each shard, the writers, ZooKeeper, the broker and compaction have a lane of faults. The lanes overlap freely,
but keep pace with each other. The seed fixes each lane's faults, and not how they interleave.
PONTIS_FAULT_SEED picks other faults, and PONTIS_FAULTS is how many the slow test deals.
"""

import collections
import contextlib
import functools
import math
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
import kafka
import live_load

pytestmark = pytest.mark.plain
SEED = int(os.environ.get("PONTIS_FAULT_SEED", 1))
SHARES = {"writers": 0.2, "ZooKeeper": 0.05, "broker": 0.05, "compaction": 0.05}  # the shards get the rest
RECONNECT_SECONDS = 3  # by then every server that runs is connected to the broker again


class Replica:
    def __init__(self, cleanup, build, shard, zk_args):
        self._place = [build, shard, 2, *zk_args, "--threads=2", "--retire_after=3"]
        self._running = cleanup.enter_context(contextlib.ExitStack())
        self.start()

    def start(self, address="127.0.0.1:0"):
        self.close()
        patient = ["--connect_timeout", harness.TIME_LIMIT]
        self.server = self._running.enter_context(harness.Server(*self._place, *patient, "--listen", address))

    def close(self):
        self._running.close()


class Cluster:
    """Two shards of two replicas under a live_load.Load."""

    def __init__(self, cleanup, folder, zookeeper, broker=None):
        self.folder, self.zookeeper, self.broker = folder, zookeeper, broker
        # Its threads start processes, which end with them, so it is the last to go.
        self._lanes = cleanup.enter_context(ThreadPoolExecutor(len(SHARES) + 2))
        self._servers = cleanup.enter_context(contextlib.ExitStack())
        self.zk_args = zookeeper.new_args()
        self.builds = [
            live_load.import_graph(
                folder, *(["--update_log", broker.url(broker.new_topic())] if broker else [])
            )
        ]
        self.replicas, self._retiring = self._serve(self.builds[0]), []
        self.load = live_load.Load(cleanup, SEED, self.zk_args, call_timeout=3 if broker else 60)
        for writer in self.load.writers:
            self.load.wait_for_writes([writer])
        self._shard_locks = [threading.Lock() for _ in range(2)]
        self._abandoned, self._is_compacting, self._compaction_seconds = threading.Event(), False, 0.05
        self.dealt, self.during_compaction, self._progress = [], 0, {}

    def _serve(self, build):
        replicas = [Replica(self._servers, build, number // 2, self.zk_args) for number in range(4)]
        assert all(replica.server.address for replica in replicas)
        return replicas

    def _last(self, rng, least, most):
        self._abandoned.wait(rng.uniform(least, most))

    def _freeze(self, process, rng, least, most):
        process.send_signal(signal.SIGSTOP)
        self._last(rng, least, most)
        process.send_signal(signal.SIGCONT)

    def _shard_faults(self, shard):
        def restart(replica, rng, blow):
            address = replica.server.address
            replica.server.stop(blow, 0 if blow == signal.SIGTERM else -blow)
            self._last(rng, 0, 0.3)
            replica.start(*([address] if rng.random() < 0.5 else []))
            assert replica.server.address

        def freeze(replica, rng):
            is_long = rng.random() < 0.02  # its session then expires
            self._freeze(replica.server.process, rng, *((5, 6) if is_long else (0.05, 0.8)))

        def on_a_replica(harm, rng, **how):
            with self._shard_locks[shard]:
                harm(self.replicas[2 * shard + rng.randrange(2)], rng, **how)

        return {
            "server killed": functools.partial(on_a_replica, restart, blow=signal.SIGKILL),
            "server frozen": functools.partial(on_a_replica, freeze),
            "server stopped": functools.partial(on_a_replica, restart, blow=signal.SIGTERM),
        }

    def _writer_faults(self):
        def harm(rng, is_fatal):
            writer = rng.choice(self.load.writers)
            self._last(rng, 0, 1 / live_load.BATCHES_PER_SECOND)  # so that it may be anywhere in a batch
            if is_fatal:
                writer.background.kill()
                writer.start()
            else:
                self._freeze(writer.background.process, rng, 0.05, 1.5)
            self.load.wait_for_writes([writer])

        return {
            "writer killed": functools.partial(harm, is_fatal=True),
            "writer frozen": functools.partial(harm, is_fatal=False),
        }

    def _jvm_faults(self, name, server, kill):
        def restart(rng):
            kill()
            self._last(rng, 0, 0.5)
            server.start()

        def freeze(rng):
            self._freeze(server.process, rng, 0.3, 6 if rng.random() < 0.2 else 2)

        return {f"{name} killed": restart, f"{name} frozen": freeze}

    def _broker_faults(self):
        def without_log(harm, rng):
            self.load.log_is_doubtful_until = math.inf
            harm(rng)
            self.load.wait_for_writes()
            self.load.log_is_doubtful_until = time.monotonic() + RECONNECT_SECONDS

        faults = self._jvm_faults("broker", self.broker, self.broker.kill)
        return {kind: functools.partial(without_log, harm) for kind, harm in faults.items()}

    def _start_compaction(self):
        output = self.folder / f"build{len(self.builds)}"
        arguments = ["--compact", self.builds[-1], "--output", output, "--overwrite"]
        return harness.Background("graph_partition", *arguments), output

    def _interrupt_compaction(self, rng, blow):
        """A compaction that has had the signal before its end."""
        for share in (1, 0.5, 0.25, 0.1, 0, 0, 0):
            compaction, output = self._start_compaction()
            self._last(rng, 0, share * self._compaction_seconds)
            compaction.process.send_signal(blow)
            if compaction.process.returncode is None:
                return compaction, output
            with compaction:
                compaction.wait()
        pytest.fail("every compaction ended before its fault")

    def compact(self):
        compaction, output = self._start_compaction()
        with compaction:
            began = time.monotonic()
            compaction.wait()
            self._compaction_seconds = min(time.monotonic() - began, 0.5)
        return output

    def roll_out(self, build):
        """As docs/guides/operations.md says to."""
        new = self._serve(build)
        self.builds.append(build)
        with self._shard_locks[0], self._shard_locks[1]:
            old, self.replicas = self.replicas, new
        self.await_retirement()
        for replica in old:
            replica.server.wait_for(lambda r=replica: "has replaced this one" in r.server.log(), "the news")
            replica.server.process.terminate()
        self._retiring = old

    def await_retirement(self):
        for replica in self._retiring:
            replica.server.wait()
            replica.close()
        self._retiring = []

    def _compaction_faults(self):
        def kill(rng):
            with self._interrupt_compaction(rng, signal.SIGKILL)[0] as compaction:
                compaction.wait(None)
            return self.compact()

        def freeze(rng):
            compaction, output = self._interrupt_compaction(rng, signal.SIGSTOP)
            with compaction:
                self._last(rng, 0.2, 1)
                compaction.process.send_signal(signal.SIGCONT)
                compaction.wait()
            return output

        def then_roll_out(harm, rng):
            self.load.wait_for_writes()  # or the build would be the same
            self._is_compacting = True
            self.roll_out(harm(rng))
            self._is_compacting = False

        return {
            "compaction killed": functools.partial(then_roll_out, kill),
            "compaction frozen": functools.partial(then_roll_out, freeze),
        }

    def _lane(self, name, faults, quota):
        """No fault is over before a read has been checked and, unless the broker is away, a batch written."""
        rng, deck = random.Random(f"{SEED} {name}"), []
        for number in range(quota):
            self._progress[name] = (number + 1) / quota
            while min(self._progress.values()) < number / quota and not self._abandoned.wait(0.02):
                pass
            if self._abandoned.is_set():
                return
            deck = deck or rng.sample(list(faults), len(faults))
            kind = deck.pop()
            print(time.strftime("%X"), kind)
            self.during_compaction += self._is_compacting
            faults[kind](rng)
            self.load.wait_for_reads()
            self.load.wait_for_writes(unless=lambda: self.load.log_is_doubtful_until == math.inf)
            self.dealt.append(kind)

    def torment(self, count):
        lanes = {
            "writers": self._writer_faults(),
            "ZooKeeper": self._jvm_faults("ZooKeeper", self.zookeeper, self.zookeeper.stop),
            "compaction": self._compaction_faults(),
        } | ({"broker": self._broker_faults()} if self.broker else {})
        quotas = {name: max(2, round(SHARES[name] * count)) for name in lanes}
        for shard in range(2):
            lanes[shard], quotas[shard] = (
                self._shard_faults(shard),
                (count - sum(quotas.values())) // (2 - shard),
            )
        self._progress = dict.fromkeys(lanes, 0)
        jobs = [self._lanes.submit(self._lane, name, faults, quotas[name]) for name, faults in lanes.items()]
        try:
            self.load.wait_until(
                lambda: all([job.done() and not job.result() for job in jobs]),  # noqa: C419 (each may raise)
                "the faults to end",
                timeout=harness.TIME_LIMIT + 3 * count,
                pause=0.1,
            )
        finally:
            self._abandoned.set()
            for job in jobs:
                job.exception()


def torment(cluster, count, report):
    began, load = time.monotonic(), cluster.load
    cluster.torment(count)
    seconds, batches = time.monotonic() - began, load.finish(cluster.builds[0])
    kinds = collections.Counter(cluster.dealt)
    report(
        f"seed {SEED}: {kinds.total()} faults in {seconds:.0f} s, {cluster.during_compaction} of them during "
        f"{len(cluster.builds) - 1} compactions and roll-outs; {batches} batches, "
        f"{sum(writer.retries() for writer in load.writers)} sent again after an error; "
        f"{len(load.reads)} reads checked, the longest {load.longest_read:.1f} s: "
        + ", ".join(f"{number} {kind}" for kind, number in sorted(kinds.items()))
    )
    assert kinds.total() == count and min(batches, len(load.reads)) > count
    assert load.fresh_reads and len(load.builds) > len(cluster.builds) / 2
    return kinds


@pytest.fixture
def zookeeper(tmp_path, cleanup):
    """Not the shared one, which would end with the thread that restarted it."""
    server = harness.ZooKeeper(tmp_path)
    cleanup.callback(server.stop)
    server.start()
    return server


def test_a_dozen_faults(cleanup, tmp_path, zookeeper, report):
    assert len(torment(Cluster(cleanup, tmp_path, zookeeper), 12, report)) == 9


@pytest.mark.slow
def test_a_thousand_faults_with_kafka(cleanup, tmp_path, zookeeper, report):
    broker = cleanup.enter_context(kafka.Kafka(tmp_path / "kafka"))
    cluster = Cluster(cleanup, tmp_path, zookeeper, broker)
    assert len(torment(cluster, int(os.environ.get("PONTIS_FAULTS", 1000)), report)) == 11
    assert cluster.during_compaction


def test_a_compacted_build_rolls_out_under_load(cleanup, tmp_path, zookeeper):
    cluster = Cluster(cleanup, tmp_path, zookeeper)
    cluster.roll_out(cluster.compact())
    cluster.await_retirement()
    cluster.load.wait_for_reads()
    cluster.load.finish(cluster.builds[0])
    assert len(cluster.load.builds) == 2 and not any(writer.retries() for writer in cluster.load.writers)
