"""A retrieval test: which gallery images are right for a query, and which do not count."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from metric_learning.errors import InputError
from metric_learning.metrics.embeddings import NO_LABEL, Embeddings, unit_length
from metric_learning.metrics.neighbours import Neighbours, nearest

BLOCK_CELLS = 1 << 24

Codes = tuple[np.ndarray, np.ndarray]
"""A number for each query and for each gallery image."""


class Task:
    """Queries against a gallery or, without one, each query against all the others."""

    def __init__(self, query: Embeddings, gallery: Embeddings | None = None) -> None:
        self.leave_one_out = gallery is None
        self.query = query
        self.gallery = query if gallery is None else gallery
        self.sides = [query] if gallery is None else [query, gallery]
        _check_comparable(self.query, self.gallery)
        self.query_vectors = unit_length(query.vectors)
        self.gallery_vectors = (
            self.query_vectors if gallery is None else unit_length(gallery.vectors)
        )
        self.class_names, classes = _numbered(self.query.labels, self.gallery.labels)
        self.query_classes, self.gallery_classes = classes
        self._exclusions = list(self._exclusion_codes())

    def _exclusion_codes(self) -> Iterator[Codes]:
        query, gallery = self.query, self.gallery
        if query.identities is not None and gallery.identities is not None:
            yield self._distinct_when_empty(query.identities, gallery.identities)
        elif query.paths is not None and gallery.paths is not None:
            # Others' paths may be bare file names, which repeat from class to class.
            paths = self._distinct_when_empty(query.boxed_paths(), gallery.boxed_paths())
            yield _combined(paths, (self.query_classes, self.gallery_classes))
        elif self.leave_one_out:
            yield np.arange(len(query)), np.arange(len(query))
        if query.groups is not None and gallery.groups is not None:
            yield self._distinct_when_empty(query.groups, gallery.groups)

    def _distinct_when_empty(self, query: np.ndarray, gallery: np.ndarray) -> Codes:
        names, (left, right) = _numbered(query, gallery)
        offset = len(names) + (0 if self.leave_one_out else len(query))
        return (
            np.where(query == "", len(names) + np.arange(len(query)), left),
            np.where(gallery == "", offset + np.arange(len(gallery)), right),
        )

    def excluded(self, queries: np.ndarray, images: np.ndarray) -> np.ndarray:
        """Whether each gallery image is the query itself or of its group. The rows broadcast."""
        mask = np.zeros(np.broadcast_shapes(np.shape(queries), np.shape(images)), bool)
        for left, right in self._exclusions:
            mask |= left[queries] == right[images]
        return mask

    def no_impostor(self, queries: np.ndarray, images: np.ndarray) -> np.ndarray:
        """Whether each pair is excluded, of one class, or not known to be of two."""
        ours, theirs = self.query_classes[queries], self.gallery_classes[images]
        unknown = (ours == 0) | (theirs == 0) if self.class_names[0] == NO_LABEL else False
        return (ours == theirs) | unknown | self.excluded(queries, images)

    @cached_property
    def answer_counts(self) -> np.ndarray:
        """R for each query: its class's gallery images, less the excluded ones."""
        terms = [(1, (self.query_classes, self.gallery_classes))]
        for exclusion in self._exclusions:  # inclusion and exclusion
            terms += [(-sign, _combined(codes, exclusion)) for sign, codes in terms]
        counts = np.zeros(len(self.query), np.int64)
        for sign, (left, right) in terms:
            counts += sign * np.bincount(right, minlength=left.max() + 1)[left]
        return np.where(self.query.labels == NO_LABEL, 0, counts)

    def nearest(self, k: int, queries: np.ndarray | None = None) -> Neighbours:
        """The best k gallery images that count, for these queries or for all."""
        if queries is None:
            gallery = None if self.leave_one_out else self.gallery_vectors
            return nearest(self.query_vectors, gallery, k, self.excluded)
        return nearest(
            self.query_vectors[queries],
            self.gallery_vectors,
            k,
            lambda rows, images: self.excluded(queries[rows], images),
        )

    def similarities(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of these queries, each with its scores for the whole gallery; -inf if excluded."""
        step = max(1, BLOCK_CELLS // len(self.gallery))
        for start in range(0, len(queries), step):
            block = queries[start : start + step]
            scores = self.query_vectors[block] @ self.gallery_vectors.T
            for left, right in self._exclusions:
                scores[left[block, None] == right] = -np.inf
            yield block, scores


def rows_by_class(classes: np.ndarray) -> list[np.ndarray]:
    rows, ends = np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes, minlength=1))
    return [rows[start:end] for start, end in pairwise([0, *ends.tolist()])]


def sample(rows: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """All the rows, or a repeatable choice of `most` of them, in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]


def _numbered(query: np.ndarray, gallery: np.ndarray) -> tuple[np.ndarray, Codes]:
    if query is gallery:
        names, codes = np.unique(query, return_inverse=True)
        return names, (codes, codes)
    names, codes = np.unique(np.concatenate([query, gallery]), return_inverse=True)
    return names, (codes[: len(query)], codes[len(query) :])


def _combined(first: Codes, second: Codes) -> Codes:
    """Codes that are equal where both of these are."""
    base = max(second[0].max(), second[1].max()) + 1
    return _numbered(first[0] * base + second[0], first[1] * base + second[1])[1]


def _check_comparable(query: Embeddings, gallery: Embeddings) -> None:
    for role, embeddings in (("queries", query), ("gallery images", gallery)):
        if not len(embeddings):
            raise InputError(f"there are no {role} to score. Give at least one.")
        if embeddings.labels is None:
            raise InputError(
                f"the {role} have no labels, so no answer can be scored. Use class folders, a "
                "list with labels, or an .npz file with an array `labels`."
            )
    widths = query.vectors.shape[1], gallery.vectors.shape[1]
    if widths[0] != widths[1]:
        raise InputError(
            f"the queries have {widths[0]} dimensions and the gallery has {widths[1]}. "
            "Embed both with one model."
        )
    if query.model and gallery.model and query.model != gallery.model:
        raise InputError(
            "the queries and the gallery were embedded by different models, so their vectors "
            "cannot be compared. Embed both with one model."
        )
