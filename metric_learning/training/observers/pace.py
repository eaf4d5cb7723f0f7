"""How fast a run goes, and how much memory it takes."""

import psutil

from metric_learning.graph.executor import Executor
from metric_learning.training.observers.events import Observer, Step
from metric_learning.training.planning.plan import Plan


class Pace(Observer):
    """Works out `figures` at each display, for the observers after it."""

    def __init__(self, plan: Plan, executor: Executor) -> None:
        self._total, self._executor = plan.config.total_iter_num, executor
        self._steps, self._images, self._seconds, self._waited = 0, 0, 0.0, 0.0
        self._process, self._most_bytes = psutil.Process(), 0
        self._is_first = True
        self.figures: dict[str, float] = {}

    def on_step(self, step: Step) -> None:
        self._steps += 1
        self._images += sum(len(batch["labels"]) for batch in step.batches)
        # The first batch may wait for every view to be cached, which says nothing of the pace.
        once = step.waited_seconds * self._is_first
        self._seconds += step.seconds - once
        self._waited += step.waited_seconds - once
        self._is_first = False
        self._most_bytes = max(self._most_bytes, self._process.memory_info().rss)

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        self.figures = {
            "step_seconds": self._seconds / self._steps,
            "images_per_second": self._images / self._seconds,
            "waiting_share": self._waited / self._seconds,
            "seconds_left": self._seconds / self._steps * (self._total - iteration),
            "memory_mb": self._most_bytes / 1e6,
        }
        if self._executor.on_gpu:
            self.figures["gpu_memory_mb"] = self._executor.peak_gpu_bytes() / 1e6
        self._steps, self._images, self._seconds, self._waited = 0, 0, 0.0, 0.0
