"""The table of layouts. Each is a module with `find` and `read`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from metric_learning.readers.layouts import (
    cars196,
    class_folders,
    coco,
    cub,
    in_shop,
    listed,
    market1501,
    npz,
    online_products,
    part_lists,
    split_folders,
    voc,
    yolo,
)
from metric_learning.readers.layouts.reading import Parts, Reading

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
    kind: Literal["benchmark", "list", "boxes", "pixels"] = "benchmark"
    """In a folder that fits several, a benchmark or a list outranks boxes, and those pixels."""
    options: tuple[str, ...] = _TEXT
    """Those of `Reading` that it obeys."""
    suffixes: tuple[str, ...] = ()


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
    Layout("COCO", coco, "a .json file", "boxes", (*_TEXT, "label_column"), (".json",)),
    Layout("YOLO", yolo, "data.yaml, or labels/", "boxes", ("encoding",), (".yaml", ".yml")),
    Layout("Pascal VOC", voc, "an .xml file for each image", "boxes", _TEXT, (".xml",)),
    SPLIT_FOLDERS,
    CLASS_FOLDERS,
    ARRAYS,
)
