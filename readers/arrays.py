"""Images that are held in memory."""

import hashlib
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from metric_learning.errors import InputError
from metric_learning.readers.colour import flatten


class Arrays:
    """N x H x W or N x H x W x C values, kept as 8-bit pixels."""

    def __init__(self, images: ArrayLike, name: str) -> None:
        try:
            values = np.asarray(images)
        except ValueError:
            raise InputError(f"{name}: the images differ in size. Give them one size.") from None
        if values.ndim == 4 and values.shape[3] == 1:
            values = values[..., 0]
        if not (values.ndim == 3 or (values.ndim == 4 and values.shape[3] <= 4)) or not values.size:
            raise InputError(
                f"{name}: the images have the shape {values.shape}. Give N x H x W, or "
                "N x H x W x C with 1 to 4 channels; transpose(0, 2, 3, 1) moves them last."
            )
        self.pixels = np.ascontiguousarray(_eight_bits(values, name))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.pixels.data).hexdigest()[:16]

    def picture(self, row: int) -> Image.Image:
        return flatten(Image.fromarray(self.pixels[row]))


def _eight_bits(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"{name}: the images are of type {values.dtype}. Give numbers, best uint8."
        )
    least, most = float(values.min()), float(values.max())
    white = 1 if most <= 1 else 65535 if values.dtype == np.uint16 and most > 255 else 255
    if not 0 <= least <= most <= white:
        raise InputError(
            f"{name}: the pixels run from {least:g} to {most:g}. "
            "Give values from 0 to 255 or from 0 to 1, without normalisation."
        )
    pixels = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), 256):  # a float copy of the whole would be large
        pixels[start : start + 256] = np.rint(values[start : start + 256] * (255 / white))
    return pixels
