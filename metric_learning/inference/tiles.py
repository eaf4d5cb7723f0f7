"""From a finder's cells to the things in a photo, which is looked at in tiles if they are small."""

import math
from collections.abc import Callable

import numpy as np

from metric_learning.metrics.boxes import LEAST_OVERLAP, Found, overlaps, sides, suppress
from metric_learning.models.table import Shape
from metric_learning.readers.images import Images
from metric_learning.readers.scenes import finder_view

Forward = Callable[[np.ndarray], dict[str, np.ndarray]]
MOST_THINGS = 1000
LEAST_SCORE = 0.02
"""Average precision counts the boxes down to this score."""
TILE_SHARES = (0.57, 0.31, 0.16)
"""A tile's side, of the photo's longer one: 2, 4 and 8 tiles then overlap by a quarter."""
_TILE_OVERLAP = 0.25
_SMALL = 0.125
"""A thing is small if its narrower side is under this share of the window's."""
_LEAST_DETAIL = 1.5
"""A tile must have this many of the photo's pixels for each of the model's, along a side."""
_FAINT_SCORE = 0.15
"""Small things score low in a whole photo, so boxes count from here in deciding on tiles."""
_LEAST_FAINT_BOXES = 3
"""Fewer small boxes in the tiles are more likely noise than a reason for smaller tiles."""
_MOST_CELLS = 4000
"""The best-scoring cells that vote. It bounds the matrix of their overlaps."""
_VOTING_OVERLAP = 0.65
"""A cell votes for a box that it overlaps by more than this, as intersection over union."""
_EDGE = 0.01
"""A box within this share of a tile's side from its edge was cut by it."""


def find_things(
    forward: Forward,
    shape: Shape,
    photos: Images,
    index: int,
    least_score: float = LEAST_SCORE,
    overlap: float = LEAST_OVERLAP,
) -> Found:
    """At most one box more than MOST_THINGS, so that the caller can tell when there are more."""
    photo, faint = photos.decode(index), min(least_score, _FAINT_SCORE)
    pixels, size = np.asarray(photo.convert("L") if shape[0] == 1 else photo), np.array(photo.size)

    def look(windows: np.ndarray) -> Found:
        return _joined([_in_window(forward, shape, pixels, x, faint, overlap) for x in windows])

    window, kept = size, list[Found]()
    found = look(np.array([[0, 0, *size]]))
    for share in TILE_SHARES:
        side = share * size.max()
        if side < _LEAST_DETAIL * max(shape[1:]) or not _needs_tiles(found, window, bool(kept)):
            break
        window = np.minimum(size, math.ceil(side))
        # What is longer than the tiles' overlap may be whole in none of them.
        is_long = (sides(found.boxes) > 0.9 * _TILE_OVERLAP * side) & (window < size)
        kept.append(found.take(is_long.any(axis=1)))
        found = look(_tiles(size, window))
    found = _joined([*kept, found])
    found = Found(np.rint(found.boxes).astype(int), found.scores)
    found = found.take((found.scores >= least_score) & (sides(found.boxes) > 0).all(axis=1))
    return found.take(suppress(found.boxes, found.scores, overlap, MOST_THINGS + 1))


def _needs_tiles(found: Found, window: np.ndarray, is_tiled: bool) -> bool:
    """Whether the things are small. Where the whole photo shows none, one closer look is taken."""
    faint = found.take(found.scores >= _FAINT_SCORE)
    faint = faint.take(suppress(faint.boxes, faint.scores))
    if not len(faint):
        return not is_tiled
    is_small = (sides(faint.boxes) / window).min(axis=1) < _SMALL
    is_crowd = len(faint) >= _LEAST_FAINT_BOXES or not is_tiled
    return is_crowd and bool(np.average(is_small, weights=faint.scores**2) > 0.5)


def _tiles(size: np.ndarray, tile: np.ndarray) -> np.ndarray:
    counts = 1 + np.ceil((size - tile) / ((1 - _TILE_OVERLAP) * tile) - 0.1).clip(size > tile)
    lefts, tops = map(np.linspace, (0, 0), size - tile, counts.astype(int))
    corners = np.array([(left, top) for top in tops for left in lefts]).astype(int)
    return np.hstack([corners, corners + tile])


def _in_window(
    forward: Forward,
    shape: Shape,
    pixels: np.ndarray,
    window: np.ndarray,
    least_score: float,
    overlap: float,
) -> Found:
    """The boxes in the photo's pixels, without those that a tile's edge has cut."""
    left, top, right, bottom = window
    view = finder_view(pixels[top:bottom, left:right], shape)
    cells = forward(np.ascontiguousarray(view[None]))["boxes"][0]
    found = _voted(cells, least_score, overlap)
    is_inner = window != (0, 0, *pixels.shape[1::-1])
    is_cut = (np.abs(found.boxes - (0, 0, 1, 1)) < _EDGE) & is_inner
    boxes = found.boxes * np.tile(window[2:] - window[:2], 2) + np.tile(window[:2], 2)
    return Found(boxes, found.scores).take(~is_cut.any(axis=1))


def _voted(cells: np.ndarray, least_score: float, overlap: float) -> Found:
    """Each box that outlives suppression becomes the weighted mean of those that agree with it."""
    cells = cells[cells[:, 4] >= LEAST_SCORE]
    cells = cells[np.argsort(-cells[:, 4], kind="stable")[:_MOST_CELLS]]
    boxes, scores = cells[:, :4].clip(0, 1), cells[:, 4]
    count = int((scores >= least_score).sum())
    best = suppress(boxes[:count], scores[:count], overlap, MOST_THINGS + 1)
    votes = (overlaps(boxes[best], boxes) > max(overlap, _VOTING_OVERLAP)) * scores**2
    votes[np.arange(len(best)), best] = scores[best] ** 2
    return Found(votes @ boxes / votes.sum(axis=1, keepdims=True), scores[best])


def _joined(parts: list[Found]) -> Found:
    return Found(np.vstack([x.boxes for x in parts]), np.concatenate([x.scores for x in parts]))
