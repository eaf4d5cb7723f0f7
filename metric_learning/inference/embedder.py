"""Opening a model, from flags or from Python."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.checkpoint.model import BackboneFactory, load_model
from metric_learning.config.model import DeviceOptions
from metric_learning.config.serving import ExportOptions, ServingOptions
from metric_learning.config.validation import given_values, validated
from metric_learning.errors import InputError
from metric_learning.inference.export import export_model
from metric_learning.inference.exported import ExportedModel, export_at
from metric_learning.inference.inputs import Pictures, as_parts
from metric_learning.inference.runtime import NetworkModel, ServedModel

logger = logging.getLogger(__name__)


def open_model(options: ServingOptions, backbone: BackboneFactory | None = None) -> ServedModel:
    device = DeviceOptions(**{name: getattr(options, name) for name in DeviceOptions.model_fields})
    folder = export_at(options.checkpoint) if options.checkpoint else None
    if folder is None:
        return NetworkModel(load_model(options, backbone), device, options.batch_size)
    export = ExportedModel(folder, device, options.batch_size)
    fixed: dict[str, list[Any]] = {
        "model": [export.card.model],
        "image_shape": [export.card.image_shape],
        "embedding_size": [export.width],
        "pretrained_model": [],
        "use_gpu": [False],
        "precision": ["auto", "fp32"],
        "kernels": ["auto", "stock"],
    }
    for name, value in given_values(options).items():
        if name in fixed and value not in fixed[name]:
            raise InputError(
                f"--{name} cannot change {folder}: an export runs as it was written, on a CPU "
                "in fp32. Leave the option out, or give the checkpoint."
            )
    logger.info("Using the export %s.", folder)
    return export


class Embedder:
    """Turns images into unit vectors. Make one with `Embedder.load`."""

    def __init__(self, served: ServedModel) -> None:
        self._served = served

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
        return cls(
            open_model(validated(ServingOptions, {"checkpoint": checkpoint, **options}), backbone)
        )

    def embed(self, images: Pictures) -> np.ndarray:
        """float32 [N, D] for one image or many: paths, Pillow images, arrays, folders, lists."""
        vectors = [self._served.vectors(part) for part in as_parts(images)]
        return np.concatenate([np.empty((0, self._served.width), np.float32), *vectors])

    __call__ = embed

    def export(self, output: str | os.PathLike, **options: Any) -> None:
        """As the command does; `options` are `format` and `false_match_rate`."""
        chosen = validated(ExportOptions, {"output": output, **options})
        model = self._served
        rate, calibration = chosen.false_match_rate, model.facts.calibration
        export_model(model, Path(output), chosen.format, rate, calibration)

    def __repr__(self) -> str:
        return f"<Embedder: {self._served.facts.description}>"


def served_model(model: Embedder | str | os.PathLike) -> ServedModel:
    return (model if isinstance(model, Embedder) else Embedder.load(model))._served
