"""Pictures that show too little to be recognised. A model finds all such pictures alike."""

from typing import Literal

import cv2
import numpy as np
from PIL import Image

from metric_learning.readers.decode import UnreadableImage
from metric_learning.readers.images import Images

Flaw = Literal["tiny", "dark", "blank", "blurred"]

SIDE = 128
"""Pixels. A picture is measured with its longer side reduced to this, and need be no larger."""
_MIN_SIDE = 28  # pixels on the longer side: MNIST's size, the smallest that is in common use
_MIN_BRIGHTNESS = 32  # of 255, in the brightest place: below it, a screen shows black
_MIN_CONTRAST = 12  # of 255, from the darkest place to the brightest: less is sensor noise
_REBLUR = 2.0  # pixels, the deviation of the blur that tests the edges
_MIN_SHARPNESS = 1.2  # as of an edge that is blurred by 2.4% of the longer side


def flaw(picture: Image.Image | np.ndarray) -> Flaw | None:
    """What is wrong with a decoded picture, grey or RGB, if anything."""
    pixels = np.asarray(picture)
    height, width = pixels.shape[:2]
    if max(height, width) < _MIN_SIDE:
        return "tiny"
    if (scale := SIDE / max(height, width)) < 1:
        size = max(1, round(width * scale)), max(1, round(height * scale))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if pixels.max() < _MIN_BRIGHTNESS:
        return "dark"
    if max(np.ptp(channel) for channel in cv2.split(pixels)) < _MIN_CONTRAST:
        return "blank"
    return "blurred" if _sharpness(pixels) < _MIN_SHARPNESS else None


def flaw_of(images: Images, index: int) -> Flaw | None:
    """Decodes the image as small as will do. An unreadable one is reported elsewhere."""
    try:
        return flaw(images.decode(index, lambda width, height: SIDE / max(width, height)))
    except UnreadableImage:
        return None


def _sharpness(pixels: np.ndarray) -> float:
    """By what factor a further blur flattens the steepest edge. One sharp thing is enough."""
    values = pixels.astype(np.float32)
    return _steepest(values) / max(_steepest(cv2.GaussianBlur(values, (0, 0), _REBLUR)), 1e-6)


def _steepest(values: np.ndarray) -> float:
    across, down = (cv2.Sobel(values, -1, *order) for order in ((1, 0), (0, 1)))
    return float(cv2.magnitude(across, down).max())
