"""Exact search of an index's vectors, and the cells of an inverted file."""

import math
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.neighbours import nearest_unit
from metric_learning.threads import faiss_threads

TARGET_RECALL = 0.97
_TUNING_QUERIES = 1000  # the most
_FEWEST_TUNING_QUERIES = 200
_TUNING_PAIRS = 10**8  # dot products that tuning may take, about a second's
_TUNING_DEPTH = 10  # neighbours that the recall is of
_TRAINING_VECTORS_A_CELL = 40  # faiss's own least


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
    return Nearest(*nearest_unit(queries.astype(np.float32, copy=False), vectors, k, rows=rows))


def train_centroids(vectors: np.ndarray) -> np.ndarray:
    import faiss  # slow to import

    root = math.sqrt(len(vectors))
    # Past a thousand cells, sorting the vectors into them costs more than they save.
    count = max(1, round(min(2 * root, max(1000, root), len(vectors) // 16)))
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
