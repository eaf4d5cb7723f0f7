"""The data of a finder's run: whole photos with their boxes, or scenes pasted from pictures."""

import hashlib
import logging
from dataclasses import replace

import numpy as np

from metric_learning.checkpoint.format import NOT_TRAINED, Checkpoint, DataRecord
from metric_learning.checkpoint.lineage import lineage
from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.inference.inputs import HeldImages
from metric_learning.messages import counted
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.readers.layouts import read_photos, read_training_pictures
from metric_learning.readers.near_duplicates import near_duplicate_groups, photo_digests
from metric_learning.readers.pasted_scenes import pasted_scenes
from metric_learning.readers.photos import BoxedPhotos, by_role
from metric_learning.readers.split import Split
from metric_learning.readers.verify import verified, verified_photos
from metric_learning.training.planning.layers import Layer
from metric_learning.training.planning.resuming import refuse_changed_data
from metric_learning.training.planning.training_data import TrainingData

log = logging.getLogger(__name__)
MOST_SCENES, SCENES_A_PICTURE, TEST_SCENES_A_PICTURE = 600, 20, 5
CACHED_VIEWS, MOST_VIEWS_A_PHOTO = 1100, 16
FEW_PHOTOS = 20
PASTED_ITERATIONS = 500


def prepare_photos(
    config: Config, given: Layer, resumed: Checkpoint | None, parent: Checkpoint | None
) -> TrainingData:
    if config.data is None:
        raise InputError(
            "--task find needs --data: photos with boxes, or pictures of single things."
        )
    place, reading = given.get("data", config.data), config.reading()
    parts = {
        role: verified_photos(part, config.skip_unreadable)
        for role, part in by_role(read_photos(place, **reading)).items()
    }
    pastes = "train" not in parts if config.made_views is None else config.made_views
    if not (pastes or "train" in parts):
        raise InputError(f"{config.data} has no boxes to train on. Leave out --made_views False.")
    if pastes:
        source = verified(read_training_pictures(place, **reading), config.skip_unreadable)
    else:
        source = parts["train"].photos
    fingerprint = _fingerprint(source, parts)
    if resumed and fingerprint != resumed.record.data.fingerprint:
        refuse_changed_data(config, resumed)
    ancestor = resumed or parent
    earlier = ancestor.record.data if ancestor else NOT_TRAINED
    digests = photo_digests(source)
    split = Split.from_dict(earlier.split) if resumed else _split(config, source, digests, parts)
    rows = {"test": np.isin(digests, split.test_photos)}
    rows["validation"] = np.isin(digests, split.validation_photos)
    rows["train"] = ~(rows["test"] | rows["validation"])
    whole = parts.pop("train", None)
    for role in (role for role, mask in rows.items() if mask.any()):
        own = source.take(rows[role])
        parts[role] = whole.take(rows[role]) if whole and not pastes else _pasted(config, own, role)
    if "train" not in parts or not all(any(part.boxes) for part in parts.values()):
        raise InputError(
            f"{config.data} has too few photos with boxes to train on some and test on others. "
            "Add photos, or give --test_fraction 0."
        )
    if not pastes and (count := len(parts["train"])) < FEW_PHOTOS:
        log.warning(
            "A finder learns little from %s. --made_views trains on scenes that are pasted from "
            "all the data's pictures instead.",
            counted(count, "photo"),
        )
    trained = replace(source.take(rows["train"]), boxes=None, labels=None)
    record = DataRecord.model_validate(
        {"fingerprint": fingerprint, "split": split.as_dict()} | lineage(trained, [earlier])
    )
    held = {role: Retrieval(part.photos) for role, part in parts.items() if role != "train"}
    dataset = Dataset("photos", parts["train"].photos, held.get("validation"), held.get("test"))
    options: dict[str, object] = {"made_views": pastes}
    if pastes:
        options["total_iter_num"] = PASTED_ITERATIONS
    if config.frozen_stages:
        views = 1 if pastes else round(CACHED_VIEWS / len(parts["train"]))
        options["cached_views"] = min(max(views, 1), MOST_VIEWS_A_PHOTO)
    return TrainingData(dataset, record, Layer("the data", options), parts)


def _fingerprint(source: Images, parts: dict[str, BoxedPhotos]) -> str:
    described = [
        (role, Dataset("", part.photos).fingerprint(), part.boxes) for role, part in parts.items()
    ]
    content = repr([Dataset("", source).fingerprint(), described])
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def _split(
    config: Config, source: Images, digests: list[str], parts: dict[str, BoxedPhotos]
) -> Split:
    """Whole photos are held out, each with its near-duplicates."""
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
    groups = near_duplicate_groups(replace(source, labels=np.full(len(source), "")), digests)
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
