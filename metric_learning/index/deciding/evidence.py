"""What a query's nearest gallery images say for each candidate label."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL

NEIGHBOURS, MOST_A_LABEL, CANDIDATES = 128, 100, 5
FEATURES = (
    "vote",
    "rival's vote",
    "nearest image",
    "rival's nearest image",
    "label's mean",
    "label's tightness",
    "label's sparseness",
    "vote x sparseness",
)
_VOTERS, _VOTERS_A_LABEL, _RIDGE = 64, 24, 0.03


class Scale(NamedTuple):
    """How near a gallery's images usually are."""

    spread: float
    """The mean cosine distance of any two."""
    tightness: float
    """The median cosine of two of one label. It stands in for that of a label's only image."""


class Neighbourhood(NamedTuple):
    """A query with its nearest gallery images, best first."""

    query: np.ndarray
    labels: Sequence[str]
    vectors: np.ndarray
    vectors_of: Callable[[str], np.ndarray]


class Evidence(NamedTuple):
    candidates: list[str]
    features: np.ndarray
    """A row for each candidate, and a column for each of FEATURES."""


def evidence_in(around: Neighbourhood, scale: Scale) -> Evidence:
    """The candidates are the labels with most votes, and always the nearest image's."""
    rows = _voters(around.labels)
    if not rows:
        return Evidence([], np.empty((0, len(FEATURES))))
    voters, names = around.vectors[rows], list(dict.fromkeys(around.labels[row] for row in rows))
    classes = [names.index(around.labels[row]) for row in rows]
    cosines = voters @ around.query
    votes = np.bincount(classes, _shares(voters, cosines, scale.spread))
    nearest = cosines[[classes.index(place) for place in range(len(names))]]
    order = np.argsort(-votes, kind="stable")[:CANDIDATES].tolist()
    if 0 not in order:
        order[-1] = 0
    features = []
    for place in order:
        own = around.vectors_of(names[place])[-MOST_A_LABEL:]
        total, count = own.sum(axis=0), len(own)
        squared, sparseness = max(float(total @ total), 1e-12), max(count, 1) ** -0.5
        rivals = [other for other in order[:2] if other != place]
        features.append(
            (
                votes[place],
                votes[rivals[0]] if rivals else 0,
                nearest[place],
                # With no rival in sight, the last neighbour bounds how near one can be.
                nearest[int(place == 0)] if rivals else around.vectors[-1] @ around.query,
                total @ around.query / squared**0.5,
                (squared - count) / (count * (count - 1)) if count > 1 else scale.tightness,
                sparseness,
                votes[place] * sparseness,
            )
        )
    return Evidence([str(names[place]) for place in order], np.array(features, np.float64))


def _voters(labels: Sequence[str]) -> list[int]:
    """The nearest labelled rows, with room left for the rivals of a large label."""
    rows, seen = [], Counter[str]()
    for row, label in enumerate(labels):
        seen[label] += 1
        if label != NO_LABEL and seen[label] <= _VOTERS_A_LABEL:
            rows.append(row)
    return rows[:_VOTERS]


def _shares(voters: np.ndarray, cosines: np.ndarray, spread: float) -> np.ndarray:
    """Kernel ridge regression: each image's part in explaining the query.

    Photos of one burst split one share between them. What the query has in common with several
    labels, such as a pose or a background, counts for none of them.
    """
    kernel = np.exp((voters @ voters.T - 1) / spread)
    kernel.flat[:: len(voters) + 1] += _RIDGE
    return np.linalg.solve(kernel, np.exp((cosines - 1) / spread))
