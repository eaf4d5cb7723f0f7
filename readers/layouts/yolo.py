"""YOLO: for each image, a text file of `class x_centre y_centre width height`, in shares of it."""

import os
from pathlib import Path
from typing import Any

import yaml

from metric_learning.errors import InputError
from metric_learning.readers.layouts import boxes, text
from metric_learning.readers.layouts.folders import (
    entries,
    existing,
    image_files,
    is_image,
    named_folders,
)
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import PART_NAMES, grouped_by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.wording import quoted

MAX_YAML_BYTES = 1 << 20
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_SLACK = 0.01  # tools round a box at the edge to just outside it


def find(folder: Path, reading: Reading) -> list[Path]:
    files = [Path(e.path) for e in entries(folder) if e.name.lower().endswith((".yaml", ".yml"))]
    if described := [file for file in files if _describes_data(file, reading)]:
        return described
    for place in (folder, *named_folders(folder, *PART_NAMES, "obj_train_data")):
        if (labels := existing(place, "labels")) and existing(place, "images"):
            inner = [*labels, *named_folders(labels[0], *PART_NAMES)] if labels[0].is_dir() else []
            if any(entry.name.endswith(".txt") for each in inner for entry in entries(each)):
                return labels
        names = existing(place, *_NAME_LISTS) or existing(folder, *_NAME_LISTS)
        if names and any(
            is_image(entry.name) and os.path.isfile(_labels_of(entry.path))
            for entry in entries(place)
        ):
            return names
    return []


def _describes_data(file: Path, reading: Reading) -> bool:
    try:
        keys = {line.partition(":")[0] for line in text.lines(file, reading)}
    except InputError:
        return False
    return "names" in keys and not keys.isdisjoint(("train", "val", "nc"))


def read(source: Path, reading: Reading) -> Parts:
    signs = find(source, reading) if source.is_dir() else [source]
    description: dict[Any, Any] = {}
    if signs[0].suffix.lower() in (".yaml", ".yml"):
        if len(signs) > 1:
            raise InputError(f"{signs[0]} and {signs[1]} both describe data. Give --data one.")
        description = _description(signs[0], reading)
    folder = source if source.is_dir() else source.parent
    photos = _described_photos(description, signs[0], reading)
    photos = photos or grouped_by_part(image_files(folder, reading), folder)
    names = _class_names(description, signs[0], folder, reading)
    found = {part: boxes.Objects() for part in photos}
    for part, paths in photos.items():
        for path in paths:
            _add_objects(found[part], path, names, "kpt_shape" in description, reading)
    return boxes.as_parts(found, source, reading)


def _description(file: Path, reading: Reading) -> dict[Any, Any]:
    try:
        # As text, so that a class named `no` or `007` stays itself. This loader runs no code.
        description = yaml.load(text.whole(file, reading, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        cause = getattr(error, "problem", None) or "it cannot be parsed"
        raise InputError(f"{place}: not YAML ({cause}). Fix it.") from None
    if not isinstance(description, dict) or "names" not in description:
        raise InputError(f"{file} is not YOLO's data.yaml, which has `train`, `val` and `names`.")
    return description


def _described_photos(
    description: dict[Any, Any], file: Path, reading: Reading
) -> dict[str, list[str]]:
    photos: dict[str, list[str]] = {}
    for key in ("train", "val", "test"):
        value, paths = description.get(key), []
        for entry in value if isinstance(value, list) else [value]:
            if entry in (None, "", "null", "~"):
                continue
            if not isinstance(entry, str):
                raise InputError(f"{file}: `{key}` must be a path or a list of paths. Fix it.")
            place = _place(entry, description.get("path"), file.parent)
            if place is None and key == "train":
                raise InputError(f"{file}: `train` is {quoted(entry)}, which is not found. Fix it.")
            if place is None:
                reading.remark(f"{file}: `{key}` is {quoted(entry)}, which is not found.")
            elif place.is_dir():
                paths += image_files(place, reading)
            elif names := [name for line in text.lines(place, reading) if (name := line.strip())]:
                paths += located(names, place, reading, [file.parent, file.parent / os.pardir])
        if paths and paths not in photos.values():  # `val` often just repeats `train`
            photos[PART_NAMES[key]] = paths
    return photos


def _place(entry: str, root: object, folder: Path) -> Path | None:
    """Roboflow writes ../train/images for train/images, and `path` is often another machine's."""
    steps = entry.replace("\\", "/").split("/")
    named = [step for step in steps if step != os.pardir]
    tails = ("/".join(named[start:]) for start in range(min(len(named), 32)))
    places = [folder / root / entry] if isinstance(root, str) else []
    places += [folder.joinpath(*named), folder / entry, *(folder / tail for tail in tails if tail)]
    return next((place for place in places if os.path.exists(place)), None)


def _class_names(
    description: dict[Any, Any], file: Path, folder: Path, reading: Reading
) -> dict[str, str] | None:
    names = description.get("names")
    if names is None:
        places = (folder, *named_folders(folder, "labels", *PART_NAMES))
        lists = [found for place in places for found in existing(place, *_NAME_LISTS)]
        if not lists:
            return None
        file, names = lists[0], [line for line in text.lines(lists[0], reading) if line.strip()]
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise InputError(f"{file}: `names` must list the classes, or map numbers to them. Fix it.")
    return {number: text.checked_label(name, str(file)) for number, name in names.items()}


def _labels_of(photo: str) -> str:
    """Under labels/ in place of the last images/, or else beside the photo."""
    beside = os.path.splitext(photo)[0] + ".txt"
    swapped = f"{os.sep}labels{os.sep}".join(
        os.path.abspath(beside).rsplit(f"{os.sep}images{os.sep}", 1)
    )
    return swapped if os.path.exists(swapped) else beside


def _add_objects(
    objects: boxes.Objects,
    photo: str,
    names: dict[str, str] | None,
    has_keypoints: bool,
    reading: Reading,
) -> None:
    file = Path(_labels_of(photo))
    lines = list(text.lines(file, reading)) if os.path.isfile(file) else []
    lines_with_numbers = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not lines_with_numbers:
        objects.leave_out("photo with no box", photo)
        return
    size = boxes.size_for_shares(photo)
    for number, line in lines_with_numbers:
        place = f"{file}, line {number}"
        label, shares = _parsed(line, has_keypoints, place)
        if names is not None and label not in names:
            raise InputError(f"{place}: class {label} is not among the {len(names):,} names.")
        has_area = shares[0] < shares[2] and shares[1] < shares[3]
        corners = boxes.scaled(shares, size) if has_area else shares
        objects.add(place, photo, names[label] if names else label, corners)


def _parsed(line: str, has_keypoints: bool, place: str) -> tuple[str, tuple[float, ...]]:
    """A sixth field is a confidence or a track. More are a polygon, or else keypoints."""
    try:
        label, *values = map(float, line.split())
    except ValueError:
        label, values = -1.0, []
    is_box = has_keypoints or len(values) < 6
    values = values[:4] if is_box else values
    if label < 0 or not label.is_integer() or len(values) < 4 or len(values) % 2:
        fault = 'is not "class x_centre y_centre width height", nor a class and a polygon'
    elif not all(-_SLACK <= value <= 1 + _SLACK for value in values):
        fault = "has a value outside 0 to 1. Give shares of the image's width and height"
    else:
        return str(int(label)), boxes.from_centre(*values) if is_box else boxes.around(values)
    raise InputError(f"{place}: {quoted(line.strip())} {fault}.")
