"""Whatever a caller gives as images (paths, folders, lists, Pillow images, arrays), as `Images`."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from metric_learning.errors import InputError
from metric_learning.readers.arrays import Arrays
from metric_learning.readers.dataset import label_array
from metric_learning.readers.decode import NeededScale, flatten
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import read_images

_COLLECTIONS = (".txt", ".lst", ".list", ".csv", ".tsv", ".npz", ".xlsx", ".zip")

Picture = str | os.PathLike | Image.Image | np.ndarray
Pictures = Picture | Images | Iterable[Picture | Images]


@dataclass(frozen=True, eq=False, repr=False)
class HeldImages(Images):
    """Pictures in memory, of any sizes, each named after its pixels."""

    pictures: dict[str, Image.Image] = field(default_factory=dict)

    @cached_property
    def identities(self) -> np.ndarray:
        return np.array(self.paths, dtype=str)

    def decode(self, index: int, needed: NeededScale | None = None) -> Image.Image:
        return self.pictures[self.paths[index]]


def is_on_disk(images: Images) -> bool:
    return images.arrays is None and not isinstance(images, HeldImages)


def pixel_digest(image: Image.Image) -> str:
    return hashlib.sha256(f"{image.mode}{image.size}".encode() + image.tobytes()).hexdigest()[:32]


def as_parts(given: Pictures, image_root: Path | None = None, **reading: Any) -> list[Images]:
    """The images in their order. A folder or a list among them stands for all that it holds."""
    parts: list[Images] = []
    for kind, run in groupby(_each(given), _kind):
        if kind == "file":
            parts.append(Images([os.path.join(image_root or "", path) for path in run]))
        elif kind == "collection":
            parts += [read_images(Path(path), image_root, **reading) for path in run]
        elif kind == "read":
            parts += run
        else:
            pictures = [_upright(each) for each in run]
            names = [f"pixels:{pixel_digest(picture)}" for picture in pictures]
            parts.append(HeldImages(names, pictures=dict(zip(names, pictures, strict=True))))
    return parts


def _each(given: Any) -> Iterator[Any]:
    if isinstance(given, np.ndarray) and given.dtype.kind not in "UO":
        is_one = given.ndim < 3 or (given.ndim == 3 and given.shape[2] <= 4)
        return iter([given] if is_one else given)
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return iter([given])
    return iter(given)


def _kind(item: Any) -> str:
    if isinstance(item, Images):
        return "read"
    if isinstance(item, str | os.PathLike):
        many = os.path.isdir(item) or Path(item).suffix.lower() in _COLLECTIONS
        return "collection" if many else "file"
    if isinstance(item, Image.Image | np.ndarray):
        return "pixels"
    raise InputError(
        f"images: {type(item).__name__} is no image. Give paths, Pillow images or NumPy arrays."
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
