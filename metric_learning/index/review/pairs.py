"""A reviewer's decision on two photos. It is stored as a fact, from which their labels follow."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from metric_learning.errors import Conflict, InputError
from metric_learning.index.arguments import checked_ids, checked_label
from metric_learning.index.changes.editing import present, spelled
from metric_learning.index.changes.history import Done, Edit, next_change, timestamp
from metric_learning.index.changes.identities import Regrouping, regrouping
from metric_learning.index.results import Record
from metric_learning.messages import counted, quoted
from metric_learning.store.labels import folded
from metric_learning.store.reviews import PairDecision, standing, verdicts
from metric_learning.store.tables import Tables

REVIEW = "review"


class NeedsConfirmation(Conflict):
    code = "needs_confirmation"

    def __init__(self, question: str, moves: list[dict[str, Any]]) -> None:
        super().__init__(question, advice="If so, repeat it with `confirm`.")
        self.details = {"moves": moves}


@dataclass(frozen=True)
class DecidePair(Edit):
    first: int
    second: int
    same: bool | None
    """None forgets the decision, and changes no label."""
    reviewer: str = ""
    labels: tuple[str | None, str | None] | None = None
    """Those that the reviewer saw on the two photos."""
    settle: bool = False
    """Whether it overrules other reviewers. Else to contradict one only marks a disagreement."""
    label: str | None = None
    """The right label for both."""
    confirm: bool | None = None
    """Whether it may split or join named labels. None asks, by raising NeedsConfirmation."""

    def apply(self, tables: Tables) -> Done:
        low, high = sorted(ids := checked_ids([self.first, self.second]))
        if low == high:
            raise InputError("first and second are one image. Give two.")
        if self.label is not None and not (self.same and checked_label(self.label)):
            raise InputError("a label is that of both photos. Give one only if they are the same.")
        if self.same is None:
            tables.reviews.forget(low, high, self.reviewer)
            return _done(f"Forgot the decision on images {low} and {high}.", Regrouping(), False)
        earlier = tables.reviews.of_pair(low, high)
        # An earlier decision on this very pair may have changed the labels that were seen.
        for id, seen in zip(ids, self.labels or (), strict=False):
            present(tables, [id], None if earlier else {"label": seen})
        rows = present(tables, ids)
        is_new = self._store(tables, low, high, standing(earlier))
        planned = regrouping(tables, (low, high)) if is_new else Regrouping()
        if self.confirm is None and (question := self._overruling(earlier) or planned.question):
            raise NeedsConfirmation(question, planned.described())
        if planned.question and not self.confirm:
            planned = Regrouping()
        planned.carry_out(tables)
        names = " and ".join(quoted(row.file_name) for row in rows)
        is_disputed = len(verdicts(tables.reviews.of_pair(low, high))) > 1
        summary = f"{names} are {'the same' if self.same else 'different'}"
        summary += ", but a reviewer disagrees." if is_disputed else "."
        return _done(summary, planned, is_disputed)

    def _store(self, tables: Tables, low: int, high: int, earlier: list[PairDecision]) -> bool:
        """False if this reviewer's answer stands already."""
        label = tables.labels.id_of(spelled(tables, checked_label(self.label))) if self.label else 0
        is_repeat = any(
            (x.reviewer, x.same, x.label) == (self.reviewer, self.same, label) for x in earlier
        )
        opposed = [x for x in earlier if x.same != self.same and x.reviewer != self.reviewer]
        if is_repeat and not (self.settle and opposed):
            return False
        # To change one's own settling answer must not bring back what it had overruled.
        has_settled = any(x.settles and x.reviewer == self.reviewer for x in earlier)
        facts = bool(self.same), next_change(tables), self.settle or has_settled, label
        tables.reviews.put(PairDecision(low, high, self.reviewer, *facts))
        return True

    def _overruling(self, earlier: list[PairDecision]) -> str:
        for each in standing(earlier) if self.settle and len(verdicts(earlier)) == 1 else ():
            if each.settles and each.same != self.same and each.reviewer != self.reviewer:
                answer = "the same" if each.same else "different"
                return f"another reviewer has settled that these are {answer}. Overrule that?"
        return ""


def _done(summary: str, planned: Regrouping, is_disputed: bool) -> Done:
    moves = planned.described()
    for (before, after), photos in Counter((x["before"], x["after"]) for x in moves).items():
        source = f" from {quoted(before)}" if before else ""
        if after:
            summary += f" Moved {counted(photos, 'photo')}{source} to {quoted(after)}."
        else:
            summary += f" Took {counted(photos, 'photo')} out of {quoted(before)}."
    if planned.is_held:
        summary += " They stay under one label, since other decisions link them."
    first = moves[0] if moves else {}
    details = {"ids": [x["id"] for x in moves], "moves": moves, "disputed": is_disputed}
    return Done(REVIEW, summary, details | {x: first.get(x) for x in ("before", "after")})


def past_decisions(
    tables: Tables, reviewer: str | None, containing: str, offset: int, limit: int
) -> list[dict[str, Any]]:
    """Newest first. An image that was deleted since is None."""
    decisions = tables.reviews.newest(reviewer, *((0, 2**62) if containing else (offset, limit)))
    rows = tables.images.by_id(id for each in decisions for id in (each.low, each.high))
    rows = {id: row for id, row in rows.items() if not row.removed}
    if containing:
        texts = {id: f"{x.label}/{x.file_name}" for id, x in rows.items()}
        ids = {id for id, text in texts.items() if folded(containing) in folded(text)}
        decisions = [x for x in decisions if x.low in ids or x.high in ids][offset:][:limit]
    found = []
    for each in decisions:
        entry, others = tables.history.entry(each.change), tables.reviews.of_pair(*each[:2])
        first, second = (Record.of(rows[id]).as_dict() if id in rows else None for id in each[:2])
        found.append(
            {
                "first": first,
                "second": second,
                "same": each.same,
                "label": tables.labels.name(each.label) or None,
                "reviewer": each.reviewer,
                "disputed": len(verdicts(others)) > 1,
                "overruled": each not in standing(others),
                "change": entry and entry.id,
                "time": entry and timestamp(entry.made_at),
            }
        )
    return found
