"""An export's folder, as plain data."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from safetensors import SafetensorError

from metric_learning.checkpoint.format import NOT_TRAINED, DataRecord
from metric_learning.checkpoint.model import USUAL_BOX_THRESHOLD, Model, ModelTask
from metric_learning.config.images import ResizeMode
from metric_learning.config.model import ImageShape
from metric_learning.errors import InputError
from metric_learning.metrics.calibration import Calibration
from metric_learning.metrics.embeddings import Embeddings
from metric_learning.metrics.impostors import IMPOSTORS_FILE, unpack_impostors
from metric_learning.readers.fit import Fit

FORMAT_VERSION = 1
CARD = "embedder.json"
HISTORY = "provenance.json"
GALLERY = "gallery.npz"
CARDS = {"embed": CARD, "find": "finder.json"}
OUTPUTS = {"embed": "embeddings", "find": "boxes"}
MODEL_FILES = {"paddle": ("inference.json", "inference.pdiparams"), "onnx": ("model.onnx",)}
_CHECKED_FILES = {HISTORY, GALLERY, IMPOSTORS_FILE, *MODEL_FILES["paddle"], *MODEL_FILES["onnx"]}
KNOWN_FILES = {*CARDS.values(), *_CHECKED_FILES}


class ExportCard(BaseModel):
    """embedder.json or finder.json: all that another program must know to use the model."""

    format_version: int = FORMAT_VERSION
    format: Literal["paddle", "onnx"]
    precision: Literal["fp32", "int8"] = "fp32"
    model: str
    fingerprint: str
    input: str
    input_layout: str = "uint8 [batch, height, width, channels], RGB or grey, not normalised"
    image_shape: ImageShape
    resize_mode: ResizeMode
    embedding_size: int | None
    """A finder has none."""
    threshold: float | None
    false_match_rate: float | None
    threshold_gallery_images: int | None
    """The threshold gives that rate against a gallery of about this size."""
    threshold_limits: str | None = None
    checksums: dict[str, int] = {}
    """CRC-32 of each other file. The earliest exports have none."""


class Provenance(BaseModel):
    """provenance.json: only our own commands read it, and they can do without."""

    data: DataRecord = NOT_TRAINED
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Export:
    """It says of itself what a `Model` does."""

    folder: Path
    task: ModelTask
    card: ExportCard
    data: DataRecord
    calibration: Calibration | None
    impostors: Embeddings | None
    checkpoint = None

    @property
    def name(self) -> str:
        return self.card.model

    @property
    def format(self) -> Literal["paddle", "onnx"]:
        return self.card.format

    @property
    def precision(self) -> str:
        return self.card.precision

    @property
    def box_threshold(self) -> float:
        return self.card.threshold or USUAL_BOX_THRESHOLD

    @property
    def description(self) -> str:
        return f"{self.card.model} ({self.folder})"

    @property
    def fit(self) -> Fit:
        return Fit(self.card.image_shape, self.card.resize_mode)

    @property
    def fingerprint(self) -> str:
        return self.card.fingerprint

    @property
    def model_files(self) -> list[Path]:
        return [self.folder / name for name in MODEL_FILES[self.card.format]]


AnyModel = Model | Export


def export_at(path: Path) -> Path | None:
    """The export that `path` is, or is a file of."""
    folder = path.parent if path.is_file() else path
    return folder if any((folder / card).is_file() for card in CARDS.values()) else None


def checksums_in(folder: Path) -> dict[str, int]:
    files = [folder / name for name in sorted(_CHECKED_FILES)]
    return {file.name: zlib.crc32(file.read_bytes()) for file in files if file.is_file()}


def read_export(folder: Path) -> Export:
    task: ModelTask = "find" if (folder / CARDS["find"]).is_file() else "embed"
    try:
        document = json.loads((folder / CARDS[task]).read_bytes())
        is_known = document["format_version"] <= FORMAT_VERSION
        export = _parsed(folder, task, document) if is_known else None
    except (ValueError, KeyError, TypeError, RecursionError, SafetensorError):
        raise InputError(f"the export {folder} has a damaged file. Export it again.") from None
    if export is None:
        raise InputError(
            f"{folder} has format {document['format_version']}, from a later release. "
            "Upgrade paddle-metric-learning."
        )
    if missing := [file.name for file in export.model_files if not file.is_file()]:
        raise InputError(f"{folder} lacks {missing[0]}. Copy the whole folder, or export again.")
    for name, found in checksums_in(folder).items():
        if export.card.checksums.get(name, found) != found:
            raise InputError(
                f"the export {folder} is damaged: {name} is not as it was written. "
                "Export it again, or restore it from a copy."
            )
    return export


def _parsed(folder: Path, task: ModelTask, card: object) -> Export:
    history, impostors = folder / HISTORY, folder / IMPOSTORS_FILE
    provenance = Provenance.model_validate_json(history.read_bytes() if history.exists() else "{}")
    return Export(
        folder,
        task,
        ExportCard.model_validate(card),
        provenance.data,
        provenance.calibration,
        unpack_impostors(impostors.read_bytes()) if impostors.exists() else None,
    )
