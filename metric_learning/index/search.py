"""A search: describe the photos, retrieve candidates, verify them, and decide."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from metric_learning.config.search import MatchOptions
from metric_learning.index.decision.answers import Answerer
from metric_learning.index.decision.rule import NEIGHBOURS
from metric_learning.index.decision.stored_rule import StoredRule, policy_of
from metric_learning.index.description.queries import DescribedQuery, describe
from metric_learning.index.local.pooling import verify_photos
from metric_learning.index.local.shortlist import in_use
from metric_learning.index.model import IndexModel
from metric_learning.index.results import SearchResult
from metric_learning.index.retrieval import retrieve
from metric_learning.inference.embedder import Embedder
from metric_learning.readers.images import Images
from metric_learning.store.base import Store
from metric_learning.store.filters import Filter
from metric_learning.store.tables import Tables
from metric_learning.threads import small_products

_PHOTOS_AT_ONCE = 1024  # their local features take 60 MB

logger = logging.getLogger(__name__)


class Searcher:
    def __init__(self, store: Store, model: IndexModel, rule: StoredRule) -> None:
        self._store, self._model, self._rule = store, model, rule
        self._warned: set[str] = set()
        self._describer: tuple[Embedder, tuple[str, bool]] | None = None

    def search(
        self,
        parts: Sequence[Images],
        options: MatchOptions,
        where: Filter,
        groups: Sequence[Sequence[int]] | None = None,
    ) -> list[SearchResult]:
        """A result for each photo, or for each group of the photos' positions."""
        results = []
        for some, sizes in _in_batches(parts, groups):
            while (found := self._search(some, sizes, options, where)) is None:
                self._describer = None  # the model, or the use of local features, has changed
            results += found
        return results

    def answer(
        self, photos: Sequence[DescribedQuery], options: MatchOptions, where: Filter
    ) -> list[SearchResult]:
        """For photos that are described already."""
        with self._store.searching() as tables:
            return self._answer(tables, [[photo] for photo in photos], options, where)

    def _search(
        self, parts: Sequence[Images], sizes: list[int], options: MatchOptions, where: Filter
    ) -> list[SearchResult] | None:
        """It describes as the last search did, so that it opens the store only once."""
        embedder, (fingerprint, locally) = self._describer or self._current_describer()
        photos = iter(describe(embedder, parts, locally=locally))
        queries = [[next(photos) for _ in range(size)] for size in sizes]
        with self._store.searching() as tables:
            if (tables.state.fingerprint, in_use(tables)) != (fingerprint, locally):
                return None
            return self._answer(tables, queries, options, where)

    def _answer(
        self,
        tables: Tables,
        queries: list[list[DescribedQuery]],
        options: MatchOptions,
        where: Filter,
    ) -> list[SearchResult]:
        policy, labels = policy_of(tables, options), options.top_k * options.one_per_label
        answerer = Answerer(tables, self._rule.read(tables), policy)
        pooled = [answerer.pooled(photos) for photos in queries]
        retrieved = [*retrieve(tables, pooled, max(options.top_k, NEIGHBOURS), where, labels)]
        results = []
        with small_products():
            for photos, nearest in zip(queries, retrieved, strict=True):
                usable = answerer.usable(photos)
                found, local = verify_photos(tables, self._rule.shortlister, nearest, usable, where)
                results.append(answerer.result(photos, found, local, options))
        for message in set(answerer.warnings(results)) - self._warned:
            self._warned.add(message)
            logger.warning("%s", message)
        return results

    def _current_describer(self) -> tuple[Embedder, tuple[str, bool]]:
        embedder, fingerprint = self._model.current()
        with self._store.reading() as tables:
            self._describer = describer = embedder, (fingerprint, in_use(tables))
        return describer


def _in_batches(
    parts: Sequence[Images], groups: Sequence[Sequence[int]] | None
) -> Iterator[tuple[list[Images], list[int]]]:
    """The photos of some whole queries, in their order, with the number of photos in each."""
    places = [(number, row) for number, part in enumerate(parts) for row in range(len(part))]
    queries = [[places[x] for x in group] for group in groups or zip(range(len(places)))]
    batch_of = (np.cumsum([len(query) for query in queries]) - 1) // _PHOTOS_AT_ONCE
    for _, numbered in groupby(enumerate(queries), lambda each: batch_of[each[0]]):
        some = [query for _, query in numbered]
        runs = groupby((place for query in some for place in query), lambda place: place[0])
        yield [parts[x].take([row for _, row in run]) for x, run in runs], [*map(len, some)]
