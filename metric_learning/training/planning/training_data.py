"""The data of a run: read, checked, split, and recorded with what its ancestors trained on."""

import logging
import math
from dataclasses import dataclass, field, replace

from metric_learning.checkpoint.format import NOT_TRAINED, Checkpoint, DataRecord
from metric_learning.checkpoint.lineage import lineage, trained_photos
from metric_learning.checkpoint.model import Model
from metric_learning.config.files import read_options
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.readers.catalogue import (
    VIEW_SIDE,
    looks_like_catalogue,
    training_views,
    with_catalogue_tests,
)
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.digits import embedded_digits
from metric_learning.readers.images import joined
from metric_learning.readers.layouts import read_dataset, read_with_unlabelled
from metric_learning.readers.photos import BoxedPhotos
from metric_learning.readers.split import Split, apply_split, choose_split
from metric_learning.readers.verify import verified
from metric_learning.training.blending import UNJUDGED_SHARE
from metric_learning.training.planning.layers import Layer
from metric_learning.training.planning.resolving import DEFAULTS
from metric_learning.training.planning.resuming import refuse_changed_data

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    """With what is held out in its own parts."""
    record: DataRecord
    options: Layer
    """The defaults that follow from the kind of data and the split."""
    boxed: dict[str, BoxedPhotos] = field(default_factory=dict)
    """For a finder: the same parts, with their boxes."""


def prepare_data(
    config: Config,
    given: Layer,
    own: Dataset | None,
    resumed: Checkpoint | None,
    parent: Checkpoint | None,
    teacher: Model | None = None,
) -> TrainingData:
    """`parent` is the checkpoint that gives a new run its first weights."""
    whole, unlabelled = _read(config, given, own)
    fingerprint = whole.fingerprint() + (
        Dataset("", unlabelled).fingerprint() if unlabelled else ""
    )
    if resumed and fingerprint != resumed.record.data.fingerprint:
        refuse_changed_data(config, resumed)
    whole = verified(whole, config.skip_unreadable)
    pictures = whole.train or (whole.test.gallery if whole.test else None)
    is_catalogue = pictures is not None and _is_catalogue(config, pictures, resumed)
    if whole.train is None and not (is_catalogue or unlabelled):
        raise InputError(f"{config.data} has no training part ({whole.describe()}).")
    whole = replace(whole, train=pictures)
    ancestor = resumed or parent
    earlier = ancestor.record.data if ancestor else NOT_TRAINED
    ancestors = [earlier, teacher.data] if teacher else [earlier]
    learnt = {label for each in ancestors for label in each.classes}
    options = _options_for(config, whole, is_catalogue)
    if resumed:
        split = Split.from_dict(earlier.split)
    else:
        _warn_of_idle_options(whole, given)
        split = choose_split(
            whole,
            config.test_fraction,
            config.validation_fraction,
            config.split_seed,
            by=given.get("split", options.get("split", config.split)),
            is_catalogue=is_catalogue,
            trained=(learnt, set().union(*map(trained_photos, ancestors))),
        )
        if seen := {*split.test, *split.validation} & learnt:
            log.warning(
                "%s was trained on %d labels that are held out here, since too few others are "
                "left. If they are the same classes, the scores will be optimistic.",
                *(teacher.source if teacher else parent and parent.folder, len(seen)),
            )
    dataset = apply_split(whole, split)
    dataset = with_catalogue_tests(dataset) if is_catalogue else dataset
    if unlabelled:
        parts = [dataset.train, verified(unlabelled, config.skip_unreadable)]
        dataset = replace(dataset, train=joined([part for part in parts if part]))
    assert dataset.train is not None
    record = DataRecord.model_validate(
        {"fingerprint": fingerprint, "split": split.as_dict(), "is_catalogue": is_catalogue}
        | {"teacher": teacher and teacher.fingerprint}
        | lineage(dataset.train, ancestors)
    )
    return TrainingData(dataset, record, options)


def fed_images(config: Config, dataset: Dataset) -> Images:
    """What the batches are drawn from: the training part, or a catalogue's views of it."""
    assert dataset.train is not None
    if not config.made_views or config.task == "find":
        return dataset.train
    side = round(math.sqrt(math.prod(config.image_shape[1:])))
    return training_views(dataset.train, max(side, min(2 * side, VIEW_SIDE)))


def _read(config: Config, given: Layer, own: Dataset | None) -> tuple[Dataset, Images | None]:
    """With the training images that have no label, if a student can learn from them."""
    if config.data is not None and own is None:
        place, reading = given.get("data", config.data), config.reading()
        if config.teacher:
            return read_with_unlabelled(place, **reading)
        return read_dataset(place, **reading), None
    if unused := [name for name, value in config.reading().items() if value]:
        raise InputError(f"--{unused[0]} says how to read --data. Give --data too.")
    return own or embedded_digits(), None


def _is_catalogue(config: Config, pictures: Images, resumed: Checkpoint | None) -> bool:
    if resumed or config.made_views is not None:
        return bool(config.made_views)
    # Drawings are never seen on a shelf, and their recipe has changes of its own.
    return config.resize_mode != "trim" and looks_like_catalogue(pictures)


def _options_for(config: Config, whole: Dataset, is_catalogue: bool) -> Layer:
    """Where all classes are meant to train, none is kept back to judge the blend."""
    if is_catalogue:
        options = Layer("a catalogue's defaults", read_options(DEFAULTS / "catalogue.yaml"))
        return options.without(("tuned_share", "whitening") if config.teacher else ())
    if whole.has_parts or not config.blend_holdout:
        return Layer()
    if config.split == "photos":
        return Layer("--split photos", {"blend_holdout": 0})
    if config.test_fraction == 0:
        return Layer("--test_fraction 0", {"blend_holdout": 0, "tuned_share": UNJUDGED_SHARE})
    return Layer()


def _warn_of_idle_options(whole: Dataset, given: Layer) -> None:
    if not whole.has_parts:
        return
    idle = ["test_fraction"]
    if not (given.get("validation_fraction") or given.get("made_views")):
        idle += ["split", "split_seed"]
    for name in idle:
        if name in given and given[name] != Config.model_fields[name].default:
            log.warning("--%s has no effect, since the data has parts of its own.", name)
