"""`--final`: a second run on all the labelled images, with the settings of the measured one."""

import logging
from dataclasses import replace
from itertools import count
from pathlib import Path

from metric_learning.atomic import recover
from metric_learning.checkpoint.finding import FINAL, newest_checkpoint
from metric_learning.checkpoint.format import Checkpoint, Measured, Progress
from metric_learning.checkpoint.lineage import lineage
from metric_learning.config.training import Config
from metric_learning.readers.catalogue import SyntheticViews
from metric_learning.readers.dataset import Dataset
from metric_learning.readers.images import each_once
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import is_finished

log = logging.getLogger(__name__)


def is_measured(config: Config, checkpoint: Checkpoint) -> bool:
    """Whether this is the tested last checkpoint of a run with these options."""
    progress = checkpoint.record.progress
    is_tested = progress.last is not None and progress.last.iteration == progress.iteration
    is_same_length = checkpoint.config.total_iter_num == config.total_iter_num
    return is_tested and is_same_length and is_finished(config, progress)


def final_plan(plan: Plan, measured: Checkpoint) -> Plan:
    """It goes on from the final run's own checkpoints, if that was stopped."""
    parts = [part for part in plan.dataset.parts().values() if not isinstance(part, SyntheticViews)]
    everything = plan.task.learnable(each_once(parts))
    dataset = Dataset(plan.dataset.layout, everything, has_parts=False)
    images = plan.task.fed_images(plan.config, dataset)
    # A small catalogue has more views of each picture, so more pictures may give no more images.
    growth = max(1, len(images) / len(plan.images))
    config = _scaled(plan.config, measured.record.progress, growth, len(everything.class_sizes))
    learnt = lineage(everything, [plan.data])
    data = plan.data.model_copy(
        update=learnt | {"split": {}, "measured": _measurement(plan, measured)}
    )
    resumed = newest_checkpoint(measured.folder.parent / FINAL)
    if resumed and resumed.record.data != data:
        resumed = None
    return replace(
        plan,
        config=config,
        dataset=dataset,
        images=images,
        data=data,
        progress=resumed.record.progress.model_copy(deep=True) if resumed else Progress(),
        resumed=resumed,
        measured=measured,
        pretrained={} if resumed else plan.task.first_weights(config, data, images),
        parent_whitening=None,
    )


def final_folder(plan: Plan, run: Path) -> Path:
    """An earlier final model, of a run that has changed since, is kept under another name."""
    folder = run / FINAL
    if plan.resumed is None and newest_checkpoint(folder):
        aside = next(path for n in count(1) if not (path := run / f"{FINAL}-old{n}").exists())
        folder.rename(aside)
        log.info("The earlier final model is now in %s.", aside)
    folder.mkdir(exist_ok=True)
    recover(folder)
    return folder


def _measurement(plan: Plan, measured: Checkpoint) -> Measured:
    last, question = measured.record.progress.last, plan.question
    assert last is not None and question is not None
    return Measured(
        iteration=last.iteration,
        recall=last.test_recall,
        question=question.kind,
        sentence=question.sentence,
    )


def _scaled(config: Config, progress: Progress, growth: float, classes: int) -> Config:
    """The same passes over more images, and the same blend, with nothing that needs a test."""

    def longer(iterations: int) -> int:
        return round(iterations * growth)

    stages = [stage.model_copy(update={"after": longer(stage.after)}) for stage in config.stages]
    changes = {
        "total_iter_num": longer(progress.iteration),
        "lr_steps": tuple(map(longer, config.lr_steps)),
        "stages": tuple(stages),
        "class_dim": config.class_dim and max(config.class_dim, classes),
        "tuned_share": progress.tuned_share,
        "blend_holdout": 0,
        "patience": 0,
    }
    return config.model_copy(update=changes)
