"""Counts triplets by sorting each anchor's row, so that they never have to be listed."""

import paddle
from paddle.pir import Value

from metric_learning.losses.masked import FAR, detached, lowered
from metric_learning.losses.pairs import Pairs


def triplet_counts(pairs: Pairs, low: float, high: float) -> tuple[Value, Value]:
    """How often each positive pair, and each negative pair, is part of a triplet that has
    low < cos(anchor, positive) - cos(anchor, negative) < high."""
    cosines = detached(pairs.cosines)
    as_positive, as_negative = _counts_below(cosines, pairs, high, inclusive=False)
    if low > -FAR:
        too_hard_positive, too_hard_negative = _counts_below(cosines, pairs, low, inclusive=True)
        as_positive = paddle.nn.functional.relu(as_positive - too_hard_positive)
        as_negative = paddle.nn.functional.relu(as_negative - too_hard_negative)
    return as_positive, as_negative


def _counts_below(cosines: Value, pairs: Pairs, gap: float, inclusive: bool) -> tuple[Value, Value]:
    # In order of falling cosine, with positives moved down by the gap, a triplet is a negative
    # that comes before a positive. Running sums count those from both sides.
    keys = cosines - gap * pairs.positive
    # Equal keys must fall on one side, whatever their places in the row.
    keys = keys + (-1e-6 if inclusive else 1e-6) * pairs.positive
    order = paddle.argsort(lowered(keys, pairs.positive + pairs.negative), axis=1, descending=True)
    rows, columns = order.shape
    places = (order + paddle.arange(0, rows * columns, columns).unsqueeze(1)).flatten()

    def in_order(mask: Value) -> Value:
        return paddle.gather(mask.flatten(), places).reshape([rows, columns])

    def put_back(counts: Value) -> Value:
        flat = counts.flatten()
        return paddle.scatter(paddle.zeros_like(flat), places, flat).reshape([rows, columns])

    positive, negative = in_order(pairs.positive), in_order(pairs.negative)
    negatives_before = negative.cumsum(axis=1)
    positives_after = positive.sum(axis=1, keepdim=True) - positive.cumsum(axis=1)
    counts = put_back(positive * negatives_before + negative * positives_after)
    return counts * pairs.positive, counts * pairs.negative
