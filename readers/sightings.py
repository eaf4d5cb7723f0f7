"""Which photos are of one sighting: a burst, an encounter, or the copies of one original.

They are too alike to answer each other in a score, or to lie on both sides of a split.
"""

import hashlib
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from metric_learning.errors import InputError
from metric_learning.readers.dataset import Retrieval
from metric_learning.readers.fit import resized
from metric_learning.readers.images import Images
from metric_learning.readers.parallel import for_each_image
from metric_learning.readers.stored import StoredImages

LEAST_CLASSES = 2  # with one class every answer is right, and there is nothing to tell apart
_VISIT_PAUSE = 30 * 60  # seconds; camera-trap studies start a new event after as long
_BURST_PAUSE = 10  # seconds; without labels, a longer pause may bring another subject
_THUMBNAIL = 32  # pixels a side
_COARSE = 8  # pixels a side, so few that a small move hardly changes them
_LEAST_COARSE_CORRELATION = 0.8  # of a pair that gets a closer look
_CANDIDATES = 3  # closer looks for each photo, which are enough to chain a video's frames
_MOST_SHIFT = 3  # pixels of a thumbnail, between two frames
_LEAST_CORRELATION = 0.93  # of aligned detail; pictures of different things seldom reach it
_LEAST_TINY_CORRELATION = 0.995  # pictures smaller than a thumbnail have little detail to differ in
_BLOCK = 256  # thumbnails compared at once
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-zA-Z]{16,}\.\w+$")
_CAMERA_TAGS = (ExifTags.Base.Make, ExifTags.Base.Model, ExifTags.Base.BodySerialNumber)


class Sightings(NamedTuple):
    """Two strings for each image."""

    ids: np.ndarray
    """Never empty. The data's own name for the sighting, or else a digest of one of its photos."""
    taken: np.ndarray
    """As 2026-03-01T08:00:00, by the camera's clock. Empty where it is not known."""


@dataclass(frozen=True)
class GroupedRetrieval(Retrieval):
    """Its images' `groups` say which may not answer each other, and `taken` holds their times."""

    has_single_sightings: bool = False
    """Too few classes were seen twice to score, so photos of one sighting do answer each other."""


class _Photo(NamedTuple):
    label: str
    name: str
    """Of its sighting, where the data gives one."""
    taken: str
    original: str
    camera: str = ""
    digest: str = ""
    thumbnail: np.ndarray | None = None
    is_tiny: bool = False


def find_sightings(images: Images, earlier: Images | None = None) -> Sightings:
    """Joins images of one class that share a name in `groups` or an original, are near-duplicates,
    or were taken in one go. Images without a label count as one class.

    The images may join the sightings of `earlier` ones, whose files are not opened. Nor are those
    of an index, which has stored their sightings.
    """
    photos = _examined(images) + (_listed(earlier) if earlier else [])
    taken = np.array([photo.taken for photo in photos], str)
    return Sightings(next(_groupings(photos))[: len(images)], taken[: len(images)])


def groupings(images: Images) -> Iterator[np.ndarray]:
    """The sightings' ids; then, for data with one sighting a class, those of bursts and copies."""
    return _groupings(_examined(images))


def grouped(part: Retrieval) -> GroupedRetrieval:
    """The part, ready to be scored. It keeps some queries with an answer, if it had any."""
    sides = [part.query] if part.gallery is None else [part.query, part.gallery]
    photos = [photo for side in sides for photo in _examined(side)]
    labels, count = [photo.label for photo in photos], len(part.query)

    def answered_classes(ids: np.ndarray) -> int:
        found = list(zip(labels, ids.tolist(), strict=True))
        answers: dict[str, set[str]] = {}
        for label, sighting in found[count:] or found:
            answers.setdefault(label, set()).add(sighting)
        return len({x for x, own in found[:count] if any(y != own for y in answers.get(x, ()))})

    singly = np.concatenate([side.identities for side in sides])
    needed = min(LEAST_CLASSES, answered_classes(singly))
    usable = (each for each in enumerate(_groupings(photos)) if answered_classes(each[1]) >= needed)
    level, ids = next(usable, (-1, singly))
    # Other classes stay in the gallery, even where the data numbers their sightings alike.
    groups = np.array([f"{label}/{name}" for label, name in zip(labels, ids, strict=True)])
    taken = np.array([photo.taken for photo in photos], str)
    query = replace(part.query, groups=groups[:count], taken=taken[:count])
    gallery = part.gallery and replace(part.gallery, groups=groups[count:], taken=taken[count:])
    return GroupedRetrieval(query, gallery, has_single_sightings=level != 0)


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
    ends, roots = np.concatenate(links, axis=1), np.arange(count)
    while (roots[ends[0]] != roots[ends[1]]).any():  # in NumPy, since an export runs without SciPy
        np.minimum.at(roots, roots[ends].max(axis=0), roots[ends].min(axis=0))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]


def _groupings(photos: list[_Photo]) -> Iterator[np.ndarray]:
    classes: dict[str, list[int]] = {}
    for row, photo in enumerate(photos):
        classes.setdefault(photo.label, []).append(row)
    copies = [
        equal_keys((photo.label, photo.original) for photo in photos),
        equal_keys(photo.digest and (photo.label, photo.digest) for photo in photos),
        *(_near_duplicates(photos, rows) for rows in classes.values()),
    ]
    named = equal_keys(photo.name and (photo.label, photo.name) for photo in photos)
    visits = [
        _in_one_go(photos, rows, _VISIT_PAUSE if label else _BURST_PAUSE)
        for label, rows in classes.items()
    ]
    yield _ids(photos, [*copies, named, *visits])
    photos = [photo._replace(name="") for photo in photos]
    bursts = [_in_one_go(photos, rows, _BURST_PAUSE) for rows in classes.values()]
    yield _ids(photos, copies + bursts)


def _ids(photos: list[_Photo], links: list[np.ndarray]) -> np.ndarray:
    """A sighting keeps a stored name, else a given one. The order of the photos does not count."""
    numbers = components(links, len(photos)).tolist()
    candidates: dict[int, list[tuple[bool, bool, str]]] = {}
    for number, photo in zip(numbers, photos, strict=True):
        content = f"{photo.label}/{photo.digest or photo.original}".encode(errors="surrogatepass")
        name = photo.name or hashlib.sha256(content).hexdigest()[:12]
        candidates.setdefault(number, []).append((not photo.name, bool(photo.digest), name))
    ids = {number: min(names)[-1] for number, names in candidates.items()}
    return np.array([ids[number] for number in numbers], str)


def _in_one_go(photos: list[_Photo], rows: list[int], pause: float) -> np.ndarray:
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


def _near_duplicates(photos: list[_Photo], members: list[int]) -> np.ndarray:
    """Links each photo to those of its likeliest predecessors that show the same detail."""
    thumbnails = {row: each for row in members if (each := photos[row].thumbnail) is not None}
    rows, pairs = list(thumbnails), []
    coarse = np.array([_pattern(each) for each in thumbnails.values()])
    for start in range(0, len(rows), _BLOCK):
        block = coarse[start : start + _BLOCK] @ coarse[: start + _BLOCK].T
        for place, correlations in enumerate(block, start):
            alike = np.flatnonzero(correlations[:place] > _LEAST_COARSE_CORRELATION)
            least = _LEAST_TINY_CORRELATION if photos[rows[place]].is_tiny else _LEAST_CORRELATION
            for other in alike[np.argsort(-correlations[alike])[:_CANDIDATES]]:
                if _correlation(thumbnails[rows[place]], thumbnails[rows[other]]) > least:
                    pairs.append((rows[place], rows[other]))
    return np.array(pairs, int).reshape(-1, 2).T


def _pattern(thumbnail: np.ndarray) -> np.ndarray:
    """A vector whose dot products are correlations."""
    pixels = resized(thumbnail, _COARSE, _COARSE).astype(np.float32).ravel()
    return (pixels - pixels.mean()) / (pixels.std() * _COARSE + 1)


def _correlation(*thumbnails: np.ndarray) -> float:
    """At the best shift, of differences of Gaussians, so that neither light nor noise counts."""
    one, other = (
        cv2.GaussianBlur(pixels, (0, 0), 0.8) - cv2.GaussianBlur(pixels, (0, 0), 3)
        for pixels in np.array(thumbnails, np.float32)
    )
    centre = one[_MOST_SHIFT:-_MOST_SHIFT, _MOST_SHIFT:-_MOST_SHIFT]
    return float(cv2.matchTemplate(other, centre, cv2.TM_CCORR_NORMED).max())


def _listed(images: Images) -> list[_Photo]:
    """What is known without opening a file."""
    columns = images.labels, images.groups, images.taken
    known = ([""] * len(images) if each is None else map(str, each) for each in columns)
    return [_Photo(*row) for row in zip(*known, map(original_of, images.paths), strict=True)]


def _examined(images: Images) -> list[_Photo]:
    listed = _listed(images)

    def examine(row: int) -> _Photo:
        photo = listed[row]
        if photo.name and isinstance(images, StoredImages):
            return photo
        try:
            image = images.decode(row, lambda width, height: 2 * _THUMBNAIL / min(width, height))
        except InputError:
            return photo
        grey, (taken, camera) = np.asarray(image.convert("L")), _time_and_camera(images, row)
        return photo._replace(
            taken=photo.taken or taken,
            camera=camera,
            digest=hashlib.sha256(image.tobytes()).hexdigest()[:16],
            thumbnail=resized(grey, _THUMBNAIL, _THUMBNAIL),
            is_tiny=min(grey.shape) < _THUMBNAIL,
        )

    return for_each_image(examine, len(images), "finding sightings")


def _time_and_camera(images: Images, row: int) -> tuple[str, str]:
    if file := images.file(row):
        with suppress(Exception), Image.open(file) as image:  # cameras write all sorts
            exif = image.getexif()
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
            digits = "".join(re.findall(r"\d", tags[ExifTags.Base.DateTimeOriginal]))[:14]
            camera = " ".join(str(tags.get(tag, "")) for tag in _CAMERA_TAGS).strip()
            return datetime.strptime(digits, "%Y%m%d%H%M%S").isoformat(), camera
    return "", ""
