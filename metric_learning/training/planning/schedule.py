"""What holds at each iteration: the phase of the run, the learning rate, and what is due."""

import math
from dataclasses import dataclass

from metric_learning.checkpoint.format import Progress
from metric_learning.config.training import Config


@dataclass(frozen=True)
class Phase:
    """The options, with the stages applied, from `start` updates until the next phase."""

    start: int
    config: Config


def phases(config: Config) -> list[Phase]:
    found = {0: config}
    for stage in config.stages:
        config = config.model_copy(update=stage.model_dump(exclude={"after"}, exclude_none=True))
        found[stage.after] = config
    return [Phase(start, options) for start, options in found.items()]


def phase_at(config: Config, iteration: int) -> Phase:
    return [phase for phase in phases(config) if phase.start <= iteration][-1]


def iterations_for(config: Config, images: float) -> int:
    """The updates that it takes to go through this many images."""
    remaining = phases(config)
    while True:
        phase = remaining.pop(0)
        each = phase.config.train_batch_size * config.accumulation_steps
        if not remaining or images <= (remaining[0].start - phase.start) * each:
            return phase.start + math.ceil(images / each)
        images -= (remaining[0].start - phase.start) * each


def epoch_at(config: Config, iteration: int, epoch_size: int) -> float:
    """The passes over `epoch_size` images that this many updates come to."""
    images = 0
    for phase in reversed(phases(config)):
        images += max(0, iteration - phase.start) * phase.config.train_batch_size
        iteration = min(iteration, phase.start)
    return images * config.accumulation_steps / epoch_size


def learning_rate(config: Config, progress: Progress) -> float:
    """The rate of the next update."""
    done = progress.iteration
    rate = phase_at(config, done).config.lr * min(1, (done + 1) / (config.warmup_iter_num or 1))
    match config.lr_strategy:
        case "cosine_decay":
            return rate * (1 + math.cos(math.pi * done / config.total_iter_num)) / 2
        case "piecewise_decay":
            return rate * config.lr_decay_factor ** sum(done >= step for step in config.lr_steps)
        case "plateau":
            return rate * config.lr_decay_factor**progress.plateau_cuts
    return rate


def is_due(step: int | None, iteration: int) -> bool:
    return bool(step and iteration % step == 0)


def test_is_due(config: Config, progress: Progress, is_last: bool, at_start: bool = True) -> bool:
    if progress.last and progress.last.iteration == progress.iteration:
        return False
    if is_last:
        return bool(config.test_iter_step or config.enable_ce)
    return is_due(config.test_iter_step, progress.iteration) and (
        at_start or progress.iteration > 0
    )


def save_is_due(config: Config, progress: Progress) -> bool:
    return progress.iteration > 0 and is_due(config.save_iter_step, progress.iteration)


def is_finished(config: Config, progress: Progress) -> bool:
    return progress.iteration >= config.total_iter_num or ran_out_of_patience(config, progress)


def ran_out_of_patience(config: Config, progress: Progress) -> bool:
    return 0 < config.patience <= progress.tests_since_best
