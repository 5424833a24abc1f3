"""A seed must give the same sample on every machine and in every release of one sampler version. If a change
has to alter one of these digests, it must raise PT_SAMPLER_VERSION too."""

import hashlib

import pytest

import capi
import harness

pytestmark = pytest.mark.plain
NODES = range(0, 81, 2)
SAMPLES = {
    "nodes": (lambda g: g.sample_nodes(200, 1, by_degree=True), "3aef23077e5c"),
    "edges": (lambda g: g.sample_edges(200, 1, weighted=True), "acf450c3fb1d"),
    "pass": (lambda g: g.pass_read(1, 0, 200, 1), "16a740c75274"),
    "uniform blocks": (lambda g: g.sample_blocks(NODES, "3,60", 1, coefficients="gcn"), "a85a8a424a47"),
    "weighted blocks": (lambda g: g.sample_blocks(NODES, "3,60", 1, weighted=True), "4d0c41097316"),
    "with replacement": (
        lambda g: g.sample_neighbors(NODES, 9, 1, weighted=True, replace=True),
        "b9366401980e",
    ),
    "layerwise": (lambda g: g.sample_blocks(NODES, "20", 1, layerwise=True), "dc8e0b0bdb62"),
    "walks": (lambda g: g.walk(NODES, 9, 1), "2ae3013f74f6"),
    "node2vec": (lambda g: g.walk(NODES, 9, 1, p=0.05, q=20, weighted=True), "a3b3c2ea8da0"),
    "mild node2vec": (lambda g: g.walk(NODES, 9, 1, p=0.5, q=2), "6607ca1b0d1f"),
    "negatives": (lambda g: g.sample_negatives(NODES, 9, 1, strict=True, weighted=True), "909e941465ca"),
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Made by arithmetic, since Python's generator may change."""
    folder = tmp_path_factory.mktemp("stable")
    edges = [f"{n % 81 * (n % 3 > 0)},{n * n % 79},{n % 7 if n % 500 else 9000}\n" for n in range(3000)]
    (folder / "edges.csv").write_text("src,dst,weight\n" + "".join(edges))
    (folder / "nodes.csv").write_text("id,weight\n" + "".join(f"{n},{n % 5}\n" for n in range(81)))
    tables = ["--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"]
    with capi.Graph(data_dir=harness.partition(folder / "g", *tables)) as opened:
        yield opened


def digest_of(arrays):
    return hashlib.sha256(b"".join(arrays[key].tobytes() for key in sorted(arrays))).hexdigest()[:12]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_seed_keeps_its_sample(graph, name):
    sample, digest = SAMPLES[name]
    assert digest_of(sample(graph)) == digest


def test_a_seed_keeps_its_sample_under_cutoffs():
    with capi.Graph(data_dir=harness.ROOT / "tests" / "compat" / "1" / "graph") as graph:
        assert digest_of(graph.sample_blocks(range(24), "2,3", 1, cutoffs=range(50, 98, 2))) == "a41df0039cbb"
