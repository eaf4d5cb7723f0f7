"""Images that lie among another label's, and may have the wrong one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL, unit_length
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.metrics.task import rows_by_class, sample

_FEWEST_NEIGHBOURS = 3  # fewer could all be wrong themselves
_MOST_NEIGHBOURS = 10
_MOST_PAIRS = 400_000_000  # compared in all, which takes some seconds
_MOST_COMPARED = 1000  # images of one label
_CLOSEST = 2  # images of a label, so that one wrong label misleads nobody


class Suspect(NamedTuple):
    row: int
    margin: float
    """How much better the image fits another label than its own."""
    witness: int
    """The row of that label's nearest image."""
    votes: int
    voters: int
    """Of so many nearest images, `votes` have that label."""


def suspects(
    vectors: np.ndarray, labels: Sequence[str], most: int | None = None, agreement: float = 0
) -> list[Suspect]:
    """All that fit another label better, worst first, if `agreement` of their neighbours have it.

    An image's fit to a label is its mean cosine to the two nearest of that label's images. So one
    wrong label misleads nobody, and a label of three images is treated like one of three hundred.
    """
    names, classes = np.unique(np.asarray(labels, str), return_inverse=True)
    vectors, members, found = unit_length(vectors), rows_by_class(classes), []

    def fit(row: int, label: int, known: np.ndarray) -> float:
        rows = np.union1d(sample(members[label], _MOST_COMPARED), known[classes[known] == label])
        return float(np.sort(vectors[rows[rows != row]] @ vectors[row])[-_CLOSEST:].mean())

    def votes(label: int, near: list[int]) -> tuple[int, int]:
        """A small class cannot fill ten places, so look only as far as it could."""
        voters = max(_FEWEST_NEIGHBOURS, min(len(members[label]), len(near)))
        return near[:voters].count(label), voters

    for row, around in _neighbourhoods(vectors, (names != NO_LABEL)[classes], members, most):
        own, near = int(classes[row]), classes[around].tolist()
        if near[:_CLOSEST] == [own] * _CLOSEST:
            continue
        polls = {x: votes(x, near) for x in set(near) - {own}}
        rivals = [x for x, (cast, voters) in polls.items() if cast >= agreement * voters]
        if not rivals:
            continue
        best, other = max((fit(row, x, around), x) for x in rivals)
        witness = int(around[near.index(other)])
        if len(members[own]) > 1:
            margin = best - fit(row, own, around)
        else:  # a label's only image must fit in as well as the other label's own images do
            margin = best - fit(witness, other, around) if len(members[other]) > 1 else 0
        if margin > 0:
            found.append(Suspect(row, margin, witness, *polls[other]))
    return sorted(found, key=lambda suspect: -suspect.margin)[:most]


def _neighbourhoods(
    vectors: np.ndarray, is_labelled: np.ndarray, members: list[np.ndarray], most: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    """Labelled rows, each with its nearest labelled rows.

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
    for row, places in zip(rows.tolist(), near.indices, strict=True):
        yield row, labelled[places[places != NO_NEIGHBOUR]]


def _typicality(vectors: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """How far each image's mean cosine to the rest of its label lies above the label's median."""
    typicality = np.zeros(len(vectors), np.float32)
    for rows in members:
        if len(rows) > 1:
            own = vectors[rows]
            scores = (own @ own.sum(axis=0) - 1) / (len(rows) - 1)
            typicality[rows] = scores - np.median(scores)
    return typicality
