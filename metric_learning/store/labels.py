"""The labels' sizes, and what became of those that were renamed or retired."""

from collections import Counter
from collections.abc import Iterable, Mapping

from metric_learning.store.records import Damaged, Row, decoded, encoded
from metric_learning.store.transaction import Transaction


class LabelTable:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def count(self, before: Iterable[Row], after: Iterable[Row]) -> None:
        growth = Counter(row.label for row in after)
        growth.subtract(row.label for row in before)
        counts = [(encoded(label), count) for label, count in growth.items() if count]
        self._transaction.change(
            "INSERT INTO gallery_labels VALUES (?, ?, NULL) ON CONFLICT (label)"
            " DO UPDATE SET images = gallery_labels.images + excluded.images",
            counts,
        )
        shrunk = ((label,) for label, count in counts if count < 0)
        self._transaction.change(
            "DELETE FROM gallery_labels WHERE label = ? AND images = 0", shrunk
        )

    def sizes(self, labels: Iterable[str] | None = None) -> dict[str, int]:
        """Of these labels, or of all. The images without one are counted under ""."""
        sql = "SELECT label, images FROM gallery_labels"
        found = (
            self._transaction.query(sql)
            if labels is None
            else self._transaction.among(f"{sql} WHERE label IN", map(encoded, labels))
        )
        return {decoded(label): images for label, images in found}

    def any(self) -> bool:
        sql = "SELECT 1 FROM gallery_labels WHERE label > ? LIMIT 1"
        return bool(list(self._transaction.query(sql, [b""])))

    def details(self, labels: Iterable[str]) -> dict[str, tuple[int, str | None]]:
        """Each label's first image, and the label that it is most easily taken for."""
        sql = (
            "SELECT own.label, (SELECT min(id) FROM gallery_images WHERE label = own.label),"
            " other.label FROM gallery_labels own"
            " LEFT JOIN gallery_labels other ON other.label = own.confused_with WHERE own.label IN"
        )
        found = list(self._transaction.among(sql, map(encoded, labels)))
        if any(id is None for _, id, _ in found):
            raise Damaged("a label's images are missing")
        return {decoded(label): (id, other and decoded(other)) for label, id, other in found}

    def set_confusions(self, others: Mapping[str, str]) -> None:
        pairs = ((encoded(other), encoded(label)) for label, other in others.items())
        self._transaction.change(
            "UPDATE gallery_labels SET confused_with = ? WHERE label = ?", pairs
        )

    def successors(self, labels: Iterable[str]) -> dict[str, str]:
        """What each renamed label is called now; "" for a retired one."""
        sql = "SELECT label, successor FROM gallery_former_labels WHERE label IN"
        return {
            decoded(old): decoded(new)
            for old, new in self._transaction.among(sql, map(encoded, labels))
        }

    def end(self, label: str, successor: str) -> None:
        self.revive([label, successor])
        names = [(encoded(successor), encoded(label))]
        self._transaction.change(
            "UPDATE gallery_former_labels SET successor = ? WHERE successor = ?", names
        )
        self._transaction.change(
            "INSERT INTO gallery_former_labels (successor, label) VALUES (?, ?)", names
        )
        if successor:
            self._transaction.change(
                "UPDATE gallery_labels SET confused_with = ? WHERE confused_with = ?", names
            )
            sql = "UPDATE gallery_labels SET confused_with = NULL WHERE confused_with = label"
            self._transaction.change(sql, [()])

    def revive(self, labels: Iterable[str]) -> None:
        ended = ((encoded(label),) for label in self.successors(labels))
        self._transaction.change("DELETE FROM gallery_former_labels WHERE label = ?", ended)
