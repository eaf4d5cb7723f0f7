"""Where a model goes wrong: the classes it confuses, and its worst queries."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from metric_learning.metrics.neighbours import NO_NEIGHBOUR
from metric_learning.metrics.task import Task

DEPTH = 32


@dataclass(frozen=True)
class Answers:
    """What the scored queries (`rows`) retrieved, as [queries, depth] arrays."""

    rows: np.ndarray
    images: np.ndarray
    scores: np.ndarray
    right: np.ndarray


def retrieve(task: Task, rows: np.ndarray) -> Answers:
    images, scores = (each[rows] for each in task.nearest(min(DEPTH, len(task.gallery))))
    right = task.gallery_classes[images] == task.query_classes[rows, None]
    return Answers(rows, images, scores, right & (images != NO_NEIGHBOUR))


def confusions(task: Task, answers: Answers, most: int) -> list[tuple[str, str, int, float]]:
    """A class, the class it was taken for, how often, and that as a share of its queries."""
    labels = task.query.labels[answers.rows]
    sizes = Counter(labels.tolist())
    wrong = ~answers.right[:, 0]
    taken_for = task.gallery.labels[answers.images[wrong, 0]]
    counts = Counter(zip(labels[wrong].tolist(), taken_for.tolist(), strict=True))
    return [(ours, theirs, n, n / sizes[ours]) for (ours, theirs), n in counts.most_common(most)]


def worst_queries(task: Task, answers: Answers, most: int) -> np.ndarray:
    """Places in `answers` of misses, one a class: latest right answer first, then most sure."""
    misses_first = np.logical_and.accumulate(~answers.right, axis=1).sum(axis=1)
    order = np.lexsort((-answers.scores[:, 0], -misses_first))
    order = order[misses_first[order] > 0]
    _, firsts = np.unique(task.query_classes[answers.rows[order]], return_index=True)
    return order[np.sort(firsts)[:most]]


def best_right_answer(task: Task, query: int) -> tuple[int, float, int]:
    """Its gallery row, its score and its rank."""
    ((_, (scores,)),) = task.similarities(np.array([query]))
    own = np.where(task.gallery_classes == task.query_classes[query], scores, -np.inf)
    row = int(own.argmax())
    rank = 1 + (scores > scores[row]).sum() + (scores[:row] == scores[row]).sum()
    return row, float(scores[row]), int(rank)
