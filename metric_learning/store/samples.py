"""Sample queries: labelled photos as they really come, which are not in the gallery."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metric_learning.store.history import SAMPLE, HistoryTable
from metric_learning.store.images import packed_vector, unpacked_vector
from metric_learning.store.records import Row, box_columns, box_of, box_suffix, decoded, encoded
from metric_learning.store.schema import BOX_COLUMNS
from metric_learning.store.sql import Sql, marks

_COLUMNS = f"id, digest, label, name, {', '.join(BOX_COLUMNS)}, removed_at"
_SELECT = f"SELECT {_COLUMNS} FROM gallery_samples"


@dataclass(frozen=True)
class SampleQuery:
    id: int
    digest: str
    """Of its original, which the store keeps."""
    label: str
    name: str = ""
    box: list[int] | None = None
    removed_at: int | None = None
    """When it was cleared. It stays as long as the trash does."""

    def as_row(self) -> Row:
        """For reading its picture, as that of an upload is read."""
        identity = f"bytes:{self.digest}{box_suffix(self.box)}"
        return Row(self.id, identity, self.name, self.label, self.box, digest=self.digest)


class SampleTable:
    def __init__(self, sql: Sql, history: HistoryTable) -> None:
        self._sql, self._history = sql, history
        self.changed = 0

    def listed(self, with_removed: bool = False) -> list[SampleQuery]:
        """By id."""
        condition = "" if with_removed else "WHERE removed_at IS NULL"
        return _samples(self._sql.query(f"{_SELECT} {condition} ORDER BY id"))

    def by_id(self, ids: Iterable[int]) -> dict[int, SampleQuery]:
        return {x.id: x for x in _samples(self._sql.among(f"{_SELECT} WHERE id", ids))}

    def by_digest(self, digests: Iterable[str]) -> list[SampleQuery]:
        return _samples(self._sql.among(f"{_SELECT} WHERE digest", digests))

    def labelled(self, label: str) -> list[SampleQuery]:
        return _samples(self._sql.query(f"{_SELECT} WHERE label = $1", encoded(label)))

    def last_id(self) -> int:
        return self._sql.value("SELECT coalesce(max(id), 0) FROM gallery_samples")

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        found = dict(self._sql.among("SELECT id, embedding FROM gallery_samples WHERE id", ids))
        return np.array([unpacked_vector(found[id]) for id in ids], np.float32)

    def put(self, samples: Sequence[SampleQuery]) -> None:
        """A new one also needs `set_vectors`, and its original."""
        stored = self.by_id(sample.id for sample in samples)
        samples = [sample for sample in samples if sample != stored.get(sample.id)]
        for sample in samples:
            self._history.note(SAMPLE, sample.id, _facts(stored.get(sample.id)), _facts(sample))
        self.changed += len(samples)
        self._sql.run_each(
            f"INSERT INTO gallery_samples ({_COLUMNS}) VALUES ({marks(10)})"
            " ON CONFLICT (id) DO UPDATE SET label = $3, removed_at = $10",
            map(_columns, samples),
        )

    def set_vectors(self, vectors: Mapping[int, np.ndarray]) -> None:
        rows = ((packed_vector(vector), id) for id, vector in vectors.items())
        self._sql.run_each("UPDATE gallery_samples SET embedding = $1 WHERE id = $2", rows)

    def purge(self, until: int) -> list[SampleQuery]:
        gone = _samples(self._sql.query(f"{_SELECT} WHERE removed_at <= $1", until))
        self._sql.run_each("DELETE FROM gallery_samples WHERE id = $1", ((x.id,) for x in gone))
        self._history.forget(SAMPLE, (sample.id for sample in gone))
        return gone


def _facts(sample: SampleQuery | None) -> dict | None:
    return {"label": sample.label, "removed": sample.removed_at is not None} if sample else None


def _columns(sample: SampleQuery) -> tuple:
    texts, box = map(encoded, (sample.label, sample.name)), box_columns(sample.box)
    return sample.id, sample.digest, *texts, *box, sample.removed_at


def _samples(found: Iterable[tuple]) -> list[SampleQuery]:
    return [
        SampleQuery(id, digest, decoded(label), decoded(name), box_of(box), at)
        for id, digest, label, name, *box, at in found
    ]
