from dataclasses import dataclass

from paddle.nn.functional import relu, softplus
from paddle.pir import Value

from metric_learning.losses.masked import detached, masked_logsumexp, masked_mean, rows_in_use
from metric_learning.losses.pairs import Pairs


@dataclass(frozen=True)
class Circle:
    """Weighs each pair by how far its cosine is from the best that it could be."""

    logit_scale: float
    margin: float

    def __call__(self, pairs: Pairs) -> Value:
        cosines, fixed, m = pairs.cosines, detached(pairs.cosines), self.margin
        pull = self.logit_scale * relu(1 + m - fixed) * (1 - m - cosines)
        push = self.logit_scale * relu(fixed + m) * (cosines - m)
        each = softplus(
            masked_logsumexp(pull, pairs.positive) + masked_logsumexp(push, pairs.negative)
        )
        return masked_mean(each, rows_in_use(pairs.positive) * rows_in_use(pairs.negative))
