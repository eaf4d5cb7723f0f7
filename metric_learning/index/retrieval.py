"""The gallery images whose vectors lie nearest to a query's."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.results import Match
from metric_learning.store.records import Damaged, Where
from metric_learning.store.sql import batches
from metric_learning.store.tables import Tables

Found = TypeVar("Found")
_QUERIES_AT_ONCE = 1024


@dataclass(frozen=True)
class Retrieved:
    """A query's nearest gallery images, best first, and then those that were nominated."""

    query: DescribedQuery
    ids: list[int]
    scores: list[float]
    labels: list[str]
    to_verify: list[int] = field(default_factory=list)
    """The rows whose local features are worth comparing."""

    def without(self, ids: Collection[int]) -> "Retrieved":
        rows = [row for row, id in enumerate(self.ids) if id not in ids]
        columns: list[list] = [self.ids, self.scores, self.labels]
        return Retrieved(self.query, *([column[row] for row in rows] for column in columns))


def retrieve(
    tables: Tables, queries: Sequence[DescribedQuery], k: int, where: Where
) -> Iterator[Retrieved]:
    for some in batches(queries, _QUERIES_AT_ONCE):
        ids, scores = tables.nearest(np.stack([query.vector for query in some]), k, where)
        scores = scores.clip(-1, 1)
        order = np.lexsort((ids, -scores))
        ids, scores = np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1)
        labels = _all_of(np.unique(ids).tolist(), tables.images.labels_by_id)
        for query, own, best in zip(some, ids.tolist(), scores.tolist(), strict=True):
            yield Retrieved(query, own, best, [labels[id] for id in own])


def matches_of(
    tables: Tables, found: Retrieved, rows: Sequence[int], points: Mapping[int, int]
) -> list[Match]:
    stored = _all_of([found.ids[row] for row in rows], tables.images.by_id)
    images = ((stored[found.ids[row]], found.scores[row], points.get(row)) for row in rows)
    return [
        Match(x.path, x.label or None, score, x.box, x.id, x.attributes, count)
        for x, score, count in images
    ]


def neighbours_of(tables: Tables, ids: list[int], k: int, where: Where) -> list[list[Match]]:
    queries = [DescribedQuery("", None, vector) for vector in tables.vectors(ids)]
    found = zip(ids, retrieve(tables, queries, k + 1, where), strict=True)
    others = (each.without({own}) for own, each in found)
    return [matches_of(tables, each, range(min(k, len(each.ids))), {}) for each in others]


def vectors_of(tables: Tables, most: int, where: Where | None, label: str) -> np.ndarray:
    """Those of the label's newest images."""
    return tables.vectors(tables.images.newest_ids(label, where, most))


def _all_of(ids: list[int], read: Callable[[list[int]], dict[int, Found]]) -> dict[int, Found]:
    if len(found := read(ids)) < len(ids):
        raise Damaged("rows are missing")
    return found
