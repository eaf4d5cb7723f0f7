"""How the images are split."""

from pydantic import Field

from metric_learning.config.base import Options


class SplitOptions(Options):
    """Held-out classes"""

    test_fraction: float = Field(0.2, ge=0, lt=1)
    """The share of the classes held out for testing when the data has no parts; 0 trains on all."""
    validation_fraction: float = Field(0.0, ge=0, lt=1)
    """The share of the training classes held out to choose the best checkpoint."""
