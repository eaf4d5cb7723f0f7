"""Verification: the scores of same-class and other-class pairs, and the errors at a threshold."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from metric_learning.errors import InputError
from metric_learning.metrics.task import BLOCK_CELLS, Task, rows_by_class, sample

MOST_PAIRS = 1 << 24

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PairScores:
    """Sorted similarities: of every pair that counts or, past MOST_PAIRS, of a seeded sample."""

    same: np.ndarray
    other: np.ndarray

    def false_non_match_rate(self, false_match_rate: float) -> float:
        """The share of same-class pairs lost at the lowest threshold that keeps to this rate."""
        if not len(self.other):
            raise InputError("a false match rate needs two classes, and the data has one.")
        allowed = math.floor(false_match_rate * len(self.other) + 1e-9)
        if allowed == 0:
            logger.warning(
                f"{len(self.other)} other-class pairs are too few to measure a false match rate "
                f"of {false_match_rate:g}; the figure is for no false match among them."
            )
        highest_refused = self.other[max(0, len(self.other) - allowed - 1)]
        return int(np.searchsorted(self.same, highest_refused, "right")) / len(self.same)


def pair_scores(task: Task, most: int = MOST_PAIRS) -> PairScores:
    return PairScores(np.sort(_same_class(task, most)), np.sort(_other_class(task, most)))


def _same_class(task: Task, most: int) -> np.ndarray:
    queries = np.flatnonzero(task.answer_counts)
    queries = sample(queries, max(1, len(queries) * most // int(task.answer_counts.sum())))
    members = rows_by_class(task.gallery_classes)
    scores = []
    for number, rows in enumerate(rows_by_class(task.query_classes[queries])):
        if len(rows):
            images = members[number]
            for block in np.array_split(queries[rows], 1 + len(rows) * len(images) // BLOCK_CELLS):
                tile = task.query_vectors[block] @ task.gallery_vectors[images].T
                scores.append(tile[~task.excluded(block[:, None], images)])
    return np.concatenate(scores)


def _other_class(task: Task, most: int) -> np.ndarray:
    queries, images = np.arange(len(task.query)), np.arange(len(task.gallery))
    queries = sample(queries, max(math.isqrt(most), most // len(images)))
    images = sample(images, most // len(queries), seed=1)
    tile = task.query_vectors[queries] @ task.gallery_vectors[images].T
    return tile[~task.no_impostor(queries[:, None], images)]
