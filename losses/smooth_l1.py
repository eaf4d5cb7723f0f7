import paddle
from paddle.pir import Value

from metric_learning.losses.classifier import LinearClassifier
from metric_learning.losses.distances import at_length


class SmoothL1(LinearClassifier):
    """Regresses a linear classifier's outputs on the one-hot label, summed over the classes."""

    def __init__(self, class_dim: int, width: int, embedding_length: float) -> None:
        super().__init__(class_dim, width)
        self.embedding_length = embedding_length

    def scores(self, embeddings: Value) -> Value:
        return super().scores(at_length(embeddings, self.embedding_length))

    def formula(self, scores: Value, target: Value) -> Value:
        errors = paddle.nn.functional.smooth_l1_loss(scores, target, reduction="none")
        return errors.sum(axis=1).mean()
