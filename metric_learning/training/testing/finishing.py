"""What makes a run's weights a model: a blend with the first weights, and whitening."""

from collections.abc import Callable

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.graph.ranks import Ranks
from metric_learning.readers.samplers import sample_with_positives
from metric_learning.training.planning.holdout import blends, is_held_out
from metric_learning.training.planning.plan import Plan
from metric_learning.training.testing.unseen import unseen_precisions
from metric_learning.training.testing.whitening import fit_whitening, whitening_sample
from metric_learning.training.trainer import Trainer

TUNED_SHARES = (1.0, 0.5, 0.0)
UNJUDGED_SHARE = 0.5
IMAGES_A_SIDE = 200
STANDARD_ERRORS = 2

Embed = Callable[[Tensors, np.ndarray], np.ndarray]
"""Tensors laid over the run's weights, and rows of the training part -> their vectors."""


def best_share(precisions: np.ndarray) -> int:
    """The place in `TUNED_SHARES`, from MAP@R by share and query.

    The whole tuning must clearly beat half of it, since the judging flatters it: the gallery's
    other classes were trained on, and have moved out of the queries' way.
    """
    gains = precisions[0] - precisions[1]
    is_clear = gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    first = 0 if is_clear else 1
    return first + int(precisions[first:].mean(axis=1).argmax())


class Finishing:
    """Gives overlays: tensors that replace or join the weights in use, and leave training alone."""

    def __init__(self, plan: Plan, trainer: Trainer, ranks: Ranks, embed: Embed) -> None:
        self._plan, self._trainer, self._ranks, self._embed = plan, trainer, ranks, embed
        self._classes = plan.class_numbers
        self._is_held_out = is_held_out(plan.config, self._classes)
        rng = np.random.default_rng(plan.config.seed)
        sides = np.flatnonzero(self._is_held_out), np.flatnonzero(~self._is_held_out)
        self._judged = np.concatenate(
            [
                rows[sample_with_positives(self._classes[rows], IMAGES_A_SIDE, rng)]
                for rows in sides
                if len(rows)
            ]
        )
        self._untuned: np.ndarray | None = None

    def overlay(self, is_tested: bool) -> Tensors:
        """For the run's last iteration, and for the first test of a run that blends."""
        config, progress, resumed = self._plan.config, self._plan.progress, self._plan.resumed
        if progress.iteration < config.total_iter_num:
            progress.tuned_share, progress.blend_scores = 1, {}
            if progress.iteration or not (is_tested and blends(config) and config.whitening):
                return {}
            return self._whitening(self._judged, self._judged_vectors(0))
        if (
            resumed
            and resumed.iteration == progress.iteration == resumed.config.total_iter_num
            and resumed.config.whitening == config.whitening
            and (stored := resumed.tensors("blended") | resumed.tensors("whitening"))
        ):
            return stored
        return self._final_overlay()

    def _final_overlay(self) -> Tensors:
        config, progress = self._plan.config, self._plan.progress
        known_rows, known = np.arange(0), []
        if progress.iteration and self._is_held_out.any():
            known_rows, known = self._judged, [self._choose_share()]
        elif progress.iteration and blends(config):
            progress.tuned_share = UNJUDGED_SHARE
        blend = self._blend(progress.tuned_share)
        if not config.whitening:
            return blend
        trained = progress.iteration * config.train_batch_size
        rows = np.setdiff1d(whitening_sample(self._classes, trained, config.seed), known_rows)
        vectors = np.concatenate([*known, self._embed(blend, rows)])
        return blend | self._whitening(np.concatenate([known_rows, rows]), vectors)

    def _choose_share(self) -> np.ndarray:
        """Notes the best blend in the run's progress, and gives its vectors."""
        classes, is_unseen = self._classes[self._judged], self._is_held_out[self._judged]
        vectors = [self._judged_vectors(share) for share in TUNED_SHARES]
        strength = self._plan.config.whitening
        own = [unseen_precisions(each, classes, is_unseen, strength) for each in vectors]
        precisions = self._ranks.broadcast(np.array(own))
        progress, best = self._plan.progress, best_share(precisions)
        scores = precisions.mean(axis=1).tolist()
        progress.blend_scores = dict(zip(TUNED_SHARES, scores, strict=True))
        progress.tuned_share = TUNED_SHARES[best]
        return vectors[best]

    def _judged_vectors(self, share: float) -> np.ndarray:
        if share:
            return self._embed(self._blend(share), self._judged)
        if self._untuned is None:
            self._untuned = self._embed(self._blend(0), self._judged)
        return self._untuned

    def _blend(self, share: float) -> Tensors:
        if share == 1:
            return {}
        self._trainer.share_statistics()
        tuned = self._trainer.read("weights") | self._trainer.read("averaged")
        first = self._trainer.first_weights
        return {name: first[name] + share * (tuned[name] - first[name]) for name in first}

    def _whitening(self, rows: np.ndarray, vectors: np.ndarray) -> Tensors:
        return fit_whitening(vectors, self._classes[rows], self._plan.config.whitening)
