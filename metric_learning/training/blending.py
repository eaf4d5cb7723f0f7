"""How much of the tuning a model keeps, as chosen by classes that stay out of the batches."""

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.config.training import Config

TUNED_SHARES = (1.0, 0.5, 0.0)
UNSCORED_SHARE = 0.5
"""Where no classes are held out to choose by."""
LEAST_CLASSES = 3
"""Fewer would only mislead."""
MOST_CLASSES = 50
STANDARD_ERRORS = 2
"""By so much the whole tuning must beat half of it. The held-out classes flatter it, since the
other classes in their gallery were trained on, and have moved out of their way."""
_STREAM = 7  # the readers' and the feed's random streams are 1 to 6


def blends(config: Config) -> bool:
    """Random first weights are nothing to go back to."""
    is_wanted = config.blend_holdout > 0 or config.tuned_share < 1
    return is_wanted and str(config.pretrained_model).lower() != "none"


def blended(first: Tensors, tuned: Tensors, share: float) -> Tensors:
    return {name: first[name] + share * (tuned[name] - first[name]) for name in first}


def is_held_out(config: Config, classes: np.ndarray) -> np.ndarray:
    """For each image."""
    with_positives = np.flatnonzero(np.bincount(classes) > 1)
    count = min(MOST_CLASSES, round(config.blend_holdout * len(with_positives)))
    if count < LEAST_CLASSES or not blends(config):
        return np.zeros(len(classes), bool)
    rng = np.random.default_rng([config.seed, _STREAM])
    return np.isin(classes, rng.permutation(with_positives)[:count])


def best_share(precisions: np.ndarray) -> int:
    """The place in `TUNED_SHARES`, from MAP@R by share and query."""
    gains = precisions[0] - precisions[1]
    is_clear = gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    first = 0 if is_clear else 1
    return first + int(precisions[first:].mean(axis=1).argmax())
