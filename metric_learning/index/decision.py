"""Known or unknown: the answer to one query, from its nearest gallery images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from metric_learning.config.serving import MatchOptions
from metric_learning.index.rule import Rule
from metric_learning.index.threshold import match_threshold

NEIGHBOURS, MOST_A_LABEL, CANDIDATES = 64, 100, 5
UNSURE = 0.2
"""From this confidence on, a query without a match may well be one of its candidates."""


@dataclass(frozen=True)
class Decision:
    label: str | None
    matched: bool
    threshold: float | None
    confidence: float
    candidates: list[str]
    confidences: list[float]


def check_rate(rule: Rule, options: MatchOptions, gallery_images: int) -> None:
    match_threshold(rule.calibration, options, gallery_images)


def decide(
    rule: Rule,
    query: np.ndarray,
    labels: Sequence[str],
    vectors: np.ndarray,
    vectors_of: Callable[[str], np.ndarray],
    options: MatchOptions,
    filtered: bool = False,
) -> Decision:
    threshold = options.threshold
    if threshold is None and rule.calibration:
        threshold = rule.calibration.threshold(options.false_match_rate)
    if not len(labels):
        return Decision(None, False, threshold, 0.0, [], [])
    scores = (vectors @ query).clip(-1, 1).tolist()
    best: dict[str, float] = {}
    for label, score in zip(labels, scores, strict=True):
        if label and len(best) < CANDIDATES:
            best.setdefault(str(label), max(score, 0.0))
    matched = threshold is None or scores[0] >= threshold
    answer = (str(labels[0]) or None) if matched else None
    return Decision(
        answer, matched, threshold, max(scores[0], 0.0), list(best), list(best.values())
    )
