"""A Python caller's own functions, as one observer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from metric_learning.training.observers.events import Observer, Step, Test
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import epoch_at


@dataclass(frozen=True)
class Event:
    """What a callback receives. Later releases may add kinds."""

    kind: Literal["step", "epoch", "validation", "test", "save"]
    iteration: int
    values: Mapping[str, float]
    """A step's `lr`, `loss` and accuracies; a part's `recall@1`, `map@r` and so on."""
    checkpoint: Path | None = None
    """The folder that a `save` has written."""
    epoch: float = 0
    """The passes over the training images so far."""


Callback = Callable[[Event], object]


class Callbacks(Observer):
    def __init__(self, plan: Plan) -> None:
        self._plan, self._wants_stop = plan, False

    def wants_stop(self) -> bool:
        return self._wants_stop

    def on_step(self, step: Step) -> None:
        self._call(Event("step", step.iteration, {"lr": step.lr, **step.values}))

    def on_epoch(self, iteration: int) -> None:
        self._call(Event("epoch", iteration, {}))

    def on_test(self, test: Test) -> None:
        for name, values in test.values.items():
            self._call(
                Event("test" if name == "test" else "validation", test.tested.iteration, values)
            )

    def on_save(self, iteration: int, folder: Path) -> None:
        self._call(Event("save", iteration, {}, folder))

    def _call(self, event: Event) -> None:
        plan = self._plan
        for callback in plan.own.callbacks:
            epoch = epoch_at(plan.config, event.iteration, len(plan.images))
            answer = callback(replace(event, epoch=epoch))
            # NumPy's own booleans count, but not a count or a list that is returned by the way.
            self._wants_stop |= isinstance(answer, bool | np.bool_) and bool(answer)
