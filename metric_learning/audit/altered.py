"""Mirrored and cropped copies. A model proposes the pairs, and their pixels decide."""

from typing import NamedTuple

import cv2
import numpy as np

from metric_learning.audit import likeness
from metric_learning.metrics.neighbours import NO_NEIGHBOUR
from metric_learning.readers.fit import resized
from metric_learning.threads import small_products

_CELLS = 8  # a side, in which a crop is compared with a whole
_LEAST_CORRELATION = 0.93  # of those cells, for a pair that gets aligned
_ALIGNED_AT = (32, 96)  # pixels a side, from coarse to fine
_MARGIN = 0.02  # of each side is not compared, since resampling smears the border
_LEAST_OVERLAP = 0.7  # of each side
_UNTIL_STILL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)
# What a crop may keep of a side: 70% or more, in steps of 5%.
_SPANS = np.array([(start, 20 - end) for start in range(7) for end in range(7 - start)]) / 20


def _cell_weights() -> np.ndarray:
    """For each cell of each span, how much it covers of each of a thumbnail's pixels."""
    edges = np.linspace(_SPANS[:, 0], _SPANS[:, 1], _CELLS + 1).T[..., None] * likeness.THUMBNAIL
    covered = np.diff((edges - np.arange(likeness.THUMBNAIL)).clip(0, 1), axis=1)
    return covered.reshape(-1, likeness.THUMBNAIL).astype(np.float32)


_WEIGHTS = _cell_weights()
_WHOLE = _WEIGHTS[:_CELLS]


class Guess(NamedTuple):
    """Where in one picture the other seems to lie."""

    mirrored: bool
    across: np.ndarray
    down: np.ndarray
    """From and to, in shares of the side."""


@small_products()
def guesses(thumbnails: np.ndarray, neighbours: np.ndarray) -> dict[tuple[int, int], Guess]:
    """For those neighbours of which the second resembles a part of the first, the best first."""
    partners = [set(row) - {NO_NEIGHBOUR} for row in neighbours.tolist()]
    for row, own in enumerate(partners):
        for other in own:
            partners[other].add(row)
    best: dict[frozenset[int], tuple[float, tuple[int, int], Guess]] = {}
    for row, others in enumerate(map(sorted, partners)):
        cells = (_WEIGHTS @ thumbnails[row] @ _WEIGHTS.T).reshape((len(_SPANS), _CELLS) * 2)
        crops = _standardised(cells.swapaxes(1, 2))
        wholes = _WHOLE @ thumbnails[others] @ _WHOLE.T
        correlations = _standardised(np.stack([wholes, wholes[..., ::-1]], axis=1)) @ crops.T
        for other, scores in zip(others, correlations.reshape(-1, 2 * len(crops)), strict=True):
            score, pair = float(scores.max()), frozenset((row, other))
            if score > (best[pair][0] if pair in best else _LEAST_CORRELATION):
                mirrored, down, across = np.unravel_index(scores.argmax(), (2, *cells.shape[::2]))
                best[pair] = score, (row, other), Guess(bool(mirrored), *_SPANS[[across, down]])
    return {pair: guess for _, pair, guess in sorted(best.values(), key=lambda x: -x[0])}


def _standardised(cells: np.ndarray) -> np.ndarray:
    rows = cells.reshape(-1, _CELLS * _CELLS)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1)


def same_where_they_overlap(whole: np.ndarray, part: np.ndarray, guess: Guess) -> bool:
    """For two close-ups. A second photo is seldom a mere shift and zoom of the first."""
    part = cv2.flip(part, 1) if guess.mirrored else part
    spans = _aligned(whole, part, np.array([guess.across, guess.down]))
    if spans is None:
        return False
    inner = spans.clip(0, 1) + np.array([_MARGIN, -_MARGIN])
    if (np.diff(inner) < _LEAST_OVERLAP * np.diff(spans).clip(0.5)).any():
        return False
    height, width = np.minimum(whole.shape[:2], part.shape[:2]).tolist()
    within_part = (inner - spans[:, :1]) / np.diff(spans)
    return likeness.same(_cut(whole, inner, width, height), _cut(part, within_part, width, height))


def _aligned(whole: np.ndarray, part: np.ndarray, spans: np.ndarray) -> np.ndarray | None:
    """The spans, refined from coarse to fine (Evangelidis and Psarakis, 2008)."""
    greys = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (part, whole)]
    for side in _ALIGNED_AT:
        template, image = (resized(grey, side, side) for grey in greys)
        everywhere = np.ones((side, side), np.uint8)
        try:
            warp = _warp(spans, (side, side), (side, side))
            warp = cv2.findTransformECC(
                template, image, warp, cv2.MOTION_AFFINE, _UNTIL_STILL, everywhere, 3
            )[1]
        except cv2.error:  # it did not converge
            return None
        # Any turn or shear is dropped, since a crop has none.
        centre = (warp @ np.array([side - 1, side - 1, 2]) / 2 + 0.5) / side
        spans = centre[:, None] + np.diag(warp)[:, None] * np.array([-0.5, 0.5])
    return spans


def _warp(spans: np.ndarray, source: tuple[int, int], target: tuple[int, int]) -> np.ndarray:
    """From the target's pixel centres to the source's. Sizes are width and height."""
    scale = np.diff(spans)[:, 0] * source / target
    offset = spans[:, 0] * source + (scale - 1) / 2
    return np.column_stack([np.diag(scale), offset]).astype(np.float32)


def _cut(pixels: np.ndarray, spans: np.ndarray, width: int, height: int) -> np.ndarray:
    """To a fraction of a pixel. The picture is first shrunk to the scale of the cut."""
    columns, rows = np.rint((width, height) / np.diff(spans)[:, 0]).astype(int).tolist()
    warp = _warp(spans, (columns, rows), (width, height))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    scaled = resized(pixels, columns, rows)
    return cv2.warpAffine(scaled, warp, (width, height), None, flags, cv2.BORDER_REPLICATE)
