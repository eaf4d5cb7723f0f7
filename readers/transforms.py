"""Random changes to training images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from metric_learning.readers.fit import Colour, Fit, background, resized, with_channels

__all__ = ["Augment", "Fit", "SourceImage", "Transform"]

Transform = Callable[[Image.Image, np.random.Generator], Image.Image]
_STRETCH = 4 / 3  # the most that a crop's proportions differ from the output's
_LUMA = np.array([0.299, 0.587, 0.114])
# Each change has its own columns of the draws, so turning one on leaves the others as they were.
_CROP = slice(0, 4)
_FLIP = 4
_AFFINE = slice(5, 9)
_COLOUR = slice(9, 12)
_ERASE = slice(12, 20)


class SourceImage(NamedTuple):
    """A decoded picture, no larger than its augmentation needs."""

    pixels: np.ndarray
    fill: Colour


@dataclass(frozen=True)
class Augment:
    """The caller's own transform, then crop, flip, affine change, colour jitter and erasing."""

    DRAWS = 20
    """The uniform random numbers that one image takes."""

    fit: Fit
    crop_scale: tuple[float, float] = (1.0, 1.0)
    flip: bool = False
    rotation: float = 0.0
    zoom: float = 0.0
    shift: float = 0.0
    color_jitter: float = 0.0
    random_erasing: float = 0.0
    transform: Transform | None = None

    @property
    def warps(self) -> bool:
        return bool(self.rotation or self.zoom or self.shift)

    @property
    def detail(self) -> float:
        """Source pixels kept for each output pixel. A warp blurs, so it works at twice the size."""
        return max(self.crop_scale[0] ** -0.5, 2.0 if self.warps else 1.0)

    def needed_scale(self, width: int, height: int) -> float:
        return self.fit.needed_scale(width, height) * self.detail

    def source(self, image: Image.Image) -> SourceImage:
        pixels = self.fit.pixels(image)
        size = pixels.shape[1::-1]
        if (scale := self.fit.scale(*size) * self.detail) < 1:
            pixels = resized(pixels, *(max(1, round(side * scale)) for side in size))
        return SourceImage(pixels, background(pixels) if self.warps or self.fit.pads else ())

    def __call__(self, sources: Sequence[SourceImage], draws: np.ndarray) -> np.ndarray:
        """uint8 NHWC. The geometry is worked out for the whole batch, to spare Python per image."""
        channels, height, width = self.fit.shape
        sizes = np.array([source.pixels.shape[1::-1] for source in sources])
        corners, extents = self._crops(sizes, draws[:, _CROP])
        flipped = (draws[:, _FLIP] < 0.5) & self.flip
        if self.warps:
            pictures = map(self._warp, sources, *self._warps(corners, extents, flipped, draws))
        else:
            pictures = map(self._cut, sources, corners.tolist(), extents.tolist(), flipped.tolist())
        batch = np.empty((len(sources), height, width, channels), np.uint8)
        for position, pixels in enumerate(pictures):
            if self.color_jitter:
                pixels = _recoloured(
                    pixels, 1 + self.color_jitter * (2 * draws[position, _COLOUR] - 1)
                )
            batch[position] = with_channels(pixels, channels)
        for position in np.flatnonzero(draws[:, _ERASE.start] < self.random_erasing).tolist():
            _erase(batch[position], draws[position, _ERASE][1:])
        return batch

    def _crops(self, sizes: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each crop's left and top, and its width and height. An area of 1 is what `fit` shows."""
        output = np.array(self.fit.shape[:0:-1])
        is_cut = self.fit.mode == "crop"
        whole = output * (sizes / output).min(1, keepdims=True) if is_cut else sizes
        least, most = self.crop_scale
        if least == 1:
            extents = np.rint(whole).clip(1, sizes).astype(int)
            return (sizes - extents) // 2, extents
        area = least + (most - least) * draws[:, :1]
        stretch = _STRETCH ** ((2 * draws[:, 1:2] - 1) * [1, -1])
        extents = np.rint(whole * np.sqrt(area * stretch)).clip(1, sizes).astype(int)
        return (draws[:, 2:] * (sizes - extents + 1)).astype(int), extents

    def _cut(
        self, source: SourceImage, corner: list[int], extent: list[int], flip: bool
    ) -> np.ndarray:
        (left, top), (columns, rows) = corner, extent
        crop = source.pixels[top : top + rows, left : left + columns]
        if self.fit.pads:
            pixels = self.fit.padded(crop, source.fill)
        else:
            pixels = resized(crop, self.fit.shape[2], self.fit.shape[1])
        return cv2.flip(pixels, 1) if flip else pixels

    def _warps(
        self, corners: np.ndarray, extents: np.ndarray, flipped: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, list[int]]:
        """Matrices from an enlarged output's pixels to the source's, and the enlargements."""
        output = np.array(self.fit.shape[:0:-1])
        signed = 2 * draws[:, _AFFINE] - 1
        steps = extents / output
        if self.fit.pads:
            steps[:] = steps.max(axis=1, keepdims=True)
        enlargement = np.ceil(steps.max(axis=1) - 0.25).clip(1)
        steps /= 1 + self.zoom * signed[:, 1:2]
        steps[flipped, 0] *= -1
        angle = math.radians(self.rotation) * signed[:, 0]
        turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1)
        linear = steps[:, :, None] * turn.reshape(-1, 2, 2)
        # Pixel k has its centre at k + 0.5, in the enlarged output as in the source.
        first = 0.5 / enlargement[:, None] - output * (0.5 + self.shift * signed[:, 2:])
        origin = (corners + extents / 2 - 0.5)[:, :, None] + linear @ first[:, :, None]
        matrices = np.concatenate([linear / enlargement[:, None, None], origin], axis=2)
        return matrices, enlargement.astype(int).tolist()

    def _warp(self, source: SourceImage, matrix: np.ndarray, enlargement: int) -> np.ndarray:
        _, height, width = self.fit.shape
        size, flags = (
            (width * enlargement, height * enlargement),
            cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        large = cv2.warpAffine(source.pixels, matrix, size, flags=flags, borderValue=source.fill)
        return large if enlargement == 1 else resized(large, width, height)


def _recoloured(pixels: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Brightness, contrast and saturation are all linear, so one matrix applies the three."""
    brightness, contrast, saturation = factors
    luma = _LUMA if pixels.ndim == 3 else np.ones(1)
    mixing = saturation * np.eye(len(luma)) + (1 - saturation) * luma
    offset = np.full(len(luma), (1 - contrast) * (luma @ cv2.mean(pixels)[: len(luma)]))
    return cv2.transform(pixels, brightness * np.column_stack([contrast * mixing, offset]))


def _erase(pixels: np.ndarray, draws: np.ndarray) -> None:
    """Paints 2% to a third of the picture in one random colour."""
    height, width, channels = pixels.shape
    area, stretch = 0.02 + 0.31 * draws[0], 3 ** (2 * draws[1] - 1)
    rows = math.ceil(height * math.sqrt(area * stretch))
    columns = math.ceil(width * math.sqrt(area / stretch))
    top, left = int(draws[2] * (height - rows + 1)), int(draws[3] * (width - columns + 1))
    pixels[top : top + rows, left : left + columns] = 256 * draws[4 : 4 + channels]
