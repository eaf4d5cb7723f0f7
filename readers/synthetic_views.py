"""Views of a catalogue's picture that look like the photos which people will search with.

    thing = cut_out(pixels)  # None where the picture has no plain background
    view = synthetic_view(pixels if thing is None else thing, (224, 224), rng, others)

Pictures are uint8 RGB. A cut-out is RGBA. All chance comes from the generator that is passed in.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from metric_learning.readers.fit import background, resized

Size = tuple[int, int]
"""Width and height."""

_PLAIN_TOLERANCE = 7  # grey levels; more would take white packets for their background
_PLAIN_SHARE = 0.6  # of the edge, since a thing may touch some of it
_BOXY = 0.8  # a thing that fills this much of its bounding box stands upright on shelves
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)


def cut_out(pixels: np.ndarray) -> np.ndarray | None:
    """The thing on a plain background, as RGBA cropped to it. None for any other picture."""
    difference = cv2.absdiff(pixels, np.full_like(pixels, background(pixels)))
    differs = difference.max(axis=2) > _PLAIN_TOLERANCE
    edge = np.concatenate([differs[0], differs[-1], differs[:, 0], differs[:, -1]])
    if edge.mean() > 1 - _PLAIN_SHARE:
        return None
    square = np.ones((3, 3), np.uint8)
    solid = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_OPEN, square)
    # Parts in the background's own colour are kept where the thing lies on all four sides.
    for_each_side = [
        np.flip(np.maximum.accumulate(np.flip(solid, flips), axis), flips)
        for axis in (0, 1)
        for flips in ((), axis)
    ]
    mask = cv2.erode(np.minimum.reduce(for_each_side), square)  # the rim is half background
    if not 0.01 < mask.mean() < 0.97:
        return None
    left, top, width, height = cv2.boundingRect(mask)
    alpha = cv2.blur(255 * mask, (2, 2))
    return np.dstack([pixels, alpha])[top : top + height, left : left + width].copy()


def synthetic_view(
    picture: np.ndarray, size: Size, rng: np.random.Generator, others: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """A cut-out alone, in a row or in a heap; a whole picture from a little nearer or aside.

    `others` are pictures or cut-outs of other things, of which the clutter is made.
    """
    canvas = clutter(size, rng, others)
    if picture.shape[2] == 3:
        _whole(canvas, picture, rng)
    else:
        is_boxy = cv2.mean(picture)[3] > 255 * _BOXY
        chances = (0.65, 0.3, 0.05) if is_boxy else (0.35, 0.05, 0.6)
        (_alone, _row, _heap)[rng.choice(3, p=chances)](canvas, picture, rng, is_boxy)
    return photographed(canvas, rng)


def clutter(size: Size, rng: np.random.Generator, others: Sequence[np.ndarray] = ()) -> np.ndarray:
    """A background: slanted boards in dull colours, with some of `others` small and dim on it."""
    width, height = size
    side = max(size)
    tones = rng.uniform(15, 190, (3, 3, 1)) * rng.uniform(0.85, 1.15, (3, 3, 3))
    canvas = cv2.resize(tones.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)
    slant = rng.uniform(-35, 35)
    for _ in range(rng.integers(2, 16)):
        sides = side * rng.uniform(0.1, 1.2), side * rng.uniform(0.1, 0.55) ** 2
        board = (rng.random(2) * size).tolist(), sides, slant + 90 * (rng.random() < 0.3)
        colour = rng.uniform(10, 200) * rng.uniform(0.8, 1.2, 3)
        corners = cv2.boxPoints(board).astype(np.int32)
        cv2.fillConvexPoly(canvas, corners, colour.tolist(), cv2.LINE_AA)
    for _ in range(rng.integers(4) if len(others) else 0):
        length = side * rng.uniform(0.15, 0.4)
        other = _shrunk(others[int(rng.integers(len(others)))], length)
        centre, shade = rng.random(2) * size, rng.uniform(0.4, 0.9)
        step = other.shape[1] * np.array([1, math.tan(math.radians(slant))])
        for place in range(rng.integers(1, 5)):
            paste(canvas, other, centre + (place - 1) * step, length, slant, shade=shade)
    return cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1.2) * min(width, height) / 160)


def paste(
    canvas: np.ndarray,
    picture: np.ndarray,
    centre: np.ndarray,
    length: float,
    degrees: float = 0,
    skew: np.ndarray | float = 0,
    shade: float = 1,
) -> tuple[int, int, int, int] | None:
    """Draws a picture or cut-out with its longer side `length` pixels long, turned clockwise.

    `skew` moves the four corners, each by an x and a y in halves of the sides. The result is the
    left, top, right and bottom of the corners within the canvas, or None if they miss it.
    """
    picture = _shrunk(picture, length)
    if picture.shape[2] == 3:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)
    sides = np.array(picture.shape[1::-1], np.float32)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    upright = (_CORNERS + skew) * sides * (length / 2 / sides.max())
    corners = upright @ np.array([[cos, sin], [-sin, cos]]) + centre
    left, top = np.floor(corners.min(axis=0)).clip(0).astype(int).tolist()
    right, bottom = np.minimum(corners.max(axis=0) + 1, canvas.shape[1::-1]).astype(int).tolist()
    if right <= left or bottom <= top:
        return None
    matrix = cv2.getPerspectiveTransform(
        (_CORNERS + 1) * sides / 2 - 0.5, (corners - (left, top)).astype(np.float32)
    )
    warped = cv2.warpPerspective(picture, matrix, (right - left, bottom - top))
    alpha = warped[..., 3].astype(np.float32) / 255
    colours = cv2.convertScaleAbs(cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB), alpha=shade)
    region = canvas[top:bottom, left:right]
    region[:] = cv2.blendLinear(colours, region, alpha, 1 - alpha)
    return left, top, right, bottom


def photographed(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The scene as a phone sees it indoors: dimmer, unevenly lit, tinted, blurred and grainy."""
    height, width = scene.shape[:2]
    warmth = rng.uniform(-0.04, 0.14)
    tint = np.array([1 + warmth / 2, 1, 1 - warmth]) * rng.uniform(0.97, 1.03, 3)
    light = rng.uniform(0.7, 1.15) * rng.uniform(0.8, 1.15, (3, 3, 1)) * tint
    saturation = rng.uniform(0.75, 1.15)
    pixels = cv2.transform(scene, saturation * np.eye(3) + (1 - saturation) / 3).astype(np.float32)
    pixels *= cv2.resize(light.astype(np.float32), (width, height))
    blur = (0.2 + 1.1 * rng.random() ** 4) * min(width, height) / 160
    cv2.GaussianBlur(pixels, (0, 0), blur, dst=pixels)
    pixels += rng.uniform(0, 10) * (rng.random((height, width, 1), np.float32) - 0.5)
    return pixels.clip(0, 255).astype(np.uint8)


def _alone(canvas: np.ndarray, thing: np.ndarray, rng: np.random.Generator, is_boxy: bool) -> None:
    size = np.array(canvas.shape[1::-1])
    length = size.min() * (rng.uniform(0.6, 1.1) if is_boxy else rng.uniform(0.35, 0.95))
    centre = size * rng.uniform(0.38, 0.62, 2)
    degrees = rng.normal(0, 15 if is_boxy else 45)
    paste(canvas, thing, centre, length, degrees, _perspective(rng))
    if rng.random() < 0.6:
        _hide_a_part(canvas, centre, length * min(thing.shape[:2]) / max(thing.shape[:2]), rng)


def _row(canvas: np.ndarray, thing: np.ndarray, rng: np.random.Generator, is_boxy: bool) -> None:
    size = np.array(canvas.shape[1::-1])
    length, degrees, skew = size.min() * rng.uniform(0.4, 0.8), rng.normal(0, 12), _perspective(rng)
    thing = _shrunk(thing, length)
    width = length * thing.shape[1] / max(thing.shape[:2]) * rng.uniform(0.85, 1.1)
    step = width * np.array([1, math.tan(math.radians(degrees)) + rng.uniform(-0.2, 0.2)])
    centre, count = size * rng.uniform(0.4, 0.6, 2), int(rng.integers(2, 6))
    for depth in reversed(range(rng.integers(1, 4))):
        for place in np.arange(count) - (count - 1) / 2:
            spot = centre + place * step - (0, 0.15 * depth * length)
            shade = rng.uniform(0.8, 1) * 0.7**depth
            paste(canvas, thing, spot, length, degrees + rng.normal(0, 2), skew, shade)


def _heap(canvas: np.ndarray, thing: np.ndarray, rng: np.random.Generator, is_boxy: bool) -> None:
    size = np.array(canvas.shape[1::-1])
    length = size.min() * math.exp(rng.uniform(math.log(0.14), math.log(0.5)))
    thing = _shrunk(thing, length)
    area = length**2 * cv2.mean(thing)[3] / 255 * min(thing.shape[:2]) / max(thing.shape[:2])
    extent = size * rng.uniform(0.65, 1.2, 2)
    count = int(np.clip(1.7 * extent.prod() / max(area, 1), 3, 90))
    centres = size * rng.uniform(0.42, 0.58, 2) + extent * (rng.random((count, 2)) - 0.5)
    corners = np.array([centres.min(axis=0), centres.max(axis=0)]).astype(int).tolist()
    cv2.rectangle(canvas, corners[0], corners[1], (20, 16, 12), cv2.FILLED)  # the gaps are dark
    thing = _rounded(thing)
    # Those that are drawn first lie deepest, in the others' shadow.
    shades = np.linspace(0.65, 1.1, count) * rng.uniform(0.85, 1.1, count)
    for centre, shade in zip(centres, shades.tolist(), strict=True):
        paste(canvas, thing, centre, length * rng.uniform(0.85, 1.1), 360 * rng.random(), 0, shade)


def _whole(canvas: np.ndarray, picture: np.ndarray, rng: np.random.Generator) -> None:
    """The thing's outline is unknown, so the picture stays upright and fills most of the view."""
    size, sides = np.array(canvas.shape[1::-1]), np.array(picture.shape[1::-1])
    length = sides.max() * (size / sides).min() * rng.uniform(0.8, 1.5)
    centre = size * rng.uniform(0.42, 0.58, 2)
    paste(canvas, picture, centre, length, rng.normal(0, 8), _perspective(rng) / 2)
    if rng.random() < 0.25:
        _hide_a_part(canvas, centre, 0.7 * size.min(), rng)


def _perspective(rng: np.random.Generator) -> np.ndarray:
    """The corners' moves for a thing seen from above or below, and from one side."""
    from_above, from_aside = rng.uniform(-0.25, 0.1), rng.uniform(-0.12, 0.12)
    tapering = _CORNERS * _CORNERS[:, ::-1] * (from_above, from_aside)
    return tapering + _CORNERS * rng.uniform(-0.15, 0.1, 2)


def _hide_a_part(
    canvas: np.ndarray, centre: np.ndarray, width: float, rng: np.random.Generator
) -> None:
    """An arm and fingers, or something of their shape, reach in from the side or from below."""
    is_skin = rng.random() < 0.7
    colour = np.array([225, 165, 135]) * rng.uniform(0.35, 1) if is_skin else 255 * rng.random(3)
    side = min(canvas.shape[:2])
    angle = rng.uniform(-0.1, 1.1) * math.pi
    outwards = np.array([math.cos(angle), math.sin(angle)])
    palm = centre + outwards * (width / 2 + 0.12 * side)
    strokes = [(palm + side * outwards, rng.uniform(0.15, 0.25))]
    for _ in range(rng.integers(1, 4)):
        strokes.append((centre + 0.3 * width * outwards + rng.normal(0, 0.08 * side, 2), 0.065))
    for end, thickness in strokes:
        ends = palm.astype(int).tolist(), end.astype(int).tolist()
        tone = (colour * rng.uniform(0.85, 1)).tolist()
        cv2.line(canvas, *ends, tone, max(1, round(thickness * side)), cv2.LINE_AA)


def _rounded(thing: np.ndarray) -> np.ndarray:
    """Darker towards its outline, as a thing is among its neighbours."""
    blur = 0.1 * min(thing.shape[:2]) + 0.1
    inside = cv2.GaussianBlur(thing[..., 3], (0, 0), blur, borderType=cv2.BORDER_CONSTANT)
    shaded = thing[..., :3] * (0.3 + 0.7 / 255 * inside[..., None])
    return np.dstack([shaded.astype(np.uint8), thing[..., 3]])


def _shrunk(picture: np.ndarray, length: float) -> np.ndarray:
    """Small enough that a warp to this length does not alias."""
    scale = length / max(picture.shape[:2])
    if scale > 0.75:
        return picture
    return resized(picture, *(max(1, round(side * scale)) for side in picture.shape[1::-1]))
