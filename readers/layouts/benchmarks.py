"""The published layouts of the field's benchmarks, split by class as is usual in retrieval."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.messages import quoted
from metric_learning.readers.images import Images, joined
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.folders import existing, read_folder
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Parts, Reading

ONLINE_PRODUCTS = {"train": "Ebay_train.txt", "test": "Ebay_test.txt"}
CUB_LABELS = "image_class_labels.txt"
IN_SHOP_LISTS = ("list_eval_partition.txt", "Eval/list_eval_partition.txt")
MARKET = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
_CARS_DEVKITS = ("", "devkit/", "car_devkit/", "car_devkit/devkit/")
_CARS_HALVES = {"cars_train": "cars_train_annos.mat", "cars_test": "cars_test_annos_withlabels.mat"}
_MAX_MAT_BYTES = 64 << 20  # the real files have 400 kB


def read_online_products(folder: Path, reading: Reading) -> Parts:
    def part(file: Path) -> Images:
        pattern, form = r"\d+\s+(\d+)\s+(\d+)\s+(.+)", "image_id class_id super_class_id path"
        rows, (labels, categories, names) = _fields(file, reading, pattern, form)
        return replace(_listed(file, rows, names, labels, reading), categories=np.array(categories))

    return {name: part(folder / file) for name, file in ONLINE_PRODUCTS.items()}


def read_cub(folder: Path, reading: Reading) -> Parts:
    file, labels_file = folder / "images.txt", folder / CUB_LABELS
    rows, (ids, names) = _fields(file, reading, r"(\d+)\s+(.+)", "id path")
    _, numbers = _fields(labels_file, reading, r"(\d+)\s+(\d{1,9})", "id class")
    class_of = dict(zip(*numbers, strict=True))
    if unknown := [image for image in ids if image not in class_of]:
        raise InputError(f"{labels_file} has no line for image {unknown[0]} of {file}. Add one.")
    reading = replace(reading, image_root=reading.image_root or folder / "images")
    return _halves(_listed(file, rows, names, [class_of[i] for i in ids], reading), 100)


def read_in_shop(folder: Path, reading: Reading) -> Parts:
    file, root = existing(folder, *IN_SHOP_LISTS)[0], reading.image_root or folder
    pattern, form = r"(\S+)\s+(\S+)\s+(train|query|gallery)", "image_name item_id evaluation_status"
    rows, (names, labels, status) = _fields(file, reading, pattern, form)
    if not (root / "img").is_dir() and (root / "Img" / "img").is_dir():
        root /= "Img"
    images = _listed(file, rows, names, labels, replace(reading, image_root=root))
    present = [name for name in ("train", "query", "gallery") if name in status]
    return {name: images.take(np.array(status) == name) for name in present}


def read_market(folder: Path, reading: Reading) -> Parts:
    """Also the re-identification sets that copy its layout."""
    root = reading.image_root or folder
    parts = {name: _people(root / inner, reading) for name, inner in MARKET.items()}
    query, gallery = parts["query"], parts["gallery"]
    shared = list(query.class_sizes.keys() & gallery.class_sizes.keys())
    both = joined(
        [part.take(np.isin(np.asarray(part.labels), shared)) for part in (query, gallery)]
    )
    if reading.labelled and len(np.unique(np.asarray(both.groups))) == len(shared):
        reading.remark(
            f"No query in {root} has an answer. Only the same person from another camera counts, "
            "and the gallery has none: names are <person>_c<camera>. If there is one camera, "
            "number the shots c1, c2, ..., or use class folders."
        )
    return parts


def _people(folder: Path, reading: Reading) -> Images:
    paths, people, cameras = read_folder(folder, replace(reading, labelled=False)).paths, [], []
    for path in paths:
        match = re.match(r"(-?\d+)_c(\d+)", Path(path).name)
        if match is None:
            raise InputError(f"{path}: the name must start <person>_c<camera>, as 0002_c1.jpg.")
        people.append(match[1])
        cameras.append(match[2])
    labels = np.array(people)
    return Images(paths, labels, text.within_label(labels, np.array(cameras))).take(labels != "-1")


def find_cars(folder: Path, reading: Reading) -> list[Path]:
    files = ("cars_annos.mat", *(kit + _CARS_HALVES["cars_train"] for kit in _CARS_DEVKITS))
    return existing(folder, *files) or _car_names(folder)


def read_cars(folder: Path, reading: Reading) -> Parts:
    """The original download, torchvision's in two halves, or Kaggle's in class folders."""
    root = reading.image_root or folder
    has_halves = bool(existing(root, *_CARS_HALVES)) and not existing(root, "car_ims")
    if existing(folder, "cars_annos.mat") and not has_halves:
        root = root / "car_ims" if existing(root, "car_ims/car_ims") else root
        return _halves(_cars(folder / "cars_annos.mat", "relative_im_path", root, reading), 98)
    if names := _car_names(folder):
        return _halves(_cars_by_folder(_inmost(root, "car_data"), names[0], reading), 98)
    halves = []
    for half, name in _CARS_HALVES.items():
        if not (files := existing(folder, *(kit + name for kit in _CARS_DEVKITS))):
            raise InputError(
                f"{folder} is Cars196, but lacks {name}, which holds the labels of {half}/. "
                "Put it there or in devkit/. (cars_annos.mat names the images of car_ims/ only.)"
            )
        halves.append(_cars(files[0], "fname", _inmost(root / half, half), reading))
    return _halves(joined(halves), 98)


def _inmost(folder: Path, name: str) -> Path:
    """Kaggle wraps each folder in another of the same name."""
    return [folder, *existing(folder, name, f"{name}/{name}")][-1]


def _cars(file: Path, field: str, root: Path, reading: Reading) -> Images:
    from scipy.io import loadmat  # slow to import

    with text.within_limit(file, _MAX_MAT_BYTES):
        try:
            annotations = loadmat(file, variable_names=["annotations"])["annotations"].ravel()
            names = [str(entry[field].item()) for entry in annotations]
            labels = [str(int(entry["class"].item())) for entry in annotations]
        except Exception as error:  # SciPy raises many types for a damaged file
            raise InputError(
                f"{file} cannot be read ({error}). It needs `annotations`, with the fields "
                f"`{field}` and `class`."
            ) from None
    return Images(located(names, file, replace(reading, image_root=root)), np.array(labels))


def _car_names(folder: Path) -> list[Path]:
    """names.csv lies beside car_data/, which --data may name itself."""
    top = Path(os.path.abspath(folder))
    while top.name == "car_data" and not existing(top, "names.csv"):
        top = top.parent
    is_kaggles = existing(top, "car_data") and existing(_inmost(folder, "car_data"), "train")
    return existing(top, "names.csv") if is_kaggles else []


def _cars_by_folder(root: Path, names: Path, reading: Reading) -> Images:
    def plain(name: str) -> str:  # the folder of "Ram C/V" is "Ram C-V"
        return re.sub(r"[\W_]", "", name).lower()

    listed = filter(None, map(plain, text.lines(names, reading)))
    numbers = {name: str(number) for number, name in enumerate(listed, 1)}
    labelled = replace(reading, labelled=True)
    images = joined([read_folder(root / half, labelled) for half in ("train", "test")])
    if unknown := [name for name in images.class_sizes if plain(name) not in numbers]:
        raise InputError(f"{names} has no line for the folder {quoted(unknown[0])}. Add one.")
    labels = [numbers[plain(name)] for name in np.asarray(images.labels).tolist()]
    return replace(images, labels=np.array(labels))


def _fields(
    file: Path, reading: Reading, pattern: str, form: str
) -> tuple[list[int], list[list[str]]]:
    """The line numbers, and the pattern's groups. A header, and a count above it, are skipped."""
    entry, rows, records = re.compile(pattern), [], []
    for number, line in enumerate(map(str.strip, text.lines(file, reading)), 1):
        if match := entry.fullmatch(line):
            rows.append(number)
            records.append(match.groups())
        elif line and (records or not (line.isdigit() or line.lower().split() == form.split())):
            raise InputError(f'{file}, line {number}: {quoted(line)} is not "{form}". Fix it.')
    if not records:
        raise InputError(f'{file} lists no image. Its lines should be "{form}".')
    return rows, [list(column) for column in zip(*records, strict=True)]


def _listed(
    file: Path, rows: list[int], names: list[str], labels: list[str], reading: Reading
) -> Images:
    paths, classes = located(names, file, reading), text.label_column(labels, file, rows)
    return Images(paths, classes, listed_in=str(file), rows=np.array(rows))


def _halves(images: Images, last_training_class: int) -> Parts:
    trained = np.asarray(images.labels).astype(int) <= last_training_class
    parts = {"train": images.take(trained), "test": images.take(~trained)}
    return {name: part for name, part in parts.items() if len(part)}
