"""Labels. Everything else refers to one by its id, and its name stands in its own row alone.

A label that is renamed or merged points to its successor, and shows under the name at the end of
that chain: its root's. So either changes one pointer, and nothing has to be moved along.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from metric_learning.store.history import LABEL, HistoryTable
from metric_learning.store.records import Damaged, Row, decoded, encoded, hashed
from metric_learning.store.sql import Sql

CURRENT, RETIRED = 0, -1
"""The successors of labels that have none."""
_SELECT = "SELECT id, name, successor, root, images FROM gallery_labels"
_WITH_ROOTS = "gallery_labels own JOIN gallery_labels head ON head.id = own.root"


class Label(NamedTuple):
    id: int
    name: str
    """Empty for the label 0, which stands for none, and for one that was erased."""
    successor: int
    root: int
    images: int
    """Those in the gallery that refer to this very id."""


class Circular(Exception):
    """Labels would succeed each other."""


def folded(label: str) -> str:
    """Equal for labels that differ only in letter case, spacing or the encoding of an accent."""
    return " ".join(unicodedata.normalize("NFC", label).split()).casefold()


class LabelTable:
    def __init__(self, sql: Sql, history: HistoryTable) -> None:
        self._sql, self._history = sql, history
        self._known: dict[int, Label] = {}
        self.redirected = 0
        """How many images got another name in this transaction, by way of their label."""
        self.begun: set[str] = set()
        """The names that got their first images in this transaction."""

    # By id

    def load(self, ids: Iterable[int]) -> None:
        """Reads these and their roots at once, ahead of many single calls."""
        wanted = set(ids)
        for _ in ("the labels", "their roots"):
            found = self._sql.among(f"{_SELECT} WHERE id", wanted - self._known.keys())
            self._known |= {label.id: label for label in _labels(found)}
            self._known.setdefault(0, Label(0, "", CURRENT, 0, 0))
            if wanted - self._known.keys():
                raise Damaged("a label is missing")
            wanted = {self._known[id].root for id in wanted}

    def get(self, id: int) -> Label:
        if id not in self._known:
            self.load([id])
        return self._known[id]

    def current(self, id: int) -> int:
        return self.get(id).root

    def name(self, id: int) -> str:
        return self.get(self.current(id)).name

    def is_retired(self, id: int) -> bool:
        return self.get(self.current(id)).successor == RETIRED

    def family(self, ids: Iterable[int]) -> list[Label]:
        """All the labels that show under the same names as these."""
        return _labels(self._sql.among(f"{_SELECT} WHERE root", set(map(self.current, ids))))

    def size(self, id: int) -> int:
        return sum(label.images for label in self.family([id]))

    def retired(self) -> list[int]:
        sql = "SELECT id FROM gallery_labels WHERE successor = $1 AND name > $2"
        return [id for (id,) in self._sql.query(sql, RETIRED, b"")]

    # By name

    def named(self, name: str) -> list[Label]:
        """Those that have or had it, oldest first. An erased one is known by its hash."""
        found = self._sql.query(f"{_SELECT} WHERE folded = $1 ORDER BY id", hashed(folded(name)))
        return [label for label in _labels(found) if label.name in (name, "")]

    def find(self, name: str) -> int | None:
        if not name:
            return 0
        return next((x.id for x in self.named(name) if x.name and x.successor == CURRENT), None)

    def id_of(self, name: str) -> int:
        """Makes the label if there is none."""
        return self.make(name) if (id := self.find(name)) is None else id

    def resolved(self, name: str, id: int) -> int:
        """The id that a row keeps, unless it was given another name."""
        return id if self.name(id) == name else self.id_of(name)

    def former(self, name: str) -> int | None:
        """The last label that was called so, unless another has that name and images now."""
        labels = self.named(name) if name else []
        ended = [label.id for label in labels if label.successor != CURRENT]
        return ended[-1] if ended and not self.sizes([name]) else None

    def successors(self, names: Iterable[str]) -> dict[str, str]:
        """What each renamed label is called now; "" for a retired one."""
        ids = {name: id for name in set(names) if (id := self.former(name))}
        return {name: "" if self.is_retired(id) else self.name(id) for name, id in ids.items()}

    def sizes(self, names: Iterable[str] | None = None) -> dict[str, int]:
        """Of these labels, or of all that have images. Those without one are counted under ""."""
        if names is None:
            return self._sizes(None)
        wanted = set(names)
        return {name: size for name, size in self._sizes(wanted).items() if name in wanted}

    def any(self) -> bool:
        return bool(self._sql.query(f"{_SELECT} WHERE id > 0 AND images > 0 LIMIT 1"))

    def look_alikes(self, names: Iterable[str]) -> dict[str, str]:
        """For those that the gallery has only in another spelling, that spelling."""
        sizes = self._sizes(wanted := set(names) - {""})
        largest = {folded(x): x for x in sorted(sizes, key=lambda x: (sizes[x], x)) if x}
        return {x: largest[folded(x)] for x in wanted.difference(sizes) if folded(x) in largest}

    def details(self, names: Iterable[str]) -> dict[str, tuple[int, str | None]]:
        """Each label's first image, and the label that it is most easily taken for."""
        sql = (
            "SELECT (SELECT min(id) FROM gallery_images WHERE label = own.id AND removed = ''),"
            f" head.name, head.confused_with FROM {_WITH_ROOTS}"
            " WHERE own.images > 0 AND head.folded"
        )
        found = self._sql.among(sql, (hashed(folded(name)) for name in names))
        if any(id is None for id, _, _ in found):
            raise Damaged("a label's images are missing")
        self.load(other for _, _, other in found)
        held = self.sizes(self.name(other) for _, _, other in found if other)
        details = {}
        for first, stored, other in sorted(found, reverse=True):
            name, rival = decoded(stored), self.name(other)
            details[name] = first, rival if rival in held and rival != name else None
        return details

    # Changes

    def make(self, name: str, confused_like: int = 0) -> int:
        id = self._sql.value("SELECT coalesce(max(id), 0) + 1 FROM gallery_labels")
        self._sql.run(
            "INSERT INTO gallery_labels VALUES ($1, $2, $3, 0, $1, 0,"
            " coalesce((SELECT confused_with FROM gallery_labels WHERE id = $4), 0))",
            *(id, encoded(name), hashed(folded(name)), confused_like),
        )
        return id

    def count(self, before: Iterable[Row], after: Iterable[Row]) -> None:
        growth = Counter(row.label_id for row in after)
        growth.subtract(row.label_id for row in before)
        self.load(growth)
        grown = {self.name(id) for id, count in growth.items() if id and count > 0}
        self.begun |= grown - self.sizes(grown).keys()
        if growth[0]:
            sql = "INSERT INTO gallery_labels VALUES (0, $1, $2, 0, 0, 0, 0) ON CONFLICT DO NOTHING"
            self._sql.run(sql, b"", hashed(""))
        sql = "UPDATE gallery_labels SET images = images + $2 WHERE id = $1"
        self._sql.run_each(sql, (pair for pair in growth.items() if pair[1]))

    def set_confusions(self, others: Mapping[str, str]) -> None:
        sql = "SELECT name, id FROM gallery_labels WHERE successor = 0 AND folded"
        found = self._sql.among(sql, (hashed(folded(x)) for x in {*others, *others.values()}))
        ids = {decoded(name): id for name, id in found}
        pairs = ((ids.get(other, 0), ids[name]) for name, other in others.items() if name in ids)
        self._sql.run_each("UPDATE gallery_labels SET confused_with = $1 WHERE id = $2", pairs)

    def rename(self, names: Mapping[int, str]) -> None:
        """All at once, so two may swap. A name that another label keeps means a merge."""
        targets: dict[str, int] = {}
        for id, name in names.items():
            if name not in targets:
                held = self.find(name)
                targets[name] = held if held and held not in names else self.make(name, id)
        self.redirect({id: targets[name] for id, name in names.items()})

    def revive(self, ids: Iterable[int]) -> None:
        """Retired labels come back, or join those that have taken their names."""
        for root in {self.current(id) for id in ids if self.is_retired(id)}:
            self.redirect({root: self.find(self.name(root)) or CURRENT})

    def redirect(self, successors: Mapping[int, int]) -> None:
        """Gives these labels their successors. If it raises Circular, nothing has changed."""
        labels = self.family([*successors, *(id for id in successors.values() if id > 0)])
        pointers = {label.id: label.successor for label in labels} | dict(successors)
        roots = {id: _root(id, pointers) for id in pointers}
        for id, successor in successors.items():
            self._history.note(LABEL, id, self.get(id).successor, successor)
        self.redirected += sum(label.images for label in labels if label.root != roots[label.id])
        sql = "UPDATE gallery_labels SET successor = $1, root = $2 WHERE id = $3"
        self._sql.run_each(sql, ((pointers[id], roots[id], id) for id in pointers))
        self._known.clear()

    def erase(self, labels: Iterable[Label]) -> None:
        """Of a retired label the name's hash stays, so that its folder is still left out."""
        rows = [(b"", x.id, int(self.is_retired(x.id))) for x in labels]
        self._sql.run_each(
            "UPDATE gallery_labels SET name = $1,"
            " folded = CASE WHEN $3 = 1 THEN folded ELSE $1 END WHERE id = $2",
            rows,
        )
        self._known.clear()

    def _sizes(self, alike: Iterable[str] | None) -> dict[str, int]:
        sql = f"SELECT head.name, own.images FROM {_WITH_ROOTS} WHERE own.images > 0"
        found = (
            self._sql.query(sql)
            if alike is None
            else self._sql.among(f"{sql} AND head.folded", (hashed(folded(x)) for x in alike))
        )
        sizes = Counter[str]()
        for name, images in found:
            sizes[decoded(name)] += images
        return dict(sizes)


def _labels(found: Iterable[tuple]) -> list[Label]:
    return [Label(id, decoded(name), *rest) for id, name, *rest in found]


def _root(id: int, pointers: Mapping[int, int]) -> int:
    for _ in pointers:
        if pointers[id] in (CURRENT, RETIRED):
            return id
        id = pointers[id]
    raise Circular
