"""Vectors in SQLite. They lie in blocks, which are read as fast as a plain file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.store.records import Damaged, State, sealed, unsealed
from metric_learning.store.sql import Sql, batches

BLOCK = 64
_SORTED_AT_ONCE = 32  # blocks, which make a matrix product large enough for several threads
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
            matrix = matrix.reshape(-1, self._state.width)
            self._write(
                number, VectorBlock(np.array(sorted(held)), _cells(matrix, centroids), matrix)
            )

    def sort_into_cells(self, centroids: np.ndarray) -> None:
        numbers = [number for (number,) in self._sql.query("SELECT block FROM gallery_vectors")]
        for some in batches(numbers, _SORTED_AT_ONCE):
            found = self._sql.among(f"{_SELECT} WHERE block", some)
            blocks = {number: self._block(content) for number, content in found}
            cells = _cells(np.concatenate([block.vectors for block in blocks.values()]), centroids)
            for number, block in blocks.items():
                self._write(number, block._replace(cells=cells[: len(block.ids)]))
                cells = cells[len(block.ids) :]

    def _at(self, numbers: Iterable[int]) -> Iterator[VectorBlock]:
        for some in batches(numbers, 100):
            for _, content in self._sql.among(f"{_SELECT} WHERE block", some):
                yield self._block(content)

    def _block(self, content: bytes) -> VectorBlock:
        words, width = np.frombuffer(unsealed(content), "<i4"), self._state.width
        count = len(words) // (2 + width)
        vectors = words[2 * count :].view("<f4").reshape(count, width)
        return VectorBlock(words[:count], words[count : 2 * count], vectors)

    def _write(self, number: int, block: VectorBlock) -> None:
        numbers, vectors = np.array(block[:2], "<i4"), np.asarray(block.vectors, "<f4")
        sql = "INSERT OR REPLACE INTO gallery_vectors VALUES ($1, $2, $3)"
        content = sealed(numbers.tobytes() + vectors.tobytes())
        self._sql.run(sql, number, self._state.revision + 1, content)


def _cells(vectors: np.ndarray, centroids: np.ndarray | None) -> np.ndarray:
    return np.zeros(len(vectors)) if centroids is None else (vectors @ centroids.T).argmax(axis=1)
