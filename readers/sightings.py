"""Which photos are of one sighting: a burst, an encounter, or the copies of one original.

They are too alike to answer each other in a score, or to lie on both sides of a split.
"""

import hashlib
import io
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from metric_learning.errors import InputError
from metric_learning.readers.fit import resized
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages

_PAUSE = 30 * 60  # seconds within one class; camera-trap studies start a new event after as long
_UNLABELLED_PAUSE = 10  # seconds; without labels, a longer pause may bring another subject
_THUMBNAIL = 16  # pixels a side: a small move hardly changes it, and another view does
_LEAST_CORRELATION = 0.95  # of two thumbnails
_LEAST_SIDE = 32  # pixels; smaller pictures of one class are alike without being copies
_BLOCK = 256  # thumbnails compared at once
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-zA-Z]{16,}\.\w+$")
_CAMERA_TAGS = (ExifTags.Base.Make, ExifTags.Base.Model, ExifTags.Base.BodySerialNumber)


class Sightings(NamedTuple):
    """Two strings for each image."""

    ids: np.ndarray
    """Never empty. The data's own name for the sighting, or else a digest of one of its photos."""
    taken: np.ndarray
    """As 2026-03-01T08:00:00, by the camera's clock. Empty where it is not known."""


class _Photo(NamedTuple):
    label: str
    name: str
    """Of its sighting, where the data gives one."""
    taken: str
    original: str
    camera: str = ""
    digest: str = ""
    thumbnail: np.ndarray | None = None


def find_sightings(images: Images, earlier: Images | None = None) -> Sightings:
    """Joins images of one class that share a name in `groups` or an original, are near-duplicates,
    or were taken in one go. Images without a label count as one class.

    The images may join the sightings of `earlier` ones, whose files are not opened. Nor are those
    of an index, which has stored their sightings.
    """
    photos = for_each_image(lambda row: _examined(images, row), len(images), "finding sightings")
    if earlier is not None:
        photos += [_listed(earlier, row) for row in range(len(earlier))]
    links = [
        equal_keys(photo.name and (photo.label, photo.name) for photo in photos),
        equal_keys((photo.label, photo.original) for photo in photos),
        equal_keys(photo.digest and (photo.label, photo.digest) for photo in photos),
    ]
    classes: dict[str, list[int]] = {}
    for row, photo in enumerate(photos):
        classes.setdefault(photo.label, []).append(row)
    for label, rows in classes.items():
        links.append(_bursts(photos, rows, _PAUSE if label else _UNLABELLED_PAUSE))
        links.extend(_near_duplicates(photos, rows))
    numbers = components(links, len(photos)).tolist()
    ids: dict[int, str] = {}
    for row in sorted(range(len(photos)), key=lambda row: _precedence(photos[row])):
        ids.setdefault(numbers[row], photos[row].name or _digest(photos[row]))
    return Sightings(
        np.array([ids[number] for number in numbers[: len(images)]], str),
        np.array([photo.taken for photo in photos[: len(images)]], str),
    )


def original_of(path: str) -> str:
    """Equal for the boxes of one photo, and for a tool's augmented copies of it."""
    name, is_copy = _ROBOFLOW_COPY.subn("", os.path.basename(path))
    return name if is_copy else path


def equal_keys(keys: Iterable[Hashable]) -> np.ndarray:
    """2 x N links from each row to the first with its key. An empty key links nothing."""
    first: dict[Hashable, int] = {}
    pairs = [(row, first.setdefault(key, row)) for row, key in enumerate(keys) if key != ""]
    return np.array(pairs, int).reshape(-1, 2).T


def components(links: list[np.ndarray], count: int) -> np.ndarray:
    """A number for each of `count` rows, shared by those that the links join."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _precedence(photo: _Photo) -> tuple[bool, bool, str]:
    """A stored name comes first, then a given one."""
    return not photo.name, bool(photo.digest), photo.name or photo.digest


def _digest(photo: _Photo) -> str:
    text = f"{photo.label}/{photo.digest or photo.original}"
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]


def _bursts(photos: list[_Photo], rows: list[int], pause: float) -> np.ndarray:
    """Links each photo to the last one of its camera. Two named sightings stay apart."""
    latest: dict[str, tuple[int, datetime]] = {}
    pairs = []
    for row in sorted((row for row in rows if photos[row].taken), key=lambda r: photos[r].taken):
        photo, time = photos[row], datetime.fromisoformat(photos[row].taken)
        for camera in (photo.camera, "") if photo.camera else list(latest):
            other, then = latest.get(camera, (row, time))
            if (time - then).total_seconds() <= pause and not (photo.name and photos[other].name):
                pairs.append((row, other))
        latest[photo.camera] = row, time
    return np.array(pairs, int).reshape(-1, 2).T


def _near_duplicates(photos: list[_Photo], members: list[int]) -> Iterator[np.ndarray]:
    rows = np.array([row for row in members if photos[row].thumbnail is not None])
    thumbnails = np.array([photos[row].thumbnail for row in rows], np.float32)
    for start in range(0, len(rows), _BLOCK):
        end = min(start + _BLOCK, len(rows))
        later, before = np.nonzero(thumbnails[start:end] @ thumbnails[:end].T > _LEAST_CORRELATION)
        links = np.array([start + later, before])
        if len(later) > end:  # a long video's links would grow as the square of its frames
            links = equal_keys(components([links], end).tolist())
        yield rows[links]


def _listed(images: Images, row: int) -> _Photo:
    columns = images.labels, images.groups, getattr(images, "taken", None)
    label, name, taken = ("" if column is None else str(column[row]) for column in columns)
    return _Photo(label, name, taken, original_of(images.paths[row]))


def _examined(images: Images, row: int) -> _Photo:
    photo = _listed(images, row)
    if photo.name and isinstance(images, StoredImages):
        return photo
    try:
        image = images.decode(row, lambda width, height: 2 * _LEAST_SIDE / min(width, height))
    except InputError:
        return photo
    taken, camera = _exif(images, row)
    return photo._replace(
        taken=photo.taken or taken,
        camera=camera,
        digest=hashlib.sha256(image.tobytes()).hexdigest()[:16],
        thumbnail=_thumbnail(image) if min(image.size) >= _LEAST_SIDE else None,
    )


def _thumbnail(image: Image.Image) -> np.ndarray:
    """A vector whose dot products are correlations."""
    pixels = resized(np.asarray(image.convert("L")), _THUMBNAIL, _THUMBNAIL).astype(np.float32)
    pattern = pixels.ravel() - pixels.mean()
    return pattern / (np.linalg.norm(pattern) + 1)


def _exif(images: Images, row: int) -> tuple[str, str]:
    """The time and the camera."""
    is_kept = isinstance(images, StoredImages) and not images.has_file(row)
    file = io.BytesIO(images.content(row)) if is_kept else images.paths[row]  # type: ignore
    with suppress(Exception), Image.open(file) as image:  # cameras write all sorts
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        digits = re.findall(r"\d+", tags[ExifTags.Base.DateTimeOriginal])[:6]
        camera = " ".join(str(tags.get(tag, "")) for tag in _CAMERA_TAGS).strip()
        return datetime(*map(int, digits)).isoformat(), camera  # type: ignore[arg-type]
    return "", ""
