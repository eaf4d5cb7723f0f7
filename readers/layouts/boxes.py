"""What the layouts of detection tools share: boxes gathered one by one into `Images`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.decode import Box, UnreadableImage, pixel_size
from metric_learning.readers.images import WHOLE, Images
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.wording import counted, quoted

MAX_COORDINATE = 2**30
_SIZES_CHECKED = 200


def is_coordinate(value: object) -> bool:
    return type(value) in (int, float) and abs(value) < MAX_COORDINATE  # type: ignore[arg-type]


def around(points: Sequence[float]) -> tuple[float, ...]:
    """The corners of the box around x, y, x, y, ..."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def from_size(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x, y, x + width, y + height


def from_centre(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return from_size(x - width / 2, y - height / 2, width, height)


def covering(corners: Sequence[float]) -> Box:
    """The whole pixels that the box touches, give or take the noise of a sum."""
    left, top, right, bottom = (round(edge, 6) for edge in corners)
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


def scaled(shares: Sequence[float], size: tuple[int, int]) -> Box:
    """To the nearest pixel, since shares are written with few digits."""
    left, top, right, bottom = (
        round(min(max(share, 0), 1) * side) for share, side in zip(shares, size * 2, strict=True)
    )
    left, top = min(left, size[0] - 1), min(top, size[1] - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def size_for_shares(path: str) -> tuple[int, int]:
    try:
        return pixel_size(path)
    except UnreadableImage:
        return 1000, 1000  # the file is named later, with all the others that cannot be read


@dataclass
class Objects:
    """The objects of one part."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    attributes: list[dict[str, str]] = field(default_factory=list)
    sizes: dict[str, tuple[object, object]] = field(default_factory=dict)
    """The width and height that the tool saw, where it says."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """For each reason, the places."""

    def add(
        self,
        place: str,
        path: str,
        label: str,
        corners: Sequence[float] | None,
        attributes: dict[str, str] | None = None,
    ) -> None:
        if corners is not None and (corners[0] >= corners[2] or corners[1] >= corners[3]):
            self.leave_out("box with no area", place)
            return
        self.paths.append(path)
        self.labels.append(label)
        self.boxes.append(WHOLE if corners is None else covering(corners))
        self.attributes.append(attributes or {})

    def leave_out(self, what: str, place: str) -> None:
        self.left_out.setdefault(what, []).append(place)

    def images(self, reading: Reading) -> Images:
        for what, places in self.left_out.items():
            reading.remark(f"Left out each {what}: {len(places):,}, the first at {places[0]}.")
        self._check_sizes(reading)
        categories = [attributes.get("category", "") for attributes in self.attributes]
        return Images(
            self.paths,
            np.array(self.labels, dtype=str),
            categories=np.array(categories) if any(categories) else None,
            boxes=np.array(self.boxes, np.int32).reshape(-1, 4),
            attributes=np.array(self.attributes) if any(self.attributes) else None,
        )

    def _check_sizes(self, reading: Reading) -> None:
        sample, wrong = list(self.sizes)[:: len(self.sizes) // _SIZES_CHECKED + 1], []
        for path in sample:
            try:
                if all(self.sizes[path]) and (size := pixel_size(path)) != self.sizes[path]:
                    wrong.append((path, size))
            except UnreadableImage:
                continue
        if wrong:
            path, size = wrong[0]
            reading.remark(
                f"Boxes may be misplaced in {len(wrong):,} of {counted(len(sample), 'photo')} "
                f"looked at: {quoted(path)} is {size[0]} x {size[1]} when upright, but was "
                "annotated as {} x {}. ".format(*self.sizes[path])
                + "Was it resized since, or did the tool ignore its EXIF orientation?"
            )


def as_parts(found: dict[str, Objects], source: Path, reading: Reading) -> Parts:
    parts = {name: objects.images(reading) for name, objects in found.items()}
    parts = {name: part for name, part in parts.items() if len(part)}
    if not parts:
        raise InputError(" ".join([f"{source} marks no object in any image.", *reading.remarks]))
    return parts
