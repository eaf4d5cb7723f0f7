"""The options of `check`."""

from pathlib import Path

from pydantic import Field

from metric_learning.config.data import SplitOptions


class CheckedSplit(SplitOptions):
    """Held-out classes (give them as to train)"""

    seed: int = Field(0, ge=0, lt=2**31)
    """Chooses the classes that are held out."""


class CheckOptions(CheckedSplit):
    """What the function takes besides the data and the model."""

    image_root: Path | None = None
