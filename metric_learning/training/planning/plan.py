"""Everything about a run that is settled, and checked, before a program is built."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from metric_learning.checkpoint.format import Checkpoint, DataRecord, Progress, Tensors
from metric_learning.checkpoint.lineage import Question, question_of
from metric_learning.config.model import Architecture
from metric_learning.config.training import MUTUALLY_EXCLUSIVE, Config
from metric_learning.errors import InputError
from metric_learning.models.table import CUSTOM
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.training.own_loss import own_loss
from metric_learning.training.planning import resolving, resuming
from metric_learning.training.planning.checks import check_batches, check_options, check_tests
from metric_learning.training.planning.devices import device_count
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.planning.location import check_named_folder
from metric_learning.training.planning.schedule import Phase
from metric_learning.training.planning.sizing import sized
from metric_learning.training.tasks import task_of
from metric_learning.training.tasks.base import OwnParts, Task

if TYPE_CHECKING:
    from metric_learning.graph.net_configs import NetConfigs


@dataclass(frozen=True)
class Plan:
    config: Config
    task: Task = field(repr=False)
    sources: dict[str, str]
    """The layer that set each option. The others are at their defaults."""
    architecture: Architecture
    devices: int
    dataset: Dataset
    images: Images
    """What the batches are drawn from: the training part, or a catalogue's views of it."""
    data: DataRecord
    progress: Progress
    resumed: Checkpoint | None
    started: float
    """When the planning began, by `time.time()`."""
    pretrained: Tensors = field(repr=False)
    parent_whitening: Tensors | None = field(repr=False)
    measured: Checkpoint | None = None
    """In the second run of `--final`: the last checkpoint of the first."""

    @property
    def own(self) -> OwnParts:
        return self.task.own

    @cached_property
    def question(self) -> Question | None:
        """The one that the reported score answers."""
        part = self.dataset.test or self.dataset.validation
        return question_of(part.query, self.data) if part else None

    def nets(self, phase: Phase | None = None) -> "NetConfigs":
        config = phase.config if phase else self.config
        return self.task.nets(config, self.architecture.at(config.image_shape))

    @property
    def class_numbers(self) -> np.ndarray:
        if self.images.labels is None:  # a finder's photos
            return np.zeros(len(self.images), int)
        return np.searchsorted(self.data.class_rows, self.images.labels)


def make_plan(flags: Config, own: OwnParts) -> Plan:
    started = time.time()
    given = _with_own_parts(resolving.user_options(flags), own)
    given, resumed = resuming.starting_checkpoint(given, task_of(given)(given, own).models)
    named, loss = own_loss(flags, given, resumed.config if resumed else None, own.loss)
    given, own = fold(given, Layer("`loss=`", named)), replace(own, loss=loss)
    task = task_of(dict(resumed.config if resumed else {}) | given)(given, own, resumed)
    task.check()

    # All that can be refused is refused here, before the data takes time to choose.
    if resumed:
        options = resolving.for_resume(given, resumed.config)
    else:
        options = resolving.under_user(given, task.defaults)
    stated = task.config_of(options)
    if resumed:
        saved = task.config_of(resolving.for_resume(Layer(), resumed.config))
        resuming.check_resume(given, stated, saved, resumed)
    check_options(given, options, stated)
    for model in [stated.model] if resumed else task.models():
        check_named_folder(stated.model_copy(update={"model": model}), resumed)
    dataset, record = data = task.read(stated)
    devices = device_count(stated, is_given="devices" in given)
    fixed = {*given, *["train_batch_size"] * bool(resumed)}
    check_batches(stated, fixed, devices)
    check_tests(stated, dataset)

    if not resumed:  # the data has its say, and may choose another model
        stated = task.config_of(options := task.options_for(stated, data))
    images = task.fed_images(stated, dataset)
    config = task.with_classes(stated, record)
    config = sized(config, dataset, len(images), fixed, devices, task.tests_often)
    pretrained = {} if resumed else task.first_weights(config, record, images)
    weights = resumed.tensors("weights") if resumed else pretrained
    return Plan(
        config=config,
        task=task,
        sources=_sources(options, stated, config),
        architecture=Architecture.of(dict(config), weights),
        devices=devices,
        dataset=dataset,
        images=images,
        data=record,
        progress=resuming.starting_progress(config, record, resumed),
        resumed=resumed,
        started=started,
        pretrained=pretrained,
        parent_whitening=task.parent_whitening(config),
    )


def _sources(options: Layer, unsized: Config, config: Config) -> dict[str, str]:
    sources = {name: "the data" for name, value in config if value != getattr(unsized, name)}
    sources = options.sources | sources
    # Of two ways to say one thing, the first is what the config keeps.
    return sources | {
        one: options.sources[other] for one, other in MUTUALLY_EXCLUSIVE if options.get(other)
    }


def _with_own_parts(given: Layer, own: OwnParts) -> Layer:
    if own.data is not None and "data" in given:
        raise InputError("`data=` and Config(data=...) are both given. Leave one out.")
    if own.data is not None and not isinstance(own.data, Dataset):
        raise InputError("`data=` takes a Dataset. Give a path as Config(data=...).")
    if own.backbone is None:
        return given
    if given.get("model", CUSTOM) != CUSTOM:
        raise InputError("`backbone=` and Config(model=...) are both given. Leave one out.")
    return fold(given, Layer("`backbone=`", {"model": CUSTOM}))
