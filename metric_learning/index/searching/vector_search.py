"""Exact search, and the cells of an inverted file. faiss makes the cells and scans them.

It is imported late, because a first exact search should not wait for it.
"""

import math

import numpy as np

from metric_learning.metrics.neighbours import Excluded, Neighbours, RunningBest, nearest_unit
from metric_learning.metrics.task import sample
from metric_learning.threads import thread_count

TARGET_RECALL = 0.97
_TUNING_QUERIES, _TUNING_DEPTH = 1000, 10
_TRAINING_VECTORS_A_CELL = 64
_MANY_QUERIES = 8  # from here on a matrix product pays


def exact_search(
    queries: np.ndarray, vectors: np.ndarray, k: int, excluded: Excluded | None = None
) -> Neighbours:
    """`k` is cut to what there is."""
    if len(queries) >= _MANY_QUERIES and k and len(vectors):
        return nearest_unit(queries, vectors, min(k, len(vectors)), excluded)
    # A dot product a row: a matrix product would wake BLAS's threads, which then spin.
    scores = (vectors[:, None, None] @ queries[:, :, None])[:, :, 0, 0]
    return _ranked(scores.T, np.arange(len(vectors)), k, excluded)


def search_rows(queries: np.ndarray, vectors: np.ndarray, k: int, rows: np.ndarray) -> Neighbours:
    """Exact, among these rows, which are in rising order."""
    if len(queries) >= _MANY_QUERIES:
        found = exact_search(queries, vectors[rows], k)
        return Neighbours(rows[found.indices], found.scores)
    import faiss

    inner_products = vars(faiss)["fvec_inner_products_by_idx"]  # which its stubs lack
    scores = np.empty((len(queries), len(rows)), np.float32)
    queries, wanted = np.ascontiguousarray(queries, np.float32), rows.astype(np.int64, copy=False)
    for own, query in zip(scores, queries, strict=True):
        arrays = map(faiss.swig_ptr, (own, query, vectors, wanted))
        inner_products(*arrays, vectors.shape[1], 1, len(rows))
    return _ranked(scores, rows, k)


def _ranked(
    scores: np.ndarray, rows: np.ndarray, k: int, excluded: Excluded | None = None
) -> Neighbours:
    best = RunningBest(len(scores), k := min(k, len(rows)), excluded)
    if k:
        best.update(scores, np.arange(len(scores)), rows)
    return best.neighbours()


def train_centroids(vectors: np.ndarray) -> np.ndarray:
    import faiss

    count = max(1, min(round(2 * math.sqrt(len(vectors))), len(vectors) // 16))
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
    queries = vectors[sample(np.arange(len(vectors)), _TUNING_QUERIES)]
    others = exact_search(queries, vectors, 1 + _TUNING_DEPTH).indices[:, 1:]
    if others.size == 0:
        return 1
    cells = exact_search(vectors[others.ravel()], centroids, 1).indices.reshape(others.shape)
    cell_ranks = np.argsort(np.argsort(-queries @ centroids.T, axis=1), axis=1)
    return math.ceil(np.quantile(np.take_along_axis(cell_ranks, cells, axis=1) + 1, TARGET_RECALL))
