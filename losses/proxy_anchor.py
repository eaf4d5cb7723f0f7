from paddle.nn.functional import softplus
from paddle.pir import Value

from metric_learning.losses.classifier import Classifier
from metric_learning.losses.masked import masked_logsumexp, masked_mean, rows_in_use


class ProxyAnchor(Classifier):
    """Each class's proxy pulls its own images in and pushes the others away, hardest first."""

    def __init__(self, class_dim: int, width: int, logit_scale: float, margin: float) -> None:
        super().__init__(class_dim, width)
        self.scale = logit_scale
        self.margin = margin

    def formula(self, scores: Value, target: Value) -> Value:
        cosines, own = scores.T, target.T
        pull = softplus(masked_logsumexp(self.scale * (self.margin - cosines), own))
        push = softplus(masked_logsumexp(self.scale * (self.margin + cosines), 1 - own))
        return masked_mean(pull, rows_in_use(own)) + push.mean()
