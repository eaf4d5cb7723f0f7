"""The table of layouts, and which of them a folder or a file has."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from metric_learning.errors import InputError
from metric_learning.readers.layouts import benchmarks, folders, npz
from metric_learning.readers.layouts.reading import Kind, Parts, Reading
from metric_learning.readers.layouts.tables import files as tables
from metric_learning.readers.layouts.tools import coco, cvat, labelme, megadetector, voc, yolo
from metric_learning.readers.layouts.tools.objects import FOLDER

TEXT_OPTIONS = ("image_root", "encoding")
TABLE_OPTIONS = (*TEXT_OPTIONS, "path_column", "label_column")
_DEPTH_SEARCHED = 3  # folders: an unpacked download lies no deeper
Find = Callable[[Path, Reading], list[Path]]


@dataclass(frozen=True)
class Layout:
    name: str
    find: Find
    """The files or folders in a folder that give the layout away."""
    read: Callable[[Path, Reading], Parts]
    """From such a folder, or from a file with one of the layout's suffixes."""
    kind: Kind = "benchmark"
    options: tuple[str, ...] = TEXT_OPTIONS
    """Those of `Reading` that it obeys."""
    suffixes: tuple[str, ...] = ()
    rank: int = 0
    """Of the layouts that a folder's files fit, the one of the lowest rank is read."""
    recognises: Callable[[Path], bool] | None = None
    """Tells its files from others with the same suffix."""
    find_below: Find | None = None
    """As `find`, but at any depth, for a layout whose files lie beside their photos."""


def _benchmark(name: str, read: Callable[[Path, Reading], Parts], *signs: str) -> Layout:
    return Layout(name, lambda folder, _: folders.existing(folder, *signs), read)


def _listed(name: str, find: Find, read: Any, **more: Any) -> Layout:
    return Layout(name, find, read, "list", TABLE_OPTIONS, **more)


def _tool(name: str, module: Any, rank: int, *suffixes: str) -> Layout:
    options = (*(("encoding",) if module is yolo else TEXT_OPTIONS), "label_column")
    tests = module.recognises, getattr(module, "find_below", None)
    return Layout(name, module.find, module.read, "boxes", options, suffixes, rank, *tests)


CLASS_FOLDERS = Layout("class folders", folders.find_classes, folders.read_classes, "pixels", ())
SPLIT_FOLDERS = Layout("split folders", folders.find_parts, folders.read_parts, "pixels", ())
ARRAYS = Layout("arrays", npz.find, npz.read, "pixels", (), (".npz",))
LISTS = _listed("lists", tables.find_lists, tables.read_lists)
TABLE = _listed("table", tables.find_table, tables.read_table)
LAYOUTS = (
    _benchmark("Stanford Online Products", benchmarks.read_online_products, "Ebay_train.txt"),
    _benchmark("CUB-200-2011", benchmarks.read_cub, benchmarks.CUB_LABELS),
    Layout("Cars196", benchmarks.find_cars, benchmarks.read_cars),
    _benchmark("In-Shop", benchmarks.read_in_shop, *benchmarks.IN_SHOP_LISTS),
    _benchmark("Market-1501", benchmarks.read_market, "bounding_box_train", "bounding_box_test"),
    LISTS,
    TABLE,
    _listed("a table in each part", tables.find_inner, tables.read_inner, rank=1),
    _tool("COCO", coco, 2, ".json"),
    _tool("YOLO", yolo, 2, ".yaml", ".yml"),
    _tool("Pascal VOC", voc, 2, ".xml"),
    _tool("CVAT", cvat, 3, ".xml"),
    _tool("LabelMe", labelme, 3, ".json"),
    _tool("MegaDetector", megadetector, 4, ".json"),
    SPLIT_FOLDERS,
    CLASS_FOLDERS,
    ARRAYS,
)


@dataclass(frozen=True)
class Recognised:
    layout: Layout
    source: Path
    """The folder, or the one file, to read."""
    signs: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return f"{self.layout.name} ({', '.join(sign.name for sign in self.signs)})"


def recognise(source: Path, reading: Reading) -> Recognised:
    """A file that describes the images outranks the folders that they lie in."""
    if not source.is_dir():  # the first layout to claim a suffix explains a stray file
        claims = [x for x in LAYOUTS if source.suffix.lower() in x.suffixes] or [TABLE]
        fitting = (x for x in claims if x.recognises and x.recognises(source))
        return Recognised(next(fitting, claims[0]), source)
    found = _described(source, reading) or _by_its_folders(source, reading)
    found = found or _finds(ARRAYS, source, reading)
    if not found:
        folders.name_unread(folders.listing(source, reading), reading)
        looked_for = ", ".join(layout.name for layout in LAYOUTS[::-1])
        causes = [*reading.remarks, *reading.passed_over.values()]
        cause = " ".join(["it holds no image and no list of images.", *causes])
        raise InputError(
            f"{source} fits no layout: {cause} Looked for {looked_for}.\n"
            "Put each class's photos in a folder of its own, or give a list itself: --data FILE."
        )
    if len(found) > 1:
        raise InputError(
            f"{source} fits more than one layout: {' and '.join(map(str, found))}.\n"
            "Move all but one away, or give --data the one file to read."
        )
    return found[0]


def _finds(layout: Layout, folder: Path, reading: Reading) -> list[Recognised]:
    signs = layout.find(folder, reading)
    if layout in (TABLE, ARRAYS):
        return [Recognised(layout, file, (file,)) for file in signs]
    return [Recognised(layout, folder, tuple(signs))] if signs else []


def _described(folder: Path, reading: Reading) -> list[Recognised]:
    layouts = [layout for layout in LAYOUTS if layout.kind != "pixels"]
    found = [each for layout in layouts for each in _finds(layout, folder, reading)]
    if any(each.layout.kind == "boxes" for each in found):
        found = [x for x in found if x.layout is not LISTS or tables.have_labels(x.signs, reading)]
    return _best(found)


def _best(found: list[Recognised]) -> list[Recognised]:
    return [each for each in found if each.layout.rank == min(x.layout.rank for x in found)]


def _by_its_folders(folder: Path, reading: Reading) -> list[Recognised]:
    """Its folders are parts or classes, unless annotations lie in them, beside the photos."""
    found = _finds(SPLIT_FOLDERS, folder, reading) or _unwrapped(folder, reading)
    found = found or _finds(CLASS_FOLDERS, folder, reading)
    if not found or found[0].layout.kind != "pixels":
        return found
    top = found[0].source
    signs = ((x, x.find_below(top, reading)) for x in LAYOUTS if x.find_below)
    below = _best([Recognised(layout, top, tuple(sign)) for layout, sign in signs if sign])
    if below and not _is_mostly_annotated(folders.listing(top, reading)):
        reading.passed_over[os.path.abspath(below[0].signs[0])] = (
            f"It is not read as {below[0].layout.name}, since most of the photos have no such "
            "file. Move those photos away to read the others so."
        )
        return found
    if below and not reading.label_column:
        reading.remark(
            f"{top} is read as {below[0]}, so its folders' names are no labels. "
            f"--label_column {FOLDER} makes them that."
        )
    return below or found


def _is_mostly_annotated(files: list[str]) -> bool:
    photos = [Path(file).stem for file in files if folders.is_image(file)]
    others = {Path(file).stem for file in files if not folders.is_image(file)}
    return 2 * sum(stem in others for stem in photos) >= len(photos)


def _unwrapped(folder: Path, reading: Reading) -> list[Recognised]:
    """An unpacked download often lies alone in a folder or two, which are no classes."""
    inner = folder
    for _ in range(_DEPTH_SEARCHED):
        below = (x for x in folders.subfolders(inner) if not folders.is_own(folders.entries(x)))
        if len(filled := list(islice(filter(folders.holds_images, below), 2))) != 1:
            break
        inner = filled[0]
        split = _finds(SPLIT_FOLDERS, inner, reading)
        split = [each for each in split if sum(map(folders.holds_classes, each.signs)) > 1]
        if found := _described(inner, reading) or split:
            photos = filter(folders.is_image, folders.listing(folder, reading))
            reading.remark(f"Read {inner}, the only folder of images in {folder}.")
            reading.leave_out("image above it", [x for x in photos if inner not in Path(x).parents])
            return found
    return []
