"""A linear map that shrinks the directions in which images of one class differ."""

from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL, unit_length

USUAL_STRENGTH = 0.5
"""Between 0.3 and 0.7, recall hardly changes."""
TOTAL_SHARE = 0.1
"""Of the covariance, taken over all the images. It damps what whole kinds of things share."""
_LEAST_VARIANCE = 1e-12


class Whitening(NamedTuple):
    mean: np.ndarray
    matrix: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit_length((vectors - self.mean) @ self.matrix)


def fit_whitening(
    vectors: np.ndarray, labels: np.ndarray, strength: float = USUAL_STRENGTH
) -> Whitening | None:
    """The inverse root of the covariance within classes, shrunk towards the identity.

    None if `strength` is 0, or if all the vectors are equal.
    """
    vectors, labels = np.asarray(vectors, np.float64), np.asarray(labels)
    if not strength or not len(vectors) or vectors.var(axis=0).sum() < _LEAST_VARIANCE:
        return None
    _, members, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(sums, members, vectors)
    has_pair = (labels.astype(str) != NO_LABEL) & (sizes[members] > 1)
    residuals, mean = (vectors - (sums / sizes[:, None])[members])[has_pair], vectors.mean(axis=0)
    rows = np.vstack([_scaled(residuals, 1 - TOTAL_SHARE), _scaled(vectors - mean, TOTAL_SHARE)])
    if len(rows) < len(mean):  # many times quicker for a small gallery
        axes, deviations, _ = np.linalg.svd(rows.T, full_matrices=False)
        variances = deviations**2
    else:
        variances, axes = np.linalg.eigh(rows.T @ rows)
    usual, scales = (1 - strength) ** -0.5, (strength * variances + 1 - strength) ** -0.5
    matrix = usual * np.eye(len(mean)) + (axes * (scales - usual)) @ axes.T
    return Whitening(mean.astype(np.float32), matrix.astype(np.float32))


def _scaled(deviations: np.ndarray, variance: float) -> np.ndarray:
    """So that their scatter has this mean variance."""
    total = max(np.square(deviations).sum(), _LEAST_VARIANCE)
    return deviations * np.sqrt(variance * deviations.shape[1] / total)
