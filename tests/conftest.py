"""Fixtures for every test over real processes."""

import contextlib
import os
import signal

import pytest

pytest.register_assert_rewrite(
    "harness", "capi", "exports", "faults", "importing", "jobs", "monitoring", "naive"
)
pytest.register_assert_rewrite("network", "partition_files", "traffic", "kubernetes", "spark_jobs", "serving")

import capi  # noqa: E402 (these must follow the lines above)
import harness  # noqa: E402
from communities import community_graph, community_nodes  # noqa: E402
from importing import load  # noqa: E402, F401 (a fixture)
from serving import Predictor  # noqa: E402
from worlds import graph, model, world  # noqa: E402, F401 (fixtures)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that need minutes or gigabytes")


def pytest_itemcollected(item):
    if item.get_closest_marker("no_sanitizer"):
        item.add_marker("plain")


def pytest_runtest_setup(item):
    if item.get_closest_marker("no_sanitizer") and harness.sanitized():
        pytest.skip("sanitizers change what memory is used, and make long training slow")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow: add --slow")


def pytest_terminal_summary(terminalreporter):
    for outcome in ("passed", "failed"):
        for result in terminalreporter.getreports(outcome):
            for name, figures in getattr(result, "user_properties", []):
                if name == "figures":
                    terminalreporter.line(f"{result.head_line}: {figures}")


@pytest.fixture
def report(record_property):
    """report(text) prints what a test measured at the end of the run, even if it passes."""
    return lambda text: record_property("figures", text)


@pytest.fixture(scope="session", autouse=True)
def _sanitizer_folder(tmp_path_factory):
    """Sends reports to files, so that those of children's children are seen too."""
    folder = tmp_path_factory.mktemp("sanitizers")
    ours = f'detect_leaks=1:exitcode={harness.SANITIZER_STATUS}:print_stacktrace=1:log_path="{folder}/report"'
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LD_PRELOAD", raising=False)  # that was for this process: see tests/run.sh
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            patch.setenv(name, f"{os.environ.get(name, '')}:{ours}")
        yield folder
    _fail_on_reports(folder)


@pytest.fixture(autouse=True)
def _sanitizer_check(_sanitizer_folder):
    yield
    _fail_on_reports(_sanitizer_folder)


def _fail_on_reports(folder):
    text = ""
    for path in sorted(folder.iterdir()):
        text += path.read_text(errors="replace")
        path.unlink()
    if harness.SANITIZER_REPORT.search(text):
        pytest.fail(f"a sanitizer reported:\n{text}", pytrace=False)


@pytest.fixture(scope="session")
def session_zookeeper(tmp_path_factory):
    """For fixtures that outlive a test. A test takes `zookeeper`."""
    server = harness.ZooKeeper(tmp_path_factory.mktemp("zookeeper"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def zookeeper(session_zookeeper):
    """A running ZooKeeper. Tests share it, since it is slow to start; one may stop or freeze it."""
    yield session_zookeeper
    if session_zookeeper.process:
        session_zookeeper.process.send_signal(signal.SIGCONT)
    session_zookeeper.start()


@pytest.fixture
def zk_args(zookeeper):
    """--zk_addr, and a --zk_path that is this test's alone."""
    return zookeeper.new_args()


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup):
    """start(program, *args) gives a harness.Background that ends with the test."""
    return lambda *args, **options: cleanup.enter_context(harness.Background(*args, **options))


@pytest.fixture
def start_server(cleanup):
    """start_server(data_dir, shard_idx, shard_num, *args) gives a harness.Server that ends with the test."""
    return lambda *args, **how: cleanup.enter_context(harness.Server(*args, **how))


@pytest.fixture
def start_predictor(cleanup):
    """start_predictor(graph, model_dir, *args) gives a serving.Predictor that ends with the test."""
    return lambda *args, **how: cleanup.enter_context(Predictor(*args, **how))


@pytest.fixture(scope="session")
def ring_graph(tmp_path_factory):
    """60 nodes in 4 partitions, each linked to the next. The label is the half that a node is in."""
    folder = tmp_path_factory.mktemp("ring")
    splits = ["train", "train", "valid", "test"]
    nodes = [f"{i},half{i // 30},{splits[i % 4]},{i // 30} {1 - i // 30}\n" for i in range(60)]
    (folder / "nodes.csv").write_text("id,label,split,x\n" + "".join(nodes))
    (folder / "edges.csv").write_text("src,dst\n" + "".join(f"{i},{(i + 1) % 60}\n" for i in range(60)))
    tables = ["--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"]
    return harness.partition(folder / "a graph", *tables, "--undirected", "--num_partitions", 4)


@pytest.fixture
def embedded(ring_graph):
    with capi.Graph(data_dir=ring_graph) as opened:
        yield opened


@pytest.fixture
def newer_graph(tmp_path):
    """A build other than ring_graph, in 2 partitions."""
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n2,3\n3,4\n")
    return harness.partition(tmp_path / "G", "--edges", tmp_path / "edges.csv", "--num_partitions", 2)


@pytest.fixture(scope="session")
def community(tmp_path_factory):
    """The graph of communities.py as it comes. Tests share it, so none may change it."""
    folder = community_graph(tmp_path_factory.mktemp("community"), community_nodes())
    before = harness.contents(folder)
    yield folder
    assert harness.contents(folder) == before, "a test changed the shared graph"
