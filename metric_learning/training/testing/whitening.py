"""A linear map that shrinks the directions in which images of one class differ."""

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.readers.samplers import few_of_each

LEAST_IMAGES, MOST_IMAGES = 400, 4000
TRAINED_IMAGES_PER_FITTED = 8


def whitening_sample(classes: np.ndarray, trained_images: int, seed: int) -> np.ndarray:
    """Rows to fit on: several images a class, and few enough to add little to the run's time."""
    budget = np.clip(trained_images // TRAINED_IMAGES_PER_FITTED, LEAST_IMAGES, MOST_IMAGES)
    rng = np.random.default_rng(seed)
    sizes = np.bincount(classes)
    each = max(4, budget // len(sizes))
    lots = rng.permutation(len(sizes))[classes]
    rows = few_of_each(lots, each, rng)
    return np.sort(rows[sizes[classes[rows]] > 1][:budget])


def fit_whitening(vectors: np.ndarray, classes: np.ndarray, strength: float) -> Tensors:
    """The inverse root of `strength` x the within-class covariance + the rest x a round one."""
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
