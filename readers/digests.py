"""Which photos are the same or nearly so, judged without a model."""

import base64
import hashlib
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from metric_learning.errors import InputError
from metric_learning.readers.fit import resized
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages

DIGEST_LENGTH = 8
_THUMBNAIL = 8  # so coarse that the small moves of a hand-held camera hardly change it
_LEAST_CORRELATION = 0.9
_BURST_SECONDS = 2
_BLOCK = 256


def photo_digests(images: Images) -> list[str]:
    """A short name for each image's content, wherever its file lies. Checkpoints store these."""

    @lru_cache(maxsize=8)  # the boxes of one photo follow each other
    def of_file(path: str) -> bytes:
        with suppress(OSError, ValueError):
            return hashlib.sha256(Path(path).read_bytes()).digest()
        return b""

    def digest(index: int) -> str:
        if images.arrays is not None and images.rows is not None:
            content = hashlib.sha256(images.arrays.pixels[images.rows[index]].data).digest()
        elif isinstance(images, StoredImages) and not images.has_file(index):
            content = hashlib.sha256(images.content(index)).digest()
        else:
            content = of_file(images.paths[index])
        whole = hashlib.sha256(content + repr(images.box(index)).encode()).digest()
        return base64.urlsafe_b64encode(whole).decode()[:DIGEST_LENGTH]

    return for_each_image(digest, len(images), "reading images")


def near_duplicate_groups(images: Images, digests: list[str]) -> np.ndarray:
    """A number for each image, shared by those that must not lie on both sides of a split.

    Those are copies, the boxes of one photo, and, within a class, the images of one sequence, of
    one burst, or with nearly the same thumbnail.
    """
    classes = np.unique(np.asarray(images.labels), return_inverse=True)[1]
    links = [_linked_by(digests), _linked_by(images.paths)]
    if images.groups is not None:
        named = enumerate(zip(classes.tolist(), images.groups.tolist(), strict=True))
        links.append(_linked_by([key if key[1] != "" else row for row, key in named]))
    looks = for_each_image(lambda row: _look(images, row), len(images), "comparing images")
    thumbnails, times = (np.array(column) for column in zip(*looks, strict=True))
    in_order = np.lexsort((times, classes))
    earlier, later = in_order[:-1], in_order[1:]
    is_burst = (classes[earlier] == classes[later]) & (np.diff(times[in_order]) <= _BURST_SECONDS)
    links.append(np.array([earlier[is_burst], later[is_burst]]))
    for rows in np.split(in_order, np.cumsum(np.bincount(classes))[:-1]):
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            seen = rows[: start + _BLOCK]
            ones, others = np.nonzero(thumbnails[block] @ thumbnails[seen].T > _LEAST_CORRELATION)
            links.append(_spanning(np.array([block[ones], seen[others]])))
    return _components(np.concatenate(links, axis=1), len(images))


def _components(links: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # slow to import

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _spanning(links: np.ndarray) -> np.ndarray:
    """Links that join the same rows, but do not grow as the square of a long video's frames."""
    if links.shape[1] < 16 * _BLOCK:
        return links
    rows, places = np.unique(links, return_inverse=True)
    return rows[_linked_by(_components(places.reshape(2, -1), len(rows)).tolist())]


def _linked_by(keys: list) -> np.ndarray:
    first: dict[object, int] = {}
    return np.array([(row, first.setdefault(key, row)) for row, key in enumerate(keys)]).T


def _look(images: Images, row: int) -> tuple[np.ndarray, float]:
    """A thumbnail whose dot products are correlations, and the time at which it was taken."""
    try:
        image = images.decode(row, lambda width, height: 4 * _THUMBNAIL / min(width, height))
    except InputError:
        return np.zeros(3 * _THUMBNAIL**2, np.float32), np.nan
    pixels = resized(np.asarray(image.convert("RGB")), _THUMBNAIL, _THUMBNAIL).astype(np.float32)
    pattern = (pixels - pixels.mean(axis=(0, 1))).ravel()
    return pattern / (np.linalg.norm(pattern) + 1), _taken_at(images.paths[row])


def _taken_at(path: str) -> float:
    """In seconds; NaN where the file does not say."""
    with suppress(Exception), Image.open(path) as image:  # cameras write all sorts
        text = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return (datetime.strptime(text, "%Y:%m:%d %H:%M:%S") - datetime.min).total_seconds()
    return np.nan
