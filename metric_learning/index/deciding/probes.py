"""A gallery's own images as queries: with their label hidden, and with only their burst hidden."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metric_learning.index.deciding.evidence import MOST_A_LABEL, NEIGHBOURS, Neighbourhood, Scale
from metric_learning.metrics.calibration import SAME_PICTURE
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings, unit_length
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.metrics.task import rows_by_class, sample

MOST_PROBES = 1000
BURST = 0.5
"""Images of a label are of one burst when nearer than this share of the usual distance."""
_LABELS_FOR_TIGHTNESS, _MOST_SEARCHED_A_LABEL = 1000, 5000


class ProbedGallery:
    def __init__(self, vectors: np.ndarray, labels: np.ndarray) -> None:
        self.vectors, self.labels = unit_length(vectors), labels
        names, self._classes = np.unique(labels, return_inverse=True)
        self._numbers = {name: number for number, name in enumerate(names.tolist())}
        self.members = dict(zip(self._numbers, rows_by_class(self._classes), strict=False))
        self.members.pop(NO_LABEL, None)
        self._absent = np.zeros(len(labels), bool)

    @cached_property
    def scale(self) -> Scale:
        mean = self.vectors.mean(axis=0, dtype=np.float64)
        groups = [rows[-MOST_A_LABEL:] for rows in self.members.values() if len(rows) > 1]
        medians = []
        for place in sample(np.arange(len(groups)), _LABELS_FOR_TIGHTNESS):
            own = self.vectors[groups[place]]
            medians.append(np.median((own @ own.T)[np.triu_indices(len(own), 1)]))
        return Scale(max(1 - float(mean @ mean), 1e-4), float(np.median(medians or [1])))

    def images(self, among: np.ndarray | bool, most: int) -> Embeddings:
        """A sample of the labelled images in the mask `among`."""
        rows = sample(np.flatnonzero((self.labels != NO_LABEL) & among), most)
        return Embeddings(self.vectors[rows], self.labels[rows])

    def thinned(self) -> "ProbedGallery":
        """With each label cut to a random size, so that labels of few images are learnt too."""
        rng, thin = np.random.default_rng(0), copy(self)
        thin.members, thin._absent = {}, self.labels != NO_LABEL
        for label, rows in self.members.items():
            size = int((min(len(rows), MOST_A_LABEL) + 1) ** rng.random())
            thin.members[label] = np.sort(rng.choice(rows, size, replace=False))
            thin._absent[thin.members[label]] = False
        return thin

    def probes(self, queries: Embeddings) -> Iterator["Probe"]:
        vectors = unit_length(queries.vectors)
        own = np.array([self._numbers.get(label, -1) for label in queries.labels.tolist()])
        found = nearest(
            vectors,
            self.vectors,
            min(NEIGHBOURS, len(self.vectors)),
            lambda i, j: (own[i] == self._classes[j]) | self._absent[j],
        )
        for label, query, rows, scores in zip(queries.labels, vectors, *found, strict=True):
            others = rows[(rows != NO_NEIGHBOUR) & (scores < SAME_PICTURE)]
            yield Probe(self, str(label), query, others)


@dataclass(frozen=True)
class Probe:
    gallery: ProbedGallery
    label: str
    query: np.ndarray
    others: np.ndarray
    """The rows of its nearest images outside its label."""

    def as_unknown(self) -> Neighbourhood:
        return self._around(self.others, self.gallery.members)

    def as_known(self) -> Neighbourhood | None:
        """None when its label has no image outside its burst."""
        gallery = self.gallery
        own = sample(gallery.members.get(self.label, self.others[:0]), _MOST_SEARCHED_A_LABEL)
        burst = min(1 - BURST * (1 - gallery.scale.tightness), SAME_PICTURE)
        own = own[gallery.vectors[own] @ self.query < burst]
        if not len(own):
            return None
        rows = np.concatenate([own, self.others])
        rows = rows[np.argsort(-(gallery.vectors[rows] @ self.query), kind="stable")]
        return self._around(rows[:NEIGHBOURS], ChainMap({self.label: own}, gallery.members))

    def _around(self, rows: np.ndarray, members: Mapping[str, np.ndarray]) -> Neighbourhood:
        vectors, labels = self.gallery.vectors, self.gallery.labels[rows].tolist()
        return Neighbourhood(
            self.query, labels, vectors[rows], lambda label: vectors[members[label][-MOST_A_LABEL:]]
        )
