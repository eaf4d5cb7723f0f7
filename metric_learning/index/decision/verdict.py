"""Match, unsure or no match: the answer to one query, from its candidates' evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from metric_learning.config.serving import DEFAULT_FALSE_MATCH_RATE
from metric_learning.index.decision.evidence import (
    CANDIDATES,
    NEIGHBOURS,
    LabelSummary,
    Neighbourhood,
    evidence_in,
)
from metric_learning.index.decision.impostors import bar_at
from metric_learning.index.decision.rule import Judge, Rule
from metric_learning.index.local.verified import Verified
from metric_learning.index.results import Verdict
from metric_learning.metrics.calibration import SAME_PICTURE
from metric_learning.metrics.embeddings import NO_LABEL
from metric_learning.store.tables import Tables

LEAST_CONFIDENCE = 0.2
"""A match has at least this at the default rate, and "no match" always has less."""
_LABELS_CACHED = 1024


@dataclass(frozen=True)
class Policy:
    false_match_rate: float = DEFAULT_FALSE_MATCH_RATE
    threshold: float | None = None
    closed_set: bool = False


def least_confidence(policy: Policy) -> float:
    """Who raises the rate asks for doubtful matches too."""
    return LEAST_CONFIDENCE if policy.false_match_rate <= DEFAULT_FALSE_MATCH_RATE else 0


@dataclass(frozen=True)
class Shortlist:
    """A query with its retrieved images: the nearest by their vectors, and then the nominated."""

    query: np.ndarray
    labels: Sequence[str]
    vectors: np.ndarray
    is_plain: bool = False
    """Whether the query has a plain background."""
    gains: Mapping[int, float] = field(default_factory=dict)
    proofs: Mapping[int, float] = field(default_factory=dict)
    """By row: what local features add to an image's cosine in the ranking, and in the verdict."""

    @classmethod
    def of(cls, tables: Tables, verified: Verified) -> "Shortlist":
        found = verified.retrieved
        rows = sorted({*range(min(NEIGHBOURS, len(found.ids))), *verified.gains})
        return cls(
            found.query.vector,
            [found.labels[row] for row in rows],
            tables.vectors([found.ids[row] for row in rows]),
            found.query.is_plain,
            {rows.index(row): gain for row, gain in verified.gains.items()},
            {rows.index(row): proof for row, proof in verified.proofs.items()},
        )

    def by_label(self, values: Mapping[int, float]) -> dict[str, float]:
        """Each label's best, where that is above 0."""
        rising = sorted(values.items(), key=lambda item: item[1])
        return {self.labels[row]: x for row, x in rising if x and self.labels[row] != NO_LABEL}


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    label: str | None
    confidence: float
    candidates: list[str]
    threshold: float


class Decider:
    """Applies a rule to one state of a gallery, whose labels' vectors `vectors_of` gives."""

    def __init__(self, rule: Rule, policy: Policy, vectors_of: Callable[[str], np.ndarray]) -> None:
        self._rule, self._policy, self._vectors_of = rule, policy, vectors_of
        self._summary = lru_cache(_LABELS_CACHED)(self._summarised)
        own = rule.threshold(policy.false_match_rate)
        self.threshold = own if policy.threshold is None else policy.threshold

    def __call__(self, found: Shortlist) -> Decision:
        if not len(found.labels):
            return Decision("no_match", None, 0.0, [], self.threshold)
        judge = self._rule.judge_for(found.is_plain)
        cosines = (found.vectors @ found.query).clip(-1, 1)
        names, scores = self._ranked(judge, found)
        nearest = int(cosines.argmax())
        if copies := {
            found.labels[row] for row in np.flatnonzero(cosines >= SAME_PICTURE).tolist()
        }:
            return self._itself(sorted(copies - {NO_LABEL}), names)
        verdict, confidence = self._judged(judge, scores)
        if self._policy.threshold is not None:
            if cosines[nearest] >= self.threshold:
                return self._match(found.labels[nearest], confidence, names)
            verdict = "unsure" if verdict == "match" else verdict
        elif verdict == "match":
            return self._match(names[0], confidence, names)
        else:
            fused = cosines + [found.proofs.get(row, 0) for row in range(len(cosines))]
            if found.labels[fused.argmax()] == NO_LABEL:
                return self._unlabelled(float(fused.max()), confidence, names)
        return Decision(verdict, None, confidence, names, self.threshold)

    def _ranked(self, judge: Judge, found: Shortlist) -> tuple[list[str], np.ndarray]:
        """The candidates in the order of the ranking, with their scores for the verdict."""
        gains, proofs = found.by_label(found.gains), found.by_label(found.proofs)
        around = Neighbourhood(
            judge.correction.of_queries(found.query[None])[0],
            found.labels,
            judge.correction.of_gallery(found.vectors),
            lambda label: self._summary(found.is_plain, label),
        )
        names, columns = evidence_in(around, judge.scale, list(gains))
        ranks, scores = (
            columns @ judge.weights
            + np.array([x.get(name, 0) for name in names]) / judge.scale.spread
            for x in (gains, proofs)
        )
        order = np.argsort(-ranks, kind="stable")[:CANDIDATES]
        return [names[place] for place in order], scores[order]

    def _judged(self, judge: Judge, scores: np.ndarray) -> tuple[Verdict, float]:
        if not len(scores):
            return "no_match", 0.0
        if self._policy.closed_set:
            return "match", float(1 / np.exp(judge.slope * np.minimum(scores - scores[0], 0)).sum())
        rate = self._policy.false_match_rate
        confidence = float(np.exp(-np.logaddexp(0, judge.slope * (judge.even_score - scores[0]))))
        if scores[0] >= bar_at(judge.bars, rate) and confidence >= least_confidence(self._policy):
            return "match", confidence
        is_absent = confidence < LEAST_CONFIDENCE and scores[0] < judge.floor
        return "no_match" if is_absent else "unsure", confidence

    def _itself(self, labels: list[str], names: list[str]) -> Decision:
        """The gallery holds this very picture, under these labels."""
        if len(labels) < 2 or self._policy.closed_set or self._policy.threshold is not None:
            return self._match(min(labels, default=NO_LABEL), 1 / max(len(labels), 1), names)
        return Decision("unsure", None, 1 / len(labels), labels[:CANDIDATES], self.threshold)

    def _unlabelled(self, cosine: float, confidence: float, names: list[str]) -> Decision:
        """The best image has no label, so its cosine alone can speak for it."""
        if cosine >= self.threshold or self._policy.closed_set:
            return self._match(NO_LABEL, confidence, names)
        is_remote = cosine < self._rule.cosine_bars[0] and confidence < LEAST_CONFIDENCE
        return Decision(
            "no_match" if is_remote else "unsure", None, confidence, names, self.threshold
        )

    def _match(self, label: str, confidence: float, names: list[str]) -> Decision:
        names = list(dict.fromkeys([label, *names]))[:CANDIDATES] if label else names
        return Decision("match", label or None, confidence, names, self.threshold)

    def _summarised(self, is_plain: bool, label: str) -> LabelSummary:
        judge = self._rule.judge_for(is_plain)
        return LabelSummary.of(judge.correction.of_gallery(self._vectors_of(label)), judge.scale)
