"""Reads a data set in whichever layout it has."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError, suggestion
from metric_learning.readers import labels
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.images import each_once
from metric_learning.readers.layouts import known, unused
from metric_learning.readers.layouts.folders import is_image
from metric_learning.readers.layouts.parts import assemble
from metric_learning.readers.layouts.reading import Parts, Reading
from metric_learning.readers.layouts.recognise import Recognised, recognise
from metric_learning.readers.layouts.tables import listed
from metric_learning.readers.photos import BoxedPhotos
from metric_learning.readers.stored import is_index, read_index
from metric_learning.store.location import as_path, is_url

Place = str | os.PathLike
log = logging.getLogger(__name__)
_CONVERT_FIRST = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), 'Save the sheet as "CSV UTF-8"'),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack it"),
    **dict.fromkeys((".parquet", ".arrow"), "Write it as CSV, with `path` and `label`"),
    ".npy": "Write numpy.savez(file, images=..., labels=...)",
    ".mat": "For Cars196, find the folder that holds it",
}


def read_dataset(
    path: Place, image_root: Place | None = None, ignore_label: Iterable = (), **options: Any
) -> Dataset:
    """Labelled images in the parts that the layout gives them. It never splits."""
    source = _existing(path, "--data")
    if source.is_file() and is_image(source.name):
        raise InputError(f"{source} is one image. Give a folder, a list or a table of images.")
    reading = Reading(True, _root(image_root), **options)
    layout, parts = _read(source, reading)
    if not any(part.class_sizes for part in parts.values()):
        fix, advice = 'Give each one, as in "shoes/0412.jpg sandal".', labels.GROUP_ADVICE
        raise InputError(
            "\n".join([f"{source}: the images have no labels. {fix}", *reading.remarks, advice])
        )
    dataset = assemble(layout, labels.ignoring(parts, ignore_label), source, reading.remarks)
    labels.warn_of_catch_all(dataset.parts().values())
    benchmarks = {each.name for each in known.LAYOUTS if each.kind == "benchmark"}
    return replace(dataset, is_benchmark=layout in benchmarks)


def read_with_unlabelled(
    path: Place, image_root: Place | None = None, ignore_label: Iterable = (), **options: Any
) -> tuple[Dataset, Images | None]:
    """As `read_dataset`, and beside it the training images of no class. All may be such."""
    source, reading = _existing(path, "--data"), Reading(False, _root(image_root), **options)
    layout, parts = _read(source, reading)
    parts, unlabelled = labels.ignoring(parts, ignore_label), None
    if train := parts.pop("train", None):
        if train.labels is None:
            train = replace(train, labels=np.full(len(train), ""))
        unlabelled, labelled = train.take(train.labels == ""), train.take(train.labels != "")
        parts = ({"train": labelled} if labelled else {}) | parts
    if not parts:
        return Dataset(layout, has_parts=False, remarks=tuple(reading.remarks)), unlabelled
    return assemble(layout, parts, source, reading.remarks), unlabelled or None


def read_images(
    path: Place, image_root: Place | None = None, ignore_label: Iterable = (), **options: Any
) -> Images:
    """All the images, labelled or not: a list in its order, a folder in sorted order."""
    source, reading = _existing(path, "--data"), Reading(False, _root(image_root), **options)
    if source.is_file() and is_image(source.name):
        _check_options(reading, (), f"{source} is one image")
        layout, parts = "image", {"train": Images([str(source)])}
    else:
        layout, parts = _read(source, reading)
    images = each_once(list(labels.ignoring(parts, ignore_label).values()))
    if layout == known.SPLIT_FOLDERS.name:
        images = images.take(sorted(range(len(images)), key=images.paths.__getitem__))
    for remark in [*reading.remarks, *labels.spelling_notes([images])]:
        log.warning("%s", remark)
    labels.warn_of_catch_all([images])
    return images


def read_photos(
    path: Place, image_root: Place | None = None, ignore_label: Iterable = (), **options: Any
) -> dict[str, BoxedPhotos]:
    """For each part, its photos with all their boxes. Labels are optional, and it never splits.

    A part in which nothing has a box is absent, so data without boxes gives no parts.
    """
    source = _existing(path, "--data")
    reading = Reading(False, _root(image_root), boxed=True, **options)
    parts = labels.ignoring(_read(source, reading)[1], ignore_label)
    found = {
        name: BoxedPhotos.of(part, reading.empty_photos.get(name, ()), reading.remark)
        for name, part in parts.items()
        if any(map(part.box, range(len(part))))
    }
    for remark in reading.remarks:
        log.warning("%s", remark)
    return found


def read_training_pictures(
    path: Place, image_root: Place | None = None, ignore_label: Iterable = (), **options: Any
) -> Images:
    """The training part, or else the gallery. Labels are optional."""
    source, reading = _existing(path, "--data"), Reading(False, _root(image_root), **options)
    parts = labels.ignoring(_read(source, reading)[1], ignore_label)
    if not (pictures := parts.get("train") or parts.get("gallery")):
        raise InputError(f"{source} has no training part, only {' and '.join(parts)}. Add one.")
    return pictures


def _read(source: Path, reading: Reading) -> tuple[str, Parts]:
    """The layout's name, and the parts."""
    if is_index(source):
        _check_options(reading, (), f"{source} is an index")
        return "index", {"train": read_index(source)}
    suffix = source.suffix.lower()
    if source.is_dir():
        found = recognise(source, replace(reading, used=set()))  # looking at a file is no use of it
    elif fix := _CONVERT_FIRST.get(suffix):
        raise InputError(f"{source} is not a list, a table or an .npz file. {fix}, and give that.")
    else:
        found = Recognised(known.layout_of(source), source)
    layout = found.layout
    _check_options(reading, layout.options, f"{source} is read as {layout.name}")
    if source.is_dir() and layout.kind == "pixels":  # first, since it explains a lack of labels
        unused.account_for_the_rest(source, layout.name, layout.kind, {}, reading)
    parts = layout.reader.read(found.source, reading)
    if source.is_dir() and layout.kind in ("list", "boxes"):
        unused.account_for_the_rest(source, layout.name, layout.kind, parts, reading)
    is_text = layout is known.TABLE and found.source.suffix.lower() != ".jsonl"
    is_list = is_text and listed.table_header(found.source, reading) is None
    return "list" if is_list else layout.name, parts


def _check_options(reading: Reading, obeyed: tuple[str, ...], cause: str) -> None:
    for option in known.TABLE.options:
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
