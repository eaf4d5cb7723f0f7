"""The labels' sizes and spellings, and what became of those that were renamed or retired."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

from metric_learning.store.history import FORMER_LABEL, HistoryTable
from metric_learning.store.records import Damaged, Row, decoded, encoded, hashed
from metric_learning.store.sql import Sql


def folded(label: str) -> str:
    """Equal for labels that differ only in letter case, spacing or the encoding of an accent."""
    return " ".join(unicodedata.normalize("NFC", label).split()).casefold()


class LabelTable:
    def __init__(self, sql: Sql, history: HistoryTable) -> None:
        self._sql, self._history = sql, history

    def count(self, before: Iterable[Row], after: Iterable[Row]) -> None:
        growth = Counter(row.label for row in after)
        growth.subtract(row.label for row in before)
        self._sql.run_each(
            "INSERT INTO gallery_labels VALUES ($1, $2, $3, NULL) ON CONFLICT (label)"
            " DO UPDATE SET images = gallery_labels.images + excluded.images",
            ((encoded(label), hashed(folded(label)), n) for label, n in growth.items() if n),
        )
        shrunk = ((encoded(label),) for label, count in growth.items() if count < 0)
        self._sql.run_each("DELETE FROM gallery_labels WHERE label = $1 AND images = 0", shrunk)

    def sizes(self, labels: Iterable[str] | None = None) -> dict[str, int]:
        """Of these labels, or of all. The images without one are counted under ""."""
        sql = "SELECT label, images FROM gallery_labels"
        found = (
            self._sql.query(sql)
            if labels is None
            else self._sql.among(f"{sql} WHERE label", map(encoded, labels))
        )
        return {decoded(label): images for label, images in found}

    def any(self) -> bool:
        return bool(self._sql.query("SELECT 1 FROM gallery_labels WHERE label > $1 LIMIT 1", b""))

    def look_alikes(self, labels: Iterable[str]) -> dict[str, str]:
        """For those that the gallery has only in another spelling, that spelling."""
        wanted = set(labels) - {""}
        sql = "SELECT images, label FROM gallery_labels WHERE folded"
        found = sorted(self._sql.among(sql, (hashed(folded(label)) for label in wanted)))
        held = [decoded(label) for _, label in found if label]
        largest = {folded(label): label for label in held}
        return {x: largest[folded(x)] for x in wanted.difference(held) if folded(x) in largest}

    def details(self, labels: Iterable[str]) -> dict[str, tuple[int, str | None]]:
        """Each label's first image, and the label that it is most easily taken for."""
        sql = (
            "SELECT own.label,"
            " (SELECT min(id) FROM gallery_images WHERE label = own.label AND removed = ''),"
            " other.label FROM gallery_labels own"
            " LEFT JOIN gallery_labels other ON other.label = own.confused_with WHERE own.label"
        )
        found = self._sql.among(sql, map(encoded, labels))
        if any(id is None for _, id, _ in found):
            raise Damaged("a label's images are missing")
        return {decoded(label): (id, other and decoded(other)) for label, id, other in found}

    def set_confusions(self, others: Mapping[str, str]) -> None:
        pairs = ((encoded(other), encoded(label)) for label, other in others.items())
        self._sql.run_each("UPDATE gallery_labels SET confused_with = $1 WHERE label = $2", pairs)

    def successors(self, labels: Iterable[str]) -> dict[str, str]:
        """What each renamed label is called now; "" for a retired one."""
        sql = "SELECT label, successor FROM gallery_former_labels WHERE label"
        found = self._sql.among(sql, map(encoded, labels))
        return {decoded(old): decoded(new) for old, new in found}

    def set_successor(self, label: str, successor: str | None) -> None:
        """None makes it a label like any other."""
        self._history.note(FORMER_LABEL, label, self.successors([label]).get(label), successor)
        self._sql.run("DELETE FROM gallery_former_labels WHERE label = $1", encoded(label))
        if successor is not None:
            sql = "INSERT INTO gallery_former_labels VALUES ($1, $2)"
            self._sql.run(sql, encoded(label), encoded(successor))

    def end(self, label: str, successor: str) -> None:
        self.revive([successor])
        sql = "SELECT label FROM gallery_former_labels WHERE successor = $1"
        for former in [label, *(decoded(x) for (x,) in self._sql.query(sql, encoded(label)))]:
            self.set_successor(former, successor)
        if successor:
            self._sql.run(
                "UPDATE gallery_labels SET confused_with = nullif($1, label)"
                " WHERE confused_with = $2",
                *(encoded(successor), encoded(label)),
            )

    def revive(self, labels: Iterable[str]) -> None:
        for label in self.successors(labels):
            self.set_successor(label, None)
