from dataclasses import dataclass

from paddle.pir import Value

from metric_learning.losses.distances import safe_sqrt
from metric_learning.losses.masked import mean_above_zero
from metric_learning.losses.pairs import Pairs


@dataclass(frozen=True)
class Contrastive:
    """Draws positives together, and pushes negatives to a distance of `margin`."""

    margin: float

    def __call__(self, pairs: Pairs) -> Value:
        distances = safe_sqrt(2 - 2 * pairs.cosines)
        pull = mean_above_zero(distances, pairs.positive)
        push = mean_above_zero(self.margin - distances, pairs.negative)
        return pull + push
