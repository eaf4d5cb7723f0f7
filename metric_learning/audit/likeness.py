"""Whether two images are one picture: a quick signature, and a close look."""

import hashlib
from typing import NamedTuple

import cv2
import numpy as np

from metric_learning.readers.fit import resized, with_channels
from metric_learning.readers.images import Images

THUMBNAIL, _BAND, _CLOSE_UP = 32, 8, 128
SIGNATURE_SIZE = _BAND * _BAND
# Photos are mostly their coarsest waves. Favouring finer ones spreads the signatures apart.
_WEIGHTS = np.sqrt(np.hypot(*np.mgrid[:_BAND, :_BAND])).astype(np.float32).ravel()
_FAINT = 64.0  # stands in for the mean, so that two blank pictures are alike whatever their noise
_LEAST_GAP, _GAP_PER_CONTRAST = 7.5, 0.3


class Signature(NamedTuple):
    digest: bytes
    """Equal for equal pixels."""
    direction: np.ndarray
    """A unit vector that resizing and recompression hardly turn."""
    thumbnail: np.ndarray


def signature(images: Images, index: int) -> Signature:
    pixels = _pixels(images, index, 2 * THUMBNAIL)
    digest = hashlib.blake2b(repr(pixels.shape).encode() + pixels.tobytes(), digest_size=16)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    thumbnail = resized(grey, THUMBNAIL, THUMBNAIL)
    waves = cv2.dct(thumbnail.astype(np.float32))
    direction = waves[:_BAND, :_BAND].ravel() * _WEIGHTS
    direction[0] = _FAINT
    return Signature(digest.digest(), direction / np.linalg.norm(direction), thumbnail)


def close_up(images: Images, index: int) -> np.ndarray:
    return with_channels(_pixels(images, index, 2 * _CLOSE_UP), 3)


def same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two close-ups agree even where they differ most.

    Resampling and compression leave fine noise everywhere, which a blur removes. A second photo
    moves some edge, and a variant of a product changes some patch, which a blur does not.
    """
    height, width = np.minimum(first.shape[:2], second.shape[:2]).clip(max=_CLOSE_UP).tolist()
    one, other = (resized(pixels, width, height).astype(np.float32) for pixels in (first, second))
    gap = cv2.GaussianBlur(one - other, (0, 0), 1.5)
    brightness = np.abs(gap @ np.array([0.299, 0.587, 0.114], np.float32)).max()
    colour = np.abs(cv2.GaussianBlur(gap, (0, 0), 4)).max()  # JPEG keeps colour coarsely
    contrast = one.std(axis=(0, 1)).mean()
    return bool(max(brightness, colour) < _LEAST_GAP + _GAP_PER_CONTRAST * contrast)


def _pixels(images: Images, index: int, side: int) -> np.ndarray:
    return np.asarray(images.decode(index, lambda width, height: side / min(width, height)))
