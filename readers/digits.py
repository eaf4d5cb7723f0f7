"""The data that needs no download: three-digit numbers in scikit-learn's handwritten digits."""

import numpy as np
from PIL import Image

from metric_learning.readers.dataset import Dataset, Images, Retrieval

_PLACES = 3  # digits in a number
_CELL = 16  # pixels a side, in which a digit may lie anywhere
_GLYPH = 12  # pixels a side
DIGITS_SHAPE = (1, _CELL, _PLACES * _CELL)
_TEST_CLASSES = 200  # of the 1,000 numbers
_TEST_IMAGES_EACH = 10
_TRAIN_IMAGES_EACH = 16


def embedded_digits() -> Dataset:
    """Each number is a class. The test part has its own numbers and its own handwriting samples."""
    from sklearn.datasets import load_digits  # slow to import

    samples, digits = load_digits(return_X_y=True)
    glyphs = np.stack([_enlarged(sample) for sample in samples])
    rng = np.random.default_rng(0)
    numbers = rng.permutation(10**_PLACES)
    for_test = rng.permutation(len(digits)) < len(digits) // 4

    def part(name: str, classes: np.ndarray, each: int, pool: np.ndarray) -> Images:
        written = np.sort(classes).repeat(each)
        labels = np.char.zfill(written.astype(str), _PLACES)
        return Images.from_arrays(_write(written, glyphs[pool], digits[pool], rng), labels, name)

    train = part("digits/train", numbers[_TEST_CLASSES:], _TRAIN_IMAGES_EACH, ~for_test)
    test = part("digits/test", numbers[:_TEST_CLASSES], _TEST_IMAGES_EACH, for_test)
    return Dataset("embedded digits", train, test=Retrieval(test))


def _enlarged(sample: np.ndarray) -> np.ndarray:
    small = Image.fromarray((sample.reshape(8, 8) * (255 / 16)).astype(np.uint8))
    return np.asarray(small.resize((_GLYPH, _GLYPH), Image.Resampling.BICUBIC))


def _write(
    numbers: np.ndarray, glyphs: np.ndarray, digits: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each digit lies anywhere in its cell, so that comparing pixels is not enough."""
    pages = np.zeros((len(numbers), *DIGITS_SHAPE[1:]), np.uint8)
    by_digit, counts = np.argsort(digits, kind="stable"), np.bincount(digits)
    starts = np.cumsum(counts) - counts
    page, span = np.arange(len(numbers))[:, None, None], np.arange(_GLYPH)
    for place in range(_PLACES):
        digit = numbers // 10 ** (_PLACES - 1 - place) % 10
        chosen = by_digit[starts[digit] + rng.integers(counts[digit])]
        top, left = rng.integers(_CELL - _GLYPH + 1, size=(2, len(numbers), 1, 1))
        pages[page, top + span[:, None], place * _CELL + left + span] = glyphs[chosen]
    return pages
