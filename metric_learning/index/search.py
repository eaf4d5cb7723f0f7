"""A search: describe the photos, retrieve candidates, and decide."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

from metric_learning.config.serving import MatchOptions
from metric_learning.index.deciding.decision import decide
from metric_learning.index.deciding.evidence import MOST_A_LABEL, NEIGHBOURS, Neighbourhood
from metric_learning.index.deciding.rate import check_rate
from metric_learning.index.deciding.rule import Rule
from metric_learning.index.description.queries import describe
from metric_learning.index.model import IndexModel
from metric_learning.index.results import SearchResult
from metric_learning.index.retrieval.vectors import Retrieved, matches_of, retrieve, vectors_of
from metric_learning.readers.images import Images
from metric_learning.readers.wording import examples
from metric_learning.store.base import Store
from metric_learning.store.records import State, Where
from metric_learning.store.tables import Tables

_LABELS_CACHED = 256

logger = logging.getLogger(__name__)


def search(
    store: Store,
    model: IndexModel,
    current_rule: Callable[[], Rule],
    parts: Sequence[Images],
    options: MatchOptions,
    where: Where,
) -> list[SearchResult]:
    while True:  # again only if the index is rebuilt meanwhile
        state, rule = store.state() or State(), current_rule()
        check_rate(rule.calibration, options, state.images)
        described = describe(model, parts)
        with store.searching() as tables:
            if tables.state.fingerprint == described.fingerprint == state.fingerprint:
                found = retrieve(tables, described.queries, max(options.top_k, NEIGHBOURS), where)
                return list(_decided(tables, rule, found, options, where))


def _decided(
    tables: Tables, rule: Rule, retrieved: Iterable[Retrieved], options: MatchOptions, where: Where
) -> Iterator[SearchResult]:
    of_label = lru_cache(_LABELS_CACHED)(
        partial(vectors_of, tables, most=MOST_A_LABEL, where=where)
    )
    share = len(tables.images.ids_with(where)) / max(1, tables.state.images) if where else 1
    if not share:
        pairs = [f"{key}={value}" for key, value in where.items()]
        logger.warning("No image of the index has %s.", examples(pairs))
    for found in retrieved:
        query, vectors = found.query, tables.vectors(found.ids[:NEIGHBOURS])
        around = Neighbourhood(query.vector, found.labels[:NEIGHBOURS], vectors, of_label)
        decision = decide(rule, around, options, share)
        yield SearchResult(
            query.name,
            matches_of(tables, found, options.top_k),
            decision.threshold,
            decision.matched,
            decision.label,
            decision.confidence,
            decision.candidates,
            query.box,
        )
