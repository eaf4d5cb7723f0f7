"""CUB-200-2011, split by class as is usual for retrieval."""

from dataclasses import replace
from pathlib import Path

from metric_learning.errors import InputError
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.benchmarks import benchmark
from metric_learning.readers.layouts.folders import existing
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Parts, Reading


def find(folder: Path, reading: Reading) -> list[Path]:
    return existing(folder, "image_class_labels.txt")


def read(folder: Path, reading: Reading) -> Parts:
    file, labels_file = folder / "images.txt", folder / "image_class_labels.txt"
    rows, (ids, names) = text.fields(file, reading, r"(\d+)\s+(.+)", "id path")
    _, numbers = text.fields(labels_file, reading, r"(\d+)\s+(\d{1,9})", "id class")
    class_of = dict(zip(*numbers, strict=True))
    if unknown := [image for image in ids if image not in class_of]:
        raise InputError(f"{labels_file} has no line for image {unknown[0]} of {file}. Add one.")
    root = reading.image_root or folder
    root = root / "images" if root == folder or (root / "images").is_dir() else root
    paths = located(names, file, replace(reading, image_root=root))
    return benchmark.halves(benchmark.listed(file, rows, paths, [class_of[i] for i in ids]), 100)
