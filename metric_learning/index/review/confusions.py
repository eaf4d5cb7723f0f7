"""For each label, the one that it is most easily taken for: the one whose mean lies nearest."""

import logging
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from metric_learning.messages import quoted
from metric_learning.metrics.embeddings import NO_LABEL, unit_length
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.store.base import Store
from metric_learning.store.tables import Tables

_MOST_IMAGES = 50  # of a label; more hardly move its mean
_LEAST_MIXED = 4  # images; among many small labels, fewer lie across two of them by chance
_LEAST_MIXED_SHARE = 1 / 3  # were the two labels one thing, it would be about a half
_MOST_EXAMINED = 100  # pairs of labels, at one search for each of their images
_MOST_WARNINGS = 5

logger = logging.getLogger(__name__)


class Confusion(NamedTuple):
    other: str
    similarity: float
    """The cosine of the two labels' means."""


def confusions(vectors: np.ndarray, labels: Sequence[str]) -> dict[str, Confusion]:
    from scipy.sparse import csr_array  # slow to import

    numbers: dict[str, int] = {NO_LABEL: 0}
    classes = [numbers.setdefault(label, len(numbers)) for label in labels]
    if len(names := list(numbers)[1:]) < 2:
        return {}
    members = csr_array((np.ones(len(classes), np.float32), (classes, range(len(classes)))))
    others, scores = (x[:, 0].tolist() for x in nearest_others(members[1:] @ vectors, 1))
    return {name: Confusion(names[others[row]], scores[row]) for row, name in enumerate(names)}


def confusions_of(tables: Tables, labels: Collection[str]) -> dict[str, Confusion]:
    """For a few labels, each among the images around it, at the cost of one search."""
    found = {}
    for label in labels:
        if own := tables.images.newest_ids(label, None, _MOST_IMAGES):
            mean = unit_length(tables.vectors(own).mean(axis=0, keepdims=True))
            around = tables.nearest(mean, len(own) + _MOST_IMAGES).ids[0].tolist()
            near = tables.images.labels_by_id({*own, *around})
            if each := confusions(tables.vectors([*near]), [*near.values()]).get(label):
                found[label] = each
    return found


def warn_of_confusions(store: Store, found: Iterable[tuple[str, Confusion]]) -> None:
    """Only of labels whose images mingle, as those of one thing under two names would."""
    likeliest = sorted(found, key=lambda each: -each[1].similarity)[:_MOST_EXAMINED]
    if not (pairs := {frozenset([label, x.other]): (label, x.other) for label, x in likeliest}):
        return
    with store.searching() as tables:
        counts = ((pair, *_mixed_images(tables, *pair)) for pair in pairs.values())
        mingled = (x for x in counts if x[1] >= max(_LEAST_MIXED, _LEAST_MIXED_SHARE * x[2]))
        for (label, other), mixed, images in islice(mingled, _MOST_WARNINGS):
            logger.warning(
                "%s is easily taken for %s: %d of their %d images look most like one of the other "
                "label. If they are one thing, `index rename` merges them; if not, add photos that "
                "show the difference.",
                *(quoted(label), quoted(other), mixed, images),
            )


def _mixed_images(tables: Tables, label: str, other: str) -> tuple[int, int]:
    """Of two labels' images: those whose nearest has the other label, and all."""
    opposite = {
        id: wanted
        for own, wanted in ((label, other), (other, label))
        for id in tables.images.newest_ids(own, None, _MOST_IMAGES)
    }
    if len(opposite) < _LEAST_MIXED:
        return 0, len(opposite)
    found = tables.nearest(tables.vectors(list(opposite)), 2).ids.tolist()
    nearest_other = {id: y if x == id else x for id, (x, y) in zip(opposite, found, strict=True)}
    labels = tables.images.labels_by_id(nearest_other.values())
    return sum(labels.get(x) == opposite[id] for id, x in nearest_other.items()), len(opposite)
