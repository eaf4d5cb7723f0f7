"""A finder's loss: the cells' boxes should overlap their things, and their scores say how well."""

import paddle
from paddle.nn.functional import binary_cross_entropy_with_logits, sigmoid
from paddle.pir import Value

from metric_learning.losses.masked import detached

BOX_WEIGHT = 2.0
CELLS_A_THING = 8.0
"""Each thing counts for about this many cells of background, whatever its size."""


def box_loss(cells: Value, targets: Value) -> dict[str, Value]:
    """`cells` is [..., 5]: a box and a logit. `targets` is [..., 6], from `cell_targets`.

    It is the generalised overlap (Rezatofighi et al., 2019) for the boxes, plus the quality focal
    loss (Li et al., 2020) for scores that should be a cell's centrality times its box's overlap.
    """
    *found, logits = paddle.unbind(cells.reshape([-1, 5]).transpose([1, 0]))
    *true, centrality, weights = paddle.unbind(targets.reshape([-1, 6]).transpose([1, 0]))
    overlap, generalised = _overlaps(found, true)
    things = weights.sum().clip(min=1)
    boxes = (weights * (1 - generalised)).sum() / things
    is_counted, centrality = (centrality >= 0).astype("float32"), centrality.clip(min=0)
    wanted = centrality * detached(overlap)
    errors = binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    emphasis = (CELLS_A_THING * weights / centrality.clip(min=1e-6)).clip(min=1)
    focus = (sigmoid(logits) - wanted).square()
    scores = (is_counted * emphasis * focus * errors).sum() / (CELLS_A_THING * things)
    return {"loss": 4 * scores + BOX_WEIGHT * boxes, "overlap": (weights * overlap).sum() / things}


def _overlaps(first: list[Value], second: list[Value]) -> tuple[Value, Value]:
    """Intersection over union; and that, less the empty share of the box around both."""
    lower, upper = ([*map(pick, first, second)] for pick in (paddle.minimum, paddle.maximum))
    shared, hull = _area(*upper[:2], *lower[2:]), _area(*lower[:2], *upper[2:])
    union = _area(*first) + _area(*second) - shared
    return shared / union, shared / union - 1 + union / hull


def _area(left: Value, top: Value, right: Value, bottom: Value) -> Value:
    return (right - left).clip(min=0) * (bottom - top).clip(min=0)
