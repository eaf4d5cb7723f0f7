"""report.html, of the run's last test."""

from pathlib import Path

from metric_learning.metrics.task import Task
from metric_learning.report.page import write_report
from metric_learning.report.pictured import pictured_subject
from metric_learning.training.observers.console import Console
from metric_learning.training.observers.events import Observer, Test
from metric_learning.training.observers.metrics import METRICS
from metric_learning.training.planning.plan import Plan


class Report(Observer):
    def __init__(self, plan: Plan, folder: Path, console: Console) -> None:
        self._plan, self._folder, self._say = plan, folder, console.say
        self._last: Test | None = None

    def on_test(self, test: Test) -> None:
        self._last = test

    def on_end(self) -> None:
        if self._last is None:
            return
        config, path = self._plan.config, self._folder / "report.html"
        role, part = list(self._last.parts.items())[-1]
        data = "the given images" if self._plan.own.data else config.data or "the embedded digits"
        subject = pictured_subject(
            f"{config.model} (iteration {self._last.tested.iteration})",
            f"the {role} part of {data}",
            part.images,
            (self._folder / METRICS).read_bytes(),
            tried_best=config.config == "best",
        )
        write_report(path, Task(part.query, part.gallery), part.scores, subject)
        self._say(f"Report: {path}")
