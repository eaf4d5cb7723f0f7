"""Fits a gallery's rule, on the most lifelike unknown queries that there are."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from metric_learning.index.deciding.judging import fit_judge
from metric_learning.index.deciding.probes import MOST_PROBES, ProbedGallery
from metric_learning.index.deciding.rule import Rule
from metric_learning.metrics.calibration import (
    HELD_OUT,
    Calibration,
    calibrate,
    calibrate_on_held_out,
)
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.task import Task

_ENOUGH_IMPOSTORS, _ENOUGH_CLASSES = 100, 10


def fit_rule(
    vectors: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    trained_classes: Collection[str] = (),
    models_own: Calibration | None = None,
    impostors: Embeddings | None = None,
) -> Rule:
    """The last three are the model's: `impostors` are held-out vectors from its own test."""
    if not len(vectors):
        return Rule(models_own)
    stored = Embeddings(vectors, labels)
    gallery = ProbedGallery(stored.vectors, stored.labels)
    is_trained = np.isin(stored.labels, list(trained_classes))
    own = calibrate_on_held_out(Task(stored), trained_classes)
    if own and own.basis == HELD_OUT and _is_broad(own, models_own):
        calibration = replace(own, basis=f"{HELD_OUT} in the gallery")
        unknown = gallery.images(~is_trained, MOST_PROBES)
    elif impostors and is_trained.any() and (found := calibrate(Task(impostors, stored))):
        calibration, unknown = found, impostors
    elif models_own or not own:
        return Rule(models_own, len(stored))
    else:
        calibration, unknown = own, gallery.images(True, MOST_PROBES)
    known = gallery.images(True, MOST_PROBES)
    return Rule(calibration, len(stored), fit_judge(gallery, known, unknown, calibration))


def _is_broad(calibration: Calibration, alternative: Calibration | None) -> bool:
    """Whether it rests on enough images and classes, or on no fewer than the alternative."""
    if alternative is None or alternative.basis != HELD_OUT:
        return True
    images = min(_ENOUGH_IMPOSTORS, len(alternative.stranger_scores))
    classes = min(_ENOUGH_CLASSES, alternative.stranger_classes)
    return len(calibration.stranger_scores) >= images and calibration.stranger_classes >= classes
