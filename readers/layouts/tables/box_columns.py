"""A table's boxes, under the usual spellings of their four columns."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.cells import BOX_COLUMNS
from metric_learning.readers.decode import Box
from metric_learning.readers.layouts import documents, geometry
from metric_learning.readers.layouts.tables.header import Header, plain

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
    **{f"{start} {size}": geometry.from_size for size in _SIZES for start in _STARTS},
    **{f"{centre} {size}": geometry.from_centre for size in _SIZES for centre in _CENTRES},
}
_EDGES = {name for form in (*_CORNERS, *_STARTS, *_CENTRES) for name in form.split()}
_BOX_LIKE = re.compile(r"b?box(es)?|.*(bbox|bndbox|boundingbox|xywh|xyxy).*|roi|rect|[xy][3-4]")


def _short(name: str) -> str:
    return _PREFIX.sub("", plain(name))


@dataclass(frozen=True)
class BoxColumns:
    places: list[int]
    """Of the four edges, and then of the angle, if there is one."""
    to_corners: ToCorners

    @classmethod
    def among(cls, header: Header) -> "BoxColumns | None":
        """Corners come first, and box_width before width, which may be the photo's."""
        names = header.names
        if names[:7] == ["path", "label", *BOX_COLUMNS]:  # elsewhere, an angle is anything
            return cls([2, 3, 4, 5, 6], lambda *values: values)
        if header.is_own:  # its x, y or theta is an attribute
            is_boxed = names[2:6] == list(BOX_COLUMNS[:4])
            return cls([2, 3, 4, 5], lambda *values: values) if is_boxed else None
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
                found = cls([places[name] for name in wanted], to_corners)
                return found._with_theta(places["theta"]) if "theta" in places else found
        return None

    def _with_theta(self, place: int) -> "BoxColumns":
        """Wildbook's angle, in radians."""
        return BoxColumns(
            [*self.places, place], lambda *x: (*self.to_corners(*x[:4]), math.degrees(x[4]))
        )

    def read(
        self,
        header: Header,
        columns: Sequence[Sequence[str]],
        paths: Sequence[str],
        fault: Callable[[int, str], InputError],
    ) -> tuple[list[Box | None], bool]:
        """The boxes in pixels, and whether they were shares of the image: no value is over 1."""
        found, largest, names = {}, 0.0, header.names
        for row, cells in enumerate(zip(*(columns[place] for place in self.places), strict=True)):
            if all(cell.lower() in ("", "nan") for cell in cells[:4]):
                continue
            try:
                values = [_number(cell) for cell in cells[:4]]
                values += [0 if x.lower() in ("", "nan") else _number(x) for x in cells[4:]]
            except ValueError:
                fix = "Give four plain numbers, such as 1200 or 35.5, or none."
            else:
                found[row] = self.to_corners(*values)
                largest = max(largest, *values[:4])
                if geometry.has_area(found[row]):
                    continue
                fix = "It has no area. Corners need x_1 < x_2 and y_1 < y_2; a size is x, y, w, h."
            written = (f"{names[i]} {quoted(c)}" for i, c in zip(self.places, cells, strict=True))
            raise fault(row, f"the box is {', '.join(written)}. {fix}")
        if in_shares := largest <= 1.01 and not header.is_own:
            size_of = lru_cache(geometry.size_for_shares)
            found = {
                row: (*geometry.scaled(box[:4], size_of(paths[row])), *box[4:])
                for row, box in found.items()
            }
        rows = range(len(paths))
        return [geometry.covering(found[row]) if row in found else None for row in rows], in_shares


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
    if (value := documents.number(cell)) is None:
        raise ValueError(cell)
    return value
