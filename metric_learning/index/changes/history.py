"""Every change is made here, together with its entry in the history."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, NamedTuple

from metric_learning.errors import InputError
from metric_learning.store.base import Store
from metric_learning.store.history import IMAGE, HistoryEntry
from metric_learning.store.records import hashed
from metric_learning.store.tables import Tables

PURGE = "purge"


class Conflict(InputError):
    """The request counts on something that is no longer true. Nothing was changed."""


class UnknownChange(InputError):
    def __init__(self, id: int) -> None:
        super().__init__(f"the history has no change {id}. It may have expired.")


class Done(NamedTuple):
    """What an edit says of itself."""

    action: str
    summary: str
    details: dict[str, Any]
    undoes: int | None = None


class Edit(ABC):
    """A change to make. Those that are dataclasses say by their repr which request they are."""

    @abstractmethod
    def apply(self, tables: Tables) -> Done: ...


@dataclass(frozen=True)
class Receipt:
    change: int | None
    """Its entry in the history. None if it left everything as it was."""
    summary: str
    details: dict[str, Any] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        return {**self.details, "change": self.change, "summary": self.summary}


class KeyedRequest(NamedTuple):
    """A request that takes effect once, however often it comes with the same key."""

    key: str | None
    content: object

    @property
    def digest(self) -> str:
        return hashed(repr(self.content)).hex()

    def earlier_receipt(self, tables: Tables) -> Receipt | None:
        if not (self.key and (kept := tables.history.reply(self.key))):
            return None
        if kept["request"] != self.digest:
            raise Conflict("this idempotency key came with another request before. Use a new one.")
        return Receipt(**kept["receipt"])


def apply(store: Store, edit: Edit, key: str | None = None) -> Receipt:
    request = KeyedRequest(key, edit)
    with store.writing() as tables:
        return request.earlier_receipt(tables) or record(tables, edit.apply(tables), request)


def record(tables: Tables, done: Done, request: KeyedRequest | None = None) -> Receipt:
    """Writes the entry for all that this transaction has changed."""
    if not (tables.history.noted() or (done.action == PURGE and tables.has_erased)):
        return Receipt(None, done.summary, done.details)
    id = next_change(tables)
    tables.history.record(id, done.action, done.summary, done.undoes)
    tables.set_state(last_change=id)
    receipt = Receipt(id, done.summary, done.details)
    if request and request.key:
        kept = {"request": request.digest, "receipt": vars(receipt)}
        tables.history.keep_reply(id, request.key, kept)
    return receipt


def restored_by(tables: Tables, receipt: Receipt) -> list[int]:
    """The images that came back from the trash."""
    edits = tables.history.edits(receipt.change) if receipt.change else []
    images = (edit for edit in edits if edit.kind == IMAGE and edit.before and edit.after)
    return [int(x.subject) for x in images if x.before["removed"] and not x.after["removed"]]


def next_change(tables: Tables) -> int:
    return tables.state.last_change + 1


def timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def described(entry: HistoryEntry) -> dict[str, Any]:
    facts = {name: value for name, value in vars(entry).items() if name != "made_at"}
    return facts | {"time": timestamp(entry.made_at)}


def described_whole(tables: Tables, id: int, limit: int) -> dict[str, Any]:
    """With the values before and after, of so many of the things that it touched."""
    if (entry := tables.history.entry(id)) is None:
        raise UnknownChange(id)
    edits = [
        edit._asdict() | ({"subject": int(edit.subject)} if edit.kind == IMAGE else {})
        for edit in tables.history.edits(id, limit)
    ]
    return described(entry) | {"edits": edits}
