"""From the folder that a user names to the checkpoint that they mean."""

import logging
from contextlib import suppress
from pathlib import Path

from metric_learning.checkpoint.format import (
    METRICS,
    RECORD,
    Checkpoint,
    DamagedCheckpointError,
    read_checkpoint,
)
from metric_learning.errors import InputError

log = logging.getLogger(__name__)
FINAL = "final"
"""The folder, within a run's, of its second run on all the data."""


def numbered_folders(run: Path) -> list[Path]:
    """A run's checkpoints but `best`, oldest first."""
    folders = [path for path in run.glob("[0-9]*") if path.name.isdecimal() and path.is_dir()]
    return sorted(folders, key=lambda folder: int(folder.name))


def holds_run(folder: Path) -> bool:
    marks = (folder / METRICS, folder / "best" / RECORD)
    return any(map(Path.exists, marks)) or any(folder.glob(f"[0-9]*/{RECORD}"))


def runs_under(folder: Path) -> list[Path]:
    runs = [run for run in folder.glob("*/") if not is_checkpoint(run) and holds_run(run)]
    return sorted(run for run in runs if not run.name.startswith(FINAL))


def is_checkpoint(folder: Path) -> bool:
    return (folder / RECORD).exists() or (folder / "weights.safetensors").exists()


def newest_checkpoint(run: Path) -> Checkpoint | None:
    """The newest whole one. Damaged ones are named and passed over."""
    for folder in reversed(numbered_folders(run)):
        try:
            checkpoint = read_checkpoint(folder)
            checkpoint.verify()
        except DamagedCheckpointError as error:
            log.warning("%s. Passing over it.", error.finding)
        else:
            return checkpoint
    return None


def find_checkpoint(path: Path) -> Checkpoint:
    """`path` is a checkpoint, a run's folder, or the folder above a single run."""
    if not path.is_dir():
        raise InputError(
            f"{path} is not a folder. Name a checkpoint (output/Conv4/100 or output/Conv4/best) "
            "or a run (output/Conv4)."
        )
    if is_checkpoint(path):
        return read_checkpoint(path)
    runs = [path] if holds_run(path) else runs_under(path)
    if len(runs) > 1:
        raise InputError(f"{path} holds several runs. Name one: {', '.join(map(str, runs))}.")
    for run in runs:
        if newest := newest_checkpoint(run):
            return newest
        if is_checkpoint(run / "best"):
            return read_checkpoint(run / "best")
    raise InputError(
        f"{path} holds no whole checkpoint. `train` writes them to <model_save_dir>/<model>/."
    )


def _final_model_of(newest: Checkpoint) -> Checkpoint | None:
    final = newest_checkpoint(newest.folder.parent / FINAL)
    if final is None or (measured := final.record.data.measured) is None:
        return None
    if measured.iteration == newest.iteration and final.iteration >= final.config.total_iter_num:
        return final
    log.warning(
        "%s is unfinished, or older than its run. `train --checkpoint %s --final` trains it.",
        *(final.folder.parent, newest.folder.parent),
    )
    return None


def find_and_announce(path: Path) -> Checkpoint:
    """`find_checkpoint` for using a model: says which it took, and whether `best` is better.

    A run's folder means its final model, if it has one.
    """
    checkpoint = find_checkpoint(path)
    if checkpoint.folder != path:
        checkpoint = _final_model_of(checkpoint) or checkpoint
    log.info("Using %s (iteration %d).", checkpoint.folder, checkpoint.iteration)
    own = checkpoint.record.progress.last
    with suppress(DamagedCheckpointError):
        best = read_checkpoint(checkpoint.folder.parent / "best")
        top = best.record.progress.last
        if checkpoint.folder != path and own and top and top.recall > own.recall:
            log.warning(
                "%s scored higher: %.4f at iteration %d, against %.4f at %d.",
                *(best.folder, top.recall, top.iteration, own.recall, own.iteration),
            )
    return checkpoint
