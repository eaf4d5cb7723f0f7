"""What a model and its ancestors were trained on, and so which question a score answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from metric_learning.checkpoint.format import DataRecord
from metric_learning.messages import counted
from metric_learning.readers.catalogue import SyntheticViews
from metric_learning.readers.digests import DIGEST_LENGTH, photo_digests
from metric_learning.readers.images import Images
from metric_learning.readers.split import Split

_PARTS = ("test", "validation")


def trained_photos(data: DataRecord) -> set[str]:
    """As `photo_digests` names them."""
    starts = range(0, len(data.photos), DIGEST_LENGTH)
    return {data.photos[start : start + DIGEST_LENGTH] for start in starts}


def lineage(images: Images, ancestors: Iterable[DataRecord]) -> dict[str, object]:
    """The fields of a `DataRecord` that say what a run on these images has learnt from."""
    own = sorted(images.class_sizes)
    classes, photos = set(own), set(photo_digests(images))
    for ancestor in ancestors:
        classes.update(ancestor.classes)
        photos |= trained_photos(ancestor)
    return {
        "classes": sorted(classes),
        "own_classes": None if len(classes) == len(own) else own,
        "photos": "".join(sorted(photos)),
    }


def split_without_names(data: DataRecord) -> dict[str, list]:
    """For an export: held-out classes go by their places among the data's sorted labels."""
    held = {part: data.split.get(part, []) for part in _PARTS}
    labels = sorted({*data.class_rows, *held["test"], *held["validation"]})
    places = {label: place for place, label in enumerate(labels)}
    return data.split | {part: [places[name] for name in held[part]] for part in _PARTS}


def split_of(data: DataRecord, images: Images) -> Split:
    """What the model's run held out of these, its own, images."""
    labels = list(images.class_sizes)
    named = {
        part: [labels[x] if isinstance(x, int) else x for x in data.split.get(part, [])]
        for part in _PARTS
    }
    return Split.from_dict(data.split | named)


@dataclass(frozen=True)
class Question:
    kind: Literal["new_classes", "new_photos", "mixed", "trained_photos", "made_views"]
    sentence: str


def question_of(queries: Images, data: DataRecord) -> Question:
    """What the score of these queries says about a model with this record."""
    if isinstance(queries, SyntheticViews):
        return Question(
            "made_views",
            "This score comes from views that were made from the catalogue's own pictures, not "
            "from real photos, which will most likely score lower. To learn how much, put a few "
            "phone photos into the classes' folders, or into a test part.",
        )
    digests = photo_digests(queries) if data.photos else []
    if seen := sum(map(trained_photos(data).__contains__, digests)):
        return Question(
            "trained_photos",
            f"The model was trained on {seen:,} of the {counted(len(queries), 'photo')} scored, so "
            "this score overstates how well it finds new ones."
            + (
                f" Before its final training, the held-out recall@1 was {data.measured.recall:.4f}."
                if data.measured
                else ""
            ),
        )
    if data.is_catalogue and set(digests) & set(data.split.get("test_photos", ())):
        return Question(
            "new_photos",
            "The queries are the catalogue's own pictures that have no plain background. Unless "
            "you added those as sample photos, this score holds no real queries, and your users' "
            "photos will most likely score lower.",
        )
    classes = queries.class_sizes.keys()
    trained = len(classes & set(data.classes))
    if not trained:
        return Question(
            "new_classes", "This score says how well the model finds classes that it never saw."
        )
    if trained == len(classes):
        return Question(
            "new_photos",
            "This score says how well the model finds new photos of the classes that it was "
            "trained on.",
        )
    return Question(
        "mixed",
        f"This score mixes two questions: the model was trained on {trained:,} of the "
        f"{len(classes):,} classes, and never saw the others.",
    )
