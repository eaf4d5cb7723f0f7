"""A head start for a new classifier: each class's vector points at that class's images."""

import logging
from collections.abc import Callable

import numpy as np

from metric_learning.readers.samplers import few_of_each
from metric_learning.training.planning.plan import Plan
from metric_learning.training.trainer import Trainer

USUAL_IMAGES = 400
"""In all, so that this takes about as long as a few steps."""
LEAST_OF_A_CLASS = 2


def start_from_class_means(
    plan: Plan, trainer: Trainer, embed: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Leaves alone a classifier that came with the checkpoint or the pretrained weights."""
    names = [
        name
        for name in trainer.at_random
        if name.endswith(".centres") and not name.startswith(("backbone.", "loss.custom."))
    ]
    if not (plan.config.classifier_from_means and names):
        return
    classes, count = plan.class_numbers, len(plan.data.class_rows)
    each = max(LEAST_OF_A_CLASS, USUAL_IMAGES // count)
    rows = few_of_each(classes, each, np.random.default_rng(plan.config.seed))
    logging.getLogger(__name__).info("Starting the classifier from %d images.", len(rows))
    vectors = embed(rows)
    # What all the images share tells no class apart.
    sums = np.add.reduceat(vectors - vectors.mean(0), np.searchsorted(classes[rows], range(count)))
    weights = trainer.read("weights")
    trainer.write("weights", {name: _pointed(weights[name], sums) for name in names})


def _pointed(centres: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Turns each class's first centre. It keeps its length, and so its pace under the optimizer."""
    turned = centres.reshape(len(centres), -1, centres.shape[-1]).copy()
    rows = np.flatnonzero(directions.any(axis=1))
    old, new = (np.linalg.norm(each, axis=1) for each in (turned[rows, 0], directions[rows]))
    turned[rows, 0] = directions[rows] * (old / new)[:, None]
    return turned.reshape(centres.shape)
