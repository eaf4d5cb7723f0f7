"""Sample queries: labelled photos as they really come, which are not in the gallery."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metric_learning.store.history import SAMPLE, HistoryTable
from metric_learning.store.images import packed_vector, unpacked_vector
from metric_learning.store.labels import LabelTable
from metric_learning.store.records import Row, box_suffix, packed, unpacked
from metric_learning.store.sql import Sql

_SELECT = "SELECT label, record FROM gallery_samples"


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
    label_id: int = 0
    last_image: int = 0
    """The gallery's newest image when its label was given. Ids only grow."""
    absent: bool = False
    """Whether the gallery lacked its label then."""
    sighting: str = ""
    taken: str = ""

    def as_row(self) -> Row:
        """For reading its picture, as that of an upload is read."""
        identity = f"bytes:{self.digest}{box_suffix(self.box)}"
        return Row(self.id, identity, self.name, self.label, self.box, digest=self.digest)


class SampleTable:
    def __init__(self, sql: Sql, history: HistoryTable, labels: LabelTable) -> None:
        self._sql, self._history, self._labels = sql, history, labels
        self.changed = 0

    def listed(self, with_removed: bool = False) -> list[SampleQuery]:
        """By id. Those of a retired label count as removed, and come back with it."""
        samples = self._samples(self._sql.query(f"{_SELECT} ORDER BY id"))
        return [sample for sample in samples if with_removed or self.is_in_use(sample)]

    def is_in_use(self, sample: SampleQuery) -> bool:
        return sample.removed_at is None and not self._labels.is_retired(sample.label_id)

    def by_id(self, ids: Iterable[int]) -> dict[int, SampleQuery]:
        return {x.id: x for x in self._samples(self._sql.among(f"{_SELECT} WHERE id", ids))}

    def by_digest(self, digests: Iterable[str]) -> list[SampleQuery]:
        return self._samples(self._sql.among(f"{_SELECT} WHERE digest", digests))

    def vectors(self, ids: Sequence[int]) -> np.ndarray:
        found = dict(self._sql.among("SELECT id, embedding FROM gallery_samples WHERE id", ids))
        return np.array([unpacked_vector(found[id]) for id in ids], np.float32)

    def put(self, samples: Sequence[SampleQuery]) -> None:
        """A new one also needs `set_vectors`, and its original."""
        stored = self.by_id(sample.id for sample in samples)
        samples = [replace(x, label_id=self._labels.resolved(x.label, x.label_id)) for x in samples]
        samples = [sample for sample in samples if sample != stored.get(sample.id)]
        for sample in samples:
            self._history.note(SAMPLE, sample.id, _facts(stored.get(sample.id)), _facts(sample))
        self.changed += len(samples)
        self._write(samples)

    def precede(self, id: int) -> None:
        """An image has come back, which the gallery may have lacked when they were said."""
        later = (sample for sample in self.listed(True) if sample.last_image >= id)
        self._write([replace(sample, last_image=id - 1) for sample in later])

    def _write(self, samples: Sequence[SampleQuery]) -> None:
        self._sql.run_each(
            "INSERT INTO gallery_samples VALUES ($1, $2, $3, $4, NULL)"
            " ON CONFLICT (id) DO UPDATE SET label = $3, record = $4",
            ((x.id, x.digest, x.label_id, packed(vars(x) | {"label": ""})) for x in samples),
        )

    def set_vectors(self, vectors: Mapping[int, np.ndarray]) -> None:
        rows = ((packed_vector(vector), id) for id, vector in vectors.items())
        self._sql.run_each("UPDATE gallery_samples SET embedding = $1 WHERE id = $2", rows)

    def erase(self, ids: Iterable[int]) -> None:
        self._sql.run_each("DELETE FROM gallery_samples WHERE id = $1", zip(ids))

    def _samples(self, found: Sequence[tuple]) -> list[SampleQuery]:
        self._labels.load(label for label, _ in found)
        return [SampleQuery(**unpacked(x) | {"label": self._labels.name(id)}) for id, x in found]


def _facts(sample: SampleQuery | None) -> dict | None:
    if sample is None:
        return None
    said = {"last_image": sample.last_image, "absent": sample.absent}
    return {"label": sample.label_id, "removed": sample.removed_at is not None, **said}
