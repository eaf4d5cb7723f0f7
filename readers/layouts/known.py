"""The table of layouts. Each is a module with `find` and `read`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from metric_learning.readers.layouts import class_folders, npz, split_folders
from metric_learning.readers.layouts.benchmarks import (
    cars196,
    cub,
    in_shop,
    market1501,
    online_products,
)
from metric_learning.readers.layouts.reading import Kind, Parts, Reading
from metric_learning.readers.layouts.tables import listed, part_lists, part_tables
from metric_learning.readers.layouts.tools import coco, cvat, labelme, megadetector, voc, yolo

_TEXT = ("image_root", "encoding")
_COLUMNS = (*_TEXT, "path_column", "label_column")


class Reader(Protocol):
    def find(self, folder: Path, reading: Reading, /) -> list[Path]:
        """The files or folders in `folder` that give the layout away."""

    def read(self, source: Path, reading: Reading, /) -> Parts:
        """From such a folder, or from a file with one of the layout's suffixes."""


@dataclass(frozen=True)
class Layout:
    name: str
    reader: Reader
    looks_like: str
    kind: Kind = "benchmark"
    options: tuple[str, ...] = _TEXT
    """Those of `Reading` that it obeys."""
    suffixes: tuple[str, ...] = ()
    rank: int = 0
    """Of the layouts that a folder's files fit, the one of the lowest rank is read."""
    recognises: Callable[[Path], bool] | None = None
    """Tells its files from others with the same suffix."""
    find_below: Callable[[Path, Reading], list[Path]] | None = None
    """As `find`, but at any depth, for a layout whose files lie beside their photos."""


def _tool(name: str, module: Any, looks_like: str, rank: int, *suffixes: str) -> Layout:
    """A labelling tool's layout."""
    options = (*(("encoding",) if module is yolo else _TEXT), "label_column")
    below = getattr(module, "find_below", None)
    return Layout(
        name, module, looks_like, "boxes", options, suffixes, rank, module.recognises, below
    )


CLASS_FOLDERS = Layout("class folders", class_folders, "<class>/*.jpg", "pixels", ())
SPLIT_FOLDERS = Layout("split folders", split_folders, "train/<class>/, test/...", "pixels", ())
ARRAYS = Layout("arrays", npz, "an .npz file with images and labels", "pixels", (), (".npz",))
LISTS = Layout("lists", part_lists, "train.txt, test.txt...", "list", _COLUMNS)
TABLE = Layout("table", listed, "a .csv file with path and label", "list", _COLUMNS, listed.TABLES)
LAYOUTS = (
    Layout("Stanford Online Products", online_products, "Ebay_train.txt"),
    Layout("CUB-200-2011", cub, "image_class_labels.txt"),
    Layout("Cars196", cars196, "cars_annos.mat, devkit/, or names.csv and car_data/"),
    Layout("In-Shop", in_shop, "list_eval_partition.txt"),
    Layout("Market-1501", market1501, "bounding_box_train/", options=("image_root",)),
    LISTS,
    TABLE,
    Layout("a table in each part", part_tables, "train/*.csv...", "list", _COLUMNS, rank=1),
    _tool("COCO", coco, "a .json file", 2, ".json"),
    _tool("YOLO", yolo, "data.yaml, labels/, or classes.txt", 2, ".yaml", ".yml"),
    _tool("Pascal VOC", voc, "an .xml file for each image", 2, ".xml"),
    _tool("CVAT", cvat, "annotations.xml", 3, ".xml"),
    _tool("LabelMe", labelme, "a .json file for each image", 3, ".json"),
    _tool("MegaDetector", megadetector, "a .json file of detections", 4, ".json"),
    SPLIT_FOLDERS,
    CLASS_FOLDERS,
    ARRAYS,
)


def layout_of(file: Path) -> Layout:
    """By its suffix, and then by its content. The first to claim a suffix explains a stray file."""
    claims = [layout for layout in LAYOUTS if file.suffix.lower() in layout.suffixes] or [TABLE]
    return next((x for x in claims if x.recognises and x.recognises(file)), claims[0])
