"""Which checkpoint a run goes on from, and what may change on the way."""

import logging
from collections.abc import Callable
from pathlib import Path

from metric_learning.checkpoint.finding import (
    find_checkpoint,
    newest_checkpoint,
    runs_under,
)
from metric_learning.checkpoint.format import METRICS, OPTIMIZER, Checkpoint, DataRecord, Progress
from metric_learning.config.split import SplitOptions
from metric_learning.config.training import NETWORK, Config
from metric_learning.errors import InputError
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.planning.location import (
    DEFAULT_SAVE_DIR,
    default_save_dirs,
    is_latest,
)

log = logging.getLogger(__name__)
RESETS = ("reset_optimizer", "reset_counter", "reset_classifier")

_SPLITS = (*SplitOptions.model_fields, "blend_holdout")
_OF_THE_RUN = ("task", *NETWORK, *_SPLITS, "made_views", "pretrained_model", "seed", "tuned_share")
_NEEDS_RESET = {
    "reset_optimizer": ("optimizer", "frozen_stages"),
    "reset_classifier": ("loss_name", "losses", "class_dim", "sub_centers", "memory_size"),
}


def starting_checkpoint(
    given: Layer, models: Callable[[], list[str]]
) -> tuple[Layer, Checkpoint | None]:
    """With `given`, which gains the folder that `latest` has found.

    `models` gives those that a new run with these options may come to have.
    """
    if "checkpoint" not in given:
        for name in given.keys() & {*RESETS, "allow_changed_data"}:
            if given[name]:
                raise InputError(f"--{name} is for resuming. Give --checkpoint too.")
        return given, None
    if not is_latest(given["checkpoint"]):
        checkpoint = find_checkpoint(given["checkpoint"])
        checkpoint.verify()
        return given, checkpoint
    folders = [given["model_save_dir"]] if "model_save_dir" in given else default_save_dirs()
    runs = [each for folder in folders for each in _runs_in(folder, given, models())]
    run = max(runs, key=_last_written, default=None)
    folder = run.parent if run else given.get("model_save_dir", DEFAULT_SAVE_DIR)
    newest = newest_checkpoint(run) if run else None
    if newest is None:
        log.info("No checkpoint under %s yet, so this run starts afresh.", folder)
    return fold(Layer("--checkpoint", {"model_save_dir": folder}), given), newest


def _runs_in(folder: Path, given: Layer, models: list[str]) -> list[Path]:
    runs = runs_under(folder)
    is_the_only_choice = len(runs) == 1 and not given.keys() & {"model", "config"}
    return runs if is_the_only_choice else [run for run in runs if run.name in models]


def _last_written(run: Path) -> tuple[int, int, Path]:
    """On a file system with coarse times, the higher number is the later run."""
    written = (run / METRICS).stat().st_mtime_ns if (run / METRICS).exists() else 0
    return written, len(run.parent.name), run


def check_resume(given: Layer, config: Config, saved: Config, checkpoint: Checkpoint) -> None:
    """Refuses what a resume may not change. `saved` has the defaults of options added since."""
    if checkpoint.record.data.measured:
        raise InputError(
            f"{checkpoint.folder} is of a final model, which cannot be resumed by itself.\nGive "
            "its run's folder and --final, or start a new run from it with --pretrained_model."
        )
    if "config" in given:
        log.info("The checkpoint's options take the place of the recipe %s.", given["config"])

    def refuse_change(name: str, fix: str) -> None:
        now, before = getattr(config, name), getattr(saved, name)
        if now is not None and now != before:
            raise InputError(f"--{name} {now}: {checkpoint.folder} has {before}.\n{fix}")

    for name in _OF_THE_RUN:
        refuse_change(
            name,
            "A resumed run cannot change it. Leave it out, or start a new run from these weights "
            "with --pretrained_model in place of --checkpoint.",
        )
    for reset, names in _NEEDS_RESET.items():
        for name in () if getattr(config, reset) else names:
            refuse_change(name, f"Leave it out, or add --{reset}.")
    if not (config.reset_optimizer or checkpoint.has(OPTIMIZER)):
        raise InputError(
            f"{checkpoint.folder} has no optimizer state: --keep_optimizer_states dropped it.\n"
            "Resume from a later checkpoint, or add --reset_optimizer."
        )


def starting_progress(config: Config, data: DataRecord, checkpoint: Checkpoint | None) -> Progress:
    if checkpoint is None or config.reset_counter:
        return Progress()
    if checkpoint.iteration > config.total_iter_num:
        raise InputError(
            f"--total_iter_num {config.total_iter_num}: {checkpoint.folder} is already at "
            f"iteration {checkpoint.iteration}. Give more, or add --reset_counter."
        )
    progress = checkpoint.record.progress.model_copy(deep=True)
    if config.reset_classifier:
        progress.unlogged_sums, progress.unlogged_steps = {}, 0
    if data.fingerprint != checkpoint.record.data.fingerprint:
        # Scores on other data do not compare.
        progress.first = progress.best = progress.last = None
        progress.tests_since_best = 0
    return progress
