"""What a terminal shows as a run goes: log lines, a progress bar, and a warning of collapse."""

import logging
import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

from metric_learning.training.observers.events import Observer, Step, Test
from metric_learning.training.observers.pace import Pace
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import epoch_at

TEST_BATCHES_PER_LINE = 20
LEAST_SPREAD = 1e-6  # the variance of unit vectors, below which they have collapsed to one point
STEPS_IN_A_ROW = 3  # of such a spread, since one batch may hold copies alone


class Console(Observer):
    def __init__(self, folder: Path) -> None:
        self._log = (folder / "train.log").open("a", encoding="utf-8", errors="backslashreplace")

    def say(self, text: str) -> None:
        with tqdm.external_write_mode(sys.stdout):
            print(text, flush=True)
        self.note(text)

    def note(self, text: str) -> None:
        """For train.log alone."""
        print(text, file=self._log, flush=True)

    def close(self) -> None:
        self._log.close()


class LogLines(Observer):
    def __init__(self, plan: Plan, console: Console, pace: Pace) -> None:
        self._plan, self._console, self._pace = plan, console, pace

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        pace = self._pace.figures
        fields = [
            f"{name} {value:.{6 if name in ('lr', 'loss') else 4}f}"
            for name, value in values.items()
        ]
        fixed = 4 if "acc5" in values else 3  # scripts rely on `time` coming right after these
        gpu = [f"gpu_memory {pace['gpu_memory_mb']:.0f} MB"] if "gpu_memory_mb" in pace else []
        self._line(
            f"trainbatch {iteration}",
            *fields[:fixed],
            f"time {pace['step_seconds']:.2f} sec",
            *fields[fixed:],
            f"images/s {pace['images_per_second']:.1f}",
            f"waiting {pace['waiting_share']:.0%}",
            f"left {tqdm.format_interval(pace['seconds_left'])}",
            f"memory {pace['memory_mb']:.0f} MB",
            *gpu,
            self._epoch(iteration),
        )

    def on_test_batch(self, index: int, seconds: float) -> None:
        if index % TEST_BATCHES_PER_LINE == 0:
            self._line(f"testbatch {index}", f"time {seconds:.2f} sec")

    def on_test(self, test: Test) -> None:
        reported = [*test.parts.values()][-1]
        fields = [
            f"test_img_num {len(reported.query)}",
            f"trainbatch {test.tested.iteration}",
            f"test_recall {test.tested.test_recall:.5f}",
            *(
                f"{name} {value:.4f}"
                for name, value in reported.scores.metrics.items()
                if name != "recall@1"
            ),
        ]
        if validation := test.parts.get("validation"):
            fields.append(f"validation_recall {test.tested.recall:.5f}")
            losses = {n: v for n, v in validation.losses.items() if n != "recall"}
            fields += [f"validation_{name} {value:.4f}" for name, value in losses.items()]
        self._line(*fields, self._epoch(test.tested.iteration))

    def _epoch(self, iteration: int) -> str:
        return f"epoch {epoch_at(self._plan.config, iteration, len(self._plan.images)):.2f}"

    def _line(self, *fields: str) -> None:
        self._console.say(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {', '.join(fields)}")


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


class CollapseWarning(Observer):
    def __init__(self) -> None:
        self._streak, self._has_warned = 0, False

    def on_step(self, step: Step) -> None:
        self._streak = self._streak + 1 if step.probes.get("spread", 1) < LEAST_SPREAD else 0
        if self._streak == STEPS_IN_A_ROW and not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "The embeddings have collapsed to one point by iteration %d. Lower --lr, or start "
                "from a model trained with a classifier, and check that the images differ.",
                step.iteration,
            )
