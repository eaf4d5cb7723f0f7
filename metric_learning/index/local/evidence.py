"""Turns matched points into one number for each candidate."""

from collections.abc import Hashable, Sequence

import numpy as np

from metric_learning.index.local.matching import CHANCE_MATCHES, PointMatches

_NEARBY = 0.03
"""A point this near to a shared one lies on the same shared thing. A share of the picture."""
_LOGO_AREA, _THING_AREA = 0.05, 0.15
"""Points count for nothing if they span less of both pictures than the first, and in full from
the second."""


def local_evidence(
    matches: Sequence[PointMatches], labels: Sequence[Hashable | None]
) -> np.ndarray:
    """For each of one query's candidates, the points beyond chance that tell for its label alone.

    What the query also shares with another label's image is a logo or a background. An image
    whose label is None may show anything, so it neither discounts nor is discounted.
    """
    claimed = [np.vstack([match.query, match.unmoved]) for match in matches]
    evidence = np.zeros(len(matches))
    for row, (match, label) in enumerate(zip(matches, labels, strict=True)):
        own = np.ones(len(match.query), bool)
        for points, other in zip(claimed, labels, strict=True):
            if label is not None and other is not None and other != label:
                own &= ~_near(match.query, points)
        if own.sum() > CHANCE_MATCHES:
            area = max(_area(match.query[own]), _area(match.candidate[own]))
            spread = np.interp(area, [_LOGO_AREA, _THING_AREA], [0, 1])
            evidence[row] = (own.sum() - CHANCE_MATCHES) * spread
    return evidence


def _near(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = abs(points.view(np.complex64) - others.view(np.complex64).T)
    return distances.min(axis=1, initial=np.inf) < _NEARBY


def _area(points: np.ndarray) -> float:
    """Of the rectangle that would scatter points as widely. A stray one hardly changes it."""
    return 12 * max(float(np.linalg.det(np.cov(points.T))), 0) ** 0.5
