"""Scoring by sightings: which parts are grouped, and what that does to a score."""

from dataclasses import replace

import numpy as np

from metric_learning.metrics.scores import Scores, score_task
from metric_learning.metrics.task import Task
from metric_learning.readers.catalogue import SyntheticViews
from metric_learning.readers.dataset import Dataset, Retrieval
from metric_learning.readers.sightings import GroupedRetrieval, grouped

_LEAST_CHANGE = 0.005  # of recall@1; a smaller one is not worth a sentence


def as_scored(part: Retrieval, dataset: Dataset) -> Retrieval:
    """A published benchmark keeps its own protocol, and synthetic views have no sightings."""
    return part if dataset.is_benchmark or isinstance(part.query, SyntheticViews) else grouped(part)


def effects(part: Retrieval, task: Task, scores: Scores) -> tuple[dict[str, float], list[str]]:
    """recall@1 without the grouping and across days, where those differ, and sentences on them."""
    figures: dict[str, float] = {}
    if not isinstance(part, GroupedRetrieval):
        return figures, []
    notes = [
        "Nearly every class has only one sighting, so photos of one sitting answer each other. "
        "This score cannot show whether a thing is recognised on another day or in another place."
    ] * part.has_single_sightings
    singly = Task(*(replace(side, groups=None) for side in task.sides))
    if not np.array_equal(singly.answer_counts, task.answer_counts):
        figures["recall@1_ungrouped"] = recall = score_task(singly, [1]).recall[1]
        if abs(recall - scores.recall[1]) >= _LEAST_CHANGE:
            notes.append(
                "Photos of one burst, encounter or original do not answer each other here. "
                f"recall@1 is {scores.recall[1]:.4f}; if they did, it would be {recall:.4f}."
            )
    if daily := _across_days(part, task):
        figures["recall@1_across_days"] = daily.recall[1]
        notes.append(
            f"Across different days, recall@1 is {daily.recall[1]:.4f} ({daily.queries} queries)."
        )
    return figures, notes


def _across_days(part: Retrieval, task: Task) -> Scores | None:
    """Among the photos that have a date. A sighting counts for the day on which it began."""
    days: dict[str, str] = {}
    for side in (part.query, part.gallery or part.query):
        for group, taken in zip(np.asarray(side.groups), np.asarray(side.taken), strict=True):
            if taken:
                days[group] = min(taken[:10], days.get(group, taken[:10]))
    sides = []
    for vectors in task.sides:
        dated = vectors.take(np.array([group in days for group in vectors.groups]))
        keys = [f"{x}/{days[group]}" for x, group in zip(dated.labels, dated.groups, strict=True)]
        sides.append(replace(dated, groups=keys))
    if not all(map(len, sides)) or not (daily := Task(*sides)).answer_counts.any():
        return None
    return score_task(daily, [1])
