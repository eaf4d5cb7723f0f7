"""Which layout a folder has."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import folders
from metric_learning.readers.layouts.known import (
    ARRAYS,
    CLASS_FOLDERS,
    LAYOUTS,
    LISTS,
    SPLIT_FOLDERS,
    TABLE,
    Layout,
)
from metric_learning.readers.layouts.reading import Reading
from metric_learning.readers.layouts.tables import part_lists
from metric_learning.readers.layouts.tools.boxes import FOLDER

# A download lies a few folders down, and among few others; more than that are classes.
_DEPTH_SEARCHED, _MOST_SEARCHED = 3, 100


@dataclass(frozen=True)
class Recognised:
    layout: Layout
    source: Path
    """The folder, or the one file, to read."""
    signs: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return f"{self.layout.name} ({', '.join(sign.name for sign in self.signs)})"


def recognise(folder: Path, reading: Reading) -> Recognised:
    """A file that describes the images outranks the folders that they lie in."""
    found = _described(folder, reading) or _by_its_folders(folder, reading)
    found = found or _finds(ARRAYS, folder, reading)
    if not found:
        looked_for = "".join(f"\n  {layout.name}: {layout.looks_like}" for layout in LAYOUTS[::-1])
        cause = " ".join(["it holds no image and no list of images.", *reading.remarks])
        raise InputError(
            f"{folder} fits no layout: {cause} Looked for:{looked_for}\n"
            "A list under another name can be given itself: --data FILE."
        )
    if len(found) > 1:
        raise InputError(
            f"{folder} fits more than one layout: {' and '.join(map(str, found))}.\n"
            "Move all but one away, or give --data the one file to read."
        )
    return found[0]


def _finds(layout: Layout, folder: Path, reading: Reading) -> list[Recognised]:
    signs = layout.reader.find(folder, reading)
    if layout in (TABLE, ARRAYS):
        return [Recognised(layout, file, (file,)) for file in signs]
    return [Recognised(layout, folder, tuple(signs))] if signs else []


def _described(folder: Path, reading: Reading) -> list[Recognised]:
    layouts = [layout for layout in LAYOUTS if layout.kind != "pixels"]
    found = [each for layout in layouts for each in _finds(layout, folder, reading)]
    if any(each.layout.kind == "boxes" for each in found):
        found = [
            x for x in found if x.layout is not LISTS or part_lists.have_labels(x.signs, reading)
        ]
    return _best(found)


def _best(found: list[Recognised]) -> list[Recognised]:
    return [each for each in found if each.layout.rank == min(x.layout.rank for x in found)]


def _by_its_folders(folder: Path, reading: Reading) -> list[Recognised]:
    """Its folders are parts or classes, unless annotations lie in them, beside the photos."""
    trial = replace(reading, remarks=[])
    found = _finds(SPLIT_FOLDERS, folder, trial) or _nested(folder, trial)
    found = found or _finds(CLASS_FOLDERS, folder, trial)
    if found and found[0].layout.kind == "pixels":
        top = found[0].source
        signs = ((x, x.find_below(top, reading)) for x in LAYOUTS if x.find_below)
        below = _best([Recognised(layout, top, tuple(sign)) for layout, sign in signs if sign])
        if below and not _is_mostly_annotated(folders.listing(top, reading)):
            reading.passed_over[os.path.abspath(below[0].signs[0])] = (
                f"It is not read as {below[0].layout.name}, since most of the photos have no such "
                "file. Move those photos away to read the others so."
            )
        elif below:
            if not reading.label_column:
                reading.remark(
                    f"{top} is read as {below[0]}, so its folders' names are no labels. "
                    f"--label_column {FOLDER} makes them that."
                )
            return below
    reading.remarks.extend(trial.remarks)
    return found


def _is_mostly_annotated(files: list[str]) -> bool:
    photos = [Path(file).stem for file in files if folders.is_image(file)]
    others = {Path(file).stem for file in files if not folders.is_image(file)}
    return 2 * sum(stem in others for stem in photos) >= len(photos)


def _nested(folder: Path, reading: Reading) -> list[Recognised]:
    """The data set in a folder below, whose own folders must not be taken for classes."""
    found, level, quiet = [], [folder], replace(reading, remarks=[])
    for _ in range(_DEPTH_SEARCHED):
        below = [inner for above in level for inner in folders.subfolders(above)]
        level = []
        for inner in below:
            if len(below) > _MOST_SEARCHED:
                continue
            here = _data_set_in(inner, quiet)
            found += here[:1]
            level += [] if here else [inner]
    if not found:
        return []
    homes = [each.source if each.source.is_dir() else each.source.parent for each in found]
    if len(found) == 1 and not folders.holds_images(folder, but=homes[0]):
        reading.remark(f"Read {homes[0]}, since {folder} holds no other images.")
        return _data_set_in(homes[0], reading)
    held = "; ".join(f"{each} in {home}" for each, home in zip(found[:5], homes, strict=False))
    if any(each.layout.kind == "benchmark" for each in found):
        raise InputError(f"{folder} holds {held}. Give --data the folder of the one to read.")
    reading.remark(f"{folder} is read as class folders. Give --data another to read {held}.")
    return []


def _data_set_in(folder: Path, reading: Reading) -> list[Recognised]:
    try:
        if folders.is_own(folders.entries(folder)):
            return []
        described = _described(folder, reading)
        split = [] if described else _finds(SPLIT_FOLDERS, folder, reading)
    except InputError:
        return []
    return described or [each for each in split if sum(map(folders.holds_classes, each.signs)) > 1]
