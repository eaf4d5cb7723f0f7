"""The gallery images whose vectors lie nearest to a query's."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.results import Match
from metric_learning.store.filters import Filter
from metric_learning.store.records import Damaged
from metric_learning.store.sql import batches
from metric_learning.store.tables import Tables

Found = TypeVar("Found")
_QUERIES_AT_ONCE = 1024  # bounds the memory of their neighbours
_DEEPENING = 8  # the factor by which a list with too few labels grows


@dataclass(frozen=True)
class Retrieved:
    """A query's nearest gallery images, best first, and then any that were added to them."""

    query: DescribedQuery
    ids: list[int]
    scores: list[float]
    labels: list[str]
    copies: list[int] = field(default_factory=list)
    """The ids of the images that have the query's very content."""
    mirrored: bool = False
    """Whether the query proved to be a mirror image."""

    def including(self, tables: Tables, ids: Iterable[int]) -> "Retrieved":
        """With those of these images that it lacks, and that are still in the gallery."""
        if not (new := sorted(set(ids).difference(self.ids))):
            return self
        labels = tables.images.labels_by_id(new)
        cosines = np.clip(tables.vectors([*labels]) @ self.query.vector, -1, 1).tolist()
        return replace(
            self,
            ids=[*self.ids, *labels],
            scores=[*self.scores, *cosines],
            labels=[*self.labels, *labels.values()],
        )


def retrieve(
    tables: Tables,
    queries: Sequence[DescribedQuery],
    k: int,
    where: Filter,
    one_per_label: int = 0,
) -> Iterator[Retrieved]:
    """`k` images for each query, and more if it takes more to hold `one_per_label` labels."""
    for some in batches(queries, _QUERIES_AT_ONCE):
        stored = tables.images.by_digest(query.digest for query in some if query.digest)
        allowed = tables.passing(where) if stored else None
        stored = [x for x in stored if not x.removed and (allowed is None or allowed[x.id])]
        for found in _nearest(tables, some, k, where):
            query, depth = found.query, k
            while len(found.ids) == depth and _count_labels(found) < one_per_label:
                (found,) = _nearest(tables, [query], depth := depth * _DEEPENING, where)
            same = (x.id for x in stored if (x.digest, x.box) == (query.digest, query.box))
            copies = [id for id in same if id not in query.left_out]
            yield replace(found.including(tables, copies), copies=copies)


def best_of_each_label(found: Retrieved, order: Iterable[int]) -> list[int]:
    """The first row of each label. An image without a label may show anything, so it stays."""
    first: dict[str | int, int] = {}
    for row in order:
        first.setdefault(found.labels[row] or row, row)
    return list(first.values())


def _count_labels(found: Retrieved) -> int:
    return len(best_of_each_label(found, range(len(found.ids))))


def _nearest(
    tables: Tables, queries: Sequence[DescribedQuery], k: int, where: Filter
) -> list[Retrieved]:
    depth = k + max(len(query.left_out) for query in queries)
    ids, scores = tables.nearest(np.stack([query.vector for query in queries]), depth, where)
    lists = []
    for query, own, cosines in zip(queries, ids, scores.clip(-1, 1), strict=True):
        order = np.lexsort((own, -cosines))
        order = order[~np.isin(own[order], [*query.left_out])][:k]
        lists.append((query, own[order].tolist(), cosines[order].tolist()))
    labels = _all_of([*{id for _, own, _ in lists for id in own}], tables.images.labels_by_id)
    return [Retrieved(query, own, best, [labels[id] for id in own]) for query, own, best in lists]


def matches_of(
    tables: Tables, found: Retrieved, rows: Sequence[int], points: Mapping[int, int]
) -> list[Match]:
    stored = _all_of([found.ids[row] for row in rows], tables.images.by_id)
    images = ((stored[found.ids[row]], found.scores[row], points.get(row)) for row in rows)
    return [
        Match(x.path, x.label or None, score, x.box, x.id, x.attributes, count)
        for x, score, count in images
    ]


def neighbours_of(tables: Tables, ids: list[int], k: int, where: Filter) -> list[list[Match]]:
    pairs = zip(ids, tables.vectors(ids), strict=True)
    queries = [DescribedQuery("", None, vector, left_out=[id]) for id, vector in pairs]
    found = retrieve(tables, queries, k, where)
    return [matches_of(tables, each, range(len(each.ids)), {}) for each in found]


def _all_of(ids: list[int], read: Callable[[list[int]], dict[int, Found]]) -> dict[int, Found]:
    if len(found := read(ids)) < len(ids):
        raise Damaged("rows are missing")
    return found
