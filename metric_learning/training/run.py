"""One rank's share of a run: builds the parts, and hands them to the loop."""

from contextlib import closing
from pathlib import Path

from metric_learning.graph.executor import Executor
from metric_learning.graph.ranks import Ranks
from metric_learning.threads import limit_threads, thread_count
from metric_learning.training.data.feed import feed
from metric_learning.training.data.views import ViewCache
from metric_learning.training.distributed.agreement import check_agreement
from metric_learning.training.environment import environment_of
from metric_learning.training.failures import failures_explained
from metric_learning.training.interrupts import Interrupts
from metric_learning.training.loop import Loop
from metric_learning.training.observers.callbacks import Callbacks
from metric_learning.training.observers.console import (
    CollapseWarning,
    Console,
    ProgressBar,
)
from metric_learning.training.observers.events import Observer, Observers
from metric_learning.training.observers.files import MetricsFile
from metric_learning.training.observers.pace import Pace
from metric_learning.training.observers.summary import KpiLines
from metric_learning.training.observers.tensorboard import TensorBoard
from metric_learning.training.observers.wandb import WeightsAndBiases
from metric_learning.training.planning.devices import placement
from metric_learning.training.planning.plan import Plan
from metric_learning.training.result import TrainResult, result_of
from metric_learning.training.saving.saver import Saver
from metric_learning.training.tasks.parts import PARTS
from metric_learning.training.trainer import Trainer


def run_rank(plan: Plan, folder: Path | None) -> TrainResult | None:
    """Only rank 0 has a folder, and a result."""
    with failures_explained(plan, folder):
        _run(plan, folder)
    return result_of(plan.progress, folder) if folder else None


def _run(plan: Plan, folder: Path | None) -> None:
    config, place = plan.config, placement()
    limit_threads(config.threads)
    cores = max(1, thread_count() // place.on_this_machine)
    executor = Executor(config, cores, config.with_mem_opt)
    with closing(Ranks(place.rank, place.count, executor.on_gpu)) as ranks:
        _train(plan, folder, executor, ranks)


def _train(plan: Plan, folder: Path | None, executor: Executor, ranks: Ranks) -> None:
    interrupts = Interrupts()
    check_agreement(plan, ranks)
    task = PARTS[type(plan.task)]
    reading = task.reader(plan, executor, ranks)
    views = ViewCache(plan, executor, reading, ranks, interrupts)
    trainer = Trainer(plan, executor, ranks, views)
    tester = task.tester(plan, executor, trainer, reading, ranks, interrupts)
    environment = environment_of(executor, plan.devices) if folder else {}
    observers = Observers(
        choose_observers(plan, folder, executor, trainer, environment) if folder else []
    )
    with interrupts.held_back(), closing(observers), closing(tester):
        observers.on_start()
        saver = Saver(plan, folder, trainer, environment, observers.on_save)
        with closing(saver), closing(feed(plan, reading, views, ranks)) as batches:
            Loop(plan, batches, trainer, tester, saver, observers, ranks, interrupts).run()


def choose_observers(
    plan: Plan, folder: Path, executor: Executor, trainer: Trainer, environment: dict[str, str]
) -> list[Observer]:
    """In the order in which they get each event. The KPI lines must be the last on stdout."""
    config, console, pace = plan.config, Console(folder), Pace(plan, executor)
    task = PARTS[type(plan.task)]
    return [
        MetricsFile(plan, folder),
        console,
        task.opening(plan, folder, console, trainer, environment),
        pace,
        task.log_lines(plan, console, pace),
        ProgressBar(plan),
        CollapseWarning(),
        *([TensorBoard(plan, folder, pace, trainer)] if config.tensorboard else []),
        *([WeightsAndBiases(plan, folder, pace)] if config.wandb_project else []),
        Callbacks(plan),
        task.report(plan, folder, console),
        task.summary(plan, folder, console),
        *([KpiLines(plan, console, task.kpi)] if config.enable_ce else []),
    ]
