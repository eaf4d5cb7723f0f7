"""Exact and approximate search on faiss, whose own file format is never stored or read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from metric_learning.evaluation.neighbours import NO_NEIGHBOUR, Neighbours, RunningBest, nearest
from metric_learning.evaluation.task import rows_by_class, sample

TARGET_RECALL = 0.97
_CORES = cpu_count()
_TUNING_QUERIES, _TUNING_DEPTH = 1000, 10
_TRAINING_VECTORS_A_CELL = 64
_GROWTH_BEFORE_RETRAINING = 3
# From here on it pays to go cell by cell, with one matrix product for all of a cell's queries.
_QUERIES_A_CELL_TO_BATCH = 10


@contextmanager
def _every_core() -> Iterator[None]:
    """Importing Paddle sets OMP_NUM_THREADS to 1, which faiss's OpenMP would obey."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(_CORES)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def exact_search(queries: np.ndarray, vectors: np.ndarray, k: int) -> Neighbours:
    with _every_core():
        scores, indices = faiss.knn(queries, vectors, k, faiss.METRIC_INNER_PRODUCT)
    return Neighbours(indices, scores)


@dataclass(frozen=True, eq=False)
class Partition:
    """An inverted file: vectors lie in k-means cells, and a query probes the nearest cells."""

    vectors: np.ndarray
    centroids: np.ndarray
    cells: np.ndarray
    trained_on: int
    probes: int = 1

    @classmethod
    def train(cls, vectors: np.ndarray) -> "Partition":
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
        centroids = np.array(k_means.centroids)
        cells = exact_search(vectors, centroids, 1).indices[:, 0]
        return cls(vectors, centroids, cells, len(vectors))._tuned()

    def updated(self, vectors: np.ndarray, kept: np.ndarray) -> "Partition":
        """For `vectors`, which are the rows `kept` of the old ones and then any new ones."""
        growth = len(vectors) / self.trained_on
        if max(growth, 1 / growth) > _GROWTH_BEFORE_RETRAINING:
            return self.train(vectors)
        new_cells = exact_search(vectors[len(kept) :], self.centroids, 1).indices[:, 0]
        cells = np.concatenate([self.cells[kept], new_cells])
        return replace(self, vectors=vectors, cells=cells)._tuned()

    def _tuned(self) -> "Partition":
        """With the fewest probes that find TARGET_RECALL of the stored vectors' neighbours."""
        rows = sample(np.arange(len(self.vectors)), _TUNING_QUERIES)
        queries = self.vectors[rows]
        truth = nearest(queries, self.vectors, _TUNING_DEPTH, lambda i, j: rows[i] == j).indices
        cell_ranks = np.argsort(np.argsort(-queries @ self.centroids.T, axis=1), axis=1)
        needed = np.take_along_axis(cell_ranks, self.cells[truth], axis=1) + 1
        return replace(self, probes=math.ceil(np.quantile(needed, TARGET_RECALL)))

    @cached_property
    def _inverted_file(self) -> faiss.IndexIVFFlat:
        count, width = self.centroids.shape
        quantizer = faiss.IndexFlatIP(width)
        quantizer.add(self.centroids)
        index = faiss.IndexIVFFlat(quantizer, width, count, faiss.METRIC_INNER_PRODUCT)
        index.nprobe = self.probes
        add_preassigned(index, self.vectors, np.ascontiguousarray(self.cells, np.int64))
        return index

    def _cell_by_cell(self, queries: np.ndarray, k: int) -> Neighbours:
        probed = exact_search(queries, self.centroids, self.probes).indices
        best = RunningBest(len(queries), k)
        by_cell = zip(rows_by_class(probed.ravel()), rows_by_class(self.cells), strict=False)
        with threadpool_limits(1, "blas"):  # the products are too small to share out
            for probes, members in by_cell:
                if len(probes) and len(members):
                    askers = probes // self.probes
                    best.offer(queries[askers] @ self.vectors[members].T, askers, members)
        return best.neighbours()

    def search(self, queries: np.ndarray, k: int) -> Neighbours:
        if len(queries) * self.probes > _QUERIES_A_CELL_TO_BATCH * len(self.centroids):
            indices, scores = self._cell_by_cell(queries, k)
        else:
            with _every_core():
                scores, indices = self._inverted_file.search(queries, k)
        short = indices[:, -1] == NO_NEIGHBOUR  # the probed cells held fewer than k
        if short.any():
            indices[short], scores[short] = exact_search(queries[short], self.vectors, k)
        return Neighbours(indices, scores)
