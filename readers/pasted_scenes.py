"""Scenes pasted together from pictures of single things, for a finder whose data has no boxes."""

import io
import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from PIL import Image

from metric_learning.readers.decode import Box
from metric_learning.readers.fit import resized
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.synthetic_views import clutter, cut_out, paste, photographed

_THING_SIDE = 192  # pixels; a thing is seldom pasted larger
_OUTLINE_SIDE = 48  # pixels; GrabCut is slow
_MOST_COVERED = 0.3  # of a thing's box, by those pasted before it
_STREAM = 8  # the other random streams of a seed are 1 to 7


def pasted_scenes(
    pictures: Images, count: int, side: int, seed: int
) -> tuple[list[bytes], list[list[Box]]]:
    """Square JPEG files, and the boxes in each. They depend on the arguments alone."""
    rows = np.random.default_rng([seed, _STREAM]).permutation(len(pictures))[:count].tolist()
    things = for_each_image(lambda i: _thing(pictures, rows[i]), len(rows), "cutting out")

    def scene(number: int) -> tuple[bytes, list[Box]]:
        pixels, boxes = _scene(things, side, np.random.default_rng([seed, _STREAM, number + 1]))
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
        return file.getvalue(), boxes

    scenes = for_each_image(scene, count, "pasting scenes")
    return [file for file, _ in scenes], [boxes for _, boxes in scenes]


def _thing(pictures: Images, row: int) -> np.ndarray:
    """RGBA, and clear around the thing."""
    picture = pictures.decode(row, lambda *size: _THING_SIDE / max(size)).convert("RGB")
    picture.thumbnail((_THING_SIDE, _THING_SIDE))
    pixels = np.asarray(picture)
    plain = cut_out(pixels) if min(picture.size) > 8 else None
    return np.dstack([pixels, _outline(pixels)]) if plain is None else plain


def _outline(pixels: np.ndarray) -> np.ndarray:
    """GrabCut's guess, from the middle being the thing and the corners not, made convex."""
    steps = np.linspace(-1, 1, _OUTLINE_SIDE)
    radius = np.hypot(*np.meshgrid(steps, steps))
    kinds = np.array([cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD, cv2.GC_BGD], np.uint8)
    mask = kinds[np.digitize(radius, [0.4, 1.1, 1.33])]
    cv2.setRNGSeed(0)
    small, models = resized(pixels, _OUTLINE_SIDE, _OUTLINE_SIDE), np.zeros((2, 1, 65))
    cv2.grabCut(small, mask, (0, 0, 0, 0), models[0], models[1], 2, cv2.GC_INIT_WITH_MASK)
    guess = np.isin(mask, kinds[:2]).astype(np.uint8)
    inside = cv2.morphologyEx(guess, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    points = (np.argwhere(inside)[:, ::-1] + 0.5) * pixels.shape[1::-1] / _OUTLINE_SIDE
    alpha = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillConvexPoly(alpha, cv2.convexHull(points.astype(np.int32)), [255])
    return cv2.blur(alpha, (3, 3))


def _scene(
    things: Sequence[np.ndarray], side: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[Box]]:
    canvas, boxes = _background(things, side, rng), list[Box]()
    is_taken = np.zeros((side, side), bool)

    def any_thing(degrees: float) -> np.ndarray:
        return _turned(things[int(rng.integers(len(things)))], degrees)

    def place(thing: np.ndarray, centre: np.ndarray, length: float) -> None:
        half = length / 2 * np.array(thing.shape[1::-1]) / max(thing.shape[:2])
        left, top, right, bottom = np.r_[centre - half, centre + half].clip(0).astype(int)
        region = is_taken[top:bottom, left:right]
        if region.size < max(16, 2 * half.prod()) or region.mean() > _MOST_COVERED:
            return
        if box := paste(canvas, thing, centre, length, shade=rng.uniform(0.75, 1.1)):
            boxes.append(box)
            region[:] = True

    if rng.random() < 0.2:  # rows, as on shelves
        height = side * math.exp(rng.uniform(math.log(0.12), math.log(0.4)))
        for y in np.arange(rng.uniform(0.5, 1.5) * height, side, rng.uniform(1.05, 1.6) * height):
            x, end = side * rng.uniform(-0.1, 0.4), side * rng.uniform(0.6, 1.2)
            while x < end:
                thing = any_thing(rng.normal(0, 2))
                aspect = np.clip(thing.shape[1] / thing.shape[0] * rng.uniform(0.7, 1.3), 0.25, 2)
                width = height * aspect
                thing = resized(thing, math.ceil(width), math.ceil(height))
                for _ in range(rng.integers(1, 6)):
                    place(thing, np.array([x + width / 2, y]), max(width, height))
                    x += width * rng.uniform(0.9, 1.1)
    else:
        usual = side * math.exp(rng.uniform(math.log(0.15), math.log(0.85)))
        for _ in range(rng.integers(1, 2 + int(1.5 * side / usual))):
            degrees = rng.normal(0, 6) if rng.random() < 0.7 else rng.uniform(0, 360)
            place(
                any_thing(degrees), side * rng.uniform(0.1, 0.9, 2), usual * rng.uniform(0.7, 1.4)
            )
    return photographed(canvas, rng), boxes


def _background(things: Sequence[np.ndarray], side: int, rng: np.random.Generator) -> np.ndarray:
    """Clutter, scenery and scraps from the pictures' corners: a seam alone is then no thing."""
    canvas = clutter((side, side), rng)
    for length in sorted(side * rng.uniform(0.15, 1.5, rng.integers(1, 9)), reverse=True):
        paste(canvas, _scenery(rng), side * rng.random(2), length, rng.uniform(0, 360))
    for _ in range(rng.integers(1, 8)):
        picture = things[int(rng.integers(len(things)))][..., :3]
        picture = picture[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        rows, columns = np.ceil(np.array(picture.shape[:2]) * rng.uniform(0.08, 0.25, 2)).astype(
            int
        )
        scrap = np.ascontiguousarray(picture[:rows, :columns])
        length = side * math.exp(rng.uniform(math.log(0.15), math.log(1.5)))
        paste(canvas, scrap, side * rng.random(2), length, rng.normal(0, 30))
    return canvas


def _scenery(rng: np.random.Generator) -> np.ndarray:
    """A piece of a real photo in other colours, so that sharp detail alone is no thing."""
    photos = _sample_photos()
    photo = photos[rng.integers(len(photos))]
    size = np.array(photo.shape[:2])
    rows, columns = (size.min() * rng.uniform(0.25, 1, 2)).astype(int)
    top, left = rng.integers(size - (rows, columns) + 1)
    saturation = rng.uniform(0.1, 1)
    colours = saturation * np.eye(3)[rng.permutation(3)] + (1 - saturation) / 3
    piece = np.ascontiguousarray(photo[top : top + rows, left : left + columns])
    return cv2.transform(piece, colours * rng.uniform(0.4, 1.2) * rng.uniform(0.85, 1.15, (3, 1)))


@cache
def _sample_photos() -> list[np.ndarray]:
    """The two that come with scikit-learn, by danielbuechele, under CC BY 2.0."""
    from sklearn.datasets import load_sample_images  # slow to import

    return load_sample_images().images


def _turned(thing: np.ndarray, degrees: float) -> np.ndarray:
    """Cropped to what is not clear, so that its box stays tight."""
    turned = Image.fromarray(thing).rotate(degrees, Image.Resampling.BILINEAR, expand=True)
    return np.asarray(turned.crop(turned.getchannel("A").point(lambda x: x > 127).getbbox()))
