import math

import paddle
from paddle.pir import Value

from metric_learning.losses.classifier import Classifier, cross_entropy
from metric_learning.losses.distances import safe_sqrt


class ArcMargin(Classifier):
    """ArcFace: cross-entropy of scaled cosines, with a margin added to the right class's angle."""

    def __init__(
        self, *shape: int, arc_scale: float, arc_margin: float, arc_easy_margin: bool
    ) -> None:
        super().__init__(*shape)
        self.scale = arc_scale
        self.margin = arc_margin
        self.easy_margin = arc_easy_margin

    def formula(self, scores: Value, target: Value) -> Value:
        cosine = (scores * target).sum(axis=1, keepdim=True)
        logits = scores + target * (self.with_margin(cosine) - cosine)
        return cross_entropy(self.scale * logits, target)

    def with_margin(self, cosine: Value) -> Value:
        m = self.margin
        widened = cosine * math.cos(m) - safe_sqrt(1 - paddle.square(cosine)) * math.sin(m)
        if self.easy_margin:
            return paddle.where(cosine > 0, widened, cosine)
        # Past pi, the cosine of the widened angle would rise again.
        return paddle.where(cosine > math.cos(math.pi - m), widened, cosine - m * math.sin(m))
