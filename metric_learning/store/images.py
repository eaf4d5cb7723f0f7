"""The images' rows, their attributes, their kept pictures and the trash."""

import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from metric_learning.store.labels import LabelTable
from metric_learning.store.records import (
    Row,
    decoded,
    encoded,
    hashed,
    located,
    packed,
    sealed,
    unpacked,
    unsealed,
)
from metric_learning.store.transaction import Transaction

RESTORABLE_SECONDS = 24 * 3600
_KEY_BYTES = 2000  # PostgreSQL indexes no more than about 2,700

Where = Mapping[str, str]


class ImageTable:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def by_id(self, ids: Iterable[int]) -> dict[int, Row]:
        """Removed ones too."""
        found = self._transaction.among("SELECT record FROM gallery_images WHERE id IN", ids)
        return {row.id: row for row in self._rows(found)}

    def by(self, column: str, values: Iterable[str]) -> list[Row]:
        """By `identity`, `path` or `digest`; removed ones too."""
        sql = f"SELECT record FROM gallery_images WHERE {column} IN"
        return self._rows(self._transaction.among(sql, map(_key, values)))

    def starting(self, column: str, start: str) -> list[Row]:
        """Those in the gallery whose `identity` or `path` starts so."""
        sql = f"SELECT record FROM gallery_images WHERE {column} >= ? AND {column} < ?"
        rows = self._rows(self._transaction.query(sql, [_key(start), _key(start) + b"\xff"]))
        return [row for row in rows if not row.removed and getattr(row, column).startswith(start)]

    def listed(
        self,
        label: str | None = None,
        where: Where | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Row]:
        """The gallery's images, by id."""
        condition, values = _selection(label, where)
        sql = f"SELECT record FROM gallery_images WHERE {condition} AND id > ? ORDER BY id LIMIT ?"
        return self._rows(
            self._transaction.query(sql, [*values, after, 2**62 if limit is None else limit])
        )

    def newest_ids(self, label: str, where: Where | None, limit: int) -> list[int]:
        condition, values = _selection(label, where)
        sql = f"SELECT id FROM gallery_images WHERE {condition} ORDER BY id DESC LIMIT ?"
        return [id for (id,) in self._transaction.query(sql, [*values, limit])]

    def ids_with(self, where: Where) -> np.ndarray:
        sql, pairs = having(where)
        return np.fromiter((id for (id,) in self._transaction.query(sql, pairs)), np.int64)

    def all_ids(self) -> list[int]:
        """Removed ones too."""
        return [
            id for (id,) in self._transaction.query("SELECT id FROM gallery_images ORDER BY id")
        ]

    def labels_by_id(self, ids: Iterable[int] | None = None) -> dict[int, str]:
        sql = "SELECT id, label FROM gallery_images WHERE label IS NOT NULL"
        found = (
            self._transaction.query(sql)
            if ids is None
            else self._transaction.among(f"{sql} AND id IN", ids)
        )
        return {id: decoded(label) for id, label in found}

    def _rows(self, found: Iterable[tuple]) -> list[Row]:
        return [located(Row(**unpacked(record)), self._transaction.home) for (record,) in found]

    def put(self, rows: Sequence[Row], vectors: Mapping[int, np.ndarray] | None = None) -> None:
        """Adds, changes, removes and restores. A restored image's vector may be in the trash."""
        vectors, stored = dict(vectors or {}), self.by_id(row.id for row in rows)
        before = {id: row for id, row in stored.items() if not row.removed}
        after = {row.id: row for row in rows if not row.removed}
        self._transaction.change(
            "INSERT INTO gallery_images VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " identity = excluded.identity, path = excluded.path, digest = excluded.digest,"
            " label = excluded.label, record = excluded.record",
            map(_columns, rows),
        )
        old, new = _pairs(before.values()), _pairs(after.values())
        self._transaction.change(
            "DELETE FROM gallery_attributes WHERE pair = ? AND id = ?", old - new
        )
        self._transaction.change("INSERT INTO gallery_attributes VALUES (?, ?)", new - old)
        LabelTable(self._transaction).count(before.values(), after.values())

        leaving = sorted(before.keys() - after.keys())
        expires = int(time.time()) + RESTORABLE_SECONDS
        self.keep_in_trash(zip(leaving, self._transaction.vectors(leaving), strict=True), expires)
        returning = (after.keys() & stored.keys()) - before.keys()
        vectors = self.trash(returning) | vectors
        self._transaction.change(
            "DELETE FROM gallery_trash WHERE id = ?", ((id,) for id in returning)
        )
        self._transaction.write_vectors(vectors, leaving)
        relabelled = {id for id in before.keys() & after if before[id].label != after[id].label}
        self._transaction.set_state(
            images=self._transaction.state.images + len(after) - len(before),
            last_id=max([self._transaction.state.last_id, *(row.id for row in rows)]),
            changes=self._transaction.state.changes
            + len(relabelled | vectors.keys())
            + len(leaving),
        )

    def trash(self, ids: Iterable[int]) -> dict[int, np.ndarray]:
        """The vectors of those removed images that can still be restored."""
        found = self._transaction.among("SELECT id, embedding FROM gallery_trash WHERE id IN", ids)
        return {id: np.frombuffer(unsealed(vector), "<f4") for id, vector in found}

    def keep_in_trash(self, vectors: Iterable[tuple[int, np.ndarray]], expires: int) -> None:
        rows = ((id, expires, sealed(vector.astype("<f4").tobytes())) for id, vector in vectors)
        self._transaction.change("INSERT INTO gallery_trash VALUES (?, ?, ?)", rows)

    def empty_trash(self, condition: str = "", values: Sequence = ()) -> None:
        """The row of a file stays, so that `sync` does not bring it back."""
        ids = list(self._transaction.query(f"SELECT id FROM gallery_trash {condition}", values))
        fileless = [
            (id,) for id, row in self.by_id(id for (id,) in ids).items() if not row.has_file
        ]
        self._transaction.change("DELETE FROM gallery_trash WHERE id = ?", ids)
        self._transaction.change("DELETE FROM gallery_pictures WHERE id = ?", fileless)
        self._transaction.change("DELETE FROM gallery_images WHERE id = ?", fileless)

    def picture(self, id: int) -> bytes | None:
        found = list(
            self._transaction.query("SELECT content FROM gallery_pictures WHERE id = ?", [id])
        )
        return bytes(unsealed(found[0][0])) if found else None

    def keep_picture(self, id: int, content: bytes) -> None:
        sql = "INSERT INTO gallery_pictures VALUES (?, ?) ON CONFLICT (id) DO NOTHING"
        self._transaction.change(sql, [(id, sealed(content))])


def having(where: Where) -> tuple[str, list[bytes]]:
    """A query for the ids of the images that have all these attributes."""
    sql = " INTERSECT ".join(["SELECT id FROM gallery_attributes WHERE pair = ?"] * len(where))
    return sql, [hashed(*pair) for pair in where.items()]


def _selection(label: str | None, where: Where | None) -> tuple[str, list[bytes]]:
    conditions = ["label IS NOT NULL" if label is None else "label = ?"]
    values = [] if label is None else [encoded(label)]
    for pair in (where or {}).items():
        conditions.append(
            "EXISTS (SELECT 1 FROM gallery_attributes WHERE pair = ? AND id = gallery_images.id)"
        )
        values.append(hashed(*pair))
    return " AND ".join(conditions), values


def _key(text: str) -> bytes:
    return encoded(text)[:_KEY_BYTES]


def _pairs(rows: Iterable[Row]) -> set[tuple[bytes, int]]:
    return {(hashed(*pair), row.id) for row in rows for pair in row.attributes.items()}


def _columns(row: Row) -> tuple:
    label = None if row.removed else encoded(row.label)
    return row.id, _key(row.identity), _key(row.path), _key(row.digest), label, packed(row)
