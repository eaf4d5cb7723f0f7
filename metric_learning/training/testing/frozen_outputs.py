"""The frozen blocks' outputs for images that a run embeds again and again: tests, and blends."""

import os
import tempfile
from collections.abc import Generator, Hashable
from contextlib import closing, suppress
from functools import cached_property

import numpy as np

from metric_learning.graph.embedding_net import FrozenInput
from metric_learning.graph.executor import Executor, Program
from metric_learning.models.table import MODELS
from metric_learning.readers.images import Images
from metric_learning.training.data.reading import BatchReader
from metric_learning.training.data.views import ViewCache, cache_bytes
from metric_learning.training.planning.plan import Plan
from metric_learning.training.planning.schedule import phase_at
from metric_learning.training.trainer import Trainer


class FrozenOutputs:
    """Whole batches in float32, so a test gives the bits of a pass from the pixels.

    They take some 400 kB an image, and so go to a file that has no name and ends with the process.
    """

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        reading: BatchReader,
        views: ViewCache,
        program: Program,
    ) -> None:
        self._executor, self._reading, self._program = executor, reading, program
        self._plan, self._views = plan, views
        self._batch_size = plan.config.test_batch_size
        self.input = FrozenInput(plan.config.frozen_stages, program.outputs["frozen"].shape[1:])
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._most_bytes = cache_bytes(plan.config)
        self._offsets: dict[Hashable, int] = {}

    @classmethod
    def where_they_pay(
        cls, plan: Plan, executor: Executor, reading: BatchReader, trainer: Trainer
    ) -> "FrozenOutputs | None":
        """A ResNet's early maps are too large for what they save, and a GPU outruns the disk."""
        config = plan.config
        is_transformer = MODELS[config.model].variant and not plan.own.backbone
        if executor.on_gpu or not (is_transformer and config.frozen_stages > 1):
            return None
        program = executor.build(plan.nets().frozen_part)
        # Blocks that were tuned before a resume froze them still change with the blend.
        if program.persistables["frozen"].keys() & trainer.first_weights.keys():
            return None
        return cls(plan, executor, reading, trainer.views, program)

    def batches(self, images: Images) -> Generator[np.ndarray, None, None]:
        """Training images come from the training views, where those are unchanged."""
        if not self._views.are_plain:
            return self._from_pixels(images)
        features = self._views.features(phase_at(self._plan.config, 0))[0]
        rows = [self._training_rows.get(images.key(row), -1) for row in range(len(images))]
        if -1 in rows:
            return self._from_pixels(images)
        size = self._batch_size
        starts = range(0, len(rows), size)
        return (features[rows[start : start + size]].astype(np.float32) for start in starts)

    @cached_property
    def _training_rows(self) -> dict[Hashable, int]:
        return {self._plan.images.key(row): row for row in range(len(self._plan.images))}

    def _from_pixels(self, images: Images) -> Generator[np.ndarray, None, None]:
        rows = np.arange(len(images))
        batches = [rows[start:][: self._batch_size] for start in rows[:: self._batch_size]]
        keys = [tuple(map(images.key, batch.tolist())) for batch in batches]
        offsets = [self._offsets.get(key) for key in keys]
        is_new = np.array([offset is None for offset in offsets], bool)
        new = images.take(rows[is_new[rows // self._batch_size]])
        with closing(self._reading.plain(new)) as pixels:
            for key, offset in zip(keys, offsets, strict=True):
                yield self._computed(key, next(pixels)) if offset is None else self._read(offset)

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int) -> np.ndarray:
        self._file.seek(offset)
        return np.load(self._file)

    def _computed(self, key: Hashable, pixels: np.ndarray) -> np.ndarray:
        outputs = self._executor.run(self._program, {"inputs": pixels})["frozen"]
        end = self._file.seek(0, os.SEEK_END)
        if end + outputs.nbytes <= self._most_bytes:
            with suppress(OSError):  # a full disk only costs time
                np.save(self._file, outputs)
                self._offsets[key] = end
        return outputs
