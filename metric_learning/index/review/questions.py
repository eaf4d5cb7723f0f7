"""The pairs that are still open. A decision is followed by work on what it touched, and no more."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from metric_learning.index.changes.identities import is_unnamed
from metric_learning.index.review.links import (
    GROUP,
    KINDS,
    SUSPECT,
    TRIES,
    UNLABELLED,
    Link,
    find_links,
)
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.reviews import Pair, PairDecision, verdicts
from metric_learning.store.tables import Tables

Identity = str | int
"""A label, or the id of a photo without one."""
_MORE_NEIGHBOURS = 100
_PAIRS_A_TRY = 2 / 3
"""Below 1, because a pair is often a try for both its identities."""


class OpenQuestions:
    """Each unnamed identity, and each photo with a suspect label, has at most one question."""

    def __init__(self, tables: Tables, verified: Iterable[Link] = ()) -> None:
        """`verified` are the pairs of ids that local features match."""
        ids, vectors, labels = tables.everything()
        self.labels: dict[int, str] = {}
        self.members: dict[Identity, set[int]] = defaultdict(set)
        self.unlabelled = 0
        self.decided: set[Pair] = set()
        self.disputed: set[Pair] = set()
        self.counts = Counter[str]()
        self._tries_left = 0
        self._tries_left_of: dict[Identity, int] = {}
        self._removed: dict[int, str] = {}  # the last labels of photos that left the gallery
        self._different: dict[int, set[int]] = defaultdict(set)
        self._links: dict[int, list[Link]] = defaultdict(list)
        self._linked_from: dict[int, set[int]] = defaultdict(set)
        self._suspected: dict[int, str] = {}
        self._question_of: dict[Identity, tuple[frozenset, Link]] = {}
        self._links_of_question: dict[frozenset, set[Link]] = defaultdict(set)
        self._ordered: list[Link] = []
        for id, label in zip(ids, labels, strict=True):
            self._place(id, label)
        for link in verified:
            self._add(link)
        for link in find_links(vectors, labels) if ids else []:
            self._add(link._replace(first=ids[link.first], second=ids[link.second]))
        self._group_leaders = self._one_of_each_group()
        for pair, decisions in tables.reviews.by_pair().items():
            last_labels = decisions[0].low_label, decisions[0].high_label
            self._removed |= zip(pair, map(tables.labels.name, last_labels), strict=True)
            self._read_verdicts(pair, decisions)
        rows = tables.images.by_id(self._removed.keys() - self.labels.keys())
        self._removed |= {id: row.label for id, row in rows.items()}
        for subject in {self.subject(id) for id in self._links}:
            self._ask(tables, subject)

    @property
    def later(self) -> int:
        """About how many more will open, as new identities are tried against their neighbours."""
        return round(self._tries_left * _PAIRS_A_TRY)

    def in_order(self, kind: str | None) -> Iterator[Link]:
        start = bisect_left(self._ordered, (KINDS.index(kind),)) if kind else 0
        for place in range(start, len(self._ordered)):
            if kind not in (None, self._ordered[place].kind):
                return
            yield self._ordered[place]

    def identity(self, id: int) -> Identity:
        return (self.labels[id] if id in self.labels else self._removed.get(id)) or id

    def subject(self, id: int) -> Identity:
        """What a decision on this photo may move: its unnamed identity, or it alone."""
        return self.identity(id) if is_unnamed(self.labels.get(id, "")) else id

    def update(self, tables: Tables, images: set[int], pairs: set[Pair]) -> None:
        """These images' labels or presence, and the decisions on these pairs, have changed."""
        touched = images | {id for pair in pairs for id in pair}
        for id in images:
            touched |= self._linked_from[id] | self._different[id]
        subjects = {*touched, *map(self.identity, touched)}
        for id, row in tables.images.by_id(images).items():
            self._place(id, None if row.removed else row.label)
            self._removed[id] = row.label
        for pair in pairs:
            self.decided.discard(pair)
            self.disputed.discard(pair)
            self._different[pair[0]].discard(pair[1])
            self._different[pair[1]].discard(pair[0])
            self._read_verdicts(pair, tables.reviews.of_pair(*pair))
        for subject in subjects.union(map(self.identity, touched)):
            self._ask(tables, subject)

    def _place(self, id: int, label: str | None) -> None:
        """None takes it out of the gallery."""
        if id in self.labels:
            self.members[old := self.identity(id)].discard(id)
            if not self.members[old]:
                del self.members[old]
            self.unlabelled -= not self.labels.pop(id)
        if label is not None:
            self.labels[id] = label
            self.members[label or id].add(id)
            self.unlabelled += not label

    def _add(self, link: Link) -> None:
        self._links[link.first].append(link)
        self._linked_from[link.second].add(link.first)
        if link.kind == SUSPECT:
            self._suspected[link.first] = self.labels[link.first]

    def _one_of_each_group(self) -> set[int]:
        from scipy.cluster.hierarchy import DisjointSet

        groups = DisjointSet()
        for link in (x for links in self._links.values() for x in links if x.kind == GROUP):
            groups.add(link.first)
            groups.add(link.second)
            groups.merge(link.first, link.second)
        return set(map(min, groups.subsets()))

    def _read_verdicts(self, pair: Pair, decisions: list[PairDecision]) -> None:
        if answers := verdicts(decisions):
            self.decided.add(pair)
        if len(answers) > 1:
            self.disputed.add(pair)
        if False in answers:
            self._different[pair[0]].add(pair[1])
            self._different[pair[1]].add(pair[0])

    def _ask(self, tables: Tables, subject: Identity) -> None:
        """Works out its question again. Two identities that ask about each other are one pair."""
        if subject in self._question_of:
            self._count(*self._question_of.pop(subject), is_open=False)
        self._tries_left -= self._tries_left_of.pop(subject, 0)
        link, tried = self._next_link(tables, subject)
        if link:
            self._question_of[subject] = frozenset([subject, self.identity(link.second)]), link
            self._count(*self._question_of[subject], is_open=True)
            self._tries_left_of[subject] = self._tries_to_come(subject, link, tried)
            self._tries_left += self._tries_left_of[subject]

    def _tries_to_come(self, subject: Identity, link: Link, tried: int) -> int:
        """If each proposed group is a new identity, and all else joins its nearest label."""
        tries = min(TRIES, len(self.members) - 1)
        if link.kind == GROUP:
            leads = not self._group_leaders.isdisjoint(self.members[subject])
            return max(0, tries - tried + 1) if leads else 0
        joins_a_label = tried == 1 and not is_unnamed(self.labels[link.second])
        return 0 if isinstance(subject, int) or joins_a_label else max(0, tries - tried)

    def _count(self, question: frozenset, link: Link, is_open: bool) -> None:
        links = self._links_of_question[question]
        if links:
            self.counts[min(links).kind] -= 1
            del self._ordered[bisect_left(self._ordered, min(links))]
        links.add(link) if is_open else links.discard(link)
        if links:
            self.counts[min(links).kind] += 1
            insort(self._ordered, min(links))

    def _next_link(self, tables: Tables, subject: Identity) -> tuple[Link | None, int]:
        if isinstance(subject, int) and not is_unnamed(label := self.labels.get(subject, "")):
            if self._suspected.get(subject) != label:
                return None, 0
            return self._first_open({subject}, label, is_suspect=True)
        if not (photos := self.members.get(subject)) or not is_unnamed(self.labels[min(photos)]):
            return None, 0
        link, tried = self._first_open(photos, subject)
        if link is None and tried < min(TRIES, len(self.members) - 1):
            self._look_further(tables, photos)
            return self._first_open(photos, subject)
        return link, tried

    def _first_open(
        self, photos: set[int], own: Identity, is_suspect: bool = False
    ) -> tuple[Link | None, int]:
        """The first link to an identity that was not ruled out, and how many were looked at."""
        # A photo is not that identity, and nor is an identity that it helps to form.
        apart = {self.identity(other) for id in photos for other in self._different[id]}
        tried: set[Identity] = set()
        for link in sorted(link for id in photos for link in self._links[id]):
            other = self.identity(link.second)
            if link.second in self.labels and other != own and (link.kind == SUSPECT) == is_suspect:
                tried.add(other)
                if len(tried) > TRIES:
                    break
                if other not in apart:
                    return link, len(tried)
        return None, len(tried)

    def _look_further(self, tables: Tables, photos: set[int]) -> None:
        """The nearest photos of a growing identity end up inside it."""
        own = tables.vectors(ids := sorted(photos))
        mean = unit_length(own.mean(axis=0, keepdims=True))
        around = tables.nearest(mean, len(ids) + _MORE_NEIGHBOURS).ids[0].tolist()
        nearest: dict[Identity, int] = {}
        for id in around:
            if id not in photos:
                nearest.setdefault(self.identity(id), id)
        others = list(nearest.values())[:TRIES]
        for other, scores in zip(others, tables.vectors(others) @ own.T, strict=True):
            first, score = ids[int(np.argmax(scores))], float(scores.max())
            if first not in self._linked_from[other]:
                self._add(Link.of(UNLABELLED, first, other, score, score))
