"""A bundled model: the copy that an index keeps, with nothing that only training needs."""

import shutil
from pathlib import Path

from metric_learning.checkpoint.format import (
    CheckpointRecord,
    Progress,
    read_checkpoint,
    write_checkpoint,
)
from metric_learning.checkpoint.model import AnyModel, Model, finding_files, model_in
from metric_learning.config.serving import ExportOptions, RuntimeOptions
from metric_learning.inference.embedder import Embedder, LoadedModel
from metric_learning.inference.export import export_model
from metric_learning.inference.export_format import (
    GALLERY,
    KNOWN_FILES,
    Export,
    export_at,
    read_export,
)
from metric_learning.inference.finder import Finder
from metric_learning.metrics.calibration import CALIBRATION_FILE
from metric_learning.metrics.impostors import IMPOSTORS_FILE, pack_impostors


def write_bundle(loaded: LoadedModel, folder: Path) -> None:
    """`folder` is made, and holds plain files only."""
    model = loaded.model
    if isinstance(model, Export):
        folder.mkdir(exist_ok=True)
        for name in KNOWN_FILES - {GALLERY}:
            if (model.folder / name).exists():
                shutil.copyfile(model.folder / name, folder / name)
        return
    assert isinstance(model, Model)
    if model.backbone:
        # A caller's backbone is code. Only as an exported program can it be kept.
        export_model(model, ExportOptions(output=folder), model.calibration)
    else:
        from metric_learning.graph.encoder import Encoder  # imports Paddle

        encoder = loaded.runtime
        assert isinstance(encoder, Encoder)
        options = model.architecture.model_dump(mode="json")
        record = CheckpointRecord(options=options, data=model.data, progress=Progress())
        files = {CALIBRATION_FILE: model.calibration.as_json()} if model.calibration else {}
        if model.impostors:
            files[IMPOSTORS_FILE] = pack_impostors(model.impostors)
        if model.task == "find":
            files |= finding_files(model.box_threshold)
        write_checkpoint(folder, record, {"weights": encoder.weights()}, files)


def open_bundle(folder: Path, options: RuntimeOptions) -> Embedder:
    return Embedder(_bundled(folder), options)


def open_finder_bundle(folder: Path, options: RuntimeOptions) -> Finder:
    return Finder(_bundled(folder), options)


def _bundled(folder: Path) -> AnyModel:
    return read_export(folder) if export_at(folder) else model_in(read_checkpoint(folder))
