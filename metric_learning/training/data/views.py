"""The frozen stages' outputs for a few augmented views of each image, computed once."""

import logging
import math
import shutil
import tempfile

import numpy as np
from tqdm import tqdm

from metric_learning.config.images import AugmentationOptions
from metric_learning.config.training import Config
from metric_learning.graph.executor import Executor
from metric_learning.graph.ranks import Ranks
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.interrupts import Interrupts
from metric_learning.training.planning.devices import placement
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import Phase, phases

log = logging.getLogger(__name__)
_CHUNK = 32
_VIEWS_SEED = 2**31  # beyond any --seed, so that views and batches draw apart
_HALF_MAX = float(np.finfo(np.float16).max)
_SHARE_OF_FREE_DISK = 0.25


def cache_bytes(config: Config) -> float:
    """The room for frozen stages' outputs, which go to temporary files."""
    free = shutil.disk_usage(tempfile.gettempdir()).free / placement().on_this_machine
    return min(config.view_cache_mb * 2**20, _SHARE_OF_FREE_DISK * free)


class ViewCache:
    """Each view is made in the same chunk in every run, so a resume finds the same bits."""

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        reading: BatchReader,
        ranks: Ranks,
        interrupts: Interrupts,
    ) -> None:
        self._plan, self._executor, self._reading = plan, executor, reading
        self._ranks, self._interrupts = ranks, interrupts
        self._held: tuple[tuple[int, ...], np.ndarray] | None = None
        config = plan.config
        is_wanted = config.cached_views and config.frozen_stages
        by_shape = {phase.config.image_shape: phase for phase in phases(config) if is_wanted}
        self._programs = {
            shape: executor.build(plan.nets(phase).frozen_part) for shape, phase in by_shape.items()
        }
        self.labels = np.empty(0)
        """[view, image, ...], once `features` has been called."""
        self.count = 0
        if is_wanted:
            largest = max(math.prod(self._shape_of(shape)) for shape in by_shape)
            size = config.cached_views * len(plan.images) * largest * np.float16().nbytes
            if ranks.any(size > cache_bytes(config)):
                log.info(
                    "--cached_views %d would take %.0f MiB, over --view_cache_mb or a quarter of "
                    "the temporary folder's room; the frozen stages will run at every step.",
                    *(config.cached_views, size / 2**20),
                )
            else:
                self.count = config.cached_views

    @property
    def are_plain(self) -> bool:
        """Whether the views are the images as a test sees them."""
        config = self._plan.config
        changes = [
            getattr(config, x) for x in AugmentationOptions.model_fields if x != "crop_scale"
        ]
        is_changed = any(changes) or config.crop_scale != (1, 1) or self._plan.own.transform
        return bool(self.count and not is_changed and [*self._programs] == [config.image_shape])

    def shape(self, phase: Phase) -> tuple[int, ...] | None:
        """Of one view's features; None if there is no cache."""
        return self._shape_of(phase.config.image_shape) if self.count else None

    def features(self, phase: Phase) -> np.ndarray:
        """float16, [view, image, ...]."""
        if self._held is None or self._held[0] != phase.config.image_shape:
            self._held = None
            self._held = phase.config.image_shape, self._computed(phase)
        return self._held[1]

    def _shape_of(self, image_shape: tuple[int, int, int]) -> tuple[int, ...]:
        return tuple(self._programs[image_shape].outputs["frozen"].shape[1:])

    def _computed(self, phase: Phase) -> np.ndarray:
        images, image_shape = len(self._plan.images), phase.config.image_shape
        total = self.count * images
        starts = range(0, total, _CHUNK)
        batches = self._reading.augmented(
            phase,
            lambda start: np.arange(start, min(start + _CHUNK, total)) % images,
            starts,
            _VIEWS_SEED + self._plan.config.seed,
        )
        watched = self._interrupts.watching(batches, self._ranks)
        labels = []
        with tempfile.TemporaryFile() as file:  # the map outlives it
            for batch in tqdm(watched, "caching views", len(starts), leave=False, disable=None):
                labels.append(batch.labels)
                frozen = self._executor.run(self._programs[image_shape], {"inputs": batch.images})
                file.write(frozen["frozen"].clip(-_HALF_MAX, _HALF_MAX).astype(np.float16).data)
            self.labels = np.concatenate(labels).reshape(self.count, images, *labels[0].shape[1:])
            file.flush()
            shape = self.count, images, *self._shape_of(image_shape)
            return np.asarray(np.memmap(file, np.float16, "r", shape=shape))
