"""A table's boxes, under the usual spellings of their four columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.images import WHOLE
from metric_learning.readers.layouts import boxes
from metric_learning.readers.layouts.header import plain
from metric_learning.readers.wording import quoted

_PREFIX = re.compile(r"^(?:boundingbox|bndbox|bbox|box|bb|roi|crop|rect)\.?|\(px\)$")
_STARTS = ("x1 y1", "xmin ymin", "minx miny", "left top", "x0 y0", "xtl ytl", "x y")
_CORNERS = (
    *("x1 y1 x2 y2", "xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"),
    *("x0 y0 x1 y1", "xtl ytl xbr ybr", "xstart ystart xend yend", "startx starty endx endy"),
)
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre")
_SIZES = ("w h", "width height")
ToCorners = Callable[..., Sequence[float]]
_FORMS: dict[str, ToCorners] = {
    **dict.fromkeys(_CORNERS, lambda *corners: corners),
    **{f"{start} {size}": boxes.from_size for size in _SIZES for start in _STARTS},
    **{f"{centre} {size}": boxes.from_centre for size in _SIZES for centre in _CENTRES},
}
_EDGES = {name for form in (*_CORNERS, *_STARTS, *_CENTRES) for name in form.split()}
_BOX_LIKE = re.compile(r"b?box(es)?|.*(bbox|bndbox|boundingbox|xywh|xyxy).*|roi|rect|[xy][3-4]")


def _short(name: str) -> str:
    return _PREFIX.sub("", plain(name))


@dataclass(frozen=True)
class BoxColumns:
    places: list[int]
    to_corners: ToCorners

    @classmethod
    def among(cls, names: Sequence[str]) -> "BoxColumns | None":
        """Corners come first, and box_width before width, which may be the photo's."""
        ranked = sorted(range(len(names)), key=lambda i: _short(names[i]) != plain(names[i]))
        places = {_short(names[i]): i for i in ranked}
        if "x3" in places:  # the four points of a turned box
            return None
        for form, to_corners in _FORMS.items():
            wanted = form.split()
            # With xmin, ymin and xmax, a corner is missing, and width is the photo's.
            is_cut_short = form not in _CORNERS and not places.keys().isdisjoint(
                ("x2", "y2", "xmax", "ymax", "maxx", "maxy", "right", "bottom")
            )
            if all(name in places for name in wanted) and not is_cut_short:
                return cls([places[name] for name in wanted], to_corners)
        return None

    def read(
        self,
        names: Sequence[str],
        columns: Sequence[Sequence[str]],
        paths: Sequence[str],
        fault: Callable[[int, str], InputError],
    ) -> np.ndarray:
        """N x 4 pixels. If no value in the table is over 1, they are shares of the image."""
        found, largest = {}, 0.0
        for row, cells in enumerate(zip(*(columns[place] for place in self.places), strict=True)):
            if all(cell.lower() in ("", "nan") for cell in cells):
                continue
            try:
                values = [_number(cell) for cell in cells]
            except ValueError:
                fix = "Give four plain numbers, such as 1200 or 35.5, or none."
            else:
                found[row] = left, top, right, bottom = self.to_corners(*values)
                largest = max(largest, *values)
                if left < right and top < bottom:
                    continue
                fix = "It has no area. Corners need x_1 < x_2 and y_1 < y_2; a size is x, y, w, h."
            written = (f"{names[i]} {quoted(c)}" for i, c in zip(self.places, cells, strict=True))
            raise fault(row, f"the box is {', '.join(written)}. {fix}")
        pixels, size_of = (
            np.full((len(paths), 4), WHOLE, np.int32),
            lru_cache(boxes.size_for_shares),
        )
        in_shares = largest <= 1.01
        for row, box in found.items():
            pixels[row] = (
                boxes.scaled(box, size_of(paths[row])) if in_shares else boxes.covering(box)
            )
        return pixels


def box_like(names: Sequence[str]) -> list[str]:
    """The columns that suggest a box. A width and a height alone are the photo's."""
    edges = [name for name in names if _short(name) in _EDGES]
    prefixed = [name for name in names if _short(name) != plain(name)]
    return [
        name
        for name in names
        if _BOX_LIKE.fullmatch(plain(name))
        or (name in edges and len(edges) > 1)
        or (name in prefixed and len(prefixed) > 3)
    ]


def _number(cell: str) -> float:
    """40,5 has a decimal comma. 1,200 could be either of two numbers, and is refused."""
    if "," in cell and not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
        cell = cell.replace(",", ".")
    if not boxes.is_coordinate(value := float(cell)):
        raise ValueError(cell)
    return value
