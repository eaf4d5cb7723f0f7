"""A model in use, whether it came as a checkpoint, by name or as an export."""

import logging
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from metric_learning.checkpoint.model import (
    AnyModel,
    BackboneFactory,
    Model,
    ModelTask,
    load_model,
    require_task,
)
from metric_learning.config.serving import (
    ExportOptions,
    RuntimeOptions,
    ServingOptions,
    given_among,
)
from metric_learning.config.validation import given_values, validated
from metric_learning.errors import InputError, RunError
from metric_learning.inference.batches import embeddings_of, fill_rows
from metric_learning.inference.export import export_model
from metric_learning.inference.export_format import export_at, read_export
from metric_learning.inference.inputs import Pictures, as_parts
from metric_learning.inference.int8 import (
    LEAST_IMAGES,
    loss_on_close_calls,
    report_loss,
    require_int8_layers,
)
from metric_learning.inference.runtimes import Runtime, require_onnx, start_runtime
from metric_learning.inference.shared_batches import SharedBatches
from metric_learning.messages import messages_shown
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.models.in_numpy import embedding_in_numpy
from metric_learning.readers.images import Images
from metric_learning.readers.loader import test_batches
from metric_learning.threads import limit_threads, thread_count

logger = logging.getLogger(__name__)
_FLOAT32 = "auto", "fp32"
_MOST_COST_IN_NUMPY, _LEAST_COST = 5e10, 1e9
"""In multiplications. Beyond this many, the time that NumPy loses pays for importing Paddle."""


class LoadedModel:
    """What an Embedder and a Finder share: a model, and the runtime that starts at first use."""

    _task: ModelTask

    def __init__(self, model: AnyModel, options: RuntimeOptions | None = None) -> None:
        require_task(model, self._task)
        self.model, self.options = model, options or RuntimeOptions()
        limit_threads(self.options.threads)
        self._started: Runtime | None = None
        self._starting = threading.Lock()
        self._checks_int8 = self.options.precision == "int8" and model.format == "weights"
        if self._checks_int8:
            require_int8_layers(model)

    @property
    def runtime(self) -> Runtime:
        """Paddle is imported, and the program built, only when the first image comes."""
        with self._starting:
            if self._started is None:
                self._started = start_runtime(self.model, self.options)
            return self._started

    def export(self, output: str | os.PathLike, **options: Any) -> None:
        """As the command does; `options` are `format`, `precision` and `false_match_rate`."""
        chosen = validated(ExportOptions, {"output": output, **options})
        export_model(self.model, chosen, self.model.calibration)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model.description}>"


class Embedder(LoadedModel):
    """Turns images into unit vectors, for any number of threads. Make one with `Embedder.load`."""

    _task = "embed"

    def __init__(self, model: AnyModel, options: RuntimeOptions | None = None) -> None:
        super().__init__(model, options)
        self._shared = SharedBatches(self.options.batch_size)
        self._cost_in_numpy = 0.0

    @classmethod
    def load(
        cls,
        checkpoint: str | os.PathLike | None = None,
        *,
        backbone: BackboneFactory | None = None,
        **options: Any,
    ) -> "Embedder":
        """A checkpoint, a run's folder or an export; or an untuned model, with `model="NAME"`.

        `options` are those of `embed`: image_shape, batch_size, precision and so on. `backbone`
        is for a checkpoint that was trained with a backbone of your own.
        """
        chosen = validated(ServingOptions, {"checkpoint": checkpoint, **options})
        return cls(*model_and_options(chosen, backbone))

    @property
    def width(self) -> int:
        """The length of the vectors."""
        return self.runtime.width

    def embed(self, images: Pictures) -> np.ndarray:
        """float32 [N, D] for one image or many: paths, Pillow images, arrays, folders, lists."""
        parts = as_parts(images)
        vectors = np.empty((sum(map(len, parts)), self.width), np.float32)
        ends = np.cumsum([len(part) for part in parts], dtype=int)
        for part, rows in zip(parts, np.split(vectors, ends), strict=False):
            self._embed_into(rows, part)
        _require_finite(vectors, self.model)
        if self._checks_int8 and parts:
            self._check_int8(parts[0], vectors[: len(parts[0])])
        return vectors

    __call__ = embed

    def _check_int8(self, images: Images, vectors: np.ndarray) -> None:
        """Once, on the first labelled images that are enough to show the allowed loss."""
        if images.labels is None or len(images) < LEAST_IMAGES:
            return
        floats = Embedder(self.model, self.options.model_copy(update={"precision": "auto"}))
        with messages_shown(logging.WARNING):  # the weights' notices have been given
            loss = loss_on_close_calls(
                embeddings_of(images, vectors), lambda rows: floats.embed(images.take(rows))
            )
        if loss is not None:
            self._checks_int8 = False
            report_loss(loss, f"these {len(images)} images, judged by their closest calls")

    def _embed_into(self, vectors: np.ndarray, images: Images) -> None:
        size, workers = self.options.batch_size, self.options.num_workers
        count = -(-len(images) // size)
        if workers is None:  # one batch has nothing to be read ahead of
            workers = 0 if count == 1 else min(8, max(1, thread_count() // 2))
        with closing(test_batches(images, self.model.fit, size, workers)) as batches:
            bar = tqdm(batches, "embedding", count, leave=False, disable=None, delay=0.5)
            fill_rows({"embeddings": vectors}, partial(self._shared.run, self.runtime.run), bar)


# What the package needs of an Embedder, and users do not, is kept off the public class.


def embed_queries(embedder: Embedder, parts: Sequence[Images]) -> np.ndarray:
    """As `embed`. A process's first few go through NumPy, so that they need not wait for Paddle."""
    model, device = embedder.model, embedder.options
    is_free = not device.use_gpu and device.kernels == "auto" and device.precision in _FLOAT32
    is_whole = isinstance(model, Model) and not model.is_pretrained and model.name != "Custom"
    if "paddle" in sys.modules or not (is_free and is_whole):
        return embedder.embed(parts)
    assert isinstance(model, Model)
    own = model.architecture
    embedder._cost_in_numpy += sum(map(len, parts)) * max(own.cost, _LEAST_COST)
    if embedder._cost_in_numpy > _MOST_COST_IN_NUMPY:
        return embedder.embed(parts)
    options = own.pooling, own.blocks, own.kept_tokens
    images = (batch[0] for part in parts for batch in test_batches(part, model.fit, 1, workers=0))
    with np.errstate(all="ignore"):
        vectors = np.stack(
            [embedding_in_numpy(own.model, model.weights, x, *options) for x in images]
        )
    _require_finite(vectors, model)
    return vectors


def _require_finite(vectors: np.ndarray, model: AnyModel) -> None:
    if not np.isfinite(vectors).all():
        raise RunError(f"{model.description} gives NaN. Use an earlier checkpoint.")


def embed_with_labels(embedder: Embedder, images: Images) -> Embeddings:
    return embeddings_of(images, embedder.embed(images), embedder.model.fingerprint)


def as_embedder(model: Embedder | str | os.PathLike, /, **options: Any) -> Embedder:
    if not isinstance(model, Embedder):
        return Embedder.load(model, **options)
    if options:
        raise InputError(f"{', '.join(options)}: give this to Embedder.load instead.")
    return model


def open_embedder(options: ServingOptions, backbone: BackboneFactory | None = None) -> Embedder:
    return Embedder(*model_and_options(options, backbone))


def model_and_options(
    options: ServingOptions, backbone: BackboneFactory | None = None
) -> tuple[AnyModel, RuntimeOptions]:
    return _chosen_model(options, backbone), RuntimeOptions(**given_among(options, RuntimeOptions))


def _chosen_model(options: ServingOptions, backbone: BackboneFactory | None) -> AnyModel:
    folder = export_at(options.checkpoint) if options.checkpoint else None
    if folder is None:
        return load_model(options, backbone)
    export = read_export(folder)
    if export.card.format == "onnx":
        require_onnx("onnxruntime")
    fixed: dict[str, list[Any]] = {
        "model": [export.card.model],
        "image_shape": [export.card.image_shape],
        "embedding_size": [export.card.embedding_size],
        "pretrained_model": [],
        "use_gpu": [False, None],
        "precision": ["auto", export.card.precision],
        "kernels": ["auto", "stock"],
    }
    for name, value in given_values(options).items():
        if name in fixed and value not in fixed[name]:
            raise InputError(
                f"--{name} cannot change {folder}: an export runs as it was written, on a CPU "
                f"in {export.card.precision}. Leave the option out, or give the checkpoint."
            )
    logger.info("Using the export %s.", folder)
    return export
