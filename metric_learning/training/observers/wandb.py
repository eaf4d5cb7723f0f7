"""Curves for Weights & Biases, which takes its mode and its key from the environment."""

from pathlib import Path

from metric_learning.atomic import replace_file
from metric_learning.errors import InputError
from metric_learning.training.observers.events import Observer, Test
from metric_learning.training.observers.pace import Pace
from metric_learning.training.planning.plan import Plan


class WeightsAndBiases(Observer):
    def __init__(self, plan: Plan, folder: Path, pace: Pace) -> None:
        import wandb

        config, self._pace, saved = plan.config, pace, folder / "wandb_id.txt"
        self._has_ended = False
        earlier = saved.read_text().strip() if plan.resumed and saved.exists() else None
        try:
            self._run = wandb.init(
                project=config.wandb_project,
                name=config.wandb_name,
                tags=config.wandb_tags or None,
                id=earlier,
                resume="allow" if earlier else None,
                dir=folder,
                config=config.model_dump(mode="json"),
                settings=wandb.Settings(console="off", silent=True),
            )
        except wandb.Error as error:
            raise InputError(
                f"--wandb_project: {error}\nRun `wandb login`, or set WANDB_MODE=offline."
            ) from error
        replace_file(saved, self._run.id.encode())

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        self._log("train", values, iteration)
        self._log("pace", self._pace.figures, iteration)

    def on_test(self, test: Test) -> None:
        for name, values in test.values.items():
            self._log(name, values, test.tested.iteration)

    def on_end(self) -> None:
        self._has_ended = True

    def close(self) -> None:
        self._run.finish(exit_code=0 if self._has_ended else 1)

    def _log(self, group: str, values: dict[str, float], iteration: int) -> None:
        self._run.log({f"{group}/{name}": value for name, value in values.items()}, step=iteration)
