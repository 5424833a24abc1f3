"""The knowledge-graph models: their ranks against NumPy, a planted structure, and WN18RR."""

import csv
import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import numpy as np
import pytest

import jobs
from communities import graph_of
from harness import ROOT, partition, shared_data, trainer
from triples import MODELS, answer_scores

QUICK = ["--dim=16", "--negatives=16", "--batch_size=128", "--num_epochs=12"]
# Adagrad's first step is the learning rate itself, so one step this long leaves few different rows.
MANY_TIES = ["--max_steps=1", "--batch_size=400", "--negatives=300", f"--learning_rate={2**26}"]


def train(graph, model_dir, *options, **how):
    return json.loads(trainer(graph, model_dir, *options, **how).stdout)


def triple_graph(folder, types, triples, *options):
    nodes = [{"id": node, "type": kind} for node, kind in types.items()]
    edges = [dict(zip(("src", "type", "dst", "split"), triple, strict=True)) for triple in triples]
    return graph_of(folder, nodes, edges, *options)


def random_triples(entities, train, held_out):
    """Relations that span the node types, with hubs, repeats, self loops and an unseen entity."""
    rng = random.Random(0)
    types = {f"e{i}": "rare, odd" if i % 20 == 0 else "usual" for i in range(entities)}
    names = list(types)

    def draw(split):
        ends = [rng.choice(names[: rng.choice([25, entities])]) for _ in range(2)]
        return ends[0], rng.choice(["a", "b", "c,d"]), ends[1], split

    triples = [draw(split) for split in ["train"] * train + ["valid"] * 50 + ["test"] * held_out]
    triples += [(*triple[:3], "train") for triple in triples[-10:] * 2]
    triples += [("unseen", "a", "e1", "test"), ("e2", "b", "unseen", "test"), ("e3", "a", "e3", "test")]
    return types | {"unseen": "usual"}, triples


def read_tables(graph, model_dir):
    trainer(graph, model_dir, "--mode=export")
    folder = model_dir / "export"
    with open(folder / "relation.tsv", newline="") as file:
        relations = {name: np.array(row, np.float32) for name, *row in csv.reader(file, delimiter="\t")}
    return (folder / "id.txt").read_text().splitlines(), np.load(folder / "embedding.npy"), relations


def numpy_ranks(model, tables, types, triples, undirected=False, reciprocal=False):
    """Of the test triples of the trained relations."""
    ids, rows, relations = tables
    index, kinds = {node: i for i, node in enumerate(ids)}, np.array([types[node] for node in ids])
    wide = rows.astype(np.float64)
    squares = (wide**2).sum(axis=1)
    known, questions, ranks = defaultdict(list), [], []
    for head, relation, tail, split in triples:
        for anchor, sign, answer in (head, 1, tail), (tail, 1 if undirected else -1, head):
            known[anchor, relation, sign].append(index[answer])
            questions += [(anchor, relation, sign, answer)] * (split == "test" and relation in relations)
    for anchor, relation, sign, answer in questions:
        if reciprocal or model not in ("transe", "distmult"):
            scores = answer_scores(
                model, rows[index[anchor]], relations[relation], rows, sign < 0, reciprocal
            )
        elif model == "transe":  # these two round as the trainer does, and so have the same ties
            scores = (
                np.einsum("ij,j->i", wide, rows[index[anchor]] + sign * relations[relation]) - squares / 2
            )
        else:
            scores = np.einsum("ij,j->i", wide, rows[index[anchor]] * relations[relation])
        rivals = kinds == types[answer]
        rivals[known[anchor, relation, sign]] = False
        own = scores[index[answer]]
        ranks.append(1 + (scores[rivals] > own).sum() + (scores[rivals] == own).sum() / 2)
    return np.array(ranks)


def assert_scores(result, ranks):
    assert result["test_examples"] == len(ranks) / 2
    assert result["test_mrr"] == pytest.approx((1 / ranks).mean(), rel=1e-9)
    for k in (1, 10, 100):
        assert result[f"test_hits_at_{k}"] == pytest.approx((ranks <= k).mean())


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    """More entities and edges than are streamed at once."""
    types, triples = random_triples(1100, 4500, 200)
    return triple_graph(tmp_path_factory.mktemp("tangle"), types, triples, "--reverse"), types, triples


@pytest.mark.parametrize(("model", "dim"), [("transe", 3), ("distmult", 1)])
def test_ranks_with_ties_match_numpy(tangle, tmp_path, model, dim):
    graph, types, triples = tangle
    result = train(graph, tmp_path, f"--model={model}", f"--dim={dim}", *MANY_TIES, "--hits=1,10,100")
    tables = read_tables(graph, tmp_path)
    assert list(tables[2]) == ["a", "b", "c,d"]
    ranks = numpy_ranks(model, tables, types, triples)
    assert (ranks % 1).any(), "there should be ties"
    assert_scores(result, ranks)

    # A sample is filtered in another way, so one of all the entities must give the same.
    assert_scores(train(graph, tmp_path, "--mode=evaluate", "--eval_negatives=5000"), ranks)
    sampled = train(graph, tmp_path, "--mode=evaluate", "--eval_negatives=9")
    assert sampled["test_hits_at_10"] == 1 and result["test_mrr"] < sampled["test_mrr"] < 1


@pytest.mark.parametrize(
    ("model", "reciprocal"),
    [*((model, True) for model in MODELS), *((model, False) for model in ("transh", "rotate", "complex"))],
)
def test_ranks_match_the_formulas(tangle, tmp_path, model, reciprocal):
    graph, types, triples = tangle
    options = [
        "--dim=6",
        "--negatives=8",
        "--num_epochs=1",
        "--hits=1,10,100",
        f"--reciprocal={str(reciprocal).lower()}",
    ]
    result = train(graph, tmp_path, f"--model={model}", *options)
    ranks = numpy_ranks(model, read_tables(graph, tmp_path), types, triples, reciprocal=reciprocal)
    # Queries are rounded to float32, which may swap two candidates.
    for found in result, train(graph, tmp_path, "--mode=evaluate", "--eval_negatives=5000"):
        assert found["test_mrr"] == pytest.approx((1 / ranks).mean(), rel=1e-4)


def test_ranks_in_several_blocks_of_chosen_relations(tmp_path):
    types, triples = random_triples(40, 60, 240)
    graph = triple_graph(tmp_path, types, triples)
    options = [
        "--dim=16384",
        "--negatives=4",
        "--max_steps=1",
        "--hits=1,10,100",
        r"--target_edge_type=a,c\,d",
    ]
    result = train(graph, tmp_path / "M", "--model=distmult", *options)
    tables = read_tables(graph, tmp_path / "M")
    assert list(tables[2]) == ["a", "c,d"]
    assert result["test_examples"] > 128  # at this width a block has 256 questions
    assert_scores(result, numpy_ranks("distmult", tables, types, triples))


def test_an_undirected_edge_is_scored_once(tmp_path):
    types, triples = random_triples(100, 300, 100)
    triples = sorted({(min(h, t), r, max(h, t), split) for h, r, t, split in triples})
    graph = triple_graph(tmp_path, types, triples, "--undirected")
    result = train(graph, tmp_path / "M", "--model=transe", "--dim=4", "--num_epochs=1", "--hits=1,10,100")
    assert_scores(result, numpy_ranks("transe", read_tables(graph, tmp_path / "M"), types, triples, True))


def planted_triples():
    """In each of 12 clubs, every member likes all of the club's books and visits all of its places."""
    rng = random.Random(1)
    types = {f"{kind}{i}": kind for kind in ("member", "book", "place") for i in range(72)}
    return types, [
        (f"member{i}", relation, f"{kind}{j}", rng.choice(["train"] * 8 + ["valid", "test"]))
        for relation, kind in [("likes", "book"), ("visits", "place")]
        for i in range(72)
        for j in range(i % 12, 72, 12)
    ]


@pytest.fixture(scope="module")
def clubs(tmp_path_factory):
    return triple_graph(tmp_path_factory.mktemp("clubs"), *planted_triples())


@pytest.mark.parametrize("loss", ["softmax", "sigmoid"])
@pytest.mark.parametrize("model", MODELS)
def test_a_planted_structure_is_learned(clubs, tmp_path, model, loss):
    result = train(clubs, tmp_path, f"--model={model}", f"--loss={loss}", *QUICK)
    assert result["test_mrr"] > 0.9  # chance: 0.07


def test_an_anchor_learns_not_to_answer_itself(tmp_path):
    """Each couple is married one way in training. One negative in a batch hardly ever meets an anchor."""
    couples = [(f"a{i}", "marries", f"b{i}") for i in range(300)]
    triples = [(*couple, "train") for couple in couples] + [(t, r, h, "test") for h, r, t in couples[:50]]
    graph = triple_graph(tmp_path, {node: "person" for h, _, t in couples for node in (h, t)}, triples)
    train(graph, tmp_path / "M", "--model=distmult", "--dim=32", "--negatives=1", "--num_epochs=30")
    ids, rows, relations = read_tables(graph, tmp_path / "M")
    asked, partners = (rows[[ids.index(couple[end]) for couple in couples]] for end in (0, 2))
    margins = (asked * relations["marries"] * (partners - asked)).sum(axis=1)
    assert np.median(margins) > 1  # about 0.02 if the anchor is no negative


def test_threads_do_not_change_the_model(clubs, tmp_path):
    for threads in (1, 3):
        train(clubs, tmp_path / str(threads), "--model=transe", "--num_epochs=2", f"--threads={threads}")
    one, three = (jobs.final_state(tmp_path / threads) for threads in "13")
    for table in ("nodes", "relations"):
        assert len(one[table]) and one[table].tobytes() == three[table].tobytes()


@pytest.mark.parametrize("model", MODELS)
def test_parameter_servers_learn_it_too(start, zookeeper, clubs, tmp_path, model):
    job = jobs.Job(start, zookeeper.new_args(), clubs, tmp_path, f"--model={model}", *QUICK)
    assert job.launch().finish()["test_mrr"] > 0.9


def test_relations_keep_their_rows_in_another_build(clubs, tmp_path):
    types, triples = planted_triples()
    # The new type's name comes first, so the others' numbers change.
    rebuilt = triple_graph(
        tmp_path, types | {"new": "book"}, [*triples, ("member0", "adores", "new", "train")]
    )
    train(clubs, tmp_path / "old", "--model=distmult", *QUICK)
    options = ["--model=distmult", "--dim=16", "--num_epochs=1", "--learning_rate=1e-6"]
    assert train(rebuilt, tmp_path / "new", *options, "--warm_start", tmp_path / "old")["test_mrr"] > 0.9
    old, new = read_tables(clubs, tmp_path / "old")[2], read_tables(rebuilt, tmp_path / "new")[2]
    assert list(new) == ["adores", "likes", "visits"]
    for name in old:
        np.testing.assert_allclose(new[name], old[name], atol=1e-4)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--edge_types=likes", "--target_edge_type"),
        ("--weighted", "no effect"),
        ("--loss=hinge", "hinge"),
        ("--metric=auc", "mrr, hits@K, loss"),
        ("--model=complex --dim=7", "--dim must be even"),
        ("--model=rotate --dim=1", "--dim must be even"),
        ("--model=transh --dim=40000", "lower --dim"),
        ("--model=gcn --reciprocal", "--reciprocal has no effect"),
        ("--task=node", "only --task link"),
    ],
)
def test_a_wrong_option_is_refused(clubs, tmp_path, option, message):
    assert message in trainer(clubs, tmp_path, "--model=transe", *option.split(), status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "least"),
    [("transe", 0.22), ("transh", 0.215), ("rotate", 0.44), ("distmult", 0.44), ("complex", 0.46)],
)
def test_wn18rr_over_three_seeds(tmp_path, report, model, least):
    data = shared_data("wn18rr")
    graph = partition(tmp_path / "G", *(f"--triples={s}={data / s}.tsv" for s in ("train", "valid", "test")))
    conf = ROOT / "conf" / f"wn18rr_{model}.conf"

    def with_seed(seed):
        return train(graph, tmp_path / str(seed), "--conf", conf, "--seed", seed, "--threads=1", timeout=1800)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(with_seed, range(3)))
    report(f"MRR {[result['test_mrr'] for result in results]}")
    assert all(result["test_examples"] == 3134 for result in results)
    assert mean(result["test_mrr"] for result in results) >= least, results
