from dataclasses import dataclass

from paddle.nn.functional import softplus
from paddle.pir import Value

from metric_learning.losses.masked import masked_logsumexp
from metric_learning.losses.pairs import Pairs


@dataclass(frozen=True)
class MultiSimilarity:
    """Pulls positives above the cosine `ms_base` and pushes negatives below it, hardest first."""

    ms_alpha: float
    ms_beta: float
    ms_base: float

    def __call__(self, pairs: Pairs) -> Value:
        excess = pairs.cosines - self.ms_base
        pull = softplus(masked_logsumexp(-self.ms_alpha * excess, pairs.positive)) / self.ms_alpha
        push = softplus(masked_logsumexp(self.ms_beta * excess, pairs.negative)) / self.ms_beta
        return (pull + push).mean()
