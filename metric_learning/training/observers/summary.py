"""What a run says when it is over."""

import os
import shlex
from pathlib import Path

from metric_learning.checkpoint.format import Tested
from metric_learning.training.observers.console import Console
from metric_learning.training.observers.events import Observer
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import ran_out_of_patience
from metric_learning.training.result import result_of


class Summary(Observer):
    def __init__(self, plan: Plan, folder: Path, console: Console) -> None:
        self._plan, self._folder, self._say = plan, folder, console.say

    def on_end(self) -> None:
        config, progress = self._plan.config, self._plan.progress
        if ran_out_of_patience(config, progress):
            self._say(
                f"\nStopped early at iteration {progress.iteration}: "
                f"no new best in {config.patience} tests."
            )
        else:
            self._say(f"\nTrained for {progress.iteration} of {config.total_iter_num} iterations.")
        if progress.first and progress.best and progress.last:
            self._scores(progress.first, progress.best, progress.last)
        result = result_of(self._plan, self._folder)
        if result.checkpoint is None:
            self._say("No model was saved, since --save_iter_step is 0.")
            return
        self._say(
            f"Model: {result.checkpoint}" + (f" (best: {result.best})" if result.best else "")
        )
        is_improved = progress.best and progress.best.iteration > 0
        trusts_best = self._plan.dataset.validation is not None or not is_improved
        self._next_command(result.best if result.best and trusts_best else result.checkpoint)

    def _scores(self, first: Tested, best: Tested, last: Tested) -> None:
        dataset = self._plan.dataset
        part = "validation" if dataset.test is None else "test"
        before = f"at iteration {first.iteration}" if first.iteration else "before"
        if first != last:
            self._say(
                f"recall@1 on the {part} part: {first.test_recall:.4f} {before}, "
                f"{last.test_recall:.4f} after."
            )
        else:
            self._say(f"recall@1 on the {part} part: {last.test_recall:.4f}.")
            return
        if best.iteration == 0:
            self._say(
                "Training did not improve on the model that it started from, so iteration 0 stays "
                "best. Try a lower --lr, or more --frozen_stages."
            )
        elif dataset.validation is not None and dataset.test is not None:
            self._say(
                f"best is iteration {best.iteration}, picked on the validation part "
                f"({best.recall:.4f}); it scores {best.test_recall:.4f} on the test part."
            )
        else:
            fix = "; --validation_fraction 0.1 picks it on other classes" * (part == "test")
            self._say(
                f"best is iteration {best.iteration} ({best.recall:.4f}). It was picked on the "
                f"{part} part, so its score is optimistic{fix}."
            )

    def _next_command(self, checkpoint: Path) -> None:
        config, dataset = self._plan.config, self._plan.dataset
        if self._plan.own.data or self._plan.own.backbone:
            return  # no command can name these
        if config.data is None:
            words = ["train", "--data", "FOLDER_OF_YOUR_IMAGES"]
        else:
            has_test = dataset.test is not None or dataset.validation is not None
            words = ["eval"] if has_test else ["index", "add", "--index", "gallery"]
            words += ["--checkpoint", str(checkpoint), "--data", str(config.data)]
            words += ["--image_root", str(config.image_root)] if config.image_root else []
            words += ["--skip_unreadable"] if config.skip_unreadable else []
        command = os.environ.get("METRIC_LEARNING_COMMAND", "metric-learning")  # run.sh's own name
        self._say(f"Next: {shlex.join([command, *words])}")


class KpiLines(Observer):
    def __init__(self, plan: Plan, console: Console) -> None:
        self._progress, self._say = plan.progress, console.say

    def on_end(self) -> None:
        cost, last = self._progress.train_cost, self._progress.last
        if cost is not None:
            self._say(f"kpis\ttrain_cost\t{cost:.6f}")
        if last is not None:
            self._say(f"kpis\ttest_recall\t{last.test_recall:.6f}")
