"""The gallery images whose vectors lie nearest to a query's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
    """A query's nearest gallery images, best first."""

    query: DescribedQuery
    ids: list[int]
    scores: list[float]
    labels: list[str]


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


def matches_of(tables: Tables, found: Retrieved, count: int) -> list[Match]:
    rows = _all_of(ids := found.ids[:count], tables.images.by_id)
    return [
        Match(row.path, row.label or None, score, row.box, row.id, row.attributes)
        for row, score in zip(map(rows.__getitem__, ids), found.scores, strict=False)
    ]


def neighbours_of(tables: Tables, ids: list[int], k: int, where: Where) -> list[list[Match]]:
    queries = [DescribedQuery("", None, vector) for vector in tables.vectors(ids)]
    return [
        [match for match in matches_of(tables, found, k + 1) if match.id != own][:k]
        for own, found in zip(ids, retrieve(tables, queries, k + 1, where), strict=True)
    ]


def vectors_of(tables: Tables, label: str, most: int, where: Where | None = None) -> np.ndarray:
    """Those of the label's newest images."""
    return tables.vectors(tables.images.newest_ids(label, where, most))


def _all_of(ids: list[int], read: Callable[[list[int]], dict[int, Found]]) -> dict[int, Found]:
    if len(found := read(ids)) < len(ids):
        raise Damaged("rows are missing")
    return found
