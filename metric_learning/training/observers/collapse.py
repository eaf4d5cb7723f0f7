"""Warns when the vectors have all become one."""

import logging

from metric_learning.training.observers.events import Observer, Step

LEAST_SPREAD = 1e-6
STEPS_IN_A_ROW = 3


class CollapseWarning(Observer):
    def __init__(self) -> None:
        self._streak, self._has_warned = 0, False

    def on_step(self, step: Step) -> None:
        self._streak = self._streak + 1 if step.probes["spread"] < LEAST_SPREAD else 0
        if self._streak == STEPS_IN_A_ROW and not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "The embeddings have collapsed to one point by iteration %d. Lower --lr, or start "
                "from a model trained with a classifier, and check that the images differ.",
                step.iteration,
            )
