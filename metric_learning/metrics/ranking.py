"""Where each query's right answers rank, and the metrics of one query that follow from it."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from metric_learning.metrics.neighbours import NO_NEIGHBOUR, ranking_keys
from metric_learning.metrics.task import Task, rows_by_class

# Up to this depth, keeping every query's best neighbours is cheaper than ranking whole rows.
SHALLOW_DEPTH = 64


def query_metrics(
    task: Task, queries: np.ndarray, recall_k: Sequence[int], asked: Collection[str]
) -> dict[str, np.ndarray]:
    """Each metric's value for each of these queries, all of which must have a right answer."""
    answers, whole_ranking = task.answer_counts[queries], "map" in asked or "mrr" in asked
    first, hits, precisions, whole_precisions = np.zeros((4, len(queries)))
    deep = np.ones(len(queries), bool)
    if not whole_ranking and answers.min() <= SHALLOW_DEPTH:
        depth = min(SHALLOW_DEPTH, max(*recall_k, answers[answers <= SHALLOW_DEPTH].max()))
        first, hits, precisions = _from_neighbours(task, queries, depth)
        deep = (answers > depth) | (np.isinf(first) & (max(recall_k) > depth))
    for row, ranks in zip(np.flatnonzero(deep), _answer_ranks(task, queries[deep]), strict=True):
        precision = np.arange(1, len(ranks) + 1) / ranks
        within_r = ranks <= len(ranks)
        first[row], hits[row] = ranks[0], within_r.sum()
        precisions[row], whole_precisions[row] = precision[within_r].sum(), precision.sum()
    metrics = {f"recall@{k}": (first <= k).astype(float) for k in recall_k}
    metrics |= {"map@r": precisions / answers, "r_precision": hits / answers}
    costly = {"map": whole_precisions / answers, "mrr": 1 / first}
    return metrics | {name: values for name, values in costly.items() if name in asked}


def _from_neighbours(task: Task, queries: np.ndarray, depth: int) -> tuple[np.ndarray, ...]:
    """The first right rank (inf if deeper), and the hits and summed precisions in the first R."""
    if 2 * len(queries) > len(task.query):
        found = task.nearest(depth).indices[queries]
    else:
        found = task.nearest(depth, queries).indices
    right = task.gallery_classes[found] == task.query_classes[queries, None]
    right &= found != NO_NEIGHBOUR
    first = np.where(right.any(axis=1), right.argmax(axis=1) + 1, np.inf)
    ranks = np.arange(1, depth + 1)
    right &= ranks <= task.answer_counts[queries, None]
    return first, right.sum(axis=1), (right * right.cumsum(axis=1) / ranks).sum(axis=1)


def _answer_ranks(task: Task, queries: np.ndarray) -> Iterator[np.ndarray]:
    """For each query, the rising ranks (from 1) of all its right answers."""
    members = rows_by_class(task.gallery_classes)
    for block, similarities in task.similarities(queries):
        for query, scores in zip(block, similarities, strict=True):
            answers = members[task.query_classes[query]]
            answers = answers[scores[answers] > -np.inf]
            candidates = np.flatnonzero(scores >= scores[answers].min())
            order = np.sort(ranking_keys(scores[candidates], candidates))
            yield np.searchsorted(order, np.sort(ranking_keys(scores[answers], answers))) + 1
