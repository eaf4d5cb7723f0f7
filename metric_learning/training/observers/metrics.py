"""metrics.jsonl: a row for each log line and each tested part."""

import json
from pathlib import Path

from metric_learning.atomic import replace_file
from metric_learning.checkpoint.format import METRICS
from metric_learning.training.observers.events import Observer, Test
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
        for name, part in test.parts.items():
            self._add(test.tested.iteration, name, part.values)

    def _add(self, iteration: int, part: str, values: dict[str, float]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"iteration": iteration, "part": part, **values}), file=file)
