"""A model in use, whether it came as a checkpoint, by name or as an export."""

import logging
import os
import threading
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from metric_learning.checkpoint.model import (
    BackboneFactory,
    Model,
    ModelTask,
    load_model,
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
from metric_learning.inference.export_format import AnyModel, export_at, read_export
from metric_learning.inference.inputs import Pictures, as_parts
from metric_learning.inference.int8 import (
    CHECKED_IMAGES,
    LEAST_CHECKED_IMAGES,
    MOST_ERROR,
    has_int8_layers,
    relative_error,
    require_int8_layers,
)
from metric_learning.inference.runtimes import Runtime, require_onnx, start_runtime
from metric_learning.inference.shared_batches import SharedBatches
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.readers.images import Images
from metric_learning.readers.loader import test_batches
from metric_learning.threads import limit_threads, thread_count

logger = logging.getLogger(__name__)
_IMAGES_THAT_REPAY_A_CHECK = 128
"""From so many on, int8 saves more time than its check takes."""


class LoadedModel:
    """What an Embedder and a Finder share: a model, and the runtime that starts at first use."""

    _task: ModelTask
    _refusal: str
    """Of a model for the other task."""

    def __init__(self, model: AnyModel, options: RuntimeOptions | None = None) -> None:
        if model.task != self._task:
            raise InputError(f"{model.description} {self._refusal}")
        self.model, self.options = model, options or RuntimeOptions()
        limit_threads(self.options.threads)
        self._started: Runtime | None = None
        self._starting = threading.Lock()
        if self.options.precision == "int8":
            require_int8_layers(model)
        given = self.options.precision
        self.precision = (model.precision or given) if given == "auto" else given
        """As given, or else as stored or chosen for the model. `auto` is the CPU's best float."""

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
    _refusal = (
        "is a finder: it gives boxes, and this needs vectors. Give an embedding model here; a "
        "finder goes to `index add --finder`."
    )

    def __init__(self, model: AnyModel, options: RuntimeOptions | None = None) -> None:
        super().__init__(model, options)
        self._shared = SharedBatches(self.options.batch_size)
        self._is_checked, self._is_fixed = False, model.precision is not None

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
        if not self._is_fixed and sum(map(len, parts)) >= _IMAGES_THAT_REPAY_A_CHECK:
            self.choose_precision(max(parts, key=len))
        self._is_fixed = True  # so that an image gets the same vector from every call
        vectors = np.empty((sum(map(len, parts)), self.width), np.float32)
        ends = np.cumsum([len(part) for part in parts], dtype=int)
        for part, rows in zip(parts, np.split(vectors, ends), strict=False):
            self._embed_into(rows, part)
        _require_finite(vectors, self.model)
        return vectors

    __call__ = embed

    def choose_precision(self, images: Images) -> None:
        """Lets `auto` take int8, if on a sample of these images it gives the floats' vectors."""
        model, is_open = self.model, self.precision == "auto" and not self._is_checked
        if not (is_open and isinstance(model, Model) and has_int8_layers(model)):
            return
        from metric_learning.graph.encoder import Encoder  # imports Paddle

        floats, count = self.runtime, min(len(images), CHECKED_IMAGES)
        assert isinstance(floats, Encoder)
        if count < LEAST_CHECKED_IMAGES or (rounded := floats.in_int8(model)) is None:
            return
        sample = images.take(np.arange(count) * len(images) // count)
        batches = list(test_batches(sample, model.fit, self.options.batch_size, workers=0))

        def vectors_from(encoder: Encoder) -> np.ndarray:
            vectors = np.concatenate([encoder.run(batch)["embeddings"] for batch in batches])
            encoder.executor.operators.weights_changed()  # frees the weights that it packed
            return vectors

        error = relative_error(vectors_from(floats), vectors_from(rounded))
        self._is_checked = True
        if error <= MOST_ERROR:
            self._started, self.precision = rounded, "int8"
        logger.info(
            "Using %s: on %d photos, int8 moves a vector %.0f%% of the way to its neighbour.",
            *("int8" if self.precision == "int8" else "floats", count, 100 * error),
        )

    def _embed_into(self, vectors: np.ndarray, images: Images) -> None:
        size, workers = self.options.batch_size, self.options.num_workers
        count = -(-len(images) // size)
        if workers is None:  # one batch has nothing to be read ahead of
            workers = 0 if count == 1 else min(8, max(1, thread_count() // 2))
        with closing(test_batches(images, self.model.fit, size, workers)) as batches:
            bar = tqdm(batches, "embedding", count, leave=False, disable=None, delay=0.5)
            fill_rows({"embeddings": vectors}, partial(self._shared.run, self.runtime.run), bar)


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
        "resize_mode": [export.card.resize_mode],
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
