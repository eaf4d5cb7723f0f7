"""Writes a model for Paddle Inference or ONNX Runtime, and checks it against the original.

The stored threshold holds only for the gallery that it was calibrated on: that of --index, the
images of --data, or else the checkpoint's last test.
"""

import logging
from typing import TYPE_CHECKING

from pydantic import Field

from metric_learning.config.data import DataOptions
from metric_learning.config.model import ModelChoice
from metric_learning.config.serving import ExportOptions, IndexPlace, ServingOptions, given_among
from metric_learning.errors import InputError

if TYPE_CHECKING:
    from metric_learning.inference.export import Exported


class Arguments(ModelChoice, ExportOptions, DataOptions):
    index: IndexPlace | None = Field(None, repr=False)
    """Calibrate the threshold on this gallery. Without another model, its own is exported."""
    use_gpu: bool | None = None
    """Embed --data on a GPU. Left out: if there is one. The export is the same either way."""


def run(arguments: Arguments) -> None:
    from metric_learning.inference.export import CHECKED_BATCH_SIZES

    card, distance = _export(arguments)
    print(f"Wrote {card.model} to {arguments.output} ({card.format}, {card.precision}).")
    sizes = " and ".join(map(str, CHECKED_BATCH_SIZES))
    print(f"In batches of {sizes}, its vectors are within {distance:.1e} of the original's.")
    if card.threshold is None:
        print("It has no threshold; --index, or --data with held-out classes, would calibrate one.")
        return
    print(f"Threshold {card.threshold:.4f}, for a false match rate of {card.false_match_rate:g}.")
    logging.getLogger(__name__).log(
        logging.INFO if arguments.index else logging.WARNING, "%s", card.threshold_limits
    )


def _export(arguments: Arguments) -> "Exported":
    from metric_learning.cli.indexes import open_index
    from metric_learning.evaluation.exporting import export_measured
    from metric_learning.index.index import calibration_and_model
    from metric_learning.inference.embedder import open_embedder

    serving = ServingOptions(**given_among(arguments, ModelChoice), use_gpu=arguments.use_gpu)
    options = ExportOptions(**given_among(arguments, ExportOptions))
    data = DataOptions(**given_among(arguments, DataOptions))
    if not arguments.index:
        return export_measured(open_embedder(serving), options, data)
    if data.model_fields_set and options.precision != "int8":
        raise InputError("--index and --data would each calibrate the threshold. Give one.")
    calibration, embedder = calibration_and_model(open_index(arguments.index, serving))
    return export_measured(embedder, options, data, calibration)
