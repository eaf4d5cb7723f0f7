"""What a run says, and writes down, before its first step."""

import json
import math
import textwrap
from dataclasses import replace
from pathlib import Path

from metric_learning.atomic import replace_file
from metric_learning.config.files import options_text
from metric_learning.config.training import NOT_PERSISTED
from metric_learning.kernels.layers import is_statistic
from metric_learning.readers.split import Split
from metric_learning.training.environment import CHECKOUT
from metric_learning.training.git import changes_of, snapshot_of
from metric_learning.training.observers.console import Console
from metric_learning.training.observers.events import Observer
from metric_learning.training.planning.plan import Plan
from metric_learning.training.trainer import Trainer


class Opening(Observer):
    _loss_option = "loss_name"

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        console: Console,
        trainer: Trainer,
        environment: dict[str, str],
    ) -> None:
        self._plan, self._folder, self._console = plan, folder, console
        self._trainer, self._environment = trainer, environment

    def on_start(self) -> None:
        plan, folder, say = self._plan, self._folder, self._console.say
        self._write_files()
        say(f"\nfinal run, on all the images: {folder}" if plan.measured else f"run: {folder}")
        if plan.resumed:
            say(f"resuming: {plan.resumed.folder}, at iteration {plan.progress.iteration}")
        self._describe_data()
        if plan.task.chosen and not plan.measured:
            say(f"chosen: {plan.task.chosen.summary} All that was tried is in choice.json.")
        self._describe_model()
        self._describe_training()
        self._list_options()
        facts = self._environment.items()
        say("running on: " + ", ".join(f"{name} {value}" for name, value in facts))
        if sent := self._trainer.sent_bytes(plan.progress.iteration):
            seconds = 8 * sent / 1e9
            say(
                f"exchange: each rank sends {sent / 1e6:.2f} MB a step; a 1 Gbit/s link allows "
                f"{1 / seconds:.1f} steps a second, and a 10 Gbit/s link {10 / seconds:.1f}"
            )

    def _describe_data(self) -> None:
        plan, say = self._plan, self._console.say
        dataset, split = plan.dataset, Split.from_dict(plan.data.split)
        say(f"data: {dataset.describe()}")
        if split:
            say(f"split: {split.describe()} (all in split.json)")
        if plan.config.made_views:
            say(
                "catalogue: the run learns from synthetic views, which it makes from the pictures "
                "(report.html shows some)"
            )
        if plan.config.made_views or split.test_photos or split.validation_photos:
            # These share classes with their tests on purpose.
            dataset = replace(dataset, train=plan.images, test=None, validation=None)
        for note in dataset.notes():
            say(f"note: {note}")

    def _losses(self) -> str:
        return " + ".join(term.name for term in self._plan.config.terms())

    def _describe_training(self) -> None:
        config = self._plan.config
        loss = "losses" if config.losses else self._loss_option
        values = {
            loss: self._losses(),
            "total_iter_num": f"{config.total_iter_num:,} iterations",
            "train_batch_size": f"batches of {config.train_batch_size}",
            "optimizer": config.optimizer,
            "lr": f"lr {config.lr:g}",
        }
        self._console.say(f"training: {self._with_sources(values)}")

    def _with_sources(self, texts: dict[str, str]) -> str:
        """Each option's text, grouped by the layer that set it."""
        by_source: dict[str, list[str]] = {}
        for name, text in texts.items():
            by_source.setdefault(self._plan.sources.get(name, "the defaults"), []).append(text)
        return "; ".join(f"{', '.join(own)} (from {source})" for source, own in by_source.items())

    def _list_options(self) -> None:
        plan = self._plan
        options = plan.config.model_dump(mode="json", exclude=NOT_PERSISTED, exclude_none=True)
        by_source: dict[str, list[str]] = {
            source: [] for source in plan.task.given.sources.values()
        }
        for name, value in sorted(options.items(), key=lambda o: (o[0] not in plan.sources, o[0])):
            if value != []:
                source = plan.sources.get(name, "the defaults")
                by_source.setdefault(source, []).append(f"{name}={_compact(value)}")
        wrapped = textwrap.TextWrapper(
            100, "  ", "    ", break_long_words=False, break_on_hyphens=False
        )
        lines = [
            f"from {source}: {' '.join(pairs)}" for source, pairs in by_source.items() if pairs
        ]
        self._console.say("options: all are in config.yaml, and train.log says what set each")
        self._console.note("\n".join(map(wrapped.fill, lines)))

    def _write_files(self) -> None:
        plan, folder = self._plan, self._folder
        if plan.measured:
            return  # the measured run's files repeat both runs
        replace_file(folder / "config.yaml", options_text(plan.config, NOT_PERSISTED).encode())
        if any(plan.data.split.values()):
            replace_file(folder / "split.json", json.dumps(self._held_out(), indent=1).encode())
        if plan.task.chosen:
            choice = json.dumps(plan.task.chosen.record, indent=1)
            replace_file(folder / "choice.json", choice.encode())
        if CHECKOUT and (changes := changes_of(CHECKOUT)):
            replace_file(folder / "code.diff", changes)
        if plan.config.save_code:
            later = f"-{plan.progress.iteration}" if plan.progress.iteration else ""
            replace_file(folder / f"project{later}.diff", snapshot_of(Path()))

    def _held_out(self) -> dict[str, list[str]]:
        """Classes by name, and photos by path."""
        held = dict(self._plan.data.split)
        for name in ("test", "validation"):
            if f"{name}_photos" in held:
                held[f"{name}_photos"] = getattr(self._plan.dataset, name).query.paths
        return held

    def _describe_model(self) -> None:
        shapes, trained = map(self._trainer.program.shapes, ("weights", "trained"))
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        network = sum(size for name, size in sizes.items() if not name.startswith("loss."))
        config = self._plan.config
        is_random = str(config.pretrained_model).lower() == "none"
        values = {
            "model": config.model,
            "pretrained_model": "random weights" if is_random else f"{config.pretrained_model}",
            "image_shape": f"{config.image_shape[2]} x {config.image_shape[1]} pixels",
        }
        self._console.say(f"model: {self._with_sources(values)}")
        self._console.say(
            f"size: {network:,} parameters ({4 * network / 1e6:.1f} MB); "
            f"{sum(sizes[name] for name in trained):,} are trained, the loss's included"
        )
        width = max(map(len, shapes))
        for name, shape in shapes.items():
            role = (
                "trained" if name in trained else "statistics" if is_statistic(name) else "frozen"
            )
            self._console.note(f"  {name:{width}}  {'x'.join(map(str, shape)):16}{role}")


def _compact(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
