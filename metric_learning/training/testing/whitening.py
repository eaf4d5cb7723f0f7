"""A linear map that shrinks the directions in which images of one class differ."""

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.readers.samplers import sample_with_positives

LEAST_IMAGES, MOST_IMAGES = 400, 4000
TRAINED_IMAGES_PER_FITTED = 8


def whitening_sample(classes: np.ndarray, trained_images: int, seed: int) -> np.ndarray:
    """Rows to fit on: few enough to add little to the run's time."""
    budget = np.clip(trained_images // TRAINED_IMAGES_PER_FITTED, LEAST_IMAGES, MOST_IMAGES)
    return sample_with_positives(classes, budget, np.random.default_rng(seed))


def whitened(vectors: np.ndarray, whitening: Tensors) -> np.ndarray:
    """As the test program does it, but for the final scaling to unit length."""
    if not whitening:
        return vectors
    return (vectors - whitening["whitening.mean"]) @ whitening["whitening.matrix"]


def fit_whitening(vectors: np.ndarray, classes: np.ndarray, strength: float) -> Tensors:
    """The inverse root of `strength` x the within-class covariance + the rest x a round one."""
    if not strength:
        return {}
    vectors = vectors.astype(np.float64)
    _, members, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), vectors.shape[1]))
    np.add.at(sums, members, vectors)
    residuals = vectors - (sums / sizes[:, None])[members]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    if variances.mean() < 1e-12:
        return {}
    scales = (strength * variances / variances.mean() + 1 - strength) ** -0.5
    return {
        "whitening.mean": vectors.mean(axis=0).astype(np.float32),
        "whitening.matrix": ((axes * scales) @ axes.T).astype(np.float32),
    }
