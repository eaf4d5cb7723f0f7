"""Vectors in, matches and decisions out."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from metric_learning.config.serving import MatchOptions
from metric_learning.index.deciding.decision import decide
from metric_learning.index.deciding.evidence import NEIGHBOURS, Neighbourhood
from metric_learning.index.deciding.rule import Rule
from metric_learning.index.results import Match, Record, SearchResult
from metric_learning.index.searching.gallery import Gallery
from metric_learning.readers.images import Images
from metric_learning.readers.wording import examples
from metric_learning.store.images import Where
from metric_learning.store.records import Row

_QUERIES_AT_ONCE, _LABELS_CACHED = 1024, 256

logger = logging.getLogger(__name__)


def record_of(row: Row) -> Record:
    return Record(row.id, row.path, row.label or None, row.box, row.attributes)


def _match(row: Row, score: float) -> Match:
    return Match(row.path, row.label or None, score, row.box, row.id, dict(row.attributes))


def _nearest(
    gallery: Gallery, queries: np.ndarray, k: int, where: Where, shown: int
) -> Iterator[tuple[np.ndarray, list[Match]]]:
    """For each query the ids of its k nearest images, and the first `shown` of them as matches."""
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        ids, scores = gallery.nearest(queries[start : start + _QUERIES_AT_ONCE], k, where)
        scores = scores.clip(-1, 1)
        order = np.lexsort((ids, -scores))
        ids, scores = np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1)
        rows = gallery.rows(ids[:, :shown])
        for found, best in zip(ids, scores[:, :shown].tolist(), strict=True):
            yield found, [_match(rows[id], score) for id, score in zip(found, best, strict=False)]


def answers(
    gallery: Gallery,
    rule: Rule,
    parts: Sequence[Images],
    queries: np.ndarray,
    options: MatchOptions,
    where: Where,
) -> list[SearchResult]:
    vectors_of = lru_cache(_LABELS_CACHED)(partial(gallery.vectors_of, where=where))
    asked = [(part.paths[i], part.box(i)) for part in parts for i in range(len(part))]
    nearest = _nearest(gallery, queries, max(options.top_k, NEIGHBOURS), where, options.top_k)
    share = len(gallery.tables.images.ids_with(where)) / gallery.state.images if where else 1
    results = []
    for (name, box), query, (ids, matches) in zip(asked, queries, nearest, strict=True):
        ids = ids[:NEIGHBOURS]
        labels, vectors = gallery.labels(ids), gallery.vectors(ids)
        decision = decide(rule, Neighbourhood(query, labels, vectors, vectors_of), options, share)
        results.append(
            SearchResult(
                name,
                matches,
                decision.threshold,
                decision.matched,
                decision.label,
                decision.confidence,
                decision.candidates,
                list(box) if box else None,
            )
        )
    if results and not results[0].matches:
        pairs = [f"{key}={value}" for key, value in where.items()]
        logger.warning("No image of the index has %s.", examples(pairs))
    return results


def neighbours_of(gallery: Gallery, ids: list[int], k: int, where: Where) -> list[list[Match]]:
    nearest = _nearest(gallery, gallery.vectors(ids), k + 1, where, k + 1)
    return [
        [match for match in matches if match.id != own][:k]
        for own, (_, matches) in zip(ids, nearest, strict=True)
    ]
