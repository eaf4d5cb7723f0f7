"""The observers that a run's options ask for."""

from pathlib import Path

from metric_learning.graph.executor import Executor
from metric_learning.training.observers.callbacks import Callbacks
from metric_learning.training.observers.collapse import CollapseWarning
from metric_learning.training.observers.console import Console, LogLines
from metric_learning.training.observers.events import Observer
from metric_learning.training.observers.metrics import MetricsFile
from metric_learning.training.observers.opening import Opening
from metric_learning.training.observers.pace import Pace
from metric_learning.training.observers.progress_bar import ProgressBar
from metric_learning.training.observers.report import Report
from metric_learning.training.observers.summary import KpiLines, Summary
from metric_learning.training.observers.tensorboard import TensorBoard
from metric_learning.training.observers.wandb import WeightsAndBiases
from metric_learning.training.planning.plan import Plan
from metric_learning.training.trainer import Trainer


def choose_observers(
    plan: Plan, folder: Path, executor: Executor, trainer: Trainer, environment: dict[str, str]
) -> list[Observer]:
    """In the order in which they get each event. The KPI lines must be the last on stdout."""
    config, console, pace = plan.config, Console(folder), Pace(plan, executor)
    return [
        MetricsFile(plan, folder),
        console,
        Opening(plan, folder, console, trainer, environment),
        pace,
        LogLines(plan, console, pace),
        ProgressBar(plan),
        CollapseWarning(),
        *([TensorBoard(plan, folder, pace, trainer)] if config.tensorboard else []),
        *([WeightsAndBiases(plan, folder, pace)] if config.wandb_project else []),
        Callbacks(plan),
        Report(plan, folder, console),
        Summary(plan, folder, console),
        *([KpiLines(plan, console)] if config.enable_ce else []),
    ]
