"""What the readers of the published benchmarks share."""

from pathlib import Path

import numpy as np

from metric_learning.readers.images import Images
from metric_learning.readers.layouts import text
from metric_learning.readers.layouts.reading import Parts


def listed(file: Path, rows: list[int], paths: list[str], labels: list[str]) -> Images:
    classes = text.text_column(labels, file, rows, "label")
    return Images(paths, classes, listed_in=str(file), rows=np.array(rows))


def halves(images: Images, last_training_class: int) -> Parts:
    trained = np.asarray(images.labels).astype(int) <= last_training_class
    parts = {"train": images.take(trained), "test": images.take(~trained)}
    return {name: part for name, part in parts.items() if len(part)}
