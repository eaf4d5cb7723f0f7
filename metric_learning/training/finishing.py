"""What makes a run's weights a model: a blend with the first weights, and then whitening."""

from collections.abc import Callable

import numpy as np

from metric_learning.checkpoint.format import Tensors
from metric_learning.evaluation.choosing import unseen_precisions
from metric_learning.evaluation.sightings import as_scored
from metric_learning.graph.ranks import Ranks
from metric_learning.inference.batches import embeddings_of
from metric_learning.metrics.whitening import fit_whitening
from metric_learning.readers.dataset import Retrieval
from metric_learning.readers.samplers import sample_with_positives
from metric_learning.training.blending import (
    TUNED_SHARES,
    UNSCORED_SHARE,
    best_share,
    blended,
    blends,
    is_held_out,
)
from metric_learning.training.planning.plan import Plan
from metric_learning.training.trainer import Trainer

SCORED_IMAGES = 200
"""That choose the blend: so many of the held-out classes, and so many of the others."""
LEAST_WHITENED = 400
LEAST_WHITENED_VIEWS = 1000
"""Synthetic views show less of how a class varies."""
MOST_WHITENED = 4000
"""Several times the length of a vector. Recall rises up to there."""
TRAINED_PER_WHITENED = 8
"""Images, so that the whitening adds little to the run's time."""

Embed = Callable[[Tensors, np.ndarray], np.ndarray]
"""Tensors laid over the run's weights, and rows of the training images -> their vectors."""


class Finishing:
    """Gives overlays: tensors that replace or join the weights in use, and leave training alone."""

    def __init__(self, plan: Plan, trainer: Trainer, ranks: Ranks, embed: Embed) -> None:
        self._plan, self._trainer, self._ranks, self._embed = plan, trainer, ranks, embed
        self._classes = classes = plan.class_numbers
        self._is_unseen = is_unseen = is_held_out(plan.config, classes)
        rng, self._scored = np.random.default_rng(plan.config.seed), np.arange(0)
        for rows in map(np.flatnonzero, (is_unseen, ~is_unseen)) if is_unseen.any() else ():
            sample = rows[sample_with_positives(classes[rows], SCORED_IMAGES, rng)]
            self._scored = np.concatenate([self._scored, sample])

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
        if progress.iteration and self._is_unseen.any():
            self._choose_share()
        elif progress.iteration and blends(config):
            progress.tuned_share = UNSCORED_SHARE if config.blend_holdout else config.tuned_share
        blend = self._blend(progress.tuned_share)
        return blend | self._whitening(blend)

    def _first_overlay(self) -> Tensors:
        """The run is measured against a parent as it is deployed, or against no tuning at all."""
        if self._plan.parent_whitening is not None:
            return self._plan.parent_whitening
        return self._whitening({}) if blends(self._plan.config) else {}

    def _choose_share(self) -> None:
        plan, rows, is_unseen = self._plan, self._scored, self._is_unseen[self._scored]
        images = as_scored(Retrieval(plan.images.take(rows)), plan.dataset).query

        def precisions_at(share: float) -> np.ndarray:
            embeddings = embeddings_of(images, self._embed(self._blend(share), rows))
            return unseen_precisions(embeddings, is_unseen, plan.config.whitening)

        precisions = self._ranks.broadcast(np.array([*map(precisions_at, TUNED_SHARES)]))
        precisions = precisions[:, is_unseen & ~np.isnan(precisions[0])]
        if not precisions.size:  # each held-out class is one sighting
            plan.progress.tuned_share = UNSCORED_SHARE
            return
        scores = precisions.mean(axis=1).tolist()
        plan.progress.blend_scores = dict(zip(TUNED_SHARES, scores, strict=True))
        plan.progress.tuned_share = TUNED_SHARES[best_share(precisions)]

    def _blend(self, share: float) -> Tensors:
        if share == 1:
            return {}
        self._trainer.share_statistics()
        tuned = self._trainer.read("weights") | self._trainer.read("averaged")
        return blended(self._trainer.first_weights, tuned, share)

    def _whitening(self, blend: Tensors) -> Tensors:
        config = self._plan.config
        if not config.whitening:
            return {}
        trained = config.total_iter_num * config.train_batch_size
        least = LEAST_WHITENED_VIEWS if config.made_views else LEAST_WHITENED
        count = int(np.clip(trained // TRAINED_PER_WHITENED, least, MOST_WHITENED))
        count = MOST_WHITENED if self._trainer.views.are_plain else count
        sample = sample_with_positives(self._classes, count, np.random.default_rng(config.seed))
        if not len(sample):  # no class has two images
            return {}
        # In the same batches as for the blend, whose frozen outputs are kept.
        parts = [self._scored, np.setdiff1d(sample, self._scored)]
        vectors = np.concatenate([self._embed(blend, rows) for rows in parts if len(rows)])
        fitted = fit_whitening(vectors, self._classes[np.concatenate(parts)], config.whitening)
        return {"whitening.mean": fitted.mean, "whitening.matrix": fitted.matrix} if fitted else {}
