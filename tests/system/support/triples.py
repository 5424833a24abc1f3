"""The scores of the knowledge-graph models, from their exported rows and the papers' formulas."""

import numpy as np

MODELS = ["transe", "transh", "rotate", "distmult", "complex"]


def as_complex(rows):
    real, imaginary = np.split(rows, 2, axis=-1)
    return real + 1j * imaginary


def triple_scores(model, heads, relation, tails):
    """It broadcasts heads against tails. A distance is squared."""
    if model == "distmult":
        return (heads * relation * tails).sum(-1)
    if model == "complex":
        return (as_complex(heads) * as_complex(relation) * as_complex(tails).conj()).real.sum(-1)
    if model == "rotate":
        return -np.square(abs(as_complex(heads) * np.exp(1j * relation) - as_complex(tails))).sum(-1)
    if model == "transe":
        return -np.square(heads + relation - tails).sum(-1)
    translation, normal = np.split(relation, 2)
    gaps = heads + translation - tails
    return np.square(gaps @ normal) / (normal @ normal) - np.square(gaps).sum(-1)


def answer_scores(model, anchors, relation, answers, asks_head, reciprocal):
    anchors, relation, answers = (np.asarray(x, np.float64) for x in (anchors, relation, answers))
    if reciprocal:
        return triple_scores(model, anchors, np.split(relation, 2)[int(asks_head)], answers)
    return (
        triple_scores(model, answers, relation, anchors)
        if asks_head
        else triple_scores(model, anchors, relation, answers)
    )
