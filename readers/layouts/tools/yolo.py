"""YOLO: for each image, a text file of `class x_centre y_centre width height`, in shares of it."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import yaml

from metric_learning.errors import InputError
from metric_learning.messages import examples, quoted
from metric_learning.readers.layouts import documents, text
from metric_learning.readers.layouts.documents import Record
from metric_learning.readers.layouts.folders import (
    entries,
    existing,
    files_ending,
    image_files,
    is_image,
    listing,
    named_folders,
)
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.parts import PART_NAMES, grouped_by_part
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.tools import boxes, yolo_lines

MAX_YAML_BYTES = 1 << 20
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
Names = dict[str, str]
"""By class number."""


def recognises(file: Path) -> bool:
    lines = documents.ends(file).decode(errors="ignore").lstrip("\ufeff").lower().splitlines()
    keys = {line.partition(":")[0].strip(" \"'") for line in lines if ":" in line}
    return {"names", "nc"} <= keys or bool(keys & {"names", "nc"} and keys & PART_NAMES.keys())


def find(folder: Path, reading: Reading) -> list[Path]:
    if described := [file for file in files_ending(folder, ".yaml", ".yml") if recognises(file)]:
        return described
    for place in (folder, *named_folders(folder, *PART_NAMES, "obj_train_data")):
        if (labels := existing(place, "labels")) and existing(place, "images"):
            inner = [*labels, *named_folders(labels[0], *PART_NAMES)] if labels[0].is_dir() else []
            if any(entry.name.endswith(".txt") for each in inner for entry in entries(each)):
                return labels
        names = existing(place, *_NAME_LISTS) or existing(folder, *_NAME_LISTS)
        if names and any(_is_labelled(entry.path) for entry in entries(place)):
            return names
    return []


def find_below(folder: Path, reading: Reading) -> list[Path]:
    lists = _name_lists(folder, reading)
    return lists[:1] if lists and any(map(_is_labelled, listing(folder, reading))) else []


def _is_labelled(file: str) -> bool:
    return is_image(file) and os.path.isfile(_labels_of(file))


def _name_lists(folder: Path, reading: Reading) -> list[Path]:
    files = (file for file in listing(folder, reading) if file.endswith(_NAME_LISTS))
    return [file for file in map(Path, files) if file.name in _NAME_LISTS]


def read(source: Path, reading: Reading) -> Parts:
    signs = find(source, reading) if source.is_dir() else [source]
    folder = source if source.is_dir() else source.parent
    description: Record = {}
    photos, described = {}, None
    if signs and signs[0].suffix.lower() in (".yaml", ".yml"):
        if len(signs) > 1:
            raise InputError(f"{signs[0]} and {signs[1]} both describe data. Give --data one.")
        description = _description(signs[0], reading)
        photos = _described_photos(description, signs[0], reading)
        if description.get("names"):
            described = _numbered(description["names"], signs[0])
    photos = photos or grouped_by_part(image_files(folder, reading), folder)
    files = {path: _labels_of(path) for paths in photos.values() for path in paths}
    lines = yolo_lines.read(files, "kpt_shape" in description, reading)
    names_for = _names_by_folder(described, folder, reading)
    found = {part: boxes.Objects() for part in photos}
    for part, paths in photos.items():
        for path in paths:
            places = os.path.dirname(files[path]), os.path.dirname(path)
            names = names_for(places) if lines[path] else None
            yolo_lines.add_objects(found[part], path, lines[path], names)
    _name_orphans({os.path.dirname(file) for file in files.values()}, reading)
    return boxes.as_parts(found, source, reading)


def _description(file: Path, reading: Reading) -> Record:
    try:
        # As text, so that a class named `no` or `007` stays itself. This loader runs no code.
        description = yaml.load(text.whole(file, reading, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        cause = getattr(error, "problem", None) or "it cannot be parsed"
        raise InputError(f"{place}: not YAML ({cause}). Fix it.") from None
    items = description.items() if isinstance(description, dict) else ()
    description = {key.strip().lower(): value for key, value in items}
    if "names" not in description and "nc" not in description:
        raise InputError(f"{file} is not YOLO's data.yaml, which has `train`, `val` and `names`.")
    return description


def _described_photos(description: Record, file: Path, reading: Reading) -> dict[str, list[str]]:
    photos: dict[str, list[str]] = {}
    for key, part in PART_NAMES.items():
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
            elif is_image(place.name):
                paths.append(str(place))
            elif names := [name for line in text.lines(place, reading) if (name := line.strip())]:
                paths += located(names, place, reading, [file.parent, file.parent / os.pardir])
        if paths and paths not in photos.values():  # `val` often just repeats `train`
            photos[part] = [*photos.get(part, ()), *paths]
    return photos


def _place(entry: str, root: object, folder: Path) -> Path | None:
    """Roboflow writes ../train/images for train/images, and `path` is often another machine's."""
    steps = entry.replace("\\", "/").split("/")
    named = [step for step in steps if step != os.pardir]
    tails = ("/".join(named[start:]) for start in range(min(len(named), 32)))
    places = [folder / root / entry] if isinstance(root, str) else []
    places += [folder.joinpath(*named), folder / entry, *(folder / tail for tail in tails if tail)]
    return next((place for place in places if os.path.exists(place)), None)


def _numbered(names: object, file: Path) -> Names:
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise InputError(f"{file}: `names` must list the classes, or map numbers to them. Fix it.")
    return {number: text.checked_label(name, str(file)) for number, name in names.items()}


def _names_by_folder(
    described: Names | None, top: Path, reading: Reading
) -> Callable[[tuple[str, str]], Names | None]:
    """From the folders of a label file and of its photo, what the file's numbers mean."""
    lists = {
        Path(os.path.abspath(file.parent)): (file, _numbered(names, file))
        for file in reversed(_name_lists(top, reading))
        if (names := [line for line in text.lines(file, reading) if line.strip()])
    }

    if not lists and not described:
        reading.remark(f"Nothing in {top} names the classes, so their numbers are the labels.")

    @cache
    def names_for(places: tuple[str, str]) -> Names | None:
        labels, photos = (Path(os.path.abspath(place)) for place in places)
        near = [place for place in (labels, photos, *labels.parents) if place in lists]
        file, names = lists[near[0]] if near else (None, None)
        if described:
            # A tool writes its list beside the labels. data.yaml may rename, but not reorder.
            if not names or names.items() <= described.items():
                return described
            is_reordered = set(names.values()) <= set(described.values())
            winner = file if is_reordered else "the YAML file"
            reading.remark(f"{file} and the YAML file differ; {places[0]} follows {winner}.")
            return names if is_reordered else described
        others = [names for _, names in lists.values()]
        if names is None and any(other != others[0] for other in others):
            raise InputError(f"{places[0]} has no classes.txt, and the others differ. Add its own.")
        return names or next(iter(others), None)

    return names_for


def _labels_of(photo: str) -> str:
    """Under labels/ in place of the last images/, or else beside the photo."""
    beside = os.path.splitext(photo)[0] + ".txt"
    swapped = f"{os.sep}labels{os.sep}".join(
        os.path.abspath(beside).rsplit(f"{os.sep}images{os.sep}", 1)
    )
    return swapped if os.path.exists(swapped) else beside


def _name_orphans(places: set[str], reading: Reading) -> None:
    """Label files whose photo is gone, or has another name."""
    folders = [Path(place) for place in sorted(places) if "labels" in Path(place).parts]
    files = (file for folder in folders for file in files_ending(folder, ".txt"))
    if orphans := [str(file) for file in files if os.path.abspath(file) not in reading.used]:
        reading.used.update(map(os.path.abspath, orphans))
        reading.remark(
            f"Left out each label file whose photo is not among those read: {len(orphans):,} "
            f"({examples(orphans)})."
        )
