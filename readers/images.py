"""One part of a data set: pictures, and what is known about each."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from metric_learning.readers.arrays import Arrays
from metric_learning.readers.decode import Box, NeededScale, decode

WHOLE = (-1, -1, -1, -1)
"""The box of an image that has none, in a part where others do."""
SEQUENCE_NAMES = ("sighting", "sequence", "encounter", "burst", "session", "video")
"""The columns and attributes that say which images were taken together."""
_MAX_WIDTH = 255  # characters; an array of text gives every entry the room of the longest
_COLUMNS = ("labels", "groups", "taken", "categories", "boxes", "rows", "attributes")
_BLANKS = {
    "labels": "",
    "groups": "",
    "taken": "",
    "categories": "",
    "boxes": WHOLE,
    "attributes": {},
}


class Omission(str):
    """A reader's remark that it left something out, as against one that it assumed something."""


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    paths: list[str]
    labels: np.ndarray | None = None
    """An empty one means that the image is of no class."""
    groups: np.ndarray | None = None
    """A gallery image in the query's group is no answer to it. An empty one is no group."""
    categories: np.ndarray | None = None
    boxes: np.ndarray | None = None
    """N x 4: left, top, right, bottom. N x 5, with the angle, if any box is rotated."""
    arrays: Arrays | None = None
    """The pixels, when the paths name no files."""
    listed_in: str | None = None
    """The list or table that named the files."""
    rows: np.ndarray | None = None
    """Each image's index in `arrays`, or its line in `listed_in`."""
    attributes: np.ndarray | None = None
    """For each image, a dict of the text in its table's other columns."""
    taken: np.ndarray | None = None
    """When each was taken, as 2026-03-01T08:00:00, where a table or an index says; else empty."""

    @classmethod
    def from_arrays(
        cls, images: ArrayLike, labels: np.ndarray | None = None, name: str = "images"
    ) -> "Images":
        arrays = Arrays(images, name)
        rows = np.arange(len(arrays.pixels))
        return cls([f"{name}[{row}]" for row in range(len(rows))], labels, arrays=arrays, rows=rows)

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"<{len(self)} images>"

    def take(self, indices: ArrayLike) -> "Images":
        """The images at these positions, or where this mask is true."""
        wanted = np.asarray(indices)
        chosen = np.flatnonzero(wanted) if wanted.dtype == bool else wanted.astype(np.intp)
        columns = {
            name: column[chosen] for name in _COLUMNS if (column := getattr(self, name)) is not None
        }
        return replace(self, paths=[self.paths[i] for i in chosen.tolist()], **columns)

    @cached_property
    def class_sizes(self) -> dict[str, int]:
        """The number of images under each label, in the labels' sorted order."""
        if self.labels is None:
            return {}
        names, sizes = np.unique(self.labels, return_counts=True)
        return {name: n for name, n in zip(names.tolist(), sizes.tolist(), strict=True) if name}

    @cached_property
    def identities(self) -> np.ndarray:
        """Strings that are equal exactly when two entries are the same box of the same file."""
        real_folder = cache(os.path.realpath)
        return np.array([self.identity(i, real_folder) for i in range(len(self))], dtype=str)

    def identity(self, index: int, real_folder: Callable[[str], str] = os.path.realpath) -> str:
        if self.arrays is not None and self.rows is not None:
            return f"{self.arrays.digest}[{self.rows[index]}]"
        path = self.paths[index]
        folder, name = os.path.split(os.path.realpath(path) if os.path.islink(path) else path)
        real, box = os.path.join(real_folder(folder), name), self.box(index)
        return real if box is None else f"{real}#{','.join(map(str, box))}"

    def box(self, index: int) -> Box | None:
        if self.boxes is None:
            return None
        box = tuple(self.boxes[index].tolist())
        return None if box[:4] == WHOLE else box if any(box[4:]) else box[:4]

    def place(self, index: int) -> str:
        """Where the image is listed, to begin a message with."""
        if self.listed_in is None or self.rows is None:
            return ""
        return f"{self.listed_in}, line {self.rows[index]}: "

    def attributes_of(self, index: int) -> dict[str, str]:
        return {} if self.attributes is None else dict(self.attributes[index])

    def key(self, index: int) -> Hashable:
        """Stands for the picture in a cache. Cheaper than its identity, which asks the disk."""
        return self.paths[index], self.arrays or self.box(index)

    def file(self, index: int) -> str | BinaryIO | None:
        """The image's file, for its bytes or its EXIF tags. Arrays have none."""
        return self.paths[index] if self.arrays is None else None

    def decode(self, index: int, needed: NeededScale | None = None) -> Image.Image:
        """The picture in mode L or RGB, perhaps reduced as far as `needed` allows."""
        if self.arrays is not None and self.rows is not None:
            return self.arrays.picture(self.rows[index])
        return decode(self.paths[index], self.box(index), needed)

    def open(self, index: int) -> Image.Image:
        """The picture at its full size, upright and in RGB."""
        return self.decode(index).convert("RGB")


def with_attributes(images: Images, attributes: Sequence[Mapping[str, str]]) -> Images:
    """With a dict of attributes for each image, and the columns that those imply."""
    if not any(attributes):
        return images
    times = _column(attributes, "taken")
    return replace(
        images,
        attributes=np.array(attributes),
        groups=sequences_in(attributes),
        categories=_column(attributes, "category"),
        taken=None if times is None else np.array([_iso_time(time) for time in times.tolist()]),
    )


def sequences_in(attributes: Sequence[Mapping[str, str]]) -> np.ndarray | None:
    """For `Images.groups`."""
    return _column(attributes, *(name + end for name in SEQUENCE_NAMES for end in ("", "id")))


def _column(attributes: Sequence[Mapping[str, str]], *names: str) -> np.ndarray | None:
    """Each image's value under the first of these names that it has, however that is spelt."""
    spelt = {key: re.sub(r"[\W_]", "", key.lower()) for key in sorted(set().union(*attributes))}
    keys = [key for name in names for key in spelt if spelt[key] == name]
    values = [next(filter(None, map(each.get, keys)), "") for each in attributes] if keys else []
    return np.array([value.strip()[:_MAX_WIDTH] for value in values]) if any(values) else None


def _iso_time(text: str) -> str:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=None).isoformat(timespec="seconds")
    except ValueError:  # it is then only an attribute
        return ""


def box_array(boxes: Iterable[Sequence[int] | None]) -> np.ndarray:
    """For `Images.boxes`, from boxes of four or five numbers, or none for a whole image."""
    rows = [(*(box or WHOLE), 0)[:5] for box in boxes]
    array = np.array(rows, np.int32).reshape(-1, 5)
    return array if array[:, 4].any() else array[:, :4].copy()


def joined(parts: Sequence[Images]) -> Images:
    """Parts of one data set, end to end."""
    if len(parts) == 1:
        return parts[0]
    columns = {}
    for name in _COLUMNS:
        pieces = [getattr(part, name) for part in parts]
        if name in _BLANKS and any(piece is not None for piece in pieces):
            pieces = [
                np.array([_BLANKS[name]]).repeat(len(part), axis=0) if piece is None else piece
                for part, piece in zip(parts, pieces, strict=True)
            ]
        if name == "boxes" and len({np.shape(piece)[1:] for piece in pieces}) > 1:
            pieces = [np.pad(piece, ((0, 0), (0, 5 - piece.shape[1]))) for piece in pieces]
        columns[name] = None if any(piece is None for piece in pieces) else np.concatenate(pieces)
    arrays = parts[0].arrays
    if any(part.arrays is not arrays for part in parts):  # a part's rows count in its own pixels
        pixels = [np.asarray(part.decode(row)) for part in parts for row in range(len(part))]
        arrays, columns["rows"] = Arrays(pixels, "the data's parts"), np.arange(len(pixels))
    lists = {part.listed_in for part in parts}
    return replace(
        parts[0],
        paths=[path for part in parts for path in part.paths],
        arrays=arrays,
        listed_in=lists.pop() if len(lists) == 1 else None,
        **columns,
    )


def each_once(parts: Sequence[Images]) -> Images:
    """The parts joined, without the repeats of an image that is both a query and in the gallery."""
    images = joined(parts)
    if len(parts) == 1:
        return images
    first: dict[Hashable, int] = {}
    for index, key in enumerate(part.key(row) for part in parts for row in range(len(part))):
        first.setdefault(key, index)
    return images.take(list(first.values()))
