"""For each label, the one that it is most easily taken for."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from metric_learning.messages import quoted
from metric_learning.metrics.embeddings import NO_LABEL, unit_length
from metric_learning.metrics.neighbours import NO_NEIGHBOUR, nearest
from metric_learning.metrics.task import rows_by_class, sample
from metric_learning.store.base import Store
from metric_learning.store.tables import Tables
from metric_learning.store.vector_search import exact_search, train_centroids

_MOST_IMAGES = 50  # of a label; more hardly change its share
_COMPARED = 3  # labels with the nearest means
_LEAST_MIXED = 4  # images; among many small labels, fewer lie across two of them by chance
_LEAST_MIXED_SHARE = 1 / 3  # were the two labels one thing, it would be about a half
_MOST_EXAMINED = 100  # pairs of labels, at one search for each of their images
_MOST_WARNINGS = 5
_MOST_SEARCHED_EXACTLY = 10_000  # labels; beyond that, comparing all pairs takes seconds
_LABELS_A_CELL = 400
_CELLS_SEARCHED = 4
_LABELS_AT_ONCE = 128  # bounds the memory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Confusion:
    label: str
    other: str
    share: float
    """Of the label's images, those that lie nearer to `other` than to the rest of their own.
    A label's only image counts if `other`'s own images are mostly no nearer to each other."""
    similarity: float
    """The cosine of the two labels' means."""


def confusions(vectors: np.ndarray, labels: Sequence[str]) -> dict[str, Confusion]:
    """Each label is compared with the few whose means lie nearest to its own."""
    numbers: dict[str, int] = {NO_LABEL: 0}
    classes = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)
    names = list(numbers)[1:]
    if len(names) < 2:
        return {}
    members = [sample(rows, _MOST_IMAGES) for rows in rows_by_class(classes)[1:]]
    means = _means(vectors, members)
    return _worst(vectors, names, members, means, _nearest_labels(means))


def confusions_of(tables: Tables, labels: Collection[str]) -> dict[str, Confusion]:
    """For a few labels, at the cost of one search each."""
    found: dict[str, Confusion] = {}
    for label in labels:
        if not len(own := _vectors_of(tables, label)):
            continue
        mean = unit_length(own.mean(axis=0, keepdims=True))
        ids = tables.nearest(mean, len(own) + _MOST_IMAGES).ids[0].tolist()
        around = tables.images.labels_by_id(ids)
        others = [x for x in dict.fromkeys(map(around.get, ids)) if x and x != label][:_COMPARED]
        if others:
            groups = [own, *(_vectors_of(tables, other) for other in others)]
            members = rows_by_class(np.arange(len(groups)).repeat([len(x) for x in groups]))
            means = unit_length(np.stack([group.sum(axis=0) for group in groups]))
            compared = np.arange(1, len(groups))[None]
            found |= _worst(np.concatenate(groups), [label, *others], members, means, compared)
    return found


def warn_of_confusions(store: Store, found: Iterable[Confusion]) -> None:
    """Only of labels whose images mingle, as those of one thing under two names would."""
    likeliest = sorted((x for x in found if x.share), key=lambda x: -x.similarity)[:_MOST_EXAMINED]
    if not likeliest:
        return
    pairs = {frozenset([x.label, x.other]): (x.label, x.other) for x in likeliest}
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


def _vectors_of(tables: Tables, label: str) -> np.ndarray:
    return tables.vectors(tables.images.newest_ids(label, None, _MOST_IMAGES))


def _means(vectors: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    from scipy.sparse import csr_array  # slow to import

    rows, ends = np.concatenate(members), np.cumsum([0, *map(len, members)])
    shape = len(members), len(vectors)
    return unit_length(csr_array((np.ones(len(rows), np.float32), rows, ends), shape) @ vectors)


def _nearest_labels(means: np.ndarray) -> np.ndarray:
    """Among many labels, each looks only in the few k-means cells nearest to it."""
    count = min(_COMPARED, len(means) - 1)
    if len(means) <= _MOST_SEARCHED_EXACTLY:
        return nearest(means, k=count).indices
    centroids = train_centroids(means, len(means) // _LABELS_A_CELL)
    cells = exact_search(means, centroids, _CELLS_SEARCHED).ids
    found = np.full((cells.size, count + 1), NO_NEIGHBOUR)
    scores = np.full(found.shape, -np.inf, np.float32)
    for held, queries in zip(
        rows_by_class(cells[:, 0]), rows_by_class(cells.ravel()), strict=False
    ):
        near = exact_search(means[queries // cells.shape[1]], means[held], count + 1)
        found[queries, : near.ids.shape[1]] = held[near.ids]
        scores[queries, : near.ids.shape[1]] = near.scores
    found, scores = found.reshape(len(means), -1), scores.reshape(len(means), -1)
    itself = found == np.arange(len(means))[:, None]
    found[itself], scores[itself] = NO_NEIGHBOUR, -np.inf
    return np.take_along_axis(found, np.argsort(-scores, axis=1)[:, :count], axis=1)


def _worst(
    vectors: np.ndarray,
    names: list[str],
    members: list[np.ndarray],
    means: np.ndarray,
    compared: np.ndarray,
) -> dict[str, Confusion]:
    """`compared` holds, for each of the first labels, the others to choose from."""
    sizes = np.array([len(rows) for rows in members])
    starts, rows = np.cumsum(sizes) - sizes, np.concatenate(members)

    def stacked(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their vectors, filled up with repeats of the last, and which are no repeats."""
        places, size = np.arange(sizes[labels].max()), sizes[labels, None]
        return vectors[rows[starts[labels, None] + np.minimum(places, size - 1)]], places < size

    found, by_size = {}, np.argsort(sizes[: len(compared)], kind="stable")
    for labels in np.array_split(by_size, -(-len(by_size) // _LABELS_AT_ONCE)):
        own, is_real = stacked(labels)
        nearest_own, is_alone = _nearest_others(own, is_real), sizes[labels] == 1
        shares = np.empty(compared[labels].shape)
        for column, others in enumerate(compared[labels].T):
            theirs, is_theirs = stacked(others)
            needed = nearest_own.copy()
            if is_alone.any():
                spread = _nearest_others(theirs[is_alone], is_theirs[is_alone])
                needed[is_alone, 0] = np.nanmedian(np.where(is_theirs[is_alone], spread, np.nan), 1)
            is_nearer = (own @ theirs.transpose(0, 2, 1)).max(axis=2) >= needed - 1e-6
            share = (is_nearer & is_real).sum(axis=1) / sizes[labels]
            shares[:, column] = np.where(others == NO_NEIGHBOUR, -1, share)
        cosines = np.einsum("ld,lcd->lc", means[labels], means[compared[labels]])
        best = np.arange(len(labels)), np.lexsort((compared[labels], cosines, shares))[:, -1]
        chosen = labels, compared[labels][best], shares[best], cosines[best]
        for label, other, *figures in zip(*(each.tolist() for each in chosen), strict=True):
            if other != NO_NEIGHBOUR:
                found[names[label]] = Confusion(names[label], names[other], *figures)
    return found


def _nearest_others(groups: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Each image's cosine to the nearest other one of its label; 1 for an only image."""
    is_other = is_real[:, None] & ~np.eye(is_real.shape[1], dtype=bool)
    scores = np.where(is_other, groups @ groups.transpose(0, 2, 1), -1).max(axis=2)
    return np.where(is_real.sum(axis=1, keepdims=True) > 1, scores, 1)
