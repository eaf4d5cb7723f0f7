"""Which checkpoint a run goes on from, and what may change on the way."""

import logging

from metric_learning.checkpoint.finding import find_checkpoint, newest_checkpoint, runs_under
from metric_learning.checkpoint.format import OPTIMIZER, Checkpoint, DataRecord, Progress
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.training.planning.location import DEFAULT_SAVE_DIR, is_latest
from metric_learning.training.planning.resolving import NETWORK, Values, for_resume

log = logging.getLogger(__name__)
RESETS = ("reset_optimizer", "reset_counter", "reset_classifier")

_OF_THE_RUN = (*NETWORK, "pretrained_model", "seed", "test_fraction", "validation_fraction")
_NEEDS_RESET = {
    "reset_optimizer": ("optimizer", "frozen_stages"),
    "reset_classifier": ("loss_name", "losses", "class_dim", "sub_centers", "memory_size"),
}


def starting_checkpoint(given: Values, model: str) -> Checkpoint | None:
    """`model` is the one that a new run with these options would have."""
    if "checkpoint" not in given:
        for name in given.keys() & {*RESETS, "allow_changed_data"}:
            if given[name]:
                raise InputError(f"--{name} is for resuming. Give --checkpoint too.")
        return None
    if not is_latest(given["checkpoint"]):
        checkpoint = find_checkpoint(given["checkpoint"])
        checkpoint.verify()
        return checkpoint
    folder = given.get("model_save_dir", DEFAULT_SAVE_DIR)
    runs = runs_under(folder)
    is_the_only_choice = len(runs) == 1 and not given.keys() & {"model", "config"}
    newest = newest_checkpoint(runs[0] if is_the_only_choice else folder / model)
    if newest is None:
        log.info("No checkpoint under %s yet, so this run starts afresh.", folder)
    return newest


def check_options(config: Config, checkpoint: Checkpoint) -> None:
    unchanged = for_resume({}, checkpoint.config)  # with the options added since it was saved

    def refuse_change(name: str, mend: str) -> None:
        now, saved = getattr(config, name), getattr(unchanged, name)
        if now is not None and now != saved:
            raise InputError(f"--{name} {now}: {checkpoint.folder} has {saved}.\n{mend}")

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


def refuse_changed_data(config: Config, checkpoint: Checkpoint) -> None:
    if not config.allow_changed_data:
        raise InputError(
            f"the data is not what {checkpoint.folder} was trained on: images, labels or parts "
            "have changed.\nGive the same data, or add --allow_changed_data."
        )


def check_classes(config: Config, data: DataRecord, checkpoint: Checkpoint) -> None:
    saved = checkpoint.record.data
    if data.classes != saved.classes and config.has_classifier and not config.reset_classifier:
        raise InputError(
            f"the training classes are not those of {checkpoint.folder}. Add --reset_classifier."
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
