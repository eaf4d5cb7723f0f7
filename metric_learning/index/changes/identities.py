"""The labels that follow from the reviewers' decisions.

Photos are linked by "same", and by a label that a person gave them. An identity is a connected
component of those links, so a changed answer joins two components or parts one.
"""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from metric_learning.index.changes.editing import relabelled
from metric_learning.messages import counted, quoted
from metric_learning.store.history import EditedValue
from metric_learning.store.records import Row
from metric_learning.store.reviews import Pair, standing, verdicts
from metric_learning.store.tables import Tables


def is_unnamed(label: str) -> bool:
    """No label, or one that the review made, and so may merge with another."""
    return not label or re.fullmatch(r"identity \d+", label) is not None


@dataclass
class Regrouping:
    """What a pair's verdict would do to the labels."""

    moves: list[tuple[Row, str]] = field(default_factory=list)
    question: str = ""
    """What to ask first, if it splits or joins something that a person has named."""
    keep_home: Collection[int] = ()
    """Photos whose present label is remembered, so that a changed answer can bring them back."""
    joined_to: Row | None = None
    """If one named label joins another whole, the other's photo."""
    is_held: bool = False
    """The two stay under one label, since other decisions link them."""

    def described(self) -> list[dict[str, Any]]:
        return [
            {"id": row.id, "path": row.path, "before": row.label or None, "after": label or None}
            for row, label in self.moves
            if not row.removed
        ]

    def carry_out(self, tables: Tables) -> None:
        groups: dict[tuple[str, str], list[Row]] = {}
        for row, label in self.moves:
            groups.setdefault((row.label, label), []).append(row)
        for (old, new), rows in groups.items():
            earlier = tables.reviews.given_labels(old, [row.id for row in rows])
            given = {row.id: earlier.get(row.id, old) for row in rows}
            if not is_unnamed(old):
                given |= {id: old for id in self.keep_home if id in given}
            tables.put([relabelled(row, new) for row in rows])
            tables.reviews.note_moves(new, given)
            if old and new:
                _move_samples(tables, old, new, bool(self.joined_to))
        if photo := self.joined_to:  # the name stays with it when they are parted again
            tables.reviews.note_moves(photo.label, {photo.id: photo.label})


def follow_undone(tables: Tables, edit: EditedValue) -> bool:
    """After a decision was reversed. False if no link came or went, and its moves must go back."""
    low, high, _ = json.loads(edit.subject)
    is_about_link = any(facts and facts["same"] for facts in (edit.before, edit.after))
    if is_about_link := is_about_link or any(x.same for x in tables.reviews.of_pair(low, high)):
        regrouping(tables, (low, high)).carry_out(tables)
    return is_about_link


def regrouping(tables: Tables, pair: Pair) -> Regrouping:
    rows, decisions = tables.images.by_id(pair), tables.reviews.of_pair(*pair)
    if len(rows) < 2:
        return Regrouping()
    first, second = rows[pair[0]], rows[pair[1]]
    if verdicts(decisions) != {True}:
        is_shared = first.label and first.label == second.label
        return _parting(tables, first, second) if is_shared else Regrouping()
    if chosen := [each.label for each in standing(decisions) if each.label]:
        return _correcting(tables, first, second, tables.labels.name(chosen[-1]))
    return _joining(tables, first, second)


def _joining(tables: Tables, first: Row, second: Row) -> Regrouping:
    """The lesser joins the greater: a loose photo, an identity, a named label; then by size."""
    if not first.label and not second.label:
        label = _new_identity(tables, first.id)
        return Regrouping([(first, label), (second, label)])
    if first.label == second.label:
        return Regrouping()
    sizes = Counter(tables.labels.sizes([first.label, second.label]))
    lesser, greater = sorted(
        (first, second),
        key=lambda x: (bool(x.label), not is_unnamed(x.label), sizes[x.label], -x.id),
    )
    rows = _photos(tables, lesser.label) if lesser.label else [lesser]
    moves = [(row, greater.label) for row in rows]
    if is_unnamed(lesser.label):
        return Regrouping(moves)
    question = (
        f"this joins two labels: the {counted(sizes[lesser.label], 'photo')} of "
        f"{quoted(lesser.label)} would become {quoted(greater.label)}. Are they one and the same?"
    )
    return Regrouping(moves, question, [lesser.id], greater)


def _correcting(tables: Tables, first: Row, second: Row, label: str) -> Regrouping:
    """Both get `label`, and so does whatever else was found to be the same as they."""
    moving: dict[int, Row] = {}
    for photo in (x for x in (first, second) if label and x.label != label):
        part = _Links(tables, photo.label).part(photo) if photo.label else [photo]
        moving |= {row.id: row for row in part}
    others = [x for x in moving.values() if x not in (first, second) and not x.removed]
    question = ""
    if any(not is_unnamed(row.label) for row in others):
        question = (
            f"earlier decisions link {counted(len(others), 'more photo')} to these two. "
            f"Move all to {quoted(label)}?"
        )
    return Regrouping([(row, label) for row in moving.values()], question, [first.id, second.id])


def _parting(tables: Tables, first: Row, second: Row) -> Regrouping:
    """The label stays with the part that a person gave it to, or else with the larger."""
    label, links = first.label, _Links(tables, first.label)
    links.add_given_labels()
    if links.are_linked(first.id, second.id):
        return Regrouping(is_held=not {first.id, second.id}.isdisjoint(links.given))
    parts = {x.id: links.part(x) for x in (first, second) if not links.are_linked(x.id, label)}
    homes = {id: links.home(id, part) for id, part in parts.items()}
    if len(parts) == 2 and not all(homes.values()):
        del parts[max(parts, key=lambda id: (not homes[id], len(parts[id]), -id))]
    moves = []
    for id, part in parts.items():
        home = homes[id] or (_new_identity(tables, part[0].id) if len(part) > 1 else "")
        moves += [(row, home) for row in part]
    if not is_unnamed(label):
        leaving = counted(sum(not row.removed for row, _ in moves), "photo")
        return Regrouping(moves, f"this splits {quoted(label)}: {leaving} would leave it. Go on?")
    left = links.rows.keys() - {row.id for row, _ in moves}
    if len(left) == 1 and left <= links.given.keys():  # one photo is no identity
        moves += [(links.rows[id], links.given[id]) for id in left]
    return Regrouping(moves)


class _Links:
    """The components among one label's photos. Those in the trash, or erased, still link others."""

    def __init__(self, tables: Tables, label: str) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import

        self._tables, self._label = tables, label
        self.rows = {row.id: row for row in _photos(tables, label)}
        self.given = tables.reviews.given_labels(label, self.rows)
        same = {p: x for p, x in tables.reviews.by_pair().items() if verdicts(x) == {True}}
        linked = {id for pair in same for id in pair}
        inside = self.rows.keys() | (linked - tables.images.by_id(linked).keys())
        self._same = {pair: x for pair, x in same.items() if inside.issuperset(pair)}
        self._sets = DisjointSet([label, *inside, *self.given.values()])
        for pair in self._same:
            self._sets.merge(*pair)

    def add_given_labels(self) -> None:
        """Links those that a person put here, and those of a label that came here whole."""
        for id in self.rows.keys() - self.given.keys():
            self._sets.merge(id, self._label)
        for pair, decisions in self._same.items():
            if any(self._tables.labels.name(x.label) == self._label for x in standing(decisions)):
                self._sets.merge(pair[0], self._label)
        homes = set(self.given.values()) - {""}
        emptied = homes - self._tables.labels.sizes(homes).keys()
        for id, home in self.given.items():
            if home in emptied:
                self._sets.merge(id, home)

    def are_linked(self, first: int, second: int | str) -> bool:
        return bool(self._sets.connected(first, second))

    def part(self, photo: Row) -> list[Row]:
        return [self.rows[id] for id in sorted(self.rows.keys() & self._sets.subset(photo.id))]

    def home(self, id: int, part: list[Row]) -> str:
        """The label that this part had from a person before the review moved it, if any."""
        homes = (self.given.get(x, "") for x in [id, *(row.id for row in part)])
        return next((home for home in homes if home and home != self._label), "")


def _photos(tables: Tables, label: str) -> list[Row]:
    """With those in the trash, which must come back to the right identity."""
    removed = tables.images.by_id(tables.trash.times()).values()
    return tables.images.listed(label) + [row for row in removed if row.label == label]


def _move_samples(tables: Tables, old: str, new: str, is_whole: bool) -> None:
    """Sample queries follow a label that joins another, and return with it."""
    samples = {-each.id: each for each in tables.samples.listed() if each.label == old}
    given = dict.fromkeys(samples, old) if is_whole else {}
    given |= {id: x for id, x in tables.reviews.given_labels(old, samples).items() if x == new}
    tables.samples.put([replace(samples[id], label=new) for id in given])
    tables.reviews.note_moves(new, given)


def _new_identity(tables: Tables, number: int) -> str:
    names = (f"identity {each}" for each in count(number))
    labels = tables.labels
    return next(x for x in names if not (labels.sizes([x]) or labels.successors([x])))
