"""What the loop remembers of its steps and tests, and which checkpoint is `best`."""

import math
from statistics import fmean

from metric_learning.checkpoint.format import Progress, Tested
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import is_due

_COST_STEPS = 100  # the last updates, whose mean loss is the KPI; enough to even out the batches


def record_step(progress: Progress, values: dict[str, float]) -> None:
    progress.iteration += 1
    progress.unlogged_steps += 1
    sums = progress.unlogged_sums
    progress.unlogged_sums = {name: sums.get(name, 0) + value for name, value in values.items()}
    progress.recent_losses = [*progress.recent_losses, values["loss"]][-_COST_STEPS:]
    progress.train_cost = fmean(progress.recent_losses)


def take_means(progress: Progress) -> dict[str, float]:
    """The means since the last log line."""
    means = {name: each / progress.unlogged_steps for name, each in progress.unlogged_sums.items()}
    progress.unlogged_sums, progress.unlogged_steps = {}, 0
    return means


def chooses_best(plan: Plan) -> bool:
    """By a validation part; by the test part only where an option has the run follow its scores."""
    config = plan.config
    follows = config.patience or config.lr_strategy == "plateau" or config.best_by != "recall@1"
    return plan.dataset.validation is not None or bool(follows)


def record_test(plan: Plan, tested: Tested) -> bool:
    """Whether it becomes `best`. With nothing to choose by, the latest does.

    A collapsed model never does, though ties can give it a high score and a low loss.
    """
    config, progress = plan.config, plan.progress
    progress.first, progress.last = progress.first or tested, tested
    rival = progress.best if chooses_best(plan) else None
    is_better = rival is None or _merit(tested, config.best_by) > _merit(rival, config.best_by)
    if is_better and not tested.is_collapsed:
        progress.best, progress.tests_since_best = tested, 0
        return True
    # The extra test at a stop must not count against a run that is later resumed.
    if tested.iteration and is_due(config.test_iter_step, tested.iteration):
        progress.tests_since_best += 1
        if config.lr_strategy == "plateau":
            progress.plateau_cuts += progress.tests_since_best % config.plateau_patience == 0
    return False


def _merit(tested: Tested, by: str) -> tuple[float, float]:
    if by == "loss":
        return -math.inf if tested.loss is None else -tested.loss, tested.recall
    return (tested.map_at_r, tested.recall) if by == "map@r" else (tested.recall, tested.map_at_r)
