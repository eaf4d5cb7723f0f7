"""The history: an entry for each change, with the values before and after."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from metric_learning.messages import quoted
from metric_learning.store.records import decoded, encoded, hashed, packed, unpacked
from metric_learning.store.sql import Sql, marks

IMAGE, SAMPLE, LABEL, SOURCE = "image", "sample", "label", "source"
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
    undoes: int | None = None
    undone_by: int | None = None


class EditedValue(NamedTuple):
    """One thing that a change touched. None stands for its absence, and a label is its id."""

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

    def with_earlier(self, id: int) -> list[EditedValue]:
        """The edits of an entry, as they are once the notes have joined it."""
        edits = {edit[:2]: edit for edit in self.edits(id)}
        for edit in self.noted():
            if (old := edits.get(edit[:2])) and edit.kind == IMAGE and old.before:
                edit = edit._replace(before=edit.before | old.before)
            elif old:
                edit = edit._replace(before=old.before)
            edits[edit[:2]] = edit
        return list(edits.values())

    def record(
        self, entry: HistoryEntry, edits: Iterable[EditedValue], batch: str | None = None
    ) -> None:
        """Writes a new entry, or a batch's again. Only the edits that were noted need writing."""
        noted, self._noted = self._noted, {}
        self._sql.run(
            f"INSERT INTO gallery_changes VALUES ({marks(8)})"
            " ON CONFLICT (id) DO UPDATE SET summary = $4, images = $5",
            *(entry.id, entry.made_at, entry.action, encoded(entry.summary), entry.images),
            *(entry.undoes, None, hashed(batch) if batch else None),
        )
        self.write_edits(entry.id, (edit for edit in edits if edit[:2] in noted))
        # To undo an undo puts the first change in force again, and so on down the chain.
        undoer, undoes, is_undone = entry.id, entry.undoes, True
        while undoes is not None and (earlier := self.entry(undoes)):
            sql = "UPDATE gallery_changes SET undone_by = $1 WHERE id = $2"
            self._sql.run(sql, undoer if is_undone else None, earlier.id)
            undoer, undoes, is_undone = earlier.id, earlier.undoes, not is_undone

    def write_edits(self, id: int, edits: Iterable[EditedValue]) -> None:
        self._sql.run_each(
            "INSERT INTO gallery_edits VALUES ($1, $2, $3, $4)"
            " ON CONFLICT (change, kind, subject) DO UPDATE SET content = $4",
            ((id, x.kind, encoded(x.subject), packed(_briefly(x))) for x in edits),
        )

    def entry(self, id: int) -> HistoryEntry | None:
        return next(iter(self._entries("WHERE id = $1", id)), None)

    def of_batch(self, batch: str) -> HistoryEntry | None:
        """The entry that further parts of this batch join."""
        condition = "WHERE batch = $1 AND undone_by IS NULL ORDER BY id DESC"
        return next(iter(self._entries(condition, hashed(batch))), None)

    def newest(self, before: int, limit: int) -> list[HistoryEntry]:
        return self._entries("WHERE id < $1 ORDER BY id DESC LIMIT $2", before, limit)

    def after(self, id: int) -> list[HistoryEntry]:
        return self._entries("WHERE id > $1 ORDER BY id", id)

    def edits(self, id: int, limit: int = 2**62) -> list[EditedValue]:
        sql = "SELECT kind, subject, content FROM gallery_edits WHERE change = $1"
        return _edits(self._sql.query(f"{sql} ORDER BY kind, subject LIMIT $2", id, limit))

    def edits_of(self, kind: str, subjects: Iterable[object]) -> dict[int, list[EditedValue]]:
        """All that touched these things, by their entries."""
        sql = "SELECT change, kind, subject, content FROM gallery_edits WHERE kind = $1 AND subject"
        found: dict[int, list[EditedValue]] = {}
        for id, *edit in self._sql.among(sql, (encoded(str(x)) for x in subjects), kind):
            found.setdefault(id, []).extend(_edits([edit]))
        return found

    # Repeated requests

    def keep_reply(self, id: int, key: str, reply: Any) -> None:
        sql = "INSERT INTO gallery_requests VALUES ($1, $2, $3)"
        self._sql.run(sql, hashed(key), id, packed(reply))

    def reply(self, key: str) -> tuple[int, Any] | None:
        """The entry that the request with this key made, and its reply unless a purge took that."""
        sql = "SELECT change, reply FROM gallery_requests WHERE request_key = $1"
        found = self._sql.query(sql, hashed(key))
        return next(((id, reply and unpacked(reply)) for id, reply in found), None)

    # Forgetting

    def forget(self, kind: str, subjects: Iterable[object]) -> None:
        """All that the edits know of these."""
        sql = "DELETE FROM gallery_edits WHERE subject = $1 AND kind = $2"
        self._sql.run_each(sql, ((encoded(str(subject)), kind) for subject in subjects))

    def scrub(self, everywhere: Collection[str], by_entry: dict[int, set[str]]) -> None:
        """Takes these names out of the summaries. A reply may quote anything, so all of them go."""
        for entry in self.after(0):
            names = (quoted(name) for name in (*everywhere, *by_entry.get(entry.id, ())))
            if held := sorted((x for x in names if x in entry.summary), key=len, reverse=True):
                summary = re.sub("|".join(map(re.escape, held)), "[erased]", entry.summary)
                sql = "UPDATE gallery_changes SET summary = $1 WHERE id = $2"
                self._sql.run(sql, encoded(summary), entry.id)
        self._sql.run("UPDATE gallery_requests SET reply = NULL WHERE reply IS NOT NULL")

    def expire(self, until: int) -> bool:
        """An entry is as new as the one before it, if that is newer: its clock was behind."""
        last, previous = 0, 0
        for id, made_at in self._sql.query("SELECT id, made_at FROM gallery_changes ORDER BY id"):
            last, previous = id if max(made_at, previous) <= until else last, made_at
        for table in ("edits WHERE change", "requests WHERE change", "changes WHERE id"):
            self._sql.run(f"DELETE FROM gallery_{table} <= $1", last)
        return last > 0

    def _entries(self, condition: str, *parameters: Any) -> list[HistoryEntry]:
        found = self._sql.query(f"SELECT {_COLUMNS} FROM gallery_changes {condition}", *parameters)
        return [HistoryEntry(x[0], x[1], x[2], decoded(x[3]), *x[4:]) for x in found]


def now() -> int:
    return int(time.time())


def _edits(found: Iterable) -> list[EditedValue]:
    return [EditedValue(kind, decoded(x), *unpacked(content)) for kind, x, content in found]


def _briefly(edit: EditedValue) -> tuple[Any, Any]:
    """Of an image that stays or leaves, only what differs, with its label and its presence."""
    before, after = edit.before, edit.after
    if edit.kind != IMAGE or before is None or (before["removed"] and not after["removed"]):
        return before, after
    names = [x for x in after if before[x] != after[x] or x in ("label", "removed")]
    return {x: before[x] for x in names}, {x: after[x] for x in names}
