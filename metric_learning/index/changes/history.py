"""Every change is made by `apply`, which writes its entry in the history and says what it did."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, ClassVar, NamedTuple

from metric_learning.errors import Conflict, NotFound, RunError
from metric_learning.index.changes import wording
from metric_learning.index.model import IndexModel
from metric_learning.messages import counted
from metric_learning.store.base import Store
from metric_learning.store.erasing import expire
from metric_learning.store.history import IMAGE, EditedValue, HistoryEntry, now
from metric_learning.store.records import hashed
from metric_learning.store.tables import Tables

PURGE = "purge"
_NEVER_EXPIRING = (PURGE, "restore", "undo")
"""Whoever makes one of these changes may be reaching for more of the past."""


class UnknownChange(NotFound):
    def __init__(self, id: int) -> None:
        super().__init__(f"the history has no change {id}. It may have expired.")


class Unprepared(Exception):
    """The index has changed since `Edit.prepare`, which must run again."""


@dataclass(frozen=True)
class Skipped:
    """Something that was asked for and not done."""

    code: str
    reason: str
    """A whole sentence."""
    id: int | None = None
    name: str = ""
    label: str | None = None


class Done(NamedTuple):
    """What an edit says of itself."""

    action: str
    summary: str = ""
    """Left empty, it is written from what the transaction has changed."""
    details: dict[str, Any] | None = None
    undoes: int | None = None
    skipped: Sequence[Skipped] = ()


class Edit(ABC):
    """A change to make. Its repr says which request it is."""

    erases: ClassVar[bool] = False

    def prepare(self, store: Store, model: IndexModel) -> None:  # noqa: B027
        """Does the slow work, such as embedding, for which no other writer should wait."""

    @abstractmethod
    def apply(self, tables: Tables) -> Done: ...


@dataclass(frozen=True)
class Receipt:
    """What a change really did."""

    change: int | None
    """Its entry in the history. None if it left everything as it was."""
    summary: str
    details: dict[str, Any] = field(default_factory=dict)
    """`ids`, `skipped`, `new_labels`, `renamed`, and what the edit adds."""
    touched: int = field(default=0, compare=False, repr=False)
    """How many images and samples a fit has not seen as they are now."""
    embedded: Sequence[int] = field(default=(), compare=False, repr=False)
    """The images that came, came back or got another picture."""

    def as_dict(self) -> dict[str, Any]:
        return {**self.details, "change": self.change, "summary": self.summary}


def apply(
    store: Store,
    edit: Edit,
    key: str | None = None,
    batch: str | None = None,
    model: IndexModel | None = None,
) -> Receipt:
    """One transaction. With a `key` it takes effect once, and those of a `batch` share an entry."""
    request, receipt = hashed(repr(edit)).hex() if key else "", None
    if key and store.state():
        with store.reading() as tables:
            receipt = _earlier_receipt(tables, key, request)
    while receipt is None:
        if model:
            edit.prepare(store, model)
        try:
            with store.writing() as tables:
                receipt = _earlier_receipt(tables, key, request) if key else None
                receipt = receipt or _recorded(tables, edit, key, request, batch)
        except Unprepared:
            if model is None:
                raise
    if edit.erases:
        _erase_remains(store)
    return receipt


def _recorded(
    tables: Tables, edit: Edit, key: str | None, request: str, batch: str | None
) -> Receipt:
    before = tables.state
    done, noted = edit.apply(tables), tables.history.noted()
    images = [edit for edit in noted if edit.kind == IMAGE and not _stays_in_trash(edit)]
    details = {
        "ids": [int(edit.subject) for edit in images],
        "skipped": list(map(asdict, done.skipped)),
        "new_labels": sorted(tables.labels.sizes(tables.labels.begun)),
        "renamed": wording.renamed(tables, noted),
    } | (done.details or {})
    left = _left_alone(done.skipped)
    if not (noted or (edit.erases and tables.has_erased)):
        return Receipt(None, f"Nothing was changed.{left}", details)

    earlier = tables.history.of_batch(batch) if batch else None
    edits = tables.history.with_earlier(earlier.id) if earlier else noted
    entry = earlier or HistoryEntry(next_change(tables), now(), done.action, "", 0, done.undoes)
    summary = done.summary or wording.described(tables, edits)
    redirected = tables.labels.redirected if details["renamed"] else 0
    count = entry.images + max(len(images), redirected)
    tables.history.record(replace(entry, summary=summary, images=count), edits, batch)
    tables.set_state(last_change=max(entry.id, before.last_change))
    touched = tables.state.changes - before.changes + tables.samples.changed
    if tables.state.epoch != before.epoch:
        touched = tables.state.images
    embedded = [int(edit.subject) for edit in images if _has_new_picture(edit)]
    receipt = Receipt(entry.id, summary + left, details, touched, embedded)
    if key:
        kept = {"change": entry.id, "summary": receipt.summary, "details": details}
        tables.history.keep_reply(entry.id, key, {"request": request, "receipt": kept})
    if done.action not in _NEVER_EXPIRING:
        expire(tables)
    return receipt


def _earlier_receipt(tables: Tables, key: str, request: str) -> Receipt | None:
    if (found := tables.history.reply(key)) is None:
        return None
    id, kept = found
    if kept is None:
        return Receipt(id, f"This was done already, as change {id}.", {"ids": [], "skipped": []})
    if kept["request"] not in (request, None):
        raise Conflict("this idempotency key came with another request before. Use a new one.")
    return Receipt(**kept["receipt"])


def _erase_remains(store: Store) -> None:
    try:
        store.erase_remains(thoroughly=True)
    except RunError as error:
        raise RunError(
            f"the trash is emptied, but its bytes are not erased from the disk, because {error}. "
            "Purge again once that is mended."
        ) from None


def _left_alone(skipped: Sequence[Skipped]) -> str:
    others = f" {counted(len(skipped) - 1, 'other thing')} stayed too." * (len(skipped) > 1)
    return f" {skipped[0].reason}{others}" if skipped else ""


def _stays_in_trash(edit: EditedValue) -> bool:
    return bool(edit.before and edit.before["removed"] and edit.after["removed"])


def _has_new_picture(edit: EditedValue) -> bool:
    differs = wording.arrived(edit) or any(
        edit.before[x] != edit.after[x] for x in ("digest", "box")
    )
    return differs and not edit.after["removed"]


def next_change(tables: Tables) -> int:
    return tables.state.last_change + 1


def timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()
