"""A real Apache Kafka broker for the tests, and outside clients of it."""

import contextlib
import json
import shutil
import signal
import socket
import struct
import uuid
from pathlib import Path

import pytest

import harness

JARS = harness.ROOT / "build" / "venv" / "kafka" / "jars"
LEAN = ["-Xmx400m", "-Xss512k", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
LEAN += ["-XX:-BytecodeVerificationRemote", "-Djava.net.preferIPv4Stack=true"]
LEAN += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
CLUSTER = "cG9udGlzLXRlc3RzLWthZg"
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "DescribeConfigs": 10}
WAIT, NO_ERROR = struct.pack(">i", 30000), b"\0\0"
PASSWORDS = {"reader": "only-to-read-1", "writer": "also-to-write-2"}


def java(*args):
    """The program and the arguments that run a class with Kafka's jars."""
    if not (JARS.parent / "installed").exists() or not shutil.which("kcat"):
        pytest.skip("needs Kafka and kcat: run tools/setup.sh --tests")
    return Path(shutil.which("java")), *LEAN, "-cp", f"{JARS}/*", *args


def _text(text):
    return struct.pack(">h", len(text)) + text.encode()


def _list(*items):
    return struct.pack(">i", len(items)) + b"".join(items)


class Kafka:
    """One broker on loopback, whose data and ports outlast a kill. Use it in a `with`, which starts it.

    Anyone may do anything at `address`. Given a certificates.Authority, it also has `secure_address`, with
    TLS and SASL, where the users of PASSWORDS may do only what ACLs allow."""

    def __init__(self, folder, authority=None, settings=""):
        self.folder, self.authority, self.process = folder, authority, None
        self._running = contextlib.ExitStack()
        with contextlib.ExitStack() as ports:
            addresses = [ports.enter_context(harness.dead_address()) for _ in range(3)]
        self.address, self.secure_address, controller = addresses
        folder.mkdir(parents=True, exist_ok=True)
        listeners = f"PLAINTEXT://{self.address}" + (f",SASL_SSL://{self.secure_address}" if authority else "")
        (folder / "server.properties").write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners={listeners},CONTROLLER://{controller}
            advertised.listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
            log.dirs={folder / "data"}
            # A broker that was killed can register again only when its old session has ended.
            broker.heartbeat.interval.ms=200
            broker.session.timeout.ms=2000
            controller.quorum.election.timeout.ms=100
            controlled.shutdown.enable=false
            num.network.threads=1
            num.io.threads=2
            background.threads=2
            log.cleaner.enable=false
            log.index.size.max.bytes=65536
            offsets.topic.replication.factor=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            {self._security() if authority else ""}
            {settings}""")
        # All that `kafka-storage format` must leave, without the seconds that another JVM takes.
        (folder / "data").mkdir()
        (folder / "data" / "meta.properties").write_text(f"version=1\nnode.id=1\ncluster.id={CLUSTER}\n")

    def _security(self):
        identity = self.authority.issue("broker")
        (self.folder / "broker.pem").write_text(identity.key.read_text() + identity.cert.read_text())
        users = " ".join(f'user_{user}="{password}"' for user, password in PASSWORDS.items())
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        return f"""
            ssl.keystore.type=PEM
            ssl.keystore.location={self.folder / "broker.pem"}
            sasl.enabled.mechanisms=PLAIN
            listener.name.sasl_ssl.plain.sasl.jaas.config={module} required {users};
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS"""

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, wait=True):
        """Starts it unless it runs, and thaws it."""
        if not self.process:
            server = harness.Background(*java("kafka.Kafka", self.folder / "server.properties"))
            self._server = self._running.enter_context(server)
            self.process = server.process
        self.thaw()
        if wait:
            self._server.wait_for(self._is_ready, "an answer")

    def _is_ready(self):
        with contextlib.suppress(OSError):
            self._connect().close()
            answer = self.kcat("-L", "-J", "-m", 2, status=None).stdout
            return answer and json.loads(answer)["brokers"]
        return False

    def kill(self):
        if self.process:
            self.process.kill()
        self._running.close()
        self.process = None

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def new_topic(self):
        """A name that nobody has used."""
        return f"graph-{uuid.uuid4().hex[:12]}"

    def url(self, topic, secure=False):
        return f"kafka://{self.secure_address if secure else self.address}/{topic}"

    def config(self, user, **changes):
        """A file for --kafka_config, with which a user reaches `secure_address`."""
        properties = {
            "security_protocol": "SASL_SSL",
            "ssl_ca_location": self.authority.cert,
            "sasl_mechanism": "PLAIN",
            "sasl_username": user,
            "sasl_password": PASSWORDS[user],
        }
        path = self.folder / f"{uuid.uuid4().hex}.properties"
        path.write_text("".join(f"{k.replace('_', '.')}={v}\n" for k, v in (properties | changes).items()))
        return path

    def kcat(self, *args, **how):
        return harness.run(Path(shutil.which("kcat")), "-b", self.address, *args, **how)

    def produce(self, topic, *records, options=()):
        """Writes each text as a record, as an outside producer."""
        self.kcat("-P", "-t", topic, *options, input="".join(f"{record}\n" for record in records))

    def records(self, topic):
        return self.kcat("-C", "-t", topic, "-e", "-q", "-X", "fetch.wait.max.ms=10").stdout.splitlines()

    def _connect(self):
        host, port = self.address.split(":")
        return socket.create_connection((host, int(port)), harness.TIME_LIMIT)

    def _ask(self, api, version, body):
        """One request of Kafka's protocol, since its own tools take seconds to start."""
        request = struct.pack(">hhi", api, version, 0) + _text("tests") + body
        with self._connect() as peer, peer.makefile("rb") as reply:
            peer.sendall(struct.pack(">i", len(request)) + request)
            return reply.read(*struct.unpack(">i", reply.read(4)))[4:]

    def partitions(self, topic):
        """0 for a topic that is not there."""
        topics = json.loads(self.kcat("-L", "-J").stdout)["topics"]
        return sum(len(listed["partitions"]) for listed in topics if listed["topic"] == topic)

    def create_topic(self, partitions=1, **settings):
        topic = self.new_topic()
        pairs = [_text(name.replace("_", ".")) + _text(str(value)) for name, value in settings.items()]
        wanted = _text(topic) + struct.pack(">ih", partitions, 1) + _list() + _list(*pairs)
        assert self._ask(19, 0, _list(wanted) + WAIT).endswith(NO_ERROR)
        harness.wait_until(lambda: self.partitions(topic), "the topic")
        return topic

    def setting(self, topic, name):
        reply = self._ask(32, 0, _list(b"\2" + _text(topic) + _list(_text(name))))
        return reply.split(_text(name))[1][2:-3].decode()

    def delete_topic(self, topic):
        assert self._ask(20, 0, _list(_text(topic)) + WAIT).endswith(NO_ERROR)
        harness.wait_until(lambda: not self.partitions(topic), "the topic to go")

    def delete_records(self, topic, count):
        """Drops the first records, as retention does."""
        wanted = _text(topic) + _list(struct.pack(">iq", 0, count))
        assert self._ask(21, 0, _list(wanted) + WAIT).endswith(NO_ERROR)

    def allow(self, user, topic, *operations):
        """Gives a user its ACLs for a topic."""
        rule = b"\2" + _text(topic) + b"\3" + _text(f"User:{user}") + _text("*")
        rules = [rule + bytes([OPERATIONS[name], 3]) for name in operations]
        self._ask(30, 1, _list(*rules))
        anything = rule + b"\1\1"
        harness.wait_until(lambda: self._ask(29, 1, anything).count(user.encode()) == len(rules), "the ACLs")
