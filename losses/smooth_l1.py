import paddle
from paddle.pir import Value

from metric_learning.losses.classifier import LinearClassifier


class SmoothL1(LinearClassifier):
    """Regresses a linear classifier's outputs on the one-hot label, summed over the classes."""

    def formula(self, scores: Value, target: Value) -> Value:
        errors = paddle.nn.functional.smooth_l1_loss(scores, target, reduction="none")
        return errors.sum(axis=1).mean()
