"""Describes query photos: their vectors, and what else a search needs of their pixels."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from metric_learning.inference.embedder import Embedder
from metric_learning.inference.inputs import HeldImages, pixel_digest
from metric_learning.inference.local_features import LocalFeatures, local_features_of
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.quality import Flaw, flaw_of
from metric_learning.store.disk import stamp_and_digest


@dataclass(frozen=True)
class DescribedQuery:
    name: str
    box: list[int] | None
    vector: np.ndarray
    local: LocalFeatures | None = None
    digest: str = ""
    """Of its content, as the gallery's rows have it."""
    flaw: Flaw | None = None
    left_out: Collection[int] = ()
    """The ids of gallery images that must not answer it."""


def describe(embedder: Embedder, parts: Sequence[Images], locally: bool) -> list[DescribedQuery]:
    """Whatever needs no model is worked out while the model runs."""
    places = [(part, row) for part in parts for row in range(len(part))]

    def from_pixels(place: int) -> tuple:
        part, row = places[place]
        local = local_features_of(part, row) if locally else None
        return local, _digest_of(part, row), flaw_of(part, row)

    with ThreadPoolExecutor(1) as beside_the_model:
        others = beside_the_model.submit(for_each_image, from_pixels, len(places), "describing")
        vectors = embedder.embed(parts)
    return [
        DescribedQuery(part.paths[row], [*(part.box(row) or ())] or None, vector, *other)
        for (part, row), vector, other in zip(places, vectors, others.result(), strict=True)
    ]


def _digest_of(images: Images, row: int) -> str:
    if isinstance(images, HeldImages):
        return images.identity(row).partition(":")[2].partition("#")[0]
    if images.arrays is not None:
        return pixel_digest(images.decode(row))
    return stamp_and_digest(images.paths[row])[1]
