"""The files that say what happened: metrics.jsonl as the run goes, and report.html at its end."""

import json
from collections.abc import Mapping
from pathlib import Path

from metric_learning.atomic import replace_file
from metric_learning.checkpoint.format import METRICS
from metric_learning.metrics.task import Task
from metric_learning.report.page import write_report
from metric_learning.training.observers.console import Console
from metric_learning.training.observers.events import Observer, Test
from metric_learning.training.observers.summary import remarks
from metric_learning.training.planning.plan import Plan


class MetricsFile(Observer):
    """Each checkpoint holds the rows up to it, so a resume neither repeats nor loses one."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._path = folder / METRICS
        self._resumed = None if plan.config.reset_counter else plan.resumed

    def on_start(self) -> None:
        replace_file(self._path, self._resumed.read(METRICS) if self._resumed else b"")

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        self._add(iteration, "train", values)

    def on_test(self, test: Test) -> None:
        for name, values in test.values.items():
            self._add(test.tested.iteration, name, {**values, "images": test.images})

    def _add(self, iteration: int, part: str, values: Mapping[str, object]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"iteration": iteration, "part": part, **values}), file=file)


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
        write_report(
            path,
            Task(part.query, part.gallery),
            part.scores,
            model=f"{config.model} (iteration {self._last.tested.iteration})",
            data=f"the {role} part of {data}",
            remarks=remarks(self._plan, part),
            images=part.images,
            history=(self._folder / METRICS).read_bytes(),
            trained_on=self._plan.images,
        )
        self._say(f"Report: {path}")
