"""Vectors in SQLite. They lie in blocks, which are read as fast as a plain file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.store.records import Damaged, State, sealed, unsealed
from metric_learning.store.sql import Sql, batches

BLOCK = 64
_SELECT = "SELECT block, content FROM gallery_vectors"


class VectorBlock(NamedTuple):
    """The gallery's images with the same `id // BLOCK`."""

    ids: np.ndarray
    cells: np.ndarray
    """The nearest centroid of each, where search is approximate."""
    vectors: np.ndarray


class BlockTable:
    def __init__(self, sql: Sql, state: State) -> None:
        self._sql, self._state = sql, state

    def changed(self, after_revision: int = 0) -> Iterator[tuple[range, VectorBlock]]:
        """Each block with the ids that it has room for."""
        condition = f"WHERE revision > {after_revision:d}" if after_revision else ""
        for number, content in self._sql.stream(f"{_SELECT} {condition}"):
            yield range(number * BLOCK, (number + 1) * BLOCK), self._block(content)

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        places = defaultdict(list)
        for place, id in enumerate(ids):
            places[id].append(place)
        vectors = np.empty((len(ids), self._state.width), np.float32)
        for block in self._at({id // BLOCK for id in ids}):
            for id, vector in zip(block.ids.tolist(), block.vectors, strict=True):
                if id in places:
                    vectors[places.pop(id)] = vector
        if places:
            raise Damaged("vectors are missing")
        return vectors

    def write(
        self,
        vectors: Mapping[int, np.ndarray],
        dropped: Sequence[int],
        centroids: np.ndarray | None,
    ) -> None:
        touched = defaultdict(list)
        for id in (*vectors, *dropped):
            touched[id // BLOCK].append(id)
        for number, ids in sorted(touched.items()):
            held: dict[int, np.ndarray] = {}
            for old in self._at([number]):
                held.update(zip(old.ids.tolist(), old.vectors, strict=True))
            for id in ids:
                held.pop(id, None)
            held.update((id, vectors[id]) for id in ids if id in vectors)
            matrix = np.array([held[id] for id in sorted(held)], np.float32)
            self._write(number, sorted(held), matrix.reshape(-1, self._state.width), centroids)

    def sort_into_cells(self, centroids: np.ndarray) -> None:
        for (number,) in self._sql.query("SELECT block FROM gallery_vectors"):
            (block,) = self._at([number])
            self._write(number, block.ids.tolist(), block.vectors, centroids)

    def _at(self, numbers: Iterable[int]) -> Iterator[VectorBlock]:
        for some in batches(numbers, 100):
            for _, content in self._sql.among(f"{_SELECT} WHERE block", some):
                yield self._block(content)

    def _block(self, content: bytes) -> VectorBlock:
        words, width = np.frombuffer(unsealed(content), "<i4"), self._state.width
        count = len(words) // (2 + width)
        vectors = words[2 * count :].view("<f4").reshape(count, width)
        return VectorBlock(words[:count], words[count : 2 * count], vectors)

    def _write(
        self, number: int, ids: list[int], vectors: np.ndarray, centroids: np.ndarray | None
    ) -> None:
        cells = np.zeros(len(ids)) if centroids is None else (vectors @ centroids.T).argmax(axis=1)
        content = np.array([ids, cells], "<i4").tobytes() + vectors.astype("<f4").tobytes()
        sql = "INSERT OR REPLACE INTO gallery_vectors VALUES ($1, $2, $3)"
        self._sql.run(sql, number, self._state.revision + 1, sealed(content))
