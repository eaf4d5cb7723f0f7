"""`check --report`: a data set's boxes on its photos, where a wrong convention shows at once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metric_learning.errors import InputError
from metric_learning.inference.finder import Finder
from metric_learning.metrics.boxes import Found
from metric_learning.readers.dataset import Dataset, Images
from metric_learning.readers.images import box_array
from metric_learning.readers.layouts import read_dataset, read_photos
from metric_learning.readers.photos import BoxedPhotos, by_role
from metric_learning.readers.verify import bad_files
from metric_learning.report.boxes import write_boxes_page
from metric_learning.writable import check_writable

MAX_PHOTOS = 50
"""Of each part. `eval --report` runs a finder on all."""


def draw_boxes(
    data: Path, reading: dict[str, Any], report: Path | None, finder: Finder | None
) -> Dataset:
    """Writes the page, and gives the data for the other checks."""
    if report is None:
        raise InputError("with a finder, `check` draws its boxes. Add --report boxes.html.")
    check_writable(report, "--report", (".html", ".htm"))
    if not (parts := read_photos(data, **reading)):
        raise InputError(f"--report draws boxes, and {data} has none. Leave it out.")
    drawn: dict[str, tuple[BoxedPhotos, Sequence[Found] | None]] = {}
    for name, part in parts.items():
        sample = part.take(np.arange(0, len(part), -(-len(part) // MAX_PHOTOS)))
        unreadable = [file.index for file in bad_files(sample.photos)]
        if sample := sample.take(np.delete(np.arange(len(sample)), unreadable)):
            drawn[name] = sample, finder.find(sample.photos) if finder else None
    lines = [f"{name}: {part.describe()}." for name, part in parts.items()]
    write_boxes_page(report, f"Boxes in {data}", lines, drawn)
    logging.getLogger(__name__).info("Drew the boxes in %s.", report)
    if any(label for part in parts.values() for labels in part.labels for label in labels):
        return read_dataset(data, **reading)
    return Dataset.from_parts(
        "boxes without labels", {n: _things(x) for n, x in by_role(parts).items()}
    )


def _things(part: BoxedPhotos) -> Images:
    rows = np.repeat(np.arange(len(part)), [len(boxes) for boxes in part.boxes])
    boxes = box_array(box for each in part.boxes for box in each)
    return replace(part.photos.take(rows), labels=np.full(len(rows), "thing"), boxes=boxes)
