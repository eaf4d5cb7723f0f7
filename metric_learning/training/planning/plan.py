"""Everything about a run that is settled, and checked, before a program is built."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metric_learning.checkpoint.format import Checkpoint, DataRecord, Progress, Tensors
from metric_learning.checkpoint.model import (
    BackboneFactory,
    checkpoint_at,
    inference_weights,
    pretrained_weights,
)
from metric_learning.config.model import Architecture
from metric_learning.config.training import MUTUALLY_EXCLUSIVE, Config
from metric_learning.errors import InputError
from metric_learning.messages import messages_shown
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.digits import embedded_digits
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.split import Split, apply_split, choose_split
from metric_learning.readers.verify import verified
from metric_learning.training.planning import resolving, resuming
from metric_learning.training.planning.checks import check_options
from metric_learning.training.planning.choosing import Choice, choose
from metric_learning.training.planning.devices import device_count
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.planning.location import check_named_folder
from metric_learning.training.planning.sizing import sized

log = logging.getLogger(__name__)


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
    choice: Choice | None
    """What the data chose, where the recipe left that open and the run is new."""
    own: OwnParts
    devices: int
    dataset: Dataset
    data: DataRecord
    progress: Progress
    resumed: Checkpoint | None
    started: float
    """When the planning began, by `time.time()`."""
    pretrained: Tensors = field(repr=False)

    @property
    def images(self) -> Images:
        assert self.dataset.train is not None
        return self.dataset.train

    @property
    def class_numbers(self) -> np.ndarray:
        assert self.images.labels is not None
        return np.searchsorted(self.data.classes, self.images.labels)


def make_plan(flags: Config, own: OwnParts) -> Plan:
    started = time.time()
    given = _with_own_parts(resolving.user_options(flags), own)
    has_own_data = own.data is not None or "data" in given
    models = resolving.models_of(given, has_own_data)
    given, resumed = resuming.starting_checkpoint(given, models)
    start = None if resumed else checkpoint_at(given.get("pretrained_model"))
    if resumed:
        options = resuming.resumed_options(given, resumed)
    else:
        options = resolving.for_new_run(given, has_own_data, start.config if start else None)
    config = resolving.config_of(options)
    check_options(given, options, config)
    for model in [config.model] if resumed or start else models:
        check_named_folder(config.model_copy(update={"model": model}), resumed)

    dataset, data = _read_data(config, given, own, resumed)
    fixed = set(given)
    if resumed:
        resuming.check_classes(config, data, resumed)
        fixed |= {"train_batch_size"}
        if config.reset_classifier and "class_dim" not in given:
            config = config.model_copy(update={"class_dim": None})
    devices = device_count(config, is_given="devices" in given)
    choice = None
    if not (resumed or start) and (choices := resolving.open_choices(given, has_own_data)):
        with messages_shown(logging.ERROR, always=True):
            sized(config, dataset, fixed, devices)  # for its refusals, before the long work
        assert dataset.train is not None
        choice = choose(choices, given, config, dataset.train)
        options = resolving.for_new_run(given, has_own_data, chosen=choice.options)
        config = resolving.config_of(options)
    unsized, config = config, sized(config, dataset, fixed, devices)
    pretrained = {} if resumed else _pretrained(config, data, start)
    weights = resumed.tensors("weights") if resumed else pretrained
    return Plan(
        config=config,
        given=given,
        sources=_sources(options, unsized, config),
        architecture=Architecture.of(dict(config), weights),
        choice=choice,
        own=own,
        devices=devices,
        dataset=dataset,
        data=data,
        progress=resuming.starting_progress(config, data, resumed),
        resumed=resumed,
        started=started,
        pretrained=pretrained,
    )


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


def _read_data(
    config: Config, given: Layer, own: OwnParts, resumed: Checkpoint | None
) -> tuple[Dataset, DataRecord]:
    if config.data is not None and own.data is None:
        whole = read_dataset(given.get("data", config.data), **config.reading())
    elif unused := [name for name, value in config.reading().items() if value]:
        raise InputError(f"--{unused[0]} says how to read --data. Give --data too.")
    else:
        whole = own.data or embedded_digits()
    if whole.train is None:
        raise InputError(f"{config.data} has no training part ({whole.describe()}).")
    if whole.has_parts and given.get("test_fraction", 0.2) != 0.2:
        log.warning("--test_fraction has no effect, since the data has parts of its own.")
    fingerprint = whole.fingerprint()
    whole = verified(whole, config.skip_unreadable)
    if resumed:
        split = Split.from_dict(resumed.record.data.split)
    else:
        split = choose_split(whole, config.test_fraction, config.validation_fraction, config.seed)
    if resumed and fingerprint != resumed.record.data.fingerprint:
        resuming.refuse_changed_data(config, resumed)
    dataset = apply_split(whole, split)
    assert dataset.train is not None
    classes = sorted(dataset.train.class_sizes)
    return dataset, DataRecord(fingerprint=fingerprint, classes=classes, split=split.as_dict())


def _pretrained(config: Config, data: DataRecord, checkpoint: Checkpoint | None) -> Tensors:
    if checkpoint is None:
        return pretrained_weights(config.pretrained_model)
    held_out = {name for names in data.split.values() for name in names}
    if seen := held_out & set(checkpoint.record.data.classes):
        log.warning(
            "%s was trained on %d labels that are held out here. If they are the same classes, "
            "the scores will be optimistic; its --seed and fractions give its split.",
            *(checkpoint.folder, len(seen)),
        )
    weights = checkpoint.tensors("weights")
    if checkpoint.record.data.classes != data.classes:
        # Rows of other classes must not load just because there are as many.
        weights = {name: np.empty(0) for name in weights}
    return weights | inference_weights(checkpoint)
