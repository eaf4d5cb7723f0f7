"""Queries whose answers are known: each asks with its label hidden, and with it in place."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metric_learning.index.decision.correction import Correction
from metric_learning.index.decision.evidence import (
    MOST_A_LABEL,
    NEIGHBOURS,
    GalleryScale,
    LabelSummary,
    Neighbourhood,
)
from metric_learning.metrics.calibration import SAME_PICTURE
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest_unit
from metric_learning.metrics.task import rows_by_class, sample

NEAR_DUPLICATE = 0.5
"""Images of a label count as one shot when nearer than this share of their usual distance."""
_LABELS_MEASURED, _MOST_SEARCHED_A_LABEL = 1000, 5000
_SPREAD_WORTH = 0.3  # in labels


class Probe(NamedTuple):
    label: str
    query: np.ndarray
    unknown: np.ndarray
    """The rows of its nearest images outside its label."""
    own: np.ndarray
    """The rows of its label that it may find. Without any, it cannot ask as a known query."""


class ProbedGallery:
    """Labelled unit vectors. `usual_spread` counts while there are too few to show their own."""

    def __init__(self, vectors: np.ndarray, labels: np.ndarray, usual_spread: float) -> None:
        self.vectors, self.labels, self._usual_spread = vectors, labels, usual_spread
        names, self._classes = np.unique(labels, return_inverse=True)
        self._numbers = {name: number for number, name in enumerate(names.tolist())}
        self.members = dict(zip(self._numbers, rows_by_class(self._classes), strict=False))
        self.members.pop(NO_LABEL, None)
        self.correction = Correction.none(vectors.shape[1])
        self._summaries: dict[str, LabelSummary] = {}

    def corrected(self, correction: Correction) -> "ProbedGallery":
        """It retrieves the same images, and judges them by their corrected vectors."""
        other = copy(self)
        other.correction, other._summaries = correction, {}
        vars(other).pop("scale", None)
        return other

    @cached_property
    def scale(self) -> GalleryScale:
        every = list(self.members.values())
        groups = [every[x][-MOST_A_LABEL:] for x in sample(np.arange(len(every)), _LABELS_MEASURED)]
        if not groups:
            return GalleryScale(np.zeros(self.vectors.shape[1], "f"), self._usual_spread, 0, 1)
        sizes, count = np.array([len(rows) for rows in groups]), len(groups)
        means = np.stack([self._at(rows).mean(axis=0, dtype=np.float64) for rows in groups])
        centre, squared = means.mean(axis=0), (means**2).sum(axis=1)
        between = (count**2 * centre @ centre - squared.sum()) / max(count * (count - 1), 1)
        own, usual = np.log([max(1 - between, 1e-4), self._usual_spread])
        spread = np.exp(own + (usual - own) * _SPREAD_WORTH / (_SPREAD_WORTH + (count - 1) ** 2))
        tightness = (sizes * squared - 1).sum() / max((sizes - 1).sum(), 1)
        return GalleryScale(
            centre.astype(np.float32), float(spread), float(tightness), float(np.mean(sizes**-0.5))
        )

    def images(self, most: int) -> Embeddings:
        rows = sample(np.flatnonzero(self.labels != NO_LABEL), most)
        return Embeddings(self.vectors[rows], self.labels[rows])

    def summary_of(self, label: str) -> LabelSummary:
        if label not in self._summaries:
            self._summaries[label] = self._summary(self.members[label])
        return self._summaries[label]

    def probes(self, queries: Embeddings, are_its_own: bool = False) -> Iterator[Probe]:
        """The gallery's own images do not find their near-duplicates, as a new photo would not."""
        if not (len(queries) and len(self.vectors)):
            return
        classes = np.array([self._numbers.get(label, -1) for label in queries.labels.tolist()])
        found = nearest_unit(
            queries.vectors,
            self.vectors,
            min(NEIGHBOURS, len(self.vectors)),
            lambda i, j: classes[i] == self._classes[j],
        )
        too_near = 1 - NEAR_DUPLICATE * (1 - self.scale.tightness) if are_its_own else 1
        for label, query, rows, scores in zip(queries.labels, queries.vectors, *found, strict=True):
            own = sample(self.members.get(label, rows[:0]), _MOST_SEARCHED_A_LABEL)
            own = own[self.vectors[own] @ query < min(too_near, SAME_PICTURE)]
            yield Probe(
                str(label), query, rows[(rows != NO_NEIGHBOUR) & (scores < SAME_PICTURE)], own
            )

    def as_unknown(self, probe: Probe) -> Neighbourhood:
        return self._around(probe.query, probe.unknown, self.summary_of)

    def as_known(self, probe: Probe) -> Neighbourhood:
        rows = np.concatenate([probe.own, probe.unknown])
        rows = rows[np.argsort(-(self.vectors[rows] @ probe.query), kind="stable")[:NEIGHBOURS]]
        own = self._summary(probe.own)
        return self._around(
            probe.query, rows, lambda label: own if label == probe.label else self.summary_of(label)
        )

    def _around(
        self, query: np.ndarray, rows: np.ndarray, summary_of: Callable[[str], LabelSummary]
    ) -> Neighbourhood:
        corrected = self.correction.of_queries(query[None])[0]
        return Neighbourhood(corrected, self.labels[rows].tolist(), self._at(rows), summary_of)

    def _summary(self, rows: np.ndarray) -> LabelSummary:
        return LabelSummary.of(self._at(rows[-MOST_A_LABEL:]), self.scale)

    def _at(self, rows: np.ndarray) -> np.ndarray:
        return self.correction.of_gallery(self.vectors[rows])
