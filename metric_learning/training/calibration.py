"""What a checkpoint keeps of the test that was run on its weights."""

from metric_learning.training.events import Test


def calibration_files(test: Test) -> dict[str, bytes]:
    return {}
