from dataclasses import dataclass

import paddle
from paddle.pir import Value

from metric_learning.losses.pairs import Pairs
from metric_learning.losses.triplets import triplet_counts


@dataclass(frozen=True)
class Triplet:
    """The mean of d(a,p)^2 + margin - d(a,n)^2 over the triplets where it is above zero."""

    margin: float

    def __call__(self, pairs: Pairs) -> Value:
        # Between unit vectors d^2 = 2 - 2 cos, so the sum is linear in each pair's cosine.
        low, high = pairs.gaps
        as_positive, as_negative = triplet_counts(pairs, low, min(high, self.margin / 2))
        triplets = as_positive.sum()
        total = 2 * ((as_negative - as_positive) * pairs.cosines).sum() + self.margin * triplets
        return total / paddle.clip(triplets, min=1)
