"""What `best` is chosen by, besides the scores."""

import math
from dataclasses import replace

import numpy as np

from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.graph.ranks import Ranks
from metric_learning.training.observers.collapse import LEAST_SPREAD
from metric_learning.training.observers.events import Test


def with_loss_and_collapse(test: Test, trained_spread: float, config: Config, ranks: Ranks) -> Test:
    """Whitening would blow a collapse up again, so the last batch's spread counts as well."""
    loss, spread = math.nan, trained_spread
    if part := next(iter(test.parts.values()), None):
        sides = [each.vectors for each in (part.query, part.gallery) if each is not None]
        loss = part.losses.get("loss", math.nan)
        spread = min(spread, float(np.concatenate(sides).var(axis=0).sum()))
    loss, spread = ranks.broadcast(np.array([loss, spread])).tolist()
    if config.best_by == "loss" and math.isnan(loss):
        raise InputError(
            "--best_by loss: this loss is not defined on the validation part. Give --best_by map@r."
        )
    found = {"loss": None if math.isnan(loss) else loss, "is_collapsed": spread < LEAST_SPREAD}
    return replace(test, tested=test.tested.model_copy(update=found))
