"""The evidence that probes met with, as arrays to fit on."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metric_learning.index.decision.evidence import CANDIDATES, USUAL_WEIGHTS, evidence_in
from metric_learning.index.decision.probes import Probe, ProbedGallery
from metric_learning.metrics.embeddings import Embeddings

FOLDS = 3
_ALIKE = 0.4
"""The correlation of two queries of one label. With it, a label is worth at most 2.5 cases."""


@dataclass(frozen=True)
class Cases:
    """A row for each query, with its candidates filled up to CANDIDATES by absent ones."""

    labels: np.ndarray
    is_known: np.ndarray
    weights: np.ndarray
    """The share of an independent case that each one is."""
    is_real: np.ndarray
    """False for a made view."""
    cosines: np.ndarray
    """Of the nearest image."""
    columns: np.ndarray
    is_present: np.ndarray
    is_right: np.ndarray

    @classmethod
    def of(cls, gallery: ProbedGallery, probes: Iterable[Probe], as_known: bool) -> "Cases":
        labels, cosines, found = [], [], []
        for probe in probes:
            if as_known and not len(probe.own):
                continue
            around = gallery.as_known(probe) if as_known else gallery.as_unknown(probe)
            if (evidence := evidence_in(around, gallery.scale)).candidates:
                labels.append(probe.label)
                cosines.append(around.vectors[0] @ around.query)
                found.append(evidence)
        count = len(found)
        columns = np.zeros((count, CANDIDATES, len(USUAL_WEIGHTS)))
        is_present, is_right = np.zeros((2, count, CANDIDATES), bool)
        for row, (candidates, own) in enumerate(found):
            columns[row, : len(own)], is_present[row, : len(own)] = own, True
            is_right[row, : len(own)] = [each == labels[row] for each in candidates]
        facts = (
            np.array(labels, str),
            np.full(count, as_known),
            np.ones(count),
            np.ones(count, bool),
        )
        return cls(*facts, np.array(cosines), columns, is_present, is_right)

    @classmethod
    def both_ways(
        cls, gallery: ProbedGallery, queries: Embeddings, are_its_own: bool = False
    ) -> "Cases":
        probes = list(gallery.probes(queries, are_its_own))
        return cls.joined([cls.of(gallery, probes, known) for known in (True, False)]).weighted()

    @classmethod
    def joined(cls, parts: Sequence["Cases"]) -> "Cases":
        return cls(*map(np.concatenate, zip(*(vars(x).values() for x in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Cases":
        return Cases(*(column[rows] for column in vars(self).values()))

    def weighted(self, worth: float = 1) -> "Cases":
        weights = np.empty(len(self))
        for side in (self.is_known, ~self.is_known):
            weights[side] = worth * independent_shares(self.labels[side])
        return replace(self, weights=weights)

    def scaled(self, factors: np.ndarray | float) -> "Cases":
        return replace(self, weights=self.weights * factors)

    def first(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's best score with these weights, and whether that candidate is right."""
        scores = np.where(self.is_present, self.columns @ weights, -np.inf)
        best = np.arange(len(self)), scores.argmax(axis=1)
        return scores[best], self.is_right[best]


def independent_shares(labels: np.ndarray) -> np.ndarray:
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return 1 / (1 + _ALIKE * (sizes[classes] - 1))


def folds_of(labels: np.ndarray) -> np.ndarray:
    """By the label's name, so that a label keeps its fold as the gallery grows."""
    names = (label.encode(errors="surrogatepass") for label in labels.tolist())
    return np.array([zlib.crc32(name) % FOLDS for name in names], int)
