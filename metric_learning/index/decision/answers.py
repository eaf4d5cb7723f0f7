"""Applies a rule to what a search has found in a stored gallery, and makes its results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from metric_learning.config.search import MatchOptions
from metric_learning.index.decision.fitting import ENOUGH_SAMPLES
from metric_learning.index.decision.rule import (
    NEIGHBOURS,
    SAME_PICTURE,
    Decision,
    Policy,
    Rule,
    Shortlist,
    strength_of,
)
from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.pooling import NOT_COMPARED
from metric_learning.index.results import SearchResult
from metric_learning.index.retrieval import Retrieved, best_of_each_label, matches_of
from metric_learning.metrics.embeddings import unit_length
from metric_learning.store.tables import Tables

_POINTS_IN_COSINE = 0.2  # what matched points add to a cosine, when images are put in order
_LOW_RATE = 0.01  # below it, a threshold needs many probes
_REMOTE = 0.5  # standard deviations by which queries of another kind respond more weakly
_BY_CHANCE = 2.5  # standard errors


class Answerer:
    def __init__(self, tables: Tables, rule: Rule, policy: Policy) -> None:
        self._tables, self.rule, self._policy = tables, rule, policy
        self._weaknesses: list[float] = []

    def usable(self, photos: Sequence[DescribedQuery]) -> Sequence[DescribedQuery]:
        """A poor frame is left out, unless all are poor."""
        return [photo for photo in photos if not self._is_poor(photo.flaw)] or photos

    def pooled(self, photos: Sequence[DescribedQuery]) -> DescribedQuery:
        """One query, with which to retrieve for all these photos."""
        if len(photos := self.usable(photos)) == 1:
            return photos[0]
        vectors = np.stack([photo.vector for photo in photos])
        vector = unit_length((self.rule.space.shares(vectors) @ vectors)[None])[0]
        return replace(photos[0], vector=vector)

    def result(
        self,
        photos: Sequence[DescribedQuery],
        found: Retrieved,
        local: np.ndarray | None,
        options: MatchOptions,
    ) -> SearchResult:
        usable, scores, points = self.usable(photos), np.array(found.scores), {}
        flaw = usable[0].flaw if self._is_poor(usable[0].flaw) and not found.copies else None
        decision = self._decision(usable, found, local, flaw)
        if local is not None:
            counts, evidence, _ = local.max(axis=0).T
            points = {row: int(x) for row, x in enumerate(counts) if x != NOT_COMPARED}
            scores += _POINTS_IN_COSINE * strength_of(evidence)
        order = np.lexsort((-scores, ~np.isin(found.ids, found.copies))).tolist()
        best = best_of_each_label(found, order)
        shown = (best if options.one_per_label else order)[: options.top_k]
        leading = [x for name in decision.candidates[:2] for x in best if found.labels[x] == name]
        rows = [*{*shown, *leading}]
        matches = dict(zip(rows, matches_of(self._tables, found, rows, points), strict=True))
        first, runner_up, *_ = *(matches[row] for row in leading), None, None
        return SearchResult(
            photos[0].name,
            [matches[row] for row in shown],
            **vars(decision),
            box=photos[0].box,
            queries=[x.name for x in photos] if options.together or options.by_sequence else None,
            flaw=flaw,
            first=first,
            runner_up=runner_up,
            digest=photos[0].digest,
        )

    def warnings(self, results: Sequence[SearchResult]) -> Iterator[str]:
        """What the user should know about these results."""
        rate, samples = self._policy.false_match_rate, self.rule.samples
        if self._policy.closed_set or self._policy.threshold is not None:
            return
        if rate < _LOW_RATE and rate * (self._tables.state.images + samples) < 1:
            yield (
                f"This gallery is too small to show a false match rate of {rate:g}, so its "
                "threshold is an extrapolation. `index calibrate --data` with more sample queries "
                "firms it up."
            )
        count, matched = len(self._weaknesses), sum(result.matched for result in results)
        is_remote = sum(self._weaknesses) > _REMOTE * count + _BY_CHANCE * count**0.5
        if is_remote and 2 * matched < len(results) and samples < ENOUGH_SAMPLES:
            yield (
                "These queries look unlike the gallery's images as a whole, so few of them can be "
                "named. If your queries are usually like this, give some with their labels to "
                "`index calibrate --data`."
            )

    def _decision(
        self,
        photos: Sequence[DescribedQuery],
        found: Retrieved,
        local: np.ndarray | None,
        flaw: str | None,
    ) -> Decision:
        needed = self.rule.cosine_needed(self._policy)
        if not found.ids:
            return Decision("no_match", None, 0.0, [], needed)
        is_counted = np.arange(len(found.ids)) < NEIGHBOURS  # so that top_k changes no verdict
        if local is not None:
            is_counted |= (local[..., 0] != NOT_COMPARED).any(axis=0)
        copies = {found.labels[found.ids.index(id)] for id in found.copies}
        if self._policy.threshold is None:  # a threshold speaks of the cosine alone
            flaws = self._tables.images.flaws_by_id(found.ids)
            is_counted &= [not self._is_poor(flaws.get(id)) for id in found.ids]
            if flaw or not (copies or is_counted.any()):
                return Decision("unsure", None, 0.0, [], needed)
        rows = np.flatnonzero(is_counted).tolist() or [0]
        copies |= {found.labels[row] for row in rows if found.scores[row] >= SAME_PICTURE}
        shortlist = Shortlist(
            np.stack([photo.vector for photo in photos]),
            self._tables.vectors([found.ids[row] for row in rows]),
            [found.labels[row] for row in rows],
            None if local is None else local[:, rows].clip(0),
            found.mirrored,
        )
        evidence = self.rule.space.evidence(shortlist)
        self._weaknesses.append(self.rule.usual_response.weakness(evidence))
        return self.rule.decide(evidence, self._policy, copies)

    def _is_poor(self, flaw: str | None) -> bool:
        return bool(flaw) and flaw not in self.rule.usual_flaws
