"""The options of `check`."""

from pydantic import Field

from metric_learning.config.data import ReadingOptions
from metric_learning.config.split import SplitOptions


class CheckedSplit(SplitOptions):
    """What is held out (give them as to train)"""

    seed: int = Field(0, ge=0, lt=2**31)
    """Has no effect, as it has none on train's split. See --split_seed."""


class CheckOptions(CheckedSplit, ReadingOptions):
    """What the function takes besides the data and the model."""

    num_workers: int | None = Field(None, ge=0, le=256)
