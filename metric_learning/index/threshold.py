"""The threshold for one search, with a warning where it cannot keep the chosen rate."""

import logging

from metric_learning.config.serving import MatchOptions
from metric_learning.errors import InputError
from metric_learning.evaluation.calibration import TRAINED, Calibration

logger = logging.getLogger(__name__)


def match_threshold(
    calibration: Calibration | None, options: MatchOptions, gallery_images: int
) -> float | None:
    if options.threshold is not None:
        return options.threshold
    rate, chosen = options.false_match_rate, "false_match_rate" in options.model_fields_set
    if calibration is None:
        if chosen:
            raise InputError(
                "--false_match_rate: there is nothing to calibrate on. Add labelled images of "
                "several classes to the index, or give --threshold."
            )
        return None
    if chosen and rate < calibration.lowest_rate:
        doubt = f"they can show no rate below {calibration.lowest_rate:.2g}"
    elif calibration.basis == TRAINED:
        doubt = "new classes are harder to turn away"
    elif gallery_images > 2 * calibration.gallery_images:
        doubt = f"they searched only {calibration.gallery_images} images, not {gallery_images}"
    else:
        return calibration.threshold(rate)
    logger.warning(
        "The false match rate may be above %g. The threshold rests on %s, and %s. Labelled "
        "images of more classes that the model never saw would mend that.",
        *(rate, calibration, doubt),
    )
    return calibration.threshold(rate)
