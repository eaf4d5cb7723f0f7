"""Tests during training: the ranks share the images, and rank 0 scores the vectors."""

import math
from collections.abc import Iterable, Sized
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from metric_learning.checkpoint.format import Tensors, Tested
from metric_learning.checkpoint.model import Model
from metric_learning.config.training import Config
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


class AnyTester(Protocol):
    """What the loop needs of a task's test."""

    @property
    def parts(self) -> Sized: ...
    def overlay(self) -> Tensors: ...
    def test(self, iteration: int, overlay: Tensors, on_batch: OnBatch) -> Test: ...
    def close(self) -> None: ...


class Tester:
    has_validation_loss = True

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        trainer: Trainer,
        reading: BatchReader,
        ranks: Ranks,
        interrupts: Interrupts,
    ) -> None:
        self._plan, self._trainer = plan, trainer
        self._ranks, self._interrupts = ranks, interrupts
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
        self._finishing = Finishing(plan, trainer, ranks, self._training_vectors)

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
        """The blended weights and the whitening of this iteration; for most, nothing."""
        is_tested = bool(self.parts and self._plan.config.test_iter_step)
        return self._finishing.overlay(is_tested)

    def _training_vectors(self, overlay: Tensors, rows: np.ndarray) -> np.ndarray:
        return self.run(self.encoder(overlay), self._plan.images.take(rows))["embeddings"]

    def test(self, iteration: int, overlay: Tensors, on_batch: OnBatch) -> Test:
        encoder = self.encoder(overlay)
        parts = {
            name: self._score(name, part, encoder, on_batch) for name, part in self.parts.items()
        }
        figures = np.array(
            [(p.scores.recall[1], p.scores.map_at_r) if p else (0.0, 0.0) for p in parts.values()]
        )
        # The validation part comes first, if there is one, and the test part last.
        (recall, map_at_r), (test_recall, _) = self._ranks.broadcast(figures)[[0, -1]]
        tested = Tested(
            iteration=iteration, recall=recall, test_recall=test_recall, map_at_r=map_at_r
        )
        scored = {name: part for name, part in parts.items() if part}
        is_saved = self._plan.config.save_iter_step
        files = calibration_files(scored.values(), self._plan.data.classes) if is_saved else {}
        return Test(tested, scored, files=files, images=self._fingerprint)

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
