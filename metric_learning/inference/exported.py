"""An export's folder, and running it as another program would."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
from joblib import cpu_count
from pydantic import BaseModel
from safetensors import SafetensorError

from metric_learning.checkpoint.format import DataRecord
from metric_learning.config.images import ResizeMode
from metric_learning.config.model import DeviceOptions, ImageShape
from metric_learning.errors import InputError
from metric_learning.evaluation.calibration import Calibration
from metric_learning.evaluation.embeddings import Embeddings
from metric_learning.inference.impostors import IMPOSTORS_FILE, unpack_impostors
from metric_learning.inference.runtime import NOT_TRAINED, Forward, ModelFacts, ServedModel
from metric_learning.kernels.startup import prepare_process
from metric_learning.readers.fit import Fit

FORMAT_VERSION = 1
CARD, HISTORY = "embedder.json", "provenance.json"
OTHER_FILES = (CARD, HISTORY, IMPOSTORS_FILE)
MODEL_FILES = {"paddle": ("inference.json", "inference.pdiparams"), "onnx": ("model.onnx",)}


class Card(BaseModel):
    """embedder.json: all that another program must know to use the model."""

    format_version: int = FORMAT_VERSION
    format: Literal["paddle", "onnx"]
    model: str
    fingerprint: str
    input: str
    input_layout: str = "uint8 [batch, height, width, channels], RGB or grey, not normalised"
    image_shape: ImageShape
    resize_mode: ResizeMode
    embedding_size: int
    threshold: float | None
    false_match_rate: float | None
    threshold_gallery_images: int | None
    """The threshold gives that rate against a gallery of about this size."""


class Provenance(BaseModel):
    """provenance.json: only our own commands read it, and they can do without."""

    data: DataRecord = NOT_TRAINED
    calibration: Calibration | None = None


def export_at(path: Path) -> Path | None:
    """The export that `path` is, or is a file of."""
    folder = path.parent if path.is_file() else path
    return folder if (folder / CARD).is_file() else None


def require_onnx(*modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"ONNX needs {' and '.join(missing)}: pip install 'paddle-metric-learning[onnx]'."
        )


def _read(folder: Path) -> tuple[Card, Provenance, Embeddings | None]:
    try:
        document = json.loads((folder / CARD).read_bytes())
        if document["format_version"] <= FORMAT_VERSION:
            history = (folder / HISTORY).read_bytes() if (folder / HISTORY).exists() else "{}"
            file = folder / IMPOSTORS_FILE
            strangers = unpack_impostors(file.read_bytes()) if file.exists() else None
            return Card.model_validate(document), Provenance.model_validate_json(history), strangers
    except (ValueError, KeyError, TypeError, RecursionError, SafetensorError):
        raise InputError(f"the export {folder} has a damaged file. Export it again.") from None
    raise InputError(
        f"{folder} has format {document['format_version']}, from a later release. "
        "Upgrade paddle-metric-learning."
    )


class ExportedModel(ServedModel):
    """Runs the exported file itself, on a CPU in fp32: its scores are what a deployment gets."""

    def __init__(self, folder: Path, device: DeviceOptions, batch_size: int) -> None:
        self.card, history, strangers = _read(folder)
        self.folder, card = folder, self.card
        self.files = [folder / name for name in MODEL_FILES[card.format]]
        if missing := [file.name for file in self.files if not file.is_file()]:
            raise InputError(
                f"{folder} lacks {missing[0]}. Copy the whole folder, or export again."
            )
        if card.format == "onnx":
            require_onnx("onnxruntime")
        fit = Fit(card.image_shape, card.resize_mode)
        facts = ModelFacts(
            f"{card.model} ({folder})",
            card.fingerprint,
            fit,
            history.data,
            history.calibration,
            strangers,
        )
        super().__init__(facts, device, batch_size)

    @property
    def width(self) -> int:
        return self.card.embedding_size

    def _start(self) -> Forward:
        try:
            return self._onnx() if self.card.format == "onnx" else self._paddle()
        except Exception as error:  # the runtimes' errors share no narrower base
            cause = str(error).strip().splitlines() or [type(error).__name__]
            raise InputError(
                f"{self.folder} cannot be loaded ({cause[0][:200]}). Export it again."
            ) from error

    def _onnx(self) -> Forward:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(self.files[0], options, ["CPUExecutionProvider"])
        return lambda batch: session.run(None, {self.card.input: batch})[0]

    def _paddle(self) -> Forward:
        prepare_process()
        from paddle import inference

        config = inference.Config(*map(str, self.files))
        config.disable_glog_info()
        config.disable_mkldnn()
        config.switch_ir_optim(False)
        config.set_cpu_math_library_num_threads(cpu_count())
        predictor = inference.create_predictor(config)

        def forward(batch: np.ndarray) -> np.ndarray:
            predictor.get_input_handle(self.card.input).copy_from_cpu(np.ascontiguousarray(batch))
            predictor.run()
            return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

        return forward

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for file in (*self.files, *(self.folder / name for name in OTHER_FILES)):
            if file.exists():
                shutil.copyfile(file, folder / file.name)
