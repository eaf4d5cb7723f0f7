"""A linear map that shrinks the directions in which images of one class differ."""

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.scores import score
from metric_learning.readers.samplers import sample_with_positives

LEAST_IMAGES, MOST_IMAGES = 400, 4000
LEAST_VIEWS = 1000
"""A catalogue is whitened more strongly, which takes a better estimate."""
TRAINED_IMAGES_PER_FITTED = 8


def whitening_sample(
    classes: np.ndarray, trained_images: int, seed: int, of_views: bool = False
) -> np.ndarray:
    """Rows to fit on: few enough to add little to the run's time."""
    least = LEAST_VIEWS if of_views else LEAST_IMAGES
    budget = np.clip(trained_images // TRAINED_IMAGES_PER_FITTED, least, MOST_IMAGES)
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


def unseen_precisions(
    vectors: np.ndarray, classes: np.ndarray, is_unseen: np.ndarray, whitening: float
) -> np.ndarray:
    """MAP@R of each unseen image that has a positive, whitened by the other images alone.

    Those others stay in the gallery, since a few classes by themselves are too easy.
    """
    fitted = fit_whitening(vectors[~is_unseen], classes[~is_unseen], whitening)
    scores = score(Embeddings(whitened(vectors, fitted), classes))
    return scores.per_query["map@r"][is_unseen[scores.rows]]
