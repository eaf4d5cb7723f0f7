"""Labelling a gallery by deciding on pairs of its photos: the same thing, or different things."""

import json
import threading
import time
from typing import Any

from metric_learning.errors import InputError
from metric_learning.index.local.shortlist import Shortlister, in_use
from metric_learning.index.results import Record
from metric_learning.index.review.links import GROUP, KINDS, Link
from metric_learning.index.review.pairs import REVIEW, past_decisions
from metric_learning.index.review.questions import Identity, OpenQuestions
from metric_learning.index.review.verified_pairs import verified_partner
from metric_learning.store import history
from metric_learning.store.base import Store
from metric_learning.store.tables import Tables

DISPUTED = "disputed"
_RESERVED_SECONDS = 120
_MOST_VERIFIED = 200  # photos, at a tenth of a second each
_LOCAL_ACTIONS = (REVIEW, "remove")
"""These, and their undoing, bring no photo that needs links of its own."""


class ReviewQueue:
    """Decisions live in the index, so anyone may carry on. Reservations live only here."""

    def __init__(self, store: Store, shortlister: Shortlister) -> None:
        self._store, self._shortlister, self._lock = store, shortlister, threading.Lock()
        self._partners: dict[int, tuple[int, float] | None] = {}
        self._questions: OpenQuestions | None = None
        self._first_change = self._last_change = self._last_id = 0
        self._reserved: dict[str, tuple[float, list[int]]] = {}

    def pending(self, kind: str | None, limit: int, reviewer: str) -> dict[str, Any]:
        """The next `pairs`, which are kept from other reviewers for a while, and the progress."""
        if kind not in (None, *KINDS, DISPUTED):
            raise InputError(f"kind: choose one of {', '.join(KINDS)} or {DISPUTED}.")
        with self._lock, self._store.searching() as tables:
            if tables.state.read_only:
                raise InputError("an exported gallery has no review. Open its index instead.")
            questions = self._current(tables)
            disputed = sorted(x for x in questions.disputed if questions.labels.keys() >= set(x))
            chosen = [
                (DISPUTED, *pair, float(tables.vectors(pair).prod(axis=0).sum()))
                for pair in disputed[: limit if kind in (None, DISPUTED) else 0]
            ]
            if kind != DISPUTED:
                chosen += self._reserve(questions, kind, limit - len(chosen), reviewer)
            rows = tables.images.by_id(id for pair in chosen for id in pair[1:3])
            records = {id: Record.of(row).as_dict() for id, row in rows.items()}
            left = {each: questions.counts[each] for each in KINDS}
            return {
                "pairs": [
                    {"kind": own, "first": records[first], "second": records[second], "score": x}
                    for own, first, second, x in chosen
                ],
                "left": left,
                "disputed": len(disputed),
                "to_go": sum(left.values()) + len(disputed),
                "later": questions.later,
                "decided": len(questions.decided),
                "identities": len(questions.members) - questions.unlabelled,
                "unlabelled": questions.unlabelled,
            }

    def decisions(
        self, reviewer: str | None, containing: str, offset: int, limit: int
    ) -> list[dict[str, Any]]:
        """The past ones, newest first."""
        with self._store.reading() as tables:
            return past_decisions(tables, reviewer, containing, offset, limit)

    def _reserve(
        self, questions: OpenQuestions, kind: str | None, limit: int, reviewer: str
    ) -> list[tuple[str, int, int, float]]:
        """No pair is about an identity that another reviewer is deciding on."""
        now = time.monotonic()
        self._reserved = {
            name: held
            for name, held in self._reserved.items()
            if held[0] > now and name != reviewer
        }
        others = self._reserved.values() if reviewer else ()  # who gives no name sees all
        taken: set[Identity] = {questions.subject(id) for _, ids in others for id in ids}
        chosen: list[tuple[str, int, int, float]] = []
        for link in questions.in_order(kind):
            if len(chosen) >= limit:
                break
            if taken.isdisjoint(map(questions.subject, (link.first, link.second))):
                chosen.append((link.kind, link.first, link.second, link.score))
        if reviewer:
            self._reserved[reviewer] = now + _RESERVED_SECONDS, [x for y in chosen for x in y[1:3]]
        return chosen

    def _current(self, tables: Tables) -> OpenQuestions:
        questions, self._questions = self._questions, None  # it stays None if the update fails
        newest = tables.state.last_change
        entries = tables.history.after(self._last_change) if questions else []
        # An upload may join an earlier entry of the history, so its photos show only in the ids.
        is_whole = len(entries) == newest - self._last_change
        is_whole &= tables.state.last_id == self._last_id
        if questions and is_whole and all(self._is_local(tables, x.id) for x in entries):
            edits = [edit for entry in entries for edit in tables.history.edits(entry.id)]
            images = {int(x.subject) for x in edits if x.kind == history.IMAGE}
            pairs = [json.loads(x.subject) for x in edits if x.kind == history.REVIEW]
            questions.update(tables, images, {(low, high) for low, high, _ in pairs})
        else:
            questions, self._first_change = OpenQuestions(tables, self._verified(tables)), newest
        self._questions, self._last_change, self._last_id = questions, newest, tables.state.last_id
        return questions

    def _verified(self, tables: Tables) -> list[Link]:
        """Where the gallery has local features, they link its newest unlabelled photos first."""
        if not in_use(tables):
            return []
        ids = tables.images.newest_ids("", None, _MOST_VERIFIED)
        known, self._partners = self._partners, {}
        for id in ids:
            self._partners[id] = (
                known[id] if id in known else verified_partner(tables, self._shortlister, id)
            )
        found = [(id, *partner) for id, partner in self._partners.items() if partner]
        present = tables.images.labels_by_id(other for _, other, _ in found)
        return [
            Link.of(
                GROUP, id, other, float(tables.vectors([id, other]).prod(axis=0).sum()), evidence
            )
            for id, other, evidence in found
            if other in present
        ]

    def _is_local(self, tables: Tables, change: int) -> bool:
        entry = tables.history.entry(change)
        while entry and entry.undoes:
            entry = tables.history.entry(entry.undoes)
        return bool(entry and entry.action in _LOCAL_ACTIONS and entry.id > self._first_change)
