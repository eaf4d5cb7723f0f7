"""COCO JSON: `images`, `categories`, and `annotations` with a bbox of x, y, width and height."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from metric_learning.errors import InputError
from metric_learning.readers.layouts import boxes, text
from metric_learning.readers.layouts.folders import entries, named_folders
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import PART_NAMES, by_part, part_in
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.wording import quoted

MAX_BYTES = 2 << 30
_PEEK = 1 << 16
_KEYS = re.compile(rb'"(?:annotations|categories|images)"\s*:\s*\[\s*\{')
_FIELDS = re.compile(rb'"(?:category_id|file_name)"\s*:')
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
Record = dict[str, Any]


def find(folder: Path, reading: Reading) -> list[Path]:
    places = [folder, *named_folders(folder, "annotations", *PART_NAMES)]
    files = [
        Path(entry.path)
        for place in places
        for entry in entries(place)
        if entry.name.lower().endswith(".json") and not entry.name.startswith(_OTHER_TASKS)
    ]
    return [file for file in files if _looks_like_coco(file)]


def _looks_like_coco(file: Path) -> bool:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as content:
        ends = content.read(_PEEK)
        content.seek(max(len(ends), file.stat().st_size - _PEEK))
        ends += content.read(_PEEK)
    return bool(_KEYS.search(ends) and _FIELDS.search(ends))


def read(source: Path, reading: Reading) -> Parts:
    files = find(source, reading) if source.is_dir() else [source]
    named = [(part_in(file.stem) or file.parent.name, file) for file in files]
    chosen = by_part(named) if len(files) > 1 else {"train": files[0]}
    if len(chosen) < len(files):
        names = ", ".join(os.path.relpath(file, source) for file in files)
        raise InputError(
            f"{source} holds several COCO files ({names}). Give --data the one to read, or put "
            "train, val or test in each one's name."
        )
    return boxes.as_parts({n: _objects(f, reading) for n, f in chosen.items()}, source, reading)


def _objects(file: Path, reading: Reading) -> boxes.Objects:
    document, objects = _document(file, reading), boxes.Objects()
    photos = _by_id(document, "images", "file_name", file)
    categories = _by_id(document, "categories", "name", file)
    names = [photo["file_name"] for photo in photos.values()]
    paths = dict(zip(photos, located(names, file, reading, _image_folders(file)), strict=True))
    for place, annotation in _records(document, "annotations", file):
        photo = _referred(annotation, "image_id", photos, place)
        category = _referred(annotation, "category_id", categories, place)
        if annotation.get("iscrowd") in (1, "1"):
            objects.leave_out("crowd", place)
            continue
        path, attributes = paths[_id(photo["id"])], _texts(annotation.get("attributes"))
        label = category["name"]
        if reading.label_column:
            label = (_texts(annotation) | attributes).get(reading.label_column, "")
        kind = category["name"] if reading.label_column else category.get("supercategory")
        if isinstance(kind, str) and kind.lower() not in ("", "none"):
            attributes["category"] = text.checked_label(kind, place, "category")
        label = text.checked_label(label, place)
        objects.add(place, path, label, _corners(annotation, place), attributes)
        objects.sizes[path] = photo.get("width"), photo.get("height")
    if reading.label_column and objects.labels and not any(objects.labels):
        raise InputError(
            f"--label_column: no annotation in {file} has the key or the attribute "
            f"{quoted(reading.label_column)}. Leave the option out to label by category."
        )
    return objects


def _document(file: Path, reading: Reading) -> Record:
    try:
        document = json.loads(text.whole(file, reading, MAX_BYTES))
    except json.JSONDecodeError as error:
        place = f"{file}, line {error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not JSON ({error.msg}). Export it again.") from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError(f"{file} has nesting or a number far past any COCO file's.") from None
    if not isinstance(document, dict) or "images" not in document:
        raise InputError(
            f"{file} is not COCO JSON, an object with `images`, `annotations` and `categories`. "
            "Export it as COCO, or as CSV with `path` and `label`."
        )
    return document


def _records(document: Record, key: str, file: Path) -> Iterator[tuple[str, Record]]:
    if not isinstance(document.get(key), list):
        raise InputError(f"{file} has no list `{key}`, which COCO JSON needs. Export it again.")
    for number, record in enumerate(document[key]):
        place = f"{file}, {key}[{number}]"
        if not isinstance(record, dict):
            raise InputError(f"{place} is not an object. Fix or remove it.")
        yield place, record


def _by_id(document: Record, key: str, name: str, file: Path) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for place, record in _records(document, key, file):
        if not all(isinstance(record.get(each), int | float | str) for each in ("id", name)):
            raise InputError(f"{place} needs an `id` and a `{name}`. Fix or remove it.")
        record[name] = str(record[name])
        if found.setdefault(_id(record["id"]), record)[name] != record[name]:
            raise InputError(f"{place}: the id {quoted(str(record['id']))} is used twice. Fix it.")
    return found


def _id(value: object) -> str:
    """A table that has been through pandas has 7.0 for 7."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _referred(annotation: Record, key: str, known: dict[str, Record], place: str) -> Record:
    value = _id(annotation.get(key))
    if value not in known:
        raise InputError(f"{place}: {key} is {quoted(value)}, and nothing has that id. Fix it.")
    return known[value]


def _corners(annotation: Record, place: str) -> tuple[float, ...] | None:
    """None for a label of the whole photo, as camera traps' files have."""
    bbox, polygons = annotation.get("bbox"), annotation.get("segmentation")
    if not bbox and not polygons:
        return None
    if isinstance(bbox, list):
        with suppress(ValueError):
            bbox = [float(value) if isinstance(value, str) else value for value in bbox]
    if isinstance(bbox, list) and len(bbox) == 4 and all(map(boxes.is_coordinate, bbox)):
        if 0 < min(bbox[2:]) <= max(bbox[2:]) < 1 and max(bbox) < 1:
            raise InputError(f"{place}: bbox is {bbox}. Give it in pixels, not in shares.")
        return boxes.from_size(*bbox)
    if not bbox and isinstance(polygons, list) and all(isinstance(p, list) for p in polygons):
        points = [value for polygon in polygons for value in polygon]
        if len(points) >= 6 and all(map(boxes.is_coordinate, points)):
            return boxes.around(points)
    raise InputError(f"{place}: bbox is {quoted(str(bbox))}. Give [x, y, width, height] in pixels.")


def _texts(record: object) -> dict[str, str]:
    values = record.items() if isinstance(record, dict) else ()
    return {key: str(value) for key, value in values if isinstance(value, str | int | float)}


def _image_folders(file: Path) -> list[Path]:
    """annotations/instances_val2017.json describes val2017/; other tools use images/ or data/."""
    part = file.stem.rpartition("_")[2]
    above = Path(os.path.normpath(file.parent / os.pardir))
    in_annotations = os.path.basename(os.path.abspath(file.parent)).lower() == "annotations"
    tops = [file.parent, above] if in_annotations else [file.parent]
    return [top / name for top in tops for name in (part, f"images/{part}", "images", "data", "")]
