"""LabelMe and X-AnyLabeling: for each photo, a JSON file of `shapes` with a label and points."""

import math
import re
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import documents, geometry
from metric_learning.readers.layouts.documents import Record, number, texts
from metric_learning.readers.layouts.locate import photo_of
from metric_learning.readers.layouts.parts import grouped_by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools.objects import (
    Objects,
    at_any_depth,
    first_recognised,
    in_usual_places,
    read_files,
)

_SHAPES = re.compile(rb'"shapes"\s*:\s*\[')
_FIELDS = re.compile(rb'"(?:imagePath|imageData|points)"\s*:')
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_ATTRIBUTES = ("group_id", "description")
_NO_OBJECT = ("__ignore__", "_background_")


def recognises(file: Path) -> bool:
    ends = documents.ends(file)
    return bool(_SHAPES.search(ends) and _FIELDS.search(ends))


def find(folder: Path, reading: Reading) -> list[Path]:
    return first_recognised(in_usual_places(folder, ".json"), recognises)


def find_below(folder: Path, reading: Reading) -> list[Path]:
    return first_recognised(at_any_depth(folder, ".json", reading), recognises)


def read(source: Path, reading: Reading) -> Parts:
    parts = {"train": [source]}
    if source.is_dir():
        files = at_any_depth(source, ".json", reading)
        parts = grouped_by_part((file for file in files if recognises(file)), source)
    return read_files(parts, _add_objects, source, reading)


def _add_objects(objects: Objects, file: Path, reading: Reading) -> None:
    document = documents.read_json(file, reading)
    shapes = list(documents.records(document, "shapes", file))
    photo = photo_of(file, texts(document).get("imagePath", ""), reading)
    if not shapes:
        _add_flagged(objects, photo, document, str(file))
    things: dict[object, tuple[str, str, geometry.Region, dict[str, str]]] = {}
    for place, shape in shapes:
        fields = texts(shape)
        label, kind = fields.get("label"), fields.get("shape_type", "polygon").strip().lower()
        if label is None:
            raise InputError(f"{place} has no `label`. Fix or remove it.")
        if kind in _WITHOUT_AREA or label in _NO_OBJECT:
            objects.leave_out(label if label in _NO_OBJECT else "point or line", place)
            continue
        region = _region(shape, kind, place)
        # The pieces of a partly hidden thing are polygons with one label and one group.
        key = (label, fields["group_id"]) if kind == "polygon" and "group_id" in fields else place
        if key in things:
            region = geometry.around([*things[key][2], *region])
        attributes = {name: text for name, text in fields.items() if name in _ATTRIBUTES}
        attributes |= texts(shape.get("flags")) | texts(shape.get("attributes"))
        things[key] = place, label, region, attributes
    for place, label, region, attributes in things.values():
        objects.add(place, photo, label, region, attributes)
    objects.sizes[photo] = number(document.get("imageWidth")), number(document.get("imageHeight"))


def _add_flagged(objects: Objects, photo: str, document: Record, place: str) -> None:
    """A photo is classified by ticking one of its flags."""
    ticked = [name for name, flag in texts(document.get("flags")).items() if flag == "True"]
    if not ticked:
        objects.empty_photos.append(photo)
    elif len(ticked) == 1 and ticked[0] not in _NO_OBJECT:
        objects.add(place, photo, ticked[0], None)
    else:
        objects.leave_out("photo that is flagged as ignored or as several classes", place)


def _region(shape: Record, kind: str, place: str) -> geometry.Region:
    pairs = shape.get("points")
    if isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs):
        pairs = [value for pair in pairs for value in pair]
    points = documents.numbers(pairs, place, "points", "pairs of x and y")
    if kind == "circle" and len(points) == 4:
        diameter = 2 * math.dist(points[:2], points[2:])
        return geometry.from_centre(points[0], points[1], diameter, diameter)
    if kind in ("rotation", "oriented_rectangle") and len(points) == 8:
        # X-AnyLabeling starts at whichever corner was drawn first, and gives the angle apart.
        # LabelMe's arrow runs along the first side.
        angle = number(shape.get("direction"))
        angle = math.atan2(points[3] - points[1], points[2] - points[0]) if angle is None else angle
        return geometry.from_rectangle(points, angle) or geometry.around(points)
    return geometry.around(points)
