"""`train`, for Python callers and the command alike."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.messages import messages_shown
from metric_learning.readers.dataset import Dataset
from metric_learning.threads import limit_threads, thread_count
from metric_learning.training.distributed.processes import run_ranks
from metric_learning.training.interrupts import Interrupted
from metric_learning.training.observers.callbacks import Callback
from metric_learning.training.planning.devices import placement
from metric_learning.training.planning.final import final_folder, final_plan, is_measured
from metric_learning.training.planning.location import claimed_folder
from metric_learning.training.planning.plan import Plan, make_plan
from metric_learning.training.result import TrainResult, result_of
from metric_learning.training.tasks.base import OwnParts


def train(
    config: Config | None = None,
    *,
    data: Dataset | None = None,
    transform: Callable[..., Any] | None = None,
    backbone: Callable[[], Any] | None = None,
    loss: Callable[..., Any] | None = None,
    callbacks: Sequence[Callback] = (),
) -> TrainResult | None:
    """Does what the `train` command does. Under a launcher, ranks but the first return None.

    data: images from memory, in place of `config.data`.
    transform: `(Pillow image, NumPy generator) -> Pillow image`, before the augmentation.
    backbone: makes a Paddle layer from [batch, 3, height, width] to [batch, width].
    loss: `(embeddings, labels) -> scalar`, in place of `loss_name` or added to `losses`.
    callbacks: each is called with every `Event`, and stops the run by returning True.
    """
    if not isinstance(config, Config | None):
        raise InputError('train takes a Config, such as Config(data="photos", config="quick").')
    place = placement()
    limit_threads(config.threads if config else None)
    with messages_shown(logging.ERROR if place.rank else logging.INFO, always=place.rank > 0):
        plan = make_plan(config or Config(), OwnParts(data, transform, backbone, loss, callbacks))
        with nullcontext() if place.rank else claimed_folder(plan.config, plan.resumed) as folder:
            try:
                return (
                    _measure_and_finish(plan, folder) if plan.config.final else _run(plan, folder)
                )
            except Interrupted as interruption:
                raise interruption.as_usual() from None


def _run(plan: Plan, folder: Path | None) -> TrainResult | None:
    if folder and plan.devices > placement().count:
        shared = plan.config.model_copy(update={"threads": thread_count()})
        return run_ranks(replace(plan, config=shared), folder)
    from metric_learning.training.run import run_rank  # imports Paddle

    return run_rank(plan, folder)


def _measure_and_finish(plan: Plan, folder: Path | None) -> TrainResult | None:
    """`--final`. The first run is left out if it has been done."""
    measured = plan.resumed
    if (
        measured is None
        or plan.progress != measured.record.progress
        or not is_measured(plan.config, measured)
        or (folder and folder.resolve() != measured.folder.parent.resolve())
    ):
        if placement().count > 1:
            raise InputError(
                "under a launcher, --final is a command of its own. Train without it, and then "
                "launch --checkpoint RUN --final."
            )
        first = _run(plan, folder)
        assert first and first.checkpoint
        measured = read_checkpoint(first.checkpoint)
        if not is_measured(plan.config, measured):
            logging.getLogger(__name__).warning("The run was stopped, so it has no final model.")
            return first
    plan = final_plan(plan, measured)
    final = _run(plan, folder and final_folder(plan, folder))
    if final is None or folder is None:
        return None
    return replace(
        result_of(measured.record.progress, folder), checkpoint=final.checkpoint, best=None
    )
