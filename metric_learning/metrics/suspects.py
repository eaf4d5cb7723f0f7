"""Images that lie among another label's, and may have the wrong one."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL, unit_length
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.metrics.task import rows_by_class, sample

_FEWEST_NEIGHBOURS = 3  # fewer could all be wrong themselves
_MOST_NEIGHBOURS = 10
_NEARLY_ALL = 0.8  # of the neighbours
_MOST_PAIRS = 400_000_000  # compared in all, which takes some seconds
_MOST_COMPARED = 1000  # images of one label
_CLOSEST = 2  # images of a label, so that one wrong label misleads nobody


@dataclass(frozen=True, order=True)
class Suspect:
    row: int
    label: str
    suggested: str
    margin: float
    """How much nearer the image is to the suggested label's images than to its own label's."""
    witness: int
    """The row of the suggested label's nearest image."""
    votes: int
    voters: int
    """So many of the nearest images were asked, and `votes` of them have the suggested label."""


class Misfit(NamedTuple):
    row: int
    margin: float
    """How much better the image fits another label than its own."""
    witness: int
    """The row of that label's nearest image."""


def suspect_labels(
    vectors: np.ndarray, labels: Sequence[str] | np.ndarray, most: int | None = 100
) -> list[Suspect]:
    """Those that nearly all their neighbours contradict, worst first: few, and mostly right."""
    names, classes = np.unique(np.asarray(labels, str), return_inverse=True)
    vectors, members, found = unit_length(vectors), rows_by_class(classes), []
    for row, around, scores in _neighbourhoods(
        vectors, (names != NO_LABEL)[classes], members, most
    ):
        own, voters = classes[row], classes[around].tolist()
        if len(voters) < _FEWEST_NEIGHBOURS or voters[0] == own:
            continue
        other = Counter(voters[:_FEWEST_NEIGHBOURS]).most_common(1)[0][0]
        # A small class cannot fill ten places, so look only as far as it could.
        voters = voters[: max(_FEWEST_NEIGHBOURS, len(members[other]))]
        votes = voters.count(other)
        if other == own or votes < math.ceil(_NEARLY_ALL * len(voters)):
            continue
        place, same_label = voters.index(other), members[own][members[own] != row]
        # A label's only image has none of its own to be far from, and is the weakest suspect.
        nearest_own = (
            (vectors[same_label] @ vectors[row]).max() if len(same_label) else scores[place]
        )
        margin, witness = float(scores[place] - nearest_own), int(around[place])
        label, suggested = str(names[own]), str(names[other])
        found.append(Suspect(row, label, suggested, margin, witness, votes, len(voters)))
    return sorted(found, key=lambda suspect: -suspect.margin)[:most]


def misfits(vectors: np.ndarray, labels: Sequence[str], most: int) -> list[Misfit]:
    """All that fit another label better, worst first: for a person to look through.

    An image's fit to a label is its mean cosine to the two nearest of that label's images. So one
    wrong label misleads nobody, and a label of three images is treated like one of three hundred.
    """
    names, classes = np.unique(np.asarray(labels, str), return_inverse=True)
    vectors, members, found = unit_length(vectors), rows_by_class(classes), []

    def fit(row: int, label: int, known: np.ndarray) -> float:
        rows = np.union1d(sample(members[label], _MOST_COMPARED), known[classes[known] == label])
        return float(np.sort(vectors[rows[rows != row]] @ vectors[row])[-_CLOSEST:].mean())

    for row, around, _ in _neighbourhoods(vectors, (names != NO_LABEL)[classes], members, most):
        own, near = classes[row], classes[around]
        if (near[:_CLOSEST] == own).all():
            continue
        best, other = max((fit(row, x, around), x) for x in set(near.tolist()) - {own})
        witness = int(around[near == other][0])
        if len(members[own]) > 1:
            margin = best - fit(row, own, around)
        else:  # a label's only image must fit in as well as the other label's own images do
            margin = best - fit(witness, other, around) if len(members[other]) > 1 else 0
        if margin > 0:
            found.append(Misfit(row, margin, witness))
    return sorted(found, key=lambda misfit: -misfit.margin)[:most]


def _neighbourhoods(
    vectors: np.ndarray, is_labelled: np.ndarray, members: list[np.ndarray], most: int | None
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Labelled rows, each with its nearest labelled rows and their scores.

    With a `most`, only a large gallery's least typical images are examined.
    """
    rows = labelled = np.flatnonzero(is_labelled)
    if not len(rows):
        return
    if most is not None and len(rows) > (examined := max(most, _MOST_PAIRS // len(rows))):
        rows = rows[np.argsort(_typicality(vectors, members)[rows], kind="stable")[:examined]]
        near = nearest(
            vectors[rows], vectors[labelled], _MOST_NEIGHBOURS, lambda i, j: rows[i] == labelled[j]
        )
    else:
        near = nearest_others(vectors[rows], _MOST_NEIGHBOURS)
    for row, places, scores in zip(rows.tolist(), *near, strict=True):
        yield row, labelled[places[places != NO_NEIGHBOUR]], scores


def _typicality(vectors: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """How far each image's mean cosine to the rest of its label lies above the label's median."""
    typicality = np.zeros(len(vectors), np.float32)
    for rows in members:
        if len(rows) > 1:
            own = vectors[rows]
            scores = (own @ own.sum(axis=0) - 1) / (len(rows) - 1)
            typicality[rows] = scores - np.median(scores)
    return typicality
