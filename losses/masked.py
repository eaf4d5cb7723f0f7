"""Reductions over the entries that a mask of zeros and ones keeps. A mask may keep none."""

import paddle
from paddle.pir import Value

FAR = 1e30
"""Stands for infinity, which would turn gradients into NaN."""


def detached(values: Value) -> Value:
    """A copy that takes no gradient. Value.detach() would share its memory with the original,
    which the executor does not notice when it makes the next operator work in place."""
    copy = paddle.assign(values)
    copy.stop_gradient = True
    return copy


def as_mask(condition: Value) -> Value:
    return condition.astype("float32")


def lowered(values: Value, mask: Value) -> Value:
    """The values, with -FAR in place of those left out."""
    return values + (mask - 1) * FAR


def masked_max(values: Value, mask: Value) -> Value:
    """Each row's largest value, as a column."""
    return lowered(values, mask).max(axis=1, keepdim=True)


def masked_min(values: Value, mask: Value) -> Value:
    return -masked_max(-values, mask)


def masked_logsumexp(values: Value, mask: Value) -> Value:
    """log(sum(exp(values))) of each row."""
    return paddle.logsumexp(lowered(values, mask), axis=1)


def row_counts(mask: Value) -> Value:
    """How many entries each row keeps; 1 for an empty row, so that it can divide."""
    return paddle.clip(mask.sum(axis=1), min=1)


def rows_in_use(mask: Value) -> Value:
    return mask.max(axis=1)


def masked_mean(values: Value, mask: Value) -> Value:
    return (values * mask).sum() / paddle.clip(mask.sum(), min=1)


def mean_above_zero(values: Value, mask: Value) -> Value:
    return masked_mean(values, mask * as_mask(values > 0))
