"""YOLO: for each image, a text file of `class x_centre y_centre width height`, in shares of it."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import yaml

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.layouts import documents, geometry, text
from metric_learning.readers.layouts.documents import Record, number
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
from metric_learning.readers.layouts.tools.objects import (
    Objects,
    as_parts,
)

MAX_YAML_BYTES = 1 << 20
_SLACK = (
    0.5  # of a side: an oriented box's corner may lie outside the photo; pixels lie far outside
)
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
    lines = {photo: _numbers(Path(file), reading) for photo, file in files.items()}
    # Six values that end in 1 are a triangle, or a box, a confidence and a track. The rest tell.
    every = (values for each in lines.values() for _, values in each)
    is_tracked = all(len(x) == 6 or (len(x) == 7 and x[-1].is_integer()) for x in every)
    names_for = _names_by_folder(described, folder, reading)
    found = {part: Objects() for part in photos}
    for part, objects in found.items():
        objects.empty_photos += [path for path in photos[part] if not lines[path]]
        for path in filter(lines.get, photos[part]):
            names = names_for((os.path.dirname(files[path]), os.path.dirname(path)))
            size = geometry.size_for_shares(path)
            for place, (class_number, *values) in lines[path]:
                label = str(int(class_number))
                if names is not None and label not in names:
                    raise InputError(f"{place}: class {label} is not among the {len(names)} names.")
                values = values[:4] if "kpt_shape" in description else values
                shares, attributes = _shares(place, values, is_tracked)
                label = names[label] if names else label
                objects.add(place, path, label, _region(shares, size), attributes)
    _name_orphans({os.path.dirname(file) for file in files.values()}, reading)
    return as_parts(found, source, reading)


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
                reading.leave_out(f"part of {file} that is not found", [entry])
            elif place.is_dir():
                paths += image_files(place, reading)
            elif is_image(place.name):
                paths.append(str(place))
            elif names := [name for line in text.lines(place, reading) if (name := line.strip())]:
                # The names start from the list's folder, or from the YAML file's.
                is_own = names[0].startswith("./") or not existing(file.parent, names[0])
                paths += located(names, place if is_own else file, reading)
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
        names = {str(place): name for place, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise InputError(f"{file}: `names` must list the classes, or map numbers to them. Fix it.")
    return {key: text.checked_label(name, str(file)) for key, name in names.items()}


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
    orphans = [str(file) for file in files if os.path.abspath(file) not in reading.used]
    reading.used.update(map(os.path.abspath, orphans))
    reading.leave_out("label file whose photo is not among those read", orphans)


def _numbers(file: Path, reading: Reading) -> list[tuple[str, list[float]]]:
    found = []
    for row, line in enumerate(text.lines(file, reading) if os.path.isfile(file) else (), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        values = [value for value in map(number, fields) if value is not None]
        if len(values) < max(5, len(fields)) or values[0] < 0 or not values[0].is_integer():
            raise InputError(
                f'{file}, line {row}: {quoted(line.strip())} is not "class x_centre y_centre '
                'width height", nor a class and a polygon. Fix it.'
            )
        found.append((f"{file}, line {row}", values))
    return found


def _shares(
    place: str, values: list[float], is_tracked: bool
) -> tuple[list[float], dict[str, str]]:
    """Ultralytics may end a line with a confidence, a track's id, or both."""
    last, extras = values[-1], len(values) % 2
    if not extras and len(values) > 4 and last.is_integer() and (is_tracked or last > 1):
        extras = 2
    shares = values[: len(values) - extras]
    if not all(-_SLACK <= share <= 1 + _SLACK for share in shares):
        raise InputError(
            f"{place}: a value is far outside 0 to 1. Give shares of the image's width and height. "
            "Keypoints need `kpt_shape` in data.yaml."
        )
    return shares, {"track": str(int(last))} if extras and last.is_integer() else {}


def _region(shares: list[float], size: tuple[int, int]) -> geometry.Region:
    pixels = [share * size[place % 2] for place, share in enumerate(shares)]
    rotated = geometry.from_rectangle(pixels, near=0)
    if rotated and round(rotated[4]):
        return tuple(map(round, rotated))
    level = geometry.from_centre(*shares) if len(shares) == 4 else geometry.around(shares)
    inside = tuple(min(max(share, 0), 1) for share in level)
    return geometry.scaled(inside, size) if geometry.has_area(inside) else inside
