"""A model in use: images to vectors, whether it came as a checkpoint, by name or as an export."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from joblib import cpu_count
from tqdm import tqdm

from metric_learning.checkpoint.format import DataRecord, Progress, Record, write_checkpoint
from metric_learning.checkpoint.model import Model
from metric_learning.config.model import DeviceOptions
from metric_learning.errors import RunError
from metric_learning.evaluation.calibration import CALIBRATION_FILE, Calibration
from metric_learning.evaluation.embeddings import Embeddings
from metric_learning.inference.impostors import IMPOSTORS_FILE, pack_impostors, unpack_impostors
from metric_learning.readers.fit import Fit
from metric_learning.readers.images import Images
from metric_learning.readers.loader import test_batches

if TYPE_CHECKING:
    from metric_learning.graph.encoder import Encoder

NOT_TRAINED = DataRecord(fingerprint="", classes=[], split={})

Forward = Callable[[np.ndarray], np.ndarray]
"""A uint8 batch, [batch, height, width, channels], to its unit vectors."""


@dataclass(frozen=True)
class ModelFacts:
    """What is known of a model without running it."""

    description: str
    fingerprint: str
    """Equal for two models exactly when their vectors may be compared."""
    fit: Fit
    data: DataRecord
    calibration: Calibration | None
    strangers: Embeddings | None


def embeddings_of(images: Images, vectors: np.ndarray, model: str | None = None) -> Embeddings:
    columns = images.labels, images.paths, images.identities, images.groups, images.categories
    return Embeddings(vectors, *columns, model=model)


class ServedModel(ABC):
    """Paddle is imported, and the program built, only when the first image comes."""

    def __init__(self, facts: ModelFacts, device: DeviceOptions, batch_size: int) -> None:
        self.facts, self.device, self.batch_size = facts, device, batch_size

    @abstractmethod
    def _start(self) -> Forward: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Writes all that is needed to serve it, and nothing that only training needs."""

    @cached_property
    def forward(self) -> Forward:
        return self._start()

    @property
    def width(self) -> int:
        channels, height, width = self.facts.fit.shape
        return self.forward(np.zeros((1, height, width, channels), np.uint8)).shape[1]

    def vectors(self, images: Images) -> np.ndarray:
        workers = self.device.num_workers
        workers = min(8, max(1, cpu_count() // 2)) if workers is None else workers
        vectors = np.empty((len(images), self.width), np.float32)
        batches = test_batches(images, self.facts.fit, self.batch_size, workers)
        bar = tqdm(total=len(images), desc="embedding", disable=None, leave=False, delay=0.5)
        with closing(batches), bar:
            for start, batch in zip(range(0, len(images), self.batch_size), batches, strict=True):
                vectors[start : start + len(batch)] = self.forward(batch)
                bar.update(len(batch))
        if not np.isfinite(vectors).all():
            raise RunError(f"{self.facts.description} gives NaN. Use an earlier checkpoint.")
        return vectors

    def embeddings(self, images: Images) -> Embeddings:
        return embeddings_of(images, self.vectors(images), self.facts.fingerprint)


class NetworkModel(ServedModel):
    """Weights, run by our own test program."""

    def __init__(self, model: Model, device: DeviceOptions, batch_size: int) -> None:
        config, checkpoint = model.config, model.checkpoint
        calibration, strangers = None, None
        # At another image size the scores are other scores.
        if checkpoint and checkpoint.config.image_shape == config.image_shape:
            if checkpoint.has(CALIBRATION_FILE):
                calibration = Calibration.from_dict(json.loads(checkpoint.read(CALIBRATION_FILE)))
            if checkpoint.has(IMPOSTORS_FILE):
                strangers = unpack_impostors(checkpoint.read(IMPOSTORS_FILE))
        source = "random weights" if model.source.lower() == "none" else model.source
        facts = ModelFacts(
            f"{config.model} ({source})",
            _fingerprint(model),
            Fit(config.image_shape, config.resize_mode),
            checkpoint.record.data if checkpoint else NOT_TRAINED,
            calibration,
            strangers,
        )
        super().__init__(facts, device, batch_size)
        self.model = model

    def encoder_on(self, device: DeviceOptions) -> "Encoder":
        from metric_learning.graph.encoder import Encoder
        from metric_learning.graph.executor import Executor

        return Encoder.of(self.model, Executor(device))

    @cached_property
    def _encoder(self) -> "Encoder":
        return self.encoder_on(self.device)

    @property
    def width(self) -> int:
        return self._encoder.width

    def _start(self) -> Forward:
        encoder = self._encoder
        return lambda batch: encoder.embed([batch])

    def save(self, folder: Path) -> None:
        # From the scope, since it also has whatever was not in the file and began at random.
        weights = self._encoder.executor.read(self._encoder.program.persistables["weights"])
        options = self.model.config.model_dump(mode="json")
        record = Record(options=options, data=self.facts.data, progress=Progress())
        calibration = self.facts.calibration
        files = {CALIBRATION_FILE: calibration.as_json()} if calibration else {}
        if self.facts.strangers:
            files[IMPOSTORS_FILE] = pack_impostors(self.facts.strangers)
        write_checkpoint(folder, record, {"weights": weights}, files)


def _fingerprint(model: Model) -> str:
    """Indexes and embeddings files store this, so what goes into it must never change."""
    config = model.config
    shaping = [config.model, config.image_shape, config.resize_mode, config.embedding_size]
    digest = hashlib.sha256(json.dumps([*shaping, config.pooling, config.bn_neck]).encode())
    for name in sorted(model.weights):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(model.weights[name]).data)
    return digest.hexdigest()[:32]
