"""DeepFashion's In-Shop Clothes Retrieval."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.benchmarks import benchmark
from metric_learning.readers.layouts.folders import existing
from metric_learning.readers.layouts.locate import located
from metric_learning.readers.layouts.reading import Parts, Reading


def find(folder: Path, reading: Reading) -> list[Path]:
    return existing(folder, "list_eval_partition.txt", "Eval/list_eval_partition.txt")


def read(folder: Path, reading: Reading) -> Parts:
    file, root = find(folder, reading)[0], reading.image_root or folder
    pattern, form = r"(\S+)\s+(\S+)\s+(train|query|gallery)", "image_name item_id evaluation_status"
    rows, (names, labels, status) = text.fields(file, reading, pattern, form)
    if not (root / "img").is_dir() and (root / "Img" / "img").is_dir():
        root /= "Img"
    paths = located(names, file, replace(reading, image_root=root))
    images = benchmark.listed(file, rows, paths, labels)
    present = [name for name in ("train", "query", "gallery") if name in status]
    return {name: images.take(np.array(status) == name) for name in present}
