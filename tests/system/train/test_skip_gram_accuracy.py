"""Embeddings of real graphs, scored as the DeepWalk authors' scoring.py does."""

import csv
import gzip
from statistics import mean

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from exports import export, read_embeddings
from harness import ROOT, partition, run, shared_data
from real_graphs import imdb_graph

pytestmark = [pytest.mark.slow, pytest.mark.no_sanitizer]
CLUSTER = ["--shards", 2, "--ps", 2, "--workers", 2, "--"]
SEEDS = range(3)


def embed(graph, model_dir, conf, seed, cluster=False):
    program = (
        ["graph_cluster", "--data_dir", graph, *CLUSTER]
        if cluster
        else ["graph_trainer", "--data_dir", graph]
    )
    run(*program, "--conf", ROOT / "conf" / conf, "--model_dir", model_dir, "--seed", seed, timeout=1800)
    export(graph, model_dir, model_dir / "export")
    return dict(zip(*read_embeddings(model_dir / "export"), strict=True))


def top_k_f1(scores, labels):
    """Each node is given as many labels as it truly has."""
    ranks = np.argsort(np.argsort(-scores, axis=1), axis=1)
    return f1_score(labels, ranks < labels.sum(axis=1, keepdims=True), average="micro")


def micro_f1(rows, labels, train, test):
    classifier = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(rows[train], labels[train])
    return top_k_f1(classifier.predict_proba(rows[test]), labels[test])


def blog_labels():
    with (shared_data("blogcatalog") / "labels.csv").open() as file:
        groups = {row["id"]: row["labels"].split() for row in csv.DictReader(file)}
    return list(groups), np.array([[str(g) in own for g in range(39)] for own in groups.values()])


def halves(count, shuffle):
    return np.array_split(np.random.default_rng(shuffle).permutation(count), 2)


@pytest.fixture(scope="module")
def blog_score(tmp_path_factory):
    """Gives the mean over the seeds, each with its own split in halves. Nothing is trained twice."""
    data, folder, known = shared_data("blogcatalog"), tmp_path_factory.mktemp("blogcatalog"), {}
    graph = partition(folder / "G", "--edges", data / "edges.txt.gz", "--undirected", "--num_partitions", 2)
    ids, labels = blog_labels()

    def score(report, model, cluster=False):
        scores = known.setdefault((model, cluster), [])
        for seed in SEEDS[len(scores) :]:
            rows = embed(
                graph, folder / f"{model}-{cluster}-{seed}", f"blogcatalog_{model}.conf", seed, cluster
            )
            scores.append(micro_f1(np.array([rows[i] for i in ids]), labels, *halves(len(ids), seed)))
        report(f"{model} {'on a cluster' if cluster else 'alone'} {scores}")
        return mean(scores)

    return score


@pytest.mark.parametrize(("model", "least"), [("deepwalk", 0.405), ("node2vec", 0.405), ("line", 0.36)])
def test_blogcatalog(blog_score, report, model, least):
    assert blog_score(report, model) >= least


def test_deepwalk_on_parameter_servers_matches_one_process(blog_score, report):
    assert abs(blog_score(report, "deepwalk", cluster=True) - blog_score(report, "deepwalk")) <= 0.01


def imdb_labels():
    with gzip.open(shared_data("imdb") / "movie.csv.gz", "rt") as file:
        movies = [(m["id"], m["label"].split(), m["split"]) for m in csv.DictReader(file) if m["label"]]
    ids, labels, splits = zip(*movies, strict=True)
    return ids, np.array(labels) == "1", np.array(splits)


def test_metapath2vec_beats_the_label_prior_on_imdb(tmp_path, report):
    graph = imdb_graph(tmp_path)
    ids, labels, splits = imdb_labels()
    train, test, scores = splits == "train", splits == "test", []
    for seed in SEEDS:
        rows = embed(graph, tmp_path / str(seed), "imdb_metapath2vec.conf", seed)
        scores.append(micro_f1(np.array([rows[f"movie:{i}"] for i in ids]), labels, train, test))
    prior = top_k_f1(np.tile(labels[train].mean(axis=0), (test.sum(), 1)), labels[test])
    report(f"metapath2vec {scores}, prior {prior}")
    assert mean(scores) >= prior + 0.05
