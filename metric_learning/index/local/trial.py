"""Finds out whether local features help a gallery, from a few queries whose answers are known."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from metric_learning.index.decision.probes import Probe, ProbedGallery
from metric_learning.index.description.pictures import local_features_of, small_picture
from metric_learning.index.local.evidence import local_evidence
from metric_learning.index.local.fusion import CLEAR_EVIDENCE, USUAL_WEIGHT, fit_weight
from metric_learning.index.local.matching import match_points
from metric_learning.index.local.shortlist import VERIFIED_NEAREST, LocalUse
from metric_learning.inference.local_features import LocalFeatures, describe_locally
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.made_views import made_view

_LEAST_QUERIES, _MOST_QUERIES, _MISTAKES_TRIED, _VIEWS_TRIED = 20, 100, 20, 24
_LEAST_ERROR, _LEAST_RESCUED, _LEAST_RECOGNISED = 0.05, 0.15, 0.25
_OWN_CANDIDATES, _VIEW_SIZE = 2, (400, 300)
_IMPOSTOR_EVIDENCE = 5, 80
"""Its least and its most. More than that is one thing under two labels, and no impostor."""
_NO_FEATURES = describe_locally(Image.new("L", (1, 1)))

Pictured = Callable[[int], Images]
"""A row's picture, as the only one of these images."""


class Asking(NamedTuple):
    probe: Probe
    features: Callable[[], LocalFeatures]


class LocalTrial:
    """It describes only the pictures that it needs, and stops as soon as the answer is clear."""

    def __init__(self, images: Embeddings, picture_of: Pictured) -> None:
        # An image without a label may show anything, so each counts as a thing of its own.
        labels = [label or f"\0{row}\1" for row, label in enumerate(images.labels.tolist())]
        self._gallery = ProbedGallery(images.vectors, np.array(labels), 1)
        self._picture_of, self.described = picture_of, dict[int, LocalFeatures]()
        self._order = np.random.default_rng(0).permutation(len(images))[: 3 * _MOST_QUERIES]

    def run(self, samples: Embeddings | None, sample_of: Pictured, is_forced: bool) -> LocalUse:
        asking, source = self._samples(samples, sample_of), "the sample queries"
        if len(asking) < _LEAST_QUERIES:
            asking, source = self._own_images(), "the gallery's own images"
        if len(asking) < _LEAST_QUERIES:
            return self._on_views(is_forced)
        mistakes = [each for each in asking if not self._vectors_suffice(each.probe)]
        if not is_forced and len(mistakes) < _LEAST_ERROR * len(asking):
            return LocalUse(reason=f"the vectors leave little to gain on {source}")
        no_help = LocalUse(reason=f"they did not help {source}")
        rescued = (self._is_recognised(each) for each in mistakes[:_MISTAKES_TRIED])
        if not is_forced and np.mean([*rescued]) < _LEAST_RESCUED:
            return no_help
        *known, impostors = self._evidence(asking[:_MOST_QUERIES])
        if weight := fit_weight(*known):
            return LocalUse(weight, impostors, True, f"they helped {source}")
        return replace(no_help, weight=USUAL_WEIGHT * is_forced, impostor_evidence=impostors)

    def _on_views(self, is_forced: bool) -> LocalUse:
        """A view shows the very same surface, so it proves only that there is texture to match."""
        asking = list(islice(self._views(), _VIEWS_TRIED))
        recognised = sum(map(self._is_recognised, asking))
        if not is_forced and recognised <= _LEAST_RECOGNISED * len(asking):
            return LocalUse(reason="the pictures have too little texture")
        return LocalUse(
            USUAL_WEIGHT, self._evidence(asking)[-1], reason="the pictures have texture"
        )

    def _samples(self, samples: Embeddings | None, sample_of: Pictured) -> list[Asking]:
        if not samples:
            return []
        rows = np.random.default_rng(0).permutation(len(samples))[: 3 * _MOST_QUERIES].tolist()
        probes = zip(rows, self._gallery.probes(samples.take(np.array(rows))), strict=True)
        describe = cache(lambda row: _described(sample_of, row))
        return [Asking(x, partial(describe, row)) for row, x in probes if len(x.own)]

    def _own_probes(self) -> Iterator[tuple[int, Probe]]:
        own = Embeddings(self._gallery.vectors[self._order], self._gallery.labels[self._order])
        return zip(self._order.tolist(), self._gallery.probes(own, are_its_own=True), strict=True)

    def _own_images(self) -> list[Asking]:
        probes = self._own_probes()
        return [Asking(x, partial(self._of, row)) for row, x in probes if len(x.own)]

    def _views(self) -> Iterator[Asking]:
        for row, probe in self._own_probes():
            with suppress(UnreadableImage):
                pixels = np.asarray(small_picture(self._picture_of(row), 0, 2 * max(_VIEW_SIZE)))
                view = made_view(pixels, _VIEW_SIZE, np.random.default_rng(row))
                features = (
                    describe_locally(Image.fromarray(view)) if self._of(row) else _NO_FEATURES
                )
                yield Asking(probe._replace(own=np.array([row])), partial(copy, features))

    def _of(self, row: int) -> LocalFeatures:
        if row not in self.described:
            self.described[row] = _described(self._picture_of, row)
        return self.described[row]

    def _cosines(self, probe: Probe, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return self._gallery.vectors[rows] @ probe.query

    def _vectors_suffice(self, probe: Probe) -> bool:
        wrong = self._cosines(probe, probe.unknown[:1]).max(initial=-1)
        return bool(self._cosines(probe, probe.own).max() > wrong)

    def _own_candidates(self, probe: Probe) -> list[int]:
        """They stand in for what the votes would nominate."""
        return probe.own[np.argsort(-self._cosines(probe, probe.own))[:_OWN_CANDIDATES]].tolist()

    def _is_recognised(self, asking: Asking) -> bool:
        rows = self._own_candidates(asking.probe)
        matches = match_points(asking.features(), [self._of(row) for row in rows])
        return bool(local_evidence(matches, [None] * len(rows)).max() >= CLEAR_EVIDENCE / 3)

    def _evidence(self, asking: list[Asking]) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The candidates' cosines, evidence and rightness; and the evidence that impostors get."""
        shape = len(asking), VERIFIED_NEAREST + _OWN_CANDIDATES
        cosines, evidence, right = np.full(shape, -np.inf), np.zeros(shape), np.zeros(shape, bool)
        impostors = [0.0]
        for place, (probe, features) in enumerate(asking):
            others = probe.unknown[:VERIFIED_NEAREST].tolist()
            rows = others + self._own_candidates(probe)
            matches = match_points(features(), [self._of(row) for row in rows])
            labels = self._gallery.labels[rows].tolist()
            cosines[place, : len(rows)] = self._cosines(probe, rows)
            evidence[place, : len(rows)] = local_evidence(matches, labels)
            right[place, len(others) : len(rows)] = True
            alone = local_evidence(matches[: len(others)], labels[: len(others)])
            are_labelled = [x[0] != "\0" and probe.label[0] != "\0" for x in labels[: len(others)]]
            impostors.append(alone[are_labelled].max(initial=0))
        return (
            cosines,
            evidence,
            right,
            float(np.clip(np.quantile(impostors, 0.97), *_IMPOSTOR_EVIDENCE)),
        )


def _described(picture_of: Pictured, row: int) -> LocalFeatures:
    try:
        return local_features_of(picture_of(row), 0)
    except UnreadableImage:
        return _NO_FEATURES
