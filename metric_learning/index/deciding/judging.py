"""Fits the regression that judges candidate labels, and chooses the evidence that it weighs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from metric_learning.config.serving import DEFAULT_FALSE_MATCH_RATE
from metric_learning.index.deciding.evidence import (
    CANDIDATES,
    FEATURES,
    Neighbourhood,
    Scale,
    evidence_in,
)
from metric_learning.index.deciding.probes import ProbedGallery
from metric_learning.index.deciding.rule import Judge
from metric_learning.metrics.calibration import Calibration
from metric_learning.metrics.embeddings import Embeddings

RULES = {
    "the nearest image's cosine": ("nearest image",),
    "the labels' votes": ("vote", "label's sparseness", "vote x sparseness"),
    "the labels' votes, means and nearest images": FEATURES,
}
"""Simplest first."""
UNKNOWN_SHARE = 0.25
"""Confidences are calibrated for so many queries being unknown."""
_LEAST_KNOWN, _FOLDS = 10, 3


@dataclass(frozen=True)
class Cases:
    """Queries with their candidates, filled up to CANDIDATES with absent ones."""

    labels: np.ndarray
    features: np.ndarray
    is_present: np.ndarray
    is_right: np.ndarray

    @classmethod
    def of(cls, asked: Iterable[tuple[str, Neighbourhood | None]], scale: Scale) -> "Cases":
        found = [(label, evidence_in(around, scale)) for label, around in asked if around]
        found = [(label, evidence) for label, evidence in found if evidence.candidates]
        features = np.zeros((len(found), CANDIDATES, len(FEATURES)))
        is_present, is_right = np.zeros((2, len(found), CANDIDATES), bool)
        for row, (label, (candidates, own)) in enumerate(found):
            features[row, : len(own)], is_present[row, : len(own)] = own, True
            is_right[row, : len(own)] = [each == label for each in candidates]
        return cls(np.array([label for label, _ in found], str), features, is_present, is_right)

    def __len__(self) -> int:
        return len(self.labels)

    def among(self, labels: np.ndarray) -> "Cases":
        kept = np.isin(self.labels, labels)
        return Cases(*(column[kept] for column in vars(self).values()))

    def log_odds(self, weights: np.ndarray, bias: float) -> np.ndarray:
        return np.where(self.is_present, self.features @ weights + bias, -np.inf)


def fit_judge(
    gallery: ProbedGallery, known: Embeddings, unknown: Embeddings, basis: Calibration
) -> Judge | None:
    """`known` are gallery images. `basis` says what `unknown` are, for the reader of a warning."""
    scale = gallery.scale
    asked = [
        (
            Cases.of(((x.label, x.as_known()) for x in each.probes(known)), scale),
            Cases.of(((x.label, x.as_unknown()) for x in each.probes(unknown)), scale),
        )
        for each in (gallery, gallery.thinned())
    ]
    cases = [each for pair in asked for each in pair]
    if asked[0][0].is_right.sum() < _LEAST_KNOWN or not len(asked[0][1]):
        return None
    tried = {name: _cross_validated(cases, used, basis) for name, used in RULES.items()}
    name = max(tried, key=lambda name: tried[name][0])
    weights, bias = _regression(cases, RULES[name])
    return Judge(name, scale, tuple(weights.tolist()), bias, tried[name][1])


def _cross_validated(
    cases: list[Cases], used: tuple[str, ...], basis: Calibration
) -> tuple[float, Calibration]:
    """The share of known queries labelled rightly, each judged by a fit to other labels."""
    known, unknown = cases[:2]
    labels = np.unique(np.concatenate([known.labels, unknown.labels]))
    right, false = [], []
    for fold in range(_FOLDS):
        others = [each.among(np.setdiff1d(labels, labels[fold::_FOLDS])) for each in cases]
        fitted = _regression(others if _has_both_outcomes(others) else cases, used)
        own = known.among(labels[fold::_FOLDS])
        odds = own.log_odds(*fitted)
        right.append(odds.max(axis=1)[own.is_right[np.arange(len(own)), odds.argmax(axis=1)]])
        false.append(unknown.among(labels[fold::_FOLDS]).log_odds(*fitted).max(axis=1))
    scores = tuple(np.sort(np.concatenate(false))[::-1].round(6).tolist())
    calibration = replace(basis, stranger_scores=scores)
    threshold = calibration.threshold(DEFAULT_FALSE_MATCH_RATE)
    return (np.concatenate(right) >= threshold).sum() / len(known), calibration


def _has_both_outcomes(cases: list[Cases]) -> bool:
    return len(np.unique(np.concatenate([x.is_right[x.is_present] for x in cases]))) == 2


def _regression(cases: list[Cases], used: tuple[str, ...]) -> tuple[np.ndarray, float]:
    """`cases` are known and unknown ones in turn."""
    columns = [FEATURES.index(name) for name in used]
    features = np.concatenate([x.features[x.is_present] for x in cases])[:, columns]
    is_right = np.concatenate([x.is_right[x.is_present] for x in cases])
    odds = UNKNOWN_SHARE / (1 - UNKNOWN_SHARE) * len(cases[0]) / max(1, len(cases[1]))
    counts = [x.is_present.sum() for x in cases]
    shares = np.repeat(np.resize([1, odds or 1], len(cases)), counts)
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-6
    model = LogisticRegression(solver="newton-cholesky")
    model.fit((features - mean) / deviation, is_right, shares)
    weights = np.zeros(len(FEATURES))
    weights[columns] = model.coef_[0] / deviation
    return weights, float(model.intercept_[0] - weights[columns] @ mean)
