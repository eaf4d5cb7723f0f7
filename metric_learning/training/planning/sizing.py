"""The options that depend on the data: batches, length, and how often to test and save."""

import logging
import math
from typing import Any

from metric_learning.config.training import MAX_NUMBER, Config
from metric_learning.errors import InputError
from metric_learning.readers.catalogue import SyntheticViews
from metric_learning.readers.dataset import Dataset
from metric_learning.training.planning.schedule import iterations_for, phases

log = logging.getLogger(__name__)
USUAL_SAMPLES_EACH_CLASS = 4
TRAINED_IMAGES_PER_TESTED = 5


def sized(
    config: Config, dataset: Dataset, images: int, fixed: set[str], devices: int, tests_often: bool
) -> Config:
    """Fills in what is still open. A batch size that is not in `fixed` is fitted to the data."""

    def update(**values: Any) -> None:
        nonlocal config
        config = config.model_copy(update=values)

    update(samples_each_class=samples_each_class(config, fixed))
    if "train_batch_size" not in fixed:
        unit = math.lcm(config.samples_each_class or 1, devices)
        size = min(config.train_batch_size, images) // unit * unit
        update(train_batch_size=max(size, math.lcm(2 * (config.samples_each_class or 1), devices)))
    update(total_iter_num=length_of(config, images), epochs=None, iter_num_range=None)
    total = config.total_iter_num
    if config.test_epoch_step:
        update(test_iter_step=iterations_for(config, config.test_epoch_step * images))
    if config.save_epoch_step:
        update(save_iter_step=iterations_for(config, config.save_epoch_step * images))
    if config.lr_epoch_steps:
        cuts = {iterations_for(config, epochs * images) for epochs in config.lr_epoch_steps}
        update(lr_steps=tuple(sorted(cuts)))
    update(test_epoch_step=None, save_epoch_step=None, lr_epoch_steps=None)
    if config.lr_strategy == "piecewise_decay" and not config.lr_steps:
        update(lr_steps=tuple(sorted({total // 2, total * 5 // 6} - {0})))
    if config.save_iter_step is None:
        update(save_iter_step=_round_up(total / 10, 100))
    follows_tests = config.patience or config.lr_strategy == "plateau"
    if config.test_iter_step is None and not (tests_often or follows_tests):
        update(test_iter_step=max(total, 1))
    if config.test_iter_step is None:
        tested = sum(map(len, dataset.parts().values())) - len(dataset.train or ())
        between = TRAINED_IMAGES_PER_TESTED * tested / config.train_batch_size
        step = _round_up(max(total / 10, between), 50)
        # Spread evenly, so that no test falls just before the last.
        update(test_iter_step=math.ceil(total / (total // step)) if total > step else step)
    if unreached := [stage for stage in config.stages if stage.after >= total > 0]:
        log.warning("The run ends before the stage after iteration %d.", unreached[0].after)
    parts = [part for part in (dataset.test, dataset.validation) if part]
    if config.final and all(
        isinstance(part.query, SyntheticViews) and part.gallery is dataset.train for part in parts
    ):
        log.info("This run trains on all the images, so --final has nothing to add.")
        update(final=False)
    return config


def length_of(config: Config, images: int) -> int:
    """In updates."""
    if config.epochs is None:
        return config.total_iter_num
    least, most = config.iter_num_range or (1, MAX_NUMBER)
    return min(max(iterations_for(config, config.epochs * images), least), most)


def _round_up(value: float, unit: int) -> int:
    return max(1, math.ceil(value / unit)) * unit


def samples_each_class(config: Config, fixed: set[str]) -> int | None:
    each, required = config.samples_each_class, config.required_samples_each_class
    if "samples_each_class" in fixed and each is not None:
        if required and each != required:
            raise InputError(
                f"--samples_each_class {each}: this loss takes exactly {required}. Leave it out."
            )
        if config.needs_pairs and each < 2:
            raise InputError("--samples_each_class 1 gives a pair loss no pairs. Give 2 or more.")
        return each
    if required or not (each or config.needs_pairs):
        return required
    usual = each or USUAL_SAMPLES_EACH_CLASS
    if "train_batch_size" not in fixed:
        return usual
    sizes = [phase.config.train_batch_size for phase in phases(config)]
    choices = (usual, 2, 3, 5)
    return next((n for n in choices if all(size % n == 0 and size > n for size in sizes)), 2)
