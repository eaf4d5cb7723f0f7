"""Whatever a caller gives as images (paths, folders, lists, pixels, bytes), as `Images`."""

import hashlib
import io
import logging
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from metric_learning.errors import InputError
from metric_learning.messages import counted
from metric_learning.readers.arrays import Arrays
from metric_learning.readers.dataset import label_array
from metric_learning.readers.decode import NeededScale, decode, flatten
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import read_images
from metric_learning.readers.verify import bad_files, verified
from metric_learning.store.location import is_url
from metric_learning.store.records import box_suffix

_COLLECTIONS = (
    ".txt",
    ".lst",
    ".list",
    ".csv",
    ".tsv",
    ".npz",
    ".xlsx",
    ".zip",
    ".json",
    ".jsonl",
    ".xml",
    ".yaml",
    ".yml",
)
_BYTES = (bytes, bytearray, memoryview)

Picture = str | os.PathLike | Image.Image | np.ndarray | bytes | tuple[str, bytes]
"""Bytes are an image file's, and may come with a name to show."""
Pictures = Picture | Images | Iterable[Picture | Images]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class HeldImages(Images):
    """Pictures in memory, as pixels of any sizes or as files' bytes. `rows` says which."""

    pictures: Sequence[Image.Image | bytes] = ()
    hashes: Sequence[str] = ()

    @classmethod
    def of(cls, given: Iterable) -> "HeldImages":
        named = [each if _is_named(each) else ("", each) for each in given]
        pictures = [bytes(x) if isinstance(x, _BYTES) else _upright(x) for _, x in named]
        hashes = [
            f"bytes:{content_digest(x)}" if isinstance(x, bytes) else f"pixels:{pixel_digest(x)}"
            for x in pictures
        ]
        names = [name or hashed for (name, _), hashed in zip(named, hashes, strict=True)]
        return cls(names, rows=np.arange(len(names)), pictures=pictures, hashes=hashes)

    def identity(self, index: int, real_folder: Callable[[str], str] = os.path.realpath) -> str:
        assert self.rows is not None
        return self.hashes[self.rows[index]] + box_suffix(self.box(index))

    def key(self, index: int) -> Hashable:
        return self.identity(index)

    def picture(self, index: int) -> Image.Image | bytes:
        assert self.rows is not None
        return self.pictures[self.rows[index]]

    def file(self, index: int) -> BinaryIO | None:
        """The name is the caller's text, and never a path to open."""
        picture = self.picture(index)
        return io.BytesIO(picture) if isinstance(picture, bytes) else None

    def decode(self, index: int, needed: NeededScale | None = None) -> Image.Image:
        picture, box = self.picture(index), self.box(index)
        if isinstance(picture, Image.Image) and box is None:
            return picture
        return decode(as_file(picture), box, needed, self.paths[index])


def pixel_digest(image: Image.Image) -> str:
    return content_digest(f"{image.mode}{image.size}".encode() + image.tobytes())


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def as_file(picture: Image.Image | bytes) -> bytes:
    """Pixels become a PNG, which loses nothing."""
    if isinstance(picture, bytes):
        return picture
    picture.save(file := io.BytesIO(), "PNG", compress_level=1, icc_profile=None)
    return file.getvalue()


def as_parts(given: Pictures, image_root: Path | None = None, **reading: Any) -> list[Images]:
    """The images in their order. A folder or a list among them stands for all that it holds."""
    return [part for part, _ in parts_with_sources(given, image_root, **reading)]


def parts_with_sources(
    given: Pictures, image_root: Path | None = None, **reading: Any
) -> list[tuple[Images, str | None]]:
    """Each part with the folder or list that it was read from, if any."""
    parts: list[tuple[Images, str | None]] = []
    for kind, run in groupby(_each(given), _kind):
        if kind == "file":
            parts.append((Images([os.path.join(image_root or "", path) for path in run]), None))
        elif kind == "collection":
            parts += [(read_images(path, image_root, **reading), os.fspath(path)) for path in run]
        elif kind == "read":
            parts += [(part, None) for part in run]
        else:
            parts.append((HeldImages.of(run), None))
    if not any(source for _, source in parts):
        for name, value in reading.items():
            if value:
                raise InputError(f"--{name} is for folders, lists and tables. Leave it out.")
    return parts


def _is_named(item: Any) -> bool:
    if not (isinstance(item, tuple) and len(item) == 2):
        return False
    return isinstance(item[0], str) and isinstance(item[1], _BYTES)


def _each(given: Any) -> Iterator[Any]:
    if isinstance(given, np.ndarray) and given.dtype.kind not in "UO":
        is_one = given.ndim < 3 or (given.ndim == 3 and given.shape[2] <= 4)
        return iter([given] if is_one else given)
    if isinstance(given, (str, *_BYTES)) or _is_named(given) or not isinstance(given, Iterable):
        return iter([given])
    return iter(given)


def _kind(item: Any) -> str:
    if isinstance(item, Images):
        return "read"
    if isinstance(item, str | os.PathLike):
        many = os.path.isdir(item) or Path(item).suffix.lower() in _COLLECTIONS or is_url(item)
        return "collection" if many else "file"
    if isinstance(item, (Image.Image, np.ndarray, *_BYTES)) or _is_named(item):
        return "held"
    raise InputError(
        f"images: {type(item).__name__} is no image. Give paths, Pillow images, NumPy arrays or "
        "the bytes of image files."
    )


def _upright(image: Image.Image | np.ndarray) -> Image.Image:
    if isinstance(image, np.ndarray):
        return Arrays(image[None], "images").picture(0)
    return flatten(ImageOps.exif_transpose(image))


def labelled(parts: list[Images], labels: Iterable | str | None) -> list[Images]:
    """The parts under a caller's labels: one for each image, or one for all."""
    if labels is None:
        return parts
    ends = np.cumsum([0, *map(len, parts)])
    each = [labels] * ends[-1] if np.isscalar(labels) else labels
    columns = np.split(label_array(each, int(ends[-1])), ends[1:])
    return [replace(part, labels=column) for part, column in zip(parts, columns, strict=False)]


def boxed(parts: list[Images], box: Sequence[int] | None) -> list[Images]:
    """The same box of each image. A fifth number is its angle."""
    if box is None:
        return parts
    try:
        left, top, right, bottom, *angle = edges = [round(edge) for edge in box]
    except (TypeError, ValueError, OverflowError):
        raise InputError("box: give four numbers: left, top, right and bottom.") from None
    least = -(2**30) if any(angle) else 0  # a rotated box may start outside the photo
    fits = least <= left < right < 2**31 and least <= top < bottom < 2**31
    if not fits or len(angle) > 1 or any(abs(degrees) > 360 for degrees in angle):
        raise InputError(f"box {edges} is no part of an image. Give left, top, right and bottom.")
    if any(part.boxes is not None or part.arrays is not None for part in parts):
        raise InputError("box: these images are arrays, or have their own boxes. Leave it out.")
    return [replace(part, boxes=np.tile(edges, (len(part), 1))) for part in parts]


def readable(
    parts: list[Images], skip_unreadable: bool, others_remain: bool = False
) -> list[Images]:
    """As `verified`, but a whole part may be skipped while any image remains."""
    kept, refusal = [], None
    for part in parts:
        try:
            kept.append(verified(part, skip_unreadable))
        except InputError as error:
            if not skip_unreadable:
                raise
            refusal, bad = error, bad_files(part)
            logger.warning("Skipped %s, such as %s.", counted(len(bad), "unreadable image"), bad[0])
    if refusal and not (kept or others_remain):
        raise refusal
    return kept
