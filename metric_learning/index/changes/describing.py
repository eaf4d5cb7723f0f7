"""The slow work on photos that are about to be stored: their checks, vectors and sightings."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from metric_learning.index.changes.editing import skip
from metric_learning.index.changes.history import Skipped, Unprepared
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.model import IndexModel
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.readers.decode import NeededScale
from metric_learning.readers.images import Images, sequences_in
from metric_learning.readers.quality import SIDE, flaw
from metric_learning.readers.sightings import find_sightings
from metric_learning.readers.stored import StoredImages
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.tables import Tables

_EARLIER_IMAGES = 200  # of each label, whose sightings a new photo may join


class Descriptions:
    """All by the images' identities."""

    def __init__(self, skip_unreadable: bool, of_gallery: bool = True) -> None:
        self._skip_unreadable, self._of_gallery = skip_unreadable, of_gallery
        self.vectors: dict[str, np.ndarray] = {}
        self.facts: dict[str, dict[str, Any]] = {}
        """The `sighting`, the time `taken` and, for the gallery, the `flaw`."""
        self.unreadable: dict[str, Skipped] = {}
        self._model: IndexModel | None = None
        self._embedder: Embedder | None = None
        self._fingerprint = ""

    def describe(
        self,
        store: Store,
        model: IndexModel,
        images: Sequence[ImageToAdd],
        others_remain: bool = False,
        approximate: bool | None = None,
    ) -> None:
        parts = self._examined(store, images, others_remain)
        self._model, fingerprint = model, self._fingerprint
        self._embedder, self._fingerprint = model.for_adding(parts)
        if self._fingerprint != fingerprint:
            self.vectors = dict(model.chosen_by)
        if self._embedder is None:
            return
        if approximate or not model.is_stored:
            store.check_width(self._embedder.width, bool(approximate))
        for part in parts:
            rest = part.take([each not in self.vectors for each in part.identities.tolist()])
            vectors = self._embedder.embed(rest)
            self.vectors.update(zip(rest.identities.tolist(), vectors, strict=True))

    def require_its_model(self, tables: Tables) -> None:
        """An index without a model gets this one."""
        if self._model and self._embedder and not tables.state.model_name:
            self._model.adopt(tables, self._embedder)
        elif tables.state.fingerprint != self._fingerprint:
            raise Unprepared

    def _examined(
        self, store: Store, images: Sequence[ImageToAdd], others_remain: bool
    ) -> list[Images]:
        """The readable ones. One small decoding of each shows that, its flaw and its sighting."""
        by_part, parts = defaultdict(list), []
        for image in images:
            if image.row.identity not in self.unreadable:
                by_part[image.part].append(image)
        for own in by_part.values():
            watched = _Watched.of(own)
            found = find_sightings(watched, _earlier(store, watched) if self._of_gallery else None)
            parts.append(watched.part)
            for place, row in enumerate(image.row for image in own):
                facts = {"sighting": str(found.ids[place]), "taken": str(found.taken[place])}
                self.facts[row.identity] = facts
                if place not in watched.flaws:
                    self.unreadable[row.identity] = skip("unreadable", row, "cannot be read")
                elif self._of_gallery:
                    facts["flaw"] = watched.flaws[place] or ""
        if any(image.row.identity in self.unreadable for image in images):
            parts = readable(parts, self._skip_unreadable, others_remain)
        return parts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Watched(Images):
    """Images with the labels and sequences that a caller gave them. It notes those that decode."""

    part: Images
    flaws: dict[int, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, images: list[ImageToAdd]) -> "_Watched":
        rows = [image.row for image in images]
        labels = np.array([image.label for image in images], str)
        part = replace(images[0].part.take([image.index for image in images]), labels=labels)
        groups = sequences_in([row.attributes for row in rows])
        # Uploads of different photos may all be called image.jpg.
        paths = [f"{row.digest}/{row.path}" if row.kept else row.path for row in rows]
        return cls(
            paths, labels, part.groups if groups is None else groups, taken=part.taken, part=part
        )

    def file(self, index: int) -> str | BinaryIO | None:
        return self.part.file(index)

    def decode(self, index: int, needed: NeededScale | None = None) -> Image.Image:
        def scale(width: int, height: int) -> float:
            return max(needed(width, height) if needed else 1, SIDE / max(width, height))

        self.flaws[index] = flaw(picture := self.part.decode(index, scale))
        return picture


def _earlier(store: Store, part: Images) -> Images | None:
    assert part.labels is not None
    with suppress(NoIndex), store.reading() as tables:
        labels = tables.labels.sizes(part.labels.tolist())
        ids = [id for x in labels for id in tables.images.newest_ids(x, None, _EARLIER_IMAGES)]
        rows = [row for row in tables.images.by_id(ids).values() if row.sighting]
        return StoredImages.of(store, rows) if rows else None
    return None
