"""Runs Pontis's programs and a real ZooKeeper for the system tests."""

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("PONTIS_BUILD", ROOT / "build")).resolve()
TIME_LIMIT = 120  # seconds: this catches a hang, and says nothing about speed
SANITIZER_STATUS = 86  # their default, 1, would pass for one of Pontis's own failures
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|:\d+:\d+: runtime error: ")
# mpirun listens on every interface, whatever it is told, so it runs where there is only one.
ON_LOOPBACK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def program_path(name):
    return BUILD / "bin" / name


def sanitized():
    """Whether the build under test has sanitizers."""
    return bool(re.search(r"^PONTIS_SANITIZE:\w+=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))


def shared_data(name):
    path = Path(os.environ.get("PONTIS_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"needs the data set {path}")
    return path


def wait_until(condition, what, timeout=TIME_LIMIT, pause=0.01):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def dead_address():
    """A loopback address that refuses connections, and that nobody else can take meanwhile."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def _spawn(program, args, env=None, within=(), **popen):
    """`program` is the name of one of ours, or the Path of any other. `within` is a command that execs it."""
    path = program if isinstance(program, Path) else program_path(program)
    assert path.exists(), f"{path} is not there: build it, or set PONTIS_BUILD"
    # With --pdeathsig a child ends with the thread that started it, even if pytest is killed.
    command = ["setpriv", "--pdeathsig", "KILL", *within, str(path), *map(str, args)]
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    return subprocess.Popen(command, env=environment, start_new_session=True, **popen)


def _kill_group(process):
    if process.returncode is None:  # once it has been reaped, its number may be another's
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _check_sanitizers(status, log):
    assert status != SANITIZER_STATUS, f"a sanitizer ended the process:\n{log}"
    assert not SANITIZER_REPORT.search(log), f"a sanitizer reported:\n{log}"


def run(program, *args, status=0, input=None, env=None, cwd=None, timeout=TIME_LIMIT, within=()):
    """Runs a program to its end and asserts its exit status, unless that is None. `env` adds variables."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    call = " ".join(map(str, [program, *args]))
    text = {"encoding": "utf-8", "errors": "backslashreplace"}
    with _spawn(program, args, env, within, cwd=cwd, **text, **pipes) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired as late:
            pytest.fail(f"{call} still ran after {timeout} s:\n{late.stderr}")
        finally:
            _kill_group(process)
    _check_sanitizers(process.returncode, stderr)
    assert status in (None, process.returncode), f"{call} gave {process.returncode}, not {status}:\n{stderr}"
    return subprocess.CompletedProcess(call, process.returncode, stdout, stderr)


@functools.cache
def why_no_namespace():
    trial = subprocess.run([*ON_LOOPBACK, "true"], capture_output=True, text=True, check=False)
    return trial.returncode and f"needs the privilege to make a network namespace: {trial.stderr}"


@functools.cache
def _why_no_mpi():
    if not shutil.which("mpirun") or b"libmpi.so" not in program_path("graph_trainer").read_bytes():
        return "needs a build with Open MPI: run tools/setup.sh --tests"
    return why_no_namespace()


@contextlib.contextmanager
def own_network():
    """A `within` for programs that share a loopback network with each other, and with mpirun."""
    if reason := _why_no_mpi():
        pytest.skip(reason)
    with Background(
        Path(shutil.which("sh")), "-c", "echo up && exec sleep infinity", within=ON_LOOPBACK
    ) as holder:
        holder.first_line()
        yield ["nsenter", f"--target={holder.process.pid}", "--net"]


def mpirun(n, program, *args, status=0, env=None, network=ON_LOOPBACK, **how):
    """Like run(), on `n` ranks. They have a network of their own, so they reach no server of the test's."""
    if reason := _why_no_mpi():
        pytest.skip(reason)
    path = program if isinstance(program, Path) else program_path(program)
    settings = {"mpi_yield_when_idle": 1, "pml": "ob1", "btl": "self,vader", "oob_tcp_if_include": "lo"}
    environment = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    environment |= {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
    environment["ASAN_OPTIONS"] = f"{os.environ.get('ASAN_OPTIONS', '')}:detect_leaks=0"  # Open MPI leaks
    command = [*network, "mpirun", "--oversubscribe", "--bind-to", "none", "-n", n, path, *args]
    return run(
        Path(shutil.which(command[0])), *command[1:], status=status, env=environment | (env or {}), **how
    )


def partition(output, *args):
    run("graph_partition", "--output", output, *args)
    return Path(output)


def _graph_args(graph):
    return ["--data_dir", graph] if isinstance(graph, (str, Path)) else graph


def query(graph, *args, status=0, env=None):
    """The records of graph_query. `graph` is the options that open a graph, or a graph's folder."""
    lines = run("graph_query", *_graph_args(graph), "--json", *args, status=status, env=env).stdout.split(
        "\n"
    )
    return [json.loads(line) for line in lines if line]


def fingerprint(graph, env=None):
    """The build of a graph, which is given as to query()."""
    return query(graph, "info", env=env)[0]["fingerprint"]


def trainer(graph, model_dir, *options, **how):
    """Like run(), for graph_trainer. `graph` is given as to query()."""
    return run("graph_trainer", *_graph_args(graph), "--model_dir", model_dir, *options, **how)


def contents(folder):
    """The bytes of every file below a folder, and None for every folder, by relative path."""
    return {
        str(path.relative_to(folder)): None if path.is_dir() else path.read_bytes()
        for path in folder.rglob("*")
    }


class Background:
    """A process beside the test. The `start` fixture, or a `with`, sees that it ends."""

    def __init__(self, program, *args, env=None, within=()):
        self.name = Path(program).name
        self.killed = False
        self._folder = Path(tempfile.mkdtemp(prefix="pontis-test-"))
        with open(self._folder / "out", "wb") as stdout, open(self._folder / "log", "wb") as stderr:
            files = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = _spawn(program, args, env, within, **files)

    def output(self):
        """Its standard output so far."""
        return (self._folder / "out").read_text(errors="backslashreplace")

    def log(self):
        """Its standard error so far."""
        return (self._folder / "log").read_text(errors="backslashreplace")

    def wait_for(self, condition, what):
        """Like wait_until(), but fails at once if the process ends first."""

        def check():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, (
                f"{self.name} gave {self.process.returncode} before {what}:\n{self.log()}"
            )
            return value

        return wait_until(check, f"{what} from {self.name}")

    def first_line(self):
        return self.wait_for(lambda: re.match("(.*)\n", self.output()), "a line of output")[1]

    def wait(self, status=0):
        """Waits for its end and asserts its exit status, unless that is None."""
        wait_until(lambda: self.process.poll() is not None, f"{self.name} to end")
        ended = self.process.returncode
        _check_sanitizers(ended, self.log())
        assert status in (None, ended), f"{self.name} gave {ended}, not {status}:\n{self.log()}"

    def is_frozen(self):
        """By a SIGSTOP to the process, even a pending one. A tracer's goes to a thread, and shows as t."""
        if self.process.poll() is not None:
            return False
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        facts = dict(line.split(":", 1) for line in lines)
        return facts["State"].split()[0] == "T" or bool(int(facts["ShdPnd"], 16) >> signal.SIGSTOP - 1 & 1)

    def stop(self, signal_number=signal.SIGTERM, status=0):
        # To a process that is ending, SIGCONT could undo LeakSanitizer's SIGSTOP, and hang the exit.
        if signal_number != signal.SIGKILL and self.is_frozen():
            self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal_number)
        self.wait(status)

    def kill(self):
        self.stop(signal.SIGKILL, -signal.SIGKILL)
        self.killed = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Ends it gently, since leaks are only reported on a normal exit."""
        try:
            self.stop(status=None)
        finally:
            _kill_group(self.process)
            print(f"--- {self.name} {self.process.pid}\n{self.log()}")  # pytest shows this after a failure
            shutil.rmtree(self._folder)


class Server(Background):
    """A graph_server. It starts at once; reading `address` waits until it serves."""

    def __init__(self, data_dir, shard_idx=0, shard_num=1, *args, **how):
        shard = ["--shard_idx", shard_idx, "--shard_num", shard_num]
        super().__init__("graph_server", "--data_dir", data_dir, *shard, *args, **how)

    @property
    def address(self):
        word, address = self.first_line().split(" ")
        assert word == "serving"
        return address


class ZooKeeper:
    """A private ZooKeeper as in conf/zoo.cfg, but on a free port and with sessions of at most 4 s."""

    JARS = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"

    SESSION_SECONDS = 4

    def __init__(self, folder, settings=""):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self._data, self._conf = folder / "data", folder / "zoo.cfg"
        self._running = contextlib.ExitStack()
        # Of two lines for one setting, the later wins.
        own = f"tickTime=200\ndataDir={self._data}\nclientPort={self.port}\nforceSync=no\n"
        self._conf.write_text((ROOT / "conf" / "zoo.cfg").read_text() + own + settings)

    def new_path(self):
        """A path that nobody has used, whose parent does not exist either."""
        return f"/{uuid.uuid4().hex[:12]}/graph"

    def new_args(self):
        """Options for the servers and clients of one new cluster."""
        return ["--zk_addr", self.address, "--zk_path", self.new_path()]

    def start(self, forget=False):
        """Starts it unless it runs, always at the same address. With `forget` it has lost its data."""
        if self.process:
            return
        if forget:
            shutil.rmtree(self._data, ignore_errors=True)
        self.launch("ZooKeeperServerMain").wait_for(self.mode, "an answer")

    def launch(self, main_class, within=()):
        java = shutil.which("java")
        assert java, "ZooKeeper needs java: run tools/setup.sh --tests"
        lean = ["-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
        main = ["-cp", self.JARS, f"org.apache.zookeeper.server.{main_class}", self._conf]
        server = Background(Path(java), *lean, "-Djava.net.preferIPv4Stack=true", *main, within=within)
        self.process = self._running.enter_context(server).process
        return server

    def stop(self):
        """Kills it. Its data, and so its sessions, are there again at the next start."""
        if self.process:
            self.process.kill()
        self._running.close()
        self.process = None

    def mode(self):
        """Whether it is "standalone", a "leader" or a "follower"; None unless it serves."""
        return self.statistic("Mode")

    def statistic(self, name):
        """A line of the answer to `srvr`. "Received" counts requests, and this is one."""
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 0.3) as peer:
            peer.sendall(b"srvr")
            with peer.makefile() as answer:
                if found := re.search(rf"{name}: (\w+)", answer.read()):
                    return found[1]
        return None
