"""What makes a run's weights a model: a blend with the first weights, and then whitening."""

from collections.abc import Callable

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.graph.ranks import Ranks
from metric_learning.training.blending import (
    TUNED_SHARES,
    UNJUDGED_SHARE,
    BlendJudge,
    best_share,
    blended,
    blends,
)
from metric_learning.training.planning.plan import Plan
from metric_learning.training.trainer import Trainer
from metric_learning.training.whitening import fit_whitening, whitening_sample

Embed = Callable[[Tensors, np.ndarray], np.ndarray]
"""Tensors laid over the run's weights, and rows of the training images -> their vectors."""


class Finishing:
    """Gives overlays: tensors that replace or join the weights in use, and leave training alone."""

    def __init__(self, plan: Plan, trainer: Trainer, ranks: Ranks, embed: Embed) -> None:
        self._plan, self._trainer, self._ranks, self._embed = plan, trainer, ranks, embed
        self._classes = plan.class_numbers
        self._judge = BlendJudge(
            plan.config, self._classes, lambda share, rows: embed(self._blend(share), rows)
        )

    def overlay(self, is_tested: bool) -> Tensors:
        """For the run's first and last iterations. Those between have none."""
        config, progress, resumed = self._plan.config, self._plan.progress, self._plan.resumed
        if progress.iteration < config.total_iter_num:
            progress.tuned_share, progress.blend_scores = 1, {}
            return self._first_overlay() if is_tested and not progress.iteration else {}
        if (
            resumed
            and resumed.iteration == progress.iteration == resumed.config.total_iter_num
            and resumed.config.whitening == config.whitening
            and (stored := resumed.tensors("blended") | resumed.tensors("whitening"))
        ):
            return stored
        return self._last_overlay()

    def _first_overlay(self) -> Tensors:
        """The run is measured against a parent as it is deployed, or against no tuning at all."""
        config = self._plan.config
        if self._plan.parent_whitening is not None:
            return self._plan.parent_whitening
        if config.blend_holdout and blends(config) and config.whitening:
            return self._whitening(self._judge.rows, self._judge.vectors(0))
        return {}

    def _last_overlay(self) -> Tensors:
        config, progress = self._plan.config, self._plan.progress
        known_rows, known = np.arange(0), []
        if progress.iteration and self._judge.can_judge:
            known_rows, known = self._judge.rows, [self._choose_share()]
        elif progress.iteration and blends(config):
            progress.tuned_share = UNJUDGED_SHARE if config.blend_holdout else config.tuned_share
        blend = self._blend(progress.tuned_share)
        if not config.whitening:
            return blend
        trained = progress.iteration * config.train_batch_size
        sample = whitening_sample(self._classes, trained, config.seed, bool(config.made_views))
        rows = np.setdiff1d(sample, known_rows)
        vectors = np.concatenate([*known, self._embed(blend, rows)])
        return blend | self._whitening(np.concatenate([known_rows, rows]), vectors)

    def _choose_share(self) -> np.ndarray:
        """Notes the best blend in the run's progress, and gives its vectors."""
        vectors = [self._judge.vectors(share) for share in TUNED_SHARES]
        precisions = self._ranks.broadcast(np.array([*map(self._judge.precisions, vectors)]))
        progress, best = self._plan.progress, best_share(precisions)
        scores = precisions.mean(axis=1).tolist()
        progress.blend_scores = dict(zip(TUNED_SHARES, scores, strict=True))
        progress.tuned_share = TUNED_SHARES[best]
        return vectors[best]

    def _blend(self, share: float) -> Tensors:
        if share == 1:
            return {}
        self._trainer.share_statistics()
        tuned = self._trainer.read("weights") | self._trainer.read("averaged")
        return blended(self._trainer.first_weights, tuned, share)

    def _whitening(self, rows: np.ndarray, vectors: np.ndarray) -> Tensors:
        return fit_whitening(vectors, self._classes[rows], self._plan.config.whitening)
