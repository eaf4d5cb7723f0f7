"""Fits a rule to probes: a regression weighs the evidence, and a quantile gives the threshold.

Every number starts at a prior and moves as probes add up, so a gallery of any size has a rule.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from metric_learning.index.decision.probes import Gallery, Probe
from metric_learning.index.decision.rule import (
    RATES,
    USUAL_RATE,
    Response,
    Rule,
    Scorer,
    at_rate,
    columns_of,
)

UNKNOWN_SHARE = 0.25
"""Confidences are calibrated for so many of the queries being unknown."""

_ALIKE = 0.2  # the correlation of two probes of one label, which thus count as less than two
ENOUGH_SAMPLES = 20  # to learn from

# Only a catalogue scales up weak queries. Other galleries lose more by that than they gain.
_CATALOGUE = 0.3  # the least share of its labels that have a single sighting
_LEAST_COHORT = 15  # labels, to measure a response by
_RESPONSE_DEVIATION = 0.2  # the prior of its logarithm's

# The regression's prior, for the columns and a constant. It is in log odds, and its unit of
# similarity is the threshold at the usual rate.
_PRIOR_WEIGHTS = np.array([6.0, -1.5, -2.0, 5.0, -5.0])
_PRIOR_DEVIATIONS = np.array([2.0, 1.5, 1.5, 2.0, 2.0])
_WEIGHT_LIMITS = [1, -np.inf, -np.inf, 0, -np.inf], [np.inf, 0, 0, np.inf, np.inf]  # their signs
_NEWTON_STEPS = 20
_LEAST_ODDS = -0.5  # log odds at the threshold, since real queries are harder than probes

# The impostors' scores.
_PRIOR_LABELS = 10  # up to here the prior mean grows, as that of random directions would
_HIGHEST_PRIOR_MEAN = 0.4  # in few dimensions
_PRIOR_CLOSENESS = 0.25  # for plain cosines: of the way from that of unrelated pictures to 1
_MEAN_WEIGHT = 3  # probes
_VARIATION = 0.5  # their usual standard deviation, over their mean
_DEVIATION_WEIGHT = 5  # probes
_TAIL_WEIGHT = 1  # probes beyond a quantile, at which it counts as much as the Gumbel curve
_CAUTION = 0.7  # standard errors added to a threshold
# A few labels may by chance hold no two that look alike, as unknown things then will.
_LEAST_THRESHOLD = 0.5  # at the usual rate, as a share of the known probes' mean score
_SIGNIFICANT = 2.0  # standard errors by which samples must contradict a threshold to move it
_GUMBEL = -(np.log(-np.log1p(-RATES)) + np.euler_gamma) * math.sqrt(6) / math.pi
"""The quantiles of a maximum, in standard deviations above its mean."""

_PRIOR_FLOOR = 0.85  # the share of impostors above it; known queries may score as low as they do
_BELOW_FLOOR = 0.03  # the share of known probes that may be told "no match"
_FLOOR_WEIGHT = 30  # probes
_OWN_EASE = 0.7  # real queries may score only this share of what the gallery's own images do
_LEAST_MIRRORED = 3  # known probes that only their mirror image finds
_MIRRORED_RIGHT = 0.9  # the share of those that must find their own label


@dataclass(frozen=True)
class _Table:
    """Probes as arrays, with their candidates padded to one number."""

    rows: np.ndarray
    labels: np.ndarray
    is_known: np.ndarray
    cosines: np.ndarray
    columns: np.ndarray
    is_present: np.ndarray
    is_right: np.ndarray

    @classmethod
    def of(cls, probes: Sequence[Probe], usual_response: Response) -> "_Table":
        shape = len(probes), max((len(x.evidence.candidates) for x in probes), default=1)
        columns, (is_present, is_right) = np.zeros((*shape, 4)), np.zeros((2, *shape), bool)
        for row, (_, label, _, evidence) in enumerate(probes):
            own = row, slice(len(evidence.candidates))
            columns[own], is_present[own] = columns_of(evidence, usual_response), True
            columns[own][evidence.is_other_variant] = 0  # refused, whatever its score
            is_right[own] = [each == label for each in evidence.candidates]
        rows, labels = np.array([x.row for x in probes]), np.array([x.label for x in probes], str)
        is_known = np.array([x.is_known for x in probes], bool)
        cosines = np.array([x.evidence.nearest[1] for x in probes])
        return cls(rows, labels, is_known, cosines, columns, is_present, is_right)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return np.where(self.is_present, self.columns @ weights, -np.inf).max(axis=1)

    def shares(self, chosen: np.ndarray) -> np.ndarray:
        """How much of an independent probe each of the chosen ones is, and 0 for the others."""
        _, classes, sizes = np.unique(self.labels[chosen], return_inverse=True, return_counts=True)
        shares = np.zeros(len(chosen))
        shares[chosen] = 1 / (1 + _ALIKE * (sizes[classes] - 1))
        return shares


def calibrate(
    gallery: Gallery,
    probe: Callable[[Gallery], Sequence[Probe]] = Gallery.probes,
    reported: Collection[int] = (),
) -> Rule:
    """The gallery's own rule, or one that learns from the samples if that names more of them.

    `reported` are the rows of samples that somebody reported as absent.
    """
    galleries = [gallery]
    if gallery.samples - len(reported) >= ENOUGH_SAMPLES:
        galleries.append(replace(gallery, learns_from_samples=True))
    rules = [fit_rule(each, probe(each), reported) for each in galleries]
    return max(
        rules, key=lambda rule: rule.expected.size and at_rate(rule.expected[0, 1:], USUAL_RATE)
    )


def fit_rule(
    gallery: Gallery,
    probes: Sequence[Probe],
    reported: Collection[int] = (),
) -> Rule:
    responses = [x.evidence.response for x in probes if x.row < gallery.size and not x.is_known]
    space, usual_response = gallery.space(), Response()
    if responses and len(space.cohort) >= _LEAST_COHORT and not gallery.learns_from_samples:
        squares = np.var(responses) * len(responses) + _RESPONSE_DEVIATION**2
        deviation = math.sqrt(squares / (len(responses) + 1))
        is_catalogue = gallery.share_of_single_sightings > _CATALOGUE
        usual_response = Response(float(np.mean(responses)), deviation, is_catalogue)
    fit = _Fit(gallery, _Table.of(probes, usual_response), reported)
    scorer = fit.scorer()
    mirrored = [_has_most_points(x) for x in probes if x.evidence.is_mirrored and x.is_known]
    mirrors = sum(mirrored) >= _LEAST_MIRRORED and np.mean(mirrored) > _MIRRORED_RIGHT
    cosines, expected = fit.cosine_thresholds(), fit.expected(scorer)
    return Rule(space, usual_response, scorer, cosines, expected, bool(mirrors))


def _has_most_points(probe: Probe) -> bool:
    return probe.evidence.candidates[probe.evidence.local[:, 1].argmax()] == probe.label


class _Fit:
    def __init__(self, gallery: Gallery, table: _Table, reported: Collection[int]) -> None:
        self._gallery, self._table, unknown = gallery, table, ~table.is_known
        is_own = table.rows < gallery.size
        is_held_out = table.rows >= gallery.size + gallery.samples
        self._labels = max(len(set(gallery.photos.labels[: gallery.size].tolist())), 1)
        self._is_sample = ~is_own & ~is_held_out
        self._own, self._held_out = (table.shares(unknown & x) for x in (is_own, is_held_out))
        self._samples = table.shares(unknown & self._is_sample)
        self._unreported = self._samples * ~np.isin(table.rows, list(reported))

    def scorer(self) -> Scorer:
        table, width = self._table, self._gallery.whitened_width
        prior_mean = min(math.sqrt(min(self._labels, _PRIOR_LABELS) / width), _HIGHEST_PRIOR_MEAN)
        plain = table.scores(_PRIOR_WEIGHTS[:4] / _PRIOR_WEIGHTS[0] * [1, 1, 1, 0])
        unit = max(at_rate(self._thresholds(plain, prior_mean), USUAL_RATE), prior_mean / 2)
        units = np.array([1 / unit, 1 / unit, 1 / unit, 1])
        fitted = self._regression(units)
        slope = fitted[0] / unit
        scores = table.scores(weights := fitted[:4] * units / slope)
        own_known = table.shares(table.is_known & ~self._is_sample)
        least = _LEAST_THRESHOLD * float(own_known @ scores) / max(own_known.sum(), 1)
        thresholds = self._thresholds(scores, prior_mean, least)
        even = min(-fitted[4] / slope, at_rate(thresholds, USUAL_RATE) - _LEAST_ODDS / slope)
        floor, known = at_rate(thresholds, _PRIOR_FLOOR), table.shares(table.is_known)
        if count := known.sum():
            eased = np.where(self._is_sample, scores, _OWN_EASE * scores)
            own = float(_quantiles(eased, known, _BELOW_FLOOR))
            floor += (own - floor) * count / (count + _FLOOR_WEIGHT)
        return Scorer(weights, thresholds, floor, slope, even)

    def expected(self, scorer: Scorer) -> np.ndarray:
        """By the samples, if there are enough."""
        table, is_known = self._table, self._table.is_known
        if (is_known & self._is_sample).sum() >= ENOUGH_SAMPLES / 2:
            is_known = is_known & self._is_sample
        if not is_known.any():
            return np.empty((2, 0))
        scores = np.where(table.is_present, table.columns @ scorer.weights, -np.inf)[is_known]
        is_right = table.is_right[is_known][np.arange(len(scores)), scores.argmax(axis=1)]
        passes = scores.max(axis=1)[:, None] >= [-np.inf, *scorer.thresholds]
        return np.array([is_right, ~is_right]) / len(scores) @ passes

    def cosine_thresholds(self) -> np.ndarray:
        vectors = self._gallery.photos.vectors[: self._gallery.size]
        centre = vectors.sum(axis=0) / (len(vectors) + 1)
        unrelated = float(centre @ centre)
        closeness = (self._table.cosines - unrelated) / (1 - unrelated)
        thresholds = self._thresholds(closeness, _PRIOR_CLOSENESS)
        return np.minimum(unrelated + thresholds * (1 - unrelated), 1)

    def _thresholds(self, scores: np.ndarray, prior_mean: float, least: float = 0) -> np.ndarray:
        """The gallery's own, or the samples' where those prove them wrong.

        People report as absent what was named wrongly, which is no fair draw. So those samples
        may keep a threshold from falling, but never raise it.
        """
        # An unknown probe meets one label fewer than a query does, which tells in a small gallery.
        # The gallery's own images tell less of other photos than samples do, and get it twice.
        power = np.where(self._is_sample, 1, 2)
        scores = scores * (self._labels / max(self._labels - 1, 1)) ** power
        thresholds = _shrunken_quantiles(scores, self._own, prior_mean, _CAUTION)
        if self._held_out.any():
            held_out = _shrunken_quantiles(scores, self._held_out, prior_mean, _CAUTION)
            thresholds = np.maximum(thresholds, held_out)
        thresholds = thresholds + max(least - at_rate(thresholds, USUAL_RATE), 0)
        if not self._samples.any():
            return thresholds
        mean = float(np.interp(0, _GUMBEL, thresholds))
        deviation = (at_rate(thresholds, USUAL_RATE) - mean) / at_rate(_GUMBEL, USUAL_RATE)
        every, unreported = (
            partial(_shrunken_quantiles, scores, weights, mean, prior_deviation=deviation)
            for weights in (self._samples, self._unreported)
        )
        moved = np.where(thresholds > every(_SIGNIFICANT), every(0), thresholds)
        if self._unreported.any():
            moved = np.where(thresholds < unreported(-_SIGNIFICANT), unreported(0), moved)
        return np.maximum.accumulate(moved)

    def _regression(self, units: np.ndarray) -> np.ndarray:
        """Multinomial, over a probe's candidates and "none of them", with a normal prior."""
        table, prior, deviations = self._table, _PRIOR_WEIGHTS, _PRIOR_DEVIATIONS
        teaches = ~self._is_sample | self._gallery.learns_from_samples
        known = table.shares(table.is_known & teaches)
        unknown = self._own + self._unreported * teaches
        if not (known.any() and unknown.any()):
            return prior
        shares = known + unknown * UNKNOWN_SHARE / (1 - UNKNOWN_SHARE) * known.sum() / unknown.sum()
        design = np.dstack([table.columns * units, np.ones(table.is_present.shape)])
        scaled, steps = design * deviations, np.zeros(len(prior))
        for _ in range(_NEWTON_STEPS):
            odds = np.where(table.is_present, design @ prior + scaled @ steps, -np.inf)
            chances = np.exp(odds - np.logaddexp(0, np.logaddexp.reduce(odds, 1, keepdims=True)))
            weighted = chances[..., None] * scaled
            means = weighted.sum(axis=1)
            gradient = shares @ (means - (table.is_right[..., None] * scaled).sum(axis=1)) + steps
            curvature = np.tensordot(shares[:, None, None] * weighted, scaled, ([0, 1], [0, 1]))
            curvature += np.eye(len(prior)) - (shares * means.T) @ means
            step = np.linalg.solve(curvature, gradient)
            steps -= step / max(2 * float(np.linalg.norm(step)), 1)  # a long step may overshoot
        return np.clip(prior + deviations * steps, *_WEIGHT_LIMITS)


def _shrunken_quantiles(
    scores: np.ndarray,
    weights: np.ndarray,
    prior_mean: float,
    standard_errors: float,
    prior_deviation: float = 0,
) -> np.ndarray:
    """For each of RATES, the score that this share of impostors exceeds.

    A search errs when its best label passes, so the scores are maxima. Their tail follows a
    Gumbel curve until enough of them lie in it.
    """
    count = float(weights.sum())
    mean = (weights @ scores + _MEAN_WEIGHT * prior_mean) / (count + _MEAN_WEIGHT)
    usual = prior_deviation or _VARIATION * max(mean, prior_mean / 4)
    squares = weights @ (scores - mean) ** 2 + _DEVIATION_WEIGHT * usual**2
    deviation = math.sqrt(squares / (count + _DEVIATION_WEIGHT))
    quantiles = mean + deviation * _GUMBEL
    if count:
        beyond = count * np.minimum(RATES, 1 - RATES)
        own = _quantiles(scores, weights, 1 - RATES)
        quantiles += (own - quantiles) * beyond / (beyond + _TAIL_WEIGHT)
    # The standard error of a Gumbel quantile that is estimated from a mean and a deviation.
    error = deviation * np.sqrt((1 + 1.1 * _GUMBEL * (1 + _GUMBEL)) / (count + _MEAN_WEIGHT))
    return np.maximum.accumulate(quantiles + standard_errors * error)


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Weighted, and interpolated so that they move smoothly as values are added."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(np.multiply(shares, weights.sum()), below, values[order])
