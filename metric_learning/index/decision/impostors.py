"""How high unknown queries score: a prior, which a gallery's own impostors move as it grows.

A search errs when the best of all the labels passes the bar, so these are scores of best labels.
They rise with the logarithm of the number of labels, and are skewed as maxima are.
"""

import math
from dataclasses import dataclass

import numpy as np

RATES = 1 / (1 + np.exp(np.linspace(-4, 12, 65)))
"""Falling false match rates, from 0.98 to 6e-6."""
RISE = 0.075
"""Of the impostors' mean score, for each factor of e in the number of labels."""

_GUMBEL = -(np.log(-np.log1p(-RATES)) + np.euler_gamma) * math.sqrt(6) / math.pi
_MEAN_FOR_ONE_LABEL, _FALL_WITH_SPARSENESS, _DEVIATION = 0.33, 0.21, 0.14
# How many impostors a prior is worth. The mean differs much between galleries, the deviation
# little, and the shape of the tail shows only once several impostors lie in it.
_MEAN_WORTH, _DEVIATION_WORTH, _TAIL_WORTH = 6, 40, 8
_DOUBT = 2.5


@dataclass(frozen=True, eq=False)
class ImpostorScores:
    mean: float
    deviation: float
    shape: np.ndarray
    """For each of RATES, the score that this share exceeds, in deviations above the mean."""
    count: float = 0
    """How many independent impostors this rests on."""

    @classmethod
    def usual(cls, labels: int, sparseness: float = 0.5) -> "ImpostorScores":
        mean = _MEAN_FOR_ONE_LABEL - _FALL_WITH_SPARSENESS * sparseness
        return cls(mean + RISE * math.log(max(labels, 1)), _DEVIATION, _GUMBEL)

    def updated(self, scores: np.ndarray, weights: np.ndarray) -> "ImpostorScores":
        """With this as the prior. A weight is the share of an independent case that a score is."""
        if not (count := float(weights.sum())):
            return self
        own_mean = float(weights @ scores) / count
        squares = float(weights @ (scores - own_mean) ** 2)
        mean = own_mean + (self.mean - own_mean) * _MEAN_WORTH / (_MEAN_WORTH + count)
        freedom = max(count - 1, 0)
        variance = (_DEVIATION_WORTH * self.deviation**2 + squares) / (_DEVIATION_WORTH + freedom)
        own_shape = (quantiles(scores, weights, 1 - RATES) - own_mean) / math.sqrt(variance)
        beyond = count * np.minimum(RATES, 1 - RATES)
        shape = self.shape + (own_shape - self.shape) * beyond / (beyond + _TAIL_WORTH)
        return ImpostorScores(
            mean, math.sqrt(variance), np.maximum.accumulate(shape), self.count + count
        )

    @property
    def bars(self) -> np.ndarray:
        """The score that keeps each of RATES, with a margin for what few impostors leave open."""
        margin = math.sqrt(1 + _DOUBT / (1 + self.count))
        return self.mean + self.deviation * margin * self.shape


def bar_at(bars: np.ndarray, false_match_rate: float) -> float:
    return float(np.interp(-math.log(false_match_rate), -np.log(RATES), bars))


def quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Weighted, and interpolated so that they move smoothly as values are added."""
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(np.multiply(shares, weights.sum()), below, values[order])
