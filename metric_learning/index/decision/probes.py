"""Probes: queries whose answers are known, put to a gallery from which they are hidden.

The gallery is searched in rounds. Each hides some labels, whose photos are then unknown queries,
and some sightings of the other labels, which are known ones. The whitening is fitted again in
each round, so that no probe meets a whitening that has seen it.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metric_learning.index.decision.rule import (
    NEIGHBOURS,
    SAME_PICTURE,
    Evidence,
    Shortlist,
    Space,
)
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings, unit_length
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest_unit
from metric_learning.metrics.task import rows_by_class, sample
from metric_learning.metrics.whitening import fit_whitening

MOST_PROBES = 600
"""Photos of each kind. About thirty of them then lie above the usual threshold."""
_ROUNDS = 8  # each keeps three quarters of a small gallery
_WHITENED_IMAGES = 3000  # more hardly change a whitening
_WIDEST = 2048  # dimensions; a whitening's memory grows with their square
_PROJECTED = 512  # so many random directions are whitened of a wider vector
_COHORT = 256  # labels, which measure a query's response to within a tenth


class Probe(NamedTuple):
    row: int
    """Among the gallery's images, and on from there among the other photos."""
    label: str
    is_known: bool
    evidence: Evidence


Verify = Callable[[int, np.ndarray, np.ndarray], tuple | None]
"""A probe's row, its nearest rows and the hidden ones -> its Shortlist's rows, `local` and
`is_mirrored`. None if the probe's file cannot be read.
"""


@dataclass(frozen=True, eq=False)
class Gallery:
    """Unit vectors with their labels, and with their sightings as `groups` where those are known.

    The first `size` are the gallery's images. The others are only queries: the next `samples` are
    sample queries, and any after those are the model's held-out vectors.
    """

    photos: Embeddings
    size: int
    samples: int = 0
    learns_from_samples: bool = False
    """Whether the samples teach the whitening and the weights too."""

    @classmethod
    def of(
        cls,
        images: Embeddings,
        samples: Embeddings | None = None,
        held_out: Embeddings | None = None,
    ) -> "Gallery":
        parts = [images, *(part for part in (samples, held_out) if part)]
        vectors = np.vstack([x.vectors for x in parts]) if parts[1:] else images.vectors
        labels = np.concatenate([x.labels for x in parts])
        groups = [np.full(len(x), "") if x.groups is None else x.groups for x in parts]
        photos = Embeddings(vectors, labels, groups=np.concatenate(groups))
        return cls(photos, len(images), len(samples or ()))

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.photos.labels, return_inverse=True)[1]

    @property
    def share_of_single_sightings(self) -> float:
        """Of the gallery's labels, those that can give no known probe."""
        classes, has_probe = self.classes[: self.size], self._rounds[1][: self.size] >= 0
        return 1 - len(np.unique(classes[has_probe])) / max(len(np.unique(classes)), 1)

    def space(self, is_hidden: np.ndarray | None = None) -> Space:
        rows = self._whitened_rows
        rows = rows if is_hidden is None else rows[~is_hidden[rows]]
        vectors, labels = self.photos.vectors[rows], self.photos.labels[rows]
        width, own = vectors.shape[1], rows < self.size
        # The origin counts as one more label, so that even a single picture has a direction.
        origin = np.zeros((-(-len(rows) // max(len(set(labels.tolist())), 1)) or 1, width))
        mean, matrix = self._whitening(
            np.vstack([vectors, origin]), np.append(labels, [NO_LABEL] * len(origin))
        )
        classes = self.classes[rows]
        chosen = sample(np.unique(classes[own & (labels != NO_LABEL)]), _COHORT)
        members = own & (classes == chosen[:, None])
        used, sizes = members.any(axis=0), members.sum(axis=1)
        sums = members[:, used].astype(np.float32) @ unit_length((vectors[used] - mean) @ matrix)
        pairs = np.square(sums).sum(axis=1) / sizes - 1
        return Space(mean, matrix, unit_length(sums), pairs.sum() / max((sizes - 1).sum(), 1))

    @property
    def whitened_width(self) -> int:
        width = self.photos.vectors.shape[1]
        return width if width <= _WIDEST else _PROJECTED

    def _whitening(self, vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width, narrow = vectors.shape[1], self.whitened_width
        if width == narrow:
            fitted = fit_whitening(vectors, labels)
            return fitted or (np.zeros(width, np.float32), np.eye(width, dtype=np.float32))
        fitted = fit_whitening(vectors.astype(np.float32) @ self._projection, labels)
        mean = vectors.sum(axis=0, dtype=np.float32) / np.float32(len(vectors))
        return mean, self._projection @ fitted.matrix if fitted else self._projection

    @cached_property
    def _projection(self) -> np.ndarray:
        shape = self.photos.vectors.shape[1], _PROJECTED
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    def probes(self, most: int = MOST_PROBES, verify: Verify | None = None) -> list[Probe]:
        """`most` photos of each kind are unknown queries and, where they can be, known ones."""
        queries, (label_rounds, sighting_rounds) = self._query_rows(most), self._rounds
        is_query = np.isin(np.arange(len(self.photos)), queries)
        may_hide = np.isin(self.classes, self.classes[queries])
        found: list[Probe] = []
        for number in range(_ROUNDS):
            is_hidden = may_hide & ((label_rounds == number) | (sighting_rounds == number))
            rows = np.flatnonzero(is_hidden & is_query)
            if len(rows) and not is_hidden[: self.size].all():
                found += self._probes_of(rows, is_hidden, verify)
        return found

    def _probes_of(
        self, rows: np.ndarray, is_hidden: np.ndarray, verify: Verify | None
    ) -> Iterator[Probe]:
        vectors, labels = self.photos.vectors, self.photos.labels
        space, hidden = self.space(is_hidden), np.flatnonzero(is_hidden[: self.size])
        is_known = np.isin(self.classes[rows], self.classes[: self.size][~is_hidden[: self.size]])
        nearest, cosines = nearest_unit(
            vectors[rows],
            vectors[: self.size],
            min(NEIGHBOURS, self.size),
            lambda query, image: is_hidden[image] | (query < 0),
        )
        # One picture under two labels is no impostor to itself.
        is_usable = (nearest != NO_NEIGHBOUR) & (cosines < SAME_PICTURE)
        met = np.union1d(rows, nearest[is_usable])
        whitened = space.whitened(vectors[met])
        for row, known, near, usable in zip(rows, is_known, nearest, is_usable, strict=True):
            near, local = near[usable], []
            if not len(near):
                continue
            ready: np.ndarray | None = whitened[np.searchsorted(met, np.append(row, near))]
            if verify:
                if not (verified := verify(row, near, hidden)):
                    continue
                (near, *local), ready = verified, None
            found = Shortlist(vectors[row, None], vectors[near], labels[near].tolist(), *local)
            if (evidence := space.evidence(found, ready)).candidates:
                yield Probe(int(row), str(labels[row]), bool(known), evidence)

    def _query_rows(self, most: int) -> np.ndarray:
        """Of few enough labels that hiding them leaves a large gallery nearly whole."""
        kinds = np.split(np.arange(len(self.photos)), [self.size, self.size + self.samples])
        labelled = (rows[self.photos.labels[rows] != NO_LABEL] for rows in kinds)
        return np.concatenate([self._of_some_labels(rows, most, most) for rows in labelled])

    @cached_property
    def _whitened_rows(self) -> np.ndarray:
        images, samples = np.split(np.arange(self.size + self.samples), [self.size])
        most = _WHITENED_IMAGES
        chosen = self._of_some_labels(images, most // 3, most)
        return np.concatenate([chosen, sample(samples, most * self.learns_from_samples)])

    def _of_some_labels(self, rows: np.ndarray, labels: int, most: int) -> np.ndarray:
        if len(rows) > most:
            rows = rows[np.isin(self.classes[rows], sample(np.unique(self.classes[rows]), labels))]
        return sample(rows, most)

    @cached_property
    def _rounds(self) -> tuple[np.ndarray, np.ndarray]:
        """For each photo, the round that hides its label and the one that hides its sighting.

        Neither depends on the samples, so that one more of them changes no other probe.
        """
        labels, groups = self.photos.labels.tolist(), self.photos.groups.tolist()
        label_rounds, sighting_rounds = np.full((2, len(labels)), -1)
        members = [rows.tolist() for rows in rows_by_class(self.classes) if len(rows)]
        held = (rows for rows in members if rows[0] < self.size)
        places = {rows[0]: place for place, rows in enumerate(held)}
        for rows in members:
            name = labels[rows[0]].encode(errors="surrogatepass")
            label_rounds[rows] = own = places.get(rows[0], zlib.crc32(name)) % _ROUNDS
            numbers: dict[str | int, int] = {}
            sightings = [numbers.setdefault(groups[row] or row, len(numbers)) for row in rows]
            in_gallery = {x for x, row in zip(sightings, rows, strict=True) if row < self.size}
            for row, sighting in zip(rows, sightings, strict=True):
                if in_gallery - {sighting} if len(in_gallery) < 2 else True:
                    sighting_rounds[row] = (own + 1 + sighting % (_ROUNDS - 1)) % _ROUNDS
        return label_rounds, sighting_rounds
