"""What a run says, and writes down, before its first step."""

import json
import math
import platform
import shutil
import subprocess
import textwrap
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import paddle

from metric_learning.atomic import replace_file
from metric_learning.config.files import options_text
from metric_learning.config.training import NOT_PERSISTED
from metric_learning.graph.executor import Executor, Program
from metric_learning.kernels.layers import is_statistic
from metric_learning.readers.split import Split
from metric_learning.training.observers.console import Console
from metric_learning.training.observers.events import Observer
from metric_learning.training.planning.plan import Plan

_CHECKOUT = Path(__file__).parents[3]


def _git(*arguments: str) -> bytes:
    """Empty unless this code is a checkout."""
    if not ((_CHECKOUT / ".git").exists() and shutil.which("git")):
        return b""
    command = ["git", "--no-optional-locks", "-C", str(_CHECKOUT), *arguments]
    return subprocess.run(command, capture_output=True, check=False).stdout


def environment_of(plan: Plan, executor: Executor) -> dict[str, str]:
    installed = next(iter(distributions(name="paddle-metric-learning")), None)
    facts = {
        "device": "gpu" if executor.on_gpu else "cpu",
        "ranks": str(plan.devices),
        "threads": str(executor.cores),
        "kernels": executor.operators.name,
        "precision": executor.operators.precision,
        "paddle-metric-learning": installed.version if installed else "",
        "commit": _git("rev-parse", "--short=12", "HEAD").decode().strip(),
        "paddle": paddle.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    return {name: value for name, value in facts.items() if value}


class Opening(Observer):
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        console: Console,
        program: Program,
        environment: dict[str, str],
    ) -> None:
        self._plan, self._folder, self._console = plan, folder, console
        self._program, self._environment = program, environment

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
        self._list_options()
        self._describe_model()
        facts = self._environment.items()
        say("running on: " + ", ".join(f"{name} {value}" for name, value in facts))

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
        if changes := _git("diff", "--no-ext-diff", "HEAD"):
            replace_file(folder / "code.diff", changes)

    def _describe_model(self) -> None:
        shapes, trained = self._program.shapes("weights"), self._program.shapes("trained")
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
