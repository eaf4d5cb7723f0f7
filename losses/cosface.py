from paddle.pir import Value

from metric_learning.losses.classifier import Classifier, cross_entropy


class CosFace(Classifier):
    """Cross-entropy of scaled cosines, with a margin taken off the right class's cosine."""

    def __init__(self, class_dim: int, width: int, logit_scale: float, margin: float) -> None:
        super().__init__(class_dim, width)
        self.scale = logit_scale
        self.margin = margin

    def formula(self, scores: Value, target: Value) -> Value:
        return cross_entropy(self.scale * (scores - self.margin * target), target)
