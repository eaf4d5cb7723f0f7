from dataclasses import dataclass

from paddle.pir import Value

from metric_learning.losses.masked import masked_logsumexp, mean_above_zero, row_counts, rows_in_use
from metric_learning.losses.pairs import Pairs


@dataclass(frozen=True)
class SupCon:
    """Supervised contrastive: cross-entropy of each anchor's positives among all its pairs."""

    logit_scale: float

    def __call__(self, pairs: Pairs) -> Value:
        logits = self.logit_scale * pairs.cosines
        everyone = masked_logsumexp(logits, pairs.positive + pairs.negative)
        positives = (logits * pairs.positive).sum(axis=1) / row_counts(pairs.positive)
        return mean_above_zero(everyone - positives, rows_in_use(pairs.positive))
