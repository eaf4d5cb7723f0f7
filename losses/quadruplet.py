from dataclasses import dataclass

import paddle
from paddle.pir import Value

from metric_learning.losses.distances import dot_products, normalize
from metric_learning.losses.masked import lowered
from metric_learning.losses.pairs import pair_masks
from metric_learning.losses.result import Loss


@dataclass(frozen=True)
class Quadruplet:
    """Keeps the batch's farthest positive pair nearer than its nearest negative pair."""

    margin: float

    def __call__(self, embeddings: Value, labels: Value) -> Loss:
        vectors = normalize(embeddings)
        squares = 2 - 2 * dot_products(vectors, vectors)
        positive, negative = pair_masks(labels, labels)
        excess = _largest(squares, positive) + _largest(-squares, negative) + self.margin
        return Loss(paddle.nn.functional.relu(excess))


def _largest(values: Value, mask: Value) -> Value:
    # Every pair occurs twice, and max would send the whole gradient to both.
    flat = lowered(values, mask).flatten()
    return paddle.gather(flat, flat.argmax(keepdim=True)).sum()
