"""Writes a model for Paddle Inference or ONNX Runtime, and checks it against the original.

With --index it also writes the gallery and its rule. Without, it stores one threshold, which holds
only for the images of --data, or else for those of the checkpoint's last test.
"""

import logging
from functools import partial
from typing import TYPE_CHECKING

from pydantic import Field

from metric_learning.config.data import DataOptions
from metric_learning.config.model import ModelChoice, ThreadOption
from metric_learning.config.serving import ExportOptions, IndexPlace, ServingOptions, given_among
from metric_learning.errors import InputError

if TYPE_CHECKING:
    from metric_learning.inference.export import Exported


class Arguments(ModelChoice, ExportOptions, DataOptions, ThreadOption):
    index: IndexPlace | None = Field(None, repr=False)
    """Export this index's model with its vectors, labels and rule, so that it answers alone."""
    use_gpu: bool | None = None
    """Embed --data on a GPU. Left out: if there is one. The export is the same either way."""


def run(arguments: Arguments) -> None:
    from metric_learning.inference.export import CHECKED_BATCH_SIZES

    card, distance = _export(arguments)
    print(f"Wrote {card.model} to {arguments.output} ({card.format}, {card.precision}).")
    sizes = " and ".join(map(str, CHECKED_BATCH_SIZES))
    print(f"In batches of {sizes}, its outputs are within {distance:.1e} of the original's.")
    if card.embedding_size is None:
        print(f"A box counts from a score of {card.threshold:.2f}.")
    elif arguments.index:
        rate = f"at a false match rate of {card.false_match_rate:g}"
        print(f"search, serve and Index open it as a read-only gallery, {rate}.")
    elif card.threshold is None:
        print("It has no threshold; --index, or --data with held-out classes, would calibrate one.")
    else:
        print(
            f"Threshold {card.threshold:.4f}, for a false match rate of {card.false_match_rate:g}."
        )
        logging.getLogger(__name__).warning("%s", card.threshold_limits)


def _export(arguments: Arguments) -> "Exported":
    from metric_learning.cli.indexes import open_index
    from metric_learning.evaluation.exporting import export_measured
    from metric_learning.inference.embedder import Embedder, model_and_options
    from metric_learning.inference.export import export_model

    serving = ServingOptions(**given_among(arguments, ModelChoice), use_gpu=arguments.use_gpu)
    options = ExportOptions(**given_among(arguments, ExportOptions))
    data = DataOptions(**given_among(arguments, DataOptions))
    if arguments.index:
        if data.model_fields_set and options.precision != "int8":
            raise InputError("--index and --data would each calibrate the threshold. Give one.")
        index = open_index(arguments.index, serving)
        write = partial(index.export, **given_among(arguments, ExportOptions))
        return export_measured(index.embedder, options, data, write)
    model, runtime = model_and_options(serving)
    if model.task != "find":
        return export_measured(Embedder(model, runtime), options, data)
    if data.model_fields_set:
        raise InputError("a finder's threshold was chosen by its run. Leave out --data.")
    return export_model(model, options, None)
