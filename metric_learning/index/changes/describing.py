"""The slow work on photos that are about to be stored: their checks, vectors and sightings."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from metric_learning.index.changes.editing import skip
from metric_learning.index.changes.history import Skipped, Unprepared
from metric_learning.index.changes.incoming import ImageToAdd
from metric_learning.index.model import IndexModel
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import readable
from metric_learning.messages import counted, examples
from metric_learning.readers.images import Images, sequences_in
from metric_learning.readers.quality import flaws
from metric_learning.readers.sightings import find_sightings
from metric_learning.readers.stored import StoredImages
from metric_learning.store.base import NoIndex, Store
from metric_learning.store.tables import Tables

_EARLIER_IMAGES = 200  # of each label, whose sightings a new photo may join

logger = logging.getLogger(__name__)


class Descriptions:
    """All by the images' identities."""

    def __init__(self, skip_unreadable: bool, of_gallery: bool = True) -> None:
        self._skip_unreadable, self._of_gallery = skip_unreadable, of_gallery
        self.vectors: dict[str, np.ndarray] = {}
        self.sightings: dict[str, tuple[str, str]] = {}
        """With the time when each was taken."""
        self.flaws: dict[str, str] = {}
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
        parts = self._readable(images, others_remain)
        self._model, fingerprint = model, self._fingerprint
        self._embedder, self._fingerprint = model.for_adding(parts)
        if self._fingerprint != fingerprint:
            self.vectors = dict(model.chosen_by)
        if self._embedder is None:
            return
        if approximate or not model.is_stored:
            store.check_width(self._embedder.width, bool(approximate))
        for part in parts:
            identities = part.identities.tolist()
            found = find_sightings(part, _earlier(store, part) if self._of_gallery else None)
            pairs = zip(found.ids.tolist(), found.taken.tolist(), strict=True)
            self.sightings.update(zip(identities, pairs, strict=True))
            rest = part.take([identity not in self.vectors for identity in identities])
            vectors = self._embedder.embed(rest)
            self.vectors.update(zip(rest.identities.tolist(), vectors, strict=True))
            if self._of_gallery:
                self._find_flaws(part)

    def require_its_model(self, tables: Tables) -> None:
        """An index without a model gets this one."""
        if self._model and self._embedder and not tables.state.model_name:
            self._model.adopt(tables, self._embedder)
        elif tables.state.fingerprint != self._fingerprint:
            raise Unprepared

    def _find_flaws(self, part: Images) -> None:
        paths = defaultdict(list)
        for identity, path, flaw in zip(part.identities, part.paths, flaws(part), strict=True):
            if flaw:
                self.flaws[str(identity)] = flaw
                paths[flaw].append(path)
        for flaw, own in paths.items():
            logger.warning(
                "Too %s to be recognised well: %s, such as %s. Better photos give better answers.",
                *(flaw, counted(len(own), "image"), examples(own)),
            )

    def _readable(self, images: Sequence[ImageToAdd], others_remain: bool) -> list[Images]:
        by_part = defaultdict(list)
        for image in images:
            if image.row.identity not in self.unreadable:
                by_part[image.part].append(image)
        parts = [_as_given(part, own) for part, own in by_part.items()]
        parts = readable(parts, self._skip_unreadable, others_remain)
        good = {identity for part in parts for identity in part.identities.tolist()}
        for row in (image.row for image in images if image.row.identity not in good):
            self.unreadable[row.identity] = skip("unreadable", row, "cannot be read")
        return parts


def _as_given(part: Images, images: list[ImageToAdd]) -> Images:
    """With the labels and the sequences that the caller has given them."""
    part, rows = part.take([image.index for image in images]), [image.row for image in images]
    groups = sequences_in([row.attributes for row in rows])
    labels = np.array([row.label or row.source_label for row in rows], str)
    return replace(part, labels=labels, groups=part.groups if groups is None else groups)


def _earlier(store: Store, part: Images) -> Images | None:
    assert part.labels is not None
    with suppress(NoIndex), store.reading() as tables:
        labels = tables.labels.sizes(part.labels.tolist())
        ids = [id for x in labels for id in tables.images.newest_ids(x, None, _EARLIER_IMAGES)]
        rows = [row for row in tables.images.by_id(ids).values() if row.sighting]
        return StoredImages.of(store, rows) if rows else None
    return None
