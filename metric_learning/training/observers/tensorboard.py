"""Curves, histograms, augmented images, the program and the embeddings, for TensorBoard."""

import shutil
from pathlib import Path

import numpy as np

from metric_learning.training.observers.events import Observer, Step, Test
from metric_learning.training.observers.pace import Pace
from metric_learning.training.planning.plan import Plan
from metric_learning.training.trainer import Trainer

GRID_IMAGES = 32
PROJECTED_VECTORS = 2000


class TensorBoard(Observer):
    def __init__(self, plan: Plan, folder: Path, pace: Pace, trainer: Trainer) -> None:
        from tensorboardX import SummaryWriter

        start = plan.progress.iteration
        self._folder, self._pace, self._trainer = folder / "tensorboard", pace, trainer
        # Hides what a killed run wrote after the checkpoint that this one goes on from.
        self._writer = SummaryWriter(str(self._folder), purge_step=start + 1 if start else 0)
        self._first_iteration = start + 1
        self._probes: dict[str, float] = {}
        self._progress, self._drawn_at = plan.progress, -1

    def on_start(self) -> None:
        code_block = "\n".join(
            f"    {line}" for line in str(self._trainer.program.main).splitlines()
        )
        self._writer.add_text("program", code_block, 0)

    def on_step(self, step: Step) -> None:
        self._probes = step.probes
        inputs = step.batches[0]["inputs"][:GRID_IMAGES]
        if step.iteration == self._first_iteration and inputs.dtype == np.uint8:
            self._writer.add_images("augmented", inputs, step.iteration, dataformats="NHWC")

    def on_display(self, iteration: int, values: dict[str, float]) -> None:
        self._scalars("train/", values, iteration)
        self._scalars("pace/", self._pace.figures, iteration)
        self._scalars("", self._probes, iteration)

    def on_test(self, test: Test) -> None:
        iteration = test.tested.iteration
        self._histograms(iteration)
        # The writer refuses to replace the vectors of an earlier run of this iteration.
        shutil.rmtree(self._folder / f"{iteration:05}", ignore_errors=True)
        for name, values in test.values.items():
            self._scalars(f"{name}/", values, iteration)
        for name, part in test.parts.items():
            every = -(-len(part.query) // PROJECTED_VECTORS)
            shown = part.query.take(np.arange(0, len(part.query), every))
            labels = [_tsv_field(label) for label in shown.labels]
            self._writer.add_embedding(shown.vectors, labels, global_step=iteration, tag=name)

    def on_end(self) -> None:
        if self._drawn_at != self._progress.iteration:
            self._histograms(self._progress.iteration)

    def close(self) -> None:
        self._writer.close()

    def _histograms(self, iteration: int) -> None:
        self._drawn_at = iteration
        groups = {"weights": "trained"}
        if iteration >= self._first_iteration:
            groups["gradients"] = "gradients"
        for title, group in groups.items():
            for name, tensor in self._trainer.read(group).items():
                if np.isfinite(tensor).all():
                    self._writer.add_histogram(f"{title}/{name}", tensor, iteration)

    def _scalars(self, prefix: str, values: dict[str, float], iteration: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(prefix + name.replace("@", "_at_"), value, iteration)


def _tsv_field(label: str) -> str:
    return " ".join(label.split()).encode(errors="backslashreplace").decode()
