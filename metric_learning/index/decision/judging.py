"""Fits a judge to cases. Each of its numbers starts at a prior, and moves as the cases add up."""

from dataclasses import replace

import numpy as np

from metric_learning.index.decision.cases import FOLDS, Cases, folds_of
from metric_learning.index.decision.evidence import USUAL_WEIGHTS
from metric_learning.index.decision.impostors import ImpostorScores, bar_at, quantiles
from metric_learning.index.decision.probes import ProbedGallery
from metric_learning.index.decision.rule import Judge

UNKNOWN_SHARE = 0.25
"""Confidences are calibrated for so many of the queries being unknown."""
WEIGHTS = np.array(list(USUAL_WEIGHTS.values()))

_USUAL_SLOPE, _SLOPE_DOUBT, _WEIGHT_DOUBT, _LABELS_TO_LEARN_FROM = 15.0, 5.0, 6.0, 15
_EVEN_RATE, _ODDS_A_DEVIATION = 0.12, 1.3
_BELOW_THE_FLOOR, _FLOOR_DEVIATIONS, _FLOOR_WORTH = 0.08, 0.8, 6


def fit_judge(
    gallery: ProbedGallery, cases: Cases, prior: ImpostorScores, allowances: np.ndarray
) -> Judge:
    """`allowances` say by how much each case is easier than a real query, in the usual score."""
    # What a few labels show of the weights holds for those labels, and not for unknown ones.
    labels = len(np.unique(cases.labels[cases.is_real]))
    doubt = _WEIGHT_DOUBT * labels**3 / (labels**3 + _LABELS_TO_LEARN_FROM**3)
    weights, unknown, folds = _weights(cases, doubt), ~cases.is_known, folds_of(cases.labels)
    scores, is_right = np.zeros(len(cases)), np.zeros(len(cases), bool)
    for fold in range(FOLDS):  # each case is scored with weights that were fitted to other labels
        own, others = folds == fold, cases.take(folds != fold)
        fitted = _weights(others, doubt)
        scores[own], is_right[own] = cases.take(own).first(fitted)
        scale, shift = _conversion(others, fitted, weights)
        scores[own] = scale * scores[own] + shift
    scale, shift = _conversion(cases, WEIGHTS, weights)
    prior = replace(prior, mean=scale * prior.mean + shift, deviation=scale * prior.deviation)
    scores += np.where(unknown, allowances, -allowances)
    impostors = prior.updated(scores[unknown], cases.weights[unknown])
    # A prior with a count is from real impostors of this gallery, which must be kept out too.
    bars = np.maximum(impostors.bars, prior.bars) if prior.count else impostors.bars
    floor = _floor(impostors, scores[~unknown], cases.weights[~unknown])
    confidence = _confidence(impostors, scores, is_right, _mixed(cases))
    expected = _expected(bars, scores[~unknown], is_right[~unknown], cases.weights[~unknown])
    return Judge(gallery.correction, gallery.scale, weights, bars, floor, *confidence, expected)


def _expected(
    bars: np.ndarray, scores: np.ndarray, is_right: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if not weights.sum():
        return np.empty((2, 0))
    passes = scores[:, None] >= [-np.inf, *bars]
    return np.array([is_right, ~is_right]) * weights / weights.sum() @ passes


def _conversion(cases: Cases, old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """The scale and the shift that take impostors' scores from the old weights to the new."""
    if not len(unknown := cases.take(~cases.is_known)):
        return 1, 0
    before, after = unknown.first(old)[0], unknown.first(new)[0]
    scale = (after.std() + 0.01) / (before.std() + 0.01)
    return scale, after.mean() - scale * before.mean()


def _weights(cases: Cases, doubt: float) -> np.ndarray:
    """A logistic regression over all candidates, which is drawn towards the usual weights."""
    cases = cases.take(cases.is_real)  # what tells made views apart is no guide to photos
    columns = cases.columns[cases.is_present]
    if not cases.is_known.any():
        return WEIGHTS
    design = np.column_stack([np.ones(len(columns)), columns @ WEIGHTS, columns])
    prior = np.array([-_USUAL_SLOPE / 2, _USUAL_SLOPE, *0 * WEIGHTS])
    doubts = np.array([100, _SLOPE_DOUBT, *[doubt] * len(WEIGHTS)])
    shares = np.repeat(_mixed(cases), cases.is_present.sum(axis=1))
    _, slope, *changes = _regression(
        design, cases.is_right[cases.is_present], shares, prior, doubts
    )
    fitted = slope * WEIGHTS + changes
    # Scaled so that the scores scatter as the usual ones do, in whose units the allowances are.
    return fitted * ((columns @ WEIGHTS).std() + 1e-9) / ((columns @ fitted).std() + 1e-9 * slope)


def _mixed(cases: Cases) -> np.ndarray:
    """The cases' weights, with the unknown ones at their share of the known ones."""
    known, unknown = (cases.weights[side].sum() for side in (cases.is_known, ~cases.is_known))
    scale = UNKNOWN_SHARE / (1 - UNKNOWN_SHARE) * known / max(unknown, 1e-9)
    return cases.weights * np.where(cases.is_known, 1, scale)


def _floor(impostors: ImpostorScores, scores: np.ndarray, weights: np.ndarray) -> float:
    """Without known queries to show better, they may score no higher than impostors do."""
    doubt = 1 + 1 / (0.5 + impostors.count)
    prior = impostors.mean - _FLOOR_DEVIATIONS * doubt * impostors.deviation
    if not (count := weights.sum()):
        return prior
    own = float(quantiles(scores, weights, _BELOW_THE_FLOOR))
    return own + (prior - own) * _FLOOR_WORTH / (_FLOOR_WORTH + count)


def _confidence(
    impostors: ImpostorScores, scores: np.ndarray, is_right: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The slope of the log odds, and the score at which they are even."""
    even, unit = bar_at(impostors.bars, _EVEN_RATE), impostors.deviation
    design = np.column_stack([np.ones(len(scores)), (scores - even) / unit])
    prior, doubt = np.array([0, _ODDS_A_DEVIATION]), np.array([1, 0.7])
    bias, slope = _regression(design, is_right, weights, prior, doubt)
    slope = max(slope, _ODDS_A_DEVIATION / 4)
    return slope / unit, even - bias / slope * unit


def _regression(
    design: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    doubt: np.ndarray,
) -> np.ndarray:
    """Logistic, with a normal prior of this mean and deviation, which scikit-learn cannot take."""
    from scipy.optimize import minimize
    from scipy.special import expit

    def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ (prior + doubt * steps)
        misfit = weights @ (np.logaddexp(0, odds) - outcomes * odds)
        gradient = doubt * (design.T @ (weights * (expit(odds) - outcomes)))
        return misfit + steps @ steps / 2, gradient + steps

    return prior + doubt * minimize(cost, np.zeros(len(prior)), jac=True, method="L-BFGS-B").x
