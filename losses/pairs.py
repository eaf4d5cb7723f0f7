"""Which pairs of a batch are of one class, and which are not."""

from dataclasses import dataclass

import paddle
from paddle.pir import Value

from metric_learning.losses.distances import dot_products, normalize
from metric_learning.losses.masked import FAR, as_mask, detached

NO_LABEL = -1


@dataclass(frozen=True)
class Pairs:
    """Matrices with a row for each anchor and a column for each image that it is compared with."""

    cosines: Value
    positive: Value
    negative: Value
    gaps: tuple[float, float] = (-FAR, FAR)
    """Bounds on cos(anchor, positive) - cos(anchor, negative), for losses that form triplets."""


def same_class(labels: Value, others: Value) -> Value:
    return as_mask(paddle.equal(labels.unsqueeze(1), others.unsqueeze(0)))


def pair_masks(labels: Value, others: Value) -> tuple[Value, Value]:
    """The positive and the negative pairs. `others` begins with the batch's own labels."""
    same = same_class(labels, others)
    return same - paddle.eye(*same.shape), as_mask(others != NO_LABEL) - same


def batch_recall(embeddings: Value, labels: Value) -> Value:
    """The share of the batch whose nearest other image is of its class."""
    vectors = normalize(detached(embeddings))
    cosines = dot_products(vectors, vectors) - FAR * paddle.eye(vectors.shape[0])
    return as_mask(paddle.gather(labels, cosines.argmax(axis=1)) == labels).mean()
