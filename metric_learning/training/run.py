"""One rank's share of a run: builds the parts, and hands them to the loop."""

import errno
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from metric_learning.errors import RunError
from metric_learning.graph.executor import Executor
from metric_learning.graph.ranks import Ranks
from metric_learning.kernels.threads import available_cores
from metric_learning.training.class_means import start_from_class_means
from metric_learning.training.data.feed import feed
from metric_learning.training.data.reading import Reading
from metric_learning.training.data.views import ViewCache
from metric_learning.training.interrupts import Interrupts
from metric_learning.training.loop import Loop
from metric_learning.training.observers.choice import choose_observers
from metric_learning.training.observers.events import Observers
from metric_learning.training.observers.opening import environment_of
from metric_learning.training.planning.devices import placement
from metric_learning.training.planning.plan import Plan
from metric_learning.training.result import TrainResult, result_of
from metric_learning.training.saving.saver import Saver
from metric_learning.training.testing.tester import Tester
from metric_learning.training.trainer import Trainer


def run_rank(plan: Plan, folder: Path | None) -> TrainResult | None:
    """Only the leader has a folder, and a result."""
    config, place, interrupts = plan.config, placement(), Interrupts()
    cores = max(1, available_cores() // place.on_this_machine)
    executor = Executor(config, cores, config.with_mem_opt)
    ranks = Ranks(place.rank, place.count, executor.on_gpu)
    _check_agreement(plan, ranks)
    reading = Reading(plan, executor.reader_threads)
    views = ViewCache(plan, executor, reading, ranks, interrupts)
    trainer = Trainer(plan, executor, ranks, views)
    tester = Tester(plan, executor, trainer, reading, ranks, interrupts)
    start_from_class_means(plan, trainer, tester)
    environment = environment_of(plan, executor) if folder else {}
    observers = Observers(
        choose_observers(plan, folder, executor, trainer.program, environment) if folder else []
    )
    try:
        with interrupts.held_back(), closing(observers):
            observers.tell("start")
            saver = Saver(plan, folder, trainer, environment, partial(observers.tell, "save"))
            with closing(saver), closing(feed(plan, reading, views, ranks)) as batches:
                Loop(
                    config,
                    plan.progress,
                    batches,
                    trainer,
                    tester,
                    saver,
                    observers,
                    ranks,
                    interrupts,
                ).run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"cannot write to {folder}: {error.strerror}. The checkpoints so far are whole.\n"
            "Free some disk space, and go on with --checkpoint latest."
        ) from error
    except (RuntimeError, ValueError) as error:
        if "gloo" not in str(error).lower():
            raise
        raise RunError("another rank has died, so this one stops too.") from error
    return result_of(plan, folder) if folder else None


def _check_agreement(plan: Plan, ranks: Ranks) -> None:
    own = np.array([plan.progress.iteration, int(plan.data.fingerprint[:12], 16)], np.int64)
    if ranks.any(bool((ranks.leaders(own) != own).any())):
        raise RunError(
            "the ranks do not have the same data or the same checkpoint. Put both where every "
            "machine can read them."
        )
