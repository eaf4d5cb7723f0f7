"""Which of the index's rows each image to add is. The picture counts first, and then the path."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache

import numpy as np

from metric_learning.store.disk import is_gone, is_replaced
from metric_learning.store.records import BY_USER, Row
from metric_learning.store.tables import Tables
from metric_learning.store.vector_search import exact_search

_SAME_PIXELS = 0.9999
"""The cosine of a photo and itself with other metadata."""
_RETOUCHED = 0.95
"""Below this cosine, a file's new content is taken to be another photo."""


class Recognition:
    def __init__(self, tables: Tables, incoming: Iterable[Row]) -> None:
        self._tables, self._incoming = tables, {row.identity: row for row in incoming}
        images = tables.images
        found = images.by("identity", self._incoming)
        found += images.by_digest(row.digest for row in self._incoming.values() if row.digest)
        self._free = {x.id: x for x in sorted(found, key=lambda x: (bool(x.removed), x.id))}
        self._has_left = cache(self._left_its_path)
        self._all = dict(self._free)
        self.rows: dict[str, Row] = {}
        """By the identity of the image to add."""
        self.at_path = {x.identity: x for x in self._free.values() if not x.removed}
        """The gallery's image that had each identity until now."""

    def by_bytes(self) -> None:
        for removed in (False, True):
            rows = [row for row in self._free.values() if bool(row.removed) == removed]
            for row in rows:
                given = self._incoming.get(row.identity)
                if given and given.digest == row.digest and row.identity not in self.rows:
                    self._take(row.identity, row)
            twins = _by_content(row for row in rows if row.id in self._free and row.has_file)
            for given in self._unknown():
                alike = twins[given.digest, str(given.box)] if given.has_file else []
                if twin := next((x for x in alike if self._has_left(x.id)), None):
                    alike.remove(twin)
                    self._take(given.identity, twin)

    def uploads_of_files(self) -> None:
        """Bytes that the gallery holds as a file are that image."""
        twins = _by_content(row for row in self._free.values() if not row.removed)
        for given in self._incoming.values():
            known, alike = self.rows.get(given.identity), twins[given.digest, str(given.box)]
            if given.kept and alike and (known is None or known.removed):
                self._take(given.identity, alike.pop(0))

    def by_vector(self, vectors: Mapping[str, np.ndarray], missing: Collection[int]) -> None:
        """Files that were both renamed and saved anew. `missing` are ids whose files are gone."""
        taken = {row.id for row in self.rows.values()}
        rows = self._tables.images.by_id(missing) | {x.id: x for x in self.displaced()}
        lost = [row for row in rows.values() if row.id not in taken and not row.removed]
        arrivals = [x for x in self._unknown() if x.has_file and x.identity in vectors]
        if not (lost and arrivals):
            return
        new = np.stack([vectors[row.identity] for row in arrivals])
        found = exact_search(new, self._tables.vectors([row.id for row in lost]), 2)
        for given, places, scores in zip(arrivals, *found, strict=True):
            row, is_clear = lost[places[0]], (scores >= _SAME_PIXELS).sum() == 1
            if is_clear and row.box == given.box and row.id not in taken:
                taken.add(row.id)
                self._take(given.identity, row)

    def by_path(self, vectors: Mapping[str, np.ndarray], syncing: bool) -> None:
        """A changed file stays its image, unless that would hand one photo's label to another."""
        for row in list(self._free.values()):
            if row.identity not in self._incoming or row.identity in self.rows:
                continue
            vector = vectors.get(row.identity)
            stays_out = syncing and row.removed == BY_USER and row.identity not in self.at_path
            if stays_out or vector is None or self._may_become(row, vector):
                self._take(row.identity, row)

    def displaced(self) -> list[Row]:
        """The gallery's images at whose paths other pictures now lie."""
        return [x for x in self._free.values() if not x.removed and x.identity in self._incoming]

    def _may_become(self, row: Row, vector: np.ndarray) -> bool:
        tables = self._tables
        if row.removed:
            old = tables.trash.vectors([row.id], tables.state.fingerprint).get(row.id)
            return old is not None and old @ vector >= _RETOUCHED
        by_source = tables.labels.successors([row.source_label]).get(row.source_label)
        is_by_hand = row.corrected and row.label not in (row.source_label, by_source)
        return not is_by_hand or tables.vectors([row.id])[0] @ vector >= _RETOUCHED

    def _unknown(self) -> list[Row]:
        return [row for identity, row in self._incoming.items() if identity not in self.rows]

    def _take(self, identity: str, row: Row) -> None:
        self.rows[identity] = row
        self._free.pop(row.id, None)

    def _left_its_path(self, id: int) -> bool:
        row = self._all[id]
        if given := self._incoming.get(row.identity):
            return given.digest != row.digest
        return is_gone(row.path) or is_replaced(row)


def _by_content(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row.digest, str(row.box)].append(row)
    return found
