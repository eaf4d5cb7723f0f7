"""Miners keep the pairs that have the most to teach. Margins are in cosine similarity."""

from collections.abc import Callable
from dataclasses import replace

import paddle
from paddle.pir import Value

from metric_learning.losses.masked import (
    as_mask,
    detached,
    lowered,
    masked_max,
    masked_min,
    rows_in_use,
)
from metric_learning.losses.pairs import Pairs
from metric_learning.losses.triplets import triplet_counts


def every_pair(pairs: Pairs, margin: float) -> Pairs:
    return pairs


def hard(pairs: Pairs, margin: float) -> Pairs:
    """The farthest positive and the nearest negative of each anchor that has both."""
    cosines = detached(pairs.cosines)
    has_both = (rows_in_use(pairs.positive) * rows_in_use(pairs.negative)).unsqueeze(1)

    def largest(values: Value, mask: Value) -> Value:
        column = lowered(values, mask).argmax(axis=1)
        return paddle.nn.functional.one_hot(column, values.shape[1]) * has_both

    return Pairs(pairs.cosines, largest(-cosines, pairs.positive), largest(cosines, pairs.negative))


def semihard(pairs: Pairs, margin: float) -> Pairs:
    """The triplets whose negative is farther than their positive, but by less than the margin."""
    as_positive, as_negative = triplet_counts(pairs, 0.0, margin)
    return Pairs(pairs.cosines, as_mask(as_positive > 0), as_mask(as_negative > 0), (0.0, margin))


def multi_similarity(pairs: Pairs, margin: float) -> Pairs:
    """The pairs that come within the margin of the anchor's hardest pair of the other kind."""
    cosines = detached(pairs.cosines)
    nearest_negative = masked_max(cosines, pairs.negative)
    farthest_positive = masked_min(cosines, pairs.positive)
    return replace(
        pairs,
        positive=pairs.positive * as_mask(cosines < nearest_negative + margin),
        negative=pairs.negative * as_mask(cosines > farthest_positive - margin),
    )


MINER_FUNCTIONS: dict[str, Callable[[Pairs, float], Pairs]] = {
    "none": every_pair,
    "hard": hard,
    "semihard": semihard,
    "multi_similarity": multi_similarity,
}
