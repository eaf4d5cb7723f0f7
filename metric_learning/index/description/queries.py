"""Describes query photos: their vectors, and what else this gallery's search asks of them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from metric_learning.index.description.pictures import cut_out_thing, local_features_of
from metric_learning.inference.embedder import Embedder
from metric_learning.inference.local_features import LocalFeatures
from metric_learning.readers.images import Images


@dataclass(frozen=True)
class DescribedQuery:
    name: str
    box: list[int] | None
    vector: np.ndarray
    is_plain: bool = False
    """Whether it has a plain background. Only a catalogue's search asks."""
    local: LocalFeatures | None = None


def describe(
    embedder: Embedder, parts: Sequence[Images], asks_if_plain: bool, locally: bool
) -> list[DescribedQuery]:
    places = [(part, row) for part in parts for row in range(len(part))]

    def from_pixels() -> list[tuple[bool, LocalFeatures | None]]:
        return [
            (
                asks_if_plain and cut_out_thing(*place) is not None,
                local_features_of(*place) if locally else None,
            )
            for place in places
        ]

    with ThreadPoolExecutor(1) as beside_the_model:
        others = beside_the_model.submit(from_pixels)
        vectors = embedder.embed(parts)
    return [
        DescribedQuery(part.paths[row], [*(part.box(row) or ())] or None, vector, *other)
        for (part, row), vector, other in zip(places, vectors, others.result(), strict=True)
    ]
