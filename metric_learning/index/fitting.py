"""Fits a gallery's rule."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from metric_learning.evaluation.calibration import (
    HELD_OUT,
    Calibration,
    calibrate,
    calibrate_on_held_out,
)
from metric_learning.evaluation.embeddings import Embeddings
from metric_learning.evaluation.task import Task
from metric_learning.index.rule import Rule

_ENOUGH_IMPOSTORS, _ENOUGH_CLASSES = 100, 10


def fit_rule(
    vectors: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    trained_classes: Collection[str] = (),
    models_own: Calibration | None = None,
    impostors: Embeddings | None = None,
) -> Rule:
    if not len(vectors):
        return Rule(models_own)
    stored = Embeddings(vectors, labels)
    own = calibrate_on_held_out(Task(stored), trained_classes)
    if own and own.basis == HELD_OUT and _is_broad(own, models_own):
        return Rule(replace(own, basis=f"{HELD_OUT} in the gallery"), len(stored))
    if impostors and not set(trained_classes).isdisjoint(stored.labels):
        models_own = calibrate(Task(impostors, stored)) or models_own
    return Rule(models_own or own, len(stored))


def _is_broad(calibration: Calibration, alternative: Calibration | None) -> bool:
    """Whether it rests on enough images and classes, or on no fewer than the alternative."""
    if alternative is None or alternative.basis != HELD_OUT:
        return True
    images = min(_ENOUGH_IMPOSTORS, len(alternative.stranger_scores))
    classes = min(_ENOUGH_CLASSES, alternative.stranger_classes)
    return len(calibration.stranger_scores) >= images and calibration.stranger_classes >= classes
