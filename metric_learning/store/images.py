"""The images' rows and attributes, the trash, and what stays of erased files."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import xxhash

from metric_learning.store.disk import located
from metric_learning.store.filters import NO_FILTER, Filter, attribute_key
from metric_learning.store.labels import LabelTable
from metric_learning.store.records import (
    Damaged,
    Row,
    box_suffix,
    decoded,
    encoded,
    hashed,
    sealed,
    unsealed,
)
from metric_learning.store.schema import KEY_BYTES
from metric_learning.store.sql import Sql, marks

_SELECT = "SELECT * FROM gallery_images"
_KEYS = {name: f"substr({name}, 1, {KEY_BYTES})" for name in ("identity", "path")}
_IN_RECORD = (
    *("box", "attributes", "stamp", "source_label", "source_attributes", "corrected"),
    *("home", "mount", "name", "taken"),
)
"""The fields that no query asks about. They share one column, which leaves out the empty ones."""
_ALL = 2**62


class ImageTable:
    """`Tables.put` changes images, and keeps the other tables in step."""

    def __init__(self, sql: Sql, labels: LabelTable, home: str) -> None:
        self._sql, self._labels, self._home = sql, labels, home
        self.checksum_change = 0

    def by_id(self, ids: Iterable[int]) -> dict[int, Row]:
        """Removed ones too."""
        return {row.id: row for row in self._rows(self._sql.among(f"{_SELECT} WHERE id", ids))}

    def by_digest(self, digests: Iterable[str]) -> list[Row]:
        """Removed ones too."""
        return self._rows(self._sql.among(f"{_SELECT} WHERE digest", digests))

    def by(self, column: str, values: Iterable[str]) -> list[Row]:
        """By `identity` or `path`; removed ones too."""
        wanted = set(values)
        found = self._sql.among(f"{_SELECT} WHERE {_KEYS[column]}", map(_key, wanted))
        return [row for row in self._rows(found) if getattr(row, column) in wanted]

    def starting(self, column: str, start: str) -> list[Row]:
        """Those in the gallery whose `identity` or `path` starts so."""
        rows = self._rows(self._starting(column, start, _ALL))
        return [row for row in rows if not row.removed and getattr(row, column).startswith(start)]

    def came_along(self, folder: str) -> bool:
        """Whether most of a sample of the files under it have moved with the index."""
        found = self._starting("path", folder, 50) or self._starting("path", "", 50)
        rows = [row for row in self._as_stored(found) if row.has_file and row.home != self._home]
        return 2 * sum(located(row, self._home) is not row for row in rows) > len(rows)

    def listed(
        self,
        label: str | None = None,
        where: Filter | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Row]:
        """The gallery's images, by id."""
        condition, values = self._selection(label, where, 3)
        sql = f"{_SELECT} WHERE {condition} AND id > $1 ORDER BY id LIMIT $2"
        return self._rows(self._sql.query(sql, after, _ALL if limit is None else limit, *values))

    def newest_ids(self, label: str, where: Filter | None, limit: int) -> list[int]:
        condition, values = self._selection(label, where, 2)
        sql = f"SELECT id FROM gallery_images WHERE {condition} ORDER BY id DESC LIMIT $1"
        return [id for (id,) in self._sql.query(sql, limit, *values)]

    def all_ids(self) -> list[int]:
        """Removed ones too."""
        return [id for (id,) in self._sql.query("SELECT id FROM gallery_images ORDER BY id")]

    def labels_by_id(self, ids: Iterable[int] | None = None) -> dict[int, str]:
        """Of these gallery images, or of all. Several times quicker than whole rows."""
        sql = "SELECT id, label FROM gallery_images WHERE removed = ''"
        found = self._sql.query(sql) if ids is None else self._sql.among(f"{sql} AND id", ids)
        self._labels.load(labels := {label for _, label in found})
        names = {label: self._labels.name(label) for label in labels}
        return {id: names[label] for id, label in found}

    def sightings_by_id(self) -> dict[int, str]:
        """Empty for an image that an earlier release added."""
        found = self._sql.query("SELECT id, sighting FROM gallery_images WHERE removed = ''")
        return {id: decoded(sighting) for id, sighting in found}

    def flaws_by_id(self, ids: Iterable[int] | None = None) -> dict[int, str]:
        """Of the poor photos among these gallery images, or among all."""
        sql = "SELECT id, flaw FROM gallery_images WHERE removed = '' AND flaw <> ''"
        return dict(self._sql.query(sql) if ids is None else self._sql.among(f"{sql} AND id", ids))

    def paths_by_id(self) -> dict[int, str]:
        """Removed ones too."""
        found = self._sql.stream("SELECT id, path FROM gallery_images")
        return {id: decoded(path) for id, path in found}

    def in_use(self, column: str, ids: Iterable[int]) -> set[int]:
        """Those of these `label` or `source` ids that an image has, in the trash or not."""
        found = self._sql.among(f"SELECT DISTINCT {column} FROM gallery_images WHERE {column}", ids)
        return {id for (id,) in found}

    def checksum(self) -> int:
        total = 0
        for (checksum,) in self._sql.stream("SELECT checksum FROM gallery_images"):
            total ^= checksum
        return total

    def write(self, rows: Sequence[Row]) -> None:
        self.erase([row.id for row in rows])
        columns = [_columns(row) for row in rows]
        for each in columns:
            self.checksum_change ^= each[-1]
        self._sql.run_each(f"INSERT INTO gallery_images VALUES ({marks(12)})", columns)

    def erase(self, ids: Sequence[int]) -> None:
        found = self._sql.among("SELECT id, checksum FROM gallery_images WHERE id", ids)
        for _, checksum in found:
            self.checksum_change ^= checksum
        self._sql.run_each("DELETE FROM gallery_images WHERE id = $1", ((x,) for x, _ in found))

    def index_attributes(self, before: Iterable[Row], after: Iterable[Row]) -> None:
        old, new = _pairs(before), _pairs(after)
        self._sql.run_each("DELETE FROM gallery_attributes WHERE pair = $1 AND id = $2", old - new)
        self._sql.run_each("INSERT INTO gallery_attributes VALUES ($1, $2)", new - old)

    def _starting(self, column: str, start: str, limit: int) -> list[tuple]:
        sql = f"{_SELECT} WHERE {_KEYS[column]} >= $1 AND {_KEYS[column]} < $2 LIMIT $3"
        return self._sql.query(sql, _key(start), _key(start) + b"\xff", limit)

    def _selection(self, label: str | None, where: Filter | None, first: int) -> tuple[str, list]:
        condition, values = (where or NO_FILTER).sql(first, "gallery_images.id")
        if label is not None:
            id = self._labels.find(label)
            family = [] if id is None else self._labels.family([id])
            condition += f" AND label IN ({', '.join(str(x.id) for x in family) or 'NULL'})"
        return f"removed = '' AND {condition}", values

    def _rows(self, found: Sequence[tuple]) -> list[Row]:
        return [located(row, self._home) for row in self._as_stored(found)]

    def _as_stored(self, found: Sequence[tuple]) -> list[Row]:
        if any(_checksum(columns[:-1]) != columns[-1] for columns in found):
            raise Damaged("a checksum does not match")
        self._labels.load(columns[1] for columns in found)
        return [_row(columns, self._labels.name(columns[1])) for columns in found]


class TrashTable:
    """The removed images that can be brought back, each with its vector under each model."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def times(self, ids: Iterable[int] | None = None) -> dict[int, int]:
        """When these, or all, were removed."""
        sql = "SELECT id, removed_at FROM gallery_trash"
        return dict(
            self._sql.query(sql) if ids is None else self._sql.among(f"{sql} WHERE id", ids)
        )

    def newest(self, limit: int) -> dict[int, int]:
        sql = "SELECT DISTINCT id, removed_at FROM gallery_trash ORDER BY removed_at DESC, id DESC"
        return dict(self._sql.query(f"{sql} LIMIT $1", limit))

    def vectors(self, ids: Iterable[int], fingerprint: str) -> dict[int, np.ndarray]:
        sql = "SELECT id, embedding FROM gallery_trash WHERE fingerprint = $1 AND id"
        found = self._sql.among(sql, ids, fingerprint)
        return {id: unpacked_vector(vector) for id, vector in found}

    def keep(self, vectors: Mapping[int, np.ndarray], fingerprint: str, now: int) -> None:
        times = self.times(vectors)
        self._sql.run_each(
            "INSERT INTO gallery_trash VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            ((id, fingerprint, times.get(id, now), packed_vector(x)) for id, x in vectors.items()),
        )

    def drop(self, ids: Iterable[int]) -> None:
        self._sql.run_each("DELETE FROM gallery_trash WHERE id = $1", ((id,) for id in ids))


class TombstoneTable:
    """Hashes of the place and the content of erased files, so that `sync` leaves them out."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def add(self, rows: Iterable[Row]) -> None:
        sql = "INSERT INTO gallery_tombstones VALUES ($1, $2)"
        sql += " ON CONFLICT (place) DO UPDATE SET content = $2"
        self._sql.run_each(sql, map(_tombstone, rows))

    def among(self, rows: Collection[Row]) -> list[Row]:
        """Those with an erased file's content, or at its place unless it has moved elsewhere."""
        sql = "SELECT place, content FROM gallery_tombstones"
        if not (rows and (stones := dict(self._sql.query(sql)))):
            return []
        own = [(row, *_tombstone(row)) for row in rows]
        found = set(stones.values()).intersection(content for _, _, content in own)
        places = {place for place, content in stones.items() if content not in found}
        return [row for row, place, content in own if content in found or place in places]

    def drop(self, rows: Iterable[Row]) -> None:
        sql = "DELETE FROM gallery_tombstones WHERE place = $1 OR content = $2"
        self._sql.run_each(sql, map(_tombstone, rows))


def packed_vector(vector: np.ndarray) -> bytes:
    return sealed(vector.astype("<f4").tobytes())


def unpacked_vector(stored: bytes) -> np.ndarray:
    return np.frombuffer(unsealed(stored), "<f4")


def _tombstone(row: Row) -> tuple[bytes, bytes]:
    return hashed(row.identity), hashed(row.digest, box_suffix(row.box))


def _key(text: str) -> bytes:
    return encoded(text)[:KEY_BYTES]


def _pairs(rows: Iterable[Row]) -> set[tuple[bytes, int]]:
    return {(attribute_key(*pair), row.id) for row in rows for pair in row.attributes.items()}


def _checksum(columns: tuple) -> int:
    return xxhash.xxh3_64_intdigest(repr(columns).encode()) >> 1


def _columns(row: Row) -> tuple:
    record = {name: value for name in _IN_RECORD if (value := getattr(row, name))}
    columns = (
        *(int(row.id), row.label_id, row.removed, encoded(row.identity), encoded(row.path)),
        *(row.digest, int(row.kept), row.source, encoded(row.sighting), row.flaw),
        json.dumps(record, default=int),
    )
    return (*columns, _checksum(columns))


def _row(columns: tuple, label: str) -> Row:
    id, label_id, removed, identity, path, digest, kept, source, sighting, flaw = columns[:-2]
    return Row(
        *(id, decoded(identity), decoded(path), label),
        label_id=label_id,
        removed=removed,
        digest=digest,
        kept=bool(kept),
        source=source,
        flaw=flaw,
        sighting=decoded(sighting),
        **json.loads(columns[-2]),
    )
