"""Exact nearest neighbours by cosine similarity, a tile of the similarity matrix at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import unit_length

TILE = 2048
NO_NEIGHBOUR = -1
_LAST_KEY = np.iinfo(np.int64).max

Excluded = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Query rows and gallery rows, which broadcast -> whether each pair is excluded."""


class Neighbours(NamedTuple):
    """Both are [queries, k], best first. Where the gallery runs out: NO_NEIGHBOUR and -inf."""

    indices: np.ndarray
    scores: np.ndarray


def nearest(
    query: np.ndarray,
    gallery: np.ndarray | None = None,
    k: int = 1,
    excluded: Excluded | None = None,
) -> Neighbours:
    """The k most similar gallery rows for each query row; a tie goes to the earlier row.

    Without a gallery each row is searched among the others, and only half of the matrix is
    computed. `excluded` then replaces the rule that excludes a row itself, and must be symmetric.
    """
    gallery = None if gallery is None else unit_length(np.asarray(gallery, np.float32))
    return nearest_unit(unit_length(np.asarray(query, np.float32)), gallery, k, excluded)


def nearest_unit(
    query: np.ndarray, gallery: np.ndarray | None, k: int, excluded: Excluded | None = None
) -> Neighbours:
    """As `nearest`, for float32 rows that are known to have unit length."""
    mirrored = gallery is None
    gallery = query if gallery is None else gallery
    best = RunningBest(len(query), k, excluded or (np.equal if mirrored else None))
    buffer = np.empty(min(TILE, len(query)) * min(TILE, len(gallery)), np.float32)
    for top in range(0, len(query), TILE):
        for left in range(top if mirrored else 0, len(gallery), TILE):
            rows, columns = query[top : top + TILE], gallery[left : left + TILE]
            tile = buffer[: len(rows) * len(columns)].reshape(len(rows), len(columns))
            np.matmul(rows, columns.T, out=tile)
            queries, images = top + np.arange(len(rows)), left + np.arange(len(columns))
            best.update(tile, queries, images)
            if mirrored and left != top:
                best.update(tile.T, images, queries)
    return best.neighbours()


def ranking_keys(scores: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Integers that sort by falling score and then by rising index, in one fast sort."""
    bits = (np.float32(0) - scores).view(np.int32)
    return (_flip_negatives(bits).astype(np.int64) << 32) | indices


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Makes the bits of floats sort as the floats do, and is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _unpacked(keys: np.ndarray) -> Neighbours:
    empty = keys == _LAST_KEY
    bits = _flip_negatives((keys >> 32).astype(np.int32))
    bits[empty] = np.float32(np.inf).view(np.int32)
    indices = np.where(empty, NO_NEIGHBOUR, keys & 0xFFFFFFFF)
    return Neighbours(indices, np.float32(0) - bits.view(np.float32))


class RunningBest:
    """Each query's k best so far. Of equal scores, those that came first are kept."""

    def __init__(self, queries: int, k: int, excluded: Excluded | None = None) -> None:
        self._keys = np.full((queries, k), _LAST_KEY)
        self._floors = np.full(queries, -np.inf, np.float32)
        self._k, self._excluded = k, excluded

    def neighbours(self) -> Neighbours:
        return _unpacked(self._keys)

    def update(self, tile: np.ndarray, queries: np.ndarray, images: np.ndarray) -> None:
        """`tile` holds the scores of these queries for these gallery images."""
        k, floors = self._k, self._floors[queries]
        if len(fresh := np.flatnonzero(floors == -np.inf)) and len(images) > k:
            floors[fresh] = self._floors_within(tile[fresh], queries[fresh], images)
        rows, columns = _true_cells(tile > floors[:, None])
        if self._excluded is not None:
            allowed = ~self._excluded(queries[rows], images[columns])
            rows, columns = rows[allowed], columns[allowed]
        if not len(rows):
            return
        counts = np.bincount(rows)
        changed, counts = queries[np.flatnonzero(counts)], counts[counts > 0]
        merged = np.full((len(changed), k + counts.max()), _LAST_KEY)
        merged[:, :k] = self._keys[changed]
        vacancies = np.arange(counts.max()) < counts[:, None]
        merged[:, k:][vacancies] = ranking_keys(tile[rows, columns], images[columns])
        merged.sort(axis=1)
        self._keys[changed] = merged[:, :k]
        self._floors[changed] = _unpacked(merged[:, k - 1]).scores

    def _floors_within(
        self, scores: np.ndarray, queries: np.ndarray, images: np.ndarray
    ) -> np.ndarray:
        """Just under each row's k-th best score, so that a first tile is not taken whole."""
        if self._excluded is not None:
            scores[self._excluded(queries[:, None], images)] = -np.inf
        scores.partition(-self._k, axis=1)
        return np.nextafter(scores[:, -self._k], np.float32(-np.inf))


def _true_cells(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.nonzero, but scanning in memory order, which is many times faster on a sparse mask."""
    if mask.flags.c_contiguous:
        return np.divmod(np.flatnonzero(mask), mask.shape[1])
    columns, rows = np.divmod(np.flatnonzero(mask.T), mask.shape[0])
    by_row = np.argsort(rows.astype(np.min_scalar_type(len(mask))), kind="stable")
    return rows[by_row], columns[by_row]
