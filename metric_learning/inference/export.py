"""Writes a model as a Paddle inference model or as ONNX, and runs the result before keeping it."""

import logging
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metric_learning.atomic import new_folder, sync_folder
from metric_learning.checkpoint.format import NOT_TRAINED, DataRecord
from metric_learning.checkpoint.lineage import split_without_names
from metric_learning.config.model import DeviceOptions
from metric_learning.config.serving import ExportOptions
from metric_learning.errors import InputError, RunError
from metric_learning.inference.export_format import (
    CARDS,
    HISTORY,
    KNOWN_FILES,
    MODEL_FILES,
    OUTPUTS,
    AnyModel,
    Export,
    ExportCard,
    Provenance,
    checksums_in,
    read_export,
)
from metric_learning.inference.int8 import require_int8_layers
from metric_learning.inference.runtimes import Runtime, require_onnx, start_runtime
from metric_learning.inference.to_onnx import convert_to_onnx, quantize_onnx
from metric_learning.messages import messages_shown
from metric_learning.metrics.calibration import Calibration
from metric_learning.metrics.impostors import IMPOSTORS_FILE, pack_impostors
from metric_learning.store.location import DATABASE_FILE
from metric_learning.writable import check_folder_writable

TOLERANCES = {"fp32": 1e-3, "int8": 0.3}
"""The greatest distance allowed between the model's and the export's unit vectors."""
CHECKED_BATCH_SIZES = (1, 3)
_INPUT = "inputs"
_OF_A_GALLERY = re.compile(
    rf"rule\.(py|npz)|__pycache__|originals|model-.*|{re.escape(DATABASE_FILE)}.*"
)
"""What an export of an index holds beside the model."""
_PLAIN_CPU = DeviceOptions(use_gpu=False, kernels="stock", precision="fp32")


class Exported(NamedTuple):
    card: ExportCard
    distance: float
    """How far its vectors are from the model's."""


def check_export(model: AnyModel, options: ExportOptions) -> None:
    """Everything that can be refused before the work starts."""
    folder, file_format = options.output, options.format
    check_folder_writable(folder, "--output")
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    others = [name for name in present - KNOWN_FILES if not _OF_A_GALLERY.fullmatch(name)]
    if present and (others or not present & {*CARDS.values()}):
        raise InputError(
            f"--output: {folder} holds files that are not an earlier export's. Give a new folder."
        )
    if folder.resolve() == Path.cwd():
        raise InputError("--output is the current folder. Give a new one, such as `exported`.")
    if file_format == "onnx":
        require_onnx("paddle2onnx", "onnxruntime")
    if (model.format, file_format) == ("onnx", "paddle"):
        raise InputError(
            f"{model.description} is ONNX, which cannot go back. Export the checkpoint."
        )
    if isinstance(model, Export) and model.precision == "int8":
        raise InputError(f"{model.description} is quantised already. Export the checkpoint.")
    if model.task == "find" and (
        options.precision == "int8" or "false_match_rate" in options.model_fields_set
    ):
        raise InputError(
            "--precision int8 and --false_match_rate are not for a finder. Leave them out."
        )
    if options.precision == "int8":
        require_onnx("onnx_ir")
        require_int8_layers(model)


def export_model(
    model: AnyModel,
    options: ExportOptions,
    calibration: Calibration | None,
    of_index: bool = False,
) -> Exported:
    """Only an export `of_index` says anything of the training data: a model's may be given away."""
    check_export(model, options)
    folder, file_format, false_match_rate = options.output, options.format, options.false_match_rate
    is_chosen = "false_match_rate" in options.model_fields_set
    if calibration and is_chosen and false_match_rate < calibration.lowest_rate:
        logging.getLogger(__name__).warning(
            "%s can show no false match rate below %.2g. Calibrate on more images.",
            *(calibration, calibration.lowest_rate),
        )
    with new_folder(folder.resolve()) as partial:
        reference = start_runtime(model, _PLAIN_CPU)
        _write_program(model, partial)
        if not (partial / MODEL_FILES[file_format][0]).exists():
            convert_to_onnx(partial, OUTPUTS[model.task])
        if options.precision == "int8":
            quantize_onnx(partial)
        data = _anonymous(model.data) if model.data.classes and not of_index else model.data
        history = Provenance(data=data, calibration=calibration)
        (partial / HISTORY).write_text(history.model_dump_json(), "utf-8")
        if model.impostors and of_index:
            (partial / IMPOSTORS_FILE).write_bytes(pack_impostors(model.impostors))
        card = ExportCard.model_validate(
            {
                "format": file_format,
                "precision": options.precision,
                "model": model.name,
                "fingerprint": model.fingerprint,
                "input": _INPUT,
                "image_shape": model.fit.shape,
                "resize_mode": model.fit.mode,
                "embedding_size": reference.width,
                "threshold": calibration and calibration.threshold(false_match_rate),
                "false_match_rate": calibration and false_match_rate,
                "threshold_gallery_images": calibration and calibration.gallery_images,
                "threshold_limits": calibration and _limits(calibration),
                "checksums": checksums_in(partial),
            }
            | (
                {"embedding_size": None, "threshold": model.box_threshold}
                if model.task == "find"
                else {}
            )
        )
        (partial / CARDS[model.task]).write_text(card.model_dump_json(indent=2), "utf-8")
        distance = _distance(reference, read_export(partial))
        if not distance <= TOLERANCES[card.precision]:
            raise RunError(
                f"the export's outputs are {distance:.2g} away from those of "
                f"{model.description}, so it was not kept. Try the other --format."
            )
        sync_folder(partial, with_files=True)
    return Exported(card, distance)


def _anonymous(data: DataRecord) -> DataRecord:
    """Enough for `eval` to find the held-out part of the data that it was trained on."""
    kept = data.model_dump(include={"fingerprint", "is_catalogue"})
    return NOT_TRAINED.model_copy(update=kept | {"split": split_without_names(data)})


def _limits(calibration: Calibration) -> str:
    return (
        f"The threshold rests on {calibration}, searching a gallery of "
        f"{calibration.gallery_images} images. With a larger gallery, or other classes, it may "
        "give most unknown queries a label. `export --index` calibrates it on the real gallery."
    )


def _write_program(model: AnyModel, folder: Path) -> None:
    if isinstance(model, Export):
        for file in model.model_files:
            shutil.copyfile(file, folder / file.name)
        return
    from metric_learning.inference.export_graph import save_inference_model  # imports Paddle

    with messages_shown(logging.ERROR):  # the weights' notices have just been given
        save_inference_model(model, _PLAIN_CPU, folder / "inference")


def _distance(reference: Runtime, export: Export) -> float:
    channels, height, width = export.fit.shape
    exported = start_runtime(export, _PLAIN_CPU)
    rng = np.random.default_rng(0)
    distances = []
    for size in CHECKED_BATCH_SIZES:
        # Patches of colour with some noise: plain noise would give every image the same vector.
        patches = rng.integers(224, size=(size, 5, 5, channels))
        batch = patches[:, np.arange(height) * 5 // height][:, :, np.arange(width) * 5 // width]
        batch = np.ascontiguousarray(batch + rng.integers(32, size=batch.shape), np.uint8)
        ours, theirs = (each.run(batch)[OUTPUTS[export.task]] for each in (reference, exported))
        distances.append(np.linalg.norm(ours - theirs, axis=-1))
    return float(np.concatenate(distances).max())
