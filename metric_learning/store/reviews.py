"""People's decisions on whether two images show the same thing, and where those put them."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from metric_learning.store.history import REVIEW, EditedValue, HistoryTable
from metric_learning.store.labels import LabelTable
from metric_learning.store.records import decoded, encoded
from metric_learning.store.sql import Sql, marks

Pair = tuple[int, int]
_SELECT = "SELECT * FROM gallery_reviews"


class PairDecision(NamedTuple):
    low: int
    high: int
    reviewer: str
    same: bool
    change: int
    """The entry of the history that made it; 0 if it is older than the history."""
    settles: bool = False
    """Whether it overrules the pair's earlier decisions."""
    label: int = 0
    """The id of the label that the reviewer gave both images, or 0."""
    low_label: int = 0
    high_label: int = 0
    """The last labels of images that were purged. "Different" still holds for those labels."""


def standing(decisions: Collection[PairDecision]) -> list[PairDecision]:
    """Of one pair's decisions, those that are not overruled."""
    settled = max((each.change for each in decisions if each.settles), default=0)
    return [each for each in decisions if each.change >= settled]


def verdicts(decisions: Collection[PairDecision]) -> set[bool]:
    """Of one pair. Both answers mean that reviewers disagree."""
    return {each.same for each in standing(decisions)}


class ReviewTable:
    def __init__(self, sql: Sql, history: HistoryTable, labels: LabelTable) -> None:
        self._sql, self._history, self._labels = sql, history, labels

    def by_pair(self) -> dict[Pair, list[PairDecision]]:
        """Oldest first."""
        found: dict[Pair, list[PairDecision]] = {}
        for each in _decisions(self._sql.query(f"{_SELECT} ORDER BY change, low, high")):
            found.setdefault((each.low, each.high), []).append(each)
        return found

    def newest(self, reviewer: str | None, offset: int, limit: int) -> list[PairDecision]:
        condition, names = ("", []) if reviewer is None else ("WHERE reviewer = $3", [reviewer])
        sql = f"{_SELECT} {condition} ORDER BY change DESC, low, high LIMIT $1 OFFSET $2"
        return _decisions(self._sql.query(sql, limit, offset, *map(encoded, names)))

    def of_pair(self, low: int, high: int) -> list[PairDecision]:
        """Oldest first."""
        sql = f"{_SELECT} WHERE low = $1 AND high = $2 ORDER BY change"
        return _decisions(self._sql.query(sql, low, high))

    def put(self, decision: PairDecision) -> None:
        """In place of the reviewer's earlier one on this pair."""
        low, high, reviewer = decision[:3]
        self.forget(low, high, reviewer)
        self._history.note(REVIEW, json.dumps([low, high, reviewer]), None, _facts(decision))
        self.write([decision])

    def write(self, decisions: Iterable[PairDecision]) -> None:
        """Of pairs that these reviewers have not decided. The history does not note it."""
        self._sql.run_each(
            f"INSERT INTO gallery_reviews VALUES ({marks(len(PairDecision._fields))})",
            ((*x[:2], encoded(x.reviewer), *map(int, x[3:])) for x in decisions),
        )

    def forget(self, low: int, high: int, reviewer: str) -> None:
        if old := self._own(low, high, reviewer):
            self._history.note(REVIEW, json.dumps([low, high, reviewer]), _facts(old), None)
            sql = "DELETE FROM gallery_reviews WHERE low = $1 AND high = $2 AND reviewer = $3"
            self._sql.run(sql, low, high, encoded(reviewer))

    def reverse(self, edit: EditedValue) -> bool:
        """False if the reviewer has decided the pair again since."""
        key = json.loads(edit.subject)
        now = self._own(*key)
        if (now and now.change) != (edit.after and edit.after["change"]):
            return False
        self.put(PairDecision(*key, **edit.before)) if edit.before else self.forget(*key)
        return True

    def keep_labels(self, labels: Mapping[int, int]) -> None:
        """The label ids of images that are about to be purged."""
        pairs = [(label, id) for id, label in labels.items()]
        self.note_moves("", dict.fromkeys(labels, ""))
        for side in ("low", "high"):
            sql = f"UPDATE gallery_reviews SET {side}_label = $1 WHERE {side} = $2"
            self._sql.run_each(sql, pairs)

    def given_labels(self, label: str, ids: Iterable[int]) -> dict[int, str]:
        """Of these images, those that the review put under `label`, with what they had before.

        A negative id is that of a sample query.
        """
        found = list(self._sql.among("SELECT * FROM gallery_review_moves WHERE id", ids))
        names = {x: self._labels.name(x) for x in {x for row in found for x in row[1:]}}
        return {id: names[given] for id, placed, given in found if names[placed] == label}

    def note_moves(self, label: str, given: Mapping[int, str]) -> None:
        """The review has put these under `label`. Where they were given it, nothing is kept."""
        self._sql.run_each("DELETE FROM gallery_review_moves WHERE id = $1", zip(given))
        ids = {name: self._labels.id_of(name) for name in {label, *given.values()}}
        moved = [(id, ids[label], ids[x]) for id, x in given.items() if label and x != label]
        self._sql.run_each("INSERT INTO gallery_review_moves VALUES ($1, $2, $3)", moved)

    def _own(self, low: int, high: int, reviewer: str) -> PairDecision | None:
        return next((x for x in self.of_pair(low, high) if x.reviewer == reviewer), None)


def _facts(decision: PairDecision) -> dict[str, int]:
    return {name: getattr(decision, name) for name in ("same", "change", "settles", "label")}


def _decisions(found: Iterable[tuple]) -> list[PairDecision]:
    return [
        PairDecision(low, high, decoded(reviewer), bool(same), change, bool(settles), *labels)
        for low, high, reviewer, same, change, settles, *labels in found
    ]
