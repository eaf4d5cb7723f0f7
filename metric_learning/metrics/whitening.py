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

    None if `strength` is 0, or if no class has two different vectors.
    """
    vectors, labels = np.asarray(vectors, np.float64), np.asarray(labels)
    is_labelled = labels.astype(str) != NO_LABEL
    _, members, sizes = np.unique(labels[is_labelled], return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(sums, members, vectors[is_labelled])
    residuals = vectors[is_labelled] - (sums / sizes[:, None])[members]
    if not strength or np.square(residuals).sum() < _LEAST_VARIANCE:
        return None
    mean = vectors.mean(axis=0)
    covariance = (1 - TOTAL_SHARE) * _scatter(residuals) + TOTAL_SHARE * _scatter(vectors - mean)
    variances, axes = np.linalg.eigh(covariance)
    scales = (strength * variances + 1 - strength) ** -0.5
    return Whitening(mean.astype(np.float32), ((axes * scales) @ axes.T).astype(np.float32))


def _scatter(deviations: np.ndarray) -> np.ndarray:
    """Scaled to a mean variance of 1."""
    scatter = deviations.T @ deviations
    return scatter * len(scatter) / np.trace(scatter)
