"""The five usual retrieval benchmarks, as their authors publish them, with the usual splits."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.errors import InputError
from metric_learning.readers.images import Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.folders import read_folder
from metric_learning.readers.wording import quoted

Parts = dict[str, Images]


def stanford_online_products(folder: Path, root: Path) -> Parts:
    def part(file: Path) -> Images:
        form = "image_id class_id super_class_id path"
        rows, (labels, categories, names) = _columns(file, r"\d+\s+(\d+)\s+(\d+)\s+(.+)", form)
        return replace(_listed(file, rows, names, labels, root), categories=np.array(categories))

    return {name: part(folder / f"Ebay_{name}.txt") for name in ("train", "test")}


def cub(folder: Path, root: Path) -> Parts:
    file, labels_file = folder / "images.txt", folder / "image_class_labels.txt"
    rows, (ids, names) = _columns(file, r"(\d+)\s+(.+)", "id path")
    class_of = dict(zip(*_columns(labels_file, r"(\d+)\s+(\d{1,9})", "id class")[1], strict=True))
    if unknown := [image for image in ids if image not in class_of]:
        raise InputError(f"{labels_file} has no line for image {unknown[0]} of {file}. Add one.")
    root = root / "images" if root == folder or (root / "images").is_dir() else root
    return _halves(_listed(file, rows, names, [class_of[image] for image in ids], root), 100)


def cars196(folder: Path, root: Path) -> Parts:
    from scipy.io import loadmat  # slow to import

    file = folder / "cars_annos.mat"
    try:
        annotations = loadmat(file, variable_names=["annotations"])["annotations"].ravel()
        names = [str(entry["relative_im_path"].item()) for entry in annotations]
        labels = [str(int(entry["class"].item())) for entry in annotations]
    except Exception as error:  # SciPy raises many types for a damaged file
        raise InputError(
            f"{file} cannot be read ({error}). It needs `annotations`, with the fields "
            "`relative_im_path` and `class`."
        ) from None
    return _halves(Images(text.located(names, root), np.array(labels)), 98)


def in_shop(folder: Path, root: Path) -> Parts:
    file = folder / "list_eval_partition.txt"
    file = file if file.exists() else folder / "Eval" / file.name
    form = "image_name item_id evaluation_status"
    rows, (names, labels, status) = _columns(file, r"(\S+)\s+(\S+)\s+(train|query|gallery)", form)
    if not (root / "img").is_dir() and (root / "Img" / "img").is_dir():
        root /= "Img"
    images = _listed(file, rows, names, labels, root)
    present = [name for name in ("train", "query", "gallery") if name in status]
    return {name: images.take(np.array(status) == name) for name in present}


def market1501(folder: Path, root: Path) -> Parts:
    def part(inner: Path) -> Images:
        paths, people, cameras = read_folder(inner, labelled=False)[0].paths, [], []
        for path in paths:
            match = re.match(r"(-?\d+)_c(\d+)", Path(path).name)
            if match is None:
                raise InputError(f"{path}: the name must start <person>_c<camera>, as 0002_c1.jpg.")
            people.append(match[1])
            cameras.append(match[2])
        labels = np.array(people)
        return Images(paths, labels, text.within_label(labels, np.array(cameras))).take(
            labels != "-1"
        )

    folders = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
    return {name: part(root / inner) for name, inner in folders.items()}


def _columns(file: Path, pattern: str, form: str) -> tuple[list[int], list[list[str]]]:
    """The line numbers, and the pattern's groups. A header, and a count above it, are skipped."""
    entry, rows, records = re.compile(pattern), [], []
    for number, line in enumerate(map(str.strip, text.lines(file)), 1):
        if match := entry.fullmatch(line):
            rows.append(number)
            records.append(match.groups())
        elif line and (records or not (line.isdigit() or line.lower().split() == form.split())):
            raise InputError(f'{file}, line {number}: {quoted(line)} is not "{form}". Mend it.')
    if not records:
        raise InputError(f'{file} lists no image. Its lines should be "{form}".')
    return rows, [list(column) for column in zip(*records, strict=True)]


def _listed(file: Path, rows: list[int], names: list[str], labels: list[str], root: Path) -> Images:
    classes = text.text_column(labels, file, rows, "label")
    return Images(text.located(names, root), classes, listed_in=str(file), rows=np.array(rows))


def _halves(images: Images, last_training_class: int) -> Parts:
    trained = np.asarray(images.labels).astype(int) <= last_training_class
    parts = {"train": images.take(trained), "test": images.take(~trained)}
    return {name: part for name, part in parts.items() if len(part)}
