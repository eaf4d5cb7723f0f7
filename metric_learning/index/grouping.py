"""Sorts unlabelled vectors into likely identities."""

from dataclasses import dataclass

import numpy as np

from metric_learning.evaluation.neighbours import nearest


@dataclass(frozen=True, eq=False)
class Grouping:
    groups: np.ndarray
    """Each vector's group. They are numbered from 0, largest first."""
    identities: int
    """An estimate of how many there are."""


def group_vectors(vectors: np.ndarray) -> Grouping:
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    count = len(vectors)
    if count < 2:
        return Grouping(np.zeros(count, np.intp), count)
    edges = np.ones(count), (np.arange(count), nearest(vectors).indices[:, 0])
    found, groups = connected_components(coo_matrix(edges, (count, count)), directed=False)
    return Grouping(np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups], found)
