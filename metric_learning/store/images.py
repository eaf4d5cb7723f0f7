"""The images' rows and attributes, and the vectors of those in the trash."""

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xxhash

from metric_learning.store.disk import located
from metric_learning.store.records import (
    Damaged,
    Row,
    Where,
    box_columns,
    box_of,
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
_ALL = 2**62


class ImageTable:
    """`Tables.put` changes images, and keeps the other tables in step."""

    def __init__(self, sql: Sql, home: str) -> None:
        self._sql, self._home = sql, home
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
        rows = [row for row in map(_row, found) if row.has_file and row.home != self._home]
        return 2 * sum(located(row, self._home) is not row for row in rows) > len(rows)

    def listed(
        self,
        label: str | None = None,
        where: Where | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Row]:
        """The gallery's images, by id."""
        condition, values = _selection(label, where, 3)
        sql = f"{_SELECT} WHERE {condition} AND id > $1 ORDER BY id LIMIT $2"
        return self._rows(self._sql.query(sql, after, _ALL if limit is None else limit, *values))

    def labelled(self, label: str) -> list[Row]:
        """Removed ones too."""
        return self._rows(
            self._sql.query(f"{_SELECT} WHERE label = $1 ORDER BY id", encoded(label))
        )

    def newest_ids(self, label: str, where: Where | None, limit: int) -> list[int]:
        condition, values = _selection(label, where, 2)
        sql = f"SELECT id FROM gallery_images WHERE {condition} ORDER BY id DESC LIMIT $1"
        return [id for (id,) in self._sql.query(sql, limit, *values)]

    def ids_with(self, where: Where) -> np.ndarray:
        sql, pairs = having(where, 1)
        return np.fromiter((id for (id,) in self._sql.query(sql, *pairs)), np.int64)

    def all_ids(self) -> list[int]:
        """Removed ones too."""
        return [id for (id,) in self._sql.query("SELECT id FROM gallery_images ORDER BY id")]

    def labels_by_id(self, ids: Iterable[int] | None = None) -> dict[int, str]:
        """Of these gallery images, or of all. Several times quicker than whole rows."""
        sql = "SELECT id, label FROM gallery_images WHERE removed = ''"
        found = self._sql.query(sql) if ids is None else self._sql.among(f"{sql} AND id", ids)
        return {id: decoded(label) for id, label in found}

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
        self._sql.run_each(f"INSERT INTO gallery_images VALUES ({marks(19)})", columns)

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

    def _rows(self, found: Iterable[tuple]) -> list[Row]:
        return [located(_row(columns), self._home) for columns in found]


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

    def newest(self, offset: int, limit: int) -> dict[int, int]:
        sql = "SELECT DISTINCT id, removed_at FROM gallery_trash ORDER BY removed_at DESC, id DESC"
        return dict(self._sql.query(f"{sql} LIMIT $1 OFFSET $2", limit, offset))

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


def packed_vector(vector: np.ndarray) -> bytes:
    return sealed(vector.astype("<f4").tobytes())


def unpacked_vector(stored: bytes) -> np.ndarray:
    return np.frombuffer(unsealed(stored), "<f4")


def having(where: Where, first: int) -> tuple[str, list[bytes]]:
    """A query for the ids of the images with all these attributes, and its parameters."""
    numbers = range(first, first + len(where))
    sql = " INTERSECT ".join(
        f"SELECT id FROM gallery_attributes WHERE pair = ${n}" for n in numbers
    )
    return sql, [hashed(*pair) for pair in where.items()]


def _selection(label: str | None, where: Where | None, first: int) -> tuple[str, list[bytes]]:
    conditions, values = ["removed = ''"], []
    if label is not None:
        conditions.append(f"label = ${first}")
        values.append(encoded(label))
    for pair in (where or {}).items():
        conditions.append(
            "EXISTS (SELECT 1 FROM gallery_attributes"
            f" WHERE pair = ${first + len(values)} AND id = gallery_images.id)"
        )
        values.append(hashed(*pair))
    return " AND ".join(conditions), values


def _key(text: str) -> bytes:
    return encoded(text)[:KEY_BYTES]


def _pairs(rows: Iterable[Row]) -> set[tuple[bytes, int]]:
    return {(hashed(*pair), row.id) for row in rows for pair in row.attributes.items()}


def _checksum(columns: tuple) -> int:
    return xxhash.xxh3_64_intdigest(repr(columns).encode()) >> 1


def _columns(row: Row) -> tuple:
    columns = (
        *(int(row.id), encoded(row.label), row.removed, encoded(row.identity), encoded(row.path)),
        *box_columns(row.box),
        *(row.digest, row.stamp, int(row.kept), encoded(row.source_label), int(row.corrected)),
        *(encoded(row.home), encoded(row.mount), json.dumps(row.attributes)),
    )
    return (*columns, _checksum(columns))


def _row(columns: tuple) -> Row:
    if _checksum(columns[:-1]) != columns[-1]:
        raise Damaged("a checksum does not match")
    id, label, removed, identity, path, *box, digest, stamp = columns[:12]
    kept, source_label, corrected, home, mount, attributes = columns[12:-1]
    return Row(
        id=id,
        identity=decoded(identity),
        path=decoded(path),
        label=decoded(label),
        box=box_of(box),
        attributes=json.loads(attributes),
        stamp=stamp,
        digest=digest,
        kept=bool(kept),
        source_label=decoded(source_label),
        corrected=bool(corrected),
        home=decoded(home),
        mount=decoded(mount),
        removed=removed,
    )
