"""Finds out whether local features help a gallery. It describes only the pictures that it needs."""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from metric_learning.index.decision.calibration_data import CalibrationData
from metric_learning.index.decision.probes import Probe
from metric_learning.index.local.upkeep import chosen, describe_gallery, may_try, set_local_features
from metric_learning.index.local.verification import CLEAR_EVIDENCE, compare
from metric_learning.inference.local_features import LocalFeatures, local_features_of
from metric_learning.metrics.task import sample
from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.stored import StoredImages, replaced_files
from metric_learning.store.base import Store

_TRIED = "local trial"  # a setting in the store
_SETTLED = (1000, 300)  # images and samples; up to so many, each doubling brings a new trial
_LEAST_PROBES = 20  # known ones; fewer say too little
_TRIED_PHOTOS = 24
_OWN_IMAGES = 2  # of a probe's label, the nearest ones that it is compared with
_LEAST_ERROR = 0.05  # of the known probes; with fewer mistakes there is little to gain
_LEAST_RESCUED = 0.08  # of those mistakes
_TEXTURED_KEYPOINTS = 100  # in a picture
_LEAST_TEXTURED = 0.25  # of the pictures


class _Unreadable(Exception):
    """A picture that the trial needs cannot be read now, so it cannot decide."""


def try_local_features(store: Store, data: CalibrationData) -> None:
    """Decides again if the gallery or its samples have doubled, and describes what is new."""
    with store.reading() as tables:
        choice, is_allowed = chosen(tables), may_try(tables)
        before = json.loads(tables.setting(_TRIED) or "null")
    counts = [data.gallery.size, data.gallery.samples + _LEAST_PROBES // 2]
    sizes = zip(counts, before or (), _SETTLED, strict=False)
    has_grown = before is None or any(2 * old <= new and old < most for new, old, most in sizes)
    if choice is not None:
        set_local_features(store, choice, "as --local_features chose")
    elif is_allowed and has_grown and data.gallery.size:
        trial = _Trial(store, data)
        try:
            set_local_features(store, *trial.outcome(), trial.described)
        except _Unreadable:
            return
        with store.writing() as tables:
            tables.set_setting(_TRIED, json.dumps(counts).encode())
    else:
        describe_gallery(store, None)


class _Trial:
    def __init__(self, store: Store, data: CalibrationData) -> None:
        self._store, self._data = store, data
        self.described: dict[int, LocalFeatures] = {}

    def outcome(self) -> tuple[bool, str]:
        """Samples can only turn them on: people confirm what is right, which proves little."""
        gallery = self._data.gallery
        known = [probe for probe in gallery.probes() if probe.is_known]
        own = [probe for probe in known if probe.row < gallery.size]
        samples = [probe for probe in known if probe.row >= gallery.size]
        if len(samples) >= _LEAST_PROBES and self._rescue_mistakes(samples):
            return True, "they helped the sample queries"
        if len(own) >= _LEAST_PROBES:
            helps = self._rescue_mistakes(own)
            return helps, f"they {'helped' if helps else 'did not help'} the gallery's own images"
        rows = sample(np.arange(gallery.size), _TRIED_PHOTOS)
        textured = [
            len(x) >= _TEXTURED_KEYPOINTS for x in map(self._features, rows) if x is not None
        ]
        helps = _share(textured, len(rows)) > _LEAST_TEXTURED
        return helps, f"the pictures have {'texture' if helps else 'too little texture'}"

    def _rescue_mistakes(self, probes: Sequence[Probe]) -> bool:
        mistakes = [probe for probe in probes if probe.evidence.candidates[0] != probe.label]
        if len(mistakes) < _LEAST_ERROR * len(probes):
            return False
        tried = [mistakes[x] for x in sample(np.arange(len(mistakes)), _TRIED_PHOTOS)]
        rescued = [x for x in map(self._is_recognised, tried) if x is not None]
        return _share(rescued, len(tried)) >= _LEAST_RESCUED

    def _is_recognised(self, probe: Probe) -> bool | None:
        gallery, photos = self._data.gallery, self._data.gallery.photos
        rows = np.flatnonzero(photos.labels[: gallery.size] == probe.label)
        sighting = photos.groups[probe.row]
        rows = rows[(rows != probe.row) & ((photos.groups[rows] != sighting) | (not sighting))]
        rows = rows[np.argsort(-photos.vectors[rows] @ photos.vectors[probe.row])[:_OWN_IMAGES]]
        query, *others = features = [*map(self._features, [probe.row, *rows])]
        if any(each is None for each in features):
            return None
        evidence = compare(query, others, [None] * len(others)).evidence  # type: ignore[arg-type]
        return bool(evidence.max(initial=0) >= CLEAR_EVIDENCE / 3)

    def _features(self, row: int) -> LocalFeatures | None:
        """None if its picture cannot be read, or has changed."""
        if row >= self._data.gallery.size:
            return self._data.sample_features(row)
        if (id := int(self._data.ids[row])) not in self.described:
            with self._store.reading() as tables:
                found = [*tables.images.by_id([id]).values()]
            if found and not replaced_files(found):
                with suppress(UnreadableImage):
                    self.described[id] = local_features_of(StoredImages.of(self._store, found), 0)
        return self.described.get(id)


def _share(outcomes: Sequence[bool], tried: int) -> float:
    if 2 * len(outcomes) <= tried:
        raise _Unreadable
    return sum(outcomes) / len(outcomes)
