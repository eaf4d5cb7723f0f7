"""Where the images are, and how they are split."""

from pathlib import Path
from typing import Any

from pydantic import Field

from metric_learning.config.base import Options


class DataLocation(Options):
    """Data"""

    data: Path | None = None
    """A folder of images, a list (.txt), a table (.csv) or arrays (.npz)."""
    image_root: Path | None = None
    """The folder that the paths in a list or table start from. Left out, the list's own."""

    def reading(self) -> dict[str, Any]:
        """How to read `data`, as keywords of the readers."""
        return {name: getattr(self, name) for name in DataLocation.model_fields if name != "data"}


class DataOptions(DataLocation):
    """Data"""

    skip_unreadable: bool = False
    """Leave out missing and unreadable images and count them, in place of stopping."""


class SplitOptions(Options):
    """Held-out classes"""

    test_fraction: float = Field(0.2, ge=0, lt=1)
    """The share of the classes held out for testing when the data has no parts; 0 trains on all."""
    validation_fraction: float = Field(0.0, ge=0, lt=1)
    """The share of the training classes held out to choose the best checkpoint."""
