"""How near two sets of row vectors are."""

import paddle
from paddle.pir import Value

from metric_learning.losses.masked import detached


def squared_lengths(vectors: Value) -> Value:
    return paddle.square(vectors).sum(axis=-1, keepdim=True)


def normalize(vectors: Value) -> Value:
    """Unit vectors. A zero vector stays zero, with a finite gradient."""
    return vectors * paddle.rsqrt(squared_lengths(vectors) + 1e-12)


def at_length(vectors: Value, length: float) -> Value:
    """The vectors scaled to that length, or as they are if it is 0."""
    return length * normalize(vectors) if length else vectors


def dot_products(rows: Value, columns: Value) -> Value:
    return paddle.matmul(rows, columns, transpose_y=True)


def squared_distances(vectors: Value) -> Value:
    # Centring changes no distance, and keeps a shared offset from swamping them in rounding.
    centred = vectors - detached(vectors).mean(axis=0, keepdim=True)
    lengths = squared_lengths(centred)
    return lengths + lengths.reshape([1, -1]) - 2 * dot_products(centred, centred)


def safe_sqrt(squares: Value) -> Value:
    """The square root, with a gradient of zero where the true one is infinite."""
    return paddle.sqrt(paddle.clip(squares, min=1e-12))
