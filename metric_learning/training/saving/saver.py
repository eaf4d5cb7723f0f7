"""Writes a run's checkpoints, and keeps as many as the user wants."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from metric_learning.atomic import copy_folder, remove_folder
from metric_learning.checkpoint.finding import numbered_folders
from metric_learning.checkpoint.format import (
    METRICS,
    OPTIMIZER,
    CheckpointRecord,
    DamagedCheckpointError,
    Tensors,
    read_checkpoint,
    write_checkpoint,
)
from metric_learning.config.training import NOT_PERSISTED, Config
from metric_learning.metrics.calibration import CALIBRATION_FILE
from metric_learning.metrics.impostors import IMPOSTORS_FILE
from metric_learning.training.observers.events import Test
from metric_learning.training.planning.plan import Plan
from metric_learning.training.saving.mirror import Mirror
from metric_learning.training.trainer import Trainer


class Saver:
    """Without a folder, as on every rank but rank 0, it saves nothing."""

    def __init__(
        self,
        plan: Plan,
        folder: Path | None,
        trainer: Trainer,
        environment: dict[str, str],
        on_save: Callable[[int, Path], None],
    ) -> None:
        self._plan, self._trainer, self._on_save = plan, trainer, on_save
        self._folder = folder if plan.config.save_iter_step else None
        self._environment = environment
        self._mirror = Mirror(plan.config, self._folder)
        self._calibration: dict[str, bytes] = {}
        if measured := plan.measured:  # a final model has no test of its own
            names = filter(measured.has, (CALIBRATION_FILE, IMPOSTORS_FILE))
            self._calibration = {name: measured.read(name) for name in names}
        self.newest: Path | None = None
        if self._folder and plan.resumed and not plan.config.reset_counter:
            self._take_over(self._folder, plan.resumed.folder)

    def _take_over(self, folder: Path, resumed: Path) -> None:
        if resumed.resolve() == (folder / str(self._plan.progress.iteration)).resolve():
            self.newest = folder / resumed.resolve().name
        best = self._plan.progress.best
        if best and not (folder / "best").exists():  # the run goes on in a new folder
            for source in (resumed, resumed.parent / "best", resumed.parent / str(best.iteration)):
                with suppress(DamagedCheckpointError):
                    if read_checkpoint(source).iteration == best.iteration:
                        copy_folder(source, folder / "best")
                        break
        self._mirror.catch_up()

    def save(
        self, test: Test | None = None, overlay: Tensors | None = None, name: str = ""
    ) -> None:
        config, progress = self._plan.config, self._plan.progress
        if self._folder is None:
            return
        target = self._folder / (name or str(progress.iteration))
        groups: dict[str, Tensors] = {}
        for key, tensor in (overlay or {}).items():
            group = "whitening" if key.startswith("whitening.") else "blended"
            groups.setdefault(group, {})[key] = tensor
        is_saved = target == self.newest and test is None
        if is_saved and all(read_checkpoint(target).has(f"{g}.safetensors") for g in groups):
            return
        record = CheckpointRecord(
            options=config.model_dump(mode="json", exclude=NOT_PERSISTED),
            data=self._plan.data,
            progress=progress,
            environment=self._environment,
        )
        tensors = self._trainer.state() | groups
        files = {METRICS: (self._folder / METRICS).read_bytes()}
        files |= test.files if test else self._calibration
        self._mirror.wait()  # it may be reading what is about to be replaced
        write_checkpoint(target, record, tensors, files)
        if not name:
            self.newest = target
            prune(self._folder, config, progress.iteration)
        self._mirror.copy(target, then=partial(prune, config=config, iteration=progress.iteration))
        self._on_save(progress.iteration, target)

    def close(self) -> None:
        self._mirror.close()


def prune(run: Path, config: Config, iteration: int) -> None:
    newest_first = [each for each in numbered_folders(run) if int(each.name) <= iteration][::-1]
    for age, folder in enumerate(newest_first):
        if config.keep_checkpoints and age >= config.keep_checkpoints:
            remove_folder(folder)
        elif config.keep_optimizer_states and age >= config.keep_optimizer_states:
            with suppress(DamagedCheckpointError):
                if (checkpoint := read_checkpoint(folder)).has(OPTIMIZER):
                    checkpoint.drop(OPTIMIZER)
