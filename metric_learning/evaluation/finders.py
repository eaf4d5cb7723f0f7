"""Scores a finder on photos with boxes, with all things as one class."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.checkpoint.format import history_of
from metric_learning.checkpoint.lineage import trained_photos
from metric_learning.checkpoint.model import USUAL_BOX_THRESHOLD
from metric_learning.config.data import DataOptions
from metric_learning.config.evaluation import EvalArguments
from metric_learning.config.serving import ServingOptions, given_among
from metric_learning.errors import InputError
from metric_learning.inference.export_format import AnyModel
from metric_learning.inference.finder import Finder
from metric_learning.metrics.boxes import Found, PrecisionCurve, outside_crowds
from metric_learning.readers.digests import photo_digests
from metric_learning.readers.layouts import read_photos
from metric_learning.readers.photos import BoxedPhotos, by_role
from metric_learning.readers.scenes import level_boxes
from metric_learning.readers.split import Split
from metric_learning.readers.verify import verified_photos
from metric_learning.report.boxes import write_boxes_page

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class BoxScores:
    """A finder's result. `print` it, or take `as_dict()` for what `eval --json` prints."""

    photos: BoxedPhotos
    found: list[Found]
    threshold: float
    values: dict[str, float]
    """`ap50`, and the `precision` and the `recall` at the threshold."""

    @classmethod
    def of(cls, photos: BoxedPhotos, found: list[Found], threshold: float | None) -> "BoxScores":
        """Without a threshold, it chooses the one with the best F1."""
        true = [level_boxes(boxes) for boxes in photos.boxes]
        crowds = [level_boxes(photos.crowds_of(row)) for row in range(len(photos))]
        found = list(map(outside_crowds, found, true, crowds))
        curve = PrecisionCurve.of(found, true)
        threshold = threshold or curve.best_threshold() or USUAL_BOX_THRESHOLD
        precision, recall = curve.at(threshold)
        values = {"ap50": curve.average_precision, "precision": precision, "recall": recall}
        return cls(photos, found, threshold, values)

    def as_dict(self) -> dict[str, Any]:
        counts = {"photos": len(self.photos), "boxes": sum(map(len, self.photos.boxes))}
        return self.values | {"threshold": self.threshold} | counts

    def __str__(self) -> str:
        values = self.values
        text = (
            f"ap50 {values['ap50']:.4f} on {self.photos.describe()}.\n"
            f"From a score of {self.threshold:.2f}, it finds {values['recall']:.0%} of the things, "
            f"and {values['precision']:.0%} of its boxes are right."
        )
        made = "\nThis score is from pasted scenes, not from real photos, where it will be lower."
        return text + made * self.photos.is_pasted


def score_finder(finder: Finder, photos: BoxedPhotos) -> BoxScores:
    return BoxScores.of(photos, finder.find(photos.photos, least_score=0), finder.threshold)


def evaluate_finder(finder: Finder, options: EvalArguments) -> BoxScores:
    usable = {"json", "report", *ServingOptions.model_fields, *DataOptions.model_fields}
    if idle := options.model_fields_set - usable:
        raise InputError(
            f"--{min(idle)} is for embedding models, and this is a finder. Leave it out."
        )
    model = finder.model
    photos, place = _scored_photos(model, options)
    scores = score_finder(finder, photos)
    if options.report:
        history = history_of(model.checkpoint)
        write_finder_report(options.report, scores, model.description, place, history)
    return scores


def write_finder_report(
    path: Path, scores: BoxScores, model: str, data: str, history: bytes = b""
) -> None:
    """`history` is the content of a metrics.jsonl."""
    counted = [found.take(found.scores >= scores.threshold) for found in scores.found]
    lines = [f"Scored on {data}.", *str(scores).splitlines()]
    write_boxes_page(path, f"Finder: {model}", lines, {"Photos": (scores.photos, counted)}, history)


def _scored_photos(model: AnyModel, options: EvalArguments) -> tuple[BoxedPhotos, str]:
    """The data's test part; else the photos that the finder's run held out; else all."""
    source: DataOptions = options
    if options.data is None and model.checkpoint:
        source = model.checkpoint.config.model_copy(update=given_among(options, DataOptions))
    if source.data is None:
        raise InputError("which photos? Give --data with photos and their boxes.")
    parts = by_role(read_photos(source.data, **source.reading()))
    if not parts:
        raise InputError(f"{source.data} has no boxes to score a finder on. Give data with boxes.")
    role = next(role for role in ("test", "validation", "train") if role in parts)
    photos = verified_photos(parts[role], source.skip_unreadable)
    digests, split = np.array(photo_digests(photos.photos)), Split.from_dict(model.data.split)
    place = str(source.data) if role == "train" else f"the {role} part of {source.data}"
    is_held_out = np.isin(digests, split.test_photos or split.validation_photos)
    if role == "train" and is_held_out.any():
        photos, digests = photos.take(is_held_out), digests[is_held_out]
        place = f"the photos of {source.data} that its run held out"
    logger.info("Scoring on %s.", place)
    if seen := len(trained_photos(model.data).intersection(digests.tolist())):
        logger.warning("The finder was trained on %d of these photos, so it scores too high.", seen)
    return photos, place
