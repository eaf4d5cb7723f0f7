"""Exact search of an index's vectors, and the cells of an inverted file."""

import math
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.neighbours import RunningBest
from metric_learning.threads import faiss_threads

TARGET_RECALL = 0.97
_TUNING_QUERIES = 1000  # the most
_FEWEST_TUNING_QUERIES = 200
_TUNING_PAIRS = 10**8  # dot products that tuning may take, about a second's
_TUNING_DEPTH = 10  # neighbours that the recall is of
_TRAINING_VECTORS_A_CELL = 40  # faiss's own least
_MANY_QUERIES = 8  # from here on a matrix product pays
_SCORES_AT_ONCE = 1 << 23  # 32 MB
_GATHERED_AT_ONCE = 128  # vectors, which stay in the cache until they are multiplied
_GATHERING_COST = 3  # of a vector that is picked out, in vectors that are read in order


class Nearest(NamedTuple):
    """Both are [queries, k], best first."""

    ids: np.ndarray
    scores: np.ndarray


def exact_search(
    queries: np.ndarray, vectors: np.ndarray, k: int, rows: np.ndarray | None = None
) -> Nearest:
    """Among all of `vectors`, or these `rows` in rising order. `k` is cut to what there is."""
    rows = np.arange(len(vectors)) if rows is None else rows
    if not (k := min(k, len(rows))):
        return Nearest(np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0), "f4"))
    queries = queries.astype(np.float32, copy=False)
    best, step = RunningBest(len(queries), k), max(k, _SCORES_AT_ONCE // max(1, len(queries)))
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        best.update(_scores(queries, vectors, some), np.arange(len(queries)), some)
    return Nearest(*best.neighbours())


def _scores(queries: np.ndarray, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    span = vectors[rows[0] : rows[-1] + 1]
    if len(span) == len(rows):
        return _products(queries, span)
    if len(queries) >= _MANY_QUERIES:
        return _products(queries, vectors[rows])
    if len(span) < _GATHERING_COST * len(rows):
        return _products(queries, span)[:, rows - rows[0]]
    pieces = np.split(rows, range(_GATHERED_AT_ONCE, len(rows), _GATHERED_AT_ONCE))
    return np.hstack([_products(queries, vectors.take(piece, axis=0)) for piece in pieces])


def _products(queries: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if len(queries) >= _MANY_QUERIES:
        return queries @ vectors.T
    # A dot product a row: a matrix product would wake BLAS's threads, which then spin.
    return (vectors[:, None, None] @ queries[:, :, None])[:, :, 0, 0].T


def train_centroids(vectors: np.ndarray, count: int | None = None) -> np.ndarray:
    import faiss  # slow to import

    root = math.sqrt(len(vectors))
    # Past a thousand cells, sorting the vectors into them costs more than they save.
    count = count or max(1, round(min(2 * root, max(1000, root), len(vectors) // 16)))
    k_means = faiss.Kmeans(
        vectors.shape[1],
        count,
        niter=10,
        spherical=True,
        seed=0,
        min_points_per_centroid=1,
        max_points_per_centroid=_TRAINING_VECTORS_A_CELL,
    )
    with faiss_threads():
        k_means.train(vectors)
    return np.array(k_means.centroids)


def tuned_probes(vectors: np.ndarray, centroids: np.ndarray) -> int:
    """The fewest cells to visit that hold TARGET_RECALL of the vectors' own neighbours."""
    affordable = max(_FEWEST_TUNING_QUERIES, _TUNING_PAIRS // len(vectors))
    count = min(len(vectors), _TUNING_QUERIES, affordable)
    queries = vectors[np.random.default_rng(0).choice(len(vectors), count, replace=False)]
    others = exact_search(queries, vectors, 1 + _TUNING_DEPTH).ids[:, 1:]
    if others.size == 0:
        return 1
    cells = (vectors[others.ravel()] @ centroids.T).argmax(axis=1).reshape(others.shape)
    cell_ranks = np.argsort(np.argsort(-queries @ centroids.T, axis=1), axis=1)
    return math.ceil(np.quantile(np.take_along_axis(cell_ranks, cells, axis=1) + 1, TARGET_RECALL))
