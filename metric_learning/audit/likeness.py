"""Whether two images are one picture: a quick signature, and a close look."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from metric_learning.readers import quality
from metric_learning.readers.fit import resized, with_channels
from metric_learning.readers.images import Images

THUMBNAIL = 32  # pixels a side
_BAND = 8  # the coarsest waves along each side, which resizing and compression leave alone
SIGNATURE_SIZE = _BAND * _BAND
_CLOSE_UP = 128  # pixels a side, at most, at which two pictures are compared
# Photos are mostly their coarsest waves. Favouring finer ones spreads the signatures apart.
_WEIGHTS = np.sqrt(np.hypot(*np.mgrid[:_BAND, :_BAND])).astype(np.float32).ravel()
_FAINT = 64.0  # takes the mean's place, so that two blank pictures are alike whatever their noise
_MIN_GAP = 7.5  # of 255: what compression changes in a flat picture
_GAP_PER_CONTRAST = 0.3  # what resampling adds at edges, as a share of the picture's deviation
_MARGIN = 0.35  # of each side: badges lie there, and the thing itself lies within
_MAX_BADGE = 0.25  # of the picture's area, blur included
_MIN_CORRELATION = 0.95  # of the fine detail; second shots of one scene reached 0.9
_MAX_GAIN = 2  # a copy is at most twice as bright
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Signature(NamedTuple):
    digest: bytes
    """Equal for equal pixels."""
    directions: np.ndarray
    """Unit vectors that resizing and recompression hardly turn: of the whole, and of the middle."""
    thumbnail: np.ndarray
    flaw: quality.Flaw | None


def signature(images: Images, index: int) -> Signature:
    pixels = _pixels(images, index, quality.SIDE)
    digest = hashlib.blake2b(repr(pixels.shape).encode() + pixels.tobytes(), digest_size=16)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    large = resized(grey, 4 * THUMBNAIL, 4 * THUMBNAIL)
    thumbnails = [resized(each, THUMBNAIL, THUMBNAIL) for each in (large, _middle(large))]
    waves = np.array([cv2.dct(x.astype(np.float32))[:_BAND, :_BAND].ravel() for x in thumbnails])
    waves *= _WEIGHTS
    waves[:, 0] = _FAINT
    directions = waves / np.linalg.norm(waves, axis=1, keepdims=True)
    return Signature(digest.digest(), directions, thumbnails[0], quality.flaw(pixels))


def close_up(images: Images, index: int) -> np.ndarray:
    return with_channels(_pixels(images, index, 2 * _CLOSE_UP), 3)


def same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two close-ups agree even where they differ most."""
    return not _differences(*_at_one_size(first, second)).any()


def same_but_retouched(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they agree but for their brightness, and for badges in the margin."""
    darker, brighter = sorted(_at_one_size(first, second), key=lambda x: _middle(x).mean())
    if _middle(darker).std(axis=(0, 1)).mean() < _MIN_GAP:  # plain middles say nothing of a copy
        return False
    for brightened in _brightened(darker, brighter):
        differs = _differences(brightened, brighter)
        is_badge = not _middle(differs).any() and _covered(differs) <= _MAX_BADGE
        if is_badge and _detail_correlation(brightened, brighter, differs) >= _MIN_CORRELATION:
            return True
    return False


def _at_one_size(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    height, width = np.minimum(first.shape[:2], second.shape[:2]).clip(max=_CLOSE_UP).tolist()
    return [resized(pixels, width, height).astype(np.float32) for pixels in (first, second)]


def _differences(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A mask of the places where they differ.

    Resampling and compression leave fine noise everywhere, which a blur removes. A second photo
    moves some edge, and a variant of a product changes some patch, which a blur does not.
    """
    gap = cv2.GaussianBlur(one - other, (0, 0), 1.5)
    colour = np.abs(cv2.GaussianBlur(gap, (0, 0), 4)).max(axis=2)  # JPEG keeps colour coarsely
    contrast = min(each.std(axis=(0, 1)).mean() for each in (one, other))
    return np.maximum(np.abs(gap @ _LUMA), colour) >= _MIN_GAP + _GAP_PER_CONTRAST * contrast


def _brightened(darker: np.ndarray, brighter: np.ndarray) -> Iterator[np.ndarray]:
    """`darker` as it is, then made as bright as the other by a gain, an offset and a gamma."""
    yield darker
    low, high = _middle(darker) / 255, _middle(brighter) / 255
    unclipped = (np.minimum(low, high) > 0.05) & (np.maximum(low, high) < 0.95)
    low, high = low[unclipped], high[unclipped]
    if len(low) and (gain := np.median(high / low)) <= _MAX_GAIN:
        yield (darker * gain).clip(0, 255)
        yield (darker + 255 * np.median(high - low)).clip(0, 255)
        yield 255 * (darker / 255) ** np.median(np.log(high) / np.log(low))


def _covered(mask: np.ndarray) -> float:
    """The share of the picture under the boxes around its patches. Moved edges reach far."""
    patches = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    return float((patches[:, cv2.CC_STAT_WIDTH] * patches[:, cv2.CC_STAT_HEIGHT]).sum() / mask.size)


def _detail_correlation(one: np.ndarray, other: np.ndarray, differs: np.ndarray) -> float:
    """Away from the badges. Even a second shot from a tripod moves the fine detail."""
    rest = cv2.dilate(differs.astype(np.uint8), np.ones((5, 5))) == 0
    a, b = (cv2.Laplacian(cv2.GaussianBlur(x @ _LUMA, (0, 0), 1), -1)[rest] for x in (one, other))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1))


def _middle(pixels: np.ndarray) -> np.ndarray:
    top, left = (int(_MARGIN * side) for side in pixels.shape[:2])
    return pixels[top : len(pixels) - top, left : pixels.shape[1] - left]


def _pixels(images: Images, index: int, side: int) -> np.ndarray:
    return np.asarray(images.decode(index, lambda width, height: side / min(width, height)))
