"""`--teacher`: the teacher's network on fewer pixels learns to give the teacher's vectors."""

import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from metric_learning.checkpoint.format import DataRecord, Tensors
from metric_learning.checkpoint.lineage import lineage
from metric_learning.checkpoint.model import Model, checkpoint_at, model_in, whitening_in
from metric_learning.config.loss import LossOptions
from metric_learning.config.model import Architecture
from metric_learning.config.training import NETWORK, Config
from metric_learning.errors import InputError
from metric_learning.inference.batches import fill_rows
from metric_learning.inference.embedder import Embedder
from metric_learning.messages import counted, messages_shown
from metric_learning.metrics.embeddings import unit_length
from metric_learning.metrics.ridge import ridge_regression
from metric_learning.models.table import CUSTOM, MODELS
from metric_learning.readers.catalogue import SyntheticViews
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.images import joined
from metric_learning.readers.layouts import read_with_unlabelled
from metric_learning.readers.loader import test_batches
from metric_learning.readers.sightings import find_sightings
from metric_learning.readers.verify import verified
from metric_learning.training.planning import resolving
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.tasks.base import TrainingData
from metric_learning.training.tasks.choices import frame, runtime_options
from metric_learning.training.tasks.embed import Embed

if TYPE_CHECKING:
    from metric_learning.graph.net_configs import NetConfigs

log = logging.getLogger(__name__)
SIDE_SHARE = 0.625
"""Of the teacher's sides. The student then takes about 0.4 of its time."""
LEAST_SIDE = 16
"""In pixels: Conv4 halves its image four times."""
VIEWS = 3000
"""That a small data set is brought up to. Each costs a pass through the teacher."""
MOST_VIEWS_AN_IMAGE = 8
PASSES_A_VIEW = 2
FITTED_IMAGES = 1000
"""For a new last layer: more than it has inputs."""
CONVOLUTIONAL_LR = 1e-3
_RIDGE = 0.05  # of the features' mean variance
_NECK = ("embedding_size", "bn_neck")
_OF_THE_TEACHER = (
    *(*LossOptions.model_fields, "config", "whitening", "blend_holdout", "tuned_share"),
    *("class_dim", "classifier_from_means", "classifier_lr_scale", "reset_classifier"),
    *("samples_each_class", "classes_by_size", "turned_classes"),
)


class Distil(Embed):
    trains_on_labels = False

    @cached_property
    def teacher(self) -> Model:
        """`--teacher` may name a resumed run's teacher at a new place."""
        place = self.given.get("teacher", self.resumed.config.teacher if self.resumed else None)
        if (checkpoint := checkpoint_at(place)) is None:
            raise InputError(
                f"--teacher: {place} is no checkpoint. Give a run's folder, or one of its "
                "iterations."
            )
        teacher = replace(model_in(checkpoint), source=str(checkpoint.folder.absolute()))
        if teacher.task != "embed" or teacher.name == CUSTOM:
            kind = "a finder" if teacher.task == "find" else "of a backbone of your own"
            raise InputError(
                f"--teacher: {place} is {kind}. Give an embedding of a built-in --model."
            )
        if self.resumed and teacher.fingerprint != self.earlier.teacher:
            raise InputError(
                f"--teacher: {self.resumed.folder} did not learn from {teacher.description}.\nGive "
                "the teacher that it had, or start a new run from it with --pretrained_model."
            )
        return teacher

    def models(self) -> list[str]:
        return [self.given.get("model", self.teacher.name)]

    @cached_property
    def defaults(self) -> Layer:
        given, theirs = self.given, self.teacher.architecture
        model, (channels, height, width) = self.models()[0], theirs.image_shape
        own: dict[str, Any] = {"model": model, "resize_mode": theirs.resize_mode}
        own["pretrained_model"] = MODELS[model].pretrained or "none"
        if model == theirs.model:
            own |= {name: getattr(theirs, name) for name in NETWORK}
            own["pretrained_model"] = self.teacher.source
        side = math.sqrt(height * width)
        if not given.keys() & {"blocks", "kept_tokens"} and model == theirs.model:
            side = max(SIDE_SHARE * side, min(side, LEAST_SIDE))
        own["image_shape"] = (channels, *frame(model, side, width / height)[1:])
        options = fold(
            Layer("the teacher", own), resolving.shipped_defaults("student", "a student's defaults")
        )
        stated, effort = options | given, {}
        if MODELS[model].variant is None or stated["pretrained_model"].lower() == "none":
            effort = {"frozen_stages": 0, "cached_views": 0, "lr": CONVOLUTIONAL_LR}
        elif stated.get("blocks"):
            effort = {"tuned_stages": min(stated["blocks"], options["tuned_stages"])}
        return fold(options, Layer("a student's defaults", effort))

    def check(self) -> None:
        super().check()
        self.refuse(_OF_THE_TEACHER, ("backbone", "loss"), "does not go with --teacher")
        if self.given.get("best_by") == "loss":
            raise InputError("--best_by loss does not go with --teacher. Give recall@1 or map@r.")

    def config_of(self, options: Layer) -> Config:
        # A run's folder may gain newer checkpoints.
        return super().config_of(options).model_copy(update={"teacher": self.teacher.source})

    def read(self, stated: Config) -> TrainingData:
        """A student also learns from the training images that have no label."""
        if stated.data is None or self.own.data is not None:
            whole, unlabelled = self._whole(stated), None
        else:
            place = self.given.get("data", stated.data)
            whole, unlabelled = read_with_unlabelled(place, **stated.reading())
        more = Dataset("", unlabelled).fingerprint() if unlabelled else ""
        ancestors = [self.earlier, self.teacher.data]
        dataset, record = self._split(stated, whole, whole.fingerprint() + more, ancestors)
        if unlabelled:
            unlabelled = _apart_from_tests(verified(unlabelled, stated.skip_unreadable), dataset)
        if not (parts := [part for part in (dataset.train, unlabelled) if part]):
            raise InputError(f"{stated.data} has no training part ({whole.describe()}).")
        dataset = replace(dataset, train=(train := joined(parts)))
        learnt = lineage(train, ancestors) | {"teacher": self.teacher.fingerprint}
        return TrainingData(dataset, record.model_copy(update=learnt))

    def options_for(self, stated: Config, data: TrainingData) -> Layer:
        of_data = self._of_data(stated, data.record.is_catalogue).without(_OF_THE_TEACHER)
        fed = self.fed_images(stated.model_copy(update=of_data), data.dataset)
        views = min(max(round(VIEWS / len(fed)), 1), MOST_VIEWS_AN_IMAGE)
        own: dict[str, Any] = {"cached_views": views * bool(self.defaults["cached_views"])}
        own |= {"epochs": PASSES_A_VIEW * views, "iter_num_range": self.defaults["iter_num_range"]}
        neck = {name: getattr(self.teacher.architecture, name) for name in _NECK}
        if not self._keeps_neck(stated):
            neck = {"embedding_size": _embedder(self.teacher, stated).width, "bn_neck": False}
        for name in self.given.keys() & neck:
            if self.given[name] != neck[name]:
                raise InputError(f"--{name}: a student's follows from its teacher. Leave it out.")
        layers = self.defaults, Layer("the data", own), Layer("the teacher", neck), of_data
        return resolving.under_user(self.given, *layers)

    def first_weights(self, config: Config, record: DataRecord, fed: Images) -> Tensors:
        """A student that cannot keep the teacher's neck gets one that is fitted to the teacher."""
        weights = super().first_weights(config, record, fed)
        if not weights or self._keeps_neck(config):
            return weights
        backbone = {name: x for name, x in weights.items() if name.startswith("backbone.")}
        bare = Architecture.of(dict(config) | {"embedding_size": 0, "bn_neck": False}, weights)
        student = Model(bare, backbone, str(config.pretrained_model), is_pretrained=True)
        rows = np.random.default_rng(config.seed).permutation(len(fed))[:FITTED_IMAGES]
        log.info("Fitting the student's last layer to the teacher, on %d images.", len(rows))
        with messages_shown(logging.ERROR):
            ours, theirs = (_features(x, config, fed.take(rows)) for x in (student, self.teacher))
        # Outputs as long as the features suit one learning rate.
        targets = unit_length(theirs) * np.linalg.norm(ours, axis=1).mean()
        weight, bias = ridge_regression(ours, targets, _RIDGE)
        return backbone | {"neck.projection.weight": weight, "neck.projection.bias": bias}

    def fixed_weights(self) -> Tensors:
        return whitening_in(self.teacher.weights)

    def nets(self, config: Config, architecture: Architecture) -> "NetConfigs":
        from metric_learning.graph.net_configs import StudentConfigs

        return StudentConfigs(config, architecture, whitened=bool(self.fixed_weights()))

    def _keeps_neck(self, config: Config) -> bool:
        """Whether the student gives about the teacher's vectors as it is."""
        theirs = self.teacher.architecture
        names = {*NETWORK} - {"kept_tokens", *_NECK}
        if MODELS[config.model].pretrained is None:  # its vectors' length follows the image's size
            names.add("image_shape")
        is_same = all(getattr(config, name) == getattr(theirs, name) for name in names)
        return is_same and config.pretrained_model == self.teacher.source


def _apart_from_tests(unlabelled: Images, dataset: Dataset) -> Images:
    """Without the copies of held-out photos, and the other photos of their sightings."""
    held = [part for part in dataset.parts().values() if part is not dataset.train]
    if not (held := [part for part in held if not isinstance(part, SyntheticViews)]):
        return unlabelled
    ids = find_sightings(replace(joined([unlabelled, *held]), labels=None)).ids
    leaks = np.isin(ids[: len(unlabelled)], ids[len(unlabelled) :])
    if leaks.any():
        count = counted(int(leaks.sum()), "unlabelled image")
        log.info("Left out of training: %s of the same sighting as a held-out photo.", count)
    return unlabelled.take(~leaks)


def _embedder(model: Model, config: Config) -> Embedder:
    return Embedder(model, runtime_options(config))


def _features(model: Model, config: Config, images: Images) -> np.ndarray:
    runtime = _embedder(model, config).runtime
    features = np.empty((len(images), runtime.width), np.float32)
    batches = test_batches(images, model.fit, config.test_batch_size, workers=1)
    fill_rows({"features": features}, runtime.run, batches)
    return features
