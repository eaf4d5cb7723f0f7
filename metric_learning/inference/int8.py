"""Whether a model's int8 vectors can take the place of its float ones, on the user's photos."""

import numpy as np

from metric_learning.errors import InputError
from metric_learning.inference.export_format import AnyModel
from metric_learning.models.table import MODELS

CHECKED_IMAGES = 24
"""A few seconds of the costliest default model."""
LEAST_CHECKED_IMAGES = 4
"""Fewer do not show how far apart the user's photos lie."""
MOST_ERROR = 0.2
"""As a share of the distance between neighbours. Pictures on a plain background reach 0.16, and
lose no recall by it."""


def has_int8_layers(model: AnyModel) -> bool:
    return MODELS[model.name].family == "transformer"


def require_int8_layers(model: AnyModel) -> None:
    if not has_int8_layers(model):
        raise InputError(
            f"--precision int8 is for transformers, and would gain nothing with {model.name}. "
            "Leave it out."
        )


def relative_error(exact: np.ndarray, rounded: np.ndarray) -> float:
    """How far rounding moves the vectors, as a share of the way to their nearest neighbours.

    It needs no labels, and it also covers searches in which int8 and float vectors meet.
    """
    distances = np.linalg.norm(exact[:, None] - exact, axis=2)
    distances[distances == 0] = np.inf  # an image itself, and its copies
    spacing = np.median(distances.min(axis=1))
    error = np.linalg.norm(exact - rounded, axis=1).mean()
    return float(error / spacing) if np.isfinite(spacing) else np.inf
