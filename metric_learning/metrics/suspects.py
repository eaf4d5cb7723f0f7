"""Images that lie among another label's, and may have the wrong one."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metric_learning.metrics.embeddings import NO_LABEL, unit_length
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.metrics.task import rows_by_class

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _NEARLY_ALL = 3, 10, 0.8
_MOST_PAIRS = 400_000_000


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


def suspect_labels(
    vectors: np.ndarray, labels: Sequence[str] | np.ndarray, most: int | None = 100
) -> list[Suspect]:
    """Worst first. With a `most`, only a large gallery's least typical images are examined."""
    names, classes = np.unique(np.asarray(labels, str), return_inverse=True)
    labelled, members = np.flatnonzero((names != NO_LABEL)[classes]), rows_by_class(classes)
    if not len(labelled):
        return []
    vectors, rows = unit_length(vectors), labelled
    if most is not None and len(rows) > (examined := max(most, _MOST_PAIRS // len(rows))):
        rows = rows[np.argsort(_typicality(vectors, members)[rows], kind="stable")[:examined]]
        near = nearest(
            vectors[rows], vectors[labelled], _MOST_NEIGHBOURS, lambda i, j: rows[i] == labelled[j]
        )
    else:
        near = nearest_others(vectors[rows], _MOST_NEIGHBOURS)
    found = []
    for row, places, scores in zip(rows.tolist(), *near, strict=True):
        around = labelled[places[places != NO_NEIGHBOUR]]
        own, voters = classes[row], classes[around].tolist()
        if len(voters) < _FEWEST_NEIGHBOURS or voters[0] == own:
            continue
        rival = Counter(voters[:_FEWEST_NEIGHBOURS]).most_common(1)[0][0]
        # A small class cannot fill ten places, so look only as far as it could.
        voters = voters[: max(_FEWEST_NEIGHBOURS, len(members[rival]))]
        votes = voters.count(rival)
        if rival == own or votes < math.ceil(_NEARLY_ALL * len(voters)):
            continue
        place, fellows = voters.index(rival), members[own][members[own] != row]
        # A label's only image has no fellows to be far from, and is the weakest suspect.
        nearest_own = (vectors[fellows] @ vectors[row]).max() if len(fellows) else scores[place]
        margin, witness = float(scores[place] - nearest_own), int(around[place])
        label, suggested = str(names[own]), str(names[rival])
        found.append(Suspect(row, label, suggested, margin, witness, votes, len(voters)))
    return sorted(found, key=lambda suspect: -suspect.margin)[:most]


def _typicality(vectors: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """How far each image's mean cosine to the rest of its label lies above the label's median."""
    typicality = np.zeros(len(vectors), np.float32)
    for rows in members:
        if len(rows) > 1:
            own = vectors[rows]
            scores = (own @ own.sum(axis=0) - 1) / (len(rows) - 1)
            typicality[rows] = scores - np.median(scores)
    return typicality
