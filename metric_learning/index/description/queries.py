"""Describes query photos with the index's model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metric_learning.index.model import IndexModel
from metric_learning.readers.images import Images


@dataclass(frozen=True)
class DescribedQuery:
    name: str
    box: list[int] | None
    vector: np.ndarray


@dataclass(frozen=True)
class DescribedQueries:
    fingerprint: str
    """Of the model. Only a gallery with the same one can be searched with these."""
    queries: list[DescribedQuery]


def describe(model: IndexModel, parts: Sequence[Images]) -> DescribedQueries:
    embedder, fingerprint = model.current()
    places = [(part.paths[row], part.box(row)) for part in parts for row in range(len(part))]
    queries = [
        DescribedQuery(name, list(box) if box else None, vector)
        for (name, box), vector in zip(places, embedder.embed(parts), strict=True)
    ]
    return DescribedQueries(fingerprint, queries)
