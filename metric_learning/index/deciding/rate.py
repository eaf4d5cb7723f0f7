"""Says where a gallery cannot keep the chosen false match rate."""

import logging

from metric_learning.config.serving import DecisionOptions
from metric_learning.errors import InputError
from metric_learning.metrics.calibration import TRAINED, Calibration

logger = logging.getLogger(__name__)


def check_rate(
    calibration: Calibration | None, options: DecisionOptions, gallery_images: int
) -> None:
    rate, chosen = options.false_match_rate, "false_match_rate" in options.model_fields_set
    if calibration is None and chosen:
        raise InputError(
            "--false_match_rate: there is nothing to calibrate on. Add labelled images of "
            "several classes to the index, or give --threshold."
        )
    if calibration is None or options.threshold is not None:
        return
    if chosen and rate < calibration.lowest_rate:
        doubt = f"they can show no rate below {calibration.lowest_rate:.2g}"
    elif calibration.basis == TRAINED:
        doubt = "new classes are harder to turn away"
    elif gallery_images > 2 * calibration.gallery_images:
        doubt = f"they searched only {calibration.gallery_images} images, not {gallery_images}"
    else:
        return
    logger.warning(
        "The false match rate may be above %g. The threshold rests on %s, and %s. Add labelled "
        "images of more classes that the model never saw.",
        *(rate, calibration, doubt),
    )
