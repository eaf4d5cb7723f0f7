from paddle.pir import Value

from metric_learning.losses.classifier import Classifier, cross_entropy


class NormalizedSoftmax(Classifier):
    """Cross-entropy of scaled cosines."""

    def __init__(self, class_dim: int, width: int, logit_scale: float) -> None:
        super().__init__(class_dim, width)
        self.scale = logit_scale

    def formula(self, scores: Value, target: Value) -> Value:
        return cross_entropy(self.scale * scores, target)
