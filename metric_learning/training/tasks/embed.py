"""The usual task: an embedding that learns from labels, or from a catalogue's synthetic views."""

import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from metric_learning.checkpoint.format import DataRecord
from metric_learning.checkpoint.lineage import lineage, trained_photos
from metric_learning.config.choices import Choices, choices_of
from metric_learning.config.model import Architecture
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.models.table import MODELS
from metric_learning.readers.catalogue import (
    VIEW_SIDE,
    looks_like_catalogue,
    training_views,
    with_catalogue_tests,
)
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.digits import embedded_digits
from metric_learning.readers.layouts import read_dataset
from metric_learning.readers.split import Split, apply_split, choose_split
from metric_learning.readers.verify import verified
from metric_learning.training.blending import UNSCORED_SHARE
from metric_learning.training.planning import resolving
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.tasks.base import Task, TrainingData
from metric_learning.training.tasks.choices import choose, usual_effort

if TYPE_CHECKING:
    from metric_learning.graph.net_configs import NetConfigs

log = logging.getLogger(__name__)


class Embed(Task):
    trains_on_labels = True

    @property
    def _has_data(self) -> bool:
        return self.own.data is not None or "data" in self.given

    @property
    def _start(self) -> Config | None:
        return self.parent.config if self.parent else None

    @cached_property
    def _choices(self) -> Choices | None:
        """What the recipe leaves to the data. That is only for pretrained transformers."""
        path = resolving.recipe_path(self.given, self._has_data, self._start)
        options = self.defaults | self.given
        is_tuned = options["pretrained_model"].lower() != "none"
        return choices_of(path) if path and is_tuned and MODELS[options["model"]].variant else None

    def models(self) -> list[str]:
        is_free = not self.given.keys() & {"model", "pretrained_model"}
        return [*self._choices.sides] if self._choices and is_free else super().models()

    @cached_property
    def defaults(self) -> Layer:
        return resolving.defaults_for(self.given, self._has_data, self._start)

    def check(self) -> None:
        self.require_parent("embed")

    def read(self, stated: Config) -> TrainingData:
        whole = self._whole(stated)
        data = self._split(stated, whole, whole.fingerprint(), [self.earlier])
        if data.dataset.train is None:
            raise InputError(f"{stated.data} has no training part ({whole.describe()}).")
        classes = len(data.record.class_rows)
        if classes < 2:
            raise InputError(
                "the training part has one class, so there is nothing to tell apart. "
                "Give each class a folder or a label of its own."
            )
        if self.given.get("class_dim", classes) < classes:
            raise InputError(
                f"--class_dim {stated.class_dim} is too small for the {classes} training classes. "
                "Leave it out."
            )
        return data

    def options_for(self, stated: Config, data: TrainingData) -> Layer:
        chosen = Layer()
        if self._choices and self.parent:
            chosen = usual_effort(self._choices, stated, data.record)
        elif self._choices:
            self.chosen = choose(self._choices, self.given, stated, *data)
            chosen = self.chosen.options
        of_data = self._of_data(stated, data.record.is_catalogue)
        return resolving.for_new_run(self.given, self.defaults, fold(of_data, chosen))

    def fed_images(self, config: Config, dataset: Dataset) -> Images:
        images = super().fed_images(config, dataset)
        side = round(math.sqrt(math.prod(config.image_shape[1:])))
        side = max(side, min(2 * side, VIEW_SIDE))
        return training_views(images, side) if config.made_views else images

    def nets(self, config: Config, architecture: Architecture) -> "NetConfigs":
        from metric_learning.graph.net_configs import NetConfigs

        return NetConfigs(config, architecture, self.own.backbone, self.own.loss)

    def _whole(self, config: Config) -> Dataset:
        if config.data is not None and self.own.data is None:
            return read_dataset(self.given.get("data", config.data), **config.reading())
        if unused := [name for name, value in config.reading().items() if value]:
            raise InputError(f"--{unused[0]} says how to read --data. Give --data too.")
        return self.own.data or embedded_digits()

    def _split(
        self, config: Config, whole: Dataset, fingerprint: str, ancestors: list[DataRecord]
    ) -> TrainingData:
        """Checks the images, and holds out what the ancestors have not learnt from."""
        self.require_same_data(config, fingerprint)
        whole = verified(whole, config.skip_unreadable)
        pictures = whole.train or (whole.test.gallery if whole.test else None)
        if self.resumed or config.made_views is not None:
            is_catalogue = bool(pictures and config.made_views)
        else:  # drawings are never seen on a shelf, and their recipe has changes of its own
            is_photos = pictures is not None and config.resize_mode != "trim"
            is_catalogue = bool(pictures and is_photos and looks_like_catalogue(pictures))
        whole = replace(whole, train=pictures) if is_catalogue else whole
        self._has_parts = whole.has_parts
        if self.resumed:
            split = Split.from_dict(self.earlier.split)
        else:
            split = self._new_split(config, whole, is_catalogue, ancestors)
        dataset = apply_split(whole, split)
        dataset = with_catalogue_tests(dataset) if is_catalogue else dataset
        record = DataRecord.model_validate(
            {"fingerprint": fingerprint, "split": split.as_dict(), "is_catalogue": is_catalogue}
            | lineage(dataset.train or Images([]), ancestors)
        )
        return TrainingData(dataset, record)

    def _new_split(
        self, config: Config, whole: Dataset, is_catalogue: bool, ancestors: list[DataRecord]
    ) -> Split:
        given, idle = self.given, ["test_fraction"]
        if not (given.get("validation_fraction") or given.get("made_views")):
            idle += ["split", "split_seed"]
        for name in idle if whole.has_parts else ():
            if name in given and given[name] != Config.model_fields[name].default:
                log.warning("--%s has no effect, since the data has parts of its own.", name)
        learnt = {label for each in ancestors for label in each.classes}
        split = choose_split(
            whole,
            config.test_fraction,
            config.validation_fraction,
            config.split_seed,
            by=given.get("split", "photos" if is_catalogue else config.split),
            is_catalogue=is_catalogue,
            trained=(learnt, set().union(*map(trained_photos, ancestors))),
        )
        if seen := {*split.test, *split.validation} & learnt:
            log.warning(
                "The model that this run starts from was trained on %d labels that are held out "
                "here, since too few others are left. If they are the same classes, the scores "
                "will be optimistic.",
                len(seen),
            )
        return split

    def _of_data(self, config: Config, is_catalogue: bool) -> Layer:
        """Where all classes are meant to train, none is kept back to choose the blend."""
        if is_catalogue:
            return resolving.shipped_defaults("catalogue", "a catalogue's defaults")
        if self._has_parts or not config.blend_holdout:
            return Layer()
        if config.split == "photos":
            return Layer("--split photos", {"blend_holdout": 0})
        if config.test_fraction == 0:
            return Layer("--test_fraction 0", {"blend_holdout": 0, "tuned_share": UNSCORED_SHARE})
        return Layer()
