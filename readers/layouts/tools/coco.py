"""COCO JSON: `images`, `categories`, and `annotations` with a bbox of x, y, width and height."""

import math
import os
import re
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts import documents, geometry, text
from metric_learning.readers.layouts.documents import Record, as_text, number, numbers, records
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import one_for_each_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools.objects import (
    Objects,
    in_usual_places,
    read_files,
)

_KEYS = re.compile(rb'"(?:annotations|categories|images)"\s*:\s*\[\s*\{')
_FIELDS = re.compile(rb'"(?:category_id|file_name)"\s*:')
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def recognises(file: Path) -> bool:
    ends = documents.ends(file)
    return bool(_KEYS.search(ends) and _FIELDS.search(ends))


def find(folder: Path, reading: Reading) -> list[Path]:
    files = in_usual_places(folder, ".json")
    return [file for file in files if not file.name.startswith(_OTHER_TASKS) and recognises(file)]


def read(source: Path, reading: Reading) -> Parts:
    files = [source]
    if source.is_dir():
        files = find(source, reading)
        others = [x for x in in_usual_places(source, ".json") if x.name.startswith(_OTHER_TASKS)]
        reading.used.update(map(os.path.abspath, others))
        reading.leave_out("file for another of COCO's tasks", list(map(str, others)))
    return read_files(one_for_each_part(files, source, "COCO"), _add_objects, source, reading)


def _add_objects(objects: Objects, file: Path, reading: Reading) -> None:
    document = documents.read_json(file, reading)
    if not isinstance(document, dict) or "images" not in document:
        raise InputError(
            f"{file} is not COCO JSON, an object with `images`, `annotations` and `categories`, "
            "nor LabelMe's or MegaDetector's. Export it as COCO, or as CSV with `path` and `label`."
        )
    photos = _by_id(document, "images", "file_name", file)
    categories = _by_id(document, "categories", "name", file)
    names = [photo["file_name"] for photo in photos.values()]
    paths = dict(zip(photos, located(names, file, reading), strict=True))
    is_label_studios = re.search(r"(?i)label\W*studio", str(document.get("info")))
    unmarked = dict(paths)
    for place, annotation in records(document, "annotations", file):
        photo = _referred(annotation, "image_id", photos, place)
        category = _referred(annotation, "category_id", categories, place)
        path, region = paths[as_text(photo["id"])], _region(annotation, place)
        size = number(photo.get("width")), number(photo.get("height"))
        if is_label_studios:
            region, size = _as_label_studio_drew(region, annotation, size, path)
        objects.sizes[path] = size
        attributes = documents.texts(annotation.get("attributes"))
        # CVAT, which gives every shape the attribute `occluded`, calls every mask a crowd.
        if annotation.get("iscrowd") in (1, "1") and "occluded" not in attributes:
            objects.crowds += [(path, geometry.covering(region))] if region else []
            if not reading.boxed:
                objects.leave_out("crowd", place)
            continue
        unmarked.pop(as_text(photo["id"]), None)
        # Camera traps' files label a whole photo by giving no `bbox` at all.
        if region is None and "bbox" in annotation:
            objects.leave_out("annotation with no box and no outline", place)
            continue
        if reading.label_column in (own := documents.texts(annotation)):
            attributes.setdefault(reading.label_column, own[reading.label_column])
        kind = category.get("supercategory")
        if isinstance(kind, str) and kind.strip().lower() not in ("", "none"):
            attributes["category"] = text.checked_label(kind, place)
        if sequence := documents.texts(photo).get("seq_id"):  # camera traps' bursts
            attributes.setdefault("sequence", sequence)
        objects.add(place, path, category["name"], region, attributes)
    objects.empty_photos += unmarked.values()


def _as_label_studio_drew(
    region: geometry.Region | None, annotation: Record, size: geometry.Size, path: str
) -> tuple[geometry.Region | None, geometry.Size]:
    """It shows the upright photo, but writes the stored size, and scales polygons by that."""
    width, height = upright = geometry.size_for_shares(path)
    if size != (height, width):
        return region, size
    if region and annotation.get("segmentation"):
        factors = (width / height, height / width) * 2
        region = tuple(edge * factor for edge, factor in zip(region, factors, strict=False))
    return region, upright


def _by_id(document: Record, key: str, name: str, file: Path) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for place, record in records(document, key, file):
        if not all(isinstance(record.get(each), int | float | str) for each in ("id", name)):
            raise InputError(f"{place} needs an `id` and a `{name}`. Fix or remove it.")
        record[name] = as_text(record[name])
        if found.setdefault(as_text(record["id"]), record)[name] != record[name]:
            raise InputError(f"{place}: the id {quoted(str(record['id']))} is used twice. Fix it.")
    return found


def _referred(annotation: Record, key: str, known: dict[str, Record], place: str) -> Record:
    value = as_text(annotation.get(key))
    if value not in known:
        raise InputError(f"{place}: {key} is {quoted(value)}, and nothing has that id. Fix it.")
    return known[value]


def _region(annotation: Record, place: str) -> geometry.Region | None:
    bbox = annotation.get("bbox")
    if not bbox:
        return _around_outline(annotation, place)
    bbox = numbers(bbox, place, "bbox", "[x, y, width, height] in pixels", 4)
    if min(bbox[2:]) > 0 and max(bbox) < 1:
        raise InputError(f"{place}: bbox is {bbox}. Give it in pixels, not in shares.")
    level = geometry.from_size(*bbox)
    return *level, _angle(annotation, level, place)


def _around_outline(annotation: Record, place: str) -> geometry.Region | None:
    polygons = annotation.get("segmentation")
    if not polygons or polygons == [[]]:
        return None
    is_nested = isinstance(polygons, list) and all(isinstance(each, list) for each in polygons)
    points = [value for polygon in polygons for value in polygon] if is_nested else polygons
    return geometry.around(numbers(points, place, "segmentation", "polygons, or a bbox"))


def _angle(annotation: Record, level: geometry.Region, place: str) -> float:
    """CVAT's `rotation` is in degrees and Wildbook's `theta` in radians, both clockwise."""
    given = documents.texts(annotation.get("attributes"))
    if annotation.get("rotation") and isinstance(annotation.get("segmentation"), list):
        outline = _around_outline(annotation, place)
        if outline and math.dist(outline, level) < 2:
            return 0  # FastLabel's bbox already lies around the rotated outline
    for key, to_degrees in (("rotation", float), ("theta", math.degrees)):
        value = annotation.get(key) or given.get(key)
        if value and (angle := numbers([value], place, key, "a number", 1)[0]):
            return to_degrees(angle)
    return 0
