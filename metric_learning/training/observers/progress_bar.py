"""A bar with the time left, on a terminal only."""

from typing import Any

from tqdm import tqdm

from metric_learning.training.observers.events import Observer, Step
from metric_learning.training.planning.plan import Plan


class ProgressBar(Observer):
    def __init__(self, plan: Plan) -> None:
        self._total = plan.config.total_iter_num
        self._bar: tqdm[Any] | None = None

    def on_step(self, step: Step) -> None:
        if self._bar is None:
            self._bar = tqdm(
                desc="training",
                total=self._total,
                initial=step.iteration,
                leave=False,
                disable=None,
            )
        else:
            self._bar.update()

    def on_end(self) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
