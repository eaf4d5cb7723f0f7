"""What a checkpoint keeps of the test that was run on its weights."""

import numpy as np

from metric_learning.metrics.calibration import CALIBRATION_FILE, calibrate_on_held_out
from metric_learning.metrics.impostors import IMPOSTORS_FILE, pack_impostors
from metric_learning.metrics.task import Task
from metric_learning.training.observers.events import Test


def calibration_files(test: Test, trained_classes: list[str]) -> dict[str, bytes]:
    """From the first part with new classes: the validation part, if it can, before the test."""
    parts = [(part, ~np.isin(part.query.labels, trained_classes)) for part in test.parts.values()]
    if not parts:
        return {}
    part, is_new = max(parts, key=lambda pair: bool(pair[1].any()))
    calibration = calibrate_on_held_out(Task(part.query, part.gallery), trained_classes)
    files = {CALIBRATION_FILE: calibration.as_json()} if calibration else {}
    return files | (
        {IMPOSTORS_FILE: pack_impostors(part.query.take(is_new))} if is_new.any() else {}
    )
