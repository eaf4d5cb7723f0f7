"""Boxes as arrays of left, top, right and bottom: overlaps, suppression and average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

LEAST_OVERLAP = 0.5
"""A found box is right if it overlaps a true one this much."""
_RECALL_STEPS = np.linspace(0, 1, 101)  # COCO's


@dataclass(frozen=True, eq=False)
class Found:
    """The things in one photo, best first."""

    boxes: np.ndarray
    """[N, 4]: left, top, right and bottom, in the pixels of the upright photo."""
    scores: np.ndarray
    """[N], from 0 to 1."""

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: np.ndarray | slice) -> "Found":
        return Found(self.boxes[rows], self.scores[rows])


def as_boxes(boxes: ArrayLike) -> np.ndarray:
    return np.asarray(boxes, np.float64).reshape(-1, 4)


def sides(boxes: np.ndarray) -> np.ndarray:
    """[N, 2]: widths and heights."""
    return boxes[:, 2:] - boxes[:, :2]


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    starts = np.maximum(first[:, None, :2], second[:, :2])
    return (np.minimum(first[:, None, 2:], second[:, 2:]) - starts).clip(0).prod(axis=2)


def overlaps(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """[N, M]: intersection over union."""
    first, second = as_boxes(first), as_boxes(second)
    shared = _intersections(first, second)
    union = sides(first).prod(axis=1)[:, None] + sides(second).prod(axis=1) - shared
    return shared / np.maximum(union, 1e-12)


def suppress(
    boxes: ArrayLike, scores: ArrayLike, overlap: float = LEAST_OVERLAP, most: int | None = None
) -> np.ndarray:
    """Non-maximum suppression: the rows that no better kept box overlaps by more, best first."""
    boxes, kept = as_boxes(boxes), list[int]()
    rest = np.argsort(-np.asarray(scores, np.float64), kind="stable")
    while len(rest) and len(kept) != most:
        kept.append(rest[0])
        rest = rest[1:][overlaps(boxes[rest[0]], boxes[rest[1:]])[0] <= overlap]
    return np.array(kept, np.intp)


def matched(found: ArrayLike, true: ArrayLike, overlap: float = LEAST_OVERLAP) -> np.ndarray:
    """For each found box, best first, the row of the true box that it takes, or -1."""
    table = overlaps(found, true)
    rows = np.full(len(table), -1)
    for index in np.flatnonzero((table >= overlap).any(axis=1)):
        if table[index, best := table[index].argmax()] >= overlap:
            rows[index], table[:, best] = best, -1
    return rows


def outside_crowds(found: Found, true: ArrayLike, crowds: ArrayLike) -> Found:
    """Less the boxes that take no true box and lie mostly in a crowd region, as COCO has it."""
    boxes = as_boxes(found.boxes)
    areas = sides(boxes).prod(axis=1, keepdims=True)
    is_inside = (_intersections(boxes, as_boxes(crowds)) >= LEAST_OVERLAP * areas).any(axis=1)
    return found.take(~is_inside | (matched(boxes, true) >= 0))


@dataclass(frozen=True, eq=False)
class PrecisionCurve:
    """The found boxes of all the photos, best first, with all things as one class."""

    scores: np.ndarray
    is_right: np.ndarray
    things: int

    @classmethod
    def of(
        cls, found: Sequence[Found], true: Sequence[ArrayLike], overlap: float = LEAST_OVERLAP
    ) -> "PrecisionCurve":
        right = [matched(a.boxes, b, overlap) >= 0 for a, b in zip(found, true, strict=True)]
        scores = np.concatenate([each.scores for each in found])
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], np.concatenate(right)[order], sum(len(as_boxes(x)) for x in true))

    @property
    def average_precision(self) -> float:
        """As COCO has it: the mean, over 101 recalls, of the best precision at or beyond each."""
        hits = np.cumsum(self.is_right)
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(envelope[np.searchsorted(hits / max(self.things, 1), _RECALL_STEPS)].mean())

    def best_threshold(self) -> float | None:
        """The score from which boxes give the highest F1. None if no box is right."""
        if not self.is_right.any():
            return None
        counts = np.arange(1, len(self.scores) + 1)
        return float(self.scores[(np.cumsum(self.is_right) / (counts + self.things)).argmax()])

    def at(self, threshold: float) -> tuple[float, float]:
        """The precision and the recall of the boxes that score at least this."""
        counted = self.is_right[self.scores >= threshold]
        hits = int(counted.sum())
        return hits / max(len(counted), 1), hits / max(self.things, 1)
