"""Where the images are, how they are split, and what is done to them on the way in."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from metric_learning.config.base import Options, comma_separated, one_of

ResizeMode = Literal["crop", "pad", "trim"]


class DataLocation(Options):
    """Data"""

    data: Path | None = None
    """A folder of images, a list (.txt), a table (.csv) or arrays (.npz)."""
    image_root: Path | None = None
    """The folder that the paths in a list or table start from. Left out, the list's own."""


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


class FitOptions(Options):
    """Resizing"""

    resize_mode: Annotated[ResizeMode, one_of(get_args(ResizeMode))] = "crop"
    """How an image gets the model's shape: crop cuts off its ends, pad keeps all of it, and trim
    fills the frame with a drawing by cutting away the paper around it."""


class AugmentationOptions(Options):
    """Augmentation"""

    crop_scale: Annotated[tuple[float, float], comma_separated] = (0.25, 1.0)
    """The least and the most of the image's area in a random crop; 1,1 turns cropping off."""
    flip: bool = True
    """Mirror half of the training images left to right."""
    rotation: float = Field(0.0, ge=0, le=180)
    """Rotate by up to this many degrees, either way."""
    zoom: float = Field(0.0, ge=0, lt=1)
    """Enlarge or shrink by up to this share."""
    shift: float = Field(0.0, ge=0, le=0.5)
    """Move by up to this share of the width and of the height."""
    color_jitter: float = Field(0.0, ge=0, le=1)
    """Change brightness, contrast and saturation by up to this share each."""
    random_erasing: float = Field(0.0, ge=0, le=1)
    """The chance that a rectangle of a training image is painted over."""

    @field_validator("crop_scale")
    @classmethod
    def _ordered_shares(cls, scale: tuple[float, float]) -> tuple[float, float]:
        if not 0 < scale[0] <= scale[1] <= 1:
            raise ValueError("give LEAST,MOST with 0 < LEAST <= MOST <= 1, such as 0.25,1")
        return scale
