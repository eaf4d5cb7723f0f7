"""Curves for Weights & Biases, which takes its mode and its key from the environment."""

from pathlib import Path

from metric_learning.config.training import Config
from metric_learning.errors import InputError
from metric_learning.training.observers.events import Observer, Test
from metric_learning.training.observers.pace import Pace


class WeightsAndBiases(Observer):
    def __init__(self, config: Config, folder: Path, pace: Pace) -> None:
        import wandb

        self._pace = pace
        try:
            self._run = wandb.init(
                project=config.wandb_project,
                dir=folder,
                config=config.model_dump(mode="json"),
                settings=wandb.Settings(console="off", silent=True),
            )
        except wandb.Error as error:
            raise InputError(
                f"--wandb_project: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
            ) from error

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        self._log("train", values, iteration)
        self._log("pace", self._pace.figures, iteration)

    def on_test(self, test: Test) -> None:
        for name, part in test.parts.items():
            self._log(name, part.values, test.tested.iteration)

    def close(self) -> None:
        self._run.finish()

    def _log(self, group: str, values: dict[str, float], iteration: int) -> None:
        self._run.log({f"{group}/{name}": value for name, value in values.items()}, step=iteration)
