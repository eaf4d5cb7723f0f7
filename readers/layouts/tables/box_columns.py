"""A table's boxes, under the usual spellings of their four columns."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers.cells import BOX_COLUMNS
from metric_learning.readers.images import Omission, box_array
from metric_learning.readers.layouts import documents, geometry
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tables.header import Header, plain

_PREFIX = re.compile(r"^(?:boundingbox|bndbox|bbox|box|bb|roi|crop|rect)\.?|\(px\)$")
_STARTS = ("x1 y1", "xmin ymin", "minx miny", "left top", "x0 y0", "xtl ytl", "x y")
_CORNERS = (
    *("x1 y1 x2 y2", "xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom"),
    *("x0 y0 x1 y1", "xtl ytl xbr ybr", "xstart ystart xend yend", "startx starty endx endy"),
)
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre")
_SIZES = ("w h", "width height")
_MAX_SHARE = 1.01  # if no number is larger, all are shares of the photo, give or take rounding
Columns = Sequence[Sequence[str]]
Fault = Callable[[int, str], InputError]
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


def read(
    header: Header, columns: Columns, paths: list[str], fault: Fault, reading: Reading
) -> tuple[np.ndarray | None, list[int]]:
    """For `Images.boxes`, and the columns that they take."""
    places, to_corners = _box_columns(header)
    if to_corners is None:
        if not header.is_own and (names := box_like(header.names)):
            finding = (
                f"{header.file}: the columns {examples(names, 8)} look like a box, but are not "
                "understood. A box is four columns: xmin, ymin, xmax, ymax, or x, y, w, h."
            )
            if len(set(paths)) < len(paths):  # the rows would become copies
                raise InputError(f"{finding} Rename them, or remove them to use whole photos.")
            reading.remark(Omission(f"{finding} Whole photos are used."))
        return None, []
    regions, largest = _regions(header, columns, places, to_corners, fault)
    sizes: dict[str, geometry.Size] = {}
    if not header.is_own:
        unread = [header.names[i] for i in header.named("angle", "rotation") if i not in places]
        fix = "To rotate the boxes, give a column `theta`, in radians, clockwise."
        reading.leave_out(f"angle in {header.file}, which is only an attribute", unread, fix)
        sides = [
            [columns[i] for i in header.named(f"image{x}", f"img{x}", x) if i not in places]
            for x in ("width", "height")
        ]
        if largest <= _MAX_SHARE:
            size_of = lru_cache(geometry.size_for_shares)
            regions = [
                region and (*geometry.scaled(region[:4], size_of(path)), *region[4:])
                for path, region in zip(paths, regions, strict=True)
            ]
        elif all(sides):
            widths, heights = (map(documents.number, side[0]) for side in sides)
            sizes = dict(zip(paths, zip(widths, heights, strict=True), strict=True))
    boxes = (geometry.covering(region) if region else None for region in regions)
    return box_array(map(geometry.to_upright(sizes, reading), paths, boxes)), places


def _box_columns(header: Header) -> tuple[list[int], ToCorners | None]:
    """Corners come first, and box_width before width, which may be the photo's."""
    names = header.names
    if names[:7] == ["path", "label", *BOX_COLUMNS]:  # elsewhere, an angle is anything
        return [2, 3, 4, 5, 6], lambda *values: values
    if header.is_own:  # its x, y or theta is an attribute
        return [2, 3, 4, 5], (lambda *x: x) if names[2:6] == list(BOX_COLUMNS[:4]) else None
    ranked = sorted(range(len(names)), key=lambda i: _short(names[i]) != plain(names[i]))
    places = {_short(names[i]): i for i in ranked}
    # With xmin, ymin and xmax, a corner is missing, and width is the photo's.
    has_corner = bool(
        places.keys() & {"x2", "y2", "xmax", "ymax", "maxx", "maxy", "right", "bottom"}
    )
    forms = (x for x in (_CORNERS if has_corner else _FORMS) if places.keys() >= set(x.split()))
    if (form := next(forms, None)) is None or "x3" in places:  # x3 is of a turned box's points
        return [], None
    edges, to_corners = [places[name] for name in form.split()], _FORMS[form]
    if "theta" in places:  # Wildbook's angle, in radians
        return [*edges, places["theta"]], lambda *x: (*to_corners(*x[:4]), math.degrees(x[4]))
    return edges, to_corners


def _regions(
    header: Header, columns: Columns, places: list[int], to_corners: ToCorners, fault: Fault
) -> tuple[list[Sequence[float]], float]:
    """Each row's, which is empty for a whole photo, and the largest number that is written."""
    regions, largest = list[Sequence[float]](), 0.0
    for row, cells in enumerate(zip(*(columns[place] for place in places), strict=True)):
        if all(cell.lower() in ("", "nan") for cell in cells[:4]):
            regions.append(())
            continue
        try:
            values = [_number(cell) for cell in cells[:4]]
            values += [0 if x.lower() in ("", "nan") else _number(x) for x in cells[4:]]
        except ValueError:
            fix = "Give four plain numbers, such as 1200 or 35.5, or none."
        else:
            regions.append(to_corners(*values))
            largest = max(largest, *values[:4])
            if geometry.has_area(regions[-1]):
                continue
            fix = "It has no area. Corners need x_1 < x_2 and y_1 < y_2; a size is x, y, w, h."
        written = (f"{header.names[i]} {quoted(x)}" for i, x in zip(places, cells, strict=True))
        raise fault(row, f"the box is {', '.join(written)}. {fix}")
    return regions, largest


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
