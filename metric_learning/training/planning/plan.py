"""Everything about a run that is settled, and checked, before a program is built."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from metric_learning.checkpoint.format import Checkpoint, DataRecord, Progress, Tensors
from metric_learning.checkpoint.lineage import Question, question_of
from metric_learning.checkpoint.model import (
    BackboneFactory,
    Model,
    checkpoint_at,
    inference_weights,
    pretrained_weights,
    whitening_in,
)
from metric_learning.config.model import Architecture
from metric_learning.config.training import MUTUALLY_EXCLUSIVE, NETWORK, Config
from metric_learning.errors import InputError
from metric_learning.messages import messages_shown
from metric_learning.models.names import first_blocks
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.photos import BoxedPhotos
from metric_learning.training.planning import resolving, resuming, students
from metric_learning.training.planning.boxed_data import prepare_photos
from metric_learning.training.planning.checks import (
    check_finder_options,
    check_options,
    check_student_options,
    require_same_task,
)
from metric_learning.training.planning.choosing import Choice, choose
from metric_learning.training.planning.devices import device_count
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.planning.location import check_named_folder
from metric_learning.training.planning.schedule import Phase
from metric_learning.training.planning.sizing import sized
from metric_learning.training.planning.students import StudentChoice
from metric_learning.training.planning.training_data import fed_images, prepare_data

if TYPE_CHECKING:
    from metric_learning.graph.net_configs import NetConfigs

_OWN_PARTS = ("data", "transform", "backbone", "loss")


@dataclass(frozen=True)
class OwnParts:
    """What a Python caller brings that no flag can name."""

    data: Dataset | None = None
    transform: Callable[..., Any] | None = None
    backbone: BackboneFactory | None = None
    loss: Callable[..., Any] | None = None
    callbacks: Sequence[Callable[..., Any]] = ()


@dataclass(frozen=True)
class Plan:
    config: Config
    given: Layer
    """The options that the user set, in a file or as flags."""
    sources: dict[str, str]
    """The layer that set each option. The others are at their defaults."""
    architecture: Architecture
    choice: Choice | StudentChoice | None
    """What the data chose, where the recipe left that open and the run is new."""
    own: OwnParts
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
    """Of the checkpoint that a new run starts from, if it is the same network."""
    boxed: dict[str, BoxedPhotos]
    """For a finder: the data set's parts, with their boxes."""
    teacher: Model | None = field(repr=False)
    measured: Checkpoint | None = None
    """In the second run of `--final`: the last checkpoint of the first."""

    @cached_property
    def question(self) -> Question | None:
        """The one that the reported score answers."""
        part = self.dataset.test or self.dataset.validation
        return question_of(part.query, self.data) if part else None

    def nets(self, phase: Phase | None = None) -> "NetConfigs":
        from metric_learning.graph import net_configs  # imports Paddle

        config = phase.config if phase else self.config
        architecture = self.architecture.at(config.image_shape)
        if self.teacher:
            whitened = "whitening.matrix" in self.teacher.weights
            return net_configs.StudentConfigs(config, architecture, whitened=whitened)
        kind = net_configs.FinderConfigs if config.task == "find" else net_configs.NetConfigs
        return kind(config, architecture, self.own.backbone, self.own.loss)

    @property
    def class_numbers(self) -> np.ndarray:
        if self.images.labels is None:  # a finder's photos
            return np.zeros(len(self.images), int)
        return np.searchsorted(self.data.class_rows, self.images.labels)


def make_plan(flags: Config, own: OwnParts) -> Plan:
    started = time.time()
    given = _with_own_parts(resolving.user_options(flags), own)
    has_own_data = own.data is not None or "data" in given
    teacher = students.teacher_at(given["teacher"]) if given.get("teacher") else None
    if teacher:  # a run's folder may gain newer checkpoints
        given = fold(given, Layer(given.sources["teacher"], {"teacher": teacher.source}))
    models = (
        students.models_for(teacher, given) if teacher else resolving.models_of(given, has_own_data)
    )
    given, resumed = resuming.starting_checkpoint(given, models)
    if resumed:
        teacher = resuming.same_teacher(teacher, resumed)
    parent = None if resumed else checkpoint_at(given.get("pretrained_model"))
    for_new_run = (
        partial(resolving.for_student, given, teacher.architecture)
        if teacher
        else partial(resolving.for_new_run, given, has_own_data, parent.config if parent else None)
    )
    options = resuming.resumed_options(given, resumed) if resumed else for_new_run()
    config = resolving.config_of(options)
    own_parts = [name for name in _OWN_PARTS if getattr(own, name) is not None]
    if parent:
        require_same_task(config, parent)
    if config.task == "find":
        check_finder_options(given, own_parts)
    elif teacher:
        check_student_options(given, own_parts)
    check_options(given, options, config)
    for model in [config.model] if resumed or parent else models:
        check_named_folder(config.model_copy(update={"model": model}), resumed)

    if config.task == "find":
        data = prepare_photos(config, given, resumed, parent)
    else:
        data = prepare_data(config, given, own.data, resumed, parent, teacher)
    devices = device_count(config, is_given="devices" in given)
    fixed = set(given)
    choice: Choice | StudentChoice | None = None
    if resumed:
        config = resuming.for_classes(config, given, data.record, resumed)
        fixed |= {"train_batch_size"}
    else:
        config = resolving.config_of(options := for_new_run(data.options))
    choices = None if parent or teacher else resolving.open_choices(given, has_own_data)
    if not resumed and (choices or teacher):
        images = fed_images(config, data.dataset)
        with messages_shown(logging.ERROR, always=True):
            sized(config, data.dataset, images, fixed, devices)  # refuses before the long work
        if teacher:
            choice = students.choose_student(teacher, given, config, images)
        elif choices:
            choice = choose(choices, given, config, images)
        assert choice is not None
        config = resolving.config_of(options := for_new_run(fold(choice.options, data.options)))
    images = fed_images(config, data.dataset)
    unsized, config = config, sized(config, data.dataset, images, fixed, devices)
    pretrained = {} if resumed else first_weights(config, data.record, parent, teacher, images)
    weights = resumed.tensors("weights") if resumed else pretrained
    return Plan(
        config=config,
        given=given,
        sources=_sources(options, unsized, config),
        architecture=Architecture.of(dict(config), weights),
        choice=choice,
        own=own,
        devices=devices,
        dataset=data.dataset,
        images=images,
        data=data.record,
        progress=resuming.starting_progress(config, data.record, resumed),
        resumed=resumed,
        started=started,
        pretrained=pretrained,
        parent_whitening=_deployed_whitening(config, parent),
        boxed=data.boxed,
        teacher=teacher,
    )


def first_weights(
    config: Config, data: DataRecord, parent: Checkpoint | None, teacher: Model | None, fed: Images
) -> Tensors:
    if teacher and config.pretrained_model == teacher.source:
        parent = teacher.checkpoint
    weights = first_blocks(_given_weights(config, data, parent), config.blocks)
    return students.with_fitted_neck(weights, teacher, config, fed) if teacher else weights


def _given_weights(config: Config, data: DataRecord, parent: Checkpoint | None) -> Tensors:
    if parent is None:
        return pretrained_weights(config.pretrained_model)
    weights = parent.tensors("weights")
    if parent.record.data.class_rows != data.class_rows:
        # Rows of other classes must not load just because there are as many.
        weights = {name: np.empty(0) for name in weights}
    weights |= inference_weights(parent)
    return {name: each for name, each in weights.items() if not name.startswith("whitening.")}


def _deployed_whitening(config: Config, parent: Checkpoint | None) -> Tensors | None:
    if parent is None or config.teacher:
        return None
    if any(getattr(config, n) != getattr(parent.config, n) for n in NETWORK):
        return None
    # Conv4's vectors get another length with another image size.
    if config.model == "Conv4" and config.image_shape != parent.config.image_shape:
        return None
    return whitening_in(inference_weights(parent))


def _sources(options: Layer, unsized: Config, config: Config) -> dict[str, str]:
    sources = {name: "the data" for name, value in config if value != getattr(unsized, name)}
    sources = options.sources | sources
    # Of two ways to say one thing, the first is what the config keeps.
    return sources | {
        one: options.sources[other] for one, other in MUTUALLY_EXCLUSIVE if options.get(other)
    }


def _with_own_parts(given: Layer, own: OwnParts) -> Layer:
    for name, option in (("data", "data"), ("loss", "loss_name")):
        if getattr(own, name) is not None and option in given:
            raise InputError(f"`{name}=` and Config({option}=...) are both given. Leave one out.")
    if own.data is not None and not isinstance(own.data, Dataset):
        raise InputError("`data=` takes a Dataset. Give a path as Config(data=...).")
    if own.backbone is None:
        return given
    if given.get("model", "Custom") != "Custom":
        raise InputError("`backbone=` and Config(model=...) are both given. Leave one out.")
    return fold(given, Layer("`backbone=`", {"model": "Custom"}))
