"""The ways to ask a gallery: with photos, alone or together, with its own image, or in words."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from metric_learning.config.search import MatchOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.index.arguments import Boxes, checked_ids, cut_to
from metric_learning.index.changes.editing import present
from metric_learning.index.decision.stored_rule import policy_of
from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.description.words import WordDescriber
from metric_learning.index.finding import search_things
from metric_learning.index.local.shortlist import in_use
from metric_learning.index.local.verification import stored_features
from metric_learning.index.model import IndexModel
from metric_learning.index.results import SearchResult
from metric_learning.index.retrieval import best_of_each_label, matches_of, retrieve
from metric_learning.index.search import Searcher
from metric_learning.inference.inputs import Pictures, as_parts
from metric_learning.messages import quoted
from metric_learning.readers.images import Images, joined
from metric_learning.readers.sightings import find_sightings
from metric_learning.store.base import Store
from metric_learning.store.filters import NO_FILTER, Conditions, Filter, parse_filter
from metric_learning.store.tables import Tables

logger = logging.getLogger(__name__)


class Querying:
    """Checks a request, and turns it into queries for the stages of a search."""

    def __init__(self, store: Store, model: IndexModel, searcher: Searcher) -> None:
        self._store, self._model, self._searcher = store, model, searcher
        self._words = WordDescriber(store)
        self._has_answered = False  # then a plain search need not open the store to check it

    def search(
        self, images: Pictures | None, where: Conditions, box: Boxes, **given: Any
    ) -> list[SearchResult]:
        wanted, options = parse_filter(where), validated(MatchOptions, given)
        if wanted or not self._has_answered:
            self._check(wanted)
        results = self._results(images, wanted, box, options)
        self._has_answered = bool(results and results[0].matches)
        if results and not self._has_answered:
            self._check(NO_FILTER)
            if wanted:
                logger.warning("No image of the index passes %s.", quoted(str(wanted)))
        return results

    def _check(self, wanted: Filter) -> None:
        with self._store.reading() as tables:
            if not tables.state.images:
                raise InputError(f"the index {self._store.name} is empty.", "`index add` fills it.")
            wanted.check(tables.sql)

    def _results(
        self, images: Pictures | None, wanted: Filter, box: Boxes, options: MatchOptions
    ) -> list[SearchResult]:
        parts = as_parts([] if images is None else images)
        if options.like is not None or options.text is not None:
            if parts or box is not None:
                raise InputError("like and text each take the place of photos. Give only one.")
        elif images is None:
            raise InputError("search for what? Give photos, like or text.")
        if options.find and box is not None:
            raise InputError("box and find each say where the things are. Give one.")
        if options.like is not None:
            with self._store.reading() as tables:
                own = _own_image(tables, options.like)
            return self._searcher.answer([own], options, wanted)
        if options.text is not None:
            return [self._in_words(options.text, options, wanted)]
        search = partial(self._searcher.search, options=options, where=wanted)
        if options.find:
            with self._store.reading() as tables:
                policy = policy_of(tables, options)
            return list(search_things(self._model.finder(), search, parts, policy))
        parts = cut_to(parts, box)
        if options.by_sequence:
            return search(parts, groups=_sightings(parts))
        count = sum(map(len, parts))
        return search(parts, groups=[[*range(count)]] if options.together and count else None)

    def _in_words(self, words: str, options: MatchOptions, where: Filter) -> SearchResult:
        while True:  # again, if the index was rebuilt meanwhile
            state, embedder = self._store.state(), self._model.current()[0]
            assert state is not None
            query = DescribedQuery(words, None, self._words.describe(words, state, embedder))
            with self._store.searching() as tables:
                if tables.state.fingerprint != state.fingerprint:
                    continue
                k = options.top_k
                (found,) = retrieve(tables, [query], k, where, k * options.one_per_label)
                rows = [*range(len(found.ids))]
                rows = best_of_each_label(found, rows) if options.one_per_label else rows
                matches = matches_of(tables, found, rows[:k], {})
            labels = [*dict.fromkeys(match.label for match in matches if match.label)]
            return SearchResult(
                words, matches, 0.0, "unsure" if matches else "no_match", None, 0.0, labels
            )


def _own_image(tables: Tables, id: int) -> DescribedQuery:
    (row,) = present(tables, checked_ids([id]))
    local = stored_features(tables, [row.id]).get(row.id) if in_use(tables) else None
    vector = tables.vectors([row.id])[0]
    return DescribedQuery(row.path, row.box, vector, local, row.digest, left_out=[row.id])


def _sightings(parts: Sequence[Images]) -> list[list[int]]:
    """The positions of each sighting's photos. The queries' own labels play no part."""
    runs = groupby(parts, lambda part: None if type(part) is Images and not part.arrays else part)
    groups: dict[object, list[int]] = {}
    position = 0
    for number, (_, run) in enumerate(runs):
        images = replace(joined([*run]), labels=None)
        boxes = Counter(path for row, path in enumerate(images.paths) if images.box(row))
        for path, sighting in zip(images.paths, find_sightings(images).ids, strict=True):
            # Nothing says which of a photo's several things the other photos show.
            key = position if boxes[path] > 1 else (number, sighting)
            groups.setdefault(key, []).append(position)
            position += 1
    return list(groups.values())
