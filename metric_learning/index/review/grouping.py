"""Sorts unlabelled photos into likely identities."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metric_learning.config.serving import RuntimeOptions
from metric_learning.config.validation import validated
from metric_learning.errors import InputError
from metric_learning.evaluation.choosing import BACKBONES, choose_backbone
from metric_learning.index.review.verified_pairs import verified_pairs
from metric_learning.inference.embedder import Embedder, as_embedder
from metric_learning.inference.inputs import Pictures, as_parts
from metric_learning.messages import counted
from metric_learning.metrics.embeddings import unit_length
from metric_learning.metrics.neighbour_graph import nearest_others
from metric_learning.metrics.neighbours import NO_NEIGHBOUR
from metric_learning.metrics.task import rows_by_class
from metric_learning.readers.images import Images

_NEIGHBOURS = 10  # of each photo in the graph, so that memory grows with the photos alone
_GROUPING_CUT = 0.25  # of the way from a nearest neighbour's usual distance to that of any two
_COUNTING_CUT = 0.4  # further along that way, since the groups split identities on purpose
_AGREEING_NEIGHBOURS = 3  # a matched pair among so many nearest is one that the vectors see too
_AGREEMENT = 0.7  # where the vectors see a smaller share of the pairs, they are not trusted
_NEARLY_ALL = 0.9  # where this share of the photos has a matched partner, the pairs suffice

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Grouping:
    groups: np.ndarray
    """Each image's group. They are numbered from 0, largest first."""
    identities: int
    """A rough estimate of how many there are."""

    @property
    def labels(self) -> list[str]:
        digits = len(str(self.groups.max() + 1))
        return [f"group {number + 1:0{digits}}" for number in self.groups.tolist()]

    def __str__(self) -> str:
        sizes = np.bincount(self.groups)
        return (
            f"{counted(len(self.groups), 'photo')} in {counted(len(sizes), 'group')}, "
            f"{(sizes == 1).sum()} of them of one photo; roughly {self.identities} identities.\n"
            "One identity is often split in several groups. An untuned model cannot tell "
            "individual animals of a species apart, and groups those by pose."
        )


def group(
    images: Pictures,
    checkpoint: Embedder | str | os.PathLike | None = None,
    *,
    local_features: bool = True,
    **options: Any,
) -> Grouping:
    """Sorts photos into likely identities, and ignores any labels that they have.

    `options` are those of `Embedder.load`. Without a model, the photos choose an untuned one.
    """
    parts = as_parts(images)
    if sum(map(len, parts)) < 2:
        raise InputError("there is nothing to sort. Give at least two photos.")
    embedder = (
        _untuned(parts, options) if checkpoint is None else as_embedder(checkpoint, **options)
    )
    vectors = embedder.embed(parts)
    return group_embedded(parts, vectors) if local_features else group_vectors(vectors)


def _untuned(parts: list[Images], options: dict[str, Any]) -> Embedder:
    if options.keys() - RuntimeOptions.model_fields.keys():  # they describe a model
        return Embedder.load(model=options.pop("model", BACKBONES[-1]), **options)
    unlabelled = replace(max(parts, key=len), labels=None)
    choice = choose_backbone(unlabelled, validated(RuntimeOptions, options))
    logger.info("%s", choice.summary)
    return choice.embedder


def group_embedded(parts: list[Images], vectors: np.ndarray) -> Grouping:
    nearest = nearest_others(vectors, min(_AGREEING_NEIGHBOURS, len(vectors) - 1)).indices
    return with_verified_pairs(group_vectors(vectors), verified_pairs(parts, nearest), nearest)


def with_verified_pairs(by_vectors: Grouping, pairs: np.ndarray, nearest: np.ndarray) -> Grouping:
    """Only the pairs count where nearly all photos have one, or most have one that vectors miss.

    Elsewhere the vectors' groups stand, and a pair only finds a group for a photo that has none.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    if not len(pairs):
        return by_vectors
    (first, second), groups = pairs.T, by_vectors.groups
    is_seen = (nearest[first] == second[:, None]) | (nearest[second] == first[:, None])
    linked = len(np.unique(pairs)) / len(groups)
    pairs_suffice = linked > _NEARLY_ALL or (
        linked > 0.5 and is_seen.any(axis=1).mean() < _AGREEMENT
    )
    if pairs_suffice:
        groups = np.arange(len(groups))
    else:
        pairs = pairs[(np.bincount(groups)[groups[pairs]] == 1).any(axis=1)]
    graph = csr_matrix((np.ones(len(pairs)), tuple(groups[pairs].T)), (groups.max() + 1,) * 2)
    count, joined = connected_components(graph, directed=False)
    return _numbered(joined[groups], count if pairs_suffice else by_vectors.identities)


def _numbered(branches: np.ndarray, identities: int) -> Grouping:
    _, groups, sizes = np.unique(branches, return_inverse=True, return_counts=True)
    order = np.argsort(np.argsort(-sizes, kind="stable"))
    return Grouping(order[groups], min(identities, len(sizes)))


def group_vectors(vectors: np.ndarray) -> Grouping:
    """Ward's tree on the neighbour graph, cut where two branches lie too far apart on average."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    count = len(vectors)
    if count < 2:
        return Grouping(np.zeros(count, np.intp), count)
    vectors = unit_length(vectors)
    near = nearest_others(vectors, min(_NEIGHBOURS, count - 1))
    rows, columns = np.nonzero(near.indices != NO_NEIGHBOUR)
    graph = csr_matrix((np.ones(len(rows)), (rows, near.indices[rows, columns])), (count, count))
    mean = vectors.mean(axis=0)
    nearest, usual = np.median(1 - near.scores[:, 0]), 1 - mean @ mean
    limits = nearest + np.array([_GROUPING_CUT, _COUNTING_CUT]) * (usual - nearest) + 1e-5
    branches = np.empty((count, len(limits)), np.intp)
    # Each component by itself: scikit-learn would join them by comparing all their pairs.
    for members in rows_by_class(connected_components(graph, directed=False)[1]):
        cut = _cut_tree(vectors[members], graph[members][:, members], limits)
        branches[members] = members[cut]
    shares = np.unique(branches[:, 1], return_counts=True)[1] / count
    # The perplexity of the sizes, since stray photos would inflate a plain count.
    return _numbered(branches[:, 0], round(float(np.exp(-shares @ np.log(shares)))))


def _cut_tree(vectors: np.ndarray, graph: object, limits: np.ndarray) -> np.ndarray:
    """For each row and limit, one row that stands for its branch."""
    from sklearn.cluster import ward_tree

    count = len(vectors)
    merges = ward_tree(vectors, connectivity=graph)[0].tolist() if count > 1 else []
    sums, sizes = dict(enumerate(vectors)), [1] * count
    heights, leaves = [0.0] * count, list(range(count))
    for node, (left, right) in enumerate(merges, count):
        distance = 1 - sums[left] @ sums[right] / (sizes[left] * sizes[right])
        heights.append(max(distance, heights[left], heights[right]))
        sums[node] = sums.pop(left) + sums.pop(right)
        sizes.append(sizes[left] + sizes[right])
        leaves.append(leaves[left])
    branches = np.array(leaves)[:, None].repeat(len(limits), axis=1)
    for node, children in reversed(list(enumerate(merges, count))):
        branches[children] = np.where(heights[node] < limits, branches[node], branches[children])
    return branches[:count]
