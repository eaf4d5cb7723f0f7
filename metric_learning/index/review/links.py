"""Which photos to show a reviewer side by side. Arrays in, pairs of rows out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.index.changes.identities import is_unnamed
from metric_learning.index.review.grouping import group_vectors
from metric_learning.metrics.suspects import suspects

GROUP, UNLABELLED, SUSPECT = KINDS = ("group", "unlabelled", "suspect")
TRIES = 3
"""A photo that is none of its three nearest identities is taken to be a new one."""
_SCORES_AT_ONCE = 1 << 23


class Link(NamedTuple):
    """Links sort in the order to ask: `group`'s proposals, other near pairs, suspect labels."""

    stage: int
    """Its kind's place among KINDS."""
    order: float
    first: int
    second: int
    score: float

    @property
    def kind(self) -> str:
        return KINDS[self.stage]

    @classmethod
    def of(cls, kind: str, first: int, second: int, score: float, weight: float) -> "Link":
        return cls(KINDS.index(kind), -weight, first, second, score)


def find_links(vectors: np.ndarray, labels: Sequence[str]) -> list[Link]:
    unnamed = np.flatnonzero([is_unnamed(label) for label in labels])
    groups = np.full(len(labels), -1)
    if len(unnamed) > 1:
        groups[unnamed] = group_vectors(vectors[unnamed]).groups
    links, nearer_elsewhere = [], set()
    for row, other, score in _nearest_identities(vectors, labels, unnamed):
        # The grouping saw no named photos, and one of those may be nearer.
        if not groups[row] == groups[other] >= 0:
            nearer_elsewhere.add(row)
        kind = UNLABELLED if row in nearer_elsewhere else GROUP
        links.append(Link.of(kind, row, other, score, score))
    named = ["" if is_unnamed(label) else label for label in labels]
    for suspect in suspects(vectors, named, most=1000):
        score = float(vectors[suspect.row] @ vectors[suspect.witness])
        links.append(Link.of(SUSPECT, suspect.row, suspect.witness, score, suspect.margin))
    return links


def _nearest_identities(
    vectors: np.ndarray, labels: Sequence[str], rows: np.ndarray
) -> Iterator[tuple[int, int, float]]:
    """For each row, the nearest photo of each of its TRIES nearest other identities, in order."""
    numbers: dict[str | int, int] = {}
    identities = np.array(
        [numbers.setdefault(label or row, len(numbers)) for row, label in enumerate(labels)]
    )
    step = max(1, _SCORES_AT_ONCE // len(labels))
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        scores, last = vectors[chunk] @ vectors.T, chunk
        for _ in range(min(TRIES, len(numbers) - 1)):
            scores[identities[last, None] == identities] = -np.inf
            last = scores.argmax(axis=1)
            best = scores[np.arange(len(chunk)), last]
            yield from zip(chunk.tolist(), last.tolist(), best.tolist(), strict=True)
