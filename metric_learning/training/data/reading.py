"""The readers, set up from a run's options."""

from collections.abc import Callable, Generator, Iterable

import numpy as np

from metric_learning.config.images import AugmentationOptions
from metric_learning.config.training import Config
from metric_learning.graph.executor import Executor
from metric_learning.graph.ranks import Ranks
from metric_learning.readers import loader
from metric_learning.readers.dataset import Images
from metric_learning.readers.samplers import BalancedSampler, ShuffledSampler
from metric_learning.readers.transforms import Augment, Fit
from metric_learning.training.blending import is_held_out
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase

Sampler = Callable[[int], np.ndarray]


def make_sampler(config: Config, classes: np.ndarray) -> Sampler:
    if config.samples_each_class is None:
        return ShuffledSampler(classes, config.train_batch_size, config.seed)
    return BalancedSampler(
        classes,
        config.train_batch_size,
        config.samples_each_class,
        config.seed,
        config.classes_by_size,
    )


class BatchReader:
    def __init__(self, plan: Plan, executor: Executor, ranks: Ranks) -> None:
        self._plan, self._executor, self._ranks = plan, executor, ranks
        self._workers = executor.reader_threads
        self._cache = loader.ImageCache(plan.config.image_cache_mb * 2**20)
        self.classes = plan.class_numbers

    def sampler(self, config: Config) -> Sampler:
        rows = np.flatnonzero(~is_held_out(config, self.classes))
        among_rows = make_sampler(config, self.classes[rows])
        return lambda number: rows[among_rows(number)]

    def augmented(
        self,
        phase: Phase,
        sampler: Sampler,
        numbers: Iterable[int],
        seed: int,
        rank: int = 0,
        ranks: int = 1,
    ) -> Generator[loader.Batch, None, None]:
        config = phase.config
        augment = Augment(
            Fit(config.image_shape, config.resize_mode),
            transform=self._plan.own.transform,
            **{name: getattr(config, name) for name in AugmentationOptions.model_fields},
        )
        return loader.training_batches(
            self._plan.images,
            self.classes,
            sampler,
            augment,
            seed,
            numbers,
            self._workers,
            self._cache,
            rank,
            ranks,
        )

    def plain(self, images: Images) -> Generator[np.ndarray, None, None]:
        config = self._plan.config
        fit = Fit(config.image_shape, config.resize_mode)
        return loader.test_batches(images, fit, config.test_batch_size, self._workers, self._cache)
