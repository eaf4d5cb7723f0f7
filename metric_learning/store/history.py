"""The history: an entry for each change, with the values before and after."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from metric_learning.store.records import decoded, encoded, hashed, packed, unpacked
from metric_learning.store.sql import Sql, marks

IMAGE, SAMPLE, FORMER_LABEL, SOURCE = "image", "sample", "former label", "source"
REVIEW, SETTING, MODEL, SEARCH = "review", "setting", "model", "search"
_COLUMNS = "id, made_at, action, summary, images, undoes, undone_by"


@dataclass(frozen=True)
class HistoryEntry:
    id: int
    made_at: int
    """In seconds since 1970."""
    action: str
    summary: str
    images: int
    undoes: int | None
    undone_by: int | None


class EditedValue(NamedTuple):
    """One thing that a change touched. None stands for its absence."""

    kind: str
    subject: str
    before: Any
    after: Any


class HistoryTable:
    """The other tables note here what they change. `record` makes one entry of those notes."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._noted: dict[tuple[str, str], tuple[Any, Any]] = {}

    def note(self, kind: str, subject: object, before: Any, after: Any) -> None:
        key = kind, str(subject)
        self._noted[key] = self._noted.get(key, (before,))[0], after

    def noted(self) -> list[EditedValue]:
        return [EditedValue(*key, *pair) for key, pair in self._noted.items() if pair[0] != pair[1]]

    def record(self, id: int, action: str, summary: str, undoes: int | None = None) -> None:
        edits, self._noted = self.noted(), {}
        images = sum(x.kind == IMAGE and not _stays_in_trash(x) for x in edits)
        self._sql.run(
            f"INSERT INTO gallery_changes ({_COLUMNS}) VALUES ({marks(7)})",
            *(id, int(time.time()), action, encoded(summary), images, undoes, None),
        )
        self._sql.run_each(
            "INSERT INTO gallery_edits VALUES ($1, $2, $3, $4)",
            ((id, x.kind, encoded(x.subject), packed(_briefly(x))) for x in edits),
        )
        # To undo an undo puts the first change in force again, and so on down the chain.
        undoer, is_undone = id, True
        while undoes is not None and (entry := self.entry(undoes)):
            sql = "UPDATE gallery_changes SET undone_by = $1 WHERE id = $2"
            self._sql.run(sql, undoer if is_undone else None, entry.id)
            undoer, undoes, is_undone = entry.id, entry.undoes, not is_undone

    def entry(self, id: int) -> HistoryEntry | None:
        found = self._entries("WHERE id = $1", id)
        return found[0] if found else None

    def newest(self, before: int, limit: int) -> list[HistoryEntry]:
        return self._entries("WHERE id < $1 ORDER BY id DESC LIMIT $2", before, limit)

    def after(self, id: int) -> list[HistoryEntry]:
        return self._entries("WHERE id > $1 ORDER BY id", id)

    def edits(self, id: int, limit: int = 2**62) -> list[EditedValue]:
        sql = "SELECT kind, subject, content FROM gallery_edits WHERE change = $1"
        found = self._sql.query(f"{sql} ORDER BY kind, subject LIMIT $2", id, limit)
        return [EditedValue(kind, decoded(x), *unpacked(content)) for kind, x, content in found]

    def keep_reply(self, id: int, key: str, reply: Any) -> None:
        sql = "UPDATE gallery_changes SET request_key = $1, reply = $2 WHERE id = $3"
        self._sql.run(sql, hashed(key), packed(reply), id)

    def reply(self, key: str) -> Any:
        """What was kept for the request with this key, or None."""
        sql = "SELECT reply FROM gallery_changes WHERE request_key = $1"
        stored = self._sql.value(sql, hashed(key))
        return stored and unpacked(stored)

    def forget(self, kind: str, subjects: Iterable[object]) -> None:
        """All that the history knows of these."""
        sql = "DELETE FROM gallery_edits WHERE subject = $1 AND kind = $2"
        self._sql.run_each(sql, ((encoded(str(subject)), kind) for subject in subjects))

    def expire(self, until: int) -> bool:
        last = self._sql.value("SELECT max(id) FROM gallery_changes WHERE made_at <= $1", until)
        if last is not None:
            self._sql.run("DELETE FROM gallery_edits WHERE change <= $1", last)
            self._sql.run("DELETE FROM gallery_changes WHERE id <= $1", last)
        return last is not None

    def _entries(self, condition: str, *parameters: int) -> list[HistoryEntry]:
        found = self._sql.query(f"SELECT {_COLUMNS} FROM gallery_changes {condition}", *parameters)
        return [HistoryEntry(x[0], x[1], x[2], decoded(x[3]), *x[4:]) for x in found]


def _stays_in_trash(edit: EditedValue) -> bool:
    return bool(edit.before and edit.before["removed"] and edit.after["removed"])


def _briefly(edit: EditedValue) -> tuple[Any, Any]:
    """Of an image that stays or leaves, only what differs, with its label and its presence."""
    before, after = edit.before, edit.after
    if edit.kind != IMAGE or before is None or (before["removed"] and not after["removed"]):
        return before, after
    names = [x for x in after if before[x] != after[x] or x in ("label", "removed")]
    return {x: before[x] for x in names}, {x: after[x] for x in names}
