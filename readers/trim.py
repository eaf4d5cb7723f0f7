"""Finding a drawing on its paper, so that its place and its size no longer matter."""

import cv2
import numpy as np

_STRAY_INK = 0.005  # the share of the ink that may lie beyond each side: dust, not a dot on an i
_REACH = 2.2  # from the ink's centre to each edge, in standard deviations
_THINNEST = 0.1  # the least width for a height, and the reverse, so that a line stays a line


def drawing_window(
    pixels: np.ndarray, paper: tuple[float, ...], frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The top and left, and the height and width, of what is to fill a frame with these sides.

    The ink's centre and spread vary less between writers than its outermost strokes do, so they
    place the window. It may pass the paper's edge. A blank has none.
    """
    contrast = cv2.absdiff(pixels, np.full_like(pixels, paper))
    contrast = contrast if contrast.ndim == 2 else contrast.max(axis=2)
    _, ink = cv2.threshold(contrast, 0, 1, cv2.THRESH_OTSU)
    if not ink.any():
        return None
    centres, reaches = np.transpose([_extent(ink.sum(axis=1)), _extent(ink.sum(axis=0))])
    reaches = reaches.clip(_THINNEST * reaches.max())
    unstretched = frame * (reaches / frame).max()
    reaches = np.sqrt(reaches * unstretched)
    return centres - reaches, 2 * reaches


def _extent(ink: np.ndarray) -> tuple[float, float]:
    """From the ink in each row or column: its centre, and how far to keep on both sides."""
    so_far = ink.cumsum()
    stray = int(_STRAY_INK * so_far[-1])
    first, last = np.searchsorted(so_far, [stray + 1, so_far[-1] - stray])
    places, weights = np.arange(first, last + 1) + 0.5, ink[first : last + 1]
    centre = np.average(places, weights=weights)
    deviation = np.average((places - centre) ** 2, weights=weights) ** 0.5
    # The second and third keep every stroke, and a pixel of paper beyond it.
    return centre, max(_REACH * deviation, centre - first + 1, last + 2 - centre)
