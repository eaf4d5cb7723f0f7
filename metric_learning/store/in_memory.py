"""The vectors of an SQLite index in memory, where they are searched.

A change appends to the arrays and makes a new VectorsInMemory. Rows are never overwritten, so
searches of the earlier one go on undisturbed.

The cells are scanned in place, and not by faiss's IndexIVFFlat. That would save about a millisecond
a query at 100,000 images, but it holds its own copy of the vectors beside the one that fits and
filters need. It would double the memory, and nearly double the time to open an index.
"""

from dataclasses import dataclass, replace

import numpy as np

from metric_learning.store.blocks import BlockTable
from metric_learning.store.records import Damaged, State
from metric_learning.store.vector_search import Nearest, exact_search

_ABSENT = -1
# Room to grow costs nothing until it is written to.
_ROOM = 0.5  # a share of the images
_LEAST_ROOM = 4096  # rows
_MOST_STALE_SHARE = 0.25  # of the rows; beyond it, all are read afresh
# In a matrix product for many queries, a vector costs about a tenth of what it costs alone.
_BATCH_ADVANTAGE = 10


@dataclass(frozen=True, eq=False)
class VectorsInMemory:
    state: State
    centroids: np.ndarray | None
    count: int
    """The rows in use, among them the stale ones of removed and changed images."""
    ids: np.ndarray
    cells: np.ndarray
    vectors: np.ndarray
    row_of: np.ndarray
    """By id."""

    @classmethod
    def read(
        cls, blocks: BlockTable, state: State, centroids: np.ndarray | None
    ) -> "VectorsInMemory":
        count = 0
        room = int(state.images * (1 + _ROOM)) + _LEAST_ROOM
        ids, cells = np.empty(room, np.int64), np.empty(room, np.intp)
        vectors = np.empty((room, state.width), np.float32)
        for _, block in blocks.changed():
            rows = slice(count, count := count + len(block.ids))
            if count > state.images:
                break
            ids[rows], cells[rows], vectors[rows] = block
        if count != state.images:
            raise Damaged("its vectors do not fit its list of images")
        row_of = _no_rows(state)
        row_of[ids[:count]] = np.arange(count)
        return cls(state, centroids, count, ids, cells, vectors, row_of)

    def advanced(self, blocks: BlockTable, state: State) -> "VectorsInMemory | None":
        """At a later state, from the blocks that have changed. None if all must be read again."""
        count = self.count
        if state == self.state:
            return self
        if state.epoch != self.state.epoch or state.revision <= self.state.revision:
            return None
        row_of = _no_rows(state)
        row_of[: len(self.row_of)] = self.row_of
        for span, block in blocks.changed(self.state.revision):
            rows = row_of[block.ids]
            is_new = (rows == _ABSENT) | (self.vectors[rows] != block.vectors).any(axis=1)
            added = np.arange(count, count := count + int(is_new.sum()))
            if count > len(self.ids):
                return None
            self.ids[added], self.cells[added], self.vectors[added] = (x[is_new] for x in block)
            rows[is_new] = added
            row_of[span.start : span.stop] = _ABSENT
            row_of[block.ids] = rows
        if count - state.images > _MOST_STALE_SHARE * count:
            return None
        return replace(self, state=state, count=count, row_of=row_of)

    def current_ids(self) -> np.ndarray:
        return np.flatnonzero(self.row_of != _ABSENT)

    def vectors_at(self, ids: np.ndarray) -> np.ndarray:
        rows = self._rows(ids)
        is_all = len(rows) == self.count and np.array_equal(rows, np.arange(self.count))
        return self.vectors[: self.count] if is_all else self.vectors[rows]

    def nearest(self, queries: np.ndarray, k: int, passing: np.ndarray | None = None) -> Nearest:
        """Ids, not rows. With `passing`, a mask by id, the search is always exact."""
        k = min(k, self.state.images)
        if passing is None and self._probing_pays(len(queries)):
            each = [self._probed(query[None], k) for query in queries]
            found = Nearest(*map(np.concatenate, zip(*each, strict=True)))
        else:
            wanted = None if passing is None else passing[self.ids[: self.count]]
            found = exact_search(queries, self.vectors, k, self._current_rows(wanted))
        return Nearest(self.ids[found.ids], found.scores)

    def _rows(self, ids: np.ndarray) -> np.ndarray:
        rows = self.row_of[ids]
        if (rows == _ABSENT).any():
            raise Damaged("vectors are missing")
        return rows

    def _current_rows(self, wanted: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(self.count) if wanted is None else np.flatnonzero(wanted)
        return (
            rows if self.count == self.state.images else rows[self.row_of[self.ids[rows]] == rows]
        )

    def _probing_pays(self, queries: int) -> bool:
        if self.centroids is None or not self.state.indexed_images or not queries:
            return False
        share = self.state.probes / len(self.centroids)
        return share * queries < max(1, queries / _BATCH_ADVANTAGE)

    def _probed(self, query: np.ndarray, k: int) -> Nearest:
        assert self.centroids is not None
        is_probed = np.zeros(len(self.centroids), bool)
        is_probed[exact_search(query, self.centroids, self.state.probes).ids] = True
        rows = self._current_rows(is_probed[self.cells[: self.count]])
        return exact_search(
            query, self.vectors, k, rows if len(rows) >= k else self._current_rows()
        )


def _no_rows(state: State) -> np.ndarray:
    return np.full(state.last_id + 1, _ABSENT, np.int32)
