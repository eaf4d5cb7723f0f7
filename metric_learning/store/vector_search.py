"""Exact search, and the cells of an inverted file. faiss makes the cells and scans them.

faiss is imported late, because a first exact search should not wait for it.
"""

import math
from typing import NamedTuple

import numpy as np

from metric_learning.threads import thread_count

TARGET_RECALL = 0.97
_TUNING_QUERIES, _FEWEST_TUNING_QUERIES, _TUNING_PAIRS, _TUNING_DEPTH = 1000, 200, 10**8, 10
_TRAINING_VECTORS_A_CELL = 40
_MANY_QUERIES = 8  # from here on a matrix product pays
_SCORES_AT_ONCE = 1 << 23


class Nearest(NamedTuple):
    """Both are [queries, k], best first."""

    ids: np.ndarray
    scores: np.ndarray


def exact_search(
    queries: np.ndarray, vectors: np.ndarray, k: int, hidden: np.ndarray | None = None
) -> Nearest:
    """Rows of `vectors`, but for those in the mask `hidden`. `k` is cut to what there is."""
    best = Nearest(np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0), np.float32))
    step = max(k, _SCORES_AT_ONCE // max(1, len(queries)))
    for start in range(0, len(vectors), step):
        tile = vectors[start : start + step]
        if len(queries) >= _MANY_QUERIES:
            scores = queries @ tile.T
        else:  # a dot product a row: a matrix product would wake BLAS's threads, which then spin
            scores = (tile[:, None, None] @ queries[:, :, None])[:, :, 0, 0].T
        if hidden is not None:
            scores[:, hidden[start : start + step]] = -np.inf
        found = _best(np.arange(start, start + len(tile)), scores, k)
        best = _best(np.hstack([best.ids, found.ids]), np.hstack([best.scores, found.scores]), k)
    return best


def search_rows(queries: np.ndarray, vectors: np.ndarray, k: int, rows: np.ndarray) -> Nearest:
    """Exact, among these rows, which are in rising order."""
    if len(queries) >= _MANY_QUERIES:
        found = exact_search(queries, vectors[rows], k)
        return Nearest(rows[found.ids], found.scores)
    import faiss

    inner_products = vars(faiss)["fvec_inner_products_by_idx"]  # which its stubs lack
    scores = np.empty((len(queries), len(rows)), np.float32)
    queries, wanted = np.ascontiguousarray(queries, np.float32), rows.astype(np.int64, copy=False)
    for own, query in zip(scores, queries, strict=True):
        arrays = map(faiss.swig_ptr, (own, query, vectors, wanted))
        inner_products(*arrays, vectors.shape[1], 1, len(rows))
    return _best(rows, scores, k)


def _best(rows: np.ndarray, scores: np.ndarray, k: int) -> Nearest:
    """Of equal scores the earlier rows win, so that an answer never depends on the batch."""
    rows, k = np.broadcast_to(rows, scores.shape), min(k, scores.shape[1])
    if not (k and len(scores)):
        return Nearest(rows[:, :k], scores[:, :k])
    floors = np.partition(scores, -k, axis=1)[:, -k]
    queries, columns = np.nonzero(scores >= floors[:, None])
    rows, scores = rows[queries, columns], scores[queries, columns]
    order = np.lexsort((rows, -scores, queries))
    chosen = order[np.searchsorted(queries, np.arange(len(floors)))[:, None] + np.arange(k)]
    return Nearest(rows[chosen], scores[chosen])


def train_centroids(vectors: np.ndarray, count: int | None = None) -> np.ndarray:
    import faiss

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
    # Importing Paddle sets OMP_NUM_THREADS to 1, which faiss's OpenMP would obey.
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(thread_count())
    try:
        k_means.train(vectors)
    finally:
        faiss.omp_set_num_threads(threads)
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
