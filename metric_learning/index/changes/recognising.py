"""Which of the index's rows each image to add is. The picture counts first, and then the path."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache

import numpy as np

from metric_learning.metrics.boxes import overlaps
from metric_learning.store.disk import is_gone, is_replaced
from metric_learning.store.records import LEFT_OUT, Row
from metric_learning.store.tables import Tables

_RETOUCHED = 0.95  # the least cosine of a photo and its retouched self
_RETOUCHED_AND_CLEAR = 0.9  # the same, where it has a clear lead
_CLEAR_LEAD = 2  # times farther, in cosine distance, that every other image lies
_LEAST_OVERLAP = 0.3  # intersection over union, of a box and its correction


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
            for given in self.unknown():
                alike = twins[given.digest, str(given.box)] if given.has_file else []
                if twin := next((x for x in alike if self._has_left(x.id)), None):
                    alike.remove(twin)
                    self._take(given.identity, twin)

    def uploads_of_files(self) -> None:
        """Bytes that the gallery or its trash holds as a file are that image."""
        twins = _by_content(self._free.values())
        for given in self._incoming.values():
            known, alike = self.rows.get(given.identity), twins[given.digest, str(given.box)]
            if given.kept and alike and (known is None or (known.removed and not alike[0].removed)):
                self._take(given.identity, alike.pop(0))

    def by_box(self, unlisted: Collection[int]) -> None:
        """A box that a table has dropped, and the one that it now gives in its place."""
        dropped = defaultdict(list)
        for row in self._free.values():
            if row.id in unlisted and row.box:
                dropped[row.path].append(row)
        pairs = [
            (overlaps(row.box[:4], given.box[:4]).item(), row.id, given.identity)
            for given in self.unknown()
            for row in dropped[given.path]
            if row.box and given.box
        ]
        for overlap, id, identity in sorted(pairs, reverse=True):
            if overlap >= _LEAST_OVERLAP and id in self._free and identity not in self.rows:
                self._take(identity, self._free[id])

    def by_vector(self, vectors: Mapping[str, np.ndarray], missing: Collection[int]) -> None:
        """A near-duplicate of a vanished file is that photo, renamed and retouched."""
        lost = {*missing, *(row.id for row in self.displaced())}
        lost -= {row.id for row in self.rows.values()}
        arrivals = [x for x in self.unknown() if x.has_file and x.identity in vectors]
        if not (lost and arrivals):
            return
        found = self._tables.nearest(np.stack([vectors[row.identity] for row in arrivals]), 2)
        for given, ids, scores in sorted(
            zip(arrivals, *found, strict=True), key=lambda x: -x[2][0]
        ):
            is_clear = len(ids) < 2 or 1 - scores[1] > _CLEAR_LEAD * abs(1 - scores[0])
            if not ((id := int(ids[0])) in lost and scores[0] >= _RETOUCHED_AND_CLEAR and is_clear):
                continue
            if (row := self._tables.images.by_id([id])[id]).box == given.box:
                lost.remove(id)
                self._take(given.identity, row)

    def by_path(self, vectors: Mapping[str, np.ndarray], syncing: bool) -> None:
        """A changed file stays its image, unless that would hand one photo's label to another."""
        for row in list(self._free.values()):
            if row.identity not in self._incoming or row.identity in self.rows:
                continue
            vector = vectors.get(row.identity)
            stays_out = syncing and row.removed in LEFT_OUT and row.identity not in self.at_path
            if stays_out or vector is None or self._may_become(row, vector):
                self._take(row.identity, row)

    def displaced(self) -> list[Row]:
        """The gallery's images at whose paths other pictures now lie."""
        return [x for x in self._free.values() if not x.removed and x.identity in self._incoming]

    def unknown(self) -> list[Row]:
        return [row for identity, row in self._incoming.items() if identity not in self.rows]

    def _may_become(self, row: Row, vector: np.ndarray) -> bool:
        tables = self._tables
        if row.removed:
            old = tables.trash.vectors([row.id], tables.state.fingerprint).get(row.id)
            return old is not None and old @ vector >= _RETOUCHED
        return not row.corrected or tables.vectors([row.id])[0] @ vector >= _RETOUCHED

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
