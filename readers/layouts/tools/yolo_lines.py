"""The lines of YOLO's label files: a class, then a box, an oriented box or a polygon."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts import geometry, text
from metric_learning.readers.layouts.documents import number
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tools import boxes

_SLACK = 0.5  # an oriented box's corner may lie well outside the photo; pixels lie far outside


@dataclass(frozen=True, slots=True)
class LabelLine:
    place: str
    number: str
    """Of the class."""
    shares: list[float]
    """A centre and a size, or the points of a polygon."""
    track: str | None


def read(
    files: Mapping[str, str], has_keypoints: bool, reading: Reading
) -> dict[str, list[LabelLine]]:
    """From each photo's label file, which need not exist, its lines."""
    written = {photo: _numbers(Path(file), reading) for photo, file in files.items()}
    # Six values that end in 1 are a triangle or a box, a confidence and a track. The rest tell.
    is_tracked = all(
        len(values) == 6 or (len(values) == 7 and values[-1].is_integer())
        for lines in written.values()
        for _, values in lines
    )
    return {
        photo: [_line(place, values, has_keypoints, is_tracked) for place, values in lines]
        for photo, lines in written.items()
    }


def _numbers(file: Path, reading: Reading) -> list[tuple[str, list[float]]]:
    found = []
    for row, line in enumerate(text.lines(file, reading) if os.path.isfile(file) else (), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        values = [value for value in map(number, fields) if value is not None]
        if len(values) < max(5, len(fields)) or values[0] < 0 or not values[0].is_integer():
            raise InputError(
                f'{file}, line {row}: {quoted(line.strip())} is not "class x_centre y_centre '
                'width height", nor a class and a polygon. Fix it.'
            )
        found.append((f"{file}, line {row}", values))
    return found


def _line(place: str, written: list[float], has_keypoints: bool, is_tracked: bool) -> LabelLine:
    """Ultralytics may end a line with a confidence, a track's id, or both."""
    label, *values = written
    last, extras = values[-1], len(values) % 2
    if has_keypoints:
        values, extras = values[:4], 0
    elif not extras and len(values) > 4 and last.is_integer() and (is_tracked or last > 1):
        extras = 2
    shares = values[: len(values) - extras]
    if not all(-_SLACK <= share <= 1 + _SLACK for share in shares):
        raise InputError(
            f"{place}: a value is far outside 0 to 1. Give shares of the image's width and height. "
            "Keypoints need `kpt_shape` in data.yaml."
        )
    track = str(int(last)) if extras and last.is_integer() else None
    return LabelLine(place, str(int(label)), shares, track)


def add_objects(
    objects: boxes.Objects, photo: str, lines: list[LabelLine], names: Mapping[str, str] | None
) -> None:
    if not lines:
        objects.add_empty(photo)
        return
    size = geometry.size_for_shares(photo)
    for line in lines:
        if names is not None and line.number not in names:
            raise InputError(
                f"{line.place}: class {line.number} is not among the {len(names):,} names."
            )
        label = names[line.number] if names else line.number
        attributes = {"track": line.track} if line.track else {}
        objects.add(line.place, photo, label, _region(line.shares, size), attributes)


def _region(shares: list[float], size: tuple[int, int]) -> geometry.Region:
    pixels = [share * size[place % 2] for place, share in enumerate(shares)]
    rotated = geometry.from_rectangle(pixels, least_turn=True)
    if rotated and round(rotated[4]):
        return tuple(map(round, rotated))
    level = geometry.from_centre(*shares) if len(shares) == 4 else geometry.around(shares)
    inside = tuple(min(max(share, 0), 1) for share in level)
    return geometry.scaled(inside, size) if geometry.has_area(inside) else inside
