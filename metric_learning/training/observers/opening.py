"""What a run says, and writes down, before its first step."""

import json
import math
import textwrap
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
        say(f"run: {folder}")
        if plan.resumed:
            say(f"resuming: {plan.resumed.folder}, at iteration {plan.progress.iteration}")
        say(f"data: {plan.dataset.describe()}")
        if split := Split.from_dict(plan.data.split).describe():
            say(f"split: {split} (all in split.json)")
        for note in plan.dataset.notes():
            say(f"note: {note}")
        if plan.choice:
            say(str(plan.choice))
        self._list_options()
        self._describe_model()
        facts = self._environment.items()
        say("running on: " + ", ".join(f"{name} {value}" for name, value in facts))
        if sent := self._trainer.sent_bytes(plan.progress.iteration):
            seconds = 8 * sent / 1e9
            say(
                f"exchange: each rank sends {sent / 1e6:.2f} MB a step; a 1 Gbit/s link allows "
                f"{1 / seconds:.1f} steps a second, and a 10 Gbit/s link {10 / seconds:.1f}"
            )

    def _list_options(self) -> None:
        plan = self._plan
        options = plan.config.model_dump(mode="json", exclude=NOT_PERSISTED, exclude_none=True)
        by_source: dict[str, list[str]] = {source: [] for source in plan.given.sources.values()}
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
        self._console.say("\n".join(["options:", *map(wrapped.fill, lines)]))

    def _write_files(self) -> None:
        plan, folder = self._plan, self._folder
        replace_file(folder / "config.yaml", options_text(plan.config, NOT_PERSISTED).encode())
        if any(plan.data.split.values()):
            replace_file(folder / "split.json", json.dumps(plan.data.split, indent=1).encode())
        if plan.choice:
            choice = json.dumps(plan.choice.as_dict(), indent=1)
            replace_file(folder / "choice.json", choice.encode())
        if CHECKOUT and (changes := changes_of(CHECKOUT)):
            replace_file(folder / "code.diff", changes)
        if plan.config.save_code:
            later = f"-{plan.progress.iteration}" if plan.progress.iteration else ""
            replace_file(folder / f"project{later}.diff", snapshot_of(Path()))

    def _describe_model(self) -> None:
        shapes, trained = map(self._trainer.program.shapes, ("weights", "trained"))
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        network = sum(size for name, size in sizes.items() if not name.startswith("loss."))
        self._console.say(
            f"model: {self._plan.config.model}, {network:,} parameters "
            f"({4 * network / 1e6:.1f} MB); {sum(sizes[name] for name in trained):,} are "
            "trained, the loss's included (table in train.log)"
        )
        width = max(map(len, shapes))
        for name, shape in shapes.items():
            role = (
                "trained" if name in trained else "statistics" if is_statistic(name) else "frozen"
            )
            self._console.note(f"  {name:{width}}  {'x'.join(map(str, shape)):16}{role}")


def _compact(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
