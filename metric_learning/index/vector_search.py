"""Exact search, and the cells of an inverted file, on faiss. Its own file format is never used."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import faiss
import numpy as np
from joblib import cpu_count

from metric_learning.evaluation.neighbours import Neighbours
from metric_learning.evaluation.task import sample

TARGET_RECALL = 0.97
_CORES = cpu_count()
_TUNING_QUERIES, _TUNING_DEPTH = 1000, 10
_TRAINING_VECTORS_A_CELL = 64
# From so many queries on, copying the rows together for a matrix product pays.
_MANY_QUERIES = 20


@contextmanager
def _every_core() -> Iterator[None]:
    """Importing Paddle sets OMP_NUM_THREADS to 1, which faiss's OpenMP would obey."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(_CORES)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def exact_search(
    queries: np.ndarray, vectors: np.ndarray, k: int, rows: np.ndarray | None = None
) -> Neighbours:
    """Among all the vectors, or these rows of them. `k` is cut to what there is."""
    k = min(k, len(vectors if rows is None else rows))
    indices, scores = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
    if indices.size == 0:
        return Neighbours(indices, scores)
    if rows is not None and len(queries) < _MANY_QUERIES:
        queries, rows = np.ascontiguousarray(queries, np.float32), rows.astype(np.int64, copy=False)
        arrays = map(faiss.swig_ptr, (queries, vectors, rows))
        sizes = vectors.shape[1], len(queries), len(vectors), len(rows), k
        faiss.knn_inner_products_by_idx(*arrays, *sizes, *map(faiss.swig_ptr, (scores, indices)), 0)
        return Neighbours(indices, scores)
    with _every_core():
        among = vectors if rows is None else vectors[rows]
        scores, indices = faiss.knn(queries, among, k, faiss.METRIC_INNER_PRODUCT)
    return Neighbours(indices if rows is None else rows[indices], scores)


def train_centroids(vectors: np.ndarray) -> np.ndarray:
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
    with _every_core():
        k_means.train(vectors)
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
