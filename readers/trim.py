"""Cutting a drawing out of its paper, so that its place and its size no longer matter."""

import cv2
import numpy as np

_MARGIN = 0.1  # the paper kept on each side, as a share of the drawing's longer side
_STRAY_INK = 0.005  # the share of the ink that may lie beyond each side: dust, not a dot on an i


def trimmed(pixels: np.ndarray, paper: tuple[float, ...]) -> np.ndarray:
    """The box around what differs from the colour `paper`, with a margin. A blank stays whole."""
    contrast = cv2.absdiff(pixels, np.full_like(pixels, paper))
    contrast = contrast if contrast.ndim == 2 else contrast.max(axis=2)
    _, ink = cv2.threshold(contrast, 0, 1, cv2.THRESH_OTSU)
    if not ink.any():
        return pixels
    starts, stops = np.transpose([_span(ink.sum(axis=1)), _span(ink.sum(axis=0))])
    sides = stops - starts
    margins = sides.clip(max=max(1, round(_MARGIN * sides.max())))  # a long, thin line stays thin
    starts, stops = starts - margins, stops + margins
    (top, left), (bottom, right) = starts.clip(0), stops
    (above, before), (below, after) = (-starts).clip(0), (stops - ink.shape).clip(0)
    inside = pixels[top:bottom, left:right]
    return cv2.copyMakeBorder(inside, above, below, before, after, cv2.BORDER_CONSTANT, value=paper)


def _span(ink: np.ndarray) -> np.ndarray:
    """From the ink in each row or column: where the drawing starts and stops."""
    so_far = ink.cumsum()
    stray = int(_STRAY_INK * so_far[-1])
    return np.searchsorted(so_far, [stray + 1, so_far[-1] - stray]) + np.arange(2)
