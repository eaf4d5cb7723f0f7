"""Which label a folder's or a table's name for a class stands for, whatever was renamed since."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.store.labels import folded
from metric_learning.store.records import Row
from metric_learning.store.tables import Tables


class Target(NamedTuple):
    """A label. Its id is 0 if it has yet to be made."""

    name: str
    id: int = 0


def follow_renamed_folders(
    tables: Tables, known: Iterable[tuple[Row, Row]], lost: Collection[int]
) -> dict[str, str]:
    """Renames the labels whose files now come under other names. Returns those, old to new.

    `known` pairs each image as it is given with the row that the gallery has for it.
    """
    labels, stayed, seen = tables.labels, set(), set(lost)
    went = defaultdict[int, Counter[tuple[str, str]]](Counter)
    for given, row in known:
        seen.add(row.id)
        if given.source_label and _follows_its_folder(row):
            root = labels.current(row.label_id)
            if folded(given.source_label) != folded(row.source_label):
                went[root][row.source_label, given.source_label] += 1
            elif given.identity == row.identity:
                stayed.add(root)
    moves, has_others = {}, set()
    for root in went.keys() - stayed:
        (pair, count), rows = went[root].most_common(1)[0], tables.images.listed(labels.name(root))
        own = [row for row in rows if row.id not in lost and _follows_its_folder(row)]
        if 2 * count > len(own) and seen.issuperset(row.id for row in own):
            moves[root] = pair
            if sum(row.id not in lost for row in rows) > count:
                has_others.add(root)
    names = {root: new for root, (_, new) in moves.items()}
    spelt = labels.look_alikes(names.values())
    names = {root: spelt.get(name, name) for root, name in names.items()}
    # Files that join another class's folder take only their own images there.
    held = {name: labels.find(name) for name in labels.sizes(names.values())}
    while joining := [x for x in has_others & names.keys() if held.get(names[x], x) not in names]:
        names = {root: name for root, name in names.items() if root not in joining}
    labels.rename({root: name for root, name in names.items() if name != labels.name(root)})
    return dict(moves[root] for root in names)


class Naming:
    """The label for each name that the images to add come with."""

    def __init__(
        self,
        tables: Tables,
        incoming: Sequence[ImageToAdd],
        known: Iterable[tuple[Row, Row]],
        vacated: Collection[str],
    ) -> None:
        """`vacated` are names that their folders have just given up."""
        self._tables, self._labels, self._vacated = tables, tables.labels, vacated
        names = {image.label for image in incoming}
        self.told_apart = _told_apart(incoming)
        self.spellings = tables.labels.look_alikes(names - self.told_apart)
        """The given names that the gallery spells in another way."""
        self.followed: dict[str, str] = {}
        """The given names whose labels were renamed, or retired: those map to ""."""
        self._targets: dict[tuple, Target | None] = {}
        self._of_siblings: dict[tuple[int, str], int] = {}
        for given, row in known:
            if given.kept and given.label == self._labels.get(row.label_id).name:
                self._of_siblings[0, given.label] = row.label_id
            elif given.source_label == row.source_label and not row.corrected:
                self._of_siblings[given.source, row.source_label] = row.label_id

    def literal(self, name: str) -> Target:
        return Target(self.spellings.get(name, name))

    def of_class(self, source: int, name: str, follows_names: bool = True) -> Target | None:
        """The label of the class's other images, else the last of that name. None if retired."""
        if (key := (source, name, follows_names)) not in self._targets:
            self._targets[key] = target = self._target(source, name, follows_names)
            if target is None or folded(target.name) != folded(name):
                self.followed[name] = target.name if target else ""
        return self._targets[key]

    def _target(self, source: int, name: str, follows_names: bool) -> Target | None:
        labels, id = self._labels, self._of_siblings.get((source, name))
        if not id or labels.is_retired(id):
            id = labels.former(name) if follows_names and name not in self._vacated else None
            if id and not (labels.is_retired(id) or self._still_goes_by(id, name)):
                id = None
        if not id:
            return self.literal(name)
        return None if labels.is_retired(id) else Target(labels.name(id), id)

    def _still_goes_by(self, id: int, name: str) -> bool:
        """Not if its folder was renamed: the old name is then free for another class."""
        rows = self._tables.images.listed(self._labels.name(id))
        names = {
            row.source_label for row in rows if row.label_id == id and _follows_its_folder(row)
        }
        return bool(self._labels.name(id)) and (not names or name in names)


def _follows_its_folder(row: Row) -> bool:
    return bool(row.label and row.source_label) and not (row.corrected or row.removed)


def _told_apart(incoming: Sequence[ImageToAdd]) -> set[str]:
    """Labels that look the same, but stand side by side in one folder or list, as "a" and "A"."""
    alike = defaultdict(set)
    for part, label in {(x.part, x.label) for x in incoming}:
        alike[part, folded(label)].add(label)
    return {label for labels in alike.values() if len(labels) > 1 for label in labels}
