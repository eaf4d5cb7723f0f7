"""What a stored gallery's rule is fitted on: its images, its samples, and what its model knows."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from metric_learning.index.decision.fitting import calibrate
from metric_learning.index.decision.probes import MOST_PROBES, Gallery, Probe, Verify
from metric_learning.index.decision.rule import Rule
from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.pooling import verify_photos
from metric_learning.index.local.shortlist import Shortlister, in_use
from metric_learning.index.local.verification import stored_features
from metric_learning.index.retrieval import Retrieved
from metric_learning.inference.export_format import AnyModel
from metric_learning.inference.local_features import LocalFeatures, local_features_of
from metric_learning.messages import counted
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings, unit_length
from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.images import Images
from metric_learning.readers.stored import StoredImages
from metric_learning.store.base import Store
from metric_learning.store.filters import NO_FILTER
from metric_learning.store.samples import SampleQuery
from metric_learning.store.tables import Tables

_MOST_VERIFIED = 150  # photos of each kind; with local features a probe takes about 25 ms


@dataclass(frozen=True, eq=False)
class CalibrationData:
    gallery: Gallery
    ids: np.ndarray
    """Of the gallery's rows. Poor photos are not among them."""
    samples: list[SampleQuery]
    trained_labels: set[str]
    usual_flaws: list[str]
    pictures: Images | None = None
    """The samples'."""
    _described: dict[int, LocalFeatures] = field(default_factory=dict)

    @classmethod
    def with_samples(cls, store: Store, tables: Tables, model: AnyModel) -> "CalibrationData":
        data = cls.read(tables, model)
        return replace(data, pictures=StoredImages.of(store, [x.as_row() for x in data.samples]))

    @classmethod
    def read(cls, tables: Tables, model: AnyModel | None = None) -> "CalibrationData":
        """Without a model, only the gallery's own images are read."""
        ids, vectors, labels = tables.everything()
        flaws, sightings = tables.images.flaws_by_id(), tables.images.sightings_by_id()
        # In a gallery of icons or of night photos, that is how the pictures are.
        usual = [flaw for flaw, count in Counter(flaws.values()).items() if 2 * count >= len(ids)]
        kept = np.flatnonzero([id not in flaws or flaws[id] in usual for id in ids])
        images = Embeddings(vectors, labels, groups=[sightings[id] for id in ids])
        images = images if len(kept) == len(ids) else images.take(kept)
        samples, queries = tables.samples.listed() if model else [], None
        if samples:
            queries = Embeddings(
                tables.samples.vectors([sample.id for sample in samples]),
                [sample.label or f"\1{sample.id}" for sample in samples],  # each a thing of its own
                groups=[sample.sighting for sample in samples],
            )
        trained, held_out = _known_to(model, tables, set(labels)) if model else (set(), None)
        gallery = Gallery.of(images, queries, held_out)
        return cls(gallery, np.array(ids, int)[kept], samples, trained, usual)

    def probes(
        self, tables: Tables, shortlister: Shortlister, most: int = MOST_PROBES
    ) -> list[Probe]:
        verify = self._verifier(tables, shortlister) if in_use(tables) else None
        found = self.gallery.probes(_MOST_VERIFIED if verify else most, verify)
        newest = dict(zip(self.gallery.photos.labels.tolist(), self.ids.tolist(), strict=False))

        def has_lapsed(probe: Probe) -> bool:
            """Its thing was absent, but may be what has been filed since."""
            sample = self.sample_at(probe.row)
            first = probe.evidence.candidates[0]
            return bool(sample and sample.label not in newest and newest[first] > sample.last_image)

        return [probe for probe in found if not has_lapsed(probe)]

    def fit(self, tables: Tables, shortlister: Shortlister) -> Rule:
        gallery = self.gallery

        def probe(each: Gallery) -> list[Probe]:
            return replace(self, gallery=each).probes(tables, shortlister)

        reported = [row for row, x in enumerate(self.samples, gallery.size) if not x.label]
        labels = set(gallery.photos.labels[: gallery.size].tolist()) - {NO_LABEL}
        basis = f"{counted(gallery.size, 'image')} of {counted(len(labels), 'label')}"
        if self.trained_labels:
            basis += f" ({len(self.trained_labels):,} of them trained on)"
        if self.samples:
            basis += f", {counted(len(self.samples), 'sample query')}"
        if held_out := len(gallery.photos) - gallery.size - gallery.samples:
            basis += f", {counted(held_out, 'held-out vector')}"
        rule = calibrate(gallery, probe, reported)
        return rule._replace(usual_flaws=self.usual_flaws, samples=gallery.samples, basis=basis)

    def sample_at(self, row: int) -> SampleQuery | None:
        place = row - self.gallery.size
        return self.samples[place] if 0 <= place < len(self.samples) else None

    def sample_features(self, row: int) -> LocalFeatures | None:
        """None if its picture cannot be read."""
        if row not in self._described and self.pictures and self.sample_at(row):
            with suppress(UnreadableImage):
                self._described[row] = local_features_of(self.pictures, row - self.gallery.size)
        return self._described.get(row)

    def _verifier(self, tables: Tables, shortlister: Shortlister) -> Verify:
        """The same stage as a search's, on the features that the store holds."""
        vectors, labels = self.gallery.photos.vectors, self.gallery.photos.labels

        def features_of(row: int) -> LocalFeatures | None:
            if row < self.gallery.size:
                return stored_features(tables, [id := int(self.ids[row])]).get(id)
            return self.sample_features(row)

        def verify(row: int, near: np.ndarray, hidden: np.ndarray) -> tuple | None:
            if (features := features_of(row)) is None and self.sample_at(row):
                return None
            left_out = self.ids[hidden].tolist()
            query = DescribedQuery("", None, vectors[row], features, left_out=left_out)
            cosines = (vectors[near] @ vectors[row]).tolist()
            found = Retrieved(query, self.ids[near].tolist(), cosines, labels[near].tolist())
            found, local = verify_photos(tables, shortlister, found, [query], NO_FILTER)
            is_kept = np.isin(found.ids, self.ids)
            rows = np.searchsorted(self.ids, np.array(found.ids)[is_kept])
            return rows, None if local is None else local[:, is_kept].clip(0), found.mirrored

        return verify


def current_spellings(tables: Tables, labels: Collection[str]) -> dict[str, str]:
    """What the gallery calls each of these labels now."""
    current = {label: label for label in labels} | tables.labels.look_alikes(set(labels))
    return current | {old: new for old, new in tables.labels.successors(labels).items() if new}


def _known_to(
    model: AnyModel, tables: Tables, labels: set[str]
) -> tuple[set[str], Embeddings | None]:
    """The labels that the model was trained on, and its vectors of classes that it never saw.

    Training has pushed its classes apart, so a hidden one may be easier to reject than a new one.
    """
    trained = labels & set(current_spellings(tables, model.data.classes).values())
    if not (trained and model.impostors) or model.data.measured:  # a final model's are another's
        return trained, None
    names = model.impostors.labels.tolist()
    now = current_spellings(tables, set(names))
    new = model.impostors.take(np.flatnonzero([now[name] not in labels for name in names]))
    return trained, replace(new, vectors=unit_length(new.vectors.astype(np.float32)))
