"""What is read from a picture's pixels without the model."""

import numpy as np
from PIL import Image

from metric_learning.inference.local_features import (
    DESCRIBED_PIXELS,
    LocalFeatures,
    describe_locally,
)
from metric_learning.readers.images import Images
from metric_learning.readers.synthetic_views import cut_out

_CUT_OUT_SIDE = 320


def local_features_of(images: Images, row: int) -> LocalFeatures:
    return describe_locally(images.decode(row, lambda x, y: (DESCRIBED_PIXELS / (x * y)) ** 0.5))


def small_picture(images: Images, row: int, side: int) -> Image.Image:
    picture = images.decode(row, lambda *sides: side / max(sides)).convert("RGB")
    picture.thumbnail((side, side))
    return picture


def cut_out_thing(images: Images, row: int) -> np.ndarray | None:
    """None unless the picture has a plain background, as a catalogue's has."""
    return cut_out(np.asarray(small_picture(images, row, _CUT_OUT_SIDE)))
