"""Reads a data set in whichever layout it has."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError, suggestion
from metric_learning.readers import labels
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.decode import VIDEO_ADVICE, VIDEO_EXTENSIONS
from metric_learning.readers.images import each_once
from metric_learning.readers.layouts import unused
from metric_learning.readers.layouts.folders import is_image
from metric_learning.readers.layouts.parts import assemble
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.recognise import LAYOUTS, SPLIT_FOLDERS, TABLE, recognise
from metric_learning.readers.layouts.tables.files import is_list
from metric_learning.readers.photos import BoxedPhotos
from metric_learning.readers.stored import is_index, read_index
from metric_learning.store.location import as_path, is_url

Place = str | os.PathLike
log = logging.getLogger(__name__)
_CONVERT_FIRST = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), 'Save the sheet as "CSV UTF-8"'),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack it"),
    **dict.fromkeys((".parquet", ".arrow"), "Write it as CSV, with `path` and `label`"),
    **dict.fromkeys(VIDEO_EXTENSIONS, f"Videos are not read. {VIDEO_ADVICE[:-1]}"),
    ".npy": "Write numpy.savez(file, images=..., labels=...)",
    ".mat": "For Cars196, find the folder that holds it",
}


def read_dataset(path: Place, image_root: Place | None = None, **options: Any) -> Dataset:
    """Labelled images in the parts that the layout gives them. It never splits."""
    source, reading = _existing(path, "--data"), Reading(True, _root(image_root), **options)
    layout, parts = _read(source, reading)
    dataset = assemble(layout, parts, source, reading.remarks)
    labels.warn_of_catch_all(dataset.parts().values())
    benchmarks = {each.name for each in LAYOUTS if each.kind == "benchmark"}
    return replace(dataset, is_benchmark=layout in benchmarks)


def read_with_unlabelled(
    path: Place, image_root: Place | None = None, **options: Any
) -> tuple[Dataset, Images | None]:
    """As `read_dataset`, and beside it the training images of no class. All may be such."""
    source, reading = _existing(path, "--data"), Reading(False, _root(image_root), **options)
    (layout, parts), unlabelled = _read(source, reading), None
    if train := parts.pop("train", None):
        if train.labels is None:
            train = replace(train, labels=np.full(len(train), ""))
        unlabelled, labelled = train.take(train.labels == ""), train.take(train.labels != "")
        parts = ({"train": labelled} if labelled else {}) | parts
    if not parts:
        return Dataset(layout, has_parts=False, remarks=tuple(reading.remarks)), unlabelled
    return assemble(layout, parts, source, reading.remarks), unlabelled or None


def read_images(path: Place, image_root: Place | None = None, **options: Any) -> Images:
    """All the images, labelled or not: a list in its order, a folder in sorted order."""
    reading = Reading(False, _root(image_root), **options)
    layout, parts = _read(_existing(path, "--data"), reading)
    images = each_once(list(parts.values()))
    if layout == SPLIT_FOLDERS.name:
        images = images.take(sorted(range(len(images)), key=images.paths.__getitem__))
    for remark in [*reading.remarks, *labels.spelling_notes([images])]:
        log.warning("%s", remark)
    labels.warn_of_catch_all([images])
    return images


def read_photos(
    path: Place, image_root: Place | None = None, **options: Any
) -> dict[str, BoxedPhotos]:
    """For each part, its photos with all their boxes. Labels are optional, and it never splits.

    A part in which nothing has a box is absent, so data without boxes gives no parts.
    """
    reading, found = Reading(False, _root(image_root), boxed=True, **options), {}
    for name, part in _read(_existing(path, "--data"), reading)[1].items():
        if any(map(part.box, range(len(part)))):
            photos = BoxedPhotos.of(part, reading.empty_photos.get(name, ()))
            unboxed = sorted(set(part.paths) - set(photos.photos.paths))
            reading.leave_out("photo with a label but no box", unboxed)
            found[name] = replace(photos, crowds=reading.crowds)
    for remark in reading.remarks:
        log.warning("%s", remark)
    return found


def read_training_pictures(path: Place, image_root: Place | None = None, **options: Any) -> Images:
    """The training part, or else the gallery. Labels are optional."""
    source = _existing(path, "--data")
    parts = _read(source, Reading(False, _root(image_root), **options))[1]
    if not (pictures := parts.get("train") or parts.get("gallery")):
        raise InputError(f"{source} has no training part, only {' and '.join(parts)}. Add one.")
    return pictures


def _read(source: Path, reading: Reading) -> tuple[str, Parts]:
    """The layout's name, and the parts."""
    if is_index(source):
        _check_options(reading, (), f"{source} is an index")
        name, parts = "index", {"train": read_index(source)}
    elif source.is_file() and is_image(source.name):
        if reading.labelled:
            raise InputError(f"{source} is one image. Give a folder, a list or a table of images.")
        _check_options(reading, (), f"{source} is one image")
        name, parts = "image", {"train": Images([str(source)])}
    else:
        name, parts = _read_layout(source, reading)
    if reading.labelled and not any(part.class_sizes for part in parts.values()):
        cause = f'{source}: the images have no labels. Give each one, as in "shoes/1.jpg sandal".'
        raise InputError("\n".join([cause, *reading.remarks, labels.GROUP_ADVICE]))
    return name, labels.ignoring(parts, reading.ignore_label)


def _read_layout(source: Path, reading: Reading) -> tuple[str, Parts]:
    if not source.is_dir() and (fix := _CONVERT_FIRST.get(source.suffix.lower())):
        raise InputError(f"{source} is not a list, a table or an .npz file. {fix}, and give that.")
    found = recognise(source, replace(reading, used=set()))  # looking at a file is no use of it
    layout = found.layout
    _check_options(reading, layout.options, f"{source} is read as {layout.name}")
    if source.is_dir() and layout.kind == "pixels":  # first, since it explains a lack of labels
        unused.account_for_the_rest(source, layout.name, layout.kind, {}, reading)
    parts = layout.read(found.source, reading)
    if source.is_dir() and layout.kind in ("list", "boxes"):
        unused.account_for_the_rest(source, layout.name, layout.kind, parts, reading)
    for part in parts.values() if layout.kind == "list" else ():
        reading.remarks.extend(labels.conflict_notes(part))
    return "list" if layout is TABLE and is_list(found.source, reading) else layout.name, parts


def _check_options(reading: Reading, obeyed: tuple[str, ...], cause: str) -> None:
    for option in TABLE.options:
        if getattr(reading, option) is not None and option not in obeyed:
            files = "tables" if option.endswith("column") else "lists and tables"
            raise InputError(f"--{option} is for {files}, and {cause}. Drop it, or name the file.")


def _root(image_root: Place | None) -> Path | None:
    root = None if image_root is None else _existing(image_root, "--image_root")
    if root is not None and not root.is_dir():
        raise InputError(f"--image_root: {root} is a file. Give the folder that paths start from.")
    return root


def _existing(place: Place, option: str) -> Path:
    if is_url(place):
        return as_path(place)
    path = Path(os.path.expanduser(place))
    if os.path.islink(path) and not os.path.exists(path):
        raise InputError(f"{option}: {path} is a link that leads nowhere. Give its target.")
    if not os.path.exists(path):
        beside = os.listdir(path.parent) if os.access(f"{path.parent}/", os.R_OK) else []
        hint = suggestion(path.name, beside, str(path).removesuffix(path.name))
        raise InputError(f"{option}: {path} does not exist.{hint or ' Check the path.'}")
    return path
