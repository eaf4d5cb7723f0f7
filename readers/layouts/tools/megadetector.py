"""MegaDetector's results: `images`, each with a `file` and `detections` in shares of the photo."""

import re
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import documents, geometry
from metric_learning.readers.layouts.documents import Record, as_text, numbers, records, texts
from metric_learning.readers.layouts.folders import files_ending, is_image
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import one_for_each_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools.objects import (
    FOLDER,
    Objects,
    read_files,
)

# MegaDetector's own typical thresholds, for a file that recommends none.
_THRESHOLD = 0.2
_THRESHOLD_BEFORE_VERSION_5 = 0.8
_SIGNS = (re.compile(rb'"file"\s*:'), re.compile(rb'"(?:detections|detection_categories)"\s*:'))
_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_NO_ANIMAL = ("person", "human", "vehicle", "empty")


def recognises(file: Path) -> bool:
    ends = documents.ends(file)
    return all(sign.search(ends) for sign in _SIGNS)


def find(folder: Path, reading: Reading) -> list[Path]:
    return [file for file in files_ending(folder, ".json") if recognises(file)]


def read(source: Path, reading: Reading) -> Parts:
    files = find(source, reading) if source.is_dir() else [source]
    return read_files(
        one_for_each_part(files, source, "MegaDetector"), _add_objects, source, reading
    )


def _add_objects(objects: Objects, file: Path, reading: Reading) -> None:
    document = documents.read_json(file, reading)
    photos = []
    for place, photo in records(document, "images", file):
        if not isinstance(photo.get("file"), str):
            raise InputError(f"{place} needs a `file`. Fix or remove it.")
        if photo.get("failure") or not is_image(photo["file"].strip()):
            objects.leave_out("video, or photo on which the detector failed", photo["file"])
        else:
            photos.append((place, photo))
    categories = texts(document.get("detection_categories")) or _CATEGORIES
    animals = {key for key, name in categories.items() if name.strip().lower() not in _NO_ANIMAL}
    species, least = texts(document.get("classification_categories")), _threshold(document)
    paths = located([photo["file"] for _, photo in photos], file, reading)
    others = 0
    for (photo_place, photo), path in zip(photos, paths, strict=True):
        size = None
        for place, detection in records(photo, "detections", photo_place):
            [confidence] = numbers([detection.get("conf")], place, "conf", "a number", 1)
            if "category" not in detection:
                raise InputError(f"{place} needs a `category`. Fix or remove it.")
            if confidence < least or as_text(detection["category"]).strip() not in animals:
                others += 1
                continue
            size = size or geometry.size_for_shares(path)
            attributes = {"confidence": f"{confidence:g}"} | _species(detection, species)
            objects.add(place, path, "", _box(detection, size, place), attributes)
        if size is None:
            objects.empty_photos.append(path)
    reading.remark(
        f"{file}: took the animals found with a confidence of {least:g} or more, and left out "
        f"the other detections ({others:,}). They have no labels; --label_column {FOLDER} "
        "names each after its photo's folder."
    )


def _threshold(document: Record) -> float:
    info = document.get("info")
    metadata = texts(info.get("detector_metadata") if isinstance(info, dict) else None)
    version = metadata.get("megadetector_version") or texts(info).get("detector", "")
    usual = (
        _THRESHOLD_BEFORE_VERSION_5 if re.search(r"v[234](?!\d)", version.lower()) else _THRESHOLD
    )
    return documents.number(metadata.get("typical_detection_threshold")) or usual


def _species(detection: Record, names: dict[str, str]) -> dict[str, str]:
    match detection.get("classifications"):
        case [[best, _], *_] if as_text(best) in names:
            return {"species": names[as_text(best)]}
    return {}


def _box(detection: Record, size: tuple[int, int], place: str) -> geometry.Region:
    bbox = numbers(detection.get("bbox"), place, "bbox", "[x, y, width, height]", 4)
    if max(bbox) > 1.5:
        raise InputError(f"{place}: bbox is {bbox}. Give it in shares of the photo, not in pixels.")
    shares = geometry.from_size(*bbox)
    return geometry.scaled(shares, size) if geometry.has_area(shares) else shares
