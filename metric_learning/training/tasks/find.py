"""`--task find`: a finder learns from whole photos with their boxes, or from pasted scenes."""

import hashlib
import logging
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from metric_learning.checkpoint.format import DataRecord
from metric_learning.checkpoint.lineage import lineage
from metric_learning.config.loss import LossOptions
from metric_learning.config.model import Architecture
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.inference.inputs import HeldImages
from metric_learning.messages import counted
from metric_learning.models.table import MODELS
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.digests import photo_digests
from metric_learning.readers.layouts import read_photos, read_training_pictures
from metric_learning.readers.pasted_scenes import pasted_scenes
from metric_learning.readers.photos import BoxedPhotos, by_role
from metric_learning.readers.sightings import find_sightings
from metric_learning.readers.split import Split
from metric_learning.readers.verify import verified, verified_photos
from metric_learning.training.planning import resolving
from metric_learning.training.planning.layers import Layer, fold
from metric_learning.training.planning.sizing import length_of
from metric_learning.training.tasks.base import Task, TrainingData
from metric_learning.training.tasks.choices import frame

if TYPE_CHECKING:
    from metric_learning.graph.net_configs import NetConfigs

log = logging.getLogger(__name__)
MOST_SCENES = 600
"""That are pasted for training. All are held in memory."""
SCENES_A_PICTURE = 20
TEST_SCENES_A_PICTURE = 5
SMALL_SHARE = 0.6
"""Of the steps, which come first and take smaller views, at less than half of the cost."""
SMALL_SIDE = 224
FEW_PHOTOS = 20
_EMBEDDING_ONLY = (
    *(*LossOptions.model_fields, "embedding_size", "pooling", "bn_neck", "blocks", "kept_tokens"),
    *("class_dim", "classifier_from_means", "classifier_lr_scale", "whitening", "blend_holdout"),
    *("tuned_share", "samples_each_class", "classes_by_size", "turned_classes", "best_by", "final"),
    *("recall_k", "rotation", "zoom", "shift", "random_erasing", "reset_classifier", "teacher"),
    "config",
)


class Find(Task):
    tests_often = False  # its head starts at random, and a test may cost more than all the steps
    boxed: dict[str, BoxedPhotos]
    """The data's parts, once they are read."""

    @cached_property
    def defaults(self) -> Layer:
        options = resolving.shipped_defaults("finder", "a finder's defaults")
        if self.parent and self.given.get("model") in (None, self.parent.config.model):
            options = fold(options, resolving.network_of(self.parent.config))
        entry = MODELS[self.given.get("model", options["model"])]
        own: dict[str, Any] = {"pretrained_model": entry.pretrained or "none"}
        if (own | self.given)["pretrained_model"].lower() == "none":
            own["frozen_stages"] = 0
        elif entry.variant is None:
            own["tuned_stages"] = 1  # a third of a ResNet, as four blocks are of a transformer
        return fold(options, Layer("a finder's defaults", own))

    def check(self) -> None:
        reason = "is not for --task find"
        self.require_parent("find")
        self.refuse(_EMBEDDING_ONLY, ("data", "transform", "backbone", "loss"), reason)
        for name in self.given.keys() & {"resize_mode", "split"}:
            if self.given[name] != self.defaults[name]:
                raise InputError(f"--{name} {self.given[name]} {reason}. Leave it out.")

    def config_of(self, options: Layer) -> Config:
        stages = MODELS[options["model"]].finder_stages
        return resolving.config_of(options, has_loss=False, stages=stages)

    def read(self, stated: Config) -> TrainingData:
        if stated.data is None:
            raise InputError(
                "--task find needs --data: photos with boxes, or pictures of single things."
            )
        place, reading = self.given.get("data", stated.data), stated.reading()
        parts = {
            role: verified_photos(part, stated.skip_unreadable)
            for role, part in by_role(read_photos(place, **reading)).items()
        }
        pastes = "train" not in parts if stated.made_views is None else stated.made_views
        if not (pastes or "train" in parts):
            raise InputError(
                f"{stated.data} has no boxes to train on. Leave out --made_views False."
            )
        if pastes:
            source = verified(read_training_pictures(place, **reading), stated.skip_unreadable)
        else:
            source = parts["train"].photos
        fingerprint = _fingerprint(source, parts)
        self.require_same_data(stated, fingerprint)
        digests, earlier = photo_digests(source), self.earlier
        split = (
            Split.from_dict(earlier.split)
            if self.resumed
            else _split(stated, source, digests, parts)
        )
        rows = {"test": np.isin(digests, split.test_photos)}
        rows["validation"] = np.isin(digests, split.validation_photos)
        rows["train"] = ~(rows["test"] | rows["validation"])
        whole = parts.pop("train", None)
        shape = (dict(stated) | self._for_pasted(stated) | self.given)["image_shape"]
        framed = stated if self.resumed else stated.model_copy(update={"image_shape": shape})
        for role in (role for role, mask in rows.items() if mask.any()):
            own = source.take(rows[role])
            parts[role] = (
                whole.take(rows[role]) if whole and not pastes else _pasted(framed, own, role)
            )
        if "train" not in parts or not all(any(part.boxes) for part in parts.values()):
            raise InputError(
                f"{stated.data} has too few photos with boxes to train on some and test on "
                "others. Add photos, or give --test_fraction 0."
            )
        if not pastes and (count := len(parts["train"])) < FEW_PHOTOS:
            log.warning(
                "A finder learns little from %s. --made_views trains on scenes that are pasted "
                "from all the data's pictures instead.",
                counted(count, "photo"),
            )
        trained = replace(source.take(rows["train"]), boxes=None, labels=None)
        record = DataRecord.model_validate(
            {"fingerprint": fingerprint, "split": split.as_dict()} | lineage(trained, [earlier])
        )
        held = {role: Retrieval(part.photos) for role, part in parts.items() if role != "train"}
        dataset = Dataset("photos", parts["train"].photos, held.get("validation"), held.get("test"))
        self.boxed = parts
        return TrainingData(dataset, record)

    def options_for(self, stated: Config, data: TrainingData) -> Layer:
        scenes = self.boxed["train"]
        own: dict[str, Any] = {"made_views": scenes.is_pasted}
        if scenes.is_pasted:
            own |= self._for_pasted(stated)
        elif "image_shape" not in self.given and not self.parent:
            after = round(SMALL_SHARE * length_of(stated, len(scenes)))
            shapes = {0: frame(stated.model, SMALL_SIDE, 1), after: stated.image_shape}
            own["stages"] = [{"after": at, "image_shape": shape} for at, shape in shapes.items()]
        return resolving.under_user(self.given, self.defaults, Layer("the data", own))

    def _for_pasted(self, stated: Config) -> Layer:
        """Random weights cannot stay frozen, and a checkpoint brings its own frame."""
        options = resolving.shipped_defaults("pasted", "the data")
        options = options.without(() if stated.frozen_stages else ("tuned_stages", "cached_views"))
        return options.without(("image_shape",) if self.parent else ())

    def nets(self, config: Config, architecture: Architecture) -> "NetConfigs":
        from metric_learning.graph.net_configs import FinderConfigs

        return FinderConfigs(config, architecture)


def _fingerprint(source: Images, parts: dict[str, BoxedPhotos]) -> str:
    described = [
        (role, Dataset("", part.photos).fingerprint(), part.boxes) for role, part in parts.items()
    ]
    content = repr([Dataset("", source).fingerprint(), described])
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def _split(
    config: Config, source: Images, digests: list[str], parts: dict[str, BoxedPhotos]
) -> Split:
    """Whole photos are held out, each with the rest of its sighting."""
    if config.validation_fraction and "validation" in parts:
        raise InputError(
            "--validation_fraction: the data has its own validation part. Leave the option out."
        )
    has_parts = bool(parts.keys() - {"train"})
    if has_parts and config.test_fraction != Config.model_fields["test_fraction"].default:
        log.warning("--test_fraction has no effect, since the data has parts of its own.")
    fractions = [0 if has_parts else config.test_fraction, config.validation_fraction]
    if not any(fractions):
        return Split()
    groups = np.unique(find_sightings(replace(source, labels=None)).ids, return_inverse=True)[1]
    order = np.random.default_rng(config.split_seed).permutation(groups.max() + 1)
    ends = np.cumsum([fraction and max(1, round(fraction * len(order))) for fraction in fractions])
    test, validation, _ = (
        tuple(sorted({digests[row] for row in np.flatnonzero(np.isin(groups, chosen))}))
        for chosen in np.split(order, ends.astype(int))
    )
    return Split(test_photos=test, validation_photos=validation)


def _pasted(config: Config, pictures: Images, role: str) -> BoxedPhotos:
    share = 1 if role == "train" else TEST_SCENES_A_PICTURE / SCENES_A_PICTURE
    count = round(share * min(MOST_SCENES, SCENES_A_PICTURE * len(pictures)))
    seed = config.split_seed + ("train", "validation", "test").index(role)
    files, boxes = pasted_scenes(pictures, count, round(1.25 * max(config.image_shape)), seed)
    scenes = HeldImages.of((f"{role} scene {number}", file) for number, file in enumerate(files))
    return BoxedPhotos(scenes, boxes, [[""] * len(each) for each in boxes], is_pasted=True)
