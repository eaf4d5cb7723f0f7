"""Exact nearest neighbours by cosine similarity, a tile of the similarity matrix at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metric_learning.evaluation.embeddings import unit_length

TILE = 2048
NO_NEIGHBOUR = -1
_LAST_KEY = np.iinfo(np.int64).max

Excluded = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Query rows and gallery rows, which broadcast -> whether each pair is barred."""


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
    computed. `excluded` then replaces the rule that bars a row from itself, and must be symmetric.
    """
    query = unit_length(np.asarray(query, np.float32))
    mirrored = gallery is None
    gallery = query if gallery is None else unit_length(np.asarray(gallery, np.float32))
    best = _RunningBest(len(query), k, excluded or (np.equal if mirrored else None))
    buffer = np.empty(min(TILE, len(query)) * min(TILE, len(gallery)), np.float32)
    for top in range(0, len(query), TILE):
        for left in range(top if mirrored else 0, len(gallery), TILE):
            rows, columns = query[top : top + TILE], gallery[left : left + TILE]
            tile = buffer[: len(rows) * len(columns)].reshape(len(rows), len(columns))
            np.matmul(rows, columns.T, out=tile)
            best.offer(tile, top, left)
            if mirrored and left != top:
                best.offer(tile.T, left, top)
    return _unpacked(best.keys)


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
    """Each query's k best so far. A query must be offered its tiles from left to right."""

    def __init__(self, queries: int, k: int, excluded: Excluded | None) -> None:
        self.keys = np.full((queries, k), _LAST_KEY)
        self.k = k
        self.excluded = excluded

    def offer(self, tile: np.ndarray, top: int, left: int) -> None:
        kept = self.keys[top : top + len(tile)]
        floor = _unpacked(kept[:, -1]).scores
        if np.isinf(floor).any() and tile.shape[1] > self.k:
            floor = np.maximum(floor, self._floor_within(tile, top, left))
        rows, columns = _true_cells(tile > floor[:, None])
        if self.excluded is not None:
            allowed = ~self.excluded(rows + top, columns + left)
            rows, columns = rows[allowed], columns[allowed]
        if not len(rows):
            return
        changed, starts, counts = np.unique(rows, return_index=True, return_counts=True)
        merged = np.full((len(changed), self.k + counts.max()), _LAST_KEY)
        merged[:, : self.k] = kept[changed]
        places = self.k + np.arange(len(rows)) - np.repeat(starts, counts)
        lines = np.repeat(np.arange(len(changed)), counts)
        merged[lines, places] = ranking_keys(tile[rows, columns], columns + left)
        merged.sort(axis=1)
        kept[changed] = merged[:, : self.k]

    def _floor_within(self, tile: np.ndarray, top: int, left: int) -> np.ndarray:
        """Just under each row's k-th best score, so that a first tile is not taken whole."""
        scores = np.array(tile, order="C")
        if self.excluded is not None:
            rows, columns = np.ogrid[: tile.shape[0], : tile.shape[1]]
            scores[self.excluded(rows + top, columns + left)] = -np.inf
        scores.partition(-self.k, axis=1)
        return np.nextafter(scores[:, -self.k], np.float32(-np.inf))


def _true_cells(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.nonzero, but scanning in memory order, which is many times faster on a sparse mask."""
    if mask.flags.c_contiguous:
        return np.divmod(np.flatnonzero(mask), mask.shape[1])
    columns, rows = np.divmod(np.flatnonzero(mask.T), mask.shape[0])
    by_row = np.argsort(rows.astype(np.uint16), kind="stable")
    return rows[by_row], columns[by_row]
