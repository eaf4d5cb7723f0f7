"""From the ways in which tools describe a region to a box in the upright photo."""

import cmath
import math
from collections.abc import Callable, Mapping, Sequence

from metric_learning.messages import counted, quoted
from metric_learning.readers.decode import Box, UnreadableImage, corners, size_and_orientation
from metric_learning.readers.layouts.reading import Reading

Region = tuple[float, ...]
"""A box that is not yet in whole pixels and degrees."""
Size = tuple[float | None, float | None]
# For each EXIF orientation: whether x and y change places, then whether each runs backwards.
_TO_UPRIGHT = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def around(points: Sequence[float]) -> Region:
    """The level box around x, y, x, y, ..."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def from_size(x: float, y: float, width: float, height: float) -> Region:
    return x, y, x + width, y + height


def from_centre(x: float, y: float, width: float, height: float) -> Region:
    return from_size(x - width / 2, y - height / 2, width, height)


def from_rectangle(points: Sequence[float], near: float) -> Region | None:
    """The rotated box with these four corners, or None if they are no rectangle's.

    Any of its sides could be the top. That one is taken whose angle, in radians, is nearest `near`.
    """
    if len(points) != 8:
        return None
    a, b, c, d = map(complex, points[::2], points[1::2])
    slack = 1.5 + 0.01 * abs(c - a)  # pixels, for corners that were rounded
    if abs(a + c - b - d) > slack or abs(abs(c - a) - abs(d - b)) > slack:
        return None
    one, other = (b - a + c - d) / 2, (d - a + c - b) / 2
    turns = [(one, other), (other, one), (-one, other), (-other, one)]
    across, down = max(turns, key=lambda sides: math.cos(cmath.phase(sides[0]) - near))
    centre, angle = (a + b + c + d) / 4, math.degrees(cmath.phase(across))
    return *from_centre(centre.real, centre.imag, abs(across), abs(down)), angle


def has_area(region: Sequence[float]) -> bool:
    return region[0] < region[2] and region[1] < region[3]


def covering(region: Sequence[float]) -> Box:
    """The whole pixels that the box touches, give or take the noise of a sum, and its angle."""
    left, top, right, bottom = (round(edge, 6) for edge in region[:4])
    box = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
    angle = round(region[4]) % 360 if len(region) > 4 else 0
    return (*box, angle) if angle else box


def scaled(shares: Sequence[float], size: tuple[int, int]) -> Box:
    """Clipped to the photo, and to the nearest pixel, since shares are written with few digits."""
    left, top, right, bottom = (
        round(min(max(share, 0), 1) * side) for share, side in zip(shares, size * 2, strict=True)
    )
    left, top = min(left, size[0] - 1), min(top, size[1] - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def size_for_shares(path: str) -> tuple[int, int]:
    try:
        return size_and_orientation(path)[0]
    except UnreadableImage:
        return 1000, 1000  # the file is named later, with all the others that cannot be read


def to_upright(
    annotated: Mapping[str, Size], reading: Reading
) -> Callable[[str, Box | None], Box | None]:
    """What puts a photo's box where it was drawn, given the photos' sizes as the tool showed them.

    A width and a height that have changed places show that the tool ignored the EXIF tag. A half
    turn or a mirror leaves no such sign, so those photos follow the others.
    """
    unturned, unclear, resized, obeyed = {}, {}, [], False
    for path, seen in annotated.items():
        try:
            size, orientation = found = size_and_orientation(path) if all(seen) else ((0, 0), 0)
        except UnreadableImage:
            continue
        is_quarter_turn = orientation in range(5, 9) and size[0] != size[1]
        if is_quarter_turn and seen == size[::-1]:
            unturned[path] = found
        elif all(seen) and seen != size:
            resized.append((path, size, seen))
        elif is_quarter_turn:
            obeyed = True
        elif orientation in _TO_UPRIGHT:
            unclear[path] = found
    if resized:
        path, size, seen = resized[0]
        reading.remark(
            f"Boxes may be misplaced in {counted(len(resized), 'photo')}: {quoted(path)} is "
            f"{size[0]} x {size[1]} when upright, but was annotated as {seen[0]:g} x {seen[1]:g}. "
            "Was it resized or turned since?"
        )
    unturned |= unclear if unturned and not obeyed else {}
    if unturned:
        reading.remark(
            f"The boxes of {counted(len(unturned), 'photo')} were drawn without the turn in the "
            f"EXIF tag, and are turned with the photo. The first is {quoted(next(iter(unturned)))}."
        )
    return lambda path, box: (
        _turned_upright(box, *unturned[path]) if box and path in unturned else box
    )


def _turned_upright(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """From the stored pixels to the upright photo, whose size is given."""
    swaps, flips_x, flips_y = _TO_UPRIGHT[orientation]
    points: list[float] = []
    for corner in corners(box):
        x, y = corner[::-1] if swaps else corner
        points += size[0] - x if flips_x else x, size[1] - y if flips_y else y
    top_to_bottom = math.atan2(points[7] - points[1], points[6] - points[0])
    rotated = from_rectangle(points, top_to_bottom - math.pi / 2) if len(box) > 4 else None
    return covering([round(edge, 3) for edge in rotated or around(points)])
