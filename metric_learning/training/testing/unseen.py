"""How well vectors serve classes that nothing was fitted on."""

import numpy as np

from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.scores import score
from metric_learning.training.testing.whitening import fit_whitening, whitened


def unseen_precisions(
    vectors: np.ndarray, classes: np.ndarray, is_unseen: np.ndarray, whitening: float
) -> np.ndarray:
    """MAP@R of each unseen image that has a positive, whitened by the other images alone.

    Those others stay in the gallery, since a few classes by themselves are too easy.
    """
    fitted = fit_whitening(vectors[~is_unseen], classes[~is_unseen], whitening)
    scores = score(Embeddings(whitened(vectors, fitted), classes))
    return scores.per_query["map@r"][is_unseen[scores.rows]]
