"""Known or unknown: the answer to one query, from its nearest gallery images."""

from bisect import bisect_right
from dataclasses import dataclass
from operator import neg

import numpy as np

from metric_learning.config.serving import DEFAULT_FALSE_MATCH_RATE, DecisionOptions
from metric_learning.index.deciding.evidence import CANDIDATES, Neighbourhood
from metric_learning.index.deciding.rule import Rule
from metric_learning.metrics.calibration import SAME_PICTURE, Calibration
from metric_learning.metrics.embeddings import NO_LABEL

UNSURE = 0.2
"""From this confidence on, a query without a match may well be one of its candidates."""


@dataclass(frozen=True)
class Decision:
    label: str | None
    matched: bool
    threshold: float | None
    confidence: float
    candidates: list[str]


def decide(
    rule: Rule, around: Neighbourhood, options: DecisionOptions, searched_share: float = 1
) -> Decision:
    """`searched_share` is the part of the gallery that a filter has left."""
    threshold, rate, judge = options.threshold, options.false_match_rate, rule.judge
    if threshold is None and rule.calibration:
        threshold = rule.calibration.threshold(rate)
    if not len(around.labels):
        return Decision(None, False, threshold, 0.0, [])
    cosine, nearest = float(np.clip(around.vectors[0] @ around.query, -1, 1)), around.labels[0]
    passes = threshold is None or cosine >= threshold
    odds = judge.log_odds(around) if judge else {}
    if not odds:
        candidates = [x for x in dict.fromkeys(around.labels) if x != NO_LABEL][:CANDIDATES]
        confidence = _rough_confidence(cosine, rule.calibration) if nearest else 0.0
        return Decision(
            nearest or None if passes else None, passes, threshold, confidence, candidates
        )
    assert judge is not None
    candidates = sorted(odds, key=lambda label: -odds[label])
    if nearest and cosine >= SAME_PICTURE:
        return Decision(nearest, True, threshold, 1.0, _first(nearest, candidates))
    if options.threshold is not None:
        label = nearest or None if passes else None
        candidates = _first(nearest, candidates) if nearest else candidates
    else:
        is_sure = odds[candidates[0]] >= judge.calibration.threshold(rate)
        if searched_share < 1 and rule.calibration:
            # With its rivals filtered out a label wins too easily, so the cosine must agree.
            is_sure &= cosine >= rule.calibration.threshold(
                min(rate / searched_share, max(rate, 0.5))
            )
        label, passes = candidates[0] if is_sure else None, is_sure or (passes and not nearest)
    confidence = float(np.exp(-np.logaddexp(0, -odds[candidates[0]])))
    return Decision(label, passes, threshold, confidence, candidates)


def _first(label: str, candidates: list[str]) -> list[str]:
    return list(dict.fromkeys([label, *candidates]))


def _rough_confidence(cosine: float, calibration: Calibration | None) -> float:
    """A half at the default threshold, and less the more unknown queries come as near."""
    if calibration is None:
        return max(cosine, 0.0)
    share = bisect_right(calibration.stranger_scores, -cosine, key=neg) * calibration.lowest_rate
    return 1 / (1 + max(share, calibration.lowest_rate / 2) / DEFAULT_FALSE_MATCH_RATE)
