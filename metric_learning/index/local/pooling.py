"""Gathers the local evidence of a query's photos, in the form that the rule weighs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.shortlist import Shortlister
from metric_learning.index.local.verification import verify
from metric_learning.index.retrieval import Retrieved, best_of_each_label
from metric_learning.store.filters import Filter
from metric_learning.store.tables import Tables

_NEAREST_LABELS = 2  # verified besides the voted images; they reveal a shared logo or background
NOT_COMPARED = -1


def verify_photos(
    tables: Tables,
    shortlister: Shortlister,
    found: Retrieved,
    photos: Sequence[DescribedQuery],
    where: Filter,
) -> tuple[Retrieved, np.ndarray | None]:
    """`found` with the images that the photos vote for, and the `local` of its Shortlist.

    Only images that can change the verdict are verified. The others' points are NOT_COMPARED.
    """
    if not any(photo.local for photo in photos):
        return found, None
    nearest = best_of_each_label(found, range(len(found.ids)))[:_NEAREST_LABELS]
    pooled, verified = found.query, []
    for photo in photos:
        asking = replace(found, query=replace(pooled, local=photo.local), to_verify=[])
        found = shortlister.shortlist(tables, asking, where)
        verified.append(verify(tables, found, {*nearest, *found.to_verify}))
    local = np.zeros((len(photos), len(found.ids), 3))
    local[..., 0] = NOT_COMPARED
    for own, each in zip(local, verified, strict=True):
        for row, points in each.points.items():
            own[row] = points, each.evidence[row], each.colour.get(row, 0)
    return found, local
