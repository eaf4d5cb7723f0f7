"""The copy of its model that an index keeps."""

from pathlib import Path

from metric_learning.checkpoint.format import read_checkpoint
from metric_learning.checkpoint.model import Model, inference_weights
from metric_learning.config.serving import DEFAULT_FALSE_MATCH_RATE, RuntimeOptions
from metric_learning.index.store import Store, StoredModel
from metric_learning.inference.export import export_model
from metric_learning.inference.exported import ExportedModel, export_at
from metric_learning.inference.runtime import NetworkModel, ServedModel

_INNER = "model"


def carry(store: Store, model: ServedModel) -> StoredModel:
    def write(folder: Path) -> None:
        if isinstance(model, NetworkModel) and model.model.backbone:
            # A caller's backbone is code. Only as an exported program can it be kept.
            calibration = model.facts.calibration
            export_model(model, folder / _INNER, "paddle", DEFAULT_FALSE_MATCH_RATE, calibration)
        else:
            model.save(folder / _INNER)

    return store.add_model(write, model.facts.fingerprint, model.facts.description)


def open_carried(store: Store, stored: StoredModel, runtime: RuntimeOptions) -> ServedModel:
    folder = store.folder / stored.folder / _INNER
    if export_at(folder):
        return ExportedModel(folder, runtime, runtime.batch_size)
    checkpoint = read_checkpoint(folder)
    model = Model(checkpoint.config, inference_weights(checkpoint), str(folder), checkpoint)
    return NetworkModel(model, runtime, runtime.batch_size)
