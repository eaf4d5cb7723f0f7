"""Labelling a gallery by judging pairs of its photos: the same thing, or different things."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from metric_learning.errors import InputError
from metric_learning.index.index import Index
from metric_learning.index.labelling.review_links import (
    KINDS,
    SUSPECT,
    TRIES,
    Link,
    find_links,
    is_unnamed,
    numbered_label,
)
from metric_learning.index.results import Record


@dataclass(frozen=True)
class Relabelled:
    ids: list[int]
    before: str | None = None
    after: str | None = None


class ReviewQueue:
    """The pairs that are still open. Decisions live in the index, so anyone may carry on."""

    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, threading.Lock()
        # The search for links is the slow part. They are kept through this queue's own decisions,
        # until they run out.
        self._links: list[Link] = []
        self._found_at = self._valid_at = -1

    def pending(self, kind: str | None = None, limit: int = 10) -> dict[str, Any]:
        """The next `pairs`, how many of each kind are `left`, and the progress."""
        if kind not in (None, *KINDS):
            raise InputError(f"kind: choose one of {', '.join(KINDS)}.")
        with self._lock:
            revision, decided = self._index.revision, self._index.reviews()
            records = {record.id: record for record in self._index.records()}
            links = list(self._open(records, decided)) if self._valid_at == revision else []
            if self._found_at != revision and not any(kind in (None, x.kind) for x in links):
                self._find(list(records.values()))
                self._found_at = self._valid_at = revision
                links = list(self._open(records, decided))
        pairs = [
            link._asdict()
            | {"first": records[link.first].as_dict(), "second": records[link.second].as_dict()}
            for link in [link for link in links if kind in (None, link.kind)][:limit]
        ]
        sizes = Counter(record.label for record in records.values())
        return {
            "pairs": pairs,
            "left": {each: sum(link.kind == each for link in links) for each in KINDS},
            "decided": len(decided),
            "identities": len(sizes.keys() - {None}),
            "unlabelled": sizes[None],
        }

    def decide(self, first: int, second: int, same: bool | None) -> Relabelled:
        """Saves a decision; None forgets one. "Same" gives the two photos one label."""
        if first == second:
            raise InputError("first and second are one image. Give two.")
        with self._lock:
            index, was_valid = self._index, self._valid_at == self._index.revision
            pair = index.get(first), index.get(second)
            change = self._joining(*pair) if same else Relabelled([])
            if change.after:
                index.update(change.ids, label=change.after)
            index.review(first, second, same)
            if was_valid:
                self._valid_at = index.revision
        return change

    def _joining(self, first: Record, second: Record) -> Relabelled:
        if not first.label and not second.label:
            # Numbered after a photo, so that two servers never make the same label.
            names = map(numbered_label, count(min(first.id, second.id)))
            free = next(name for name in names if not self._index.records(name))
            return Relabelled([first.id, second.id], None, free)
        if first.label == second.label:
            return Relabelled([])
        if _standing(first) > _standing(second):
            first, second = second, first
        moved = self._index.records(first.label) if _standing(first) == 1 else [first]
        return Relabelled([record.id for record in moved], first.label, second.label)

    def _find(self, records: list[Record]) -> None:
        ids, labels = [x.id for x in records], [x.label or "" for x in records]
        by_row = find_links(self._index.vectors(ids), labels) if ids else []
        self._links = [x._replace(first=ids[x.first], second=ids[x.second]) for x in by_row]

    def _open(
        self, records: dict[int, Record], decided: dict[tuple[int, int], bool]
    ) -> Iterator[Link]:
        """One link for each identity in doubt. An unlabelled photo is an identity of its own."""
        identity: dict[int, str | int] = {id: x.label or id for id, x in records.items()}
        apart: dict[Any, set] = defaultdict(set)
        for pair, same in decided.items():
            for one, second in (pair, pair[::-1]) if not same else ():
                # The photo is not that identity, and nor is an identity that it helps to form.
                apart[one].add(identity.get(second))
                apart[identity.get(one)].add(identity.get(second))
        tried: dict[Any, set] = defaultdict(set)
        asked: dict[Any, Any] = {}
        for link in self._links:
            own, other = identity.get(link.first), identity.get(link.second)
            if own is None or other is None or own == other:
                continue
            subject = link.first if link.kind == SUSPECT else own
            if link.kind != SUSPECT and _standing(records[link.first]) == 2:
                continue
            tried[subject].add(other)
            if subject in asked or len(tried[subject]) > TRIES or other in apart[subject]:
                continue
            asked[subject] = other
            if asked.get(other) != subject:
                yield link


def _standing(record: Record) -> int:
    """Of two photos that are the same, the lower takes the label of the higher."""
    return 0 if not record.label else 1 if is_unnamed(record.label) else 2
