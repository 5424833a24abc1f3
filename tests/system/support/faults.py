"""Two shards of two replicas under seeded faults, with a client that checks every reply.

Each shard, ZooKeeper and the sessions have a lane of faults, and the lanes overlap freely. A shard's lane
harms one replica at a time, and goes on only when the client is seen to use it again. So each shard always
has a live replica that the client knows of. The seed fixes each lane's faults, but not how they interleave.
"""

import collections
import contextlib
import functools
import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import capi
import harness
import network
import traffic
import znodes

LONGEST_CALL = 2.0
CHUNK_BYTES = 2048  # the largest of traffic.mixed_query() travel in pieces, and the others whole


class Replica:
    def __init__(self, cluster, shard, machine):
        self.cluster, self.shard, self.machine = cluster, shard, machine
        self.host = machine.host if machine else "127.0.0.1"
        self.relays = cluster.relays(machine.gateway if machine else self.host)
        self.lock = threading.Lock()
        self._running = cluster.cleanup.enter_context(contextlib.ExitStack())
        self.start()

    def start(self, address=None):
        self._running.close()
        options = [*self.cluster.zk_args(self.relays), "--listen", address or f"{self.host}:0"]
        options += ["--threads", 2, "--connect_timeout", harness.TIME_LIMIT]
        within = self.machine.within if self.machine else ()
        server = harness.Server(self.cluster.graph, self.shard, 2, *options, within=within)
        self.server = self._running.enter_context(server)


class Cluster:
    def __init__(self, cleanup, graph, folder, ensemble=False, links=False):
        self.cleanup, self.graph, self.links = cleanup, graph, links
        # Its threads start processes, which end with them, so it is the last to go.
        self._lanes = cleanup.enter_context(ThreadPoolExecutor(4))
        self._abandoned, self.counts = threading.Event(), []
        self.zookeepers = _ensemble(cleanup, folder) if ensemble else _lone_zookeeper(cleanup, folder)
        self.zk_addr = ",".join(member.address for member in self.zookeepers)
        self.zk_path = self.zookeepers[0].new_path()
        self.client_relays = self.relays("127.0.0.1")
        self.replicas = [
            Replica(self, number // 2, network.Machine(cleanup, number) if links else None)
            for number in range(4)
        ]

    def relays(self, host):
        """A way of one's own to ZooKeeper, so that one session can be made to expire."""
        return [self.cleanup.enter_context(network.Relay(member.address, host)) for member in self.zookeepers]

    def zk_args(self, relays):
        return ["--zk_addr", ",".join(relay.address for relay in relays), "--zk_path", self.zk_path]

    def _last(self, rng, least, most):
        self._abandoned.wait(rng.uniform(least, most))

    def _restart(self, replica, rng, blow, same_port):
        address = replica.server.address
        replica.server.stop(blow, 0 if blow == signal.SIGTERM else -blow)
        self._last(rng, 0, 1)
        replica.start(address if same_port else None)

    def _freeze(self, replica, rng, until_expiry):
        replica.server.process.send_signal(signal.SIGSTOP)
        if until_expiry:
            znodes.outlast_silent_sessions(self.zk_addr)
        self._last(rng, *((0, 1) if until_expiry else (0.2, 3)))
        replica.server.process.send_signal(signal.SIGCONT)

    def _cut(self, replica, rng, directions, until_expiry=False):
        host, port = replica.server.address.split(":")
        with replica.machine.losing(*directions):
            with pytest.raises(TimeoutError):
                socket.create_connection((host, int(port)), 0.2).close()
            if until_expiry:
                znodes.outlast_silent_sessions(self.zk_addr)
            self._last(rng, *((0, 1) if until_expiry else (0.5, 3)))

    def _shard_faults(self, shard):
        def on_a_replica(harm, *how):
            def fault(rng):
                replica = self.replicas[2 * shard + rng.randrange(2)]
                with replica.lock:
                    harm(replica, rng, *how)
                    address = replica.server.address
                self.traffic.wait_for_use(address)

            return fault

        if self.links:
            return {
                "link cut": on_a_replica(self._cut, ["requests", "replies"]),
                "replies lost": on_a_replica(self._cut, ["replies"]),
                "link cut until expiry": on_a_replica(self._cut, ["requests", "replies"], True),
                "SIGKILL, same port": on_a_replica(self._restart, signal.SIGKILL, True),
            }
        return {
            "SIGKILL, same port": on_a_replica(self._restart, signal.SIGKILL, True),
            "SIGTERM, new port": on_a_replica(self._restart, signal.SIGTERM, False),
            "SIGSTOP": on_a_replica(self._freeze, False),
            "SIGKILL, new port": on_a_replica(self._restart, signal.SIGKILL, False),
            "SIGTERM, same port": on_a_replica(self._restart, signal.SIGTERM, True),
            "SIGSTOP until expiry": on_a_replica(self._freeze, True),
        }

    def _expire(self, relays):
        with contextlib.ExitStack() as stack:
            for relay in relays:
                stack.enter_context(relay.silenced())
            znodes.outlast_silent_sessions(self.zk_addr)

    def _session_faults(self):
        def of_a_server(rng):
            replica = rng.choice(self.replicas)
            with replica.lock:
                self._expire(replica.relays)
            self._last(rng, 0, 4)

        def of_the_client(rng):
            self._expire(self.client_relays)
            self._last(rng, 1, 4)

        return {"server's session expires": of_a_server, "client's session expires": of_the_client}

    def _restart_zookeeper(self, rng, forget):
        self.zookeepers[0].stop()
        self._last(rng, 0, 1)
        self.zookeepers[0].start(forget)
        self._last(rng, 1, 8)

    def _depose(self, rng, frozen):
        leader = _leader(self.zookeepers)
        if frozen:
            leader.process.send_signal(signal.SIGSTOP)
        else:
            leader.stop()
        _leader([member for member in self.zookeepers if member is not leader])
        self._last(rng, 0, 3)
        if frozen:
            leader.process.send_signal(signal.SIGCONT)
        else:
            leader.launch("quorum.QuorumPeerMain")
        _wait_for_all(self.zookeepers)
        self._last(rng, 1, 8)

    def _zookeeper_faults(self):
        if len(self.zookeepers) > 1:
            return {
                "leader killed": functools.partial(self._depose, frozen=False),
                "leader frozen": functools.partial(self._depose, frozen=True),
            }
        return {
            "ZooKeeper restarts": functools.partial(self._restart_zookeeper, forget=False),
            "ZooKeeper restarts empty": functools.partial(self._restart_zookeeper, forget=True),
        }

    def _lane(self, faults, first, rng, end):
        """Deals the kinds in `first` however long that takes, and then shuffled rounds of all."""
        deck = rng.sample(first, len(first))
        owed = len(deck)
        while not self._abandoned.is_set() and (owed > 0 or time.monotonic() < end):
            deck = deck or rng.sample(list(faults), len(faults))
            kind, owed = deck.pop(), owed - 1
            print(time.strftime("%X"), kind)
            faults[kind](rng)
            self.counts.append(kind)

    def _deal(self, seed, seconds):
        shards = [self._shard_faults(shard) for shard in range(2)]
        lanes = [(faults, list(faults)[shard::2]) for shard, faults in enumerate(shards)]
        if not self.links or seconds:
            lanes += [(faults, list(faults)) for faults in (self._session_faults(), self._zookeeper_faults())]
        end = time.monotonic() + seconds
        jobs = [
            self._lanes.submit(self._lane, *lane, random.Random(f"{seed} {number}"), end)
            for number, lane in enumerate(lanes)
        ]
        try:
            self.traffic.wait_until(
                lambda: all([job.done() and not job.result() for job in jobs]),  # noqa: C419 (each may raise)
                "the faults to end",
                timeout=seconds + 2 * harness.TIME_LIMIT,
                pause=0.1,
            )
        finally:
            self._abandoned.set()
            for job in jobs:
                job.exception()

    def torment(self, seed, seconds=0):
        """Each kind of fault once, and more for `seconds`. Returns how many of each, and a summary."""
        began = time.monotonic()
        with (
            capi.Graph(data_dir=self.graph) as embedded,
            traffic.connect(self.zk_args(self.client_relays), chunk_bytes=CHUNK_BYTES) as remote,
        ):
            with traffic.Traffic(remote, embedded, 3, seed=seed) as self.traffic:
                for replica in self.replicas:
                    self.traffic.wait_for_use(replica.server.address)
                self._deal(seed, seconds)
                everyone = sorted(replica.server.address for replica in self.replicas)
                self.traffic.wait_until(
                    lambda: znodes.addresses(self.zk_addr, self.zk_path) == everyone,
                    "every server, and no other, to be registered",
                    timeout=30,
                    pause=0.1,
                )
            with (
                traffic.connect(["--zk_addr", self.zk_addr, "--zk_path", self.zk_path]) as newcomer,
                traffic.Traffic(newcomer, embedded, 1) as fresh,
            ):
                for address in everyone:
                    fresh.wait_for_use(address)
        counts, (longest, which) = collections.Counter(self.counts), self.traffic.longest
        summary = (
            f"seed {seed}: {counts.total()} faults in {time.monotonic() - began:.0f} s, "
            f"{sum(self.traffic.calls)} calls compared, the longest {longest:.2f} s ({which}): "
            + "; ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
        )
        assert longest <= LONGEST_CALL, summary
        return counts, summary


def _lone_zookeeper(cleanup, folder):
    server = harness.ZooKeeper(folder)
    cleanup.callback(server.stop)
    server.start()
    return [server]


def _ensemble(cleanup, folder):
    settings = "initLimit=50\nsyncLimit=10\n" + "".join(
        f"server.{number}=127.0.0.1:{harness.free_port()}:{harness.free_port()}\n" for number in (1, 2, 3)
    )
    members = []
    for number in (1, 2, 3):
        data = folder / f"zookeeper{number}" / "data"
        data.mkdir(parents=True)
        (data / "myid").write_text(f"{number}\n")
        members.append(harness.ZooKeeper(data.parent, settings))
        cleanup.callback(members[-1].stop)
        members[-1].launch("quorum.QuorumPeerMain")
    _wait_for_all(members)
    return members


def _wait_for_all(members):
    def is_whole():
        return sorted(str(member.mode()) for member in members) == ["follower", "follower", "leader"]

    harness.wait_until(is_whole, "a whole ensemble", pause=0.1)


def _leader(members):
    def find():
        return next((member for member in members if member.mode() == "leader"), None)

    return harness.wait_until(find, "a leader", pause=0.1)
