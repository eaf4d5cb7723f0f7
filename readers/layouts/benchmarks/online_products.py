"""Stanford Online Products."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.readers.images import Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.benchmarks import benchmark
from metric_learning.readers.layouts.folders import existing
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Parts, Reading


def find(folder: Path, reading: Reading) -> list[Path]:
    return existing(folder, "Ebay_train.txt", "Ebay_test.txt")


def read(folder: Path, reading: Reading) -> Parts:
    def part(file: Path) -> Images:
        pattern, form = r"\d+\s+(\d+)\s+(\d+)\s+(.+)", "image_id class_id super_class_id path"
        rows, (labels, categories, names) = text.fields(file, reading, pattern, form)
        images = benchmark.listed(file, rows, located(names, file, reading), labels)
        return replace(images, categories=np.array(categories))

    return {name: part(folder / f"Ebay_{name}.txt") for name in ("train", "test")}
