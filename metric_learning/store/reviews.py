"""People's decisions on whether two images show the same thing."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from metric_learning.store.history import REVIEW, HistoryTable
from metric_learning.store.records import decoded, encoded
from metric_learning.store.sql import Sql, marks

_SELECT = "SELECT * FROM gallery_reviews"


class PairDecision(NamedTuple):
    low: int
    high: int
    reviewer: str
    same: bool
    change: int
    """The entry of the history that made it; 0 if it is older than the history."""
    settles: bool = False
    label: int = 0
    low_label: int = 0
    high_label: int = 0
    """The last labels of images that were purged. "Different" still holds for those labels."""


class ReviewTable:
    def __init__(self, sql: Sql, history: HistoryTable) -> None:
        self._sql, self._history = sql, history

    def listed(self) -> list[PairDecision]:
        """Oldest first."""
        return _decisions(self._sql.query(f"{_SELECT} ORDER BY change, low, high"))

    def newest(self, reviewer: str | None, offset: int, limit: int) -> list[PairDecision]:
        condition, names = ("", []) if reviewer is None else ("WHERE reviewer = $3", [reviewer])
        sql = f"{_SELECT} {condition} ORDER BY change DESC, low, high LIMIT $1 OFFSET $2"
        return _decisions(self._sql.query(sql, limit, offset, *map(encoded, names)))

    def of_pair(self, low: int, high: int) -> dict[str, PairDecision]:
        """By reviewer."""
        found = self._sql.query(f"{_SELECT} WHERE low = $1 AND high = $2", low, high)
        return {each.reviewer: each for each in _decisions(found)}

    def set(self, low: int, high: int, reviewer: str, same: bool | None, change: int = 0) -> None:
        """None forgets the decision."""
        old = self.of_pair(low, high).get(reviewer)
        if (old and old.same) == same:
            return
        self._history.note(
            REVIEW,
            json.dumps([low, high, reviewer]),
            old and {"same": old.same, "change": old.change},
            None if same is None else {"same": same, "change": change},
        )
        key = low, high, encoded(reviewer)
        self._sql.run(
            "DELETE FROM gallery_reviews WHERE low = $1 AND high = $2 AND reviewer = $3", *key
        )
        if same is not None:
            self.write([PairDecision(low, high, reviewer, same, change)])

    def write(self, decisions: Iterable[PairDecision]) -> None:
        """Of pairs that these reviewers have not decided. The history does not note it."""
        self._sql.run_each(
            f"INSERT INTO gallery_reviews VALUES ({marks(9)})",
            ((*x[:2], encoded(x.reviewer), *map(int, x[3:])) for x in decisions),
        )

    def keep_labels(self, labels: Mapping[int, int]) -> None:
        """Of images that are about to be purged."""
        pairs = [(label, id) for id, label in labels.items()]
        self._sql.run_each("DELETE FROM gallery_review_moves WHERE id = $1", zip(labels))
        for side in ("low", "high"):
            sql = f"UPDATE gallery_reviews SET {side}_label = $1 WHERE {side} = $2"
            self._sql.run_each(sql, pairs)


def _decisions(found: Iterable[tuple]) -> list[PairDecision]:
    return [
        PairDecision(low, high, decoded(who), bool(same), change, bool(settles), *labels)
        for low, high, who, same, change, settles, *labels in found
    ]
