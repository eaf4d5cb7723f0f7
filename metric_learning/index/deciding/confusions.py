"""For each label, the one that it is most easily taken for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL, unit_length
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.metrics.task import rows_by_class, sample
from metric_learning.readers.wording import quoted

_MOST_IMAGES, _RIVALS, _EASY_SHARE = 50, 3, 0.2


@dataclass(frozen=True)
class Confusion:
    label: str
    other: str
    share: float
    """Of the label's images, those that lie nearer to `other` than to the rest of their own.
    A label's only image counts if `other`'s own images are mostly no nearer to each other."""
    similarity: float
    """The cosine of the two labels' means."""

    @property
    def is_easy(self) -> bool:
        return self.share >= _EASY_SHARE

    def __str__(self) -> str:
        return (
            f"{quoted(self.label)} is easily taken for {quoted(self.other)}: {self.share:.0%} of "
            "its images look more like that. If they are one thing, `index rename` merges them; "
            "if not, add photos that show the difference."
        )


def confusions(vectors: np.ndarray, labels: Sequence[str] | np.ndarray) -> dict[str, Confusion]:
    names, classes = np.unique(np.asarray(labels, str), return_inverse=True)
    members = {
        name: sample(rows, _MOST_IMAGES)
        for name, rows in zip(names.tolist(), rows_by_class(classes), strict=False)
        if name != NO_LABEL
    }
    if len(members) < 2:
        return {}
    listed = list(members)
    means = np.stack([vectors[rows].mean(axis=0) for rows in members.values()])
    found = {}
    for label, near in zip(listed, nearest(means, k=_RIVALS).indices.tolist(), strict=True):
        rivals = [listed[place] for place in near if place != NO_NEIGHBOUR]
        found[label] = _worst(label, rivals, lambda name: vectors[members[name]])
    return found


def confusion_of(
    label: str,
    vectors_of: Callable[[str], np.ndarray],
    search: Callable[[np.ndarray, int], Sequence[Sequence[str]]],
) -> Confusion | None:
    """For one label, at the cost of one search. `search` gives the nearest images' labels."""
    own = vectors_of(label)
    if not len(own):
        return None
    around = search(unit_length(own.mean(axis=0, keepdims=True)), len(own) + _MOST_IMAGES)[0]
    rivals = [str(name) for name in dict.fromkeys(around) if name not in (label, NO_LABEL)]
    return _worst(label, rivals[:_RIVALS], vectors_of) if rivals else None


def _worst(label: str, rivals: list[str], vectors_of: Callable[[str], np.ndarray]) -> Confusion:
    own = vectors_of(label)
    nearest_own = _nearest_fellows(own)
    found = []
    for other in rivals:
        theirs = vectors_of(other)
        bar = nearest_own if len(own) > 1 else np.median(_nearest_fellows(theirs))
        share = np.mean((own @ theirs.T).max(axis=1) >= bar - 1e-6)
        means = unit_length(np.stack([own.mean(axis=0), theirs.mean(axis=0)]))
        found.append(Confusion(label, other, float(share), float(means[0] @ means[1])))
    return max(found, key=lambda confusion: (confusion.share, confusion.similarity))


def _nearest_fellows(vectors: np.ndarray) -> np.ndarray:
    """Each image's cosine to the nearest other one; 1 for an only image."""
    scores = vectors @ vectors.T
    if len(vectors) > 1:
        np.fill_diagonal(scores, -1)
    return scores.max(axis=1)
