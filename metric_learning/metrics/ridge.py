"""Ridge regression. scikit-learn's takes a second to import, which a search would wait for."""

import numpy as np


def ridge_regression(
    inputs: np.ndarray, outputs: np.ndarray, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """A matrix and an intercept. The penalty is `strength` times the scatter's mean eigenvalue."""
    mean = inputs.mean(axis=0, dtype=np.float64)
    centred = inputs - mean
    scatter = centred.T @ centred
    penalty = strength * scatter.diagonal().mean() + 1e-12
    matrix = np.linalg.solve(scatter + penalty * np.eye(len(scatter)), centred.T @ outputs)
    intercept = outputs.mean(axis=0, dtype=np.float64) - mean @ matrix
    return matrix.astype(np.float32), intercept.astype(np.float32)
