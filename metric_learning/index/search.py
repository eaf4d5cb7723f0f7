"""A search: describe the photos, retrieve candidates, verify them, and decide."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

from metric_learning.config.search import MatchOptions
from metric_learning.index.decision.evidence import MOST_A_LABEL, NEIGHBOURS
from metric_learning.index.decision.stored_rule import StoredRule, policy_of
from metric_learning.index.decision.verdict import Decider, Decision, Shortlist
from metric_learning.index.description.queries import describe
from metric_learning.index.local.shortlist import LocalUse, Nominator
from metric_learning.index.local.verified import Verified, verify
from metric_learning.index.model import IndexModel
from metric_learning.index.results import SearchResult
from metric_learning.index.retrieval import matches_of, retrieve, vectors_of
from metric_learning.messages import examples
from metric_learning.readers.images import Images
from metric_learning.store.base import Store
from metric_learning.store.records import Where
from metric_learning.store.tables import Tables

_QUERIES_AT_ONCE = 1024  # their local features take 60 MB

logger = logging.getLogger(__name__)


class Searcher:
    def __init__(self, store: Store, model: IndexModel, rule: StoredRule) -> None:
        self._store, self._model, self._rule, self.nominator = store, model, rule, Nominator()

    def search(
        self, parts: Sequence[Images], options: MatchOptions, where: Where
    ) -> list[SearchResult]:
        results = []
        for some in _in_batches(parts):
            while (found := self._search(some, options, where)) is None:
                pass  # the index was rebuilt meanwhile
            results += found
        if where and results and not results[0].matches:
            pairs = [f"{key}={value}" for key, value in where.items()]
            logger.warning("No image of the index has %s.", examples(pairs))
        return results

    def _search(
        self, parts: Sequence[Images], options: MatchOptions, where: Where
    ) -> list[SearchResult] | None:
        (embedder, fingerprint), rule = self._model.current(), self._rule.current(where)
        with self._store.reading() as tables:
            use, policy = LocalUse.read(tables), policy_of(tables, options)
        queries = describe(embedder, parts, bool(rule.plain), locally=bool(use.weight))
        with self._store.searching() as tables:
            if tables.state.fingerprint != fingerprint:
                return None
            allowed = tables.images.ids_with(where) if where and use.weight else None
            decide = Decider(rule, policy, partial(vectors_of, tables, MOST_A_LABEL, where))
            results = []
            for nearest in retrieve(tables, queries, max(options.top_k, NEIGHBOURS), where):
                retrieved = self.nominator.with_nominees(tables, nearest, allowed)
                verified = verify(tables, retrieved, use)
                decision = decide(Shortlist.of(tables, verified))
                results.append(_result(tables, verified, decision, options.top_k))
        self._rule.warn_of_doubts(rule, policy, queries, results)
        return results


def _result(tables: Tables, verified: Verified, decision: Decision, top_k: int) -> SearchResult:
    query = verified.retrieved.query
    matches = matches_of(tables, verified.retrieved, verified.order[:top_k], verified.points)
    return SearchResult(query.name, matches, box=query.box, **vars(decision))


def _in_batches(parts: Sequence[Images]) -> Iterator[list[Images]]:
    batch: list[Images] = []
    for part in parts:
        for start in range(0, len(part), _QUERIES_AT_ONCE):
            batch.append(part.take(range(start, min(start + _QUERIES_AT_ONCE, len(part)))))
            if sum(map(len, batch)) >= _QUERIES_AT_ONCE:
                yield batch
                batch = []
    if batch:
        yield batch
