"""What a query's nearest gallery images say for each candidate label."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL

NEIGHBOURS, MOST_A_LABEL, CANDIDATES, RIDGE = 64, 100, 5, 0.03
USUAL_WEIGHTS = {
    "vote": 1 / 3,
    "label's mean": 2 / 3,
    "nearest image": 0,
    "label's tightness": -0.2,
    "runner-up's vote": 0,
    "runner-up's mean": 0,
    "runner-up's nearest image": 0,
}
"""The columns of evidence, and how much each counts until a gallery has shown better."""
_SPARSENESS_ALLOWANCE = 0.2


class GalleryScale(NamedTuple):
    """What is usual in a gallery. Evidence is relative to it, and so means the same in any."""

    centre: np.ndarray
    """The mean vector."""
    spread: float
    """The mean cosine distance between images of different labels."""
    tightness: float
    """The mean cosine between images of one label."""
    sparseness: float
    """The mean over the labels of their sizes to the power of -1/2."""

    def closeness(self, cosines: np.ndarray) -> np.ndarray:
        """0 is as near as different things usually are, and 1 is the same picture."""
        return 1 - (1 - cosines) / self.spread


def remoteness(scale: GalleryScale, queries: np.ndarray) -> float:
    """How much further queries lie from a gallery as a whole than its own images do."""
    return -float(scale.closeness(queries @ scale.centre).mean()) if len(queries) else 0.0


class LabelSummary(NamedTuple):
    direction: np.ndarray
    """Of the mean of its vectors."""
    tightness: float
    """How much tighter than usual it is, as far as its few images can show."""
    allowance: float
    """The mean of few images is noisy, and so lies further from every query."""

    @classmethod
    def of(cls, vectors: np.ndarray, scale: GalleryScale) -> "LabelSummary":
        total, count = vectors.sum(axis=0), len(vectors)
        squared = max(float(total @ total), 1e-12)
        excess = (squared - count) / count - (count - 1) * scale.tightness
        allowance = _SPARSENESS_ALLOWANCE * (count**-0.5 - scale.sparseness)
        return cls(total / squared**0.5, excess / (count + 1) / scale.spread, allowance)


class Neighbourhood(NamedTuple):
    """A query with the gallery images that were retrieved for it."""

    query: np.ndarray
    labels: Sequence[str]
    vectors: np.ndarray
    summary_of: Callable[[str], LabelSummary]


class Evidence(NamedTuple):
    candidates: list[str]
    columns: np.ndarray
    """A row for each candidate, and a column for each of USUAL_WEIGHTS."""


def evidence_in(
    around: Neighbourhood, scale: GalleryScale, nominated: Sequence[str] = ()
) -> Evidence:
    """The candidates are the likeliest labels by their vectors, and the `nominated` ones."""
    rows = [row for row, label in enumerate(around.labels) if label != NO_LABEL]
    if not rows:
        return Evidence([], np.empty((0, len(USUAL_WEIGHTS))))
    numbers: dict[str, int] = {}
    classes = [numbers.setdefault(around.labels[row], len(numbers)) for row in rows]
    names, voters = list(numbers), around.vectors[rows]
    cosines = voters @ around.query
    votes = np.bincount(classes, _shares(voters, cosines, scale.spread))
    nearest = np.full(len(names), -np.inf)
    np.maximum.at(nearest, classes, scale.closeness(cosines))
    likeliest = np.argsort(-(votes + 2 * nearest), kind="stable")[:CANDIDATES].tolist()
    places = list(dict.fromkeys([*likeliest, *(numbers[label] for label in nominated)]))
    summaries = [around.summary_of(names[place]) for place in places]
    directions, tightness, allowances = map(np.array, zip(*summaries, strict=True))
    means = scale.closeness(directions @ around.query) + allowances
    own = np.column_stack([votes[places], means, nearest[places]])
    columns = np.column_stack([own, tightness, _runners_up(own)])
    return Evidence([str(names[place]) for place in places], columns)


def _shares(voters: np.ndarray, cosines: np.ndarray, spread: float) -> np.ndarray:
    """Kernel ridge regression: each image's part in explaining the query.

    Near-duplicates split one share between them. What the query has in common with several
    labels, such as a pose or a background, counts for none of them.
    """
    kernel = np.exp((voters @ voters.T - 1).astype(np.float64) / spread)
    kernel.flat[:: len(voters) + 1] += RIDGE
    return np.linalg.solve(kernel, np.exp((cosines - 1) / spread))


def _runners_up(own: np.ndarray) -> np.ndarray:
    """In each column, the best value among the other candidates, and at least 0."""
    ranked = np.sort(np.vstack([own, np.zeros((2, own.shape[1]))]), axis=0)
    return np.where(own >= ranked[-1], ranked[-2], ranked[-1])
