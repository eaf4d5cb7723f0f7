"""Writes a model as a Paddle inference model or as ONNX, and runs the result before keeping it."""

import logging
import shutil
from pathlib import Path

import numpy as np

from metric_learning.atomic import new_folder, sync_folder
from metric_learning.config.model import DeviceOptions
from metric_learning.errors import InputError, RunError
from metric_learning.evaluation.calibration import Calibration
from metric_learning.inference.exported import (
    CARD,
    HISTORY,
    MODEL_FILES,
    OTHER_FILES,
    Card,
    ExportedModel,
    Provenance,
    require_onnx,
)
from metric_learning.inference.impostors import IMPOSTORS_FILE, pack_impostors
from metric_learning.inference.runtime import Forward, NetworkModel, ServedModel
from metric_learning.inference.to_onnx import convert_to_onnx
from metric_learning.messages import messages_shown
from metric_learning.writable import check_folder_writable

TOLERANCE = 1e-3
"""The greatest distance allowed between the model's and the export's unit vectors."""
CHECKED_BATCH_SIZES = (1, 3)
_INPUT = "inputs"
_PORTABLE = DeviceOptions(use_gpu=False, kernels="stock", precision="fp32")


def check_export(model: ServedModel, folder: Path, file_format: str) -> None:
    """Everything that can be refused before the work starts."""
    check_folder_writable(folder, "--output")
    ours = {*OTHER_FILES, *MODEL_FILES["paddle"], *MODEL_FILES["onnx"]}
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if present and not (CARD in present and present <= ours):
        raise InputError(
            f"--output: {folder} holds files that are not an earlier export's. Give a new folder."
        )
    if folder.resolve() == Path.cwd():
        raise InputError("--output is the current folder. Give a new one, such as `exported`.")
    if file_format == "onnx":
        require_onnx("paddle2onnx", "onnxruntime")
    if isinstance(model, ExportedModel) and (model.card.format, file_format) == ("onnx", "paddle"):
        raise InputError(f"{model.folder} is ONNX, which cannot go back. Export the checkpoint.")


def export_model(
    model: ServedModel,
    folder: Path,
    file_format: str,
    false_match_rate: float,
    calibration: Calibration | None,
) -> tuple[Card, float]:
    """The export's card, and how far its vectors are from the model's."""
    check_export(model, folder, file_format)
    with new_folder(folder.resolve()) as partial:
        if isinstance(model, NetworkModel):
            reference, width, name = *_write_paddle(model, partial), model.model.config.model
        else:
            assert isinstance(model, ExportedModel)
            reference, width, name = model.forward, model.width, model.card.model
            for file in model.files:
                shutil.copyfile(file, partial / file.name)
        if not (partial / MODEL_FILES[file_format][0]).exists():
            convert_to_onnx(partial)
        card = Card.model_validate(
            {
                "format": file_format,
                "model": name,
                "fingerprint": model.facts.fingerprint,
                "input": _INPUT,
                "image_shape": model.facts.fit.shape,
                "resize_mode": model.facts.fit.mode,
                "embedding_size": width,
                "threshold": calibration and calibration.threshold(false_match_rate),
                "false_match_rate": calibration and false_match_rate,
                "threshold_gallery_images": calibration and calibration.gallery_images,
            }
        )
        history = Provenance(data=model.facts.data, calibration=calibration)
        (partial / CARD).write_text(card.model_dump_json(indent=2), "utf-8")
        (partial / HISTORY).write_text(history.model_dump_json(), "utf-8")
        if model.facts.strangers:
            (partial / IMPOSTORS_FILE).write_bytes(pack_impostors(model.facts.strangers))
        distance = _distance(reference, ExportedModel(partial, _PORTABLE, model.batch_size))
        if not distance <= TOLERANCE:
            raise RunError(
                f"the export's vectors are {distance:.2g} away from those of "
                f"{model.facts.description}, so it was not kept. Try the other --format."
            )
        sync_folder(partial, with_files=True)
    return card, distance


def _write_paddle(model: NetworkModel, folder: Path) -> tuple[Forward, int]:
    encoder = model.encoder_on(_PORTABLE)
    from metric_learning.inference.export_graph import save_inference_model  # imports Paddle

    with messages_shown(logging.ERROR):  # the weights' notices have just been given
        save_inference_model(model.model, _PORTABLE, folder / "inference")
    return lambda batch: encoder.embed([batch]), encoder.width


def _distance(reference: Forward, export: ExportedModel) -> float:
    channels, height, width = export.facts.fit.shape
    rng = np.random.default_rng(0)
    distances = []
    for size in CHECKED_BATCH_SIZES:
        # Patches of colour with some noise: plain noise would give every image the same vector.
        patches = rng.integers(224, size=(size, 5, 5, channels))
        batch = patches[:, np.arange(height) * 5 // height][:, :, np.arange(width) * 5 // width]
        batch = np.ascontiguousarray(batch + rng.integers(32, size=batch.shape), np.uint8)
        distances.append(np.linalg.norm(reference(batch) - export.forward(batch), axis=1))
    return float(np.concatenate(distances).max())
