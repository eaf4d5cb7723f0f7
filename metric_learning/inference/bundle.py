"""A bundled model: the copy that an index keeps, with nothing that only training needs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from metric_learning.checkpoint.format import (
    CheckpointRecord,
    Progress,
    read_checkpoint,
    write_checkpoint,
)
from metric_learning.checkpoint.model import finding_files, model_in
from metric_learning.config.serving import ExportOptions
from metric_learning.inference.embedder import LoadedModel
from metric_learning.inference.export import export_model
from metric_learning.inference.export_format import (
    GALLERY,
    KNOWN_FILES,
    AnyModel,
    Export,
    export_at,
    read_export,
)
from metric_learning.metrics.calibration import CALIBRATION_FILE
from metric_learning.metrics.impostors import IMPOSTORS_FILE, pack_impostors

_PRECISION_FILE = "precision.json"


def write_bundle(loaded: LoadedModel, folder: Path) -> None:
    """`folder` is made, and holds plain files only."""
    model = loaded.model
    if isinstance(model, Export):
        folder.mkdir(exist_ok=True)
        for name in KNOWN_FILES - {GALLERY}:
            if (model.folder / name).exists():
                shutil.copyfile(model.folder / name, folder / name)
        return
    if model.backbone:
        # A caller's backbone is code. Only as an exported program can it be kept.
        export_model(model, ExportOptions(output=folder), model.calibration, of_index=True)
    else:
        from metric_learning.graph.encoder import Encoder  # imports Paddle

        encoder = loaded.runtime
        assert isinstance(encoder, Encoder)
        options = model.architecture.model_dump(mode="json")
        record = CheckpointRecord(options=options, data=model.data, progress=Progress())
        files = {CALIBRATION_FILE: model.calibration.as_json()} if model.calibration else {}
        if model.impostors:
            files[IMPOSTORS_FILE] = pack_impostors(model.impostors)
        if loaded.precision == "int8":
            files[_PRECISION_FILE] = json.dumps(loaded.precision).encode()
        if model.task == "find":
            files |= finding_files(model.box_threshold)
        write_checkpoint(folder, record, {"weights": encoder.weights()}, files)


def read_bundle(folder: Path) -> AnyModel:
    if export_at(folder):
        return read_export(folder)
    checkpoint = read_checkpoint(folder)
    is_int8 = checkpoint.has(_PRECISION_FILE)
    precision = json.loads(checkpoint.read(_PRECISION_FILE)) if is_int8 else "auto"
    return replace(model_in(checkpoint), precision=precision)
