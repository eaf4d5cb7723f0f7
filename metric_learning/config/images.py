"""What is done to an image on its way into the model."""

from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from metric_learning.config.base import Options, comma_separated, one_of

ResizeMode = Literal["crop", "pad", "stretch", "trim"]


class FitOptions(Options):
    """Resizing"""

    resize_mode: Annotated[ResizeMode, one_of(get_args(ResizeMode))] = "crop"
    """How an image gets the model's shape: crop cuts off its ends, pad and stretch keep all of it,
    and trim fills the frame with a drawing by cutting away the paper around it."""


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
