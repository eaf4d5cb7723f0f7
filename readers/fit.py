"""Giving a picture the model's shape, without chance."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from metric_learning.readers.decode import flatten
from metric_learning.readers.trim import drawing_window

Colour = tuple[float, ...]


@dataclass(frozen=True)
class Fit:
    """The largest centred crop that has the shape, or all of the picture, padded or stretched.

    `trim` first cuts away the paper around a drawing.
    """

    shape: tuple[int, int, int]
    """Channels (1 or 3), height and width."""
    mode: str = "crop"

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))  # it is part of a cache key

    def __call__(self, image: Image.Image) -> np.ndarray:
        """uint8, H x W x C."""
        return with_channels(self.compact(image), self.shape[0])

    @property
    def pads(self) -> bool:
        return self.mode in ("pad", "trim")

    def scale(self, width: int, height: int) -> float:
        """Output pixels for each pixel of a picture of this size."""
        ratios = self.shape[2] / width, self.shape[1] / height
        return min(ratios) if self.pads else max(ratios)

    def needed_scale(self, width: int, height: int) -> float:
        """The same before decoding. `trim` needs every pixel: its drawing may be any size."""
        return 1 if self.mode == "trim" else self.scale(width, height)

    def pixels(self, image: Image.Image) -> np.ndarray:
        """A grey picture stays H x W for as long as it can: a third of the work and the memory."""
        image = flatten(image)
        pixels = np.asarray(image.convert("L") if self.shape[0] == 1 else image)
        return self.trimmed(pixels) if self.mode == "trim" else pixels

    def trimmed(self, pixels: np.ndarray) -> np.ndarray:
        """The drawing, at twice the model's size, which a warp needs. A blank stays whole."""
        paper, frame = background(pixels), 2 * np.array(self.shape[1:])
        if (window := drawing_window(pixels, paper, frame)) is None:
            return pixels
        corner, sides = window
        starts = np.ceil(corner).astype(int).clip(0)
        stops = (corner + sides).astype(int).clip(max=pixels.shape[:2])
        # Paper is added after the resize, or a long strip would become a huge square.
        first, last = np.rint((np.array([starts, stops]) - corner) * frame / sides).astype(int)
        rows, columns = (last - first).clip(1)
        inner = resized(pixels[starts[0] : stops[0], starts[1] : stops[1]], columns, rows)
        (above, before), (below, after) = first, frame - first - (rows, columns)
        return cv2.copyMakeBorder(
            inner, above, below, before, after, cv2.BORDER_CONSTANT, value=paper
        )

    def compact(self, image: Image.Image) -> np.ndarray:
        """The result, but H x W when it is grey."""
        pixels = self.pixels(image)
        if self.pads:
            return self.padded(pixels, background(pixels))
        if self.mode == "stretch":
            return resized(pixels, self.shape[2], self.shape[1])
        height, width = pixels.shape[:2]
        scale = self.scale(width, height)
        rows, columns = (max(1, round(side / scale)) for side in self.shape[1:])
        top, left = (height - rows) // 2, (width - columns) // 2
        return resized(
            pixels[top : top + rows, left : left + columns], self.shape[2], self.shape[1]
        )

    def padded(self, pixels: np.ndarray, fill: Colour) -> np.ndarray:
        scale = self.scale(pixels.shape[1], pixels.shape[0])
        rows, columns = (max(1, round(side * scale)) for side in pixels.shape[:2])
        above, before = (self.shape[1] - rows) // 2, (self.shape[2] - columns) // 2
        below, after = self.shape[1] - rows - above, self.shape[2] - columns - before
        inner = resized(pixels, columns, rows)
        return cv2.copyMakeBorder(
            inner, above, below, before, after, cv2.BORDER_CONSTANT, value=fill
        )


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Shrinks by averaging over areas, so that fine patterns do not alias."""
    rows, columns = pixels.shape[:2]
    if rows >= height and columns >= width:
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    if rows > 1.5 * height or columns > 1.5 * width:  # one side grows while the other shrinks
        pixels = resized(pixels, min(width, columns), min(height, rows))
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def background(pixels: np.ndarray) -> Colour:
    """The median colour of the edge: the paper of a drawing, and a quiet tone for a photo."""
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    middle = len(edge) // 2
    return tuple(np.partition(edge, middle, axis=0)[middle].reshape(-1).tolist())


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.ndim == 3:
        return pixels
    return pixels[..., None] if channels == 1 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
