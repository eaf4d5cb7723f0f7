from paddle.pir import Value

from metric_learning.losses.classifier import LinearClassifier, cross_entropy


class Softmax(LinearClassifier):
    """Cross-entropy of a plain linear classifier."""

    def formula(self, scores: Value, target: Value) -> Value:
        return cross_entropy(scores, target)
