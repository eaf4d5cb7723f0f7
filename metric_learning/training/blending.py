"""How much of the tuning a model keeps, as judged by classes that stay out of the batches."""

from collections.abc import Callable

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.config.training import Config
from metric_learning.readers.samplers import sample_with_positives
from metric_learning.training.whitening import unseen_precisions

TUNED_SHARES = (1.0, 0.5, 0.0)
UNJUDGED_SHARE = 0.5
LEAST_CLASSES, MOST_CLASSES = 3, 50
IMAGES_A_SIDE = 200
STANDARD_ERRORS = 2
_STREAM = 7  # the readers' and the feed's random streams are 1 to 6


def blends(config: Config) -> bool:
    """Random first weights are nothing to go back to."""
    is_asked = config.blend_holdout > 0 or config.tuned_share < 1
    return is_asked and str(config.pretrained_model).lower() != "none"


def blended(first: Tensors, tuned: Tensors, share: float) -> Tensors:
    return {name: first[name] + share * (tuned[name] - first[name]) for name in first}


def is_held_out(config: Config, classes: np.ndarray) -> np.ndarray:
    """For each image. None is, when so few classes could be spared that they would only mislead."""
    with_positives = np.flatnonzero(np.bincount(classes) > 1)
    count = min(MOST_CLASSES, round(config.blend_holdout * len(with_positives)))
    if count < LEAST_CLASSES or not blends(config):
        return np.zeros(len(classes), bool)
    rng = np.random.default_rng([config.seed, _STREAM])
    return np.isin(classes, rng.permutation(with_positives)[:count])


class BlendJudge:
    """A sample of the training images, from the classes that stay out and from the others."""

    def __init__(
        self, config: Config, classes: np.ndarray, embed: Callable[[float, np.ndarray], np.ndarray]
    ) -> None:
        """`embed` takes a share of the tuning and rows of the training images."""
        self._whitening, self._embed = config.whitening, embed
        is_unseen, rng = is_held_out(config, classes), np.random.default_rng(config.seed)
        sides = [rows for rows in map(np.flatnonzero, (is_unseen, ~is_unseen)) if len(rows)]
        self.rows = np.concatenate(
            [rows[sample_with_positives(classes[rows], IMAGES_A_SIDE, rng)] for rows in sides]
        )
        self._classes, self._is_unseen = classes[self.rows], is_unseen[self.rows]
        self.can_judge = bool(is_unseen.any())
        self._untuned: np.ndarray | None = None

    def vectors(self, share: float) -> np.ndarray:
        if share:
            return self._embed(share, self.rows)
        if self._untuned is None:
            self._untuned = self._embed(0, self.rows)
        return self._untuned

    def precisions(self, vectors: np.ndarray) -> np.ndarray:
        return unseen_precisions(vectors, self._classes, self._is_unseen, self._whitening)


def best_share(precisions: np.ndarray) -> int:
    """The place in `TUNED_SHARES`, from MAP@R by share and query.

    The whole tuning must clearly beat half of it, since the judging flatters it: the gallery's
    other classes were trained on, and have moved out of the queries' way.
    """
    gains = precisions[0] - precisions[1]
    is_clear = gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    first = 0 if is_clear else 1
    return first + int(precisions[first:].mean(axis=1).argmax())
