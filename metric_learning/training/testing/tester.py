"""Tests during training: the ranks share the images, and rank 0 scores the vectors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from metric_learning.checkpoint.format import Tensors, Tested
from metric_learning.checkpoint.model import Model
from metric_learning.errors import InputError, RunError
from metric_learning.graph.encoder import Encoder
from metric_learning.graph.executor import Executor
from metric_learning.graph.ranks import Ranks
from metric_learning.inference.batches import OnBatch, embeddings_of, fill_rows
from metric_learning.metrics.calibration import CALIBRATION_FILE, calibrate_on_held_out
from metric_learning.metrics.impostors import IMPOSTORS_FILE, pack_impostors
from metric_learning.metrics.scores import score
from metric_learning.metrics.task import Task
from metric_learning.readers.dataset import Dataset, Images, Retrieval
from metric_learning.training.class_means import start_from_class_means
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.finishing import Finishing
from metric_learning.training.interrupts import Interrupts
from metric_learning.training.observers.console import LEAST_SPREAD
from metric_learning.training.observers.events import PartScores, Test
from metric_learning.training.planning.plan import Plan
from metric_learning.training.testing.frozen_outputs import FrozenOutputs
from metric_learning.training.testing.held_out import held_out_parts
from metric_learning.training.testing.validation_loss import ValidationLoss
from metric_learning.training.trainer import Trainer


@dataclass
class AnyTester(ABC):
    """What the loop needs of a task's test."""

    _plan: Plan
    _executor: Executor
    _trainer: Trainer
    _reading: BatchReader
    _ranks: Ranks
    _interrupts: Interrupts
    parts: Mapping[str, Any] = field(init=False)

    @abstractmethod
    def __post_init__(self) -> None:
        """Sets `parts`, those that are tested."""

    def overlay(self) -> Tensors:
        """The blended weights and the whitening of this iteration; for most, nothing."""
        return {}

    @abstractmethod
    def test(self, overlay: Tensors, spread: float, on_batch: OnBatch) -> Test:
        """`spread` is that of the last training batch's vectors."""

    def close(self) -> None:  # noqa: B027
        """Called however the run ends."""


class Tester(AnyTester):
    has_validation_loss = True

    def __post_init__(self) -> None:
        plan, executor, trainer, reading = self._plan, self._executor, self._trainer, self._reading
        self.parts = held_out_parts(plan.dataset, plan.config)
        reported = self.parts.get("test") or self.parts.get("validation")
        self._fingerprint = Dataset("", test=reported).fingerprint()
        nets = plan.nets()
        self._frozen = FrozenOutputs.where_they_pay(plan, executor, reading, trainer)
        self._inputs = self._frozen.batches if self._frozen else reading.plain
        self._input = self._frozen.input if self._frozen else None
        self._shared = Encoder(executor, executor.build(partial(nets.test, frozen=self._input)))
        trainer.check_test_program(self._shared.program)
        self._validation_loss = ValidationLoss(plan, nets, executor)
        self._finishing = Finishing(plan, trainer, self._ranks, self._training_vectors)
        start_from_class_means(plan, trainer, partial(self._training_vectors, {}))

    def encoder(self, overlay: Tensors) -> Encoder:
        """The test program, on the weights as a checkpoint would give them now."""
        self._trainer.share_statistics()
        if not (self._plan.config.ema_decay or overlay):
            self._shared.executor.operators.weights_changed()
            return self._shared
        weights = self._shared.weights() | self._trainer.read("averaged") | overlay
        model = Model(self._plan.architecture, weights, "the run", self._plan.own.backbone)
        return Encoder.of(model, self._shared.executor.with_new_scope(), self._input)

    def overlay(self) -> Tensors:
        is_tested = bool(self.parts and self._plan.config.test_iter_step)
        return self._finishing.overlay(is_tested)

    def _training_vectors(self, overlay: Tensors, rows: np.ndarray) -> np.ndarray:
        return self.run(self.encoder(overlay), self._plan.images.take(rows))["embeddings"]

    def test(self, overlay: Tensors, spread: float, on_batch: OnBatch) -> Test:
        config, encoder = self._plan.config, self.encoder(overlay)
        parts = {
            name: scores
            for name, part in self.parts.items()
            if (scores := self._score(name, part, encoder, on_batch))
        }
        figures = self._ranks.broadcast(_figures([*parts.values()], spread)).tolist()
        recall, map_at_r, test_recall, loss, spread = figures
        if config.best_by == "loss" and math.isnan(loss):
            raise InputError(
                "--best_by loss: this loss is not defined on the validation part. "
                "Give --best_by map@r."
            )
        tested = Tested(
            iteration=self._plan.progress.iteration,
            recall=recall,
            test_recall=test_recall,
            map_at_r=map_at_r,
            loss=None if math.isnan(loss) else loss,
            is_collapsed=spread < LEAST_SPREAD,
        )
        is_saved, classes = config.save_iter_step, self._plan.data.classes
        files = calibration_files(parts.values(), classes) if is_saved else {}
        return Test(tested, parts, files=files, images=self._fingerprint)

    def run(self, encoder: Encoder, images: Images, on_batch: OnBatch | None = None) -> Tensors:
        """The test program's outputs for all the images, on every rank."""
        own = self._ranks.share(len(images))
        outputs = {
            name: np.zeros((len(images), encoder.width), np.float32)
            for name in encoder.program.outputs
        }
        batches = self._interrupts.watching(self._inputs(images.take(own)), self._ranks)
        span = slice(own[0], own[-1] + 1) if len(own) else slice(0)
        fill_rows(
            {name: rows[span] for name, rows in outputs.items()}, encoder.run, batches, on_batch
        )
        outputs = {name: self._ranks.sum(rows) for name, rows in outputs.items()}
        if not np.isfinite(outputs["embeddings"]).all():
            raise RunError("the vectors hold NaN, so the run has stopped. Lower --lr.")
        return outputs

    def close(self) -> None:
        if self._frozen:
            self._frozen.close()

    def _score(
        self, name: str, part: Retrieval, encoder: Encoder, on_batch: OnBatch
    ) -> PartScores | None:
        sides = [part.query] if part.gallery is None else [part.query, part.gallery]
        outputs = [self.run(encoder, images, on_batch) for images in sides]
        if not self._ranks.is_rank_zero:
            return None
        query, *gallery = map(embeddings_of, sides, (each["embeddings"] for each in outputs))
        losses = {}
        if name == "validation" and self.has_validation_loss:
            features = np.concatenate([each["features"] for each in outputs])
            labels = np.concatenate([each.labels for each in (query, *gallery)])
            losses = self._validation_loss(features, labels)
        found_in = gallery[0] if gallery else None
        scores = score(query, found_in, self._plan.config.recall_k)
        return PartScores(part, query, found_in, scores, losses)


def _figures(parts: list[PartScores], trained_spread: float) -> np.ndarray:
    """Only rank 0 has any parts. The validation part comes first, and the test part last."""
    if not parts:
        return np.zeros(5)
    first, recall = parts[0], parts[-1].scores.recall[1]
    sides = [each.vectors for each in (first.query, first.gallery) if each is not None]
    # Whitening would blow a collapse up again, so the last batch's spread counts as well.
    spread = min(trained_spread, float(np.concatenate(sides).var(axis=0).sum()))
    loss = first.losses.get("loss", math.nan)
    return np.array([first.scores.recall[1], first.scores.map_at_r, recall, loss, spread])


def calibration_files(scored: Iterable[PartScores], trained_classes: list[str]) -> dict[str, bytes]:
    """From the first part with new classes: the validation part, if it can, before the test."""
    parts = [(part, ~np.isin(part.query.labels, trained_classes)) for part in scored]
    if not parts:
        return {}
    part, is_new = max(parts, key=lambda pair: bool(pair[1].any()))
    calibration = calibrate_on_held_out(Task(part.query, part.gallery), trained_classes)
    files = {CALIBRATION_FILE: calibration.as_json()} if calibration else {}
    return files | (
        {IMPOSTORS_FILE: pack_impostors(part.query.take(is_new))} if is_new.any() else {}
    )
