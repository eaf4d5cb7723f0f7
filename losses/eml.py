import math
from dataclasses import dataclass

import paddle
from paddle.pir import Value

from metric_learning.losses.distances import at_length, squared_distances
from metric_learning.losses.masked import masked_logsumexp, masked_mean, row_counts, rows_in_use
from metric_learning.losses.pairs import pair_masks
from metric_learning.losses.result import Loss

BETA = 1e5


@dataclass(frozen=True)
class Eml:
    """log(1 + b mean(exp(d_pos^2)) mean(exp(-d_neg^2))) / log(1 + b) for each anchor."""

    embedding_length: float

    def __call__(self, embeddings: Value, labels: Value) -> Loss:
        squares = squared_distances(at_length(embeddings, self.embedding_length))
        positive, negative = pair_masks(labels, labels)
        exponent = _log_mean_exp(squares, positive) + _log_mean_exp(-squares, negative)
        each = paddle.nn.functional.softplus(math.log(BETA) + exponent) / math.log1p(BETA)
        return Loss(masked_mean(each, rows_in_use(positive) * rows_in_use(negative)))


def _log_mean_exp(values: Value, mask: Value) -> Value:
    return masked_logsumexp(values, mask) - paddle.log(row_counts(mask))
