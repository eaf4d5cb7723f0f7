"""Writes a model for Paddle Inference or ONNX Runtime, and checks it against the original.

The stored threshold comes from the checkpoint's last test or, with --data, from those images.
"""

import logging

from metric_learning.config.data import DataOptions
from metric_learning.config.model import ModelChoice
from metric_learning.config.serving import ExportOptions, ServingOptions, given_among
from metric_learning.config.validation import given_values
from metric_learning.errors import InputError


class Arguments(ModelChoice, ExportOptions, DataOptions):
    pass


def run(arguments: Arguments) -> None:
    from metric_learning.evaluation.calibration import calibrate_on_held_out
    from metric_learning.inference.embedder import model_of, open_embedder
    from metric_learning.inference.export import CHECKED_BATCH_SIZES, check_export, export_model
    from metric_learning.scoring.scored_part import scored_part

    given = given_values(arguments)
    embedder = open_embedder(ServingOptions(**given_among(arguments, ModelChoice)))
    model = model_of(embedder)
    folder, rate = arguments.output, arguments.false_match_rate
    check_export(model, folder, arguments.format)
    calibration = model.calibration
    if given.keys() & DataOptions.model_fields.keys():
        task = scored_part(model, arguments).embedded_by(embedder)
        calibration = calibrate_on_held_out(task, model.data.classes)
    if calibration is None and given.keys() & {"false_match_rate", "data"}:
        raise InputError(
            "there is nothing to calibrate a threshold on. Give --data with labelled images of "
            "several classes that the model was not trained on."
        )
    if calibration and "false_match_rate" in given and rate < calibration.lowest_rate:
        logging.getLogger(__name__).warning(
            "%s can show no false match rate below %.2g; give more with --data.",
            *(calibration, calibration.lowest_rate),
        )
    card, distance = export_model(model, folder, arguments.format, rate, calibration)
    print(f"Wrote {model.description} to {folder} ({card.format}).")
    sizes = " and ".join(map(str, CHECKED_BATCH_SIZES))
    print(f"In batches of {sizes}, its vectors are within {distance:.1e} of the original's.")
    if calibration:
        print(
            f"Threshold {card.threshold:.4f}, for a false match rate of {rate:g} ({calibration})."
        )
    else:
        print("It has no threshold; --data with held-out classes would calibrate one.")
