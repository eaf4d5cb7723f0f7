"""What is held out of training, to measure the model on."""

from typing import Annotated

from pydantic import Field

from metric_learning.config.base import Options, one_of


class SplitOptions(Options):
    """What is held out"""

    split: Annotated[str, one_of(["classes", "photos"])] = "classes"
    """When the data has no parts: hold out whole classes, to measure on new things, or some photos
    of each class, to measure on a fixed range."""
    test_fraction: float = Field(0.2, ge=0, lt=1)
    """The share that is held out for testing when the data has no parts; 0 trains on all."""
    validation_fraction: float = Field(0.0, ge=0, lt=1)
    """The share of the training part that is held out to choose the best checkpoint."""
    split_seed: int = Field(0, ge=0, lt=2**31)
    """Decides which classes or photos are held out."""


class TrainingSplitOptions(SplitOptions):
    """What is held out"""

    final: bool = False
    """After measuring, train once more on everything, with the same settings."""
    made_views: bool | None = None
    """Train on views made from the pictures. Left out: if the data looks like a catalogue."""
