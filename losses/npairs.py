from dataclasses import dataclass

from paddle.pir import Value

from metric_learning.losses.classifier import cross_entropy
from metric_learning.losses.distances import at_length, dot_products, squared_lengths
from metric_learning.losses.pairs import same_class
from metric_learning.losses.result import Loss


@dataclass(frozen=True)
class NPairs:
    """Each anchor picks its positive out of everyone's. The batch alternates the two."""

    npairs_reg_lambda: float
    embedding_length: float

    def __call__(self, embeddings: Value, labels: Value) -> Loss:
        vectors = at_length(embeddings, self.embedding_length)
        anchors, positives = vectors.reshape([-1, 2, embeddings.shape[1]]).unbind(axis=1)
        # With few classes, one can fill several pairs, and any of its positives is right.
        right = same_class(labels[::2], labels[::2])
        target = right / right.sum(axis=1, keepdim=True)
        penalty = 0.5 * self.npairs_reg_lambda * squared_lengths(embeddings).mean()
        return Loss(cross_entropy(dot_products(anchors, positives), target) + penalty)
