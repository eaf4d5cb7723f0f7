"""What a finder is fed: a changed view of a photo, and what each cell of it should answer."""

import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from metric_learning.readers.decode import Box, bounds
from metric_learning.readers.fit import resized, with_channels
from metric_learning.readers.loader import Batch, prepared
from metric_learning.readers.photos import BoxedPhotos

_STREAM = 3  # as for the augmentation of single things
_VISIBLE_SHARE = 0.35
"""A thing of which a view holds less is no longer a target."""
_SMALLEST_USUAL = 0.08
"""Where a photo's things are narrower than this share of it, a view may be of a tile."""
_TILE_CHANCE = 0.75
_DARK = 40
"""A mean grey level under which a backbone sees little."""
_BRIGHTENED = 80
"""The mean grey level of a usual indoor photo."""
_SPREAD = 0.2
"""The deviation of a thing's bell of scores, in its own sides."""


def level_boxes(boxes: list[Box]) -> np.ndarray:
    """[N, 4]. A rotated box becomes the level one around it."""
    return np.array([bounds(x) if len(x) > 4 else x for x in boxes], np.float64).reshape(-1, 4)


def finder_view(window: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """Stretched to the model's shape. A dark one gets the gamma that makes its mean a usual one."""
    view = with_channels(resized(window, shape[2], shape[1]), shape[0])
    if not 1 <= (mean := view.mean()) < _DARK:
        return view
    gamma = math.log(_BRIGHTENED / 255) / math.log(mean / 255)
    return np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)[view]


@dataclass(frozen=True)
class SceneAugment:
    """Like the finder itself, it stretches its window to the model's shape."""

    shape: tuple[int, int, int]
    crop_scale: tuple[float, float]
    flip: bool
    color_jitter: float

    def __call__(
        self, pixels: np.ndarray, boxes: np.ndarray, crowds: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The view, and its things' and crowds' boxes in shares of its sides."""
        channels = self.shape[0]
        corner, sides = self._window(np.array(pixels.shape[1::-1]), boxes, rng)
        (left, top), (right, bottom) = corner, corner + sides
        view = finder_view(pixels[top:bottom, left:right], self.shape)
        whole, crowds = ((x - np.tile(corner, 2)) / np.tile(sides, 2) for x in (boxes, crowds))
        boxes = whole.clip(0, 1)
        boxes = boxes[_areas(boxes) > _VISIBLE_SHARE * _areas(whole)]
        if self.flip and rng.random() < 0.5:
            view, boxes, crowds = view[:, ::-1], _mirrored(boxes), _mirrored(crowds)
        brightness, contrast, saturation = 1 + self.color_jitter * rng.uniform(-1, 1, 3)
        mixing = saturation * np.eye(channels) + (1 - saturation) / channels
        offsets = np.full((channels, 1), (1 - contrast) * view[::4, ::4].mean())
        matrix = brightness * np.hstack([contrast * mixing, offsets])
        return cv2.transform(np.ascontiguousarray(view), matrix).reshape(view.shape), boxes, crowds

    def _window(
        self, size: np.ndarray, boxes: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its corner and sides. It holds the centre of some thing, if there is one."""
        frame = size.astype(float)
        if len(boxes) and rng.random() < _TILE_CHANCE:
            narrow = np.median((boxes[:, 2:] - boxes[:, :2]).min(axis=1))
            frame = frame.clip(max=max(narrow / _SMALLEST_USUAL, 1.5 * max(self.shape)))
        least, most = self.crop_scale
        area = most - (most - least) * rng.random() ** 2  # photos are mostly seen whole
        ratio = math.exp(rng.uniform(-1, 1) * min(0.2, -math.log(area) / 2))
        sides = np.rint(frame * math.sqrt(area) * np.array([ratio, 1 / ratio])).clip(1, size)
        first, last = np.zeros(2), size - sides
        if len(boxes):
            centre = boxes[rng.integers(len(boxes))].reshape(2, 2).mean(axis=0)
            first, last = (
                (centre - 0.85 * sides).clip(0, last),
                (centre - 0.15 * sides).clip(0, last),
            )
        return rng.uniform(first, last).astype(int), sides.astype(int)


def _mirrored(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def cell_targets(boxes: np.ndarray, crowds: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """[cells, 6]: the box that a cell should give, how central it is to it, and its weight.

    Centrality is a bell that is 1 at the thing's most central cell, as in TTFNet (Liu et al.,
    2020). A cell belongs to the thing whose bell is highest there. A thing's weights add up to 1.
    A crowd's other cells are neither thing nor background, and have a centrality of -1.
    """
    xs, ys = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    centres = np.stack([xs.ravel(), ys.ravel()], axis=1)
    targets = np.zeros((len(centres), 6), np.float32)
    targets[:, 2:4] = 1
    owners = np.full(len(centres), len(boxes))
    for number, box in enumerate(boxes):
        offsets = np.abs(centres - (box[:2] + box[2:]) / 2) / (box[2:] - box[:2])
        squares = np.square(offsets).sum(axis=1) / (2 * _SPREAD**2)
        bell = np.exp(squares.min() - squares)
        wins = ((offsets < 0.5).all(axis=1) | (bell == 1)) & (bell > targets[:, 4])
        targets[wins, :4], targets[wins, 4], owners[wins] = box, bell[wins], number
    targets[:, 5] = targets[:, 4] / np.bincount(owners, targets[:, 4])[owners].clip(1e-6)
    is_inside = (centres[:, None] > crowds[:, :2]) & (centres[:, None] < crowds[:, 2:])
    targets[np.any(is_inside.all(axis=2), axis=1) & (owners == len(boxes)), 4] = -1
    return targets


def scene_batches(
    scenes: BoxedPhotos,
    sampler: Callable[[int], np.ndarray],
    augment: SceneAugment,
    cells: tuple[int, int],
    seed: int,
    iterations: Iterable[int],
    workers: int,
) -> Generator[Batch, None, None]:
    """Batch i depends on the seed and i alone. Its labels are the `cell_targets`."""

    def view(index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        photo = scenes.photos.decode(index)
        pixels = np.asarray(photo.convert("L") if augment.shape[0] == 1 else photo)
        boxes, crowds = level_boxes(scenes.boxes[index]), level_boxes(scenes.crowds_of(index))
        pixels, boxes, crowds = augment(pixels, boxes, crowds, rng)
        return pixels, cell_targets(boxes, crowds, *cells)

    def batch(iteration: int) -> Batch:
        indices, rng = sampler(iteration), np.random.default_rng([seed, _STREAM, iteration])
        views, targets = zip(*(view(index, rng) for index in indices.tolist()), strict=True)
        return Batch(np.stack(views), np.stack(targets), indices)

    return prepared(batch, iterations, workers)
