"""A reviewer's decision on two photos, and what it does to their labels."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from metric_learning.errors import InputError
from metric_learning.index.arguments import checked_ids
from metric_learning.index.changes.editing import present, relabelled
from metric_learning.index.changes.history import Done, Edit, next_change, timestamp
from metric_learning.index.changes.undoing import reverse
from metric_learning.index.results import Record
from metric_learning.index.review.links import is_unnamed, numbered_label
from metric_learning.messages import counted, quoted
from metric_learning.store.history import IMAGE
from metric_learning.store.records import Row
from metric_learning.store.reviews import PairDecision
from metric_learning.store.tables import Tables

REVIEW = "review"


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
    relabel: bool = True

    def apply(self, tables: Tables) -> Done:
        low, high = sorted(ids := checked_ids([self.first, self.second]))
        if low == high:
            raise InputError("first and second are one image. Give two.")
        details: dict[str, Any] = {"ids": [], "before": None, "after": None, "disputed": False}
        if self.same is None:
            tables.reviews.set(low, high, self.reviewer, None)
            return Done(REVIEW, f"Forgot the decision on images {low} and {high}.", details)
        summary = f"Images {low} and {high} are {'the same' if self.same else 'different'}"
        earlier = tables.reviews.of_pair(low, high).values()
        opposed = [each for each in earlier if each.same != self.same]
        is_disputed = not self.settle and any(x.reviewer != self.reviewer for x in opposed)
        for id, label in zip(ids, self.labels or (None, None), strict=True):
            # Another reviewer's decision on this very pair may have changed what was seen.
            present(tables, [id], {"label": label} if self.labels and not earlier else None)
        for each in [] if is_disputed else opposed:
            tables.reviews.set(low, high, each.reviewer, None)
            if self.relabel:
                reverse(tables, [x for x in tables.history.edits(each.change) if x.kind == IMAGE])
        tables.reviews.set(low, high, self.reviewer, bool(self.same), next_change(tables))
        if is_disputed:
            return Done(
                REVIEW, f"{summary}, but a reviewer disagrees.", details | {"disputed": True}
            )
        moved, label = _joining(tables, *present(tables, ids))
        if self.same and self.relabel and moved:
            tables.put([relabelled(row, label) for row in moved])
            summary += f": moved {counted(len(moved), 'image')} to {quoted(label)}"
            details |= {"ids": [x.id for x in moved], "before": moved[0].label or None}
            details["after"] = label
        return Done(REVIEW, f"{summary}.", details)


def past_decisions(tables: Tables, decisions: list[PairDecision]) -> list[dict[str, Any]]:
    """An image that was deleted since is None."""
    rows = tables.images.by_id(id for each in decisions for id in (each.low, each.high))
    records = {id: Record.of(row).as_dict() for id, row in rows.items() if not row.removed}
    found = []
    for each in decisions:
        entry, verdicts = tables.history.entry(each.change), tables.reviews.of_pair(*each[:2])
        found.append(
            {
                "first": records.get(each.low),
                "second": records.get(each.high),
                "same": each.same,
                "reviewer": each.reviewer,
                "disputed": any(other.same != each.same for other in verdicts.values()),
                "change": entry and entry.id,
                "time": entry and timestamp(entry.made_at),
            }
        )
    return found


def _joining(tables: Tables, first: Row, second: Row) -> tuple[list[Row], str]:
    """The images that move if the two are the same, and where to."""
    if not first.label and not second.label:
        names = map(numbered_label, count(min(first.id, second.id)))
        labels = tables.labels
        free = next(x for x in names if not (labels.sizes([x]) or labels.successors([x])))
        return [first, second], free
    if first.label == second.label:
        return [], first.label
    if _standing(first) > _standing(second):
        first, second = second, first
    return tables.images.listed(first.label) if _standing(first) == 1 else [first], second.label


def _standing(row: Row) -> int:
    """Of two photos that are the same, the lower takes the label of the higher."""
    return 0 if not row.label else 1 if is_unnamed(row.label) else 2
