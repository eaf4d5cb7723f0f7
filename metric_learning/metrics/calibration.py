"""The score below which a search answers "no match".

A search errs when the *best* of all the gallery's impostors passes the threshold, which is far
likelier than that one given pair does. So each calibrating image is an unknown query: its own
class is hidden from the gallery, and its best remaining score is recorded.
"""

import json
import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL
from metric_learning.metrics.neighbours import nearest
from metric_learning.metrics.task import Task, sample

MOST_IMPOSTORS = 2000
HELD_OUT, TRAINED = "held-out classes", "classes that the model was trained on"
CALIBRATION_FILE = "calibration.json"
# One picture filed under two labels is no impostor to itself.
SAME_PICTURE = 0.99999


@dataclass(frozen=True)
class Calibration:
    """The best scores of unknown queries, highest first, and the gallery they searched."""

    stranger_scores: tuple[float, ...]
    stranger_classes: int
    gallery_images: int
    basis: str = HELD_OUT

    @property
    def lowest_rate(self) -> float:
        """Lower false match rates than this cannot be told apart with so few queries."""
        return 1 / (len(self.stranger_scores) + 1)

    def threshold(self, false_match_rate: float) -> float:
        """An unknown query passes the m-th highest of n others with probability m / (n + 1)."""
        place = math.floor(false_match_rate / self.lowest_rate + 1e-9)
        place = min(max(place, 1), len(self.stranger_scores))
        return round(self.stranger_scores[place - 1] + 1e-6, 6)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Calibration":
        scores = tuple(map(float, stored["stranger_scores"]))
        sizes = int(stored["stranger_classes"]), int(stored["gallery_images"])
        return cls(scores, *sizes, str(stored["basis"]))

    def as_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def __str__(self) -> str:
        images = len(self.stranger_scores)
        return f"{images} images of {self.stranger_classes} {self.basis}"


def calibrate(task: Task, among: np.ndarray | bool = True) -> Calibration | None:
    """The queries (in the mask `among`) count as unknown ones. None without a second class."""
    probes = sample(np.flatnonzero((task.query.labels != NO_LABEL) & among), MOST_IMPOSTORS)
    best = nearest(
        task.query_vectors[probes],
        task.gallery_vectors,
        excluded=lambda rows, images: task.no_impostor(probes[rows], images),
    ).scores[:, 0]
    usable = np.isfinite(best) & (best < SAME_PICTURE)
    if not usable.any():
        return None
    scores = tuple(round(score, 6) for score in sorted(best[usable].tolist(), reverse=True))
    classes = len(np.unique(task.query_classes[probes[usable]]))
    return Calibration(scores, classes, len(task.gallery))


def calibrate_on_held_out(task: Task, trained_classes: Collection[str]) -> Calibration | None:
    """Real unknown queries are of classes new to the model. Trained ones are the last resort."""
    is_trained = np.isin(task.class_names, list(trained_classes))[task.query_classes]
    if calibration := calibrate(task, ~is_trained):
        return calibration
    calibration = calibrate(task, is_trained)
    return calibration and replace(calibration, basis=TRAINED)
