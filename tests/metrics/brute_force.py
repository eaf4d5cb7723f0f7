"""The metrics as they are defined, one query at a time, and random tests to try them on."""

import numpy as np
from hypothesis import strategies as st

from metric_learning.metrics.embeddings import Embeddings


def tied_vectors(rng, count):
    """Unit vectors whose products are exact in float32, so that ties are many and real."""
    vectors = np.zeros((count, 6), np.float32)
    for vector in vectors:
        vector[rng.choice(6, 4, replace=False)] = rng.choice([-0.5, 0.5], 4, p=[0.2, 0.8])
    return vectors


@st.composite
def retrieval_tests(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    count, classes = draw(st.integers(4, 50)), draw(st.integers(1, 14))
    pool = Embeddings(
        tied_vectors(rng, count),
        labels=rng.integers(classes, size=count),
        identities=np.arange(count),
        groups=rng.choice(["", *"abcdef"], count) if draw(st.booleans()) else None,
    )
    query = pool.take(rng.integers(count, size=count))
    return query, pool.take(rng.integers(count, size=count + 3)) if draw(st.booleans()) else None


def counted_pairs(query, gallery, i):
    """(score, is right) for each gallery image that counts for query i, in the gallery's order."""
    gallery = gallery or query
    return [
        (float(query.vectors[i] @ gallery.vectors[j]), query.labels[i] == gallery.labels[j])
        for j in range(len(gallery))
        if query.identities[i] != gallery.identities[j]
        and not (query.groups is not None and query.groups[i] == gallery.groups[j] != "")
    ]


def metrics_by_definition(query, gallery, recall_k):
    rows = []
    for i in range(len(query)):
        ranked = sorted(counted_pairs(query, gallery, i), key=lambda pair: -pair[0])
        right = [is_right for _, is_right in ranked]
        if r := sum(right):
            precisions = [hit * sum(right[: n + 1]) / (n + 1) for n, hit in enumerate(right)]
            rows.append(
                {f"recall@{k}": any(right[:k]) for k in recall_k}
                | {"map@r": sum(precisions[:r]) / r, "r_precision": sum(right[:r]) / r}
                | {"map": sum(precisions) / r, "mrr": 1 / (right.index(True) + 1)}
            )
    return rows


def clustered(classes, each, noise, width=16, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), each)
    vectors = rng.normal(size=(classes, width))[labels]
    return Embeddings(vectors + noise * rng.normal(size=vectors.shape), labels)
