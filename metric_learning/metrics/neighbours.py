"""Exact nearest neighbours by cosine similarity, a tile of the similarity matrix at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import unit_length

TILE = 2048
NO_NEIGHBOUR = -1
_LAST_KEY = np.iinfo(np.int64).max
_MANY_QUERIES = 8  # from here on a matrix product pays
_GATHERED_AT_ONCE = 128  # vectors, which stay in the cache until they are multiplied
_GATHERING_COST = 3  # of a vector that is picked out, in vectors that are read in order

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
    query: np.ndarray,
    gallery: np.ndarray | None,
    k: int,
    excluded: Excluded | None = None,
    rows: np.ndarray | None = None,
) -> Neighbours:
    """As `nearest`, for float32 unit vectors, and among these rising `rows` of the gallery."""
    mirrored = gallery is None
    gallery = query if gallery is None else gallery
    rows = np.arange(len(gallery)) if rows is None else rows
    best = _RunningBest(len(query), k, excluded or (np.equal if mirrored else None))
    for top in range(0, len(query), TILE):
        queries = np.arange(top, min(top + TILE, len(query)))
        width = TILE * TILE // len(queries)
        for left in range(top if mirrored else 0, len(rows), width):
            images = rows[left : left + width]
            tile = _scores(query[top : top + TILE], gallery, images)
            best.update(tile, queries, images)
            if mirrored and left != top:
                best.update(tile.T, images, queries)
    return best.neighbours()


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


class _RunningBest:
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
