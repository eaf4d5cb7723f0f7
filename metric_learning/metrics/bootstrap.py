"""95% intervals from a Bayesian bootstrap over classes, whose images succeed and fail together.

A plain bootstrap cannot draw a class worse than those it saw, so eight perfect classes would give
1 to 1. Here each end is found with one more class that is as bad, or as good, as a class can be.
When classes are of one size and wholly right or wrong, that is the Clopper-Pearson interval.
"""

import numpy as np

Interval = tuple[float, float]
_TAIL = 0.025


def intervals(
    per_query: dict[str, np.ndarray], classes: np.ndarray, paired: bool = False
) -> dict[str, Interval]:
    """An interval for the mean of each array. There is none with fewer than two classes.

    The values are from 0 to 1 or, if `paired`, differences between two models.
    """
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return {}
    # The extra class is as large as the class of an average query.
    extra_size = (sizes**2).sum() / sizes.sum()
    shares = np.append(sizes, extra_size) / (sizes.sum() + extra_size)
    found = {}
    for name, values in per_query.items():
        means = np.bincount(classes, values) / sizes
        worst, best = 0.0, 1.0
        if paired:
            # Allowing for a difference of 1 would hide every small gain, however consistent.
            best = max(np.abs(means).max(), 1 / extra_size)
            worst = -best
        found[name] = (
            _quantile(np.append(means, worst), shares, _TAIL),
            _quantile(np.append(means, best), shares, 1 - _TAIL),
        )
    return found


def _quantile(means: np.ndarray, shares: np.ndarray, level: float) -> float:
    """Of the mean under random weights, as a beta distribution with its range and moments."""
    from scipy.special import betaincinv

    low, span = means.min(), np.ptp(means)
    if span < 1e-12:
        return float(low)
    scaled = (means - low) / span
    mean = shares @ scaled
    variance = shares**2 @ (scaled - mean) ** 2 / (1 + shares @ shares)
    count = mean * (1 - mean) / variance - 1
    return float(low + span * betaincinv(count * mean, count * (1 - mean), level))
