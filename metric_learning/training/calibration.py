"""What a checkpoint keeps of the test that was run on its weights."""

from metric_learning.evaluation.calibration import CALIBRATION_FILE, calibrate
from metric_learning.evaluation.task import Task
from metric_learning.training.events import Test


def calibration_files(test: Test) -> dict[str, bytes]:
    """From the validation part if there is one, so that the test part can judge the threshold."""
    for part in test.parts.values():
        if calibration := calibrate(Task(part.query, part.gallery)):
            return {CALIBRATION_FILE: calibration.as_json()}
    return {}
