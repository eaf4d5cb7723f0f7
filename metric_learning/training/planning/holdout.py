"""The training classes that `--blend_holdout` keeps out of the batches."""

import numpy as np

from metric_learning.config.training import Config

LEAST_CLASSES, MOST_CLASSES = 3, 50
_STREAM = 7  # the readers' and the feed's random streams are 1 to 6


def blends(config: Config) -> bool:
    """Random first weights are nothing to go back to."""
    return bool(config.blend_holdout) and str(config.pretrained_model).lower() != "none"


def is_held_out(config: Config, classes: np.ndarray) -> np.ndarray:
    """For each image. None is, when so few classes could be spared that they would only mislead."""
    with_positives = np.flatnonzero(np.bincount(classes) > 1)
    count = min(MOST_CLASSES, round(config.blend_holdout * len(with_positives)))
    if count < LEAST_CLASSES or not blends(config):
        return np.zeros(len(classes), bool)
    rng = np.random.default_rng([config.seed, _STREAM])
    return np.isin(classes, rng.permutation(with_positives)[:count])
