"""Gathers the local evidence of a query's photos, in the form that the rule weighs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metric_learning.index.description.queries import DescribedQuery
from metric_learning.index.local.shortlist import Shortlister
from metric_learning.index.local.verification import compare, stored_features
from metric_learning.index.retrieval import Retrieved, best_of_each_label
from metric_learning.store.filters import Filter
from metric_learning.store.tables import Tables
from metric_learning.threads import thread_count

_NEAREST_LABELS = 2  # verified besides the voted images; they reveal a shared logo or background
NOT_COMPARED = -1
_MOST_THREADS = 4  # a handful of candidates keeps no more busy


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
    best = best_of_each_label(found, range(len(found.ids)))[:_NEAREST_LABELS]
    nearest, compared = {found.ids[row] for row in best}, []
    for place, photo in enumerate(photos):
        if not photo.local:
            continue
        voted, features = shortlister.shortlist(tables, photo.local, where, found.query.left_out)
        is_mirrored = features is not photo.local  # the shortlister turned it back
        found = replace(found.including(tables, voted), mirrored=found.mirrored or is_mirrored)
        stored = stored_features(tables, nearest.union(voted).intersection(found.ids))
        rows = [found.ids.index(id) for id in stored]
        labels = [found.labels[row] or None for row in rows]
        columns = compare(features, [*stored.values()], labels, min(thread_count(), _MOST_THREADS))
        compared.append((place, rows, np.nan_to_num(np.column_stack(columns))))
    local = np.zeros((len(photos), len(found.ids), 3))
    local[..., 0] = NOT_COMPARED
    for place, rows, values in compared:
        local[place, rows] = values
    return found, local
