"""What a run says when it is over."""

import os
import shlex
import time
from pathlib import Path

from tqdm import tqdm

from metric_learning.checkpoint.format import Tested
from metric_learning.evaluation.sightings import effects
from metric_learning.messages import counted
from metric_learning.metrics.task import Task
from metric_learning.readers.split import Split
from metric_learning.training.observers.console import Console
from metric_learning.training.observers.events import Observer, PartScores, Test
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import ran_out_of_patience
from metric_learning.training.progress import chooses_best
from metric_learning.training.result import TrainResult, result_of

_GOOD_RECALL = 0.9  # below it, a slower recipe has room to do better
_LEAST_LOSS = 0.02  # of recall@1; another seed moves it about as far


def remarks(plan: Plan, part: PartScores) -> list[str]:
    """What the score shows and what it does not, and what to try where the data calls for it."""
    assert plan.question is not None
    said = [plan.question.sentence]
    said += effects(part.images, Task(part.query, part.gallery), part.scores)[1]
    said += part.scores.notes if plan.question.kind == "new_classes" else []
    if part.scores.recall[1] < _GOOD_RECALL and plan.question.kind != "made_views":
        recipes = set(plan.sources.values())
        if "the recipe quick" in recipes:
            said.append("The default recipe, without --config quick, may do much better.")
        elif "the recipe photos" in recipes:
            said.append("--config best takes longer, and may do better.")
    return said


class Summary(Observer):
    def __init__(self, plan: Plan, folder: Path, console: Console) -> None:
        self._plan, self._folder, self._say = plan, folder, console.say
        self._reported: PartScores | None = None

    def on_test(self, test: Test) -> None:
        self._reported = [*test.parts.values()][-1]

    def _length(self) -> None:
        config, progress = self._plan.config, self._plan.progress
        if ran_out_of_patience(config, progress):
            self._say(
                f"\nStopped early at iteration {progress.iteration}: "
                f"no new best in {config.patience} tests."
            )
        else:
            self._say(f"\nTrained for {progress.iteration} of {config.total_iter_num} iterations.")
        self._say(f"Total time: {tqdm.format_interval(time.time() - self._plan.started)}")

    def _model(self, result: TrainResult) -> Path | None:
        if result.checkpoint is None:
            self._say("No model was saved, since --save_iter_step is 0.")
        else:
            best = f" (best: {result.best})" if result.best and chooses_best(self._plan) else ""
            self._say(f"Model: {result.checkpoint}{best}")
        return result.checkpoint

    def on_end(self) -> None:
        config, progress = self._plan.config, self._plan.progress
        self._length()
        self._blend()
        if progress.first and progress.last:
            self._scores(progress.first, progress.best, progress.last)
        if measured := self._plan.data.measured:
            self._say(
                "This final model trained on all the images, so it has no score of its own. It "
                f"carries the measured model's calibration, and its recall@1 of "
                f"{measured.recall:.4f}. {measured.sentence}"
            )
        if progress.last and progress.last.is_collapsed:
            self._say("The vectors have collapsed to one point, so the last score means nothing.")
        elif part := self._reported:
            self._say("\n".join([part.scores.headline(), *remarks(self._plan, part)]))
        self._comparison()
        result = result_of(progress, self._folder)
        checkpoint = self._model(result)
        if checkpoint is None or (config.final and not self._plan.measured):
            return
        self._name_final()
        is_last_best = progress.best is None or progress.best == progress.last
        self._next_command(checkpoint if is_last_best else result.best or checkpoint)

    def _comparison(self) -> None:
        """With another model, where the task has one."""

    def _blend(self) -> None:
        progress = self._plan.progress
        share = progress.tuned_share
        if scores := progress.blend_scores:
            listed = ", ".join(f"{score:.4f} at {each:.0%}" for each, score in scores.items())
            self._say(
                f"The model keeps {share:.0%} of the tuning. MAP@R on held-out training classes: "
                f"{listed}."
            )
        elif share < 1:
            why = ": too few classes to choose it by" * bool(self._plan.config.blend_holdout)
            self._say(f"The model keeps {share:.0%} of the tuning{why}.")

    def _name_final(self) -> None:
        plan, split = self._plan, Split.from_dict(self._plan.data.split)
        if not split or not plan.progress.last or plan.config.lr_strategy == "plateau":
            return
        classes, photos = split.test + split.validation, split.test_photos + split.validation_photos
        held = counted(len(classes), "class") if classes else counted(len(photos), "photo")
        how = f"run {command_line('train', '--checkpoint', str(self._folder), '--final')}"
        if plan.own.data or plan.own.backbone or plan.own.loss or plan.own.transform:
            how = "train with final=True"
        self._say(f"This model has not learnt from the {held} held out. For one that has, {how}")

    def _scores(self, first: Tested, best: Tested | None, last: Tested) -> None:
        plan = self._plan
        part = "validation" if plan.dataset.test is None else "test"
        figures = f"{last.test_recall:.4f}"
        if first != last:
            before = f"at iteration {first.iteration}" if first.iteration else "before"
            figures = f"{first.test_recall:.4f} {before}, {figures} after"
        self._say(f"recall@1 on the {part} part: {figures}.")
        if best and first != last and chooses_best(plan):
            if plan.dataset.validation and plan.dataset.test:
                how = f"the validation part; it scores {best.test_recall:.4f} on the test part"
            else:
                how = f"the {part} part, so its score of {best.test_recall:.4f} is optimistic"
            self._say(f"best is iteration {best.iteration}, picked on {how}.")
        if last.recall < first.recall - _LEAST_LOSS:
            self._say("Training lowered the score. Try a lower --lr, or more --frozen_stages.")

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
            for name, value in config.reading().items():
                values = value if isinstance(value, tuple) else [value] * (value is not None)
                words += [f"--{name}={each}" for each in values]
            words += ["--skip_unreadable"] if config.skip_unreadable else []
        self._say(f"Next: {command_line(*words)}")


def command_line(*words: str) -> str:
    name = os.environ.get("METRIC_LEARNING_COMMAND", "metric-learning")  # run.sh sets its own
    return shlex.join([name, *words])


class KpiLines(Observer):
    def __init__(self, plan: Plan, console: Console, name: str = "test_recall") -> None:
        self._progress, self._say = plan.progress, console.say
        self._name = name
        self._scored = plan.measured.record.progress if plan.measured else plan.progress

    def on_end(self) -> None:
        cost, last = self._progress.train_cost, self._scored.last
        if cost is not None:
            self._say(f"kpis\ttrain_cost\t{cost:.6f}")
        if last is not None:
            self._say(f"kpis\t{self._name}\t{last.test_recall:.6f}")
