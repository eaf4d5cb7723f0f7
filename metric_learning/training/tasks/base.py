"""A task: how it plans its run, without Paddle. `parts.py` has what it gives the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from metric_learning.checkpoint.format import NOT_TRAINED, Checkpoint, DataRecord, Tensors
from metric_learning.checkpoint.model import (
    checkpoint_at,
    inference_weights,
    pretrained_weights,
    whitening_in,
)
from metric_learning.config.model import Architecture
from metric_learning.config.training import NETWORK, Config
from metric_learning.errors import InputError
from metric_learning.models.names import first_blocks
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.training.planning import resolving
from metric_learning.training.planning.layers import Layer
from metric_learning.training.tasks.choices import Chosen

if TYPE_CHECKING:
    from metric_learning.graph.net_configs import NetConfigs


@dataclass(frozen=True)
class OwnParts:
    """What a Python caller brings that no flag can name."""

    data: Dataset | None = None
    transform: Callable[..., Any] | None = None
    backbone: Callable[[], Any] | None = None
    loss: Callable[..., Any] | None = None
    callbacks: Sequence[Callable[..., Any]] = ()


class TrainingData(NamedTuple):
    dataset: Dataset
    """With what is held out in its own parts."""
    record: DataRecord


@dataclass
class Task(ABC):
    given: Layer
    """The options that the user set, in a file or as flags."""
    own: OwnParts
    resumed: Checkpoint | None = None
    chosen: Chosen | None = None
    """What the data chose, where the recipe left that open and the run is new."""

    trains_on_labels = False
    tests_often = True
    """Or else only after the last step, unless the user asks."""

    @cached_property
    def parent(self) -> Checkpoint | None:
        """The checkpoint that gives a new run its first weights."""
        return None if self.resumed else checkpoint_at(self.given.get("pretrained_model"))

    @property
    def earlier(self) -> DataRecord:
        """What the first weights were trained on."""
        ancestor = self.resumed or self.parent
        return ancestor.record.data if ancestor else NOT_TRAINED

    def models(self) -> list[str]:
        """Those that a new run may come to have."""
        return [self.given.get("model") or self.defaults["model"]]

    @cached_property
    @abstractmethod
    def defaults(self) -> Layer:
        """A new run's options, before the data and the user have their say."""

    @abstractmethod
    def check(self) -> None:
        """Refuses what the user gave that is not for this task."""

    def config_of(self, options: Layer) -> Config:
        return resolving.config_of(options, has_loss=self.trains_on_labels)

    @abstractmethod
    def read(self, stated: Config) -> TrainingData:
        """`stated` is the user's options over the defaults, or over the checkpoint's."""

    @abstractmethod
    def options_for(self, stated: Config, data: TrainingData) -> Layer:
        """All of a new run's options, with those that follow from the data."""

    def fed_images(self, config: Config, dataset: Dataset) -> Images:
        """What the batches are drawn from."""
        assert dataset.train is not None
        return dataset.train

    def learnable(self, images: Images) -> Images:
        return images.take(images.labels != "") if self.trains_on_labels else images

    def with_classes(self, config: Config, record: DataRecord) -> Config:
        """A new classifier is sized to the data, and a saved one must still fit it."""
        if not self.trains_on_labels:
            return config
        is_saved = config.has_classifier and not config.reset_classifier
        if self.resumed and is_saved and record.class_rows != self.earlier.class_rows:
            raise InputError(
                f"the training classes are not those of {self.resumed.folder}. "
                "Add --reset_classifier."
            )
        rows = self.given.get("class_dim") if config.reset_classifier else config.class_dim
        return config.model_copy(update={"class_dim": max(rows or 0, len(record.class_rows))})

    def parent_whitening(self, config: Config) -> Tensors | None:
        """Of the checkpoint that a new run starts from, if it is the same network."""
        parent, names = self.parent if self.trains_on_labels else None, (*NETWORK, "image_shape")
        if parent is None or any(getattr(config, x) != getattr(parent.config, x) for x in names):
            return None
        return whitening_in(inference_weights(parent))

    def first_weights(self, config: Config, record: DataRecord, fed: Images) -> Tensors:
        parent = self.parent or checkpoint_at(config.pretrained_model)
        if parent is None:
            return first_blocks(pretrained_weights(config.pretrained_model), config.blocks)
        weights = parent.tensors("weights")
        if parent.record.data.class_rows != record.class_rows:
            # Rows of other classes must not load just because there are as many.
            weights = {name: np.empty(0) for name in weights}
        weights |= inference_weights(parent)
        weights = {name: x for name, x in weights.items() if not name.startswith("whitening.")}
        return first_blocks(weights, config.blocks)

    def fixed_weights(self) -> Tensors:
        """Those that a new run takes as they are, beside the network's."""
        return {}

    @abstractmethod
    def nets(self, config: Config, architecture: Architecture) -> "NetConfigs": ...

    def require_same_data(self, config: Config, fingerprint: str) -> None:
        is_changed = self.resumed and fingerprint != self.earlier.fingerprint
        if self.resumed and is_changed and not config.allow_changed_data:
            raise InputError(
                f"the data is not what {self.resumed.folder} was trained on: images, labels or "
                "parts have changed.\nGive the same data, or add --allow_changed_data."
            )

    def require_parent(self, task: str) -> None:
        if self.parent and (theirs := self.parent.config.task) != task:
            kind = "a finder" if theirs == "find" else "an embedding model"
            raise InputError(
                f"--pretrained_model: {self.parent.folder} is {kind}, which --task {task} cannot "
                "start from. Give other weights, or the other --task."
            )

    def refuse(self, options: Collection[str], parts: Collection[str], reason: str) -> None:
        """These options may be given only with the values that they have anyway."""
        for name in parts:
            if getattr(self.own, name) is not None:
                raise InputError(f"`{name}=` {reason}. Leave it out.")
        for name in options:
            usual = Config.model_fields[name].default
            if name in self.given and self.given[name] != usual:
                source = self.given.sources[name]
                raise InputError(f"--{name} (from {source}) {reason}. Leave it out.")
